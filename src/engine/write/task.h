/* Runs one task of a plan: writes its segment once, at the final place, and describes it. */
#ifndef LDX_ENGINE_WRITE_TASK_H
#define LDX_ENGINE_WRITE_TASK_H

#include "engine/write/job.h"
#include "engine/write/recipe.h"

/* What the tasks of one plan have in common. Threads may run tasks of it at once. */
typedef struct ldx_worker {
    const ldx_recipe *recipe;
    const ldx_job *job;
    const ldx_job_plan *plan;
    ldx_bytes model; /* the plan's; if empty, a task that needs it loads it */
} ldx_worker;

/* A task that has finished before gives the segment it made then, if the files are still there. */
LDX_MUST_USE ldx_status ldx_task_run(ldx_context *ctx, const ldx_worker *worker,
                                     const ldx_task *task, ldx_descriptor **descriptor,
                                     bool *reused);

#endif
