/* AWS Signature Version 4, as S3 takes it. libcurl's own signer gets wrong a query that is not
 * sorted, a bare "?uploads", and the '=' that every partition folder has. */
#ifndef LDX_STORE_S3_SIGNER_H
#define LDX_STORE_S3_SIGNER_H

#include "base/buffer.h"
#include "store/http/libraries.h"

#include <time.h>

typedef struct ldx_s3_keys {
    char id[256]; /* empty for requests that are not signed */
    char secret[256];
    char token[8192];
} ldx_s3_keys;

/* A query parameter, or a header with its name in lower case. One with no value is left out. */
typedef struct ldx_s3_field {
    const char *name;
    const char *value;
} ldx_s3_field;

enum { LDX_S3_MOST_FIELDS = 5 };

typedef struct ldx_s3_message {
    const char *method;
    const char *host;
    const char *path; /* not yet encoded */
    ldx_s3_field query[LDX_S3_MOST_FIELDS];
    ldx_s3_field headers[LDX_S3_MOST_FIELDS];
    ldx_bytes body;
    const char *body_digest; /* the Content-MD5 of a request that has a body; else NULL */
} ldx_s3_message;

typedef struct ldx_s3_signer {
    const ldx_http_libraries *libraries;
    const ldx_s3_keys *keys;
    const char *region;
    time_t now;
} ldx_s3_signer;

/* Appends text as a path or a query has it. */
void ldx_s3_put_encoded(ldx_context *ctx, ldx_buffer *out, const char *text, bool keeps_slashes);
/* Appends the encoded path and query to `url`, and the lines of an ldx_http_request to `headers`.
 */
LDX_MUST_USE ldx_status ldx_s3_sign(ldx_context *ctx, const ldx_s3_signer *signer,
                                    const ldx_s3_message *message, ldx_buffer *url,
                                    ldx_buffer *headers);

#endif
