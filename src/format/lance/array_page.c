/* Pages of Lance 2.0. Each part of an array has a buffer of its own, so a read loads just the
 * stretch of each that it needs. */
#include "base/memory.h"
#include "format/lance/container.h"
#include "format/lance/page.h"

typedef struct flat_buffer {
    uint64_t bits; /* for each value; 0 if there is no such buffer */
    uint64_t number;
} flat_buffer;

/* An ArrayEncoding without its dictionary, and the memory of the block last read from it. */
typedef struct array_layout {
    ldx_lance_shape shape;
    flat_buffer validity[LDX_LANCE_MAX_FIXED_LISTS + 1];
    flat_buffer ends;
    uint64_t null_adjustment; /* added to the end of a null */
    flat_buffer values;

    ldx_buffer validity_bytes[LDX_LANCE_MAX_FIXED_LISTS + 1];
    ldx_buffer offsets, data, expanded;
} array_layout;

typedef struct array_decoder {
    ldx_lance_decoder base;
    const ldx_lance_column *column;
    const ldx_lance_page *page;
    array_layout rows, dictionary_items;
    bool has_dictionary;
    ldx_lance_block dictionary;
} array_decoder;

static ldx_status refuse(ldx_context *ctx, uint32_t number) {
    static const char *const names[] = {"none",
                                        "compressed flat",
                                        "nullable",
                                        "fixed_size_list",
                                        "list",
                                        "struct",
                                        "binary",
                                        "dictionary",
                                        "fsst",
                                        "packed_struct",
                                        "bitpacked",
                                        "fixed_size_binary",
                                        "bitpacked_for_non_neg",
                                        "constant"};
    return ldx_lance_refuse_encoding(ctx, names, LDX_COUNT_OF(names), number);
}

/* Also steps through the wrapper that says there are no nulls. */
static ldx_status parse_flat(ldx_context *ctx, ldx_bytes bytes, flat_buffer *flat) {
    uint32_t number;
    ldx_proto_message body;
    LDX_TRY(ldx_proto_parse_case(ctx, bytes, &number, &body));
    if (number == LDX_LANCE_ARRAY_NULLABLE && body.last_number == LDX_LANCE_NO_NULLS) {
        LDX_TRY(ldx_proto_parse(ctx, body.last_bytes, &body));
        LDX_TRY(ldx_proto_parse_case(ctx, body.bytes[1], &number, &body));
    }
    if (number != LDX_LANCE_ARRAY_FLAT || ldx_proto_has(&body, 3))
        return refuse(ctx, number);
    flat->bits = body.integers[1];
    LDX_TRY(ldx_proto_parse(ctx, body.bytes[2], &body));
    flat->number = body.integers[1];
    bool is_in_page = body.integers[2] == 0;
    if (!is_in_page || flat->bits == 0 || flat->bits > UINT32_MAX ||
        (flat->bits > 1 && flat->bits % 8 != 0))
        return ldx_lance_fail_page(ctx, "value widths");
    return LDX_OK;
}

static ldx_status parse_flat_of(ldx_context *ctx, ldx_bytes bytes, uint64_t bits,
                                flat_buffer *flat) {
    LDX_TRY(parse_flat(ctx, bytes, flat));
    return flat->bits == bits ? LDX_OK : ldx_lance_fail_page(ctx, "value widths");
}

static ldx_status parse_layout(ldx_context *ctx, ldx_bytes bytes, array_layout *layout) {
    layout->shape.items = 1;
    for (;;) {
        uint32_t number;
        ldx_proto_message body;
        LDX_TRY(ldx_proto_parse_case(ctx, bytes, &number, &body));
        if (number == LDX_LANCE_ARRAY_FIXED_SIZE_LIST) {
            LDX_TRY(ldx_lance_shape_add(ctx, &layout->shape, body.integers[1]));
            bytes = body.bytes[2];
        } else if (number == LDX_LANCE_ARRAY_NULLABLE) {
            LDX_TRY(ldx_proto_parse_case(ctx, body.whole, &number, &body));
            if (number == LDX_LANCE_ALL_NULLS)
                return LDX_OK;
            if (number == LDX_LANCE_SOME_NULLS)
                LDX_TRY(
                    parse_flat_of(ctx, body.bytes[1], 1, &layout->validity[layout->shape.depth]));
            bytes = body.bytes[number == LDX_LANCE_SOME_NULLS ? 2 : 1];
        } else if (number == LDX_LANCE_ARRAY_BINARY && layout->shape.depth == 0 &&
                   !layout->validity[0].bits) {
            layout->null_adjustment = body.integers[3];
            LDX_TRY(parse_flat_of(ctx, body.bytes[1], 64, &layout->ends));
            return parse_flat_of(ctx, body.bytes[2], 8, &layout->values);
        } else {
            return parse_flat(ctx, bytes, &layout->values);
        }
    }
}

static void release_layout(array_layout *layout) {
    for (size_t i = 0; i < LDX_COUNT_OF(layout->validity_bytes); i++)
        ldx_buffer_release(&layout->validity_bytes[i]);
    ldx_buffer_release(&layout->offsets);
    ldx_buffer_release(&layout->data);
    ldx_buffer_release(&layout->expanded);
}

static ldx_status load_bits(ldx_context *ctx, ldx_reader *reader, const ldx_lance_page *page,
                            flat_buffer flat, ldx_range rows, ldx_buffer *bytes,
                            ldx_lance_bitmap *bitmap) {
    LDX_TRY(ldx_lance_load_part(ctx, reader, page, flat.number, rows.first / 8,
                                ldx_divide_up(rows.first % 8 + rows.count, 8), bytes));
    *bitmap = (ldx_lance_bitmap){bytes->data, rows.first % 8};
    return LDX_OK;
}

/* Leaves `rows.count + 1` offsets from 0 in the layout, with a validity bitmap, and gives the range
 * that they span. */
static ldx_status load_offsets(ldx_context *ctx, ldx_reader *reader, const ldx_lance_page *page,
                               array_layout *layout, ldx_range rows, ldx_range *span) {
    size_t before = rows.first > 0;
    if (ldx_range_end(rows) > UINT64_MAX / 8)
        return ldx_lance_fail_page(ctx, "count of rows");
    LDX_TRY(ldx_lance_load_part(ctx, reader, page, layout->ends.number, (rows.first - before) * 8,
                                (rows.count + before) * 8, &layout->expanded));
    LDX_TRY(ldx_buffer_resize(ctx, &layout->offsets, (rows.count + 1) * 8));
    LDX_TRY(ldx_buffer_resize(ctx, &layout->validity_bytes[0], rows.count / 8 + 1));
    uint8_t *validity = memset(layout->validity_bytes[0].data, 0, rows.count / 8 + 1);
    const uint64_t *ends = LDX_BUFFER_ITEMS(&layout->expanded, uint64_t);
    uint64_t *offsets = LDX_BUFFER_ITEMS(&layout->offsets, uint64_t);
    uint64_t adjustment = layout->null_adjustment;
    uint64_t start = before ? ends[0] - (ends[0] >= adjustment ? adjustment : 0) : 0, end = start;
    offsets[0] = 0;
    for (size_t i = 0; i < rows.count; i++) {
        bool is_valid = ends[i + before] < adjustment;
        uint64_t next = ends[i + before] - (is_valid ? 0 : adjustment);
        if (next < end || next > INT64_MAX / 2)
            return ldx_lance_fail_page(ctx, "offsets");
        end = next;
        offsets[i + 1] = end - start;
        validity[i / 8] |= (uint8_t)(is_valid << i % 8);
    }
    *span = (ldx_range){start, end - start};
    return LDX_OK;
}

static ldx_status load_values(ldx_context *ctx, ldx_reader *reader, const ldx_lance_page *page,
                              array_layout *layout, ldx_range items, ldx_lance_block *block) {
    flat_buffer values = layout->values;
    size_t width = ldx_divide_up(values.bits, 8);
    if (values.bits == 1) {
        ldx_lance_bitmap bits;
        LDX_TRY(load_bits(ctx, reader, page, values, items, &layout->expanded, &bits));
        LDX_TRY(ldx_buffer_resize(ctx, &layout->data, items.count));
        ldx_lance_expand_bits(bits, items.count, layout->data.data);
    } else if (values.bits > 0) {
        if (ldx_range_end(items) > UINT64_MAX / width)
            return ldx_lance_fail_page(ctx, "count of rows");
        LDX_TRY(ldx_lance_load_part(ctx, reader, page, values.number, items.first * width,
                                    items.count * width, &layout->data));
    }
    block->data = layout->data.data;
    block->width = block->offsets ? 0 : width;
    return LDX_OK;
}

static ldx_status load_block(ldx_context *ctx, ldx_reader *reader, const ldx_lance_page *page,
                             array_layout *layout, ldx_range rows, ldx_lance_block *block) {
    *block = (ldx_lance_block){.count = rows.count, .shape = layout->shape};
    if (ldx_range_end(rows) > INT64_MAX / layout->shape.items)
        return ldx_lance_fail_page(ctx, "count of rows");
    for (size_t level = 0; level <= layout->shape.depth; level++) {
        uint64_t length = level > 0 ? layout->shape.lengths[level - 1] : 1;
        rows = (ldx_range){rows.first * length, rows.count * length};
        if (layout->validity[level].bits)
            LDX_TRY(load_bits(ctx, reader, page, layout->validity[level], rows,
                              &layout->validity_bytes[level], &block->validity[level]));
    }
    if (layout->ends.bits) {
        LDX_TRY(load_offsets(ctx, reader, page, layout, rows, &rows));
        block->offsets = LDX_BUFFER_ITEMS(&layout->offsets, uint64_t);
        block->validity[0].bits = layout->validity_bytes[0].data;
    }
    return load_values(ctx, reader, page, layout, rows, block);
}

static ldx_status read_rows(ldx_context *ctx, ldx_lance_decoder *base, uint64_t first, size_t count,
                            const ldx_lance_path *path) {
    array_decoder *decoder = (array_decoder *)base;
    ldx_lance_block block;
    LDX_TRY(load_block(ctx, decoder->column->reader, decoder->page, &decoder->rows,
                       (ldx_range){first, count}, &block));
    if (decoder->has_dictionary && block.width > 0) {
        block.dictionary = &decoder->dictionary;
        /* A dictionary that the writer made on its own keeps key 0 for null. */
        block.first_key = decoder->column->is_dictionary ? 0 : 1;
    }
    LDX_TRY(ldx_lance_block_append(ctx, &block, 0, count, ldx_lance_path_leaf(path)));
    if (block.offsets)
        ldx_release_if_long(&decoder->rows.data);
    return LDX_OK;
}

static void close_decoder(ldx_lance_decoder *base) {
    array_decoder *decoder = (array_decoder *)base;
    release_layout(&decoder->rows);
    release_layout(&decoder->dictionary_items);
    ldx_free(decoder);
}

static bool is_plain(const array_layout *layout) {
    for (size_t level = 0; level <= layout->shape.depth; level++)
        if (layout->validity[level].bits)
            return false;
    return !layout->ends.bits && layout->values.bits > 1;
}

ldx_status ldx_lance_open_array_page(ldx_context *ctx, const ldx_lance_column *column,
                                     const ldx_lance_page *page, const ldx_proto_message *layout,
                                     ldx_lance_decoder **opened) {
    array_decoder *decoder = LDX_NEW(ctx, array_decoder);
    if (!decoder)
        return LDX_NO_MEMORY;
    *decoder = (array_decoder){{read_rows, close_decoder}, column, page};
    *opened = &decoder->base;
    array_layout *rows = &decoder->rows;
    if (layout->last_number != LDX_LANCE_ARRAY_DICTIONARY) {
        LDX_TRY(parse_layout(ctx, layout->whole, rows));
        if (is_plain(rows))
            ldx_lance_offer_plain(*opened, page, rows->values.number,
                                  rows->values.bits / 8 * rows->shape.items);
        return LDX_OK;
    }
    decoder->has_dictionary = true;
    ldx_proto_message dictionary;
    LDX_TRY(ldx_proto_parse(ctx, layout->last_bytes, &dictionary));
    LDX_TRY(parse_layout(ctx, dictionary.bytes[1], rows));
    LDX_TRY(parse_layout(ctx, dictionary.bytes[2], &decoder->dictionary_items));
    return load_block(ctx, column->reader, page, &decoder->dictionary_items,
                      (ldx_range){0, dictionary.integers[3]}, &decoder->dictionary);
}

ldx_status ldx_lance_count_list_items(ldx_context *ctx, ldx_bytes encoding, uint64_t *count) {
    uint32_t number;
    ldx_proto_message list;
    LDX_TRY(ldx_proto_parse_case(ctx, encoding, &number, &list));
    *count = number == LDX_LANCE_ARRAY_LIST ? list.integers[3] : 0;
    return LDX_OK;
}

static ldx_status append_lists(ldx_context *ctx, const array_layout *layout, size_t count,
                               ldx_array *list) {
    int64_t *ends = ldx_buffer_extend(ctx, &list->offsets, count * sizeof *ends);
    if (!ends)
        return LDX_NO_MEMORY;
    const int64_t *offsets = LDX_BUFFER_ITEMS(&layout->offsets, int64_t);
    for (size_t i = 0; i < count; i++) {
        ends[i] = (int64_t)((uint64_t)ends[-1] + (uint64_t)offsets[i + 1]);
        if (!((layout->validity_bytes[0].data[i / 8] >> i % 8) & 1))
            LDX_TRY(ldx_array_mark_nulls(ctx, list, list->length + i, 1));
    }
    list->length += count;
    return LDX_OK;
}

static ldx_status read_lists(ldx_context *ctx, ldx_reader *reader, const ldx_lance_page *page,
                             array_layout *layout, ldx_range rows, ldx_array *list,
                             ldx_range *items) {
    uint32_t number;
    ldx_proto_message body;
    LDX_TRY(ldx_proto_parse_case(ctx, page->encoding, &number, &body));
    if (number != LDX_LANCE_ARRAY_LIST)
        return refuse(ctx, number);
    layout->null_adjustment = body.integers[2];
    LDX_TRY(parse_flat_of(ctx, body.bytes[1], 64, &layout->ends));
    LDX_TRY(load_offsets(ctx, reader, page, layout, rows, items));
    items->first += page->first_item;
    return list ? append_lists(ctx, layout, rows.count, list) : LDX_OK;
}

ldx_status ldx_lance_read_list_page(ldx_context *ctx, const ldx_lance_column *column,
                                    const ldx_lance_page *page, uint64_t first, size_t count,
                                    ldx_array *list, ldx_range *items) {
    array_layout layout = {0};
    ldx_status status =
        read_lists(ctx, column->reader, page, &layout, (ldx_range){first, count}, list, items);
    release_layout(&layout);
    return status;
}
