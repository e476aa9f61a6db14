#include "index/ivf/signs.h"

#include <float.h>
#include <string.h>

/* The signs miss the product by about 0.3 * gap * scale, a standard deviation: half the sine of the
 * angle between a random vector and its signs. */
#define SIGN_DEVIATION 0.3f
/* The rounding of the look-up table is seldom large enough to cost anything, so it gets more. */
#define TABLE_DEVIATIONS 3.5f

/* A bound allows for so many, so that it loses fewer neighbours than the codes do. */
static float deviations_of(const ldx_ivf_shape *shape) {
    if (shape->coding == LDX_IVF_FLAT)
        return 3.0f;
    return shape->coding != LDX_IVF_PQ && shape->bits == 8 ? 2.4f : 1.9f;
}

static size_t length_of(const ldx_coder *coder) { return ldx_rq_level_bytes(&coder->model->shape); }
static bool is_of_bits(const ldx_coder *coder) {
    return coder->model->shape.metric == LDX_METRIC_HAMMING;
}

size_t ldx_sign_tables_bytes(const ldx_coder *coder) {
    return sizeof(ldx_sign_tables) + length_of(coder) * (sizeof(float) + 4);
}

/* Packed bits are their own signs, and the entries of this table add up to the distance. */
static void prepare_for_bits(const ldx_coder *coder, const float *vector, ldx_sign_tables *tables) {
    size_t length = length_of(coder);
    *tables = (ldx_sign_tables){.step = 1};
    for (size_t i = 0; i < length; i++)
        tables->rotated[i] = i < coder->model->shape.dimension ? 1 - 2 * vector[i] : 1;
    ldx_kernels()->sign_table(tables->rotated, length, 1, (uint8_t *)(tables->rotated + length));
}

void ldx_sign_tables_prepare(const ldx_coder *coder, const float *vector, ldx_sign_tables *tables,
                             float *scratch) {
    if (is_of_bits(coder)) {
        prepare_for_bits(coder, vector, tables);
        return;
    }
    size_t length = length_of(coder), dimension = coder->rotation.dimension;
    float *rotated = memcpy(tables->rotated, vector, dimension * sizeof *vector);
    memset(rotated + dimension, 0, (length - dimension) * sizeof *vector);
    ldx_rotate(&coder->rotation, rotated, scratch);
    double sum = 0;
    float magnitude = 0, widest = 0;
    for (const float *quad = rotated; quad < rotated + length; quad += 4) {
        float width = (fabsf(quad[0]) + fabsf(quad[1])) + (fabsf(quad[2]) + fabsf(quad[3]));
        sum += (quad[0] + quad[1]) + (quad[2] + quad[3]);
        magnitude += width;
        widest = width > widest ? width : widest;
    }
    tables->sum = sum;
    tables->step = widest / 127;
    ldx_kernels()->sign_table(rotated, length, tables->step >= FLT_MIN ? 1 / tables->step : 0,
                              (uint8_t *)(rotated + length));
    /* Each of length / 4 entries is rounded with a variance of a twelfth. */
    tables->offset = -magnitude / 2 + TABLE_DEVIATIONS * tables->step * sqrtf((float)length / 48);
}

float ldx_own_part(const ldx_ivf_shape *shape, const float *vector, const float *residual,
                   const float *centroid, size_t length, float square) {
    const ldx_kernel_table *kernels = ldx_kernels();
    if (shape->metric == LDX_METRIC_DOT)
        return -kernels->dot(residual, centroid, length);
    float own = square * ldx_ivf_product_weight(shape) / 2;
    if (shape->metric == LDX_METRIC_COSINE)
        own += ldx_ivf_zero_correction(shape, kernels->dot(vector, vector, shape->dimension));
    return own;
}

void ldx_sign_factors(const ldx_ivf_shape *shape, float own, float square, ldx_level_sums sums,
                      ldx_rq_factors *factors) {
    float weight = ldx_ivf_product_weight(shape),
          stretch = sums.r_s >= FLT_MIN ? square / sums.r_s : 0;
    factors->sign_add = own + weight * stretch * sums.c_s;
    factors->sign_scale = -weight * stretch;
    factors->sign_error =
        sqrtf(fmaxf(stretch * stretch * (float)ldx_rotated_length(shape) / 4 - square, 0));
}

/* Each is padded to whole blocks. */
typedef struct sign_rows {
    size_t length;
    float *adds, *scales;
    uint8_t *blocks;
} sign_rows;

static sign_rows rows_of(const ldx_coder *coder, const uint8_t *signs, size_t rows) {
    size_t padded = ldx_round_up(rows, LDX_SIGN_BLOCK_ROWS);
    float *adds = (void *)signs;
    return (sign_rows){length_of(coder), adds, adds + padded, (uint8_t *)(adds + 2 * padded)};
}

size_t ldx_signs_bytes(const ldx_coder *coder, size_t rows) {
    return ldx_round_up(rows, LDX_SIGN_BLOCK_ROWS) * (2 * sizeof(float) + length_of(coder) / 8);
}

size_t ldx_signs_scratch_floats(const ldx_coder *coder) {
    return length_of(coder) * (coder->quantiser->decode ? 3 * LDX_MIXED_ROWS + 1 : 1);
}

void ldx_signs_clear(const ldx_coder *coder, size_t rows, uint8_t *signs) {
    sign_rows to = rows_of(coder, memset(signs, 0, ldx_signs_bytes(coder, rows)), rows);
    /* No limit admits NaN. */
    for (size_t row = rows; row % LDX_SIGN_BLOCK_ROWS != 0; row++)
        to.adds[row] = NAN;
}

static void put_row(const sign_rows *to, size_t row, const uint8_t *levels, unsigned bit, float add,
                    float scale) {
    size_t lane = row % LDX_SIGN_BLOCK_ROWS;
    ldx_kernels()->pack_signs(levels, to->length, bit, lane,
                              to->blocks + (row - lane) * to->length / 8);
    to->adds[row] = add;
    to->scales[row] = scale;
}

/* A bound allows for what a file has rounded away. */
static void lower_for_rounding(const ldx_coder *coder, float *adds, size_t count) {
    for (size_t row = 0; ldx_rq_adds_are_rounded(&coder->model->shape) && row < count; row++)
        adds[row] -= FLT_EPSILON;
}

static void put_levels(const ldx_coder *coder, const uint8_t *records, size_t rows,
                       const sign_rows *to) {
    for (size_t row = 0; row < rows; row++, records += coder->record_bytes) {
        ldx_rq_factors factors;
        memcpy(&factors, records + to->length, sizeof factors);
        put_row(to, row, records, coder->model->shape.bits - 1, factors.sign_add,
                factors.sign_scale);
    }
    lower_for_rounding(coder, to->adds, rows);
}

static void put_bits(const ldx_coder *coder, const uint8_t *records, size_t rows,
                     const sign_rows *to) {
    ldx_kernels()->place_signs(records, coder->record_bytes, rows, 0, to->length, to->blocks);
    for (size_t row = 0; row < rows; row++)
        to->scales[row] = 1;
}

static void put_decoded(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                        const sign_rows *to, float *scratch) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_ivf_shape *shape = &coder->model->shape;
    const float *centroid = ldx_ivf_centroid(coder->model, list);
    size_t length = to->length, strip = LDX_MIXED_ROWS * length;
    float *vectors = scratch, *residuals = vectors + strip, *spare = residuals + strip;
    float *rotated = memcpy(spare + strip, centroid, shape->dimension * sizeof(float));
    ldx_rotate(&coder->rotation, rotated, spare);
    for (size_t first = 0; first < rows; first += LDX_MIXED_ROWS) {
        size_t count = LDX_MIN(rows - first, LDX_MIXED_ROWS);
        for (size_t at = 0; at < count * length; at += length, records += coder->record_bytes) {
            coder->quantiser->decode(coder, list, records, vectors + at);
            kernels->scale_subtract(vectors + at, 1, centroid, shape->dimension, residuals + at);
        }
        ldx_rotate_rows(&coder->rotation, residuals, count, spare);
        for (size_t row = 0; row < count; row++) {
            const float *residual = residuals + row * length;
            float square = kernels->dot(residual, residual, length);
            uint8_t *levels = (uint8_t *)spare;
            kernels->to_bytes(residual, length, square >= FLT_MIN ? 1 / sqrtf(square) : 0, 1, 1,
                              levels);
            ldx_rq_factors factors;
            ldx_sign_factors(
                shape,
                ldx_own_part(shape, vectors + row * length, residual, rotated, length, square),
                square, kernels->level_sums(residual, rotated, levels, length, 0.5f), &factors);
            put_row(to, first + row, levels, 0, factors.sign_add, factors.sign_scale);
        }
    }
}

void ldx_signs_arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                       uint8_t *signs, float *scratch) {
    sign_rows to = rows_of(coder, signs, rows);
    ldx_signs_clear(coder, rows, signs);
    if (coder->quantiser->decode)
        put_decoded(coder, list, records, rows, &to, scratch);
    else if (is_of_bits(coder))
        put_bits(coder, records, rows, &to);
    else
        put_levels(coder, records, rows, &to);
}

void ldx_signs_copy(const ldx_coder *coder, const ldx_stored_signs *stored, size_t first,
                    size_t count, size_t rows, uint8_t *signs) {
    sign_rows to = rows_of(coder, signs, rows);
    memcpy(to.adds + first, stored->adds, count * sizeof(float));
    lower_for_rounding(coder, to.adds + first, count);
    memcpy(to.scales + first, stored->scales, count * sizeof(float));
    ldx_kernels()->place_signs(stored->bits, stored->row_bytes, count, first, to.length, to.blocks);
}

void ldx_signs_bound(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probes,
                     size_t count) {
    sign_rows rows = rows_of(coder, list->signs, list->rows);
    ldx_sign_query queries[LDX_SIGN_QUERIES];
    float room = deviations_of(&coder->model->shape) * SIGN_DEVIATION;
    for (size_t i = 0; i < count; i++) {
        const ldx_sign_tables *tables = probes[i].query->signs;
        /* Scales are negative, so a larger product gives a lower bound. */
        queries[i] = (ldx_sign_query){(const uint8_t *)(tables->rotated + rows.length),
                                      tables->step,
                                      tables->offset + room * probes[i].gap,
                                      probes[i].limit - probes[i].base,
                                      probes[i].bounds,
                                      probes[i].masks};
    }
    ldx_kernels()->scan_signs(&(ldx_sign_blocks){rows.blocks,
                                                 ldx_divide_up(list->rows, LDX_SIGN_BLOCK_ROWS),
                                                 rows.length, rows.adds, rows.scales},
                              queries, count);
}
