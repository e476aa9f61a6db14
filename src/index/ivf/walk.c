#include "index/ivf/walk.h"

#include "base/call.h"
#include "base/memory.h"
#include "index/cluster/select.h"
#include "index/ivf/warm.h"

#include <string.h>

enum { MOST_TIERS = 4, LISTS_BETWEEN_POLLS = 64 };

/* The lists of ranks `first` to the last of `ends`, for the active queries. */
typedef struct stage {
    size_t first;
    size_t tier_count;
    size_t ends[MOST_TIERS];
} stage;

typedef struct walker {
    const ldx_walk_plan *plan;
    ldx_scanner scanner;
    ldx_query_state *states;
    uint32_t *active;
    size_t active_count;
    ldx_byte_batch batch;
    float *scores;      /* of every list, for the queries being routed */
    uint32_t *places;   /* two for each list, and a few more */
    ldx_buffer storage; /* of the states' queries */
    ldx_buffer routes;  /* for each active query, the stage's lists by tier */
    ldx_buffer visitors;
    ldx_arena arena;
} walker;

size_t ldx_walk_query_bytes(const ldx_walk_plan *plan) {
    return ldx_ivf_query_bytes(&plan->group->model->coder) +
           (plan->takes_all ? 0 : 2 * plan->lists * sizeof(uint32_t));
}

static size_t stage_width(const stage *part) {
    return part->ends[part->tier_count - 1] - part->first;
}

/* Narrows the ranking from the last tier to the first. What each step drops is a tier, and stays in
 * the order of the lists' numbers. */
static void split_into_tiers(const stage *part, size_t lists, float *scores, uint32_t *places,
                             uint32_t *route) {
    uint32_t *numbers = places + lists;
    size_t count = part->ends[part->tier_count - 1];
    ldx_select_least(scores, lists, count, numbers);
    for (size_t at = 0; at < count; at++)
        scores[at] = scores[numbers[at]];
    for (size_t tier = part->tier_count; tier-- > 0;) {
        size_t start = tier ? part->ends[tier - 1] : part->first, kept = 0;
        uint32_t *dropped = route + (start - part->first);
        if (start > 0)
            ldx_select_least(scores, count, start, places);
        for (size_t at = 0; at < count; at++) {
            if (kept < start && places[kept] == at) {
                scores[kept] = scores[at];
                numbers[kept++] = numbers[at];
            } else {
                *dropped++ = numbers[at];
            }
        }
        count = start;
    }
}

static ldx_status route(ldx_context *ctx, walker *work, const stage *part) {
    const ldx_ivf_group *group = work->plan->group;
    size_t width = stage_width(part);
    LDX_TRY(ldx_buffer_resize(ctx, &work->routes, work->active_count * width * sizeof(uint32_t)));
    for (size_t first = 0; first < work->active_count; first += LDX_ROUTED_AT_ONCE) {
        size_t count = LDX_MIN(work->active_count - first, LDX_ROUTED_AT_ONCE);
        const float *vectors[LDX_ROUTED_AT_ONCE];
        for (size_t i = 0; i < count; i++)
            vectors[i] = work->states[work->active[first + i]].query.vector;
        ldx_router_score(&group->model->router, vectors, count, &work->batch, work->scores);
        for (size_t i = 0; i < count; i++)
            split_into_tiers(part, group->model->model.shape.lists,
                             work->scores + i * group->model->router.centroids.columns,
                             work->places,
                             LDX_BUFFER_ITEMS(&work->routes, uint32_t) + (first + i) * width);
    }
    return LDX_OK;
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

/* Takes the lists at `first` to `end` of a lone query's route. */
static ldx_status visit_alone(ldx_context *ctx, walker *work, size_t first, size_t end) {
    const uint32_t *route = LDX_BUFFER_ITEMS(&work->routes, const uint32_t);
    if (first == 0)
        prefetch(work, route[0]);
    for (size_t at = first; at < end; at++) {
        if (at + 1 < LDX_BUFFER_COUNT(&work->routes, uint32_t))
            prefetch(work, route[at + 1]);
        LDX_TRY(visit(ctx, work, route[at], work->active, 1));
    }
    return LDX_OK;
}

/* The same for every active query, list by list. */
static ldx_status visit_together(ldx_context *ctx, walker *work, size_t first, size_t end) {
    const uint32_t *routes = LDX_BUFFER_ITEMS(&work->routes, const uint32_t) + first;
    size_t count = end - first,
           stride = LDX_BUFFER_COUNT(&work->routes, uint32_t) / work->active_count;
    size_t lists = work->plan->group->model->model.shape.lists;
    LDX_TRY(ldx_buffer_resize(ctx, &work->visitors, work->active_count * count * sizeof(uint32_t)));
    uint32_t *visitors = LDX_BUFFER_ITEMS(&work->visitors, uint32_t);
    uint32_t *starts = memset(work->places, 0, (lists + 2) * sizeof *starts);
    for (size_t query = 0; query < work->active_count; query++)
        for (size_t at = 0; at < count; at++)
            starts[routes[query * stride + at] + 2]++;
    for (size_t list = 0; list < lists; list++)
        starts[list + 2] += starts[list + 1];
    for (size_t query = 0; query < work->active_count; query++)
        for (size_t at = 0; at < count; at++)
            visitors[starts[routes[query * stride + at] + 1]++] = work->active[query];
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

/* Leaves in each query's `entered` the count of the last tier alone. */
static ldx_status walk_stage(ldx_context *ctx, walker *work, const stage *part) {
    LDX_TRY(route(ctx, work, part));
    const uint32_t *routes = LDX_BUFFER_ITEMS(&work->routes, const uint32_t);
    ldx_ivf_group *group = work->plan->group;
    if (ldx_store_is_remote(group->store) || (work->active_count == 1 && ldx_thread_count(ctx) > 1))
        LDX_TRY(ldx_ivf_read_ahead(ctx, group, work->plan->sources, routes,
                                   work->active_count * stage_width(part)));
    if (work->plan->only_warms) {
        work->active_count = 0;
        return LDX_OK;
    }
    for (size_t tier = 0, start = part->first; tier < part->tier_count;
         start = part->ends[tier++]) {
        for (size_t i = 0; i < work->active_count; i++)
            work->states[work->active[i]].entered = 0;
        LDX_TRY((work->active_count == 1 ? visit_alone : visit_together)(
            ctx, work, start - part->first, part->ends[tier] - part->first));
    }
    return LDX_OK;
}

/* A calibration holds for the whole table. Matches that lie far from the query may be in any list,
 * so a filtered query goes on until it has seen enough of them and the last tier brought nothing
 * new. */
static bool needs_more(const ldx_walk_plan *plan, const ldx_query_state *state) {
    size_t k = state->best->k;
    bool is_disturbed = plan->has_matches || state->rejected > 2 * k;
    return state->best->count < k || state->rows_seen < plan->rows_wanted ||
           (is_disturbed && state->entered > k / 32);
}

static stage first_stage(const ldx_walk_plan *plan) {
    size_t ends[MOST_TIERS] = {1, plan->lists / 8, plan->filter ? plan->lists / 2 : 0, plan->lists};
    stage part = {0};
    for (size_t i = 0; i < MOST_TIERS; i++)
        if (ends[i] > (part.tier_count ? part.ends[part.tier_count - 1] : 0))
            part.ends[part.tier_count++] = ends[i];
    return part;
}

static ldx_status walk_lists(ldx_context *ctx, walker *work) {
    const ldx_walk_plan *plan = work->plan;
    size_t lists = plan->group->model->model.shape.lists;
    if (plan->takes_all && ldx_store_is_remote(plan->group->store))
        LDX_TRY(ldx_ivf_read_ahead(ctx, plan->group, plan->sources, NULL, lists));
    for (size_t list = 0; plan->takes_all && !plan->only_warms && list < lists; list++)
        LDX_TRY(visit(ctx, work, list, work->active, work->active_count));
    for (stage part = first_stage(plan);
         !plan->takes_all && work->active_count > 0 && part.first < lists;) {
        LDX_TRY(walk_stage(ctx, work, &part));
        size_t done = part.ends[part.tier_count - 1], still_active = 0;
        for (size_t i = 0; i < work->active_count; i++)
            if (needs_more(plan, &work->states[work->active[i]]))
                work->active[still_active++] = work->active[i];
        work->active_count = still_active;
        part = (stage){done, 1, {LDX_MIN(2 * done, lists)}};
    }
    return LDX_OK;
}

static ldx_status prepare(ldx_context *ctx, walker *work, const float *queries, size_t count,
                          ldx_top_k *best) {
    const ldx_ivf_group *group = work->plan->group;
    size_t dimension = group->model->model.shape.dimension,
           query_bytes = ldx_ivf_query_bytes(&group->model->coder);
    size_t routed = LDX_MIN(count, LDX_ROUTED_AT_ONCE),
           columns = group->model->router.centroids.columns;
    size_t ranking_bytes = ((routed + 2) * columns + 2) * sizeof(float);
    LDX_TRY(ldx_scanner_init(ctx, &work->scanner));
    LDX_TRY(ldx_byte_batch_init(ctx, &work->arena, routed, dimension, &work->batch));
    LDX_TRY(ldx_buffer_resize(ctx, &work->storage, count * query_bytes + ranking_bytes));
    work->scores = (void *)(work->storage.data + count * query_bytes);
    work->places = (void *)(work->scores + routed * columns);
    work->states = ldx_arena_alloc(ctx, &work->arena, count, sizeof *work->states);
    work->active = ldx_arena_alloc(ctx, &work->arena, count, sizeof *work->active);
    if (!work->states || !work->active)
        return LDX_NO_MEMORY;
    for (uint32_t i = 0; i < count; i++) {
        work->states[i].query =
            ldx_ivf_query_prepare(&group->model->coder, queries + i * dimension,
                                  work->storage.data + i * query_bytes, work->scanner.scratch);
        work->states[i].best = &best[i];
        work->active[work->active_count++] = i;
    }
    return LDX_OK;
}

ldx_status ldx_walk(ldx_context *ctx, const ldx_walk_plan *plan, const float *queries, size_t count,
                    ldx_top_k *best, ldx_vector_report *report) {
    walker work = {.plan = plan,
                   .scanner = {.group = plan->group,
                               .sources = plan->sources,
                               .filter = plan->filter,
                               .has_matches = plan->has_matches}};
    ldx_status status = prepare(ctx, &work, queries, count, best);
    if (status == LDX_OK)
        status = walk_lists(ctx, &work);
    report->rows_scanned += work.scanner.rows_scanned;
    report->rows_rescored += work.scanner.rows_scored;
    ldx_scanner_release(&work.scanner);
    ldx_buffer_release(&work.storage);
    ldx_buffer_release(&work.routes);
    ldx_buffer_release(&work.visitors);
    ldx_arena_release(&work.arena);
    return status;
}
