/* ivf-sq: a byte for each dimension, spread evenly between two bounds.
 *
 * A list in memory is its rows' codes, each padded to 16, then each row's part of the distance that
 * does not depend on the query. */
#include "index/ivf/quantiser.h"

#include "base/memory.h"
#include "index/cluster/outliers.h"
#include "simd/prefetch.h"
#include "simd/quad.h"

#include <float.h>
#include <string.h>

static size_t record_bytes(const ldx_ivf_shape *shape) { return shape->dimension; }
static size_t stride_of(const ldx_coder *coder) { return ldx_round_up(coder->record_bytes, 16); }

/* A code stands for origin + lower + (code + place) * STEP(lower, upper). */
typedef struct grid {
    const float *lower, *upper, *origin;
    float place;
} grid;

static grid grid_of(const ldx_ivf_model *model, size_t list) {
    size_t at = model->shape.bound_sets > 1 ? list * model->shape.dimension : 0;
    return (grid){model->lower + at, model->upper + at, ldx_ivf_origin(model, list),
                  ldx_sq_place_in_step(model)};
}

#define STEP(lower, upper) (((upper) - (lower)) * (1.0f / 255))

static ldx_status train(ldx_context *ctx, const ldx_sample *sample, const uint32_t *lists,
                        uint64_t seed, ldx_ivf_model *model) {
    (void)seed;
    size_t dimension = sample->dimension;
    float *values = ldx_alloc(ctx, dimension, sizeof *values), *lower = model->lower,
          *upper = model->upper;
    if (!values)
        return LDX_NO_MEMORY;
    /* An outlier's codes stop at the bounds. Widening them for it would blur every other row. */
    float fence = ldx_outlier_fence(sample->rows.scales, sample->rows.count);
    for (size_t i = 0; i < dimension; i++) {
        lower[i] = FLT_MAX;
        upper[i] = -FLT_MAX;
    }
    for (size_t row = 0; row < sample->rows.count; row++) {
        if (sample->rows.scales[row] > fence)
            continue;
        const float *origin = ldx_ivf_origin(model, lists[row]);
        /* The row itself may have lain anywhere within half a step of its bytes. */
        float rounding = sample->rows.scales[row] / 2;
        ldx_sample_values(sample, row, 0, dimension, values);
        for (size_t i = 0; i < dimension; i++) {
            float low = values[i] - origin[i] - rounding, high = low + 2 * rounding;
            lower[i] = low < lower[i] ? low : lower[i];
            upper[i] = high > upper[i] ? high : upper[i];
        }
    }
    ldx_free(values);
    for (size_t pass = 0; model->shape.has_one_range && pass < 2; pass++) {
        for (size_t i = 0; i < dimension; i++) {
            lower[0] = lower[i] = fminf(lower[0], lower[i]);
            upper[0] = upper[i] = fmaxf(upper[0], upper[i]);
        }
    }
    return LDX_OK;
}

static ldx_status encode(ldx_context *ctx, const ldx_coder *coder, const float *vectors,
                         const uint32_t *lists, size_t count, uint8_t *records, float *scratch) {
    (void)ctx;
    size_t dimension = coder->record_bytes;
    float *starts = scratch, *densities = starts + dimension, *levels = densities + dimension;
    grid own = grid_of(coder->model, 0);
    for (size_t i = 0; i < dimension; i++) {
        float step = STEP(own.lower[i], own.upper[i]);
        starts[i] = own.lower[i] + step * own.place;
        densities[i] = step >= FLT_MIN ? 1 / step : 0;
    }
    for (size_t row = 0; row < count; row++, vectors += dimension) {
        const float *origin = ldx_ivf_origin(coder->model, lists[row]);
        size_t i = 0;
        for (; i + 4 <= dimension; i += 4)
            *(ldx_quad *)(levels + i) =
                (ldx_quad_at(vectors + i) - ldx_quad_at(origin + i) - ldx_quad_at(starts + i)) *
                ldx_quad_at(densities + i);
        for (; i < dimension; i++)
            levels[i] = (vectors[i] - origin[i] - starts[i]) * densities[i];
        ldx_kernels()->to_bytes(levels, dimension, 1, 0.5f, 255, records + row * dimension);
    }
    return LDX_OK;
}

static size_t body_bytes(const ldx_coder *coder, size_t rows) {
    return rows * (stride_of(coder) + sizeof(float));
}

static ldx_quad quad_of_codes(const uint8_t *codes) {
    typedef uint8_t four_codes __attribute__((vector_size(4), aligned(1), may_alias));
    return __builtin_convertvector(*(const four_codes *)codes, ldx_quad);
}

/* Measured from the list's origin. */
static void decode_offset(const ldx_coder *coder, size_t list, const uint8_t *record,
                          float *offset) {
    grid own = grid_of(coder->model, list);
    size_t dimension = coder->record_bytes, i = 0;
    for (; i + 4 <= dimension; i += 4) {
        ldx_quad lower = ldx_quad_at(own.lower + i);
        *(ldx_quad *)(offset + i) = lower + STEP(lower, ldx_quad_at(own.upper + i)) *
                                                (quad_of_codes(record + i) + own.place);
    }
    for (; i < dimension; i++)
        offset[i] =
            own.lower[i] + STEP(own.lower[i], own.upper[i]) * ((float)record[i] + own.place);
}

static void add_origin(const ldx_coder *coder, size_t list, float *offset) {
    const ldx_kernel_table *kernels = ldx_kernels();
    kernels->scale_subtract(offset, -1, ldx_ivf_origin(coder->model, list), coder->record_bytes,
                            offset);
    kernels->scale_subtract(offset, -1, NULL, coder->record_bytes, offset);
}

static void decode(const ldx_coder *coder, size_t list, const uint8_t *record, float *vector) {
    decode_offset(coder, list, record, vector);
    add_origin(coder, list, vector);
}

static void arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                    uint8_t *body, float *scratch) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_ivf_shape *shape = &coder->model->shape;
    size_t dimension = shape->dimension, stride = stride_of(coder);
    float *own_parts = (void *)(body + rows * stride);
    memset(body, 0, body_bytes(coder, rows));
    for (size_t row = 0; row < rows; row++, records += dimension) {
        memcpy(body + row * stride, records, dimension);
        if (shape->metric == LDX_METRIC_DOT)
            continue;
        decode_offset(coder, list, records, scratch);
        own_parts[row] =
            kernels->dot(scratch, scratch, dimension) * ldx_ivf_product_weight(shape) / 2;
        if (shape->metric != LDX_METRIC_COSINE)
            continue;
        add_origin(coder, list, scratch);
        own_parts[row] += ldx_ivf_zero_correction(shape, kernels->dot(scratch, scratch, dimension));
    }
}

static void fetch(const ldx_coder *coder, const ldx_ivf_list *list, const uint32_t *rows,
                  size_t count) {
    size_t stride = stride_of(coder);
    for (size_t at = 0; at < count; at++) {
        ldx_prefetch(list->body + rows[at] * stride, stride);
        ldx_prefetch_line(list->body + list->rows * stride + rows[at] * sizeof(float));
    }
}

/* Gives what a query weighs each code by, and returns its product with codes that are all 0. */
static float weigh_codes(const ldx_coder *coder, size_t list, const float *query, float *weights) {
    grid own = grid_of(coder->model, list);
    const float *origin =
        coder->model->shape.metric == LDX_METRIC_DOT ? coder->model->zeros : own.origin;
    size_t dimension = coder->record_bytes, i = 0;
    ldx_quad sums = {0};
    for (; i + 4 <= dimension; i += 4) {
        ldx_quad lower = ldx_quad_at(own.lower + i), step = STEP(lower, ldx_quad_at(own.upper + i));
        ldx_quad offset = ldx_quad_at(query + i) - ldx_quad_at(origin + i);
        sums += offset * (lower + step * own.place);
        *(ldx_quad *)(weights + i) = offset * step;
    }
    for (; i < dimension; i++) {
        float step = STEP(own.lower[i], own.upper[i]), offset = query[i] - origin[i];
        sums[0] += offset * (own.lower[i] + step * own.place);
        weights[i] = offset * step;
    }
    memset(weights + dimension, 0, (stride_of(coder) - dimension) * sizeof *weights);
    return ldx_quad_sum(sums);
}

static void score(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                  const uint32_t *rows, size_t count, float *distances, float *scratch) {
    size_t stride = stride_of(coder);
    float at_start = weigh_codes(coder, list->number, probe->query->vector, scratch);
    float base = ldx_ivf_origin_base(coder, probe),
          weight = ldx_ivf_product_weight(&coder->model->shape);
    ldx_kernels()->byte_row_dots(list->body, stride, rows, count, scratch, distances);
    const float *own_parts = (const void *)(list->body + list->rows * stride);
    for (size_t at = 0; at < count; at++)
        distances[at] = base + own_parts[rows[at]] - weight * (at_start + distances[at]);
}

const ldx_quantiser ldx_sq_quantiser = {
    .record_bytes = record_bytes,
    .train = train,
    .trains_on_rows = true,
    .encode = encode,
    .encoding_scratch_rows = 3,
    .body_bytes = body_bytes,
    .arrange = arrange,
    .decode = decode,
    .fetch = fetch,
    .score = score,
};
