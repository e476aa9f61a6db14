/* Exact distances: for rows that no segment covers, for --exact and for --refine. */
#ifndef LDX_INDEX_EXACT_H
#define LDX_INDEX_EXACT_H

#include "base/metric.h"
#include "base/top_k.h"
#include "index/source.h"

/* On the scale of heaps, summed in doubles. */
double ldx_exact_distance(ldx_metric metric, const float *a, const float *b, size_t dimension);

/* A distance as callers see it. An estimate may fall below 0, which no distance but dot's can. */
static inline float ldx_published_distance(ldx_metric metric, double distance) {
    if (metric == LDX_METRIC_DOT)
        return (float)(1 + distance);
    return distance < 0 ? 0 : (float)distance;
}

/* Offers every row of `source`, whose ids are positions, to each query's `best`, at the distance
 * that ldx_exact_distance gives. Uses every thread. */
LDX_MUST_USE ldx_status ldx_exact_search(ldx_context *ctx, ldx_metric metric, const float *queries,
                                         size_t count, size_t dimension, ldx_source *source,
                                         ldx_top_k *best);

#endif
