/* The kernels that differ between instruction sets only in the width of a vector. A table's file
 * includes this once, after defining KERNEL, INLINE, LANES, `vector` and these on vectors:
 *
 *   splat, load, store, load_some, store_some (fewer than LANES; the rest read as 0)
 *   load_bytes, store_bytes (truncating), load_halves, store_halves
 *   multiply_add, lesser, greater, magnitude, with_sign_of, sum_of, sums_of_four, least_of
 *   where_less (a < b ? x : y)
 *   at_most (a bit for each lane), hadamard_lanes (the transform within one vector)
 *
 * and `integers`, with load_integers, add_integers, add_products (of unsigned and signed bytes, in
 * fours) and integer_sums_of_four. */
#include "simd/variants.h"

#include <math.h>
#include <string.h>

#define UNROLLED _Pragma("GCC unroll 16")

INLINE vector load_up_to(const float *from, size_t left) {
    return left >= LANES ? load(from) : load_some(from, left);
}

INLINE void store_up_to(float *to, size_t left, vector values) {
    if (left >= LANES)
        store(to, values);
    else
        store_some(to, left, values);
}

INLINE vector load_bytes_up_to(const uint8_t *from, size_t left) {
    if (left >= LANES)
        return load_bytes(from);
    uint8_t padded[LANES] = {0};
    for (size_t i = 0; i < left; i++)
        padded[i] = from[i];
    return load_bytes(padded);
}

INLINE unsigned at_most_up_to(const float *values, size_t left, vector limit) {
    return left >= LANES ? at_most(load(values), limit)
                         : at_most(load_some(values, left), limit) & ((1u << left) - 1);
}

KERNEL bool all_finite(const float *values, size_t count) {
    /* Zero times infinity or NaN is NaN, which then stays. */
    vector zero = splat(0), sums[4] = {zero, zero, zero, zero};
    size_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            sums[j] = multiply_add(load(values + i + j * LANES), zero, sums[j]);
    }
    for (; i < count; i += LANES)
        sums[0] = multiply_add(load_up_to(values + i, count - i), zero, sums[0]);
    return sum_of(sums[0] + sums[1] + sums[2] + sums[3]) == 0;
}

KERNEL void half_to_float(const uint16_t *halves, size_t count, float *floats) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store(floats + i, load_halves(halves + i));
    ldx_scalar_kernels.half_to_float(halves + i, count - i, floats + i);
}

KERNEL void float_to_half(const float *floats, size_t count, uint16_t *halves) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_halves(halves + i, load(floats + i));
    ldx_scalar_kernels.float_to_half(floats + i, count - i, halves + i);
}

INLINE vector add_term(vector a, vector b, bool squares_gap, vector sum) {
    return squares_gap ? multiply_add(a - b, a - b, sum) : multiply_add(a, b, sum);
}

INLINE float sum_terms(const float *a, const float *b, size_t length, bool squares_gap) {
    vector sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    size_t i = 0;
    for (; i + 4 * LANES <= length; i += 4 * LANES) {
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            sums[j] =
                add_term(load(a + i + j * LANES), load(b + i + j * LANES), squares_gap, sums[j]);
    }
    for (; i < length; i += LANES)
        sums[0] = add_term(load_up_to(a + i, length - i), load_up_to(b + i, length - i),
                           squares_gap, sums[0]);
    return sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

KERNEL float dot(const float *a, const float *b, size_t length) {
    return sum_terms(a, b, length, false);
}

KERNEL float squared_distance(const float *a, const float *b, size_t length) {
    return sum_terms(a, b, length, true);
}

KERNEL float scale_subtract(const float *a, float factor, const float *b, size_t length,
                            float *out) {
    vector largest = splat(0);
    for (size_t i = 0; i < length; i += LANES) {
        vector values = load_up_to(a + i, length - i) * splat(factor);
        if (b)
            values -= load_up_to(b + i, length - i);
        store_up_to(out + i, length - i, values);
        largest = greater(magnitude(values), largest);
    }
    return -least_of(-largest);
}

/* `height` rows against two vectors of the panel's columns. */
INLINE void float_tile(const float *rows, size_t height, size_t length, const float *panel,
                       size_t columns, float *dots) {
    vector sums[6][2];
    UNROLLED
    for (size_t row = 0; row < height; row++)
        sums[row][0] = sums[row][1] = splat(0);
    for (size_t i = 0; i < length; i++, panel += LDX_FLOAT_PANEL_WIDTH) {
        vector left = load(panel), right = load(panel + LANES);
        UNROLLED
        for (size_t row = 0; row < height; row++) {
            vector value = splat(rows[row * length + i]);
            sums[row][0] = multiply_add(value, left, sums[row][0]);
            sums[row][1] = multiply_add(value, right, sums[row][1]);
        }
    }
    UNROLLED
    for (size_t row = 0; row < height; row++) {
        store(dots + row * columns, sums[row][0]);
        store(dots + row * columns + LANES, sums[row][1]);
    }
}

KERNEL void float_panel_dots(const float *rows, size_t count, size_t length, const float *panel,
                             size_t columns, float *dots) {
    const size_t width = LDX_FLOAT_PANEL_WIDTH;
    for (size_t column = 0; column < columns; column += 2 * LANES) {
        const float *strip = panel + column / width * length * width + column % width;
        size_t row = 0;
        for (; row + 6 <= count; row += 6)
            float_tile(rows + row * length, 6, length, strip, columns,
                       dots + row * columns + column);
        for (; row < count; row++)
            float_tile(rows + row * length, 1, length, strip, columns,
                       dots + row * columns + column);
    }
}

/* Four vectors of rows against every word. */
INLINE void word_tile(const float *block, size_t width, const float *words, size_t count,
                      float *scores, uint8_t *nearest) {
    vector best[4], places[4], place = splat(0);
    UNROLLED
    for (size_t j = 0; j < 4; j++) {
        best[j] = splat(INFINITY);
        places[j] = place;
    }
    for (; count > 0; count--, words += width + 1, place += splat(1)) {
        vector bias = splat(words[width]), sums[4] = {bias, bias, bias, bias};
        _Pragma("GCC unroll 4") for (size_t i = 0; i < width; i++) {
            UNROLLED
            for (size_t j = 0; j < 4; j++)
                sums[j] = multiply_add(load(block + i * LDX_WORD_BLOCK_ROWS + j * LANES),
                                       splat(words[i]), sums[j]);
        }
        UNROLLED
        for (size_t j = 0; j < 4; j++) {
            places[j] = where_less(sums[j], best[j], place, places[j]);
            best[j] = lesser(sums[j], best[j]);
        }
    }
    UNROLLED
    for (size_t j = 0; j < 4; j++) {
        store(scores + j * LANES, best[j]);
        store_bytes(nearest + j * LANES, places[j]);
    }
}

KERNEL void nearest_words(const float *block, size_t width, const float *words, size_t count,
                          float *scores, uint8_t *nearest) {
    for (size_t row = 0; row < LDX_WORD_BLOCK_ROWS; row += 4 * LANES) {
        /* At the usual widths, a constant lets the rows stay in registers. */
        if (width == 4)
            word_tile(block + row, 4, words, count, scores + row, nearest + row);
        else if (width == 2)
            word_tile(block + row, 2, words, count, scores + row, nearest + row);
        else
            word_tile(block + row, width, words, count, scores + row, nearest + row);
    }
}

KERNEL size_t least(const float *values, size_t count) {
    if (count < LANES)
        return ldx_scalar_kernels.least(values, count);
    vector best = load(values + count - LANES);
    for (size_t i = 0; i + LANES < count; i += LANES)
        best = lesser(load(values + i), best);
    best = splat(least_of(best));
    for (size_t i = 0; i < count; i += LANES) {
        unsigned found = at_most_up_to(values + i, count - i, best);
        if (found)
            return i + (size_t)__builtin_ctz(found);
    }
    return 0;
}

KERNEL size_t count_at_most(const float *values, size_t count, float limit) {
    size_t found = 0;
    for (size_t i = 0; i < count; i += LANES)
        found += (size_t)__builtin_popcount(at_most_up_to(values + i, count - i, splat(limit)));
    return found;
}

KERNEL size_t find_at_most(const float *values, size_t count, float limit, uint32_t *places) {
    size_t found = 0;
    for (size_t first = 0; first < count; first += 64) {
        uint64_t word = 0;
        for (size_t i = first; i < first + 64 && i < count; i += LANES)
            word |= (uint64_t)at_most_up_to(values + i, count - i, splat(limit)) << (i - first);
        for (; word; word &= word - 1)
            places[found++] = (uint32_t)(first + (size_t)__builtin_ctzll(word));
    }
    return found;
}

KERNEL void to_bytes(const float *values, size_t length, float factor, float offset, uint8_t top,
                     uint8_t *bytes) {
    size_t i = 0;
    for (; i + LANES <= length; i += LANES) {
        vector levels = load(values + i) * splat(factor) + splat(offset);
        store_bytes(bytes + i, lesser(greater(levels, splat(0)), splat(top)));
    }
    if (i < length)
        ldx_scalar_kernels.to_bytes(values + i, length - i, factor, offset, top, bytes + i);
}

KERNEL void add_bytes(const uint8_t *bytes, size_t length, float scale, float *sums) {
    for (size_t i = 0; i < length; i += LANES) {
        vector values = load_bytes_up_to(bytes + i, length - i) - splat(LDX_BYTE_ZERO);
        store_up_to(sums + i, length - i,
                    multiply_add(values, splat(scale), load_up_to(sums + i, length - i)));
    }
}

KERNEL void byte_row_dots(const uint8_t *bytes, size_t length, const uint32_t *rows, size_t count,
                          const float *weights, float *dots) {
    for (size_t at = 0; at < count; at += 4) {
        const uint8_t *row[4];
        vector sums[4];
        UNROLLED
        for (size_t j = 0; j < 4; j++) {
            row[j] = bytes + rows[at + j < count ? at + j : at] * length;
            sums[j] = splat(0);
        }
        for (size_t i = 0; i < length; i += LANES) {
            vector weight = load(weights + i);
            UNROLLED
            for (size_t j = 0; j < 4; j++)
                sums[j] = multiply_add(load_bytes(row[j] + i), weight, sums[j]);
        }
        float four[4];
        sums_of_four(sums, four);
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            dots[at + j < count ? at + j : at] = four[j];
    }
}

INLINE void code_tile(const uint8_t *const row[4], size_t length, bool has_pairs,
                      const int8_t *weights, int32_t four[4]) {
    const long long low_halves = 0x0F0F0F0F0F0F0F0F;
    const long long first_codes = has_pairs ? low_halves : -1;
    integers sums[4] = {0}, high_sums[4] = {0};
    for (size_t i = 0; i < length; i += sizeof(integers)) {
        integers low = load_integers(weights + i);
        integers high = has_pairs ? load_integers(weights + length + i) : low;
        UNROLLED
        for (size_t j = 0; j < 4; j++) {
            integers bytes = load_integers(row[j] + i);
            sums[j] = add_products(sums[j], bytes & first_codes, low);
            if (has_pairs)
                high_sums[j] = add_products(high_sums[j], bytes >> 4 & low_halves, high);
        }
    }
    UNROLLED
    for (size_t j = 0; j < 4; j++)
        sums[j] = add_integers(sums[j], high_sums[j]);
    integer_sums_of_four(sums, four);
}

KERNEL void code_dots(const ldx_code_rows *codes, const uint32_t *rows, size_t count,
                      const int8_t *weights, int32_t *dots) {
    for (size_t at = 0; at < count; at += 4) {
        const uint8_t *row[4];
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            row[j] = codes->bytes + rows[at + j < count ? at + j : at] * codes->stride;
        int32_t four[4];
        if (codes->has_pairs)
            code_tile(row, codes->length, true, weights, four);
        else
            code_tile(row, codes->length, false, weights, four);
        UNROLLED
        for (size_t j = 0; j < 4; j++)
            dots[at + j < count ? at + j : at] = four[j];
    }
}

KERNEL void strike_out(float *values, size_t count, const float *limits, float factor,
                       float offset) {
    for (size_t i = 0; i < count; i += LANES) {
        vector own = load_up_to(values + i, count - i);
        vector limit =
            multiply_add(load_up_to(limits + i, count - i), splat(factor), splat(offset));
        store_up_to(values + i, count - i,
                    greater(own, with_sign_of(splat(INFINITY), own - limit)));
    }
}

KERNEL void hadamard(float *values, const float *factors, size_t length, size_t block) {
    enum { VECTORS = 64 / LANES };
    if (block < 64) {
        ldx_scalar_kernels.hadamard(values, factors, length, block);
        return;
    }
    for (size_t first = 0; first < length; first += 64) {
        vector held[VECTORS];
        UNROLLED
        for (size_t j = 0; j < VECTORS; j++)
            held[j] = hadamard_lanes(load(values + first + j * LANES) *
                                     load(factors + first + j * LANES));
        UNROLLED
        for (size_t gap = 1; gap < VECTORS; gap *= 2) {
            UNROLLED
            for (size_t j = 0; j < VECTORS / 2; j++) {
                size_t low = j / gap * 2 * gap + j % gap;
                vector a = held[low], b = held[low + gap];
                held[low] = a + b;
                held[low + gap] = a - b;
            }
        }
        UNROLLED
        for (size_t j = 0; j < VECTORS; j++)
            store(values + first + j * LANES, held[j]);
    }
    for (size_t gap = 64; gap < block; gap *= 2) {
        for (size_t first = 0; first < length; first += 2 * gap) {
            for (float *low = values + first; low < values + first + gap; low += LANES) {
                vector a = load(low), b = load(low + gap);
                store(low, a + b);
                store(low + gap, a - b);
            }
        }
    }
}

KERNEL ldx_level_sums level_sums(const float *r, const float *c, const uint8_t *levels,
                                 size_t length, float middle) {
    vector sums[4] = {splat(0), splat(0), splat(0), splat(0)}, u_u = splat(0);
    size_t i = 0;
    for (; i + LANES <= length; i += LANES) {
        vector u = load_bytes(levels + i) - splat(middle), s = with_sign_of(splat(0.5f), u);
        sums[0] = multiply_add(load(r + i), u, sums[0]);
        sums[1] = multiply_add(load(c + i), u, sums[1]);
        sums[2] = multiply_add(load(r + i), s, sums[2]);
        sums[3] = multiply_add(load(c + i), s, sums[3]);
        u_u = multiply_add(u, u, u_u);
    }
    float four[4];
    sums_of_four(sums, four);
    ldx_level_sums rest = {0};
    if (i < length)
        rest = ldx_scalar_kernels.level_sums(r + i, c + i, levels + i, length - i, middle);
    return (ldx_level_sums){rest.r_u + four[0], rest.u_u + sum_of(u_u), rest.c_u + four[1],
                            rest.r_s + four[2], rest.c_s + four[3]};
}

KERNEL void sign_table(const float *values, size_t length, float factor, uint8_t *table) {
    static const float sides[4][16] = {{-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1},
                                       {-1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1},
                                       {-1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1},
                                       {-1, -1, -1, -1, -1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, 1}};
    for (size_t quad = 0; quad < length / 4; quad++) {
        UNROLLED
        for (size_t subset = 0; subset < 16; subset += LANES) {
            vector sum = splat(0);
            UNROLLED
            for (size_t i = 0; i < 4; i++)
                sum += greater(splat(values[4 * quad + i]) * load(sides[i] + subset), splat(0));
            store_bytes(table + ldx_sign_table_at(quad) + subset,
                        lesser(sum * splat(factor) + splat(0.5f), splat(127)));
        }
    }
}

/* The end of byte_panel_scores, for the vector of columns at `column`. */
INLINE void store_scores(const ldx_byte_panel *panel, size_t column, float row_scale, vector sums,
                         float *scores) {
    vector scale = splat(row_scale) * load(panel->scales + column);
    store(scores + column, multiply_add(scale, sums, load(panel->biases + column)));
}

/* The end of scan_signs, for the vector of rows at `row`. Returns their mask. */
INLINE unsigned store_bounds(const ldx_sign_blocks *blocks, size_t row, const ldx_sign_query *query,
                             vector sums) {
    vector dots = multiply_add(sums, splat(query->step), splat(query->offset));
    vector bounds = multiply_add(load(blocks->scale + row), dots, load(blocks->add + row));
    store(query->bounds + row, bounds);
    return at_most(bounds, splat(query->limit));
}

INLINE int32_t four_bytes(const uint8_t *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}
