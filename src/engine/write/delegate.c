/* A finished task leaves its descriptor with the job, where the local run finds it. So the callback
 * returns nothing, and what it has not done is done here. */
#include "engine/write/delegate.h"

#include "base/call.h"
#include "engine/write/document_json.h"
#include "engine/write/handles.h"

static ldx_status offer_plan(ldx_context *ctx, ldx_run *run, ldx_range tasks) {
    const ldx_callbacks *callbacks = &ctx->call->callbacks;
    json_t *document = NULL;
    ldx_plan *plan = NULL;
    ldx_status status = ldx_job_hold(ctx, &run->job);
    if (status == LDX_OK)
        status = ldx_job_plan_to_json(ctx, &run->plan, tasks, LDX_PORTABLE, &document);
    if (status == LDX_OK)
        status = ldx_plan_wrap(ctx, document, &plan);
    if (status == LDX_OK && callbacks->tasks(callbacks->tasks_payload, plan) != 0)
        status = ldx_fail(ctx, LDX_CANCELLED, "cancelled by the callback that runs the tasks");
    ldx_plan_free(plan);
    json_decref(document);
    return status;
}

ldx_status ldx_delegate_tasks(ldx_context *ctx, const ldx_recipe *recipe, ldx_run *run,
                              ldx_descriptors *descriptors) {
    ldx_range tasks = {.count = ldx_job_plan_count(&run->plan)};
    /* A plan cannot say that its segments are overflow ones, which are small anyway. */
    if (ctx->call->callbacks.tasks && tasks.count > 0 && !recipe->is_overflow)
        LDX_TRY(offer_plan(ctx, run, tasks));
    return ldx_run_tasks(ctx, recipe, run, descriptors);
}
