/* Checks each segment in depth: its files' sizes and checksums, its structure, that it holds every
 * row that it claims, and that the table's values are those it was built from. */
#include "engine/membership.h"
#include "engine/scan.h"
#include "engine/table.h"
#include "engine/write/file_checks.h"

typedef struct verifier {
    ldx_view *view;
    json_t *problems;
    size_t segments;
} verifier;

/* The comparison of one segment with the table. */
typedef struct comparison {
    const ldx_placed_segment *segment;
    const ldx_index *index;
    ldx_rowset held;
    atomic_uint_fast64_t missing;
    atomic_uint_fast64_t example; /* the position of a missing row */
} comparison;

/* Turns a finding, whose text is the context's error, into a problem. Other failures pass through.
 */
static ldx_status note(ldx_context *ctx, verifier *state, const ldx_placed_segment *segment,
                       const ldx_file *file, ldx_status status) {
    if (!ldx_status_is_verdict(status))
        return status;
    const ldx_segment_record *record = segment->record;
    if (!file && ldx_file_set_count(&record->files) > 0)
        file = ldx_file_set_at(&record->files, 0);
    const char *column = state->view->snapshot->columns[segment->column].name;
    const char *location = state->view->index_location;
    json_t *message = json_sprintf(
        segment->kind ? "%s; to repair it, run `lakedex build %s %s --type %s --replace%s%s`"
                      : "%s; lakedex cannot build this type, so repair it with the tool that did, "
                        "or run `lakedex drop %s %s --type %s%s%s`",
        ctx->error.message, state->view->snapshot->command_words, column, record->type,
        location ? " --index-location " : "", location ? location : "");
    return ldx_json_append(ctx, state->problems,
                           json_pack("{s:s,s:s?,s:o}", "segment", record->id, "file",
                                     file ? file->path : NULL, "message", message));
}

static bool is_zero(const float *vector, size_t dimension) {
    for (size_t at = 0; at < dimension; at++)
        if (vector[at] != 0)
            return false;
    return true;
}

static bool has_no_element(const ldx_array *lists, size_t row) {
    const int64_t *offsets = ldx_array_offsets(lists) + row;
    for (int64_t at = offsets[0]; at < offsets[1]; at++)
        if (!ldx_array_is_null(lists->children, (size_t)at))
            return false;
    return true;
}

/* Stock builders leave out vectors that have no direction. */
static bool may_be_absent(const ldx_index *index, const ldx_batch *batch, size_t row) {
    if (batch->values)
        return ldx_array_is_null(batch->values, row) ||
               (batch->values->type->id == LDX_TYPE_LIST && has_no_element(batch->values, row));
    return index->metric == LDX_METRIC_COSINE &&
           is_zero(batch->vectors + row * index->dimension, index->dimension);
}

static ldx_status count_missing(ldx_context *ctx, void *payload, const ldx_batch *batch,
                                size_t worker) {
    (void)ctx, (void)worker;
    comparison *check = payload;
    for (size_t row = 0; !check->index->hides_rows && row < batch->count; row++) {
        uint64_t position = ldx_id_map_position(&check->segment->ids, batch->ids[row]);
        if (!ldx_rowset_contains(&check->held, position) &&
            !may_be_absent(check->index, batch, row) && atomic_fetch_add(&check->missing, 1) == 0)
            atomic_store(&check->example, position);
    }
    return LDX_OK;
}

static ldx_status compare_with_table(ldx_context *ctx, ldx_view *view, ldx_index *index,
                                     comparison *check) {
    const ldx_placed_segment *segment = check->segment;
    LDX_TRY(ldx_rowset_init(ctx, &check->held, view->snapshot->rows));
    LDX_TRY(index->kind->verify(ctx, &(ldx_mapped_index){.index = index, .ids = &segment->ids},
                                &check->held));
    ldx_value_hash noted;
    bool has_hash = ldx_segment_value_hash(segment, &noted) && noted.rows == segment->ids.rows;
    ldx_scan scan = {.view = view,
                     .column = segment->column,
                     .dimension = ldx_kind_is_vector(index->kind) ? index->dimension : 0,
                     .ids = &segment->ids,
                     .wants_hash = has_hash,
                     .bounds_length = index->metric != LDX_METRIC_COSINE};
    ldx_scan_init(&scan);
    LDX_TRY(scan.source.scan(ctx, &scan.source, ldx_scan_workers(ctx, 0, 0), count_missing, check));
    if (check->missing > 0)
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "the segment lacks %" PRIu64 " rows that it claims, such as row %" PRIu64,
                        (uint64_t)check->missing,
                        ldx_id_map_id(&view->snapshot->row_ids, check->example));
    if (has_hash && !ldx_value_hash_equal(scan.hash, noted))
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "the table's values are not those that the segment was built from");
    return LDX_OK;
}

/* Opens the files anew, since the view may hold what they were before they were damaged. */
static ldx_status check_index(ldx_context *ctx, ldx_view *view, const ldx_placed_segment *segment) {
    ldx_index *index = NULL;
    comparison check = {.segment = segment};
    ldx_status status = ldx_segment_open_privately(ctx, segment, &index);
    if (status == LDX_OK) {
        check.index = index;
        status = compare_with_table(ctx, view, index, &check);
    } else if (status == LDX_UNSUPPORTED) {
        ldx_warn(ctx, "the content of the %s index on column '%s' was not checked: %s",
                 segment->record->type, segment->record->column_name, ctx->error.message);
        status = LDX_OK;
    }
    ldx_rowset_release(&check.held);
    ldx_index_close(index);
    return status;
}

static ldx_status verify_segment(ldx_context *ctx, verifier *state,
                                 const ldx_placed_segment *segment) {
    const ldx_file_set *files = &segment->record->files;
    size_t problems = json_array_size(state->problems);
    state->segments++;
    for (size_t at = 0; at < ldx_file_set_count(files); at++) {
        const ldx_file *file = ldx_file_set_at(files, at);
        LDX_TRY(note(ctx, state, segment, file, ldx_file_check_content(ctx, files, file)));
    }
    if (ldx_segment_is_stale(segment))
        ldx_warn(ctx,
                 "the %s index on column '%s' has stale rows, which searches scan; `lakedex "
                 "optimize` indexes them again",
                 segment->record->type, segment->record->column_name);
    if (json_array_size(state->problems) > problems)
        return LDX_OK;
    return note(ctx, state, segment, NULL, check_index(ctx, state->view, segment));
}

/* Stock readers give duplicates, or fail, where two segments of one index overlap. They do not see
 * overflow segments, which overlap others for a moment when rows move. */
static ldx_status check_disjoint(ldx_context *ctx, verifier *state,
                                 const ldx_placed_segment *segments, size_t count,
                                 const ldx_index_key *key, ldx_rowset *covered) {
    LDX_TRY(ldx_rowset_init(ctx, covered, state->view->snapshot->rows));
    for (const ldx_placed_segment *segment = segments; count > 0; segment++, count--) {
        if (!ldx_segment_belongs(segment, key) || segment->record->is_overflow)
            continue;
        if (ldx_segment_touches(segment, covered))
            LDX_TRY(note(ctx, state, segment, NULL,
                         ldx_fail(ctx, LDX_BAD_DATA, "the segment overlaps another of its index")));
        LDX_TRY(ldx_id_map_mark(ctx, &segment->existing, covered));
    }
    return LDX_OK;
}

static ldx_status verify_column(ldx_context *ctx, verifier *state, size_t column) {
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, state->view, column, &segments, &count));
    uint64_t rows = 0;
    for (size_t at = 0; at < count; at++)
        rows += segments[at].ids.rows;
    if (count > 0)
        ldx_progress_stage(ctx, "verify", rows);
    for (size_t at = 0; at < count; at++) {
        LDX_TRY(verify_segment(ctx, state, &segments[at]));
        if (!ldx_segment_is_first_of_index(segments, at))
            continue;
        ldx_rowset covered = {0};
        ldx_index_key key = ldx_index_key_of(&segments[at]);
        ldx_status status = check_disjoint(ctx, state, segments, count, &key, &covered);
        ldx_rowset_release(&covered);
        LDX_TRY(status);
    }
    return LDX_OK;
}

static ldx_status verify(ldx_context *ctx, ldx_table *table, ldx_view *view,
                         const ldx_options *options, void *payload, json_t *report) {
    (void)table, (void)options, (void)payload;
    verifier state = {.view = view, .problems = json_array()};
    LDX_TRY(ldx_json_set(ctx, report, "problems", state.problems));
    for (size_t column = 0; column < view->snapshot->path_count; column++)
        LDX_TRY(verify_column(ctx, &state, column));
    ldx_placed_segment *stranded;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, view, LDX_NO_COLUMN, &stranded, &count));
    if (count > 0)
        ldx_warn(ctx,
                 "%zu segments belong to a column that was dropped; `lakedex optimize` "
                 "removes them",
                 count);
    LDX_TRY(
        ldx_json_set(ctx, report, "segments_checked", json_integer((json_int_t)state.segments)));
    return ldx_json_set(ctx, report, "ok", json_boolean(json_array_size(state.problems) == 0));
}

ldx_status ldx_verify(ldx_table *table, const ldx_options *options, ldx_result **result,
                      ldx_error *error) {
    static const char *const known[] = {NULL};
    return ldx_table_call(table, options, known, verify, NULL, result, error);
}
