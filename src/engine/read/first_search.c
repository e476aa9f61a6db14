#include "engine/read/first_search.h"

/* The hits lie in few of them, so the rest are fetched for later searches, or for nothing. */
enum { MOST_PARTS = 64 };

typedef struct start {
    ldx_searcher *searcher;
    ldx_view *view;
    const char *column;
    const ldx_options *options;
    bool may_defer;
    size_t selected;
} start;

static bool is_exact(const ldx_context *ctx, const ldx_options *options) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    bool flag = false;
    return ldx_options_flag(&aside, options, "exact", &flag) == LDX_OK && flag;
}

/* Item 0 is the searcher, and the parts follow. */
static ldx_status open_one(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const start *work = payload;
    if (item == 0)
        return ldx_searcher_init(ctx, work->searcher, work->view, work->column, work->options,
                                 work->may_defer);
    /* A failure is left to the search that needs the file. */
    ldx_column_reader *reader;
    if (ldx_snapshot_open_column(ctx, work->view->snapshot, item - 1, work->selected, &reader) ==
        LDX_OK)
        reader->close(reader);
    return LDX_OK;
}

ldx_status ldx_searcher_init_with_footers(ldx_context *ctx, ldx_searcher *searcher, ldx_view *view,
                                          const char *column, const ldx_options *options,
                                          bool may_defer) {
    const ldx_snapshot *snapshot = view->snapshot;
    const char *name =
        ldx_store_is_remote(snapshot->store) ? ldx_options_get(options, "select") : NULL;
    size_t searched = name && column ? ldx_snapshot_column_of(snapshot, -1, column) : LDX_NO_COLUMN;
    if (searched == LDX_NO_COLUMN || view->facts[searched].is_searched ||
        snapshot->part_count > MOST_PARTS || is_exact(ctx, options))
        return ldx_searcher_init(ctx, searcher, view, column, options, may_defer);
    size_t selected = ldx_snapshot_path_of(snapshot, name);
    start work = {searcher, view,      column,
                  options,  may_defer, selected == LDX_NO_COLUMN ? searched : selected};
    return ldx_parallel_waits(ctx, 1 + snapshot->part_count, open_one, &work);
}
