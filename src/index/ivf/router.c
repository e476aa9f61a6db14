#include "index/ivf/router.h"

#include "index/cluster/kmeans.h"
#include "index/cluster/outliers.h"
#include "index/cluster/select.h"

#include <math.h>

enum {
    GROUPED_FROM = 8192,
    /* Groups overlap, so a route is chosen from many more lists than it has. */
    SCORED_FOR_EACH = 16,
    LEAST_SCORED = 2048
};

ldx_status ldx_router_init(ldx_context *ctx, ldx_arena *arena, const ldx_ivf_model *model,
                           ldx_router *router) {
    const ldx_ivf_shape *shape = &model->shape;
    router->model = model;
    router->centre = ldx_arena_alloc(ctx, arena, shape->dimension, sizeof(float));
    if (!router->centre)
        return LDX_NO_MEMORY;
    bool by_dot = shape->metric == LDX_METRIC_DOT;
    if (!by_dot)
        ldx_find_centre(model->centroids, shape->lists, shape->dimension, router->centre);
    ldx_clustering clustering = {shape->dimension, shape->lists, model->centroids};
    if (shape->lists >= GROUPED_FROM)
        LDX_TRY(ldx_group_centroids(ctx, arena, &clustering));
    return ldx_assigner_init(ctx, arena, &clustering, router->centre,
                             by_dot ? LDX_SCORE_NEGATED_DOT : LDX_SCORE_DISTANCE,
                             &router->centroids);
}

static size_t padded_lists(const ldx_router *router) {
    return ldx_round_up(router->model->shape.lists, LDX_BYTE_PANEL_WIDTH) + LDX_BYTE_PANEL_WIDTH;
}

ldx_status ldx_routing_init(ldx_context *ctx, const ldx_router *router, size_t queries,
                            ldx_routing *routing) {
    size_t routed = LDX_MIN(queries, LDX_ROUTED_AT_ONCE), lists = padded_lists(router);
    size_t scored = router->centroids.group_count > 1 ? 1 : routed;
    routing->router = router;
    LDX_TRY(ldx_buffer_resize(ctx, &routing->storage, (scored + 2) * lists * sizeof(float)));
    routing->scores = LDX_BUFFER_ITEMS(&routing->storage, float);
    routing->places = (uint32_t *)(void *)(routing->scores + scored * lists);
    routing->lists = routing->places + lists;
    return ldx_byte_batch_init(ctx, &routing->arena, routed, router->model->shape.dimension,
                               &routing->batch);
}

void ldx_routing_release(ldx_routing *routing) {
    ldx_buffer_release(&routing->storage);
    ldx_arena_release(&routing->arena);
}

/* Scores of a query against some of the lists. */
typedef struct scored_lists {
    float *scores;
    const uint32_t *lists; /* NULL if they are all, in order */
    size_t count;
    float median; /* of all lists */
} scored_lists;

static scored_lists score_nearest_groups(ldx_routing *routing, size_t row, size_t wanted) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_assigner *centroids = &routing->router->centroids;
    const uint8_t *const *bytes = (const uint8_t *const *)routing->batch.bytes + row;
    const float *scale = routing->batch.scales + row;
    _Alignas(64) float centres[LDX_MOST_GROUPS];
    uint32_t nearest[LDX_MOST_GROUPS];
    size_t groups = centroids->group_count, lists = routing->router->model->shape.lists;
    kernels->byte_panel_scores(bytes, scale, 1, &centroids->centres, centres);
    scored_lists scored = {routing->scores, routing->lists, 0, ldx_sampled_median(centres, groups)};
    size_t least = LDX_MIN(LDX_MAX(wanted * SCORED_FOR_EACH, LEAST_SCORED), lists), tried = 0;
    for (size_t held = 0; held < least;) {
        tried = LDX_MIN(tried + ldx_divide_up((least - held) * groups, lists), groups);
        ldx_select_least(centres, groups, tried, nearest);
        held = 0;
        for (size_t at = 0; at < tried; at++)
            held += centroids->groups[nearest[at]].count;
    }
    for (size_t at = 0; at < tried; at++) {
        const ldx_centroid_group *group = &centroids->groups[nearest[at]];
        kernels->byte_panel_scores(bytes, scale, 1, &group->panel, scored.scores + scored.count);
        memcpy(routing->lists + scored.count, centroids->numbers + group->first,
               group->count * sizeof *routing->lists);
        scored.count += group->count;
    }
    return scored;
}

static float distance_to_list(const ldx_ivf_model *model, const float *query, size_t list) {
    const float *centroid = ldx_ivf_centroid(model, list);
    if (model->shape.metric == LDX_METRIC_DOT)
        return -ldx_kernels()->dot(query, centroid, model->shape.dimension);
    return ldx_kernels()->squared_distance(query, centroid, model->shape.dimension) /
           (model->shape.metric == LDX_METRIC_COSINE ? 2.0f : 1.0f);
}

/* Takes the lists that the route has taken out of those that were scored. */
static void leave_out_taken(ldx_routing *routing, const ldx_route *route, scored_lists *scored) {
    uint32_t *is_taken =
        memset(routing->places, 0, padded_lists(routing->router) * sizeof(uint32_t));
    for (size_t at = 0; at < route->taken; at++)
        is_taken[route->lists[at]] = true;
    size_t kept = 0;
    for (uint32_t at = 0; at < scored->count; at++) {
        uint32_t list = routing->lists[kept] = scored->lists ? scored->lists[at] : at;
        scored->scores[kept] = scored->scores[at];
        kept += !is_taken[list];
    }
    scored->lists = routing->lists;
    scored->count = kept;
}

/* The list that the others are measured from. Under dot, that of a few very long rows is nearest to
 * most queries by far, and would make all the others look hopeless. */
static size_t find_nearest(const ldx_ivf_model *model, scored_lists scored) {
    enum { SAMPLED = 32, MOST_DEVIATIONS = 50 };
    size_t best = LDX_MIN(ldx_kernels()->least(scored.scores, scored.count), scored.count - 1);
    if (model->shape.metric != LDX_METRIC_DOT)
        return best;
    float deviations[SAMPLED];
    for (size_t at = 0; at < SAMPLED; at++)
        deviations[at] = fabsf(scored.scores[at * scored.count / SAMPLED] - scored.median);
    float fence = scored.median - MOST_DEVIATIONS * ldx_sampled_median(deviations, SAMPLED);
    if (!(scored.scores[best] < fence && fence < scored.median))
        return best;
    for (size_t at = 0; at < scored.count; at++)
        if (scored.scores[at] >= fence &&
            (scored.scores[best] < fence || scored.scores[at] < scored.scores[best]))
            best = at;
    return best;
}

static ldx_status extend_route(ldx_context *ctx, ldx_routing *routing, scored_lists scored,
                               size_t count, ldx_route *route) {
    const ldx_ivf_model *model = routing->router->model;
    float factor = model->shape.metric == LDX_METRIC_COSINE ? 0.5f : 1;
    if (route->count == 0) {
        size_t best = find_nearest(model, scored);
        route->least_score = scored.scores[best];
        route->nearest =
            distance_to_list(model, route->query, scored.lists ? scored.lists[best] : best);
        route->typical = (scored.median - route->least_score) * factor;
    }
    uint32_t *lists = ldx_arena_alloc(ctx, &routing->arena, count, sizeof *lists + sizeof(float));
    if (!lists)
        return LDX_NO_MEMORY;
    float *scores = (float *)(void *)(lists + count);
    if (route->taken > 0) {
        memcpy(lists, route->lists, route->taken * sizeof *lists);
        memcpy(scores, route->scores, route->taken * sizeof *scores);
        leave_out_taken(routing, route, &scored);
    }
    ldx_select_least(scored.scores, scored.count, count - route->taken, lists + route->taken);
    for (size_t at = route->taken; at < count; at++) {
        scores[at] = (scored.scores[lists[at]] - route->least_score) * factor;
        lists[at] = scored.lists ? scored.lists[lists[at]] : lists[at];
    }
    route->lists = lists;
    route->scores = scores;
    route->count = count;
    return LDX_OK;
}

ldx_status ldx_routes_extend(ldx_context *ctx, ldx_routing *routing, ldx_route *const *routes,
                             const size_t *counts, size_t count) {
    const ldx_router *router = routing->router;
    ldx_byte_batch *batch = &routing->batch;
    for (size_t at = 0; at < count; at++)
        batch->scales[at] = ldx_byte_row_from(routes[at]->query, router->centre, batch->dimension,
                                              batch->centred, batch->bytes[at]);
    const ldx_byte_panel *all = &router->centroids.groups->panel;
    bool is_flat = router->centroids.group_count == 1;
    if (is_flat)
        ldx_kernels()->byte_panel_scores((const uint8_t *const *)batch->bytes, batch->scales, count,
                                         all, routing->scores);
    for (size_t at = 0, lists = router->model->shape.lists; at < count; at++) {
        float *own = routing->scores + (is_flat ? at * all->columns : 0);
        LDX_TRY(extend_route(ctx, routing,
                             is_flat
                                 ? (scored_lists){own, NULL, lists, ldx_sampled_median(own, lists)}
                                 : score_nearest_groups(routing, at, counts[at]),
                             counts[at], routes[at]));
    }
    return LDX_OK;
}

static const uint32_t *next_places(ldx_routing *routing, const ldx_route *route, size_t end) {
    if (end > route->taken)
        ldx_select_least(route->scores + route->taken, route->count - route->taken,
                         end - route->taken, routing->places);
    return routing->places;
}

void ldx_route_peek(ldx_routing *routing, const ldx_route *route, size_t end, uint32_t *lists) {
    const uint32_t *place = next_places(routing, route, end);
    for (size_t at = route->taken; at < end; at++)
        *lists++ = route->lists[route->taken + *place++];
}

/* The places rise, so no swap moves a list that is yet to be taken. */
void ldx_route_take(ldx_routing *routing, ldx_route *route, size_t end) {
    const uint32_t *place = end < route->count ? next_places(routing, route, end) : NULL;
    for (size_t to = route->taken; place && to < end; to++) {
        size_t from = route->taken + *place++;
        uint32_t list = route->lists[from];
        float score = route->scores[from];
        route->lists[from] = route->lists[to];
        route->scores[from] = route->scores[to];
        route->lists[to] = list;
        route->scores[to] = score;
    }
    route->taken = end;
}
