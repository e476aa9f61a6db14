/* Cuts a pipeline's pages to the size of a stream's batches. */
#include "engine/read/hit_stream.h"

#include "engine/read/rows.h"
#include "index/exact.h"

void ldx_hit_stream_init(ldx_hit_stream *stream, const ldx_searcher *searcher,
                         const ldx_stages *stages, size_t count) {
    *stream = (ldx_hit_stream){
        .searcher = *searcher,
        .pipeline = {.view = searcher->view, .stages = *stages, .ranker = &stream->ranker.ranker}};
    ldx_vector_ranker_init(&stream->ranker, &stream->searcher, stages, count);
}

ldx_status ldx_hit_stream_begin(ldx_context *ctx, ldx_hit_stream *stream, const float *queries,
                                size_t count, const uint64_t *own_rows) {
    ldx_pipeline_begin(ctx, &stream->pipeline, count, own_rows);
    return ldx_vector_ranker_set_queries(ctx, &stream->ranker, queries, count);
}

/* By insertion, since few hits have a rank that is not their distance. */
static void sort_by_distance(ldx_metric metric, ldx_page page) {
    for (size_t next = 1, at; next < page.count; next++) {
        ldx_hit hit = page.hits[next];
        float distance = ldx_published_distance(metric, hit.distance);
        for (at = next;
             at > 0 && ldx_published_distance(metric, page.hits[at - 1].distance) > distance; at--)
            page.hits[at] = page.hits[at - 1];
        page.hits[at] = hit;
    }
}

ldx_status ldx_hit_stream_take(ldx_context *ctx, ldx_hit_stream *stream, size_t most,
                               ldx_array *columns, ldx_buffer *positions, ldx_page *taken) {
    ldx_page *page = &stream->page;
    ldx_metric metric = stream->searcher.metric;
    if (page->count == 0) {
        LDX_TRY(ldx_pipeline_next(ctx, &stream->pipeline, page));
        sort_by_distance(metric, *page);
    }
    size_t count = LDX_MIN(page->count, most);
    *taken = (ldx_page){.query = page->query, .hits = page->hits, .count = count};
    if (count == 0)
        return LDX_OK;
    uint64_t *ids = ldx_rows_extend(ctx, &columns[0], count);
    float *distances = ldx_rows_extend(ctx, &columns[1], count);
    uint64_t *added = ldx_buffer_extend(ctx, positions, count * sizeof *added);
    if (!ids || !distances || !added)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < count; at++) {
        added[at] = page->hits[at].position;
        ids[at] = ldx_id_map_id(&stream->searcher.view->snapshot->row_ids, added[at]);
        distances[at] = ldx_published_distance(metric, page->hits[at].distance);
    }
    page->hits += count;
    page->count -= count;
    return LDX_OK;
}

void ldx_hit_stream_release(ldx_hit_stream *stream) {
    ldx_pipeline_release(&stream->pipeline);
    ldx_vector_ranker_release(&stream->ranker);
}
