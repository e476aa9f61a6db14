/* Full-zip pages, for large values: each entry is its levels and then its value, so any row can be
 * read without its neighbours. */
#include "base/memory.h"
#include "format/lance/encoding.h"
#include "format/lance/page.h"

enum { ENTRIES_BUFFER, ROW_INDEX_BUFFER };

typedef struct zipped_decoder {
    ldx_lance_decoder base;
    ldx_reader *reader;
    const ldx_lance_page *page;
    ldx_lance_layers layers;
    ldx_lance_encoding encoding;
    unsigned definition_bits;
    size_t control_size;
    uint64_t value_size;  /* if fixed */
    uint64_t length_size; /* if not */
    ldx_buffer bytes;
    ldx_lance_scratch scratch;
} zipped_decoder;

static ldx_status load_row_offset(ldx_context *ctx, zipped_decoder *decoder, uint64_t row,
                                  uint64_t *offset) {
    const ldx_lance_page *page = decoder->page;
    size_t width = page->buffer_count > ROW_INDEX_BUFFER
                       ? page->buffers[ROW_INDEX_BUFFER].count / (page->rows.count + 1)
                       : 0;
    if (width == 0 || width > sizeof *offset)
        return ldx_lance_fail_page(ctx, "row index");
    *offset = 0;
    return ldx_reader_read(ctx, decoder->reader,
                           page->buffers[ROW_INDEX_BUFFER].first + row * width, width, offset);
}

static ldx_status locate_rows(ldx_context *ctx, zipped_decoder *decoder, uint64_t first,
                              size_t count, ldx_range *span) {
    uint64_t stride = decoder->control_size + decoder->value_size;
    uint64_t start = first * stride, end = (first + count) * stride;
    if (decoder->length_size > 0 || ldx_lance_row_level(&decoder->layers) > 0) {
        LDX_TRY(load_row_offset(ctx, decoder, first, &start));
        LDX_TRY(load_row_offset(ctx, decoder, first + count, &end));
    }
    *span = (ldx_range){.first = start, .count = end - start};
    return LDX_OK;
}

/* Each list's validity comes before the items, padded to whole bytes. */
static ldx_status take_fixed(ldx_context *ctx, zipped_decoder *decoder, ldx_cursor *bytes,
                             ldx_lance_block *block) {
    const ldx_lance_encoding *encoding = &decoder->encoding;
    ldx_cursor value = ldx_cursor_slice(bytes, decoder->value_size);
    uint64_t items = 1;
    for (size_t level = 0; level < encoding->shape.depth; level++) {
        items *= encoding->shape.lengths[level];
        if (encoding->has_validity[level])
            block->validity[level + 1].bits = ldx_cursor_take(&value, ldx_divide_up(items, 8));
    }
    block->data = ldx_cursor_take(&value, ldx_divide_up(items * encoding->bits, 8));
    block->width = ldx_divide_up(encoding->bits, 8);
    if (value.failed)
        return ldx_lance_fail_page(ctx, "size of values");
    if (encoding->bits == 1) {
        ldx_buffer *expanded = &decoder->scratch.decoded;
        LDX_TRY(ldx_buffer_resize(ctx, expanded, items));
        ldx_lance_expand_bits((ldx_lance_bitmap){block->data}, items, expanded->data);
        block->data = expanded->data;
    }
    return LDX_OK;
}

static ldx_status take_variable(ldx_context *ctx, zipped_decoder *decoder, ldx_cursor *bytes,
                                uint64_t offsets[2], ldx_lance_block *block) {
    ldx_cursor stored = ldx_cursor_slice(bytes, ldx_cursor_le(bytes, decoder->length_size));
    ldx_bytes value = {stored.at, stored.left};
    LDX_TRY(ldx_lance_inflate(ctx, &decoder->encoding, &decoder->scratch, &value));
    /* The array will hold a third copy, unless the stored one goes first. */
    if (value.data != stored.at && bytes->left == 0)
        ldx_release_if_long(&decoder->bytes);
    else if (value.data != stored.at)
        LDX_TRY(ldx_check_long_values(ctx, value.size + decoder->bytes.size / 2));
    offsets[1] = value.size;
    block->offsets = offsets;
    block->data = value.data;
    return LDX_OK;
}

static ldx_status read_rows(ldx_context *ctx, ldx_lance_decoder *base, uint64_t first, size_t count,
                            const ldx_lance_path *path) {
    zipped_decoder *decoder = (zipped_decoder *)base;
    ldx_range span;
    LDX_TRY(locate_rows(ctx, decoder, first, count, &span));
    if (decoder->length_size > 0 && count > 1 && span.count >= LDX_LONG_VALUE_BYTES) {
        LDX_TRY(read_rows(ctx, base, first, count / 2, path));
        return read_rows(ctx, base, first + count / 2, count - count / 2, path);
    }
    LDX_TRY(ldx_lance_load_part(ctx, decoder->reader, decoder->page, ENTRIES_BUFFER, span.first,
                                span.count, &decoder->bytes));
    ldx_cursor bytes = ldx_cursor_over(decoder->bytes.data, decoder->bytes.size);
    uint16_t repetition, definition;
    uint64_t offsets[2] = {0};
    ldx_lance_block block = {1, decoder->encoding.shape, .symbols = decoder->encoding.symbols};
    const ldx_lance_entries entry = {1, &repetition, &definition, &block};
    size_t rows = 0;
    while (bytes.left > 0) {
        uint64_t control = ldx_cursor_le(&bytes, decoder->control_size);
        repetition = (uint16_t)(control >> decoder->definition_bits);
        definition = (uint16_t)(control & ((1u << decoder->definition_bits) - 1));
        rows += repetition >= ldx_lance_row_level(&decoder->layers);
        if (decoder->length_size == 0 && definition <= decoder->layers.max_visible)
            LDX_TRY(take_fixed(ctx, decoder, &bytes, &block));
        else if (definition == 0)
            LDX_TRY(take_variable(ctx, decoder, &bytes, offsets, &block));
        if (bytes.failed || rows == 0 || rows > count)
            return ldx_lance_fail_page(ctx, "entries");
        size_t slot = 0;
        LDX_TRY(ldx_lance_assemble(ctx, &decoder->layers, &entry, 0, 1, &slot, path));
    }
    if (decoder->length_size > 0) {
        ldx_release_if_long(&decoder->bytes);
        ldx_release_if_long(&decoder->scratch.inflated);
    }
    return rows == count ? LDX_OK : ldx_lance_fail_page(ctx, "count of rows");
}

static void close_decoder(ldx_lance_decoder *base) {
    zipped_decoder *decoder = (zipped_decoder *)base;
    ldx_buffer_release(&decoder->bytes);
    ldx_lance_scratch_release(&decoder->scratch);
    ldx_free(decoder);
}

ldx_status ldx_lance_open_full_zip_page(ldx_context *ctx, const ldx_lance_column *column,
                                        const ldx_lance_page *page, const ldx_proto_message *layout,
                                        ldx_lance_decoder **opened) {
    enum { REPETITION_BITS = 1, DEFINITION_BITS, VALUE_BITS, LENGTH_BITS, VALUES = 7, LAYERS };
    zipped_decoder *decoder = LDX_NEW(ctx, zipped_decoder);
    if (!decoder)
        return LDX_NO_MEMORY;
    *decoder = (zipped_decoder){{read_rows, close_decoder}, column->reader, page};
    *opened = &decoder->base;
    const ldx_lance_encoding *encoding = &decoder->encoding;
    LDX_TRY(ldx_lance_layers_parse(ctx, layout, LAYERS, &decoder->layers));
    LDX_TRY(ldx_lance_encoding_parse(ctx, layout->bytes[VALUES], &decoder->encoding));
    const uint64_t *integers = layout->integers;
    uint64_t control_bits = integers[REPETITION_BITS] + integers[DEFINITION_BITS];
    decoder->definition_bits = (unsigned)integers[DEFINITION_BITS];
    decoder->control_size = control_bits > 16 ? 4 : ldx_divide_up(control_bits, 8);
    decoder->value_size = integers[VALUE_BITS] / 8;
    decoder->length_size = integers[LENGTH_BITS] / 8;
    bool is_fixed = decoder->value_size > 0 && decoder->length_size == 0 &&
                    encoding->compression == LDX_COMPRESSION_NONE &&
                    (encoding->scheme == LDX_LANCE_FLAT || encoding->scheme == LDX_LANCE_ALL_NULL);
    bool is_variable = (decoder->length_size == 4 || decoder->length_size == 8) &&
                       encoding->scheme == LDX_LANCE_VARIABLE;
    if (integers[REPETITION_BITS] > 16 || integers[DEFINITION_BITS] > 16 ||
        integers[VALUE_BITS] > UINT32_MAX || !(is_fixed || is_variable))
        return ldx_lance_fail_page(ctx, "layout");
    if (is_fixed && control_bits == 0 && decoder->layers.count == 1 && encoding->bits > 1 &&
        decoder->value_size == encoding->bits / 8 * encoding->shape.items)
        ldx_lance_offer_plain(*opened, page, ENTRIES_BUFFER, decoder->value_size);
    return LDX_OK;
}
