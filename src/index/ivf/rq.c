/* ivf-rq: multi-bit RaBitQ (Gao and Long). A rotated residual is rounded to evenly spaced levels,
 * and two factors make the product with those levels an unbiased estimate of the distance. The
 * levels' top bits are the row's signs. */
#include "index/ivf/signs.h"

#include "base/random.h"
#include "simd/prefetch.h"

#include <float.h>
#include <string.h>

static size_t length_of(const ldx_coder *coder) { return ldx_rq_level_bytes(&coder->model->shape); }
static float middle_of(const ldx_ivf_shape *shape) { return (float)((1 << shape->bits) - 1) / 2; }

static size_t record_bytes(const ldx_ivf_shape *shape) {
    return ldx_rq_level_bytes(shape) + sizeof(ldx_rq_factors);
}

static ldx_status train(ldx_context *ctx, const ldx_sample *sample, const uint32_t *lists,
                        uint64_t seed, ldx_ivf_model *model) {
    (void)ctx;
    (void)sample;
    (void)lists;
    for (size_t i = 0;
         model->shape.rotation == LDX_ROTATION_FOLDED && i < model->shape.dimension / 2; i++)
        model->rotation_signs[i] = (uint8_t)ldx_random_next(&seed);
    return LDX_OK;
}

static ldx_status prepare_encoding(ldx_context *ctx, ldx_arena *arena, ldx_coder *coder) {
    size_t lists = coder->model->shape.lists, length = coder->rotation.length;
    float *rotated = ldx_arena_alloc(ctx, arena, lists + 1, length * sizeof *rotated);
    if (!rotated)
        return LDX_NO_MEMORY;
    for (size_t list = 0; list < lists; list++) {
        memcpy(rotated + list * length, ldx_ivf_centroid(coder->model, list),
               coder->rotation.dimension * sizeof *rotated);
        ldx_rotate(&coder->rotation, rotated + list * length, rotated + lists * length);
    }
    coder->encoding = rotated;
    return LDX_OK;
}

static ldx_level_sums round_to_levels(const ldx_coder *coder, const float *residual,
                                      const float *centroid, float step, uint8_t *levels) {
    const ldx_kernel_table *kernels = ldx_kernels();
    float middle = middle_of(&coder->model->shape);
    kernels->to_bytes(residual, coder->rotation.length, step >= FLT_MIN ? 1 / step : 0,
                      middle + 0.5f, (uint8_t)(2 * middle), levels);
    return kernels->level_sums(residual, centroid, levels, coder->rotation.length, middle);
}

/* Tries the step that just holds the largest value, and the finer one that is best for a normal
 * distribution, and keeps the levels that point closer to the residual. */
static ldx_level_sums choose_levels(const ldx_coder *coder, float *residual, float square,
                                    const float *centroid, uint8_t *levels, uint8_t *spare) {
    static const float normal_steps[] = {0,      1.596f, 0.996f,  0.586f, 0.335f,
                                         0.188f, 0.104f, 0.0569f, 0.0308f};
    const ldx_ivf_shape *shape = &coder->model->shape;
    size_t length = coder->rotation.length;
    float widest = ldx_kernels()->scale_subtract(residual, 1, NULL, length, residual) /
                   (middle_of(shape) + 0.25f);
    float normal = normal_steps[shape->bits] * sqrtf(square / (float)length);
    ldx_level_sums best = round_to_levels(coder, residual, centroid, widest, levels);
    if (shape->bits == 1 || (shape->bits > 5 && widest < normal))
        return best;
    ldx_level_sums other = round_to_levels(coder, residual, centroid, normal, spare);
    if (other.r_u * sqrtf(best.u_u) <= best.r_u * sqrtf(other.u_u))
        return best;
    memcpy(levels, spare, length);
    return other;
}

static const float *rotated_centroid(const ldx_coder *coder, size_t list) {
    return (const float *)coder->encoding + list * coder->rotation.length;
}

static void encode_row(const ldx_coder *coder, const float *vector, size_t list, float *residual,
                       uint8_t *record, float *spare) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_ivf_shape *shape = &coder->model->shape;
    size_t length = coder->rotation.length;
    const float *centroid = rotated_centroid(coder, list);
    float square = kernels->dot(residual, residual, length), weight = ldx_ivf_product_weight(shape);
    ldx_level_sums sums =
        choose_levels(coder, residual, square, centroid, record, (uint8_t *)spare);
    memset(record + length, 0, length_of(coder) - length);

    float own = ldx_own_part(shape, vector, residual, centroid, length, square);
    float stretch = sums.r_u >= FLT_MIN ? square / sums.r_u : 0;
    ldx_rq_factors factors = {.add = own + weight * stretch * sums.c_u, .scale = -weight * stretch};
    ldx_sign_factors(shape, own, square, sums, &factors);
    if (ldx_rq_adds_are_rounded(shape)) /* so that the measuring of the codes sees it */
        factors.add = (factors.add + 1) - 1;
    memcpy(record + length_of(coder), &factors, sizeof factors);
}

static ldx_status encode(ldx_context *ctx, const ldx_coder *coder, const float *vectors,
                         const uint32_t *lists, size_t count, uint8_t *records, float *scratch) {
    (void)ctx;
    size_t dimension = coder->model->shape.dimension, length = coder->rotation.length;
    float *spare = scratch + LDX_MIXED_ROWS * length;
    for (size_t first = 0, end; first < count; first = end) {
        end = LDX_MIN(first + LDX_MIXED_ROWS, count);
        for (size_t row = first; row < end; row++) {
            ldx_kernels()->scale_subtract(vectors + row * dimension, 1,
                                          ldx_ivf_centroid(coder->model, lists[row]), dimension,
                                          scratch + (row - first) * length);
            ldx_prefetch(rotated_centroid(coder, lists[row]), length * sizeof(float));
        }
        ldx_rotate_rows(&coder->rotation, scratch, end - first, spare);
        for (size_t row = first; row < end; row++) {
            if (row + LDX_MIXED_ROWS < count)
                ldx_prefetch(ldx_ivf_centroid(coder->model, lists[row + LDX_MIXED_ROWS]),
                             dimension * sizeof(float));
            encode_row(coder, vectors + row * dimension, lists[row],
                       scratch + (row - first) * length, records + row * coder->record_bytes,
                       spare);
        }
    }
    return LDX_OK;
}

typedef struct body_parts {
    float *factors; /* add and scale of each row */
    uint8_t *levels;
} body_parts;

static size_t factor_bytes(size_t rows) { return ldx_round_up(rows * 2 * sizeof(float), 64); }

static body_parts parts_of(const uint8_t *body, size_t rows) {
    return (body_parts){(void *)body, (uint8_t *)body + factor_bytes(rows)};
}

static size_t body_bytes(const ldx_coder *coder, size_t rows) {
    return factor_bytes(rows) + rows * length_of(coder);
}

static void arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                    uint8_t *body, float *scratch) {
    (void)list;
    (void)scratch;
    size_t length = length_of(coder);
    body_parts parts = parts_of(body, rows);
    for (size_t row = 0; row < rows; row++, records += coder->record_bytes) {
        memcpy(parts.levels + row * length, records, length);
        memcpy(parts.factors + 2 * row, records + length + offsetof(ldx_rq_factors, add),
               2 * sizeof(float));
    }
}

static void fetch(const ldx_coder *coder, const ldx_ivf_list *list, const uint32_t *rows,
                  size_t count) {
    size_t length = length_of(coder);
    body_parts parts = parts_of(list->body, list->rows);
    for (size_t at = 0; at < count; at++) {
        ldx_prefetch_line(parts.factors + 2 * (size_t)rows[at]);
        for (size_t line = 0; line < length; line += 64)
            ldx_prefetch_line(parts.levels + rows[at] * length + line);
    }
}

static void score(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                  const uint32_t *rows, size_t count, float *distances, float *scratch) {
    (void)scratch;
    size_t length = length_of(coder);
    const ldx_sign_tables *tables = probe->query->signs;
    float middle_part = (float)(tables->sum * middle_of(&coder->model->shape));
    body_parts parts = parts_of(list->body, list->rows);
    ldx_kernels()->byte_row_dots(parts.levels, length, rows, count, tables->rotated, distances);
    for (size_t at = 0; at < count; at++) {
        const float *factors = parts.factors + 2 * (size_t)rows[at];
        distances[at] = probe->base + (factors[0] + factors[1] * (distances[at] - middle_part));
    }
}

const ldx_quantiser ldx_rq_quantiser = {
    .record_bytes = record_bytes,
    .train = train,
    .prepare_encoding = prepare_encoding,
    .encode = encode,
    .encoding_scratch_rows = 2 * (size_t)LDX_MIXED_ROWS,
    .body_bytes = body_bytes,
    .arrange = arrange,
    .fetch = fetch,
    .score = score,
};
