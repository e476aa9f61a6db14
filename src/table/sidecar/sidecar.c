/* Opens the right version of the chain as a catalog, and commits the next. */
#include "table/sidecar/sidecar.h"

#include "base/memory.h"
#include "table/sidecar/coverage.h"
#include "table/sidecar/order.h"
#include "table/sidecar/records.h"

#include <string.h>

enum { OPEN_ATTEMPTS = 8 };

typedef struct sidecar {
    ldx_catalog base;
    char *root;
    ldx_sidecar_version version;
    json_t *record_files;        /* the content of each, by name */
    json_t *segments;            /* all of the version's */
    ldx_segment_record *records; /* one for each of those */
    ldx_definition *definitions;
    ldx_sidecar_sources sources;
} sidecar;

static bool accepts(const ldx_catalog *catalog, size_t column, const char *type) {
    (void)catalog, (void)column, (void)type;
    return true;
}

/* A table's options and the format's option names hold wherever the index is recorded. */
static ldx_status read_options(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                               const char *type, const ldx_options *given, ldx_options *options) {
    ldx_catalog *own = catalog->snapshot->catalog;
    if (own && own->ops->read_options)
        return own->ops->read_options(ctx, own, column, type, given, options);
    return ldx_options_copy(ctx, options, given, "");
}

static ldx_status cut(ldx_context *ctx, ldx_catalog *catalog, size_t column, ldx_range rows,
                      uint64_t shard_rows, ldx_buffer *pieces) {
    (void)column;
    (void)catalog;
    while (rows.count > 0) {
        ldx_range piece = {.first = rows.first,
                           .count = shard_rows > 0 ? LDX_MIN(shard_rows, rows.count) : rows.count};
        LDX_TRY(ldx_buffer_append(ctx, pieces, &piece, sizeof piece));
        rows = (ldx_range){.first = ldx_range_end(piece), .count = rows.count - piece.count};
    }
    return LDX_OK;
}

static ldx_status cover(ldx_context *ctx, ldx_catalog *catalog, size_t column, const char *type,
                        const ldx_range *rows, size_t count, json_t **coverage) {
    (void)type;
    return ldx_sidecar_cover(ctx, &((sidecar *)catalog)->sources, column, rows, count, coverage);
}

/* Numbers from 0 the rows of the parts that `ids` touches, and lists those parts' rows. */
static ldx_status number_parts(ldx_context *ctx, const ldx_snapshot *snapshot,
                               const ldx_id_map *ids, ldx_id_map *pieces, ldx_buffer *ranges) {
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(ids, &count);
    for (uint64_t at = 0, end = 0; at < count; at++)
        while (end < runs[at].position + runs[at].count) {
            ldx_range rows =
                snapshot->parts[ldx_snapshot_part_at(snapshot, LDX_MAX(end, runs[at].position))]
                    .rows;
            LDX_TRY(ldx_id_map_add(
                ctx, pieces,
                (ldx_id_run){.id = pieces->rows, .position = rows.first, .count = rows.count}));
            LDX_TRY(ldx_buffer_append(ctx, ranges, &rows, sizeof rows));
            end = ldx_range_end(rows);
        }
    return ldx_id_map_finish(ctx, pieces);
}

/* What the segment's files hold stays as it was: their type, and the ids that they lack. */
static ldx_status keep_members(ldx_context *ctx, const json_t *former, json_t *coverage) {
    static const char *const keys[] = {"column_type", "deleted"};
    for (size_t i = 0; i < LDX_COUNT_OF(keys); i++) {
        const json_t *kept = json_object_get(former, keys[i]);
        json_object_del(coverage, keys[i]);
        if (kept)
            LDX_TRY(ldx_json_set(ctx, coverage, keys[i], json_deep_copy(kept)));
    }
    return LDX_OK;
}

ldx_status ldx_sidecar_cover_moved(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                   const json_t *former, const ldx_id_map *ids, json_t **coverage) {
    ldx_id_map pieces = {0};
    ldx_buffer ranges = {0};
    *coverage = NULL;
    ldx_status status = number_parts(ctx, catalog->snapshot, ids, &pieces, &ranges);
    if (status == LDX_OK)
        status = cover(ctx, catalog, column, NULL, LDX_BUFFER_ITEMS(&ranges, ldx_range),
                       LDX_BUFFER_COUNT(&ranges, ldx_range), coverage);
    if (status == LDX_OK)
        status = keep_members(ctx, former, *coverage);
    if (status == LDX_OK)
        status = ldx_order_write(ctx, &pieces, ids, *coverage);
    if (status != LDX_OK) {
        json_decref(*coverage);
        *coverage = NULL;
    }
    ldx_id_map_release(&pieces);
    ldx_buffer_release(&ranges);
    return status;
}

static ldx_status place(ldx_context *ctx, ldx_catalog *catalog, const ldx_segment_record *record,
                        ldx_placement *placement) {
    return ldx_sidecar_place(ctx, &((sidecar *)catalog)->sources, record, placement);
}

static ldx_status locate_files(ldx_context *ctx, ldx_catalog *catalog, ldx_segment_record *record) {
    record->files.store = catalog->store;
    record->files.prefix = ldx_arena_format(
        ctx, &record->files.arena, "%s/" LDX_SIDECAR_SEGMENTS "/%s/", catalog->root, record->id);
    return record->files.prefix ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status change_definitions(ldx_context *ctx, const sidecar *self,
                                     const ldx_change *change, json_t *definitions) {
    for (size_t i = 0; i < self->base.definition_count; i++) {
        size_t at = 0;
        while (at < change->undefined_count && change->undefined[at] != &self->definitions[i])
            at++;
        if (at == change->undefined_count)
            LDX_TRY(ldx_json_append(ctx, definitions,
                                    json_incref(json_array_get(self->version.definitions, i))));
    }
    return change->defined
               ? ldx_json_append(ctx, definitions, ldx_definition_to_json(change->defined))
               : LDX_OK;
}

static ldx_status publish(ldx_context *ctx, ldx_catalog *catalog, const ldx_change *change,
                          const ldx_uuid *uuid) {
    sidecar *self = (sidecar *)catalog;
    ldx_sidecar_version next = {.commit = *uuid,
                                .definitions = json_array(),
                                .record_files = json_array(),
                                .segments = json_array()};
    ldx_status status = change_definitions(ctx, self, change, next.definitions);
    if (status == LDX_OK)
        status = ldx_sidecar_store_records(ctx, catalog, &self->version, self->record_files, change,
                                           &next);
    bool is_unpublished = status != LDX_OK;
    if (status == LDX_OK)
        status = ldx_sidecar_write(ctx, catalog, &self->version, &next);
    if (is_unpublished || status == LDX_CONFLICT)
        ldx_sidecar_discard_records(ctx, catalog, &next);
    json_decref(next.definitions);
    json_decref(next.record_files);
    json_decref(next.segments);
    return status;
}

static const ldx_catalog_ops sidecar_ops = {
    .accepts = accepts,
    .read_options = read_options,
    .cut = cut,
    .cover = cover,
    .place = place,
    .locate_files = locate_files,
    .publish = publish,
    .visit_unused = ldx_sidecar_visit_unused,
};

static ldx_status refuse_location(ldx_context *ctx, const sidecar *self) {
    return ldx_fail(
        ctx, LDX_INVALID,
        "%s holds the indexes of another table, %s; give each table an index location of its own",
        self->root, self->version.table_path);
}

/* A table that is made again at its path has no indexes, and its first commit retires the old ones.
 */
static ldx_status start_afresh(ldx_context *ctx, sidecar *self,
                               const ldx_sidecar_address *address) {
    ldx_buffer path = {0};
    ldx_status status = ldx_sidecar_escape(ctx, self->base.snapshot->path, &path);
    if (status == LDX_OK && address->is_index_location &&
        strcmp((const char *)path.data, self->version.table_path) != 0)
        status = refuse_location(ctx, self);
    ldx_buffer_release(&path);
    self->version.definitions = self->version.record_files = self->version.segments = NULL;
    return status;
}

/* The newest version; for a pinned snapshot, the newest that was committed in or before its time.
 */
static ldx_status choose_version(ldx_context *ctx, sidecar *self,
                                 const ldx_sidecar_address *address, ldx_buffer *links) {
    LDX_TRY(ldx_sidecar_list(ctx, &self->base, links));
    for (size_t left = LDX_BUFFER_COUNT(links, ldx_sidecar_link); left > 0; left--) {
        self->base.version = LDX_BUFFER_ITEMS(links, ldx_sidecar_link)[left - 1].number;
        LDX_TRY(ldx_sidecar_read(ctx, &self->base, self->base.version, &self->version));
        if (ldx_sidecar_is_foreign(&self->version, self->base.snapshot))
            return start_afresh(ctx, self, address);
        if (!address->is_pinned || self->version.table_version <= self->base.snapshot->sequence)
            return ldx_sidecar_failed_in(ctx,
                                         ldx_sidecar_load_records(ctx, &self->base, &self->version,
                                                                  self->record_files,
                                                                  self->segments),
                                         &self->base, self->base.version);
    }
    self->base.version = 0;
    ldx_sidecar_version_release(&self->version);
    return LDX_OK;
}

static ldx_status read_records(ldx_context *ctx, sidecar *self) {
    size_t count = json_array_size(self->segments);
    self->base.segments = self->records = ldx_alloc_zeroed(ctx, count, sizeof *self->records);
    if (!self->records)
        return LDX_NO_MEMORY;
    self->base.segment_count = count;
    for (size_t i = 0; i < count; i++)
        LDX_TRY(ldx_segment_record_from_json(ctx, json_array_get(self->segments, i),
                                             self->base.store, self->root, &self->records[i]));
    return LDX_OK;
}

static ldx_status read_definitions(ldx_context *ctx, sidecar *self) {
    const json_t *listed = self->version.definitions;
    self->base.definitions = self->definitions =
        ldx_alloc_zeroed(ctx, json_array_size(listed), sizeof *self->definitions);
    if (!self->definitions)
        return LDX_NO_MEMORY;
    self->base.definition_count = json_array_size(listed);
    for (size_t i = 0; i < json_array_size(listed); i++)
        LDX_TRY(ldx_definition_from_json(ctx, json_array_get(listed, i), &self->definitions[i]));
    return LDX_OK;
}

/* Indexes written for another path are still this table's if it has their files: it was moved, or
 * is mounted elsewhere. */
static ldx_status check_owner(ldx_context *ctx, sidecar *self, ldx_buffer *path) {
    LDX_TRY(ldx_sidecar_escape(ctx, self->base.snapshot->path, path));
    if (self->base.segment_count == 0 ||
        strcmp((const char *)path->data, self->version.table_path) == 0)
        return LDX_OK;
    for (size_t i = 0; i < self->base.segment_count; i++) {
        ldx_placement placement = {0};
        ldx_status status = ldx_sidecar_place(ctx, &self->sources, &self->records[i], &placement);
        bool has_rows = placement.ids.rows > 0;
        ldx_placement_release(&placement);
        if (status != LDX_OK || has_rows)
            return status;
    }
    return refuse_location(ctx, self);
}

static ldx_status load(ldx_context *ctx, sidecar *self, const ldx_sidecar_address *address,
                       ldx_buffer *scratch) {
    self->base.root = self->root = ldx_strdup(ctx, address->folder);
    self->record_files = json_object();
    self->segments = json_array();
    if (!self->root || !self->record_files || !self->segments)
        return ldx_fail_no_memory(ctx);
    LDX_TRY(ldx_sidecar_sources_init(ctx, &self->sources, self->base.snapshot));
    /* gc may delete a version between the listing and the read. */
    ldx_status status = LDX_NOT_FOUND;
    for (int attempt = 0; attempt < OPEN_ATTEMPTS && status == LDX_NOT_FOUND; attempt++)
        status = choose_version(ctx, self, address, scratch);
    if (status == LDX_NOT_FOUND)
        return ldx_sidecar_failed_in(ctx, LDX_BAD_DATA, &self->base, self->base.version);
    LDX_TRY(status);
    status = read_records(ctx, self);
    if (status == LDX_OK)
        status = read_definitions(ctx, self);
    LDX_TRY(ldx_sidecar_failed_in(ctx, status, &self->base, self->base.version));
    return address->is_index_location ? check_owner(ctx, self, scratch) : LDX_OK;
}

ldx_status ldx_sidecar_open(ldx_context *ctx, ldx_snapshot *snapshot,
                            const ldx_sidecar_address *address, ldx_catalog **catalog) {
    sidecar *self = LDX_NEW(ctx, sidecar);
    if (!self)
        return LDX_NO_MEMORY;
    self->base = (ldx_catalog){.ops = &sidecar_ops,
                               .name = "sidecar",
                               .dialect = "paimon",
                               .snapshot = snapshot,
                               .store = address->store,
                               .splits_parts = true};
    ldx_buffer scratch = {0};
    ldx_status status = load(ctx, self, address, &scratch);
    ldx_buffer_release(&scratch);
    if (status == LDX_OK)
        *catalog = &self->base;
    else
        ldx_sidecar_close(&self->base);
    return status;
}

void ldx_sidecar_close(ldx_catalog *catalog) {
    sidecar *self = (sidecar *)catalog;
    if (!self)
        return;
    for (size_t i = 0; i < catalog->segment_count; i++)
        ldx_segment_record_release(&self->records[i]);
    for (size_t i = 0; i < catalog->definition_count; i++)
        ldx_definition_release(&self->definitions[i]);
    ldx_free(self->records);
    ldx_free(self->definitions);
    json_decref(self->record_files);
    json_decref(self->segments);
    ldx_sidecar_sources_release(&self->sources);
    ldx_sidecar_version_release(&self->version);
    ldx_free(self->root);
    ldx_free(self);
}
