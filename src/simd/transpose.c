#include "simd/transpose.h"

#include <string.h>

#define UNROLLED _Pragma("GCC unroll 16")

typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef uint64_t words2 __attribute__((vector_size(16)));

/* Interleaving line i with line i + 8, four times over, is a transposition. */
static void transpose_square(const uint8_t *from, size_t from_stride, uint8_t *to,
                             size_t to_stride) {
    bytes16 lines[2][16];
    UNROLLED
    for (size_t i = 0; i < 16; i++)
        memcpy(&lines[0][i], from + i * from_stride, 16);
    UNROLLED
    for (size_t round = 0; round < 4; round++) {
        UNROLLED
        for (size_t i = 0; i < 8; i++) {
            bytes16 a = lines[round % 2][i], b = lines[round % 2][i + 8];
            lines[1 - round % 2][2 * i] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19,
                                                                  4, 20, 5, 21, 6, 22, 7, 23);
            lines[1 - round % 2][2 * i + 1] = __builtin_shufflevector(
                a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        }
    }
    UNROLLED
    for (size_t i = 0; i < 16; i++)
        memcpy(to + i * to_stride, &lines[0][i], 16);
}

void ldx_transpose_bytes(const uint8_t *from, size_t from_stride, size_t rows, size_t columns,
                         uint8_t *to, size_t to_stride) {
    if (rows < 16 || columns < 16) {
        for (size_t row = 0; row < rows; row++)
            for (size_t column = 0; column < columns; column++)
                to[column * to_stride + row] = from[row * from_stride + column];
        return;
    }
    /* The last square of each side overlaps the one before. */
    for (size_t next_row = 0; next_row < rows; next_row += 16) {
        size_t row = next_row + 16 <= rows ? next_row : rows - 16;
        for (size_t next_column = 0; next_column < columns; next_column += 16) {
            size_t column = next_column + 16 <= columns ? next_column : columns - 16;
            transpose_square(from + row * from_stride + column, from_stride,
                             to + column * to_stride + row, to_stride);
        }
    }
}

void ldx_transpose_bits(uint8_t *lines, size_t width) {
    static const uint64_t kept[] = {0x5555555555555555u, 0x3333333333333333u, 0x0F0F0F0F0F0F0F0Fu};
    for (size_t at = 0; at < width; at += 16) {
        words2 held[8];
        UNROLLED
        for (size_t i = 0; i < 8; i++)
            memcpy(&held[i], lines + i * width + at, 16);
        UNROLLED
        for (size_t round = 0; round < 3; round++) {
            UNROLLED
            for (size_t pair = 0; pair < 4; pair++) {
                size_t gap = (size_t)1 << round, low = pair / gap * 2 * gap + pair % gap;
                words2 moved = ((held[low] >> gap) ^ held[low + gap]) & kept[round];
                held[low + gap] ^= moved;
                held[low] ^= moved << gap;
            }
        }
        UNROLLED
        for (size_t i = 0; i < 8; i++)
            memcpy(lines + i * width + at, &held[i], 16);
    }
}
