#include "index/ivf/progress.h"

#include "base/id_map.h"
#include "index/stop_weights.h"

enum { SPARE_SIGHTINGS = 64, MOST_SIGHTINGS = 16384 };

static size_t capacity_for(size_t k) {
    return ldx_round_up(LDX_MIN(2 * k + SPARE_SIGHTINGS, MOST_SIGHTINGS), 8);
}

size_t ldx_sightings_bytes(size_t k) {
    return capacity_for(k) * (sizeof(float) + sizeof(uint32_t));
}

static void update_limit(ldx_query_state *state) {
    float for_best = ldx_top_k_limit(state->best),
          for_evidence = state->least[LDX_LEAST_EVIDENCE - 1];
    state->limit = for_best > for_evidence ? for_best : for_evidence;
}

void ldx_query_start(ldx_query_state *state, bool stops_itself, void *storage) {
    for (size_t at = 0; at < LDX_LEAST_EVIDENCE; at++)
        state->least[at] = stops_itself ? INFINITY : -INFINITY;
    update_limit(state);
    state->route.query = state->query.vector;
    state->capacity = capacity_for(state->best->k);
    state->distances = storage;
    state->lists = (uint32_t *)(void *)(state->distances + state->capacity);
}

/* Keeps every `step`th of the sightings that are still within the limit. */
static void forget_far_rows(ldx_query_state *state, size_t step) {
    float limit = state->limit;
    size_t kept = 0;
    for (size_t at = 0; at < state->sightings; at += step) {
        state->distances[kept] = state->distances[at];
        state->lists[kept] = state->lists[at];
        kept += state->distances[kept] <= limit;
    }
    state->sightings = kept;
}

void ldx_query_offer(ldx_query_state *state, uint64_t position, float distance, float bound,
                     size_t list) {
    if (position == LDX_NO_ROW) {
        state->rejected++;
        return;
    }
    ldx_top_k_offer_bounded(state->best, position, distance, bound);
    distance = bound > distance ? bound : distance;
    size_t at = LDX_LEAST_EVIDENCE - 1;
    state->noted++;
    if (distance < state->least[at]) {
        for (; at > 0 && state->least[at - 1] > distance; at--)
            state->least[at] = state->least[at - 1];
        state->least[at] = distance;
    }
    update_limit(state);
    if (state->sightings == state->capacity) {
        forget_far_rows(state, 1);
        if (state->sightings > state->capacity / 4 * 3) /* ties, or a very large k */
            forget_far_rows(state, 2);
    }
    state->distances[state->sightings] = distance;
    state->lists[state->sightings++] = (uint32_t)list;
}

/* Leaves the sightings that count, and gives the place on the route of each list that was taken. */
static const uint32_t *place_sightings(ldx_query_state *state, ldx_routing *routing) {
    forget_far_rows(state, 1);
    for (uint32_t at = 0; at < state->end; at++)
        routing->places[state->route.lists[at]] = at;
    return routing->places;
}

size_t ldx_query_recent_hits(ldx_query_state *state, ldx_routing *routing) {
    const uint32_t *places = place_sightings(state, routing);
    size_t recent = 0;
    for (size_t at = 0; at < state->sightings; at++)
        recent += places[state->lists[at]] >= state->first;
    return recent;
}

/* The mean rank, from 1, of the lists that the best rows lie in. */
static float mean_rank(ldx_query_state *state, const uint32_t *places) {
    const float *scores = state->route.scores;
    uint64_t sum = 0;
    for (size_t at = 0; at < state->sightings; at++)
        sum += ldx_kernels()->count_at_most(scores, state->end, scores[places[state->lists[at]]]);
    return (float)sum / (float)state->sightings;
}

size_t ldx_query_next_end(ldx_query_state *state, ldx_routing *routing, uint64_t rows,
                          double recall) {
    const ldx_ivf_shape *shape = &routing->router->model->shape;
    const ldx_route *route = &state->route;
    const uint32_t *places = place_sightings(state, routing);
    if (!(state->limit < INFINITY) || state->sightings < 2)
        return LDX_TRACES_STOPS ? state->end + ldx_divide_up(state->end, 4) : 3 * state->end;
    if (LDX_TRACES_STOPS)
        ldx_trace_hits(state->best, state->rows_seen);
    const float *rest = route->scores + state->end;
    size_t left = route->count - state->end;
    ldx_evidence hits =
        ldx_weigh_distances(state->distances, state->sightings, ldx_top_k_limit(state->best),
                            shape->metric, route->nearest + route->typical);
    float next = rest[LDX_MIN(ldx_kernels()->least(rest, left), left - 1)];
    float taken = (float)state->end, share = taken / (float)shape->lists;
    float passing = (float)state->noted / (float)(state->noted + state->rejected);
    return ldx_next_width(&(ldx_stop_check){
        .weights = ldx_ivf_stop_weights,
        .features = {1, shape->metric == LDX_METRIC_DOT, logf((float)state->sightings), hits.rarity,
                     hits.dimension, logf(taken),
                     /* Hits from late lists foretell more. */
                     logf(mean_rank(state, places) / taken),
                     /* How far off the next list is, against the hits' spread and all lists. */
                     ldx_log_within(next / hits.spread, 0.05f, 100),
                     ldx_log_within(route->typical / next, 0.1f, 100),
                     /* A query unlike the rows finds none that is nearer than a centroid. */
                     fminf(fmaxf((hits.farthest - route->nearest) / route->typical, -1), 1),
                     ldx_log_within(1 - share, 0.01f, 1),
                     /* Few of a filter's rows may lie near the query. */
                     ldx_log_within(passing * (float)state->rows_seen / (float)rows / share, 0.05f,
                                    1)},
        .recall = recall,
        .width = state->end});
}
