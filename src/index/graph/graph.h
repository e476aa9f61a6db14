/* A proximity graph in memory, and the one builder that makes its links. */
#ifndef LDX_INDEX_GRAPH_GRAPH_H
#define LDX_INDEX_GRAPH_GRAPH_H

#include "base/metric.h"

enum {
    LDX_GRAPH_LEAST_DEGREE = 4,
    LDX_GRAPH_MOST_DEGREE = 1024,
    LDX_GRAPH_MOST_DIMENSIONS = 1 << 16
};

/* What decides a graph's links, beside its vectors. */
typedef struct ldx_graph_shape {
    ldx_metric metric;
    size_t dimension;
    size_t degree; /* the most neighbours of a node */
    float alpha;   /* from 1 up: how many of the longer links pruning spares */
} ldx_graph_shape;

/* A node's links take degree + 1 words: their count, then distinct other nodes, the near ones
 * first. */
static inline size_t ldx_link_words(const ldx_graph_shape *shape) { return shape->degree + 1; }

typedef struct ldx_link_input {
    const float *vectors; /* for cosine, of length 1 or 0 */
    const uint32_t *rows; /* each node's row of `vectors`; NULL for its own number */
    size_t count;
    uint64_t seed;
    uint64_t progress; /* to report in all */
} ldx_link_input;

/* Links the nodes so that `entry` reaches them all. The result depends on neither the thread count
 * nor the memory budget. */
LDX_MUST_USE ldx_status ldx_graph_link(ldx_context *ctx, const ldx_graph_shape *shape,
                                       const ldx_link_input *input, uint32_t *links,
                                       uint32_t *entry);
/* What that allocates on one thread. */
size_t ldx_graph_link_bytes(const ldx_graph_shape *shape, size_t count);

typedef struct ldx_graph {
    ldx_graph_shape shape;
    size_t count;        /* below 2^31 */
    const uint64_t *ids; /* in no order */
    const float *vectors;
    const uint32_t *links;
    uint32_t entry;
} ldx_graph;

static inline size_t ldx_graph_bytes(const ldx_graph_shape *shape, size_t count) {
    return count * (sizeof(uint64_t) + shape->dimension * sizeof(float) +
                    ldx_link_words(shape) * sizeof(uint32_t));
}

#endif
