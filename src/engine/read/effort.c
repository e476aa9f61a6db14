/* The effort is found once, on the whole column without a filter, and kept in the view's cache. */
#include "engine/read/effort.h"

#include "engine/read/recall.h"

#include <string.h>

enum { CALIBRATION_QUERIES = 256, MOST_CALIBRATED_K = 1000 };
/* The share of the allowed misses that a calibration holds back. */
static const double MARGIN = 0.4;

typedef struct settled_effort {
    ldx_cached cached;
    uint64_t effort;
    bool is_measured; /* else it is the kind's own choice */
    double limit;
} settled_effort;

static ldx_status calibrate(ldx_context *ctx, ldx_searcher *whole, settled_effort *settled) {
    /* The sample is small, and its rows, which the index was trained on, are a little easier than
     * real queries. */
    double target = whole->recall, enough = target + (1 - target) * MARGIN;
    ldx_recall_trial trial = {whole, .count = CALIBRATION_QUERIES};
    ldx_status status = ldx_recall_trial_run(ctx, &trial, enough);
    const ldx_recall_point *points = LDX_BUFFER_ITEMS(&trial.points, ldx_recall_point);
    size_t count = LDX_BUFFER_COUNT(&trial.points, ldx_recall_point);
    if (status == LDX_OK && count > 0) {
        double best = points[count - 1].recall;
        while (points->recall < LDX_MIN(enough, best - LDX_LEAST_RECALL_GAIN))
            points++;
        settled->effort = points->effort;
        settled->is_measured = true;
        settled->limit = best < target ? best : 1;
    }
    ldx_recall_trial_release(&trial);
    return status;
}

/* One query shows whether the kind has a calibration, and which effort it takes. */
static ldx_status settle(ldx_context *ctx, const ldx_searcher *searcher, const float *query,
                         settled_effort *settled) {
    ldx_searcher whole = *searcher; /* borrows the kind's options */
    whole.key = (ldx_scope_key){searcher->key.column, .shares = 1};
    whole.k = LDX_MIN(searcher->k, MOST_CALIBRATED_K);
    LDX_TRY(ldx_search_scope_get(ctx, whole.view, whole.key, NULL, &whole.scope));
    ldx_hits hits = {0};
    ldx_status status = ldx_searcher_run(ctx, &whole, query, 1, searcher->k, &hits);
    ldx_hits_release(&hits);
    settled->effort = whole.report.effort;
    /* The notes know nothing of refinement, which lifts the limit. */
    settled->limit = whole.report.calibrated && !whole.refine ? whole.report.recall_limit : 1;
    if (status == LDX_OK && whole.has_recall && !whole.report.calibrated)
        status = calibrate(ctx, &whole, settled);
    ldx_cached_drop(whole.scope);
    return status;
}

/* A plugin's other options change what an effort brings. */
static uint64_t hash_of(const ldx_options *options) {
    uint64_t hash = 0;
    for (size_t at = 0; at < ldx_options_count(options); at++) {
        const ldx_option *option = ldx_options_at(options, at);
        hash = ldx_hash(option->key, strlen(option->key), hash);
        hash = ldx_hash(option->value, option->size, hash);
    }
    return hash;
}

static void release_nothing(ldx_cached *cached) { (void)cached; }

ldx_status ldx_settle_effort(ldx_context *ctx, ldx_searcher *searcher, const float *query,
                             double *limit) {
    bool is_share = searcher->key.shares > 1;
    *limit = 1;
    if (searcher->effort > 0 || !(searcher->has_recall || is_share) ||
        searcher->scope->groups.size == 0)
        return LDX_OK;
    uint64_t words[7] = {LDX_EFFORT_KEY,   searcher->key.column, searcher->k,
                         searcher->refine, searcher->has_recall, hash_of(&searcher->kind_options)};
    memcpy(&words[6], &searcher->recall, sizeof searcher->recall);
    ldx_bytes key = {(const uint8_t *)words, sizeof words};
    ldx_status status = LDX_OK;
    settled_effort *settled = ldx_cache_find(&searcher->view->cache, key);
    if (!settled) {
        settled = ldx_cached_new(ctx, sizeof *settled, key, release_nothing);
        if (!settled)
            return LDX_NO_MEMORY;
        status = settle(ctx, searcher, query, settled);
        settled->cached.is_pinned = settled->is_measured;
        if (status == LDX_OK)
            ldx_cache_add(&searcher->view->cache, &settled->cached);
    }
    if (settled->is_measured || is_share)
        searcher->effort = settled->effort;
    *limit = settled->limit;
    ldx_cached_drop(settled);
    return status;
}
