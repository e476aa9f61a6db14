/* The whole batch's rows are read in one pass, so queries share the pages. */
#include "engine/read/measure.h"

#include "base/memory.h"
#include "index/exact.h"
#include "simd/prefetch.h"

#include <string.h>

enum { DIGIT_BITS = 8, SORTED_BY_DIGITS_FROM = 48, QUERIES_AHEAD = 4 };

typedef struct candidate {
    uint64_t position;
    uint32_t query, place;
} candidate;

typedef struct measuring {
    ldx_metric metric;
    size_t dimension;
    const float *queries;
    ldx_hits *hits;
    candidate *candidates; /* by position */
    size_t count;
} measuring;

/* Gives the one of the two arrays that ends up sorted. Positions are below `limit`. */
static candidate *sort_by_position(candidate *from, candidate *spare, size_t count,
                                   uint64_t limit) {
    for (size_t next = 1, at; count < SORTED_BY_DIGITS_FROM && next < count; next++) {
        candidate one = from[next];
        for (at = next; at > 0 && from[at - 1].position > one.position; at--)
            from[at] = from[at - 1];
        from[at] = one;
    }
    for (unsigned shift = 0; count >= SORTED_BY_DIGITS_FROM && shift < 64 && limit >> shift;
         shift += DIGIT_BITS) {
        size_t starts[(1 << DIGIT_BITS) + 1] = {0};
        for (size_t at = 0; at < count; at++)
            starts[(uint8_t)(from[at].position >> shift) + 1]++;
        for (size_t digit = 1; digit < 1 << DIGIT_BITS; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t at = 0; at < count; at++)
            spare[starts[(uint8_t)(from[at].position >> shift)]++] = from[at];
        candidate *sorted = spare;
        spare = from;
        from = sorted;
    }
    return from;
}

static size_t first_at(const measuring *self, uint64_t position) {
    size_t low = 0;
    for (size_t high = self->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (self->candidates[middle].position < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static ldx_status measure_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                                size_t worker) {
    (void)ctx, (void)worker;
    const measuring *self = payload;
    const candidate *all = self->candidates;
    size_t dimension = self->dimension;
    for (size_t row = 0, at = 0; row < batch->count; row++) {
        if (at == self->count || all[at].position != batch->ids[row])
            at = first_at(self, batch->ids[row]);
        for (; at < self->count && all[at].position == batch->ids[row]; at++) {
            if (self->hits->count > 1 && at + QUERIES_AHEAD < self->count)
                ldx_prefetch(self->queries + all[at + QUERIES_AHEAD].query * dimension,
                             dimension * sizeof(float));
            self->hits->best[all[at].query].hits[all[at].place].distance =
                ldx_exact_distance(self->metric, self->queries + all[at].query * dimension,
                                   batch->vectors + row * dimension, dimension);
        }
    }
    return LDX_OK;
}

ldx_status ldx_measure_hits(ldx_context *ctx, const ldx_searcher *searcher, const float *queries,
                            ldx_hits *hits) {
    measuring self = {.metric = searcher->metric,
                      .dimension = searcher->scope->column->dimension,
                      .queries = queries,
                      .hits = hits};
    for (size_t query = 0; query < hits->count; query++)
        self.count += hits->best[query].count;
    if (self.count == 0)
        return LDX_OK;
    candidate *block = ldx_alloc(ctx, self.count, 2 * sizeof *block), *next = block;
    if (!block)
        return LDX_NO_MEMORY;
    for (uint32_t query = 0; query < hits->count; query++) {
        for (uint32_t place = 0; place < hits->best[query].count; place++) {
            ldx_hit *hit = &hits->best[query].hits[place];
            *next++ = (candidate){.position = hit->position, .query = query, .place = place};
            hit->distance = NAN;
        }
    }
    uint64_t table_rows = searcher->view->snapshot->rows, distinct = 0;
    self.candidates = sort_by_position(block, block + self.count, self.count, table_rows);
    ldx_rowset rows = {0};
    ldx_status status = ldx_rowset_init(ctx, &rows, table_rows);
    for (size_t at = 0; status == LDX_OK && at < self.count; at++) {
        if (at > 0 && self.candidates[at].position == self.candidates[at - 1].position)
            continue;
        status = ldx_rowset_add(ctx, &rows, self.candidates[at].position);
        distinct++;
    }
    if (status == LDX_OK) {
        ldx_vector_source vectors = ldx_searcher_vectors(searcher, &rows, distinct, table_rows);
        ldx_progress_stage(ctx, "refining", distinct);
        status = vectors.source.scan(ctx, &vectors.source, ldx_scan_workers(ctx, 0, 0),
                                     measure_batch, &self);
    }
    ldx_rowset_release(&rows);
    ldx_free(block);
    return status;
}
