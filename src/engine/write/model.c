/* Trains models on samples and keeps them with their job. A stored model ends in its own hash. */
#include "engine/write/model.h"

#include "engine/scan.h"
#include "engine/write/reservation.h"

#include <string.h>

static const char model_name[] = "model";

static ldx_scan scan_of_sample(const ldx_recipe *recipe, const ldx_rowset *sample) {
    ldx_scan scan = {.view = recipe->view,
                     .column = recipe->column,
                     .dimension = recipe->spec.dimension,
                     .rows = sample,
                     .bounds_length = recipe->spec.metric != LDX_METRIC_COSINE};
    ldx_scan_init(&scan);
    return scan;
}

static ldx_status draw_sample(ldx_context *ctx, const ldx_recipe *recipe, const ldx_rowset *rows,
                              uint64_t wanted, ldx_rowset *sample) {
    size_t row_bytes = LDX_MAX(recipe->spec.dimension, 1) * sizeof(float);
    return ldx_sample_rows(ctx, rows, wanted, row_bytes, recipe->spec.seed, sample);
}

/* `*filled` is the share of the sample's rows that had a value. */
static ldx_status train_once(ldx_context *ctx, const ldx_recipe *recipe, const ldx_rowset *sample,
                             uint64_t model_rows, ldx_buffer *model, double *filled) {
    ldx_scan scan = scan_of_sample(recipe, sample);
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
    uint64_t wanted = (uint64_t)((double)estimate.sample_rows / *filled);
    ldx_status status = draw_sample(ctx, recipe, rows, wanted, &sample);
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

ldx_status ldx_model_fit_codes(ldx_context *ctx, const ldx_recipe *recipe, ldx_options *given) {
    enum { SAMPLE_ROWS = 4096, SAMPLE_BYTES = 4 << 20 };
    const ldx_rowset *live;
    LDX_TRY(ldx_view_live_rows(ctx, recipe->view, &live));
    size_t fitting = ldx_divide_up(SAMPLE_BYTES, recipe->spec.dimension * sizeof(float));
    ldx_rowset sample = {0};
    ldx_status status = draw_sample(ctx, recipe, live, LDX_MIN(fitting, SAMPLE_ROWS), &sample);
    if (status == LDX_OK) {
        ldx_scan scan = scan_of_sample(recipe, &sample);
        ldx_progress_stage(ctx, "train", scan.source.rows);
        status = recipe->spec.kind->fit_codes(ctx, &recipe->spec, &scan.source, given);
    }
    ldx_rowset_release(&sample);
    return status;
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

typedef struct samples {
    ldx_rowset present_rows, present, added;
} samples;

static ldx_status ask_for_present(ldx_context *ctx, const ldx_recipe *recipe,
                                  const ldx_model_request *request, samples *drawn,
                                  ldx_buffer *model) {
    enum { PRESENT_SAMPLE_ROWS = 64, NEW_SAMPLE_ROWS = 256 };
    ldx_index *index;
    LDX_TRY(ldx_view_open_index(ctx, recipe->view, request->present, &index));
    LDX_TRY(ldx_view_live_rows_of(ctx, recipe->view, &request->present->ids, &drawn->present_rows));
    LDX_TRY(draw_sample(ctx, recipe, &drawn->present_rows, PRESENT_SAMPLE_ROWS, &drawn->present));
    LDX_TRY(draw_sample(ctx, recipe, request->rows, NEW_SAMPLE_ROWS, &drawn->added));
    ldx_scan present = scan_of_sample(recipe, &drawn->present);
    ldx_scan added = scan_of_sample(recipe, &drawn->added);
    ldx_progress_stage(ctx, "train", present.source.rows + added.source.rows);
    return recipe->spec.kind->reuse_model(ctx, &recipe->spec, index, &present.source, &added.source,
                                          model);
}

/* A fault in the present segment or its rows is no obstacle to indexing others. */
static ldx_status reuse_present(ldx_context *ctx, const ldx_recipe *recipe,
                                const ldx_model_request *request, ldx_buffer *model) {
    if (!request->present || !recipe->spec.kind->reuse_model)
        return LDX_OK;
    samples drawn = {0};
    ldx_status status = ask_for_present(ctx, recipe, request, &drawn, model);
    ldx_rowset_release(&drawn.present_rows);
    ldx_rowset_release(&drawn.present);
    ldx_rowset_release(&drawn.added);
    return ldx_status_is_verdict(status) ? LDX_OK : status;
}

static ldx_status store(ldx_context *ctx, const ldx_recipe *recipe, const ldx_job *job,
                        ldx_buffer *model, uint64_t *hash) {
    ldx_access access;
    LDX_TRY(ldx_job_protect(ctx, job, recipe->column, recipe->catalog->root, &access));
    *hash = ldx_hash(model->data, model->size, 0);
    LDX_TRY(ldx_buffer_append(ctx, model, hash, sizeof *hash));
    ldx_bytes stored = ldx_buffer_bytes(model);
    model->size -= sizeof *hash;
    return ldx_job_put(ctx, job, model_name, stored);
}

/* A task's own model is trained within the task's reservation, and this one outside any. */
static ldx_status train_shared(ldx_context *ctx, const ldx_recipe *recipe,
                               const ldx_model_request *request, ldx_buffer *model) {
    ldx_memory_need need;
    ldx_reservation reservation = {0};
    LDX_TRY(ldx_memory_for_model(ctx, recipe, LDX_MAX(request->model_rows, 1),
                                 ldx_rowset_count(request->rows), &need));
    LDX_TRY(ldx_reservation_take(ctx, recipe->view->session, need, &reservation));
    ldx_status status = ldx_model_train(ctx, recipe, request->rows, request->model_rows, model);
    ldx_reservation_release(&reservation);
    return status;
}

static ldx_status name_in_plan(ldx_context *ctx, const ldx_job *job,
                               const ldx_model_request *request, bool is_reused,
                               ldx_job_plan *plan) {
    ldx_arena *strings = &plan->heading.strings;
    plan->model.rows = is_reused ? request->present_model_rows : request->model_rows;
    plan->model.path = ldx_arena_format(ctx, strings, "%s/%s", job->folder, model_name);
    if (is_reused)
        plan->model.from = ldx_arena_strdup(ctx, strings, request->present->record->id);
    return plan->model.path && (plan->model.from || !is_reused) ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_model_provide(ldx_context *ctx, const ldx_recipe *recipe, const ldx_job *job,
                             const ldx_model_request *request, ldx_job_plan *plan) {
    ldx_buffer model = {0};
    uint64_t hash = 0;
    ldx_status status = reuse_present(ctx, recipe, request, &model);
    bool is_reused = model.size > 0;
    if (status == LDX_OK && !is_reused)
        status = read_stored(ctx, job, &model, &hash);
    bool is_stored = !is_reused && model.size > 0;
    if (status == LDX_OK && model.size == 0)
        status = train_shared(ctx, recipe, request, &model);
    if (status != LDX_OK || model.size == 0)
        goto done;
    if (!is_stored)
        status = store(ctx, recipe, job, &model, &hash);
    plan->model.hash = hash;
    plan->model.bytes = model;
    model = (ldx_buffer){0};
    if (status == LDX_OK)
        status = name_in_plan(ctx, job, request, is_reused, plan);
done:
    ldx_buffer_release(&model);
    return status;
}

ldx_status ldx_model_load(ldx_context *ctx, const ldx_job *job, const ldx_job_plan *plan,
                          ldx_buffer *model) {
    if (!plan->model.path)
        return LDX_OK;
    uint64_t stored;
    LDX_TRY(read_stored(ctx, job, model, &stored));
    if (model->size == 0 || stored != plan->model.hash)
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "the plan's model %s/%s is missing, damaged or another one; plan again",
                        job->folder, model_name);
    return LDX_OK;
}
