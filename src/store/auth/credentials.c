#include "store/auth/credentials.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/random.h"

#include <stdio.h>
#include <string.h>

enum { RENEWAL_MARGIN = 300 };

struct ldx_credentials {
    ldx_session_item item;
    ldx_credential_source source;
    pthread_mutex_t lock;
    bool has_secret;
    time_t renew_at;
    ldx_secret secret;
};

ldx_status ldx_secret_set(ldx_context *ctx, ldx_secret_kind kind, const char *id, const char *key,
                          const char *token, ldx_secret *secret) {
    secret->kind = kind;
    if (kind == LDX_AZURE_SAS && token && *token == '?')
        token++;
    /* It goes into the URL as it is. */
    if (kind == LDX_AZURE_SAS && token && (strpbrk(token, "# ?") || !strstr(token, "sig=")))
        return ldx_fail(ctx, LDX_INVALID,
                        "a shared access signature is not of the form sv=...&sig=...; give only "
                        "what follows the '?' of its URL");
    if (!ldx_http_copy_line(id, secret->id, sizeof secret->id) ||
        !ldx_http_copy_line(key, secret->key, sizeof secret->key) ||
        !ldx_http_copy_line(token, secret->token, sizeof secret->token))
        return ldx_fail(ctx, LDX_INVALID,
                        "a key or token has a line break in it, or is too long (the limits are "
                        "%zu and %zu bytes)",
                        sizeof secret->key - 1, sizeof secret->token - 1);
    return LDX_OK;
}

void ldx_secret_hide(const ldx_secret *secret, ldx_http_failure *failure) {
    ldx_http_failure_hide(failure, secret->key);
    ldx_http_failure_hide(failure, secret->token);
    if (secret->kind == LDX_AZURE_SAS)
        ldx_http_failure_hide(failure, "sig=");
}

static void destroy(ldx_session_item *item) {
    ldx_credentials *self = (ldx_credentials *)item;
    if (self->source.release)
        self->source.release(self->source.payload);
    explicit_bzero(&self->secret, sizeof self->secret);
    ldx_free(self);
}

/* By the server's clock, once the session knows it. */
static time_t now_of(ldx_context *ctx) {
    ldx_http http;
    return ldx_http_init(ctx, NULL, &http) == LDX_OK ? ldx_http_now(&http) : time(NULL);
}

static void adopt(ldx_context *ctx, ldx_credentials *self, const ldx_secret *secret) {
    self->secret = *secret;
    self->has_secret = true;
    time_t end = self->secret.expires_at = LDX_MIN(LDX_MAX(secret->expires_at, 0), INT64_MAX / 2);
    self->renew_at = end ? end - LDX_MIN(RENEWAL_MARGIN, (end - now_of(ctx)) / 2) : 0;
}

ldx_status ldx_credentials_open(ldx_context *ctx, const ldx_credential_source *source,
                                const ldx_secret *first, ldx_credentials **credentials) {
    ldx_credentials *self = *credentials = LDX_NEW(ctx, ldx_credentials);
    if (!self) {
        if (source->release)
            source->release(source->payload);
        return LDX_NO_MEMORY;
    }
    self->item.identity = source->identity;
    self->item.destroy = destroy;
    self->source = *source;
    pthread_mutex_init(&self->lock, NULL);
    if (first)
        adopt(ctx, self, first);
    return LDX_OK;
}

static uint64_t hash_text(const char *text, uint64_t seed) {
    return ldx_hash(text, strlen(text), seed);
}

ldx_status ldx_credentials_of(ldx_context *ctx, ldx_secret_kind kind, const char *id,
                              const char *key, const char *token, ldx_credentials **credentials) {
    ldx_secret secret = {0};
    LDX_TRY(ldx_secret_set(ctx, kind, id, key, token, &secret));
    ldx_credential_source source = {
        .identity = hash_text(secret.id, hash_text(secret.key, hash_text(secret.token, kind)))};
    return ldx_credentials_open(ctx, &source, &secret, credentials);
}

ldx_credentials *ldx_credentials_retain(ldx_credentials *credentials) {
    if (credentials)
        atomic_fetch_add(&credentials->item.further_users, 1);
    return credentials;
}

void ldx_credentials_close(ldx_credentials *credentials) {
    ldx_session_item_close(credentials ? &credentials->item : NULL);
}

uint64_t ldx_credentials_identity(const ldx_credentials *credentials) {
    return credentials ? credentials->item.identity : 0;
}

static ldx_status renew(ldx_context *ctx, ldx_credentials *self) {
    ldx_secret *fresh = LDX_NEW(ctx, ldx_secret);
    if (!fresh)
        return LDX_NO_MEMORY;
    ldx_status status = self->source.fetch(ctx, self->source.payload, fresh);
    if (status == LDX_OK)
        adopt(ctx, self, fresh);
    explicit_bzero(fresh, sizeof *fresh);
    ldx_free(fresh);
    if (status != LDX_IO || !self->has_secret || now_of(ctx) >= self->secret.expires_at)
        return status;
    self->renew_at = (now_of(ctx) + self->secret.expires_at) / 2;
    return LDX_OK;
}

ldx_status ldx_credentials_get(ldx_context *ctx, ldx_credentials *self, ldx_secret *secret) {
    if (!self) {
        *secret = (ldx_secret){0};
        return LDX_OK;
    }
    bool was_caller = ldx_lock_without_callbacks(ctx, &self->lock);
    bool is_due = !self->has_secret || (self->secret.expires_at && now_of(ctx) >= self->renew_at);
    ldx_status status = is_due && self->source.fetch ? renew(ctx, self) : LDX_OK;
    *secret = self->secret;
    ldx_unlock_with_callbacks(ctx, &self->lock, was_caller);
    return status;
}

bool ldx_credentials_reject(ldx_context *ctx, ldx_credentials *self, const ldx_secret *used) {
    if (!self || !self->source.fetch)
        return false;
    bool was_caller = ldx_lock_without_callbacks(ctx, &self->lock);
    if (strcmp(self->secret.token, used->token) == 0 && strcmp(self->secret.id, used->id) == 0)
        self->has_secret = false;
    ldx_unlock_with_callbacks(ctx, &self->lock, was_caller);
    return true;
}

/* ---- Those that the session keeps ---- */

typedef struct shared_source {
    ldx_recipe recipe;
    ldx_recipe_fn fetch;
} shared_source;

static ldx_status fetch_shared(ldx_context *ctx, void *payload, ldx_secret *secret) {
    const shared_source *self = payload;
    return self->fetch(ctx, &self->recipe, secret);
}

static void release_shared(void *payload) {
    shared_source *self = payload;
    ldx_options_release(&self->recipe.values);
    ldx_credentials_close(self->recipe.parent);
    ldx_free(self);
}

ldx_status ldx_credentials_share(ldx_context *ctx, ldx_recipe_fn fetch,
                                 const ldx_http_field *values, ldx_credentials *parent,
                                 ldx_credentials **credentials) {
    *credentials = NULL;
    shared_source *self = LDX_NEW(ctx, shared_source);
    if (!self) {
        ldx_credentials_close(parent);
        return LDX_NO_MEMORY;
    }
    *self = (shared_source){.recipe = {.parent = parent}, .fetch = fetch};
    ldx_credential_source source = {
        .fetch = fetch_shared,
        .release = release_shared,
        .payload = self,
        .identity = ldx_hash(&fetch, sizeof fetch, ldx_credentials_identity(parent))};
    ldx_connections *connections;
    ldx_status status = ldx_connections_get(ctx, &connections);
    for (const ldx_http_field *field = values; status == LDX_OK && field->name; field++) {
        if (!field->value)
            continue;
        status = ldx_options_set(ctx, &self->recipe.values, field->name, "%s", field->value);
        source.identity = hash_text(field->value, hash_text(field->name, source.identity));
    }
    if (status != LDX_OK) {
        release_shared(self);
        return status;
    }
    LDX_TRY(ldx_credentials_open(ctx, &source, NULL, credentials));
    *credentials = (ldx_credentials *)ldx_connections_share(connections, &(*credentials)->item);
    return LDX_OK;
}
