/* Plans the tasks that cover a column's rows, and the job that they run in. */
#ifndef LDX_ENGINE_WRITE_PLANNER_H
#define LDX_ENGINE_WRITE_PLANNER_H

#include "engine/write/job.h"
#include "engine/write/recipe.h"

/* The keys of ldx_plan_index and ldx_build_index. */
extern const char *const ldx_build_keys[];

/* Reads the keys tasks, partition and if_latest. If the plan has tasks, this process holds
 * `job` afterwards and the job has the model. The caller releases both outputs, also on failure. */
LDX_MUST_USE ldx_status ldx_plan_build(ldx_context *ctx, const ldx_recipe *recipe,
                                       const ldx_options *options, ldx_job *job, json_t **plan);

/* A task that builds one segment over ascending ranges. The caller releases `*task`. */
LDX_MUST_USE ldx_status ldx_task_new(ldx_context *ctx, const ldx_recipe *recipe,
                                     const ldx_range *ranges, size_t count, uint64_t bytes,
                                     json_t **task);
/* Makes a plan of `tasks`, and initialises `job` to the one whose id the plan decides. */
LDX_MUST_USE ldx_status ldx_plan_assemble(ldx_context *ctx, const ldx_recipe *recipe, json_t *tasks,
                                          bool if_latest, ldx_job *job, json_t **plan);
/* Makes the handle of a plan that leaves this call, and starts its job's lease. Reads the key
 * explain. */
LDX_MUST_USE ldx_status ldx_plan_issue(ldx_context *ctx, const ldx_options *options,
                                       const ldx_job *job, json_t *document, ldx_plan **plan);

#endif
