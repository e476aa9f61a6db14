/* FlatBuffers tables and vectors. A table starts with the distance back to its vtable, which holds
 * its own size, the table's size, and each field's place in the table or 0. */
#include "format/arrow/flatbuffers.h"

static ldx_cursor cursor_at(ldx_cursor *whole, uint64_t at, uint64_t size) {
    ldx_cursor rest = *whole;
    ldx_cursor_take(&rest, at);
    ldx_cursor slice = ldx_cursor_slice(&rest, size);
    whole->failed |= slice.failed;
    return slice;
}

static uint64_t integer_at(ldx_cursor *whole, uint64_t at, size_t width) {
    ldx_cursor slice = cursor_at(whole, at, width);
    return ldx_cursor_le(&slice, width);
}

static uint64_t field_place(ldx_flat_table table, size_t field) {
    if (table.at == 0)
        return 0;
    uint64_t vtable = table.at - (uint64_t)(int32_t)integer_at(table.whole, table.at, 4);
    uint64_t entry = 4 + 2 * field;
    if (entry + 2 > integer_at(table.whole, vtable, 2))
        return 0;
    uint64_t offset = integer_at(table.whole, vtable + entry, 2);
    return offset ? table.at + offset : 0;
}

ldx_flat_table ldx_flat_follow(ldx_cursor *whole, uint64_t at) {
    return (ldx_flat_table){whole, at + integer_at(whole, at, 4)};
}

ldx_flat_table ldx_flat_child(ldx_flat_table table, size_t field) {
    uint64_t place = field_place(table, field);
    return place ? ldx_flat_follow(table.whole, place) : (ldx_flat_table){table.whole, 0};
}

uint64_t ldx_flat_integer(ldx_flat_table table, size_t field, size_t width, uint64_t absent) {
    uint64_t place = field_place(table, field);
    return place ? integer_at(table.whole, place, width) : absent;
}

ldx_cursor ldx_flat_vector(ldx_flat_table table, size_t field, size_t item_size) {
    uint64_t at = ldx_flat_child(table, field).at;
    if (at == 0)
        return (ldx_cursor){0};
    return cursor_at(table.whole, at + 4, integer_at(table.whole, at, 4) * item_size);
}

/* Pads until `skip` more bytes end on a multiple of 8. */
static void align(ldx_context *ctx, ldx_buffer *out, size_t skip) {
    ldx_buffer_put_zeros(ctx, out, ldx_round_up(out->size + skip, 8) - skip - out->size);
}

static void link_here(ldx_buffer *out, size_t link) {
    uint32_t distance = (uint32_t)(out->size - link);
    if (!out->failed)
        memcpy(out->data + link, &distance, sizeof distance);
}

size_t ldx_flat_put_table(ldx_context *ctx, ldx_buffer *out, size_t link, const uint64_t *fields,
                          size_t count) {
    if (out->size == 0)
        ldx_buffer_put_zeros(ctx, out, 4);
    align(ctx, out, 0);
    size_t vtable = out->size;
    ldx_buffer_put_le(ctx, out, 4 + 2 * count, 2);
    ldx_buffer_put_le(ctx, out, 4 + LDX_FLAT_CELL * count, 2);
    for (size_t at = 0; at < count; at++)
        ldx_buffer_put_le(ctx, out, fields[at] == LDX_FLAT_ABSENT ? 0 : 4 + LDX_FLAT_CELL * at, 2);
    align(ctx, out, 4);
    link_here(out, link);
    ldx_buffer_put_le(ctx, out, out->size - vtable, 4);
    size_t first = out->size;
    for (size_t at = 0; at < count; at++)
        ldx_buffer_put_le(ctx, out, fields[at], LDX_FLAT_CELL);
    return first;
}

size_t ldx_flat_put_vector(ldx_context *ctx, ldx_buffer *out, size_t link, const void *items,
                           size_t count, size_t item_size) {
    align(ctx, out, 4);
    link_here(out, link);
    ldx_buffer_put_le(ctx, out, count, 4);
    size_t first = out->size;
    if (items)
        ldx_buffer_put(ctx, out, items, count * item_size);
    ldx_buffer_put_zeros(ctx, out, (items ? 0 : count * item_size) + 1);
    return first;
}
