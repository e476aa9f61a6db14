/* The first argument of every function that can fail: where the error goes, and the way to the
 * session's memory and threads and to the call's callbacks. A context belongs to one thread. */
#ifndef LDX_BASE_CONTEXT_H
#define LDX_BASE_CONTEXT_H

#include "lakedex/lakedex.h"

#include <inttypes.h>
#include <stdbool.h>

#define LDX_MUST_USE __attribute__((warn_unused_result))
#define LDX_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define LDX_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LDX_MIN(a, b) ((a) < (b) ? (a) : (b))
#define LDX_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Returns on failure, so it is for functions that hold nothing of their own to release. */
#define LDX_TRY(call)                                                                              \
    do {                                                                                           \
        ldx_status tried_ = (call);                                                                \
        if (tried_ != LDX_OK)                                                                      \
            return tried_;                                                                         \
    } while (0)

typedef struct ldx_runtime ldx_runtime;
typedef struct ldx_call ldx_call;
typedef struct ldx_permits ldx_permits;

typedef struct ldx_context {
    ldx_runtime *runtime; /* NULL for calls that have no session: no budget, no threads */
    ldx_call *call;       /* NULL when nobody listens for progress and warnings */
    bool is_caller;       /* this is the thread that callbacks run on */
    ldx_permits *permits; /* set while the thread has one of them: see permits.h */
    size_t permit;
    ldx_error error;
} ldx_context;

/* Records the error and returns `status`. */
LDX_PRINTF(3) ldx_status ldx_fail(ldx_context *ctx, ldx_status status, const char *format, ...);
/* The same with errno's text appended, and a status that suits errno. */
LDX_PRINTF(2) ldx_status ldx_fail_errno(ldx_context *ctx, const char *format, ...);
ldx_status ldx_fail_no_memory(ldx_context *ctx);
/* Puts "<text>: " before the recorded error if `status` is a failure, and returns `status`. */
LDX_PRINTF(3)
ldx_status ldx_failed_in(ldx_context *ctx, ldx_status status, const char *format, ...);

/* A context for clean-up after a failure: its errors do not replace the first, and it is never
 * cancelled. */
static inline ldx_context ldx_context_for_cleanup(const ldx_context *ctx) {
    return (ldx_context){.runtime = ctx->runtime};
}

static inline size_t ldx_divide_up(size_t value, size_t by) { return (value + by - 1) / by; }
static inline size_t ldx_round_up(size_t value, size_t to) { return ldx_divide_up(value, to) * to; }

#endif
