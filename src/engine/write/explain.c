/* Lines of text on what a plan does. They are for people, and no stable interface. */
#include "engine/write/explain.h"

#include <stdarg.h>

ldx_status ldx_explain_begin(ldx_context *ctx, const ldx_options *options, json_t *report) {
    bool wanted = false;
    LDX_TRY(ldx_options_flag(ctx, options, "explain", &wanted));
    return wanted ? ldx_json_set(ctx, report, "explain", json_array()) : LDX_OK;
}

ldx_status ldx_explain_step(ldx_context *ctx, json_t *report, const char *format, ...) {
    json_t *lines = json_object_get(report, "explain");
    if (!lines)
        return LDX_OK;
    va_list arguments;
    va_start(arguments, format);
    json_t *line = json_vsprintf(format, arguments);
    va_end(arguments);
    return ldx_json_append(ctx, lines, line);
}

static const char *verb_of(const ldx_task *task) {
    if (!task->coverage)
        return "keep a segment of";
    if (ldx_descriptors_count(&task->inputs) > 0)
        return "merge";
    return task->shares_model ? "index" : "index a small run of";
}

ldx_status ldx_explain_tasks(ldx_context *ctx, const ldx_job_plan *plan, json_t *report) {
    for (size_t at = 0; at < ldx_job_plan_count(plan); at++) {
        const ldx_task *task = ldx_job_plan_at(plan, at);
        if (task->apart)
            LDX_TRY(ldx_explain_step(ctx, report, "%s", task->apart));
        LDX_TRY(ldx_explain_step(ctx, report, "task %zu: %s %" PRIu64 " rows; replace %zu segments",
                                 at, verb_of(task), task->rows, ldx_id_set_count(&task->replaces)));
    }
    return LDX_OK;
}

ldx_status ldx_explain_plan(ldx_context *ctx, const ldx_job_plan *plan, json_t *report) {
    const ldx_planned_index *index = &plan->heading.index;
    LDX_TRY(ldx_explain_step(ctx, report, "%s on %s", index->type, index->column));
    for (size_t at = 0; at < ldx_options_count(&index->options); at++) {
        const ldx_option *option = ldx_options_at(&index->options, at);
        LDX_TRY(ldx_explain_step(ctx, report, "  %s=%s", option->key, option->value));
    }
    const char *from = plan->model.from;
    if (plan->model.path)
        LDX_TRY(ldx_explain_step(ctx, report, "one shared model, sized for %" PRIu64 " rows%s%s",
                                 plan->model.rows, from ? ": that of segment " : "",
                                 from ? from : ""));
    return ldx_explain_tasks(ctx, plan, report);
}
