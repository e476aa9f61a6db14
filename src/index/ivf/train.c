#include "index/ivf/shared_model.h"

#include "base/half.h"
#include "index/cluster/kmeans.h"

#include <string.h>

static void add_centre(const float *centre, size_t dimension, size_t count, float *vectors) {
    for (size_t row = 0; row < count; row++)
        for (size_t i = 0; i < dimension; i++)
            *vectors++ += centre[i];
}

/* Codes must be taken against the numbers that the file will hold. */
static void round_as_stored(const ldx_ivf_model *model, size_t array) {
    ldx_bytes arrays[LDX_IVF_MODEL_ARRAYS];
    ldx_ivf_model_arrays(model, arrays);
    float *values = (void *)arrays[array].data;
    for (size_t i = 0; model->shape.element_bytes <= 2 && i < arrays[array].size / sizeof(float);
         i++)
        values[i] = model->shape.element_bytes == 1
                        ? (float)(values[i] >= 0.5f)
                        : ldx_half_to_float(ldx_half_from_float(values[i]));
}

static ldx_status fit(ldx_context *ctx, ldx_sample *sample, uint64_t seed,
                      ldx_shared_model *shared) {
    ldx_ivf_model *model = &shared->model;
    ldx_clustering *clustering = &shared->clustering;
    size_t dimension = sample->dimension;
    memcpy(shared->centre, sample->centre, dimension * sizeof(float));
    memcpy(shared->queries, sample->queries, sample->query_count * dimension * sizeof(float));
    LDX_TRY(ldx_kmeans_in_groups(ctx, sample->rows, seed, clustering));

    uint32_t *lists = ldx_arena_alloc(ctx, &sample->arena, sample->rows.count, sizeof *lists);
    if (!lists)
        return LDX_NO_MEMORY;
    const ldx_quantiser *quantiser = ldx_quantiser_of(&model->shape);
    if (quantiser->trains_on_rows && model->shape.is_residual)
        LDX_TRY(ldx_assign_in_parallel(ctx, sample->rows, clustering, lists));
    add_centre(sample->centre, dimension, clustering->count, clustering->centroids);
    add_centre(sample->centre, dimension, clustering->group_count, clustering->group_centres);
    round_as_stored(model, LDX_IVF_CENTROIDS);
    if (quantiser->train)
        LDX_TRY(quantiser->train(ctx, sample, lists, seed, model));
    round_as_stored(model, LDX_IVF_CODEBOOKS);
    return LDX_OK;
}

ldx_status ldx_shared_model_train(ldx_context *ctx, ldx_ivf_shape shape, ldx_source *source,
                                  uint64_t sample_rows, uint64_t seed, ldx_shared_model *shared) {
    ldx_sample sample = {0};
    ldx_status status =
        ldx_sample_collect(ctx, source, shape.dimension, shape.metric, sample_rows, seed, &sample);
    if (status == LDX_OK && sample.rows.count > 0) {
        shape.lists = (uint32_t)LDX_MIN(shape.lists, sample.rows.count);
        status = ldx_shared_model_init(ctx, &shape, sample.query_count, shared);
        if (status == LDX_OK)
            status = fit(ctx, &sample, seed, shared);
    }
    ldx_sample_release(&sample);
    return status;
}
