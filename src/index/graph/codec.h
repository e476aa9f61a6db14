/* What a table format adds to graphs: its options and limits, and the bytes of its files. */
#ifndef LDX_INDEX_GRAPH_CODEC_H
#define LDX_INDEX_GRAPH_CODEC_H

#include "index/graph/graph.h"
#include "index/kind.h"

/* Nodes that link only to each other. */
typedef struct ldx_graph_part {
    uint32_t first, count; /* not empty */
    uint32_t entry;        /* a node number of the file, as links are */
} ldx_graph_part;

/* An open segment's files, safe for many threads. A codec's own struct starts with this one. */
typedef struct ldx_graph_file {
    const char *path;      /* for errors */
    ldx_graph_shape shape; /* checked; `alpha` is not used */
    size_t count;          /* below 2^31, and checked against the size of the files */
    size_t part_count;
    const ldx_graph_part *parts; /* they tile the nodes, in order */
    bool is_exact;               /* it gives back the very floats that it was built from */
} ldx_graph_file;

/* Room for consecutive nodes. What is NULL is not read. */
typedef struct ldx_graph_nodes {
    uint64_t *ids;
    uint32_t *links; /* ldx_link_words each; the reader checks that they name nodes of the file */
    float *vectors;  /* decoded, with any centroid added */
} ldx_graph_nodes;

/* How a file rounds the values of its vectors, so that a build can measure what is lost. */
typedef struct ldx_graph_rounding {
    bool to_half;
    float low, high, step,
        place; /* if `step` is above 0: v reads back at `place` in its step from `low` */
} ldx_graph_rounding;

typedef struct ldx_graph_cost {
    uint64_t file_bytes;
    size_t memory; /* that `write` allocates, on one thread */
} ldx_graph_cost;

typedef struct ldx_graph_codec {
    const char *dialect;
    /* Whether a segment without a vector still needs files. */
    bool writes_empty_segments;
    const char *exact_encoding; /* the value of the option `encoding` that rounds nothing */

    /* Checks all of `spec->options` and the format's limits, and sets the degree and alpha of a
     * shape that has its metric and dimension. Unless `complete` is NULL, fills it as a kind's
     * `configure` does. */
    ldx_status (*complete_shape)(ldx_context *ctx, const ldx_index_spec *spec,
                                 ldx_graph_shape *shape, ldx_options *complete);
    ldx_status (*estimate)(ldx_context *ctx, const ldx_index_spec *spec,
                           const ldx_graph_shape *shape, uint64_t rows, ldx_graph_cost *cost);
    /* For the graph's vectors. `rounding` starts zeroed. */
    ldx_status (*choose_rounding)(ldx_context *ctx, const ldx_index_spec *spec,
                                  const ldx_graph *graph, ldx_graph_rounding *rounding);
    /* Fills the files and details of `output`. */
    ldx_status (*write)(ldx_context *ctx, const ldx_index_spec *spec, const ldx_graph *graph,
                        ldx_graph_rounding rounding, ldx_new_index *output);

    /* Sets `options` as `complete_shape` would, as far as the files tell. Holds little for each
     * node, since the index may not fit in memory. `file` is to be closed even after a failure
     * here. */
    ldx_status (*open)(ldx_context *ctx, const ldx_stored_index *stored, ldx_options *options,
                       ldx_graph_file **file);
    /* Called with thousands of nodes to load a file, and with one node to search it on disk. */
    ldx_status (*read)(ldx_context *ctx, const ldx_graph_file *file, size_t first, size_t count,
                       const ldx_graph_nodes *nodes, ldx_buffer *scratch);
    /* Checks what only stock readers use, such as PQ codes or upper levels. Optional. */
    ldx_status (*verify)(ldx_context *ctx, const ldx_graph_file *file);
    void (*close)(ldx_graph_file *file);
} ldx_graph_codec;

extern const ldx_graph_codec ldx_diskann_codec, ldx_hnsw_codec;

#endif
