/* Calls to a service that is no store: a catalog, or one that gives out credentials. No redirect
 * is followed, so a secret goes only to the URL that the caller names. */
#ifndef LDX_STORE_AUTH_SERVICE_H
#define LDX_STORE_AUTH_SERVICE_H

#include "base/json.h"
#include "store/auth/credentials.h"

typedef struct ldx_service_request {
    const char *method; /* NULL for GET, or for POST if there is a form or JSON */
    const char *url;    /* encoded. To be signed, parameters must be in `query` instead. */
    ldx_http_fields query, headers, form;
    const json_t *json;
    ldx_credentials *credentials;         /* may be NULL */
    const char *aws_service, *aws_region; /* what AWS keys sign for */
    const char *ca_file;                  /* NULL for the system's certificates */
    uint64_t attempts;                    /* 0 for 4. Give 1 for what must not happen twice. */
    double timeout;                       /* seconds without progress; 0 for 30 */
    size_t most_bytes;                    /* of the reply; 0 for 16 MiB */
    bool avoids_proxy;
} ldx_service_request;

/* Fails unless the reply is a success: LDX_NOT_FOUND for 404, LDX_CONFLICT for 409, else LDX_IO.
 * The reply's status is 0 if none came. Its body has a NUL after it. The caller releases it. */
LDX_MUST_USE ldx_status ldx_service_send(ldx_context *ctx, const ldx_service_request *request,
                                         ldx_http_reply *reply);
/* The same for a reply that must be a JSON object. `http_status` may be NULL. */
LDX_MUST_USE ldx_status ldx_service_json(ldx_context *ctx, const ldx_service_request *request,
                                         int *http_status, json_t **json);

/* Reads a bearer token and its lifetime from a reply in OAuth's form. */
LDX_MUST_USE ldx_status ldx_oauth_fetch(ldx_context *ctx, const ldx_service_request *request,
                                        ldx_secret *secret);

typedef struct ldx_oauth_client {
    const char *token_url, *id, *secret;
    const char *scope, *audience, *resource, *ca_file; /* each may be NULL, as may `id` */
} ldx_oauth_client;

/* The client credentials grant. It asks for a token when one is first needed. */
LDX_MUST_USE ldx_status ldx_oauth_credentials(ldx_context *ctx, const ldx_oauth_client *client,
                                              ldx_credentials **credentials);

#endif
