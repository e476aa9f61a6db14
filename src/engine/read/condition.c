/* Three ways to decide rows: indexes, statistics and values. Each narrows the same answer. */
#include "engine/read/condition.h"

#include "base/memory.h"
#include "base/pool.h"
#include "engine/read/blocks.h"
#include "engine/read/index_use.h"
#include "engine/scan.h"
#include "engine/sweep.h"
#include "expr/narrow.h"

#include <string.h>

/* ---- Indexes ---- */

static ldx_status note_index(ldx_context *ctx, const ldx_placed_segment *placed,
                             const ldx_field *column, ldx_buffer *used) {
    size_t start = used->size;
    const char *pieces[] = {placed->record->type, "(", column->name};
    for (size_t at = 0; at < LDX_COUNT_OF(pieces); at++)
        ldx_buffer_put(ctx, used, pieces[at], strlen(pieces[at]));
    LDX_TRY(ldx_buffer_append(ctx, used, ")", sizeof ")"));
    const char *texts = (const char *)used->data;
    for (size_t at = 0; at < start; at += strlen(texts + at) + 1)
        if (strcmp(texts + at, texts + start) == 0)
            used->size = start;
    return ldx_buffer_status(ctx, used);
}

static ldx_status ask_segment(ldx_context *ctx, ldx_condition *test, ldx_placed_segment *placed,
                              ldx_rowset *answered_rows, ldx_buffer *used) {
    if ((placed->kind && !placed->kind->scalar) ||
        ldx_id_map_count_in(&placed->ids, answered_rows) == placed->ids.rows)
        return LDX_OK;
    const ldx_predicate *predicate = &test->leaf->predicate;
    ldx_mapped_index mapped;
    LDX_TRY(ldx_use_index(ctx, test->view, placed, &mapped));
    if (!mapped.index)
        return LDX_OK;
    bool answered = false;
    ldx_arena arena = {0};
    ldx_predicate asked = *predicate;
    ldx_status status =
        placed->is_widened ? ldx_predicate_narrow(ctx, &arena, predicate, &placed->built_as, &asked)
                           : LDX_OK;
    if (status == LDX_OK)
        status = placed->kind->scalar->search(ctx, &mapped, &asked, &test->answer, &answered);
    ldx_arena_release(&arena);
    if (status != LDX_OK || !answered)
        return ldx_failed_in_index(ctx, status, test->view, placed);
    ldx_warn_if_confirmed_by_content(ctx, test->view, placed);
    test->segments_used++;
    LDX_TRY(note_index(ctx, placed, predicate->field, used));
    return ldx_id_map_mark(ctx, &placed->ids, answered_rows);
}

static ldx_status ask_segments(ldx_context *ctx, ldx_condition *test, ldx_rowset *answered_rows,
                               ldx_buffer *used) {
    uint64_t rows = test->view->snapshot->rows;
    ldx_answer *answer = &test->answer;
    LDX_TRY(ldx_answer_init(ctx, answer, rows, test->leaf->negated));
    LDX_TRY(ldx_rowset_init(ctx, answered_rows, rows));
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, test->view, test->leaf->predicate.column, &segments, &count));
    if (count > 1)
        LDX_TRY(ldx_open_indexes(ctx, test->view, test->leaf->predicate.column, false));
    for (size_t at = 0; at < count; at++)
        LDX_TRY(ask_segment(ctx, test, &segments[at], answered_rows, used));
    ldx_rowset_invert(answered_rows);
    LDX_TRY(ldx_rowset_unite(ctx, &answer->possible, answered_rows));
    return test->leaf->negated ? ldx_answer_negate(ctx, answer)
                               : ldx_rowset_subtract(ctx, &answer->possible, &answer->sure);
}

ldx_status ldx_condition_ask_indexes(ldx_context *ctx, ldx_condition *test, ldx_buffer *used) {
    ldx_rowset answered_rows = {0};
    ldx_status status = ask_segments(ctx, test, &answered_rows, used);
    ldx_rowset_release(&answered_rows);
    return status;
}

/* ---- Statistics ---- */

static ldx_block_reader reader_for(ldx_context *ctx, const ldx_condition *test) {
    return (ldx_block_reader){.view = test->view,
                              .column = test->leaf->predicate.column,
                              .form = LDX_BLOCK_KEYS,
                              .call = ldx_call_serial(ctx, test->view->session)};
}

typedef struct judging {
    ldx_condition *test;
    const ldx_rowset *open;
    ldx_buffer parts;     /* of size_t: those with open rows */
    pthread_mutex_t lock; /* of `test` */
} judging;

typedef struct part_judging {
    judging *shared;
    ldx_range rows;
} part_judging;

static ldx_status judge_zone(ldx_context *ctx, void *payload, const ldx_zone *zone, bool *finer) {
    const part_judging *part = payload;
    ldx_condition *test = part->shared->test;
    *finer = false;
    if (zone->first > part->rows.count || zone->count > part->rows.count - zone->first)
        return LDX_OK;
    ldx_range rows = {part->rows.first + zone->first, zone->count};
    uint64_t open = ldx_rowset_count_in(part->shared->open, rows);
    if (open == 0)
        return LDX_OK;
    ldx_verdict verdict = ldx_predicate_judge(&test->leaf->predicate, test->leaf->negated, zone);
    *finer = verdict == LDX_SOME_ROWS;
    if (*finer)
        return LDX_OK;
    pthread_mutex_lock(&part->shared->lock);
    test->rows_skipped += open;
    ldx_status status = ldx_rowset_remove_range(ctx, &test->answer.possible, rows);
    if (status == LDX_OK && verdict == LDX_ALL_ROWS)
        status = ldx_rowset_add_range(ctx, &test->answer.sure, rows);
    pthread_mutex_unlock(&part->shared->lock);
    return status;
}

static ldx_status judge_part(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    judging *shared = payload;
    ldx_snapshot *snapshot = shared->test->view->snapshot;
    size_t number = LDX_BUFFER_ITEMS(&shared->parts, size_t)[item];
    part_judging part = {shared, snapshot->parts[number].rows};
    LDX_TRY(ldx_poll(ctx));
    return snapshot->format->visit_zones(ctx, snapshot, number,
                                         shared->test->leaf->predicate.column, judge_zone, &part);
}

ldx_status ldx_condition_judge_zones(ldx_context *ctx, ldx_condition *test,
                                     const ldx_rowset *open) {
    const ldx_snapshot *snapshot = test->view->snapshot;
    if (!snapshot->format->visit_zones)
        return LDX_OK;
    judging shared = {.test = test, .open = open};
    ldx_block_reader reader = reader_for(ctx, test);
    ldx_status status = LDX_OK;
    for (uint64_t row = ldx_rowset_next(open, 0); status == LDX_OK && row < open->size;) {
        size_t part = ldx_snapshot_part_at(snapshot, row);
        /* Testing a few blocks that are cached costs less than reading statistics. */
        status = ldx_block_seek(ctx, &reader, row, false);
        bool is_cached = reader.block != NULL;
        if (status == LDX_OK && is_cached) {
            status =
                ldx_block_seek(ctx, &reader, ldx_range_end(snapshot->parts[part].rows) - 1, false);
            is_cached = reader.block != NULL;
        }
        if (status == LDX_OK && !is_cached)
            status = ldx_buffer_append(ctx, &shared.parts, &part, sizeof part);
        row = ldx_rowset_next(open, ldx_range_end(snapshot->parts[part].rows));
    }
    ldx_block_reader_release(&reader);
    pthread_mutex_init(&shared.lock, NULL);
    if (status == LDX_OK)
        status = ldx_store_loop(snapshot->store, ldx_parallel_for)(
            ctx, LDX_BUFFER_COUNT(&shared.parts, size_t), judge_part, &shared);
    pthread_mutex_destroy(&shared.lock);
    ldx_buffer_release(&shared.parts);
    return status;
}

/* ---- Values ---- */

/* Where one row in DENSE_SHARE is wanted, reading them all costs less than skipping. */
enum { STEP_ROWS = 8192, DENSE_SHARE = 32 };

typedef struct reading_lane {
    _Alignas(64) ldx_block_reader reader;
    ldx_array values;
    ldx_rowset passed;
} reading_lane;

typedef struct reading {
    ldx_condition *test;
    const ldx_rowset *open;
    bool loads_blocks;
    size_t lane_count;
    reading_lane *lanes;
} reading;

static ldx_status test_rows(ldx_context *ctx, const reading *self, reading_lane *lane,
                            ldx_range rows) {
    const ldx_expr *leaf = self->test->leaf;
    uint8_t selected[STEP_ROWS];
    ldx_block_reader *reader = &lane->reader;
    for (uint64_t at = rows.first, end = ldx_range_end(rows); at < end;) {
        LDX_TRY(ldx_block_seek(ctx, reader, at, self->loads_blocks));
        ldx_range piece = ldx_range_overlap((ldx_range){at, end - at}, reader->rows);
        if (!reader->block) {
            ldx_array_clear(&lane->values);
            LDX_TRY(ldx_column_cursor_read(ctx, &reader->cursor, piece, &lane->values));
        }
        ldx_predicate_select(&leaf->predicate, leaf->negated,
                             reader->block ? &reader->block->values : &lane->values,
                             (ldx_range){reader->block ? at - reader->rows.first : 0, piece.count},
                             selected + (at - rows.first));
        at += piece.count;
    }
    return ldx_rowset_add_flags(ctx, &lane->passed, rows, selected);
}

static ldx_status test_span(ldx_context *ctx, void *payload, ldx_range span, size_t lane) {
    const reading *self = payload;
    uint64_t wanted = ldx_rowset_count_in(self->open, span);
    if (wanted * DENSE_SHARE >= span.count)
        LDX_TRY(test_rows(ctx, self, &self->lanes[lane], span));
    else
        for (ldx_range run = {span.first, 0};
             ldx_rowset_next_run(self->open, ldx_range_end(span), &run);)
            LDX_TRY(test_rows(ctx, self, &self->lanes[lane], run));
    return ldx_progress_advance(ctx, wanted);
}

static ldx_status read_values(ldx_context *ctx, reading *self) {
    ldx_condition *test = self->test;
    const ldx_predicate *predicate = &test->leaf->predicate;
    ldx_snapshot *snapshot = test->view->snapshot;
    for (reading_lane *lane = self->lanes; lane < self->lanes + self->lane_count; lane++) {
        lane->reader = reader_for(ctx, test);
        LDX_TRY(ldx_array_init(ctx, &lane->values, &predicate->field->type));
        LDX_TRY(ldx_rowset_init(ctx, &lane->passed, snapshot->rows));
    }
    uint64_t count = ldx_rowset_count(self->open);
    test->rows_read += count;
    size_t width = ldx_type_width(&predicate->field->type);
    self->loads_blocks = ldx_type_is_ordered(&predicate->field->type) &&
                         ldx_blocks_fit(ctx, count, width > 0 ? width : 4 * sizeof(int64_t));
    ldx_progress_stage(ctx, "filtering", count);
    ldx_sweep sweep = {snapshot,
                       self->open,
                       ldx_row_bytes(snapshot, predicate->column, 0),
                       .lanes = self->lane_count,
                       .workers = ldx_scan_workers(ctx, 0, 0),
                       .step = test_span,
                       .payload = self};
    sweep.step_rows = LDX_MIN(LDX_BATCH_BYTES / sweep.row_bytes + 1, STEP_ROWS);
    LDX_TRY(ldx_sweep_run(ctx, &sweep));
    for (size_t lane = 0; lane < self->lane_count; lane++)
        LDX_TRY(ldx_rowset_unite(ctx, &test->answer.sure, &self->lanes[lane].passed));
    LDX_TRY(ldx_rowset_subtract(ctx, &test->answer.possible, self->open));
    return ldx_rowset_subtract(ctx, &test->answer.possible, &test->answer.sure);
}

ldx_status ldx_condition_read_values(ldx_context *ctx, ldx_condition *test,
                                     const ldx_rowset *open) {
    reading self = {.test = test, .open = open};
    self.lane_count = ldx_sweep_lanes(test->view->snapshot, ldx_scan_workers(ctx, 0, 0));
    self.lanes = ldx_alloc_zeroed(ctx, self.lane_count, sizeof *self.lanes);
    if (!self.lanes)
        return LDX_NO_MEMORY;
    ldx_status status = read_values(ctx, &self);
    for (reading_lane *lane = self.lanes; lane < self.lanes + self.lane_count; lane++) {
        ldx_block_reader_release(&lane->reader);
        ldx_array_release(&lane->values);
        ldx_rowset_release(&lane->passed);
    }
    ldx_free(self.lanes);
    return status;
}
