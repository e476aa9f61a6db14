/* One public call in flight: its progress, warnings and cancellation. Workers may report from any
 * thread; the user's callbacks run on the calling thread alone. */
#ifndef LDX_BASE_CALL_H
#define LDX_BASE_CALL_H

#include "base/buffer.h"
#include "base/options.h"

#include <pthread.h>
#include <stdatomic.h>

struct ldx_call {
    ldx_context context; /* of the calling thread */
    ldx_callbacks callbacks;
    atomic_uint_fast64_t serial; /* 0 until the engine numbers it */
    unsigned cancel_epoch;
    atomic_bool cancelled;
    const atomic_bool *stop;  /* cancels it too; may be NULL */
    double timeout, deadline; /* in seconds; 0 for none */
    atomic_bool is_late;
    double reported_at;
    char stage[64];
    atomic_uint_fast64_t done;
    uint64_t total;
    pthread_mutex_t warnings_lock;
    ldx_buffer warnings; /* distinct messages, each ending in NUL */
    size_t warnings_delivered;
    /* Only searches do: whatever checks or changes a table must see the store itself. */
    bool uses_disk_cache;
    const char *side_effect; /* set once a failure would no longer mean that nothing changed */
};

/* Every public function is begin, work, end. `runtime` and `options` may be NULL. */
ldx_context *ldx_call_begin(ldx_call *call, ldx_runtime *runtime, const ldx_options *options);
/* Delivers the last warnings, copies the error out and returns `status`. */
ldx_status ldx_call_end(ldx_call *call, ldx_status status, ldx_error *error);

/* Past this time from now, 0 being none, the call is cancelled and ends with LDX_TIMEOUT. */
void ldx_call_set_timeout(ldx_call *call, double seconds);

/* Starts a stage. Ignored off the calling thread. */
void ldx_progress_stage(ldx_context *ctx, const char *stage, uint64_t total);
/* Adds to the stage's count, then polls. */
LDX_MUST_USE ldx_status ldx_progress_advance(ldx_context *ctx, uint64_t amount);
/* LDX_CANCELLED once the call is cancelled. Long loops call it every few milliseconds. */
LDX_MUST_USE ldx_status ldx_poll(ldx_context *ctx);
/* A message that this call has given before is dropped. */
LDX_PRINTF(2) void ldx_warn(ldx_context *ctx, const char *format, ...);

/* For a lock that a reader of rows may wait for, perhaps holding what a callback needs, such as
 * Python's own lock. The second takes what the first gave. */
static inline bool ldx_lock_without_callbacks(ldx_context *ctx, pthread_mutex_t *lock) {
    bool was_caller = ctx->is_caller;
    ctx->is_caller = false;
    pthread_mutex_lock(lock);
    return was_caller;
}

static inline void ldx_unlock_with_callbacks(ldx_context *ctx, pthread_mutex_t *lock,
                                             bool was_caller) {
    pthread_mutex_unlock(lock);
    ctx->is_caller = was_caller;
}

#endif
