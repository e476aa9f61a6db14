#include "store/object/grants.h"

#include "base/call.h"
#include "base/runtime.h"
#include "base/text.h"
#include "store/auth/sources.h"
#include "store/object/cloud.h"

#include <string.h>

typedef struct grant {
    ldx_object_url prefix; /* without a bucket if it is for all of them */
    size_t key_length;     /* without slashes at the end */
    ldx_credentials *credentials;
} grant;

/* A catalog may say where the server is, but nothing about this machine's files or credentials. */
static ldx_status merge_options(ldx_context *ctx, const ldx_options *given, const ldx_cloud *cloud,
                                ldx_options *merged) {
    const char *const names[] = {cloud->endpoint_option, "region", "path_style"};
    for (size_t at = 0; at < LDX_COUNT_OF(names); at++)
        if (ldx_option_text(given, names[at]))
            LDX_TRY(
                ldx_options_set(ctx, merged, names[at], "%s", ldx_options_get(given, names[at])));
    return ldx_options_copy(ctx, merged, &ctx->runtime->storage, "");
}

static bool is_same_service(const ldx_object_url *url, const ldx_object_settings *own,
                            const ldx_object_settings *chosen) {
    if (strcmp(own->scheme, chosen->scheme) != 0)
        return false;
    return strcmp(own->host, chosen->host) == 0 ||
           (!own->has_endpoint && url->cloud->trusts_host &&
            url->cloud->trusts_host(own, url->bucket, chosen->host));
}

static ldx_status configure(ldx_context *ctx, const ldx_options *given, const ldx_object_url *url,
                            ldx_object_settings *settings, bool *is_foreign) {
    ldx_options merged = {0};
    ldx_object_settings own = {0};
    ldx_status status = merge_options(ctx, given, url->cloud, &merged);
    if (status == LDX_OK)
        status = ldx_object_settings_init(ctx, &merged, url, settings);
    if (status == LDX_OK && ldx_option_text(given, url->cloud->endpoint_option)) {
        status = ldx_object_settings_init(ctx, &ctx->runtime->storage, url, &own);
        *is_foreign = status != LDX_OK || !is_same_service(url, &own, settings);
    }
    ldx_object_settings_release(&own);
    ldx_options_release(&merged);
    return status;
}

static bool is_in_account(const ldx_object_url *url, const ldx_object_settings *settings) {
    return !url->account[0] || ldx_same_text(url->account, settings->account);
}

static ldx_status add_grant(ldx_context *ctx, ldx_object_grants *self, const ldx_grant *given,
                            const ldx_object_settings *settings) {
    grant added = {.prefix = {.key = ""}, .credentials = given->credentials};
    const char *prefix = ldx_arena_strdup(ctx, &self->arena, given->prefix);
    if (!prefix)
        return LDX_NO_MEMORY;
    const char *rest = strstr(prefix, "://");
    if (rest && rest[strlen("://")])
        LDX_TRY(ldx_failed_in(ctx, ldx_object_url_parse(ctx, prefix, &added.prefix),
                              "the prefix of a catalog's credentials"));
    if (!is_in_account(&added.prefix, settings))
        return LDX_OK;
    added.key_length = strlen(added.prefix.key);
    while (added.key_length > 0 && added.prefix.key[added.key_length - 1] == '/')
        added.key_length--;
    LDX_TRY(ldx_buffer_append(ctx, &self->granted, &added, sizeof added));
    ldx_credentials_retain(added.credentials);
    self->identity = ldx_hash(prefix, strlen(prefix),
                              self->identity ^ ldx_credentials_identity(added.credentials));
    return LDX_OK;
}

ldx_status ldx_object_grants_init(ldx_context *ctx, const ldx_store_grants *given,
                                  const ldx_object_url *url, ldx_object_settings *settings,
                                  ldx_object_grants *self) {
    pthread_mutex_init(&self->lock, NULL);
    LDX_TRY(configure(ctx, given ? given->options : NULL, url, settings, &self->is_foreign));
    for (size_t at = 0; given && at < given->count; at++)
        if (ldx_cloud_of(given->items[at].prefix) == url->cloud)
            LDX_TRY(add_grant(ctx, self, &given->items[at], settings));
    return LDX_OK;
}

static bool covers(const grant *self, const ldx_object_url *url) {
    if (!self->prefix.bucket[0])
        return true;
    if (strcmp(self->prefix.bucket, url->bucket) != 0 ||
        strncmp(self->prefix.key, url->key, self->key_length) != 0)
        return false;
    const char *rest = url->key + self->key_length;
    /* Some servers resolve "..", which would lead out of the prefix. */
    return self->key_length == 0 || !*rest ||
           (*rest == '/' && !strstr(rest, "/../") && !ldx_ends_with(rest, "/.."));
}

static size_t length_of(const grant *self) { return self->key_length + !!self->prefix.bucket[0]; }

static ldx_status find_own(ldx_context *ctx, ldx_object_grants *self, const ldx_options *options,
                           const ldx_object_settings *settings, const ldx_cloud *cloud) {
    ldx_credential_choice choice;
    LDX_TRY(ldx_choose_credentials(ctx, options, &choice));
    if (choice == LDX_NO_CREDENTIALS)
        return LDX_OK;
    if (self->is_foreign)
        return ldx_fail(ctx, LDX_INVALID,
                        "the catalog names the server %s%s but gives no credentials for this path; "
                        "if that server may have yours, give it as the storage option %s",
                        settings->scheme, settings->host, cloud->endpoint_option);
    return cloud->find_credentials(ctx, options, settings, &self->own);
}

ldx_status ldx_object_grants_choose(ldx_context *ctx, ldx_object_grants *self,
                                    const ldx_options *options, const ldx_object_settings *settings,
                                    const ldx_object_url *url, ldx_credentials **credentials) {
    if (!is_in_account(url, settings))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "it lies in another storage account than its table, which is in %s",
                        settings->account);
    const grant *found = NULL, *all = LDX_BUFFER_ITEMS(&self->granted, grant);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->granted, grant); at++)
        if (covers(&all[at], url) && (!found || length_of(&all[at]) > length_of(found)))
            found = &all[at];
    if (found) {
        *credentials = found->credentials;
        return LDX_OK;
    }
    bool was_caller = ldx_lock_without_callbacks(ctx, &self->lock);
    ldx_status status = self->has_own ? LDX_OK : find_own(ctx, self, options, settings, url->cloud);
    self->has_own = status == LDX_OK;
    *credentials = self->own;
    ldx_unlock_with_callbacks(ctx, &self->lock, was_caller);
    return status;
}

void ldx_object_grants_release(ldx_object_grants *self) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->granted, grant); at++)
        ldx_credentials_close(LDX_BUFFER_ITEMS(&self->granted, grant)[at].credentials);
    ldx_credentials_close(self->own);
    ldx_buffer_release(&self->granted);
    ldx_arena_release(&self->arena);
}
