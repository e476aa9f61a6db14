/* The values of a column at given positions: for the rows of a result, and for candidates. */
#ifndef LDX_ENGINE_READ_FETCH_H
#define LDX_ENGINE_READ_FETCH_H

#include "engine/read/blocks.h"

/* Appends the values at these ascending positions. Rows that are far apart and not in the cache are
 * read at once. */
LDX_MUST_USE ldx_status ldx_fetch_values(ldx_context *ctx, ldx_block_reader *reader,
                                         const uint64_t *positions, size_t count, ldx_array *into);

/* Sorts positions and drops repeated ones. Gives the number that are left. */
size_t ldx_sort_positions(uint64_t *positions, size_t count);
/* The first of these ascending positions that is at least `position`, or `count`. */
size_t ldx_first_at_least(const uint64_t *positions, size_t count, uint64_t position);
/* Whether these ascending positions, at least one, lie as close together as those of a scan. */
bool ldx_positions_are_dense(const uint64_t *positions, size_t count);

#endif
