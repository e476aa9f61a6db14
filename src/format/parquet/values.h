/* The values of one page, in any encoding, decoded as far as they are asked for.
 *
 * They are appended to an array in their stored form: a fixed width each in `values`, booleans a
 * byte, or byte arrays with `offsets`. The array's type is not looked at. */
#ifndef LDX_FORMAT_PARQUET_VALUES_H
#define LDX_FORMAT_PARQUET_VALUES_H

#include "format/parquet/pages.h"
#include "format/parquet/rle.h"

typedef enum ldx_parquet_encoding {
    LDX_PARQUET_PLAIN = 0,
    LDX_PARQUET_PLAIN_DICTIONARY = 2,
    LDX_PARQUET_RLE = 3,
    LDX_PARQUET_BIT_PACKED = 4,
    LDX_PARQUET_DELTA_BINARY_PACKED = 5,
    LDX_PARQUET_DELTA_LENGTH_BYTE_ARRAY = 6,
    LDX_PARQUET_DELTA_BYTE_ARRAY = 7,
    LDX_PARQUET_RLE_DICTIONARY = 8,
    LDX_PARQUET_BYTE_STREAM_SPLIT = 9
} ldx_parquet_encoding;

/* Integers in DELTA_BINARY_PACKED. */
typedef struct ldx_parquet_deltas {
    ldx_cursor input;
    uint64_t left, last, least_delta;
    bool is_first;
    size_t miniblocks, miniblock_size;
    ldx_cursor widths; /* of the block's remaining miniblocks */
    const uint8_t *packed;
    size_t packed_at, packed_left;
    unsigned width;
} ldx_parquet_deltas;

typedef struct ldx_parquet_split_stream {
    ldx_parquet_pages pages;
    ldx_cursor input;
} ldx_parquet_split_stream;

typedef struct ldx_parquet_dictionary ldx_parquet_dictionary;

/* Starts zeroed, and serves one page after another. */
typedef struct ldx_parquet_values ldx_parquet_values;
struct ldx_parquet_values {
    ldx_status (*read)(ldx_context *ctx, ldx_parquet_values *values, size_t count, ldx_array *into);
    size_t width;
    ldx_cursor input;
    const ldx_parquet_dictionary *dictionary;
    ldx_rle indices;
    ldx_parquet_deltas numbers, prefixes;
    ldx_buffer previous; /* the last value, which the next may share a prefix with */
    size_t split_at;

    /* For a page that comes in pieces: see large_values.h. */
    ldx_parquet_pages *pages;
    ldx_status (*read_run)(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                           ldx_array *into);
    ldx_buffer lengths;
    ldx_parquet_split_stream *streams; /* for each byte of a value but the first */
    size_t split_left;
};

static inline ldx_status ldx_parquet_damaged_values(ldx_context *ctx) {
    return ldx_parquet_damaged(ctx, "page: its values do not decode");
}

static inline bool ldx_parquet_uses_dictionary(uint32_t encoding) {
    return encoding == LDX_PARQUET_PLAIN_DICTIONARY || encoding == LDX_PARQUET_RLE_DICTIONARY;
}

/* `dictionary` is needed only by the encodings that use one. */
LDX_MUST_USE ldx_status ldx_parquet_values_start(ldx_context *ctx, ldx_parquet_values *values,
                                                 const ldx_parquet_leaf *leaf, uint32_t encoding,
                                                 ldx_cursor input,
                                                 const ldx_parquet_dictionary *dictionary);
/* `scratch` is for the encodings that cannot pass a value without decoding it. */
LDX_MUST_USE ldx_status ldx_parquet_values_skip(ldx_context *ctx, ldx_parquet_values *values,
                                                size_t count, ldx_array *scratch);
void ldx_parquet_values_release(ldx_parquet_values *values);

/* For plain byte arrays that need not be held whole: the size of the next, and then its bytes, of
 * which `most` are left. A piece holds until the next call. */
LDX_MUST_USE ldx_status ldx_parquet_next_plain_size(ldx_context *ctx, ldx_parquet_values *values,
                                                    size_t *size);
LDX_MUST_USE ldx_status ldx_parquet_next_piece(ldx_context *ctx, ldx_parquet_values *values,
                                               size_t most, ldx_bytes *piece);

/* What follows a run of integers in DELTA_BINARY_PACKED; failed if it ends first. */
ldx_cursor ldx_parquet_pass_lengths(ldx_cursor input);

/* An array for values in stored form, of any width. */
LDX_MUST_USE ldx_status ldx_parquet_stored_init(ldx_context *ctx, ldx_array *array);

#endif
