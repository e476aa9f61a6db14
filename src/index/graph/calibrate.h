/* Measures the recall that a file's rounding of the vectors allows, with some of them as queries.
 */
#ifndef LDX_INDEX_GRAPH_CALIBRATE_H
#define LDX_INDEX_GRAPH_CALIBRATE_H

#include "index/graph/codec.h"

/* Takes only the graph's vectors. Allocates less than linking them does. */
LDX_MUST_USE ldx_status ldx_graph_calibrate(ldx_context *ctx, const ldx_graph *graph,
                                            ldx_graph_rounding rounding, uint64_t seed,
                                            ldx_code_recall *recall);

/* What a vector is multiplied by to be stored as halves: 1, unless it has a value that they lack.
 * So one very long row fails no build, and keeps its direction. */
float ldx_factor_for_halves(const float *vector, size_t dimension);

#endif
