/* Between a snapshot's deleted positions and a coverage's bitmap of ids. */
#include "table/deleted_rows.h"

#include "base/call.h"
#include "format/roaring.h"

static const char WHAT[] = "a segment's coverage";

void ldx_deleted_rows_init(ldx_deleted_rows *deleted, ldx_snapshot *snapshot) {
    *deleted = (ldx_deleted_rows){snapshot, PTHREAD_MUTEX_INITIALIZER};
}

void ldx_deleted_rows_release(ldx_deleted_rows *deleted) { ldx_rowset_release(&deleted->rows); }

static ldx_status load_deleted(ldx_context *ctx, ldx_deleted_rows *deleted) {
    ldx_snapshot *snapshot = deleted->snapshot;
    ldx_status status = LDX_OK;
    bool was_caller = ldx_lock_without_callbacks(ctx, &deleted->lock);
    if (!deleted->rows.chunks) {
        status = ldx_rowset_init(ctx, &deleted->rows, snapshot->rows);
        if (status == LDX_OK && snapshot->format->mark_deleted)
            status = snapshot->format->mark_deleted(ctx, snapshot, &deleted->rows);
        if (status != LDX_OK)
            ldx_rowset_release(&deleted->rows);
    }
    ldx_unlock_with_callbacks(ctx, &deleted->lock, was_caller);
    return status;
}

static ldx_status list_deleted(ldx_context *ctx, const ldx_rowset *deleted, const ldx_range *rows,
                               size_t count, ldx_roaring_writer *writer, ldx_buffer *bitmap) {
    bool has_any = false;
    for (uint64_t first_id = 0; count > 0; first_id += rows->count, rows++, count--)
        for (ldx_range run = {rows->first, 0};
             ldx_rowset_next_run(deleted, ldx_range_end(*rows), &run); has_any = true)
            for (uint64_t id = first_id + run.first - rows->first, end = id + run.count; id < end;
                 id++)
                LDX_TRY(ldx_roaring_writer_add(ctx, writer, &id, 1));
    return has_any ? ldx_roaring_writer_finish(ctx, writer, LDX_ROARING_64, bitmap) : LDX_OK;
}

ldx_status ldx_deleted_rows_note(ldx_context *ctx, ldx_deleted_rows *deleted, const ldx_range *rows,
                                 size_t count, json_t *coverage) {
    LDX_TRY(load_deleted(ctx, deleted));
    ldx_roaring_writer writer = {0};
    ldx_buffer bitmap = {0};
    ldx_status status = list_deleted(ctx, &deleted->rows, rows, count, &writer, &bitmap);
    if (status == LDX_OK && bitmap.size > 0)
        status = ldx_json_set(ctx, coverage, "deleted",
                              ldx_json_from_bytes(ctx, ldx_buffer_bytes(&bitmap)));
    ldx_roaring_writer_release(&writer);
    ldx_buffer_release(&bitmap);
    return status;
}

typedef struct revival {
    const ldx_rowset *deleted;
    ldx_placement *placement;
} revival;

static ldx_status note_revived(ldx_context *ctx, void *payload, const ldx_range *runs,
                               size_t count) {
    const revival *state = payload;
    for (size_t i = 0; i < count; i++)
        for (ldx_range ids = runs[i], rows; ldx_id_map_take(&state->placement->ids, &ids, &rows);)
            for (ldx_range row = {rows.first, 1}; row.first < ldx_range_end(rows); row.first++)
                if (!ldx_rowset_contains(state->deleted, row.first))
                    LDX_TRY(ldx_buffer_append(ctx, &state->placement->stale, &row, sizeof row));
    return LDX_OK;
}

ldx_status ldx_deleted_rows_find_revived(ldx_context *ctx, ldx_deleted_rows *deleted,
                                         const json_t *coverage, ldx_placement *placement) {
    const char *digits = NULL;
    LDX_TRY(ldx_json_unpack(ctx, coverage, WHAT, "{s?s}", "deleted", &digits));
    if (!digits)
        return LDX_OK;
    LDX_TRY(load_deleted(ctx, deleted));
    ldx_arena arena = {0};
    ldx_bytes bytes = {0};
    ldx_status status = ldx_json_to_bytes(ctx, digits, WHAT, &arena, &bytes);
    ldx_cursor bitmap = ldx_cursor_over(bytes.data, bytes.size);
    if (status == LDX_OK)
        status = ldx_roaring_read(ctx, &bitmap, LDX_ROARING_64, note_revived,
                                  &(revival){&deleted->rows, placement});
    ldx_arena_release(&arena);
    return status;
}
