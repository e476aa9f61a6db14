/* Lance's IVF_HNSW files: IVF's own, with a layered graph for each list in index.idx. hnsw.c has
 * the options, hnsw_write.c writes one list, and hnsw_read.c reads any number. */
#ifndef LDX_INDEX_GRAPH_HNSW_H
#define LDX_INDEX_GRAPH_HNSW_H

#include "index/graph/codec.h"
#include "index/ivf/lance_codec.h"

#define LDX_HNSW_FAMILY "IVF_HNSW_"
#define LDX_HNSW_METADATA_KEY "lance:hnsw"
#define LDX_HNSW_NODE_COLUMN "__vector_id"
#define LDX_HNSW_LINK_COLUMN "__neighbors"

/* A node has up to m links on an upper level and 2m on level 0, where stock Lance may add one more
 * to reach a stranded node. */
enum { LDX_HNSW_MOST_M = (LDX_GRAPH_MOST_DEGREE - 1) / 2, LDX_HNSW_MOST_LEVELS = 32 };

typedef struct ldx_hnsw_choices {
    ldx_ivf_shape storage;
    uint64_t m;
    uint64_t levels;      /* at most */
    uint64_t build_width; /* for stock Lance, when it builds the graph again */
} ldx_hnsw_choices;

/* Also sets the degree and alpha of `shape`. */
LDX_MUST_USE ldx_status ldx_hnsw_choose(ldx_context *ctx, const ldx_index_spec *spec,
                                        ldx_graph_shape *shape, ldx_hnsw_choices *choices);
LDX_MUST_USE ldx_status ldx_hnsw_describe(ldx_context *ctx, const ldx_hnsw_choices *choices,
                                          float alpha, ldx_options *options);

LDX_MUST_USE ldx_status ldx_hnsw_write(ldx_context *ctx, const ldx_index_spec *spec,
                                       const ldx_graph *graph, ldx_graph_rounding rounding,
                                       ldx_new_index *output);
LDX_MUST_USE ldx_status ldx_hnsw_open(ldx_context *ctx, const ldx_stored_index *stored,
                                      ldx_options *options, ldx_graph_file **file);
LDX_MUST_USE ldx_status ldx_hnsw_read(ldx_context *ctx, const ldx_graph_file *file, size_t first,
                                      size_t count, const ldx_graph_nodes *nodes,
                                      ldx_buffer *scratch);
LDX_MUST_USE ldx_status ldx_hnsw_verify(ldx_context *ctx, const ldx_graph_file *file);
void ldx_hnsw_close(ldx_graph_file *base);

#endif
