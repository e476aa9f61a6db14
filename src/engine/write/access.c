/* A segment takes the access of all of its column's files, not only of those that it covers, since
 * its model was trained on all of them. */
#include "engine/write/access.h"

#include "base/memory.h"
#include "base/text.h"
#include "engine/membership.h"
#include "engine/write/job.h"
#include "table/column_paths.h"
#include "table/sidecar/chain.h"
#include "table/sidecar/records.h"

#include <string.h>

enum { PARTS_SAMPLED = 8 };

/* Columns mostly share their files, so a path that the part already has is dropped. A file that
 * cannot be located is in no index either, and must not stop a drop. */
static ldx_status list_part(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                            const ldx_buffer *columns, ldx_buffer *paths) {
    size_t start = paths->size;
    for (size_t at = 0; snapshot->column_count > 0 && at < LDX_BUFFER_COUNT(columns, size_t);
         at++) {
        size_t known = paths->size, column = LDX_BUFFER_ITEMS(columns, size_t)[at];
        ldx_status status = snapshot->format->list_files(
            ctx, snapshot, part, ldx_snapshot_root_of(snapshot, column), paths);
        if (!ldx_status_is_verdict(status))
            LDX_TRY(status);
        if (known > start &&
            memmem(paths->data + start, known - start, paths->data + known, paths->size - known))
            paths->size = known;
    }
    return LDX_OK;
}

/* Looks at `count` parts: the first, the last, and evenly between them. */
static ldx_status survey_parts(ldx_context *ctx, const ldx_view *view, const ldx_buffer *columns,
                               size_t count, const char *destination, ldx_access *access) {
    ldx_snapshot *snapshot = view->snapshot;
    ldx_buffer paths = {0};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < count; at++) {
        size_t part = at * (snapshot->part_count - 1) / LDX_MAX(count - 1, 1);
        status = list_part(ctx, snapshot, part, columns, &paths);
    }
    ldx_survey survey = {.paths = ldx_buffer_bytes(&paths),
                         .is_sample = count < snapshot->part_count,
                         .destination = destination,
                         .folder = view->index_location ? NULL : snapshot->path};
    if (status == LDX_OK)
        status = ldx_store_survey(ctx, snapshot->store, &survey, access);
    ldx_buffer_release(&paths);
    return status;
}

/* On a remote store each file costs a request, so a sample serves until a read belies it. */
static ldx_status survey_columns(ldx_context *ctx, const ldx_view *view, const ldx_buffer *columns,
                                 const char *destination, ldx_access *access) {
    const ldx_snapshot *snapshot = view->snapshot;
    if (ldx_store_is_remote(snapshot->store) && snapshot->part_count > PARTS_SAMPLED) {
        LDX_TRY(survey_parts(ctx, view, columns, PARTS_SAMPLED, destination, access));
        if (!ldx_store_doubts(snapshot->store, access))
            return LDX_OK;
    }
    return survey_parts(ctx, view, columns, snapshot->part_count, destination, access);
}

ldx_status ldx_access_of_column(ldx_context *ctx, const ldx_view *view, size_t column,
                                const char *destination, ldx_access *access) {
    ldx_buffer only = {.data = (uint8_t *)&column, .size = sizeof column};
    return survey_columns(ctx, view, &only, destination, access);
}

ldx_status ldx_access_check(ldx_context *ctx, const ldx_view *view, size_t column,
                            const ldx_access *access) {
    if (!access->other_key[0] || !ldx_store_is_remote(view->own_store))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "the files of column '%s' are encrypted under several keys, such as %s and %s; "
                    "name the key for its index in the storage option encryption_key",
                    view->snapshot->columns[column].name, access->other_key,
                    access->encryption.key);
}

static size_t column_of(const ldx_snapshot *snapshot, const ldx_segment_record *record) {
    return ldx_snapshot_column_of(snapshot, record->column_id, record->column_name);
}

static void add_column(ldx_context *ctx, ldx_buffer *columns, size_t column) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(columns, size_t); at++)
        if (LDX_BUFFER_ITEMS(columns, size_t)[at] == column)
            return;
    if (column != LDX_NO_COLUMN)
        ldx_buffer_put(ctx, columns, &column, sizeof column);
}

/* Without an index, the first column stands for the table. */
static ldx_status access_of_indexes(ldx_context *ctx, const ldx_view *view,
                                    const ldx_change *change, const char *destination,
                                    ldx_last_survey *last, ldx_access *access) {
    ldx_buffer columns = {0};
    for (size_t at = 0; at < view->catalog_count; at++)
        for (size_t segment = 0; segment < view->catalogs[at]->segment_count; segment++)
            add_column(ctx, &columns,
                       column_of(view->snapshot, &view->catalogs[at]->segments[segment]));
    for (size_t at = 0; change && at < change->added_count; at++)
        add_column(ctx, &columns, column_of(view->snapshot, change->added[at]));
    if (columns.size == 0)
        add_column(ctx, &columns, 0);
    ldx_status status = ldx_buffer_status(ctx, &columns);
    if (last && ldx_bytes_equal(ldx_buffer_bytes(&last->columns), ldx_buffer_bytes(&columns)))
        *access = last->access;
    else if (status == LDX_OK)
        status = survey_columns(ctx, view, &columns, destination, access);
    if (status == LDX_OK && last) {
        ldx_buffer_release(&last->columns);
        *last = (ldx_last_survey){.columns = columns, .access = *access};
    } else {
        ldx_buffer_release(&columns);
    }
    return status;
}

ldx_status ldx_access_protect(ldx_context *ctx, const ldx_view *view, const char *folder,
                              const ldx_change *change, ldx_last_survey *last) {
    ldx_access access;
    LDX_TRY(access_of_indexes(ctx, view, change, folder, last, &access));
    ldx_store_remove_rules(view->own_store, view);
    LDX_TRY(ldx_store_add_rule(ctx, view->own_store, view, folder, &access));
    if (!view->snapshot->catalog || view->index_location)
        return LDX_OK;
    access.follows_neighbours = true;
    return ldx_store_add_rule(ctx, view->own_store, view, view->snapshot->path, &access);
}

/* ---- Files that exist ---- */

typedef struct tightener {
    const ldx_view *view;
    ldx_access access;
    ldx_arena arena;
    ldx_buffer paths; /* of const char *: those that are to take `access` */
    json_t *live;     /* the ids of the segments, which go by their own column */
    atomic_size_t restricted, failed;
    ldx_error first_failure;
} tightener;

/* A file or folder that is closed to this process does not stop the upkeep. */
static ldx_status count_failure(const ldx_context *ctx, tightener *self, ldx_status status) {
    if (status == LDX_IO && atomic_fetch_add(&self->failed, 1) == 0)
        self->first_failure = ctx->error;
    return status == LDX_IO ? LDX_OK : status;
}

static ldx_status restrict_one(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    tightener *self = payload;
    const char *path = LDX_BUFFER_ITEMS(&self->paths, const char *)[item];
    bool changed;
    ldx_status status =
        ldx_store_restrict(ctx, self->view->own_store, path, &self->access, &changed);
    self->restricted += changed;
    return count_failure(ctx, self, status);
}

static ldx_status restrict_listed(ldx_context *ctx, tightener *self) {
    size_t count = LDX_BUFFER_COUNT(&self->paths, const char *);
    ldx_status status =
        ldx_store_loop(self->view->own_store, ldx_serial_for)(ctx, count, restrict_one, self);
    self->paths.size = 0;
    return status;
}

static bool is_ours(const ldx_catalog *catalog, const ldx_segment_record *record,
                    const char *path) {
    ldx_uuid uuid;
    return ldx_uuid_find_ours(record->id, &uuid) && ldx_starts_with(path, catalog->root) &&
           path[strlen(catalog->root)] == '/';
}

static ldx_status tighten_column(ldx_context *ctx, tightener *self, const ldx_catalog *catalog,
                                 const char *folder, size_t column) {
    for (size_t at = 0; at < catalog->segment_count; at++) {
        const ldx_segment_record *record = &catalog->segments[at];
        if (column_of(catalog->snapshot, record) != column)
            continue;
        LDX_TRY(ldx_json_set(ctx, self->live, record->id, json_true()));
        size_t next = 0;
        for (const char *path; (path = ldx_file_set_next_path(&record->files, &next));) {
            if (is_ours(catalog, record, path))
                LDX_TRY(ldx_buffer_append(ctx, &self->paths, &path, sizeof path));
        }
    }
    if (self->paths.size == 0)
        return LDX_OK;
    LDX_TRY(ldx_access_of_column(ctx, self->view, column, folder, &self->access));
    return restrict_listed(ctx, self);
}

typedef struct folder_walk {
    tightener *state;
    const char *folder;
    bool is_shared; /* with other tools, so only what has a UUID of ours in its name counts */
} folder_walk;

static ldx_status list_entry(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const folder_walk *walk = payload;
    tightener *self = walk->state;
    ldx_uuid uuid;
    char id[LDX_UUID_TEXT_SIZE] = "";
    if (walk->is_shared && ldx_uuid_find_ours(entry->name, &uuid))
        ldx_uuid_format(&uuid, id);
    if (entry->is_link || (walk->is_shared && (!*id || json_object_get(self->live, id))))
        return LDX_OK;
    const char *path = ldx_arena_format(ctx, &self->arena, "%s/%s", walk->folder, entry->name);
    if (!path)
        return LDX_NO_MEMORY;
    if (!entry->is_folder)
        return ldx_buffer_append(ctx, &self->paths, &path, sizeof path);
    folder_walk inner = {.state = self, .folder = path};
    return count_failure(ctx, self,
                         ldx_store_list(ctx, self->view->own_store, path, list_entry, &inner));
}

/* The folder in which a catalog has its segments, whatever their type. */
static ldx_status find_segment_folder(ldx_context *ctx, tightener *self, ldx_catalog *catalog,
                                      const char **folder) {
    ldx_segment_record any = {.id = "", .type = "btree"};
    ldx_status status = catalog->ops->locate_files(ctx, catalog, &any);
    if (status == LDX_OK) {
        const char *end = strchrnul(any.files.prefix + strlen(catalog->root) + 1, '/');
        *folder =
            ldx_arena_copy(ctx, &self->arena, any.files.prefix, (size_t)(end - any.files.prefix));
        status = *folder ? LDX_OK : LDX_NO_MEMORY;
    }
    ldx_file_set_release(&any.files);
    return status;
}

/* Segments that only older versions name, or none yet, hold values too. */
static ldx_status tighten_segments(ldx_context *ctx, tightener *self, ldx_catalog *catalog) {
    folder_walk walk = {.state = self, .is_shared = true};
    LDX_TRY(find_segment_folder(ctx, self, catalog, &walk.folder));
    for (size_t at = 0; at < catalog->segment_count; at++) {
        size_t column = column_of(catalog->snapshot, &catalog->segments[at]);
        if (column != LDX_NO_COLUMN && !json_object_get(self->live, catalog->segments[at].id))
            LDX_TRY(tighten_column(ctx, self, catalog, walk.folder, column));
    }
    LDX_TRY(access_of_indexes(ctx, self->view, NULL, walk.folder, NULL, &self->access));
    if (ldx_store_can_exceed(catalog->store, &self->access))
        LDX_TRY(ldx_store_list(ctx, catalog->store, walk.folder, list_entry, &walk));
    return restrict_listed(ctx, self);
}

/* The folder may also hold the sidecars of other tables, or an index location a user's files. */
static ldx_status tighten_own_folder(ldx_context *ctx, tightener *self) {
    static const char *const names[] = {LDX_SIDECAR_VERSIONS, LDX_SIDECAR_RECORDS, "notes", "jobs"};
    const ldx_view *view = self->view;
    LDX_TRY(access_of_indexes(ctx, view, NULL, view->own_folder, NULL, &self->access));
    if (!ldx_store_can_exceed(view->own_store, &self->access))
        return LDX_OK;
    for (size_t at = 0; at < LDX_COUNT_OF(names); at++) {
        ldx_entry entry = {.name = names[at], .is_folder = true};
        LDX_TRY(list_entry(ctx, &(folder_walk){.state = self, .folder = view->own_folder}, &entry));
    }
    return restrict_listed(ctx, self);
}

ldx_status ldx_access_tighten(ldx_context *ctx, const ldx_view *view, json_t *report) {
    tightener self = {.view = view, .live = json_object()};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < view->catalog_count; at++)
        if (ldx_view_may_write(view, view->catalogs[at]))
            status = tighten_segments(ctx, &self, view->catalogs[at]);
    if (status == LDX_OK)
        status = tighten_own_folder(ctx, &self);
    if (self.failed > 0)
        ldx_warn(ctx, "%zu of the index's files may stay more readable than the data: %s",
                 (size_t)self.failed, self.first_failure.message);
    if (status == LDX_OK)
        status = ldx_json_set(ctx, report, "files_restricted",
                              json_integer((json_int_t)self.restricted));
    json_decref(self.live);
    ldx_buffer_release(&self.paths);
    ldx_arena_release(&self.arena);
    return status;
}
