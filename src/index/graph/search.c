/* Chooses for each graph between walking it and scoring all the rows that may be returned. */
#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"
#include "index/graph/segment.h"
#include "index/graph/walk.h"

#include <string.h>

enum {
    DEFAULT_WIDTH = 100, /* as Paimon's readers take */
    /* A walk costs about as much as scanning this many rows for each node of its beam. */
    ROWS_PER_BEAM_NODE = 32,
    /* A beam that a filter makes this much longer than expected is given up for a scan. */
    BEAM_SLACK = 4,
    BEAM_ROOM = 1024,
    BLOCK_QUERIES = 64,
    LIST_BLOCK = 2048
};

/* The nodes that may be returned. */
typedef struct node_list {
    ldx_cached cached;
    ldx_buffer nodes; /* of uint32_t, rising */
} node_list;

typedef struct search {
    const ldx_vector_request *request;
    ldx_top_k *best;
    ldx_vector_report *report;
    /* Of the segment being searched. */
    ldx_graph_segment *segment;
    ldx_nodes nodes;
    const ldx_rowset *filter;
    bool skips_rows;
    size_t width;
    size_t beam; /* the nodes that a beam of that width is expected to hold */
    size_t block_queries;
    node_list *matches;
    pthread_mutex_t lock; /* of that, and of the report */
} search;

static size_t choose_width(search *work, double share) {
    const ldx_graph_segment *segment = work->segment;
    double k = (double)work->best->k, width = (double)work->request->effort;
    if (width == 0 && segment->is_calibrated) {
        width = ceil(ldx_curve_effort(&segment->curve, k, work->request->recall));
        work->report->recall_limit += share * ldx_curve_limit(&segment->curve, k);
    } else {
        width = width > 0 ? width : fmax(DEFAULT_WIDTH, 2 * k);
        work->report->calibrated = false;
    }
    size_t chosen = (size_t)fmin(fmax(width, k), (double)segment->file->count);
    work->report->effort = LDX_MAX(work->report->effort, chosen);
    return chosen;
}

static ldx_status find_matches(ldx_context *ctx, search *work, ldx_node_scratch *scratch,
                               ldx_buffer *matches) {
    ldx_nodes *nodes = &work->nodes;
    for (size_t first = 0; first < nodes->file->count; first += LIST_BLOCK) {
        uint64_t positions[LIST_BLOCK];
        uint32_t found[LIST_BLOCK];
        size_t count = LDX_MIN(nodes->file->count - first, LIST_BLOCK), kept = 0;
        LDX_TRY(ldx_nodes_fetch(ctx, nodes, LDX_NODE_POSITIONS, first, count, positions, scratch));
        for (size_t at = 0; at < count; at++) {
            found[kept] = (uint32_t)(first + at);
            kept += ldx_position_passes(work->filter, positions[at]);
        }
        LDX_TRY(ldx_buffer_append(ctx, matches, found, kept * sizeof *found));
    }
    return LDX_OK;
}

static void release_list(ldx_cached *cached) { ldx_buffer_release(&((node_list *)cached)->nodes); }

/* They are cached, since one filter often serves many calls. */
static ldx_status list_matches(ldx_context *ctx, search *work, ldx_node_scratch *scratch) {
    ldx_bytes key = LDX_CACHE_KEY(work->segment->base.cache.serial);
    work->matches = ldx_cache_find(work->request->scope, key);
    if (work->matches)
        return LDX_OK;
    node_list *made = ldx_cached_new(ctx, sizeof *made, key, release_list);
    ldx_status status = made ? find_matches(ctx, work, scratch, &made->nodes) : LDX_NO_MEMORY;
    if (status != LDX_OK) {
        ldx_cached_drop(made);
        return status;
    }
    made->cached.bytes += made->nodes.capacity;
    work->matches = ldx_cache_add(work->request->scope, made);
    return LDX_OK;
}

static size_t matches_below(const ldx_buffer *matches, uint32_t node) {
    size_t low = 0, high = LDX_BUFFER_COUNT(matches, uint32_t);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (LDX_BUFFER_ITEMS(matches, uint32_t)[middle] < node)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static ldx_status scan_part(ldx_context *ctx, search *work, ldx_walker *walker,
                            const ldx_graph_part *part, ldx_top_k *best) {
    if (!work->skips_rows)
        return ldx_walker_scan(ctx, walker, NULL, part->first, part->count, best);
    bool was_caller = ldx_lock_without_callbacks(ctx, &work->lock);
    ldx_status status = work->matches ? LDX_OK : list_matches(ctx, work, &walker->scratch);
    ldx_unlock_with_callbacks(ctx, &work->lock, was_caller);
    LDX_TRY(status);
    const ldx_buffer *matches = &work->matches->nodes;
    size_t first = matches_below(matches, part->first);
    size_t count = matches_below(matches, part->first + part->count) - first;
    return count == 0 ? LDX_OK
                      : ldx_walker_scan(ctx, walker, LDX_BUFFER_ITEMS(matches, uint32_t) + first, 0,
                                        count, best);
}

static bool is_walked(const search *work, size_t nodes) {
    double passing = (double)work->width / (double)work->beam;
    return (double)nodes * passing > (double)work->beam * ROWS_PER_BEAM_NODE;
}

static ldx_status search_part(ldx_context *ctx, search *work, ldx_walker *walker,
                              const ldx_graph_part *part, ldx_top_k *best) {
    if (!is_walked(work, part->count))
        return scan_part(ctx, work, walker, part, best);
    LDX_TRY(ldx_walk_begin(ctx, walker, part, work->width, LDX_NO_NODE));
    while (ldx_walk_goes_on(walker))
        LDX_TRY(ldx_walk_step(ctx, walker));
    bool is_complete = walker->matches == work->width && walker->size < walker->capacity;
    return is_complete ? ldx_walk_offer(ctx, walker, best)
                       : scan_part(ctx, work, walker, part, best);
}

static ldx_status search_queries(ldx_context *ctx, search *work, ldx_walker *walker, size_t first) {
    const ldx_graph_file *file = work->segment->file;
    size_t capacity = is_walked(work, file->count) ? work->beam * BEAM_SLACK + BEAM_ROOM : 0;
    LDX_TRY(ldx_walker_init(ctx, &work->nodes, work->filter, work->skips_rows,
                            work->skips_rows ? capacity : LDX_MIN(capacity, work->width + 1),
                            walker));
    for (size_t query = first; query < LDX_MIN(first + work->block_queries, work->request->count);
         query++) {
        ldx_walker_set_query(walker, work->request->queries + query * file->shape.dimension);
        for (size_t part = 0; part < file->part_count; part++)
            LDX_TRY(search_part(ctx, work, walker, &file->parts[part], &work->best[query]));
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

static ldx_status search_block(ldx_context *ctx, void *payload, size_t block, size_t worker) {
    (void)worker;
    search *work = payload;
    ldx_walker walker = {0};
    ldx_status status = search_queries(ctx, work, &walker, block * work->block_queries);
    pthread_mutex_lock(&work->lock);
    work->report->rows_scanned += walker.scored;
    work->report->rows_rescored += walker.rescored;
    pthread_mutex_unlock(&work->lock);
    ldx_walker_release(&walker);
    return status;
}

static ldx_status search_segment(ldx_context *ctx, search *work, const ldx_mapped_index *mapped,
                                 double share) {
    const ldx_vector_request *request = work->request;
    ldx_nodes *nodes = &work->nodes;
    work->segment = (ldx_graph_segment *)mapped->index;
    ldx_nodes_init(work->segment->codec, work->segment->file, mapped->ids, nodes);
    size_t count = nodes->file->count;
    uint64_t passing = mapped->rows;
    work->filter = passing < mapped->ids->rows ? request->filter : NULL;
    work->width = choose_width(work, share);
    work->beam = work->width * count / LDX_MIN(passing, count);
    bool walks = is_walked(work, count);
    if (walks || !work->report->strategy)
        work->report->strategy = walks          ? "walk the graph"
                                 : work->filter ? "score only the matching rows"
                                                : "score every row";
    LDX_TRY(ldx_nodes_prepare(ctx, mapped, &work->segment->usage,
                              request->count * (walks ? work->beam * ROWS_PER_BEAM_NODE : passing),
                              nodes));
    work->skips_rows = work->filter || !nodes->places_all;
    return ldx_parallel_for(ctx, ldx_divide_up(request->count, work->block_queries), search_block,
                            work);
}

static uint64_t wanted_entries(const ldx_mapped_index *segment) {
    return segment->rows > 0 ? segment->index->entries : 0;
}

ldx_status ldx_graph_search(ldx_context *ctx, const ldx_mapped_index *segments, size_t count,
                            const ldx_vector_request *request, ldx_top_k *best,
                            ldx_vector_report *report) {
    size_t each = ldx_divide_up(LDX_MAX(request->count, 1), ldx_thread_count(ctx));
    search work = {.request = request,
                   .best = best,
                   .report = report,
                   .block_queries = LDX_MIN(each, BLOCK_QUERIES),
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    double entries = 0;
    for (size_t at = 0; at < count; at++)
        entries += (double)wanted_entries(&segments[at]);
    report->calibrated = entries > 0;
    for (const ldx_mapped_index *segment = segments; segment < segments + count; segment++) {
        if (wanted_entries(segment) == 0)
            continue;
        ldx_status status =
            search_segment(ctx, &work, segment, (double)wanted_entries(segment) / entries);
        ldx_nodes_release(&work.nodes);
        ldx_cached_drop(work.matches);
        work.matches = NULL;
        LDX_TRY(status);
    }
    return LDX_OK;
}

ldx_status ldx_graph_warm(ldx_context *ctx, const ldx_mapped_index *segments, size_t count) {
    for (const ldx_mapped_index *mapped = segments; mapped < segments + count; mapped++) {
        ldx_graph_segment *segment = (ldx_graph_segment *)mapped->index;
        if (segment->base.entries == 0)
            continue;
        ldx_nodes nodes;
        ldx_nodes_init(segment->codec, segment->file, mapped->ids, &nodes);
        ldx_status status =
            ldx_nodes_prepare(ctx, mapped, &segment->usage, segment->base.entries + 1, &nodes);
        ldx_nodes_release(&nodes);
        LDX_TRY(status);
    }
    return LDX_OK;
}
