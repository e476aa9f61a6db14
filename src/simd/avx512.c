/* AVX-512 with VNNI and VBMI: Ice Lake, Zen 4 and later. */
#include "simd/prefetch.h"
#include "simd/variants.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vbmi,fma,popcnt,bmi")
#define KERNEL static __attribute__((TARGET))
#define INLINE static inline __attribute__((always_inline, TARGET))

enum { LANES = 16, TILE_ROWS = 6, TILE_VECTORS = 4 };
typedef __m512 vector;
typedef __m512i integers;

INLINE __mmask16 first_lanes(size_t count) { return (__mmask16)((1u << count) - 1); }
INLINE vector splat(float value) { return _mm512_set1_ps(value); }
INLINE vector load(const float *from) { return _mm512_loadu_ps(from); }
INLINE void store(float *to, vector values) { _mm512_storeu_ps(to, values); }
INLINE vector load_some(const float *from, size_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
INLINE void store_some(float *to, size_t count, vector values) {
    _mm512_mask_storeu_ps(to, first_lanes(count), values);
}
INLINE vector load_bytes(const uint8_t *from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from)));
}
INLINE void store_bytes(uint8_t *to, vector values) {
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(values)));
}
INLINE vector load_halves(const uint16_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
}
INLINE void store_halves(uint16_t *to, vector values) {
    _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
INLINE vector where_less(vector a, vector b, vector x, vector y) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), y, x);
}
INLINE vector multiply_add(vector a, vector b, vector c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vector lesser(vector a, vector b) { return _mm512_min_ps(a, b); }
INLINE vector greater(vector a, vector b) { return _mm512_max_ps(a, b); }
INLINE vector magnitude(vector values) { return _mm512_abs_ps(values); }
INLINE vector with_sign_of(vector positive, vector sign) {
    return _mm512_or_ps(positive, _mm512_and_ps(sign, splat(-0.0f)));
}
INLINE float sum_of(vector values) { return _mm512_reduce_add_ps(values); }
INLINE float least_of(vector values) { return _mm512_reduce_min_ps(values); }
INLINE unsigned at_most(vector a, vector b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }

INLINE void interleave(vector a, vector b, vector both[2]) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    both[0] = _mm512_permutex2var_ps(a, low, b);
    both[1] = _mm512_permutex2var_ps(a, _mm512_add_epi32(low, _mm512_set1_epi32(8)), b);
}

INLINE void sums_of_four(const vector values[4], float sums[4]) {
    vector ab = _mm512_unpacklo_ps(values[0], values[1]) + _mm512_unpackhi_ps(values[0], values[1]);
    vector cd = _mm512_unpacklo_ps(values[2], values[3]) + _mm512_unpackhi_ps(values[2], values[3]);
    vector all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xEE);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    _mm_storeu_ps(sums, _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1));
}

/* Lanes in `upper` become partner - value, the others partner + value. */
INLINE vector butterfly(vector values, vector partners, __mmask16 upper) {
    return multiply_add(values, _mm512_mask_blend_ps(upper, splat(1), splat(-1)), partners);
}

INLINE vector hadamard_lanes(vector values) {
    values = butterfly(values, _mm512_permute_ps(values, 0xB1), 0xAAAA);
    values = butterfly(values, _mm512_permute_ps(values, 0x4E), 0xCCCC);
    values = butterfly(values, _mm512_shuffle_f32x4(values, values, 0xB1), 0xF0F0);
    return butterfly(values, _mm512_shuffle_f32x4(values, values, 0x4E), 0xFF00);
}

INLINE integers load_integers(const void *from) { return _mm512_loadu_si512(from); }
INLINE integers splat_integer(int32_t value) { return _mm512_set1_epi32(value); }
INLINE vector to_floats(integers values) { return _mm512_cvtepi32_ps(values); }
INLINE integers add_integers(integers a, integers b) { return _mm512_add_epi32(a, b); }

/* GCC copies the sum before and after its own intrinsic, which halves the speed. */
INLINE __m512i add_products(__m512i sums, __m512i unsigned_bytes, __m512i signed_bytes) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sums;
}

INLINE void integer_sums_of_four(const integers values[4], int32_t sums[4]) {
    integers ab = add_integers(_mm512_unpacklo_epi32(values[0], values[1]),
                               _mm512_unpackhi_epi32(values[0], values[1]));
    integers cd = add_integers(_mm512_unpacklo_epi32(values[2], values[3]),
                               _mm512_unpackhi_epi32(values[2], values[3]));
    integers all = add_integers(_mm512_unpacklo_epi64(ab, cd), _mm512_unpackhi_epi64(ab, cd));
    __m256i half = _mm256_add_epi32(_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64(all, 1));
    _mm_storeu_si128((void *)sums, _mm_add_epi32(_mm256_castsi256_si128(half),
                                                 _mm256_extracti128_si256(half, 1)));
}

#include "simd/bit_kernels.h"
#include "simd/byte_kernels.h"
#include "simd/double_kernels.h"
#include "simd/float_kernels.h"
#include "simd/rotation_kernels.h"
#include "simd/selection_kernels.h"

/* A chunk keeps each row's 4 bytes together, so that one instruction sums their look-ups. */
KERNEL void pack_signs(const uint8_t *levels, size_t length, unsigned bit, size_t row,
                       uint8_t *block) {
    for (size_t i = 0; i < length; i += 64, block += 2 * LDX_CHUNK_BYTES) {
        uint64_t signs = _mm512_test_epi8_mask(_mm512_loadu_si512(levels + i),
                                               _mm512_set1_epi8((char)(1 << bit)));
        memcpy(block + 4 * row, &signs, 4);
        memcpy(block + 4 * row + LDX_CHUNK_BYTES, (char *)&signs + 4, 4);
    }
}

#define SIGN_PLACE(row, byte, length) ((byte) / 4 * LDX_CHUNK_BYTES + 4 * (row) + (byte) % 4)
#define SIGN_RUN 4
#include "simd/sign_places.h"

/* `height` blocks against `width` queries. */
INLINE void sign_tile(const ldx_sign_blocks *blocks, size_t first, size_t height,
                      const ldx_sign_query *queries, size_t width) {
    const size_t chunks = blocks->length / LDX_CHUNK_SIGNS;
    const uint8_t *signs = blocks->signs + first * chunks * LDX_CHUNK_BYTES;
    const __m512i nibble = _mm512_set1_epi8(15), ones = _mm512_set1_epi8(1);
    const __m512i table_starts = _mm512_set1_epi32(0x30201000);
    enum { A_AND_B_OR_C = 0xEA };
    __m512i sums[4][LDX_SIGN_QUERIES];
    UNROLLED
    for (size_t block = 0; block < height; block++) {
        UNROLLED
        for (size_t j = 0; j < width; j++)
            sums[block][j] = _mm512_setzero_si512();
    }
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        __m512i low[4], high[4];
        UNROLLED
        for (size_t block = 0; block < height; block++) {
            __m512i bytes = _mm512_loadu_si512(signs + (block * chunks + chunk) * LDX_CHUNK_BYTES);
            const uint8_t *coming = signs + (height * chunk + block) * LDX_CHUNK_BYTES;
            /* Several queries mostly find a list in the cache, and a lone one does not. */
            if (width == 1)
                ldx_prefetch_line(coming + LDX_SIGNS_AHEAD);
            else
                __builtin_prefetch(coming + height * chunks * LDX_CHUNK_BYTES);
            low[block] = _mm512_ternarylogic_epi32(bytes, nibble, table_starts, A_AND_B_OR_C);
            high[block] = _mm512_ternarylogic_epi32(_mm512_srli_epi32(bytes, 4), nibble,
                                                    table_starts, A_AND_B_OR_C);
        }
        UNROLLED
        for (size_t j = 0; j < width; j++) {
            const uint8_t *table = queries[j].table + chunk * LDX_CHUNK_TABLE_BYTES;
            __m512i for_low = _mm512_loadu_si512(table), for_high = _mm512_loadu_si512(table + 64);
            UNROLLED
            for (size_t block = 0; block < height; block++) {
                __m512i found = _mm512_add_epi8(_mm512_permutexvar_epi8(low[block], for_low),
                                                _mm512_permutexvar_epi8(high[block], for_high));
                sums[block][j] = add_products(sums[block][j], found, ones);
            }
        }
    }
    UNROLLED
    for (size_t j = 0; j < width; j++) {
        const ldx_sign_query query = queries[j];
        UNROLLED
        for (size_t block = 0; block < height; block++)
            query.masks[first + block] = (uint16_t)store_bounds(
                blocks, (first + block) * LANES, &query, _mm512_cvtepi32_ps(sums[block][j]));
    }
}

INLINE void sign_strip(ldx_sign_blocks blocks, const ldx_sign_query *queries, size_t width) {
    size_t block = 0;
    for (; block + 4 <= blocks.count; block += 4)
        sign_tile(&blocks, block, 4, queries, width);
    for (; block < blocks.count; block++)
        sign_tile(&blocks, block, 1, queries, width);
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

KERNEL size_t add_row_bounds(const ldx_row_bounds *bounds, size_t count, uint32_t *rows,
                             float *sums) {
    const uint16_t *entries = bounds->entries;
    __m128i shift = _mm_cvtsi32_si128((int)bounds->bit_shift);
    vector scale = splat(bounds->scale), least_sum = splat(bounds->least);
    integers least_bound = _mm512_set1_epi32(bounds->is_needed);
    size_t kept = 0;
    for (size_t at = 0; at < count; at += LANES) {
        integers row = _mm512_loadu_si512(rows + at);
        integers entry = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)(entries + at)));
        integers place = _mm512_and_si512(_mm512_srl_epi32(row, shift), _mm512_set1_epi32(7));
        __mmask16 has_bit =
            _mm512_test_epi32_mask(_mm512_srlv_epi32(entry, place), _mm512_set1_epi32(0x100));
        integers bound = _mm512_maskz_and_epi32(has_bit, entry, _mm512_set1_epi32(0xFF));
        vector sum = multiply_add(scale, _mm512_cvtepi32_ps(bound), load(sums + at));
        __mmask16 stays = _mm512_cmp_ps_mask(sum, least_sum, _CMP_GE_OQ) &
                          _mm512_cmpge_epi32_mask(bound, least_bound) &
                          first_lanes(count - at < LANES ? count - at : LANES);
        _mm512_storeu_si512(rows + kept, _mm512_mask_compress_epi32(row, stays, row));
        store(sums + kept, _mm512_mask_compress_ps(sum, stays, sum));
        kept += (size_t)__builtin_popcount(stays);
    }
    return kept;
}

const ldx_kernel_table ldx_avx512_kernels = LDX_KERNEL_TABLE("avx512");
#endif
