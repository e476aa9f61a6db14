/* The kernels in plain C: the definition that the other tables are tested against. */
#include "base/half.h"
#include "simd/variants.h"

#include <float.h>

static bool all_finite(const float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return false;
    return true;
}

static void half_to_float(const uint16_t *halves, size_t count, float *floats) {
    for (size_t i = 0; i < count; i++)
        floats[i] = ldx_half_to_float(halves[i]);
}

static void float_to_half(const float *floats, size_t count, uint16_t *halves) {
    for (size_t i = 0; i < count; i++)
        halves[i] = ldx_half_from_float(floats[i]);
}

static float dot(const float *a, const float *b, size_t length) {
    float sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += a[i] * b[i];
    return sum;
}

static float squared_distance(const float *a, const float *b, size_t length) {
    float sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

static float scale_subtract(const float *a, float factor, const float *b, size_t length,
                            float *out) {
    float largest = 0;
    for (size_t i = 0; i < length; i++) {
        out[i] = a[i] * factor - (b ? b[i] : 0);
        largest = fabsf(out[i]) > largest ? fabsf(out[i]) : largest;
    }
    return largest;
}

static void nearest_words(const float *block, size_t width, const float *words, size_t count,
                          float *scores, uint8_t *nearest) {
    for (size_t word = 0; word < count; word++, words += width + 1) {
        for (size_t row = 0; row < LDX_WORD_BLOCK_ROWS; row++) {
            float score = words[width];
            for (size_t i = 0; i < width; i++)
                score += block[i * LDX_WORD_BLOCK_ROWS + row] * words[i];
            if (word == 0 || score < scores[row]) {
                scores[row] = score;
                nearest[row] = (uint8_t)word;
            }
        }
    }
}

static size_t least(const float *values, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = values[i] < values[best] ? i : best;
    return best;
}

static void least_of_rows(const float *scores, size_t count, size_t columns, uint32_t *places) {
    for (size_t row = 0; row < count; row++)
        places[row] = (uint32_t)least(scores + row * columns, columns);
}

static void mark_least(const float *scores, size_t columns, size_t wanted, uint16_t *marks) {
    memset(marks, 0, columns * sizeof *marks);
    for (size_t row = 0; row < LDX_MARKED_ROWS; row++, scores += columns) {
        for (size_t column = 0; column < columns; column++) {
            size_t less = 0;
            for (size_t other = 0; other < columns && less < wanted; other++)
                less += scores[other] < scores[column];
            marks[column] |= (uint16_t)((less < wanted) << row);
        }
    }
}

static size_t count_at_most(const float *values, size_t count, float limit) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += values[i] <= limit;
    return found;
}

static size_t find_at_most(const float *values, size_t count, float limit, uint32_t *places) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (values[i] <= limit)
            places[found++] = (uint32_t)i;
    return found;
}

static size_t find_within(const float *values, const float *limits, size_t count, float room,
                          uint32_t *places) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (values[i] - limits[i] <= room)
            places[found++] = (uint32_t)i;
    return found;
}

static void to_bytes(const float *values, size_t length, float factor, float offset, uint8_t top,
                     uint8_t *bytes) {
    for (size_t i = 0; i < length; i++) {
        float level = values[i] * factor + offset;
        bytes[i] = level > (float)top ? top : level > 0 ? (uint8_t)level : 0;
    }
}

static void add_bytes(const uint8_t *bytes, size_t length, float scale, float *sums) {
    for (size_t i = 0; i < length; i++)
        sums[i] += (float)(bytes[i] - LDX_BYTE_ZERO) * scale;
}

static size_t insert_key(uint64_t *keys, size_t count, uint64_t key) {
    for (; count > 0 && keys[count - 1] > key; count--)
        keys[count] = keys[count - 1];
    keys[count] = key;
    return count;
}

static void pack_strip(const uint8_t *const *rows, size_t length, int8_t *values) {
    for (size_t i = 0; i < length; i += 4)
        for (size_t column = 0; column < LDX_BYTE_PANEL_WIDTH; column++)
            for (size_t j = 0; j < 4; j++)
                *values++ = (int8_t)(rows[column][i + j] - LDX_BYTE_ZERO);
}

static void byte_panel_scores(const uint8_t *const *rows, const float *row_scales, size_t count,
                              const ldx_byte_panel *panel, float *scores) {
    const size_t width = LDX_BYTE_PANEL_WIDTH;
    for (size_t row = 0; row < count; row++) {
        for (size_t column = 0; column < panel->columns; column++) {
            const int8_t *values =
                panel->values + column / width * width * panel->length + column % width * 4;
            int32_t sum = panel->starts[column];
            for (size_t i = 0; i < panel->length; i += 4)
                for (size_t j = 0; j < 4; j++)
                    sum += rows[row][i + j] * values[i * width + j];
            *scores++ =
                panel->biases[column] + row_scales[row] * panel->scales[column] * (float)sum;
        }
    }
}

static void byte_row_dots(const uint8_t *bytes, size_t length, const uint32_t *rows, size_t count,
                          const float *weights, float *dots) {
    for (size_t at = 0; at < count; at++) {
        float sum = 0;
        for (size_t i = 0; i < length; i++)
            sum += (float)bytes[rows[at] * length + i] * weights[i];
        dots[at] = sum;
    }
}

static void code_dots(const ldx_code_rows *codes, const uint32_t *rows, size_t count,
                      const int8_t *weights, int32_t *dots) {
    for (size_t at = 0; at < count; at++) {
        const uint8_t *row = codes->bytes + rows[at] * codes->stride;
        int32_t sum = 0;
        for (size_t i = 0; i < codes->length; i++)
            sum += codes->has_pairs
                       ? (row[i] & 15) * weights[i] + (row[i] >> 4) * weights[codes->length + i]
                       : row[i] * weights[i];
        dots[at] = sum;
    }
}

static float distance_in(const ldx_score_square *square, size_t from, size_t to) {
    return square->scores[from * square->columns + to] + square->squares[from];
}

static void pick_apart(const ldx_score_square *square, size_t first, float alpha, size_t wanted,
                       uint16_t *picks) {
    for (size_t picker = first; picker < first + LDX_PICKERS; picker++) {
        size_t own = picker < square->count ? picker : square->count - 1;
        float keys[LDX_MOST_PICKED_FROM];
        for (uint32_t point = 0; point < square->count; point++) {
            float distance = fmaxf(distance_in(square, own, point), FLT_MIN);
            uint32_t bits;
            memcpy(&bits, &distance, sizeof bits);
            bits = bits / LDX_MOST_PICKED_FROM * LDX_MOST_PICKED_FROM + point;
            memcpy(&keys[point], &bits, sizeof bits);
            keys[point] = point != own && keys[point] < FLT_MAX ? keys[point] : FLT_MAX;
        }
        for (size_t taken = 0; taken < wanted; taken++) {
            size_t nearest = least(keys, square->count);
            *picks++ = keys[nearest] < FLT_MAX ? (uint16_t)nearest : LDX_NO_PICK;
            for (size_t point = 0; point < square->count; point++)
                if (point == nearest ||
                    !(keys[point] < alpha * distance_in(square, nearest, point)))
                    keys[point] = FLT_MAX;
        }
    }
}

static void hadamard(float *values, const float *factors, size_t length, size_t block) {
    for (size_t i = 0; i < length; i++)
        values[i] *= factors[i];
    for (size_t gap = 1; gap < block; gap *= 2) {
        for (size_t i = 0; i < length; i++) {
            if (i & gap)
                continue;
            float a = values[i], b = values[i + gap];
            values[i] = a + b;
            values[i + gap] = a - b;
        }
    }
}

static void mix_rows(const ldx_mixing *mixing, float *rows, float *spare) {
    const size_t length = mixing->length;
    for (float *row = rows; row < rows + LDX_MIXED_ROWS * length; row += length) {
        for (size_t first = 0; first < mixing->rounds * length; first += length) {
            hadamard(row, mixing->factors + first, length, LDX_MIXED_BLOCK);
            for (size_t i = 0; i < length; i++)
                spare[mixing->places[first + i]] = row[i];
            for (size_t i = 0; i < length; i++)
                row[i] = spare[mixing->places[first + length + i]];
        }
    }
}

static ldx_level_sums level_sums(const float *r, const float *c, const uint8_t *levels,
                                 size_t length, float middle) {
    ldx_level_sums sums = {0};
    for (size_t i = 0; i < length; i++) {
        float u = (float)levels[i] - middle, s = u > 0 ? 0.5f : -0.5f;
        sums.r_u += r[i] * u;
        sums.u_u += u * u;
        sums.c_u += c[i] * u;
        sums.r_s += r[i] * s;
        sums.c_s += c[i] * s;
    }
    return sums;
}

/* A block here is its rows, one after another. */
static void pack_signs(const uint8_t *levels, size_t length, unsigned bit, size_t row,
                       uint8_t *block) {
    for (size_t i = 0; i < length; i++)
        block[(row * length + i) / 8] |= (uint8_t)((levels[i] >> bit & 1) << i % 8);
}

static void sign_table(const float *values, size_t length, float factor, uint8_t *table) {
    for (size_t quad = 0; quad < length / 4; quad++) {
        for (unsigned subset = 0; subset < 16; subset++) {
            float sum = 0;
            for (unsigned i = 0; i < 4; i++) {
                float value = values[4 * quad + i];
                sum += (subset >> i & 1) == (value > 0) ? fabsf(value) : 0;
            }
            to_bytes(&sum, 1, factor, 0.5f, 127, table + ldx_sign_table_at(quad) + subset);
        }
    }
}

static void scan_signs(const ldx_sign_blocks *blocks, const ldx_sign_query *queries, size_t count) {
    for (const ldx_sign_query *query = queries; query < queries + count; query++) {
        for (size_t row = 0; row < blocks->count * LDX_SIGN_BLOCK_ROWS; row++) {
            const uint8_t *signs = blocks->signs + row * blocks->length / 8;
            unsigned sum = 0, lane = row % LDX_SIGN_BLOCK_ROWS;
            for (size_t quad = 0; quad < blocks->length / 4; quad++)
                sum +=
                    query->table[ldx_sign_table_at(quad) + (signs[quad / 2] >> quad % 2 * 4 & 15)];
            query->bounds[row] =
                blocks->add[row] + blocks->scale[row] * (query->step * (float)sum + query->offset);
            uint16_t *mask = &query->masks[row / LDX_SIGN_BLOCK_ROWS];
            *mask = (uint16_t)((lane ? *mask : 0) | (query->bounds[row] <= query->limit) << lane);
        }
    }
}

#define KERNEL static
#define SIGN_PLACE(row, byte, length) ((row) * ((length) / 8) + (byte))
#define SIGN_RUN 8
#include "simd/sign_places.h"

#include "simd/bit_kernels.h"
#include "simd/double_kernels.h"

KERNEL size_t add_row_bounds(const ldx_row_bounds *bounds, size_t count, uint32_t *rows,
                             float *sums) {
    const ldx_row_bounds of = *bounds;
    size_t kept = 0;
    for (size_t at = 0; at < count; at++) {
        uint32_t row = rows[at], entry = of.entries[at];
        uint32_t bound = (entry & 0xFF) * (entry >> (8 + (row >> of.bit_shift) % 8) & 1);
        float sum = sums[at] + of.scale * (float)bound;
        rows[kept] = row;
        sums[kept] = sum;
        kept += (sum >= of.least) & (bound >= of.is_needed);
    }
    return kept;
}

const ldx_kernel_table ldx_scalar_kernels = LDX_KERNEL_TABLE("scalar");
