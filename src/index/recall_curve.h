/* A segment's calibration: the effort that each level of recall took on sampled queries, for a few
 * values of k. It travels in the segment's notes. */
#ifndef LDX_INDEX_RECALL_CURVE_H
#define LDX_INDEX_RECALL_CURVE_H

#include "base/json.h"

enum { LDX_CURVE_KS = 3, LDX_CURVE_LEVELS = 10, LDX_CURVE_MOST_K = 100 };

/* 1, 10 and 100. */
size_t ldx_curve_k(size_t at);

typedef struct ldx_recall_curve {
    /* For a level that is out of reach: the effort beyond which recall hardly rises. */
    double efforts[LDX_CURVE_KS][LDX_CURVE_LEVELS];
    double limits[LDX_CURVE_KS]; /* the recall at full effort */
} ldx_recall_curve;

/* A query finds one of its true neighbours from this effort on. */
typedef struct ldx_recall_gain {
    uint32_t effort;
    uint32_t query;
    float recall;
} ldx_recall_gain;

/* Fills the curve for one k, leaving room for the sample's own error. Reorders `gains`. */
LDX_MUST_USE ldx_status ldx_curve_fit(ldx_context *ctx, ldx_recall_gain *gains, size_t count,
                                      size_t queries, size_t k_at, ldx_recall_curve *curve);

/* Adds to `whole`, which starts zeroed, the curve of a segment that holds `share` of the rows which
 * are searched together. It has about that share of any k neighbours to find. */
void ldx_curve_add_part(ldx_recall_curve *whole, const ldx_recall_curve *part, double share);
double ldx_curve_effort(const ldx_recall_curve *curve, double k, double recall);
double ldx_curve_limit(const ldx_recall_curve *curve, double k);

/* NULL when out of memory. */
json_t *ldx_curve_to_json(const ldx_recall_curve *curve);
/* False for NULL or anything malformed. */
bool ldx_curve_from_json(const json_t *json, ldx_recall_curve *curve);

#endif
