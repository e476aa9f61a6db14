/* Chooses for each graph between walking it and scoring all the rows that may be returned. */
#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"
#include "index/graph/progress.h"
#include "index/graph/segment.h"
#include "index/stop_rule.h"

#include <string.h>

enum {
    LIKELY_GROWTH = 2, /* of a walk that stops itself, from its first width */
    /* Keeping a longer beam in order takes longer than a scan. */
    WIDEST_OWN_CHOICE = 8192,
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
    double recall;
    double passing; /* the share of its nodes that may be returned */
    size_t block_queries;
    node_list *matches;
    uint64_t widths;      /* of all queries */
    pthread_mutex_t lock; /* of those, and of the report */
} search;

static size_t first_width(const search *work, const ldx_top_k *best) {
    uint64_t effort = work->request->effort;
    return LDX_MIN(effort ? LDX_MAX(effort, best->k) : ldx_walk_first_width(best),
                   work->segment->file->count);
}

static size_t likely_width(const search *work, const ldx_top_k *best) {
    size_t width = first_width(work, best);
    return work->request->effort ? width : LDX_MAX(width, LIKELY_GROWTH * LDX_LEAST_EVIDENCE);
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

/* The places that a beam of that width is expected to take. */
static size_t beam_of(const search *work, size_t width) {
    return (size_t)((double)width / work->passing);
}

static bool is_walked(const search *work, size_t nodes, size_t width) {
    const ldx_vector_request *request = work->request;
    if (request->effort == 0 &&
        (request->recall >= 1 || width > LDX_MAX(WIDEST_OWN_CHOICE, 2 * work->best->k)))
        return false;
    return (double)nodes * work->passing > (double)beam_of(work, width) * ROWS_PER_BEAM_NODE;
}

static ldx_status check_width(ldx_context *ctx, const search *work, ldx_walker *walker,
                              ldx_top_k *best, size_t *width) {
    if (LDX_TRACES_STOPS) {
        LDX_TRY(ldx_walk_offer(ctx, walker, best));
        ldx_trace_hits(best, walker->met);
        best->count = 0;
    }
    return ldx_walk_next_width(ctx, walker, best, work->recall, width);
}

/* Leaves in `*width` the last that it tried. */
static ldx_status search_part(ldx_context *ctx, search *work, ldx_walker *walker,
                              const ldx_graph_part *part, ldx_top_k *best, size_t *width) {
    *width = first_width(work, best);
    bool walks = is_walked(work, part->count, likely_width(work, best));
    if (walks)
        LDX_TRY(ldx_walk_begin(ctx, walker, part));
    while (walks) {
        size_t spare = work->skips_rows ? beam_of(work, *width) * BEAM_SLACK + BEAM_ROOM : 0;
        LDX_TRY(ldx_walk_to(ctx, walker, *width, spare, &walks));
        if (walks && walker->may_widen)
            LDX_TRY(check_width(ctx, work, walker, best, width));
        if (walks && *width == walker->width)
            return ldx_walk_offer(ctx, walker, best);
        walks = walks && is_walked(work, LDX_TRACES_STOPS ? 4 * part->count : part->count, *width);
    }
    return scan_part(ctx, work, walker, part, best);
}

static ldx_status search_queries(ldx_context *ctx, search *work, ldx_walker *walker, size_t first,
                                 uint64_t *widths) {
    const ldx_graph_file *file = work->segment->file;
    LDX_TRY(ldx_walker_init(ctx, &work->nodes, work->filter, work->skips_rows,
                            work->request->effort == 0, walker));
    for (size_t query = first; query < LDX_MIN(first + work->block_queries, work->request->count);
         query++) {
        ldx_walker_set_query(walker, work->request->queries + query * file->shape.dimension);
        size_t widest = 0;
        for (size_t part = 0, width; part < file->part_count; part++) {
            LDX_TRY(search_part(ctx, work, walker, &file->parts[part], &work->best[query], &width));
            widest = LDX_MAX(widest, width);
        }
        *widths += widest;
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

static ldx_status search_block(ldx_context *ctx, void *payload, size_t block, size_t worker) {
    (void)worker;
    search *work = payload;
    ldx_walker walker = {0};
    uint64_t widths = 0;
    ldx_status status = search_queries(ctx, work, &walker, block * work->block_queries, &widths);
    pthread_mutex_lock(&work->lock);
    work->widths += widths;
    work->report->rows_scanned += walker.scored;
    work->report->rows_rescored += walker.rescored;
    pthread_mutex_unlock(&work->lock);
    ldx_walker_release(&walker);
    return status;
}

static ldx_status search_segment(ldx_context *ctx, search *work, const ldx_mapped_index *mapped) {
    const ldx_vector_request *request = work->request;
    ldx_nodes *nodes = &work->nodes;
    work->segment = (ldx_graph_segment *)mapped->index;
    ldx_nodes_init(work->segment->codec, work->segment->file, mapped->ids, nodes);
    size_t count = nodes->file->count;
    uint64_t passing = mapped->rows;
    work->filter = passing < mapped->ids->rows ? request->filter : NULL;
    work->passing = (double)LDX_MIN(passing, count) / (double)count;
    work->recall = ldx_recall_to_search_for(request->recall, mapped->index, work->best->k);
    size_t width = likely_width(work, work->best);
    bool walks = is_walked(work, count, width);
    if (walks || !work->report->strategy)
        work->report->strategy = walks          ? "walk the graph"
                                 : work->filter ? "score only the matching rows"
                                                : "score every row";
    LDX_TRY(ldx_nodes_prepare(
        ctx, mapped, &work->segment->usage,
        request->count * (walks ? beam_of(work, width) * ROWS_PER_BEAM_NODE : passing), nodes));
    work->skips_rows = work->filter || !nodes->places_all;
    work->widths = 0;
    LDX_TRY(ldx_parallel_for(ctx, ldx_divide_up(request->count, work->block_queries), search_block,
                             work));
    work->report->effort =
        LDX_MAX(work->report->effort, ldx_divide_up(work->widths, LDX_MAX(request->count, 1)));
    return LDX_OK;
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
    for (const ldx_mapped_index *segment = segments; segment < segments + count; segment++) {
        if (segment->rows == 0 || segment->index->entries == 0)
            continue;
        ldx_status status = search_segment(ctx, &work, segment);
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
