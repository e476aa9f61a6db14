/* Which credentials a request takes: those that a catalog granted for its path, else the user's. */
#ifndef LDX_STORE_OBJECT_GRANTS_H
#define LDX_STORE_OBJECT_GRANTS_H

#include "store/object/settings.h"
#include "store/store.h"

#include <pthread.h>

/* Starts zeroed. */
typedef struct ldx_object_grants {
    ldx_buffer granted;
    ldx_arena arena;
    uint64_t identity;    /* of all that were granted */
    bool is_foreign;      /* a catalog chose the server, so the user's own do not go there */
    pthread_mutex_t lock; /* for the two below */
    bool has_own;         /* they are looked for when first needed */
    ldx_credentials *own;
} ldx_object_grants;

/* Also fills `settings`, from the session's storage options and those of `given`, which may be
 * NULL. */
LDX_MUST_USE ldx_status ldx_object_grants_init(ldx_context *ctx, const ldx_store_grants *given,
                                               const ldx_object_url *url,
                                               ldx_object_settings *settings,
                                               ldx_object_grants *self);
/* The result is borrowed, and NULL for a request that is not signed. `options` are the session's.
 */
LDX_MUST_USE ldx_status ldx_object_grants_choose(ldx_context *ctx, ldx_object_grants *self,
                                                 const ldx_options *options,
                                                 const ldx_object_settings *settings,
                                                 const ldx_object_url *url,
                                                 ldx_credentials **credentials);
void ldx_object_grants_release(ldx_object_grants *self);

#endif
