/* ldx_query. The matches are found at once, as a bit for each row; their values are read as the
 * result's stream is. */
#include "engine/calls.h"
#include "engine/read/filter.h"
#include "engine/read/rows.h"

typedef struct query_result {
    ldx_result result;
    ldx_matches matches;
    ldx_row_layout layout;
    ldx_buffer selected;
    bool counts, explains;
} query_result;

/* Each column of a batch goes through all of the batch's files, so their footers must fit in the
 * cache together. This is where a batch that starts at `first` has to end. */
static uint64_t batch_end(const query_result *self, uint64_t first) {
    enum { MOST_FILE_COLUMNS = 8192 };
    const ldx_snapshot *snapshot = self->result.view->snapshot;
    size_t parts = MOST_FILE_COLUMNS / (snapshot->column_count + 1) + 1;
    if (LDX_BUFFER_COUNT(&self->selected, size_t) < 2 || parts >= snapshot->part_count)
        return snapshot->rows;
    size_t end = ldx_snapshot_part_at(snapshot, first) + parts;
    return end < snapshot->part_count ? snapshot->parts[end].rows.first : snapshot->rows;
}

static ldx_status next_matches(ldx_context *ctx, const ldx_result *result, size_t most,
                               uint64_t *resume, ldx_array *columns, ldx_buffer *positions) {
    const ldx_rowset *rows = &((const query_result *)result)->matches.rows;
    uint64_t end = rows->size;
    for (ldx_range run = {*resume, 0}; most > 0 && ldx_rowset_next_run(rows, end, &run);) {
        if (positions->size == 0)
            end = batch_end((const query_result *)result, run.first);
        run.count = LDX_MIN(LDX_MIN(run.count, most), end - run.first);
        uint64_t *ids = ldx_rows_extend(ctx, columns, run.count);
        uint64_t *added = ldx_buffer_extend(ctx, positions, run.count * sizeof *added);
        if (!ids || !added)
            return LDX_NO_MEMORY;
        for (size_t at = 0; at < run.count; at++) {
            added[at] = run.first + at;
            ids[at] = ldx_id_map_id(&result->view->snapshot->row_ids, run.first + at);
        }
        most -= run.count;
        *resume = ldx_range_end(run);
    }
    return LDX_OK;
}

static ldx_status next_count(ldx_context *ctx, const ldx_result *result, size_t most,
                             uint64_t *resume, ldx_array *columns, ldx_buffer *positions) {
    (void)most, (void)positions;
    const uint64_t *count = &((const query_result *)result)->matches.count;
    if ((*resume)++ > 0)
        return LDX_OK;
    return ldx_array_append_value(ctx, columns, (ldx_bytes){(const uint8_t *)count, sizeof *count});
}

static const ldx_field row_id_field = {"_row_id", -1, false, {LDX_TYPE_UINT64}};
static const ldx_field count_field = {"count", -1, false, {LDX_TYPE_INT64}};
static const ldx_row_layout match_layout = {&row_id_field, 1, next_matches};
static const ldx_row_layout count_layout = {&count_field, 1, next_count};

static ldx_status open_rows(ldx_context *ctx, ldx_result *result, ldx_batch_stream **stream) {
    query_result *self = (query_result *)result;
    return ldx_rows_open(ctx, result, &self->layout, &self->selected, stream);
}

static ldx_status describe(ldx_context *ctx, const ldx_result *result, json_t *report) {
    const query_result *self = (const query_result *)result;
    const ldx_matches *matches = &self->matches;
    LDX_TRY(ldx_json_set(ctx, report, "version", json_integer(result->view->snapshot->version)));
    if (self->counts)
        LDX_TRY(ldx_json_set(ctx, report, "count", json_integer(matches->count)));
    LDX_TRY(ldx_json_set(ctx, report, "rows_scanned", json_integer(matches->rows_scanned)));
    if (self->explains)
        LDX_TRY(ldx_json_set(ctx, report, "explain", ldx_json_from_texts(&matches->explanation)));
    return ldx_json_set(ctx, report, "filter_indexes", ldx_json_from_texts(&matches->indexes));
}

static void release(ldx_result *result) {
    query_result *self = (query_result *)result;
    ldx_matches_release(&self->matches);
    ldx_buffer_release(&self->selected);
}

ldx_status ldx_query_columns(ldx_context *ctx, const ldx_snapshot *snapshot,
                             const ldx_options *options, ldx_row_layout *layout,
                             ldx_buffer *selected) {
    bool counts = false;
    LDX_TRY(ldx_options_flag(ctx, options, "count", &counts));
    *layout = counts ? count_layout : match_layout;
    LDX_TRY(ldx_select_columns(ctx, snapshot, options, &match_layout, selected));
    if (counts)
        selected->size = 0;
    else if (!ldx_options_get(options, "select"))
        LDX_TRY(ldx_select_all(ctx, snapshot, layout, selected));
    return LDX_OK;
}

static ldx_status run_query(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                            void *payload, ldx_result **result) {
    (void)payload;
    static const ldx_result_ops ops = {describe, open_rows, release};
    query_result *self = ldx_result_new(ctx, sizeof *self, &ops, view);
    if (!self)
        return LDX_NO_MEMORY;
    *result = &self->result;
    uint64_t limit = UINT64_MAX;
    LDX_TRY(ldx_options_integer(ctx, options, "limit", 0, INT64_MAX, &limit));
    LDX_TRY(ldx_options_flag(ctx, options, "count", &self->counts));
    LDX_TRY(ldx_options_flag(ctx, options, "explain", &self->explains));
    LDX_TRY(ldx_query_columns(ctx, view->snapshot, options, &self->layout, &self->selected));
    self->result.reads_table = self->selected.size > 0;
    return ldx_filter_match(ctx, view, options, limit, self->explains, &self->matches);
}

const char *const ldx_query_keys[] = {LDX_FILTER_KEYS, "select",  "count", "limit",
                                      "explain",       "timeout", NULL};

ldx_status ldx_query(ldx_table *table, const ldx_options *options, ldx_result **result,
                     ldx_error *error) {
    return ldx_result_call(table, options, ldx_query_keys, run_query, NULL, result, error);
}
