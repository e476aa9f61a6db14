/* A plan run in this process, for build and optimize. */
#ifndef LDX_ENGINE_WRITE_RUN_H
#define LDX_ENGINE_WRITE_RUN_H

#include "engine/write/publish.h"
#include "engine/write/task.h"

/* Starts zeroed. The planner sets `job` and `plan`. */
typedef struct ldx_run {
    ldx_job job;
    ldx_job_plan plan;
    ldx_worker worker;
    size_t task_count;
    struct ldx_task_result *results;
    size_t reused;
} ldx_run;

/* Runs every task, and appends their descriptors in order. */
LDX_MUST_USE ldx_status ldx_run_tasks(ldx_context *ctx, const ldx_recipe *recipe, ldx_run *run,
                                      ldx_descriptors *descriptors);
/* Releases the run, given how the whole operation ended. A finished job is cleared away, and bad
 * input leaves no file unless the table has moved on; after a cancel, a fault or a conflict,
 * finished segments stay for reuse. */
void ldx_run_end(const ldx_context *ctx, ldx_run *run, ldx_status status,
                 const ldx_outcome *outcome);

#endif
