/* The rows of a result as a stream of bounded batches: a few columns of the result's own, then the
 * selected columns of the table, which are read only as the stream is. */
#ifndef LDX_ENGINE_READ_ROWS_H
#define LDX_ENGINE_READ_ROWS_H

#include "engine/result.h"

/* Rows that are worked out as they are read. An implementation starts with this struct. */
typedef struct ldx_row_cursor ldx_row_cursor;
struct ldx_row_cursor {
    /* As a layout's `next`. */
    ldx_status (*next)(ldx_context *ctx, ldx_row_cursor *cursor, size_t most, ldx_array *columns,
                       ldx_buffer *positions);
    void (*close)(ldx_row_cursor *cursor);
};

typedef struct ldx_row_layout {
    const ldx_field *fields; /* the result's own */
    size_t field_count;
    /* Appends at most `most` further rows to `columns`, one for each field, and their positions (of
     * uint64_t). `*resume` is 0 at first, and then as this left it. */
    ldx_status (*next)(ldx_context *ctx, const ldx_result *result, size_t most, uint64_t *resume,
                       ldx_array *columns, ldx_buffer *positions);
    /* In place of `next`: each stream has a cursor. Sets `*cursor` once there is one to close. */
    ldx_status (*open_cursor)(ldx_context *ctx, const ldx_result *result, ldx_row_cursor **cursor);
} ldx_row_layout;

/* Appends to `selected` (of size_t) each column that the key "select" names; "*" names all. */
LDX_MUST_USE ldx_status ldx_select_columns(ldx_context *ctx, const ldx_snapshot *snapshot,
                                           const ldx_options *options, const ldx_row_layout *layout,
                                           ldx_buffer *selected);
/* Every column that can be read, and is not named as one of the result's own. */
LDX_MUST_USE ldx_status ldx_select_all(ldx_context *ctx, const ldx_snapshot *snapshot,
                                       const ldx_row_layout *layout, ldx_buffer *selected);

LDX_MUST_USE ldx_status ldx_rows_open(ldx_context *ctx, ldx_result *result,
                                      const ldx_row_layout *layout, const ldx_buffer *selected,
                                      ldx_batch_stream **stream);

/* Reads the first batch now, for the first stream that is read. A result with few rows then no
 * longer depends on the table's files. `cursor`, unless NULL, is lent that stream's. */
LDX_MUST_USE ldx_status ldx_rows_begin(ldx_context *ctx, ldx_result *result,
                                       const ldx_row_cursor **cursor);

/* For `next`: adds `count` values of a type of fixed width, to be filled in; or NULL. */
void *ldx_rows_extend(ldx_context *ctx, ldx_array *column, size_t count);

#endif
