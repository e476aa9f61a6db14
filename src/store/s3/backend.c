/* S3 and the servers that speak its protocol, as a store. */
#include "store/s3/client.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/runtime.h"

#include <string.h>

enum { READ_AHEAD_BYTES = 4 << 20 };

static void s3_close(ldx_store *base) {
    ldx_s3_store *store = (ldx_s3_store *)base;
    ldx_s3_settings_release(&store->settings);
    explicit_bzero(&store->credentials.keys, sizeof store->credentials.keys);
    ldx_free(store);
}

static int64_t clock_offset(const ldx_store *store) {
    return atomic_load(
        ldx_connections_clock_offset(((const ldx_s3_store *)store)->http.connections));
}

static const ldx_store_backend s3_backend = {
    .close = s3_close,
    .clock_offset = clock_offset,
    .stat = ldx_s3_stat,
    .list = ldx_s3_list,
    .list_all = ldx_s3_list_all,
    .put = ldx_s3_put,
    .remove = ldx_s3_remove,
    .open_reader = ldx_s3_open_reader,
    .open_sized_reader = ldx_s3_open_sized_reader,
    .read = ldx_s3_read,
    .close_reader = ldx_s3_close_reader,
    .open_upload = ldx_s3_open_upload,
    .write = ldx_s3_write,
    .finish_upload = ldx_s3_finish_upload,
    .close_upload = ldx_s3_close_upload,
    .list_uploads = ldx_s3_list_uploads,
    .abort_upload = ldx_s3_abort_upload,
    .survey = ldx_s3_survey,
    .restrict_file = ldx_s3_restrict,
    .has_read_other_key = ldx_s3_has_read_other_key,
};

static ldx_status start(ldx_context *ctx, ldx_s3_store *store, const char *location, char **path) {
    size_t length = strspn(location, LDX_S3_NAME_CHARACTERS);
    /* The URL is not repeated, since it may have a key in it. */
    if (length == 0 || (location[length] && location[length] != '/'))
        return ldx_fail(ctx, LDX_INVALID,
                        "an S3 URL is s3://bucket/key, with no credentials or port in it");
    LDX_TRY(ldx_s3_settings_init(ctx, &ctx->runtime->storage, &store->settings));
    LDX_TRY(ldx_connections_get(ctx, &store->http.connections));
    store->http.libraries = ldx_connections_libraries(store->http.connections);
    const char *telling[] = {store->settings.host, store->settings.key_id, store->settings.token};
    for (size_t at = 0; at < LDX_COUNT_OF(telling); at++)
        if (telling[at])
            store->base.settings_hash =
                ldx_hash(telling[at], strlen(telling[at]), store->base.settings_hash);
    store->http.ca_file = store->settings.ca_file;
    store->http.ca_advice =
        "name the server's authority in AWS_CA_BUNDLE or the storage option ca_file";
    ldx_s3_keys keys;
    LDX_TRY(
        ldx_s3_credentials_get(ctx, &store->credentials, &store->settings, &store->http, &keys));
    for (length = strlen(location); location[length - 1] == '/';)
        length--;
    *path = ldx_format(ctx, LDX_S3_SCHEME "%.*s", (int)length, location);
    return *path ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_s3_store_open(ldx_context *ctx, const char *uri, ldx_store **opened, char **path) {
    if (!ctx->runtime)
        return ldx_fail(ctx, LDX_INVALID, "an S3 URL can be opened only in a session");
    ldx_s3_store *store = LDX_NEW(ctx, ldx_s3_store);
    if (!store)
        return LDX_NO_MEMORY;
    store->base = (ldx_store){.backend = &s3_backend,
                              .piece_bytes = LDX_S3_PART_BYTES,
                              .read_ahead_bytes = READ_AHEAD_BYTES,
                              .runtime = ctx->runtime,
                              .rules_lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_init(&store->survey_lock, NULL);
    pthread_mutex_init(&store->credentials.lock, NULL);
    ldx_status status = start(ctx, store, strstr(uri, "://") + strlen("://"), path);
    if (status == LDX_OK)
        *opened = &store->base;
    else
        s3_close(&store->base);
    return status;
}
