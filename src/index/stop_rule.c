#include "index/stop_rule.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

/* Copies of one row have no spread, and say nothing of the rows around them. */
static const float MOST_DIMENSION = 200;
/* Few and large steps cost hardly more rows, and let a batch's queries share more lists. */
static const float LEAST_GROWTH = 1.5f, MOST_GROWTH = 12;
/* Misses fall about as this power of the width. */
static const float FALL = 3;

ldx_evidence ldx_weigh_distances(const float *distances, size_t count, float limit,
                                 ldx_metric metric, float typical) {
    float nearest = INFINITY, farthest = -INFINITY;
    double sum = 0;
    size_t wanted = 0;
    for (size_t at = 0; at < count; at++) {
        nearest = distances[at] < nearest ? distances[at] : nearest;
        farthest = distances[at] > farthest ? distances[at] : farthest;
        sum += distances[at];
        wanted += distances[at] <= limit;
    }
    float scale = fabsf(metric == LDX_METRIC_DOT ? typical - farthest : farthest);
    float spread = (float)(((double)farthest * (double)count - sum) / (double)(count - 1));
    spread = fmaxf(fmaxf(spread, scale / MOST_DIMENSION), FLT_MIN);
    /* Even if none of these rows is wanted, a nearer one may have been missed. */
    float last_wanted = fminf(fmaxf(limit, nearest), farthest);
    return (ldx_evidence){.farthest = farthest,
                          .spread = spread,
                          .rarity = logf((float)count / (float)LDX_MAX(wanted, 1)) +
                                    fmaxf((last_wanted - farthest) / spread, -8),
                          .dimension = metric == LDX_METRIC_DOT
                                           ? 0
                                           : ldx_log_within(scale / spread, 4, MOST_DIMENSION)};
}

/* Adds to the file that LAKEDEX_STOP_TRACE names. */
static void trace(const float *values, size_t count) {
    static FILE *file;
    const char *path = LDX_TRACES_STOPS ? getenv("LAKEDEX_STOP_TRACE") : NULL;
    if (path && (file || (file = fopen(path, "a"))) &&
        fwrite(values, sizeof *values, count, file) > 0 && count == LDX_STOP_FEATURES)
        fflush(file);
}

void ldx_trace_hits(const ldx_top_k *best, uint64_t rows_scored) {
    for (size_t at = 0; at < best->k; at++)
        trace(&(float){at < best->count ? (float)best->hits[at].distance : INFINITY}, 1);
    trace(&(float){(float)rows_scored}, 1);
}

size_t ldx_next_width(const ldx_stop_check *check) {
    float misses = 0, allowed = (float)(1 - check->recall);
    for (size_t term = 0; term < LDX_STOP_TERMS; term++) {
        float exponent = 0;
        for (size_t at = 0; at < LDX_STOP_FEATURES; at++)
            exponent += check->weights[term][at] * check->features[at];
        misses += expf(exponent);
    }
    if (LDX_TRACES_STOPS) {
        trace(check->features, LDX_STOP_FEATURES);
        return misses < 5e-4f ? check->width : check->width + ldx_divide_up(check->width, 4);
    }
    if (misses < allowed)
        return check->width;
    float growth = fmaxf(fminf(powf(misses / allowed, 1 / FALL), MOST_GROWTH), LEAST_GROWTH);
    return LDX_MAX((size_t)((float)check->width * growth + 0.5f), check->width + 1);
}
