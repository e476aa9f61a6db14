/* Exact distances: for rows that no segment covers, for --exact and for --refine. */
#ifndef LDX_INDEX_EXACT_H
#define LDX_INDEX_EXACT_H

#include "base/metric.h"
#include "base/top_k.h"
#include "index/source.h"

float ldx_exact_distance(ldx_metric metric, const float *a, const float *b, size_t dimension);

/* Offers every row of `source`, whose ids are positions, to each query's `best`, at the distance
 * that ldx_exact_distance gives. Uses every thread. */
LDX_MUST_USE ldx_status ldx_exact_search(ldx_context *ctx, ldx_metric metric, const float *queries,
                                         size_t count, size_t dimension, ldx_source *source,
                                         ldx_top_k *best);

#endif
