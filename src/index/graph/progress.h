/* How much farther a walk should go for a recall. */
#ifndef LDX_INDEX_GRAPH_PROGRESS_H
#define LDX_INDEX_GRAPH_PROGRESS_H

#include "index/graph/walk.h"

/* The width for the first check. */
size_t ldx_walk_first_width(const ldx_top_k *best);
/* For a walk that has ended with its width filled: that width if it may stop, else a greater one.
 */
LDX_MUST_USE ldx_status ldx_walk_next_width(ldx_context *ctx, ldx_walker *walker,
                                            const ldx_top_k *best, double recall, size_t *width);

#endif
