/* Limits the requests in flight to what a server will take. The limit halves when the server asks
 * for less, and doubles again in every two seconds in which it does not. */
#ifndef LDX_STORE_HTTP_THROTTLE_H
#define LDX_STORE_HTTP_THROTTLE_H

#include "base/context.h"

#include <pthread.h>

typedef struct ldx_throttle {
    pthread_mutex_t lock;
    pthread_cond_t has_room;
    size_t in_flight;
    uint64_t cuts; /* of the limit, so far */
    double limit;  /* as of the last cut */
    double cut_at;
} ldx_throttle;

void ldx_throttle_init(ldx_throttle *throttle);
void ldx_throttle_release(ldx_throttle *throttle);
/* Waits for room, and fails only if the call is cancelled. */
LDX_MUST_USE ldx_status ldx_throttle_enter(ldx_context *ctx, ldx_throttle *throttle,
                                           uint64_t *ticket);
void ldx_throttle_leave(ldx_throttle *throttle, uint64_t ticket, bool was_throttled);

#endif
