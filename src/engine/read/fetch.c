/* Takes rows from the cache up to the first that it lacks, and shares the rest among threads. */
#include "engine/read/fetch.h"

#include "base/memory.h"
#include "base/pool.h"
#include "engine/scan.h"

#include <stdlib.h>

/* More rows than this, and one in DENSE_SHARE of their span, are a scan, which fills no blocks. */
enum { LEAST_SCAN_ROWS = 1024, DENSE_SHARE = 32 };
enum { MOST_REMOTE_STRETCHES = 32, PAGE_BYTES = 1 << 20 };

static int compare_positions(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

size_t ldx_sort_positions(uint64_t *positions, size_t count) {
    if (count == 0)
        return 0;
    qsort(positions, count, sizeof *positions, compare_positions);
    size_t distinct = 1;
    for (size_t at = 1; at < count; at++)
        if (positions[at] != positions[distinct - 1])
            positions[distinct++] = positions[at];
    return distinct;
}

size_t ldx_first_at_least(const uint64_t *positions, size_t count, uint64_t position) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (positions[middle] < position)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

bool ldx_positions_are_dense(const uint64_t *positions, size_t count) {
    return positions[count - 1] - positions[0] < count * DENSE_SHARE;
}

/* Takes those of the positions that lie in the reader's rows, and moves `*at` past them. */
static ldx_status take(ldx_context *ctx, ldx_block_reader *reader, const uint64_t *positions,
                       size_t count, size_t *at, ldx_array *into) {
    size_t first = *at;
    *at += ldx_first_at_least(positions + first, count - first, ldx_range_end(reader->rows));
    if (!reader->block)
        return ldx_column_cursor_fetch(ctx, &reader->cursor, positions + first, *at - first, into);
    for (size_t end; first < *at; first = end) {
        for (end = first + 1; end < *at && positions[end] == positions[end - 1] + 1;)
            end++;
        LDX_TRY(ldx_array_append_rows(ctx, into, &reader->block->values,
                                      positions[first] - reader->rows.first, end - first));
    }
    return LDX_OK;
}

static ldx_status read_in_order(ldx_context *ctx, ldx_block_reader *reader, bool loads,
                                const uint64_t *positions, size_t count, ldx_array *into) {
    for (size_t at = 0; at < count;) {
        LDX_TRY(ldx_block_seek(ctx, reader, positions[at], loads));
        LDX_TRY(take(ctx, reader, positions, count, &at, into));
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

typedef struct stretch {
    const uint64_t *positions;
    size_t count;
    ldx_array values;
} stretch;

typedef struct fetching {
    const ldx_block_reader *model;
    const ldx_type *type;
    size_t count;
    stretch stretches[MOST_REMOTE_STRETCHES];
} fetching;

static ldx_status read_stretch(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    fetching *work = payload;
    stretch *own = &work->stretches[item];
    ldx_block_reader reader = {
        .view = work->model->view, .column = work->model->column, .call = work->model->call};
    ldx_status status = ldx_array_init(ctx, &own->values, work->type);
    if (status == LDX_OK)
        status = read_in_order(ctx, &reader, true, own->positions, own->count, &own->values);
    ldx_block_reader_release(&reader);
    return status;
}

/* Rows that may share a page stay together. */
static void cut_stretches(const uint64_t *positions, size_t count, size_t most, fetching *work) {
    const ldx_snapshot *snapshot = work->model->view->snapshot;
    /* Where a page is read in chunks, each chunk would wait for the one before. */
    bool parts_pages = snapshot->format->seeks_freely && ldx_store_is_remote(snapshot->store);
    uint64_t page_rows =
        parts_pages ? 0 : PAGE_BYTES / ldx_row_bytes(snapshot, work->model->column, 0);
    for (size_t first = 0, end; first < count; first = end) {
        end = first + ldx_divide_up(count - first, most - work->count);
        while (end < count && positions[end] - positions[end - 1] < page_rows &&
               ldx_snapshot_part_at(snapshot, positions[end]) ==
                   ldx_snapshot_part_at(snapshot, positions[end - 1]))
            end++;
        work->stretches[work->count++] =
            (stretch){.positions = positions + first, .count = end - first};
    }
}

static ldx_status read_at_once(ldx_context *ctx, ldx_block_reader *reader,
                               const uint64_t *positions, size_t count, ldx_array *into) {
    const ldx_store *store = reader->view->snapshot->store;
    size_t workers = LDX_MIN(ldx_scan_workers(ctx, 0, 0), MOST_REMOTE_STRETCHES);
    /* Each reader that waits for the network holds a page, packed and unpacked. */
    size_t waiting = ldx_store_is_remote(store)
                         ? ldx_transfer_reserve(ctx->runtime, MOST_REMOTE_STRETCHES - workers,
                                                (size_t)4 * PAGE_BYTES, 0)
                         : 0;
    fetching work = {.model = reader, .type = into->type};
    cut_stretches(positions, count, workers + waiting, &work);
    ldx_status status =
        work.count == 1
            ? read_in_order(ctx, reader, true, positions, count, into)
            : ldx_store_loop(store, ldx_parallel_for)(ctx, work.count, read_stretch, &work);
    for (stretch *each = work.stretches; each < work.stretches + work.count; each++) {
        if (status == LDX_OK && work.count > 1)
            status = ldx_array_append_rows(ctx, into, &each->values, 0, each->count);
        ldx_array_release(&each->values);
    }
    ldx_transfer_return(ctx->runtime, waiting * 4 * PAGE_BYTES);
    return status;
}

ldx_status ldx_fetch_values(ldx_context *ctx, ldx_block_reader *reader, const uint64_t *positions,
                            size_t count, ldx_array *into) {
    if (count > LEAST_SCAN_ROWS && ldx_positions_are_dense(positions, count))
        return read_in_order(ctx, reader, false, positions, count, into);
    for (size_t at = 0; at < count;) {
        LDX_TRY(ldx_block_seek(ctx, reader, positions[at], false));
        if (!reader->block)
            return read_at_once(ctx, reader, positions + at, count - at, into);
        LDX_TRY(take(ctx, reader, positions, count, &at, into));
    }
    return LDX_OK;
}
