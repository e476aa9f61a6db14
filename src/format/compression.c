/* Each library behind one shape: decode into a window, and say whether it was large enough. */
#include "format/compression.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <limits.h>
#include <lz4.h>
#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

typedef enum outcome { DECODED, TOO_SMALL, DAMAGED, OUT_OF_MEMORY } outcome;

typedef struct window {
    uint8_t *data;
    size_t capacity;
    size_t size;
} window;

static outcome decode_stored(ldx_compressor *compressor, ldx_bytes input, window *out) {
    (void)compressor;
    if (input.size > out->capacity)
        return TOO_SMALL;
    memcpy(out->data, input.data, input.size);
    out->size = input.size;
    return DECODED;
}

static outcome decode_zstd(ldx_compressor *compressor, ldx_bytes input, window *out) {
    if (!compressor->zstd_decoder && !(compressor->zstd_decoder = ZSTD_createDCtx()))
        return OUT_OF_MEMORY;
    out->size = ZSTD_decompressDCtx(compressor->zstd_decoder, out->data, out->capacity, input.data,
                                    input.size);
    if (!ZSTD_isError(out->size))
        return DECODED;
    return ZSTD_getErrorCode(out->size) == ZSTD_error_dstSize_tooSmall ? TOO_SMALL : DAMAGED;
}

static outcome decode_snappy(ldx_compressor *compressor, ldx_bytes input, window *out) {
    (void)compressor;
    out->size = out->capacity;
    snappy_status status =
        snappy_uncompress((const char *)input.data, input.size, (char *)out->data, &out->size);
    return status == SNAPPY_OK ? DECODED : status == SNAPPY_BUFFER_TOO_SMALL ? TOO_SMALL : DAMAGED;
}

static outcome inflate_members(ldx_bytes input, int window_bits, window *out) {
    z_stream stream = {.next_in = input.data,
                       .avail_in = (uInt)input.size,
                       .next_out = out->data,
                       .avail_out = (uInt)out->capacity};
    if (inflateInit2(&stream, window_bits) != Z_OK)
        return OUT_OF_MEMORY;
    int status = inflate(&stream, Z_FINISH);
    /* Only gzip has members. Some writers of raw deflate leave a checksum after it. */
    while (window_bits > 0 && status == Z_STREAM_END && stream.avail_in > 0 &&
           inflateReset(&stream) == Z_OK)
        status = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    out->size = out->capacity - stream.avail_out;
    if (status == Z_STREAM_END)
        return DECODED;
    if (status == Z_MEM_ERROR)
        return OUT_OF_MEMORY;
    return status == Z_BUF_ERROR && stream.avail_out == 0 ? TOO_SMALL : DAMAGED;
}

static outcome decode_gzip(ldx_compressor *compressor, ldx_bytes input, window *out) {
    (void)compressor;
    enum { DETECT_HEADER = 32 };
    return inflate_members(input, MAX_WBITS + DETECT_HEADER, out);
}

static outcome decode_deflate(ldx_compressor *compressor, ldx_bytes input, window *out) {
    (void)compressor;
    return inflate_members(input, -MAX_WBITS, out);
}

static outcome decode_brotli(ldx_compressor *compressor, ldx_bytes input, window *out) {
    (void)compressor;
    BrotliDecoderState *state = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    if (!state)
        return OUT_OF_MEMORY;
    size_t room = out->capacity;
    uint8_t *next = out->data;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(state, &input.size, &input.data, &room, &next, NULL);
    BrotliDecoderErrorCode error = BrotliDecoderGetErrorCode(state);
    BrotliDecoderDestroyInstance(state);
    out->size = out->capacity - room;
    if (error >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES &&
        error <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES)
        return OUT_OF_MEMORY;
    if (result == BROTLI_DECODER_RESULT_SUCCESS)
        return DECODED;
    return result == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT ? TOO_SMALL : DAMAGED;
}

static outcome decode_lz4(ldx_compressor *compressor, ldx_bytes input, window *out) {
    (void)compressor;
    int size = LZ4_decompress_safe((const char *)input.data, (char *)out->data, (int)input.size,
                                   (int)out->capacity);
    out->size = (size_t)size;
    /* LZ4 does not tell a short window from damage. */
    return size >= 0 ? DECODED : TOO_SMALL;
}

static outcome decode_lz4_frames(ldx_compressor *compressor, ldx_bytes input, window *out) {
    (void)compressor;
    LZ4F_dctx *decoder;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&decoder, LZ4F_VERSION)))
        return OUT_OF_MEMORY;
    size_t expected, taken, given;
    out->size = 0;
    do {
        taken = input.size;
        given = out->capacity - out->size;
        expected =
            LZ4F_decompress(decoder, out->data + out->size, &given, input.data, &taken, NULL);
        input = (ldx_bytes){input.data + taken, input.size - taken};
        out->size += given;
    } while (!LZ4F_isError(expected) && input.size > 0 && taken + given > 0);
    LZ4F_freeDecompressionContext(decoder);
    if (expected == 0)
        return DECODED;
    return !LZ4F_isError(expected) && out->size == out->capacity ? TOO_SMALL : DAMAGED;
}

/* Old Parquet writers gave the same name to framed and to bare blocks. */
static outcome decode_lz4_hadoop(ldx_compressor *compressor, ldx_bytes input, window *out) {
    ldx_cursor cursor = ldx_cursor_over(input.data, input.size);
    for (out->size = 0; cursor.left > 0;) {
        size_t size = ldx_cursor_be(&cursor, 4);
        ldx_cursor block = ldx_cursor_slice(&cursor, ldx_cursor_be(&cursor, 4));
        window piece = {out->data + out->size, size, 0};
        if (cursor.failed || size > out->capacity - out->size ||
            decode_lz4(compressor, (ldx_bytes){block.at, block.left}, &piece) != DECODED ||
            piece.size != size)
            return decode_lz4(compressor, input, out);
        out->size += size;
    }
    return DECODED;
}

static const struct method {
    const char *name;
    outcome (*decode)(ldx_compressor *compressor, ldx_bytes input, window *out);
    uint32_t best_ratio;
} methods[] = {
    [LDX_COMPRESSION_NONE] = {"uncompressed", decode_stored, 1},
    [LDX_COMPRESSION_ZSTD] = {"zstd", decode_zstd, 1 << 16},
    [LDX_COMPRESSION_SNAPPY] = {"snappy", decode_snappy, 32},
    [LDX_COMPRESSION_GZIP] = {"gzip", decode_gzip, 1040},
    [LDX_COMPRESSION_DEFLATE] = {"deflate", decode_deflate, 1040},
    [LDX_COMPRESSION_BROTLI] = {"brotli", decode_brotli, 1 << 23},
    [LDX_COMPRESSION_LZ4] = {"LZ4", decode_lz4, 256},
    [LDX_COMPRESSION_LZ4_FRAME] = {"LZ4", decode_lz4_frames, 256},
    [LDX_COMPRESSION_LZ4_HADOOP] = {"LZ4", decode_lz4_hadoop, 256},
};

/* Several of the libraries count in ints, and none expects a null pointer. */
static outcome decode(ldx_compressor *compressor, ldx_compression method, ldx_bytes input,
                      window *out) {
    out->size = 0;
    if (input.size == 0)
        return DECODED;
    if (input.size > INT_MAX)
        return DAMAGED;
    uint8_t nowhere;
    window bounded = {out->data ? out->data : &nowhere, LDX_MIN(out->capacity, INT_MAX), 0};
    outcome result = methods[method].decode(compressor, input, &bounded);
    out->size = bounded.size;
    return result;
}

void ldx_compressor_release(ldx_compressor *compressor) {
    ZSTD_freeDCtx(compressor->zstd_decoder);
    ZSTD_freeCCtx(compressor->zstd_encoder);
    *compressor = (ldx_compressor){0};
}

bool ldx_compression_can_hold(ldx_compression method, uint64_t compressed, uint64_t size) {
    return size <= INT_MAX && ldx_divide_up(size, methods[method].best_ratio) <= compressed;
}

ldx_status ldx_decompress(ldx_context *ctx, ldx_compressor *compressor, ldx_compression method,
                          ldx_bytes input, void *into, size_t size) {
    window out = {into, size, 0};
    outcome result = decode(compressor, method, input, &out);
    if (result == OUT_OF_MEMORY)
        return ldx_fail_no_memory(ctx);
    if (result != DECODED || out.size != size)
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "damaged %s block: it does not hold the %zu bytes stated",
                        methods[method].name, size);
    return LDX_OK;
}

static size_t guess_size(ldx_compression method, ldx_bytes input) {
    if (method == LDX_COMPRESSION_ZSTD) {
        unsigned long long stated = ZSTD_getFrameContentSize(input.data, input.size);
        if (stated > 0 && ldx_compression_can_hold(method, input.size, stated))
            return stated;
    }
    return method == LDX_COMPRESSION_NONE ? input.size : 8 * input.size;
}

ldx_status ldx_decompress_append(ldx_context *ctx, ldx_compressor *compressor,
                                 ldx_compression method, ldx_bytes input, size_t limit,
                                 ldx_buffer *output) {
    for (size_t room = guess_size(method, input);; room *= 4) {
        room = LDX_MIN(room, limit);
        LDX_TRY(ldx_buffer_reserve(ctx, output, room + 1));
        window out = {output->data + output->size, room, 0};
        outcome result = decode(compressor, method, input, &out);
        if (result == DECODED) {
            output->size += out.size;
            return LDX_OK;
        }
        if (result == OUT_OF_MEMORY)
            return ldx_fail_no_memory(ctx);
        if (result == DAMAGED || !ldx_compression_can_hold(method, input.size, room))
            return ldx_fail(ctx, LDX_BAD_DATA, "damaged %s block", methods[method].name);
        if (room == limit)
            return ldx_fail(ctx, LDX_BAD_DATA,
                            "a %s block is damaged or passes the limit of %zu bytes",
                            methods[method].name, limit);
    }
}

ldx_status ldx_compress_zstd(ldx_context *ctx, ldx_compressor *compressor, ldx_bytes input,
                             int level, ldx_buffer *output) {
    if (!compressor->zstd_encoder && !(compressor->zstd_encoder = ZSTD_createCCtx()))
        return ldx_fail_no_memory(ctx);
    size_t bound = ZSTD_compressBound(input.size);
    LDX_TRY(ldx_buffer_reserve(ctx, output, bound));
    size_t size = ZSTD_compressCCtx(compressor->zstd_encoder, output->data + output->size, bound,
                                    input.data, input.size, level);
    /* With room for the worst case, only an allocation can fail. */
    if (ZSTD_isError(size))
        return ldx_fail_no_memory(ctx);
    output->size += size;
    return LDX_OK;
}
