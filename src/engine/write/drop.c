/* Removes a column's indexes from every catalog that may be written. Their files stay.
 *
 * The table's own manifest goes first. That commit changes no data, so readers take the index for
 * dropped even before its definition has left the sidecar. */
#include "base/call.h"
#include "engine/table.h"
#include "engine/write/define.h"
#include "engine/write/partitions.h"

#include <string.h>
#include <strings.h>

typedef struct drop {
    const char *column;
    const ldx_options *options;
    bool dry_run;
    json_t *dropped; /* an entry of the report for each index, of the latest look at the table */

    /* Scratch space. */
    ldx_rowset chosen;
    ldx_buffer indexes; /* of ldx_table_index */
} drop;

/* Only whoever names a type that lakedex cannot build again loses it. */
static bool is_chosen_type(ldx_context *ctx, const drop *request, const ldx_view *view,
                           const char *type) {
    const char *named = ldx_options_get(request->options, "type");
    if (named)
        return strcasecmp(named, type) == 0;
    if (ldx_registry_find(&view->session->kinds, type))
        return true;
    ldx_warn(ctx,
             "the %s index on '%s' is kept, as lakedex could not build it again; to drop it "
             "too, pass --type %s",
             type, request->column, type);
    return false;
}

/* `*is_whole` tells that none of the index's segments stays. */
static ldx_status list_segments(ldx_context *ctx, const drop *request, const ldx_table_index *index,
                                ldx_draft *draft, size_t *listed, bool *is_whole) {
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, draft->view, index->column, &segments, &count));
    for (const ldx_placed_segment *segment = segments; count > 0; segment++, count--) {
        if (!ldx_table_index_has(draft->view, index, segment) ||
            ldx_segment_record_is_orphan(segment->record, draft->view->snapshot))
            continue;
        uint64_t inside = ldx_id_map_count_in(&segment->existing, &request->chosen);
        if (inside == 0 && segment->existing.rows > 0) {
            *is_whole = false;
            continue;
        }
        if (inside < segment->existing.rows && !segment->record->is_overflow)
            return ldx_fail(ctx, LDX_INVALID,
                            "segment %s also covers rows outside --partition; name those "
                            "partitions too, or drop the whole index",
                            segment->record->id);
        ++*listed;
        if (segment->catalog == draft->catalog)
            LDX_TRY(ldx_draft_list(ctx, &draft->removed, segment->record));
    }
    return LDX_OK;
}

static ldx_status list_index(ldx_context *ctx, drop *request, const ldx_table_index *index,
                             ldx_draft *draft) {
    size_t segments = 0;
    bool is_whole = index->largest || !ldx_options_get(request->options, "partition");
    if (!ldx_view_may_write(draft->view, index->key.catalog) ||
        !is_chosen_type(ctx, request, draft->view, index->key.type))
        return LDX_OK;
    LDX_TRY(list_segments(ctx, request, index, draft, &segments, &is_whole));
    bool loses_definition = is_whole && index->definition;
    if (loses_definition && draft->catalog == ldx_view_sidecar(draft->view))
        LDX_TRY(ldx_buffer_append(ctx, &draft->undefined, &index->definition, sizeof(void *)));
    if (segments == 0 && !loses_definition)
        return LDX_OK;
    return ldx_json_append(ctx, request->dropped,
                           json_pack("{s:s,s:s,s:I}", "type", index->key.type, "location",
                                     index->key.catalog->name, "segments", (json_int_t)segments));
}

/* A column that is gone is known by the name that its indexes remember. */
static ldx_status find_indexes(ldx_context *ctx, drop *request, ldx_view *view) {
    size_t column = ldx_snapshot_column_of(view->snapshot, -1, request->column);
    request->indexes.size = 0;
    LDX_TRY(ldx_view_former_indexes(ctx, view, request->column, &request->indexes));
    if (column != LDX_NO_COLUMN)
        return ldx_view_indexes(ctx, view, column, &request->indexes);
    return request->indexes.size > 0 ? LDX_OK
                                     : ldx_view_find_column(ctx, view, request->column, &column);
}

static ldx_status draft_drop(ldx_context *ctx, void *payload, ldx_draft *draft) {
    drop *request = payload;
    ldx_rowset_release(&request->chosen);
    json_array_clear(request->dropped);
    LDX_TRY(ldx_select_partitions(ctx, draft->view->snapshot, request->options, &request->chosen));
    LDX_TRY(find_indexes(ctx, request, draft->view));
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&request->indexes, ldx_table_index); at++)
        LDX_TRY(list_index(ctx, request, LDX_BUFFER_ITEMS(&request->indexes, ldx_table_index) + at,
                           draft));
    const ldx_catalog *catalog = draft->catalog;
    if (catalog != ldx_view_sidecar(draft->view))
        return LDX_OK;
    for (size_t at = 0; at < catalog->segment_count; at++)
        if (ldx_segment_record_is_orphan(&catalog->segments[at], catalog->snapshot))
            LDX_TRY(ldx_draft_list(ctx, &draft->removed, &catalog->segments[at]));
    return ldx_draft_obsolete_definitions(ctx, NULL, draft);
}

/* Fills `dropped`, and changes nothing. */
static ldx_status draft_nothing(ldx_context *ctx, void *payload, ldx_draft *draft) {
    LDX_TRY(draft_drop(ctx, payload, draft));
    draft->removed.size = 0;
    draft->undefined.size = 0;
    return LDX_OK;
}

static ldx_status run_drop(ldx_context *ctx, ldx_publisher *publisher, drop *request,
                           ldx_outcome *outcome, json_t *report) {
    const ldx_view *view = publisher->view;
    LDX_TRY(ldx_publish(ctx, publisher, ldx_view_sidecar(view), draft_nothing, request, outcome));
    LDX_TRY(ldx_json_set(ctx, report, "indexes", json_copy(request->dropped)));
    const char *type = ldx_options_get(request->options, "type");
    if (json_array_size(request->dropped) == 0)
        return ldx_fail(ctx, LDX_NOT_FOUND,
                        "column '%s' has no %s%sindex to drop%s; `lakedex info` lists the indexes",
                        request->column, type ? type : "", type ? " " : "",
                        ldx_options_get(request->options, "partition") ? " in those partitions"
                                                                       : "");
    for (size_t at = 0; at < view->catalog_count && !request->dry_run; at++)
        if (ldx_view_may_write(view, view->catalogs[at]))
            LDX_TRY(ldx_publish(ctx, publisher, view->catalogs[at], draft_drop, request, outcome));
    LDX_TRY(ldx_json_set(ctx, report, "dry_run", json_boolean(request->dry_run)));
    return ldx_outcome_report(ctx, outcome, report);
}

static ldx_status drop_index(ldx_context *ctx, ldx_table *table, ldx_view *view,
                             const ldx_options *options, void *column, json_t *report) {
    if (!column)
        return ldx_fail(ctx, LDX_INVALID, "the column is NULL");
    drop request = {.column = column, .options = options, .dropped = json_array()};
    ldx_publisher publisher = {.table = table, .view = view};
    ldx_outcome outcome = {0};
    ldx_status status = request.dropped
                            ? ldx_options_flag(ctx, options, "dry_run", &request.dry_run)
                            : ldx_fail_no_memory(ctx);
    if (status == LDX_OK)
        status = run_drop(ctx, &publisher, &request, &outcome, report);
    ldx_publisher_release(ctx, &publisher);
    json_decref(request.dropped);
    ldx_rowset_release(&request.chosen);
    ldx_buffer_release(&request.indexes);
    ldx_outcome_release(&outcome);
    return status;
}

ldx_status ldx_drop_index(ldx_table *table, const char *column, const ldx_options *options,
                          ldx_result **result, ldx_error *error) {
    static const char *const known[] = {"type", "partition", "dry_run", NULL};
    return ldx_table_write_call(table, options, known, false, drop_index, (void *)column, result,
                                error);
}
