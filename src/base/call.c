/* Warnings queue under a lock and progress adds up in an atomic, until the calling thread polls. */
#include "base/call.h"

#include "base/clock.h"
#include "base/runtime.h"
#include "base/spelling.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define SECONDS_BETWEEN_REPORTS 0.05

ldx_context *ldx_call_begin(ldx_call *call, ldx_runtime *runtime, const ldx_options *options) {
    *call = (ldx_call){.context = {.runtime = runtime, .call = call, .is_caller = true}};
    pthread_mutex_init(&call->warnings_lock, NULL);
    if (runtime) {
        call->callbacks = runtime->callbacks;
        call->cancel_epoch = atomic_load(&runtime->cancel_epoch);
    }
    if (options && options->callbacks.progress) {
        call->callbacks.progress = options->callbacks.progress;
        call->callbacks.progress_payload = options->callbacks.progress_payload;
    }
    if (options && options->callbacks.warning) {
        call->callbacks.warning = options->callbacks.warning;
        call->callbacks.warning_payload = options->callbacks.warning_payload;
    }
    if (options && options->callbacks.tasks) {
        call->callbacks.tasks = options->callbacks.tasks;
        call->callbacks.tasks_payload = options->callbacks.tasks_payload;
    }
    call->reported_at = call->callbacks.progress ? ldx_clock_seconds() : 0;
    return &call->context;
}

/* Copies each message out, so that the callback runs without the lock. */
static void deliver_warnings(ldx_call *call) {
    while (call->callbacks.warning) {
        char message[sizeof call->context.error.message];
        pthread_mutex_lock(&call->warnings_lock);
        bool pending = call->warnings_delivered < call->warnings.size;
        if (pending) {
            const char *next = (const char *)call->warnings.data + call->warnings_delivered;
            memcpy(message, next, strlen(next) + 1);
            call->warnings_delivered += strlen(next) + 1;
        }
        pthread_mutex_unlock(&call->warnings_lock);
        if (!pending)
            break;
        call->callbacks.warning(call->callbacks.warning_payload, message);
    }
}

ldx_status ldx_call_end(ldx_call *call, ldx_status status, ldx_error *error) {
    if (status == LDX_CANCELLED && call->is_late)
        status =
            ldx_fail(&call->context, LDX_TIMEOUT, "the timeout of %g s has passed", call->timeout);
    if (call->side_effect)
        status = ldx_failed_in(&call->context, status, "%s", call->side_effect);
    deliver_warnings(call);
    ldx_buffer_release(&call->warnings);
    pthread_mutex_destroy(&call->warnings_lock);
    if (error) {
        error->status = status;
        error->message[0] = '\0';
        if (status != LDX_OK)
            memcpy(error->message, call->context.error.message, sizeof error->message);
    }
    return status;
}

void ldx_call_set_timeout(ldx_call *call, double seconds) {
    call->timeout = seconds;
    call->deadline = seconds > 0 ? ldx_clock_seconds() + seconds : 0;
}

static void report_progress(ldx_call *call) {
    uint64_t done = atomic_load(&call->done);
    if (call->callbacks.progress(call->callbacks.progress_payload, call->stage,
                                 call->total ? LDX_MIN(done, call->total) : done, call->total))
        atomic_store(&call->cancelled, true);
    call->reported_at = ldx_clock_seconds();
}

void ldx_progress_stage(ldx_context *ctx, const char *stage, uint64_t total) {
    ldx_call *call = ctx->call;
    if (!call || !ctx->is_caller || !call->callbacks.progress)
        return;
    deliver_warnings(call);
    if (call->total > 0 && !atomic_load(&call->cancelled))
        report_progress(call);
    snprintf(call->stage, sizeof call->stage, "%s", stage);
    call->total = total;
    atomic_store(&call->done, 0);
    if (!atomic_load(&call->cancelled))
        report_progress(call);
}

ldx_status ldx_progress_advance(ldx_context *ctx, uint64_t amount) {
    if (ctx->call)
        atomic_fetch_add_explicit(&ctx->call->done, amount, memory_order_relaxed);
    return ldx_poll(ctx);
}

ldx_status ldx_poll(ldx_context *ctx) {
    ldx_call *call = ctx->call;
    if (!call)
        return LDX_OK;
    if (ctx->is_caller && call->callbacks.progress && !atomic_load(&call->cancelled) &&
        ldx_clock_seconds() - call->reported_at >= SECONDS_BETWEEN_REPORTS) {
        deliver_warnings(call);
        report_progress(call);
    }
    if (call->deadline > 0 && ldx_clock_seconds() > call->deadline)
        call->is_late = true;
    if (atomic_load(&call->cancelled) || call->is_late || (call->stop && *call->stop) ||
        (ctx->runtime && atomic_load(&ctx->runtime->cancel_epoch) != call->cancel_epoch))
        return ldx_fail(ctx, LDX_CANCELLED, "cancelled");
    return LDX_OK;
}

static bool has_warned(const ldx_call *call, const char *message) {
    const char *all = (const char *)call->warnings.data;
    for (size_t at = 0; at < call->warnings.size; at += strlen(all + at) + 1)
        if (strcmp(all + at, message) == 0)
            return true;
    return false;
}

void ldx_warn(ldx_context *ctx, const char *format, ...) {
    ldx_call *call = ctx->call;
    if (!call)
        return;
    char text[2 * sizeof ctx->error.message], spelt[LDX_SPELLING_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, ldx_spell(ctx, format, spelt), arguments);
    va_end(arguments);
    ldx_context side = ldx_context_for_cleanup(ctx), fitted = side;
    ldx_fail(&fitted, LDX_OK, "%s", text);

    const char *message = fitted.error.message;
    pthread_mutex_lock(&call->warnings_lock);
    if (!has_warned(call, message))
        ldx_buffer_put(&side, &call->warnings, message, strlen(message) + 1);
    pthread_mutex_unlock(&call->warnings_lock);
}
