/* A page's read also brings the header of the next, so a scan costs one read a page; small pages
 * share reads. DuckDB writes pages of 100 MB, which are decoded in pieces to keep to the budget. */
#include "format/parquet/pages.h"

#include <zlib.h>

enum {
    USUAL_HEADER_SIZE = 1 << 10,
    MAX_HEADER_SIZE = 16 << 20,
    LONGEST_READ_AHEAD = 256 << 10, /* unless the store asks for more */
    READ_AHEAD_GROWTH = 16,
    LARGE_PAGE_SIZE = 3 << 20,
    PIECE_SIZE = 512 << 10,
    CODEC_LZO = 3,
};

static const ldx_compression codecs[] = {
    LDX_COMPRESSION_NONE,       LDX_COMPRESSION_SNAPPY,
    LDX_COMPRESSION_GZIP,       [CODEC_LZO + 1] = LDX_COMPRESSION_BROTLI,
    LDX_COMPRESSION_LZ4_HADOOP, LDX_COMPRESSION_ZSTD,
    LDX_COMPRESSION_LZ4,
};

ldx_status ldx_parquet_check_chunk(ldx_context *ctx, const ldx_parquet_chunk *chunk) {
    if (chunk->obstacle)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "%s", chunk->obstacle);
    if (chunk->codec == CODEC_LZO || chunk->codec >= LDX_COUNT_OF(codecs))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "Parquet codec %" PRIu32
                        "%s is not supported; rewrite the file with zstd or snappy",
                        chunk->codec, chunk->codec == CODEC_LZO ? " (LZO)" : "");
    return LDX_OK;
}

static ldx_cursor held_from(const ldx_parquet_pages *pages, uint64_t offset) {
    uint64_t start = offset - pages->window_offset;
    if (offset < pages->window_offset || start >= pages->window.size)
        return (ldx_cursor){0};
    return ldx_cursor_over(pages->window.data + start, pages->window.size - start);
}

/* Makes the window hold `size` bytes from `offset`, or all that the file has. */
static ldx_status fetch(ldx_context *ctx, ldx_parquet_pages *pages, uint64_t offset, size_t size) {
    ldx_cursor held = held_from(pages, offset);
    size = LDX_MIN(size, ldx_reader_size(pages->reader) - offset);
    if (held.left >= size)
        return LDX_OK;
    size_t longest = LDX_MAX(ldx_reader_read_ahead(pages->reader), LONGEST_READ_AHEAD);
    pages->read_size =
        held.left > 0 ? LDX_MIN(2 * pages->read_size, longest) : longest / READ_AHEAD_GROWTH;
    uint64_t chunk_end = pages->chunk->pages.offset + pages->chunk->pages.size;
    uint64_t ahead =
        LDX_MIN(offset + LDX_MAX(size + USUAL_HEADER_SIZE, pages->read_size), chunk_end);
    size = LDX_MAX(offset + size, ahead) - offset;
    if (held.left > 0)
        memmove(pages->window.data, held.at, held.left);
    pages->window_offset = offset;
    pages->window.size = held.left;
    LDX_TRY(ldx_buffer_reserve(ctx, &pages->window, size - held.left));
    LDX_TRY(ldx_reader_read(ctx, pages->reader, offset + held.left, size - held.left,
                            pages->window.data + held.left));
    pages->window.size = size;
    return LDX_OK;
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
    uint64_t file_size = ldx_reader_size(pages->reader);
    /* A header does not state its own size, and its statistics may be long. */
    for (size_t size = USUAL_HEADER_SIZE / 4; size <= MAX_HEADER_SIZE; size *= 16) {
        LDX_TRY(fetch(ctx, pages, offset, size));
        ldx_cursor cursor = held_from(pages, offset);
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

static ldx_status fetch_body(ldx_context *ctx, ldx_parquet_pages *pages,
                             const ldx_parquet_page *page, uint64_t from, size_t most,
                             ldx_cursor *bytes) {
    size_t size = LDX_MIN(page->body.size - from, most);
    LDX_TRY(fetch(ctx, pages, page->body.offset + from, size));
    ldx_cursor held = held_from(pages, page->body.offset + from);
    *bytes = ldx_cursor_slice(&held, size);
    return LDX_OK;
}

/* Before any value is used, so a large page that has a checksum is read twice. */
static ldx_status check_page(ldx_context *ctx, ldx_parquet_pages *pages,
                             const ldx_parquet_page *page, size_t read_size) {
    uLong checksum = 0;
    for (uint64_t at = 0; page->has_checksum && at < page->body.size; at += read_size) {
        ldx_cursor bytes;
        LDX_TRY(fetch_body(ctx, pages, page, at, read_size, &bytes));
        checksum = crc32_z(checksum, bytes.at, bytes.left);
    }
    if (page->has_checksum && checksum != page->checksum)
        return ldx_parquet_damaged(ctx, "page: its checksum does not match");
    if ((uint64_t)page->repetition_size + page->definition_size >
        LDX_MIN(page->body.size, page->full_size))
        return ldx_parquet_damaged(ctx, "page: its levels pass its end");
    return LDX_OK;
}

ldx_status ldx_parquet_page_content(ldx_context *ctx, ldx_parquet_pages *pages,
                                    const ldx_parquet_page *page, ldx_cursor *levels,
                                    ldx_cursor *content) {
    pages->undecoded = 0;
    LDX_TRY(check_page(ctx, pages, page, page->body.size));
    LDX_TRY(fetch_body(ctx, pages, page, 0, page->body.size, content));
    *levels = ldx_cursor_slice(content, (uint64_t)page->repetition_size + page->definition_size);
    ldx_compression method = method_of(pages, page);
    if (method == LDX_COMPRESSION_NONE)
        return LDX_OK;
    size_t size = page->full_size - levels->left;
    if (!ldx_compression_can_hold(method, content->left, size))
        return ldx_parquet_damaged(ctx, "page: its stated size is impossible");
    pages->content.size = 0;
    LDX_TRY(ldx_buffer_resize(ctx, &pages->content, size));
    LDX_TRY(ldx_decompress(ctx, pages->compressor, method, (ldx_bytes){content->at, content->left},
                           pages->content.data, size));
    *content = ldx_cursor_over(pages->content.data, size);
    return LDX_OK;
}

ldx_status ldx_parquet_page_begin(ldx_context *ctx, ldx_parquet_pages *pages,
                                  const ldx_parquet_page *page, ldx_cursor *levels,
                                  ldx_cursor *content) {
    if (page->full_size < LARGE_PAGE_SIZE)
        return ldx_parquet_page_content(ctx, pages, page, levels, content);
    LDX_TRY(check_page(ctx, pages, page, PIECE_SIZE));
    size_t size = (size_t)page->repetition_size + page->definition_size;
    LDX_TRY(fetch_body(ctx, pages, page, 0, size, levels));
    pages->large_levels.size = 0;
    LDX_TRY(ldx_buffer_append(ctx, &pages->large_levels, levels->at, size));
    *levels = ldx_cursor_over(pages->large_levels.data, size);
    *content = (ldx_cursor){0};
    pages->large = (ldx_parquet_page){.body = {page->body.offset + size, page->body.size - size},
                                      .full_size = page->full_size - size,
                                      .is_compressed = page->is_compressed};
    pages->large_taken = 0;
    pages->undecoded = pages->large.full_size;
    ldx_piecewise_start(&pages->decoder, method_of(pages, page));
    return LDX_OK;
}

/* Appends to the content, unless the page turns out not to come in pieces. */
static ldx_status decode_piece(ldx_context *ctx, ldx_parquet_pages *pages, bool *advanced) {
    ldx_cursor input;
    LDX_TRY(fetch_body(ctx, pages, &pages->large, pages->large_taken, PIECE_SIZE, &input));
    size_t offered = input.left, before = pages->content.size;
    LDX_TRY(ldx_piecewise_next(ctx, &pages->decoder, &input, LDX_MIN(pages->undecoded, PIECE_SIZE),
                               &pages->content));
    pages->large_taken += offered - input.left;
    pages->undecoded -= pages->content.size - before;
    *advanced = input.left < offered || pages->content.size > before;
    return LDX_OK;
}

ldx_status ldx_parquet_page_extend(ldx_context *ctx, ldx_parquet_pages *pages, size_t size,
                                   ldx_cursor *content) {
    if (content->left >= size || pages->undecoded == 0 || content->failed)
        return LDX_OK;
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
    ldx_buffer_release(&pages->window);
    ldx_buffer_release(&pages->content);
}
