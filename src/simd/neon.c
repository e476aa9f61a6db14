/* NEON, which every 64-bit Arm processor has. */
#include "simd/variants.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <string.h>

#define KERNEL static
#define INLINE static inline __attribute__((always_inline))

enum { LANES = 4, TILE_ROWS = 4, TILE_VECTORS = 4 };
typedef float32x4_t vector;
typedef int64x2_t integers;

INLINE vector splat(float value) { return vdupq_n_f32(value); }
INLINE vector load(const float *from) { return vld1q_f32(from); }
INLINE void store(float *to, vector values) { vst1q_f32(to, values); }
INLINE vector load_some(const float *from, size_t count) {
    return (vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
INLINE void store_some(float *to, size_t count, vector values) {
    for (size_t i = 0; i < count; i++)
        to[i] = values[i];
}
INLINE vector load_halves(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}
INLINE void store_halves(uint16_t *to, vector values) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(values)));
}
INLINE vector where_less(vector a, vector b, vector x, vector y) {
    return vbslq_f32(vcltq_f32(a, b), x, y);
}
INLINE vector multiply_add(vector a, vector b, vector c) { return vfmaq_f32(c, a, b); }
/* As on x86, a NaN in `a` gives `b`. */
INLINE vector lesser(vector a, vector b) { return vminnmq_f32(a, b); }
INLINE vector greater(vector a, vector b) { return vmaxnmq_f32(a, b); }
INLINE vector magnitude(vector values) { return vabsq_f32(values); }
INLINE vector with_sign_of(vector positive, vector sign) {
    return vbslq_f32(vdupq_n_u32(1u << 31), sign, positive);
}
INLINE float sum_of(vector values) { return vaddvq_f32(values); }
INLINE float least_of(vector values) { return vminnmvq_f32(values); }
INLINE unsigned at_most(vector a, vector b) {
    return vaddvq_u32(vcleq_f32(a, b) & (uint32x4_t){1, 2, 4, 8});
}

INLINE vector load_bytes(const uint8_t *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word)))));
}

INLINE void store_bytes(uint8_t *to, vector values) {
    uint16x4_t words = vmovn_u32(vcvtq_u32_f32(values));
    uint32_t word = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(words, words))), 0);
    memcpy(to, &word, sizeof word);
}

INLINE void interleave(vector a, vector b, vector both[2]) {
    both[0] = vzip1q_f32(a, b);
    both[1] = vzip2q_f32(a, b);
}

INLINE void sums_of_four(const vector values[4], float sums[4]) {
    store(sums, vpaddq_f32(vpaddq_f32(values[0], values[1]), vpaddq_f32(values[2], values[3])));
}

INLINE vector hadamard_lanes(vector values) {
    values = multiply_add(values, (vector){1, -1, 1, -1}, vrev64q_f32(values));
    return multiply_add(values, (vector){1, 1, -1, -1}, vextq_f32(values, values, 2));
}

INLINE integers load_integers(const void *from) { return (integers)vld1q_u8(from); }
INLINE integers splat_integer(int32_t value) { return (integers)vdupq_n_s32(value); }
INLINE vector to_floats(integers values) { return vcvtq_f32_s32((int32x4_t)values); }
INLINE integers add_integers(integers a, integers b) {
    return (integers)vaddq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE integers add_products(integers sums, integers small_bytes, integers signed_bytes) {
    int8x16_t a = (int8x16_t)small_bytes, b = (int8x16_t)signed_bytes;
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return (integers)vpadalq_s16((int32x4_t)sums, pairs);
}

INLINE void integer_sums_of_four(const integers values[4], int32_t sums[4]) {
    vst1q_s32(sums, vpaddq_s32(vpaddq_s32((int32x4_t)values[0], (int32x4_t)values[1]),
                               vpaddq_s32((int32x4_t)values[2], (int32x4_t)values[3])));
}

#include "simd/bit_kernels.h"
#include "simd/byte_kernels.h"
#include "simd/double_kernels.h"
#include "simd/float_kernels.h"
#include "simd/rotation_kernels.h"
#include "simd/selection_kernels.h"

/* A block keeps the 16 rows' bytes for one table together, in order. */
KERNEL void pack_signs(const uint8_t *levels, size_t length, unsigned bit, size_t row,
                       uint8_t *block) {
    const uint8x8_t places = {1, 2, 4, 8, 16, 32, 64, 128}, wanted = vdup_n_u8((uint8_t)(1 << bit));
    for (size_t i = 0; i < length; i += 8)
        block[2 * i + row] = vaddv_u8(vtst_u8(vld1_u8(levels + i), wanted) & places);
}

#define SIGN_PLACE(row, byte, length) (16 * (byte) + (row))
#define SIGN_RUN 1
#include "simd/sign_places.h"

/* Adds one query's look-ups for bytes `first` to `end` of a block's rows, which fit 16 bits. */
INLINE void add_look_ups(const uint8_t *signs, size_t first, size_t end, const uint8_t *tables,
                         uint32x4_t sums[4]) {
    uint16x8_t low = vdupq_n_u16(0), high = low;
    for (size_t at = first; at < end; at++) {
        const uint8_t *table = tables + ldx_sign_table_at(2 * at);
        uint8x16_t bytes = vld1q_u8(signs + LDX_SIGN_BLOCK_ROWS * at);
        uint8x16_t found =
            vqtbl1q_u8(vld1q_u8(table), bytes & 15) + vqtbl1q_u8(vld1q_u8(table + 64), bytes >> 4);
        low = vaddw_u8(low, vget_low_u8(found));
        high = vaddw_high_u8(high, found);
    }
    sums[0] = vaddw_u16(sums[0], vget_low_u16(low));
    sums[1] = vaddw_high_u16(sums[1], low);
    sums[2] = vaddw_u16(sums[2], vget_low_u16(high));
    sums[3] = vaddw_high_u16(sums[3], high);
}

INLINE void sign_tile(const ldx_sign_blocks *blocks, size_t block, const ldx_sign_query *query) {
    enum { STEPS_IN_16_BITS = 256 };
    const size_t steps = blocks->length / 8, row = block * LDX_SIGN_BLOCK_ROWS;
    uint32x4_t sums[4] = {0};
    for (size_t first = 0, end; first < steps; first = end) {
        end = first + STEPS_IN_16_BITS < steps ? first + STEPS_IN_16_BITS : steps;
        add_look_ups(blocks->signs + row * steps, first, end, query->table, sums);
    }
    unsigned mask = 0;
    UNROLLED
    for (size_t j = 0; j < 4; j++)
        mask |= store_bounds(blocks, row + j * LANES, query, vcvtq_f32_u32(sums[j])) << j * LANES;
    query->masks[block] = (uint16_t)mask;
}

KERNEL void scan_signs(const ldx_sign_blocks *blocks, const ldx_sign_query *queries, size_t count) {
    for (size_t block = 0; block < blocks->count; block++)
        for (size_t j = 0; j < count; j++)
            sign_tile(blocks, block, &queries[j]);
}

/* NEON cannot close up a vector's lanes cheaply. */
KERNEL size_t add_row_bounds(const ldx_row_bounds *bounds, size_t count, uint32_t *rows,
                             float *sums) {
    return ldx_scalar_kernels.add_row_bounds(bounds, count, rows, sums);
}

const ldx_kernel_table ldx_neon_kernels = LDX_KERNEL_TABLE("neon");
#endif
