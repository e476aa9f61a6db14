/* Building an index in one process, which is plan, build each segment, commit. */
#include "engine/table.h"
#include "engine/write/choose.h"
#include "engine/write/commit.h"
#include "engine/write/define.h"
#include "engine/write/explain.h"
#include "engine/write/planner.h"
#include "engine/write/run.h"

typedef struct build {
    ldx_recipe recipe;
    ldx_run run;
    ldx_descriptors descriptors;
    ldx_id_set dead;
    ldx_defining defining;
    ldx_publisher publisher;
    ldx_outcome outcome;
} build;

/* What a commit would have done in passing, for a build that has nothing to add. */
static ldx_status define_and_tidy(ldx_context *ctx, build *state) {
    const ldx_recipe *recipe = &state->recipe;
    ldx_placed_segment *segments;
    size_t count;
    const ldx_rowset *live;
    LDX_TRY(ldx_view_segments(ctx, recipe->view, recipe->column, &segments, &count));
    LDX_TRY(ldx_view_live_rows(ctx, recipe->view, &live));
    ldx_index_key key = ldx_recipe_key(recipe);
    ldx_defining *defining = &state->defining;
    LDX_TRY(
        ldx_defining_start(ctx, defining, recipe->spec.column, &key, ldx_recipe_metric(recipe)));
    LDX_TRY(ldx_options_copy(ctx, &defining->definition.options, &recipe->options, ""));
    defining->definition.insists = recipe->insists;
    defining->is_new = true;
    for (ldx_placed_segment *segment = segments; segment < segments + count; segment++) {
        /* A column that has no vector left gives no task that would replace a segment. */
        bool is_gone =
            ldx_segment_is_dead(segment, live) || (recipe->replaces && ldx_recipe_is_blank(recipe));
        if (is_gone && ldx_segment_competes(recipe->view, segment, key.type))
            LDX_TRY(ldx_id_set_add(ctx, &state->dead, segment->record->id));
        else if (ldx_segment_belongs(segment, &key))
            defining->is_new = false;
    }
    LDX_TRY(ldx_publish_if_due(ctx, &state->publisher, recipe->view, ldx_draft_definition, defining,
                               defining->is_new ? &state->outcome : NULL));
    if (!defining->is_new && recipe->catalog != ldx_view_sidecar(recipe->view))
        LDX_TRY(ldx_publish_settings(ctx, recipe->view, &state->outcome));
    return ldx_publish_removal(ctx, &state->publisher, recipe->view, &state->dead, &state->outcome);
}

static ldx_status run_build(ldx_context *ctx, ldx_table *table, ldx_view *view,
                            const ldx_options *options, const char *name, build *state,
                            json_t *report) {
    size_t column = 0;
    LDX_TRY(ldx_view_find_column(ctx, view, name, &column));
    LDX_TRY(ldx_explain_begin(ctx, options, report));
    const ldx_recipe *recipe = &state->recipe;
    LDX_TRY(ldx_recipe_choose(ctx, view, column, options, &state->recipe));
    LDX_TRY(ldx_plan_build(ctx, recipe, options, &state->run.job, &state->run.plan));
    LDX_TRY(ldx_explain_plan(ctx, &state->run.plan, report));
    LDX_TRY(ldx_run_tasks(ctx, recipe, &state->run, &state->descriptors));
    LDX_TRY(
        state->run.task_count > 0
            ? ldx_commit_descriptors(ctx, table, view, &state->descriptors, false, &state->outcome)
            : define_and_tidy(ctx, state));
    ldx_index_key key = ldx_recipe_key(recipe);
    LDX_TRY(ldx_commit_report(ctx, recipe->spec.column->name, &key, ldx_recipe_metric(recipe),
                              recipe->reason, &state->outcome, report));
    return ldx_json_set(ctx, report, "segments_reused",
                        json_integer((json_int_t)state->run.reused));
}

static ldx_status build_index(ldx_context *ctx, ldx_table *table, ldx_view *view,
                              const ldx_options *options, void *column, json_t *report) {
    build state = {.publisher = {.table = table, .view = view},
                   .outcome.version = view->snapshot->version};
    ldx_status status = run_build(ctx, table, view, options, column, &state, report);
    ldx_publisher_release(ctx, &state.publisher);
    ldx_run_end(ctx, &state.run, status, &state.outcome);
    ldx_recipe_release(&state.recipe);
    ldx_descriptors_release(&state.descriptors);
    ldx_id_set_release(&state.dead);
    ldx_defining_release(&state.defining);
    ldx_outcome_release(&state.outcome);
    return status;
}

ldx_status ldx_build_index(ldx_table *table, const char *column, const ldx_options *options,
                           ldx_result **result, ldx_error *error) {
    return ldx_table_write_call(table, options, ldx_build_keys, true, build_index, (void *)column,
                                result, error);
}
