/* ldx_join: the left rows are read a window at a time, and each window is one batch search. */
#include "base/memory.h"
#include "engine/calls.h"
#include "engine/dimension.h"
#include "engine/read/effort.h"
#include "engine/read/hit_stream.h"
#include "engine/read/interim_index.h"
#include "engine/read/radius.h"
#include "engine/read/rows.h"
#include "engine/read/search_report.h"
#include "engine/table.h"

enum {
    AMPLE_WINDOW = 1 << 18,
    INDEXED_ROWS_A_QUERY = 8,
    WINDOW_ONE_IN = 5, /* of the memory budget */
    SAMPLE_ROWS = 128,
    /* With fewer rows on either side, comparing every pair costs less than building an index. */
    LEAST_INDEXED_ROWS = 1 << 15,
    LEAST_LEFT_ROWS = 1 << 13,
};

typedef struct join_call {
    ldx_table *left; /* NULL for a table with itself */
    const char *left_column, *column;
} join_call;

typedef struct join_result {
    ldx_result result;
    ldx_searcher searcher;
    ldx_stages stages;
    ldx_interim_index *interim;
    double margin;
    ldx_buffer selected;
    bool explains;

    ldx_view *left;
    size_t left_column;
    ldx_rowset left_rows;
    uint64_t left_count;
} join_result;

/* ---- The rows ---- */

/* Vectors of left rows, null and invalid ones left out. */
typedef struct window {
    ldx_buffer vectors, positions;
    size_t count;
} window;

static ldx_status read_window(ldx_context *ctx, const join_result *self, const ldx_rowset *rows,
                              ldx_invalid_rows *invalid, window *into) {
    size_t count = ldx_rowset_count(rows), dimension = self->searcher.scope->column->dimension;
    LDX_TRY(ldx_buffer_resize(ctx, &into->vectors, count * dimension * sizeof(float)));
    LDX_TRY(ldx_buffer_resize(ctx, &into->positions, count * sizeof(uint64_t)));
    ldx_scan scan = {
        .view = self->left, .column = self->left_column, .dimension = dimension, .rows = rows};
    LDX_TRY(ldx_scan_into(ctx, &scan, LDX_BUFFER_ITEMS(&into->vectors, float),
                          LDX_BUFFER_ITEMS(&into->positions, uint64_t), &into->count));
    *invalid = scan.invalid;
    return LDX_OK;
}

static void window_release(window *self) {
    ldx_buffer_release(&self->vectors);
    ldx_buffer_release(&self->positions);
}

typedef struct join_cursor {
    ldx_row_cursor cursor;
    const join_result *join;
    ldx_hit_stream hits;
    window window;
    uint64_t next, done; /* the left position after the window, and the rows before that */
} join_cursor;

static ldx_status take_left_rows(ldx_context *ctx, join_cursor *self, ldx_rowset *rows) {
    const join_result *join = self->join;
    /* A larger index needs more queries at once, for each of its lists to serve several. */
    uint64_t most =
        LDX_MAX(AMPLE_WINDOW, join->searcher.scope->indexed_count / INDEXED_ROWS_A_QUERY);
    most = LDX_MIN(LDX_MIN(most, INT32_MAX), ldx_pipeline_batch(ctx, &self->hits.pipeline));
    LDX_TRY(ldx_rowset_init(ctx, rows, join->left_rows.size));
    for (ldx_range run = {self->next, 0};
         most > 0 && ldx_rowset_next_run(&join->left_rows, rows->size, &run); most -= run.count) {
        run.count = LDX_MIN(run.count, most);
        LDX_TRY(ldx_rowset_add_range(ctx, rows, run));
        self->next = ldx_range_end(run);
        self->done += run.count;
    }
    return LDX_OK;
}

static ldx_status next_window(ldx_context *ctx, join_cursor *self) {
    const join_result *join = self->join;
    ldx_rowset rows = {0};
    ldx_invalid_rows invalid = {0};
    uint64_t before = self->done;
    ldx_status status = take_left_rows(ctx, self, &rows);
    if (status == LDX_OK)
        status = read_window(ctx, join, &rows, &invalid, &self->window);
    ldx_rowset_release(&rows);
    LDX_TRY(status);
    LDX_TRY(ldx_invalid_rows_warn(ctx, &invalid, join->left->snapshot, join->left_column));
    ldx_progress_stage(ctx, "joining", join->left_count);
    LDX_TRY(ldx_progress_advance(ctx, before));
    return ldx_hit_stream_begin(ctx, &self->hits, LDX_BUFFER_ITEMS(&self->window.vectors, float),
                                self->window.count,
                                LDX_BUFFER_ITEMS(&self->window.positions, uint64_t));
}

static ldx_status next_pairs(ldx_context *ctx, ldx_row_cursor *cursor, size_t most,
                             ldx_array *columns, ldx_buffer *positions) {
    join_cursor *self = (join_cursor *)cursor;
    while (most > 0) {
        ldx_page page;
        LDX_TRY(ldx_hit_stream_take(ctx, &self->hits, most, columns + 1, positions, &page));
        if (page.count == 0) {
            /* What has been found does not wait for another window. */
            if (self->done == self->join->left_count || columns->length > 0)
                break;
            LDX_TRY(next_window(ctx, self));
            continue;
        }
        uint64_t *ids = ldx_rows_extend(ctx, columns, page.count);
        if (!ids)
            return LDX_NO_MEMORY;
        uint64_t id =
            ldx_id_map_id(&self->join->left->snapshot->row_ids,
                          LDX_BUFFER_ITEMS(&self->window.positions, uint64_t)[page.query]);
        for (size_t at = 0; at < page.count; at++)
            ids[at] = id;
        most -= page.count;
    }
    return LDX_OK;
}

static void close_cursor(ldx_row_cursor *cursor) {
    join_cursor *self = (join_cursor *)cursor;
    ldx_hit_stream_release(&self->hits);
    window_release(&self->window);
    ldx_free(self);
}

static ldx_status open_cursor(ldx_context *ctx, const ldx_result *result, ldx_row_cursor **cursor) {
    const join_result *join = (const join_result *)result;
    join_cursor *self = LDX_NEW(ctx, join_cursor);
    if (!self)
        return LDX_NO_MEMORY;
    self->cursor = (ldx_row_cursor){.next = next_pairs, .close = close_cursor};
    self->join = join;
    ldx_hit_stream_init(&self->hits, &join->searcher, &join->stages, AMPLE_WINDOW);
    self->hits.pipeline.memory = ldx_working_budget(ctx) / WINDOW_ONE_IN;
    self->hits.ranker.margin = join->margin;
    *cursor = &self->cursor;
    return LDX_OK;
}

static const ldx_field pair_fields[] = {{"_left_row_id", -1, false, {LDX_TYPE_UINT64}},
                                        {"_row_id", -1, false, {LDX_TYPE_UINT64}},
                                        {"_distance", -1, false, {LDX_TYPE_FLOAT}}};
static const ldx_row_layout pair_layout = {
    .fields = pair_fields, .field_count = LDX_COUNT_OF(pair_fields), .open_cursor = open_cursor};

/* ---- The result ---- */

static ldx_status open_rows(ldx_context *ctx, ldx_result *result, ldx_batch_stream **stream) {
    return ldx_rows_open(ctx, result, &pair_layout, &((join_result *)result)->selected, stream);
}

static ldx_status describe(ldx_context *ctx, const ldx_result *result, json_t *report) {
    const join_result *self = (const join_result *)result;
    LDX_TRY(ldx_searcher_describe(ctx, &self->searcher, self->explains, report));
    json_t *fields =
        json_pack("{s:I, s:I, s:I}", "left_version", (json_int_t)self->left->snapshot->version,
                  "left_rows", (json_int_t)self->left_count, "rows_indexed_for_the_join",
                  (json_int_t)(self->interim ? self->interim->rows : 0));
    return json_object_update_new(report, fields) == 0 ? LDX_OK : ldx_fail_no_memory(ctx);
}

static void release(ldx_result *result) {
    join_result *self = (join_result *)result;
    ldx_searcher_release(&self->searcher);
    ldx_interim_index_close(self->interim);
    ldx_buffer_release(&self->selected);
    ldx_rowset_release(&self->left_rows);
    ldx_view_release(self->left);
}

/* ---- The join ---- */

static ldx_status find_left_rows(ldx_context *ctx, join_result *self, const join_call *call) {
    const ldx_search_scope *scope = self->searcher.scope;
    self->left = call->left ? ldx_table_view(call->left) : ldx_view_retain(self->result.view);
    const ldx_rowset *rows = scope->rows;
    size_t dimension = 0;
    LDX_TRY(ldx_view_find_column(ctx, self->left, call->left_column, &self->left_column));
    LDX_TRY(ldx_view_dimension(ctx, self->left, self->left_column, &dimension));
    LDX_TRY(ldx_check_metric(ctx, &self->left->snapshot->columns[self->left_column],
                             self->searcher.metric));
    if (dimension == 0 || scope->column->dimension == 0)
        return ldx_rowset_init(ctx, &self->left_rows, self->left->snapshot->rows);
    if (dimension != scope->column->dimension)
        return ldx_fail(ctx, LDX_INVALID,
                        "the vectors of the left column '%s' have length %zu, but those of column "
                        "'%s' have length %zu",
                        call->left_column, dimension, call->column, scope->column->dimension);
    if (call->left)
        LDX_TRY(ldx_view_live_rows(ctx, self->left, &rows));
    LDX_TRY(ldx_rowset_copy(ctx, &self->left_rows, rows));
    self->left_count = ldx_rowset_count(rows);
    return LDX_OK;
}

/* Keeps one worker's part of the left rows. The parts are about equal, and in order. */
static ldx_status keep_part(ldx_context *ctx, join_result *self, const ldx_options *options) {
    uint64_t part, parts, seen = 0;
    LDX_TRY(ldx_read_share(ctx, options, "_part", &part, &parts));
    if (parts == 1)
        return LDX_OK;
    uint64_t each = ldx_divide_up(self->left_count, parts);
    ldx_range wanted = {part * each, each};
    ldx_rowset kept = {0};
    ldx_status status = ldx_rowset_init(ctx, &kept, self->left_rows.size);
    for (ldx_range run = {0, 0};
         status == LDX_OK && ldx_rowset_next_run(&self->left_rows, kept.size, &run);
         seen += run.count) {
        ldx_range own = ldx_range_overlap((ldx_range){seen, run.count}, wanted);
        if (own.count > 0)
            status = ldx_rowset_add_range(ctx, &kept,
                                          (ldx_range){run.first + own.first - seen, own.count});
    }
    ldx_rowset_release(&self->left_rows);
    self->left_rows = kept;
    self->left_count = ldx_range_overlap((ldx_range){0, self->left_count}, wanted).count;
    return status;
}

static ldx_status index_rest(ldx_context *ctx, join_result *self, const ldx_options *options) {
    ldx_searcher *searcher = &self->searcher;
    if (searcher->key.is_exact || searcher->scope->rest_count < LEAST_INDEXED_ROWS ||
        self->left_count < LEAST_LEFT_ROWS)
        return LDX_OK;
    LDX_TRY(ldx_interim_index_build(ctx, searcher, &self->interim));
    return self->interim ? ldx_searcher_use_interim(ctx, searcher, self->interim, options) : LDX_OK;
}

/* The sample is of all the left rows, so every worker comes to the same effort and margin. */
static ldx_status tune_on_sample(ldx_context *ctx, join_result *self) {
    ldx_searcher *searcher = &self->searcher;
    self->margin = INFINITY;
    if (searcher->scope->indexed_count == 0 || self->left_count == 0)
        return LDX_OK;
    ldx_rowset rows = {0};
    window sample = {0};
    ldx_invalid_rows invalid;
    ldx_vector_ranker ranker;
    ldx_vector_ranker_init(&ranker, searcher, &self->stages, AMPLE_WINDOW);
    ldx_status status =
        ldx_sample_rows(ctx, &self->left_rows, SAMPLE_ROWS, ranker.ranker.query_bytes, 0, &rows);
    if (status == LDX_OK)
        status = read_window(ctx, self, &rows, &invalid, &sample);
    const float *vectors = LDX_BUFFER_ITEMS(&sample.vectors, float);
    if (status == LDX_OK && sample.count > 0)
        status = ldx_choose_effort(ctx, searcher);
    if (status == LDX_OK && searcher->has_radius)
        status = ldx_radius_find_margin(ctx, searcher, vectors, sample.count, &self->margin);
    window_release(&sample);
    ldx_rowset_release(&rows);
    return status;
}

static ldx_status run_join(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                           void *payload, ldx_result **result) {
    static const ldx_result_ops ops = {
        .describe = describe, .open_rows = open_rows, .release = release};
    const join_call *call = payload;
    if (!call->left_column)
        return ldx_fail(ctx, LDX_INVALID, "the column is NULL");
    join_result *self = ldx_result_new(ctx, sizeof *self, &ops, view);
    if (!self)
        return LDX_NO_MEMORY;
    *result = &self->result;
    LDX_TRY(ldx_options_flag(ctx, options, "explain", &self->explains));
    LDX_TRY(ldx_select_columns(ctx, view->snapshot, options, &pair_layout, &self->selected));
    LDX_TRY(ldx_searcher_init(ctx, &self->searcher, view, call->column, options, false));
    LDX_TRY(ldx_stages_read(ctx, view, options, ldx_searcher_default_k(&self->searcher),
                            &self->stages));
    self->stages.excludes_self = !call->left;
    LDX_TRY(find_left_rows(ctx, self, call));
    const char *part = ldx_options_get(options, "_part");
    if (part && strcmp(part, "none") == 0) { /* only to check the call, and for the schema */
        self->left_count = 0;
        return LDX_OK;
    }
    LDX_TRY(index_rest(ctx, self, options));
    LDX_TRY(tune_on_sample(ctx, self));
    LDX_TRY(keep_part(ctx, self, options));
    const ldx_row_cursor *cursor;
    LDX_TRY(ldx_rows_begin(ctx, *result, &cursor));
    self->searcher.report = ((const join_cursor *)cursor)->hits.searcher.report;
    return LDX_OK;
}

ldx_status ldx_join_columns(ldx_context *ctx, const ldx_snapshot *snapshot,
                            const ldx_options *options, ldx_row_layout *layout,
                            ldx_buffer *selected) {
    *layout = pair_layout;
    return ldx_select_columns(ctx, snapshot, options, layout, selected);
}

const char *const ldx_join_keys[] = {
    "k",      "within",  LDX_FILTER_KEYS, "select",          "recall", "exact", "refine",
    "metric", "explain", "timeout",       LDX_OPTION_PREFIX, "_part",  NULL};

ldx_status ldx_join(ldx_table *table, const char *column, ldx_table *other,
                    const char *other_column, const ldx_options *options, ldx_result **result,
                    ldx_error *error) {
    bool has_two = other || other_column;
    join_call call = {.left = has_two ? table : NULL,
                      .left_column = column,
                      .column = has_two ? other_column : column};
    return ldx_result_call(table && has_two ? other : table, options, ldx_join_keys, run_join,
                           &call, result, error);
}
