/* Mini-block pages, whose small values are compressed in chunks that are decoded one at a time,
 * and constant pages, which are read as a single chunk. */
#include "base/memory.h"
#include "format/lance/encoding.h"
#include "format/lance/page.h"

enum { CHUNK_TABLE_BUFFER, CHUNKS_BUFFER, DICTIONARY_BUFFER };
enum { REPETITION, DEFINITION, LEVEL_KINDS };
enum { MAX_CHUNK_BUFFERS = LDX_LANCE_MAX_FIXED_LISTS + 2, CHUNK_ALIGNMENT = 8 };
/* The most that is loaded at once, unless one chunk is larger. */
enum { WINDOW_BYTES = 1 << 20 };

#define NO_CHUNK SIZE_MAX

/* Where a chunk starts. One more follows the last. */
typedef struct chunk_start {
    uint64_t offset;
    uint64_t value;
    uint64_t row; /* the first that begins in the chunk or after it */
} chunk_start;

typedef struct chunked_decoder {
    ldx_lance_decoder base;
    ldx_reader *reader;
    const ldx_lance_page *page;
    ldx_lance_layers layers;
    ldx_lance_encoding level_encodings[LEVEL_KINDS], value_encoding;
    size_t buffer_count, size_width;
    ldx_buffer starts; /* of chunk_start */
    size_t chunk_count;

    bool has_dictionary;
    ldx_buffer dictionary_bytes;
    ldx_lance_scratch dictionary_scratch;
    ldx_lance_block dictionary;
    uint64_t constant_offsets[2];

    ldx_buffer window;
    uint64_t window_offset;

    /* The chunk that is decoded, and how far into it the last read went. */
    size_t chunk;
    ldx_buffer levels[LEVEL_KINDS];
    ldx_lance_scratch scratch;
    ldx_lance_block values;
    ldx_lance_entries entries;
    size_t entry, slot;
    uint64_t row; /* the next to begin */
} chunked_decoder;

static const chunk_start *start_of(const chunked_decoder *decoder, size_t chunk) {
    return LDX_BUFFER_ITEMS(&decoder->starts, const chunk_start) + chunk;
}

/* The chunk in which a row begins. */
static size_t chunk_of(const chunked_decoder *decoder, uint64_t row) {
    size_t low = 0, high = decoder->chunk_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(start_of(decoder, middle)->row <= row ? &low : &high) = middle;
    }
    return low;
}

/* Loads the chunks up to `last` along with this one, as far as the window allows. */
static ldx_status load_chunk(ldx_context *ctx, chunked_decoder *decoder, size_t chunk, size_t last,
                             ldx_cursor *bytes) {
    uint64_t offset = start_of(decoder, chunk)->offset, end = start_of(decoder, chunk + 1)->offset;
    if (offset < decoder->window_offset || end > decoder->window_offset + decoder->window.size) {
        uint64_t wanted = start_of(decoder, last + 1)->offset;
        uint64_t window_end = LDX_MAX(end, LDX_MIN(wanted, offset + WINDOW_BYTES));
        decoder->window_offset = UINT64_MAX;
        LDX_TRY(ldx_lance_load_part(ctx, decoder->reader, decoder->page, CHUNKS_BUFFER, offset,
                                    window_end - offset, &decoder->window));
        decoder->window_offset = offset;
    }
    *bytes =
        ldx_cursor_over(decoder->window.data + (offset - decoder->window_offset), end - offset);
    return LDX_OK;
}

static ldx_status decode_levels(ldx_context *ctx, chunked_decoder *decoder, size_t kind,
                                ldx_bytes bytes, size_t count) {
    ldx_lance_block block;
    LDX_TRY(ldx_lance_decode_whole(ctx, &decoder->level_encodings[kind], bytes, count,
                                   &decoder->scratch, &block));
    if (block.width != sizeof(uint16_t) || block.shape.depth > 0 || count == 0 ||
        count != decoder->entries.count)
        return ldx_lance_fail_page(ctx, "levels");
    ldx_buffer *levels = &decoder->levels[kind];
    levels->size = 0;
    LDX_TRY(ldx_buffer_append(ctx, levels, block.data, count * sizeof(uint16_t)));
    *(kind == REPETITION ? &decoder->entries.repetitions : &decoder->entries.definitions) =
        LDX_BUFFER_ITEMS(levels, uint16_t);
    return LDX_OK;
}

static ldx_status decode_chunk(ldx_context *ctx, chunked_decoder *decoder, ldx_cursor bytes,
                               size_t value_count) {
    ldx_cursor header = bytes;
    size_t level_count = ldx_cursor_le(&header, 2);
    ldx_bytes parts[LEVEL_KINDS + MAX_CHUNK_BUFFERS] = {0};
    size_t part_count = LEVEL_KINDS + decoder->buffer_count;
    for (size_t i = 0; i < part_count; i++)
        if (i >= LEVEL_KINDS || decoder->level_encodings[i].scheme != LDX_LANCE_ABSENT)
            parts[i].size = ldx_cursor_le(&header, i < LEVEL_KINDS ? 2 : decoder->size_width);
    ldx_cursor_take(&bytes, ldx_round_up(bytes.left - header.left, CHUNK_ALIGNMENT));
    for (size_t i = 0; i < part_count; i++)
        parts[i].data = ldx_cursor_take(&bytes, ldx_round_up(parts[i].size, CHUNK_ALIGNMENT));
    if (header.failed || bytes.failed)
        return ldx_lance_fail_page(ctx, "chunk sizes");

    bool has_lists = decoder->level_encodings[REPETITION].scheme != LDX_LANCE_ABSENT;
    decoder->entries = (ldx_lance_entries){.count = has_lists ? level_count : value_count,
                                           .values = &decoder->values};
    for (size_t kind = 0; kind < LEVEL_KINDS; kind++)
        if (decoder->level_encodings[kind].scheme != LDX_LANCE_ABSENT)
            LDX_TRY(decode_levels(ctx, decoder, kind, parts[kind], decoder->entries.count));
    LDX_TRY(ldx_lance_decode_chunk(ctx, &decoder->value_encoding, parts + LEVEL_KINDS,
                                   decoder->buffer_count, value_count, &decoder->scratch,
                                   &decoder->values));
    if (decoder->has_dictionary)
        decoder->values.dictionary = &decoder->dictionary;
    return LDX_OK;
}

/* Goes to the start of a chunk. */
static ldx_status enter_chunk(ldx_context *ctx, chunked_decoder *decoder, size_t chunk,
                              size_t last) {
    if (chunk != decoder->chunk) {
        decoder->chunk = NO_CHUNK;
        ldx_cursor bytes;
        LDX_TRY(load_chunk(ctx, decoder, chunk, last, &bytes));
        LDX_TRY(
            decode_chunk(ctx, decoder, bytes,
                         start_of(decoder, chunk + 1)->value - start_of(decoder, chunk)->value));
        decoder->chunk = chunk;
    }
    decoder->entry = decoder->slot = 0;
    decoder->row = start_of(decoder, chunk)->row;
    return LDX_OK;
}

/* Moves to the entry at which `row` begins, or to the end of the chunk, leaving the slot. */
static void advance(chunked_decoder *decoder, uint64_t row) {
    const ldx_lance_entries *entries = &decoder->entries;
    if (!entries->repetitions) {
        size_t step = LDX_MIN(row - decoder->row, entries->count - decoder->entry);
        decoder->entry += step;
        decoder->row += step;
        return;
    }
    uint16_t row_level = ldx_lance_row_level(&decoder->layers);
    size_t at = decoder->entry;
    for (; at < entries->count; at++) {
        if (entries->repetitions[at] < row_level)
            continue;
        if (decoder->row == row)
            break;
        decoder->row++;
    }
    decoder->entry = at;
}

static ldx_status seek(ldx_context *ctx, chunked_decoder *decoder, uint64_t row, size_t last) {
    size_t chunk = chunk_of(decoder, row);
    if (chunk != decoder->chunk || row < decoder->row)
        LDX_TRY(enter_chunk(ctx, decoder, chunk, last));
    size_t from = decoder->entry;
    advance(decoder, row);
    const ldx_lance_entries *entries = &decoder->entries;
    decoder->slot += decoder->entry - from;
    for (size_t at = from; entries->repetitions && entries->definitions && at < decoder->entry;
         at++)
        decoder->slot -= entries->definitions[at] > decoder->layers.max_visible;
    return decoder->entry < entries->count ? LDX_OK : ldx_lance_fail_page(ctx, "count of rows");
}

static ldx_status read_rows(ldx_context *ctx, ldx_lance_decoder *base, uint64_t first, size_t count,
                            const ldx_lance_path *path) {
    chunked_decoder *decoder = (chunked_decoder *)base;
    uint64_t end = first + count;
    size_t last = chunk_of(decoder, end - 1);
    LDX_TRY(seek(ctx, decoder, first, last));
    for (;;) {
        size_t from = decoder->entry;
        advance(decoder, end);
        LDX_TRY(ldx_lance_assemble(ctx, &decoder->layers, &decoder->entries, from, decoder->entry,
                                   &decoder->slot, path));
        /* A list may go on in the next chunk, which only that chunk tells. */
        bool may_go_on = decoder->entries.repetitions && decoder->entry == decoder->entries.count;
        if ((decoder->row == end && !may_go_on) || decoder->chunk + 1 == decoder->chunk_count)
            break;
        uint64_t row = decoder->row;
        LDX_TRY(enter_chunk(ctx, decoder, decoder->chunk + 1, last));
        if (decoder->row != row)
            return ldx_lance_fail_page(ctx, "repetition index");
    }
    return decoder->row == end ? LDX_OK : ldx_lance_fail_page(ctx, "count of rows");
}

static void close_decoder(ldx_lance_decoder *base) {
    chunked_decoder *decoder = (chunked_decoder *)base;
    ldx_buffer_release(&decoder->starts);
    ldx_buffer_release(&decoder->dictionary_bytes);
    ldx_lance_scratch_release(&decoder->dictionary_scratch);
    ldx_buffer_release(&decoder->window);
    for (size_t kind = 0; kind < LEVEL_KINDS; kind++)
        ldx_buffer_release(&decoder->levels[kind]);
    ldx_lance_scratch_release(&decoder->scratch);
    ldx_free(decoder);
}

static chunked_decoder *new_decoder(ldx_context *ctx, const ldx_lance_column *column,
                                    const ldx_lance_page *page) {
    chunked_decoder *decoder = LDX_NEW(ctx, chunked_decoder);
    if (decoder)
        *decoder = (chunked_decoder){{read_rows, close_decoder}, column->reader, page};
    return decoder;
}

/* A word holds a chunk's size and the logarithm of its count of values; the last has the rest. */
static ldx_status read_chunk_table(ldx_context *ctx, chunked_decoder *decoder, uint64_t values) {
    ldx_buffer *table = &decoder->scratch.decoded;
    LDX_TRY(ldx_lance_load_buffer(ctx, decoder->reader, decoder->page, CHUNK_TABLE_BUFFER, table));
    size_t count = decoder->chunk_count = table->size / decoder->size_width;
    LDX_TRY(ldx_buffer_resize(ctx, &decoder->starts, (count + 1) * sizeof(chunk_start)));
    chunk_start *starts = LDX_BUFFER_ITEMS(&decoder->starts, chunk_start);
    starts[0] = (chunk_start){0};
    ldx_cursor words = ldx_cursor_over(table->data, table->size);
    for (size_t i = 0; i < count; i++) {
        uint64_t word = ldx_cursor_le(&words, decoder->size_width);
        uint64_t value = i + 1 < count ? starts[i].value + (1u << (word & 15)) : values;
        starts[i + 1] =
            (chunk_start){starts[i].offset + ((word >> 4) + 1) * CHUNK_ALIGNMENT, value, value};
    }
    if (count == 0 || starts[count - 1].value > values)
        return ldx_lance_fail_page(ctx, "chunk table");
    return LDX_OK;
}

/* For each chunk: how many rows end in it, and whether one more is left unfinished. */
static ldx_status read_repetition_index(ldx_context *ctx, chunked_decoder *decoder,
                                        uint64_t depth) {
    ldx_buffer *index = &decoder->scratch.decoded;
    LDX_TRY(ldx_lance_load_buffer(ctx, decoder->reader, decoder->page,
                                  DICTIONARY_BUFFER + decoder->has_dictionary, index));
    if (depth == 0 || LDX_BUFFER_COUNT(index, uint64_t) / decoder->chunk_count <= depth)
        return ldx_lance_fail_page(ctx, "repetition index");
    const uint64_t *words = LDX_BUFFER_ITEMS(index, uint64_t);
    uint64_t ended = 0;
    for (size_t i = 0; i < decoder->chunk_count; i++, words += depth + 1) {
        ended += words[0];
        LDX_BUFFER_ITEMS(&decoder->starts, chunk_start)[i + 1].row = ended + (words[1] > 0);
    }
    return LDX_OK;
}

static ldx_status read_dictionary(ldx_context *ctx, chunked_decoder *decoder, ldx_bytes message,
                                  uint64_t count) {
    ldx_lance_encoding encoding;
    LDX_TRY(ldx_lance_encoding_parse(ctx, message, &encoding));
    LDX_TRY(ldx_lance_load_buffer(ctx, decoder->reader, decoder->page, DICTIONARY_BUFFER,
                                  &decoder->dictionary_bytes));
    return ldx_lance_decode_whole(ctx, &encoding, ldx_buffer_bytes(&decoder->dictionary_bytes),
                                  count, &decoder->dictionary_scratch, &decoder->dictionary);
}

ldx_status ldx_lance_open_mini_block_page(ldx_context *ctx, const ldx_lance_column *column,
                                          const ldx_lance_page *page,
                                          const ldx_proto_message *layout,
                                          ldx_lance_decoder **opened) {
    enum { LEVELS = 1, VALUES = 3, DICTIONARY, DICTIONARY_ITEMS, LAYERS, BUFFERS, INDEX_DEPTH };
    enum { ITEMS = 9, HAS_LARGE_CHUNK };
    chunked_decoder *decoder = new_decoder(ctx, column, page);
    if (!decoder)
        return LDX_NO_MEMORY;
    *opened = &decoder->base;
    decoder->chunk = NO_CHUNK;
    decoder->buffer_count = layout->integers[BUFFERS];
    decoder->size_width = layout->integers[HAS_LARGE_CHUNK] ? 4 : 2;
    decoder->has_dictionary = ldx_proto_has(layout, DICTIONARY);
    LDX_TRY(ldx_lance_layers_parse(ctx, layout, LAYERS, &decoder->layers));
    for (size_t kind = 0; kind < LEVEL_KINDS; kind++)
        LDX_TRY(ldx_lance_encoding_parse(ctx, layout->bytes[LEVELS + kind],
                                         &decoder->level_encodings[kind]));
    LDX_TRY(ldx_lance_encoding_parse(ctx, layout->bytes[VALUES], &decoder->value_encoding));
    bool has_lists = ldx_lance_row_level(&decoder->layers) > 0;
    if (decoder->buffer_count > MAX_CHUNK_BUFFERS ||
        has_lists != (decoder->level_encodings[REPETITION].scheme != LDX_LANCE_ABSENT))
        return ldx_lance_fail_page(ctx, "layout");
    LDX_TRY(read_chunk_table(ctx, decoder, layout->integers[ITEMS]));
    if (has_lists)
        LDX_TRY(read_repetition_index(ctx, decoder, layout->integers[INDEX_DEPTH]));
    return decoder->has_dictionary ? read_dictionary(ctx, decoder, layout->bytes[DICTIONARY],
                                                     layout->integers[DICTIONARY_ITEMS])
                                   : LDX_OK;
}

/* The Arrow buffers of an array of one value, after their count and their sizes. */
static ldx_status read_constant_value(ldx_context *ctx, chunked_decoder *decoder) {
    LDX_TRY(
        ldx_lance_load_buffer(ctx, decoder->reader, decoder->page, 0, &decoder->dictionary_bytes));
    ldx_cursor bytes =
        ldx_cursor_over(decoder->dictionary_bytes.data, decoder->dictionary_bytes.size);
    uint64_t buffer_count = ldx_cursor_le(&bytes, 4);
    uint64_t offsets_size = buffer_count == 2 ? ldx_cursor_le(&bytes, 4) : 0;
    uint64_t data_size = ldx_cursor_le(&bytes, 4);
    ldx_cursor offsets = ldx_cursor_slice(&bytes, offsets_size);
    decoder->dictionary.data = ldx_cursor_take(&bytes, data_size);
    if (buffer_count == 1)
        decoder->dictionary.width = data_size;
    else
        decoder->dictionary.offsets = decoder->constant_offsets;
    for (size_t i = 0; i < 2 && buffer_count != 1; i++)
        decoder->constant_offsets[i] = ldx_cursor_le(&offsets, offsets_size == 16 ? 8 : 4);
    if (bytes.failed || offsets.failed || decoder->constant_offsets[1] > data_size ||
        decoder->constant_offsets[0] > decoder->constant_offsets[1])
        return ldx_lance_fail_page(ctx, "constant");
    return LDX_OK;
}

static ldx_status read_constant_levels(ldx_context *ctx, chunked_decoder *decoder,
                                       const ldx_proto_message *layout, size_t kind) {
    enum { ENCODINGS = 7, COUNTS = 9 };
    ldx_lance_encoding *encoding = &decoder->level_encodings[kind];
    LDX_TRY(ldx_lance_encoding_parse(ctx, layout->bytes[ENCODINGS + kind], encoding));
    LDX_TRY(ldx_lance_load_buffer(ctx, decoder->reader, decoder->page,
                                  decoder->page->buffer_count - LEVEL_KINDS + kind,
                                  &decoder->window));
    if (decoder->window.size == 0)
        return LDX_OK;
    uint64_t count = layout->integers[COUNTS + kind];
    if (encoding->scheme == LDX_LANCE_ABSENT) {
        encoding->scheme = LDX_LANCE_FLAT;
        encoding->bits = 16;
        count = LDX_BUFFER_COUNT(&decoder->window, uint16_t);
    }
    if (kind == REPETITION)
        decoder->entries.count = count;
    return decode_levels(ctx, decoder, kind, ldx_buffer_bytes(&decoder->window), count);
}

ldx_status ldx_lance_open_constant_page(ldx_context *ctx, const ldx_lance_column *column,
                                        const ldx_lance_page *page, const ldx_proto_message *layout,
                                        ldx_lance_decoder **opened) {
    enum { LAYERS = 5, INLINE_VALUE };
    chunked_decoder *decoder = new_decoder(ctx, column, page);
    if (!decoder)
        return LDX_NO_MEMORY;
    *opened = &decoder->base;
    decoder->chunk_count = 1;
    LDX_TRY(ldx_buffer_append(ctx, &decoder->starts, &(chunk_start){0}, sizeof(chunk_start)));
    LDX_TRY(ldx_lance_layers_parse(ctx, layout, LAYERS, &decoder->layers));

    /* A block with neither a width nor a dictionary is all null. */
    ldx_bytes value = layout->bytes[INLINE_VALUE];
    decoder->dictionary = (ldx_lance_block){.count = 1, .width = value.size, .data = value.data};
    decoder->values = (ldx_lance_block){.count = SIZE_MAX};
    if (page->buffer_count % 2 == 1)
        LDX_TRY(read_constant_value(ctx, decoder));
    if (decoder->dictionary.data)
        decoder->values.dictionary = &decoder->dictionary;
    decoder->entries = (ldx_lance_entries){.count = page->rows.count, .values = &decoder->values};
    for (size_t kind = 0; kind < LEVEL_KINDS && page->buffer_count >= LEVEL_KINDS; kind++)
        LDX_TRY(read_constant_levels(ctx, decoder, layout, kind));
    if ((ldx_lance_row_level(&decoder->layers) > 0) != (decoder->entries.repetitions != NULL))
        return ldx_lance_fail_page(ctx, "levels");
    return LDX_OK;
}
