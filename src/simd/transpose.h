/* Turning rows into the column and bit-plane orders that index files keep, and back. Written in the
 * compiler's 16-byte vectors, which every supported processor has. */
#ifndef LDX_SIMD_TRANSPOSE_H
#define LDX_SIMD_TRANSPOSE_H

#include <stddef.h>
#include <stdint.h>

/* to[column][row] = from[row][column]. The strides are the bytes from one line to the next. */
void ldx_transpose_bytes(const uint8_t *from, size_t from_stride, size_t rows, size_t columns,
                         uint8_t *to, size_t to_stride);

/* Takes eight lines of `width` bytes, a multiple of 16. At each place, bit j of line i and bit i of
 * line j change places. */
void ldx_transpose_bits(uint8_t *lines, size_t width);

#endif
