/* Bytes or floats only rule rows out, allowing for all that rounding can do. The rest are measured
 * in doubles, so the distances are the same for one query or many. */
#include "index/exact.h"

#include "base/call.h"
#include "base/memory.h"
#include "index/bits.h"
#include "index/screen.h"

#include <float.h>
#include <pthread.h>

/* For fewer, rounding the rows or the queries costs more than it saves. */
enum { SCREENED_FROM_QUERIES = 8, SCREENED_FROM_ROWS = 64 };

/* Nearer than this, 1 - cosine has lost half of a double's digits. */
#define ALL_BUT_PARALLEL 1e-8

static double cosine_distance(const float *a, const float *b, size_t dimension) {
    const ldx_kernel_table *kernels = ldx_kernels();
    double a_a = kernels->double_dot(a, a, dimension), b_b = kernels->double_dot(b, b, dimension);
    if (a_a == 0 || b_b == 0)
        return 1;
    double distance = 1 - kernels->double_dot(a, b, dimension) / sqrt(a_a * b_b);
    if (distance > ALL_BUT_PARALLEL)
        return distance;
    double a_factor = 1 / sqrt(a_a), b_factor = 1 / sqrt(b_b), square = 0;
    for (size_t i = 0; i < dimension; i++) {
        double gap = a[i] * a_factor - b[i] * b_factor;
        square += gap * gap;
    }
    return square / 2;
}

static double hamming_distance(const float *a, const float *b, size_t dimension) {
    int differing = 0;
    for (size_t i = 0; i < dimension; i++)
        differing += __builtin_popcount((uint8_t)((int)a[i] ^ (int)b[i]));
    return differing;
}

double ldx_exact_distance(ldx_metric metric, const float *a, const float *b, size_t dimension) {
    if (metric == LDX_METRIC_HAMMING)
        return hamming_distance(a, b, dimension);
    if (metric == LDX_METRIC_COSINE)
        return cosine_distance(a, b, dimension);
    const ldx_kernel_table *kernels = ldx_kernels();
    return metric == LDX_METRIC_L2 ? kernels->double_squared_distance(a, b, dimension)
                                   : -kernels->double_dot(a, b, dimension);
}

typedef struct exact_search {
    ldx_metric metric;
    const float *queries;
    size_t count, dimension;
    ldx_screen *screen; /* NULL to rule rows out in floats */
    float *lengths;     /* of the queries, for that */
    uint64_t *words;    /* the queries' bits, under hamming */
    ldx_top_k *best;
    _Atomic float *limits; /* of `best`, readable without the lock */
    pthread_mutex_t lock;
} exact_search;

typedef struct visit {
    exact_search *search;
    const ldx_batch *batch;
} visit;

static void measure(void *payload, size_t query, size_t row) {
    exact_search *search = ((const visit *)payload)->search;
    const ldx_batch *batch = ((const visit *)payload)->batch;
    double distance =
        ldx_exact_distance(search->metric, search->queries + query * search->dimension,
                           batch->vectors + row * search->dimension, search->dimension);
    if ((float)distance > atomic_load_explicit(&search->limits[query], memory_order_relaxed))
        return;
    pthread_mutex_lock(&search->lock);
    ldx_top_k_offer(&search->best[query], batch->ids[row], distance);
    atomic_store_explicit(&search->limits[query], ldx_top_k_limit(&search->best[query]),
                          memory_order_relaxed);
    pthread_mutex_unlock(&search->lock);
}

/* NaN where floats would overflow or lose digits, which makes every bound NaN. */
static float length_of(const float *vector, size_t dimension) {
    float square = ldx_kernels()->dot(vector, vector, dimension);
    return square > 1e-24f && square < 1e30f ? sqrtf(square) : NAN;
}

/* No more than the distance, or NaN. `lengths` is the product of the two; l2 does not use it. */
static float bound_in_floats(const exact_search *search, const ldx_kernel_table *kernels,
                             const float *query, const float *row, float lengths) {
    float error = FLT_EPSILON * (float)(search->dimension + 16);
    if (search->metric == LDX_METRIC_L2) {
        float square = kernels->squared_distance(query, row, search->dimension);
        return square < INFINITY ? square * (1 - error) - 1e-30f : NAN;
    }
    float dot = kernels->dot(query, row, search->dimension);
    return search->metric == LDX_METRIC_DOT ? -(dot + error * lengths)
                                            : 1 - dot / lengths - 2 * error;
}

static void measure_unless_beyond(visit *own) {
    const exact_search *search = own->search;
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t dimension = search->dimension;
    for (size_t row = 0; row < own->batch->count; row++) {
        const float *vector = own->batch->vectors + row * dimension;
        float length = search->metric == LDX_METRIC_L2 ? 0 : length_of(vector, dimension);
        for (size_t query = 0; query < search->count; query++) {
            float bound = bound_in_floats(search, kernels, search->queries + query * dimension,
                                          vector, length * search->lengths[query]);
            if (!(bound > atomic_load_explicit(&search->limits[query], memory_order_relaxed)))
                measure(own, query, row);
        }
    }
}

static ldx_status measure_near_bits(ldx_context *ctx, visit *own) {
    enum { STRIP_ROWS = 256 };
    const exact_search *search = own->search;
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t dimension = search->dimension, length = ldx_bit_words(dimension);
    uint64_t *words = ldx_alloc(ctx, STRIP_ROWS, length * sizeof *words);
    ldx_status status = words ? LDX_OK : LDX_NO_MEMORY;
    for (size_t first = 0; status == LDX_OK && first < own->batch->count; first += STRIP_ROWS) {
        size_t rows = LDX_MIN(own->batch->count - first, STRIP_ROWS);
        for (size_t row = 0; row < rows; row++)
            ldx_bits_from_bytes(own->batch->vectors + (first + row) * dimension, dimension,
                                words + row * length);
        for (size_t query = 0; query < search->count; query++) {
            float distances[STRIP_ROWS];
            uint32_t near[STRIP_ROWS];
            kernels->bit_distances(words, length, NULL, rows, search->words + query * length,
                                   distances);
            size_t found = kernels->find_at_most(distances, rows, search->limits[query], near);
            for (size_t at = 0; at < found; at++)
                if (distances[near[at]] <= search->limits[query])
                    measure(own, query, first + near[at]);
        }
        status = ldx_poll(ctx);
    }
    ldx_free(words);
    return status;
}

static ldx_status pack_queries(ldx_context *ctx, ldx_arena *arena, exact_search *search) {
    size_t dimension = search->dimension, length = ldx_bit_words(dimension);
    search->words = ldx_arena_alloc(ctx, arena, search->count, length * sizeof(uint64_t));
    for (size_t query = 0; search->words && query < search->count; query++)
        ldx_bits_from_bytes(search->queries + query * dimension, dimension,
                            search->words + query * length);
    return search->words ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status search_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                               size_t worker) {
    exact_search *search = payload;
    visit own = {search, batch};
    if (search->words)
        return measure_near_bits(ctx, &own);
    if (search->screen)
        return ldx_screen_rows(ctx, search->screen, worker, batch->vectors, batch->count,
                               &(ldx_screen_client){search->limits, measure, &own});
    measure_unless_beyond(&own);
    return LDX_OK;
}

ldx_status ldx_exact_search(ldx_context *ctx, ldx_metric metric, const float *queries, size_t count,
                            size_t dimension, ldx_source *source, ldx_top_k *best) {
    ldx_arena arena = {0};
    exact_search search = {.metric = metric,
                           .queries = queries,
                           .count = count,
                           .dimension = dimension,
                           .lengths = ldx_arena_alloc(ctx, &arena, count, sizeof(float)),
                           .best = best,
                           .limits = ldx_arena_alloc(ctx, &arena, count, sizeof(_Atomic float)),
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    size_t workers = ldx_scan_workers(ctx, 0, 0);
    ldx_status status = LDX_NO_MEMORY;
    if (!search.lengths || !search.limits)
        goto done;
    for (size_t query = 0; query < count; query++) {
        atomic_init(&search.limits[query], ldx_top_k_limit(&best[query]));
        search.lengths[query] = length_of(queries + query * dimension, dimension);
    }
    status = LDX_OK;
    if (metric == LDX_METRIC_HAMMING)
        status = pack_queries(ctx, &arena, &search);
    else if (count >= SCREENED_FROM_QUERIES && source->rows >= SCREENED_FROM_ROWS &&
             dimension <= LDX_SCREEN_MOST_DIMENSIONS)
        status =
            ldx_screen_new(ctx, &arena, metric, queries, count, dimension, workers, &search.screen);
    if (status == LDX_OK)
        status = source->scan(ctx, source, workers, search_batch, &search);
done:
    ldx_arena_release(&arena);
    return status;
}
