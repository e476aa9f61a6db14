/* Tells whether a table has changed, and hands what is warm from one view to the next. */
#include "engine/refresh.h"

#include "engine/read/blocks.h"
#include "engine/read/warm.h"
#include "engine/segments.h"

/* Bytes that are equal only for views that give the same answers by the same indexes. */
static ldx_status put_state(ldx_context *ctx, const ldx_view *view, ldx_buffer *key) {
    ldx_snapshot *snapshot = view->snapshot;
    ldx_key_put_text(ctx, key, snapshot->format->name);
    ldx_key_put_text(ctx, key, snapshot->path);
    ldx_key_put_text(ctx, key, view->own_folder);
    ldx_key_put_number(ctx, key, view->is_pinned);
    /* Keys in the environment or a profile may have been replaced, and the old ones will expire. */
    ldx_key_put_number(ctx, key, ldx_store_settings_hash(snapshot->store));
    ldx_key_put_number(ctx, key, ldx_store_settings_hash(view->own_store));
    ldx_key_put_number(ctx, key, snapshot->version);
    ldx_key_put_number(ctx, key, snapshot->identity);
    ldx_key_put_number(ctx, key, snapshot->schema_version);
    for (size_t at = 0; at < view->catalog_count; at++) {
        const ldx_catalog *catalog = view->catalogs[at];
        ldx_key_put_number(ctx, key, catalog->version);
        ldx_key_put_number(ctx, key, catalog->segment_count);
        for (size_t record = 0; record < catalog->segment_count; record++)
            ldx_key_put_text(ctx, key, catalog->segments[record].id);
    }
    for (size_t column = 0; column < snapshot->column_count; column++)
        ldx_key_put_field(ctx, key, &snapshot->columns[column]);
    bool goes_by_files = !snapshot->has_versions && snapshot->column_count > 0;
    for (size_t part = 0; goes_by_files && part < snapshot->part_count; part++)
        LDX_TRY(ldx_key_put_source(ctx, key, snapshot, part, 0));
    return ldx_buffer_status(ctx, key);
}

ldx_status ldx_view_open_newer(ldx_context *ctx, const ldx_view *view, ldx_view **newer) {
    /* Unlike a writer, a reader follows a name that has been given to another table. */
    ldx_locator locator = ldx_view_locator(view);
    LDX_TRY(ldx_view_open(ctx, view->session, &locator, view->index_location, newer));
    ldx_buffer before = {0}, now = {0};
    ldx_status status = put_state(ctx, view, &before);
    if (status == LDX_OK)
        status = put_state(ctx, *newer, &now);
    if (status != LDX_OK || ldx_bytes_equal(ldx_buffer_bytes(&before), ldx_buffer_bytes(&now))) {
        ldx_view_release(*newer);
        *newer = NULL;
    }
    ldx_buffer_release(&before);
    ldx_buffer_release(&now);
    return status;
}

void ldx_view_inherit(ldx_view *view, ldx_view *earlier) {
    ldx_context ctx = {.runtime = view->session->runtime};
    if (view == earlier || view->inherited || ldx_segments_inherit(&ctx, view, earlier) != LDX_OK ||
        ldx_blocks_inherit(&ctx, view, earlier) != LDX_OK)
        return;
    for (size_t at = 0; at < earlier->snapshot->path_count; at++) {
        size_t column =
            earlier->facts[at].is_searched
                ? ldx_snapshot_column_of(view->snapshot, -1, earlier->snapshot->columns[at].name)
                : LDX_NO_COLUMN;
        if (column != LDX_NO_COLUMN)
            view->facts[column].is_searched = true;
    }
}

static ldx_status prepare_column(ldx_context *ctx, ldx_view *view, const ldx_view *earlier,
                                 size_t former) {
    size_t count,
        column = ldx_snapshot_path_of(view->snapshot, earlier->snapshot->columns[former].name);
    if (column == LDX_NO_COLUMN)
        return LDX_OK;
    const ldx_rowset *live;
    ldx_placed_segment *segments;
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    LDX_TRY(ldx_blocks_load_appended(ctx, view, column));
    if (earlier->facts[former].segments)
        LDX_TRY(ldx_view_segments(ctx, view, column, &segments, &count));
    return view->facts[column].is_searched ? ldx_search_once(ctx, view, column) : LDX_OK;
}

ldx_status ldx_view_prepare(ldx_context *ctx, ldx_view *view, ldx_view *earlier) {
    ldx_view_inherit(view, earlier);
    /* A call of its own, so that its warnings and failures are left to the search that meets them.
     */
    ldx_call call;
    ldx_context *own = ldx_call_begin(&call, ctx->runtime, NULL);
    call.callbacks = ctx->call->callbacks;
    call.callbacks.warning = NULL;
    call.stop = ctx->call->stop;
    call.serial = LDX_WARMING_CALL;
    call.uses_disk_cache = true;
    ldx_status status = LDX_OK;
    for (size_t at = 0; status != LDX_CANCELLED && at < earlier->snapshot->path_count; at++)
        if (earlier->facts[at].segments || earlier->facts[at].sources ||
            earlier->facts[at].is_searched)
            status = prepare_column(own, view, earlier, at);
    return ldx_call_end(&call, status == LDX_CANCELLED ? status : LDX_OK, &ctx->error);
}

ldx_status ldx_failed_in_view(ldx_context *ctx, ldx_status status, const ldx_view *view) {
    if (!ldx_status_may_be_outdated(status) || status == LDX_CONFLICT || view->is_pinned)
        return status;
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_view *newer = NULL;
    if (ldx_view_open_newer(&aside, view, &newer) != LDX_OK || !newer)
        return status;
    ldx_view_release(newer);
    return ldx_fail(ctx, LDX_CONFLICT,
                    "%s has changed since it was opened, and files of that version cannot be read "
                    "any more; refresh the table and search again, or open it with refresh_every",
                    view->snapshot->path);
}
