/* The checks of a commit, which are made anew against the newest version on every attempt. */
#include "engine/write/commit.h"

#include "engine/table.h"
#include "engine/write/define.h"
#include "engine/write/handles.h"
#include "engine/write/job.h"

#include <string.h>

typedef struct commit {
    const ldx_descriptors *descriptors;
    bool if_latest;

    /* Of the latest attempt. */
    ldx_id_set replaced;
    ldx_id_set elsewhere; /* replaced segments that the other catalog holds */
    ldx_id_set recorded;  /* the catalog's */
    ldx_defining defining;
} commit;

static void release_sets(commit *state) {
    ldx_id_set_release(&state->replaced);
    ldx_id_set_release(&state->elsewhere);
    ldx_id_set_release(&state->recorded);
}

/* Marks the segments that need no commit, and collects what the others replace. */
static ldx_status skip_committed(ldx_context *ctx, commit *state, ldx_draft *draft) {
    release_sets(state);
    for (size_t at = 0; at < draft->catalog->segment_count; at++)
        LDX_TRY(ldx_id_set_add(ctx, &state->recorded, draft->catalog->segments[at].id));
    draft->was_done_before = true;
    for (size_t at = 0; at < draft->candidates.count; at++) {
        ldx_candidate *candidate = &draft->candidates.items[at];
        const char *id = candidate->record.id;
        const ldx_id_set *replaces = &candidate->descriptor->replaces;
        /* One that only wants a new stamp must not come back after a drop. */
        candidate->is_skipped =
            ldx_id_set_has(&state->recorded, id) != ldx_id_set_has(replaces, id);
        if (candidate->is_skipped)
            continue;
        draft->was_done_before = false;
        LDX_TRY(ldx_id_set_unite(ctx, &state->replaced, replaces));
    }
    return LDX_OK;
}

/* Makes the record say that it holds the view's values, so that no reader needs to compare them
 * again. It is left alone if its rows can no longer be named in a way that keeps their ids. */
static ldx_status restamp(ldx_context *ctx, ldx_candidate *candidate, bool *stamped) {
    ldx_catalog *catalog = candidate->placed.catalog;
    ldx_segment_record renewed = candidate->record;
    renewed.built_from = catalog->snapshot->sequence;
    renewed.coverage = NULL;
    ldx_buffer ranges = {0};
    ldx_placement placement = {0};
    ldx_status status = ldx_segment_ranges(ctx, &candidate->placed, &ranges);
    if (status == LDX_OK)
        status = catalog->ops->cover(ctx, catalog, candidate->placed.column, renewed.type,
                                     LDX_BUFFER_ITEMS(&ranges, const ldx_range),
                                     LDX_BUFFER_COUNT(&ranges, ldx_range), &renewed.coverage);
    if (status == LDX_OK)
        status = catalog->ops->place(ctx, catalog, &renewed, &placement);
    uint64_t shift;
    *stamped = status == LDX_OK && placement.ids.rows == candidate->placed.ids.rows &&
               placement.suspect.size == 0 &&
               ldx_id_maps_differ_by_shift(&candidate->placed.ids, &placement.ids, &shift) &&
               shift == 0;
    json_decref(*stamped ? candidate->record.coverage : renewed.coverage);
    if (*stamped)
        candidate->record = renewed;
    ldx_placement_release(&placement);
    ldx_buffer_release(&ranges);
    return status == LDX_INVALID ? LDX_OK : status;
}

static ldx_status list_added(ldx_context *ctx, commit *state, ldx_draft *draft) {
    for (size_t at = 0; at < draft->candidates.count; at++) {
        ldx_candidate *candidate = &draft->candidates.items[at];
        if (candidate->is_skipped || ldx_file_set_count(&candidate->record.files) == 0)
            continue;
        bool stamped = false;
        if (ldx_segment_wants_stamp(&candidate->placed))
            LDX_TRY(restamp(ctx, candidate, &stamped));
        if (stamped || !ldx_id_set_has(&state->recorded, candidate->record.id)) {
            LDX_TRY(ldx_draft_list(ctx, &draft->added, &candidate->record));
            continue;
        }
        ldx_id_set_remove(&state->replaced, candidate->record.id);
        size_t count;
        const ldx_id_run *runs = ldx_id_map_runs(&candidate->placed.existing, &count);
        for (size_t run = 0; run < count; run++)
            LDX_TRY(ldx_rowset_remove_range(
                ctx, &draft->candidates.rows,
                (ldx_range){.first = runs[run].position, .count = runs[run].count}));
    }
    return LDX_OK;
}

static ldx_status refuse_rival(ldx_context *ctx, const ldx_segment_record *added,
                               const ldx_placed_segment *rival, const char *metric) {
    return ldx_fail(ctx, LDX_CONFLICT,
                    "column '%s' has another index (%s%s%s) that these segments do not replace; "
                    "commit all of the plan's segments together, or build again with --replace",
                    added->column_name, rival->record->type, metric ? ", " : "",
                    metric ? metric : "");
}

/* A segment of the same index that stays. */
static ldx_status check_neighbour(ldx_context *ctx, const ldx_draft *draft,
                                  const ldx_segment_record *added, ldx_placed_segment *segment) {
    const char *metric;
    LDX_TRY(ldx_segment_metric(ctx, draft->view, segment, &metric));
    if (metric && added->metric && strcmp(metric, added->metric) != 0)
        return refuse_rival(ctx, added, segment, metric);
    if (!ldx_segment_touches(segment, &draft->candidates.rows))
        return LDX_OK;
    return ldx_fail(ctx, LDX_CONFLICT,
                    "the segments overlap segment %s, which column '%s' has been given since the "
                    "plan; build again to cover the rows that are left",
                    segment->record->id, added->column_name);
}

/* Lists the column's replaced and dead segments, and checks the new ones against those that stay.
 */
static ldx_status list_removed(ldx_context *ctx, commit *state, ldx_draft *draft,
                               const ldx_candidate *added) {
    ldx_placed_segment *segments;
    size_t count;
    const ldx_rowset *live;
    LDX_TRY(ldx_view_segments(ctx, draft->view, added->placed.column, &segments, &count));
    LDX_TRY(ldx_view_live_rows(ctx, draft->view, &live));
    ldx_index_key key = ldx_index_key_of(&added->placed);
    const ldx_placed_segment *rival = NULL;
    bool exists = false;
    for (ldx_placed_segment *segment = segments; segment < segments + count; segment++) {
        const ldx_segment_record *record = segment->record;
        if (!ldx_segment_competes(draft->view, segment, key.type))
            continue;
        bool is_own = ldx_segment_belongs(segment, &key);
        bool is_dead = ldx_segment_is_dead(segment, live);
        exists |= is_own && !is_dead;
        /* The manifest has the first claim on rows, as a plan for it may be older than the segment.
         */
        bool gives_way = record->is_overflow && segment->catalog != draft->catalog &&
                         ldx_segment_touches(segment, &draft->candidates.rows);
        if (is_dead || gives_way || ldx_id_set_has(&state->replaced, record->id))
            LDX_TRY(segment->catalog == draft->catalog
                        ? ldx_draft_list(ctx, &draft->removed, record)
                        : ldx_id_set_add(ctx, &state->elsewhere, record->id));
        else if (is_own)
            LDX_TRY(check_neighbour(ctx, draft, &added->record, segment));
        else
            rival = segment;
    }
    state->defining.is_new = !exists;
    return rival && !exists ? refuse_rival(ctx, &added->record, rival, rival->record->metric)
                            : LDX_OK;
}

static ldx_status draft_commit(ldx_context *ctx, void *payload, ldx_draft *draft) {
    commit *state = payload;
    ldx_candidates *candidates = &draft->candidates;
    LDX_TRY(ldx_candidates_read(ctx, draft->view, state->descriptors, candidates));
    LDX_TRY(skip_committed(ctx, state, draft));
    if (draft->was_done_before)
        return LDX_OK;
    LDX_TRY(ldx_candidates_check_origins(ctx, candidates, state->if_latest));
    LDX_TRY(ldx_candidates_prove(ctx, candidates));
    ldx_candidate *first = candidates->items;
    while (first->is_skipped)
        first++;
    ldx_catalog *catalog = draft->catalog;
    if (!catalog->ops->accepts(catalog, first->placed.column, first->record.type))
        return ldx_fail(ctx, LDX_INVALID, "%s cannot record an index of type %s; plan again",
                        catalog->name, first->record.type);
    if (catalog->ops->check_build)
        LDX_TRY(catalog->ops->check_build(ctx, catalog, first->placed.column, first->record.type));
    LDX_TRY(list_added(ctx, state, draft));
    ldx_table_index index = ldx_table_index_of(&first->placed);
    LDX_TRY(ldx_defining_from_index(ctx, &state->defining, draft->view, &index));
    draft->insists = state->defining.definition.insists = first->descriptor->heading.index.insists;
    LDX_TRY(list_removed(ctx, state, draft, first));
    return catalog == ldx_view_sidecar(draft->view)
               ? ldx_draft_definition(ctx, &state->defining, draft)
               : LDX_OK;
}

/* After a commit to the table's own manifest. Segments that it added tell the same until the next
 * command that writes, so a failure here does not undo it. */
static ldx_status record_definition(ldx_context *ctx, ldx_publisher *publisher, commit *state,
                                    bool added_any, ldx_outcome *outcome) {
    ldx_status status = ldx_publisher_read(ctx, publisher);
    if (status == LDX_OK)
        status = ldx_publish_if_due(ctx, publisher, publisher->newest, ldx_draft_definition,
                                    &state->defining, added_any ? NULL : outcome);
    if (status == LDX_OK || !added_any)
        return status;
    ldx_warn(ctx, "the commit is done, but the sidecar has no record of the index yet: %s",
             ctx->error.message);
    return LDX_OK;
}

/* Lets gc have the leftovers of each plan whose tasks this commit accounts for. Otherwise its lease
 * runs out, so a failure here costs only time. */
static void end_completed_plans(const ldx_context *ctx, const ldx_view *view,
                                const ldx_descriptors *descriptors) {
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    ldx_buffer completed = {0};
    ldx_status status = ldx_descriptors_completions(&cleanup, descriptors, &completed);
    for (size_t at = 0; status == LDX_OK && at < LDX_BUFFER_COUNT(&completed, ldx_completion);
         at++) {
        ldx_completion count = LDX_BUFFER_ITEMS(&completed, ldx_completion)[at];
        if (count.tasks != count.of)
            continue;
        ldx_job job = {0};
        status = ldx_job_init(&cleanup, &job, view, count.job);
        if (status == LDX_OK)
            status = ldx_job_end_plan(&cleanup, &job);
        ldx_job_release(&cleanup, &job);
    }
    ldx_buffer_release(&completed);
}

static ldx_status commit_all(ldx_context *ctx, ldx_publisher *publisher, commit *state,
                             ldx_outcome *outcome) {
    const ldx_view *view = publisher->view;
    ldx_catalog *catalog;
    LDX_TRY(ldx_failed_in(
        ctx,
        ldx_origin_catalog(ctx, &ldx_descriptors_at(state->descriptors, 0)->heading.origin, view,
                           &catalog),
        "segment 0"));
    size_t added_before = outcome->added;
    LDX_TRY(ldx_publish(ctx, publisher, catalog, draft_commit, state, outcome));
    if (catalog != ldx_view_sidecar(view) && state->defining.definition.type)
        LDX_TRY(record_definition(ctx, publisher, state, outcome->added > added_before, outcome));
    end_completed_plans(ctx, view, state->descriptors);
    if (ldx_id_set_count(&state->elsewhere) == 0)
        return LDX_OK;
    /* Rows that move between the manifest and the sidecar take a commit in each. */
    ldx_status status = ldx_publisher_read(ctx, publisher);
    if (status == LDX_OK) {
        ldx_view *latest = ldx_view_retain(publisher->newest);
        status = ldx_publish_removal(ctx, publisher, latest, &state->elsewhere, outcome);
        ldx_view_release(latest);
    }
    return ldx_failed_in(ctx, status, "the new index is committed, but the old one is still there");
}

ldx_status ldx_commit_descriptors(ldx_context *ctx, ldx_table *table, const ldx_view *view,
                                  const ldx_descriptors *descriptors, bool if_latest,
                                  ldx_outcome *outcome) {
    commit state = {.descriptors = descriptors, .if_latest = if_latest};
    ldx_publisher publisher = {.table = table, .view = view};
    ldx_status status = commit_all(ctx, &publisher, &state, outcome);
    ldx_publisher_release(ctx, &publisher);
    release_sets(&state);
    ldx_defining_release(&state.defining);
    return status;
}

ldx_status ldx_commit_report(ldx_context *ctx, const char *column, const ldx_index_key *index,
                             const char *metric, const char *reason, const ldx_outcome *outcome,
                             json_t *report) {
    json_t *fields =
        json_pack("{s:s,s:s,s:s?,s:s,s:s,s:I,s:I,s:I}", "column", column, "type", index->type,
                  "metric", metric, "location", index->catalog->name, "location_reason",
                  reason ? reason : "", "rows_indexed", (json_int_t)outcome->rows, "invalid_rows",
                  (json_int_t)outcome->invalid_rows, "bytes", (json_int_t)outcome->bytes);
    if (json_object_update_new(report, fields) != 0)
        return ldx_fail_no_memory(ctx);
    return ldx_outcome_report(ctx, outcome, report);
}

/* ---- The public call ---- */

typedef struct commit_request {
    const ldx_segment *const *segments;
    size_t count;
    ldx_descriptors descriptors;
    ldx_segment_record first;
    ldx_outcome outcome;
} commit_request;

static ldx_status commit_segments(ldx_context *ctx, ldx_table *table, ldx_view *view,
                                  const ldx_options *options, void *payload, json_t *report) {
    commit_request *request = payload;
    bool if_latest = false;
    LDX_TRY(ldx_options_flag(ctx, options, "if_latest", &if_latest));
    LDX_TRY(ldx_segments_unwrap(ctx, request->segments, request->count, &request->descriptors));
    LDX_TRY(ldx_commit_descriptors(ctx, table, view, &request->descriptors, if_latest,
                                   &request->outcome));
    const ldx_descriptor *first = ldx_descriptors_at(&request->descriptors, 0);
    ldx_catalog *catalog;
    LDX_TRY(ldx_origin_catalog(ctx, &first->heading.origin, view, &catalog));
    LDX_TRY(ldx_descriptor_record(ctx, first, catalog, &request->first));
    return ldx_commit_report(ctx, request->first.column_name,
                             &(ldx_index_key){.catalog = catalog, .type = request->first.type},
                             request->first.metric, first->heading.index.reason, &request->outcome,
                             report);
}

ldx_status ldx_commit(ldx_table *table, const ldx_segment *const *segments, size_t count,
                      const ldx_options *options, ldx_result **result, ldx_error *error) {
    static const char *const known[] = {"if_latest", NULL};
    commit_request request = {.segments = segments, .count = count};
    ldx_status status =
        ldx_table_write_call(table, options, known, true, commit_segments, &request, result, error);
    ldx_descriptors_release(&request.descriptors);
    ldx_segment_record_release(&request.first);
    ldx_outcome_release(&request.outcome);
    return status;
}
