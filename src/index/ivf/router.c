#include "index/ivf/router.h"

ldx_status ldx_router_init(ldx_context *ctx, ldx_arena *arena, const ldx_ivf_model *model,
                           ldx_router *router) {
    const ldx_ivf_shape *shape = &model->shape;
    router->centre = ldx_arena_alloc(ctx, arena, shape->dimension, sizeof(float));
    if (!router->centre)
        return LDX_NO_MEMORY;
    bool by_dot = shape->metric == LDX_METRIC_DOT;
    /* Any point among the centroids serves as the centre. */
    size_t taken = by_dot ? 0 : LDX_MIN(shape->lists, 64);
    for (size_t at = 0; at < taken; at++)
        for (size_t i = 0; i < shape->dimension; i++)
            router->centre[i] +=
                ldx_ivf_centroid(model, at * shape->lists / taken)[i] / (float)taken;
    return ldx_byte_panel_pack(ctx, arena, model->centroids, shape->lists, shape->dimension,
                               router->centre, by_dot ? LDX_SCORE_NEGATED_DOT : LDX_SCORE_DISTANCE,
                               &router->centroids);
}

void ldx_router_score(const ldx_router *router, const float *const *queries, size_t count,
                      ldx_byte_batch *batch, float *scores) {
    for (size_t i = 0; i < count; i++)
        batch->scales[i] = ldx_byte_row_from(queries[i], router->centre, batch->dimension,
                                             batch->centred, batch->bytes[i]);
    ldx_kernels()->byte_panel_scores((const uint8_t *const *)batch->bytes, batch->scales, count,
                                     &router->centroids, scores);
}
