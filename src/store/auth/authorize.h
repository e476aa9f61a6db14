/* Turns a message and a secret into the request that is sent. */
#ifndef LDX_STORE_AUTH_AUTHORIZE_H
#define LDX_STORE_AUTH_AUTHORIZE_H

#include "store/auth/credentials.h"

typedef struct ldx_signer {
    const ldx_http_libraries *libraries;
    const ldx_secret *secret;
    const char *service, *region; /* for AWS keys */
    time_t now;
} ldx_signer;

/* Replaces `url`, and the lines of an ldx_http_request in `headers`. */
LDX_MUST_USE ldx_status ldx_authorize(ldx_context *ctx, const ldx_signer *signer,
                                      const ldx_http_message *message, ldx_buffer *url,
                                      ldx_buffer *headers);

/* These add the lines of their own headers, for a message whose fields are sorted. */
LDX_MUST_USE ldx_status ldx_sign_for_aws(ldx_context *ctx, const ldx_signer *signer,
                                         const ldx_http_message *message, ldx_buffer *headers);
LDX_MUST_USE ldx_status ldx_sign_for_azure(ldx_context *ctx, const ldx_signer *signer,
                                           const ldx_http_message *message, ldx_buffer *headers);

#endif
