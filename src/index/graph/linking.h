/* The steps of ldx_graph_link, after PiPNN (Rubel et al., 2026): where Vamana and HNSW search the
 * graph once for each row, this cuts the rows into small overlapping leaves, takes candidates from
 * each leaf's dense distance matrix, and prunes them once. */
#ifndef LDX_INDEX_GRAPH_LINKING_H
#define LDX_INDEX_GRAPH_LINKING_H

#include "base/pool.h"
#include "index/graph/codes.h"
#include "index/graph/graph.h"

enum { LDX_MOST_PICKS = 96, LDX_PICK_WORDS = LDX_MOST_PICKS + 1, LDX_MOST_LEAF_ROWS = 384 };

/* Distinct points as 7-bit codes, to be linked by squared distance whatever the shape's metric. */
typedef struct ldx_points {
    ldx_graph_shape shape;
    ldx_code_rows codes;
    size_t count;
    uint64_t seed;
    size_t workers;    /* that the memory budget allows */
    uint64_t progress; /* to report: half while picking, and the rest while pruning */
} ldx_points;

/* The part of `amount` that falls to items `first` to `end` of `count`. The parts add up to it. */
static inline uint64_t ldx_progress_part(uint64_t amount, size_t first, size_t end, size_t count) {
    return (uint64_t)((double)end / (double)count * (double)amount) -
           (uint64_t)((double)first / (double)count * (double)amount);
}

/* Fills the zeroed `picks`, LDX_PICK_WORDS for each point: after a spare word, the points that it
 * chose in its leaves, each plus 1, with gaps and repeats. `order` gets all points, near ones
 * together. */
LDX_MUST_USE ldx_status ldx_pick_in_leaves(ldx_context *ctx, const ldx_points *points,
                                           uint32_t *picks, uint32_t *order);
size_t ldx_leaf_worker_bytes(size_t dimension);

/* Links each point to the best of those that it picked or was picked by. Reorders `picks`. */
LDX_MUST_USE ldx_status ldx_prune_picks(ldx_context *ctx, const ldx_points *points, uint32_t *picks,
                                        const uint32_t *order, uint32_t *links);

/* Adds links, or replaces some that no point depends on, until `entry` reaches every point. */
LDX_MUST_USE ldx_status ldx_connect_points(ldx_context *ctx, const ldx_points *points,
                                           uint32_t entry, uint32_t *links);

#endif
