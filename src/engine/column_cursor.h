/* Reads a column by position, across parts, with one reader open at a time. Reads in ascending
 * order share that reader, and so its pages. */
#ifndef LDX_ENGINE_COLUMN_CURSOR_H
#define LDX_ENGINE_COLUMN_CURSOR_H

#include "table/snapshot.h"

/* Starts as {snapshot, column}. It belongs to one thread at a time. */
typedef struct ldx_column_cursor {
    ldx_snapshot *snapshot;
    size_t column;

    ldx_column_reader *reader;
    size_t part;
    uint64_t next; /* the lowest position that `reader` can still give */
} ldx_column_cursor;

/* Appends the rows to `into`. */
LDX_MUST_USE ldx_status ldx_column_cursor_read(ldx_context *ctx, ldx_column_cursor *cursor,
                                               ldx_range rows, ldx_array *into);
/* The same for single positions, which are best given in ascending order. */
LDX_MUST_USE ldx_status ldx_column_cursor_fetch(ldx_context *ctx, ldx_column_cursor *cursor,
                                                const uint64_t *positions, size_t count,
                                                ldx_array *into);
/* Closes the reader. The cursor may be used again. */
void ldx_column_cursor_release(ldx_column_cursor *cursor);

#endif
