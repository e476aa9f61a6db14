/* The table handle: opening, closing and moving it. */
#include "engine/table.h"

#include "base/memory.h"
#include "engine/calls.h"
#include "engine/refresh.h"
#include "table/rest/rest.h"

ldx_view *ldx_table_view(ldx_table *table) {
    pthread_mutex_lock(&table->lock);
    ldx_view *view = ldx_view_retain(table->view);
    pthread_mutex_unlock(&table->lock);
    return view;
}

void ldx_table_move_to(ldx_table *table, ldx_view *view) {
    ldx_view *earlier = ldx_table_view(table);
    ldx_view_inherit(view, earlier);
    ldx_view_release(earlier);
    pthread_mutex_lock(&table->lock);
    ldx_view *former = view->serial > table->view->serial ? table->view : NULL;
    if (former)
        table->view = ldx_view_retain(view);
    pthread_mutex_unlock(&table->lock);
    ldx_view_release(former);
}

/* Searches go on in the present view until the next is ready for them. */
ldx_status ldx_table_catch_up(ldx_context *ctx, ldx_table *table) {
    ldx_view *view = ldx_table_view(table), *newer = NULL;
    ldx_status status = ldx_view_open_newer(ctx, view, &newer);
    if (newer)
        status = ldx_view_prepare(ctx, newer, view);
    if (newer && status == LDX_OK)
        ldx_table_move_to(table, newer);
    ldx_view_release(newer);
    ldx_view_release(view);
    return status;
}

static ldx_status follow(ldx_context *ctx, void *table) { return ldx_table_catch_up(ctx, table); }

const char *const ldx_table_keys[] = {"at", "index_location", "refresh_every", NULL};

static ldx_status open_table(ldx_context *ctx, ldx_session *session, const char *uri,
                             const ldx_options *options, ldx_table **table) {
    if (!session || !uri || !table)
        return ldx_fail(ctx, LDX_INVALID,
                        "the session, the URI or the place for the table is NULL");
    LDX_TRY(ldx_options_check(ctx, options, ldx_table_keys));
    ldx_view *view;
    ldx_locator locator = {.uri = uri, .at = ldx_options_get(options, "at")};
    if (ldx_rest_is_name(uri))
        locator.catalog = session->catalog;
    double interval = 0;
    LDX_TRY(ldx_options_interval(ctx, options, "refresh_every", &interval));
    if (interval > 0 && locator.at)
        return ldx_fail(ctx, LDX_INVALID, "give either at or refresh_every, not both");
    LDX_TRY(
        ldx_view_open(ctx, session, &locator, ldx_options_get(options, "index_location"), &view));
    *table = LDX_NEW(ctx, ldx_table);
    if (!*table) {
        ldx_view_release(view);
        return LDX_NO_MEMORY;
    }
    (*table)->session = session;
    (*table)->view = view;
    pthread_mutex_init(&(*table)->lock, NULL);
    ldx_status status = interval > 0
                            ? ldx_follower_start(ctx, interval, follow, *table, &(*table)->follower)
                            : LDX_OK;
    if (status != LDX_OK) {
        ldx_table_close(*table);
        *table = NULL;
    }
    return status;
}

ldx_status ldx_table_open(ldx_session *session, const char *uri, const ldx_options *options,
                          ldx_table **table, ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, session ? session->runtime : NULL, options);
    if (table)
        *table = NULL;
    return ldx_call_end(&call, open_table(ctx, session, uri, options, table), error);
}

void ldx_table_close(ldx_table *table) {
    if (!table)
        return;
    ldx_follower_stop(table->follower);
    ldx_view_release(table->view);
    pthread_mutex_destroy(&table->lock);
    ldx_free(table);
}

int64_t ldx_table_version(ldx_table *table) {
    if (!table)
        return -1;
    ldx_view *view = ldx_table_view(table);
    int64_t version = view->snapshot->version;
    ldx_view_release(view);
    return version;
}

ldx_status ldx_table_refresh(ldx_table *table, const ldx_options *options, ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, table ? table->session->runtime : NULL, options);
    ldx_status status = table ? ldx_options_check(ctx, options, NULL)
                              : ldx_fail(ctx, LDX_INVALID, "the table is NULL");
    return ldx_call_end(&call, status == LDX_OK ? ldx_table_catch_up(ctx, table) : status, error);
}
