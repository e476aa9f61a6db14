/* The kernels that make or read bytes, for any width of vector. */
#ifndef LDX_SIMD_BYTE_KERNELS_H
#define LDX_SIMD_BYTE_KERNELS_H

#include "simd/lanes.h"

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

KERNEL void pack_strip(const uint8_t *const *rows, size_t length, int8_t *values) {
    /* Subtracts LDX_BYTE_ZERO from each byte, without a borrow between them. */
    const integers half = splat_integer(0x40404040), top = splat_integer((int32_t)0x80808080);
    for (size_t first = 0; first < LDX_BYTE_PANEL_WIDTH; first += LANES) {
        for (size_t i = 0; i < length; i += sizeof(vector)) {
            vector square[LANES];
            UNROLLED
            for (size_t j = 0; j < LANES; j++)
                square[j] = (vector)(add_integers(load_integers(rows[first + j] + i), half) ^ top);
            transpose(square);
            UNROLLED
            for (size_t j = 0; j < LANES; j++)
                if (i + 4 * j < length)
                    memcpy(values + (i + 4 * j) * LDX_BYTE_PANEL_WIDTH + 4 * first, &square[j],
                           sizeof(vector));
        }
    }
}

INLINE int32_t four_bytes(const uint8_t *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* `height` rows against `width` vectors of columns. */
INLINE void byte_tile(const uint8_t *const *rows, const float *row_scales, size_t height,
                      const ldx_byte_panel *panel, size_t column, size_t width, float *scores) {
    const size_t length = panel->length, strip_width = LDX_BYTE_PANEL_WIDTH;
    const int8_t *values = panel->values + column * length;
    integers sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (size_t row = 0; row < height; row++) {
        UNROLLED
        for (size_t j = 0; j < width; j++)
            sums[row][j] = load_integers(panel->starts + column + j * LANES);
    }
    for (size_t i = 0; i < length; i += 4, values += 4 * strip_width) {
        integers strip[TILE_VECTORS];
        UNROLLED
        for (size_t j = 0; j < width; j++)
            strip[j] = load_integers(values + j * LANES / strip_width * strip_width * length +
                                     j * LANES % strip_width * 4);
        UNROLLED
        for (size_t row = 0; row < height; row++) {
            integers bytes = splat_integer(four_bytes(rows[row] + i));
            UNROLLED
            for (size_t j = 0; j < width; j++)
                sums[row][j] = add_products(sums[row][j], bytes, strip[j]);
        }
    }
    UNROLLED
    for (size_t row = 0; row < height; row++) {
        UNROLLED
        for (size_t j = 0; j < width; j++) {
            size_t at = column + j * LANES;
            vector scale = splat(row_scales[row]) * load(panel->scales + at);
            store(scores + row * panel->columns + at,
                  multiply_add(scale, to_floats(sums[row][j]), load(panel->biases + at)));
        }
    }
}

INLINE void byte_strip(const uint8_t *const *rows, const float *row_scales, size_t count,
                       const ldx_byte_panel *panel, size_t column, size_t width, float *scores) {
    size_t row = 0;
    for (; row + TILE_ROWS <= count; row += TILE_ROWS)
        byte_tile(rows + row, row_scales + row, TILE_ROWS, panel, column, width,
                  scores + row * panel->columns);
    UNROLLED
    for (size_t height = 4; height > 0; height /= 2)
        if (height < TILE_ROWS && (count - row) & height) {
            byte_tile(rows + row, row_scales + row, height, panel, column, width,
                      scores + row * panel->columns);
            row += height;
        }
}

KERNEL void byte_panel_scores(const uint8_t *const *rows, const float *row_scales, size_t count,
                              const ldx_byte_panel *panel, float *scores) {
    size_t column = 0;
    for (; column + TILE_VECTORS * LANES <= panel->columns; column += TILE_VECTORS * LANES)
        byte_strip(rows, row_scales, count, panel, column, TILE_VECTORS, scores);
    /* Only a tile wider than the panel's strips leaves columns over. */
    UNROLLED
    for (size_t width = 1; width < TILE_VECTORS; width++)
        if (width * LANES % LDX_BYTE_PANEL_WIDTH == 0 && panel->columns - column == width * LANES)
            byte_strip(rows, row_scales, count, panel, column, width, scores);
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
    const integers low_halves = splat_integer(0x0F0F0F0F);
    const integers first_codes = splat_integer(has_pairs ? 0x0F0F0F0F : -1);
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

/* The end of scan_signs, for the vector of rows at `row`. Returns their mask. */
INLINE unsigned store_bounds(const ldx_sign_blocks *blocks, size_t row, const ldx_sign_query *query,
                             vector sums) {
    vector dots = multiply_add(sums, splat(query->step), splat(query->offset));
    vector bounds = multiply_add(load(blocks->scale + row), dots, load(blocks->add + row));
    store(query->bounds + row, bounds);
    return at_most(bounds, splat(query->limit));
}

#endif
