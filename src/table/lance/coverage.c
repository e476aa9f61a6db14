/* What a segment covers, which is whole fragments, and the ids that its files have for those rows.
 */
#include "table/lance/catalog.h"

static ldx_lance_catalog *own(ldx_catalog *catalog) { return (ldx_lance_catalog *)catalog; }

static bool is_written(const ldx_lance_fragment *fragment, const ldx_field *field) {
    uint64_t column;
    bool found = ldx_lance_find_column(fragment, field->id, &column) != NULL;
    for (size_t i = 0; ldx_lance_is_nested(&field->type) && i < field->type.child_count; i++)
        found |= is_written(fragment, &field->type.children[i]);
    return found;
}

/* Leaves out a fragment that has no file for the column: stock Lance may give it one without taking
 * the fragment out of its segment. */
ldx_status ldx_lance_cut(ldx_context *ctx, ldx_catalog *catalog, size_t column, ldx_range rows,
                         uint64_t shard_rows, ldx_buffer *pieces) {
    const ldx_snapshot *snapshot = catalog->snapshot;
    ldx_range piece = {rows.first, 0};
    for (size_t at = ldx_snapshot_part_at(snapshot, rows.first);
         ldx_range_end(piece) < ldx_range_end(rows); at++) {
        uint64_t end = LDX_MIN(ldx_range_end(snapshot->parts[at].rows), ldx_range_end(rows));
        bool is_taken =
            is_written(&own(catalog)->manifest->fragments[at], &snapshot->columns[column]);
        if (piece.count > 0 && (!is_taken || (shard_rows > 0 && end - piece.first > shard_rows))) {
            LDX_TRY(ldx_buffer_append(ctx, pieces, &piece, sizeof piece));
            piece.first = ldx_range_end(piece);
        }
        piece = is_taken ? (ldx_range){piece.first, end - piece.first} : (ldx_range){end, 0};
    }
    return piece.count > 0 ? ldx_buffer_append(ctx, pieces, &piece, sizeof piece) : LDX_OK;
}

uint64_t ldx_lance_hash_rows(const ldx_lance_manifest *manifest, const json_t *ids) {
    uint64_t hash = 0;
    for (size_t at = 0; at < json_array_size(ids); at++) {
        const ldx_lance_fragment *fragment = ldx_lance_fragment_at(manifest, ids, at);
        if (fragment)
            hash = ldx_hash(&fragment->id, sizeof fragment->id, hash);
        /* A deleted row loses its stable id. */
        if (fragment && fragment->deletions.data &&
            ldx_lance_has_flag(manifest, LDX_LANCE_STABLE_ROW_IDS))
            hash = ldx_hash(fragment->deletions.data, fragment->deletions.size, hash);
    }
    return hash;
}

static ldx_status list_fragments(ldx_context *ctx, const ldx_lance_catalog *catalog, ldx_range rows,
                                 json_t *ids) {
    const ldx_lance_fragment *fragment =
        &catalog->manifest->fragments[ldx_snapshot_part_at(catalog->base.snapshot, rows.first)];
    for (; rows.count > 0; fragment++) {
        if (fragment->rows.first != rows.first || fragment->rows.count > rows.count)
            return ldx_fail(ctx, LDX_INVALID,
                            "a Lance segment covers whole fragments, not part of fragment %" PRIu32,
                            fragment->id);
        LDX_TRY(ldx_json_append(ctx, ids, json_integer(fragment->id)));
        rows = (ldx_range){ldx_range_end(fragment->rows), rows.count - fragment->rows.count};
    }
    return LDX_OK;
}

static bool is_address_version(const ldx_lance_manifest *manifest,
                               const ldx_segment_record *record) {
    const ldx_lance_index_type *type = ldx_lance_index_type_named(record->type);
    return type && !type->is_vector &&
           (record->details_version > ldx_lance_row_id_version(manifest, record) ||
            json_object_get(record->coverage, "addresses"));
}

bool ldx_lance_holds_addresses(const ldx_lance_manifest *manifest,
                               const ldx_segment_record *record) {
    return !ldx_lance_has_flag(manifest, LDX_LANCE_STABLE_ROW_IDS) ||
           is_address_version(manifest, record);
}

/* Stock Lance cannot use an index whose segments differ in their kind of id. */
static bool continues_addresses(const ldx_catalog *catalog, size_t column, const char *type) {
    for (size_t at = 0; at < catalog->segment_count; at++) {
        const ldx_segment_record *record = &catalog->segments[at];
        if (record->column_id == catalog->snapshot->columns[column].id &&
            strcmp(record->type, type) == 0 &&
            is_address_version(((const ldx_lance_catalog *)catalog)->manifest, record))
            return true;
    }
    return false;
}

ldx_status ldx_lance_cover(ldx_context *ctx, ldx_catalog *catalog, size_t column, const char *type,
                           const ldx_range *rows, size_t count, json_t **coverage) {
    json_t *ids = json_array();
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < count; at++)
        status = list_fragments(ctx, own(catalog), rows[at], ids);
    if (status == LDX_OK) {
        *coverage =
            json_pack("{s:O,s:o,s:o*}", "fragments", ids, LDX_LANCE_ROWS_HASH,
                      ldx_json_from_hash(ldx_lance_hash_rows(own(catalog)->manifest, ids)),
                      "addresses", continues_addresses(catalog, column, type) ? json_true() : NULL);
        status = *coverage ? LDX_OK : ldx_fail_no_memory(ctx);
    }
    json_decref(ids);
    return status;
}

ldx_status ldx_lance_covered_fragments(ldx_context *ctx, const ldx_segment_record *record,
                                       const json_t **ids) {
    *ids = json_object_get(record->coverage, "fragments");
    bool is_sound = json_is_array(*ids);
    json_int_t last = -1;
    for (size_t at = 0; is_sound && at < json_array_size(*ids); at++) {
        const json_t *id = json_array_get(*ids, at);
        is_sound = json_is_integer(id) && json_integer_value(id) > last;
        last = json_integer_value(id);
    }
    return is_sound && last <= INT32_MAX
               ? LDX_OK
               : ldx_fail(ctx, LDX_BAD_DATA, "a segment's coverage is not a list of fragments");
}

/* ---- The ids in a segment's files ---- */

static ldx_status add_row_ids(ldx_context *ctx, const ldx_id_map *row_ids, ldx_range rows,
                              ldx_id_map *ids) {
    size_t count, at = 0;
    const ldx_id_run *runs = ldx_id_map_runs(row_ids, &count);
    for (size_t left = count, half; (half = left / 2) > 0; left -= half)
        at += runs[at + half].position <= rows.first ? half : 0;
    for (; at < count && runs[at].position < ldx_range_end(rows); at++) {
        uint64_t first = LDX_MAX(runs[at].position, rows.first);
        uint64_t end = LDX_MIN(runs[at].position + runs[at].count, ldx_range_end(rows));
        ldx_id_run part = {runs[at].id + first - runs[at].position, first, end - first};
        LDX_TRY(ldx_id_map_add(ctx, ids, part));
    }
    return LDX_OK;
}

/* Nothing tells for sure whether a segment's files are from before a compaction or after it, so its
 * rows answer to their former addresses too. */
static ldx_status add_old_addresses(ldx_context *ctx, const ldx_lance_reuse *reuse,
                                    ldx_id_map *ids) {
    const ldx_id_run *old = LDX_BUFFER_ITEMS(&reuse->old_addresses, ldx_id_run);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&reuse->old_addresses, ldx_id_run); at++)
        if (ldx_id_map_id(ids, old[at].position) != LDX_NO_ROW)
            LDX_TRY(ldx_id_map_add_alias(ctx, ids, old[at]));
    return ldx_id_map_finish(ctx, ids);
}

ldx_status ldx_lance_count_built_rows(ldx_context *ctx, ldx_lance_catalog *catalog,
                                      ldx_segment_record *record) {
    const json_t *ids;
    LDX_TRY(ldx_lance_covered_fragments(ctx, record, &ids));
    const ldx_lance_manifest *then;
    pthread_mutex_lock(&catalog->earlier_lock);
    ldx_status status = ldx_lance_load_earlier(ctx, catalog, record->built_from, &then);
    record->rows = 0;
    for (size_t at = 0; then && at < json_array_size(ids); at++) {
        const ldx_lance_fragment *fragment = ldx_lance_fragment_at(then, ids, at);
        record->rows += fragment ? fragment->rows.count : 0;
    }
    pthread_mutex_unlock(&catalog->earlier_lock);
    return status;
}

/* A column that is cast gets a new field id, so an id stands for one type. */
ldx_status ldx_lance_place(ldx_context *ctx, ldx_catalog *base, const ldx_segment_record *record,
                           ldx_placement *placement) {
    ldx_lance_catalog *catalog = own(base);
    const ldx_lance_manifest *manifest = catalog->manifest;
    const ldx_field *field = ldx_lance_find_field(manifest, record->column_id);
    if (!field)
        return LDX_OK;
    placement->has_column = true;
    placement->column = ldx_snapshot_column_of(base->snapshot, field->id, NULL);
    const json_t *ids;
    LDX_TRY(ldx_lance_covered_fragments(ctx, record, &ids));
    bool by_address = ldx_lance_holds_addresses(manifest, record);
    for (size_t at = 0; at < json_array_size(ids); at++) {
        const ldx_lance_fragment *fragment = ldx_lance_fragment_at(manifest, ids, at);
        if (fragment)
            LDX_TRY(by_address ? ldx_id_map_add(ctx, &placement->ids, ldx_lance_addresses(fragment))
                               : add_row_ids(ctx, &base->snapshot->row_ids, fragment->rows,
                                             &placement->ids));
    }
    LDX_TRY(ldx_id_map_finish(ctx, &placement->ids));
    const json_t *listed_in = json_object_get(record->coverage, "listed_in");
    if (listed_in && by_address && catalog->reuse.old_addresses.size > 0)
        LDX_TRY(add_old_addresses(ctx, &catalog->reuse, &placement->ids));
    return ldx_lance_find_stale(ctx, catalog, record, &placement->stale);
}
