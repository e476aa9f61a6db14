/* A query's margin comes from the errors of its own candidates, so it suits any codes and data. */
#include "engine/read/radius.h"

#include "base/memory.h"
#include "engine/read/measure.h"

#include <stdlib.h>

/* Times the greatest error that was seen: about three standard deviations. */
#define MARGIN_FACTOR 1.5
/* From so many candidates on, a farther half without a hit ends the search. */
enum { JUDGED_BY_HITS_FROM = 128 };

static ldx_status find_candidates(ldx_context *ctx, ldx_searcher *searcher, const float *queries,
                                  const double *margins, ldx_hits *found) {
    /* Distances that are not on our scale cannot be held to a radius. */
    for (size_t query = 0; !searcher->scope->needs_rescoring && query < found->count; query++) {
        found->best[query].has_radius = isfinite(margins[query]);
        found->best[query].radius = searcher->radius + margins[query];
    }
    LDX_TRY(ldx_searcher_search_segments(ctx, searcher, queries, found));
    ldx_hits_sort(found);
    return ldx_measure_hits(ctx, searcher, queries, found);
}

/* Offers a query's candidates, and tells whether the index may hold more within the radius. */
static bool take_candidates(const ldx_searcher *searcher, const ldx_top_k *found, double *margin,
                            ldx_top_k *best) {
    double error = 0;
    size_t last_hit = 0;
    for (size_t at = 0; at < found->count; at++) {
        const ldx_hit *hit = &found->hits[at];
        ldx_top_k_offer(best, hit->position, hit->distance);
        error = fmax(error, fabs(hit->rank - hit->distance));
        last_hit = hit->distance <= searcher->radius ? at : last_hit;
    }
    bool was_too_narrow = found->has_radius && error > *margin;
    if (found->count < found->k && !was_too_narrow)
        return false;
    *margin = MARGIN_FACTOR * error;
    if (found->count < found->k)
        return true;
    if (found->count == searcher->scope->indexed_count ||
        (found->count >= JUDGED_BY_HITS_FROM && last_hit < found->count / 2))
        return false;
    return found->hits[found->count - 1].rank <= searcher->radius + *margin;
}

ldx_status ldx_search_within(ldx_context *ctx, ldx_searcher *searcher, const float *queries,
                             size_t count, uint64_t k, double *margins, ldx_hits *hits) {
    uint64_t rows = ldx_searcher_rows(searcher);
    k = LDX_MIN(k, rows);
    LDX_TRY(ldx_searcher_reset_hits(ctx, searcher, count, k, hits));
    if (k == 0)
        return LDX_OK;
    for (ldx_top_k *best = hits->best; best < hits->best + count; best++) {
        best->has_radius = true;
        best->radius = searcher->radius;
    }
    ldx_hits found = {0};
    uint64_t depth = LDX_MIN(k * LDX_MAX(searcher->has_refine ? searcher->refine : 0, 1),
                             searcher->scope->indexed_count);
    ldx_status status =
        ldx_searcher_reset_hits(ctx, searcher, depth > 0 ? count : 0, depth, &found);
    if (status == LDX_OK)
        status = find_candidates(ctx, searcher, queries, margins, &found);
    for (size_t query = 0; status == LDX_OK && query < found.count; query++)
        hits->has_more[query] =
            take_candidates(searcher, &found.best[query], &margins[query], &hits->best[query]);
    ldx_hits_release(&found);
    LDX_TRY(status);
    LDX_TRY(ldx_searcher_scan_rest(ctx, searcher, queries, hits));
    for (size_t query = 0; query < count; query++)
        hits->has_more[query] |= hits->best[query].count == k && k < rows;
    ldx_hits_sort(hits);
    return LDX_OK;
}

static int compare_margins(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

ldx_status ldx_radius_find_margin(ldx_context *ctx, ldx_searcher *searcher, const float *queries,
                                  size_t count, double *margin) {
    *margin = INFINITY;
    if (count == 0 || searcher->scope->indexed_count == 0)
        return LDX_OK;
    double *margins = ldx_alloc(ctx, count, sizeof *margins);
    if (!margins)
        return LDX_NO_MEMORY;
    for (size_t query = 0; query < count; query++)
        margins[query] = INFINITY;
    ldx_hits hits = {0};
    ldx_status status =
        ldx_search_within(ctx, searcher, queries, count, LDX_RADIUS_FIRST_DEPTH, margins, &hits);
    qsort(margins, count, sizeof *margins, compare_margins);
    *margin = margins[count * 9 / 10];
    ldx_hits_release(&hits);
    ldx_free(margins);
    return status;
}
