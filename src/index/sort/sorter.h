/* An external sort of (value, id) pairs by value, then id. Its order is total, so what comes out
 * depends on neither the threads nor the memory it had.
 *
 * Values are in the order of expr/value.h, except that -0.0 comes just before 0.0, as index files
 * want it. All NaNs come out as one. Nulls come last. */
#ifndef LDX_INDEX_SORT_SORTER_H
#define LDX_INDEX_SORT_SORTER_H

#include "index/source.h"

typedef struct ldx_sorter ldx_sorter;

enum { LDX_SORTER_LEAST_MEMORY = 8 << 20 };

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

/* Rows in order with each distinct value, or key, given once. */
typedef struct ldx_key_groups {
    const ldx_array *keys; /* at least one; for the null rows, one null */
    const uint32_t *ends;  /* where each key's ids end */
    const uint64_t *ids;
    bool unfinished; /* the last key has more rows, and is the first key of the next visit */
} ldx_key_groups;

typedef ldx_status (*ldx_key_groups_fn)(ldx_context *ctx, void *payload,
                                        const ldx_key_groups *groups);

typedef enum ldx_sorted_part { LDX_SORTED_VALUES, LDX_SORTED_NULLS } ldx_sorted_part;

/* The faster way to read. Visits come one at a time, but on any thread, as they overlap with the
 * merging. Rewinds the sorter. */
LDX_MUST_USE ldx_status ldx_sorter_visit(ldx_context *ctx, ldx_sorter *sorter, ldx_sorted_part part,
                                         ldx_key_groups_fn visit, void *payload);
/* Fills `values` with the value of each row from `first` on, stopping early if they are long. */
LDX_MUST_USE ldx_status ldx_key_groups_expand(ldx_context *ctx, const ldx_key_groups *groups,
                                              size_t first, ldx_array *values);

static inline size_t ldx_key_groups_start(const ldx_key_groups *groups, size_t key) {
    return key > 0 ? groups->ends[key - 1] : 0;
}

#endif
