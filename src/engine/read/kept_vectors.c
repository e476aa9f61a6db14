/* One search claims the loading; the others read the table until it is done. */
#include "engine/read/kept_vectors.h"

#include "base/memory.h"
#include "base/pool.h"
#include "engine/read/rows.h"
#include "index/exact.h"

#include <string.h>

/* Reading one row decodes about a page. Kept vectors are searched a block at a time. */
enum { PAGE_BYTES = 1 << 20, BLOCK_BYTES = 1 << 19 };

typedef struct loading {
    size_t dimension;
    float *vectors;
    const uint64_t *positions;
    size_t count;
    bool *is_filled;
} loading;

static ldx_status fill_slots(ldx_context *ctx, void *payload, const ldx_batch *batch,
                             size_t worker) {
    (void)ctx, (void)worker;
    const loading *self = payload;
    for (size_t at = 0, slot = 0; at < batch->count; at++, slot++) {
        if (slot == self->count || self->positions[slot] != batch->ids[at])
            slot = ldx_first_at_least(self->positions, self->count, batch->ids[at]);
        memcpy(self->vectors + slot * self->dimension, batch->vectors + at * self->dimension,
               self->dimension * sizeof(float));
        self->is_filled[slot] = true;
    }
    return LDX_OK;
}

ldx_status ldx_read_vectors(ldx_context *ctx, ldx_view *view, size_t column, size_t dimension,
                            const ldx_rowset *rows, float *vectors, uint64_t *positions,
                            size_t *count) {
    loading self = {dimension, vectors, positions};
    for (uint64_t row = ldx_rowset_next(rows, 0); row < rows->size;
         row = ldx_rowset_next(rows, row + 1))
        positions[self.count++] = row;
    self.is_filled = ldx_alloc_zeroed(ctx, self.count, sizeof(bool));
    if (!self.is_filled)
        return LDX_NO_MEMORY;
    ldx_scan scan = {.view = view, .column = column, .dimension = dimension, .rows = rows};
    ldx_scan_init(&scan);
    ldx_progress_stage(ctx, "reading vectors", self.count);
    ldx_status status =
        scan.source.scan(ctx, &scan.source, ldx_scan_workers(ctx, 0, 0), fill_slots, &self);
    *count = 0;
    for (size_t slot = 0; slot < self.count; slot++) {
        if (self.is_filled[slot] && slot != *count) {
            positions[*count] = positions[slot];
            memcpy(vectors + *count * dimension, vectors + slot * dimension,
                   dimension * sizeof(float));
        }
        *count += self.is_filled[slot];
    }
    ldx_free(self.is_filled);
    return status;
}

void ldx_kept_vectors_release(ldx_kept_vectors *kept) {
    if (kept->bytes > 0)
        ldx_cache_return(kept->view->session->runtime, kept->bytes);
    ldx_free(kept->positions);
    ldx_free(kept->vectors);
    kept->bytes = 0;
    kept->positions = NULL;
    kept->vectors = NULL;
}

/* Half of the budget stays for the indexes. A damaged file is left for a search that meets it. */
static ldx_status load(ldx_context *ctx, ldx_kept_vectors *kept) {
    size_t vector_bytes = kept->dimension * sizeof(float);
    size_t bytes = kept->row_count * (vector_bytes + sizeof(uint64_t));
    if (bytes > ldx_cache_budget(ctx) / 2 || !ldx_cache_reserve(ctx->runtime, bytes))
        return LDX_OK;
    kept->bytes = bytes;
    kept->positions = ldx_alloc(ctx, kept->row_count, sizeof(uint64_t));
    kept->vectors = ldx_alloc(ctx, kept->row_count, vector_bytes);
    ldx_status status = LDX_NO_MEMORY;
    if (kept->positions && kept->vectors)
        status = ldx_read_vectors(ctx, kept->view, kept->column, kept->dimension, kept->rows,
                                  kept->vectors, kept->positions, &kept->count);
    if (status == LDX_OK)
        atomic_store(&kept->is_loaded, true);
    else
        ldx_kept_vectors_release(kept);
    if (status == LDX_OK || status == LDX_BAD_DATA)
        return LDX_OK;
    atomic_store(&kept->is_claimed, false);
    return status;
}

typedef struct kept_source {
    ldx_source source;
    const ldx_kept_vectors *kept;
    const ldx_rowset *rows; /* NULL for all that are kept */
    size_t block_rows, block_count;
    atomic_size_t next_block;
    ldx_batch_fn visit;
    void *payload;
} kept_source;

/* Copies the wanted rows of a block to `into`, whose vectors and ids are scratch space. */
static void gather(const kept_source *self, const ldx_batch *block, uint64_t *ids,
                   ldx_batch *into) {
    size_t dimension = self->kept->dimension, slot = 0;
    into->count = 0;
    for (ldx_range run = {block->ids[0], 0};
         ldx_rowset_next_run(self->rows, block->ids[block->count - 1] + 1, &run);) {
        slot += ldx_first_at_least(block->ids + slot, block->count - slot, run.first);
        for (; slot < block->count && block->ids[slot] < ldx_range_end(run); slot++) {
            memcpy(into->vectors + into->count * dimension, block->vectors + slot * dimension,
                   dimension * sizeof(float));
            ids[into->count++] = block->ids[slot];
        }
    }
}

static ldx_status visit_blocks(ldx_context *ctx, kept_source *self, uint64_t *scratch,
                               size_t lane) {
    const ldx_kept_vectors *kept = self->kept;
    for (size_t number; (number = atomic_fetch_add(&self->next_block, 1)) < self->block_count;) {
        size_t first = number * self->block_rows;
        /* In place: an exact search only reads its batches. */
        ldx_batch batch = {LDX_MIN(self->block_rows, kept->count - first), kept->positions + first,
                           kept->vectors + first * kept->dimension};
        if (self->rows) {
            ldx_batch block = batch;
            batch = (ldx_batch){0, scratch, (float *)(scratch + self->block_rows)};
            gather(self, &block, scratch, &batch);
        }
        if (batch.count > 0)
            LDX_TRY(self->visit(ctx, self->payload, &batch, lane));
        LDX_TRY(ldx_progress_advance(ctx, batch.count));
    }
    return LDX_OK;
}

static ldx_status run_lane(ldx_context *ctx, void *payload, size_t lane, size_t worker) {
    (void)worker;
    kept_source *self = payload;
    size_t row_bytes = sizeof(uint64_t) + self->kept->dimension * sizeof(float);
    uint64_t *scratch = self->rows ? ldx_alloc(ctx, self->block_rows, row_bytes) : NULL;
    if (self->rows && !scratch)
        return LDX_NO_MEMORY;
    ldx_status status = visit_blocks(ctx, self, scratch, lane);
    ldx_free(scratch);
    return status;
}

static ldx_status scan_kept(ldx_context *ctx, ldx_source *source, size_t workers,
                            ldx_batch_fn visit, void *payload) {
    kept_source *self = (kept_source *)source;
    size_t count = self->kept->count;
    self->block_rows = LDX_MIN(BLOCK_BYTES / (self->kept->dimension * sizeof(float)), count) + 1;
    self->block_count = ldx_divide_up(count, self->block_rows);
    atomic_store(&self->next_block, 0);
    self->visit = visit;
    self->payload = payload;
    return ldx_parallel_for(ctx, LDX_MIN(workers, self->block_count), run_lane, self);
}

static bool is_worth_loading(ldx_kept_vectors *kept, uint64_t rows) {
    uint64_t rows_a_page = PAGE_BYTES / (kept->dimension * sizeof(float)) + 1;
    return atomic_fetch_add(&kept->rows_read, LDX_MIN(rows * rows_a_page, kept->row_count)) >=
           kept->row_count;
}

ldx_status ldx_kept_vectors_search(ldx_context *ctx, ldx_kept_vectors *kept, const ldx_rowset *rows,
                                   uint64_t row_count, ldx_metric metric, const float *queries,
                                   size_t count, ldx_top_k *best) {
    if (!atomic_load(&kept->is_claimed) && is_worth_loading(kept, row_count) &&
        !atomic_exchange(&kept->is_claimed, true))
        LDX_TRY(load(ctx, kept));
    kept_source from_memory = {
        {row_count, scan_kept}, kept, row_count == kept->row_count ? NULL : rows};
    ldx_scan from_table = {
        .view = kept->view, .column = kept->column, .dimension = kept->dimension, .rows = rows};
    ldx_source *source = &from_memory.source;
    if (!atomic_load(&kept->is_loaded)) {
        ldx_scan_init(&from_table);
        source = &from_table.source;
    }
    ldx_progress_stage(ctx, "scanning", row_count);
    LDX_TRY(ldx_exact_search(ctx, metric, queries, count, kept->dimension, source, best));
    return ldx_invalid_rows_warn(ctx, &from_table.invalid, kept->view->snapshot, kept->column);
}
