/* When a query has looked far enough. From what it has met so far, a search estimates the share of
 * its true hits that it still misses, and stops once that is what the target recall allows.
 *
 * The estimate is a sum of power laws in a few ratios, which have no unit and so hold for any
 * index, metric and scale. bench/fit_stop_rule.py fits their exponents, which are in
 * stop_weights.h. */
#ifndef LDX_INDEX_STOP_RULE_H
#define LDX_INDEX_STOP_RULE_H

#include "base/metric.h"
#include "base/top_k.h"

/* Fewer hits say too little, so a search for fewer keeps track of this many. */
enum { LDX_LEAST_EVIDENCE = 10, LDX_STOP_TERMS = 3, LDX_STOP_FEATURES = 12 };

/* What the distances of a query's best rows say. */
typedef struct ldx_evidence {
    float farthest;
    float spread;    /* the mean distance short of the farthest; above 0 */
    float rarity;    /* the log of how much rarer a wanted row is than one of these, or 0 */
    float dimension; /* the log of the local intrinsic dimension; 0 under dot, which has none */
} ldx_evidence;

/* Of at least two distances. Those up to `limit` are wanted, and `typical` is the distance of an
 * ordinary row. */
ldx_evidence ldx_weigh_distances(const float *distances, size_t count, float limit,
                                 ldx_metric metric, float typical);

/* The log of a ratio, kept within the range that the weights were fitted on. */
static inline float ldx_log_within(float ratio, float low, float high) {
    return logf(fminf(fmaxf(ratio, low), high));
}

typedef struct ldx_stop_check {
    const float (*weights)[LDX_STOP_FEATURES];
    float features[LDX_STOP_FEATURES];
    double recall;
    size_t width;
} ldx_stop_check;

/* `width` if the search may stop, else the width at which to check again. */
size_t ldx_next_width(const ldx_stop_check *check);

/* The build that fits the weights goes on far past the target, and records every check. */
#ifndef LDX_TRACES_STOPS
#define LDX_TRACES_STOPS 0
#endif
/* For that build, before each check. */
void ldx_trace_hits(const ldx_top_k *best, uint64_t rows_scored);

#endif
