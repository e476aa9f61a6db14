/* Each query goes its own way, so its answer does not depend on the batch that it is in. */
#include "engine/read/deferred.h"

#include "base/memory.h"
#include "engine/read/fetch.h"

enum {
    ROWS_A_CANDIDATE = 256, /* that cost as much to test in a column */
    ROUNDS = 2,
    GROWTH = 4,
};

bool ldx_deferring_pays(const ldx_view *view, uint64_t k) {
    return k <= view->snapshot->rows / ROWS_A_CANDIDATE;
}

/* Keeps each query's first `k` hits that pass. */
static ldx_status keep_passing(ldx_context *ctx, const ldx_searcher *searcher, uint64_t k,
                               ldx_hits *hits) {
    size_t count = 0;
    uint64_t *positions = ldx_alloc(ctx, hits->count * hits->best->k, sizeof *positions + 1);
    if (!positions)
        return LDX_NO_MEMORY;
    for (const ldx_top_k *best = hits->best; best < hits->best + hits->count; best++)
        for (size_t at = 0; at < best->count; at++)
            positions[count++] = best->hits[at].position;
    uint8_t *passes = (uint8_t *)(positions + count);
    count = ldx_sort_positions(positions, count);
    ldx_status status = ldx_filter_test(ctx, searcher->view, searcher->deferring->deferred,
                                        positions, count, passes);
    for (ldx_top_k *best = hits->best; status == LDX_OK && best < hits->best + hits->count;
         best++) {
        size_t kept = 0;
        for (size_t at = 0; at < best->count && kept < k; at++)
            if (passes[ldx_first_at_least(positions, count, best->hits[at].position)])
                best->hits[kept++] = best->hits[at];
        best->count = kept;
    }
    ldx_free(positions);
    return status;
}

static ldx_status run_round(ldx_context *ctx, ldx_searcher *searcher, const ldx_options *options,
                            int round, const float *queries, size_t count, uint64_t k,
                            ldx_hits *found) {
    if (round == ROUNDS) {
        LDX_TRY(ldx_searcher_apply_filter(ctx, searcher, options));
        ldx_searcher filtered = *searcher; /* borrows all that it holds */
        filtered.scope = searcher->filtered;
        LDX_TRY(ldx_searcher_run(ctx, &filtered, queries, count, k, found));
        searcher->report = filtered.report;
        return LDX_OK;
    }
    /* Three standard deviations more than should be needed. */
    double rate = ldx_filter_pass_rate(searcher->deferring->deferred);
    uint64_t wanted = (uint64_t)(((double)k + 3 * sqrt((double)k * (1 - rate)) + 1) / rate);
    LDX_TRY(
        ldx_searcher_run(ctx, searcher, queries, count, round ? GROWTH * wanted : wanted, found));
    return keep_passing(ctx, searcher, k, found);
}

ldx_status ldx_search_deferring(ldx_context *ctx, ldx_searcher *searcher,
                                const ldx_options *options, const float *queries, size_t count,
                                uint64_t k, ldx_hits *hits) {
    if (!ldx_deferring_pays(searcher->view, k))
        return run_round(ctx, searcher, options, ROUNDS, queries, count, k, hits);
    LDX_TRY(ldx_searcher_reset_hits(ctx, searcher, count, k, hits));
    size_t dimension = searcher->scope->column->dimension;
    ldx_hits found = {0};
    ldx_buffer short_queries = {0};
    ldx_status status = LDX_OK;
    for (int round = 0; status == LDX_OK && round <= ROUNDS && count > 0; round++) {
        status =
            run_round(ctx, searcher, options, round,
                      round ? LDX_BUFFER_ITEMS(&short_queries, float) : queries, count, k, &found);
        short_queries.size = count = 0;
        const ldx_top_k *own = found.best;
        for (size_t query = 0; status == LDX_OK && query < hits->count; query++) {
            ldx_top_k *best = &hits->best[query];
            if (best->count == k)
                continue;
            best->count = own->count;
            memcpy(best->hits, own++->hits, best->count * sizeof(ldx_hit));
            if (best->count == k)
                continue;
            status = ldx_buffer_append(ctx, &short_queries, queries + query * dimension,
                                       dimension * sizeof(float));
            count++;
        }
    }
    ldx_hits_release(&found);
    ldx_buffer_release(&short_queries);
    return status;
}
