#include "index/ivf/walk.h"

#include "base/call.h"
#include "base/memory.h"
#include "index/ivf/warm.h"
#include "simd/prefetch.h"

#include <string.h>

enum {
    LISTS_BETWEEN_POLLS = 64,
    ROUTE_GROWTH = 3,
    FIRST_ROUTE_LISTS = 192,
    LISTS_FOR_A_FIRST_ONE = 64,
    MOST_FIRST_LISTS = 8,
    /* With fewer visits than one for so many lists, too few queries share one. */
    SHARED_FROM_ONE_IN = 8,
    READ_AHEAD_GROWTH = 3,
    /* Queries on large tables need hardly more lists than on small ones. */
    MOST_FIRST_READ = 128
};

typedef struct walker {
    const ldx_walk_plan *plan;
    size_t lists;
    ldx_scanner scanner;
    ldx_routing routing;
    ldx_query_state *states;
    uint32_t *active;
    size_t active_count;
    size_t *read_ahead; /* how many of each query's lists have been asked of a remote store */
    ldx_buffer storage; /* of the states' queries and sightings */
    ldx_buffer visits;
} walker;

static size_t list_count(const ldx_walk_plan *plan) {
    return plan->group->model->model.shape.lists;
}

static size_t first_route_lists(const ldx_walk_plan *plan) {
    return LDX_MIN(plan->lists ? plan->lists : FIRST_ROUTE_LISTS, list_count(plan));
}

static size_t state_bytes(const ldx_walk_plan *plan, size_t k) {
    return ldx_ivf_query_bytes(&plan->group->model->coder) + ldx_sightings_bytes(k);
}

/* A list on a route has its number and score, and is named once more in its round. */
static size_t route_bytes(const ldx_walk_plan *plan, size_t lists) {
    return plan->takes_all ? 0 : 3 * lists * sizeof(uint32_t);
}

size_t ldx_walk_query_bytes(const ldx_walk_plan *plan, size_t k) {
    return sizeof(ldx_query_state) + state_bytes(plan, k) +
           route_bytes(plan, first_route_lists(plan));
}

size_t ldx_walk_most_query_bytes(const ldx_walk_plan *plan, size_t k) {
    return ldx_walk_query_bytes(plan, k) + route_bytes(plan, 2 * list_count(plan));
}

static bool is_remote(const walker *work) {
    return ldx_store_reads_wait(work->scanner.ctx, work->plan->group->store);
}

/* The end of the lists to read before a round. Each wait for a remote store is long, so it is asked
 * for those of the likely next rounds too. */
static size_t end_of_reading(const walker *work, size_t query) {
    size_t end = work->states[query].end, likely = work->plan->lists;
    if (!is_remote(work))
        return LDX_MAX(end, likely);
    if (end <= work->read_ahead[query])
        return work->read_ahead[query];
    if (likely == 0)
        likely = LDX_MAX(LDX_MIN(2 * (size_t)sqrt((double)work->lists), MOST_FIRST_READ),
                         READ_AHEAD_GROWTH * end);
    return LDX_MIN(LDX_MAX(end, likely), work->lists);
}

/* A route has one list more than its round takes, since a query decides by the next one. */
static bool needs_longer_route(const walker *work, const ldx_query_state *state) {
    return state->route.count < LDX_MIN(state->end + !work->plan->lists, work->lists);
}

/* A route's length goes by its query alone, as a longer one may be chosen from more groups. */
static ldx_status extend_routes(ldx_context *ctx, walker *work) {
    ldx_route *routes[LDX_ROUTED_AT_ONCE];
    size_t counts[LDX_ROUTED_AT_ONCE], waiting = 0;
    for (size_t at = 0; at < work->active_count; at++) {
        ldx_query_state *state = &work->states[work->active[at]];
        size_t count = state->route.count;
        if (needs_longer_route(work, state)) {
            counts[waiting] = count ? LDX_MIN(ROUTE_GROWTH * state->end, work->lists)
                                    : first_route_lists(work->plan);
            routes[waiting++] = &state->route;
        }
        if (waiting == LDX_ROUTED_AT_ONCE || (waiting > 0 && at + 1 == work->active_count)) {
            LDX_TRY(ldx_routes_extend(ctx, &work->routing, routes, counts, waiting));
            waiting = 0;
        }
    }
    return LDX_OK;
}

static void expect_round(walker *work, ldx_query_state *state) {
    ldx_route_take(&work->routing, &state->route, state->end);
    for (size_t at = state->first; at < state->end; at++)
        for (size_t part = 0; part < work->plan->group->part_count; part++)
            ldx_list_source_expect(work->scanner.ctx, &work->plan->sources[part],
                                   state->route.lists[at]);
}

static ldx_status read_ahead(ldx_context *ctx, walker *work) {
    const ldx_walk_plan *plan = work->plan;
    if (!ldx_ivf_is_cold(plan->group, plan->sources))
        return LDX_OK;
    if (!is_remote(work)) {
        if (work->active_count > 1)
            return LDX_OK;
        expect_round(work, &work->states[*work->active]);
        if (ldx_thread_count(ctx) == 1)
            return LDX_OK;
    }
    work->visits.size = 0;
    for (const uint32_t *query = work->active; query < work->active + work->active_count; query++) {
        const ldx_route *route = &work->states[*query].route;
        size_t end = LDX_MIN(end_of_reading(work, *query), route->count);
        if (end <= work->read_ahead[*query])
            continue;
        work->read_ahead[*query] = end;
        size_t first = work->states[*query].first;
        uint32_t *lists = ldx_buffer_extend(ctx, &work->visits, (end - first) * sizeof *lists);
        if (!lists)
            return LDX_NO_MEMORY;
        memcpy(lists, route->lists + first, (route->taken - first) * sizeof *lists);
        ldx_route_peek(&work->routing, route, end, lists + (route->taken - first));
    }
    size_t count = LDX_BUFFER_COUNT(&work->visits, uint32_t);
    return count == 0 ? LDX_OK
                      : ldx_ivf_read_ahead(ctx, plan->group, plan->sources,
                                           LDX_BUFFER_ITEMS(&work->visits, uint32_t), count);
}

static ldx_status visit(ldx_context *ctx, walker *work, size_t list, const uint32_t *chosen,
                        size_t count) {
    if (list % LISTS_BETWEEN_POLLS == 0 && count > 1)
        LDX_TRY(ldx_poll(ctx));
    return ldx_scanner_visit(ctx, &work->scanner, list, work->states, chosen, count);
}

static void prefetch(const walker *work, size_t list) {
    for (size_t part = 0; !work->plan->has_matches && part < work->plan->group->part_count; part++)
        ldx_list_source_prefetch(&work->plan->sources[part], list);
}

static ldx_status visit_one_by_one(ldx_context *ctx, walker *work) {
    for (const uint32_t *query = work->active; query < work->active + work->active_count; query++) {
        const ldx_query_state *state = &work->states[*query];
        prefetch(work, state->route.lists[state->first]);
        for (size_t at = state->first; at < state->end; at++) {
            if (at + 1 < state->end)
                prefetch(work, state->route.lists[at + 1]);
            LDX_TRY(visit(ctx, work, state->route.lists[at], query, 1));
        }
    }
    return LDX_OK;
}

static ldx_status visit_list_by_list(ldx_context *ctx, walker *work, size_t visits) {
    const uint32_t *last = work->active + work->active_count;
    size_t lists = work->lists;
    LDX_TRY(ldx_buffer_resize(ctx, &work->visits, visits * sizeof(uint32_t)));
    uint32_t *visitors = LDX_BUFFER_ITEMS(&work->visits, uint32_t);
    uint32_t *starts = memset(work->routing.places, 0, (lists + 2) * sizeof *starts);
    for (const uint32_t *query = work->active; query < last; query++)
        for (size_t at = work->states[*query].first; at < work->states[*query].end; at++)
            starts[work->states[*query].route.lists[at] + 2]++;
    for (size_t list = 0; list < lists; list++)
        starts[list + 2] += starts[list + 1];
    for (const uint32_t *query = work->active; query < last; query++)
        for (size_t at = work->states[*query].first; at < work->states[*query].end; at++)
            visitors[starts[work->states[*query].route.lists[at] + 1]++] = *query;
    for (size_t list = 0, next; list < lists; list = next) {
        for (next = list + 1; next < lists && starts[next + 1] == starts[next];)
            next++;
        if (next < lists)
            prefetch(work, next);
        if (starts[list + 1] > starts[list])
            LDX_TRY(
                visit(ctx, work, list, visitors + starts[list], starts[list + 1] - starts[list]));
    }
    return LDX_OK;
}

static ldx_status visit_round(ldx_context *ctx, walker *work) {
    size_t visits = 0;
    for (size_t at = 0; at < work->active_count; at++) {
        ldx_query_state *state = &work->states[work->active[at]];
        ldx_route_take(&work->routing, &state->route, state->end);
        visits += state->end - state->first;
    }
    LDX_TRY(work->active_count == 1 || visits * SHARED_FROM_ONE_IN < work->lists
                ? visit_one_by_one(ctx, work)
                : visit_list_by_list(ctx, work, visits));
    return ldx_scanner_finish(&work->scanner);
}

/* The caller's number of lists is meant for the whole table. Matches that lie far from the query
 * may be in any list, so a filtered query goes on until it has seen enough of them and the last
 * round brought nothing new. */
static size_t next_fixed_end(walker *work, ldx_query_state *state) {
    const ldx_walk_plan *plan = work->plan;
    size_t ends[] = {plan->lists / 8, plan->filter ? plan->lists / 2 : 0, plan->lists};
    for (size_t at = 0; at < LDX_COUNT_OF(ends); at++)
        if (ends[at] > state->end)
            return ends[at];
    size_t k = LDX_MAX(state->best->count, 1);
    bool is_disturbed = plan->has_matches || state->rejected > 2 * k;
    bool needs_more = state->limit == INFINITY || state->rows_seen < plan->rows_wanted ||
                      (is_disturbed && ldx_query_recent_hits(state, &work->routing) > k / 32);
    return needs_more ? 2 * state->end : state->end;
}

static size_t next_end(walker *work, ldx_query_state *state) {
    const ldx_walk_plan *plan = work->plan;
    uint64_t rows = plan->has_matches ? plan->group->rows : plan->group->entries;
    if (state->end == work->lists || state->rows_seen >= rows)
        return state->end;
    if (plan->lists > 0)
        return next_fixed_end(work, state);
    /* The first list only sets a limit, unless lists are few and large. */
    size_t least = LDX_MIN(work->lists / LISTS_FOR_A_FIRST_ONE + 1, MOST_FIRST_LISTS);
    if (state->end < least)
        return least;
    return ldx_query_next_end(state, &work->routing, plan->group->rows, plan->recall);
}

/* A round has pushed the routes out of the processor's cache. */
static void prefetch_route(const ldx_query_state *state) {
    ldx_prefetch(state->route.lists, state->route.count * sizeof(uint32_t));
    ldx_prefetch(state->route.scores, state->route.count * sizeof(float));
    ldx_prefetch(state->distances, state->sightings * sizeof(float));
    ldx_prefetch(state->lists, state->sightings * sizeof(uint32_t));
}

static void plan_next_round(walker *work) {
    size_t still_active = 0;
    for (size_t at = 0; at < work->active_count; at++) {
        if (at + 1 < work->active_count)
            prefetch_route(&work->states[work->active[at + 1]]);
        ldx_query_state *state = &work->states[work->active[at]];
        size_t end = next_end(work, state);
        state->first = state->end;
        state->end = LDX_MIN(end, work->lists);
        work->active[still_active] = work->active[at];
        still_active += state->end > state->first;
        if (!needs_longer_route(work, state))
            ldx_route_take(&work->routing, &state->route, state->end);
    }
    work->active_count = still_active;
}

static ldx_status walk_rounds(ldx_context *ctx, walker *work) {
    while (work->active_count > 0) {
        LDX_TRY(extend_routes(ctx, work));
        LDX_TRY(read_ahead(ctx, work));
        if (work->plan->only_warms)
            return LDX_OK;
        LDX_TRY(visit_round(ctx, work));
        plan_next_round(work);
    }
    return LDX_OK;
}

static ldx_status walk_all(ldx_context *ctx, walker *work) {
    const ldx_walk_plan *plan = work->plan;
    if (is_remote(work))
        LDX_TRY(ldx_ivf_read_ahead(ctx, plan->group, plan->sources, NULL, work->lists));
    for (size_t list = 0; !plan->only_warms && list < work->lists; list++)
        LDX_TRY(visit(ctx, work, list, work->active, work->active_count));
    return ldx_scanner_finish(&work->scanner);
}

static ldx_status prepare(ldx_context *ctx, walker *work, const float *queries, size_t count,
                          ldx_top_k *best) {
    const ldx_walk_plan *plan = work->plan;
    const ldx_ivf_search_model *model = plan->group->model;
    size_t k = 0;
    for (size_t at = 0; at < count; at++)
        k = LDX_MAX(k, best[at].k);
    size_t each = state_bytes(plan, k), query_bytes = ldx_ivf_query_bytes(&model->coder);
    LDX_TRY(ldx_scanner_init(ctx, &work->scanner));
    LDX_TRY(ldx_routing_init(ctx, &model->router, count, &work->routing));
    LDX_TRY(ldx_buffer_resize(ctx, &work->storage, count * each));
    ldx_arena *arena = &work->routing.arena;
    work->states = ldx_arena_alloc_aligned(ctx, arena, count, sizeof *work->states);
    work->active = ldx_arena_alloc(ctx, arena, count, sizeof *work->active);
    work->read_ahead = ldx_arena_alloc(ctx, arena, count, sizeof *work->read_ahead);
    if (!work->states || !work->active || !work->read_ahead)
        return LDX_NO_MEMORY;
    for (uint32_t at = 0; at < count; at++) {
        ldx_query_state *state = &work->states[at];
        uint8_t *storage = work->storage.data + at * each;
        state->query = ldx_ivf_query_prepare(
            &model->coder, queries + at * ldx_ivf_vector_length(&model->model.shape), storage,
            work->scanner.scratch);
        state->best = &best[at];
        state->end = plan->takes_all ? work->lists : 1;
        ldx_query_start(state, plan->lists == 0 && !plan->takes_all, storage + query_bytes);
        work->active[work->active_count++] = at;
    }
    return LDX_OK;
}

/* Whoever asks for every list expects no row to be lost to a bound that is only probable. RQ's
 * codes are made to be searched that way. */
static bool is_exhaustive(const ldx_walk_plan *plan) {
    return plan->group->model->coder.quantiser->decode &&
           (plan->takes_all || plan->lists == list_count(plan));
}

ldx_status ldx_walk(ldx_context *ctx, const ldx_walk_plan *plan, const float *queries, size_t count,
                    ldx_top_k *best, ldx_vector_report *report) {
    walker work = {.plan = plan,
                   .lists = list_count(plan),
                   .scanner = {.group = plan->group,
                               .sources = plan->sources,
                               .filter = plan->filter,
                               .has_matches = plan->has_matches,
                               .scores_all = is_exhaustive(plan)}};
    ldx_status status = prepare(ctx, &work, queries, count, best);
    if (status == LDX_OK)
        status = plan->takes_all ? walk_all(ctx, &work) : walk_rounds(ctx, &work);
    for (size_t at = 0; status == LDX_OK && at < count; at++)
        report->effort += work.states[at].end;
    report->rows_scanned += work.scanner.rows_scanned;
    report->rows_rescored += work.scanner.rows_scored;
    ldx_scanner_release(&work.scanner);
    ldx_routing_release(&work.routing);
    ldx_buffer_release(&work.storage);
    ldx_buffer_release(&work.visits);
    return status;
}
