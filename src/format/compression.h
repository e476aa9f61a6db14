/* Block compression, for every format that has any. Output sizes are always bounded by the caller.
 */
#ifndef LDX_FORMAT_COMPRESSION_H
#define LDX_FORMAT_COMPRESSION_H

#include "base/cursor.h"

typedef enum ldx_compression {
    LDX_COMPRESSION_NONE,
    LDX_COMPRESSION_ZSTD,    /* one or more frames, which need not state their size */
    LDX_COMPRESSION_SNAPPY,  /* one raw block */
    LDX_COMPRESSION_GZIP,    /* one or more members, or a zlib stream */
    LDX_COMPRESSION_DEFLATE, /* raw, with no header */
    LDX_COMPRESSION_BROTLI,
    LDX_COMPRESSION_LZ4,       /* one raw block */
    LDX_COMPRESSION_LZ4_FRAME, /* one or more frames */
    LDX_COMPRESSION_LZ4_HADOOP /* blocks behind big-endian sizes, or else one raw block */
} ldx_compression;

/* Keeps what is costly to set up from one block to the next. Starts zeroed; for one thread. */
typedef struct ldx_compressor {
    struct ZSTD_DCtx_s *zstd_decoder;
    struct ZSTD_CCtx_s *zstd_encoder;
} ldx_compressor;

void ldx_compressor_release(ldx_compressor *compressor);

/* LDX_BAD_DATA unless `input` holds exactly `size` bytes. */
LDX_MUST_USE ldx_status ldx_decompress(ldx_context *ctx, ldx_compressor *compressor,
                                       ldx_compression method, ldx_bytes input, void *into,
                                       size_t size);
/* For a block of unknown size: appends it to `output`. LDX_BAD_DATA if it passes `limit` bytes. */
LDX_MUST_USE ldx_status ldx_decompress_append(ldx_context *ctx, ldx_compressor *compressor,
                                              ldx_compression method, ldx_bytes input, size_t limit,
                                              ldx_buffer *output);
/* Whether `compressed` bytes could hold `size` at the method's best ratio. Ask before allocating a
 * size that a file states. */
bool ldx_compression_can_hold(ldx_compression method, uint64_t compressed, uint64_t size);

/* Appends one frame, which states its size. */
LDX_MUST_USE ldx_status ldx_compress_zstd(ldx_context *ctx, ldx_compressor *compressor,
                                          ldx_bytes input, int level, ldx_buffer *output);

#endif
