/* Optimistic commits: attempts, back-off, and reading back after an unclear failure. */
#include "engine/write/publish.h"

#include "base/clock.h"
#include "engine/table.h"

#include <string.h>

enum { MOST_ATTEMPTS = 40 };
static const double first_wait_seconds = 0.005, longest_wait_seconds = 0.5;

typedef struct request {
    ldx_publisher *publisher;
    bool is_for_sidecar;
    ldx_draft_fn write_draft;
    void *payload;
    ldx_outcome *outcome;
} request;

static ldx_catalog *catalog_in(const ldx_view *view, const request *asked) {
    return asked->is_for_sidecar ? ldx_view_sidecar(view) : view->catalogs[0];
}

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

/* A commit is all or nothing, so one piece of it tells. */
static bool has_landed(const ldx_catalog *catalog, const ldx_change *change) {
    if (change->added_count + change->removed_count == 0)
        return change->defined ? has_definition(catalog, change->defined)
                               : !has_definition(catalog, change->undefined[0]);
    if (change->added_count == 0)
        return !ldx_catalog_find(catalog, change->removed[0]->id);
    const ldx_segment_record *found = ldx_catalog_find(catalog, change->added[0]->id);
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

void ldx_publisher_release(const ldx_context *ctx, ldx_publisher *publisher) {
    ldx_job_release(ctx, &publisher->job);
    ldx_view_release(publisher->newest);
    ldx_view_release(publisher->last_tried);
    ldx_buffer_release(&publisher->survey.columns);
    publisher->newest = publisher->last_tried = NULL;
}

ldx_status ldx_publisher_read(ldx_context *ctx, ldx_publisher *publisher) {
    if (publisher->newest)
        return LDX_OK;
    const ldx_view *previous = publisher->last_tried ? publisher->last_tried : publisher->view;
    ldx_status status = ldx_view_open_latest(ctx, previous, &publisher->newest);
    ldx_view_release(publisher->last_tried);
    publisher->last_tried = NULL;
    return status;
}

/* After an attempt that ended in an error: reads the table to see whether it committed all the
 * same.
 */
static ldx_status check_unclear(ldx_context *ctx, const request *asked, const ldx_change *change,
                                ldx_status status) {
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    if (ldx_publisher_read(&cleanup, asked->publisher) != LDX_OK) {
        if (!asked->outcome->is_unreported)
            ctx->call->side_effect = "the change may have been committed (`lakedex info` tells)";
        return status;
    }
    if (!has_landed(catalog_in(asked->publisher->newest, asked), change))
        return status;
    ldx_warn(ctx, "the commit is done, but a power cut may undo it: %s", ctx->error.message);
    return LDX_OK;
}

/* Nothing here may turn a commit into a failure. */
static void move_table_on(ldx_context *ctx, ldx_publisher *publisher) {
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    if (ldx_publisher_read(&cleanup, publisher) == LDX_OK)
        ldx_table_move_to(publisher->table, publisher->newest);
    else
        ldx_warn(ctx, "the commit is done, but the table could not be read again: %s",
                 cleanup.error.message);
}

static ldx_status hold_lease(ldx_context *ctx, ldx_publisher *publisher) {
    if (!publisher->job.folder) {
        ldx_uuid uuid;
        LDX_TRY(ldx_uuid_random(ctx, &uuid));
        publisher->random = ldx_hash(&uuid, sizeof uuid, 0);
        ldx_job_release(ctx, &publisher->job);
        LDX_TRY(ldx_job_init(ctx, &publisher->job, publisher->view, publisher->random));
    }
    return ldx_job_hold(ctx, &publisher->job);
}

typedef struct preparation {
    ldx_publisher *publisher;
    const ldx_view *view;
    const ldx_change *change;
} preparation;

/* Two steps that must both be done before anything is written for the commit. */
static ldx_status prepare(ldx_context *ctx, void *payload, size_t step, size_t worker) {
    (void)worker;
    const preparation *self = payload;
    return step == 0 ? hold_lease(ctx, self->publisher)
                     : ldx_access_protect(ctx, self->view, self->view->own_folder, self->change,
                                          &self->publisher->survey);
}

typedef enum attempt_end { NO_COMMIT, LOST_RACE, COMMITTED } attempt_end;

static ldx_status attempt(ldx_context *ctx, const request *asked, ldx_draft *draft,
                          attempt_end *end) {
    ldx_publisher *publisher = asked->publisher;
    ldx_outcome *outcome = asked->outcome;
    LDX_TRY(ldx_publisher_read(ctx, publisher));
    draft->view = publisher->newest;
    publisher->newest = NULL;
    if (draft->view->catalog_count != publisher->view->catalog_count)
        return ldx_fail(ctx, LDX_CONFLICT, "%s has been replaced by another kind of table",
                        publisher->view->snapshot->path);
    draft->catalog = catalog_in(draft->view, asked);
    LDX_TRY(asked->write_draft(ctx, asked->payload, draft));
    outcome->version = draft->view->snapshot->version;
    ldx_change change = change_of(draft, outcome);
    if (is_empty(draft)) {
        if (draft->was_done_before)
            ldx_table_move_to(publisher->table, draft->view);
        publisher->newest = ldx_view_retain(draft->view);
        return LDX_OK;
    }
    ldx_uuid uuid;
    LDX_TRY(ldx_store_loop(draft->view->own_store, ldx_serial_for)(
        ctx, 2, prepare, &(preparation){publisher, draft->view, &change}));
    LDX_TRY(ldx_job_new_uuid(ctx, &publisher->job, &uuid));
    if (!outcome->is_unreported)
        ldx_progress_stage(ctx, "commit", 0);
    LDX_TRY(ldx_poll(ctx));
    ldx_status status = draft->catalog->ops->publish(ctx, draft->catalog, &change, &uuid);
    ldx_store_remove_rules(draft->view->own_store, draft->view); /* the table may share the view */
    if (status == LDX_CONFLICT) {
        *end = LOST_RACE;
        return status;
    }
    outcome->may_have_committed = true;
    if (status != LDX_OK)
        LDX_TRY(check_unclear(ctx, asked, &change, status));
    *end = COMMITTED;
    if (!outcome->is_unreported)
        ctx->call->side_effect = "a change was committed before this failure";
    count_commit(draft, &change, outcome);
    return LDX_OK;
}

ldx_status ldx_publish(ldx_context *ctx, ldx_publisher *publisher, const ldx_catalog *catalog,
                       ldx_draft_fn write_draft, void *payload, ldx_outcome *outcome) {
    request asked = {.publisher = publisher,
                     .is_for_sidecar = catalog == ldx_view_sidecar(publisher->view),
                     .write_draft = write_draft,
                     .payload = payload,
                     .outcome = outcome};
    double wait = first_wait_seconds;
    for (int attempts = 1;; attempts++) {
        ldx_draft draft = {0};
        attempt_end end = NO_COMMIT;
        ldx_status status = attempt(ctx, &asked, &draft, &end);
        release_lists(&draft);
        if (publisher->newest)
            ldx_view_release(draft.view);
        else
            publisher->last_tried = draft.view;
        if (end == COMMITTED)
            move_table_on(ctx, publisher);
        if (end != LOST_RACE)
            return status;
        if (attempts == MOST_ATTEMPTS)
            return ldx_fail(ctx, LDX_CONFLICT,
                            "other writers won the race to commit %d times in a row; the table is "
                            "unchanged, so try again when it is less busy",
                            attempts);
        ldx_clock_sleep(wait * ldx_random_unit(&publisher->random));
        wait = LDX_MIN(2 * wait, longest_wait_seconds);
        LDX_TRY(ldx_poll(ctx));
    }
}

ldx_status ldx_publish_if_due(ldx_context *ctx, ldx_publisher *publisher, ldx_view *view,
                              ldx_draft_fn write_draft, void *payload, ldx_outcome *outcome) {
    ldx_draft draft = {.view = view, .catalog = ldx_view_sidecar(view)};
    ldx_status status = write_draft(ctx, payload, &draft);
    bool is_due = status == LDX_OK && !is_empty(&draft);
    release_lists(&draft);
    ldx_outcome unreported = {.is_unreported = true};
    if (is_due)
        status = ldx_publish(ctx, publisher, ldx_view_sidecar(publisher->view), write_draft,
                             payload, outcome ? outcome : &unreported);
    ldx_outcome_release(&unreported);
    return status;
}

ldx_status ldx_publish_settings(ldx_context *ctx, ldx_view *view, ldx_outcome *outcome) {
    ldx_catalog *native = view->snapshot->catalog;
    if (!native || !native->ops->mend || !ldx_view_may_write(view, native))
        return LDX_OK;
    LDX_TRY(ldx_access_protect(ctx, view, view->own_folder, NULL, NULL));
    return native->ops->mend(ctx, native, &outcome->settings);
}

static ldx_status draft_removal(ldx_context *ctx, void *ids, ldx_draft *draft) {
    for (size_t at = 0; at < draft->catalog->segment_count; at++)
        if (ldx_id_set_has(ids, draft->catalog->segments[at].id))
            LDX_TRY(ldx_draft_list(ctx, &draft->removed, &draft->catalog->segments[at]));
    return LDX_OK;
}

ldx_status ldx_publish_removal(ldx_context *ctx, ldx_publisher *publisher, const ldx_view *view,
                               const ldx_id_set *ids, ldx_outcome *outcome) {
    for (size_t at = 0; at < LDX_MIN(view->catalog_count, publisher->view->catalog_count); at++) {
        const ldx_catalog *catalog = view->catalogs[at];
        bool has_any = false;
        for (size_t segment = 0; segment < catalog->segment_count; segment++)
            has_any |= ldx_id_set_has(ids, catalog->segments[segment].id);
        if (has_any && ldx_view_may_write(view, catalog))
            LDX_TRY(ldx_publish(ctx, publisher, publisher->view->catalogs[at], draft_removal,
                                (void *)ids, outcome));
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
