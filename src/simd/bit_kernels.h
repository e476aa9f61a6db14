/* Packed bits. The compiler picks each instruction set's popcount. The includer defines KERNEL. */
#ifndef LDX_SIMD_BIT_KERNELS_H
#define LDX_SIMD_BIT_KERNELS_H

#include <stddef.h>
#include <stdint.h>

KERNEL void bit_distances(const uint64_t *words, size_t length, const uint32_t *rows, size_t count,
                          const uint64_t *query, float *distances) {
    for (size_t at = 0; at < count; at++) {
        const uint64_t *row = words + (rows ? rows[at] : at) * length;
        int differing = 0;
        _Pragma("GCC unroll 4") for (size_t i = 0; i < length; i++) differing +=
            __builtin_popcountll(row[i] ^ query[i]);
        distances[at] = (float)differing;
    }
}

#endif
