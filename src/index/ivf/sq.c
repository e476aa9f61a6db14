/* ivf-sq: a byte for each dimension, spread evenly between two bounds.
 *
 * A list in memory is its rows' codes, each padded to 16, then each row's part of the distance that
 * does not depend on the query. */
#include "index/ivf/quantiser.h"

#include "base/memory.h"
#include "index/cluster/outliers.h"

#include <float.h>
#include <string.h>

static size_t record_bytes(const ldx_ivf_shape *shape) { return shape->dimension; }
static size_t stride_of(const ldx_coder *coder) { return ldx_round_up(coder->record_bytes, 16); }

/* A code stands for start + code * step, measured from the list's origin. */
static void read_grid(const ldx_ivf_model *model, size_t list, float *starts, float *steps) {
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t dimension = model->shape.dimension,
           at = model->shape.bound_sets > 1 ? list * dimension : 0;
    kernels->scale_subtract(model->upper + at, 1, model->lower + at, dimension, steps);
    kernels->scale_subtract(steps, 1.0f / 255, NULL, dimension, steps);
    kernels->scale_subtract(steps, -ldx_sq_place_in_step(model), model->lower + at, dimension,
                            starts);
    kernels->scale_subtract(starts, -1, NULL, dimension, starts);
}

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
    read_grid(coder->model, 0, starts, densities);
    for (size_t i = 0; i < dimension; i++)
        densities[i] = densities[i] >= FLT_MIN ? 1 / densities[i] : 0;
    for (size_t row = 0; row < count; row++, vectors += dimension) {
        const float *origin = ldx_ivf_origin(coder->model, lists[row]);
        for (size_t i = 0; i < dimension; i++)
            levels[i] = (vectors[i] - origin[i] - starts[i]) * densities[i];
        ldx_kernels()->to_bytes(levels, dimension, 1, 0.5f, 255, records + row * dimension);
    }
    return LDX_OK;
}

static size_t body_bytes(const ldx_coder *coder, size_t rows) {
    return rows * (stride_of(coder) + sizeof(float));
}

static void arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                    uint8_t *body, float *scratch) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_ivf_shape *shape = &coder->model->shape;
    size_t dimension = shape->dimension, stride = stride_of(coder);
    float *starts = scratch, *steps = starts + dimension, *negated = steps + dimension;
    float *own_parts = (void *)(body + rows * stride);
    read_grid(coder->model, list, starts, steps);
    memset(body, 0, rows * stride);
    for (size_t row = 0; row < rows; row++, records += dimension) {
        memcpy(body + row * stride, records, dimension);
        own_parts[row] = 0;
        if (shape->metric == LDX_METRIC_DOT)
            continue;
        for (size_t i = 0; i < dimension; i++)
            negated[i] = -(starts[i] + steps[i] * (float)records[i]);
        float square =
            kernels->squared_distance(negated, ldx_ivf_origin(coder->model, list), dimension);
        own_parts[row] =
            kernels->dot(negated, negated, dimension) * ldx_ivf_product_weight(shape) / 2 +
            ldx_ivf_zero_correction(shape, square);
    }
}

static void score(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                  const uint32_t *rows, size_t count, float *distances, float *scratch) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_ivf_shape *shape = &coder->model->shape;
    size_t dimension = shape->dimension, stride = stride_of(coder);
    float *weights = scratch, *starts = weights + stride, *steps = starts + stride;
    const float *origin =
        shape->metric == LDX_METRIC_DOT ? NULL : ldx_ivf_origin(coder->model, list->number);
    read_grid(coder->model, list->number, starts, steps);
    kernels->scale_subtract(probe->query->vector, 1, origin, dimension, weights);
    float at_start = kernels->dot(weights, starts, dimension);
    for (size_t i = 0; i < stride; i++)
        weights[i] = i < dimension ? weights[i] * steps[i] : 0;
    kernels->byte_row_dots(list->body, stride, rows, count, weights, distances);
    const float *own_parts = (const void *)(list->body + list->rows * stride);
    for (size_t at = 0; at < count; at++)
        distances[at] = probe->base + own_parts[rows[at]] -
                        ldx_ivf_product_weight(shape) * (at_start + distances[at]);
}

const ldx_quantiser ldx_sq_quantiser = {
    .record_bytes = record_bytes,
    .train = train,
    .trains_on_rows = true,
    .encode = encode,
    .encoding_scratch_rows = 3,
    .body_bytes = body_bytes,
    .arrange = arrange,
    .score = score,
};
