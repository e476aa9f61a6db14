#include "index/graph/calibrate.h"

#include "base/call.h"
#include "base/half.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/random.h"
#include "index/exact.h"
#include "simd/kernels.h"

#include <string.h>

enum { MOST_QUERIES = 256, TRUE_HITS = LDX_TRIAL_NEIGHBOURS + 1, SCAN_ROWS = 1024 };

typedef struct calibrator {
    ldx_source source;
    const ldx_graph *graph;
    ldx_batch_fn visit;
    void *payload;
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

float ldx_factor_for_halves(const float *vector, size_t dimension) {
    const float largest_half = 65504;
    float largest = 0;
    for (size_t first = 0; first < dimension; first += SCAN_ROWS) {
        float unused[SCAN_ROWS];
        largest = fmaxf(
            largest, ldx_kernels()->scale_subtract(vector + first, 1, NULL,
                                                   LDX_MIN(dimension - first, SCAN_ROWS), unused));
    }
    return largest > largest_half ? largest_half / largest : 1;
}

static void round_as_stored(ldx_graph_rounding rounding, const float *vector, size_t dimension,
                            float *stored) {
    for (size_t i = 0; i < dimension; i++) {
        stored[i] =
            rounding.to_half ? ldx_half_to_float(ldx_half_from_float(vector[i])) : vector[i];
        if (rounding.step > 0) {
            float level = (stored[i] - rounding.low) / rounding.step;
            level = !(level > 0) ? 0 : level > UINT8_MAX ? UINT8_MAX : (float)(int)level;
            stored[i] = rounding.low + (level + rounding.place) * rounding.step;
        }
    }
}

/* Fills `rows` with the hits but the query's own node, and counts them. */
static size_t estimate_hits(const ldx_graph *graph, ldx_graph_rounding rounding, size_t node,
                            const ldx_top_k *best, float *stored, ldx_coded_row *rows) {
    const ldx_graph_shape *shape = &graph->shape;
    size_t count = 0;
    for (const ldx_hit *hit = best->hits; hit < best->hits + best->count; hit++) {
        if (hit->position == node || count == LDX_TRIAL_NEIGHBOURS)
            continue;
        round_as_stored(rounding, vector_of(graph, hit->position), shape->dimension, stored);
        double estimate =
            ldx_exact_distance(shape->metric, vector_of(graph, node), stored, shape->dimension);
        rows[count++] =
            (ldx_coded_row){(float)hit->distance, isnan(estimate) ? INFINITY : (float)estimate};
    }
    return count;
}

ldx_status ldx_graph_calibrate(ldx_context *ctx, const ldx_graph *graph,
                               ldx_graph_rounding rounding, uint64_t seed,
                               ldx_code_recall *recall) {
    *recall = (ldx_code_recall){{1, 1, 1}};
    if (graph->count <= 1 || (!rounding.to_half && rounding.step == 0))
        return LDX_OK;
    size_t dimension = graph->shape.dimension, count = LDX_MIN(graph->count, MOST_QUERIES);
    /* A row that was scaled to fit has a wrong distance, so searches must rescore. */
    for (size_t node = 0; rounding.to_half && node < graph->count; node++) {
        if (ldx_factor_for_halves(vector_of(graph, node), dimension) < 1) {
            *recall = (ldx_code_recall){0};
            return LDX_OK;
        }
    }
    ldx_hit *hits = ldx_alloc(ctx, count + 1, TRUE_HITS * sizeof *hits + dimension * sizeof(float));
    if (!hits)
        return LDX_NO_MEMORY;
    float *queries = (float *)(void *)(hits + count * TRUE_HITS);
    size_t nodes[MOST_QUERIES];
    ldx_top_k best[MOST_QUERIES];
    for (size_t at = 0; at < count; at++) {
        nodes[at] = at * graph->count / count + ldx_random_next(&seed) % (graph->count / count);
        memcpy(queries + at * dimension, vector_of(graph, nodes[at]), dimension * sizeof(float));
        best[at] = (ldx_top_k){hits + at * TRUE_HITS, TRUE_HITS};
    }
    calibrator self = {{graph->count, scan_graph}, graph};
    ldx_status status =
        ldx_exact_search(ctx, graph->shape.metric, queries, count, dimension, &self.source, best);
    *recall = (ldx_code_recall){0};
    for (size_t at = 0; status == LDX_OK && at < count; at++) {
        ldx_coded_row rows[LDX_TRIAL_NEIGHBOURS];
        size_t found =
            estimate_hits(graph, rounding, nodes[at], &best[at], queries + count * dimension, rows);
        ldx_code_recall_add_trial(recall, count, rows, found);
    }
    ldx_free(hits);
    return status;
}
