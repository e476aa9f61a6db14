#include "store/http/retry.h"

#include "base/call.h"
#include "base/clock.h"
#include "base/random.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

static const double first_wait = 0.1, longest_wait = 5, longest_asked_wait = 30,
                    poll_interval = 0.05;

/* As long as the reply asks, or longer after each failure. Part of the wait is random, so that
 * clients who failed together part ways. */
static ldx_status back_off(ldx_context *ctx, const ldx_http_reply *reply, uint64_t failures) {
    ldx_uuid entropy;
    LDX_TRY(ldx_uuid_random(ctx, &entropy));
    uint64_t seed = ldx_hash(&entropy, sizeof entropy, 0);
    double share = ldx_random_unit(&seed);
    const char *asked = ldx_http_header(reply, "retry-after");
    double wait =
        isdigit((unsigned char)*asked)
            ? fmin((double)strtoull(asked, NULL, 10), longest_asked_wait) + share * first_wait
            : share * fmin(ldexp(first_wait, (int)failures - 1), longest_wait);
    double until = ldx_clock_seconds() + wait;
    for (double left; (left = until - ldx_clock_seconds()) > 0;) {
        ldx_clock_sleep(fmin(left, poll_interval));
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

ldx_status ldx_http_retry(ldx_context *ctx, const ldx_http_retries *retries) {
    double patient_until = ldx_clock_seconds() + retries->patience;
    for (uint64_t attempts = 1, counted = 0;; attempts++) {
        ldx_http_remedy remedy = LDX_HTTP_GIVE_UP;
        ldx_status status = retries->attempt(ctx, retries->payload, &remedy);
        if (status == LDX_OK || remedy == LDX_HTTP_GIVE_UP)
            return status;
        if (remedy == LDX_HTTP_TRY_NOW)
            continue;
        counted += remedy != LDX_HTTP_SLOW_DOWN || ldx_clock_seconds() >= patient_until;
        if (counted == retries->attempts)
            return ldx_failed_in(ctx, status, "gave up at attempt %" PRIu64, attempts);
        LDX_TRY(back_off(ctx, retries->reply, attempts));
    }
}

bool ldx_http_is_transient(int status) {
    static const int statuses[] = {408, 429, 500, 502, 503, 504};
    for (size_t at = 0; at < LDX_COUNT_OF(statuses); at++)
        if (status == statuses[at])
            return true;
    return false;
}
