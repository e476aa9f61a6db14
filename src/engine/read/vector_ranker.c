/* Picks the queries and the rows that a request names, and runs the searcher on them. */
#include "engine/read/vector_ranker.h"

#include "base/memory.h"
#include "engine/read/deferred.h"
#include "engine/read/radius.h"
#include "index/exact.h"

/* Each round of an exact search reads every row, while an unused place in a heap costs little. */
enum { SCANNED_DEPTH = 1024, SCANNED_DEPTH_OF_MANY = 64, MANY_QUERIES = 1024 };

static ldx_status rank_nearest(ldx_context *ctx, const ldx_vector_ranker *self,
                               ldx_searcher *searcher, const float *queries,
                               const ldx_rank_request *request, ldx_hits *hits) {
    LDX_TRY(searcher->deferring
                ? ldx_search_deferring(ctx, searcher, self->options, queries, request->count,
                                       request->depth, hits)
                : ldx_searcher_run(ctx, searcher, queries, request->count, request->depth, hits));
    for (size_t query = 0; query < hits->count; query++)
        hits->has_more[query] = hits->best[query].count == request->depth &&
                                request->depth < ldx_searcher_rows(searcher);
    return LDX_OK;
}

static ldx_status rank_within(ldx_context *ctx, const ldx_vector_ranker *self,
                              ldx_searcher *searcher, const float *queries,
                              const ldx_rank_request *request, ldx_hits *hits) {
    double *all = LDX_BUFFER_ITEMS(&self->margins, double);
    if (!request->numbers)
        return ldx_search_within(ctx, searcher, queries, request->count, request->depth,
                                 all + request->first, hits);
    double *margins = ldx_alloc(ctx, request->count, sizeof *margins);
    if (!margins)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < request->count; at++)
        margins[at] = all[request->numbers[at]];
    ldx_status status =
        ldx_search_within(ctx, searcher, queries, request->count, request->depth, margins, hits);
    for (size_t at = 0; at < request->count; at++)
        all[request->numbers[at]] = margins[at];
    ldx_free(margins);
    return status;
}

/* Puts the row that gave the query before its twins, whose estimates are no better than its own. */
static void lead_with_row(const ldx_vector_ranker *self, const ldx_searcher *searcher,
                          ldx_top_k *best) {
    ldx_hit own = {.position = self->leading_row};
    size_t from = 0, to = 0;
    while (from < best->count && best->hits[from].position != own.position)
        from++;
    bool is_found = from < best->count;
    if (!is_found && (best->count == 0 || searcher->key.shares > 1 ||
                      !ldx_rowset_contains(searcher->scope->rows, own.position)))
        return;
    own.rank = own.distance = ldx_exact_distance(searcher->metric, self->queries, self->queries,
                                                 searcher->scope->column->dimension);
    if (searcher->has_radius && own.distance > searcher->radius)
        return;
    if (searcher->metric != LDX_METRIC_DOT)
        own = (ldx_hit){.position = own.position,
                        .distance = LDX_MIN(own.distance, best->hits->distance),
                        .rank = -INFINITY};
    else if (is_found) /* under dot, longer rows may be nearer */
        own = best->hits[from];
    while (to < best->count && best->hits[to].rank < own.rank)
        to++;
    if (to == best->k)
        return;
    if (!is_found)
        from = best->count < best->k ? best->count++ : best->count - 1;
    memmove(best->hits + to + 1, best->hits + to, (from - to) * sizeof own);
    best->hits[to] = own;
}

static ldx_status rank(ldx_context *ctx, ldx_ranker *ranker, const ldx_rank_request *request,
                       ldx_hits *hits) {
    const ldx_vector_ranker *self = (ldx_vector_ranker *)ranker;
    ldx_searcher *searcher = self->searcher, narrowed = {0};
    size_t dimension = searcher->scope->column->dimension;
    const float *queries = self->queries + request->first * dimension;
    float *picked = NULL;
    ldx_status status = LDX_OK;
    if (request->numbers) {
        queries = picked = ldx_alloc(ctx, request->count, dimension * sizeof(float));
        if (!picked)
            return LDX_NO_MEMORY;
        for (size_t at = 0; at < request->count; at++)
            memcpy(picked + at * dimension, self->queries + request->numbers[at] * dimension,
                   dimension * sizeof(float));
    }
    if (request->among) {
        narrowed = *searcher; /* borrows the kind's options */
        narrowed.deferring = NULL;
        ldx_scope_key key = searcher->key;
        if (request->is_exact)
            key = (ldx_scope_key){.column = key.column, .is_exact = true, .shares = 1};
        status = ldx_search_scope_among(ctx, searcher->view, key, request->among, &narrowed.scope);
        searcher = &narrowed;
    }
    if (status == LDX_OK)
        status = (searcher->has_radius ? rank_within : rank_nearest)(ctx, self, searcher, queries,
                                                                     request, hits);
    if (status == LDX_OK && self->leading_row != LDX_NO_ROW)
        lead_with_row(self, searcher, hits->best);
    ldx_cached_drop(narrowed.scope);
    ldx_free(picked);
    return status;
}

static ldx_status list_rows(ldx_context *ctx, ldx_ranker *ranker, ldx_rowset *rows) {
    const ldx_vector_ranker *self = (ldx_vector_ranker *)ranker;
    ldx_searcher *searcher = self->searcher;
    if (!searcher->deferring)
        return ldx_search_scope_list_rows(ctx, searcher->scope, rows);
    LDX_TRY(ldx_searcher_apply_filter(ctx, searcher, self->options));
    return ldx_search_scope_list_rows(ctx, searcher->filtered, rows);
}

void ldx_vector_ranker_init(ldx_vector_ranker *ranker, ldx_searcher *searcher,
                            const ldx_stages *stages, size_t count) {
    uint64_t first_depth = 0;
    if (searcher->has_radius)
        first_depth = searcher->scope->indexed_count > 0 ? LDX_RADIUS_FIRST_DEPTH
                      : count > MANY_QUERIES
                          ? LDX_MIN(SCANNED_DEPTH_OF_MANY, ldx_stages_depth(stages))
                          : LDX_MIN(SCANNED_DEPTH, ldx_stages_depth(stages));
    searcher->k = first_depth ? first_depth : ldx_stages_depth(stages);
    *ranker = (ldx_vector_ranker){
        .ranker = {.rank = rank,
                   .list_rows = list_rows,
                   .rows = ldx_searcher_rows(searcher),
                   .query_bytes = searcher->scope->column->dimension * sizeof(float),
                   .first_depth = first_depth},
        .searcher = searcher,
        .leading_row = LDX_NO_ROW,
        .margin = INFINITY};
}

ldx_status ldx_vector_ranker_set_queries(ldx_context *ctx, ldx_vector_ranker *ranker,
                                         const float *queries, size_t count) {
    ranker->queries = queries;
    if (!ranker->searcher->has_radius)
        return LDX_OK;
    LDX_TRY(ldx_buffer_resize(ctx, &ranker->margins, count * sizeof(double)));
    for (size_t query = 0; query < count; query++)
        LDX_BUFFER_ITEMS(&ranker->margins, double)[query] = ranker->margin;
    return LDX_OK;
}

void ldx_vector_ranker_release(ldx_vector_ranker *ranker) { ldx_buffer_release(&ranker->margins); }
