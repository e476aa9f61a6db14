/* Deciding a test's rows by their values, from the cache or from the table. */
#include "base/memory.h"
#include "engine/read/blocks.h"
#include "engine/read/condition.h"
#include "engine/read/part_answers.h"
#include "engine/read/row_id_column.h"
#include "engine/read_size.h"
#include "engine/scan.h"
#include "engine/sweep.h"
#include "expr/value.h"

/* Where one row in DENSE_SHARE is wanted, reading them all costs less than skipping. */
enum { STEP_ROWS = 8192, DENSE_SHARE = 32, USUAL_TEXT_BYTES = 32, USUAL_NESTED_BYTES = 96 };

typedef struct reading_lane {
    _Alignas(64) ldx_block_reader readers[LDX_MOST_TEST_COLUMNS];
    ldx_array values[LDX_MOST_TEST_COLUMNS]; /* where there is no block */
    ldx_read_size read_sizes[LDX_MOST_TEST_COLUMNS];
    ldx_rowset passed;
} reading_lane;

typedef struct reading {
    ldx_condition *test;
    const size_t *columns;
    size_t column_count;
    bool loads_blocks;
    ldx_part_answers answers;
    ldx_rowset unread, passed;
    size_t lane_count;
    reading_lane *lanes;
} reading;

/* Cuts `rows` short where a block or a part ends. */
static ldx_status find_values(ldx_context *ctx, const reading *self, reading_lane *lane,
                              ldx_range *rows, ldx_test_values *values) {
    for (size_t at = 0; at < self->column_count; at++) {
        if (self->columns[at] == LDX_ROW_ID_COLUMN)
            continue;
        LDX_TRY(ldx_block_seek(ctx, &lane->readers[at], rows->first, self->loads_blocks));
        *rows = ldx_range_overlap(*rows, lane->readers[at].rows);
        if (!lane->readers[at].block && ldx_type_width(lane->values[at].type) == 0)
            rows->count = LDX_MIN(rows->count, ldx_read_size_rows(lane->read_sizes[at]));
    }
    for (size_t at = 0; at < self->column_count; at++) {
        ldx_block_reader *reader = &lane->readers[at];
        if (reader->block) {
            values[at] = (ldx_test_values){.array = &reader->block->values,
                                           .first = rows->first - reader->rows.first};
            continue;
        }
        values[at] = (ldx_test_values){.array = &lane->values[at]};
        ldx_array_clear(&lane->values[at]);
        LDX_TRY(self->columns[at] == LDX_ROW_ID_COLUMN
                    ? ldx_row_ids_read(ctx, reader->view->snapshot, *rows, &lane->values[at])
                    : ldx_column_cursor_read(ctx, &reader->cursor, *rows, &lane->values[at]));
        ldx_read_size_update(&lane->read_sizes[at], rows->count,
                             ldx_array_bytes(&lane->values[at]));
    }
    return LDX_OK;
}

static ldx_status test_rows(ldx_context *ctx, const reading *self, reading_lane *lane,
                            ldx_range rows) {
    uint8_t selected[STEP_ROWS];
    for (size_t done = 0; done < rows.count;) {
        ldx_range piece = {rows.first + done, rows.count - done};
        ldx_test_values values[LDX_MOST_TEST_COLUMNS] = {0};
        LDX_TRY(find_values(ctx, self, lane, &piece, values));
        LDX_TRY(ldx_test_select(ctx, self->test->leaf, values, piece.count, selected + done));
        done += piece.count;
    }
    return ldx_rowset_add_flags(ctx, &lane->passed, rows, selected);
}

static ldx_status test_span(ldx_context *ctx, void *payload, ldx_range span, size_t lane) {
    const reading *self = payload;
    uint64_t wanted = ldx_rowset_count_in(&self->unread, span);
    if (wanted * DENSE_SHARE >= span.count)
        LDX_TRY(test_rows(ctx, self, &self->lanes[lane], span));
    else
        for (ldx_range run = {span.first, 0};
             ldx_rowset_next_run(&self->unread, ldx_range_end(span), &run);)
            LDX_TRY(test_rows(ctx, self, &self->lanes[lane], run));
    return ldx_progress_advance(ctx, wanted);
}

static ldx_status open_lanes(ldx_context *ctx, reading *self, size_t count) {
    ldx_view *view = self->test->view;
    self->lanes = ldx_alloc_zeroed(ctx, count, sizeof *self->lanes);
    if (!self->lanes)
        return LDX_NO_MEMORY;
    self->lane_count = count;
    for (reading_lane *lane = self->lanes; lane < self->lanes + count; lane++) {
        for (size_t at = 0; at < self->column_count; at++) {
            lane->readers[at] = (ldx_block_reader){
                .view = view,
                .column = self->columns[at],
                .form = self->test->leaf->kind == LDX_EXPR_LEAF ? LDX_BLOCK_KEYS : LDX_BLOCK_VALUES,
                .call = ldx_call_serial(ctx, view->session)};
            LDX_TRY(ldx_array_init(ctx, &lane->values[at],
                                   ldx_test_column_type(view->snapshot, self->columns[at])));
        }
        LDX_TRY(ldx_rowset_init(ctx, &lane->passed, view->snapshot->rows));
    }
    return LDX_OK;
}

/* Whether the values are worth keeping decoded. Vectors are not, nor what is only tested for nulls.
 */
static bool is_worth_keeping(ldx_context *ctx, const reading *self, uint64_t rows) {
    const ldx_expr *test = self->test->leaf;
    bool needs_values = test->kind != LDX_EXPR_LEAF || test->predicate.of != LDX_OF_VALUE;
    size_t row_bytes = 0;
    for (size_t at = 0; at < self->column_count; at++) {
        const ldx_type *type = ldx_test_column_type(self->test->view->snapshot, self->columns[at]);
        if (ldx_type_is_ordered(type))
            row_bytes += ldx_type_width(type) > 0 ? ldx_type_width(type) : USUAL_TEXT_BYTES;
        else if (needs_values && !ldx_type_is_vector(type))
            row_bytes += USUAL_NESTED_BYTES;
        else
            return false;
    }
    return ldx_blocks_fit(ctx, rows, LDX_MAX(row_bytes, 1));
}

/* Of the widest column. */
static size_t row_bytes_of(const reading *self) {
    size_t bytes = 1;
    for (size_t at = 0; at < self->column_count; at++)
        if (self->columns[at] != LDX_ROW_ID_COLUMN)
            bytes = LDX_MAX(bytes, ldx_row_bytes(self->test->view->snapshot, self->columns[at], 0));
    return bytes;
}

static ldx_status read_values(ldx_context *ctx, reading *self, const ldx_rowset *open) {
    ldx_condition *test = self->test;
    ldx_snapshot *snapshot = test->view->snapshot;
    uint64_t count = ldx_rowset_count(open);
    test->rows_read += count;
    self->loads_blocks = is_worth_keeping(ctx, self, count);
    LDX_TRY(ldx_rowset_copy(ctx, &self->unread, open));
    LDX_TRY(ldx_rowset_init(ctx, &self->passed, open->size));
    /* Numbers in blocks are tested as fast as an answer is copied. */
    bool is_quick = self->loads_blocks && test->leaf->kind == LDX_EXPR_LEAF &&
                    ldx_type_width(ldx_test_column_type(snapshot, self->columns[0])) > 0;
    if (!is_quick && self->column_count == 1 && self->columns[0] != LDX_ROW_ID_COLUMN)
        LDX_TRY(ldx_part_answers_recall(ctx, &self->answers, &self->unread, &self->passed));

    ldx_sweep sweep = {.snapshot = snapshot,
                       .rows = &self->unread,
                       .row_bytes = row_bytes_of(self),
                       .workers = ldx_scan_workers(ctx, 0, row_bytes_of(self)),
                       .step = test_span,
                       .payload = self};
    sweep.lanes = ldx_sweep_lanes(snapshot, sweep.workers);
    sweep.step_rows = LDX_MIN(LDX_BATCH_BYTES / sweep.row_bytes + 1, STEP_ROWS);
    LDX_TRY(open_lanes(ctx, self, sweep.lanes));
    ldx_progress_stage(ctx, "filtering", count);
    LDX_TRY(ldx_sweep_run(ctx, &sweep));
    ldx_rowset *passed = self->answers.key.size > 0 ? &self->passed : &test->answer.sure;
    for (size_t lane = 0; lane < self->lane_count; lane++)
        LDX_TRY(ldx_rowset_unite(ctx, passed, &self->lanes[lane].passed));
    LDX_TRY(ldx_part_answers_keep(ctx, &self->answers, &self->passed));
    LDX_TRY(ldx_rowset_unite(ctx, &test->answer.sure, &self->passed));
    LDX_TRY(ldx_rowset_subtract(ctx, &test->answer.possible, open));
    return ldx_rowset_subtract(ctx, &test->answer.possible, &test->answer.sure);
}

ldx_status ldx_condition_read_values(ldx_context *ctx, ldx_condition *test,
                                     const ldx_rowset *open) {
    reading self = {.test = test,
                    .columns = test->leaf->columns,
                    .column_count = test->leaf->column_count,
                    .answers = {.view = test->view, .test = test->leaf}};
    ldx_status status = read_values(ctx, &self, open);
    for (size_t lane = 0; lane < self.lane_count; lane++) {
        for (size_t at = 0; at < self.column_count; at++) {
            ldx_block_reader_release(&self.lanes[lane].readers[at]);
            ldx_array_release(&self.lanes[lane].values[at]);
        }
        ldx_rowset_release(&self.lanes[lane].passed);
    }
    ldx_free(self.lanes);
    ldx_part_answers_release(&self.answers);
    ldx_rowset_release(&self.unread);
    ldx_rowset_release(&self.passed);
    return status;
}
