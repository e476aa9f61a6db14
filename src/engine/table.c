/* The table handle, and the frame that every public call on it runs in. */
#include "engine/table.h"

#include "base/clock.h"
#include "base/memory.h"
#include "engine/membership.h"
#include "engine/read/blocks.h"
#include "engine/result.h"
#include "engine/write/access.h"

struct ldx_table {
    ldx_session *session; /* retained by the view */
    pthread_mutex_t lock;
    ldx_view *view;
};

ldx_view *ldx_table_view(ldx_table *table) {
    pthread_mutex_lock(&table->lock);
    ldx_view *view = ldx_view_retain(table->view);
    pthread_mutex_unlock(&table->lock);
    return view;
}

/* Without memory the new view just starts cold. */
static void inherit(ldx_table *table, ldx_view *view) {
    ldx_context ctx = {.runtime = table->session->runtime};
    ldx_view *earlier = ldx_table_view(table);
    if (earlier != view && ldx_segments_inherit(&ctx, view, earlier) == LDX_OK)
        (void)!ldx_blocks_inherit(&ctx, view, earlier);
    ldx_view_release(earlier);
}

void ldx_table_move_to(ldx_table *table, ldx_view *view) {
    inherit(table, view);
    pthread_mutex_lock(&table->lock);
    ldx_view *former = view->serial > table->view->serial ? table->view : NULL;
    if (former)
        table->view = ldx_view_retain(view);
    pthread_mutex_unlock(&table->lock);
    ldx_view_release(former);
}

static ldx_status open_table(ldx_context *ctx, ldx_session *session, const char *uri,
                             const ldx_options *options, ldx_table **table) {
    static const char *const keys[] = {"at", "index_location", NULL};
    if (!session || !uri || !table)
        return ldx_fail(ctx, LDX_INVALID,
                        "the session, the URI or the place for the table is NULL");
    LDX_TRY(ldx_options_check(ctx, options, keys));
    ldx_view *view;
    ldx_locator locator = {.uri = uri,
                           .index_location = ldx_options_get(options, "index_location"),
                           .at = ldx_options_get(options, "at")};
    LDX_TRY(ldx_view_open(ctx, session, &locator, &view));
    *table = LDX_NEW(ctx, ldx_table);
    if (!*table) {
        ldx_view_release(view);
        return LDX_NO_MEMORY;
    }
    (*table)->session = session;
    (*table)->view = view;
    pthread_mutex_init(&(*table)->lock, NULL);
    return LDX_OK;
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

static ldx_status refresh(ldx_context *ctx, ldx_table *table, ldx_view *view,
                          const ldx_options *options, void *payload, json_t *report) {
    (void)options, (void)payload, (void)report;
    ldx_view *latest;
    LDX_TRY(ldx_view_open_latest(ctx, view, &latest));
    ldx_table_move_to(table, latest);
    ldx_view_release(latest);
    return LDX_OK;
}

/* A mistyped location would otherwise look like a table without indexes. */
static ldx_status check_location_exists(ldx_context *ctx, const ldx_view *view) {
    bool exists = !view->index_location || ldx_view_sidecar(view)->version > 0;
    if (!exists)
        LDX_TRY(ldx_store_exists(ctx, view->own_store, view->own_folder, &exists));
    return exists ? LDX_OK
                  : ldx_fail(ctx, LDX_NOT_FOUND,
                             "the index location %s does not exist; correct it, or build an index "
                             "there first",
                             view->own_folder);
}

/* Replaces `*view` if the sidecar has moved. One that cannot move goes on serving where it is. */
static ldx_status move_sidecar_out(ldx_context *ctx, ldx_table *table, ldx_view **view) {
    const ldx_sidecar_folders *folders = &(*view)->folders;
    bool is_inside = false;
    if (folders->inside)
        LDX_TRY(ldx_store_exists(ctx, (*view)->own_store, folders->inside, &is_inside));
    if (folders->inside && !folders->outside && !is_inside)
        return ldx_fail(ctx, LDX_INVALID,
                        "there is no place beside %s for its indexes, and inside it they would "
                        "break other readers; pass --index-location",
                        (*view)->snapshot->path);
    if (!folders->outside || (!is_inside && folders->in_use != folders->inside))
        return LDX_OK;
    if (is_inside)
        LDX_TRY(ldx_access_protect(ctx, *view, folders->outside, NULL));
    ldx_status status = is_inside ? ldx_sidecar_move_out(ctx, (*view)->own_store, folders) : LDX_OK;
    if (status == LDX_NO_MEMORY || status == LDX_CANCELLED)
        return status;
    if (status != LDX_OK)
        ldx_warn(ctx, "%s breaks other readers of its folder, and could not be moved to %s: %s",
                 folders->inside, folders->outside, ctx->error.message);
    ldx_view *moved;
    LDX_TRY(ldx_view_open_latest(ctx, *view, &moved));
    ldx_table_move_to(table, moved);
    ldx_view_release(*view);
    *view = moved;
    return LDX_OK;
}

/* What a call does to the place of the indexes. */
typedef struct call_traits {
    bool writes;
    bool creates;
} call_traits;

static ldx_status run_call(ldx_table *table, const ldx_options *options, const char *const *known,
                           call_traits traits, ldx_result_work_fn work, void *payload,
                           ldx_result **result, ldx_error *error) {
    double start = ldx_clock_seconds();
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, table ? table->session->runtime : NULL, options);
    if (result)
        *result = NULL;
    if (!table)
        return ldx_call_end(&call, ldx_fail(ctx, LDX_INVALID, "the table is NULL"), error);
    ldx_view *view = ldx_table_view(table);
    ldx_result *made = NULL;
    ldx_status status = ldx_options_check(ctx, options, known);
    if (status == LDX_OK && !traits.creates)
        status = check_location_exists(ctx, view);
    if (status == LDX_OK && traits.writes)
        status = move_sidecar_out(ctx, table, &view);
    if (status == LDX_OK)
        status = work(ctx, view, options, payload, &made);
    if (status == LDX_OK && result) {
        /* The work may have been a commit, so it must not be called failed for want of these. */
        ldx_buffer_put(ctx, &made->warnings, call.warnings.data, call.warnings.size);
        made->seconds = ldx_clock_seconds() - start;
        *result = made;
    } else {
        ldx_result_free(made);
    }
    status = ldx_call_end(&call, status, error);
    ldx_view_release(view);
    return status;
}

ldx_status ldx_result_call(ldx_table *table, const ldx_options *options, const char *const *known,
                           ldx_result_work_fn work, void *payload, ldx_result **result,
                           ldx_error *error) {
    return run_call(table, options, known, (call_traits){0}, work, payload, result, error);
}

typedef struct report_work {
    ldx_table *table;
    ldx_table_work_fn run;
    void *payload;
} report_work;

static ldx_status make_report(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                              void *payload, ldx_result **result) {
    const report_work *work = payload;
    *result = ldx_result_new(ctx, sizeof(ldx_result), NULL, NULL);
    if (!*result || !((*result)->report = json_object()))
        return ldx_fail_no_memory(ctx);
    return work->run(ctx, work->table, view, options, work->payload, (*result)->report);
}

ldx_status ldx_table_call(ldx_table *table, const ldx_options *options, const char *const *known,
                          ldx_table_work_fn work, void *payload, ldx_result **result,
                          ldx_error *error) {
    report_work framed = {table, work, payload};
    return ldx_result_call(table, options, known, make_report, &framed, result, error);
}

ldx_status ldx_table_write_call(ldx_table *table, const ldx_options *options,
                                const char *const *known, bool creates, ldx_table_work_fn work,
                                void *payload, ldx_result **result, ldx_error *error) {
    report_work framed = {table, work, payload};
    call_traits traits = {.writes = true, .creates = creates};
    return run_call(table, options, known, traits, make_report, &framed, result, error);
}

ldx_status ldx_table_refresh(ldx_table *table, const ldx_options *options, ldx_error *error) {
    static const char *const keys[] = {NULL};
    report_work framed = {table, refresh};
    return run_call(table, options, keys, (call_traits){.creates = true}, make_report, &framed,
                    NULL, error);
}
