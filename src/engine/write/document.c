/* The lives of plans and descriptors, and their ties to a table. */
#include "engine/write/document.h"

#include "base/memory.h"
#include "engine/membership.h"
#include "table/rest/rest.h"

#include <stdio.h>
#include <string.h>

ldx_origin ldx_origin_of(const ldx_view *view, const ldx_catalog *catalog, bool if_latest) {
    const ldx_snapshot *snapshot = view->snapshot;
    const ldx_rest_table *rest = snapshot->rest;
    return (ldx_origin){.uri = snapshot->uri,
                        .rest_url = rest ? ldx_rest_catalog_url(rest->catalog) : NULL,
                        .name = rest ? rest->name : NULL,
                        .index_location = view->index_location,
                        .location = catalog->name,
                        .has_versions = snapshot->has_versions,
                        .version = snapshot->sequence,
                        .has_identity = true,
                        .identity = snapshot->identity,
                        .catalog_version = catalog->version,
                        .if_latest = if_latest};
}

ldx_status ldx_origin_check_snapshot(ldx_context *ctx, const ldx_origin *origin,
                                     const ldx_snapshot *snapshot) {
    if (snapshot->sequence == origin->version &&
        (!origin->has_identity || snapshot->identity == origin->identity))
        return LDX_OK;
    return ldx_fail(ctx, LDX_CONFLICT,
                    "the table has been rolled back or replaced since the plan, and no longer has "
                    "the version %" PRId64 " that was read; plan and build again",
                    origin->version);
}

/* A document never chooses the catalog, since the session's credentials would go there. */
static ldx_status refuse_without_catalog(ldx_context *ctx, const ldx_origin *origin) {
    return ldx_fail(ctx, LDX_INVALID,
                    "it was planned for the table %s with --catalog %s; give that catalog and its "
                    "options here too",
                    origin->name, origin->rest_url ? origin->rest_url : "URL");
}

ldx_status ldx_origin_open_view(ldx_context *ctx, ldx_session *session, const ldx_origin *origin,
                                ldx_view **view) {
    char number[sizeof "-9223372036854775808"];
    snprintf(number, sizeof number, "%" PRId64, origin->version);
    *view = NULL;
    if (origin->name && !session->catalog)
        return refuse_without_catalog(ctx, origin);
    ldx_locator locator = {.catalog = origin->name ? session->catalog : NULL,
                           .uri = origin->name ? origin->name : origin->uri,
                           .at = origin->has_versions ? number : NULL,
                           .by_number = origin->has_versions};
    ldx_status status = ldx_view_open(ctx, session, &locator, origin->index_location, view);
    LDX_TRY(ldx_failed_in(ctx, status, "cannot open the table as it was planned"));
    return ldx_origin_check_snapshot(ctx, origin, (*view)->snapshot);
}

ldx_status ldx_origin_catalog(ldx_context *ctx, const ldx_origin *origin, const ldx_view *view,
                              ldx_catalog **catalog) {
    if (!ldx_snapshot_has_uri(view->snapshot, origin->uri))
        return ldx_fail(ctx, LDX_INVALID, "it belongs to another table, %s, and not to %s",
                        origin->uri, view->snapshot->path);
    if (origin->name && !view->snapshot->rest)
        return refuse_without_catalog(ctx, origin);
    const char *planned = origin->index_location ? origin->index_location : "";
    if (strcmp(planned, view->index_location ? view->index_location : "") != 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "it was planned %s --index-location%s%s; open the table the same way",
                        *planned ? "with" : "without", *planned ? " " : "", planned);
    *catalog = ldx_view_catalog_named(view, origin->location);
    if (*catalog)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "it belongs to another table: %s keeps no %s indexes",
                    origin->uri, origin->location);
}

ldx_status ldx_heading_init(ldx_context *ctx, ldx_heading *heading, const ldx_origin *origin,
                            const ldx_planned_index *index) {
    *heading = (ldx_heading){.origin = *origin, .index = index ? *index : (ldx_planned_index){0}};
    heading->index.options = (ldx_options){0};
    const char **texts[] = {&heading->origin.uri,      &heading->origin.index_location,
                            &heading->origin.location, &heading->index.type,
                            &heading->index.column,    &heading->index.name,
                            &heading->index.metric,    &heading->index.reason,
                            &heading->origin.rest_url, &heading->origin.name};
    for (size_t at = 0; at < LDX_COUNT_OF(texts); at++)
        if (*texts[at] && !(*texts[at] = ldx_arena_strdup(ctx, &heading->strings, *texts[at])))
            return LDX_NO_MEMORY;
    return index ? ldx_options_copy(ctx, &heading->index.options, &index->options, "") : LDX_OK;
}

static void release_heading(ldx_heading *heading) {
    ldx_options_release(&heading->index.options);
    ldx_arena_release(&heading->strings);
}

/* ---- Descriptors ---- */

ldx_status ldx_completions_add(ldx_context *ctx, ldx_buffer *sum, const ldx_completion *more,
                               size_t count) {
    for (; count > 0; more++, count--) {
        ldx_completion *known = LDX_BUFFER_ITEMS(sum, ldx_completion);
        size_t at = 0, known_count = LDX_BUFFER_COUNT(sum, ldx_completion);
        while (at < known_count && known[at].job != more->job)
            at++;
        if (at < known_count)
            known[at].tasks += more->tasks;
        else
            LDX_TRY(ldx_buffer_append(ctx, sum, more, sizeof *more));
    }
    return LDX_OK;
}

ldx_status ldx_descriptor_new(ldx_context *ctx, const ldx_origin *origin,
                              const ldx_planned_index *index, const ldx_segment_record *record,
                              const char *root, ldx_descriptor **descriptor) {
    ldx_descriptor *made = *descriptor = LDX_NEW(ctx, ldx_descriptor);
    if (!made)
        return LDX_NO_MEMORY;
    atomic_init(&made->references, 1);
    LDX_TRY(ldx_heading_init(ctx, &made->heading, origin, index));
    return ldx_segment_record_copy(ctx, record, root, NULL, NULL, &made->record);
}

void ldx_descriptor_release(ldx_descriptor *descriptor) {
    if (!descriptor || atomic_fetch_sub(&descriptor->references, 1) > 1)
        return;
    release_heading(&descriptor->heading);
    ldx_segment_record_release(&descriptor->record);
    ldx_id_set_release(&descriptor->replaces);
    ldx_buffer_release(&descriptor->completes);
    ldx_free(descriptor);
}

ldx_status ldx_descriptor_record(ldx_context *ctx, const ldx_descriptor *descriptor,
                                 ldx_catalog *catalog, ldx_segment_record *record) {
    LDX_TRY(ldx_segment_record_copy(ctx, &descriptor->record, NULL, catalog->store, catalog->root,
                                    record));
    return !*record->type && catalog->ops->adopt ? catalog->ops->adopt(ctx, catalog, record)
                                                 : LDX_OK;
}

ldx_status ldx_descriptors_add(ldx_context *ctx, ldx_descriptors *list,
                               ldx_descriptor *descriptor) {
    LDX_TRY(ldx_buffer_append(ctx, &list->items, &descriptor, sizeof(void *)));
    atomic_fetch_add(&descriptor->references, 1);
    return LDX_OK;
}

ldx_status ldx_descriptors_completions(ldx_context *ctx, const ldx_descriptors *list,
                                       ldx_buffer *sum) {
    for (size_t at = 0; at < ldx_descriptors_count(list); at++) {
        const ldx_buffer *more = &ldx_descriptors_at(list, at)->completes;
        LDX_TRY(ldx_completions_add(ctx, sum, LDX_BUFFER_ITEMS(more, const ldx_completion),
                                    LDX_BUFFER_COUNT(more, ldx_completion)));
    }
    return LDX_OK;
}

void ldx_descriptors_release(ldx_descriptors *list) {
    for (size_t at = 0; at < ldx_descriptors_count(list); at++)
        ldx_descriptor_release(ldx_descriptors_at(list, at));
    ldx_buffer_release(&list->items);
}

/* ---- Plans ---- */

void ldx_task_release(ldx_task *task) {
    json_decref(task->coverage);
    ldx_id_set_release(&task->replaces);
    ldx_descriptors_release(&task->inputs);
    ldx_free(task->apart);
    *task = (ldx_task){0};
}

ldx_task *ldx_job_plan_add(ldx_context *ctx, ldx_job_plan *plan) {
    ldx_task *task = ldx_buffer_extend(ctx, &plan->tasks, sizeof *task);
    if (task)
        *task = (ldx_task){0};
    return task;
}

ldx_status ldx_job_plan_check_number(ldx_context *ctx, const ldx_job_plan *plan, size_t number) {
    size_t count = ldx_job_plan_count(plan);
    if (count == 0)
        return ldx_fail(ctx, LDX_INVALID, "the plan is empty: it has no tasks to run");
    if (number >= count)
        return ldx_fail(ctx, LDX_INVALID, "the plan has no task %zu: its tasks are 0 to %zu",
                        number, count - 1);
    return LDX_OK;
}

void ldx_job_plan_release(ldx_job_plan *plan) {
    for (size_t at = 0; at < ldx_job_plan_count(plan); at++)
        ldx_task_release(ldx_job_plan_at(plan, at));
    ldx_buffer_release(&plan->tasks);
    ldx_buffer_release(&plan->model.bytes);
    release_heading(&plan->heading);
    *plan = (ldx_job_plan){0};
}
