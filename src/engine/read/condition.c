/* The two ways to decide rows without reading them: indexes and statistics. */
#include "engine/read/condition.h"

#include "base/pool.h"
#include "engine/read/blocks.h"
#include "engine/read/index_use.h"
#include "engine/read/row_id_column.h"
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
    if (ldx_tests_row_id(test->leaf)) {
        LDX_TRY(ldx_row_ids_mark(ctx, test->view->snapshot, &test->leaf->predicate, &answer->sure));
        return test->leaf->negated ? ldx_answer_negate(ctx, answer) : LDX_OK;
    }
    LDX_TRY(ldx_rowset_init(ctx, answered_rows, rows));
    ldx_placed_segment *segments = NULL;
    size_t count = 0;
    if (test->leaf->kind == LDX_EXPR_LEAF)
        LDX_TRY(
            ldx_view_segments(ctx, test->view, test->leaf->predicate.column, &segments, &count));
    if (count > 1)
        LDX_TRY(ldx_open_indexes(ctx, test->view, test->leaf->predicate.column, LDX_SCALAR_SEARCH));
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
    size_t column = shared->test->leaf->predicate.column;
    size_t places[LDX_TYPE_MAX_DEPTH], first = LDX_COUNT_OF(places);
    for (size_t parent; column >= snapshot->column_count; column = parent) {
        if (first == 0)
            return LDX_OK;
        parent = snapshot->paths[column].parent;
        places[--first] = column - snapshot->paths[parent].first_field;
    }
    ldx_field_path inside = {.depth = LDX_COUNT_OF(places) - first, .places = places + first};
    return snapshot->format->visit_zones(ctx, snapshot, number, column, inside, judge_zone, &part);
}

ldx_status ldx_condition_judge_zones(ldx_context *ctx, ldx_condition *test,
                                     const ldx_rowset *open) {
    const ldx_snapshot *snapshot = test->view->snapshot;
    if (!snapshot->format->visit_zones || test->leaf->kind != LDX_EXPR_LEAF ||
        test->leaf->predicate.of != LDX_OF_VALUE ||
        test->leaf->predicate.column >= snapshot->path_count)
        return LDX_OK;
    judging shared = {.test = test, .open = open};
    ldx_block_reader reader = {.view = test->view,
                               .column = test->leaf->predicate.column,
                               .form = LDX_BLOCK_KEYS,
                               .call = ldx_call_serial(ctx, test->view->session)};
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
