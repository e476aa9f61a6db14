/* Copies signs to their places in blocks. The includer defines KERNEL and SIGN_PLACE(row, byte,
 * length), and SIGN_RUN as the number of a row's bytes that stay together. */
#ifndef LDX_SIMD_SIGN_PLACES_H
#define LDX_SIMD_SIGN_PLACES_H

#include "simd/variants.h"

#include <string.h>

KERNEL void place_signs(const uint8_t *signs, size_t bytes, size_t rows, size_t first,
                        size_t length, uint8_t *blocks) {
    for (size_t row = first; row < first + rows; row++, signs += bytes) {
        size_t lane = row % LDX_SIGN_BLOCK_ROWS, byte = 0;
        uint8_t *block = blocks + (row - lane) * (length / 8);
        for (; byte + 8 <= bytes; byte += 8) {
#pragma GCC unroll 8
            for (size_t at = 0; at < 8; at += SIGN_RUN)
                memcpy(block + SIGN_PLACE(lane, byte + at, length), signs + byte + at, SIGN_RUN);
        }
        for (; byte < bytes; byte++)
            block[SIGN_PLACE(lane, byte, length)] = signs[byte];
    }
}

#endif
