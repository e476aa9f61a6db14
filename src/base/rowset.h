/* A set of row positions below a fixed size: deletions, coverage, filter answers. It is a bitset in
 * chunks of 65,536 rows, where empty and full chunks take no memory, so a test is two loads.
 *
 * Threads may read one set at once, and may add to it at once if they keep to different chunks. */
#ifndef LDX_BASE_ROWSET_H
#define LDX_BASE_ROWSET_H

#include "base/context.h"

enum { LDX_ROWSET_CHUNK_ROWS = 1 << 16 };

typedef struct ldx_range {
    uint64_t first;
    uint64_t count;
} ldx_range;

static inline uint64_t ldx_range_end(ldx_range range) { return range.first + range.count; }

static inline ldx_range ldx_range_overlap(ldx_range a, ldx_range b) {
    uint64_t first = LDX_MAX(a.first, b.first), end = LDX_MIN(ldx_range_end(a), ldx_range_end(b));
    return (ldx_range){first, end > first ? end - first : 0};
}

typedef struct ldx_rowset {
    uint64_t size;
    const uint64_t **chunks;
} ldx_rowset;

/* An empty set. */
LDX_MUST_USE ldx_status ldx_rowset_init(ldx_context *ctx, ldx_rowset *set, uint64_t size);
/* Initialises `copy`. */
LDX_MUST_USE ldx_status ldx_rowset_copy(ldx_context *ctx, ldx_rowset *copy, const ldx_rowset *set);
/* Safe on a zeroed set. */
void ldx_rowset_release(ldx_rowset *set);

/* Rows at or above the size are ignored. */
LDX_MUST_USE ldx_status ldx_rowset_add(ldx_context *ctx, ldx_rowset *set, uint64_t row);
LDX_MUST_USE ldx_status ldx_rowset_add_range(ldx_context *ctx, ldx_rowset *set, ldx_range range);
/* Adds `first` plus each offset, in any order. All must be below the size. */
LDX_MUST_USE ldx_status ldx_rowset_add_offsets(ldx_context *ctx, ldx_rowset *set, uint64_t first,
                                               const uint32_t *offsets, size_t count);
/* Adds each row of `range` whose byte in `flags`, 0 or 1, is set. */
LDX_MUST_USE ldx_status ldx_rowset_add_flags(ldx_context *ctx, ldx_rowset *set, ldx_range range,
                                             const uint8_t *flags);
/* A range within the size as bits, the lowest first. Those past its end are 0. */
void ldx_rowset_read_bits(const ldx_rowset *set, ldx_range range, uint64_t *bits);
LDX_MUST_USE ldx_status ldx_rowset_add_bits(ldx_context *ctx, ldx_rowset *set, ldx_range range,
                                            const uint64_t *bits);
LDX_MUST_USE ldx_status ldx_rowset_remove_range(ldx_context *ctx, ldx_rowset *set, ldx_range range);

/* In place, on sets of one size. */
LDX_MUST_USE ldx_status ldx_rowset_unite(ldx_context *ctx, ldx_rowset *set,
                                         const ldx_rowset *other);
LDX_MUST_USE ldx_status ldx_rowset_intersect(ldx_context *ctx, ldx_rowset *set,
                                             const ldx_rowset *other);
LDX_MUST_USE ldx_status ldx_rowset_subtract(ldx_context *ctx, ldx_rowset *set,
                                            const ldx_rowset *other);
void ldx_rowset_invert(ldx_rowset *set);

static inline bool ldx_rowset_contains(const ldx_rowset *set, uint64_t row) {
    return row < set->size && ((set->chunks[row >> 16][(row >> 6) & 1023] >> (row & 63)) & 1);
}

/* The memory that it holds. Safe on a zeroed set. */
size_t ldx_rowset_bytes(const ldx_rowset *set);
uint64_t ldx_rowset_count(const ldx_rowset *set);
uint64_t ldx_rowset_count_in(const ldx_rowset *set, ldx_range range);
/* The first row of the set at or after `from`, or the set's size. */
uint64_t ldx_rowset_next(const ldx_rowset *set, uint64_t from);
/* Lists up to `most` rows from `*next` to `end`, moves `*next` past them, and returns their number.
 */
size_t ldx_rowset_take(const ldx_rowset *set, uint64_t *next, uint64_t end, uint64_t *rows,
                       size_t most);
/* Moves `run` to the next run of consecutive rows after it, cut off at `end`:
 *     for (ldx_range run = {start, 0}; ldx_rowset_next_run(set, end, &run);) */
bool ldx_rowset_next_run(const ldx_rowset *set, uint64_t end, ldx_range *run);

#endif
