/* Walks the segments in order, and adds each to the group before it while that is allowed and worth
 * while. Under a tiered policy the grown group may then join the one before, like a carry. */
#include "engine/write/merge_plan.h"

#include "base/memory.h"
#include "engine/table.h"
#include "engine/write/choose.h"
#include "engine/write/handles.h"
#include "engine/write/moves.h"
#include "engine/write/planner.h"

#include <stdlib.h>

enum {
    SMALL_SEGMENT_BYTES = 1 << 20, /* costs less to rewrite than to search apart */
    TIER_RATIO = 4,     /* a segment is rewritten for no less than this share of its size */
    REWRITE_ONE_IN = 5, /* of a segment's entries, deleted, make it worth rewriting */
};

typedef struct group {
    ldx_candidate **members;
    size_t count;
    uint64_t bytes;
    uint64_t rows;
    const char *apart; /* why it does not continue the group before, or NULL */
} group;

typedef struct grouping {
    const ldx_recipe *recipe;
    const ldx_merge_policy *policy;
    const ldx_rowset *live;
    uint64_t most_rows;
    ldx_candidate **order;
    ldx_buffer ranges; /* of ldx_range */
    ldx_buffer pieces; /* of ldx_range */
    group *groups;
    size_t group_count;
    ldx_arena reasons;
    size_t forbidden; /* joins that the table's format does not allow */
} grouping;

ldx_status ldx_merge_policy_read(ldx_context *ctx, const ldx_options *options,
                                 ldx_merge_policy *policy) {
    LDX_TRY(ldx_options_size(ctx, options, "target_bytes", &policy->target_bytes));
    if (ldx_options_get(options, "target_bytes") && policy->target_bytes == 0)
        return ldx_fail(ctx, LDX_INVALID, "target_bytes must be above 0; give a size such as 1G");
    policy->target_bytes = LDX_MIN(policy->target_bytes, LDX_SEGMENT_BYTES_LIMIT);
    return LDX_OK;
}

static uint64_t first_position(const ldx_candidate *segment) {
    size_t count;
    return ldx_id_map_runs(&segment->placed.existing, &count)[0].position;
}

static int by_position(const void *a, const void *b) {
    uint64_t left = first_position(*(ldx_candidate *const *)a);
    uint64_t right = first_position(*(ldx_candidate *const *)b);
    return (left > right) - (left < right);
}

static uint64_t bytes_of(const ldx_candidate *segment) {
    return ldx_file_set_bytes(&segment->record.files);
}

static int by_falling_size(const void *a, const void *b) {
    uint64_t left = bytes_of(*(ldx_candidate *const *)a),
             right = bytes_of(*(ldx_candidate *const *)b);
    return left != right ? (left < right) - (left > right) : by_position(a, b);
}

static int by_first_row(const void *a, const void *b) {
    uint64_t left = ((const ldx_range *)a)->first, right = ((const ldx_range *)b)->first;
    return (left > right) - (left < right);
}

/* Sets `ranges` to the members' rows, with neighbours made one. */
static ldx_status list_ranges(ldx_context *ctx, grouping *state, ldx_candidate *const *members,
                              size_t count, ldx_range **ranges, size_t *range_count) {
    state->ranges.size = 0;
    for (size_t at = 0; at < count; at++)
        LDX_TRY(ldx_segment_ranges(ctx, &members[at]->placed, &state->ranges));
    ldx_range *all = LDX_BUFFER_ITEMS(&state->ranges, ldx_range);
    size_t listed = LDX_BUFFER_COUNT(&state->ranges, ldx_range), last = 0;
    qsort(all, listed, sizeof *all, by_first_row);
    for (size_t at = 1; at < listed; at++)
        if (all[at].first == ldx_range_end(all[last]))
            all[last].count += all[at].count;
        else
            all[++last] = all[at];
    *ranges = all;
    *range_count = last + 1;
    return LDX_OK;
}

static bool joins_any_rows(const ldx_recipe *recipe) {
    return recipe->catalog == ldx_view_sidecar(recipe->view);
}

/* NULL if the policy lets the two groups become one. */
static const char *weigh(const grouping *state, const group *open, const group *next) {
    if (state->policy->target_bytes == 0)
        return "no target size was given";
    if (open->bytes + next->bytes > state->policy->target_bytes)
        return "together they would pass the target size";
    if (open->rows + next->rows > state->most_rows)
        return "together they would pass the largest file or the memory budget";
    if (state->policy->is_tiered &&
        open->bytes > LDX_MAX(SMALL_SEGMENT_BYTES, next->bytes * TIER_RATIO))
        return "the first is too large to rewrite for the other's sake";
    return NULL;
}

/* LDX_INVALID, saying why, if the table's format or shard size keeps `next` from the group. */
static ldx_status check_allowed(ldx_context *ctx, grouping *state, const group *open,
                                const group *next) {
    const ldx_recipe *recipe = state->recipe;
    ldx_catalog *catalog = recipe->catalog;
    ldx_range *ranges;
    size_t count;
    LDX_TRY(list_ranges(ctx, state, next->members - 1, 2, &ranges, &count));
    json_t *coverage = NULL;
    LDX_TRY(catalog->ops->cover(ctx, catalog, recipe->column, recipe->spec.kind->name, ranges,
                                count, &coverage));
    json_decref(coverage);
    if (!state->policy->is_upkeep || recipe->shard_rows == 0)
        return LDX_OK;
    ldx_range span = {.first = first_position(open->members[0]), .count = open->rows + next->rows};
    if (!joins_any_rows(recipe)) {
        LDX_TRY(list_ranges(ctx, state, next->members + next->count - 1, 1, &ranges, &count));
        span.count = ldx_range_end(ranges[count - 1]) - span.first;
    }
    state->pieces.size = 0;
    LDX_TRY(
        catalog->ops->cut(ctx, catalog, recipe->column, span, recipe->shard_rows, &state->pieces));
    if (LDX_BUFFER_COUNT(&state->pieces, ldx_range) == 1)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "the shard size is %" PRIu64 " rows", recipe->shard_rows);
}

static ldx_status is_worth_rewriting(ldx_context *ctx, const grouping *state,
                                     ldx_candidate *segment, bool *worth) {
    ldx_index *index;
    LDX_TRY(ldx_segment_try_open(ctx, state->recipe->view, &segment->placed, &index));
    uint64_t live = ldx_id_map_count_in(&segment->placed.ids, state->live);
    uint64_t spare = index && index->entries > live ? index->entries - live : 0;
    *worth = spare > 0 && spare * REWRITE_ONE_IN >= index->entries;
    if (!index || !ldx_segment_has_moved(&segment->placed) || !state->recipe->spec.kind->merge)
        return LDX_OK;
    ldx_placed_segment committed = segment->placed;
    ldx_removed_rows removed = {0};
    committed.record = ldx_catalog_find(committed.catalog, segment->record.id);
    if (committed.record)
        LDX_TRY(ldx_segment_removed_rows(ctx, state->recipe->view, &committed, &removed));
    *worth |= ldx_rows_to_purge(state->recipe->purge, removed) > 0 ||
              ldx_ids_are_scattered(&committed.ids);
    return LDX_OK;
}

/* A merged segment displaces what its inputs would have, and the inputs if they are committed. */
static ldx_status list_inputs(ldx_context *ctx, const group *whole, ldx_task *task) {
    for (size_t at = 0; at < whole->count; at++) {
        const ldx_candidate *member = whole->members[at];
        LDX_TRY(ldx_descriptors_add(ctx, &task->inputs, member->descriptor));
        LDX_TRY(ldx_id_set_unite(ctx, &task->replaces, &member->descriptor->replaces));
        if (task->coverage)
            LDX_TRY(ldx_id_set_add(ctx, &task->replaces, member->record.id));
    }
    return LDX_OK;
}

static ldx_status add_task(ldx_context *ctx, grouping *state, const group *whole,
                           ldx_job_plan *plan) {
    bool rewrites = whole->count > 1;
    if (!rewrites && state->policy->is_upkeep)
        LDX_TRY(is_worth_rewriting(ctx, state, whole->members[0], &rewrites));
    ldx_task *task = ldx_job_plan_add(ctx, plan);
    if (!task || (whole->apart && !(task->apart = ldx_strdup(ctx, whole->apart))))
        return LDX_NO_MEMORY;
    task->rows = whole->rows;
    task->bytes = whole->bytes;
    if (rewrites) {
        ldx_range *ranges;
        size_t count;
        LDX_TRY(list_ranges(ctx, state, whole->members, whole->count, &ranges, &count));
        LDX_TRY(ldx_task_cover(ctx, state->recipe, ranges, count, task));
    }
    return list_inputs(ctx, whole, task);
}

/* Makes one of the last two groups, or notes why not. */
static ldx_status join_last(ldx_context *ctx, grouping *state, bool *joined) {
    group *next = &state->groups[state->group_count - 1], *open = next - 1;
    const char *objection = weigh(state, open, next);
    ldx_status status = objection ? ldx_fail(ctx, LDX_INVALID, "%s", objection)
                                  : check_allowed(ctx, state, open, next);
    *joined = status == LDX_OK;
    if (*joined) {
        open->count += next->count;
        open->bytes += next->bytes;
        open->rows += next->rows;
        state->group_count--;
    }
    if (status != LDX_INVALID)
        return status;
    ldx_failed_in(ctx, status, "segments %s and %s cannot be joined", next->members[-1]->record.id,
                  next->members[0]->record.id);
    next->apart = ldx_arena_strdup(ctx, &state->reasons, ctx->error.message);
    if (!next->apart)
        return LDX_NO_MEMORY;
    if (!objection && !state->policy->is_upkeep && state->forbidden++ == 0)
        ldx_warn(ctx, "%s (the plan's tasks give each such reason under \"apart\")", next->apart);
    return LDX_OK;
}

static ldx_status plan_merges(ldx_context *ctx, grouping *state, ldx_candidates *segments,
                              ldx_job_plan *plan) {
    LDX_TRY(ldx_view_live_rows(ctx, segments->view, &state->live));
    LDX_TRY(ldx_recipe_most_rows(ctx, state->recipe, state->live->size, LDX_SEGMENT_BYTES_LIMIT,
                                 &state->most_rows));
    for (size_t at = 0; at < segments->count; at++)
        state->order[at] = &segments->items[at];
    bool is_tiered = state->policy->is_tiered;
    qsort(state->order, segments->count, sizeof(void *),
          is_tiered && joins_any_rows(state->recipe) ? by_falling_size : by_position);
    for (ldx_candidate **next = state->order; next < state->order + segments->count; next++) {
        state->groups[state->group_count++] = (group){.members = next,
                                                      .count = 1,
                                                      .bytes = bytes_of(*next),
                                                      .rows = (*next)->placed.ids.rows};
        for (bool goes_on = true; goes_on && state->group_count > 1; goes_on &= is_tiered)
            LDX_TRY(join_last(ctx, state, &goes_on));
    }
    for (size_t at = 0; at < state->group_count; at++)
        LDX_TRY(add_task(ctx, state, &state->groups[at], plan));
    return LDX_OK;
}

ldx_status ldx_plan_merges(ldx_context *ctx, const ldx_recipe *recipe, ldx_candidates *segments,
                           const ldx_merge_policy *policy, ldx_job_plan *plan) {
    grouping state = {.recipe = recipe,
                      .policy = policy,
                      .order = ldx_alloc(ctx, segments->count, sizeof(void *)),
                      .groups = ldx_alloc(ctx, segments->count, sizeof(group))};
    ldx_status status = state.order && state.groups ? plan_merges(ctx, &state, segments, plan)
                                                    : ldx_fail_no_memory(ctx);
    ldx_free(state.order);
    ldx_free(state.groups);
    ldx_arena_release(&state.reasons);
    ldx_buffer_release(&state.ranges);
    ldx_buffer_release(&state.pieces);
    return status;
}

/* ---- The public call ---- */

typedef struct merge_request {
    const ldx_segment *const *segments;
    size_t count;
    ldx_plan **result;

    ldx_descriptors descriptors;
    ldx_view *latest;
    ldx_candidates candidates;
    ldx_recipe recipe;
    ldx_job_plan plan;
    ldx_job job;
} merge_request;

/* The segments may be newer than the table's handle, so this works on the newest version. */
static ldx_status plan_on_latest(ldx_context *ctx, const ldx_view *view, const ldx_options *options,
                                 merge_request *state) {
    ldx_merge_policy policy = {0};
    LDX_TRY(ldx_merge_policy_read(ctx, options, &policy));
    LDX_TRY(ldx_segments_unwrap(ctx, state->segments, state->count, &state->descriptors));
    LDX_TRY(ldx_view_open_latest(ctx, view, &state->latest));
    LDX_TRY(ldx_candidates_read(ctx, state->latest, &state->descriptors, &state->candidates));
    LDX_TRY(ldx_candidates_check_origins(ctx, &state->candidates, false));
    LDX_TRY(ldx_candidates_prove(ctx, &state->candidates));
    ldx_candidate *first = &state->candidates.items[0];
    ldx_table_index stock = ldx_table_index_of(&first->placed);
    const ldx_heading *heading = &first->descriptor->heading;
    LDX_TRY(heading->index.type ? ldx_recipe_read(ctx, state->latest, heading, &state->recipe)
                                : ldx_recipe_continue(ctx, state->latest, &stock, &state->recipe));
    LDX_TRY(ldx_plan_merges(ctx, &state->recipe, &state->candidates, &policy, &state->plan));
    LDX_TRY(ldx_plan_assemble(ctx, &state->recipe, heading->origin.if_latest, &state->job,
                              &state->plan));
    return ldx_plan_issue(ctx, options, &state->job, &state->plan, state->result);
}

static ldx_status plan_segments(ldx_context *ctx, ldx_table *table, ldx_view *view,
                                const ldx_options *options, void *payload, json_t *report) {
    (void)table, (void)report;
    merge_request *state = payload;
    if (!state->result)
        return ldx_fail(ctx, LDX_INVALID, "the output is NULL");
    ldx_status status = plan_on_latest(ctx, view, options, state);
    ldx_job_release(ctx, &state->job);
    ldx_job_plan_release(&state->plan);
    ldx_recipe_release(&state->recipe);
    ldx_candidates_release(&state->candidates);
    ldx_view_release(state->latest);
    ldx_descriptors_release(&state->descriptors);
    return status;
}

ldx_status ldx_plan_segments(ldx_table *table, const ldx_segment *const *segments, size_t count,
                             const ldx_options *options, ldx_plan **plan, ldx_error *error) {
    static const char *const known[] = {"target_bytes", NULL};
    ldx_plan *made = NULL;
    merge_request request = {.segments = segments, .count = count, .result = plan ? &made : NULL};
    ldx_status status =
        ldx_table_write_call(table, options, known, true, plan_segments, &request, NULL, error);
    return ldx_plan_hand_over(status, made, plan);
}
