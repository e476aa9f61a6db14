/* As much of FlatBuffers as Arrow's metadata needs. */
#ifndef LDX_FORMAT_ARROW_FLATBUFFERS_H
#define LDX_FORMAT_ARROW_FLATBUFFERS_H

#include "base/cursor.h"

/* A table inside `whole`. A read out of bounds gives nothing and sets `whole->failed`. */
typedef struct ldx_flat_table {
    ldx_cursor *whole;
    uint64_t at; /* 0 for a table that is absent, whose fields are all absent */
} ldx_flat_table;

/* The table that the offset at `at` points to; 0 gives the root. */
ldx_flat_table ldx_flat_follow(ldx_cursor *whole, uint64_t at);
ldx_flat_table ldx_flat_child(ldx_flat_table table, size_t field);
uint64_t ldx_flat_integer(ldx_flat_table table, size_t field, size_t width, uint64_t absent);
/* The items of a vector or a string. */
ldx_cursor ldx_flat_vector(ldx_flat_table table, size_t field, size_t item_size);

/* Writing goes from parent to child, since offsets point forwards: whatever is added is linked from
 * a place written before. An empty buffer's first table is linked from place 0, the root. */
enum { LDX_FLAT_CELL = 8 };
#define LDX_FLAT_ABSENT UINT64_MAX

/* Returns the place of field 0; each later field is LDX_FLAT_CELL further. */
size_t ldx_flat_put_table(ldx_context *ctx, ldx_buffer *out, size_t link, const uint64_t *fields,
                          size_t count);
/* Copies `items`, or leaves zeros if it is NULL, and returns their place. Serves for strings too.
 */
size_t ldx_flat_put_vector(ldx_context *ctx, ldx_buffer *out, size_t link, const void *items,
                           size_t count, size_t item_size);

#endif
