/* One HTTP exchange at a time for each thread, over the connections of its session. Nothing in
 * this folder knows which protocol the requests are of. */
#ifndef LDX_STORE_HTTP_HTTP_H
#define LDX_STORE_HTTP_HTTP_H

#include "base/buffer.h"
#include "store/http/connections.h"

enum {
    LDX_HTTP_OK = 200,
    LDX_HTTP_PARTIAL = 206,
    LDX_HTTP_TEMPORARY_REDIRECT = 307,
    LDX_HTTP_PERMANENT_REDIRECT = 308,
    LDX_HTTP_BAD_REQUEST = 400,
    LDX_HTTP_UNAUTHORIZED = 401,
    LDX_HTTP_FORBIDDEN = 403,
    LDX_HTTP_NOT_FOUND = 404,
    LDX_HTTP_BAD_METHOD = 405,
    LDX_HTTP_CONFLICT = 409,
    LDX_HTTP_PRECONDITION_FAILED = 412,
    LDX_HTTP_BAD_RANGE = 416,
    LDX_HTTP_TOKEN_EXPIRED = 419, /* of Iceberg's catalogs */
    LDX_HTTP_TOO_MANY_REQUESTS = 429,
    LDX_HTTP_NOT_IMPLEMENTED = 501,
    LDX_HTTP_UNAVAILABLE = 503
};

typedef struct ldx_http {
    ldx_connections *connections;
    const ldx_http_libraries *libraries;
    const char *ca_file;   /* NULL for the system's certificates */
    const char *ca_advice; /* how a user sets it, for an error */
} ldx_http;

/* Over the session's connections, which this makes on first use. Borrows `ca_file`. */
LDX_MUST_USE ldx_status ldx_http_init(ldx_context *ctx, const char *ca_file, ldx_http *http);

typedef struct ldx_http_request {
    const char *method;
    const char *url;
    ldx_bytes headers; /* "name: value" lines, each ending in NUL */
    ldx_bytes body;
    uint8_t *into; /* if set, takes the body of a successful reply, up to `into_size` */
    size_t into_size;
    size_t most_bytes; /* of a body that is held whole; 0 for 16 MiB */
    double timeout;    /* seconds without progress */
    bool avoids_proxy;
} ldx_http_request;

/* Starts zeroed, and may be used again. */
typedef struct ldx_http_reply {
    int status;
    ldx_buffer headers;
    ldx_buffer body;
    size_t filled;        /* of the request's `into` */
    bool was_interrupted; /* the exchange failed in a way that another try may mend */
} ldx_http_reply;

/* Succeeds if a whole reply came, whatever its status. */
LDX_MUST_USE ldx_status ldx_http_exchange(ldx_context *ctx, const ldx_http *http,
                                          const ldx_http_request *request, ldx_http_reply *reply);

static inline bool ldx_http_succeeded(const ldx_http_reply *reply) {
    return reply->status / 100 == 2;
}

/* Whether the server asks for fewer requests. The session then keeps fewer in flight. */
static inline bool ldx_http_is_throttled(const ldx_http_reply *reply) {
    return reply->status == LDX_HTTP_TOO_MANY_REQUESTS || reply->status == LDX_HTTP_UNAVAILABLE;
}

/* Where the same request is to be sent instead; NULL if the reply is no such redirect. */
const char *ldx_http_redirect(const ldx_http_reply *reply);

/* This machine's time, corrected by what ldx_http_adopt_clock has learnt. */
time_t ldx_http_now(const ldx_http *http);
/* If the reply's Date is more than `tolerance` seconds from that time, the session goes by the
 * server's clock from now on. */
void ldx_http_adopt_clock(const ldx_http *http, const ldx_http_reply *reply, time_t tolerance);

/* Empty if the reply has no such header. */
const char *ldx_http_header(const ldx_http_reply *reply, const char *name);
/* From "Content-Range: bytes FIRST-LAST/SIZE"; false if the reply has none. */
bool ldx_http_content_range(const ldx_http_reply *reply, uint64_t *first, uint64_t *size);
/* A hash of an ETag, however it is quoted; 0 if it is empty. */
uint64_t ldx_http_hash_tag(const char *tag);
void ldx_http_reply_release(ldx_http_reply *reply);

/* Adds a line to a request's headers. */
void ldx_http_put_header(ldx_context *ctx, ldx_buffer *headers, const char *name,
                         const char *value);
/* The value of a Content-MD5 header. */
enum { LDX_HTTP_DIGEST_SIZE = 25 };
void ldx_http_digest(const ldx_http *http, ldx_bytes body, char digest[LDX_HTTP_DIGEST_SIZE]);
/* Whether `text` is free of the control characters that would end a header. */
bool ldx_http_is_one_line(const char *text);
/* False, with `to` empty, if the text is not such a line or does not fit. NULL counts as empty. */
bool ldx_http_copy_line(const char *text, char *to, size_t capacity);

#endif
