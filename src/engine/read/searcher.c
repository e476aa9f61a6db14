/* Runs a search: the segments, refinement from the table, the uncovered rows, and last a filter
 * that was deferred. */
#include "engine/read/searcher.h"

#include "base/memory.h"
#include "engine/read/index_use.h"
#include "engine/read/near_order.h"
#include "engine/read/rescore.h"
#include "index/exact.h"
#include "simd/kernels.h"

#include <string.h>

/* Fewer queries have few lists in common, and fewer rows stay in the processor's cache anyway. */
enum { ORDERED_FROM_QUERIES = 1 << 13, ORDERED_FROM_ROWS = 1 << 15 };

ldx_status ldx_searcher_reset_hits(ldx_context *ctx, const ldx_searcher *searcher, size_t count,
                                   uint64_t k, ldx_hits *hits) {
    LDX_TRY(ldx_hits_reset(ctx, hits, count, k));
    for (size_t query = 0; !searcher->scope->column->ids_ascend && query < count; query++)
        hits->best[query].row_ids = &searcher->view->snapshot->row_ids;
    return LDX_OK;
}

ldx_status ldx_searcher_check_queries(ldx_context *ctx, const ldx_searcher *searcher,
                                      const float *queries, size_t count, size_t dimension) {
    const ldx_vector_column *column = searcher->scope->column;
    if (count == 0)
        return LDX_OK;
    if (!queries)
        return ldx_fail(ctx, LDX_INVALID, "there is no query: give vectors or like_row");
    if (dimension != column->dimension && column->dimension > 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "the query has length %zu, but the vectors of column '%s' have length %zu",
                        dimension, searcher->view->snapshot->columns[column->column].name,
                        column->dimension);
    if (count > INT32_MAX)
        return ldx_fail(ctx, LDX_INVALID, "%zu queries are too many for one call", count);
    for (size_t at = 0; searcher->metric == LDX_METRIC_HAMMING && at < count * dimension; at++)
        if (!(queries[at] >= INT8_MIN && queries[at] <= UINT8_MAX) ||
            queries[at] != floorf(queries[at]))
            return ldx_fail(ctx, LDX_INVALID,
                            "element %zu of query %zu is %g, but under hamming each is a byte of "
                            "packed bits, a whole number from -128 to 255",
                            at % dimension, at / dimension, queries[at]);
    if (ldx_kernels()->all_finite(queries, count * dimension))
        return LDX_OK;
    size_t at = 0;
    while (isfinite(queries[at]))
        at++;
    return ldx_fail(ctx, LDX_INVALID, "element %zu of query %zu is %s; a query must be finite",
                    at % dimension, at / dimension, isnan(queries[at]) ? "NaN" : "infinite");
}

static uint64_t effort_for(const ldx_searcher *self, const ldx_kind *kind) {
    const char *leading = ldx_leading_segment(self->scope->column)->kind->vector->effort_option;
    bool is_same =
        leading && kind->vector->effort_option && strcmp(leading, kind->vector->effort_option) == 0;
    return is_same ? self->effort : 0;
}

static ldx_status search_groups(ldx_context *ctx, ldx_searcher *searcher, const float *queries,
                                ldx_hits *hits) {
    const ldx_buffer *groups = &searcher->scope->groups;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(groups, ldx_segment_group); at++) {
        const ldx_segment_group *group = LDX_BUFFER_ITEMS(groups, ldx_segment_group) + at;
        const ldx_kind *kind = group->first->kind;
        /* A kind may also look in the segments that have no qualifying row. */
        bool is_whole = group->qualify == group->rows &&
                        group->searched == LDX_BUFFER_COUNT(&group->segments, ldx_mapped_index);
        ldx_vector_request request = {.queries = queries,
                                      .count = hits->count,
                                      .filter = is_whole ? NULL : searcher->scope->rows,
                                      .scope = &searcher->scope->cache,
                                      .effort = effort_for(searcher, kind),
                                      .recall = searcher->recall,
                                      .options = &searcher->kind_options};
        ldx_vector_report report = {0};
        ldx_status status = kind->vector->search(
            ctx, LDX_BUFFER_ITEMS(&group->segments, ldx_mapped_index),
            LDX_BUFFER_COUNT(&group->segments, ldx_mapped_index), &request, hits->best, &report);
        LDX_TRY(ldx_failed_in_index(ctx, status, searcher->view, group->first));
        if (at == 0)
            searcher->report = report;
    }
    return LDX_OK;
}

ldx_status ldx_searcher_search_segments(ldx_context *ctx, ldx_searcher *searcher,
                                        const float *queries, ldx_hits *hits) {
    size_t count = hits->count, dimension = searcher->scope->column->dimension;
    if (count < ORDERED_FROM_QUERIES || searcher->scope->indexed_count < ORDERED_FROM_ROWS)
        return search_groups(ctx, searcher, queries, hits);
    size_t vector_bytes = dimension * sizeof(float);
    ldx_hits ordered = {
        .count = count,
        .best = ldx_alloc(ctx, count, sizeof(ldx_top_k) + vector_bytes + sizeof(uint32_t))};
    if (!ordered.best)
        return LDX_NO_MEMORY;
    float *vectors = (float *)(ordered.best + count);
    uint32_t *order = (uint32_t *)(vectors + count * dimension);
    ldx_status status = ldx_near_order(ctx, searcher->metric, queries, count, dimension, order);
    for (size_t at = 0; status == LDX_OK && at < count; at++) {
        ordered.best[at] = hits->best[order[at]];
        memcpy(vectors + at * dimension, queries + order[at] * dimension, vector_bytes);
    }
    if (status == LDX_OK)
        status = search_groups(ctx, searcher, vectors, &ordered);
    for (size_t at = 0; status == LDX_OK && at < count; at++)
        hits->best[order[at]] = ordered.best[at];
    ldx_hits_release(&ordered);
    return status;
}

ldx_vector_source ldx_searcher_vectors(const ldx_searcher *searcher, const ldx_rowset *rows,
                                       uint64_t count, uint64_t among) {
    const ldx_vector_column *column = searcher->scope->column;
    ldx_vector_source vectors = {.scan = {.view = searcher->view,
                                          .column = column->column,
                                          .dimension = column->dimension,
                                          .rows = rows},
                                 .among = among};
    ldx_vector_source_init(&vectors, count);
    return vectors;
}

ldx_status ldx_searcher_scan_rest(ldx_context *ctx, const ldx_searcher *searcher,
                                  const float *queries, ldx_hits *hits) {
    const ldx_search_scope *scope = searcher->scope;
    const ldx_vector_column *column = scope->column;
    if (scope->rest_count == 0)
        return LDX_OK;
    ldx_vector_source vectors =
        ldx_searcher_vectors(searcher, &scope->rest, scope->rest_count, column->uncovered_count);
    ldx_progress_stage(ctx, "scanning", scope->rest_count);
    LDX_TRY(ldx_exact_search(ctx, searcher->metric, queries, hits->count, column->dimension,
                             &vectors.source, hits->best));
    return ldx_invalid_rows_warn(ctx, &vectors.scan.invalid, searcher->view->snapshot,
                                 column->column);
}

ldx_status ldx_searcher_run(ldx_context *ctx, ldx_searcher *searcher, const float *queries,
                            size_t count, uint64_t k, ldx_hits *hits) {
    k = LDX_MIN(k, ldx_searcher_rows(searcher));
    if (k > UINT32_MAX)
        return ldx_fail(ctx, LDX_INVALID, "a search returns at most %u rows a query", UINT32_MAX);
    LDX_TRY(ldx_searcher_reset_hits(ctx, searcher, count, k, hits));
    if (k == 0 || count == 0)
        return LDX_OK;
    LDX_TRY(ldx_searcher_refine(searcher) > 0
                ? ldx_search_and_rescore(ctx, searcher, queries, hits)
                : ldx_searcher_search_segments(ctx, searcher, queries, hits));
    LDX_TRY(ldx_searcher_scan_rest(ctx, searcher, queries, hits));
    ldx_hits_sort(hits);
    return LDX_OK;
}
