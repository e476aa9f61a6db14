/* Opening indexes for a search, and the words for one that cannot serve. */
#include "engine/read/index_use.h"

#include <string.h>

static const char *column_of(const ldx_view *view, const ldx_placed_segment *placed) {
    return view->snapshot->columns[placed->column].name;
}

/* Leaves the message in `ctx`. */
static ldx_status fail_as_damaged(ldx_context *ctx, const ldx_view *view,
                                  const ldx_placed_segment *placed, const char *cause) {
    const char *column = column_of(view, placed), *type = placed->record->type;
    return ldx_fail(ctx, LDX_BAD_DATA,
                    "the %s index on '%s' is damaged: %s; repair it with `lakedex build %s %s "
                    "--type %s --replace%s%s`",
                    type, column, cause, view->snapshot->command_words, column, type,
                    view->index_location ? " --index-location " : "",
                    view->index_location ? view->index_location : "");
}

ldx_status ldx_failed_in_index(ldx_context *ctx, ldx_status status, const ldx_view *view,
                               const ldx_placed_segment *placed) {
    if (status != LDX_BAD_DATA && status != LDX_NOT_FOUND)
        return status;
    ldx_error cause = ctx->error;
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, (ldx_view *)view, placed->column, &segments, &count));
    for (size_t at = 0; at < count; at++) {
        ldx_error own = cause;
        if (ldx_segment_is_damaged(&segments[at]))
            ldx_segment_recall_damage(&segments[at], &own);
    }
    return fail_as_damaged(ctx, view, placed, cause.message);
}

ldx_status ldx_use_index(ldx_context *ctx, ldx_view *view, ldx_placed_segment *placed,
                         ldx_mapped_index *mapped) {
    ldx_status status = ldx_view_map_index(ctx, view, placed, mapped);
    if (ldx_segment_is_damaged(placed)) {
        ldx_error cause =
            status == LDX_OK ? (ldx_error){.message = "a checksum is wrong"} : ctx->error;
        ldx_segment_recall_damage(placed, &cause);
        fail_as_damaged(ctx, view, placed, cause.message);
        ldx_warn(ctx, "a segment's rows are scanned, since %s", ctx->error.message);
        mapped->index = NULL;
        return LDX_OK;
    }
    if (status == LDX_UNSUPPORTED) {
        ldx_warn(ctx, "the %s index on '%s' is not used, and its rows are scanned: %s",
                 placed->record->type, column_of(view, placed), ctx->error.message);
        return LDX_OK;
    }
    if (status == LDX_NOT_FOUND && view->snapshot->format->may_lose_sidecar) {
        ldx_warn(ctx,
                 "a segment of the %s index on '%s' is gone, so its rows are scanned until "
                 "`lakedex optimize`; if the table's clean-up deletes such files, keep them in an "
                 "--index-location: %s",
                 placed->record->type, column_of(view, placed), ctx->error.message);
        return LDX_OK;
    }
    const ldx_file_set *files = &placed->record->files;
    if (status != LDX_OK && ldx_file_set_count(files) > 0 && !strchr(ctx->error.message, '/'))
        ldx_failed_in(ctx, status, "%s", ldx_file_set_at(files, 0)->path);
    return ldx_failed_in_index(ctx, status, view, placed);
}

typedef struct opening {
    ldx_view *view;
    ldx_search_sort sort;
    ldx_placed_segment *segments;
} opening;

static bool may_serve(const ldx_placed_segment *placed, ldx_search_sort sort) {
    return placed->kind && ldx_kind_sort(placed->kind) == sort && placed->ids.rows > 0;
}

/* Item 0 is the deletions, and the segments follow. */
static ldx_status open_one(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const opening *work = payload;
    const ldx_rowset *live;
    if (item == 0)
        return ldx_view_live_rows(ctx, work->view, &live);
    ldx_placed_segment *placed = &work->segments[item - 1];
    if (!may_serve(placed, work->sort))
        return LDX_OK;
    ldx_index *index;
    ldx_status status = ldx_view_open_index(ctx, work->view, placed, &index);
    return ldx_status_is_verdict(status) ? LDX_OK : status;
}

ldx_status ldx_open_indexes(ldx_context *ctx, ldx_view *view, size_t column, ldx_search_sort sort) {
    if (!ldx_store_is_remote(view->snapshot->store) && !ldx_store_is_remote(view->own_store))
        return LDX_OK;
    opening work = {.view = view, .sort = sort};
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, view, column, &work.segments, &count));
    size_t first = 0;
    while (first < count && !may_serve(&work.segments[first], sort))
        first++;
    if (first < count)
        work.segments[first].leads_search = true;
    return ldx_parallel_waits(ctx, count + 1, open_one, &work);
}

void ldx_warn_if_confirmed_by_content(ldx_context *ctx, const ldx_view *view,
                                      const ldx_placed_segment *placed) {
    if (placed->confirmed_by_content)
        ldx_warn(ctx,
                 "the data files under the %s index on '%s' were rewritten; the index is still "
                 "valid, but each new machine must read the column once to know it; `lakedex "
                 "optimize %s` records that in the table",
                 placed->record->type, column_of(view, placed), view->snapshot->path);
}

ldx_status ldx_keep_warnings(ldx_context *ctx, size_t start, ldx_buffer *kept) {
    const ldx_buffer *all = &ctx->call->warnings;
    return all->size > start ? ldx_buffer_append(ctx, kept, all->data + start, all->size - start)
                             : LDX_OK;
}

void ldx_repeat_warnings(ldx_context *ctx, const ldx_buffer *kept) {
    for (size_t at = 0; at < kept->size; at += strlen((const char *)kept->data + at) + 1)
        ldx_warn(ctx, "%s", (const char *)kept->data + at);
}
