/* Calls into a plugin, and the checks on what comes back from them. */
#include "index/plugin/plugin_call.h"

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

ldx_context ldx_plugin_call_context(const ldx_plugin_call *plugin_call) {
    const ldx_context *ctx = plugin_call->ctx;
    return (ldx_context){ctx->runtime, ctx->call,
                         ctx->is_caller && pthread_equal(plugin_call->thread, pthread_self())};
}

static void stage_start(void *self, ldx_abi_view stage, uint64_t total) {
    ldx_plugin_call *plugin_call = self;
    ldx_context ctx = ldx_plugin_call_context(plugin_call);
    if (!ctx.call || !ctx.is_caller)
        return;
    if (!atomic_exchange(&plugin_call->interrupted, true)) {
        memcpy(plugin_call->stage, ctx.call->stage, sizeof plugin_call->stage);
        plugin_call->done = atomic_load(&ctx.call->done);
        plugin_call->total = ctx.call->total;
    }
    char name[sizeof ctx.call->stage] = "";
    if (stage.data)
        memcpy(name, stage.data, LDX_MIN(stage.size, sizeof name - 1));
    ldx_progress_stage(&ctx, name, total);
}

static void stage_progress(void *self, uint64_t amount) {
    ldx_plugin_call *plugin_call = self;
    ldx_context ctx = ldx_plugin_call_context(plugin_call);
    ldx_status status = ldx_progress_advance(&ctx, plugin_call->interrupted ? amount : 0);
    ldx_callback_end(&ctx, status, &plugin_call->fault, NULL);
}

static void stage_complete(void *self) {
    ldx_context ctx = ldx_plugin_call_context(self);
    if (((ldx_plugin_call *)self)->interrupted && ctx.call->total > 0)
        atomic_store(&ctx.call->done, ctx.call->total);
}

static void resume_stage(const ldx_plugin_call *plugin_call) {
    ldx_call *call = plugin_call->ctx->call;
    memcpy(call->stage, plugin_call->stage, sizeof call->stage);
    atomic_store(&call->done, plugin_call->done);
    call->total = plugin_call->total;
}

static uint32_t cancelled(void *self) {
    ldx_context ctx = ldx_plugin_call_context(self);
    ldx_status status = ldx_poll(&ctx);
    return ldx_callback_end(&ctx, status, &((ldx_plugin_call *)self)->fault, NULL) != LDX_ABI_OK;
}

void ldx_plugin_call_begin(ldx_context *ctx, ldx_plugin_call *plugin_call, ldx_fault *index_fault) {
    *plugin_call =
        (ldx_plugin_call){.progress = {LDX_ABI_INIT(ldx_abi_progress), .self = plugin_call,
                                       .stage_start = stage_start, .stage_progress = stage_progress,
                                       .stage_complete = stage_complete, .cancelled = cancelled},
                          .error = {LDX_ABI_INIT(ldx_abi_error)},
                          .ctx = ctx,
                          .thread = pthread_self(),
                          .fault = LDX_NO_FAULT,
                          .index_fault = index_fault,
                          .index_faults_before = index_fault ? index_fault->count : 0};
}

ldx_status ldx_plugin_call_scratch(ldx_context *ctx, ldx_plugin_call *plugin_call,
                                   const char **path) {
    pthread_mutex_lock(&plugin_call->fault.lock);
    ldx_status status =
        plugin_call->scratch ? LDX_OK : ldx_scratch_open(ctx, &plugin_call->scratch);
    *path = plugin_call->scratch ? ldx_scratch_path(plugin_call->scratch) : NULL;
    pthread_mutex_unlock(&plugin_call->fault.lock);
    return status;
}

static ldx_status recall_fault(ldx_context *ctx, ldx_fault *fault) {
    pthread_mutex_lock(&fault->lock);
    ctx->error = fault->error;
    pthread_mutex_unlock(&fault->lock);
    return (ldx_status)ctx->error.status;
}

ldx_status ldx_plugin_call_end(ldx_plugin_call *plugin_call, ldx_abi_status returned) {
    ldx_scratch_close(plugin_call->scratch);
    if (plugin_call->interrupted)
        resume_stage(plugin_call);
    if (plugin_call->fault.count > 0)
        return recall_fault(plugin_call->ctx, &plugin_call->fault);
    if (returned != LDX_ABI_OK && plugin_call->index_fault &&
        plugin_call->index_fault->count != plugin_call->index_faults_before)
        return recall_fault(plugin_call->ctx, plugin_call->index_fault);
    return ldx_status_from_plugin(plugin_call->ctx, returned, &plugin_call->error);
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
