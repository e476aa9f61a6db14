/* A cloud's buckets, as a store. */
#include "store/object/client.h"

#include "base/memory.h"
#include "base/runtime.h"

#include <string.h>

enum { READ_AHEAD_BYTES = 4 << 20 };

static void close_store(ldx_store *base) {
    ldx_object_store *store = (ldx_object_store *)base;
    ldx_object_grants_release(&store->grants);
    ldx_object_settings_release(&store->settings);
    ldx_free(store);
}

static ldx_status list_uploads(ldx_context *ctx, ldx_store *base, const char *folder,
                               ldx_open_upload_fn visit, void *payload) {
    ldx_object_store *store = (ldx_object_store *)base;
    return store->cloud->list_uploads
               ? store->cloud->list_uploads(ctx, store, folder, visit, payload)
               : LDX_OK;
}

static ldx_status abort_upload(ldx_context *ctx, ldx_store *base, const char *path,
                               const char *id) {
    ldx_object_store *store = (ldx_object_store *)base;
    return store->cloud->abort_upload(ctx, store, path, id);
}

static int64_t clock_offset(const ldx_store *store) {
    return atomic_load(
        ldx_connections_clock_offset(((const ldx_object_store *)store)->http.connections));
}

static const ldx_store_backend backend = {
    .close = close_store,
    .clock_offset = clock_offset,
    .stat = ldx_object_stat,
    .stat_likely_folder = ldx_object_stat_likely_folder,
    .list = ldx_object_list,
    .list_from = ldx_object_list_from,
    .list_all = ldx_object_list_all,
    .put = ldx_object_put,
    .remove = ldx_object_remove,
    .open_reader = ldx_object_open_reader,
    .open_sized_reader = ldx_object_open_sized_reader,
    .read = ldx_object_read,
    .close_reader = ldx_object_close_reader,
    .open_upload = ldx_object_open_upload,
    .write = ldx_object_write,
    .finish_upload = ldx_object_finish_upload,
    .close_upload = ldx_object_close_upload,
    .list_uploads = list_uploads,
    .abort_upload = abort_upload,
    .survey = ldx_object_survey,
    .restrict_file = ldx_object_restrict,
    .has_read_other_key = ldx_object_has_read_other_key,
};

/* Fetches the secret now, so that a failure is not blamed on some file. */
static ldx_status check_credentials(ldx_context *ctx, ldx_object_store *store,
                                    const ldx_object_url *url) {
    ldx_credentials *credentials;
    LDX_TRY(ldx_object_grants_choose(ctx, &store->grants, &ctx->runtime->storage, &store->settings,
                                     url, &credentials));
    store->needs_credentials = credentials != NULL;
    uint64_t hash = store->grants.identity + ldx_credentials_identity(credentials);
    hash = ldx_hash(store->settings.host, strlen(store->settings.host), hash);
    store->base.settings_hash =
        ldx_hash(store->settings.base_path, strlen(store->settings.base_path), hash);
    ldx_secret secret;
    return ldx_credentials_get(ctx, credentials, &secret);
}

static ldx_status start(ldx_context *ctx, ldx_object_store *store, const char *uri,
                        const ldx_store_grants *grants, char **path) {
    ldx_object_url url;
    LDX_TRY(ldx_object_url_parse(ctx, uri, &url));
    store->cloud = url.cloud;
    LDX_TRY(ldx_object_grants_init(ctx, grants, &url, &store->settings, &store->grants));
    LDX_TRY(ldx_http_init(ctx, store->settings.ca_file, &store->http));
    store->http.ca_advice = store->settings.ca_advice;
    LDX_TRY(check_credentials(ctx, store, &url));
    const char *location = strstr(uri, "://") + strlen("://");
    size_t length = strlen(location);
    while (location[length - 1] == '/')
        length--;
    *path = ldx_format(ctx, "%s%.*s", url.scheme, (int)length, location);
    return *path ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_object_store_open(ldx_context *ctx, const char *uri, const ldx_store_grants *grants,
                                 ldx_store **opened, char **path) {
    if (!ctx->runtime)
        return ldx_fail(ctx, LDX_INVALID, "a URL can be opened only in a session");
    ldx_object_store *store = LDX_NEW(ctx, ldx_object_store);
    if (!store)
        return LDX_NO_MEMORY;
    store->base = (ldx_store){.backend = &backend,
                              .piece_bytes = LDX_OBJECT_PART_BYTES,
                              .read_ahead_bytes = READ_AHEAD_BYTES,
                              .runtime = ctx->runtime,
                              .rules_lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_init(&store->survey_lock, NULL);
    ldx_status status = start(ctx, store, uri, grants, path);
    if (status == LDX_OK)
        *opened = &store->base;
    else
        close_store(&store->base);
    return status;
}
