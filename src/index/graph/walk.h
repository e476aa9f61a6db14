/* One thread's search of one graph. It goes by estimates from the codes, and at the end reads the
 * vectors of those nodes whose estimates leave them a chance. */
#ifndef LDX_INDEX_GRAPH_WALK_H
#define LDX_INDEX_GRAPH_WALK_H

#include "index/graph/nodes.h"

enum { LDX_WALK_BATCH = LDX_GRAPH_MOST_DEGREE };

/* An estimate is base + square_weight * (square - error) + product_weight * scale * dot. */
typedef struct ldx_graph_query {
    const float *vector;
    int8_t *weights;
    int32_t zeros; /* what the codes' zero adds to a dot product */
    float base, square_weight, product_weight;
    float square, error; /* as a row's factors */
} ldx_graph_query;

typedef struct ldx_walk_step {
    uint32_t end;   /* of the nodes met by then */
    uint32_t depth; /* the most places down the beam that the walk had gone */
} ldx_walk_step;

/* What a walk that may be widened remembers. */
typedef struct ldx_walk_log {
    ldx_buffer nodes, estimates; /* of all nodes, in the order that they were met */
    ldx_buffer steps;
    ldx_buffer places; /* room for one for each node */
    ldx_buffer leaders;
    float typical; /* the estimate of an ordinary node */
} ldx_walk_log;

/* Starts zeroed. */
typedef struct ldx_walker {
    ldx_nodes *nodes;
    const uint8_t *whole[LDX_NODE_COLUMNS];
    const ldx_rowset *filter;
    bool skips_rows; /* some nodes may not be returned */
    ldx_graph_query query;

    /* Nodes met, nearest first, down to the `width`th one that may be returned. */
    uint64_t *beam;
    ldx_buffer beam_storage;
    size_t size, capacity, width, matches;
    size_t cursor; /* the first that is not expanded */
    size_t depth;
    bool may_widen;
    ldx_walk_log log;
    const ldx_graph_part *part;
    uint64_t *visited; /* a bit for each node */
    uint32_t *trail;   /* the nodes met, as far as they fit, so that few words need clearing */
    size_t met, trail_room;
    uint64_t scored, rescored;

    uint32_t batch[LDX_WALK_BATCH];
    float estimates[LDX_WALK_BATCH];
    ldx_code_rows codes;  /* of the batch, */
    const uint32_t *rows; /* at these rows */
    uint8_t *rooms[LDX_NODE_COLUMNS];
    float *floats;
    ldx_node_scratch scratch;
    ldx_arena arena;
} ldx_walker;

/* `filter` may be NULL. */
LDX_MUST_USE ldx_status ldx_walker_init(ldx_context *ctx, ldx_nodes *nodes,
                                        const ldx_rowset *filter, bool skips_rows, bool may_widen,
                                        ldx_walker *walker);
void ldx_walker_release(ldx_walker *walker);
void ldx_walker_set_query(ldx_walker *walker, const float *vector);

LDX_MUST_USE ldx_status ldx_walk_begin(ldx_context *ctx, ldx_walker *walker,
                                       const ldx_graph_part *part);
/* Walks on until the best `width` nodes that may be returned are expanded, just as if the walk had
 * been that wide from its start. `*is_complete` is false if the graph has fewer, or the nodes that
 * may not be returned would take more than `spare` places. */
LDX_MUST_USE ldx_status ldx_walk_to(ldx_context *ctx, ldx_walker *walker, size_t width,
                                    size_t spare, bool *is_complete);
LDX_MUST_USE ldx_status ldx_walk_offer(ldx_context *ctx, ldx_walker *walker, ldx_top_k *best);

LDX_MUST_USE ldx_status ldx_walk_may_return(ldx_context *ctx, ldx_walker *walker, uint64_t entry,
                                            bool *passes);
/* The standard error of an entry's estimate. */
LDX_MUST_USE ldx_status ldx_walk_doubt(ldx_context *ctx, ldx_walker *walker, uint64_t entry,
                                       float *doubt);

/* An entry of the beam: the estimate's rank among floats, the node, and whether it is expanded. */
static inline uint32_t ldx_beam_node(uint64_t entry) { return (uint32_t)entry >> 1; }

static inline float ldx_beam_estimate(uint64_t entry) {
    uint32_t bits = (uint32_t)(entry >> 32);
    bits ^= ((bits >> 31) - 1) | 0x80000000u;
    float estimate;
    memcpy(&estimate, &bits, sizeof estimate);
    return estimate;
}

/* Offers the best of `count` nodes without following a link. They are those of `listed`, or if that
 * is NULL those from `first` on. */
LDX_MUST_USE ldx_status ldx_walker_scan(ldx_context *ctx, ldx_walker *walker,
                                        const uint32_t *listed, uint32_t first, size_t count,
                                        ldx_top_k *best);

static inline bool ldx_position_passes(const ldx_rowset *filter, uint64_t position) {
    return filter ? ldx_rowset_contains(filter, position) : position != LDX_NO_ROW;
}

#endif
