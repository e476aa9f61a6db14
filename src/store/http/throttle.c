#include "store/http/throttle.h"

#include "base/call.h"
#include "base/clock.h"
#include "store/posix.h"

#include <math.h>

enum { POLL_MILLIS = 50, SECONDS_TO_DOUBLE = 2 };

void ldx_throttle_init(ldx_throttle *throttle) {
    *throttle = (ldx_throttle){.lock = PTHREAD_MUTEX_INITIALIZER};
    ldx_condition_init(&throttle->has_room);
}

void ldx_throttle_release(ldx_throttle *throttle) {
    pthread_cond_destroy(&throttle->has_room);
    pthread_mutex_destroy(&throttle->lock);
}

/* Growing with time, the limit cannot hold up for good a request that another in flight waits for.
 */
static bool is_full(const ldx_throttle *throttle) {
    double doublings = (ldx_clock_seconds() - throttle->cut_at) / SECONDS_TO_DOUBLE;
    return throttle->cuts > 0 &&
           (double)throttle->in_flight + 1 > throttle->limit * exp2(doublings);
}

ldx_status ldx_throttle_enter(ldx_context *ctx, ldx_throttle *throttle, uint64_t *ticket) {
    for (;;) {
        pthread_mutex_lock(&throttle->lock);
        if (is_full(throttle))
            ldx_wait_millis(&throttle->has_room, &throttle->lock, POLL_MILLIS);
        bool has_room = !is_full(throttle);
        throttle->in_flight += has_room;
        *ticket = throttle->cuts;
        pthread_mutex_unlock(&throttle->lock);
        if (has_room)
            return LDX_OK;
        LDX_TRY(ldx_poll(ctx));
    }
}

void ldx_throttle_leave(ldx_throttle *throttle, uint64_t ticket, bool was_throttled) {
    pthread_mutex_lock(&throttle->lock);
    /* A request that was sent before the last cut says nothing new. */
    if (was_throttled && ticket == throttle->cuts) {
        throttle->cut_at = ldx_clock_seconds();
        throttle->limit = LDX_MAX((double)throttle->in_flight / 2, 1);
        throttle->cuts++;
    }
    throttle->in_flight--;
    pthread_cond_signal(&throttle->has_room);
    pthread_mutex_unlock(&throttle->lock);
}
