/* The model that a plan's segments share, and the small one that a task trains for itself. */
#ifndef LDX_ENGINE_WRITE_MODEL_H
#define LDX_ENGINE_WRITE_MODEL_H

#include "engine/write/job.h"
#include "engine/write/recipe.h"

/* Trains on a sample of `rows` for an index of `model_rows` rows. The model stays empty if the type
 * has none, or the sample no value. */
LDX_MUST_USE ldx_status ldx_model_train(ldx_context *ctx, const ldx_recipe *recipe,
                                        const ldx_rowset *rows, uint64_t model_rows,
                                        ldx_buffer *model);

/* What a plan's shared model is for. */
typedef struct ldx_model_request {
    const ldx_rowset *rows;      /* the live rows of the tasks that share it */
    uint64_t model_rows;         /* that a new one is to be sized for */
    ldx_placed_segment *present; /* a segment whose model may serve instead, or NULL */
    uint64_t present_model_rows;
} ldx_model_request;

/* Takes the present model if it suits the rows, else the one that the job has stored, else trains
 * one. Stores it with the job, and names it in the plan. */
LDX_MUST_USE ldx_status ldx_model_provide(ldx_context *ctx, const ldx_recipe *recipe,
                                          const ldx_job *job, const ldx_model_request *request,
                                          ldx_job_plan *plan);
/* The model that the plan names, checked against its hash; empty if it names none. */
LDX_MUST_USE ldx_status ldx_model_load(ldx_context *ctx, const ldx_job *job,
                                       const ldx_job_plan *plan, ldx_buffer *model);

/* Calls the kind's `fit_codes`. */
LDX_MUST_USE ldx_status ldx_model_fit_codes(ldx_context *ctx, const ldx_recipe *recipe,
                                            ldx_options *given);

#endif
