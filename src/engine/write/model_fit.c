#include "engine/write/model_fit.h"

#include "engine/notes.h"

enum {
    MOST_SHRINKING = 4,
    /* Rows may crowd in any model, as copies do. Only new ones are a reason to try another. */
    LEAST_GROWTH_ONE_IN = 32
};

/* The index's segments that can be opened, and the live rows that all of them cover. */
static ldx_status open_segments(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                                ldx_buffer *opened, uint64_t *rows) {
    ldx_placed_segment *segments;
    size_t count;
    const ldx_rowset *live;
    LDX_TRY(ldx_view_segments(ctx, view, index->column, &segments, &count));
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    for (ldx_placed_segment *segment = segments; count > 0; segment++, count--) {
        if (!ldx_segment_belongs(segment, &index->key))
            continue;
        ldx_index *open;
        *rows += ldx_id_map_count_in(&segment->ids, live);
        LDX_TRY(ldx_segment_try_open(ctx, view, segment, &open));
        if (open)
            LDX_TRY(ldx_buffer_append(ctx, opened, &open, sizeof(void *)));
    }
    return LDX_OK;
}

ldx_status ldx_find_model_misfit(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                                 const char **reason) {
    *reason = NULL;
    const ldx_kind *kind = ldx_registry_find(&view->session->kinds, index->key.type);
    if (!kind || !kind->is_crowded || !index->has_rows)
        return LDX_OK;
    const ldx_segment_record *largest = index->largest->record;
    uint64_t trained = ldx_notes_model_rows(largest->notes), rows = 0;
    if (trained == 0) /* a stock builder's */
        trained = largest->rows;
    const ldx_rowset *live;
    ldx_buffer opened = {0};
    ldx_status status = open_segments(ctx, view, index, &opened, &rows);
    if (status == LDX_OK)
        status = ldx_view_live_rows(ctx, view, &live);
    if (status == LDX_OK && ldx_rowset_count(live) * MOST_SHRINKING < trained)
        *reason = "most of the rows that its model was trained for are gone";
    else if (status == LDX_OK && rows > trained + trained / LEAST_GROWTH_ONE_IN &&
             kind->is_crowded(LDX_BUFFER_ITEMS(&opened, ldx_index *),
                              LDX_BUFFER_COUNT(&opened, void *)))
        *reason = "newer rows crowd into a few of its lists";
    ldx_buffer_release(&opened);
    return status;
}
