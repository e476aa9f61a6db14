/* The vectors of the rows that no index covers. They are read from the table for the first search,
 * and held decoded once searches have read as much as holding them costs, if the cache has room. */
#ifndef LDX_ENGINE_READ_KEPT_VECTORS_H
#define LDX_ENGINE_READ_KEPT_VECTORS_H

#include "engine/scan.h"

/* Starts zeroed but for the inputs. Safe for many threads. */
typedef struct ldx_kept_vectors {
    ldx_view *view;
    size_t column, dimension;
    const ldx_rowset *rows;
    uint64_t row_count;

    atomic_uint_fast64_t rows_read;
    atomic_bool is_claimed, is_loaded;
    size_t bytes; /* taken from the cache budget */
    size_t count;
    uint64_t *positions; /* ascending */
    float *vectors;
} ldx_kept_vectors;

/* ldx_exact_search over `rows`, which are `row_count` of the kept ones. */
LDX_MUST_USE ldx_status ldx_kept_vectors_search(ldx_context *ctx, ldx_kept_vectors *kept,
                                                const ldx_rowset *rows, uint64_t row_count,
                                                ldx_metric metric, const float *queries,
                                                size_t count, ldx_top_k *best);
void ldx_kept_vectors_release(ldx_kept_vectors *kept);

/* Reads the vectors of `rows`, null ones left out, and their positions, in order of position. Both
 * outputs have room for every row. */
LDX_MUST_USE ldx_status ldx_read_vectors(ldx_context *ctx, ldx_view *view, size_t column,
                                         size_t dimension, const ldx_rowset *rows, float *vectors,
                                         uint64_t *positions, size_t *count);

#endif
