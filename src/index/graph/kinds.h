/* The graph index types: one builder and one search, in Paimon's files or in Lance's. */
#ifndef LDX_INDEX_GRAPH_KINDS_H
#define LDX_INDEX_GRAPH_KINDS_H

#include "index/kind.h"

extern const ldx_kind ldx_diskann_kind, ldx_hnsw_kind;

#endif
