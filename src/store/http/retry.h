/* Tries a request again while that may help. What a reply means is for the protocol to say. */
#ifndef LDX_STORE_HTTP_RETRY_H
#define LDX_STORE_HTTP_RETRY_H

#include "store/http/http.h"

/* What may be done about an attempt that failed. */
typedef enum ldx_http_remedy {
    LDX_HTTP_GIVE_UP,
    LDX_HTTP_TRY_LATER,
    LDX_HTTP_SLOW_DOWN, /* later too, but it does not count while there is patience */
    LDX_HTTP_TRY_NOW,   /* the cause has been mended; it is for the attempt to limit these */
} ldx_http_remedy;

typedef struct ldx_http_retries {
    uint64_t attempts;
    double patience; /* seconds */
    /* Fills `reply`, and after a failure `*remedy`, which starts as LDX_HTTP_GIVE_UP. */
    ldx_status (*attempt)(ldx_context *ctx, void *payload, ldx_http_remedy *remedy);
    void *payload;
    const ldx_http_reply *reply;
} ldx_http_retries;

LDX_MUST_USE ldx_status ldx_http_retry(ldx_context *ctx, const ldx_http_retries *retries);
/* Whether HTTP says that the same request may succeed later. */
bool ldx_http_is_transient(int status);

#endif
