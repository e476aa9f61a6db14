/* Follows Parquet's Encodings.md. */
#include "format/parquet/values.h"

#include "base/memory.h"
#include "format/parquet/dictionary.h"

enum { BATCH = 512, SKIPPED_BYTES = 256 << 10, MAX_DELTA_BLOCK = 1 << 20 };

static void start_deltas(ldx_parquet_deltas *deltas, ldx_cursor input) {
    uint64_t block_size = ldx_cursor_varint(&input);
    *deltas = (ldx_parquet_deltas){.is_first = true, .miniblocks = ldx_cursor_varint(&input)};
    deltas->left = ldx_cursor_varint(&input);
    deltas->last = (uint64_t)ldx_cursor_zigzag(&input);
    deltas->miniblock_size = deltas->miniblocks ? block_size / deltas->miniblocks : 0;
    deltas->input = input;
    if (block_size > MAX_DELTA_BLOCK || deltas->miniblock_size == 0 || deltas->miniblock_size % 8)
        deltas->input.failed = true;
}

static bool next_miniblock(ldx_parquet_deltas *deltas) {
    if (deltas->widths.left == 0) {
        deltas->least_delta = (uint64_t)ldx_cursor_zigzag(&deltas->input);
        deltas->widths = ldx_cursor_slice(&deltas->input, deltas->miniblocks);
    }
    deltas->width = (unsigned)ldx_cursor_le(&deltas->widths, 1);
    deltas->packed_left = LDX_MIN(deltas->miniblock_size, deltas->left);
    deltas->packed_at = 0;
    /* Some writers leave out the padding of the last miniblock. */
    size_t needed = ldx_divide_up(deltas->packed_left * deltas->width, 8);
    size_t padded = LDX_MIN(deltas->miniblock_size / 8 * deltas->width, deltas->input.left);
    deltas->packed = ldx_cursor_take(&deltas->input, LDX_MAX(needed, padded));
    return deltas->width <= 64 && !deltas->input.failed;
}

static inline bool next_delta(ldx_parquet_deltas *deltas, uint64_t *value) {
    if (deltas->left == 0 || deltas->input.failed)
        return false;
    if (!deltas->is_first) {
        if (deltas->packed_left == 0 && !next_miniblock(deltas))
            return false;
        uint64_t bits = ldx_load_bits(deltas->packed, deltas->packed_at);
        if (deltas->width > 56)
            bits |= ldx_load_bits(deltas->packed, deltas->packed_at + 32) << 32;
        deltas->last += deltas->least_delta +
                        (deltas->width < 64 ? bits & ((UINT64_C(1) << deltas->width) - 1) : bits);
        deltas->packed_at += deltas->width;
        deltas->packed_left--;
    }
    deltas->is_first = false;
    deltas->left--;
    *value = deltas->last;
    return true;
}

/* Starts `deltas`, and returns what comes after them. */
static ldx_cursor start_lengths(ldx_parquet_deltas *deltas, ldx_cursor input) {
    start_deltas(deltas, input);
    ldx_parquet_deltas ahead = *deltas;
    for (ahead.left -= ahead.left > 0; ahead.left > 0; ahead.left -= ahead.packed_left)
        if (!next_miniblock(&ahead))
            return (ldx_cursor){.failed = true};
    return ahead.input;
}

ldx_cursor ldx_parquet_pass_lengths(ldx_cursor input) {
    ldx_parquet_deltas lengths;
    return start_lengths(&lengths, input);
}

static uint8_t *extend_fixed(ldx_context *ctx, const ldx_parquet_values *values, size_t count,
                             ldx_array *into) {
    uint8_t *added = ldx_buffer_extend(ctx, &into->values, count * values->width);
    into->length += added ? count : 0;
    return added;
}

/* Room for the offset is reserved beforehand. */
static inline ldx_status append_bytes(ldx_context *ctx, ldx_array *into, const uint8_t *bytes,
                                      size_t size) {
    if (size > into->values.capacity - into->values.size) {
        LDX_TRY(ldx_array_check_room(ctx, into, size));
        LDX_TRY(ldx_buffer_reserve(ctx, &into->values, size));
    }
    if (size > 0)
        memcpy(into->values.data + into->values.size, bytes, size);
    into->values.size += size;
    LDX_BUFFER_ITEMS(&into->offsets, int64_t)[++into->length] = (int64_t)into->values.size;
    into->offsets.size += sizeof(int64_t);
    return LDX_OK;
}

static ldx_status reserve_offsets(ldx_context *ctx, ldx_array *into, size_t count) {
    return ldx_buffer_reserve(ctx, &into->offsets, count * sizeof(int64_t));
}

static inline ldx_status want_input(ldx_context *ctx, ldx_parquet_values *values, size_t size) {
    if (values->input.left < size && values->pages)
        LDX_TRY(ldx_parquet_page_extend(ctx, values->pages, size, &values->input));
    return values->input.left < size ? ldx_parquet_damaged_values(ctx) : LDX_OK;
}

/* Skips them if `into` is NULL. */
static ldx_status read_plain_fixed(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                                   ldx_array *into) {
    for (size_t batch; count > 0; count -= batch) {
        LDX_TRY(want_input(ctx, values, values->width));
        batch = LDX_MIN(count, values->input.left / values->width);
        const uint8_t *stored = ldx_cursor_take(&values->input, batch * values->width);
        if (into) {
            LDX_TRY(ldx_buffer_append(ctx, &into->values, stored, batch * values->width));
            into->length += batch;
        }
    }
    return LDX_OK;
}

ldx_status ldx_parquet_next_piece(ldx_context *ctx, ldx_parquet_values *values, size_t most,
                                  ldx_bytes *piece) {
    if (most > values->input.left + (values->pages ? values->pages->undecoded : 0))
        return ldx_parquet_damaged_values(ctx);
    LDX_TRY(want_input(ctx, values, most > 0));
    piece->size = LDX_MIN(most, values->input.left);
    piece->data = ldx_cursor_take(&values->input, piece->size);
    return LDX_OK;
}

/* A value that passes the end of the input goes to `into` in pieces, so that the page does not hold
 * it too. Skips it if `into` is NULL. */
static ldx_status take_pieces(ldx_context *ctx, ldx_parquet_values *values, size_t size,
                              ldx_buffer *into) {
    for (ldx_bytes piece = {0}; size > 0; size -= piece.size) {
        LDX_TRY(ldx_parquet_next_piece(ctx, values, size, &piece));
        if (into) {
            LDX_TRY(
                ldx_check_long_values(ctx, size < LDX_LONG_VALUE_BYTES ? 0 : into->size + size));
            LDX_TRY(ldx_buffer_append(ctx, into, piece.data, piece.size));
        }
    }
    return LDX_OK;
}

static inline ldx_status take_value(ldx_context *ctx, ldx_parquet_values *values, size_t size,
                                    ldx_array *into) {
    if (size <= values->input.left) {
        const uint8_t *bytes = ldx_cursor_take(&values->input, size);
        return into ? append_bytes(ctx, into, bytes, size) : LDX_OK;
    }
    LDX_TRY(take_pieces(ctx, values, size, into ? &into->values : NULL));
    return into ? append_bytes(ctx, into, NULL, 0) : LDX_OK;
}

ldx_status ldx_parquet_next_plain_size(ldx_context *ctx, ldx_parquet_values *values, size_t *size) {
    LDX_TRY(want_input(ctx, values, 4));
    *size = ldx_cursor_le(&values->input, 4);
    return LDX_OK;
}

/* Skips them if `into` is NULL. */
static ldx_status read_plain_bytes(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                                   ldx_array *into) {
    if (into)
        LDX_TRY(reserve_offsets(ctx, into, count));
    for (size_t i = 0, size = 0; i < count; i++) {
        LDX_TRY(ldx_parquet_next_plain_size(ctx, values, &size));
        LDX_TRY(take_value(ctx, values, size, into));
    }
    return LDX_OK;
}

static ldx_status read_indexed_fixed(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                                     ldx_array *into) {
    static const uint8_t booleans[] = {0, 1};
    const ldx_array *dictionary = values->dictionary ? &values->dictionary->entries : NULL;
    uint8_t *added = extend_fixed(ctx, values, count, into);
    if (!added)
        return LDX_NO_MEMORY;
    bool found =
        ldx_rle_look_up(&values->indices, count, dictionary ? dictionary->values.data : booleans,
                        dictionary ? dictionary->length : sizeof booleans, values->width, added);
    return found ? LDX_OK : ldx_parquet_damaged_values(ctx);
}

static ldx_status read_indexed_bytes(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                                     ldx_array *into) {
    const ldx_array *dictionary = &values->dictionary->entries;
    const int64_t *offsets = ldx_array_offsets(dictionary);
    uint32_t indices[BATCH];
    for (size_t batch; count > 0; count -= batch) {
        batch = LDX_MIN(count, BATCH);
        if (!ldx_rle_read(&values->indices, batch, indices))
            return ldx_parquet_damaged_values(ctx);
        LDX_TRY(reserve_offsets(ctx, into, batch));
        for (size_t i = 0; i < batch; i++) {
            if (indices[i] >= dictionary->length)
                return ldx_parquet_damaged_values(ctx);
            const int64_t *bounds = offsets + indices[i];
            size_t size = (size_t)(bounds[1] - bounds[0]);
            LDX_TRY(
                append_bytes(ctx, into, size ? dictionary->values.data + bounds[0] : NULL, size));
        }
    }
    return LDX_OK;
}

static ldx_status read_deltas(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                              ldx_array *into) {
    uint8_t *added = extend_fixed(ctx, values, count, into);
    if (!added)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        uint64_t value;
        if (!next_delta(&values->numbers, &value))
            return ldx_parquet_damaged_values(ctx);
        if (values->width == 8)
            memcpy(added + i * 8, &value, 8);
        else
            memcpy(added + i * 4, &value, 4);
    }
    return LDX_OK;
}

/* Skips them if `into` is NULL. */
static ldx_status read_sized_bytes(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                                   ldx_array *into) {
    if (into)
        LDX_TRY(reserve_offsets(ctx, into, count));
    for (size_t i = 0; i < count; i++) {
        uint64_t size;
        if (!next_delta(&values->numbers, &size))
            return ldx_parquet_damaged_values(ctx);
        LDX_TRY(take_value(ctx, values, (uint32_t)size, into));
    }
    return LDX_OK;
}

/* Of a long value, `previous` gets only what the next one shares. */
static size_t suffix_to_keep(const ldx_parquet_values *values, size_t size) {
    if (size < LDX_LONG_VALUE_BYTES || values->width > 0)
        return size;
    ldx_parquet_deltas ahead = values->prefixes;
    uint64_t shared = 0;
    size_t kept = next_delta(&ahead, &shared) ? (uint32_t)shared : 0;
    return LDX_MIN(size, kept - LDX_MIN(kept, values->previous.size));
}

/* Skips them if `into` is NULL. */
static ldx_status read_prefixed_bytes(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                                      ldx_array *into) {
    ldx_buffer *value = &values->previous;
    if (into)
        LDX_TRY(reserve_offsets(ctx, into, count));
    for (size_t i = 0; i < count; i++) {
        uint64_t prefix, suffix;
        if (!next_delta(&values->numbers, &suffix) || !next_delta(&values->prefixes, &prefix) ||
            (uint32_t)prefix > value->size)
            return ldx_parquet_damaged_values(ctx);
        value->size = (uint32_t)prefix;
        size_t kept = suffix_to_keep(values, (uint32_t)suffix);
        LDX_TRY(take_pieces(ctx, values, kept, value));
        if (values->width > 0 && value->size != values->width)
            return ldx_parquet_damaged_values(ctx);
        if (into) {
            LDX_TRY(ldx_array_check_room(ctx, into, value->size));
            LDX_TRY(ldx_buffer_append(ctx, &into->values, value->data, value->size));
        }
        if (values->width == 0)
            LDX_TRY(take_value(ctx, values, (uint32_t)suffix - kept, into));
        else if (into)
            into->length++;
    }
    return LDX_OK;
}

/* With a constant width and count, the compiler turns this into vector shuffles. */
static inline void join_streams(const uint8_t *restrict streams, size_t stride, size_t width,
                                size_t count, uint8_t *restrict into) {
    for (size_t i = 0; i < count; i++)
#pragma GCC unroll 4
        for (size_t byte = 0; byte < width; byte++)
            into[i * width + byte] = streams[byte * stride + i];
}

static ldx_status read_split(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                             ldx_array *into) {
    size_t width = values->width, stride = values->input.left / width, done = 0;
    if (count > stride - values->split_at)
        return ldx_parquet_damaged_values(ctx);
    uint8_t *added = extend_fixed(ctx, values, count, into);
    if (!added)
        return LDX_NO_MEMORY;
    const uint8_t *streams = values->input.at + values->split_at;
    for (; width == sizeof(float) && count - done >= BATCH; done += BATCH)
        join_streams(streams + done, stride, sizeof(float), BATCH, added + done * width);
    join_streams(streams + done, stride, width, count - done, added + done * width);
    values->split_at += count;
    return LDX_OK;
}

/* Leaves `read` null if the encoding is unknown or not one for this physical type. */
static void choose_reader(ldx_parquet_values *values, ldx_parquet_physical physical,
                          uint32_t encoding) {
    ldx_cursor *input = &values->input;
    bool is_fixed = values->width > 0;
    if (ldx_parquet_uses_dictionary(encoding)) {
        unsigned width = (unsigned)ldx_cursor_le(input, 1);
        values->indices = width <= 32 ? ldx_rle_over(*input, width) : (ldx_rle){0};
        values->read = values->dictionary->spill ? ldx_parquet_read_spilled
                       : is_fixed                ? read_indexed_fixed
                                                 : read_indexed_bytes;
    } else if (physical == LDX_PARQUET_BOOLEAN && encoding == LDX_PARQUET_PLAIN) {
        values->indices = ldx_rle_over_packed(*input, 1);
        values->read = read_indexed_fixed;
    } else if (physical == LDX_PARQUET_BOOLEAN && encoding == LDX_PARQUET_RLE) {
        values->indices = ldx_rle_over(ldx_cursor_slice(input, ldx_cursor_le(input, 4)), 1);
        values->read = read_indexed_fixed;
    } else if (encoding == LDX_PARQUET_PLAIN) {
        values->read = is_fixed ? read_plain_fixed : read_plain_bytes;
    } else if (encoding == LDX_PARQUET_DELTA_BINARY_PACKED &&
               (physical == LDX_PARQUET_INT32 || physical == LDX_PARQUET_INT64)) {
        start_deltas(&values->numbers, *input);
        values->read = read_deltas;
    } else if (encoding == LDX_PARQUET_DELTA_LENGTH_BYTE_ARRAY && !is_fixed) {
        *input = start_lengths(&values->numbers, *input);
        values->read = read_sized_bytes;
    } else if (encoding == LDX_PARQUET_DELTA_BYTE_ARRAY && physical >= LDX_PARQUET_BYTE_ARRAY) {
        *input = start_lengths(&values->numbers, start_lengths(&values->prefixes, *input));
        values->read = read_prefixed_bytes;
    } else if (encoding == LDX_PARQUET_BYTE_STREAM_SPLIT && is_fixed &&
               physical != LDX_PARQUET_BOOLEAN) {
        values->read = read_split;
    }
}

static void release_streams(ldx_parquet_values *values) {
    for (size_t byte = 1; values->streams && byte < values->width; byte++)
        ldx_parquet_pages_release(&values->streams[byte - 1].pages);
    ldx_free(values->streams);
    values->streams = NULL;
}

ldx_status ldx_parquet_values_start(ldx_context *ctx, ldx_parquet_values *values,
                                    const ldx_parquet_leaf *leaf, uint32_t encoding,
                                    ldx_cursor input, const ldx_parquet_dictionary *dictionary) {
    release_streams(values);
    *values = (ldx_parquet_values){.width = leaf->width,
                                   .input = input,
                                   .previous = values->previous,
                                   .lengths = values->lengths,
                                   .dictionary =
                                       ldx_parquet_uses_dictionary(encoding) ? dictionary : NULL};
    values->previous.size = 0;
    choose_reader(values, leaf->physical, encoding);
    if (!values->read)
        return ldx_fail(
            ctx, LDX_UNSUPPORTED,
            "Parquet encoding %" PRIu32
            " is not supported for this type; rewrite the file with a standard encoding",
            encoding);
    return LDX_OK;
}

ldx_status ldx_parquet_values_skip(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                                   ldx_array *scratch) {
    if (values->read == read_plain_fixed || values->read == read_plain_bytes ||
        values->read == read_sized_bytes || values->read == read_prefixed_bytes)
        return values->read(ctx, values, count, NULL);
    if (values->read == read_indexed_fixed || values->read == read_indexed_bytes ||
        values->read == ldx_parquet_read_spilled)
        return ldx_rle_skip(&values->indices, count) ? LDX_OK : ldx_parquet_damaged_values(ctx);
    for (size_t batch, most = 1; count > 0; count -= batch) {
        batch = LDX_MIN(count, most);
        ldx_array_clear(scratch);
        LDX_TRY(values->read(ctx, values, batch, scratch));
        most = LDX_MIN(SKIPPED_BYTES * batch / (scratch->values.size + 1) + 1,
                       LDX_MIN(4 * batch, BATCH));
    }
    return LDX_OK;
}

void ldx_parquet_values_release(ldx_parquet_values *values) {
    release_streams(values);
    ldx_buffer_release(&values->lengths);
    ldx_buffer_release(&values->previous);
}

ldx_status ldx_parquet_stored_init(ldx_context *ctx, ldx_array *array) {
    static const ldx_type bytes = {LDX_TYPE_BINARY};
    return ldx_array_init(ctx, array, &bytes);
}
