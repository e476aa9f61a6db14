/* Brings each index up to date in one commit: a build of its new and stale rows, then a merge of
 * old and new segments alike. An index whose model the new rows have outgrown, and overflow
 * segments, each get another such pass. Dead segments go last, once the definitions are safe. */
#include "base/text.h"
#include "engine/table.h"
#include "engine/write/access.h"
#include "engine/write/choose.h"
#include "engine/write/commit.h"
#include "engine/write/define.h"
#include "engine/write/delegate.h"
#include "engine/write/document.h"
#include "engine/write/explain.h"
#include "engine/write/merge_plan.h"
#include "engine/write/model_fit.h"
#include "engine/write/moves.h"
#include "engine/write/overflow.h"
#include "engine/write/planner.h"
#include "engine/write/run.h"

#include <string.h>

typedef struct optimizer {
    ldx_table *table;
    const ldx_options *options;
    ldx_view *view;
    const ldx_rowset *live;
    ldx_merge_policy policy;
    json_t *report;
    ldx_id_set dead;
    ldx_purge purge;
    ldx_buffer indexes; /* of ldx_table_index */
    ldx_outcome outcome;
    ldx_rowset indexed; /* the rows that any index was given anew */
    ldx_error refusal;  /* the first, of an index that could not be kept up */
} optimizer;

/* The work on one index, in one catalog. */
typedef struct upkeep {
    ldx_recipe recipe;
    ldx_rowset rows;  /* what the recipe points at */
    bool leaves_rows; /* to the pass for overflow segments */
    uint64_t rows_indexed, rows_purged;
    const char *misfit; /* why its model is trained again; or NULL */
    ldx_run build, merge;
    ldx_descriptors segments; /* the new ones, then the old ones that stay valid */
    ldx_id_set replaced;      /* by the new ones */
    ldx_candidates candidates;
    ldx_descriptors finished; /* to commit */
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
    ldx_descriptor *descriptor;
    ldx_status status = ldx_descriptor_new(ctx, &work->build.plan.heading.origin, NULL, &record,
                                           segment->catalog->root, &descriptor);
    if (status == LDX_OK && ldx_segment_wants_stamp(segment))
        status = ldx_id_set_add(ctx, &descriptor->replaces, record.id);
    if (status == LDX_OK)
        status = ldx_descriptors_add(ctx, &work->segments, descriptor);
    ldx_descriptor_release(descriptor);
    return status;
}

static ldx_status offer_all_old(ldx_context *ctx, upkeep *work) {
    const ldx_recipe *recipe = &work->recipe;
    for (size_t at = 0; at < ldx_descriptors_count(&work->segments); at++)
        LDX_TRY(ldx_id_set_unite(ctx, &work->replaced,
                                 &ldx_descriptors_at(&work->segments, at)->replaces));
    ldx_placed_segment *segments;
    size_t count;
    const ldx_rowset *live;
    LDX_TRY(ldx_view_segments(ctx, recipe->view, recipe->column, &segments, &count));
    LDX_TRY(ldx_view_live_rows(ctx, recipe->view, &live));
    ldx_index_key key = ldx_recipe_key(recipe);
    for (ldx_placed_segment *segment = segments; count > 0; segment++, count--)
        if (ldx_segment_belongs(segment, &key) && segment->catalog == recipe->catalog &&
            !ldx_segment_is_dead(segment, live) && ldx_segment_touches(segment, recipe->rows) &&
            !ldx_id_set_has(&work->replaced, segment->record->id))
            LDX_TRY(offer_old(ctx, work, segment));
    return LDX_OK;
}

/* Leaves the plan with the tasks that write a segment. One that stays alone is committed if it is
 * new, or wants a new stamp. */
static ldx_status take_out_lone_segments(ldx_context *ctx, upkeep *work) {
    ldx_job_plan *plan = &work->merge.plan;
    size_t kept = 0;
    ldx_status status = LDX_OK;
    for (size_t at = 0; at < ldx_job_plan_count(plan); at++) {
        ldx_task *task = ldx_job_plan_at(plan, at);
        if (task->coverage) {
            *ldx_job_plan_at(plan, kept++) = *task;
            continue;
        }
        ldx_descriptor *alone = ldx_descriptors_at(&task->inputs, 0);
        if (status == LDX_OK &&
            (alone->completes.size > 0 || ldx_id_set_count(&alone->replaces) > 0))
            status = ldx_descriptors_add(ctx, &work->finished, alone);
        ldx_task_release(task);
    }
    plan->tasks.size = kept * sizeof(ldx_task);
    return status;
}

static ldx_status merge_segments(ldx_context *ctx, const optimizer *state, upkeep *work) {
    ldx_job_plan *plan = &work->merge.plan;
    LDX_TRY(ldx_candidates_read(ctx, work->recipe.view, &work->segments, &work->candidates));
    LDX_TRY(ldx_candidates_prove(ctx, &work->candidates));
    LDX_TRY(ldx_plan_merges(ctx, &work->recipe, &work->candidates, &state->policy, plan));
    LDX_TRY(ldx_explain_tasks(ctx, plan, state->report));
    LDX_TRY(take_out_lone_segments(ctx, work));
    if (ldx_job_plan_count(plan) == 0)
        return LDX_OK;
    LDX_TRY(ldx_plan_assemble(ctx, &work->recipe, false, &work->merge.job, plan));
    return ldx_delegate_tasks(ctx, &work->recipe, &work->merge, &work->finished);
}

static ldx_status plan_purge(ldx_context *ctx, const optimizer *state, const ldx_table_index *index,
                             upkeep *work) {
    ldx_placed_segment *segments;
    size_t count;
    uint64_t bytes = 0, rows = 0;
    ldx_view *view = work->recipe.view;
    LDX_TRY(ldx_view_segments(ctx, view, index->column, &segments, &count));
    for (ldx_placed_segment *segment = segments; count > 0; segment++, count--) {
        if (!ldx_segment_belongs(segment, &index->key))
            continue;
        ldx_removed_rows removed;
        LDX_TRY(ldx_segment_removed_rows(ctx, view, segment, &removed));
        work->rows_purged += ldx_rows_to_purge(state->purge, removed);
        bytes += ldx_file_set_bytes(&segment->record->files);
        rows += segment->record->rows;
    }
    work->recipe.replaces |=
        ldx_purge_retrains(state->purge, work->recipe.spec.kind, bytes, rows, work->rows_purged);
    return LDX_OK;
}

static ldx_status count_indexed(ldx_context *ctx, optimizer *state, upkeep *work) {
    ldx_catalog *catalog = work->recipe.catalog;
    for (size_t at = 0; at < ldx_job_plan_count(&work->build.plan); at++) {
        const ldx_task *task = ldx_job_plan_at(&work->build.plan, at);
        ldx_segment_record record = ldx_recipe_record(&work->recipe, task->coverage);
        ldx_placement placement = {0};
        ldx_status status = catalog->ops->place(ctx, catalog, &record, &placement);
        if (status == LDX_OK)
            status = ldx_id_map_mark(ctx, &placement.ids, &state->indexed);
        ldx_placement_release(&placement);
        LDX_TRY(status);
        work->rows_indexed += task->rows;
    }
    return LDX_OK;
}

static ldx_status keep_up(ldx_context *ctx, optimizer *state, upkeep *work) {
    work->recipe.purge = state->purge;
    work->recipe.rows = &work->rows;
    LDX_TRY(
        ldx_plan_build(ctx, &work->recipe, state->options, &work->build.job, &work->build.plan));
    LDX_TRY(ldx_explain_plan(ctx, &work->build.plan, state->report));
    LDX_TRY(ldx_delegate_tasks(ctx, &work->recipe, &work->build, &work->segments));
    LDX_TRY(count_indexed(ctx, state, work));
    LDX_TRY(offer_all_old(ctx, work));
    if (ldx_descriptors_count(&work->segments) > 0)
        LDX_TRY(merge_segments(ctx, state, work));
    if (ldx_descriptors_count(&work->finished) == 0)
        return LDX_OK;
    return ldx_commit_descriptors(ctx, state->table, work->recipe.view, &work->finished, false,
                                  &state->outcome);
}

static ldx_status report_index(ldx_context *ctx, const optimizer *state,
                               const ldx_table_index *index, const upkeep *work) {
    const ldx_recipe *recipe = &work->recipe;
    bool has_moved = recipe->catalog != index->key.catalog && work->rows_indexed > 0;
    return ldx_json_append(ctx, json_object_get(state->report, "indexes"),
                           json_pack("{s:s,s:s,s:s,s:s?,s:s?,s:I,s:I}", "column",
                                     index->column_name, "type", index->key.type, "location",
                                     has_moved ? recipe->catalog->name : index->key.catalog->name,
                                     "moved_because", has_moved ? recipe->reason : NULL,
                                     "retrained_because", work->misfit, "rows_indexed",
                                     (json_int_t)work->rows_indexed, "rows_purged",
                                     (json_int_t)work->rows_purged));
}

static void upkeep_end(ldx_context *ctx, optimizer *state, upkeep *work, ldx_status status) {
    ldx_run_end(ctx, &work->merge, status, &state->outcome);
    ldx_run_end(ctx, &work->build, status, &state->outcome);
    ldx_candidates_release(&work->candidates);
    ldx_recipe_release(&work->recipe);
    ldx_rowset_release(&work->rows);
    ldx_descriptors_release(&work->segments);
    ldx_descriptors_release(&work->finished);
    ldx_id_set_release(&work->replaced);
}

static ldx_status keep_up_long_runs(ldx_context *ctx, optimizer *state, ldx_view *view,
                                    const ldx_table_index *index, upkeep *work) {
    LDX_TRY(ldx_recipe_keep_up(ctx, view, index, &work->recipe));
    LDX_TRY(plan_purge(ctx, state, index, work));
    LDX_TRY(ldx_find_model_misfit(ctx, view, index, &work->misfit));
    work->recipe.replaces |= work->misfit != NULL;
    LDX_TRY(ldx_overflow_rows(ctx, &work->recipe, index, &work->rows));
    work->leaves_rows = ldx_rowset_count(&work->rows) > 0;
    ldx_rowset_invert(&work->rows);
    return keep_up(ctx, state, work);
}

/* Where no overflow segment is possible, the manifest gets the short runs after all. */
static ldx_status keep_up_short_runs(ldx_context *ctx, optimizer *state, ldx_view *view,
                                     const ldx_table_index *index, upkeep *work) {
    ldx_recipe *recipe = &work->recipe;
    LDX_TRY(ldx_recipe_continue(ctx, view, index, recipe));
    LDX_TRY(ldx_overflow_rows(ctx, recipe, index, &work->rows));
    LDX_TRY(ldx_overflow_is_possible(ctx, recipe, &work->rows, &recipe->is_overflow));
    if (recipe->is_overflow) {
        recipe->catalog = ldx_view_sidecar(view);
        LDX_TRY(ldx_explain_step(ctx, state->report,
                                 "%" PRIu64 " rows lie in short runs, and go in the sidecar",
                                 ldx_rowset_count(&work->rows)));
    }
    return keep_up(ctx, state, work);
}

/* How the new rows fill the model shows only once they are in it. */
static ldx_status retrain_if_unfit(ldx_context *ctx, optimizer *state, ldx_view *view,
                                   const ldx_table_index *index, upkeep *work) {
    LDX_TRY(ldx_find_model_misfit(ctx, view, index, &work->misfit));
    return work->misfit ? keep_up_long_runs(ctx, state, view, index, work) : LDX_OK;
}

typedef ldx_status (*pass_fn)(ldx_context *ctx, optimizer *state, ldx_view *view,
                              const ldx_table_index *index, upkeep *work);

/* Works on the version that the passes before it have left. */
static ldx_status run_later_pass(ldx_context *ctx, optimizer *state, upkeep *first, pass_fn pass) {
    const ldx_field *field = first->recipe.spec.column;
    ldx_view *view = NULL;
    if (ldx_descriptors_count(&first->finished) > 0)
        LDX_TRY(ldx_view_open_latest(ctx, state->view, &view));
    else
        view = ldx_view_retain(state->view);
    size_t column = ldx_snapshot_column_of(view->snapshot, field->id, field->name);
    ldx_index_key key = ldx_recipe_key(&first->recipe);
    key.catalog = ldx_view_catalog_named(view, key.catalog->name);
    ldx_buffer indexes = {0};
    ldx_status status =
        column == LDX_NO_COLUMN ? LDX_OK : ldx_view_indexes(ctx, view, column, &indexes);
    const ldx_table_index *index = ldx_table_indexes_find(&indexes, &key);
    upkeep work = {0};
    state->outcome.may_have_committed = false;
    if (status == LDX_OK && index)
        status = pass(ctx, state, view, index, &work);
    first->rows_indexed = work.rows_indexed + (work.misfit ? 0 : first->rows_indexed);
    first->misfit = work.misfit ? work.misfit : first->misfit;
    first->leaves_rows |= work.leaves_rows;
    upkeep_end(ctx, state, &work, status);
    ldx_buffer_release(&indexes);
    ldx_view_release(view);
    return status;
}

static ldx_status optimize_index(ldx_context *ctx, optimizer *state, const ldx_table_index *index) {
    upkeep work = {0};
    state->outcome.may_have_committed = false;
    ldx_status first_status = keep_up_long_runs(ctx, state, state->view, index, &work);
    ldx_status status = first_status;
    if (status == LDX_OK && work.rows_indexed > 0 && !work.recipe.replaces &&
        work.recipe.spec.kind->is_crowded)
        status = run_later_pass(ctx, state, &work, retrain_if_unfit);
    if (status == LDX_OK && work.leaves_rows)
        status = run_later_pass(ctx, state, &work, keep_up_short_runs);
    if (status == LDX_OK)
        status = report_index(ctx, state, index, &work);
    upkeep_end(ctx, state, &work, first_status);
    return ldx_failed_in(ctx, status, "the %s index on column '%s'", index->key.type,
                         index->column_name);
}

static ldx_status check_readable(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                                 bool *readable) {
    const ldx_kind *kind;
    ldx_index *opened;
    ldx_status status =
        index->has_rows ? ldx_view_open_index(ctx, view, index->largest, &opened)
                        : ldx_registry_require(ctx, &view->session->kinds, index->key.type, &kind);
    *readable = index->has_rows ? status != LDX_UNSUPPORTED : status == LDX_OK;
    if (!*readable)
        ldx_warn(ctx, "the %s index on column '%s' is left as it is: %s", index->key.type,
                 index->column_name, ctx->error.message);
    return ldx_status_is_verdict(status) ? LDX_OK : status;
}

/* Those of another tool's own types are that tool's business. */
static bool is_looked_after(const ldx_view *view, const ldx_catalog *catalog, const char *type) {
    return catalog == ldx_view_sidecar(view) ||
           (ldx_view_may_write(view, catalog) && ldx_registry_find(&view->session->kinds, type));
}

static ldx_status keep_definition(ldx_context *ctx, optimizer *state,
                                  const ldx_table_index *index) {
    ldx_defining defining = {0};
    ldx_status status = ldx_defining_from_index(ctx, &defining, state->view, index);
    ldx_publisher publisher = {.table = state->table, .view = state->view};
    if (status == LDX_OK)
        status =
            ldx_publish_if_due(ctx, &publisher, state->view, ldx_draft_definition, &defining, NULL);
    ldx_publisher_release(ctx, &publisher);
    ldx_defining_release(&defining);
    return status;
}

/* An index that is refused does not keep the others from their upkeep. */
static ldx_status optimize_column(ldx_context *ctx, optimizer *state, size_t column) {
    state->indexes.size = 0;
    LDX_TRY(ldx_view_indexes(ctx, state->view, column, &state->indexes));
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->indexes, ldx_table_index); at++) {
        const ldx_table_index *index = LDX_BUFFER_ITEMS(&state->indexes, ldx_table_index) + at;
        bool readable = false;
        if (is_looked_after(state->view, index->key.catalog, index->key.type))
            LDX_TRY(keep_definition(ctx, state, index));
        if (ldx_view_may_write(state->view, index->key.catalog))
            LDX_TRY(check_readable(ctx, state->view, index, &readable));
        ldx_status status = readable ? optimize_index(ctx, state, index) : LDX_OK;
        if (!ldx_status_is_verdict(status))
            LDX_TRY(status);
        else if (state->refusal.status == LDX_OK)
            state->refusal = ctx->error;
    }
    return LDX_OK;
}

static ldx_status list_dead(ldx_context *ctx, optimizer *state, size_t column) {
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, state->view, column, &segments, &count));
    for (ldx_placed_segment *segment = segments; count > 0; segment++, count--)
        if (is_looked_after(state->view, segment->catalog, segment->record->type) &&
            ldx_segment_is_dead(segment, state->live))
            LDX_TRY(ldx_id_set_add(ctx, &state->dead, segment->record->id));
    return LDX_OK;
}

static ldx_status remove_dead(ldx_context *ctx, optimizer *state, bool with_definitions) {
    ldx_publisher publisher = {.table = state->table, .view = state->view};
    ldx_status status =
        ldx_publish_removal(ctx, &publisher, state->view, &state->dead, &state->outcome);
    if (status == LDX_OK && with_definitions)
        status = ldx_publish_if_due(ctx, &publisher, state->view, ldx_draft_obsolete_definitions,
                                    NULL, NULL);
    ldx_publisher_release(ctx, &publisher);
    return status;
}

/* The table's options are mended first, as they decide whether an index may stay in its manifest.
 */
static ldx_status open_mended(ldx_context *ctx, const ldx_view *view, optimizer *state) {
    LDX_TRY(ldx_view_open_latest(ctx, view, &state->view));
    LDX_TRY(ldx_publish_settings(ctx, state->view, &state->outcome));
    LDX_TRY(ldx_overflow_list_superseded(ctx, state->view, &state->dead));
    LDX_TRY(remove_dead(ctx, state, false));
    LDX_TRY(ldx_follow_moves(ctx, state->table, state->view, state->purge, state->report,
                             &state->outcome));
    if (state->outcome.settings.size == 0 && !state->outcome.committed)
        return LDX_OK;
    ldx_view_release(state->view);
    return ldx_view_open_latest(ctx, view, &state->view);
}

static ldx_status optimize_all(ldx_context *ctx, const ldx_view *view, optimizer *state,
                               const ldx_options *options) {
    bool purges = false;
    LDX_TRY(ldx_options_flag(ctx, options, "purge", &purges));
    state->purge = purges ? LDX_PURGE_ALL : LDX_PURGE_LOST;
    LDX_TRY(ldx_explain_begin(ctx, options, state->report));
    LDX_TRY(ldx_json_set(ctx, state->report, "indexes", json_array()));
    LDX_TRY(ldx_merge_policy_read(ctx, options, &state->policy));
    if (state->policy.target_bytes == 0)
        state->policy =
            (ldx_merge_policy){.target_bytes = LDX_SEGMENT_BYTES_LIMIT, .is_tiered = true};
    state->policy.is_upkeep = true;
    LDX_TRY(open_mended(ctx, view, state));
    state->outcome.version = state->view->snapshot->version;
    LDX_TRY(ldx_access_tighten(ctx, state->view, state->report));
    LDX_TRY(ldx_view_live_rows(ctx, state->view, &state->live));
    LDX_TRY(ldx_rowset_init(ctx, &state->indexed, state->live->size));
    for (size_t column = 0; column < state->view->snapshot->path_count; column++) {
        LDX_TRY(optimize_column(ctx, state, column));
        LDX_TRY(list_dead(ctx, state, column));
    }
    LDX_TRY(list_dead(ctx, state, LDX_NO_COLUMN));
    LDX_TRY(remove_dead(ctx, state, true));
    if (state->refusal.status != LDX_OK) {
        ctx->error = state->refusal;
        return (ldx_status)state->refusal.status;
    }
    LDX_TRY(ldx_outcome_report(ctx, &state->outcome, state->report));
    LDX_TRY(ldx_json_set(ctx, state->report, "invalid_rows",
                         json_integer((json_int_t)state->outcome.invalid_rows)));
    return ldx_json_set(ctx, state->report, "rows_indexed",
                        json_integer((json_int_t)ldx_rowset_count(&state->indexed)));
}

/* Upkeep is of the table as it is now, whatever version the handle is at. */
static ldx_status optimize(ldx_context *ctx, ldx_table *table, ldx_view *view,
                           const ldx_options *options, void *payload, json_t *report) {
    (void)payload;
    optimizer state = {.table = table, .options = options, .report = report};
    ldx_status status = optimize_all(ctx, view, &state, options);
    ldx_buffer_release(&state.indexes);
    ldx_rowset_release(&state.indexed);
    ldx_outcome_release(&state.outcome);
    ldx_id_set_release(&state.dead);
    ldx_view_release(state.view);
    return status;
}

ldx_status ldx_optimize(ldx_table *table, const ldx_options *options, ldx_result **result,
                        ldx_error *error) {
    static const char *const known[] = {"target_bytes", "purge", "explain", "tasks", NULL};
    return ldx_table_write_call(table, options, known, false, optimize, NULL, result, error);
}
