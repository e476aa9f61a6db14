/* ivf-flat: the vectors themselves. */
#include "index/ivf/quantiser.h"

#include "simd/prefetch.h"

#include <string.h>

static size_t record_bytes(const ldx_ivf_shape *shape) { return shape->dimension * sizeof(float); }

static ldx_status encode(ldx_context *ctx, const ldx_coder *coder, const float *vectors,
                         const uint32_t *lists, size_t count, uint8_t *records, float *scratch) {
    (void)ctx;
    (void)lists;
    (void)scratch;
    memcpy(records, vectors, count * coder->record_bytes);
    return LDX_OK;
}

static size_t body_bytes(const ldx_coder *coder, size_t rows) { return rows * coder->record_bytes; }

static void decode(const ldx_coder *coder, size_t list, const uint8_t *record, float *vector) {
    (void)list;
    memcpy(vector, record, coder->record_bytes);
    /* Unit vectors that a file kept as halves are no longer quite unit. */
    if (coder->model->shape.metric == LDX_METRIC_COSINE)
        ldx_normalise(vector, coder->model->shape.dimension, vector);
}

static void arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                    uint8_t *body, float *scratch) {
    (void)scratch;
    for (size_t at = 0; at < body_bytes(coder, rows); at += coder->record_bytes)
        decode(coder, list, records + at, (void *)(body + at));
}

static void fetch(const ldx_coder *coder, const ldx_ivf_list *list, const uint32_t *rows,
                  size_t count) {
    enum { MOST_BYTES = 512 }; /* after which the processor follows by itself */
    for (size_t at = 0; at < count; at++)
        ldx_prefetch(list->body + rows[at] * coder->record_bytes,
                     LDX_MIN(coder->record_bytes, MOST_BYTES));
}

static void score(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                  const uint32_t *rows, size_t count, float *distances, float *scratch) {
    (void)scratch;
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t dimension = coder->model->shape.dimension;
    ldx_metric metric = coder->model->shape.metric;
    const float *vectors = (const void *)list->body, *query = probe->query->vector;
    for (size_t at = 0; at < count; at++) {
        const float *vector = vectors + rows[at] * dimension;
        float distance = metric == LDX_METRIC_L2
                             ? kernels->squared_distance(query, vector, dimension)
                             : -kernels->dot(query, vector, dimension);
        /* Near 1, a cosine has too few digits left. */
        if (metric == LDX_METRIC_COSINE)
            distance = distance > -0.999f ? 1 + distance
                                          : kernels->squared_distance(query, vector, dimension) / 2;
        distances[at] = distance;
    }
}

const ldx_quantiser ldx_flat_quantiser = {
    .record_bytes = record_bytes,
    .encode = encode,
    .body_bytes = body_bytes,
    .arrange = arrange,
    .decode = decode,
    .fetch = fetch,
    .score = score,
};
