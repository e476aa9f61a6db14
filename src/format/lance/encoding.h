/* The compressive encodings of Lance 2.1 and 2.2, which hold values, levels and dictionaries. */
#ifndef LDX_FORMAT_LANCE_ENCODING_H
#define LDX_FORMAT_LANCE_ENCODING_H

#include "format/compression.h"
#include "format/lance/block.h"

typedef enum ldx_lance_scheme {
    LDX_LANCE_ABSENT,
    LDX_LANCE_ALL_NULL,
    LDX_LANCE_FLAT,
    LDX_LANCE_VARIABLE,
    LDX_LANCE_BITPACKED,
    LDX_LANCE_INLINE_BITPACKED,
    LDX_LANCE_RUNS,
    LDX_LANCE_BYTE_STREAMS
} ldx_lance_scheme;

/* A CompressiveEncoding: what wraps the scheme, from the outside in, and then the scheme. */
typedef struct ldx_lance_encoding {
    ldx_compression compression;
    ldx_bytes symbols;
    ldx_lance_shape shape;
    bool has_validity[LDX_LANCE_MAX_FIXED_LISTS];
    ldx_lance_scheme scheme;
    uint64_t bits;       /* of an item, or of an offset */
    uint64_t inner_bits; /* of a packed item, or of a run's length */
} ldx_lance_encoding;

/* An empty message is an absent encoding. One that lakedex lacks is refused by name. */
LDX_MUST_USE ldx_status ldx_lance_encoding_parse(ldx_context *ctx, ldx_bytes message,
                                                 ldx_lance_encoding *encoding);

/* Holds a decoded block until the next is decoded. Starts zeroed. */
typedef struct ldx_lance_scratch {
    ldx_compressor compressor;
    ldx_buffer inflated;
    ldx_buffer decoded;
} ldx_lance_scratch;

void ldx_lance_scratch_release(ldx_lance_scratch *scratch);

/* Undoes the encoding's general compression, if it has any. */
LDX_MUST_USE ldx_status ldx_lance_inflate(ldx_context *ctx, const ldx_lance_encoding *encoding,
                                          ldx_lance_scratch *scratch, ldx_bytes *bytes);

/* The block may point into the input. A mini-block chunk has a buffer for each part of the
 * encoding; levels and dictionaries have them all in one. */
LDX_MUST_USE ldx_status ldx_lance_decode_chunk(ldx_context *ctx, const ldx_lance_encoding *encoding,
                                               ldx_bytes *buffers, size_t buffer_count,
                                               size_t count, ldx_lance_scratch *scratch,
                                               ldx_lance_block *block);
LDX_MUST_USE ldx_status ldx_lance_decode_whole(ldx_context *ctx, const ldx_lance_encoding *encoding,
                                               ldx_bytes bytes, size_t count,
                                               ldx_lance_scratch *scratch, ldx_lance_block *block);

#endif
