/* Optimistic commits: attempts, back-off, and reading back after an unclear failure. */
#include "engine/write/publish.h"

#include "base/clock.h"
#include "engine/table.h"
#include "engine/write/access.h"
#include "engine/write/job.h"

#include <string.h>

enum { MOST_ATTEMPTS = 40 };
static const double first_wait_seconds = 0.005, longest_wait_seconds = 0.5;

typedef struct publisher {
    ldx_table *table;
    const ldx_view *view;
    size_t catalog; /* its place among a view's catalogs */
    ldx_draft_fn write_draft;
    void *payload;
    ldx_outcome *outcome;
    ldx_job job; /* keeps gc from the metadata files of an attempt in flight */
    uint64_t random;
} publisher;

static ldx_change change_of(const ldx_draft *draft, ldx_outcome *outcome) {
    return (ldx_change){.added = LDX_BUFFER_ITEMS(&draft->added, const ldx_segment_record *),
                        .added_count = LDX_BUFFER_COUNT(&draft->added, void *),
                        .removed = LDX_BUFFER_ITEMS(&draft->removed, const ldx_segment_record *),
                        .removed_count = LDX_BUFFER_COUNT(&draft->removed, void *),
                        .defined = draft->defined,
                        .undefined = LDX_BUFFER_ITEMS(&draft->undefined, const ldx_definition *),
                        .undefined_count = LDX_BUFFER_COUNT(&draft->undefined, void *),
                        .insists = draft->insists,
                        .settings = &outcome->settings};
}

static bool is_empty(const ldx_draft *draft) {
    return draft->added.size + draft->removed.size + draft->undefined.size == 0 && !draft->defined;
}

static void release_lists(ldx_draft *draft) {
    ldx_buffer_release(&draft->added);
    ldx_buffer_release(&draft->removed);
    ldx_buffer_release(&draft->undefined);
    ldx_candidates_release(&draft->candidates);
}

static bool has_definition(const ldx_catalog *catalog, const ldx_definition *definition) {
    for (size_t at = 0; at < catalog->definition_count; at++)
        if (ldx_definition_equal(&catalog->definitions[at], definition))
            return true;
    return false;
}

static const ldx_segment_record *find_record(const ldx_catalog *catalog, const char *id) {
    for (size_t at = 0; at < catalog->segment_count; at++)
        if (strcmp(catalog->segments[at].id, id) == 0)
            return &catalog->segments[at];
    return NULL;
}

/* A commit is all or nothing, so one piece of it tells. */
static bool has_landed(const ldx_catalog *catalog, const ldx_change *change) {
    if (change->added_count + change->removed_count == 0)
        return change->defined ? has_definition(catalog, change->defined)
                               : !has_definition(catalog, change->undefined[0]);
    if (change->added_count == 0)
        return !find_record(catalog, change->removed[0]->id);
    const ldx_segment_record *found = find_record(catalog, change->added[0]->id);
    return found && found->built_from == change->added[0]->built_from;
}

static void count_commit(const ldx_draft *draft, const ldx_change *change, ldx_outcome *outcome) {
    outcome->committed = true;
    outcome->version += draft->catalog == draft->view->snapshot->catalog;
    outcome->added += change->added_count;
    outcome->removed += change->removed_count;
    for (size_t at = 0; at < change->added_count; at++) {
        outcome->rows += change->added[at]->rows;
        outcome->invalid_rows += (uint64_t)json_integer_value(
            json_object_get(ldx_notes_invalid_rows(change->added[at]->notes), "count"));
        outcome->bytes += ldx_file_set_bytes(&change->added[at]->files);
    }
}

/* Follows an attempt that was not a lost race. Nothing here may turn a commit into a failure. */
static ldx_status settle(ldx_context *ctx, publisher *state, const ldx_draft *draft,
                         ldx_status status) {
    ldx_change change = change_of(draft, state->outcome);
    state->outcome->may_have_committed = true;
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    ldx_view *after = NULL;
    bool has_view = ldx_view_open_latest(&cleanup, state->view, &after) == LDX_OK;
    if (status != LDX_OK && has_view && has_landed(after->catalogs[state->catalog], &change)) {
        ldx_warn(ctx, "the commit is done, but a power cut may undo it: %s", ctx->error.message);
        status = LDX_OK;
    }
    if (status != LDX_OK && !has_view && !state->outcome->is_unreported)
        ctx->call->side_effect = "the change may have been committed (`lakedex info` tells)";
    if (status == LDX_OK) {
        if (!state->outcome->is_unreported)
            ctx->call->side_effect = "a change was committed before this failure";
        count_commit(draft, &change, state->outcome);
        if (has_view)
            ldx_table_move_to(state->table, after);
        else
            ldx_warn(ctx, "the commit is done, but the table could not be read again: %s",
                     cleanup.error.message);
        if (draft->catalog->ops->advise && change.added_count > 0)
            draft->catalog->ops->advise(ctx, draft->catalog, change.added[0]);
    }
    ldx_view_release(after);
    return status;
}

static ldx_status attempt(ldx_context *ctx, publisher *state, ldx_draft *draft, bool *lost_race) {
    LDX_TRY(ldx_view_open_latest(ctx, state->view, &draft->view));
    if (draft->view->catalog_count != state->view->catalog_count)
        return ldx_fail(ctx, LDX_CONFLICT, "%s has been replaced by another kind of table",
                        state->view->snapshot->path);
    draft->catalog = draft->view->catalogs[state->catalog];
    LDX_TRY(state->write_draft(ctx, state->payload, draft));
    state->outcome->version = draft->view->snapshot->version;
    ldx_change change = change_of(draft, state->outcome);
    if (is_empty(draft)) {
        if (draft->was_done_before)
            ldx_table_move_to(state->table, draft->view);
        return LDX_OK;
    }
    ldx_uuid uuid;
    LDX_TRY(ldx_job_hold(ctx, &state->job));
    LDX_TRY(ldx_job_new_uuid(ctx, &state->job, &uuid));
    LDX_TRY(ldx_access_protect(ctx, draft->view, draft->view->own_folder, &change));
    if (!state->outcome->is_unreported)
        ldx_progress_stage(ctx, "commit", 0);
    LDX_TRY(ldx_poll(ctx));
    ldx_status status = draft->catalog->ops->publish(ctx, draft->catalog, &change, &uuid);
    *lost_race = status == LDX_CONFLICT;
    return *lost_race ? status : settle(ctx, state, draft, status);
}

static ldx_status publish(ldx_context *ctx, publisher *state) {
    ldx_uuid uuid;
    LDX_TRY(ldx_uuid_random(ctx, &uuid));
    state->random = ldx_hash(&uuid, sizeof uuid, 0);
    LDX_TRY(ldx_job_init(ctx, &state->job, state->view, state->random));
    double wait = first_wait_seconds;
    for (int attempts = 1;; attempts++) {
        ldx_draft draft = {0};
        bool lost_race = false;
        ldx_status status = attempt(ctx, state, &draft, &lost_race);
        release_lists(&draft);
        ldx_view_release(draft.view);
        if (!lost_race)
            return status;
        if (attempts == MOST_ATTEMPTS)
            return ldx_fail(ctx, LDX_CONFLICT,
                            "other writers won the race to commit %d times in a row; the table is "
                            "unchanged, so try again when it is less busy",
                            attempts);
        ldx_clock_sleep(wait * ldx_random_unit(&state->random));
        wait = LDX_MIN(2 * wait, longest_wait_seconds);
        LDX_TRY(ldx_poll(ctx));
    }
}

ldx_status ldx_publish(ldx_context *ctx, ldx_table *table, const ldx_view *view,
                       const ldx_catalog *catalog, ldx_draft_fn write_draft, void *payload,
                       ldx_outcome *outcome) {
    publisher state = {table,       view,    catalog == view->catalogs[0] ? 0 : 1,
                       write_draft, payload, outcome};
    ldx_status status = publish(ctx, &state);
    ldx_job_release(ctx, &state.job);
    return status;
}

ldx_status ldx_publish_if_due(ldx_context *ctx, ldx_table *table, ldx_view *view,
                              ldx_catalog *catalog, ldx_draft_fn write_draft, void *payload,
                              ldx_outcome *outcome) {
    ldx_draft draft = {.view = view, .catalog = catalog};
    ldx_status status = write_draft(ctx, payload, &draft);
    bool is_due = status == LDX_OK && !is_empty(&draft);
    release_lists(&draft);
    ldx_outcome unreported = {.is_unreported = true};
    if (is_due)
        status = ldx_publish(ctx, table, view, catalog, write_draft, payload,
                             outcome ? outcome : &unreported);
    ldx_outcome_release(&unreported);
    return status;
}

ldx_status ldx_publish_settings(ldx_context *ctx, ldx_view *view, ldx_outcome *outcome) {
    ldx_catalog *native = view->snapshot->catalog;
    if (!native || !native->ops->mend || !ldx_view_may_write(view, native))
        return LDX_OK;
    LDX_TRY(ldx_access_protect(ctx, view, view->own_folder, NULL));
    return native->ops->mend(ctx, native, &outcome->settings);
}

static ldx_status draft_removal(ldx_context *ctx, void *ids, ldx_draft *draft) {
    for (size_t at = 0; at < draft->catalog->segment_count; at++)
        if (ldx_id_set_has(ids, draft->catalog->segments[at].id))
            LDX_TRY(ldx_draft_list(ctx, &draft->removed, &draft->catalog->segments[at]));
    return LDX_OK;
}

ldx_status ldx_publish_removal(ldx_context *ctx, ldx_table *table, const ldx_view *view,
                               const ldx_id_set *ids, ldx_outcome *outcome) {
    for (size_t at = 0; at < view->catalog_count; at++) {
        const ldx_catalog *catalog = view->catalogs[at];
        bool has_any = false;
        for (size_t segment = 0; segment < catalog->segment_count; segment++)
            has_any |= ldx_id_set_has(ids, catalog->segments[segment].id);
        if (has_any && ldx_view_may_write(view, catalog))
            LDX_TRY(ldx_publish(ctx, table, view, catalog, draft_removal, (void *)ids, outcome));
    }
    return LDX_OK;
}

ldx_status ldx_outcome_report(ldx_context *ctx, const ldx_outcome *outcome, json_t *report) {
    json_t *fields =
        json_pack("{s:I,s:b,s:I,s:I,s:[]}", "version", (json_int_t)outcome->version, "committed",
                  outcome->committed, "segments_added", (json_int_t)outcome->added,
                  "segments_removed", (json_int_t)outcome->removed, "table_options");
    if (json_object_update_new(report, fields) != 0)
        return ldx_fail_no_memory(ctx);
    const char *lines = (const char *)outcome->settings.data;
    for (size_t at = 0; at < outcome->settings.size; at += strlen(lines + at) + 1)
        LDX_TRY(ldx_json_append(ctx, json_object_get(report, "table_options"),
                                json_string(lines + at)));
    return LDX_OK;
}
