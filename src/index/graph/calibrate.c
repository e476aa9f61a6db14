/* A query's walk shuns the query's own node, so it is as hard as one from outside. Walks of all
 * widths expand nodes in the same order, and a narrow one only stops sooner. So one wide walk shows
 * from which width on each true neighbour is found. */
#include "index/graph/calibrate.h"

#include "base/call.h"
#include "base/half.h"
#include "base/pool.h"
#include "base/random.h"
#include "index/exact.h"
#include "index/graph/walk.h"

#include <string.h>

enum {
    MOST_QUERIES = 256,
    /* The query, the largest k, and some that rounding may bring before those. */
    TRUE_HITS = LDX_CURVE_MOST_K + 20,
    WIDEST_WALK = 2048,
    SCAN_ROWS = 1024
};

typedef struct trial {
    uint32_t node;
    size_t count;
    ldx_hit hits[TRUE_HITS];    /* its neighbours, nearest first */
    uint32_t widths[TRUE_HITS]; /* that find each; 0 if none did */
    uint32_t ranks[TRUE_HITS];  /* by the vectors as stored */
} trial;

typedef struct calibrator {
    ldx_source source;
    const ldx_graph *graph;
    ldx_graph_rounding rounding;
    size_t count;
    trial *trials;
    ldx_node_usage usage;
    ldx_nodes nodes;
    ldx_batch_fn visit;
    void *payload;
    ldx_arena arena;
} calibrator;

static const float *vector_of(const ldx_graph *graph, size_t node) {
    return graph->vectors + node * graph->shape.dimension;
}

static ldx_status scan_block(ldx_context *ctx, void *payload, size_t block, size_t worker) {
    const calibrator *self = payload;
    uint64_t nodes[SCAN_ROWS];
    size_t first = block * SCAN_ROWS, count = LDX_MIN(self->graph->count - first, SCAN_ROWS);
    for (size_t at = 0; at < count; at++)
        nodes[at] = first + at;
    /* An exact search only reads its batches. */
    ldx_batch batch = {count, nodes, (float *)vector_of(self->graph, first)};
    LDX_TRY(self->visit(ctx, self->payload, &batch, worker));
    return ldx_poll(ctx);
}

static ldx_status scan_graph(ldx_context *ctx, ldx_source *source, size_t workers,
                             ldx_batch_fn visit, void *payload) {
    calibrator *self = (calibrator *)source;
    self->visit = visit;
    self->payload = payload;
    return ldx_parallel_within(ctx, workers, ldx_divide_up(source->rows, SCAN_ROWS), scan_block,
                               self);
}

static ldx_status find_truth(ldx_context *ctx, calibrator *self, uint64_t seed) {
    const ldx_graph *graph = self->graph;
    size_t dimension = graph->shape.dimension, step = graph->count / self->count;
    float *queries = ldx_arena_alloc(ctx, &self->arena, self->count, dimension * sizeof(float));
    self->trials = ldx_arena_alloc(ctx, &self->arena, self->count, sizeof *self->trials);
    if (!queries || !self->trials)
        return LDX_NO_MEMORY;
    ldx_top_k best[MOST_QUERIES];
    for (size_t at = 0; at < self->count; at++) {
        trial *own = &self->trials[at];
        own->node = (uint32_t)(at * graph->count / self->count + ldx_random_next(&seed) % step);
        memcpy(queries + at * dimension, vector_of(graph, own->node), dimension * sizeof(float));
        best[at] = (ldx_top_k){own->hits, TRUE_HITS};
    }
    LDX_TRY(ldx_exact_search(ctx, graph->shape.metric, queries, self->count, dimension,
                             &self->source, best));
    for (size_t at = 0; at < self->count; at++) {
        trial *own = &self->trials[at];
        ldx_top_k_sort(&best[at]);
        for (size_t hit = 0; hit < best[at].count; hit++)
            if (own->hits[hit].position != own->node)
                own->hits[own->count++] = own->hits[hit];
    }
    return LDX_OK;
}

static void round_as_stored(ldx_graph_rounding rounding, const float *vector, size_t dimension,
                            float *stored) {
    for (size_t i = 0; i < dimension; i++) {
        stored[i] =
            rounding.to_half ? ldx_half_to_float(ldx_half_from_float(vector[i])) : vector[i];
        if (rounding.step > 0)
            stored[i] = rounding.low +
                        (floorf((stored[i] - rounding.low) / rounding.step) + rounding.place) *
                            rounding.step;
    }
}

static void rank_as_stored(const calibrator *self, trial *own, float *scratch) {
    const ldx_graph_shape *shape = &self->graph->shape;
    float distances[TRUE_HITS];
    for (size_t hit = 0; hit < own->count; hit++) {
        round_as_stored(self->rounding, vector_of(self->graph, own->hits[hit].position),
                        shape->dimension, scratch);
        distances[hit] = ldx_exact_distance(shape->metric, vector_of(self->graph, own->node),
                                            scratch, shape->dimension);
    }
    for (size_t hit = 0; hit < own->count; hit++)
        for (size_t other = 0; other < own->count; other++)
            own->ranks[hit] += distances[other] < distances[hit] ||
                               (distances[other] == distances[hit] && other < hit);
}

static ldx_status follow_walk(ldx_context *ctx, const calibrator *self, ldx_walker *walker,
                              trial *own) {
    size_t wanted = LDX_MIN(own->count, LDX_CURVE_MOST_K), missing = wanted;
    uint8_t unmet[LDX_CURVE_MOST_K];
    for (size_t hit = 0; hit < wanted; hit++)
        unmet[hit] = (uint8_t)hit;
    ldx_walker_set_query(walker, vector_of(self->graph, own->node));
    LDX_TRY(ldx_walk_begin(ctx, walker, self->nodes.file->parts, WIDEST_WALK, own->node));
    for (size_t width = 1;;) {
        for (size_t at = missing; at-- > 0;) {
            if (!ldx_walk_has_met(walker, (uint32_t)own->hits[unmet[at]].position))
                continue;
            own->widths[unmet[at]] = (uint32_t)width;
            unmet[at] = unmet[--missing];
        }
        if (missing == 0 || !ldx_walk_goes_on(walker))
            break;
        width = LDX_MAX(width, walker->cursor + 1);
        LDX_TRY(ldx_walk_step(ctx, walker));
    }
    /* A neighbour must also stay in the beam. */
    for (size_t hit = 0; hit < wanted; hit++) {
        size_t place = 0;
        while (place < walker->size &&
               ldx_beam_node(walker->beam[place]) != own->hits[hit].position)
            place++;
        own->widths[hit] =
            place < walker->size ? (uint32_t)LDX_MAX(own->widths[hit], place + 1) : 0;
    }
    return ldx_poll(ctx);
}

static ldx_status run_trial(ldx_context *ctx, void *payload, size_t at, size_t worker) {
    (void)worker;
    calibrator *self = payload;
    ldx_walker walker = {0};
    ldx_status status = ldx_walker_init(ctx, &self->nodes, NULL, false, WIDEST_WALK + 1, &walker);
    if (status == LDX_OK) {
        rank_as_stored(self, &self->trials[at], walker.floats);
        status = follow_walk(ctx, self, &walker, &self->trials[at]);
    }
    ldx_walker_release(&walker);
    return status;
}

static ldx_status fit(ldx_context *ctx, calibrator *self, ldx_recall_curve *curve) {
    ldx_recall_gain *gains =
        ldx_arena_alloc(ctx, &self->arena, self->count * LDX_CURVE_MOST_K, sizeof *gains);
    if (!gains)
        return LDX_NO_MEMORY;
    for (size_t k_at = 0; k_at < LDX_CURVE_KS; k_at++) {
        size_t count = 0;
        for (uint32_t query = 0; query < self->count; query++) {
            const trial *own = &self->trials[query];
            size_t k = LDX_MIN(ldx_curve_k(k_at), own->count);
            for (size_t hit = 0; hit < k; hit++)
                if (own->widths[hit] > 0 && own->ranks[hit] < k)
                    gains[count++] = (ldx_recall_gain){own->widths[hit], query, 1 / (float)k};
        }
        LDX_TRY(ldx_curve_fit(ctx, gains, count, self->count, k_at, curve));
    }
    return LDX_OK;
}

static ldx_status calibrate(ldx_context *ctx, calibrator *self, const ldx_graph_file *file,
                            uint64_t seed, ldx_recall_curve *curve) {
    LDX_TRY(find_truth(ctx, self, seed));
    LDX_TRY(ldx_nodes_init_built(ctx, self->graph, file, &self->usage, &self->nodes));
    LDX_TRY(ldx_parallel_for(ctx, self->count, run_trial, self));
    return fit(ctx, self, curve);
}

ldx_status ldx_graph_calibrate(ldx_context *ctx, const ldx_graph *graph,
                               ldx_graph_rounding rounding, uint64_t seed,
                               ldx_recall_curve *curve) {
    /* A lone row has no neighbour to miss. */
    if (graph->count <= 1) {
        *curve = (ldx_recall_curve){.limits = {1, 1, 1}};
        for (size_t at = 0; at < (size_t)LDX_CURVE_KS * LDX_CURVE_LEVELS; at++)
            curve->efforts[at / LDX_CURVE_LEVELS][at % LDX_CURVE_LEVELS] = 1;
        return LDX_OK;
    }
    ldx_graph_part part = {0, (uint32_t)graph->count, graph->entry};
    ldx_graph_file file = {
        .shape = graph->shape, .count = graph->count, .part_count = 1, .parts = &part};
    calibrator self = {
        {graph->count, scan_graph}, graph, rounding, LDX_MIN(graph->count, MOST_QUERIES)};
    ldx_status status = calibrate(ctx, &self, &file, seed, curve);
    ldx_nodes_release(&self.nodes);
    ldx_node_usage_release(&self.usage);
    ldx_arena_release(&self.arena);
    return status;
}
