#include "store/backend.h"

#include "base/clock.h"
#include "base/permits.h"
#include "base/text.h"
#include "store/lookahead.h"
#include "store/object/url.h"

#include <string.h>

enum { FILES_AT_ONCE = 64, TRUSTED_SECONDS = 60 };

ldx_status ldx_store_open(ldx_context *ctx, const char *uri, ldx_store **store, char **path) {
    return ldx_store_open_granted(ctx, uri, NULL, store, path);
}

static size_t scheme_length(const char *uri) {
    size_t length = strspn(uri, "abcdefghijklmnopqrstuvwxyz0123456789+-");
    return ldx_starts_with(uri + length, "://") && !ldx_starts_with(uri, "file:") ? length : 0;
}

ldx_status ldx_store_open_granted(ldx_context *ctx, const char *uri, const ldx_store_grants *grants,
                                  ldx_store **store, char **path) {
    *store = NULL;
    *path = NULL;
    if (!*uri)
        return ldx_fail(ctx, LDX_INVALID, "the path is empty");
    if (scheme_length(uri) == 0)
        return ldx_local_store_open(ctx, uri, store, path);
    if (ldx_cloud_of(uri))
        return ldx_object_store_open(ctx, uri, grants, store, path);
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "%.*s:// is not supported; give a local path, or an s3://, gs://, az:// or "
                    "abfss:// URL",
                    (int)scheme_length(uri), uri);
}

bool ldx_is_same_storage(const char *first, const char *second) {
    if (*first == '/' || *second == '/')
        return *first == *second;
    return ldx_cloud_of(first) && ldx_cloud_of(first) == ldx_cloud_of(second);
}

ldx_store *ldx_store_retain(ldx_store *store) {
    if (store)
        atomic_fetch_add(&store->further_users, 1);
    return store;
}

void ldx_store_close(ldx_store *store) {
    if (!store || atomic_fetch_sub(&store->further_users, 1) > 0)
        return;
    ldx_store_release_rules(store);
    store->backend->close(store);
}

void ldx_store_inherit(ldx_store *store, const ldx_store *earlier) {
    double obeyed_at = earlier->obeyed_at;
    if (store->settings_hash == earlier->settings_hash &&
        ldx_clock_seconds() - obeyed_at < TRUSTED_SECONDS)
        store->obeyed_at = obeyed_at;
}

uint64_t ldx_store_settings_hash(const ldx_store *store) {
    return store ? store->settings_hash : 0;
}

int64_t ldx_store_now_millis(const ldx_store *store) {
    int64_t offset = store->backend->clock_offset ? store->backend->clock_offset(store) : 0;
    return ldx_clock_unix_millis() + offset * 1000;
}

ldx_status ldx_store_stat(ldx_context *ctx, ldx_store *store, const char *path, ldx_entry *entry) {
    ldx_permits *permits = ldx_permit_release(ctx);
    ldx_status status;
    if (!ldx_lookahead_stat(ctx, store, path, entry, &status))
        status = store->backend->stat(ctx, store, path, entry);
    ldx_permit_acquire(ctx, permits);
    return status;
}

ldx_status ldx_store_exists(ldx_context *ctx, ldx_store *store, const char *path, bool *exists) {
    ldx_entry entry;
    ldx_status status = ldx_store_stat(ctx, store, path, &entry);
    *exists = status == LDX_OK;
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

ldx_status ldx_store_list(ldx_context *ctx, ldx_store *store, const char *folder,
                          ldx_entry_fn visit, void *payload) {
    ldx_status status;
    return ldx_lookahead_list(ctx, store, LDX_ASK_LIST, folder, visit, payload, &status)
               ? status
               : store->backend->list(ctx, store, folder, visit, payload);
}

ldx_status ldx_store_list_from(ldx_context *ctx, ldx_store *store, const char *folder,
                               const char *start, ldx_entry_fn visit, void *payload) {
    return store->backend->list_from
               ? store->backend->list_from(ctx, store, folder, start, visit, payload)
               : ldx_store_list(ctx, store, folder, visit, payload);
}

ldx_status ldx_store_list_all(ldx_context *ctx, ldx_store *store, const char *folder,
                              ldx_entry_fn visit, void *payload) {
    ldx_status status;
    if (ldx_lookahead_list(ctx, store, LDX_ASK_LIST_ALL, folder, visit, payload, &status))
        return status;
    return store->backend->list_all ? store->backend->list_all(ctx, store, folder, visit, payload)
                                    : ldx_store_list(ctx, store, folder, visit, payload);
}

ldx_status ldx_store_get(ldx_context *ctx, ldx_store *store, const char *path, ldx_buffer *bytes) {
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, store, path, &reader));
    ldx_status status = ldx_reader_load(ctx, reader, 0, reader->size, bytes);
    ldx_reader_close(reader);
    return status;
}

typedef struct fetching {
    ldx_store *store;
    const char *const *paths;
    ldx_reader *readers[FILES_AT_ONCE];
} fetching;

static ldx_status fetch_file(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    fetching *work = payload;
    LDX_TRY(ldx_reader_open(ctx, work->store, work->paths[item], &work->readers[item]));
    return ldx_reader_keep(ctx, work->readers[item], &(ldx_range){0, work->readers[item]->size}, 1);
}

ldx_status ldx_store_get_each(ldx_context *ctx, ldx_store *store, const char *const *paths,
                              size_t count, ldx_content_fn visit, void *payload) {
    size_t step = ldx_store_is_remote(store) ? FILES_AT_ONCE : 1;
    ldx_buffer bytes = {0};
    ldx_status status = LDX_OK;
    for (size_t first = 0; status == LDX_OK && first < count; first += step) {
        fetching work = {store, paths + first};
        status = ldx_parallel_waits(ctx, LDX_MIN(count - first, step), fetch_file, &work);
        for (ldx_reader **reader = work.readers; reader < work.readers + step; reader++) {
            if (status == LDX_OK && *reader)
                status = ldx_reader_load(ctx, *reader, 0, (*reader)->size, &bytes);
            if (status == LDX_OK && *reader)
                status = visit(ctx, payload, (*reader)->path, ldx_buffer_bytes(&bytes));
            ldx_reader_close(*reader);
        }
    }
    ldx_buffer_release(&bytes);
    return status;
}

ldx_status ldx_store_put(ldx_context *ctx, ldx_store *store, const char *path, ldx_bytes bytes) {
    return store->backend->put(ctx, store, path, bytes, true);
}

ldx_status ldx_store_put_if_absent(ldx_context *ctx, ldx_store *store, const char *path,
                                   ldx_bytes bytes) {
    return store->backend->put(ctx, store, path, bytes, false);
}

ldx_status ldx_store_remove(ldx_context *ctx, ldx_store *store, const char *path) {
    return store->backend->remove(ctx, store, path);
}

ldx_status ldx_store_list_uploads(ldx_context *ctx, ldx_store *store, const char *folder,
                                  ldx_open_upload_fn visit, void *payload) {
    if (!store->backend->list_uploads)
        return LDX_OK;
    return store->backend->list_uploads(ctx, store, folder, visit, payload);
}

ldx_status ldx_store_abort_upload(ldx_context *ctx, ldx_store *store, const char *path,
                                  const char *id) {
    return store->backend->abort_upload(ctx, store, path, id);
}

bool ldx_store_is_leftover(const char *name) {
    const char *slash = strrchr(name, '/');
    name = slash ? slash + 1 : name;
    return ldx_starts_with(name, LDX_TEMPORARY_PREFIX) && ldx_ends_with(name, LDX_TEMPORARY_SUFFIX);
}

bool ldx_store_is_remote(const ldx_store *store) { return store->read_ahead_bytes > 0; }

ldx_loop_fn ldx_store_loop(const ldx_store *store, ldx_loop_fn if_local) {
    return ldx_store_is_remote(store) ? ldx_parallel_waits : if_local;
}
