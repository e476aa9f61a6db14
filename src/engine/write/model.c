/* Trains models on samples and keeps them with their job. A stored model ends in its own hash. */
#include "engine/write/model.h"

#include "engine/scan.h"

#include <string.h>

static const char model_name[] = "model";

/* `*filled` is the share of the sample's rows that had a value. */
static ldx_status train_once(ldx_context *ctx, const ldx_recipe *recipe, const ldx_rowset *sample,
                             uint64_t model_rows, ldx_buffer *model, double *filled) {
    ldx_scan scan = {.view = recipe->view,
                     .column = recipe->column,
                     .dimension = recipe->spec.dimension,
                     .rows = sample};
    ldx_scan_init(&scan);
    model->size = 0;
    ldx_progress_stage(ctx, "train", scan.source.rows);
    LDX_TRY(recipe->spec.kind->train(ctx, &recipe->spec, model_rows, &scan.source, model));
    *filled = (double)LDX_MAX(scan.rows_given, 1) / (double)LDX_MAX(scan.source.rows, 1);
    return LDX_OK;
}

/* Trains for a column where only the share `*filled` of the rows has a value, and measures that. */
static ldx_status train_on_sample(ldx_context *ctx, const ldx_recipe *recipe,
                                  const ldx_rowset *rows, uint64_t model_rows, ldx_buffer *model,
                                  double *filled) {
    ldx_estimate estimate;
    uint64_t values = LDX_MAX((uint64_t)((double)model_rows * *filled), 1);
    LDX_TRY(ldx_recipe_estimate(ctx, recipe, values, &estimate));
    if (estimate.sample_rows == 0)
        return LDX_OK;
    ldx_rowset sample = {0};
    size_t row_bytes = LDX_MAX(recipe->spec.dimension, 1) * sizeof(float);
    ldx_status status =
        ldx_sample_rows(ctx, rows, (uint64_t)((double)estimate.sample_rows / *filled), row_bytes,
                        recipe->spec.seed, &sample);
    if (status == LDX_OK)
        status = train_once(ctx, recipe, &sample, values, model, filled);
    ldx_rowset_release(&sample);
    return status;
}

ldx_status ldx_model_train(ldx_context *ctx, const ldx_recipe *recipe, const ldx_rowset *rows,
                           uint64_t model_rows, ldx_buffer *model) {
    if (!recipe->spec.kind->train)
        return LDX_OK;
    double filled = 1;
    LDX_TRY(train_on_sample(ctx, recipe, rows, model_rows, model, &filled));
    /* A column of mostly nulls needs a smaller model, from a wider sample. */
    return filled < 0.25 ? train_on_sample(ctx, recipe, rows, model_rows, model, &filled) : LDX_OK;
}

/* Leaves `model` empty if the file is missing or damaged. */
static ldx_status read_stored(ldx_context *ctx, const ldx_job *job, ldx_buffer *model,
                              uint64_t *hash) {
    bool found;
    LDX_TRY(ldx_job_get(ctx, job, model_name, model, &found));
    size_t size = found && model->size > sizeof *hash ? model->size - sizeof *hash : 0;
    *hash = ldx_hash(model->data, size, 0);
    model->size = size > 0 && memcmp(model->data + size, hash, sizeof *hash) == 0 ? size : 0;
    return LDX_OK;
}

static ldx_status provide(ldx_context *ctx, const ldx_recipe *recipe, const ldx_job *job,
                          const ldx_rowset *rows, uint64_t model_rows, json_t *plan,
                          ldx_buffer *model) {
    uint64_t hash;
    LDX_TRY(read_stored(ctx, job, model, &hash));
    if (model->size == 0) {
        LDX_TRY(ldx_model_train(ctx, recipe, rows, model_rows, model));
        if (model->size == 0)
            return LDX_OK;
        hash = ldx_hash(model->data, model->size, 0);
        LDX_TRY(ldx_buffer_append(ctx, model, &hash, sizeof hash));
        LDX_TRY(ldx_job_put(ctx, job, model_name, ldx_buffer_bytes(model)));
    }
    return ldx_json_set(ctx, plan, "model",
                        json_pack("{s:s++,s:o,s:I}", "path", job->folder, "/", model_name, "hash",
                                  ldx_json_from_hash(hash), "rows", (json_int_t)model_rows));
}

ldx_status ldx_model_provide(ldx_context *ctx, const ldx_recipe *recipe, const ldx_job *job,
                             const ldx_rowset *rows, uint64_t model_rows, json_t *plan) {
    ldx_buffer model = {0};
    ldx_status status = provide(ctx, recipe, job, rows, model_rows, plan, &model);
    ldx_buffer_release(&model);
    return status;
}

ldx_status ldx_model_load(ldx_context *ctx, const ldx_job *job, const json_t *plan,
                          ldx_buffer *model) {
    const json_t *named = json_object_get(plan, "model");
    if (!named)
        return LDX_OK;
    uint64_t planned, stored;
    if (!ldx_json_to_hash(json_object_get(named, "hash"), &planned))
        return ldx_fail(ctx, LDX_BAD_DATA, "the plan's \"model\" has no hash; plan again");
    LDX_TRY(read_stored(ctx, job, model, &stored));
    if (model->size == 0 || stored != planned)
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "the plan's model %s/%s is missing, damaged or another one; plan again",
                        job->folder, model_name);
    return LDX_OK;
}
