/* ldx_warm: a column's indexes, then its values, as far as the cache has room. */
#include "engine/read/warm.h"
#include "engine/indexes.h"

#include "base/memory.h"
#include "base/pool.h"
#include "engine/read/blocks.h"
#include "engine/read/index_use.h"
#include "engine/read/searcher.h"
#include "engine/read/text_scope.h"
#include "engine/table.h"

/* Left free, so that warming evicts nothing. */
enum { SPARE_BYTES = 8 << 20 };

ldx_status ldx_search_once(ldx_context *ctx, ldx_view *view, size_t column) {
    if (view->snapshot->columns[column].type.id == LDX_TYPE_STRING)
        return ldx_prepare_text_column(ctx, view, column);
    ldx_searcher searcher = {0};
    ldx_hits hits = {0};
    float *query = NULL;
    ldx_status status =
        ldx_searcher_init(ctx, &searcher, view, view->snapshot->columns[column].name, NULL, 0);
    size_t dimension = status == LDX_OK ? searcher.scope->column->dimension : 0;
    if (dimension == 0 ||
        !ldx_blocks_fit(ctx, searcher.scope->rest_count, dimension * sizeof(float)))
        goto done;
    query = ldx_alloc(ctx, dimension, sizeof *query);
    for (size_t at = 0; query && at < dimension; at++)
        query[at] = 1;
    searcher.effort = 1;
    status = query ? ldx_searcher_run(ctx, &searcher, query, 1, 1, &hits) : LDX_NO_MEMORY;
done:
    ldx_free(query);
    ldx_hits_release(&hits);
    ldx_searcher_release(&searcher);
    return status;
}

static ldx_status warm_kind(ldx_context *ctx, ldx_view *view, const ldx_kind *kind,
                            ldx_placed_segment *segments, size_t count) {
    ldx_buffer usable = {0};
    const ldx_placed_segment *first = NULL;
    ldx_status status = LDX_OK;
    for (ldx_placed_segment *placed = segments; status == LDX_OK && placed < segments + count;
         placed++) {
        ldx_mapped_index mapped = {0};
        if (placed->kind == kind && placed->ids.rows > 0)
            status = ldx_use_index(ctx, view, placed, &mapped);
        if (status == LDX_OK && mapped.index) {
            first = first ? first : placed;
            status = ldx_buffer_append(ctx, &usable, &mapped, sizeof mapped);
        }
    }
    if (status == LDX_OK && first && kind->text)
        status = ldx_prepare_text_column(ctx, view, first->column);
    if (status == LDX_OK && first && kind->warm)
        status = ldx_failed_in_index(ctx,
                                     kind->warm(ctx, LDX_BUFFER_ITEMS(&usable, ldx_mapped_index),
                                                LDX_BUFFER_COUNT(&usable, ldx_mapped_index)),
                                     view, first);
    ldx_buffer_release(&usable);
    return status;
}

typedef struct loading {
    ldx_view *view;
    size_t column, stretches;
} loading;

static ldx_status load_stretch(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const loading *work = payload;
    uint64_t rows = work->view->snapshot->rows, length = ldx_divide_up(rows, work->stretches);
    ldx_block_reader reader = {
        .view = work->view, .column = work->column, .call = LDX_WARMING_CALL};
    ldx_status status = LDX_OK;
    for (uint64_t row = item * length, end = LDX_MIN(row + length, rows);
         status == LDX_OK && row < end && ldx_cache_room(ctx) > SPARE_BYTES;
         row = ldx_range_end(reader.rows)) {
        status = ldx_block_seek(ctx, &reader, row, true);
        if (status == LDX_OK)
            status = ldx_progress_advance(ctx, LDX_MIN(ldx_range_end(reader.rows), end) - row);
    }
    ldx_block_reader_release(&reader);
    return status;
}

static ldx_status warm(ldx_context *ctx, ldx_table *table, ldx_view *view,
                       const ldx_options *options, void *payload, json_t *report) {
    (void)table, (void)options;
    ctx->call->uses_disk_cache = true;
    size_t count, column = payload ? ldx_snapshot_path_of(view->snapshot, payload) : LDX_NO_COLUMN;
    ldx_placed_segment *segments;
    if (column == LDX_NO_COLUMN)
        LDX_TRY(ldx_view_find_column(ctx, view, payload, &column));
    ctx->call->serial = LDX_WARMING_CALL;
    LDX_TRY(ldx_view_segments(ctx, view, column, &segments, &count));
    ldx_progress_stage(ctx, "reading the index", 0);
    const ldx_kind *kind;
    for (size_t at = 0; (kind = ldx_registry_at(&view->session->kinds, at)); at++)
        LDX_TRY(warm_kind(ctx, view, kind, segments, count));
    const char *metric;
    LDX_TRY(ldx_view_metric(ctx, view, column, &metric));
    if (metric || ldx_type_is_vector(&view->snapshot->columns[column].type)) {
        LDX_TRY(ldx_search_once(ctx, view, column));
    } else {
        loading work = {.view = view, .column = column, .stretches = ldx_scan_workers(ctx, 0, 0)};
        ldx_progress_stage(ctx, "reading values", view->snapshot->rows);
        LDX_TRY(ldx_parallel_for(ctx, work.stretches, load_stretch, &work));
    }
    return ldx_json_set(ctx, report, "has_room", json_boolean(ldx_cache_room(ctx) > SPARE_BYTES));
}

ldx_status ldx_warm(ldx_table *table, const char *column, const ldx_options *options,
                    ldx_result **result, ldx_error *error) {
    return ldx_table_call(table, options, NULL, warm, (void *)column, result, error);
}
