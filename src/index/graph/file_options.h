/* The options that every graph file takes. */
#ifndef LDX_INDEX_GRAPH_FILE_OPTIONS_H
#define LDX_INDEX_GRAPH_FILE_OPTIONS_H

#include "base/options.h"
#include "index/graph/graph.h"

/* Replaces the shape's degree and alpha by those that are given. */
LDX_MUST_USE ldx_status ldx_graph_options_read(ldx_context *ctx, const ldx_options *options,
                                               size_t least_degree, size_t most_degree,
                                               ldx_graph_shape *shape);
/* Leaves out an alpha of 0, which stands for one that a file does not tell. */
LDX_MUST_USE ldx_status ldx_graph_options_write(ldx_context *ctx, size_t degree, float alpha,
                                                ldx_options *options);

#endif
