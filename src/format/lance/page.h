/* The pages of a column, and a decoder for each of their layouts. */
#ifndef LDX_FORMAT_LANCE_PAGE_H
#define LDX_FORMAT_LANCE_PAGE_H

#include "base/rowset.h"
#include "format/lance/levels.h"
#include "store/store.h"

typedef struct ldx_lance_page {
    ldx_range rows;
    uint64_t first_item; /* of a 2.0 list page: the row of the items' column at which it starts */
    size_t buffer_count;
    const ldx_range *buffers; /* in the file, and known to lie inside it */
    ldx_bytes encoding;       /* an ArrayEncoding in 2.0, a PageLayout from 2.1 */
} ldx_lance_page;

typedef struct ldx_lance_column {
    ldx_reader *reader;
    bool has_levels;    /* 2.1 or later: it tells of all the structs and lists around it */
    bool is_dictionary; /* by its field's type */
    int32_t field_id;   /* in the file's own schema */
    uint64_t rows;
    size_t page_count;
    const ldx_lance_page *pages; /* none is empty */
} ldx_lance_column;

/* Reads one page. An implementation starts with this struct. */
typedef struct ldx_lance_decoder ldx_lance_decoder;
struct ldx_lance_decoder {
    /* Rows count from the page's first, lie inside it, and may be asked for in any order. */
    ldx_status (*read)(ldx_context *ctx, ldx_lance_decoder *decoder, uint64_t first, size_t count,
                       const ldx_lance_path *path);
    void (*close)(ldx_lance_decoder *decoder);
    /* If the page is nothing but rows of this many bytes, from this offset in the file; else 0. */
    uint64_t plain_row_size;
    uint64_t plain_offset;
};

/* Each sets `*decoder` as soon as there is one to close, also on failure. */
typedef ldx_status ldx_lance_decoder_open_fn(ldx_context *ctx, const ldx_lance_column *column,
                                             const ldx_lance_page *page,
                                             const ldx_proto_message *layout,
                                             ldx_lance_decoder **decoder);
ldx_lance_decoder_open_fn ldx_lance_open_array_page, ldx_lance_open_mini_block_page,
    ldx_lance_open_constant_page, ldx_lance_open_full_zip_page;

/* A page of a 2.0 list's own column. Appends its rows to `list` unless that is NULL, and gives the
 * rows of the items' column that they hold. */
LDX_MUST_USE ldx_status ldx_lance_read_list_page(ldx_context *ctx, const ldx_lance_column *column,
                                                 const ldx_lance_page *page, uint64_t first,
                                                 size_t count, ldx_array *list, ldx_range *items);
/* How many items a 2.0 page holds if it is a list's; else 0. */
LDX_MUST_USE ldx_status ldx_lance_count_list_items(ldx_context *ctx, ldx_bytes encoding,
                                                   uint64_t *count);

/* Replaces the content of `bytes` by part of one of the page's buffers. */
static inline ldx_status ldx_lance_load_part(ldx_context *ctx, ldx_reader *reader,
                                             const ldx_lance_page *page, uint64_t buffer,
                                             uint64_t offset, uint64_t size, ldx_buffer *bytes) {
    if (buffer >= page->buffer_count || offset > page->buffers[buffer].count ||
        size > page->buffers[buffer].count - offset)
        return ldx_lance_fail_page(ctx, "buffer sizes");
    LDX_TRY(ldx_check_long_values(ctx, size));
    return ldx_reader_load(ctx, reader, page->buffers[buffer].first + offset, size, bytes);
}

static inline ldx_status ldx_lance_load_buffer(ldx_context *ctx, ldx_reader *reader,
                                               const ldx_lance_page *page, uint64_t buffer,
                                               ldx_buffer *bytes) {
    uint64_t size = buffer < page->buffer_count ? page->buffers[buffer].count : 0;
    return ldx_lance_load_part(ctx, reader, page, buffer, 0, size, bytes);
}

/* Notes that the page is plain, if that buffer is large enough for it. */
static inline void ldx_lance_offer_plain(ldx_lance_decoder *decoder, const ldx_lance_page *page,
                                         uint64_t buffer, uint64_t row_size) {
    if (buffer < page->buffer_count && page->buffers[buffer].count / page->rows.count >= row_size) {
        decoder->plain_row_size = row_size;
        decoder->plain_offset = page->buffers[buffer].first;
    }
}

#endif
