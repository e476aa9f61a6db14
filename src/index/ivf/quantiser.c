#include "index/ivf/quantiser.h"

#include "index/bits.h"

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
    if (model->shape.coding != LDX_IVF_RQ)
        return LDX_OK;
    return ldx_rotation_init(ctx, arena, model, &coder->rotation);
}

static size_t vector_bytes(const ldx_coder *coder) {
    return ldx_round_up(coder->model->shape.dimension * sizeof(float), 64);
}

size_t ldx_ivf_query_bytes(const ldx_coder *coder) {
    size_t tables = coder->quantiser->table_bytes ? coder->quantiser->table_bytes(coder) : 0;
    return vector_bytes(coder) + ldx_round_up(tables, 64);
}

ldx_ivf_query ldx_ivf_query_prepare(const ldx_coder *coder, const float *vector, void *storage,
                                    float *scratch) {
    const ldx_ivf_shape *shape = &coder->model->shape;
    size_t dimension = shape->dimension;
    float *own = storage, *plain = shape->has_transform ? scratch : own;
    ldx_ivf_query query = {own, (char *)storage + vector_bytes(coder), 0};
    if (shape->metric == LDX_METRIC_HAMMING) {
        ldx_bits_from_bytes(vector, dimension / 8, (void *)scratch);
        ldx_bits_to_coordinates((const uint8_t *)scratch, dimension / 8, plain);
    } else {
        memcpy(plain, vector, dimension * sizeof *vector);
    }
    if (shape->metric == LDX_METRIC_COSINE && !ldx_normalise(plain, dimension, plain))
        query.shift = ldx_ivf_zero_correction(shape, 0);
    for (size_t i = 0; shape->has_transform && i < dimension; i++)
        own[i] = ldx_kernels()->dot(coder->model->transform + i * dimension, plain, dimension);
    if (coder->quantiser->prepare_query)
        coder->quantiser->prepare_query(coder, own, query.tables, scratch);
    return query;
}

ldx_ivf_probe ldx_ivf_probe_at(const ldx_coder *coder, const ldx_ivf_query *query, size_t list) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_ivf_shape *shape = &coder->model->shape;
    const float *origin = ldx_ivf_origin(coder->model, list);
    float square = kernels->squared_distance(query->vector, origin, shape->dimension);
    float base = shape->metric == LDX_METRIC_DOT
                     ? -kernels->dot(query->vector, origin, shape->dimension)
                     : square * ldx_ivf_product_weight(shape) / 2;
    return (ldx_ivf_probe){query, sqrtf(square), base + query->shift};
}
