/* Vector searches through a plugin, segments in parallel. The host applies the filter to whatever
 * comes back, and asks again with a wider reach for a query that is left short. */
#include "base/memory.h"
#include "base/pool.h"
#include "index/plugin/adapter.h"

#include <stdlib.h>
#include <string.h>

enum { WIDENING = 4, MAX_PLACES_PER_CALL = 1 << 20 };

typedef struct vector_search {
    const ldx_mapped_index *segments;
    const ldx_vector_request *request;
    ldx_buffer options_json;
    ldx_top_k *best;
    pthread_mutex_t best_lock;
} vector_search;

/* What one call of the plugin gave. */
typedef struct answer {
    uint64_t k;
    ldx_buffer ids, distances, counts;
} answer;

typedef struct segment_search {
    vector_search *search;
    const ldx_mapped_index *segment;
    ldx_plugin_index *loaded;
    bool can_filter;
    uint64_t *allowed; /* a bit for each id, once the plugin is to filter */
    answer first, retry;
    ldx_buffer hits;
} segment_search;

static bool passes(const ldx_vector_request *request, uint64_t position) {
    return position != LDX_NO_ROW &&
           (!request->filter || ldx_rowset_contains(request->filter, position));
}

static ldx_status mark_allowed(ldx_context *ctx, segment_search *state) {
    const ldx_id_map *ids = state->segment->ids;
    if (state->allowed || !state->can_filter)
        return LDX_OK;
    state->allowed = ldx_alloc_zeroed(ctx, ldx_id_map_limit(ids) / 64 + 1, sizeof(uint64_t));
    if (!state->allowed)
        return LDX_NO_MEMORY;
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(ids, &count);
    for (const ldx_id_run *run = runs; run < runs + count; run++)
        for (uint64_t row = 0, id = run->id; row < run->count; row++, id++)
            state->allowed[id / 64] |= (uint64_t)passes(state->search->request, run->position + row)
                                       << (id % 64);
    return LDX_OK;
}

static ldx_status ask(ldx_context *ctx, segment_search *state, ldx_range queries, uint64_t k,
                      uint64_t effort, answer *given) {
    ldx_plugin_index *loaded = state->loaded;
    given->k = k;
    LDX_TRY(ldx_buffer_resize(ctx, &given->ids, queries.count * k * sizeof(uint64_t)));
    LDX_TRY(ldx_buffer_resize(ctx, &given->distances, queries.count * k * sizeof(float)));
    LDX_TRY(ldx_buffer_resize(ctx, &given->counts, queries.count * sizeof(uint32_t)));
    memset(given->counts.data, 0, given->counts.size);
    ldx_plugin_call plugin_call;
    ldx_plugin_call_begin(ctx, &plugin_call, &loaded->fault);
    ldx_abi_vector_query query = {
        LDX_ABI_INIT(ldx_abi_vector_query),
        .queries = state->search->request->queries + queries.first * loaded->index.dimension,
        .count = queries.count,
        .dimension = loaded->index.dimension,
        .k = k,
        .effort = effort,
        .options_json = ldx_buffer_lend(&state->search->options_json),
        .allowed = state->allowed,
        .allowed_bits = state->allowed ? ldx_id_map_limit(state->segment->ids) : 0,
        .progress = &plugin_call.progress};
    ldx_abi_hits found = {LDX_ABI_INIT(ldx_abi_hits), LDX_BUFFER_ITEMS(&given->ids, uint64_t),
                          LDX_BUFFER_ITEMS(&given->distances, float),
                          LDX_BUFFER_ITEMS(&given->counts, uint32_t)};
    return ldx_plugin_call_end(
        &plugin_call,
        loaded->abi.vector.search(loaded->abi.vector.self, &query, &found, &plugin_call.error));
}

static int by_position(const void *a, const void *b) {
    uint64_t left = ((const ldx_hit *)a)->position, right = ((const ldx_hit *)b)->position;
    return (left > right) - (left < right);
}

/* Leaves in `state->hits` the rows of one query that pass the filter. */
static ldx_status collect(ldx_context *ctx, segment_search *state, const answer *given,
                          size_t query) {
    uint32_t count = LDX_BUFFER_ITEMS(&given->counts, uint32_t)[query];
    if (count > given->k)
        return ldx_fail(ctx, LDX_INTERNAL, "it counts %" PRIu32 " rows where k is %" PRIu64, count,
                        given->k);
    state->hits.size = 0;
    for (size_t at = query * given->k; at < query * given->k + count; at++) {
        ldx_hit hit = {.distance = LDX_BUFFER_ITEMS(&given->distances, float)[at]};
        if (state->loaded->index.metric == LDX_METRIC_DOT) /* a plugin gives 1 - dot */
            hit.distance -= 1;
        LDX_TRY(ldx_plugin_place_id(ctx, state->segment,
                                    LDX_BUFFER_ITEMS(&given->ids, uint64_t)[at], &hit.position));
        if (passes(state->search->request, hit.position))
            LDX_TRY(ldx_buffer_append(ctx, &state->hits, &hit, sizeof hit));
    }
    ldx_hit *hits = LDX_BUFFER_ITEMS(&state->hits, ldx_hit);
    size_t kept = LDX_BUFFER_COUNT(&state->hits, ldx_hit);
    if (kept > 1)
        qsort(hits, kept, sizeof *hits, by_position);
    for (size_t at = 1; at < kept; at++)
        if (hits[at].position == hits[at - 1].position)
            return ldx_fail(ctx, LDX_INTERNAL, "id %" PRIu64 " is returned twice for one query",
                            ldx_id_map_id(state->segment->ids, hits[at].position));
    return LDX_OK;
}

static ldx_status finish_query(ldx_context *ctx, segment_search *state, size_t query) {
    vector_search *search = state->search;
    uint64_t wanted = state->first.k, everything = ldx_plugin_id_limit(state->segment);
    for (uint64_t reach = LDX_MIN(wanted, everything - 1);
         LDX_BUFFER_COUNT(&state->hits, ldx_hit) < wanted && reach < everything;) {
        reach = LDX_MIN(LDX_MAX(reach, search->request->effort) * WIDENING, everything);
        LDX_TRY(mark_allowed(ctx, state));
        LDX_TRY(ask(ctx, state, (ldx_range){query, 1}, state->can_filter ? wanted : reach, reach,
                    &state->retry));
        LDX_TRY(collect(ctx, state, &state->retry, 0));
    }
    const ldx_hit *hits = LDX_BUFFER_ITEMS(&state->hits, ldx_hit);
    pthread_mutex_lock(&search->best_lock);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->hits, ldx_hit); at++)
        ldx_top_k_offer(&search->best[query], hits[at].position, hits[at].distance);
    pthread_mutex_unlock(&search->best_lock);
    return LDX_OK;
}

static ldx_status search_queries(ldx_context *ctx, segment_search *state) {
    const ldx_vector_request *request = state->search->request;
    const ldx_id_map *ids = state->segment->ids;
    uint64_t allowed = state->segment->rows;
    uint64_t k = LDX_MIN(state->search->best->k, allowed);
    if (k == 0)
        return LDX_OK;
    if (state->loaded->index.entries > ids->rows || allowed < ids->rows)
        LDX_TRY(mark_allowed(ctx, state));
    size_t step = ldx_divide_up(MAX_PLACES_PER_CALL, k);
    for (size_t first = 0; first < request->count; first += step) {
        ldx_range queries = {first, LDX_MIN(step, request->count - first)};
        LDX_TRY(ask(ctx, state, queries, k, request->effort, &state->first));
        for (size_t at = 0; at < queries.count; at++) {
            LDX_TRY(collect(ctx, state, &state->first, at));
            LDX_TRY(finish_query(ctx, state, first + at));
        }
    }
    return LDX_OK;
}

static void answer_release(answer *given) {
    ldx_buffer_release(&given->ids);
    ldx_buffer_release(&given->distances);
    ldx_buffer_release(&given->counts);
}

static ldx_status search_segment(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    vector_search *search = payload;
    ldx_index *index = search->segments[item].index;
    segment_search state = {search, &search->segments[item], (ldx_plugin_index *)index,
                            ldx_plugin_of(index->kind)->abi.vector.capabilities &
                                LDX_ABI_CAN_FILTER};
    ldx_status status = search_queries(ctx, &state);
    ldx_free(state.allowed);
    answer_release(&state.first);
    answer_release(&state.retry);
    ldx_buffer_release(&state.hits);
    return ldx_plugin_blame(ctx, index->kind, "search", status);
}

ldx_status ldx_plugin_search_vectors(ldx_context *ctx, const ldx_mapped_index *segments,
                                     size_t count, const ldx_vector_request *request,
                                     ldx_top_k *best, ldx_vector_report *report) {
    vector_search search = {segments, request, .best = best,
                            .best_lock = PTHREAD_MUTEX_INITIALIZER};
    report->strategy = "plugin";
    report->effort = request->effort;
    ldx_status status = ldx_plugin_put_options(ctx, request->options, &search.options_json);
    if (status == LDX_OK && request->count > 0)
        status = ldx_parallel_for(ctx, count, search_segment, &search);
    ldx_buffer_release(&search.options_json);
    return status;
}
