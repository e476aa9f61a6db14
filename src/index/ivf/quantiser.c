#include "index/ivf/quantiser.h"

#include "index/bits.h"
#include "index/ivf/signs.h"

#include <string.h>

static const ldx_quantiser *const quantisers[] = {[LDX_IVF_FLAT] = &ldx_flat_quantiser,
                                                  [LDX_IVF_SQ] = &ldx_sq_quantiser,
                                                  [LDX_IVF_PQ] = &ldx_pq_quantiser,
                                                  [LDX_IVF_RQ] = &ldx_rq_quantiser};

const ldx_quantiser *ldx_quantiser_of(const ldx_ivf_shape *shape) {
    return shape->metric == LDX_METRIC_HAMMING ? &ldx_bit_quantiser : quantisers[shape->coding];
}

size_t ldx_ivf_record_bytes(const ldx_ivf_shape *shape) {
    return ldx_quantiser_of(shape)->record_bytes(shape);
}

size_t ldx_encoding_scratch_floats(const ldx_ivf_shape *shape) {
    return ldx_round_up(shape->dimension, 64) * ldx_quantiser_of(shape)->encoding_scratch_rows;
}

ldx_status ldx_coder_init(ldx_context *ctx, ldx_arena *arena, const ldx_ivf_model *model,
                          ldx_coder *coder) {
    *coder =
        (ldx_coder){model, ldx_quantiser_of(&model->shape), ldx_ivf_record_bytes(&model->shape)};
    if (model->shape.metric == LDX_METRIC_HAMMING)
        return LDX_OK;
    /* Signs that no file holds may be taken in any rotation. */
    ldx_ivf_model rotated = *model;
    if (model->shape.coding != LDX_IVF_RQ)
        rotated.shape.rotation = LDX_ROTATION_SHUFFLED;
    return ldx_rotation_init(ctx, arena, &rotated, &coder->rotation);
}

static size_t vector_bytes(const ldx_coder *coder) {
    return ldx_round_up(coder->model->shape.dimension * sizeof(float), 64);
}

static size_t word_bytes(const ldx_coder *coder) {
    return coder->model->shape.metric == LDX_METRIC_HAMMING ? ldx_round_up(coder->record_bytes, 64)
                                                            : 0;
}

size_t ldx_ivf_query_bytes(const ldx_coder *coder) {
    return vector_bytes(coder) + ldx_sign_tables_bytes(coder) + word_bytes(coder);
}

ldx_ivf_query ldx_ivf_query_prepare(const ldx_coder *coder, const float *vector, void *storage,
                                    float *scratch) {
    const ldx_ivf_shape *shape = &coder->model->shape;
    size_t dimension = shape->dimension;
    float *own = storage, *plain = shape->has_transform ? scratch : own;
    ldx_sign_tables *signs = (void *)((char *)storage + vector_bytes(coder));
    ldx_ivf_query query = {own, signs};
    if (shape->metric == LDX_METRIC_HAMMING) {
        uint64_t *words = (void *)((char *)signs + ldx_sign_tables_bytes(coder));
        ldx_bits_from_bytes(vector, dimension / 8, words);
        query.words = words;
        ldx_bits_to_coordinates((const uint8_t *)words, dimension / 8, plain);
    } else {
        memcpy(plain, vector, dimension * sizeof *vector);
    }
    if (shape->metric == LDX_METRIC_COSINE && !ldx_normalise(plain, dimension, plain))
        query.shift = ldx_ivf_zero_correction(shape, 0);
    for (size_t i = 0; shape->has_transform && i < dimension; i++)
        own[i] = ldx_kernels()->dot(coder->model->transform + i * dimension, plain, dimension);
    ldx_sign_tables_prepare(coder, own, signs, scratch);
    query.at_zero = query.shift;
    if (!shape->is_residual && shape->metric != LDX_METRIC_DOT)
        query.at_zero +=
            ldx_kernels()->dot(own, own, dimension) * ldx_ivf_product_weight(shape) / 2;
    return query;
}

ldx_ivf_probe ldx_ivf_probe_at(const ldx_coder *coder, const ldx_ivf_query *query, size_t list) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_ivf_shape *shape = &coder->model->shape;
    if (shape->metric == LDX_METRIC_HAMMING)
        return (ldx_ivf_probe){query};
    const float *centroid = ldx_ivf_centroid(coder->model, list);
    float square = kernels->squared_distance(query->vector, centroid, shape->dimension);
    float base = shape->metric == LDX_METRIC_DOT
                     ? -kernels->dot(query->vector, centroid, shape->dimension)
                     : square * ldx_ivf_product_weight(shape) / 2;
    return (ldx_ivf_probe){query, sqrtf(square), base + query->shift};
}
