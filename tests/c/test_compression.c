/* Each method against blocks made by its own library. */
#include "base/random.h"
#include "format/compression.h"
#include "format/piecewise.h"
#include "support/testing.h"

#include <lz4.h>
#include <lz4frame.h>
#include <snappy-c.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

enum { PLAIN_SIZE = 100000, ROOM = 2 * PLAIN_SIZE };

static size_t deflate_block(uint8_t *plain, int window_bits, uint8_t *block) {
    z_stream stream = {
        .next_in = plain, .avail_in = PLAIN_SIZE, .next_out = block, .avail_out = ROOM};
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY),
                     Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return stream.total_out;
}

static size_t zstd_without_size(const uint8_t *plain, uint8_t *block) {
    ZSTD_CCtx *encoder = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(encoder, ZSTD_c_contentSizeFlag, 0);
    size_t size = ZSTD_compress2(encoder, block, ROOM, plain, PLAIN_SIZE);
    ZSTD_freeCCtx(encoder);
    return size;
}

static size_t make_block(ldx_compression method, uint8_t *plain, uint8_t *block) {
    size_t size = ROOM;
    switch (method) {
    case LDX_COMPRESSION_ZSTD:
        return zstd_without_size(plain, block);
    case LDX_COMPRESSION_SNAPPY:
        snappy_compress((char *)plain, PLAIN_SIZE, (char *)block, &size);
        return size;
    case LDX_COMPRESSION_GZIP:
        return deflate_block(plain, 16 + MAX_WBITS, block);
    case LDX_COMPRESSION_DEFLATE:
        return deflate_block(plain, -MAX_WBITS, block);
    case LDX_COMPRESSION_LZ4_FRAME:
        return LZ4F_compressFrame(block, ROOM, plain, PLAIN_SIZE, NULL);
    default:
        return (size_t)LZ4_compress_default((char *)plain, (char *)block, PLAIN_SIZE, ROOM);
    }
}

static void blocks_decode_within_their_bounds(void **state) {
    static const ldx_compression methods[] = {LDX_COMPRESSION_ZSTD,      LDX_COMPRESSION_SNAPPY,
                                              LDX_COMPRESSION_GZIP,      LDX_COMPRESSION_DEFLATE,
                                              LDX_COMPRESSION_LZ4,       LDX_COMPRESSION_LZ4_FRAME,
                                              LDX_COMPRESSION_LZ4_HADOOP};
    static uint8_t plain[PLAIN_SIZE], block[ROOM], decoded[PLAIN_SIZE + 1];
    ldx_context *ctx = testing_context(state);
    ldx_compressor compressor = {0};
    for (size_t i = 0; i < PLAIN_SIZE; i++)
        plain[i] = (uint8_t)(i / 5000);
    for (const ldx_compression *method = methods; method < methods + LDX_COUNT_OF(methods);
         method++) {
        ldx_bytes input = {block, make_block(*method, plain, block)}, cut = {block, input.size - 5};
        assert_true(ldx_compression_can_hold(*method, input.size, PLAIN_SIZE));
        assert_false(ldx_compression_can_hold(*method, input.size, INT32_MAX));
        assert_ok(ldx_decompress(ctx, &compressor, *method, input, decoded, PLAIN_SIZE));
        assert_memory_equal(decoded, plain, PLAIN_SIZE);
        assert_fails(ldx_decompress(ctx, &compressor, *method, input, decoded, PLAIN_SIZE - 1),
                     LDX_BAD_DATA, "damaged");
        assert_fails(ldx_decompress(ctx, &compressor, *method, input, decoded, PLAIN_SIZE + 1),
                     LDX_BAD_DATA, "damaged");

        ldx_buffer output = {0};
        assert_ok(ldx_buffer_append(ctx, &output, "x", 1));
        assert_fails(
            ldx_decompress_append(ctx, &compressor, *method, input, PLAIN_SIZE - 1, &output),
            LDX_BAD_DATA, "limit");
        assert_fails(ldx_decompress_append(ctx, &compressor, *method, cut, 1 << 30, &output),
                     LDX_BAD_DATA, "damaged");
        assert_ok(ldx_decompress_append(ctx, &compressor, *method, input, PLAIN_SIZE, &output));
        assert_int_equal(output.size, 1 + PLAIN_SIZE);
        assert_memory_equal(output.data + 1, plain, PLAIN_SIZE);
        ldx_buffer_release(&output);
    }
    ldx_compressor_release(&compressor);
}

/* Feeds the block in slices of up to `slice` bytes, until it is done or no longer advances. */
static void decode_in_pieces(ldx_context *ctx, ldx_piecewise *decoder, ldx_bytes block,
                             size_t slice, ldx_buffer *output) {
    output->size = 0;
    for (size_t taken = 0, before = SIZE_MAX;
         output->size < PLAIN_SIZE && taken + output->size != before;) {
        before = taken + output->size;
        size_t offered = LDX_MIN(slice, block.size - taken);
        ldx_cursor input = ldx_cursor_over(block.data + taken, offered);
        assert_ok(ldx_piecewise_next(ctx, decoder, &input,
                                     LDX_MIN(PLAIN_SIZE - output->size, 64 << 10), output));
        taken += offered - input.left;
    }
}

static void blocks_decode_in_pieces_that_end_anywhere(void **state) {
    static const ldx_compression methods[] = {LDX_COMPRESSION_ZSTD, LDX_COMPRESSION_GZIP,
                                              LDX_COMPRESSION_LZ4};
    static uint8_t plain[PLAIN_SIZE], block[ROOM];
    ldx_context *ctx = testing_context(state);
    uint64_t random = 1;
    /* Stretches of noise and of repeats, short and long, from near and far. */
    for (size_t at = 0; at < PLAIN_SIZE;) {
        uint64_t dice = ldx_random_next(&random);
        size_t distance = (dice >> 8) % (dice & 1 ? 24 : 60000),
               size = (dice >> 32) % (dice & 30 ? 20 : 900);
        for (; size > 0 && at < PLAIN_SIZE; size--, at++)
            plain[at] = dice & 96 && distance - 1 < at ? plain[at - distance]
                                                       : (uint8_t)ldx_random_next(&random);
    }
    ldx_piecewise decoder = {0};
    ldx_buffer output = {0};
    for (size_t round = 0; round < 90; round++) {
        ldx_compression method = methods[round % LDX_COUNT_OF(methods)];
        ldx_bytes input = {block, make_block(method, plain, block)};
        size_t slice = 32 + round * round * round;
        ldx_piecewise_start(&decoder, method);
        decode_in_pieces(ctx, &decoder, input, slice, &output);
        assert_int_equal(output.size, PLAIN_SIZE);
        assert_memory_equal(output.data, plain, PLAIN_SIZE);

        for (size_t damage = 0; damage < 20; damage++)
            block[ldx_random_next(&random) % input.size] ^= 0xFF;
        ldx_piecewise_start(&decoder, method);
        decode_in_pieces(ctx, &decoder, input, slice, &output);
        assert_true(output.size <= PLAIN_SIZE);
    }
    ldx_buffer_release(&output);
    ldx_piecewise_release(&decoder);
}

static void zstd_frames_are_appended(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_compressor compressor = {0};
    ldx_buffer frames = {0};
    assert_ok(
        ldx_compress_zstd(ctx, &compressor, (ldx_bytes){(const uint8_t *)"lake", 4}, 1, &frames));
    assert_ok(
        ldx_compress_zstd(ctx, &compressor, (ldx_bytes){(const uint8_t *)"dex", 4}, 1, &frames));
    char text[8];
    assert_int_equal(ZSTD_decompress(text, sizeof text, frames.data, frames.size), sizeof text);
    assert_string_equal(text, "lakedex");
    ldx_buffer_release(&frames);
    ldx_compressor_release(&compressor);
}

int main(void) {
    const struct CMUnitTest tests[] = {TESTING_CASE(blocks_decode_within_their_bounds),
                                       TESTING_CASE(blocks_decode_in_pieces_that_end_anywhere),
                                       TESTING_CASE(zstd_frames_are_appended)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
