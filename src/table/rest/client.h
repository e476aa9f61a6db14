/* Requests to a catalog, as the files of this folder share them. */
#ifndef LDX_TABLE_REST_CLIENT_H
#define LDX_TABLE_REST_CLIENT_H

#include "store/auth/service.h"
#include "store/auth/sources.h"
#include "table/rest/rest.h"

#include <pthread.h>
#include <stdatomic.h>

struct ldx_rest_catalog {
    const char *url;
    ldx_options given;
    ldx_service_request common; /* what every request has */
    bool takes_credentials;     /* those that the catalog gives for a table's files */
    _Atomic ldx_rest_protocol protocol;
    ldx_arena arena;

    pthread_mutex_t lock; /* until `is_configured`, for `arena`, `common` and what follows */
    atomic_bool is_configured;
    ldx_options properties; /* the server's defaults, then `given`, then its overrides */
    const char *base;       /* of requests about tables; `url`, unless the server has another */
};

/* settings.c */

/* Adds each property header.NAME to the headers of every request. */
LDX_MUST_USE ldx_status ldx_rest_add_headers(ldx_context *ctx, ldx_rest_catalog *catalog,
                                             const ldx_options *properties);

/* client.c */

/* Asks for the server's properties, unless that has been done. */
LDX_MUST_USE ldx_status ldx_rest_configure(ldx_context *ctx, ldx_rest_catalog *catalog);

typedef struct ldx_rest_request {
    const char *url, *tail;
    ldx_http_field query, header;
    const json_t *body; /* NULL for a GET */
    bool needs_no_reply;
} ldx_rest_request;

/* Starts zeroed. The caller owns `json`, which after a failure is the error's, or NULL. */
typedef struct ldx_rest_reply {
    int status; /* 0 if none came */
    json_t *json;
} ldx_rest_reply;

LDX_MUST_USE ldx_status ldx_rest_send(ldx_context *ctx, const ldx_rest_catalog *catalog,
                                      const ldx_rest_request *request, ldx_rest_reply *reply);

/* names.c */

/* Appends the URL of a table, as that protocol has it. */
LDX_MUST_USE ldx_status ldx_rest_put_table_url(ldx_context *ctx, const ldx_rest_catalog *catalog,
                                               ldx_rest_protocol protocol, const char *name,
                                               ldx_buffer *url);

/* tables.c */

/* Iceberg's request for a table. It asks for credentials if they are wanted. */
ldx_rest_request ldx_rest_iceberg_request(const ldx_rest_catalog *catalog, const char *url);

#endif
