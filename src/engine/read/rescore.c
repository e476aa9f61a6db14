/* Each query has a fixed multiple of k candidates. */
#include "engine/read/rescore.h"

#include "engine/read/measure.h"

ldx_status ldx_search_and_rescore(ldx_context *ctx, ldx_searcher *searcher, const float *queries,
                                  ldx_hits *hits) {
    uint64_t wanted =
        LDX_MIN(hits->best->k * ldx_searcher_refine(searcher), searcher->scope->indexed_count);
    ldx_hits found = {0};
    ldx_status status = ldx_searcher_reset_hits(ctx, searcher, hits->count, wanted, &found);
    if (status == LDX_OK)
        status = ldx_searcher_search_segments(ctx, searcher, queries, &found);
    if (status == LDX_OK)
        status = ldx_measure_hits(ctx, searcher, queries, &found);
    for (size_t query = 0; status == LDX_OK && query < found.count; query++) {
        const ldx_top_k *own = &found.best[query];
        for (const ldx_hit *hit = own->hits; hit < own->hits + own->count; hit++)
            ldx_top_k_offer(&hits->best[query], hit->position, hit->distance);
    }
    ldx_hits_release(&found);
    return status;
}
