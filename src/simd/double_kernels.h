/* Sums in doubles over vectors of floats. Every instruction set adds the same terms in the same
 * order, so equal rows get equal distances on every machine. The includer defines KERNEL. */
#ifndef LDX_SIMD_DOUBLE_KERNELS_H
#define LDX_SIMD_DOUBLE_KERNELS_H

#include <stdbool.h>
#include <stddef.h>

typedef double four_doubles __attribute__((vector_size(4 * sizeof(double))));

static inline __attribute__((always_inline)) double
sum_in_doubles(const float *a, const float *b, size_t length, bool squares_gap) {
    four_doubles sums[4] = {{0}, {0}, {0}, {0}};
    for (; length >= 16; length -= 16) {
        _Pragma("GCC unroll 4") for (size_t j = 0; j < 4; j++, a += 4, b += 4) {
            four_doubles x = {a[0], a[1], a[2], a[3]}, y = {b[0], b[1], b[2], b[3]};
            sums[j] += squares_gap ? (x - y) * (x - y) : x * y;
        }
    }
    double rest = 0;
    for (size_t i = 0; i < length; i++) {
        double x = a[i], y = b[i];
        rest += squares_gap ? (x - y) * (x - y) : x * y;
    }
    four_doubles all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return (all[0] + all[2]) + (all[1] + all[3]) + rest;
}

KERNEL double double_dot(const float *a, const float *b, size_t length) {
    return sum_in_doubles(a, b, length, false);
}

KERNEL double double_squared_distance(const float *a, const float *b, size_t length) {
    return sum_in_doubles(a, b, length, true);
}

#endif
