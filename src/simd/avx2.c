/* AVX2 with FMA and F16C: Haswell, Zen and later. */
#include "simd/prefetch.h"
#include "simd/variants.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET target("avx2,fma,f16c,popcnt")
#define KERNEL static __attribute__((TARGET))
#define INLINE static inline __attribute__((always_inline, TARGET))

enum { LANES = 8, TILE_ROWS = 4, TILE_VECTORS = 2 };
typedef __m256 vector;
typedef __m256i integers;

INLINE __m256i first_lanes(size_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
INLINE __m256i load_integers(const void *from) { return _mm256_loadu_si256(from); }
INLINE __m128 low_half(vector values) { return _mm256_castps256_ps128(values); }
INLINE __m128 high_half(vector values) { return _mm256_extractf128_ps(values, 1); }
INLINE vector splat(float value) { return _mm256_set1_ps(value); }
INLINE vector load(const float *from) { return _mm256_loadu_ps(from); }
INLINE void store(float *to, vector values) { _mm256_storeu_ps(to, values); }
INLINE vector load_some(const float *from, size_t count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}
INLINE void store_some(float *to, size_t count, vector values) {
    _mm256_maskstore_ps(to, first_lanes(count), values);
}
INLINE vector load_bytes(const uint8_t *from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}
INLINE vector load_halves(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}
INLINE void store_halves(uint16_t *to, vector values) {
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
INLINE vector where_less(vector a, vector b, vector x, vector y) {
    return _mm256_blendv_ps(y, x, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}
INLINE vector multiply_add(vector a, vector b, vector c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vector lesser(vector a, vector b) { return _mm256_min_ps(a, b); }
INLINE vector greater(vector a, vector b) { return _mm256_max_ps(a, b); }
INLINE vector magnitude(vector values) { return _mm256_andnot_ps(splat(-0.0f), values); }
INLINE vector with_sign_of(vector positive, vector sign) {
    return _mm256_or_ps(positive, _mm256_and_ps(sign, splat(-0.0f)));
}
INLINE unsigned at_most(vector a, vector b) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ));
}

INLINE void store_bytes(uint8_t *to, vector values) {
    __m128i words =
        _mm_packus_epi32(_mm_cvttps_epi32(low_half(values)), _mm_cvttps_epi32(high_half(values)));
    _mm_storeu_si64(to, _mm_packus_epi16(words, words));
}

INLINE float sum_of(vector values) {
    __m128 four = low_half(values) + high_half(values), two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE float least_of(vector values) {
    __m128 four = _mm_min_ps(low_half(values), high_half(values));
    __m128 two = _mm_min_ps(four, _mm_movehl_ps(four, four));
    return _mm_min_ss(two, _mm_movehdup_ps(two))[0];
}

INLINE void interleave(vector a, vector b, vector both[2]) {
    vector low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    both[0] = _mm256_permute2f128_ps(low, high, 0x20);
    both[1] = _mm256_permute2f128_ps(low, high, 0x31);
}

INLINE void sums_of_four(const vector values[4], float sums[4]) {
    vector all =
        _mm256_hadd_ps(_mm256_hadd_ps(values[0], values[1]), _mm256_hadd_ps(values[2], values[3]));
    _mm_storeu_ps(sums, low_half(all) + high_half(all));
}

INLINE vector hadamard_lanes(vector values) {
    values =
        multiply_add(values, (vector){1, -1, 1, -1, 1, -1, 1, -1}, _mm256_permute_ps(values, 0xB1));
    values =
        multiply_add(values, (vector){1, 1, -1, -1, 1, 1, -1, -1}, _mm256_permute_ps(values, 0x4E));
    return multiply_add(values, (vector){1, 1, 1, 1, -1, -1, -1, -1},
                        _mm256_permute2f128_ps(values, values, 1));
}

INLINE integers splat_integer(int32_t value) { return _mm256_set1_epi32(value); }
INLINE vector to_floats(integers values) { return _mm256_cvtepi32_ps(values); }
INLINE integers add_integers(integers a, integers b) { return _mm256_add_epi32(a, b); }

INLINE integers add_products(integers sums, integers unsigned_bytes, integers signed_bytes) {
    return add_integers(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(unsigned_bytes, signed_bytes),
                                                _mm256_set1_epi16(1)));
}

INLINE void integer_sums_of_four(const integers values[4], int32_t sums[4]) {
    integers all = _mm256_hadd_epi32(_mm256_hadd_epi32(values[0], values[1]),
                                     _mm256_hadd_epi32(values[2], values[3]));
    _mm_storeu_si128((void *)sums,
                     _mm_add_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1)));
}

#include "simd/bit_kernels.h"
#include "simd/byte_kernels.h"
#include "simd/double_kernels.h"
#include "simd/float_kernels.h"
#include "simd/rotation_kernels.h"
#include "simd/selection_kernels.h"

/* A chunk keeps the 16 rows' bytes for one table together, rows 0 to 7 at the even places. */
KERNEL void pack_signs(const uint8_t *levels, size_t length, unsigned bit, size_t row,
                       uint8_t *block) {
    block += row % 8 * 2 + row / 8;
    for (size_t i = 0; i < length; i += LDX_CHUNK_SIGNS, block += LDX_CHUNK_BYTES) {
        unsigned signs = (unsigned)_mm256_movemask_epi8(
            _mm256_sll_epi16(load_integers(levels + i), _mm_cvtsi32_si128(7 - (int)bit)));
        UNROLLED
        for (size_t byte = 0; byte < 4; byte++)
            block[16 * byte] = (uint8_t)(signs >> 8 * byte);
    }
}

#define SIGN_PLACE(row, byte, length) (16 * (byte) + (row) % 8 * 2 + (row) / 8)
#define SIGN_RUN 1
#include "simd/sign_places.h"

INLINE vector add_halves(__m256i words) {
    return _mm256_cvtepi32_ps(
        _mm256_add_epi32(_mm256_cvtepu16_epi32(_mm256_castsi256_si128(words)),
                         _mm256_cvtepu16_epi32(_mm256_extracti128_si256(words, 1))));
}

/* One block against `width` queries. Bytes are summed in pairs as 16-bit words, and the odd bytes
 * once more alone, which then tells the two apart. */
INLINE void sign_tile(const ldx_sign_blocks *blocks, size_t block, const ldx_sign_query *queries,
                      size_t width) {
    enum { STEPS_IN_16_BITS = 256 };
    const size_t steps = blocks->length / 16;
    const uint8_t *signs = blocks->signs + block * steps * 32;
    const __m256i nibble = _mm256_set1_epi8(15);
    vector sums[LDX_SIGN_QUERIES][2] = {0};
    for (size_t first = 0; first < steps; first += STEPS_IN_16_BITS) {
        __m256i pairs[LDX_SIGN_QUERIES], odd[LDX_SIGN_QUERIES];
        UNROLLED
        for (size_t j = 0; j < width; j++)
            pairs[j] = odd[j] = _mm256_setzero_si256();
        for (size_t step = first; step < steps && step < first + STEPS_IN_16_BITS; step++) {
            __m256i bytes = load_integers(signs + step * 32), low = bytes & nibble;
            __m256i high = _mm256_srli_epi16(bytes, 4) & nibble;
            if (width == 1)
                ldx_prefetch_line(signs + step * 32 + LDX_SIGNS_AHEAD);
            UNROLLED
            for (size_t j = 0; j < width; j++) {
                const uint8_t *table = queries[j].table + ldx_sign_table_at(4 * step);
                __m256i found =
                    _mm256_add_epi8(_mm256_shuffle_epi8(load_integers(table), low),
                                    _mm256_shuffle_epi8(load_integers(table + 64), high));
                pairs[j] = _mm256_add_epi16(pairs[j], found);
                odd[j] = _mm256_add_epi16(odd[j], _mm256_srli_epi16(found, 8));
            }
        }
        UNROLLED
        for (size_t j = 0; j < width; j++) {
            vector even = add_halves(_mm256_sub_epi16(pairs[j], _mm256_slli_epi16(odd[j], 8)));
            sums[j][0] += even;
            sums[j][1] += add_halves(odd[j]);
        }
    }
    UNROLLED
    for (size_t j = 0; j < width; j++) {
        size_t row = block * LDX_SIGN_BLOCK_ROWS;
        unsigned mask = store_bounds(blocks, row, &queries[j], sums[j][0]);
        queries[j].masks[block] =
            (uint16_t)(mask | store_bounds(blocks, row + LANES, &queries[j], sums[j][1]) << LANES);
    }
}

INLINE void sign_strip(ldx_sign_blocks blocks, const ldx_sign_query *queries, size_t width) {
    for (size_t block = 0; block < blocks.count; block++)
        sign_tile(&blocks, block, queries, width);
}

KERNEL void scan_signs(const ldx_sign_blocks *blocks, const ldx_sign_query *queries, size_t count) {
    if (count == 4)
        sign_strip(*blocks, queries, 4);
    else if (count == 3)
        sign_strip(*blocks, queries, 3);
    else if (count == 2)
        sign_strip(*blocks, queries, 2);
    else if (count == 1)
        sign_strip(*blocks, queries, 1);
}

/* Stores those of four lanes that `stays` has bits for, and gives their number. */
INLINE size_t store_staying(__m128 row, __m128 sum, unsigned stays, uint32_t *rows, float *sums) {
    static const int32_t places[16][4] = {
        {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    __m128i order = _mm_loadu_si128((const void *)places[stays]);
    _mm_storeu_si128((void *)rows, _mm_castps_si128(_mm_permutevar_ps(row, order)));
    _mm_storeu_ps(sums, _mm_permutevar_ps(sum, order));
    return (size_t)__builtin_popcount(stays);
}

KERNEL size_t add_row_bounds(const ldx_row_bounds *bounds, size_t count, uint32_t *rows,
                             float *sums) {
    const uint16_t *entries = bounds->entries;
    __m128i shift = _mm_cvtsi32_si128((int)bounds->bit_shift);
    vector scale = splat(bounds->scale), least_sum = splat(bounds->least);
    integers too_low = _mm256_set1_epi32(bounds->is_needed - 1), seven = _mm256_set1_epi32(7);
    size_t kept = 0;
    for (size_t at = 0; at < count; at += LANES) {
        integers row = load_integers(rows + at);
        integers entry = _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)(entries + at)));
        integers bits = _mm256_srlv_epi32(entry, _mm256_srl_epi32(row, shift) & seven);
        integers has_bit = _mm256_srai_epi32(_mm256_slli_epi32(bits, 23), 31);
        integers bound = entry & has_bit & _mm256_set1_epi32(0xFF);
        vector sum = multiply_add(scale, _mm256_cvtepi32_ps(bound), load(sums + at));
        integers allowed = _mm256_cmpgt_epi32(bound, too_low) &
                           first_lanes(count - at < LANES ? count - at : LANES);
        unsigned stays = (unsigned)_mm256_movemask_ps(
            _mm256_and_ps(_mm256_cmp_ps(sum, least_sum, _CMP_GE_OQ), _mm256_castsi256_ps(allowed)));
        vector ids = _mm256_castsi256_ps(row);
        kept += store_staying(low_half(ids), low_half(sum), stays % 16, rows + kept, sums + kept);
        kept += store_staying(high_half(ids), high_half(sum), stays / 16, rows + kept, sums + kept);
    }
    return kept;
}

const ldx_kernel_table ldx_avx2_kernels = LDX_KERNEL_TABLE("avx2");
#endif
