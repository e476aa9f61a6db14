/* The rows that an index is built from. The engine reads and checks them; an index type sees ids
 * and values, and nothing of the table. */
#ifndef LDX_INDEX_SOURCE_H
#define LDX_INDEX_SOURCE_H

#include "base/runtime.h"
#include "format/array.h"

/* Borrowed for one visit. Deleted rows are left out. */
typedef struct ldx_batch {
    size_t count; /* above 0 */
    const uint64_t *ids;
    /* For a vector column: `count` rows of finite floats, null and invalid rows left out, not
     * normalised. The visitor may overwrite them. At most LDX_BATCH_BYTES, or one row. */
    float *vectors;
    /* For any other column, nulls included. */
    const ldx_array *values;
} ldx_batch;

enum { LDX_BATCH_BYTES = 2 << 20 };
/* What each thread of a scan may hold: a batch, and its column reader's pages. */
enum { LDX_SCAN_THREAD_BYTES = 12 << 20 };

/* How many workers of a scan the memory budget allows, beside `fixed` bytes and `each` for a
 * worker. */
static inline size_t ldx_scan_workers(const ldx_context *ctx, size_t fixed, size_t each) {
    size_t budget = ldx_working_budget(ctx);
    size_t fitting = budget > fixed ? (budget - fixed) / (each + LDX_SCAN_THREAD_BYTES) : 0;
    return LDX_MAX(LDX_MIN(fitting, ldx_thread_count(ctx)), 1);
}

typedef ldx_status (*ldx_batch_fn)(ldx_context *ctx, void *payload, const ldx_batch *batch,
                                   size_t worker);

/* In place of a number of workers: one, the calling thread, with batches in the table's order. */
enum { LDX_SCAN_IN_ORDER = 0 };

typedef struct ldx_source ldx_source;
struct ldx_source {
    uint64_t rows; /* an upper bound: null and deleted rows count */
    /* Visits each row once, and reports progress in rows. `workers` is from 1 to the thread count:
     * that many batches come at once, in no order, and `worker` is below `workers`. May be called
     * again. */
    ldx_status (*scan)(ldx_context *ctx, ldx_source *source, size_t workers, ldx_batch_fn visit,
                       void *payload);
    /* Set by a reader whose work mostly comes after the scan. It then reports the rows itself. */
    bool defers_progress;
};

#endif
