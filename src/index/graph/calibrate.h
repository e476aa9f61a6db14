/* Measures a new graph's recall curve, with some of its own rows as queries. */
#ifndef LDX_INDEX_GRAPH_CALIBRATE_H
#define LDX_INDEX_GRAPH_CALIBRATE_H

#include "index/graph/codec.h"
#include "index/recall_curve.h"

/* Allocates less than linking the graph did. */
LDX_MUST_USE ldx_status ldx_graph_calibrate(ldx_context *ctx, const ldx_graph *graph,
                                            ldx_graph_rounding rounding, uint64_t seed,
                                            ldx_recall_curve *curve);

#endif
