/* Parses and decodes CompressiveEncoding. Bit-packing is FastLanes' (Afroozeh and Boncz, 2023). */
#include "format/lance/encoding.h"

enum {
    FLAT = 1,
    VARIABLE,
    CONSTANT,
    OUT_OF_LINE_BITPACKING,
    INLINE_BITPACKING,
    FSST,
    DICTIONARY,
    RLE,
    BYTE_STREAM_SPLIT,
    GENERAL,
    FIXED_SIZE_LIST
};

enum { PACKED_VALUES = 1024, MAX_BLOCK_VALUES = 1 << 30 };

static ldx_status refuse(ldx_context *ctx, uint32_t number) {
    static const char *const names[] = {"none",          "flat with buffer compression",
                                        "variable",      "constant",
                                        "bitpacking",    "bitpacking",
                                        "fsst",          "dictionary",
                                        "rle",           "byte_stream_split",
                                        "general",       "fixed_size_list",
                                        "packed_struct", "variable_packed_struct",
                                        "range",         "delta"};
    return ldx_lance_refuse_encoding(ctx, names, LDX_COUNT_OF(names), number);
}

static ldx_status parse_flat_bits(ldx_context *ctx, ldx_bytes bytes, uint64_t *bits) {
    uint32_t number;
    ldx_proto_message flat;
    LDX_TRY(ldx_proto_parse_case(ctx, bytes, &number, &flat));
    *bits = flat.integers[1];
    return number != FLAT || ldx_proto_has(&flat, 2) ? refuse(ctx, number) : LDX_OK;
}

static ldx_status parse_scheme(ldx_context *ctx, ldx_bytes whole, uint32_t number,
                               const ldx_proto_message *body, ldx_lance_encoding *encoding) {
    switch (number) {
    case FLAT:
        encoding->scheme = LDX_LANCE_FLAT;
        return parse_flat_bits(ctx, whole, &encoding->bits);
    case VARIABLE:
    case BYTE_STREAM_SPLIT:
        encoding->scheme = number == VARIABLE ? LDX_LANCE_VARIABLE : LDX_LANCE_BYTE_STREAMS;
        return ldx_proto_has(body, 2) ? refuse(ctx, number)
                                      : parse_flat_bits(ctx, body->bytes[1], &encoding->bits);
    case CONSTANT:
        encoding->scheme = LDX_LANCE_ALL_NULL;
        return ldx_proto_has(body, 1) ? refuse(ctx, number) : LDX_OK;
    case OUT_OF_LINE_BITPACKING:
        encoding->scheme = LDX_LANCE_BITPACKED;
        encoding->bits = body->integers[1];
        return parse_flat_bits(ctx, body->bytes[3], &encoding->inner_bits);
    case INLINE_BITPACKING:
        encoding->scheme = LDX_LANCE_INLINE_BITPACKED;
        encoding->bits = body->integers[1];
        return ldx_proto_has(body, 2) ? refuse(ctx, number) : LDX_OK;
    case RLE:
        encoding->scheme = LDX_LANCE_RUNS;
        LDX_TRY(parse_flat_bits(ctx, body->bytes[1], &encoding->bits));
        return parse_flat_bits(ctx, body->bytes[2], &encoding->inner_bits);
    default:
        return refuse(ctx, number);
    }
}

static bool is_word(uint64_t bits) { return bits == 8 || bits == 16 || bits == 32 || bits == 64; }

static bool has_sound_widths(const ldx_lance_encoding *encoding) {
    uint64_t bits = encoding->bits;
    bool is_bytes = bits > 0 && bits % 8 == 0 && bits <= UINT32_MAX;
    switch (encoding->scheme) {
    case LDX_LANCE_FLAT:
        return bits == 1 || is_bytes;
    case LDX_LANCE_VARIABLE:
        return (bits == 32 || bits == 64) && encoding->shape.depth == 0;
    case LDX_LANCE_RUNS:
        return is_bytes && bits <= 256 && is_word(encoding->inner_bits);
    case LDX_LANCE_ALL_NULL:
        return true;
    default:
        return is_word(bits) && encoding->inner_bits <= bits;
    }
}

static ldx_status parse_compression(ldx_context *ctx, ldx_bytes bytes, ldx_compression *method) {
    ldx_proto_message compression;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &compression));
    uint64_t scheme = compression.integers[1];
    if (scheme != 1 && scheme != 2)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "lakedex cannot read Lance's compression scheme %" PRIu64, scheme);
    *method = scheme == 1 ? LDX_COMPRESSION_LZ4 : LDX_COMPRESSION_ZSTD;
    return LDX_OK;
}

ldx_status ldx_lance_encoding_parse(ldx_context *ctx, ldx_bytes message,
                                    ldx_lance_encoding *encoding) {
    *encoding = (ldx_lance_encoding){.shape.items = 1};
    for (bool is_outermost = true; message.size > 0 || !is_outermost; is_outermost = false) {
        uint32_t number;
        ldx_proto_message body;
        LDX_TRY(ldx_proto_parse_case(ctx, message, &number, &body));
        if (number == GENERAL && is_outermost) {
            LDX_TRY(parse_compression(ctx, body.bytes[1], &encoding->compression));
            message = body.bytes[3];
        } else if (number == FSST && encoding->symbols.size == 0) {
            encoding->symbols = body.bytes[1];
            message = body.bytes[2];
        } else if (number == FIXED_SIZE_LIST) {
            LDX_TRY(ldx_lance_shape_add(ctx, &encoding->shape, body.integers[1]));
            encoding->has_validity[encoding->shape.depth - 1] = body.integers[3] != 0;
            message = body.bytes[2];
        } else {
            LDX_TRY(parse_scheme(ctx, message, number, &body, encoding));
            return has_sound_widths(encoding) ? LDX_OK : ldx_lance_fail_page(ctx, "value widths");
        }
    }
    return LDX_OK;
}

void ldx_lance_scratch_release(ldx_lance_scratch *scratch) {
    ldx_compressor_release(&scratch->compressor);
    ldx_buffer_release(&scratch->inflated);
    ldx_buffer_release(&scratch->decoded);
}

ldx_status ldx_lance_inflate(ldx_context *ctx, const ldx_lance_encoding *encoding,
                             ldx_lance_scratch *scratch, ldx_bytes *bytes) {
    ldx_compression method = encoding->compression;
    if (method == LDX_COMPRESSION_NONE || bytes->size == 0)
        return LDX_OK;
    ldx_cursor input = ldx_cursor_over(bytes->data, bytes->size);
    uint64_t size = ldx_cursor_le(&input, method == LDX_COMPRESSION_LZ4 ? 4 : 8);
    if (input.failed || !ldx_compression_can_hold(method, input.left, size))
        return ldx_lance_fail_page(ctx, "compressed size");
    LDX_TRY(ldx_check_long_values(ctx, size));
    LDX_TRY(ldx_buffer_resize(ctx, &scratch->inflated, size));
    *bytes = ldx_buffer_bytes(&scratch->inflated);
    return size == 0
               ? LDX_OK
               : ldx_decompress(ctx, &scratch->compressor, method,
                                (ldx_bytes){input.at, input.left}, scratch->inflated.data, size);
}

/* A block of 1,024 values is 1024 / bits interleaved streams, and the r-th value of each lies at
 * the same bit of its stream, so the inner loop runs over whole rows of words. */
#define DEFINE_UNPACK(name, word)                                                                  \
    static void name(const uint8_t *packed, unsigned width, void *into) {                          \
        enum { BITS = sizeof(word) * 8, LANES = PACKED_VALUES / BITS };                            \
        static const uint8_t order[] = {0, 4, 2, 6, 1, 5, 3, 7};                                   \
        word mask = width == BITS ? (word)-1 : (word)(((uint64_t)1 << width) - 1);                 \
        for (unsigned row = 0; row < BITS; row++) {                                                \
            unsigned at = row * width / BITS, shift = row * width % BITS;                          \
            word low[LANES], high[LANES];                                                          \
            bool spills = shift + width > BITS;                                                    \
            memcpy(low, packed + at * sizeof low, sizeof low);                                     \
            memcpy(high, packed + (at + spills) * sizeof high, sizeof high);                       \
            unsigned back = (BITS - shift) % BITS;                                                 \
            word high_mask = spills ? mask : 0;                                                    \
            for (unsigned lane = 0; lane < LANES; lane++)                                          \
                low[lane] = (word)(((low[lane] >> shift) & mask) |                                 \
                                   ((word)((uint64_t)high[lane] << back) & high_mask));            \
            size_t place = (size_t)order[row / 8] * 16 + (size_t)row % 8 * 128;                    \
            memcpy((uint8_t *)into + place * sizeof(word), low, sizeof low);                       \
        }                                                                                          \
    }

DEFINE_UNPACK(unpack_8, uint8_t)
DEFINE_UNPACK(unpack_16, uint16_t)
DEFINE_UNPACK(unpack_32, uint32_t)
DEFINE_UNPACK(unpack_64, uint64_t)

static void unpack_block(const uint8_t *packed, size_t word_size, unsigned width, uint8_t *into) {
    if (width == 0)
        memset(into, 0, PACKED_VALUES * word_size);
    else
        (word_size == 1   ? unpack_8
         : word_size == 2 ? unpack_16
         : word_size == 4 ? unpack_32
                          : unpack_64)(packed, width, into);
}

static ldx_status unpack(ldx_context *ctx, const ldx_lance_encoding *encoding, ldx_bytes bytes,
                         size_t count, ldx_buffer *out) {
    size_t word_size = encoding->bits / 8;
    bool is_inline = encoding->scheme == LDX_LANCE_INLINE_BITPACKED;
    ldx_cursor input = ldx_cursor_over(bytes.data, bytes.size);
    out->size = 0;
    for (size_t done = 0; done < count; done += PACKED_VALUES) {
        size_t left = count - done;
        if (!is_inline && left < PACKED_VALUES && input.left == left * word_size)
            return ldx_buffer_append(ctx, out, input.at, input.left);
        uint64_t width = is_inline ? ldx_cursor_le(&input, word_size) : encoding->inner_bits;
        const uint8_t *packed = ldx_cursor_take(&input, width * (PACKED_VALUES / 8));
        if (input.failed || width > encoding->bits || (width == 0 && done > UINT16_MAX))
            return ldx_lance_fail_page(ctx, "bit-packed values");
        uint8_t *values = ldx_buffer_extend(ctx, out, PACKED_VALUES * word_size);
        if (!values)
            return LDX_NO_MEMORY;
        unpack_block(packed, word_size, (unsigned)width, values);
    }
    return LDX_OK;
}

static ldx_status expand_runs(ldx_context *ctx, const ldx_lance_encoding *encoding,
                              const ldx_bytes buffers[2], size_t count, ldx_buffer *out) {
    size_t width = encoding->bits / 8;
    ldx_cursor values = ldx_cursor_over(buffers[0].data, buffers[0].size);
    ldx_cursor lengths = ldx_cursor_over(buffers[1].data, buffers[1].size);
    out->size = 0;
    while (count > 0) {
        const uint8_t *value = ldx_cursor_take(&values, width);
        uint64_t length = ldx_cursor_le(&lengths, encoding->inner_bits / 8);
        if (values.failed || length == 0)
            return ldx_lance_fail_page(ctx, "runs");
        length = LDX_MIN(length, count);
        size_t size = length * width;
        uint8_t *run = ldx_buffer_extend(ctx, out, size);
        if (!run)
            return LDX_NO_MEMORY;
        memcpy(run, value, width);
        for (size_t filled = width; filled < size; filled *= 2)
            memcpy(run + filled, run, LDX_MIN(filled, size - filled));
        count -= length;
    }
    return LDX_OK;
}

static ldx_status join_streams(ldx_context *ctx, const uint8_t *streams, size_t width, size_t count,
                               ldx_buffer *out) {
    LDX_TRY(ldx_buffer_resize(ctx, out, count * width));
    for (size_t byte = 0; byte < width; byte++)
        for (size_t i = 0; i < count; i++)
            out->data[i * width + byte] = streams[byte * count + i];
    return LDX_OK;
}

/* `buffers` are the scheme's own: two for runs, else one. */
static ldx_status decode_items(ldx_context *ctx, const ldx_lance_encoding *encoding,
                               const ldx_bytes *buffers, size_t count, ldx_buffer *out,
                               ldx_lance_block *block) {
    ldx_lance_scheme scheme = encoding->scheme;
    block->width = ldx_divide_up(encoding->bits, 8);
    if ((scheme == LDX_LANCE_FLAT || scheme == LDX_LANCE_BYTE_STREAMS) &&
        buffers[0].size < ldx_divide_up(count * encoding->bits, 8))
        return ldx_lance_fail_page(ctx, "size of values");
    if (scheme == LDX_LANCE_ALL_NULL || (scheme == LDX_LANCE_FLAT && encoding->bits > 1)) {
        block->data = buffers[0].data;
        return LDX_OK;
    }
    if (scheme == LDX_LANCE_FLAT) {
        LDX_TRY(ldx_buffer_resize(ctx, out, count));
        ldx_lance_expand_bits((ldx_lance_bitmap){buffers[0].data}, count, out->data);
    } else if (scheme == LDX_LANCE_BYTE_STREAMS) {
        LDX_TRY(join_streams(ctx, buffers[0].data, block->width, count, out));
    } else if (scheme == LDX_LANCE_RUNS) {
        LDX_TRY(expand_runs(ctx, encoding, buffers, count, out));
    } else {
        LDX_TRY(unpack(ctx, encoding, buffers[0], count, out));
    }
    block->data = out->data;
    return LDX_OK;
}

static ldx_status decode_offsets(ldx_context *ctx, ldx_cursor offsets, size_t width, ldx_bytes data,
                                 ldx_buffer *out, ldx_lance_block *block) {
    if (offsets.left / width <= block->count)
        return ldx_lance_fail_page(ctx, "offsets");
    LDX_TRY(ldx_buffer_resize(ctx, out, (block->count + 1) * sizeof(uint64_t)));
    uint64_t *wide = LDX_BUFFER_ITEMS(out, uint64_t);
    for (size_t i = 0; i <= block->count; i++) {
        wide[i] = width == 4 ? ldx_cursor_le(&offsets, 4) : ldx_cursor_le(&offsets, 8);
        if (wide[i] > data.size || (i > 0 && wide[i] < wide[i - 1]))
            return ldx_lance_fail_page(ctx, "offsets");
    }
    block->offsets = wide;
    block->data = data.data;
    return LDX_OK;
}

static ldx_status start_block(ldx_context *ctx, const ldx_lance_encoding *encoding, size_t count,
                              ldx_lance_block *block) {
    *block = (ldx_lance_block){count, encoding->shape, .symbols = encoding->symbols};
    if (encoding->scheme == LDX_LANCE_ABSENT || count > MAX_BLOCK_VALUES / encoding->shape.items)
        return ldx_lance_fail_page(ctx, "count of values");
    return LDX_OK;
}

ldx_status ldx_lance_decode_chunk(ldx_context *ctx, const ldx_lance_encoding *encoding,
                                  ldx_bytes *buffers, size_t buffer_count, size_t count,
                                  ldx_lance_scratch *scratch, ldx_lance_block *block) {
    LDX_TRY(start_block(ctx, encoding, count, block));
    size_t needed = encoding->scheme == LDX_LANCE_RUNS ? 2 : 1;
    for (size_t level = 0; level < encoding->shape.depth; level++)
        needed += encoding->has_validity[level];
    if (buffer_count != needed)
        return ldx_lance_fail_page(ctx, "count of buffers");
    LDX_TRY(ldx_lance_inflate(ctx, encoding, scratch, &buffers[0]));
    if (encoding->scheme == LDX_LANCE_VARIABLE)
        return decode_offsets(ctx, ldx_cursor_over(buffers[0].data, buffers[0].size),
                              encoding->bits / 8, buffers[0], &scratch->decoded, block);
    for (size_t level = 0; level < encoding->shape.depth; level++) {
        count *= encoding->shape.lengths[level];
        if (!encoding->has_validity[level])
            continue;
        if (buffers->size < ldx_divide_up(count, 8))
            return ldx_lance_fail_page(ctx, "validity");
        block->validity[level + 1].bits = (buffers++)->data;
    }
    return decode_items(ctx, encoding, buffers, count, &scratch->decoded, block);
}

ldx_status ldx_lance_decode_whole(ldx_context *ctx, const ldx_lance_encoding *encoding,
                                  ldx_bytes bytes, size_t count, ldx_lance_scratch *scratch,
                                  ldx_lance_block *block) {
    LDX_TRY(start_block(ctx, encoding, count, block));
    for (size_t level = 0; level < encoding->shape.depth; level++)
        if (encoding->has_validity[level])
            return refuse(ctx, FIXED_SIZE_LIST);
    LDX_TRY(ldx_lance_inflate(ctx, encoding, scratch, &bytes));
    ldx_cursor input = ldx_cursor_over(bytes.data, bytes.size);
    ldx_bytes buffers[2] = {bytes};
    if (encoding->scheme == LDX_LANCE_VARIABLE) {
        /* The width of an offset and the start of the data come first, each as wide as an offset.
         */
        size_t width = encoding->bits / 8;
        ldx_cursor data = input;
        ldx_cursor_take(&input, width);
        ldx_cursor_take(&data, ldx_cursor_le(&input, width));
        return decode_offsets(ctx, input, width, (ldx_bytes){data.at, data.left}, &scratch->decoded,
                              block);
    }
    if (encoding->scheme == LDX_LANCE_RUNS) {
        ldx_cursor values = ldx_cursor_slice(&input, ldx_cursor_le(&input, 8));
        buffers[0] = (ldx_bytes){values.at, values.left};
        buffers[1] = (ldx_bytes){input.at, input.left};
    }
    return decode_items(ctx, encoding, buffers, count * encoding->shape.items, &scratch->decoded,
                        block);
}
