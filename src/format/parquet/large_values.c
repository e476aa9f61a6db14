/* Plain values and the bytes of the delta encodings ask for more input as they go. The decoders of
 * dictionary indices and of integers point into their input, so it is brought between their runs.
 * Lengths, which lead a page and are small beside it, are copied. Split streams each get a
 * decompressor of their own. */
#include "format/parquet/large_values.h"

#include "base/memory.h"
#include "base/runtime.h"

enum {
    LONGEST_VARINT = 10,
    MOST_SPLIT_STREAMS = 16,
    SPLIT_STREAM_BYTES = 4 << 20, /* input, output and the codec's window */
    SPLIT_BATCH = 4096,
};

/* Reading split streams side by side decompresses the page more than twice over, so it is done only
 * where the page would crowd the budget. */
static bool splits(const ldx_context *ctx, const ldx_parquet_pages *pages, size_t width,
                   const ldx_parquet_page *page) {
    size_t whole = page->body.size + page->full_size;
    return width > 0 && width <= MOST_SPLIT_STREAMS && whole > width * SPLIT_STREAM_BYTES &&
           whole > ldx_working_budget(ctx) / 4 / ldx_thread_count(ctx) &&
           ldx_parquet_page_streams(pages, page);
}

bool ldx_parquet_reads_in_pieces(const ldx_context *ctx, const ldx_parquet_pages *pages,
                                 const ldx_parquet_leaf *leaf, const ldx_parquet_page *page) {
    if (leaf->physical == LDX_PARQUET_BOOLEAN)
        return false;
    return page->encoding != LDX_PARQUET_BYTE_STREAM_SPLIT || splits(ctx, pages, leaf->width, page);
}

/* ---- Runs ---- */

/* Each of these brings the input of the next values, and says how many they are. */

static ldx_status prepare_indices(ldx_context *ctx, ldx_parquet_values *values, size_t *count) {
    enum { GROUP = 8 };
    ldx_rle *indices = &values->indices;
    *count = indices->repeats + indices->packed_left;
    while (*count == 0 && !indices->input.failed) {
        LDX_TRY(ldx_parquet_page_extend(ctx, values->pages, LONGEST_VARINT, &indices->input));
        ldx_cursor ahead = indices->input;
        uint64_t header = ldx_cursor_varint(&ahead) & UINT32_MAX, length = header >> 1;
        size_t size = indices->input.left - ahead.left +
                      (header & 1 ? length * indices->width : ldx_divide_up(indices->width, 8));
        LDX_TRY(ldx_parquet_page_extend(ctx, values->pages, size, &indices->input));
        *count = header & 1 ? length * GROUP : length;
        if (ahead.failed)
            return ldx_parquet_damaged_values(ctx);
        if (*count == 0) /* the decoder would go on to a run that is not there yet */
            ldx_cursor_take(&indices->input, size);
    }
    return LDX_OK;
}

static ldx_status prepare_deltas(ldx_context *ctx, ldx_parquet_values *values, size_t *count) {
    ldx_parquet_deltas *deltas = &values->numbers;
    *count = deltas->is_first + deltas->packed_left + deltas->widths.left * deltas->miniblock_size;
    if (*count > 0)
        return LDX_OK;
    *count = deltas->miniblocks * deltas->miniblock_size;
    size_t most = LONGEST_VARINT + deltas->miniblocks + *count * sizeof(uint64_t);
    return ldx_parquet_page_extend(ctx, values->pages, most, &deltas->input);
}

static ldx_status read_runs(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                            ldx_array *into) {
    for (size_t batch; count > 0; count -= batch) {
        LDX_TRY(values->dictionary ? prepare_indices(ctx, values, &batch)
                                   : prepare_deltas(ctx, values, &batch));
        batch = LDX_MIN(LDX_MAX(batch, 1), count);
        LDX_TRY(values->read_run(ctx, values, batch, into));
    }
    return LDX_OK;
}

/* ---- Lengths ---- */

/* Moves the lengths that lead `input` to the values' own copy. */
static ldx_status take_lengths(ldx_context *ctx, ldx_parquet_values *values,
                               ldx_parquet_pages *pages, bool has_prefixes, ldx_cursor *input) {
    ldx_cursor rest;
    do {
        LDX_TRY(ldx_parquet_page_extend(ctx, pages, 2 * input->left + 1, input));
        rest = ldx_parquet_pass_lengths(*input);
        if (has_prefixes)
            rest = ldx_parquet_pass_lengths(rest);
    } while ((rest.failed || rest.left == 0) && pages->undecoded > 0 && !input->failed);
    size_t size = rest.failed ? 0 : input->left - rest.left;
    values->lengths.size = 0;
    return ldx_buffer_append(ctx, &values->lengths, ldx_cursor_take(input, size), size);
}

/* ---- Split streams ---- */

static ldx_status pass_bytes(ldx_context *ctx, ldx_parquet_pages *pages, size_t size,
                             ldx_cursor *input) {
    for (size_t step; size > 0; size -= step) {
        LDX_TRY(ldx_parquet_page_extend(ctx, pages, 1, input));
        step = LDX_MIN(size, input->left);
        if (step == 0)
            return ldx_parquet_damaged_values(ctx);
        ldx_cursor_take(input, step);
    }
    return LDX_OK;
}

static ldx_status read_streams(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                               ldx_array *into) {
    size_t width = values->width;
    if (count > values->split_left)
        return ldx_parquet_damaged_values(ctx);
    values->split_left -= count;
    for (size_t batch; count > 0; count -= batch) {
        batch = LDX_MIN(count, SPLIT_BATCH);
        uint8_t *added = ldx_buffer_extend(ctx, &into->values, batch * width);
        if (!added)
            return LDX_NO_MEMORY;
        into->length += batch;
        for (size_t byte = 0; byte < width; byte++) {
            ldx_parquet_pages *pages = byte > 0 ? &values->streams[byte - 1].pages : values->pages;
            ldx_cursor *input = byte > 0 ? &values->streams[byte - 1].input : &values->input;
            LDX_TRY(ldx_parquet_page_extend(ctx, pages, batch, input));
            const uint8_t *stored = ldx_cursor_take(input, batch);
            if (!stored)
                return ldx_parquet_damaged_values(ctx);
            for (size_t i = 0; i < batch; i++)
                added[i * width + byte] = stored[i];
        }
    }
    return LDX_OK;
}

static ldx_status start_streams(ldx_context *ctx, ldx_parquet_values *values) {
    const ldx_parquet_pages *first = values->pages;
    size_t size = values->input.left + first->undecoded, start = first->large.full_size - size;
    values->split_left = size / values->width;
    values->read = read_streams;
    values->streams = ldx_alloc_zeroed(ctx, values->width - 1, sizeof *values->streams);
    if (!values->streams)
        return LDX_NO_MEMORY;
    for (size_t byte = 1; byte < values->width; byte++) {
        ldx_parquet_split_stream *stream = &values->streams[byte - 1];
        stream->pages = (ldx_parquet_pages){
            .source = first->source, .compressor = first->compressor, .chunk = first->chunk};
        ldx_cursor levels;
        LDX_TRY(ldx_parquet_page_begin(ctx, &stream->pages, &first->large, false, &levels,
                                       &stream->input));
        LDX_TRY(pass_bytes(ctx, &stream->pages, start + byte * values->split_left, &stream->input));
    }
    return LDX_OK;
}

ldx_status ldx_parquet_values_start_in(ldx_context *ctx, ldx_parquet_values *values,
                                       ldx_parquet_pages *pages, const ldx_parquet_leaf *leaf,
                                       uint32_t encoding, ldx_cursor input,
                                       const ldx_parquet_dictionary *dictionary) {
    enum { LONGEST_HEADER = 4 * LONGEST_VARINT };
    LDX_TRY(ldx_parquet_page_extend(ctx, pages, LONGEST_HEADER, &input));
    bool has_prefixes = encoding == LDX_PARQUET_DELTA_BYTE_ARRAY;
    bool copies_lengths =
        pages->undecoded > 0 && (has_prefixes || encoding == LDX_PARQUET_DELTA_LENGTH_BYTE_ARRAY);
    if (copies_lengths)
        LDX_TRY(take_lengths(ctx, values, pages, has_prefixes, &input));
    ldx_cursor head =
        copies_lengths ? ldx_cursor_over(values->lengths.data, values->lengths.size) : input;
    LDX_TRY(ldx_parquet_values_start(ctx, values, leaf, encoding, head, dictionary));
    values->pages = pages;
    if (copies_lengths)
        values->input = input;
    if (pages->undecoded == 0)
        return LDX_OK;
    if (values->dictionary || encoding == LDX_PARQUET_DELTA_BINARY_PACKED) {
        values->read_run = values->read;
        values->read = read_runs;
    }
    return encoding == LDX_PARQUET_BYTE_STREAM_SPLIT ? start_streams(ctx, values) : LDX_OK;
}
