/* An external sort of (value, id) pairs by value, then id. Its order is total, so what comes out
 * depends on neither the threads nor the memory it had.
 *
 * Values are in the order of expr/value.h, except that -0.0 comes just before 0.0, as index files
 * want it. All NaNs come out as one. Nulls come last. */
#ifndef LDX_INDEX_SORT_SORTER_H
#define LDX_INDEX_SORT_SORTER_H

#include "index/source.h"

typedef struct ldx_sorter ldx_sorter;

enum { LDX_SORTER_LEAST_MEMORY = 4 << 20 };

/* Rows in order, borrowed until the next are asked for. None at the end. */
typedef struct ldx_sorted_rows {
    size_t count;
    const uint64_t *ids;
    const ldx_array *values; /* either all null or none */
} ldx_sorted_rows;

/* Takes in all of `source`, whose type is ordered, holding at most `memory` bytes beside the scan's
 * own LDX_SCAN_THREAD_BYTES for one thread. */
LDX_MUST_USE ldx_status ldx_sorter_open(ldx_context *ctx, const ldx_type *type, ldx_source *source,
                                        size_t memory, ldx_sorter **sorter);
void ldx_sorter_close(ldx_sorter *sorter);

LDX_MUST_USE ldx_status ldx_sorter_next(ldx_context *ctx, ldx_sorter *sorter,
                                        ldx_sorted_rows *rows);
/* Starts again from the first row. */
void ldx_sorter_rewind(ldx_sorter *sorter);

#endif
