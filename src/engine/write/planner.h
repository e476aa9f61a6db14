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
                                       const ldx_options *options, ldx_job *job,
                                       ldx_job_plan *plan);

/* Gives an empty task its rows, which are ascending ranges. */
LDX_MUST_USE ldx_status ldx_task_cover(ldx_context *ctx, const ldx_recipe *recipe,
                                       const ldx_range *ranges, size_t count, ldx_task *task);
/* Completes a plan that has its tasks, and initialises `job` to the one whose id it decides. */
LDX_MUST_USE ldx_status ldx_plan_assemble(ldx_context *ctx, const ldx_recipe *recipe,
                                          bool if_latest, ldx_job *job, ldx_job_plan *plan);
/* Makes the handle of a plan that leaves this call, and starts its job's lease. Reads the key
 * explain. */
LDX_MUST_USE ldx_status ldx_plan_issue(ldx_context *ctx, const ldx_options *options,
                                       const ldx_job *job, const ldx_job_plan *plan,
                                       ldx_plan **handle);

#endif
