/* The new segments measure their codes on queries from their own rows. */
#include "index/ivf/reuse.h"

#include "base/call.h"
#include "index/exact.h"
#include "index/ivf/shared_model.h"

#include <string.h>

enum { ROWS_MEASURED = 64 };
/* Rows that lie this many times as far from the centroids, by squared distance, have drifted: they
 * would crowd into a few lists, and pass the range of the codes. */
static const double MOST_DRIFT = 2;

typedef struct reuse {
    ldx_sample present, added;
    ldx_shared_model shared;
} reuse;

/* The mean squared distance from the sample's queries to their nearest centroids. */
static ldx_status measure_fit(ldx_context *ctx, const ldx_ivf_model *model,
                              const ldx_sample *sample, double *fit) {
    size_t count = LDX_MIN(sample->query_count, ROWS_MEASURED), dimension = sample->dimension;
    *fit = 0;
    for (size_t row = 0; row < count; row++) {
        float least = INFINITY;
        for (size_t list = 0; list < model->shape.lists; list++)
            least =
                fminf(least, ldx_exact_distance(LDX_METRIC_L2, sample->queries + row * dimension,
                                                ldx_ivf_centroid(model, list), dimension));
        *fit += least / (double)count;
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

static ldx_status write_if_fit(ldx_context *ctx, ldx_ivf_shape wanted,
                               const ldx_ivf_segment *present, reuse *work, ldx_buffer *model) {
    const ldx_sample *added = &work->added;
    ldx_shared_model *shared = &work->shared;
    LDX_TRY(ldx_shared_model_init(ctx, &present->file->shape, added->query_count, shared));
    LDX_TRY(ldx_ivf_segment_fill_model(ctx, present, &shared->model));
    wanted.lists = shared->model.shape.lists;
    if (memcmp(&wanted, &shared->model.shape, sizeof wanted) != 0)
        return LDX_OK;
    double present_fit, added_fit;
    LDX_TRY(measure_fit(ctx, &shared->model, &work->present, &present_fit));
    LDX_TRY(measure_fit(ctx, &shared->model, added, &added_fit));
    if (added_fit > MOST_DRIFT * present_fit)
        return LDX_OK;
    size_t row_bytes = added->dimension * sizeof(float);
    shared->clustering.group_count = 0;
    memcpy(shared->centre, added->centre, row_bytes);
    memcpy(shared->queries, added->queries, added->query_count * row_bytes);
    return ldx_shared_model_write(ctx, shared, model);
}

ldx_status ldx_ivf_reuse_model(ldx_context *ctx, ldx_ivf_shape wanted,
                               const ldx_ivf_segment *present, ldx_source *present_sample,
                               ldx_source *new_sample, ldx_buffer *model) {
    if (present->base.model_hash == 0)
        return LDX_OK;
    reuse work = {0};
    ldx_status status = ldx_sample_collect(ctx, present_sample, wanted.dimension, wanted.metric,
                                           UINT64_MAX, 0, &work.present);
    if (status == LDX_OK)
        status = ldx_sample_collect(ctx, new_sample, wanted.dimension, wanted.metric, UINT64_MAX, 0,
                                    &work.added);
    if (status == LDX_OK && work.added.query_count > 0)
        status = write_if_fit(ctx, wanted, present, &work, model);
    ldx_sample_release(&work.present);
    ldx_sample_release(&work.added);
    ldx_ivf_model_release(&work.shared.model);
    return status;
}
