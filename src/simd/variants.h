/* The kernel tables, and what they agree on. */
#ifndef LDX_SIMD_VARIANTS_H
#define LDX_SIMD_VARIANTS_H

#include "simd/kernels.h"

extern const ldx_kernel_table ldx_scalar_kernels;
#ifdef __x86_64__
extern const ldx_kernel_table ldx_avx2_kernels, ldx_avx512_kernels;
#elif defined(__aarch64__)
extern const ldx_kernel_table ldx_neon_kernels;
#endif

/* Each table's file names its functions as the table's fields. */
#define LDX_KERNEL_TABLE(name)                                                                     \
    {                                                                                              \
        name, all_finite, half_to_float, float_to_half, dot, squared_distance, double_dot,         \
            double_squared_distance, scale_subtract, nearest_words, least, least_of_rows,          \
            mark_least, count_at_most, find_at_most, find_within, insert_key, to_bytes, add_bytes, \
            pack_strip, byte_panel_scores, byte_row_dots, code_dots, bit_distances, pick_apart,    \
            hadamard, mix_rows, level_sums, pack_signs, place_signs, sign_table, scan_signs,       \
            add_row_bounds                                                                         \
    }

/* Signs come in chunks of 32 to a row: 4 bytes a row, 64 a block. A chunk's table has 16 entries
 * for the low half of each of the 4 bytes, then 16 for each high half. */
enum { LDX_CHUNK_SIGNS = 32, LDX_CHUNK_BYTES = 64, LDX_CHUNK_TABLE_BYTES = 128 };

/* Where the entries for values 4 * quad to 4 * quad + 3 start. */
static inline size_t ldx_sign_table_at(size_t quad) {
    return quad / 8 * LDX_CHUNK_TABLE_BYTES + quad % 2 * 64 + quad % 8 / 2 * 16;
}

#endif
