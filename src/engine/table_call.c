/* The frame that every public call on a table runs in. */
#include "base/clock.h"
#include "engine/membership.h"
#include "engine/read/rows.h"
#include "engine/refresh.h"
#include "engine/table.h"
#include "engine/write/access.h"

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
        LDX_TRY(ldx_access_protect(ctx, *view, folders->outside, NULL, NULL));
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
    bool has_rows;
} call_traits;

/* Whether a search that has failed in `*view` is worth running again, there or in a newer one.
 * `damaged` is what the view knew when the search began. */
static bool can_recover(ldx_context *ctx, ldx_table *table, ldx_status status, size_t damaged,
                        ldx_view **view) {
    if (status == LDX_CANCELLED || status == LDX_NO_MEMORY)
        return false;
    if (ldx_view_count_damaged(*view) > damaged)
        return true;
    if (!table->follower || !ldx_status_may_be_outdated(status))
        return false;
    ldx_context aside = *ctx;
    if (ldx_table_catch_up(&aside, table) != LDX_OK)
        return false;
    ldx_view *failed = *view;
    *view = ldx_table_view(table);
    bool has_moved = *view != failed;
    ldx_view_release(failed);
    return has_moved;
}

static ldx_status read_rows(ldx_context *ctx, ldx_table *table, const ldx_options *options,
                            ldx_result_work_fn work, void *payload, ldx_view **view,
                            ldx_result **made) {
    enum { MOST_VERSIONS = 8 };
    double timeout = 0;
    LDX_TRY(ldx_options_interval(ctx, options, "timeout", &timeout));
    ldx_call_set_timeout(ctx->call, timeout);
    ctx->call->uses_disk_cache = true;
    ldx_follower_warn(ctx, table->follower);
    for (size_t versions = 0;;) {
        uint64_t serial = (*view)->serial;
        size_t damaged = (*view)->damaged;
        ldx_status status = work(ctx, *view, options, payload, made);
        /* The rows may be read after the table has moved on, when it is too late to search again.
         */
        if (status == LDX_OK && table->follower && (*made)->reads_table && !(*made)->begun_rows)
            status = ldx_rows_begin(ctx, *made, NULL);
        if (status == LDX_OK) {
            (*made)->timeout = timeout;
            return LDX_OK;
        }
        ldx_result_free(*made);
        *made = NULL;
        if (versions == MOST_VERSIONS || !can_recover(ctx, table, status, damaged, view))
            return ldx_failed_in_view(ctx, status, *view);
        versions += (*view)->serial != serial;
    }
}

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
    if (status == LDX_OK && traits.has_rows)
        status = read_rows(ctx, table, options, work, payload, &view, &made);
    else if (status == LDX_OK && traits.writes)
        status = work(ctx, view, options, payload, &made);
    else if (status == LDX_OK)
        status = ldx_failed_in_view(ctx, work(ctx, view, options, payload, &made), view);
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
    return run_call(table, options, known, (call_traits){.has_rows = true}, work, payload, result,
                    error);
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
    return run_call(table, options, known, (call_traits){0}, make_report, &framed, result, error);
}

ldx_status ldx_table_write_call(ldx_table *table, const ldx_options *options,
                                const char *const *known, bool creates, ldx_table_work_fn work,
                                void *payload, ldx_result **result, ldx_error *error) {
    report_work framed = {table, work, payload};
    call_traits traits = {.writes = true, .creates = creates};
    return run_call(table, options, known, traits, make_report, &framed, result, error);
}
