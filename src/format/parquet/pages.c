/* A page's read also brings the header of the next, so a scan costs one read a page; small pages
 * share reads. DuckDB writes pages of 100 MB, which are decoded in pieces to keep to the budget. */
#include "format/parquet/pages.h"

#include "base/runtime.h"

#include <zlib.h>

enum {
    USUAL_HEADER_SIZE = 1 << 10,
    MAX_HEADER_SIZE = 16 << 20,
    LONGEST_READ_AHEAD = 256 << 10, /* unless the store asks for more */
    READ_AHEAD_GROWTH = 16,
    LARGE_PAGE_SIZE = 3 << 20,
    PIECE_SIZE = 512 << 10,
    SMALL_PIECE_SIZE = 128 << 10,
    CODEC_LZO = 3,
};

static const ldx_compression codecs[] = {
    LDX_COMPRESSION_NONE,       LDX_COMPRESSION_SNAPPY,
    LDX_COMPRESSION_GZIP,       [CODEC_LZO + 1] = LDX_COMPRESSION_BROTLI,
    LDX_COMPRESSION_LZ4_HADOOP, LDX_COMPRESSION_ZSTD,
    LDX_COMPRESSION_LZ4,
};

bool ldx_parquet_is_readable(const ldx_parquet_chunk *chunk) {
    return !chunk->obstacle && chunk->codec != CODEC_LZO && chunk->codec < LDX_COUNT_OF(codecs);
}

ldx_status ldx_parquet_check_leaf(ldx_context *ctx, const ldx_parquet *file, size_t leaf) {
    if (file->leaves[leaf].unreadable_in == 0)
        return LDX_OK;
    ldx_parquet_chunk chunk;
    ldx_parquet_chunk_at(file, file->leaves[leaf].unreadable_in - 1, leaf, &chunk);
    if (chunk.obstacle)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "%s", chunk.obstacle);
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "Parquet codec %" PRIu32
                    "%s is not supported; rewrite the file with zstd or snappy",
                    chunk.codec, chunk.codec == CODEC_LZO ? " (LZO)" : "");
}

static ldx_cursor held_in(const ldx_parquet_window *window, uint64_t offset) {
    uint64_t start = offset - window->offset;
    if (offset < window->offset || start >= window->bytes.size)
        return (ldx_cursor){0};
    return ldx_cursor_over(window->bytes.data + start, window->bytes.size - start);
}

/* Moves a window to a span. It keeps what it has of it, and takes the rest from the file's tail or
 * else leaves it to `read`. The caller adds what was read to the window's size. */
static ldx_status move_window(ldx_context *ctx, const ldx_parquet *file, ldx_parquet_window *window,
                              ldx_parquet_span span, ldx_read *read) {
    ldx_cursor held = held_in(window, span.offset);
    *read = (ldx_read){0};
    if (held.left >= span.size)
        return LDX_OK;
    if (held.left > 0)
        memmove(window->bytes.data, held.at, held.left);
    window->offset = span.offset;
    window->bytes.size = held.left;
    size_t missing = span.size - held.left;
    const uint8_t *kept = ldx_parquet_find_in_tail(file, span.offset + held.left, missing);
    if (kept)
        return ldx_buffer_append(ctx, &window->bytes, kept, missing);
    LDX_TRY(ldx_buffer_reserve(ctx, &window->bytes, missing));
    *read = (ldx_read){
        .offset = span.offset + held.left, .size = missing, .into = window->bytes.data + held.left};
    return LDX_OK;
}

static uint64_t end_of_chunk(const ldx_parquet_pages *pages) {
    return pages->chunk->pages.offset + pages->chunk->pages.size;
}

/* Makes the window hold `size` bytes from `offset`, or all that the file has. */
static ldx_status fetch(ldx_context *ctx, ldx_parquet_pages *pages, uint64_t offset, size_t size) {
    ldx_cursor held = held_in(&pages->window, offset);
    size = LDX_MIN(size, pages->source.file->size - offset);
    if (held.left >= size)
        return LDX_OK;
    size_t longest = LDX_MAX(ldx_reader_read_ahead(pages->source.reader), LONGEST_READ_AHEAD);
    pages->read_size = LDX_MAX(held.left > 0 ? LDX_MIN(2 * pages->read_size, longest) : 0,
                               longest / READ_AHEAD_GROWTH);
    uint64_t ahead = LDX_MAX(offset + LDX_MAX(size + USUAL_HEADER_SIZE, pages->read_size),
                             LDX_MIN(pages->wanted_end, offset + longest));
    ldx_parquet_span span = {.offset = offset,
                             .size = LDX_MAX(offset + size, LDX_MIN(ahead, end_of_chunk(pages))) -
                                     offset};
    ldx_read read;
    LDX_TRY(move_window(ctx, pages->source.file, &pages->window, span, &read));
    LDX_TRY(ldx_reader_read(ctx, pages->source.reader, read.offset, read.size, read.into));
    pages->window.bytes.size += read.size;
    return LDX_OK;
}

/* Empty if the footer does not tell where it ends. */
static ldx_parquet_span dictionary_span(const ldx_parquet_chunk *chunk) {
    uint64_t size = chunk->data_offset - chunk->pages.offset;
    return (ldx_parquet_span){.offset = chunk->pages.offset,
                              .size = size < chunk->pages.size ? size : 0};
}

void ldx_parquet_pages_want(ldx_parquet_pages *pages, uint64_t end) {
    if (ldx_reader_read_ahead(pages->source.reader) > 0)
        pages->wanted_end = end + USUAL_HEADER_SIZE;
}

ldx_status ldx_parquet_pages_expect(ldx_context *ctx, ldx_parquet_pages *pages, uint64_t offset,
                                    uint64_t end, bool with_dictionary) {
    size_t longest = ldx_reader_read_ahead(pages->source.reader);
    ldx_parquet_pages_want(pages, end);
    /* Where a scan has read ahead to, it goes on in reads that grow. */
    if (longest == 0 || held_in(&pages->window, offset).left > 0)
        return LDX_OK;
    end = LDX_MIN(LDX_MIN(pages->wanted_end, offset + longest), end_of_chunk(pages));
    ldx_parquet_span dictionary = dictionary_span(pages->chunk);
    if (!with_dictionary || offset == dictionary.offset || dictionary.size > longest)
        dictionary.size = 0;
    const ldx_parquet *file = pages->source.file;
    ldx_parquet_span wanted = {.offset = offset, .size = end > offset ? end - offset : 0};
    ldx_read reads[2];
    LDX_TRY(move_window(ctx, file, &pages->window, wanted, &reads[0]));
    LDX_TRY(move_window(ctx, file, &pages->spare, dictionary, &reads[1]));
    LDX_TRY(ldx_reader_read_all(ctx, pages->source.reader, reads, reads[1].size > 0 ? 2 : 1));
    pages->window.bytes.size += reads[0].size;
    pages->spare.bytes.size += reads[1].size;
    return LDX_OK;
}

static void swap_windows(ldx_parquet_pages *pages) {
    ldx_parquet_window other = pages->spare;
    pages->spare = pages->window;
    pages->window = other;
}

void ldx_parquet_pages_enter_dictionary(ldx_parquet_pages *pages) {
    ldx_parquet_span span = dictionary_span(pages->chunk);
    pages->is_swapped = held_in(&pages->window, span.offset).left == 0;
    if (!pages->is_swapped)
        return;
    swap_windows(pages);
    ldx_parquet_pages_want(pages, span.offset + span.size);
}

void ldx_parquet_pages_leave_dictionary(ldx_parquet_pages *pages) {
    if (pages->is_swapped)
        swap_windows(pages);
    ldx_buffer_release(&pages->spare.bytes);
}

/* The header of each kind of page is a run of integers numbered from 1, then other things. */
static void read_details(ldx_cursor *cursor, ldx_thrift_field field, uint32_t *const *integers,
                         size_t count, bool *is_compressed) {
    enum { IS_COMPRESSED = 7 };
    for (field = ldx_thrift_enter(cursor, field); ldx_thrift_next(cursor, &field);) {
        if (field.id >= 1 && field.id <= count && integers[field.id - 1])
            *integers[field.id - 1] = (uint32_t)ldx_thrift_count(cursor, field, INT32_MAX);
        else if (field.id == IS_COMPRESSED && is_compressed)
            *is_compressed = ldx_thrift_bool(cursor, field);
        else
            ldx_thrift_skip(cursor, field);
    }
}

static void parse_header(ldx_cursor *cursor, ldx_parquet_page *page) {
    enum { KIND = 1, FULL_SIZE, SIZE, CHECKSUM, DATA, DICTIONARY = 7, DATA_V2 };
    uint32_t *const first[] = {&page->entries, &page->encoding, &page->definition_encoding,
                               &page->repetition_encoding};
    uint32_t *const second[] = {
        &page->entries,        NULL, NULL, &page->encoding, &page->definition_size,
        &page->repetition_size};
    *page = (ldx_parquet_page){.is_compressed = true};
    for (ldx_thrift_field field = {0}; ldx_thrift_next(cursor, &field);) {
        if (field.id == KIND) {
            page->kind = (uint32_t)ldx_thrift_count(cursor, field, INT32_MAX);
        } else if (field.id == FULL_SIZE) {
            page->full_size = ldx_thrift_count(cursor, field, INT32_MAX);
        } else if (field.id == SIZE) {
            page->body.size = ldx_thrift_count(cursor, field, INT32_MAX);
        } else if (field.id == CHECKSUM) {
            page->checksum = (uint32_t)ldx_thrift_integer(cursor, field);
            page->has_checksum = true;
        } else if (field.id == DATA || field.id == DICTIONARY) {
            read_details(cursor, field, first, field.id == DATA ? LDX_COUNT_OF(first) : 2, NULL);
        } else if (field.id == DATA_V2) {
            read_details(cursor, field, second, LDX_COUNT_OF(second), &page->is_compressed);
        } else {
            ldx_thrift_skip(cursor, field);
        }
    }
}

ldx_status ldx_parquet_page_header(ldx_context *ctx, ldx_parquet_pages *pages, uint64_t offset,
                                   ldx_parquet_page *page) {
    uint64_t file_size = pages->source.file->size;
    /* A header does not state its own size, and its statistics may be long. */
    for (size_t size = USUAL_HEADER_SIZE / 4; size <= MAX_HEADER_SIZE; size *= 16) {
        /* The first try stays inside the chunk, whose bytes may all be at hand. */
        bool is_first = size < USUAL_HEADER_SIZE;
        LDX_TRY(fetch(ctx, pages, offset,
                      is_first ? LDX_MIN(size, end_of_chunk(pages) - offset) : size));
        ldx_cursor cursor = held_in(&pages->window, offset);
        size_t held = cursor.left;
        parse_header(&cursor, page);
        if (cursor.failed)
            continue;
        page->body.offset = offset + held - cursor.left;
        if (page->body.size <= file_size - page->body.offset &&
            page->entries <= pages->chunk->entries)
            return LDX_OK;
        break;
    }
    return ldx_parquet_damaged(ctx, "page header");
}

static ldx_compression method_of(const ldx_parquet_pages *pages, const ldx_parquet_page *page) {
    return page->is_compressed ? codecs[pages->chunk->codec] : LDX_COMPRESSION_NONE;
}

bool ldx_parquet_page_streams(const ldx_parquet_pages *pages, const ldx_parquet_page *page) {
    return method_of(pages, page) != LDX_COMPRESSION_LZ4_HADOOP;
}

ldx_status ldx_parquet_check_memory(ldx_context *ctx, const char *what, uint64_t size) {
    if (size < (uint64_t)2 * LARGE_PAGE_SIZE || size <= ldx_working_budget(ctx))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "a Parquet %s must be held whole, which needs a memory budget of %zuM; raise "
                    "the budget, or rewrite the file with smaller pages and row groups",
                    what, ldx_divide_up(ldx_budget_for_working(ctx, size), 1 << 20));
}

static ldx_status check_sizes(ldx_context *ctx, const ldx_parquet_pages *pages,
                              const ldx_parquet_page *page) {
    uint64_t levels = (uint64_t)page->repetition_size + page->definition_size;
    if (levels > LDX_MIN(page->body.size, page->full_size))
        return ldx_parquet_damaged(ctx, "page: its levels pass its end");
    ldx_compression method = method_of(pages, page);
    if (method != LDX_COMPRESSION_NONE &&
        !ldx_compression_can_hold(method, page->body.size - levels, page->full_size - levels))
        return ldx_parquet_damaged(ctx, "page: its stated size is impossible");
    return LDX_OK;
}

static ldx_status fetch_body(ldx_context *ctx, ldx_parquet_pages *pages,
                             const ldx_parquet_page *page, uint64_t from, size_t most,
                             ldx_cursor *bytes) {
    size_t size = LDX_MIN(page->body.size - from, most);
    LDX_TRY(fetch(ctx, pages, page->body.offset + from, size));
    ldx_cursor held = held_in(&pages->window, page->body.offset + from);
    *bytes = ldx_cursor_slice(&held, size);
    return LDX_OK;
}

/* Before any value is used, so a large page that has a checksum is read twice. */
static ldx_status verify_checksum(ldx_context *ctx, ldx_parquet_pages *pages,
                                  const ldx_parquet_page *page, size_t read_size) {
    uLong checksum = 0;
    for (uint64_t at = 0; page->has_checksum && at < page->body.size; at += read_size) {
        ldx_cursor bytes;
        LDX_TRY(fetch_body(ctx, pages, page, at, read_size, &bytes));
        checksum = crc32_z(checksum, bytes.at, bytes.left);
    }
    if (page->has_checksum && checksum != page->checksum)
        return ldx_parquet_damaged(ctx, "page: its checksum does not match");
    return LDX_OK;
}

ldx_status ldx_parquet_page_content(ldx_context *ctx, ldx_parquet_pages *pages,
                                    const ldx_parquet_page *page, ldx_cursor *levels,
                                    ldx_cursor *content) {
    pages->undecoded = 0;
    ldx_compression method = method_of(pages, page);
    LDX_TRY(check_sizes(ctx, pages, page));
    LDX_TRY(ldx_parquet_check_memory(
        ctx, "page", page->body.size + (method == LDX_COMPRESSION_NONE ? 0 : page->full_size)));
    LDX_TRY(verify_checksum(ctx, pages, page, page->body.size));
    LDX_TRY(fetch_body(ctx, pages, page, 0, page->body.size, content));
    *levels = ldx_cursor_slice(content, (uint64_t)page->repetition_size + page->definition_size);
    if (method == LDX_COMPRESSION_NONE)
        return LDX_OK;
    size_t size = page->full_size - levels->left;
    pages->content.size = 0;
    LDX_TRY(ldx_buffer_resize(ctx, &pages->content, size));
    LDX_TRY(ldx_decompress(ctx, pages->compressor, method, (ldx_bytes){content->at, content->left},
                           pages->content.data, size));
    *content = ldx_cursor_over(pages->content.data, size);
    return LDX_OK;
}

/* For the others, decoding in pieces costs about as much as it would save. */
static bool streams_cheaply(ldx_compression method) {
    return method == LDX_COMPRESSION_ZSTD || method == LDX_COMPRESSION_GZIP ||
           method == LDX_COMPRESSION_BROTLI;
}

ldx_status ldx_parquet_page_begin(ldx_context *ctx, ldx_parquet_pages *pages,
                                  const ldx_parquet_page *page, bool wants_little,
                                  ldx_cursor *levels, ldx_cursor *content) {
    bool is_large = page->full_size >= LARGE_PAGE_SIZE;
    if (!is_large && !(wants_little && page->full_size >= (size_t)2 * SMALL_PIECE_SIZE &&
                       streams_cheaply(method_of(pages, page))))
        return ldx_parquet_page_content(ctx, pages, page, levels, content);
    LDX_TRY(check_sizes(ctx, pages, page));
    pages->piece_size = is_large ? PIECE_SIZE : SMALL_PIECE_SIZE;
    LDX_TRY(verify_checksum(ctx, pages, page, is_large ? PIECE_SIZE : page->body.size));
    size_t size = (size_t)page->repetition_size + page->definition_size;
    LDX_TRY(fetch_body(ctx, pages, page, 0, size, levels));
    pages->large_levels.size = 0;
    LDX_TRY(ldx_buffer_append(ctx, &pages->large_levels, levels->at, size));
    *levels = ldx_cursor_over(pages->large_levels.data, size);
    *content = (ldx_cursor){0};
    bool is_packed = method_of(pages, page) != LDX_COMPRESSION_NONE;
    pages->large =
        (ldx_parquet_page){.body = {page->body.offset + size, page->body.size - size},
                           .full_size = (is_packed ? page->full_size : page->body.size) - size,
                           .is_compressed = page->is_compressed};
    pages->large_taken = 0;
    pages->undecoded = pages->large.full_size;
    ldx_piecewise_start(&pages->decoder, method_of(pages, page));
    return LDX_OK;
}

/* Appends to the content, unless the page turns out not to come in pieces. */
static ldx_status decode_piece(ldx_context *ctx, ldx_parquet_pages *pages, bool *advanced) {
    ldx_cursor input;
    LDX_TRY(fetch_body(ctx, pages, &pages->large, pages->large_taken, pages->piece_size, &input));
    size_t offered = input.left, before = pages->content.size;
    LDX_TRY(ldx_piecewise_next(ctx, &pages->decoder, &input,
                               LDX_MIN(pages->undecoded, pages->piece_size), &pages->content));
    pages->large_taken += offered - input.left;
    pages->undecoded -= pages->content.size - before;
    *advanced = input.left < offered || pages->content.size > before;
    return LDX_OK;
}

ldx_status ldx_parquet_page_extend(ldx_context *ctx, ldx_parquet_pages *pages, size_t size,
                                   ldx_cursor *content) {
    if (content->left >= size || pages->undecoded == 0 || content->failed)
        return LDX_OK;
    LDX_TRY(ldx_parquet_check_memory(ctx, "value or run of values",
                                     LDX_MIN(size, content->left + pages->undecoded)));
    size_t passed = pages->large.full_size - pages->undecoded - content->left;
    if (content->left > 0)
        memmove(pages->content.data, content->at, content->left);
    pages->content.size = content->left;
    bool advanced = true;
    while (advanced && pages->content.size < size && pages->undecoded > 0)
        LDX_TRY(decode_piece(ctx, pages, &advanced));
    *content = ldx_cursor_over(pages->content.data, pages->content.size);
    if (advanced)
        return LDX_OK;
    ldx_cursor levels;
    LDX_TRY(ldx_parquet_page_content(ctx, pages, &pages->large, &levels, content));
    ldx_cursor_take(content, passed);
    return LDX_OK;
}

void ldx_parquet_pages_release(ldx_parquet_pages *pages) {
    ldx_piecewise_release(&pages->decoder);
    ldx_buffer_release(&pages->large_levels);
    ldx_buffer_release(&pages->window.bytes);
    ldx_buffer_release(&pages->spare.bytes);
    ldx_buffer_release(&pages->content);
}
