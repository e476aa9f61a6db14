/* A graph's nodes as a search reads them. Each of their columns is either all in memory, or read
 * from the file a node at a time through a bounded cache. Answers are the same either way. */
#ifndef LDX_INDEX_GRAPH_NODES_H
#define LDX_INDEX_GRAPH_NODES_H

#include "index/graph/codec.h"
#include "index/graph/codes.h"

#include <pthread.h>

/* In the order in which they get memory. */
typedef enum ldx_node_column {
    LDX_NODE_POSITIONS,
    LDX_NODE_CODES,
    LDX_NODE_LINKS,
    LDX_NODE_VECTORS,
    LDX_NODE_COLUMNS
} ldx_node_column;

enum { LDX_NODE_SEEDS = 64, LDX_NODE_LOCKS = 32 };

/* Slots for single nodes, which share one by their remainder. A slot is its node + 1 in 8 bytes,
 * then the value. */
typedef struct ldx_node_slots {
    uint8_t *bytes;
    size_t count;
    pthread_mutex_t locks[LDX_NODE_LOCKS];
} ldx_node_slots;

/* An entry of the cache: a whole column, or else slots for it. */
typedef struct ldx_node_entry {
    ldx_cached cached;
    uint8_t *whole;
    bool places_all; /* of whole positions */
    ldx_node_slots slots;
} ldx_node_entry;

/* What a segment's searches have in common. Starts zeroed, and is safe for many threads. */
typedef struct ldx_node_usage {
    float *_Atomic centre;
    atomic_uint_fast64_t demand; /* the reads that searches have announced since the last load */
    atomic_bool is_loading;
} ldx_node_usage;

/* One search's access to the nodes. Once it is prepared, the search's threads may share it. */
typedef struct ldx_nodes {
    const ldx_graph_codec *codec;
    const ldx_graph_file *file;
    const ldx_id_map *ids;
    ldx_code_rows layout;
    size_t widths[LDX_NODE_COLUMNS]; /* in bytes */
    const float *centre;
    const uint8_t *whole[LDX_NODE_COLUMNS];
    ldx_node_entry *entries[LDX_NODE_COLUMNS]; /* pinned; or NULL */
    bool places_all;                           /* every node is known to have a position */
} ldx_nodes;

/* What it points at outlives it. */
void ldx_nodes_init(const ldx_graph_codec *codec, const ldx_graph_file *file, const ldx_id_map *ids,
                    ldx_nodes *nodes);
void ldx_nodes_release(ldx_nodes *nodes);
void ldx_node_usage_release(ldx_node_usage *usage);

/* Comes before a search that expects to read so many nodes. It takes what the cache has. Once
 * searches have asked for about as much as loading costs, it loads the columns that fit. */
LDX_MUST_USE ldx_status ldx_nodes_prepare(ldx_context *ctx, const ldx_mapped_index *segment,
                                          ldx_node_usage *usage, uint64_t reads, ldx_nodes *nodes);

/* The file's own ids, links and vectors, checked. */
LDX_MUST_USE ldx_status ldx_nodes_read(ldx_context *ctx, const ldx_nodes *nodes, size_t first,
                                       size_t count, const ldx_graph_nodes *into,
                                       ldx_buffer *scratch);
/* How many nodes to read at once. */
size_t ldx_nodes_per_block(const ldx_nodes *nodes);

/* One thread's room for reading nodes. Starts zeroed. */
typedef struct ldx_node_scratch {
    ldx_buffer file, floats;
} ldx_node_scratch;

void ldx_node_scratch_release(ldx_node_scratch *scratch);
/* Copies a column's values for consecutive nodes. Only a single node goes through the cache. */
LDX_MUST_USE ldx_status ldx_nodes_fetch(ldx_context *ctx, ldx_nodes *nodes, ldx_node_column column,
                                        size_t first, size_t count, void *into,
                                        ldx_node_scratch *scratch);

/* Nodes spread evenly over a part, for `at` below LDX_NODE_SEEDS. They may repeat. */
static inline uint32_t ldx_seed_node(const ldx_graph_part *part, size_t at) {
    return part->first + (uint32_t)((2 * at + 1) * part->count / (2 * (size_t)LDX_NODE_SEEDS));
}

#endif
