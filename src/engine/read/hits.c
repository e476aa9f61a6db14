/* All of a batch's heaps are one block. */
#include "engine/read/hits.h"

#include "base/memory.h"

ldx_status ldx_hits_reset(ldx_context *ctx, ldx_hits *hits, size_t count, uint64_t k) {
    ldx_hits_release(hits);
    hits->best = ldx_alloc(ctx, count, sizeof(ldx_top_k) + k * sizeof(ldx_hit) + sizeof(bool));
    if (!hits->best)
        return LDX_NO_MEMORY;
    hits->count = count;
    ldx_hit *storage = (ldx_hit *)(hits->best + count);
    hits->has_more = (bool *)(storage + count * k);
    for (size_t query = 0; query < count; query++) {
        hits->best[query] = (ldx_top_k){.hits = storage + query * k, .k = k};
        hits->has_more[query] = false;
    }
    return LDX_OK;
}

void ldx_hits_sort(ldx_hits *hits) {
    for (size_t query = 0; query < hits->count; query++)
        ldx_top_k_sort(&hits->best[query]);
}

void ldx_hits_release(ldx_hits *hits) {
    ldx_free(hits->best);
    *hits = (ldx_hits){0};
}
