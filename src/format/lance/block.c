/* Copies values out of a block into an array: nulls, fixed-size lists, dictionaries and FSST. */
#include "format/lance/block.h"

#include "base/half.h"

enum { MILLIS_PER_DAY = 86400000 };
enum { FSST_ESCAPE = 255, FSST_SYMBOL_BYTES = 8, FSST_ENABLED_BIT = 24 };

ldx_status ldx_lance_fail_page(ldx_context *ctx, const char *part) {
    return ldx_fail(ctx, LDX_BAD_DATA, "a page is damaged in its %s", part);
}

ldx_status ldx_lance_refuse_encoding(ldx_context *ctx, const char *const *names, size_t count,
                                     uint32_t number) {
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "lakedex cannot read this use of the Lance encoding '%s' (number %" PRIu32
                    "); rewrite the column with Lance's default encodings",
                    number < count ? names[number] : "unknown", number);
}

static ldx_status fail_type(ldx_context *ctx, const ldx_array *into) {
    char text[LDX_TYPE_TEXT_SIZE];
    return ldx_fail(ctx, LDX_BAD_DATA, "a page does not hold values of type %s",
                    ldx_type_text(into->type, text));
}

ldx_status ldx_lance_shape_add(ldx_context *ctx, ldx_lance_shape *shape, uint64_t length) {
    if (shape->depth == LDX_LANCE_MAX_FIXED_LISTS || length == 0 ||
        length > UINT32_MAX / shape->items)
        return ldx_lance_fail_page(ctx, "list sizes");
    shape->lengths[shape->depth++] = length;
    shape->items *= length;
    return LDX_OK;
}

static bool bit_at(ldx_lance_bitmap bitmap, size_t at) {
    at += bitmap.first_bit;
    return (bitmap.bits[at / 8] >> (at % 8)) & 1;
}

void ldx_lance_expand_bits(ldx_lance_bitmap bitmap, size_t count, uint8_t *bytes) {
    for (size_t i = 0; i < count; i++)
        bytes[i] = bit_at(bitmap, i);
}

/* The end of the run of equal bits that starts at `at`. */
static size_t run_end(ldx_lance_bitmap bitmap, size_t at, size_t end) {
    bool valid = bit_at(bitmap, at);
    uint8_t same_byte = valid ? 0xFF : 0;
    while (at < end && bit_at(bitmap, at) == valid) {
        size_t bit = at + bitmap.first_bit;
        at += bit % 8 == 0 && bitmap.bits[bit / 8] == same_byte ? 8 : 1;
    }
    return LDX_MIN(at, end);
}

/* Adds `count` rows that each take `step` more of the values or the child. */
static ldx_status extend_offsets(ldx_context *ctx, ldx_array *array, size_t count, uint64_t step) {
    int64_t *offsets = ldx_buffer_extend(ctx, &array->offsets, count * sizeof *offsets);
    if (!offsets)
        return LDX_NO_MEMORY;
    int64_t end = offsets[-1];
    for (size_t i = 0; i < count; i++)
        offsets[i] = end += (int64_t)step;
    return LDX_OK;
}

size_t ldx_lance_plain_row_size(const ldx_type *type) {
    if (type->id == LDX_TYPE_LIST)
        return type->length * ldx_lance_plain_row_size(&type->children[0].type);
    size_t width = ldx_type_width(type);
    return type->id != LDX_TYPE_BOOL && width == ldx_lance_stored_width(type) ? width : 0;
}

void *ldx_lance_extend_plain(ldx_context *ctx, ldx_array *array, size_t count) {
    void *bytes;
    if (array->type->id != LDX_TYPE_LIST)
        bytes = ldx_buffer_extend(ctx, &array->values, count * ldx_type_width(array->type));
    else if (extend_offsets(ctx, array, count, array->type->length) == LDX_OK)
        bytes = ldx_lance_extend_plain(ctx, array->children, count * array->type->length);
    else
        bytes = NULL;
    array->length += bytes ? count : 0;
    return bytes;
}

/* Times of 32 bits and bfloat16 are widened, and dates in milliseconds become days. */
static void convert_values(const uint8_t *from, size_t width, size_t count, uint8_t *to) {
    for (size_t i = 0; i < count; i++) {
        int32_t narrow;
        int64_t wide;
        if (width == sizeof(uint16_t)) {
            memcpy(to + i * sizeof(float), &(float){ldx_bfloat16_to_float(from + i * width)},
                   sizeof(float));
        } else if (width == sizeof narrow) {
            memcpy(&narrow, from + i * width, width);
            wide = narrow;
            memcpy(to + i * sizeof wide, &wide, sizeof wide);
        } else {
            memcpy(&wide, from + i * width, width);
            narrow = (int32_t)(wide / MILLIS_PER_DAY - (wide % MILLIS_PER_DAY < 0));
            memcpy(to + i * sizeof narrow, &narrow, sizeof narrow);
        }
    }
}

static ldx_status append_fixed(ldx_context *ctx, const ldx_lance_block *block, size_t first,
                               size_t count, ldx_array *into) {
    if (block->width != ldx_lance_stored_width(into->type))
        return fail_type(ctx, into);
    size_t width = ldx_type_width(into->type);
    if (width == 0) {
        width = block->width;
        LDX_TRY(extend_offsets(ctx, into, count, width));
    }
    uint8_t *values = ldx_buffer_extend(ctx, &into->values, count * width);
    if (!values)
        return LDX_NO_MEMORY;
    if (width == block->width)
        memcpy(values, block->data + first * width, count * width);
    else
        convert_values(block->data + first * block->width, block->width, count, values);
    for (size_t i = 0; into->type->id == LDX_TYPE_BOOL && i < count; i++)
        values[i] = values[i] != 0;
    into->length += count;
    return LDX_OK;
}

static ldx_status expand_fsst(ldx_context *ctx, ldx_bytes table, ldx_bytes codes, ldx_buffer *out) {
    ldx_cursor parts = ldx_cursor_over(table.data, table.size);
    uint64_t header = ldx_cursor_le(&parts, 8);
    size_t symbol_count = header & 0xFF;
    const uint8_t *symbols = ldx_cursor_take(&parts, symbol_count * FSST_SYMBOL_BYTES);
    const uint8_t *lengths = ldx_cursor_take(&parts, symbol_count);
    if (parts.failed)
        return ldx_lance_fail_page(ctx, "symbol table");
    if (!((header >> FSST_ENABLED_BIT) & 1))
        return ldx_buffer_append(ctx, out, codes.data, codes.size);
    size_t most = codes.size * FSST_SYMBOL_BYTES;
    if (most >= LDX_LONG_VALUE_BYTES) {
        most = FSST_SYMBOL_BYTES;
        for (size_t i = 0; i < codes.size; i++) {
            most += codes.data[i] < symbol_count ? lengths[codes.data[i]] : 1;
            i += codes.data[i] == FSST_ESCAPE;
        }
        LDX_TRY(ldx_check_long_values(ctx, out->size + most));
    }
    LDX_TRY(ldx_buffer_reserve(ctx, out, most));
    size_t size = out->size;
    for (size_t i = 0; i < codes.size; i++) {
        size_t code = codes.data[i];
        if (code == FSST_ESCAPE && i + 1 < codes.size) {
            out->data[size++] = codes.data[++i];
        } else if (code < symbol_count && lengths[code] <= FSST_SYMBOL_BYTES) {
            memcpy(out->data + size, symbols + code * FSST_SYMBOL_BYTES, FSST_SYMBOL_BYTES);
            size += lengths[code];
        } else {
            return ldx_lance_fail_page(ctx, "FSST codes");
        }
    }
    out->size = size;
    return LDX_OK;
}

static ldx_status append_variable(ldx_context *ctx, const ldx_lance_block *block, size_t first,
                                  size_t count, ldx_array *into) {
    const ldx_type *type = into->type;
    if ((type->id != LDX_TYPE_STRING && type->id != LDX_TYPE_BINARY) || type->length > 0)
        return fail_type(ctx, into);
    int64_t *ends = ldx_buffer_extend(ctx, &into->offsets, count * sizeof *ends);
    if (!ends)
        return LDX_NO_MEMORY;
    const uint64_t *offsets = block->offsets + first;
    if (block->symbols.size == 0) {
        LDX_TRY(ldx_array_check_room(ctx, into, offsets[count] - offsets[0]));
        for (size_t i = 0; i < count; i++)
            ends[i] = (int64_t)(into->values.size + offsets[i + 1] - offsets[0]);
        if (offsets[count] > offsets[0])
            LDX_TRY(ldx_buffer_append(ctx, &into->values, block->data + offsets[0],
                                      offsets[count] - offsets[0]));
    }
    for (size_t i = 0; block->symbols.size > 0 && i < count; i++) {
        ldx_bytes codes = {block->data + offsets[i], offsets[i + 1] - offsets[i]};
        LDX_TRY(expand_fsst(ctx, block->symbols, codes, &into->values));
        ends[i] = (int64_t)into->values.size;
    }
    into->length += count;
    return LDX_OK;
}

static uint64_t key_at(const ldx_lance_block *block, size_t at) {
    switch (block->width) {
    case 0:
        return block->first_key;
    case 1:
        return block->data[at];
    case 4: {
        uint32_t key;
        memcpy(&key, block->data + at * sizeof key, sizeof key);
        return key;
    }
    default: {
        ldx_cursor key = ldx_cursor_over(block->data + at * block->width, block->width);
        return ldx_cursor_le(&key, LDX_MIN(block->width, sizeof(uint64_t)));
    }
    }
}

static ldx_status gather_numbers(ldx_context *ctx, const ldx_lance_block *block, size_t first,
                                 size_t count, ldx_array *into) {
    const ldx_lance_block *dictionary = block->dictionary;
    size_t width = dictionary->width;
    uint8_t *values = ldx_lance_extend_plain(ctx, into, count);
    if (!values)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_at(block, first + i);
        if (key >= dictionary->count)
            return ldx_lance_fail_page(ctx, "dictionary keys");
        if (width == sizeof(uint64_t))
            memcpy(values + i * width, dictionary->data + key * width, sizeof(uint64_t));
        else
            memcpy(values + i * width, dictionary->data + key * width, width);
    }
    return LDX_OK;
}

static ldx_status append_by_keys(ldx_context *ctx, const ldx_lance_block *block, size_t first,
                                 size_t count, ldx_array *into) {
    const ldx_lance_block *dictionary = block->dictionary;
    if (dictionary->shape.depth == 0 && dictionary->width > 0 && !dictionary->validity[0].bits &&
        block->first_key == 0 && dictionary->width == ldx_lance_plain_row_size(into->type))
        return gather_numbers(ctx, block, first, count, into);
    for (size_t i = first; i < first + count; i++) {
        uint64_t key = key_at(block, i);
        LDX_TRY(key < block->first_key
                    ? ldx_array_append_nulls(ctx, into, 1)
                    : ldx_lance_block_append(ctx, dictionary, key - block->first_key, 1, into));
    }
    return LDX_OK;
}

static ldx_status append_level(ldx_context *ctx, const ldx_lance_block *block, size_t level,
                               size_t first, size_t count, ldx_array *into);

static ldx_status append_valid(ldx_context *ctx, const ldx_lance_block *block, size_t level,
                               size_t first, size_t count, ldx_array *into) {
    if (level < block->shape.depth) {
        uint64_t length = block->shape.lengths[level];
        if (into->type->id != LDX_TYPE_LIST || into->type->length != length)
            return fail_type(ctx, into);
        LDX_TRY(extend_offsets(ctx, into, count, length));
        into->length += count;
        return append_level(ctx, block, level + 1, first * length, count * length, into->children);
    }
    if (block->dictionary)
        return append_by_keys(ctx, block, first, count, into);
    if (block->offsets)
        return append_variable(ctx, block, first, count, into);
    return block->width > 0 ? append_fixed(ctx, block, first, count, into)
                            : ldx_array_append_nulls(ctx, into, count);
}

static ldx_status append_level(ldx_context *ctx, const ldx_lance_block *block, size_t level,
                               size_t first, size_t count, ldx_array *into) {
    ldx_lance_bitmap validity = block->validity[level];
    for (size_t at = first, end = first + count, stop; at < end; at = stop) {
        stop = validity.bits ? run_end(validity, at, end) : end;
        LDX_TRY(!validity.bits || bit_at(validity, at)
                    ? append_valid(ctx, block, level, at, stop - at, into)
                    : ldx_array_append_nulls(ctx, into, stop - at));
    }
    return LDX_OK;
}

ldx_status ldx_lance_block_append(ldx_context *ctx, const ldx_lance_block *block, size_t first,
                                  size_t count, ldx_array *into) {
    if (first > block->count || count > block->count - first)
        return ldx_lance_fail_page(ctx, "count of values");
    return append_level(ctx, block, 0, first, count, into);
}
