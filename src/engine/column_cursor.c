/* A reader only goes forward, so a read behind it opens the part again. */
#include "engine/column_cursor.h"

void ldx_column_cursor_release(ldx_column_cursor *cursor) {
    if (cursor->reader)
        cursor->reader->close(cursor->reader);
    cursor->reader = NULL;
}

static ldx_status seek(ldx_context *ctx, ldx_column_cursor *cursor, uint64_t position) {
    ldx_snapshot *snapshot = cursor->snapshot;
    if (cursor->reader && position >= cursor->next &&
        position < ldx_range_end(snapshot->parts[cursor->part].rows))
        return LDX_OK;
    ldx_column_cursor_release(cursor);
    cursor->part = ldx_snapshot_part_at(snapshot, position);
    ldx_column_reader *reader = NULL;
    LDX_TRY(ldx_snapshot_open_column(ctx, snapshot, cursor->part, cursor->column, &reader));
    cursor->reader = reader;
    return LDX_OK;
}

ldx_status ldx_column_cursor_read(ldx_context *ctx, ldx_column_cursor *cursor, ldx_range rows,
                                  ldx_array *into) {
    for (uint64_t at = rows.first, end = ldx_range_end(rows); at < end; at = cursor->next) {
        LDX_TRY(seek(ctx, cursor, at));
        ldx_range part = cursor->snapshot->parts[cursor->part].rows;
        cursor->next = LDX_MIN(end, ldx_range_end(part));
        LDX_TRY(
            cursor->reader->read(ctx, cursor->reader, at - part.first, cursor->next - at, into));
    }
    return LDX_OK;
}

ldx_status ldx_column_cursor_fetch(ldx_context *ctx, ldx_column_cursor *cursor,
                                   const uint64_t *positions, size_t count, ldx_array *into) {
    for (size_t at = 0; at < count;) {
        ldx_range run = {positions[at++], 1};
        for (; at < count && positions[at] == ldx_range_end(run); at++)
            run.count++;
        LDX_TRY(ldx_column_cursor_read(ctx, cursor, run, into));
    }
    return LDX_OK;
}
