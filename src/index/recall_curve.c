#include "index/recall_curve.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

static const double levels[LDX_CURVE_LEVELS] = {0.5,  0.7,  0.8,  0.9,  0.93,
                                                0.95, 0.97, 0.98, 0.99, 0.999};

/* A level counts as reached once the mean passes it by this many standard errors, and by what
 * bounds may prune. */
#define STANDARD_ERRORS 2.0
#define PRUNING_LOSS 0.003

size_t ldx_curve_k(size_t at) { return at == 0 ? 1 : at == 1 ? 10 : LDX_CURVE_MOST_K; }

static int compare_efforts(const void *a, const void *b) {
    const ldx_recall_gain *left = a, *right = b;
    if (left->effort != right->effort)
        return left->effort > right->effort ? 1 : -1;
    return (left->query > right->query) - (left->query < right->query);
}

ldx_status ldx_curve_fit(ldx_context *ctx, ldx_recall_gain *gains, size_t count, size_t queries,
                         size_t k_at, ldx_recall_curve *curve) {
    double *recalls = ldx_alloc_zeroed(ctx, queries, sizeof *recalls);
    if (!recalls)
        return LDX_NO_MEMORY;
    qsort(gains, count, sizeof *gains, compare_efforts);
    double sum = 0, squares = 0, n = (double)queries;
    size_t level = 0;
    for (size_t at = 0; at < count; at++) {
        double before = recalls[gains[at].query],
               after = recalls[gains[at].query] += gains[at].recall;
        sum += after - before;
        squares += after * after - before * before;
        /* The spread of a sample with few misses says too little, so one more miss is assumed. */
        double error = sqrt(fmax(squares / n - sum * sum / (n * n), 0) / n) + gains[at].recall / n;
        for (; level < LDX_CURVE_LEVELS &&
               sum / n - STANDARD_ERRORS * error - PRUNING_LOSS >= levels[level];
             level++)
            curve->efforts[k_at][level] = gains[at].effort;
    }
    ldx_free(recalls);
    curve->limits[k_at] = sum / n;
    /* A level near the limit takes all the gains and some room; one beyond it, all but the last
     * few. */
    uint32_t for_all = count ? gains[count - 1].effort : 1;
    uint32_t for_most = count ? gains[count - 1 - count / 500].effort : 1;
    for (; level < LDX_CURVE_LEVELS; level++) {
        double effort = levels[level] < sum / n + 0.01 ? 1.25 * for_all : for_most;
        curve->efforts[k_at][level] = fmax(effort, level ? curve->efforts[k_at][level - 1] : 1);
    }
    return LDX_OK;
}

/* Between the values for the stored ks, evenly in log k. */
static double at_k(double k, double for_1, double for_10, double for_100) {
    double place = fmin(fmax(log10(k), 0), 2);
    return place < 1 ? for_1 + (for_10 - for_1) * place : for_10 + (for_100 - for_10) * (place - 1);
}

static double effort_at_level(const ldx_recall_curve *curve, double k, size_t level) {
    return at_k(k, curve->efforts[0][level], curve->efforts[1][level], curve->efforts[2][level]);
}

double ldx_curve_limit(const ldx_recall_curve *curve, double k) {
    return at_k(k, curve->limits[0], curve->limits[1], curve->limits[2]);
}

double ldx_curve_effort(const ldx_recall_curve *curve, double k, double recall) {
    if (recall > levels[LDX_CURVE_LEVELS - 1])
        return INFINITY;
    size_t level = 0;
    while (levels[level] < recall)
        level++;
    double effort = effort_at_level(curve, k, level);
    if (level > 0) {
        double lower = effort_at_level(curve, k, level - 1);
        effort -= (effort - lower) * (levels[level] - recall) / (levels[level] - levels[level - 1]);
    }
    /* Beyond the largest k that was measured, a generous guess. */
    return effort * fmax(pow(k / LDX_CURVE_MOST_K, 0.6), 1);
}

void ldx_curve_add_part(ldx_recall_curve *whole, const ldx_recall_curve *part, double share) {
    for (size_t at = 0; at < LDX_CURVE_KS; at++) {
        double k = (double)ldx_curve_k(at) * share;
        whole->limits[at] += share * ldx_curve_limit(part, (double)ldx_curve_k(at));
        for (size_t level = 0; level < LDX_CURVE_LEVELS; level++)
            whole->efforts[at][level] += share * effort_at_level(part, k, level);
    }
}

/* For each k: the limit in thousandths, then the efforts. */
json_t *ldx_curve_to_json(const ldx_recall_curve *curve) {
    json_t *json = json_array();
    int failed = 0;
    for (size_t at = 0; at < LDX_CURVE_KS; at++) {
        failed |= json_array_append_new(json, json_integer(llround(1000 * curve->limits[at])));
        for (size_t level = 0; level < LDX_CURVE_LEVELS; level++)
            failed |= json_array_append_new(
                json, json_integer((json_int_t)ceil(curve->efforts[at][level] - 1e-6)));
    }
    if (failed)
        json_decref(json);
    return failed ? NULL : json;
}

bool ldx_curve_from_json(const json_t *json, ldx_recall_curve *curve) {
    bool is_valid = json_array_size(json) == (size_t)LDX_CURVE_KS * (LDX_CURVE_LEVELS + 1);
    for (size_t at = 0, next = 0; is_valid && at < LDX_CURVE_KS; at++) {
        curve->limits[at] = json_number_value(json_array_get(json, next++)) / 1000;
        for (size_t level = 0; level < LDX_CURVE_LEVELS; level++) {
            curve->efforts[at][level] = json_number_value(json_array_get(json, next++));
            is_valid &= curve->efforts[at][level] >= 1;
        }
    }
    return is_valid;
}
