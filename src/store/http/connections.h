/* A session's HTTP connections, which outlive its tables and serve all its threads. */
#ifndef LDX_STORE_HTTP_CONNECTIONS_H
#define LDX_STORE_HTTP_CONNECTIONS_H

#include "store/http/libraries.h"
#include "store/http/throttle.h"

#include <stdatomic.h>

typedef struct ldx_connections ldx_connections;

/* Made on first use, which loads the libraries. The session closes them. */
LDX_MUST_USE ldx_status ldx_connections_get(ldx_context *ctx, ldx_connections **connections);
const ldx_http_libraries *ldx_connections_libraries(const ldx_connections *connections);
/* NULL in a forked child, where the parent's requests would never leave it. */
ldx_throttle *ldx_connections_throttle(ldx_connections *connections);
/* Seconds by which the server's clock is known to be ahead of this machine's. */
atomic_int_fast64_t *ldx_connections_clock_offset(ldx_connections *connections);

/* Starts a thing that outlives the stores that use it, such as a role's credentials. */
typedef struct ldx_session_item {
    atomic_int further_users;
    uint64_t identity;
    void (*destroy)(struct ldx_session_item *item);
} ldx_session_item;

/* Takes over `item`, and gives the one that the session has with its identity, or else it. The
 * session keeps those last asked for. */
ldx_session_item *ldx_connections_share(ldx_connections *connections, ldx_session_item *item);
/* Accepts NULL. */
void ldx_session_item_close(ldx_session_item *item);

/* Runs a transfer to its end, and fails only if the call is cancelled. The handle's callbacks may
 * run on any thread that is in this function. */
LDX_MUST_USE ldx_status ldx_connections_perform(ldx_context *ctx, ldx_connections *connections,
                                                CURL *handle, CURLcode *code);

#endif
