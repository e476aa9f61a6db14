/* Scores rows of short lists, whose records are still in their files. They wait in a queue, so that
 * the disk can work on many at once, and so that the nearest go first and spare the reads of
 * others. */
#ifndef LDX_INDEX_IVF_STORED_ROWS_H
#define LDX_INDEX_IVF_STORED_ROWS_H

#include "index/ivf/list_source.h"
#include "index/ivf/progress.h"

typedef struct ldx_queued_row {
    ldx_stored_row place;
    ldx_query_state *state;
    float gap, base; /* of the query's probe */
    float bound;
    uint64_t position; /* LDX_NO_ROW if it may not be returned */
} ldx_queued_row;

/* One thread's. Starts zeroed. */
typedef struct ldx_row_queue {
    ldx_buffer rows;
    ldx_list_reader reader;
} ldx_row_queue;

void ldx_row_queue_release(ldx_row_queue *queue);
/* May flush. */
LDX_MUST_USE ldx_status ldx_row_queue_add(ldx_context *ctx, ldx_row_queue *queue,
                                          const ldx_queued_row *row, float *scratch);
/* Offers the rows to their queries. */
LDX_MUST_USE ldx_status ldx_row_queue_flush(ldx_context *ctx, ldx_row_queue *queue, float *scratch);
/* The same for one row, at once. */
LDX_MUST_USE ldx_status ldx_queued_row_score(ldx_context *ctx, const ldx_queued_row *row,
                                             ldx_list_reader *reader, float *scratch);

#endif
