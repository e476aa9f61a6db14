/* Fetches the pages of a column chunk by their offsets: a header alone, or the checked and
 * decompressed content too. */
#ifndef LDX_FORMAT_PARQUET_PAGES_H
#define LDX_FORMAT_PARQUET_PAGES_H

#include "format/parquet/file.h"
#include "format/piecewise.h"

typedef enum ldx_parquet_page_kind {
    LDX_PARQUET_DATA_PAGE = 0,
    LDX_PARQUET_DICTIONARY_PAGE = 2,
    LDX_PARQUET_DATA_PAGE_V2 = 3
} ldx_parquet_page_kind;

typedef struct ldx_parquet_page {
    uint32_t kind;
    ldx_parquet_span body; /* the next page follows it */
    size_t full_size;      /* of the body once decompressed */
    bool has_checksum, is_compressed;
    uint32_t checksum;
    uint32_t entries;
    uint32_t encoding;
    uint32_t definition_encoding, repetition_encoding; /* version 1 */
    uint32_t definition_size, repetition_size;         /* version 2 */
} ldx_parquet_page;

/* Bytes of the file from `offset`. */
typedef struct ldx_parquet_window {
    ldx_buffer bytes;
    uint64_t offset;
} ldx_parquet_window;

/* Starts zeroed but for the first three members. `chunk` may change between calls. */
typedef struct ldx_parquet_pages {
    ldx_parquet_source source;
    ldx_compressor *compressor;
    const ldx_parquet_chunk *chunk;

    ldx_parquet_window window;
    ldx_parquet_window spare; /* the dictionary's bytes, or the page's while those are in use */
    bool is_swapped;
    uint64_t wanted_end; /* a read from a remote store reaches up to here, if it can */
    size_t read_size;    /* the least that one read brings; grows while reads are consecutive */
    ldx_buffer content;

    /* A page that is being decoded a piece at a time. */
    ldx_parquet_page large; /* without the levels that version 2 has before its content */
    size_t piece_size;
    uint64_t large_taken; /* bytes of its body */
    size_t undecoded;     /* bytes of its content; 0 for any other page */
    ldx_buffer large_levels;
    ldx_piecewise decoder;
} ldx_parquet_pages;

bool ldx_parquet_is_readable(const ldx_parquet_chunk *chunk);
/* LDX_UNSUPPORTED if the footer shows that one of the leaf's chunks cannot be read. */
LDX_MUST_USE ldx_status ldx_parquet_check_leaf(ldx_context *ctx, const ldx_parquet *file,
                                               size_t leaf);

/* Says how far reading will go, so that a remote store is asked in few requests. */
void ldx_parquet_pages_want(ldx_parquet_pages *pages, uint64_t end);
/* The same between pages, where reading goes on at `offset`. A remote store is asked for those
 * bytes and for the dictionary in one round. */
LDX_MUST_USE ldx_status ldx_parquet_pages_expect(ldx_context *ctx, ldx_parquet_pages *pages,
                                                 uint64_t offset, uint64_t end,
                                                 bool with_dictionary);
/* The dictionary is read between these two calls, which keep the bytes of the page that needs it.
 */
void ldx_parquet_pages_enter_dictionary(ldx_parquet_pages *pages);
void ldx_parquet_pages_leave_dictionary(ldx_parquet_pages *pages);

LDX_MUST_USE ldx_status ldx_parquet_page_header(ldx_context *ctx, ldx_parquet_pages *pages,
                                                uint64_t offset, ldx_parquet_page *page);
/* `levels` are those that version 2 keeps outside the compression. Both hold until the next call of
 * either function. */
LDX_MUST_USE ldx_status ldx_parquet_page_content(ldx_context *ctx, ldx_parquet_pages *pages,
                                                 const ldx_parquet_page *page, ldx_cursor *levels,
                                                 ldx_cursor *content);
/* The same for content that is read once from front to back. That of a large page starts empty, and
 * comes by ldx_parquet_page_extend. With `wants_little`, so does that of a page of the usual size,
 * which is then decompressed only as far as it is read. */
LDX_MUST_USE ldx_status ldx_parquet_page_begin(ldx_context *ctx, ldx_parquet_pages *pages,
                                               const ldx_parquet_page *page, bool wants_little,
                                               ldx_cursor *levels, ldx_cursor *content);
/* Makes `content` hold `size` bytes, if the page has them. Bytes that it has passed are dropped. */
LDX_MUST_USE ldx_status ldx_parquet_page_extend(ldx_context *ctx, ldx_parquet_pages *pages,
                                                size_t size, ldx_cursor *content);
/* Whether its codec can be decompressed in pieces. If not, the first piece is the whole. */
bool ldx_parquet_page_streams(const ldx_parquet_pages *pages, const ldx_parquet_page *page);
/* Refuses to hold `what` if it is large and alone passes the memory budget. */
LDX_MUST_USE ldx_status ldx_parquet_check_memory(ldx_context *ctx, const char *what, uint64_t size);
void ldx_parquet_pages_release(ldx_parquet_pages *pages);

#endif
