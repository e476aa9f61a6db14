/* Decompresses a block that is too large to hold, a piece at a time. */
#ifndef LDX_FORMAT_PIECEWISE_H
#define LDX_FORMAT_PIECEWISE_H

#include "format/compression.h"

/* An LZ4 sequence, as far as it is still to be written. */
typedef struct ldx_lz4_sequence {
    size_t literals;
    bool awaits_match; /* its distance and the rest of its length follow the literals */
    size_t match, distance;
} ldx_lz4_sequence;

/* Starts zeroed, and serves one block after another. */
typedef struct ldx_piecewise {
    ldx_compression method;
    bool is_first;
    struct ZSTD_DCtx_s *zstd;
    struct z_stream_s *gzip;
    struct BrotliDecoderStateStruct *brotli;
    ldx_lz4_sequence lz4;
    ldx_buffer scratch; /* snappy's input, or LZ4's latest output */
} ldx_piecewise;

void ldx_piecewise_start(ldx_piecewise *decoder, ldx_compression method);
/* Decodes from the start of `input`, which need not reach the block's end, and appends up to `room`
 * bytes. `room` is a multiple of 64 KiB or all that the block has left. Takes nothing and appends
 * nothing where the block is damaged or does not come in pieces: framed LZ4, raw deflate, and
 * snappy from an unusual encoder. */
LDX_MUST_USE ldx_status ldx_piecewise_next(ldx_context *ctx, ldx_piecewise *decoder,
                                           ldx_cursor *input, size_t room, ldx_buffer *output);
void ldx_piecewise_release(ldx_piecewise *decoder);

#endif
