/* A batch of queries goes through a matrix product, whose rounding differs from that of the direct
 * sum. So the product only rules rows out, with room for its error, and the rest are measured
 * directly: one query or many, the distances are the same. */
#include "index/exact.h"

#include "base/call.h"
#include "simd/kernels.h"

#include <float.h>
#include <string.h>

enum { PRODUCT_FROM_QUERIES = 6, TILE_ROWS = 96, TILE_QUERIES = 128 };

/* Floats hold these squares and their sums without loss. */
static bool is_ordinary(float square) { return square > 1e-18f && square < 1e18f; }

static float cosine_distance(const float *a, const float *b, size_t dimension) {
    const ldx_kernel_table *kernels = ldx_kernels();
    double a_a = kernels->dot(a, a, dimension), b_b = kernels->dot(b, b, dimension);
    double a_b = kernels->dot(a, b, dimension);
    if (!is_ordinary((float)a_a) || !is_ordinary((float)b_b)) {
        a_a = b_b = a_b = 0;
        for (size_t i = 0; i < dimension; i++) {
            a_a += (double)a[i] * a[i];
            b_b += (double)b[i] * b[i];
            a_b += (double)a[i] * b[i];
        }
    }
    return a_a == 0 || b_b == 0 ? 1 : (float)fmax(1 - a_b / sqrt(a_a * b_b), 0);
}

float ldx_exact_distance(ldx_metric metric, const float *a, const float *b, size_t dimension) {
    if (metric == LDX_METRIC_COSINE)
        return cosine_distance(a, b, dimension);
    return metric == LDX_METRIC_L2 ? ldx_kernels()->squared_distance(a, b, dimension)
                                   : 1 - ldx_kernels()->dot(a, b, dimension);
}

typedef struct exact_search {
    ldx_metric metric;
    const float *queries;
    size_t count, dimension;
    float *panel;   /* NULL if the queries are too few for it */
    float *squares; /* of the queries' lengths */
    float *tiles;   /* one for each worker */
    ldx_top_k *best;
    _Atomic float *limits; /* of `best`, readable without the lock */
    pthread_mutex_t lock;
} exact_search;

static float limit_of(const exact_search *search, size_t query) {
    return atomic_load_explicit(&search->limits[query], memory_order_relaxed);
}

static void measure(exact_search *search, size_t query, const ldx_batch *batch, size_t row) {
    float distance =
        ldx_exact_distance(search->metric, search->queries + query * search->dimension,
                           batch->vectors + row * search->dimension, search->dimension);
    if (distance > limit_of(search, query))
        return;
    pthread_mutex_lock(&search->lock);
    ldx_top_k_offer(&search->best[query], batch->ids[row], distance);
    atomic_store_explicit(&search->limits[query], ldx_top_k_limit(&search->best[query]),
                          memory_order_relaxed);
    pthread_mutex_unlock(&search->lock);
}

/* A row is within the query's limit only if -weight(row) * dot - threshold(query) <= share(row). */
static float threshold_of(const exact_search *search, size_t query, float error) {
    float square = search->squares[query], limit = limit_of(search, query);
    if (!is_ordinary(square))
        return INFINITY;
    if (search->metric == LDX_METRIC_COSINE)
        return (limit - 1 + error) * sqrtf(square);
    return limit + error * (square + fabsf(limit) + 1) -
           (search->metric == LDX_METRIC_L2 ? square : 1);
}

static void screen_tile(exact_search *search, const ldx_batch *batch, size_t first_row, size_t rows,
                        const float *row_squares, size_t first_query, float *dots) {
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t dimension = search->dimension,
           queries = LDX_MIN(search->count - first_query, TILE_QUERIES);
    size_t columns = ldx_round_up(queries, LDX_FLOAT_PANEL_WIDTH);
    bool is_l2 = search->metric == LDX_METRIC_L2, is_dot = search->metric == LDX_METRIC_DOT;
    float error = FLT_EPSILON * (float)(dimension + 8), thresholds[TILE_QUERIES];
    for (size_t j = 0; j < queries; j++)
        thresholds[j] = threshold_of(search, first_query + j, error);
    kernels->float_panel_dots(batch->vectors + first_row * dimension, rows, dimension,
                              search->panel + first_query * dimension, columns, dots);
    for (size_t row = 0; row < rows; row++, dots += columns) {
        float square = row_squares[row], share = 0;
        if (is_ordinary(square)) {
            float weight = is_l2 ? 2 : is_dot ? 1 : 1 / sqrtf(square);
            share = is_l2 ? (error - 1) * square : is_dot ? error * square : 0;
            kernels->scale_subtract(dots, -weight, thresholds, queries, dots);
        } else {
            memset(dots, 0, queries * sizeof *dots);
        }
        uint32_t places[TILE_QUERIES];
        for (size_t found = kernels->find_at_most(dots, queries, share, places); found-- > 0;) {
            measure(search, first_query + places[found], batch, first_row + row);
            thresholds[places[found]] = threshold_of(search, first_query + places[found], error);
        }
    }
}

static ldx_status search_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                               size_t worker) {
    exact_search *search = payload;
    if (!search->panel) {
        for (size_t row = 0; row < batch->count; row++)
            for (size_t query = 0; query < search->count; query++)
                measure(search, query, batch, row);
        return LDX_OK;
    }
    for (size_t first = 0; first < batch->count; first += TILE_ROWS) {
        size_t rows = LDX_MIN(batch->count - first, TILE_ROWS);
        float squares[TILE_ROWS];
        for (size_t row = 0; row < rows; row++) {
            const float *vector = batch->vectors + (first + row) * search->dimension;
            squares[row] = ldx_kernels()->dot(vector, vector, search->dimension);
        }
        for (size_t query = 0; query < search->count; query += TILE_QUERIES)
            screen_tile(search, batch, first, rows, squares, query,
                        search->tiles + worker * TILE_ROWS * TILE_QUERIES);
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

static ldx_status prepare_product(ldx_context *ctx, ldx_arena *arena, size_t workers,
                                  exact_search *search) {
    const size_t width = LDX_FLOAT_PANEL_WIDTH, dimension = search->dimension;
    search->panel =
        ldx_arena_alloc(ctx, arena, ldx_round_up(search->count, width), dimension * sizeof(float));
    search->squares = ldx_arena_alloc(ctx, arena, search->count, sizeof(float));
    search->tiles = ldx_arena_alloc(ctx, arena, workers * TILE_ROWS * TILE_QUERIES, sizeof(float));
    if (!search->panel || !search->squares || !search->tiles)
        return LDX_NO_MEMORY;
    for (size_t query = 0; query < search->count; query++) {
        const float *vector = search->queries + query * dimension;
        float *column = search->panel + query / width * width * dimension + query % width;
        search->squares[query] = ldx_kernels()->dot(vector, vector, dimension);
        for (size_t i = 0; is_ordinary(search->squares[query]) && i < dimension; i++)
            column[i * width] = vector[i];
    }
    return LDX_OK;
}

static ldx_status run(ldx_context *ctx, ldx_arena *arena, ldx_source *source,
                      exact_search *search) {
    size_t workers = ldx_scan_workers(ctx, 0, 0);
    search->limits = ldx_arena_alloc(ctx, arena, search->count, sizeof *search->limits);
    if (!search->limits)
        return LDX_NO_MEMORY;
    for (size_t query = 0; query < search->count; query++)
        atomic_init(&search->limits[query], ldx_top_k_limit(&search->best[query]));
    if (search->count >= PRODUCT_FROM_QUERIES)
        LDX_TRY(prepare_product(ctx, arena, workers, search));
    return source->scan(ctx, source, workers, search_batch, search);
}

ldx_status ldx_exact_search(ldx_context *ctx, ldx_metric metric, const float *queries, size_t count,
                            size_t dimension, ldx_source *source, ldx_top_k *best) {
    exact_search search = {metric,    queries,      count,
                           dimension, .best = best, .lock = PTHREAD_MUTEX_INITIALIZER};
    ldx_arena arena = {0};
    ldx_status status = run(ctx, &arena, source, &search);
    ldx_arena_release(&arena);
    return status;
}
