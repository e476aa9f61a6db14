#include "index/ivf/stored_rows.h"

#include <stdlib.h>

enum { MOST_QUEUED = 1024, EXPECTED_AHEAD = 32 };

void ldx_row_queue_release(ldx_row_queue *queue) {
    ldx_buffer_release(&queue->rows);
    ldx_list_reader_release(&queue->reader);
}

static bool is_out_of_reach(const ldx_queued_row *row) { return row->bound > row->state->limit; }

ldx_status ldx_queued_row_score(ldx_context *ctx, const ldx_queued_row *row,
                                ldx_list_reader *reader, float *scratch) {
    if (is_out_of_reach(row))
        return LDX_OK;
    const ldx_coder *coder = row->place.source->coder;
    ldx_ivf_list single;
    float distance;
    LDX_TRY(ldx_stored_row_read(ctx, &row->place, reader, &single));
    coder->quantiser->score(coder, &single,
                            &(ldx_ivf_probe){&row->state->query, row->gap, row->base},
                            &(uint32_t){0}, 1, &distance, scratch);
    if (!(distance > row->state->limit))
        ldx_query_offer(row->state, row->position, distance, row->bound, row->place.list);
    return LDX_OK;
}

static int by_bound(const void *left, const void *right) {
    const ldx_queued_row *a = left, *b = right;
    if (a->bound != b->bound)
        return a->bound < b->bound ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

ldx_status ldx_row_queue_flush(ldx_context *ctx, ldx_row_queue *queue, float *scratch) {
    ldx_queued_row *rows = LDX_BUFFER_ITEMS(&queue->rows, ldx_queued_row);
    size_t count = LDX_BUFFER_COUNT(&queue->rows, ldx_queued_row);
    queue->rows.size = 0;
    if (count > 1)
        qsort(rows, count, sizeof *rows, by_bound);
    for (size_t at = 0, expected = 1; at < count; at++) {
        for (; expected < LDX_MIN(at + EXPECTED_AHEAD, count); expected++)
            if (!is_out_of_reach(&rows[expected]))
                ldx_stored_row_expect(ctx, &rows[expected].place);
        LDX_TRY(ldx_queued_row_score(ctx, &rows[at], &queue->reader, scratch));
    }
    return LDX_OK;
}

ldx_status ldx_row_queue_add(ldx_context *ctx, ldx_row_queue *queue, const ldx_queued_row *row,
                             float *scratch) {
    LDX_TRY(ldx_buffer_append(ctx, &queue->rows, row, sizeof *row));
    return LDX_BUFFER_COUNT(&queue->rows, ldx_queued_row) < MOST_QUEUED
               ? LDX_OK
               : ldx_row_queue_flush(ctx, queue, scratch);
}
