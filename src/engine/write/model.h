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
/* Takes the model that the job has stored, or trains and stores one, and names it in the plan. */
LDX_MUST_USE ldx_status ldx_model_provide(ldx_context *ctx, const ldx_recipe *recipe,
                                          const ldx_job *job, const ldx_rowset *rows,
                                          uint64_t model_rows, json_t *plan);
/* The model that the plan names, checked against its hash; empty if it names none. */
LDX_MUST_USE ldx_status ldx_model_load(ldx_context *ctx, const ldx_job *job, const json_t *plan,
                                       ldx_buffer *model);

#endif
