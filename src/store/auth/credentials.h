/* Secrets that requests are sent with, and sources that fetch them again before they expire. No
 * error in this folder repeats a secret. */
#ifndef LDX_STORE_AUTH_CREDENTIALS_H
#define LDX_STORE_AUTH_CREDENTIALS_H

#include "base/options.h"
#include "store/http/message.h"

#include <time.h>

typedef enum ldx_secret_kind {
    LDX_NO_SECRET,
    LDX_AWS_KEYS,     /* id, key, and perhaps a token */
    LDX_BEARER_TOKEN, /* token */
    LDX_AZURE_SAS,    /* token: the encoded query */
    LDX_AZURE_KEY,    /* id: the account; key: in base 64 */
} ldx_secret_kind;

typedef struct ldx_secret {
    ldx_secret_kind kind;
    time_t expires_at; /* 0 for never */
    char id[256], key[256], token[8192];
} ldx_secret;

/* Refuses a text that is too long or has a line break. Each may be NULL. Leaves `expires_at`. */
LDX_MUST_USE ldx_status ldx_secret_set(ldx_context *ctx, ldx_secret_kind kind, const char *id,
                                       const char *key, const char *token, ldx_secret *secret);
void ldx_secret_hide(const ldx_secret *secret, ldx_http_failure *failure);

/* Safe for many threads, and counts its users. */
typedef struct ldx_credentials ldx_credentials;

typedef struct ldx_credential_source {
    /* Fills a zeroed secret. Runs on any thread, one at a time. After LDX_IO the old secret serves
     * on until it expires. */
    ldx_status (*fetch)(ldx_context *ctx, void *payload, ldx_secret *secret);
    void (*release)(void *payload); /* may be NULL */
    void *payload;
    uint64_t identity; /* equal for sources that give the same access, whatever their secrets */
} ldx_credential_source;

/* Takes over the payload, also on failure. `first`, if given, serves until it nears its end. */
LDX_MUST_USE ldx_status ldx_credentials_open(ldx_context *ctx, const ldx_credential_source *source,
                                             const ldx_secret *first,
                                             ldx_credentials **credentials);
/* For a secret that never changes. */
LDX_MUST_USE ldx_status ldx_credentials_of(ldx_context *ctx, ldx_secret_kind kind, const char *id,
                                           const char *key, const char *token,
                                           ldx_credentials **credentials);
/* All of these accept NULL, which stands for no secret. */
ldx_credentials *ldx_credentials_retain(ldx_credentials *credentials);
void ldx_credentials_close(ldx_credentials *credentials);
uint64_t ldx_credentials_identity(const ldx_credentials *credentials);
LDX_MUST_USE ldx_status ldx_credentials_get(ldx_context *ctx, ldx_credentials *credentials,
                                            ldx_secret *secret);
/* For a secret that a server says has expired. True if asking again may give another. */
bool ldx_credentials_reject(ldx_context *ctx, ldx_credentials *credentials, const ldx_secret *used);

/* All that a source needs to fetch its secret. */
typedef struct ldx_recipe {
    ldx_options values;
    ldx_credentials *parent; /* those that it is fetched with; may be NULL */
} ldx_recipe;

typedef ldx_status (*ldx_recipe_fn)(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret);

/* NULL if it was given no value. */
static inline const char *ldx_recipe_get(const ldx_recipe *recipe, const char *name) {
    return ldx_options_get(&recipe->values, name);
}

/* The session keeps these, so the same arguments give the same credentials to each store that it
 * opens. `values` ends at a field without a name. Takes over `parent`, also on failure. */
LDX_MUST_USE ldx_status ldx_credentials_share(ldx_context *ctx, ldx_recipe_fn fetch,
                                              const ldx_http_field *values, ldx_credentials *parent,
                                              ldx_credentials **credentials);

#endif
