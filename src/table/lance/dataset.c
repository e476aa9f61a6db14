/* A Lance dataset as a table format. */
#include "table/lance/dataset.h"

#include "base/memory.h"
#include "table/lance/catalog.h"
#include "table/lance/lance.h"

#include <pthread.h>

static void expect(ldx_context *ctx, const ldx_table_address *address) {
    ldx_store_expect(ctx, address->store, LDX_ASK_FOLDER, "%s/" LDX_LANCE_VERSIONS, address->path);
    ldx_store_expect(ctx, address->store, LDX_ASK_LIST, "%s/" LDX_LANCE_VERSIONS, address->path);
    const ldx_lance_dataset *previous = (const ldx_lance_dataset *)address->previous;
    if (previous && !address->at)
        ldx_lance_expect_manifests(ctx, address->store, &previous->manifest.home,
                                   previous->base.version);
}

static ldx_status detect(ldx_context *ctx, const ldx_table_address *address, bool *found) {
    char *folder = ldx_format(ctx, "%s/" LDX_LANCE_VERSIONS, address->path);
    ldx_status status =
        folder ? ldx_store_exists(ctx, address->store, folder, found) : LDX_NO_MEMORY;
    ldx_free(folder);
    return status;
}

static ldx_status list_parts(ldx_context *ctx, ldx_lance_dataset *dataset) {
    ldx_lance_manifest *manifest = &dataset->manifest;
    ldx_part *parts =
        ldx_arena_alloc(ctx, &manifest->arena, manifest->fragment_count + 1, sizeof *parts);
    if (!parts)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < manifest->fragment_count; i++) {
        const ldx_lance_fragment *fragment = &manifest->fragments[i];
        parts[i].rows = fragment->rows;
        for (size_t file = 0; file < fragment->file_count; file++)
            parts[i].bytes += fragment->files[file].size;
        /* Older manifests give no sizes; rows then serve to weigh fragments against each other. */
        parts[i].bytes = parts[i].bytes > 0 ? parts[i].bytes : fragment->rows.count;
    }
    dataset->base.parts = parts;
    dataset->base.part_count = manifest->fragment_count;
    dataset->base.rows = manifest->rows;
    return LDX_OK;
}

typedef struct marking {
    const ldx_lance_manifest *manifest;
    pthread_mutex_t lock;
    ldx_rowset *deleted;
    ldx_data_files *cached;
} marking;

static ldx_status mark_fragment(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    marking *work = payload;
    const ldx_lance_fragment *fragment = &work->manifest->fragments[item];
    if (!fragment->deletions.data)
        return LDX_OK;
    ldx_rowset own = {0};
    ldx_status status = ldx_rowset_init(ctx, &own, work->deleted->size);
    if (status == LDX_OK)
        status = ldx_lance_mark_deletions(ctx, work->manifest, work->cached, fragment,
                                          fragment->rows.first, &own);
    pthread_mutex_lock(&work->lock);
    if (status == LDX_OK)
        status = ldx_rowset_unite(ctx, work->deleted, &own);
    pthread_mutex_unlock(&work->lock);
    ldx_rowset_release(&own);
    return status;
}

static ldx_status mark_all_deletions(ldx_context *ctx, const ldx_lance_dataset *dataset,
                                     ldx_rowset *deleted) {
    marking work = {.manifest = &dataset->manifest,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .deleted = deleted,
                    .cached = dataset->cached_files};
    ldx_loop_fn loop = ldx_store_loop(dataset->base.store, ldx_serial_for);
    return loop(ctx, dataset->manifest.fragment_count, mark_fragment, &work);
}

static ldx_status read_dataset(ldx_context *ctx, const ldx_table_address *address,
                               ldx_lance_dataset *dataset) {
    ldx_snapshot *snapshot = &dataset->base;
    ldx_lance_manifest *manifest = &dataset->manifest;
    snapshot->path = ldx_arena_strdup(ctx, &manifest->arena, address->path);
    const ldx_lance_dataset *previous = (const ldx_lance_dataset *)address->previous;
    dataset->cached_files = ldx_data_files_open(ctx, previous ? previous->cached_files : NULL);
    if (!snapshot->path || !dataset->cached_files)
        return LDX_NO_MEMORY;
    ldx_lance_listing listing = {.all = &dataset->versions};
    LDX_TRY((address->at ? ldx_lance_list_versions : ldx_lance_list_committed_versions)(
        ctx, address->store, address->path, &listing));
    if (listing.newest == 0)
        return ldx_fail(ctx, LDX_NOT_FOUND, "the Lance dataset %s has no version", address->path);
    ldx_lance_home home = {address->store, snapshot->path, listing.counts_down};
    snapshot->version = listing.newest;
    if (address->at)
        LDX_TRY(ldx_lance_resolve_version(ctx, &home, address->at, address->by_number,
                                          &snapshot->version));
    snapshot->sequence = snapshot->version;
    LDX_TRY(ldx_lance_manifest_load(ctx, &home, snapshot->version, manifest));
    snapshot->identity = ldx_hash(manifest->bytes.data, manifest->bytes.size, 0);
    snapshot->column_count = manifest->schema.field_count;
    snapshot->columns = manifest->schema.fields;
    LDX_TRY(list_parts(ctx, dataset));
    LDX_TRY(ldx_lance_init_open_files(ctx, dataset));
    if (ldx_lance_has_flag(manifest, LDX_LANCE_STABLE_ROW_IDS)) {
        LDX_TRY(ldx_rowset_init(ctx, &dataset->deleted, manifest->rows));
        LDX_TRY(mark_all_deletions(ctx, dataset, &dataset->deleted));
    }
    LDX_TRY(ldx_failed_in(ctx, ldx_lance_read_row_ids(ctx, dataset), "%s", manifest->path));
    const ldx_catalog *earlier = previous ? previous->base.catalog : NULL;
    return ldx_failed_in(ctx, ldx_lance_catalog_open(ctx, dataset, earlier, &snapshot->catalog),
                         "the indexes in %s", manifest->path);
}

static void close_dataset(ldx_snapshot *snapshot) {
    ldx_lance_dataset *dataset = (ldx_lance_dataset *)snapshot;
    ldx_lance_catalog_close(snapshot->catalog);
    ldx_lance_close_open_files(dataset);
    ldx_data_files_close(dataset->cached_files);
    ldx_id_map_release(&snapshot->row_ids);
    ldx_rowset_release(&dataset->deleted);
    ldx_buffer_release(&dataset->versions);
    ldx_lance_manifest_release(&dataset->manifest);
    ldx_free(dataset);
}

static ldx_status open_dataset(ldx_context *ctx, const ldx_table_address *address,
                               ldx_snapshot **snapshot) {
    ldx_lance_dataset *dataset = LDX_NEW(ctx, ldx_lance_dataset);
    if (!dataset)
        return LDX_NO_MEMORY;
    dataset->base =
        (ldx_snapshot){.format = &ldx_lance_format, .store = address->store, .has_versions = true};
    ldx_status status = read_dataset(ctx, address, dataset);
    if (status == LDX_OK)
        *snapshot = &dataset->base;
    else
        close_dataset(&dataset->base);
    return status;
}

static ldx_status open_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_column_reader **reader) {
    return ldx_lance_open_field(ctx, (ldx_lance_dataset *)snapshot, part,
                                &snapshot->columns[column], reader);
}

static ldx_status mark_deleted(ldx_context *ctx, ldx_snapshot *snapshot, ldx_rowset *deleted) {
    const ldx_lance_dataset *dataset = (const ldx_lance_dataset *)snapshot;
    return dataset->deleted.size > 0 ? ldx_rowset_unite(ctx, deleted, &dataset->deleted)
                                     : mark_all_deletions(ctx, dataset, deleted);
}

static ldx_status name_source(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_buffer *name) {
    const ldx_lance_dataset *dataset = (const ldx_lance_dataset *)snapshot;
    ldx_lance_put_source(ctx, &dataset->manifest.fragments[part], &snapshot->columns[column], name);
    return ldx_buffer_status(ctx, name);
}

static ldx_status list_field_files(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                   const ldx_lance_fragment *fragment, const ldx_field *field,
                                   ldx_buffer *paths) {
    uint64_t column;
    const ldx_lance_data_file *file = ldx_lance_find_column(fragment, field->id, &column);
    char *path = NULL;
    ldx_status status =
        file ? ldx_lance_locate(ctx, manifest, file->base, "data", file->name, &path) : LDX_OK;
    if (file && status == LDX_OK)
        status = ldx_buffer_append(ctx, paths, path, strlen(path) + 1);
    ldx_free(path);
    LDX_TRY(status);
    for (size_t i = 0; ldx_lance_is_nested(&field->type) && i < field->type.child_count; i++)
        LDX_TRY(list_field_files(ctx, manifest, fragment, &field->type.children[i], paths));
    return LDX_OK;
}

static ldx_status list_files(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                             ldx_buffer *paths) {
    const ldx_lance_manifest *manifest = &((const ldx_lance_dataset *)snapshot)->manifest;
    return list_field_files(ctx, manifest, &manifest->fragments[part], &snapshot->columns[column],
                            paths);
}

/* Clean-up keeps the manifests of tagged versions. */
static ldx_status list_versions(ldx_context *ctx, ldx_snapshot *snapshot, ldx_buffer *versions) {
    ldx_buffer all = {0};
    ldx_status status = ldx_lance_list_versions(ctx, snapshot->store, snapshot->path,
                                                &(ldx_lance_listing){.all = &all});
    if (status == LDX_OK)
        status = ldx_buffer_append(ctx, versions, all.data, all.size);
    ldx_buffer_release(&all);
    return status;
}

const ldx_table_format ldx_lance_format = {
    .name = "lance",
    .seeks_freely = true,
    .reuses_field_ids = true,
    .expect = expect,
    .detect = detect,
    .open = open_dataset,
    .close = close_dataset,
    .open_column = open_column,
    .mark_deleted = mark_deleted,
    .name_source = name_source,
    .list_files = list_files,
    .list_versions = list_versions,
};
