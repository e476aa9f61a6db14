/* Calls into a plugin, and the checks on what comes back from them. */
#include "index/plugin/crossing.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const ldx_status host_statuses[] = {
    [LDX_ABI_OK] = LDX_OK,
    [LDX_ABI_INVALID] = LDX_INVALID,
    [LDX_ABI_UNSUPPORTED] = LDX_UNSUPPORTED,
    [LDX_ABI_IO] = LDX_IO,
    [LDX_ABI_NO_MEMORY] = LDX_NO_MEMORY,
    [LDX_ABI_CANCELLED] = LDX_CANCELLED,
    [LDX_ABI_INTERNAL] = LDX_INTERNAL,
    [LDX_ABI_BAD_DATA] = LDX_BAD_DATA,
};

ldx_abi_status ldx_callback_end(const ldx_context *ctx, ldx_status status, ldx_fault *fault,
                                ldx_abi_error *error) {
    if (status == LDX_OK)
        return LDX_ABI_OK;
    if (fault) {
        pthread_mutex_lock(&fault->lock);
        fault->error = ctx->error;
        fault->error.status = status;
        atomic_fetch_add(&fault->count, 1);
        pthread_mutex_unlock(&fault->lock);
    }
    if (error)
        ldx_abi_fail(error, LDX_ABI_OK, ctx->error.message);
    for (size_t at = 0; at < LDX_COUNT_OF(host_statuses); at++)
        if (host_statuses[at] == status)
            return (ldx_abi_status)at;
    return LDX_ABI_IO;
}

ldx_status ldx_status_from_plugin(ldx_context *ctx, ldx_abi_status status, ldx_abi_error *error) {
    if (status == LDX_ABI_OK)
        return LDX_OK;
    bool known = status > 0 && (size_t)status < LDX_COUNT_OF(host_statuses);
    ldx_status translated = known ? host_statuses[status] : LDX_INTERNAL;
    error->message[sizeof error->message - 1] = '\0';
    if (error->message[0])
        return ldx_fail(ctx, translated, "%s", error->message);
    if (translated == LDX_NO_MEMORY)
        return ldx_fail(ctx, translated, "out of memory; raise --memory or lower --shard-rows");
    if (translated == LDX_CANCELLED)
        return ldx_fail(ctx, translated, "cancelled");
    return ldx_fail(ctx, translated, "failed with status %" PRId32 " and no message", status);
}

ldx_context ldx_crossing_context(const ldx_crossing *crossing) {
    const ldx_context *ctx = crossing->ctx;
    return (ldx_context){ctx->runtime, ctx->call,
                         ctx->is_caller && pthread_equal(crossing->thread, pthread_self())};
}

static void stage_start(void *self, ldx_abi_view stage, uint64_t total) {
    ldx_crossing *crossing = self;
    ldx_context ctx = ldx_crossing_context(crossing);
    if (!ctx.call || !ctx.is_caller)
        return;
    if (!atomic_exchange(&crossing->interrupted, true)) {
        memcpy(crossing->stage, ctx.call->stage, sizeof crossing->stage);
        crossing->done = atomic_load(&ctx.call->done);
        crossing->total = ctx.call->total;
    }
    char name[sizeof ctx.call->stage] = "";
    if (stage.data)
        memcpy(name, stage.data, LDX_MIN(stage.size, sizeof name - 1));
    ldx_progress_stage(&ctx, name, total);
}

static void stage_progress(void *self, uint64_t amount) {
    ldx_crossing *crossing = self;
    ldx_context ctx = ldx_crossing_context(crossing);
    ldx_status status = ldx_progress_advance(&ctx, crossing->interrupted ? amount : 0);
    ldx_callback_end(&ctx, status, &crossing->fault, NULL);
}

static void stage_complete(void *self) {
    ldx_context ctx = ldx_crossing_context(self);
    if (((ldx_crossing *)self)->interrupted && ctx.call->total > 0)
        atomic_store(&ctx.call->done, ctx.call->total);
}

static void resume_stage(const ldx_crossing *crossing) {
    ldx_call *call = crossing->ctx->call;
    memcpy(call->stage, crossing->stage, sizeof call->stage);
    atomic_store(&call->done, crossing->done);
    call->total = crossing->total;
}

static uint32_t cancelled(void *self) {
    ldx_context ctx = ldx_crossing_context(self);
    ldx_status status = ldx_poll(&ctx);
    return ldx_callback_end(&ctx, status, &((ldx_crossing *)self)->fault, NULL) != LDX_ABI_OK;
}

void ldx_crossing_begin(ldx_context *ctx, ldx_crossing *crossing, ldx_fault *index_fault) {
    *crossing =
        (ldx_crossing){.progress = {LDX_ABI_INIT(ldx_abi_progress), .self = crossing,
                                    .stage_start = stage_start, .stage_progress = stage_progress,
                                    .stage_complete = stage_complete, .cancelled = cancelled},
                       .error = {LDX_ABI_INIT(ldx_abi_error)},
                       .ctx = ctx,
                       .thread = pthread_self(),
                       .fault = LDX_NO_FAULT,
                       .index_fault = index_fault,
                       .index_faults_before = index_fault ? index_fault->count : 0};
}

ldx_status ldx_crossing_scratch(ldx_context *ctx, ldx_crossing *crossing, const char **path) {
    pthread_mutex_lock(&crossing->fault.lock);
    ldx_status status = crossing->scratch ? LDX_OK : ldx_scratch_open(ctx, &crossing->scratch);
    *path = crossing->scratch ? ldx_scratch_path(crossing->scratch) : NULL;
    pthread_mutex_unlock(&crossing->fault.lock);
    return status;
}

static ldx_status recall_fault(ldx_context *ctx, ldx_fault *fault) {
    pthread_mutex_lock(&fault->lock);
    ctx->error = fault->error;
    pthread_mutex_unlock(&fault->lock);
    return (ldx_status)ctx->error.status;
}

ldx_status ldx_crossing_end(ldx_crossing *crossing, ldx_abi_status returned) {
    ldx_scratch_close(crossing->scratch);
    if (crossing->interrupted)
        resume_stage(crossing);
    if (crossing->fault.count > 0)
        return recall_fault(crossing->ctx, &crossing->fault);
    if (returned != LDX_ABI_OK && crossing->index_fault &&
        crossing->index_fault->count != crossing->index_faults_before)
        return recall_fault(crossing->ctx, crossing->index_fault);
    return ldx_status_from_plugin(crossing->ctx, returned, &crossing->error);
}

ldx_abi_bytes ldx_buffer_hand_over(ldx_buffer *buffer) {
    ldx_abi_bytes bytes = {buffer->data, buffer->size, ldx_free, buffer->data};
    *buffer = (ldx_buffer){0};
    return bytes;
}

ldx_status ldx_abi_view_check(ldx_context *ctx, ldx_abi_view view, size_t item_size,
                              const char *what) {
    if (!view.data && view.size > 0)
        return ldx_fail(ctx, LDX_INTERNAL, "the pointer to %s is NULL, but the size is %" PRIu64,
                        what, view.size);
    if (view.size % item_size != 0 ||
        (view.size > 0 && (uintptr_t)view.data % LDX_MIN(item_size, sizeof(uint64_t)) != 0))
        return ldx_fail(ctx, LDX_INTERNAL, "%s are not whole, aligned items of %zu bytes", what,
                        item_size);
    return LDX_OK;
}

ldx_status ldx_prefix_check(ldx_context *ctx, const void *prefixed, size_t least,
                            const char *what) {
    if (!prefixed)
        return ldx_fail(ctx, LDX_INVALID, "%s is NULL", what);
    uint32_t size = ((const uint32_t *)prefixed)[0], version = ((const uint32_t *)prefixed)[1];
    if (version != LDX_ABI_VERSION)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s has ABI version %" PRIu32 ", and this lakedex has version %d", what,
                        version, LDX_ABI_VERSION);
    if (size < least)
        return ldx_fail(ctx, LDX_INVALID, "%s has %" PRIu32 " bytes, under the minimum of %zu",
                        what, size, least);
    return LDX_OK;
}

ldx_status ldx_object_check(ldx_context *ctx, void *object, size_t room, const char *contract,
                            const char *const *required) {
    const size_t first_method = offsetof(ldx_abi_progress, stage_start);
    void (*method)(void);
    size_t count = 0;
    while (required[count])
        count++;
    size_t size = LDX_MIN(*(const uint32_t *)object, room);
    size -= size % sizeof method;
    ldx_status status =
        ldx_prefix_check(ctx, object, first_method + count * sizeof method, contract);
    /* Nothing is known of another version's layout, not even where `release` is. */
    size = status == LDX_UNSUPPORTED ? 0 : size;
    memset((char *)object + size, 0, room - size);
    LDX_TRY(status);
    for (size_t at = 0; at < count; at++) {
        memcpy(&method, (char *)object + first_method + at * sizeof method, sizeof method);
        if (!method)
            return ldx_fail(ctx, LDX_INVALID, "%s lacks the required method %s", contract,
                            required[at]);
    }
    return LDX_OK;
}
