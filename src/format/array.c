/* Appending to arrays, and the two readers that need no file. */
#include "format/array.h"

#include "base/memory.h"
#include "base/runtime.h"

#include <string.h>

ldx_status ldx_array_init(ldx_context *ctx, ldx_array *array, const ldx_type *type) {
    *array = (ldx_array){.type = type};
    if (ldx_type_has_offsets(type))
        LDX_TRY(ldx_buffer_append(ctx, &array->offsets, &(int64_t){0}, sizeof(int64_t)));
    if (type->child_count == 0)
        return ldx_buffer_reserve(ctx, &array->values, 0);
    array->children = ldx_alloc_zeroed(ctx, type->child_count, sizeof *array->children);
    if (!array->children)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < type->child_count; i++)
        LDX_TRY(ldx_array_init(ctx, &array->children[i], &type->children[i].type));
    return LDX_OK;
}

void ldx_array_clear(ldx_array *array) {
    if (array->offsets.size > 0 && array->values.size >= (size_t)4 * LDX_LONG_VALUE_BYTES)
        ldx_buffer_release(&array->values);
    array->length = array->nulls.size = array->values.size = 0;
    array->offsets.size = LDX_MIN(array->offsets.size, sizeof(int64_t));
    for (size_t i = 0; array->children && i < array->type->child_count; i++)
        ldx_array_clear(&array->children[i]);
}

void ldx_array_release(ldx_array *array) {
    for (size_t i = 0; array->children && i < array->type->child_count; i++)
        ldx_array_release(&array->children[i]);
    ldx_free(array->children);
    ldx_buffer_release(&array->nulls);
    ldx_buffer_release(&array->offsets);
    ldx_buffer_release(&array->values);
    *array = (ldx_array){0};
}

size_t ldx_array_bytes(const ldx_array *array) {
    size_t bytes = array->values.size + array->offsets.size;
    for (size_t child = 0; array->children && child < array->type->child_count; child++)
        bytes += ldx_array_bytes(&array->children[child]);
    return bytes;
}

static ldx_status cover_nulls(ldx_context *ctx, ldx_array *array, size_t rows) {
    if (rows > array->nulls.size)
        ldx_buffer_put_zeros(ctx, &array->nulls, rows - array->nulls.size);
    return ldx_buffer_status(ctx, &array->nulls);
}

ldx_status ldx_array_mark_nulls(ldx_context *ctx, ldx_array *array, size_t first, size_t count) {
    if (count == 0)
        return LDX_OK;
    LDX_TRY(cover_nulls(ctx, array, first + count));
    memset(array->nulls.data + first, 1, count);
    return LDX_OK;
}

ldx_status ldx_array_append_nulls(ldx_context *ctx, ldx_array *array, size_t count) {
    LDX_TRY(ldx_array_mark_nulls(ctx, array, array->length, count));
    if (ldx_type_has_offsets(array->type)) {
        int64_t *ends = ldx_buffer_extend(ctx, &array->offsets, count * sizeof *ends);
        if (!ends)
            return LDX_NO_MEMORY;
        for (size_t i = 0; i < count; i++)
            ends[i] = ends[-1];
    } else if (array->children) {
        for (size_t i = 0; i < array->type->child_count; i++)
            LDX_TRY(ldx_array_append_nulls(ctx, &array->children[i], count));
    } else {
        ldx_buffer_put_zeros(ctx, &array->values, count * ldx_type_width(array->type));
        LDX_TRY(ldx_buffer_status(ctx, &array->values));
    }
    array->length += count;
    return LDX_OK;
}

ldx_status ldx_check_long_values(ldx_context *ctx, uint64_t size) {
    uint64_t needed = 2 * size;
    if (size < LDX_LONG_VALUE_BYTES || needed <= ldx_working_budget(ctx))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "long values of %zuM must be held whole, which needs a memory budget of at "
                    "least %zuM; raise the budget, or leave the column out",
                    ldx_divide_up(size, 1 << 20),
                    ldx_divide_up(ldx_budget_for_working(ctx, needed), 1 << 20));
}

ldx_status ldx_array_append_value(ldx_context *ctx, ldx_array *array, ldx_bytes value) {
    LDX_TRY(ldx_buffer_append(ctx, &array->values, value.data, value.size));
    if (ldx_type_has_offsets(array->type)) {
        int64_t end = (int64_t)array->values.size;
        LDX_TRY(ldx_buffer_append(ctx, &array->offsets, &end, sizeof end));
    }
    array->length++;
    return LDX_OK;
}

static ldx_status append_spans(ldx_context *ctx, ldx_array *array, const ldx_array *from,
                               size_t first, size_t count) {
    const int64_t *theirs = ldx_array_offsets(from) + first;
    int64_t *ends = ldx_buffer_extend(ctx, &array->offsets, count * sizeof *ends);
    if (!ends)
        return LDX_NO_MEMORY;
    int64_t shift = ends[-1] - theirs[0];
    for (size_t i = 0; i < count; i++)
        ends[i] = theirs[i + 1] + shift;
    size_t start = (size_t)theirs[0], size = (size_t)theirs[count] - start;
    if (array->children)
        return ldx_array_append_rows(ctx, array->children, from->children, start, size);
    LDX_TRY(ldx_array_check_room(ctx, array, count == 1 ? size : 0));
    return size ? ldx_buffer_append(ctx, &array->values, from->values.data + start, size) : LDX_OK;
}

ldx_status ldx_array_append_rows(ldx_context *ctx, ldx_array *array, const ldx_array *from,
                                 size_t first, size_t count) {
    if (count == 0)
        return LDX_OK;
    size_t marked = from->nulls.size > first ? LDX_MIN(from->nulls.size - first, count) : 0;
    if (marked > 0 && memchr(from->nulls.data + first, 1, marked)) {
        LDX_TRY(cover_nulls(ctx, array, array->length + marked));
        memcpy(array->nulls.data + array->length, from->nulls.data + first, marked);
    }
    size_t width = ldx_type_width(array->type);
    if (ldx_type_has_offsets(array->type))
        LDX_TRY(append_spans(ctx, array, from, first, count));
    else if (width > 0)
        LDX_TRY(ldx_buffer_append(ctx, &array->values, from->values.data + first * width,
                                  count * width));
    else
        for (size_t i = 0; i < array->type->child_count; i++)
            LDX_TRY(
                ldx_array_append_rows(ctx, &array->children[i], &from->children[i], first, count));
    array->length += count;
    return LDX_OK;
}

ldx_bytes ldx_array_value(const ldx_array *array, size_t row) {
    size_t width = ldx_type_width(array->type);
    if (!ldx_type_has_offsets(array->type))
        return (ldx_bytes){array->values.data + row * width, width};
    const int64_t *offsets = ldx_array_offsets(array) + row;
    return (ldx_bytes){array->values.data + offsets[0], (size_t)(offsets[1] - offsets[0])};
}

static ldx_status read_nulls(ldx_context *ctx, ldx_column_reader *reader, uint64_t first,
                             size_t count, ldx_array *into) {
    (void)reader;
    (void)first;
    return ldx_array_append_nulls(ctx, into, count);
}

static void close_stateless(ldx_column_reader *reader) { ldx_free(reader); }

ldx_status ldx_null_reader_open(ldx_context *ctx, ldx_column_reader **reader) {
    *reader = LDX_NEW(ctx, ldx_column_reader);
    if (!*reader)
        return LDX_NO_MEMORY;
    **reader = (ldx_column_reader){read_nulls, close_stateless};
    return LDX_OK;
}

typedef struct constant_reader {
    ldx_column_reader base;
    ldx_bytes value;
    uint8_t bytes[];
} constant_reader;

static ldx_status read_constant(ldx_context *ctx, ldx_column_reader *reader, uint64_t first,
                                size_t count, ldx_array *into) {
    (void)first;
    for (size_t i = 0; i < count; i++)
        LDX_TRY(ldx_array_append_value(ctx, into, ((constant_reader *)reader)->value));
    return LDX_OK;
}

ldx_status ldx_constant_reader_open(ldx_context *ctx, ldx_bytes value, ldx_column_reader **reader) {
    constant_reader *self = ldx_alloc(ctx, 1, sizeof *self + value.size);
    if (!self)
        return LDX_NO_MEMORY;
    self->base = (ldx_column_reader){.read = read_constant, .close = close_stateless};
    self->value = (ldx_bytes){self->bytes, value.size};
    if (value.size > 0)
        memcpy(self->bytes, value.data, value.size);
    *reader = &self->base;
    return LDX_OK;
}
