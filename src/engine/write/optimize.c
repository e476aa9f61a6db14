/* Brings each index up to date in one commit: a build of its new and stale rows, then a merge of
 * old and new segments alike. Dead segments go last. */
#include "base/text.h"
#include "engine/table.h"
#include "engine/write/choose.h"
#include "engine/write/commit.h"
#include "engine/write/document.h"
#include "engine/write/explain.h"
#include "engine/write/merge_plan.h"
#include "engine/write/planner.h"
#include "engine/write/run.h"

#include <string.h>

typedef struct optimizer {
    ldx_table *table;
    ldx_view *view;
    const ldx_rowset *live;
    ldx_merge_policy policy;
    json_t *report;
    json_t *dead; /* a set of ids */
    ldx_outcome outcome;
    uint64_t rows_indexed;
} optimizer;

/* The work on one index. */
typedef struct upkeep {
    ldx_recipe recipe;
    ldx_run build, merge;
    json_t *segments; /* descriptors of the new segments, then of the old ones that stay valid */
    json_t *replaced; /* the set of ids that the new ones replace */
    ldx_candidates candidates;
    json_t *tasks;
    json_t *rewrites; /* those of `tasks` that write a segment */
    json_t *finished; /* descriptors to commit */
} upkeep;

/* A descriptor names files by their place in the table. */
static bool lies_in_catalog(const ldx_placed_segment *segment) {
    const ldx_file_set *files = &segment->record->files;
    const char *root = segment->catalog->root;
    for (size_t at = 0; at < ldx_file_set_count(files); at++) {
        const char *path = ldx_file_set_at(files, at)->path;
        if (!ldx_starts_with(path, root) || path[strlen(root)] != '/')
            return false;
    }
    return true;
}

/* Offers a committed segment to the merge, unless its files cannot be used. */
static ldx_status offer_old(ldx_context *ctx, upkeep *work, ldx_placed_segment *segment) {
    ldx_index *index;
    LDX_TRY(ldx_segment_try_open(ctx, work->recipe.view, segment, &index));
    if (!index)
        ldx_warn(ctx, "segment %s is left as it is: %s", segment->record->id, ctx->error.message);
    if (!index || !lies_in_catalog(segment))
        return LDX_OK;
    ldx_segment_record record = *segment->record;
    record.rows = segment->ids.rows;
    json_t *json;
    LDX_TRY(ldx_segment_record_to_json(ctx, &record, segment->catalog->root, &json));
    json_t *descriptor = ldx_descriptor_new(json_object_get(work->build.plan, "table"), NULL, json);
    LDX_TRY(ldx_json_append(ctx, work->segments, descriptor));
    if (!ldx_segment_wants_stamp(segment))
        return LDX_OK;
    return ldx_json_set(ctx, descriptor, "replaces", json_pack("[s]", record.id));
}

static ldx_status offer_all_old(ldx_context *ctx, const optimizer *state, upkeep *work) {
    for (size_t at = 0; at < json_array_size(work->segments); at++)
        LDX_TRY(ldx_id_set_add_all(
            ctx, work->replaced, json_object_get(json_array_get(work->segments, at), "replaces")));
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, state->view, work->recipe.column, &segments, &count));
    ldx_index_key key = ldx_recipe_key(&work->recipe);
    for (ldx_placed_segment *segment = segments; count > 0; segment++, count--)
        if (ldx_segment_belongs(segment, &key) && !ldx_segment_is_dead(segment, state->live) &&
            !json_object_get(work->replaced, segment->record->id))
            LDX_TRY(offer_old(ctx, work, segment));
    return LDX_OK;
}

/* A segment that stays alone is committed if it is new, or wants a new stamp. */
static ldx_status sort_out_task(ldx_context *ctx, upkeep *work, json_t *task) {
    if (json_object_get(task, "coverage"))
        return ldx_json_append(ctx, work->rewrites, json_incref(task));
    json_t *alone = json_array_get(json_object_get(task, "inputs"), 0);
    bool is_due = json_object_get(alone, "completes") || json_object_get(alone, "replaces");
    return is_due ? ldx_json_append(ctx, work->finished, json_incref(alone)) : LDX_OK;
}

static ldx_status merge_segments(ldx_context *ctx, const optimizer *state, upkeep *work) {
    LDX_TRY(ldx_candidates_read(ctx, state->view, work->segments, &work->candidates));
    LDX_TRY(ldx_candidates_prove(ctx, &work->candidates));
    LDX_TRY(ldx_plan_merges(ctx, &work->recipe, &work->candidates, &state->policy, work->tasks));
    LDX_TRY(ldx_explain_tasks(ctx, work->tasks, state->report));
    for (size_t at = 0; at < json_array_size(work->tasks); at++)
        LDX_TRY(sort_out_task(ctx, work, json_array_get(work->tasks, at)));
    if (json_array_size(work->rewrites) == 0)
        return LDX_OK;
    LDX_TRY(ldx_plan_assemble(ctx, &work->recipe, work->rewrites, false, &work->merge.job,
                              &work->merge.plan));
    return ldx_run_tasks(ctx, &work->recipe, &work->merge, work->finished);
}

static ldx_status keep_up(ldx_context *ctx, optimizer *state, ldx_placed_segment *present,
                          upkeep *work) {
    LDX_TRY(ldx_recipe_continue(ctx, state->view, present, &work->recipe));
    LDX_TRY(ldx_plan_build(ctx, &work->recipe, NULL, &work->build.job, &work->build.plan));
    LDX_TRY(ldx_explain_plan(ctx, work->build.plan, state->report));
    LDX_TRY(ldx_run_tasks(ctx, &work->recipe, &work->build, work->segments));
    for (size_t at = 0; at < work->build.task_count; at++)
        state->rows_indexed +=
            ldx_task_rows(json_array_get(json_object_get(work->build.plan, "tasks"), at));
    LDX_TRY(offer_all_old(ctx, state, work));
    if (json_array_size(work->segments) > 0)
        LDX_TRY(merge_segments(ctx, state, work));
    if (json_array_size(work->finished) == 0)
        return LDX_OK;
    return ldx_commit_descriptors(ctx, state->table, state->view, work->finished, false,
                                  &state->outcome);
}

static ldx_status optimize_index(ldx_context *ctx, optimizer *state, ldx_placed_segment *present) {
    upkeep work = {.segments = json_array(),
                   .replaced = json_object(),
                   .tasks = json_array(),
                   .rewrites = json_array(),
                   .finished = json_array()};
    state->outcome.may_have_committed = false;
    ldx_status status = keep_up(ctx, state, present, &work);
    ldx_run_end(ctx, &work.merge, status, &state->outcome);
    ldx_run_end(ctx, &work.build, status, &state->outcome);
    ldx_candidates_release(&work.candidates);
    ldx_recipe_release(&work.recipe);
    json_t *owned[] = {work.segments, work.replaced, work.tasks, work.rewrites, work.finished};
    for (size_t at = 0; at < LDX_COUNT_OF(owned); at++)
        json_decref(owned[at]);
    return ldx_failed_in(ctx, status, "the %s index on column '%s'", present->record->type,
                         state->view->snapshot->columns[present->column].name);
}

static ldx_status check_readable(ldx_context *ctx, ldx_view *view, ldx_placed_segment *segment,
                                 bool *readable) {
    ldx_index *index;
    ldx_status status = ldx_view_open_index(ctx, view, segment, &index);
    *readable = status != LDX_UNSUPPORTED;
    if (!*readable)
        ldx_warn(ctx, "the %s index on column '%s' is left as it is: %s", segment->record->type,
                 segment->record->column_name, ctx->error.message);
    return ldx_status_is_verdict(status) ? LDX_OK : status;
}

static ldx_status optimize_column(ldx_context *ctx, optimizer *state, size_t column) {
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, state->view, column, &segments, &count));
    for (size_t at = 0; at < count; at++) {
        ldx_placed_segment *segment = &segments[at];
        if (!ldx_view_may_write(state->view, segment->catalog))
            continue;
        if (segment->kind && ldx_segment_is_dead(segment, state->live))
            LDX_TRY(ldx_json_set(ctx, state->dead, segment->record->id, json_true()));
        if (column == LDX_NO_COLUMN || !ldx_segment_is_first_of_index(segments, at))
            continue;
        bool readable;
        LDX_TRY(check_readable(ctx, state->view, segment, &readable));
        if (readable)
            LDX_TRY(optimize_index(ctx, state, segment));
    }
    return LDX_OK;
}

static ldx_status optimize_all(ldx_context *ctx, optimizer *state, const ldx_options *options) {
    LDX_TRY(ldx_explain_begin(ctx, options, state->report));
    LDX_TRY(ldx_merge_policy_read(ctx, options, &state->policy));
    if (state->policy.target_bytes == 0)
        state->policy = (ldx_merge_policy){LDX_SEGMENT_BYTES_LIMIT, .is_frugal = true};
    state->policy.is_upkeep = true;
    state->outcome.version = state->view->snapshot->version;
    LDX_TRY(ldx_view_live_rows(ctx, state->view, &state->live));
    for (size_t column = 0; column < state->view->snapshot->column_count; column++)
        LDX_TRY(optimize_column(ctx, state, column));
    LDX_TRY(optimize_column(ctx, state, LDX_NO_COLUMN));
    LDX_TRY(ldx_publish_removal(ctx, state->table, state->view, state->dead, &state->outcome));
    LDX_TRY(ldx_outcome_report(ctx, &state->outcome, state->report));
    return ldx_json_set(ctx, state->report, "rows_indexed",
                        json_integer((json_int_t)state->rows_indexed));
}

/* Upkeep is of the table as it is now, whatever version the handle is at. */
static ldx_status optimize(ldx_context *ctx, ldx_table *table, ldx_view *view,
                           const ldx_options *options, void *payload, json_t *report) {
    (void)payload;
    optimizer state = {.table = table, .report = report, .dead = json_object()};
    ldx_status status = ldx_view_open_latest(ctx, view, &state.view);
    if (status == LDX_OK)
        status = optimize_all(ctx, &state, options);
    json_decref(state.dead);
    ldx_view_release(state.view);
    return status;
}

ldx_status ldx_optimize(ldx_table *table, const ldx_options *options, ldx_result **result,
                        ldx_error *error) {
    static const char *const known[] = {"target_bytes", "explain", NULL};
    return ldx_table_call(table, options, known, optimize, NULL, result, error);
}
