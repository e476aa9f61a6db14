/* The table handle, and the frame that every public call on it runs in. */
#include "engine/table.h"

#include "base/clock.h"
#include "base/memory.h"
#include "engine/result.h"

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

void ldx_table_move_to(ldx_table *table, ldx_view *view) {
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

ldx_status ldx_table_refresh(ldx_table *table, const ldx_options *options, ldx_error *error) {
    static const char *const keys[] = {NULL};
    return ldx_table_call(table, options, keys, refresh, NULL, NULL, error);
}

ldx_status ldx_result_call(ldx_table *table, const ldx_options *options, const char *const *known,
                           ldx_result_work_fn work, void *payload, ldx_result **result,
                           ldx_error *error) {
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
