/* Asks the type, then an index, then the first values. */
#include "engine/dimension.h"

#include "engine/column_cursor.h"
#include "engine/segments.h"

/* A vote among the first vectors, so that a bad first row is the one that gets the blame. */
static ldx_status vote_on_length(ldx_context *ctx, const ldx_rowset *live,
                                 ldx_column_cursor *cursor, ldx_array *lists, size_t *length) {
    enum { VOTERS = 16, MOST_ROWS_AT_ONCE = 1024 };
    size_t lead = 0;
    ldx_range rows = {0, VOTERS};
    for (*length = 0; *length == 0 && rows.first < live->size;) {
        rows.count = LDX_MIN(rows.count, live->size - rows.first);
        ldx_array_clear(lists);
        LDX_TRY(ldx_column_cursor_read(ctx, cursor, rows, lists));
        for (size_t row = 0; row < rows.count; row++) {
            size_t own = ldx_array_offsets(lists)[row + 1] - ldx_array_offsets(lists)[row];
            if (own == 0 || !ldx_rowset_contains(live, rows.first + row))
                continue;
            if (lead == 0)
                *length = own;
            lead = own == *length ? lead + 1 : lead - 1;
        }
        rows = (ldx_range){ldx_range_end(rows), LDX_MIN(2 * rows.count, MOST_ROWS_AT_ONCE)};
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

static ldx_status dimension_by_values(ldx_context *ctx, ldx_view *view, size_t column,
                                      size_t *dimension) {
    const ldx_rowset *live;
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    ldx_column_cursor cursor = {view->snapshot, column};
    ldx_array lists = {0};
    ldx_status status = ldx_array_init(ctx, &lists, &view->snapshot->columns[column].type);
    if (status == LDX_OK)
        status = vote_on_length(ctx, live, &cursor, &lists, dimension);
    ldx_array_release(&lists);
    ldx_column_cursor_release(&cursor);
    return status;
}

static ldx_status find_dimension(ldx_context *ctx, ldx_view *view, size_t column,
                                 size_t *dimension) {
    const ldx_field *field = &view->snapshot->columns[column];
    LDX_TRY(ldx_check_holds_vectors(ctx, field));
    *dimension = field->type.length;
    if (*dimension > 0)
        return LDX_OK;
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, view, column, &segments, &count));
    /* One that cannot be opened is no obstacle here: it may be about to be replaced. */
    for (size_t at = 0; at < count && *dimension == 0; at++) {
        ldx_index *index;
        if (segments[at].ids.rows > 0 &&
            ldx_view_open_index(ctx, view, &segments[at], &index) == LDX_OK)
            *dimension = index->dimension;
    }
    return *dimension > 0 ? LDX_OK : dimension_by_values(ctx, view, column, dimension);
}

ldx_status ldx_view_dimension(ldx_context *ctx, ldx_view *view, size_t column, size_t *dimension) {
    atomic_size_t *known = &view->facts[column].dimension;
    if (*known == 0) {
        LDX_TRY(find_dimension(ctx, view, column, dimension));
        *known = *dimension + 1;
    }
    *dimension = *known - 1;
    return LDX_OK;
}
