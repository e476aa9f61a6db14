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

typedef struct search {
    const ldx_vector_request *request;
    ldx_top_k *best;
    ldx_vector_report *report;
    /* Of the segment being searched. */
    ldx_graph_segment *segment;
    const ldx_rowset *filter;
    bool skips_rows;
    size_t width;
    size_t beam; /* the nodes that a beam of that width is expected to hold */
    size_t block_queries;
    bool is_listed;
    ldx_buffer matches; /* of uint32_t, rising */
    pthread_mutex_t lock;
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

static ldx_status find_matches(ldx_context *ctx, search *work, ldx_node_scratch *scratch) {
    ldx_nodes *nodes = &work->segment->nodes;
    for (size_t first = 0; first < nodes->file->count; first += LIST_BLOCK) {
        uint64_t positions[LIST_BLOCK];
        uint32_t found[LIST_BLOCK];
        size_t count = LDX_MIN(nodes->file->count - first, LIST_BLOCK), kept = 0;
        LDX_TRY(ldx_nodes_fetch(ctx, nodes, LDX_NODE_POSITIONS, first, count, positions, scratch));
        for (size_t at = 0; at < count; at++) {
            found[kept] = (uint32_t)(first + at);
            kept += ldx_position_passes(work->filter, positions[at]);
        }
        LDX_TRY(ldx_buffer_append(ctx, &work->matches, found, kept * sizeof *found));
    }
    return LDX_OK;
}

/* The segment remembers the last list, since one filter often serves many calls. */
static ldx_status list_matches(ldx_context *ctx, search *work, ldx_node_scratch *scratch) {
    ldx_graph_segment *segment = work->segment;
    uint64_t serial = work->filter ? work->request->filter->serial : 0;
    ldx_buffer *kept = &segment->matches;
    work->matches.size = 0;
    if (kept->size > 0 && segment->matches_serial == serial)
        return ldx_buffer_append(ctx, &work->matches, kept->data, kept->size);
    LDX_TRY(find_matches(ctx, work, scratch));
    kept->size = 0;
    segment->matches_serial = serial;
    return ldx_buffer_append(ctx, kept, work->matches.data, work->matches.size);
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
    pthread_mutex_lock(&work->segment->matches_lock);
    ldx_status status = work->is_listed ? LDX_OK : list_matches(ctx, work, &walker->scratch);
    work->is_listed = status == LDX_OK;
    pthread_mutex_unlock(&work->segment->matches_lock);
    LDX_TRY(status);
    size_t first = matches_below(&work->matches, part->first);
    size_t count = matches_below(&work->matches, part->first + part->count) - first;
    return count == 0
               ? LDX_OK
               : ldx_walker_scan(ctx, walker, LDX_BUFFER_ITEMS(&work->matches, uint32_t) + first, 0,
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
    LDX_TRY(ldx_walker_init(ctx, &work->segment->nodes, work->filter, work->skips_rows,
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

static ldx_status search_segment(ldx_context *ctx, search *work, double share) {
    const ldx_vector_request *request = work->request;
    ldx_nodes *nodes = &work->segment->nodes;
    size_t count = nodes->file->count;
    uint64_t passing =
        work->filter ? ldx_id_map_count_in(nodes->ids, work->filter) : nodes->ids->rows;
    work->width = choose_width(work, share);
    if (passing == 0)
        return LDX_OK;
    work->beam = work->width * count / LDX_MIN(passing, count);
    bool walks = is_walked(work, count);
    if (walks || !work->report->strategy)
        work->report->strategy = walks          ? "walk the graph"
                                 : work->filter ? "score only the matching rows"
                                                : "score every row";
    LDX_TRY(ldx_nodes_prepare(
        ctx, nodes, request->count * (walks ? work->beam * ROWS_PER_BEAM_NODE : passing)));
    work->skips_rows = work->filter || !nodes->places_all;
    work->is_listed = false;
    return ldx_parallel_for(ctx, ldx_divide_up(request->count, work->block_queries), search_block,
                            work);
}

ldx_status ldx_graph_search(ldx_context *ctx, ldx_index *const *indexes, size_t count,
                            const ldx_vector_request *request, ldx_top_k *best,
                            ldx_vector_report *report) {
    size_t each = ldx_divide_up(LDX_MAX(request->count, 1), ldx_thread_count(ctx));
    search work = {request,
                   best,
                   report,
                   .filter = request->filter ? request->filter->rows : NULL,
                   .block_queries = LDX_MIN(each, BLOCK_QUERIES),
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    double entries = 0;
    for (size_t at = 0; at < count; at++)
        entries += (double)indexes[at]->entries;
    report->calibrated = entries > 0;
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < count; at++) {
        work.segment = (ldx_graph_segment *)indexes[at];
        if (indexes[at]->entries > 0)
            status = search_segment(ctx, &work, (double)indexes[at]->entries / entries);
    }
    ldx_buffer_release(&work.matches);
    return status;
}
