/* Walks the blocks that hold the wanted rows, and leaves to a scan the rows that are in none. */
#include "engine/read/vectors.h"

#include "base/memory.h"
#include "base/pool.h"
#include "engine/read/fetch.h"

#include <string.h>

/* A thread is worth waking for so many bytes of vectors. */
enum { LEAST_STRETCH_BYTES = 512 << 10, STRETCHES_A_WORKER = 4 };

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
    ldx_scan scan = {.view = view, .column = column, .dimension = dimension, .rows = rows};
    return ldx_scan_into(ctx, &scan, vectors, positions, count);
}

ldx_status ldx_scan_into(ldx_context *ctx, ldx_scan *scan, float *vectors, uint64_t *positions,
                         size_t *count) {
    const ldx_rowset *rows = scan->rows;
    size_t dimension = scan->dimension;
    loading self = {.dimension = dimension, .vectors = vectors, .positions = positions};
    for (uint64_t row = ldx_rowset_next(rows, 0); row < rows->size;
         row = ldx_rowset_next(rows, row + 1))
        positions[self.count++] = row;
    self.is_filled = ldx_alloc_zeroed(ctx, self.count, sizeof(bool));
    if (!self.is_filled)
        return LDX_NO_MEMORY;
    ldx_scan_init(scan);
    ldx_progress_stage(ctx, "reading vectors", self.count);
    ldx_status status =
        scan->source.scan(ctx, &scan->source, ldx_scan_workers(ctx, 0, 0), fill_slots, &self);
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

typedef struct walk {
    ldx_vector_source *vectors;
    uint64_t call;
    ldx_range span;
    size_t stretches;
    ldx_batch_fn visit;
    void *payload;

    pthread_mutex_t lock; /* of what follows */
    ldx_rowset unblocked; /* zeroed while there are none */
    ldx_invalid_rows invalid;
} walk;

static ldx_status leave_to_scan(ldx_context *ctx, walk *self, ldx_range rows) {
    pthread_mutex_lock(&self->lock);
    ldx_status status = self->unblocked.chunks ? LDX_OK
                                               : ldx_rowset_init(ctx, &self->unblocked,
                                                                 self->vectors->scan.rows->size);
    if (status == LDX_OK)
        status = ldx_rowset_add_range(ctx, &self->unblocked, rows);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static void note_invalid(walk *self, const ldx_block_reader *reader, ldx_range rows) {
    const ldx_buffer *invalid = &reader->block->invalid_rows;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(invalid, uint32_t); at++) {
        uint64_t position = reader->rows.first + LDX_BUFFER_ITEMS(invalid, uint32_t)[at];
        if (position - rows.first >= rows.count ||
            !ldx_rowset_contains(self->vectors->scan.rows, position))
            continue;
        pthread_mutex_lock(&self->lock);
        ldx_invalid_rows_add(&self->invalid, position, at == 0 ? reader->block->invalid.cause : "");
        pthread_mutex_unlock(&self->lock);
    }
}

/* `rows` lie in the reader's block. Where all of its rows are wanted they are given in place. */
static ldx_status visit_block(ldx_context *ctx, walk *self, const ldx_block_reader *reader,
                              ldx_range rows, ldx_buffer *scratch, size_t worker) {
    const ldx_rowset *wanted = self->vectors->scan.rows;
    const ldx_block *block = reader->block;
    const uint32_t *offsets = LDX_BUFFER_ITEMS(&block->vector_rows, uint32_t);
    float *vectors = LDX_BUFFER_ITEMS(&block->vectors, float);
    size_t count = LDX_BUFFER_COUNT(&block->vector_rows, uint32_t), dimension = reader->dimension;
    uint64_t wanted_count = ldx_rowset_count_in(wanted, rows);
    bool is_whole = wanted_count == rows.count;
    size_t row_bytes = sizeof(uint64_t) + (is_whole ? 0 : dimension * sizeof(float));
    LDX_TRY(ldx_buffer_resize(ctx, scratch, wanted_count * row_bytes));
    uint64_t *ids = LDX_BUFFER_ITEMS(scratch, uint64_t);
    ldx_batch batch = {.ids = ids, .vectors = (float *)(ids + wanted_count)};
    size_t slot = 0;
    for (ldx_range run = {rows.first, 0}; ldx_rowset_next_run(wanted, ldx_range_end(rows), &run);) {
        uint64_t first = run.first - reader->rows.first;
        size_t start = first, before = batch.count;
        if (count == reader->rows.count) {
            for (size_t at = 0; at < run.count; at++)
                ids[before + at] = run.first + at;
            batch.count += run.count;
        } else {
            while (slot < count && offsets[slot] < first)
                slot++;
            for (start = slot; slot < count && offsets[slot] < first + run.count; slot++)
                ids[batch.count++] = reader->rows.first + offsets[slot];
        }
        if (is_whole)
            batch.vectors = vectors + start * dimension;
        else
            memcpy(batch.vectors + before * dimension, vectors + start * dimension,
                   (batch.count - before) * dimension * sizeof(float));
    }
    note_invalid(self, reader, rows);
    if (batch.count > 0)
        LDX_TRY(self->visit(ctx, self->payload, &batch, worker));
    return ldx_progress_advance(ctx, wanted_count);
}

static ldx_status walk_stretch(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    walk *self = payload;
    const ldx_scan *scan = &self->vectors->scan;
    uint64_t length = ldx_divide_up(self->span.count, self->stretches);
    ldx_range stretch = {self->span.first + item * length, length};
    stretch = ldx_range_overlap(stretch, self->span);
    ldx_block_reader reader = {.view = scan->view,
                               .column = scan->column,
                               .form = LDX_BLOCK_VECTORS,
                               .dimension = scan->dimension,
                               .call = self->call};
    ldx_buffer scratch = {0};
    ldx_status status = LDX_OK;
    for (uint64_t row = ldx_rowset_next(scan->rows, stretch.first);
         status == LDX_OK && row < ldx_range_end(stretch);
         row = ldx_rowset_next(scan->rows, ldx_range_end(reader.rows))) {
        status = ldx_block_seek(ctx, &reader, row, true);
        ldx_range rows = ldx_range_overlap(reader.rows, stretch);
        if (status == LDX_OK)
            status = reader.block ? visit_block(ctx, self, &reader, rows, &scratch, worker)
                                  : leave_to_scan(ctx, self, rows);
    }
    ldx_block_reader_release(&reader);
    ldx_buffer_release(&scratch);
    return status;
}

static ldx_status scan_table(ldx_context *ctx, ldx_scan *scan, size_t workers, ldx_batch_fn visit,
                             void *payload) {
    ldx_scan_init(scan);
    return scan->source.scan(ctx, &scan->source, workers, visit, payload);
}

static ldx_status scan_vectors(ldx_context *ctx, ldx_source *source, size_t workers,
                               ldx_batch_fn visit, void *payload) {
    ldx_vector_source *vectors = (ldx_vector_source *)source;
    ldx_scan *scan = &vectors->scan, rest = *scan;
    size_t row_bytes = scan->dimension * sizeof(float);
    if (!ldx_blocks_fit(ctx, vectors->among, row_bytes))
        return scan_table(ctx, scan, workers, visit, payload);
    uint64_t first = ldx_rowset_next(scan->rows, 0);
    walk self = {.vectors = vectors,
                 .call = ldx_call_serial(ctx, scan->view->session),
                 .span = {first, scan->rows->size - first},
                 .stretches = LDX_MIN(source->rows * row_bytes / LEAST_STRETCH_BYTES + 1,
                                      workers > 1 ? workers * STRETCHES_A_WORKER : 1),
                 .visit = visit,
                 .payload = payload};
    pthread_mutex_init(&self.lock, NULL);
    ldx_status status =
        ldx_parallel_within(ctx, LDX_MAX(workers, 1), self.stretches, walk_stretch, &self);
    pthread_mutex_destroy(&self.lock);
    scan->invalid = self.invalid;
    rest.rows = &self.unblocked;
    if (status == LDX_OK && self.unblocked.chunks) {
        status = ldx_rowset_intersect(ctx, &self.unblocked, scan->rows);
        if (status == LDX_OK)
            status = scan_table(ctx, &rest, workers, visit, payload);
        ldx_invalid_rows_merge(&scan->invalid, &rest.invalid);
    }
    ldx_rowset_release(&self.unblocked);
    return status;
}

void ldx_vector_source_init(ldx_vector_source *vectors, uint64_t rows) {
    vectors->source = (ldx_source){.rows = rows, .scan = scan_vectors};
}
