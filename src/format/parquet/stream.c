/* A chunk's dictionary is loaded by the first page that uses it: in a vector column that is often
 * the first page alone. */
#include "format/parquet/stream.h"

#include "base/call.h"
#include "format/parquet/large_values.h"
#include "format/parquet/positions.h"

enum { MOST_LOOK_UP_ROWS = 8 };

ldx_status ldx_parquet_stream_init(ldx_context *ctx, ldx_parquet_stream *stream,
                                   ldx_parquet_source source, size_t leaf,
                                   ldx_compressor *compressor) {
    *stream = (ldx_parquet_stream){.leaf = &source.file->leaves[leaf],
                                   .pages = {.source = source, .compressor = compressor}};
    return ldx_parquet_stored_init(ctx, &stream->dictionary.entries);
}

void ldx_parquet_stream_release(ldx_parquet_stream *stream) {
    ldx_parquet_pages_release(&stream->pages);
    ldx_parquet_values_release(&stream->values);
    ldx_parquet_dictionary_release(&stream->dictionary);
    ldx_buffer_release(&stream->repetition_bytes);
    ldx_buffer_release(&stream->definition_bytes);
}

static void jump(ldx_parquet_stream *stream, ldx_parquet_position position) {
    stream->next_offset = position.offset;
    stream->row = position.row;
    stream->entries_left = 0;
    stream->ends_with_row = true;
}

ldx_status ldx_parquet_stream_seek(ldx_context *ctx, ldx_parquet_stream *stream, size_t group,
                                   ldx_range rows) {
    ldx_parquet_source source = stream->pages.source;
    ldx_parquet_chunk *chunk = &stream->chunk;
    bool is_new = chunk->rows == 0 || chunk->group != group;
    if (is_new) {
        ldx_parquet_chunk_at(source.file, group, (size_t)(stream->leaf - source.file->leaves),
                             chunk);
        stream->pages.chunk = chunk;
        stream->has_dictionary = false;
    }
    bool moves = is_new || rows.first < stream->row;
    if (moves)
        jump(stream, (ldx_parquet_position){.offset = chunk->pages.offset});
    stream->wanted_rows = rows.count;
    if (rows.first == stream->row && !moves)
        return LDX_OK;
    ldx_parquet_location found;
    LDX_TRY(ldx_parquet_locate(ctx, source, chunk, rows, &found));
    if (found.start.row > stream->row)
        jump(stream, found.start);
    /* The bytes of a page that is under way must stay where they are. */
    if (stream->entries_left > 0) {
        ldx_parquet_pages_want(&stream->pages, found.end);
        return LDX_OK;
    }
    return ldx_parquet_pages_expect(ctx, &stream->pages, stream->next_offset, found.end,
                                    !stream->has_dictionary && found.number < chunk->indexed_pages);
}

static ldx_status start_page(ldx_context *ctx, ldx_parquet_stream *stream,
                             const ldx_parquet_page *page, bool wants_little, ldx_cursor *levels,
                             ldx_cursor *content) {
    ldx_parquet_pages *pages = &stream->pages;
    return ldx_parquet_reads_in_pieces(ctx, pages, stream->leaf, page)
               ? ldx_parquet_page_begin(ctx, pages, page, wants_little, levels, content)
               : ldx_parquet_page_content(ctx, pages, page, levels, content);
}

static ldx_status load_dictionary(ldx_context *ctx, ldx_parquet_stream *stream) {
    ldx_parquet_page page;
    ldx_cursor levels, content;
    LDX_TRY(ldx_parquet_page_header(ctx, &stream->pages, stream->chunk.pages.offset, &page));
    if (page.kind != LDX_PARQUET_DICTIONARY_PAGE)
        return ldx_parquet_damaged(ctx, "column chunk: its dictionary is missing");
    LDX_TRY(start_page(ctx, stream, &page, false, &levels, &content));
    size_t size = content.left + stream->pages.undecoded;
    if (page.entries / 8 > size)
        return ldx_parquet_damaged(ctx, "dictionary");
    LDX_TRY(ldx_parquet_values_start_in(ctx, &stream->values, &stream->pages, stream->leaf,
                                        LDX_PARQUET_PLAIN, content, NULL));
    LDX_TRY(
        ldx_parquet_dictionary_load(ctx, &stream->dictionary, &stream->values, page.entries, size));
    stream->has_dictionary = true;
    return LDX_OK;
}

static unsigned bits_for(uint8_t highest) { return 32 - (unsigned)__builtin_clz(highest); }

static ldx_rle levels_over(ldx_cursor input, uint8_t highest) {
    return highest == 0 ? ldx_rle_of_zeros() : ldx_rle_over(input, bits_for(highest));
}

/* The deprecated BIT_PACKED encoding starts at each byte's highest bit. It becomes a byte a level.
 */
static ldx_status unpack_levels(ldx_context *ctx, const uint8_t *packed, size_t count,
                                unsigned width, ldx_buffer *unpacked) {
    ldx_buffer_put_zeros(ctx, unpacked, count);
    LDX_TRY(ldx_buffer_status(ctx, unpacked));
    for (size_t bit = 0; bit < count * width; bit++) {
        uint8_t *level = &unpacked->data[bit / width];
        *level = (uint8_t)(*level << 1 | (packed[bit / 8] >> (7 - bit % 8) & 1));
    }
    return LDX_OK;
}

/* In a page of version 1 the levels lead the content, which may not stay, so they are copied. */
static ldx_status take_levels(ldx_context *ctx, ldx_parquet_pages *pages, ldx_cursor *content,
                              size_t count, uint32_t encoding, uint8_t highest, ldx_buffer *copy,
                              ldx_rle *levels) {
    *levels = ldx_rle_of_zeros();
    if (highest == 0)
        return LDX_OK;
    bool is_hybrid = encoding == LDX_PARQUET_RLE;
    LDX_TRY(ldx_parquet_page_extend(ctx, pages, 4, content));
    size_t size =
        is_hybrid ? ldx_cursor_le(content, 4) : ldx_divide_up(count * bits_for(highest), 8);
    LDX_TRY(ldx_parquet_page_extend(ctx, pages, size, content));
    const uint8_t *stored = ldx_cursor_take(content, size);
    if (!stored || (!is_hybrid && encoding != LDX_PARQUET_BIT_PACKED))
        return ldx_parquet_damaged(ctx, "page: its levels do not decode");
    copy->size = 0;
    LDX_TRY(is_hybrid ? ldx_buffer_append(ctx, copy, stored, size)
                      : unpack_levels(ctx, stored, count, bits_for(highest), copy));
    ldx_cursor input = ldx_cursor_over(copy->data, copy->size);
    *levels = is_hybrid ? levels_over(input, highest) : ldx_rle_over_packed(input, 8);
    return LDX_OK;
}

static ldx_status load_page(ldx_context *ctx, ldx_parquet_stream *stream,
                            const ldx_parquet_page *page, bool wants_little) {
    const ldx_parquet_leaf *leaf = stream->leaf;
    ldx_parquet_pages *pages = &stream->pages;
    if (ldx_parquet_uses_dictionary(page->encoding) && !stream->has_dictionary) {
        ldx_parquet_pages_enter_dictionary(pages);
        ldx_status status = load_dictionary(ctx, stream);
        ldx_parquet_pages_leave_dictionary(pages);
        LDX_TRY(status);
    }
    ldx_cursor levels = {0}, content = {0};
    LDX_TRY(start_page(ctx, stream, page, wants_little, &levels, &content));
    if (page->kind == LDX_PARQUET_DATA_PAGE_V2) {
        stream->repetitions =
            levels_over(ldx_cursor_slice(&levels, page->repetition_size), leaf->max_repetition);
        stream->definitions = levels_over(levels, leaf->max_definition);
    } else {
        LDX_TRY(take_levels(ctx, pages, &content, page->entries, page->repetition_encoding,
                            leaf->max_repetition, &stream->repetition_bytes, &stream->repetitions));
        LDX_TRY(take_levels(ctx, pages, &content, page->entries, page->definition_encoding,
                            leaf->max_definition, &stream->definition_bytes, &stream->definitions));
    }
    if (!ldx_rle_next_run(&stream->repetitions))
        return ldx_parquet_damaged(ctx, "page: its levels do not decode");
    LDX_TRY(ldx_parquet_values_start_in(ctx, &stream->values, pages, leaf, page->encoding, content,
                                        &stream->dictionary));
    stream->entries_left = page->entries;
    /* Writers have split rows across pages of version 2, though they must not, so only the offset
     * index is taken as proof. */
    stream->ends_with_row = leaf->max_repetition == 0 || stream->chunk.offset_index.size > 0;
    return LDX_OK;
}

ldx_status ldx_parquet_stream_next_page(ldx_context *ctx, ldx_parquet_stream *stream,
                                        uint64_t wanted_row) {
    const ldx_parquet_chunk *chunk = &stream->chunk;
    while (stream->next_offset - chunk->pages.offset < chunk->pages.size) {
        ldx_parquet_position start = {stream->next_offset, stream->row};
        ldx_parquet_page page;
        LDX_TRY(ldx_poll(ctx));
        LDX_TRY(ldx_parquet_page_header(ctx, &stream->pages, start.offset, &page));
        stream->next_offset = page.body.offset + page.body.size;
        if ((page.kind != LDX_PARQUET_DATA_PAGE && page.kind != LDX_PARQUET_DATA_PAGE_V2) ||
            page.entries == 0)
            continue;
        bool is_wanted =
            stream->leaf->max_repetition > 0 || stream->row + page.entries > wanted_row;
        if (is_wanted) {
            /* A reader that goes from one page to the next will want the rest of it too. */
            bool is_look_up =
                stream->wanted_rows <= MOST_LOOK_UP_ROWS && start.offset != stream->loaded_end;
            LDX_TRY(load_page(ctx, stream, &page, is_look_up));
            stream->loaded_end = stream->next_offset;
        }
        if (!is_wanted || stream->repetitions.value == 0)
            LDX_TRY(ldx_parquet_note_position(ctx, stream->pages.source.file, chunk, start));
        if (is_wanted)
            break;
        stream->row += page.entries;
    }
    return LDX_OK;
}
