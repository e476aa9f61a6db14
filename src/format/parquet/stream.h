/* One leaf of a file as a forward stream of pages, each ready to give its levels and values. */
#ifndef LDX_FORMAT_PARQUET_STREAM_H
#define LDX_FORMAT_PARQUET_STREAM_H

#include "format/parquet/dictionary.h"

typedef struct ldx_parquet_stream {
    const ldx_parquet_leaf *leaf;
    ldx_parquet_chunk chunk; /* it has no rows before the first seek */
    ldx_parquet_pages pages;
    uint64_t next_offset; /* of the page after this one */
    uint64_t loaded_end;  /* of the last page whose content was read */
    uint64_t wanted_rows; /* by the last seek */
    ldx_parquet_dictionary dictionary;
    bool has_dictionary;
    ldx_buffer repetition_bytes, definition_bytes;

    /* The page, which the stream's user consumes. */
    uint64_t row; /* the next that will start, in the row group */
    size_t entries_left;
    ldx_rle repetitions, definitions;
    ldx_parquet_values values;
    bool ends_with_row; /* its last row is known not to go on in the next page */
} ldx_parquet_stream;

LDX_MUST_USE ldx_status ldx_parquet_stream_init(ldx_context *ctx, ldx_parquet_stream *stream,
                                                ldx_parquet_source source, size_t leaf,
                                                ldx_compressor *compressor);
/* Moves as near to `rows` of `group` as is known without reading pages, and never past them. */
LDX_MUST_USE ldx_status ldx_parquet_stream_seek(ldx_context *ctx, ldx_parquet_stream *stream,
                                                size_t group, ldx_range rows);
/* Loads the next page, passing those whose headers show that they end before `wanted_row`. At the
 * end of the chunk, `entries_left` stays 0. */
LDX_MUST_USE ldx_status ldx_parquet_stream_next_page(ldx_context *ctx, ldx_parquet_stream *stream,
                                                     uint64_t wanted_row);
void ldx_parquet_stream_release(ldx_parquet_stream *stream);

#endif
