/* Lines of text on what a plan does. They are for people, and no stable interface. */
#include "engine/write/explain.h"

#include "engine/write/model.h"
#include "engine/write/task.h"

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

static const char *verb_of(const json_t *task) {
    if (!json_object_get(task, "coverage"))
        return "keep a segment of";
    if (json_object_get(task, "inputs"))
        return "merge";
    return json_object_get(task, "shares_model") ? "index" : "index a small run of";
}

ldx_status ldx_explain_tasks(ldx_context *ctx, const json_t *tasks, json_t *report) {
    for (size_t at = 0; at < json_array_size(tasks); at++) {
        const json_t *task = json_array_get(tasks, at);
        const char *apart = json_string_value(json_object_get(task, "apart"));
        if (apart)
            LDX_TRY(ldx_explain_step(ctx, report, "%s", apart));
        LDX_TRY(ldx_explain_step(ctx, report, "task %zu: %s %" PRIu64 " rows; replace %zu segments",
                                 at, verb_of(task), ldx_task_rows(task),
                                 json_array_size(json_object_get(task, "replaces"))));
    }
    return LDX_OK;
}

ldx_status ldx_explain_plan(ldx_context *ctx, const json_t *plan, json_t *report) {
    const char *name;
    json_t *value, *index = json_object_get(plan, "index");
    LDX_TRY(ldx_explain_step(ctx, report, "%s on %s",
                             json_string_value(json_object_get(index, "type")),
                             json_string_value(json_object_get(index, "column"))));
    json_object_foreach(json_object_get(index, "options"), name, value)
        LDX_TRY(ldx_explain_step(ctx, report, "  %s=%s", name, json_string_value(value)));
    const json_t *model = json_object_get(plan, "model");
    const char *from = json_string_value(json_object_get(model, "from"));
    if (model)
        LDX_TRY(ldx_explain_step(ctx, report, "one shared model, sized for %" PRIu64 " rows%s%s",
                                 ldx_model_planned_rows(plan), from ? ": that of segment " : "",
                                 from ? from : ""));
    return ldx_explain_tasks(ctx, json_object_get(plan, "tasks"), report);
}
