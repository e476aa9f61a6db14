#include "index/bits.h"

#include "base/memory.h"

#include <string.h>

enum { CHUNK_BYTES = 256 << 10 };

void ldx_bits_from_bytes(const float *values, size_t bytes, uint64_t *words) {
    words[ldx_bit_words(bytes) - 1] = 0;
    for (size_t at = 0; at < bytes; at++)
        ((uint8_t *)words)[at] = (uint8_t)(int)values[at];
}

static void put_coordinates(uint8_t byte, float *coordinates) {
    static const float of_nibble[16][4] = {{0, 0, 0, 0}, {1, 0, 0, 0}, {0, 1, 0, 0}, {1, 1, 0, 0},
                                           {0, 0, 1, 0}, {1, 0, 1, 0}, {0, 1, 1, 0}, {1, 1, 1, 0},
                                           {0, 0, 0, 1}, {1, 0, 0, 1}, {0, 1, 0, 1}, {1, 1, 0, 1},
                                           {0, 0, 1, 1}, {1, 0, 1, 1}, {0, 1, 1, 1}, {1, 1, 1, 1}};
    memcpy(coordinates, of_nibble[byte % 16], sizeof *of_nibble);
    memcpy(coordinates + 4, of_nibble[byte / 16], sizeof *of_nibble);
}

void ldx_bits_to_coordinates(const uint8_t *packed, size_t bytes, float *coordinates) {
    for (size_t at = 0; at < bytes; at++)
        put_coordinates(packed[at], coordinates + 8 * at);
}

void ldx_bits_from_coordinates(const float *coordinates, size_t bytes, uint8_t *packed) {
    for (size_t at = 0; at < bytes; at++, coordinates += 8) {
        unsigned byte = 0;
#pragma GCC unroll 8
        for (size_t bit = 0; bit < 8; bit++)
            byte |= (unsigned)(coordinates[bit] >= 0.5f) << bit;
        packed[at] = (uint8_t)byte;
    }
}

typedef struct unpacking {
    size_t bytes;
    ldx_batch_fn visit;
    void *payload;
} unpacking;

static ldx_status unpack_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                               size_t worker) {
    const unpacking *self = payload;
    size_t row_bytes = 8 * self->bytes * sizeof(float);
    size_t step = LDX_MIN(ldx_divide_up(CHUNK_BYTES, row_bytes), batch->count);
    float *coordinates = ldx_alloc(ctx, step, row_bytes);
    ldx_status status = coordinates ? LDX_OK : LDX_NO_MEMORY;
    for (size_t first = 0; status == LDX_OK && first < batch->count; first += step) {
        ldx_batch chunk = {LDX_MIN(batch->count - first, step), batch->ids + first, coordinates};
        const float *values = batch->vectors + first * self->bytes;
        for (size_t at = 0; at < chunk.count * self->bytes; at++)
            put_coordinates((uint8_t)(int)values[at], coordinates + 8 * at);
        status = self->visit(ctx, self->payload, &chunk, worker);
    }
    ldx_free(coordinates);
    return status;
}

static ldx_status scan(ldx_context *ctx, ldx_source *source, size_t workers, ldx_batch_fn visit,
                       void *payload) {
    const ldx_bit_source *self = (const ldx_bit_source *)source;
    return self->packed->scan(ctx, self->packed, workers, unpack_batch,
                              &(unpacking){self->bytes, visit, payload});
}

ldx_bit_source ldx_bit_source_over(ldx_source *packed, size_t bytes) {
    return (ldx_bit_source){{.rows = packed->rows, .scan = scan}, packed, bytes};
}
