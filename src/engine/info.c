/* ldx_info. Rows are counted as a search sees them: deleted rows are in no count but their own. */
#include "base/call.h"
#include "engine/indexes.h"
#include "engine/scan.h"
#include "engine/table.h"

/* Of uncovered vectors, to look for invalid ones among. */
enum { MOST_SCANNED_BYTES = 256 << 20 };

/* Of one index. Stock segments may overlap, so rows are counted as sets. */
typedef struct row_counts {
    ldx_rowset covered, existing;
    ldx_rowset doubtful; /* rows whose vectors may be invalid */
    uint64_t unlisted_invalid;
    ldx_removed_rows removed;
    uint64_t bytes;
} row_counts;

static ldx_status add_segment(ldx_context *ctx, ldx_view *view, ldx_placed_segment *placed,
                              json_t *segments, row_counts *total) {
    const ldx_segment_record *record = placed->record;
    const ldx_rowset *live;
    ldx_removed_rows removed;
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    LDX_TRY(ldx_segment_removed_rows(ctx, view, placed, &removed));
    LDX_TRY(ldx_id_map_mark(ctx, &placed->ids, &total->covered));
    LDX_TRY(ldx_id_map_mark(ctx, &placed->existing, &total->existing));
    uint64_t existing = ldx_id_map_count_in(&placed->existing, live);
    uint64_t covered = ldx_id_map_count_in(&placed->ids, live);
    uint64_t bytes = ldx_file_set_bytes(&record->files);
    ldx_invalid_rows noted = {0};
    ldx_invalid_rows_add_noted(&noted, ldx_notes_invalid_rows(record->notes), &placed->ids);
    total->unlisted_invalid += noted.count - noted.listed;
    for (size_t at = 0; at < noted.listed; at++)
        LDX_TRY(ldx_rowset_add(ctx, &total->doubtful, noted.positions[at]));
    total->bytes += bytes;
    total->removed.lost += removed.lost;
    total->removed.masked += removed.masked;
    json_t *segment = json_pack(
        "{s:s, s:s, s:I, s:I, s:I, s:I, s:[]}", "id", record->id, "location", placed->catalog->name,
        "rows", (json_int_t)record->rows, "covered_rows", (json_int_t)covered, "stale_rows",
        (json_int_t)(existing - covered), "bytes", (json_int_t)bytes, "files");
    LDX_TRY(ldx_json_append(ctx, segments, segment));
    for (size_t at = 0; at < ldx_file_set_count(&record->files); at++)
        LDX_TRY(ldx_json_append(ctx, json_object_get(segment, "files"),
                                json_string(ldx_file_set_at(&record->files, at)->path)));
    ldx_index *index;
    if (!placed->kind || !placed->kind->describe ||
        ldx_view_open_index(ctx, view, placed, &index) != LDX_OK)
        return LDX_OK;
    return placed->kind->describe(ctx, index, segment);
}

/* A fault in an index's files is only a warning. */
static ldx_status open_largest(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                               ldx_index **opened, bool *readable) {
    const ldx_kind *kind;
    ldx_status status =
        index->largest && index->largest->fits_column
            ? ldx_view_open_index(ctx, view, index->largest, opened)
        : index->column == LDX_NO_COLUMN
            ? ldx_fail(ctx, LDX_UNSUPPORTED, "its column is gone")
            : ldx_registry_require(ctx, &view->session->kinds, index->key.type, &kind);
    if (status == LDX_NO_MEMORY || status == LDX_CANCELLED)
        return status;
    *readable = status == LDX_OK;
    if (!*readable)
        ldx_warn(ctx, "the %s index on '%s' cannot be read: %s", index->key.type,
                 index->column_name ? index->column_name : "?", ctx->error.message);
    return LDX_OK;
}

static ldx_status start_index(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                              json_t *indexes, json_t **entry) {
    ldx_index *opened = NULL;
    bool readable = false;
    const char *metric;
    LDX_TRY(open_largest(ctx, view, index, &opened, &readable));
    LDX_TRY(ldx_table_index_metric(ctx, view, index, &metric));
    ldx_options options = {0};
    ldx_status status = ldx_table_index_options(ctx, view, index, &options);
    if (status == LDX_OK && opened)
        status = ldx_options_copy(ctx, &options, &opened->options, "");
    if (status == LDX_OK) {
        *entry = json_pack("{s:s?, s:s, s:s?, s:s?, s:s, s:o, s:b, s:[]}", "column",
                           index->column_name, "type", index->key.type, "name", index->key.name,
                           "metric", metric, "location", index->key.catalog->name, "options",
                           ldx_json_from_options(&options), "readable", readable, "segments");
        status = ldx_json_append(ctx, indexes, *entry);
    }
    ldx_options_release(&options);
    return status;
}

static ldx_status add_uncovered(ldx_context *ctx, const ldx_rowset *covered, uint64_t most,
                                ldx_rowset *rows) {
    ldx_rowset uncovered = {0};
    ldx_status status = ldx_rowset_copy(ctx, &uncovered, covered);
    ldx_rowset_invert(&uncovered);
    for (ldx_range run = {0};
         status == LDX_OK && most > 0 && ldx_rowset_next_run(&uncovered, uncovered.size, &run);
         most -= run.count) {
        run.count = LDX_MIN(run.count, most);
        status = ldx_rowset_add_range(ctx, rows, run);
    }
    ldx_rowset_release(&uncovered);
    return status;
}

/* Reads the rows that segments have noted, which tells the cause, and those that none covers. */
static ldx_status count_invalid(ldx_context *ctx, ldx_view *view, size_t column, const char *metric,
                                row_counts *total, uint64_t *count) {
    ldx_scan scan = {.view = view,
                     .column = column,
                     .rows = &total->doubtful,
                     .bounds_length = strcmp(metric, "cosine") != 0};
    LDX_TRY(ldx_view_dimension(ctx, view, column, &scan.dimension));
    if (scan.dimension == 0)
        return LDX_OK;
    LDX_TRY(add_uncovered(ctx, &total->covered, MOST_SCANNED_BYTES / sizeof(float) / scan.dimension,
                          &total->doubtful));
    LDX_TRY(ldx_scan_through(ctx, &scan));
    *count = scan.invalid.count += total->unlisted_invalid;
    return ldx_invalid_rows_warn(ctx, &scan.invalid, view->snapshot, column);
}

static ldx_status add_index(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                            row_counts *total, json_t *indexes) {
    json_t *entry = NULL;
    const ldx_rowset *live;
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(start_index(ctx, view, index, indexes, &entry));
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    LDX_TRY(ldx_view_segments(ctx, view, index->column, &segments, &count));
    LDX_TRY(ldx_rowset_init(ctx, &total->covered, live->size));
    LDX_TRY(ldx_rowset_init(ctx, &total->existing, live->size));
    LDX_TRY(ldx_rowset_init(ctx, &total->doubtful, live->size));
    for (size_t at = 0; at < count; at++)
        if (ldx_table_index_has(view, index, &segments[at]))
            LDX_TRY(
                add_segment(ctx, view, &segments[at], json_object_get(entry, "segments"), total));
    const char *metric = json_string_value(json_object_get(entry, "metric"));
    uint64_t invalid = 0;
    ldx_status status = metric && index->column != LDX_NO_COLUMN
                            ? count_invalid(ctx, view, index->column, metric, total, &invalid)
                            : LDX_OK;
    if (!ldx_status_is_verdict(status))
        LDX_TRY(status);
    else
        ldx_warn(ctx, "the invalid vectors of '%s' cannot be counted: %s", index->column_name,
                 ctx->error.message);
    LDX_TRY(ldx_json_set(ctx, entry, "invalid_rows", json_integer((json_int_t)invalid)));
    LDX_TRY(ldx_rowset_intersect(ctx, &total->covered, live));
    LDX_TRY(ldx_rowset_intersect(ctx, &total->existing, live));
    json_int_t covered = (json_int_t)ldx_rowset_count(&total->covered);
    json_int_t existing = (json_int_t)ldx_rowset_count(&total->existing);
    json_t *counts =
        json_pack("{s:I, s:I, s:I, s:I, s:I, s:I}", "covered_rows", covered, "uncovered_rows",
                  (json_int_t)ldx_rowset_count(live) - existing, "stale_rows", existing - covered,
                  "lost_rows", (json_int_t)total->removed.lost, "masked_rows",
                  (json_int_t)total->removed.masked, "bytes", (json_int_t)total->bytes);
    return json_object_update_new(entry, counts) == 0 ? LDX_OK : ldx_fail_no_memory(ctx);
}

static ldx_status add_indexes(ldx_context *ctx, ldx_view *view, size_t column, json_t *indexes) {
    ldx_buffer found = {0};
    ldx_status status = ldx_view_indexes(ctx, view, column, &found);
    for (size_t at = 0; status == LDX_OK && at < LDX_BUFFER_COUNT(&found, ldx_table_index); at++) {
        row_counts total = {0};
        status =
            add_index(ctx, view, LDX_BUFFER_ITEMS(&found, ldx_table_index) + at, &total, indexes);
        ldx_rowset_release(&total.covered);
        ldx_rowset_release(&total.existing);
        ldx_rowset_release(&total.doubtful);
    }
    ldx_buffer_release(&found);
    return status;
}

/* Tells two states of a table apart where its version number does not. */
static ldx_status fingerprint_data(ldx_context *ctx, ldx_snapshot *snapshot, json_t *report) {
    uint64_t hash = snapshot->identity;
    ldx_buffer name = {0};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < snapshot->part_count; at++) {
        name.size = 0;
        if (snapshot->column_count > 0)
            status = snapshot->format->name_source(ctx, snapshot, at, 0, &name);
        const ldx_part *part = &snapshot->parts[at];
        hash = ldx_hash(name.data, name.size, hash + (uint64_t)part->modified_nanos + part->tag);
    }
    ldx_buffer_release(&name);
    LDX_TRY(status);
    return ldx_json_set(ctx, report, "_fingerprint", ldx_json_from_hash(hash));
}

static ldx_status describe_table(ldx_context *ctx, ldx_table *table, ldx_view *view,
                                 const ldx_options *options, void *payload, json_t *report) {
    (void)table, (void)options, (void)payload;
    const ldx_snapshot *snapshot = view->snapshot;
    const ldx_rowset *live;
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    uint64_t rows = ldx_rowset_count(live);
    json_t *head =
        json_pack("{s:s, s:s, s:I, s:I, s:I, s:[], s:[], s:[]}", "uri", snapshot->uri, "format",
                  snapshot->format->name, "version", (json_int_t)snapshot->version, "rows",
                  (json_int_t)rows, "deleted_rows", (json_int_t)(snapshot->rows - rows),
                  "partition_keys", "columns", "indexes");
    if (json_object_update_new(report, head) != 0)
        return ldx_fail_no_memory(ctx);
    LDX_TRY(fingerprint_data(ctx, view->snapshot, report));
    for (size_t at = 0; at < snapshot->partition_key_count; at++)
        LDX_TRY(ldx_json_append(ctx, json_object_get(report, "partition_keys"),
                                json_string(snapshot->partition_keys[at])));
    json_t *indexes = json_object_get(report, "indexes");
    for (size_t column = 0; column < snapshot->column_count; column++) {
        const ldx_field *field = &snapshot->columns[column];
        char type[LDX_TYPE_TEXT_SIZE];
        LDX_TRY(ldx_json_append(ctx, json_object_get(report, "columns"),
                                json_pack("{s:s, s:s}", "name", field->name, "type",
                                          ldx_type_text(&field->type, type))));
    }
    for (size_t column = 0; column < snapshot->path_count; column++)
        LDX_TRY(add_indexes(ctx, view, column, indexes));
    return add_indexes(ctx, view, LDX_NO_COLUMN, indexes);
}

ldx_status ldx_info(ldx_table *table, const ldx_options *options, ldx_result **result,
                    ldx_error *error) {
    static const char *const keys[] = {NULL};
    return ldx_table_call(table, options, keys, describe_table, NULL, result, error);
}
