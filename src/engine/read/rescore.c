/* A caller's `refine` gives each query that many times k candidates. Where the engine chose to
 * rescore, that is only a start: the candidates show how wrong the estimates are, and a query asks
 * for more until the next ones have little chance. */
#include "engine/read/rescore.h"

#include "base/memory.h"
#include "engine/read/measure.h"
#include "index/exact.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_SPARE = 14, /* fewer candidates beyond k say too little of the errors */
    GROWTH = 4,
    /* Rescoring one candidate costs as much as scanning this many rows. */
    ROWS_A_CANDIDATE = 16
};

typedef struct rescoring {
    ldx_searcher *searcher;
    const float *queries;
    ldx_hits *hits;
    size_t dimension;
    bool widens;
    size_t *pending; /* the queries that need more candidates */
    size_t pending_count;
    ldx_buffer gathered; /* some of their vectors */
    ldx_hits found;
    ldx_buffer numbers; /* of double */
} rescoring;

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The chance that a row with the last candidate's estimate lies within `limit`. Only errors below
 * the median can bring it there, and a wild row has one far above. */
static double chance_within(const ldx_top_k *found, double limit, double *errors) {
    size_t count = 0;
    for (const ldx_hit *hit = found->hits; hit < found->hits + found->count; hit++)
        if (isfinite(hit->distance - hit->rank))
            errors[count++] = hit->distance - hit->rank;
    if (count < 2)
        return 1;
    qsort(errors, count, sizeof *errors, compare_doubles);
    size_t half = count / 2;
    double squares = 0;
    for (size_t at = 0; at < half; at++)
        squares += (errors[half] - errors[at]) * (errors[half] - errors[at]);
    double margin = found->hits[found->count - 1].rank + errors[half] - limit;
    /* Few errors often understate their spread. */
    double spread = sqrt(squares / (double)half) * (1 + 3 / (double)half);
    return squares > 0 ? erfc(margin / (spread * sqrt(2))) / 2 : margin < 0;
}

/* For sorted candidates. `numbers` has room for them all. */
static bool are_enough(const ldx_top_k *found, size_t k, double recall, double *numbers) {
    for (size_t at = 0; at < found->count; at++)
        numbers[at] = isnan(found->hits[at].distance) ? INFINITY : found->hits[at].distance;
    qsort(numbers, found->count, sizeof *numbers, compare_doubles);
    double limit = numbers[k - 1], allowed = (1 - recall) * (double)k;
    size_t late = 0;
    for (size_t at = (k + found->count) / 2; at < found->count; at++)
        late += found->hits[at].distance < limit;
    /* As many rows again would each have a lesser chance than the last one. */
    return (double)late <= 3 * allowed &&
           (double)found->count * chance_within(found, limit, numbers) <= 0.75 * allowed;
}

static void offer_all(const ldx_top_k *found, ldx_top_k *best) {
    for (const ldx_hit *hit = found->hits; hit < found->hits + found->count; hit++)
        ldx_top_k_offer(best, hit->position, hit->distance);
}

/* Gathers the vectors of some pending queries, and gives them empty heaps. */
static ldx_status start(ldx_context *ctx, rescoring *self, const size_t *chosen, size_t count,
                        uint64_t wanted) {
    size_t bytes = self->dimension * sizeof(float);
    LDX_TRY(ldx_buffer_resize(ctx, &self->gathered, count * bytes));
    for (size_t at = 0; at < count; at++)
        memcpy(self->gathered.data + at * bytes, self->queries + chosen[at] * self->dimension,
               bytes);
    return ldx_searcher_reset_hits(ctx, self->searcher, count, wanted, &self->found);
}

/* Adds to the pending queries those for which `wanted` candidates are too few. */
static ldx_status try_candidates(ldx_context *ctx, rescoring *self, const size_t *chosen,
                                 size_t count, uint64_t wanted) {
    ldx_searcher *searcher = self->searcher;
    LDX_TRY(start(ctx, self, chosen, count, wanted));
    const float *queries = LDX_BUFFER_ITEMS(&self->gathered, const float);
    LDX_TRY(ldx_searcher_search_segments(ctx, searcher, queries, &self->found));
    ldx_hits_sort(&self->found);
    LDX_TRY(ldx_measure_hits(ctx, searcher, queries, &self->found));
    LDX_TRY(ldx_buffer_resize(ctx, &self->numbers, self->widens ? wanted * sizeof(double) : 0));
    for (size_t at = 0; at < count; at++) {
        const ldx_top_k *found = &self->found.best[at];
        ldx_top_k *best = &self->hits->best[chosen[at]];
        bool is_all = found->count < wanted || wanted == searcher->scope->indexed_count;
        if (!self->widens || is_all ||
            are_enough(found, best->k, searcher->recall, LDX_BUFFER_ITEMS(&self->numbers, double)))
            offer_all(found, best);
        else
            self->pending[self->pending_count++] = chosen[at];
    }
    return LDX_OK;
}

static ldx_status find_indexed_rows(ldx_context *ctx, const ldx_search_scope *scope,
                                    ldx_rowset *rows) {
    LDX_TRY(ldx_rowset_init(ctx, rows, scope->rows->size));
    for (size_t group = 0; group < LDX_BUFFER_COUNT(&scope->groups, ldx_segment_group); group++) {
        const ldx_buffer *segments =
            &LDX_BUFFER_ITEMS(&scope->groups, ldx_segment_group)[group].segments;
        for (size_t at = 0; at < LDX_BUFFER_COUNT(segments, ldx_mapped_index); at++) {
            const ldx_mapped_index *segment = LDX_BUFFER_ITEMS(segments, ldx_mapped_index) + at;
            if (segment->rows > 0)
                LDX_TRY(ldx_id_map_mark(ctx, segment->ids, rows));
        }
    }
    return ldx_rowset_intersect(ctx, rows, scope->rows);
}

/* For queries that the codes tell next to nothing. */
static ldx_status scan_for_pending(ldx_context *ctx, rescoring *self) {
    const ldx_searcher *searcher = self->searcher;
    LDX_TRY(start(ctx, self, self->pending, self->pending_count, self->hits->best->k));
    ldx_rowset rows = {0};
    ldx_status status = find_indexed_rows(ctx, searcher->scope, &rows);
    if (status == LDX_OK) {
        uint64_t count = searcher->scope->indexed_count;
        ldx_vector_source vectors = ldx_searcher_vectors(searcher, &rows, count, rows.size);
        ldx_progress_stage(ctx, "scanning", count);
        status = ldx_exact_search(ctx, searcher->metric, LDX_BUFFER_ITEMS(&self->gathered, float),
                                  self->pending_count, self->dimension, &vectors.source,
                                  self->found.best);
    }
    ldx_rowset_release(&rows);
    for (size_t at = 0; status == LDX_OK && at < self->pending_count; at++)
        offer_all(&self->found.best[at], &self->hits->best[self->pending[at]]);
    return status;
}

static ldx_status run_rounds(ldx_context *ctx, rescoring *self) {
    uint64_t k = self->hits->best->k, rows = self->searcher->scope->indexed_count;
    uint64_t first =
        LDX_MAX(k * ldx_searcher_refine(self->searcher), self->widens ? k + LEAST_SPARE : 0);
    /* A candidate is held by its heap, by its kind's search and by the reading of its vector. */
    uint64_t room = ldx_working_budget(ctx) / 8 / (3 * sizeof(ldx_hit));
    for (uint64_t wanted = first; self->pending_count > 0; wanted *= GROWTH) {
        if (self->widens &&
            (self->searcher->recall >= 1 ||
             (wanted > first && (wanted * ROWS_A_CANDIDATE > rows || wanted > room))))
            return scan_for_pending(ctx, self);
        size_t count = self->pending_count, step = LDX_MAX(room / wanted, 1);
        self->pending_count = 0;
        for (size_t at = 0; at < count; at += step)
            LDX_TRY(try_candidates(ctx, self, self->pending + at, LDX_MIN(count - at, step),
                                   LDX_MIN(wanted, rows)));
    }
    return LDX_OK;
}

ldx_status ldx_search_and_rescore(ldx_context *ctx, ldx_searcher *searcher, const float *queries,
                                  ldx_hits *hits) {
    /* Estimates that are not on our scale have no errors to go by. */
    rescoring self = {.searcher = searcher,
                      .queries = queries,
                      .hits = hits,
                      .dimension = searcher->scope->column->dimension,
                      .widens = !searcher->has_refine && !searcher->scope->needs_rescoring,
                      .pending = ldx_alloc(ctx, hits->count, sizeof(size_t))};
    if (!self.pending)
        return LDX_NO_MEMORY;
    for (; self.pending_count < hits->count; self.pending_count++)
        self.pending[self.pending_count] = self.pending_count;
    ldx_status status = run_rounds(ctx, &self);
    ldx_free(self.pending);
    ldx_buffer_release(&self.gathered);
    ldx_hits_release(&self.found);
    ldx_buffer_release(&self.numbers);
    return status;
}
