#include "index/cluster/sample.h"

#include "base/random.h"
#include "index/cluster/outliers.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum { ROWS_FOR_CENTRE = 32, HELD_OUT_FROM = 16 * LDX_SAMPLE_QUERIES };

bool ldx_normalise(const float *vector, size_t dimension, float *unit) {
    const ldx_kernel_table *kernels = ldx_kernels();
    float square = kernels->dot(vector, vector, dimension);
    if (square > 1e-30f && square < 1e30f)
        return kernels->scale_subtract(vector, 1 / sqrtf(square), NULL, dimension, unit) > 0;
    double wide = 0;
    for (size_t i = 0; i < dimension; i++)
        wide += (double)vector[i] * vector[i];
    for (size_t i = 0; i < dimension; i++)
        unit[i] = wide > 0 ? (float)(vector[i] / sqrt(wide)) : 0;
    return wide > 0;
}

void ldx_ready_vectors(ldx_metric metric, size_t dimension, const ldx_batch *batch) {
    for (size_t row = 0; metric == LDX_METRIC_COSINE && row < batch->count; row++)
        ldx_normalise(batch->vectors + row * dimension, dimension,
                      batch->vectors + row * dimension);
}

typedef struct drawn_row {
    uint64_t draw;
    const uint8_t *bytes;
    float scale;
} drawn_row;

typedef struct collector {
    ldx_sample *sample;
    ldx_metric metric;
    uint64_t seed;
    uint64_t highest_draw; /* of the rows that are kept */
    size_t capacity;
    atomic_size_t count;
    drawn_row *rows;
    uint8_t *bytes;
    bool has_centre;
    pthread_mutex_t queries_lock;
    uint64_t query_draws[LDX_SAMPLE_QUERIES]; /* the lowest, in rising order */
    size_t query_places[LDX_SAMPLE_QUERIES];
    atomic_uint_fast64_t highest_query_draw;
} collector;

/* Any point among the rows serves, and this one is known before the first row is rounded. */
static ldx_status take_centre(ldx_context *ctx, void *payload, const ldx_batch *batch,
                              size_t worker) {
    (void)ctx, (void)worker;
    collector *work = payload;
    size_t dimension = work->sample->dimension;
    ldx_ready_vectors(work->metric, dimension, batch);
    ldx_find_centre(batch->vectors, LDX_MIN(batch->count, ROWS_FOR_CENTRE), dimension,
                    work->sample->centre);
    work->has_centre = true;
    return LDX_CANCELLED;
}

static void offer_query(collector *work, uint64_t draw, const float *vector) {
    ldx_sample *sample = work->sample;
    pthread_mutex_lock(&work->queries_lock);
    bool is_full = sample->query_count == LDX_SAMPLE_QUERIES;
    if (!is_full || draw < work->query_draws[LDX_SAMPLE_QUERIES - 1]) {
        size_t at = is_full ? LDX_SAMPLE_QUERIES - 1 : sample->query_count++;
        size_t place = is_full ? work->query_places[at] : at;
        for (; at > 0 && work->query_draws[at - 1] > draw; at--) {
            work->query_draws[at] = work->query_draws[at - 1];
            work->query_places[at] = work->query_places[at - 1];
        }
        work->query_draws[at] = draw;
        work->query_places[at] = place;
        memcpy(sample->queries + place * sample->dimension, vector,
               sample->dimension * sizeof *vector);
    }
    if (is_full)
        atomic_store(&work->highest_query_draw, work->query_draws[LDX_SAMPLE_QUERIES - 1]);
    pthread_mutex_unlock(&work->queries_lock);
}

static ldx_status take_rows(ldx_context *ctx, void *payload, const ldx_batch *batch,
                            size_t worker) {
    (void)worker;
    collector *work = payload;
    size_t dimension = work->sample->dimension;
    ldx_ready_vectors(work->metric, dimension, batch);
    for (size_t row = 0; row < batch->count; row++) {
        uint64_t draw = ldx_mix(batch->ids[row] + work->seed);
        float *vector = batch->vectors + row * dimension;
        if (draw > work->highest_draw)
            continue;
        if (draw < atomic_load_explicit(&work->highest_query_draw, memory_order_relaxed))
            offer_query(work, draw, vector);
        size_t place = atomic_fetch_add_explicit(&work->count, 1, memory_order_relaxed);
        if (place >= work->capacity)
            return ldx_fail(ctx, LDX_INTERNAL, "the sample has more rows than were planned");
        uint8_t *bytes = work->bytes + place * ldx_byte_row_length(dimension);
        float scale = ldx_byte_row_from(vector, work->sample->centre, dimension, vector, bytes);
        work->rows[place] = (drawn_row){draw, bytes, scale};
    }
    return LDX_OK;
}

/* Draws are spread evenly, so counting them into as many bins all but sorts them. */
static void order_by_draw(const collector *work, uint32_t *starts, uint32_t *order) {
    const drawn_row *rows = work->rows;
    size_t count = work->count;
    uint64_t bin_width = work->highest_draw / (count + 2) + 1;
    for (size_t row = 0; row < count; row++)
        starts[rows[row].draw / bin_width + 1]++;
    for (size_t bin = 0; bin < count + 2; bin++)
        starts[bin + 1] += starts[bin];
    for (uint32_t row = 0; row < count; row++)
        order[starts[rows[row].draw / bin_width]++] = row;
    for (size_t next = 1, at; next < count; next++) {
        uint32_t row = order[next];
        for (at = next; at > 0 && rows[order[at - 1]].draw > rows[row].draw; at--)
            order[at] = order[at - 1];
        order[at] = row;
    }
}

/* Threads delivered rows and queries in any order; their draws give the same one every time. */
static ldx_status put_in_order(ldx_context *ctx, collector *work) {
    ldx_sample *sample = work->sample;
    size_t count = work->count, row_size = sample->dimension * sizeof(float);
    const uint8_t **bytes = ldx_arena_alloc(ctx, &sample->arena, count, sizeof *bytes);
    float *scales = ldx_arena_alloc(ctx, &sample->arena, count, sizeof *scales);
    float *queries = ldx_arena_alloc(ctx, &sample->arena, sample->query_count, row_size);
    uint32_t *order = ldx_arena_alloc(ctx, &sample->arena, 2 * count + 3, sizeof *order);
    if (!bytes || !scales || !queries || !order)
        return LDX_NO_MEMORY;
    order_by_draw(work, order + count, order);
    for (size_t row = 0; row < count; row++) {
        bytes[row] = work->rows[order[row]].bytes;
        scales[row] = work->rows[order[row]].scale;
    }
    size_t held_out = count >= HELD_OUT_FROM ? sample->query_count : 0;
    sample->rows = ldx_byte_rows_slice((ldx_byte_rows){count, bytes, scales}, held_out, count);
    for (size_t query = 0; query < sample->query_count; query++)
        memcpy(queries + query * sample->dimension,
               sample->queries + work->query_places[query] * sample->dimension, row_size);
    sample->queries = queries;
    return LDX_OK;
}

ldx_status ldx_sample_collect(ldx_context *ctx, ldx_source *source, size_t dimension,
                              ldx_metric metric, uint64_t wanted, uint64_t seed,
                              ldx_sample *sample) {
    collector work = {sample,
                      metric,
                      ldx_mix(seed),
                      UINT64_MAX,
                      source->rows,
                      .queries_lock = PTHREAD_MUTEX_INITIALIZER,
                      .highest_query_draw = UINT64_MAX};
    if (source->rows > wanted) {
        work.highest_draw = UINT64_MAX / source->rows * wanted;
        work.capacity = wanted + 16 * (size_t)sqrt((double)wanted) + 64;
    }
    size_t length = ldx_byte_row_length(dimension);
    sample->dimension = dimension;
    sample->centre = ldx_arena_alloc(ctx, &sample->arena, dimension, sizeof(float));
    sample->queries =
        ldx_arena_alloc(ctx, &sample->arena, LDX_SAMPLE_QUERIES, dimension * sizeof(float));
    work.rows = ldx_arena_alloc(ctx, &sample->arena, work.capacity, sizeof *work.rows);
    work.bytes = ldx_arena_alloc(ctx, &sample->arena, work.capacity, length);
    if (!sample->centre || !sample->queries || !work.rows || !work.bytes)
        return LDX_NO_MEMORY;

    ldx_status status = source->scan(ctx, source, LDX_SCAN_IN_ORDER, take_centre, &work);
    if (!work.has_centre)
        return status;
    size_t held = work.capacity * (length + LDX_SAMPLE_BYTES_BESIDE_ROW);
    LDX_TRY(source->scan(ctx, source, ldx_scan_workers(ctx, held, 0), take_rows, &work));
    return put_in_order(ctx, &work);
}

void ldx_sample_release(ldx_sample *sample) { ldx_arena_release(&sample->arena); }

void ldx_sample_values(const ldx_sample *sample, size_t row, size_t first, size_t count,
                       float *values) {
    memcpy(values, sample->centre + first, count * sizeof *values);
    ldx_kernels()->add_bytes(sample->rows.bytes[row] + first, count, sample->rows.scales[row],
                             values);
}
