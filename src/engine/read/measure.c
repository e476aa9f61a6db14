/* Vectors that the cache keeps are measured where they lie. The rest of the whole batch's rows are
 * read in one pass, so queries share the pages. */
#include "engine/read/measure.h"

#include "base/memory.h"
#include "base/pool.h"
#include "engine/read/blocks.h"
#include "index/exact.h"
#include "simd/prefetch.h"

#include <string.h>

enum { DIGIT_BITS = 8, SORTED_BY_DIGITS_FROM = 48, FETCHED_TOGETHER = 8 };
/* A thread is worth waking for so many bytes of vectors. */
enum { STRETCH_BYTES = 512 << 10, STRETCHES_A_WORKER = 4 };

typedef struct candidate {
    uint64_t position;
    uint32_t query, place;
} candidate;

typedef struct measuring {
    const ldx_searcher *searcher;
    size_t dimension;
    const float *queries;
    ldx_hits *hits;
    candidate *candidates; /* by position */
    size_t count, stretches;
    uint64_t call;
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

static const float *query_of(const measuring *self, const candidate *one) {
    return self->queries + one->query * self->dimension;
}

static double *distance_of(const measuring *self, const candidate *one) {
    return &self->hits->best[one->query].hits[one->place].distance;
}

static void measure(const measuring *self, const candidate *one, const float *vector) {
    *distance_of(self, one) =
        ldx_exact_distance(self->searcher->metric, query_of(self, one), vector, self->dimension);
}

/* ---- From the cache ---- */

/* NULL unless the reader has a block, in which this row has a vector. */
static const float *vector_in_block(const ldx_block_reader *reader, uint64_t position) {
    if (!reader->block)
        return NULL;
    const uint32_t *rows = LDX_BUFFER_ITEMS(&reader->block->vector_rows, uint32_t);
    size_t count = LDX_BUFFER_COUNT(&reader->block->vector_rows, uint32_t);
    size_t row = position - reader->rows.first, slot = row;
    if (count < reader->rows.count) {
        for (slot = LDX_MIN(row + 1, count); slot > 0 && rows[slot - 1] > row;)
            slot--;
        if (slot == 0 || rows[--slot] != row)
            return NULL;
    }
    return LDX_BUFFER_ITEMS(&reader->block->vectors, float) + slot * reader->dimension;
}

/* The vectors are far apart, so all are asked of memory before the first is needed. */
static ldx_status measure_together(ldx_context *ctx, const measuring *self,
                                   ldx_block_reader *reader, const candidate *first, size_t count) {
    const float *vectors[FETCHED_TOGETHER];
    ldx_block *pinned[FETCHED_TOGETHER];
    size_t found = 0, pins = 0, bytes = self->dimension * sizeof(float);
    ldx_status status = LDX_OK;
    for (; status == LDX_OK && found < count; found++) {
        status = ldx_block_seek(ctx, reader, first[found].position, true);
        vectors[found] = status == LDX_OK ? vector_in_block(reader, first[found].position) : NULL;
        if (!vectors[found])
            continue;
        ldx_prefetch(vectors[found], bytes);
        if (self->hits->count > 1)
            ldx_prefetch(query_of(self, &first[found]), bytes);
        if (pins == 0 || pinned[pins - 1] != reader->block) {
            pinned[pins++] = reader->block;
            ldx_cached_retain(&reader->block->cached);
        }
    }
    for (size_t at = 0; at < found; at++)
        if (vectors[at])
            measure(self, &first[at], vectors[at]);
    while (pins > 0)
        ldx_cached_drop(pinned[--pins]);
    return status;
}

static ldx_status measure_stretch(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    enum { BETWEEN_POLLS = 32 };
    const measuring *self = payload;
    size_t length = ldx_divide_up(self->count, self->stretches);
    size_t end = LDX_MIN((item + 1) * length, self->count), steps = 0;
    ldx_block_reader reader = {.view = self->searcher->view,
                               .column = self->searcher->scope->column->column,
                               .form = LDX_BLOCK_VECTORS,
                               .dimension = self->dimension,
                               .call = self->call};
    ldx_status status = LDX_OK;
    for (size_t at = item * length; status == LDX_OK && at < end; at += FETCHED_TOGETHER) {
        status = measure_together(ctx, self, &reader, self->candidates + at,
                                  LDX_MIN(end - at, FETCHED_TOGETHER));
        if (status == LDX_OK && ++steps % BETWEEN_POLLS == 0)
            status = ldx_progress_advance(ctx, (uint64_t)BETWEEN_POLLS * FETCHED_TOGETHER);
    }
    ldx_block_reader_release(&reader);
    return status;
}

/* Leaves only the candidates that are still to be measured. */
static ldx_status measure_cached(ldx_context *ctx, measuring *self) {
    ldx_view *view = self->searcher->view;
    size_t bytes = self->dimension * sizeof(float), workers = ldx_scan_workers(ctx, 0, 0), left = 0;
    if (!ldx_blocks_fit(ctx, view->snapshot->rows, bytes))
        return LDX_OK;
    self->call = ldx_call_serial(ctx, view->session);
    self->stretches = LDX_MIN(self->count * bytes / STRETCH_BYTES + 1,
                              workers > 1 ? workers * STRETCHES_A_WORKER : 1);
    LDX_TRY(ldx_parallel_within(ctx, workers, self->stretches, measure_stretch, self));
    for (size_t at = 0; at < self->count; at++)
        if (isnan(*distance_of(self, &self->candidates[at])))
            self->candidates[left++] = self->candidates[at];
    self->count = left;
    return LDX_OK;
}

/* ---- From the table ---- */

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
    for (size_t row = 0, at = 0; row < batch->count; row++) {
        if (at == self->count || all[at].position != batch->ids[row])
            at = first_at(self, batch->ids[row]);
        for (; at < self->count && all[at].position == batch->ids[row]; at++)
            measure(self, &all[at], batch->vectors + row * self->dimension);
    }
    return LDX_OK;
}

static ldx_status measure_scanned(ldx_context *ctx, measuring *self) {
    ldx_rowset rows = {0};
    ldx_scan scan = {.view = self->searcher->view,
                     .column = self->searcher->scope->column->column,
                     .dimension = self->dimension,
                     .rows = &rows};
    ldx_status status = ldx_rowset_init(ctx, &rows, scan.view->snapshot->rows);
    for (size_t at = 0; status == LDX_OK && at < self->count; at++)
        status = ldx_rowset_add(ctx, &rows, self->candidates[at].position);
    if (status == LDX_OK) {
        ldx_scan_init(&scan);
        ldx_progress_stage(ctx, "refining", scan.source.rows);
        status =
            scan.source.scan(ctx, &scan.source, ldx_scan_workers(ctx, 0, 0), measure_batch, self);
    }
    ldx_rowset_release(&rows);
    return status;
}

ldx_status ldx_measure_hits(ldx_context *ctx, const ldx_searcher *searcher, const float *queries,
                            ldx_hits *hits) {
    measuring self = {.searcher = searcher,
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
    self.candidates =
        sort_by_position(block, block + self.count, self.count, searcher->view->snapshot->rows);
    ldx_progress_stage(ctx, "refining", self.count);
    ldx_status status = measure_cached(ctx, &self);
    if (status == LDX_OK && self.count > 0)
        status = measure_scanned(ctx, &self);
    ldx_free(block);
    return status;
}
