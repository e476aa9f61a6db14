/* An open graph segment. */
#ifndef LDX_INDEX_GRAPH_SEGMENT_H
#define LDX_INDEX_GRAPH_SEGMENT_H

#include "index/graph/nodes.h"

typedef struct ldx_graph_segment {
    ldx_index base;
    const ldx_graph_codec *codec;
    ldx_graph_file *file;
    ldx_node_usage usage;
    bool has_notes;
} ldx_graph_segment;

LDX_MUST_USE ldx_status ldx_graph_segment_open(ldx_context *ctx, const ldx_kind *kind,
                                               const ldx_graph_codec *codec,
                                               const ldx_stored_index *stored, ldx_index **index);
void ldx_graph_segment_close(ldx_index *index);
LDX_MUST_USE ldx_status ldx_graph_verify(ldx_context *ctx, const ldx_mapped_index *segment,
                                         ldx_rowset *held);
LDX_MUST_USE ldx_status ldx_graph_search(ldx_context *ctx, const ldx_mapped_index *segments,
                                         size_t count, const ldx_vector_request *request,
                                         ldx_top_k *best, ldx_vector_report *report);
LDX_MUST_USE ldx_status ldx_graph_warm(ldx_context *ctx, const ldx_mapped_index *segments,
                                       size_t count);

#endif
