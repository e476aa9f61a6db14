/* Works out which rows need a segment and which segments give way, and turns that into tasks. */
#include "engine/write/planner.h"

#include "base/spelling.h"
#include "engine/table.h"
#include "engine/write/choose.h"
#include "engine/write/document_json.h"
#include "engine/write/explain.h"
#include "engine/write/file_checks.h"
#include "engine/write/handles.h"
#include "engine/write/model.h"
#include "engine/write/moves.h"
#include "engine/write/partitions.h"
#include "engine/write/shards.h"
#include "table/column_paths.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_TASKS = 1 << 20,
    /* Every file embeds the model, so it is sized for no more than this many of the largest. */
    SEGMENTS_PER_MODEL = 128,
    /* A task with under this share of the model's rows trains a small one of its own. */
    SMALL_TASK_RATIO = 512,
    /* So many such tasks may embed a present model all the same, so that they can be joined. */
    FEW_TASKS = 8,
    /* A model serves an index of up to this many times the rows that it was trained for. */
    MOST_GROWTH = 4,
};

const char *const ldx_build_keys[] = {"type",      "metric",  "name",      "shard_rows", "tasks",
                                      "partition", "replace", "if_latest", "sidecar",    "native",
                                      "explain",   "option.", NULL};

typedef struct planner {
    const ldx_recipe *recipe;
    const ldx_rowset *live;
    ldx_rowset chosen;   /* by --partition */
    ldx_rowset wanted;   /* the rows that need a segment */
    ldx_rowset overlap;  /* the rows of the segments that overlap an earlier one */
    ldx_rowset sharing;  /* the live rows of the tasks that share the model */
    ldx_buffer replaced; /* of const ldx_placed_segment * */
    ldx_buffer shards;   /* of ldx_shard */
    ldx_job_plan *plan;
    ldx_model_request model;

    /* Of the index's segments that stay; in live rows. */
    ldx_placed_segment *largest_kept;
    uint64_t largest_kept_rows, kept_rows;
} planner;

static void planner_release(planner *state) {
    ldx_rowset_release(&state->chosen);
    ldx_rowset_release(&state->wanted);
    ldx_rowset_release(&state->overlap);
    ldx_rowset_release(&state->sharing);
    ldx_buffer_release(&state->replaced);
    ldx_buffer_release(&state->shards);
}

static ldx_status refuse_rival(ldx_context *ctx, const planner *state,
                               const ldx_placed_segment *rival) {
    const ldx_segment_record *record = rival->record;
    return ldx_fail(ctx, LDX_INVALID,
                    "column '%s' has another index already (%s%s%s%s%s, recorded in %s); %s",
                    state->recipe->spec.column->name, record->type, record->metric ? ", " : "",
                    record->metric ? record->metric : "", record->name ? ", named " : "",
                    record->name ? record->name : "", rival->catalog->name,
                    state->recipe->replaces
                        ? LDX_SPELL(ctx, "it reaches beyond --partition, so replace it on all rows")
                        : LDX_SPELL(ctx, "pass --replace to swap it for the new one"));
}

static ldx_status set_wanted(ldx_context *ctx, planner *state, const ldx_id_map *ids, bool wanted) {
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(ids, &count);
    for (size_t at = 0; at < count; at++) {
        ldx_range rows = {.first = runs[at].position, .count = runs[at].count};
        LDX_TRY(wanted ? ldx_rowset_add_range(ctx, &state->wanted, rows)
                       : ldx_rowset_remove_range(ctx, &state->wanted, rows));
    }
    return LDX_OK;
}

/* Whether the segment is of the recipe's index, and has its metric. */
static ldx_status is_own(ldx_context *ctx, const ldx_recipe *recipe, ldx_placed_segment *segment,
                         bool *own) {
    ldx_index_key key = ldx_recipe_key(recipe);
    const char *metric = NULL, *wanted = ldx_recipe_metric(recipe);
    *own = ldx_segment_belongs(segment, &key);
    if (*own && wanted)
        LDX_TRY(ldx_segment_metric(ctx, recipe->view, segment, &metric));
    *own = *own && (!metric || strcmp(metric, wanted) == 0);
    return LDX_OK;
}

static ldx_status keep_segment(ldx_context *ctx, planner *state, ldx_placed_segment *segment) {
    uint64_t rows = ldx_id_map_count_in(&segment->ids, state->live);
    state->kept_rows += rows;
    if (rows > state->largest_kept_rows) {
        state->largest_kept = segment;
        state->largest_kept_rows = rows;
    }
    return set_wanted(ctx, state, &segment->existing, false);
}

static ldx_status needs_rebuilding(ldx_context *ctx, const ldx_recipe *recipe,
                                   ldx_placed_segment *segment, bool *needs) {
    ldx_removed_rows removed = {0};
    bool is_left_to_merge = recipe->spec.kind->merge && ldx_segment_has_moved(segment);
    if (recipe->purge != LDX_PURGE_NONE && !is_left_to_merge)
        LDX_TRY(ldx_segment_removed_rows(ctx, recipe->view, segment, &removed));
    *needs = ldx_rows_to_purge(recipe->purge, removed) > 0;
    ldx_status status = *needs ? LDX_OK : ldx_files_check_sizes(ctx, &segment->record->files);
    if (!ldx_status_is_verdict(status))
        return status;
    ldx_warn(ctx, "%s; its rows are indexed again", ctx->error.message);
    *needs = true;
    return LDX_OK;
}

/* Whether one of the index's segments holds rows that belong in its other catalog. */
static bool is_misplaced(const ldx_recipe *recipe, const ldx_placed_segment *segment) {
    return recipe->rows && segment->catalog != recipe->catalog &&
           (segment->record->is_overflow || ldx_segment_lies_in(segment, recipe->rows));
}

/* Only other tools commit such segments, and their own readers then give duplicates or fail. */
static ldx_status find_overlap(ldx_context *ctx, planner *state, const ldx_placed_segment *segments,
                               size_t count) {
    ldx_index_key key = ldx_recipe_key(state->recipe);
    ldx_rowset claimed = {0};
    LDX_TRY(ldx_rowset_init(ctx, &state->overlap, state->live->size));
    ldx_status status = ldx_rowset_init(ctx, &claimed, state->live->size);
    for (size_t at = 0; status == LDX_OK && at < count; at++) {
        if (segments[at].catalog != state->recipe->catalog ||
            !ldx_segment_belongs(&segments[at], &key))
            continue;
        key = ldx_index_key_of(&segments[at]); /* one of another name is another index */
        bool overlaps = ldx_segment_touches(&segments[at], &claimed);
        status = ldx_id_map_mark(ctx, &segments[at].existing, &claimed);
        if (status == LDX_OK && overlaps)
            status = ldx_id_map_mark(ctx, &segments[at].existing, &state->overlap);
    }
    ldx_rowset_release(&claimed);
    return status;
}

/* Dead segments are not listed as replaced, since every commit removes them. */
static ldx_status sort_out_segments(ldx_context *ctx, planner *state) {
    const ldx_recipe *recipe = state->recipe;
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, recipe->view, recipe->column, &segments, &count));
    ldx_index_key key = ldx_recipe_key(recipe);
    LDX_TRY(find_overlap(ctx, state, segments, count));
    const ldx_placed_segment *rival = NULL;
    bool exists = false;
    for (ldx_placed_segment *segment = segments; segment < segments + count; segment++) {
        if (!ldx_segment_competes(recipe->view, segment, key.type) ||
            ldx_segment_is_dead(segment, state->live))
            continue;
        bool own;
        LDX_TRY(is_own(ctx, recipe, segment, &own));
        exists |= own;
        bool is_due = recipe->replaces ||
                      (own && (ldx_segment_is_stale(segment) || is_misplaced(recipe, segment) ||
                               ldx_segment_touches(segment, &state->overlap)));
        if (own && !is_due)
            LDX_TRY(needs_rebuilding(ctx, recipe, segment, &is_due));
        if (is_due &&
            ((recipe->replaces && recipe->rows) || ldx_segment_touches(segment, &state->chosen))) {
            LDX_TRY(ldx_buffer_append(ctx, &state->replaced, &segment, sizeof(void *)));
            LDX_TRY(set_wanted(ctx, state, &segment->existing, true));
        } else if (own) {
            LDX_TRY(keep_segment(ctx, state, segment));
        } else if (ldx_segment_belongs(segment, &key)) {
            return refuse_rival(ctx, state, segment);
        } else {
            rival = segment;
        }
    }
    /* Where other tools have put two indexes side by side, either may be continued. */
    return rival && !exists ? refuse_rival(ctx, state, rival) : LDX_OK;
}

static ldx_status check_part(ldx_context *ctx, void *payload, size_t part, size_t worker) {
    (void)worker;
    const planner *state = payload;
    ldx_snapshot *snapshot = state->recipe->view->snapshot;
    if (ldx_rowset_count_in(&state->wanted, snapshot->parts[part].rows) == 0)
        return LDX_OK;
    return snapshot->format->check_column(ctx, snapshot, part,
                                          ldx_snapshot_root_of(snapshot, state->recipe->column));
}

static ldx_status check_parts(ldx_context *ctx, planner *state) {
    const ldx_snapshot *snapshot = state->recipe->view->snapshot;
    size_t count = snapshot->format->check_column ? snapshot->part_count : 0;
    return ldx_store_loop(snapshot->store, ldx_serial_for)(ctx, count, check_part, state);
}

ldx_status ldx_task_cover(ldx_context *ctx, const ldx_recipe *recipe, const ldx_range *ranges,
                          size_t count, ldx_task *task) {
    ldx_catalog *catalog = recipe->catalog;
    LDX_TRY(catalog->ops->cover(ctx, catalog, recipe->column, recipe->spec.kind->name, ranges,
                                count, &task->coverage));
    ldx_segment_record record = ldx_recipe_record(recipe, task->coverage);
    ldx_placement placement = {0};
    ldx_status status = catalog->ops->place(ctx, catalog, &record, &placement);
    task->rows = placement.ids.rows;
    ldx_placement_release(&placement);
    return status;
}

static ldx_status rows_for_model(ldx_context *ctx, const planner *state, uint64_t total,
                                 uint64_t largest, uint64_t *rows) {
    return ldx_recipe_most_rows(ctx, state->recipe, LDX_MIN(total, largest * SEGMENTS_PER_MODEL),
                                UINT64_MAX, rows);
}

/* Offers the model of the largest segment that stays, unless the index would outgrow it. The
 * counts are of the new segments. */
static ldx_status offer_present_model(ldx_context *ctx, planner *state, uint64_t total,
                                      uint64_t largest) {
    ldx_placed_segment *present = state->largest_kept;
    if (!present || state->recipe->replaces)
        return LDX_OK;
    uint64_t trained = ldx_notes_model_rows(present->record->notes), wanted, affordable;
    if (trained == 0) /* a stock builder's */
        trained = state->largest_kept_rows;
    LDX_TRY(rows_for_model(ctx, state, state->kept_rows + total,
                           LDX_MAX(state->largest_kept_rows, largest), &wanted));
    LDX_TRY(ldx_recipe_most_rows(ctx, state->recipe, trained, UINT64_MAX, &affordable));
    bool is_worth_embedding = LDX_BUFFER_COUNT(&state->shards, ldx_shard) <= FEW_TASKS ||
                              largest * SMALL_TASK_RATIO >= trained;
    if (ldx_divide_up(wanted, MOST_GROWTH) <= trained && affordable == trained &&
        is_worth_embedding) {
        state->model.present = present;
        state->model.present_model_rows = trained;
    }
    return LDX_OK;
}

/* Sizes the model, and refuses a budget that is too small for the largest task. */
static ldx_status size_model(ldx_context *ctx, planner *state) {
    const ldx_shard *shards = LDX_BUFFER_ITEMS(&state->shards, const ldx_shard);
    uint64_t largest = 0, largest_live = 0, total_live = 0;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->shards, ldx_shard); at++) {
        uint64_t live = ldx_rowset_count_in(state->live, shards[at].rows);
        largest = LDX_MAX(largest, shards[at].rows.count);
        largest_live = LDX_MAX(largest_live, live);
        total_live += live;
    }
    if (largest == 0)
        return LDX_OK;
    LDX_TRY(ldx_recipe_check_budget(ctx, state->recipe, largest));
    LDX_TRY(offer_present_model(ctx, state, total_live, largest_live));
    return rows_for_model(ctx, state, total_live, largest_live, &state->model.model_rows);
}

static ldx_status add_task(ldx_context *ctx, planner *state, const ldx_shard *shard) {
    ldx_task *task = ldx_job_plan_add(ctx, state->plan);
    if (!task)
        return LDX_NO_MEMORY;
    task->bytes = shard->bytes;
    task->shares_model =
        ldx_rowset_count_in(state->live, shard->rows) * SMALL_TASK_RATIO >= state->model.model_rows;
    LDX_TRY(ldx_task_cover(ctx, state->recipe, &shard->rows, 1, task));
    return task->shares_model ? ldx_rowset_add_range(ctx, &state->sharing, shard->rows) : LDX_OK;
}

/* Names an old segment in each task that takes over some of its rows, or else in the first. */
static ldx_status assign_replaced(ldx_context *ctx, const planner *state,
                                  const ldx_placed_segment *old) {
    const ldx_shard *shards = LDX_BUFFER_ITEMS(&state->shards, const ldx_shard);
    size_t run_count, run = 0;
    const ldx_id_run *runs = ldx_id_map_runs(&old->existing, &run_count);
    bool is_named = ldx_job_plan_count(state->plan) == 0;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->shards, ldx_shard); at++) {
        while (run < run_count && runs[run].position + runs[run].count <= shards[at].rows.first)
            run++;
        if (run == run_count)
            break;
        if (runs[run].position >= ldx_range_end(shards[at].rows))
            continue;
        is_named = true;
        LDX_TRY(ldx_id_set_add(ctx, &ldx_job_plan_at(state->plan, at)->replaces, old->record->id));
    }
    return is_named
               ? LDX_OK
               : ldx_id_set_add(ctx, &ldx_job_plan_at(state->plan, 0)->replaces, old->record->id);
}

static ldx_status make_tasks(ldx_context *ctx, planner *state, uint64_t wanted_tasks) {
    LDX_TRY(check_parts(ctx, state));
    LDX_TRY(ldx_cut_shards(ctx, state->recipe, &state->wanted, wanted_tasks, &state->shards));
    LDX_TRY(size_model(ctx, state));
    LDX_TRY(ldx_rowset_init(ctx, &state->sharing, state->wanted.size));
    size_t count = LDX_BUFFER_COUNT(&state->shards, ldx_shard);
    ldx_progress_stage(ctx, "plan", count);
    for (size_t at = 0; at < count; at++) {
        LDX_TRY(add_task(ctx, state, LDX_BUFFER_ITEMS(&state->shards, const ldx_shard) + at));
        LDX_TRY(ldx_progress_advance(ctx, 1));
    }
    const ldx_placed_segment **replaced =
        LDX_BUFFER_ITEMS(&state->replaced, const ldx_placed_segment *);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->replaced, void *); at++)
        LDX_TRY(assign_replaced(ctx, state, replaced[at]));
    return ldx_rowset_intersect(ctx, &state->sharing, state->live);
}

ldx_status ldx_plan_assemble(ldx_context *ctx, const ldx_recipe *recipe, bool if_latest,
                             ldx_job *job, ldx_job_plan *plan) {
    ldx_origin origin = ldx_origin_of(recipe->view, recipe->catalog, if_latest);
    ldx_planned_index index = ldx_recipe_planned(recipe);
    LDX_TRY(ldx_heading_init(ctx, &plan->heading, &origin, &index));
    LDX_TRY(ldx_job_plan_hash(ctx, plan, &plan->job));
    plan->has_job = true;
    plan->job_tasks = ldx_job_plan_count(plan);
    return ldx_job_init(ctx, job, recipe->view, plan->job);
}

static ldx_status find_wanted_rows(ldx_context *ctx, planner *state, const ldx_options *options) {
    const ldx_recipe *recipe = state->recipe;
    LDX_TRY(ldx_view_live_rows(ctx, recipe->view, &state->live));
    LDX_TRY(ldx_select_partitions(ctx, recipe->view->snapshot, options, &state->chosen));
    if (recipe->rows)
        LDX_TRY(ldx_rowset_intersect(ctx, &state->chosen, recipe->rows));
    LDX_TRY(ldx_rowset_copy(ctx, &state->wanted, &state->chosen));
    LDX_TRY(sort_out_segments(ctx, state));
    return recipe->rows ? ldx_rowset_intersect(ctx, &state->wanted, recipe->rows) : LDX_OK;
}

ldx_status ldx_plan_build(ldx_context *ctx, const ldx_recipe *recipe, const ldx_options *options,
                          ldx_job *job, ldx_job_plan *plan) {
    uint64_t wanted_tasks = 1;
    bool if_latest = false;
    LDX_TRY(ldx_options_integer(ctx, options, "tasks", 1, MOST_TASKS, &wanted_tasks));
    LDX_TRY(ldx_options_flag(ctx, options, "if_latest", &if_latest));
    planner state = {.recipe = recipe, .plan = plan, .model.rows = &state.sharing};
    ldx_status status = find_wanted_rows(ctx, &state, options);
    if (status == LDX_OK && !ldx_recipe_is_blank(recipe))
        status = make_tasks(ctx, &state, wanted_tasks);
    if (status == LDX_OK)
        status = ldx_plan_assemble(ctx, recipe, if_latest, job, plan);
    if (status != LDX_OK || ldx_job_plan_count(plan) == 0)
        goto done;
    status = ldx_job_hold(ctx, job);
    if (status == LDX_OK)
        status = ldx_model_provide(ctx, recipe, job, &state.model, plan);
done:
    planner_release(&state);
    return status;
}

ldx_status ldx_plan_issue(ldx_context *ctx, const ldx_options *options, const ldx_job *job,
                          const ldx_job_plan *plan, ldx_plan **handle) {
    json_t *document = NULL;
    ldx_range tasks = {.count = ldx_job_plan_count(plan)};
    ldx_status status = ldx_job_plan_to_json(ctx, plan, tasks, LDX_PORTABLE, &document);
    if (status == LDX_OK)
        status = ldx_explain_begin(ctx, options, document);
    if (status == LDX_OK)
        status = ldx_explain_plan(ctx, plan, document);
    if (status == LDX_OK && tasks.count > 0)
        status = ldx_job_extend(ctx, job);
    if (status == LDX_OK)
        status = ldx_plan_wrap(ctx, document, handle);
    json_decref(document);
    return status;
}

typedef struct plan_request {
    const char *column;
    ldx_plan **plan;
} plan_request;

static ldx_status plan_index(ldx_context *ctx, ldx_table *table, ldx_view *view,
                             const ldx_options *options, void *payload, json_t *report) {
    (void)table, (void)report;
    const plan_request *request = payload;
    if (!request->plan)
        return ldx_fail(ctx, LDX_INVALID, "the output is NULL");
    size_t column = 0;
    LDX_TRY(ldx_view_find_column(ctx, view, request->column, &column));
    ldx_recipe recipe = {0};
    ldx_job job = {0};
    ldx_job_plan plan = {0};
    ldx_status status = ldx_recipe_choose(ctx, view, column, options, &recipe);
    if (status == LDX_OK)
        status = ldx_plan_build(ctx, &recipe, options, &job, &plan);
    if (status == LDX_OK)
        status = ldx_plan_issue(ctx, options, &job, &plan, request->plan);
    ldx_job_plan_release(&plan);
    ldx_job_release(ctx, &job);
    ldx_recipe_release(&recipe);
    return status;
}

ldx_status ldx_plan_index(ldx_table *table, const char *column, const ldx_options *options,
                          ldx_plan **plan, ldx_error *error) {
    ldx_plan *made = NULL;
    plan_request request = {.column = column, .plan = plan ? &made : NULL};
    ldx_status status = ldx_table_write_call(table, options, ldx_build_keys, true, plan_index,
                                             &request, NULL, error);
    return ldx_plan_hand_over(status, made, plan);
}
