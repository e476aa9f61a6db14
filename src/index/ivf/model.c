#include "index/ivf/model.h"

#include "base/random.h"
#include "simd/kernels.h"

_Static_assert(sizeof(ldx_ivf_shape) == 48, "the shape has no padding");

static bool suits_coding(const ldx_ivf_shape *shape) {
    bool is_rotated = shape->rotation == LDX_ROTATION_SHUFFLED ||
                      (shape->rotation == LDX_ROTATION_FOLDED && shape->dimension % 8 == 0);
    if (shape->metric == LDX_METRIC_HAMMING || shape->element_bytes == 1)
        return shape->metric == LDX_METRIC_HAMMING && shape->coding == LDX_IVF_FLAT &&
               shape->bits == 0 && shape->dimension % 8 == 0;
    switch (shape->coding) {
    case LDX_IVF_FLAT:
        return shape->bits == 0;
    case LDX_IVF_SQ:
        return shape->bits == 8 && (shape->bound_sets == 1 || shape->bound_sets == shape->lists);
    case LDX_IVF_PQ:
        return shape->subspaces > 0 && shape->dimension % shape->subspaces == 0 &&
               (shape->bits == 8 || (shape->bits == 4 && shape->subspaces % 2 == 0));
    case LDX_IVF_RQ:
        return shape->bits >= 1 && shape->bits <= 8 && is_rotated && shape->is_residual;
    default:
        return false;
    }
}

ldx_status ldx_ivf_shape_check(ldx_context *ctx, const ldx_ivf_shape *shape) {
    if (shape->dimension > 0 && shape->dimension <= LDX_IVF_MOST_DIMENSIONS && shape->lists > 0 &&
        shape->lists <= LDX_IVF_MOST_LISTS && shape->bound_sets <= shape->lists &&
        shape->metric <= LDX_METRIC_HAMMING && suits_coding(shape))
        return LDX_OK;
    return ldx_fail(ctx, LDX_BAD_DATA,
                    "no IVF model has %" PRIu32 " dimensions, %" PRIu32 " lists, %" PRIu32
                    " bits and %" PRIu32 " subspaces",
                    shape->dimension, shape->lists, shape->bits, shape->subspaces);
}

void ldx_ivf_model_arrays(const ldx_ivf_model *model, ldx_bytes arrays[LDX_IVF_MODEL_ARRAYS]) {
    const ldx_ivf_shape *shape = &model->shape;
    size_t row = shape->dimension * sizeof(float);
    arrays[LDX_IVF_CENTROIDS] = (ldx_bytes){(uint8_t *)model->centroids, shape->lists * row};
    arrays[LDX_IVF_TRANSFORM] =
        (ldx_bytes){(uint8_t *)model->transform, shape->has_transform ? shape->dimension * row : 0};
    arrays[LDX_IVF_LOWER] = (ldx_bytes){(uint8_t *)model->lower, shape->bound_sets * row};
    arrays[LDX_IVF_UPPER] = (ldx_bytes){(uint8_t *)model->upper, shape->bound_sets * row};
    arrays[LDX_IVF_CODEBOOKS] = (ldx_bytes){(uint8_t *)model->codebooks,
                                            shape->coding == LDX_IVF_PQ ? row << shape->bits : 0};
    arrays[LDX_IVF_ROTATION_SIGNS] = (ldx_bytes){
        model->rotation_signs, shape->rotation == LDX_ROTATION_FOLDED ? shape->dimension / 2 : 0};
}

uint64_t ldx_ivf_model_bytes(const ldx_ivf_shape *shape) {
    ldx_bytes arrays[LDX_IVF_MODEL_ARRAYS];
    ldx_ivf_model_arrays(&(ldx_ivf_model){.shape = *shape}, arrays);
    uint64_t bytes = 0;
    for (size_t i = 0; i < LDX_IVF_MODEL_ARRAYS; i++)
        bytes += arrays[i].size;
    return bytes;
}

ldx_status ldx_ivf_model_init(ldx_context *ctx, const ldx_ivf_shape *shape, ldx_ivf_model *model) {
    ldx_bytes arrays[LDX_IVF_MODEL_ARRAYS];
    void *made[LDX_IVF_MODEL_ARRAYS];
    model->shape = *shape;
    ldx_ivf_model_arrays(model, arrays);
    for (size_t i = 0; i < LDX_IVF_MODEL_ARRAYS; i++) {
        made[i] = ldx_arena_alloc(ctx, &model->arena, arrays[i].size, 1);
        if (!made[i])
            return LDX_NO_MEMORY;
    }
    float *zeros = ldx_arena_alloc(ctx, &model->arena, shape->dimension, sizeof *zeros);
    *model = (ldx_ivf_model){*shape,  made[0], made[1], made[2],     made[3],
                             made[4], made[5], zeros,   model->arena};
    return zeros ? LDX_OK : LDX_NO_MEMORY;
}

void ldx_ivf_model_release(ldx_ivf_model *model) {
    ldx_arena_release(&model->arena);
    *model = (ldx_ivf_model){0};
}

uint64_t ldx_ivf_model_hash(const ldx_ivf_model *model) {
    ldx_bytes arrays[LDX_IVF_MODEL_ARRAYS];
    ldx_ivf_model_arrays(model, arrays);
    uint64_t hash = ldx_hash(&model->shape, sizeof model->shape, 0);
    for (size_t i = 0; i < LDX_IVF_MODEL_ARRAYS; i++)
        hash = ldx_hash(arrays[i].data, arrays[i].size, hash);
    return hash | 1;
}

bool ldx_ivf_model_is_finite(const ldx_ivf_model *model) {
    ldx_bytes arrays[LDX_IVF_MODEL_ARRAYS];
    ldx_ivf_model_arrays(model, arrays);
    for (size_t i = 0; i < LDX_IVF_MODEL_ARRAYS; i++)
        if (i != LDX_IVF_ROTATION_SIGNS &&
            !ldx_kernels()->all_finite((const void *)arrays[i].data,
                                       arrays[i].size / sizeof(float)))
            return false;
    return true;
}

ldx_status ldx_ivf_rows_resize(ldx_context *ctx, ldx_ivf_rows *rows, size_t count,
                               size_t record_bytes) {
    LDX_TRY(ldx_buffer_resize(ctx, &rows->ids, count * sizeof(uint64_t)));
    LDX_TRY(ldx_buffer_resize(ctx, &rows->records, count * record_bytes));
    rows->count = count;
    return LDX_OK;
}

void ldx_ivf_rows_release(ldx_ivf_rows *rows) {
    ldx_buffer_release(&rows->ids);
    ldx_buffer_release(&rows->records);
    rows->count = 0;
}
