#include "index/graph/codes.h"

#include "index/cluster/byte_rows.h"

#include <float.h>
#include <string.h>

#define EACH_BYTE(value) (0x0101010101010101u * (value))

static uint64_t word_at(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static void pack_pairs(const uint8_t *bytes, size_t length, uint8_t *pairs) {
    const uint64_t shift = EACH_BYTE(LDX_BYTE_ZERO - 8);
    for (size_t i = 0; i < length; i += 8) {
        uint64_t word = (word_at(bytes + i) - shift) | (word_at(bytes + length + i) - shift) << 4;
        memcpy(pairs + i, &word, sizeof word);
    }
}

static int32_t sum_bytes(const uint8_t *bytes, size_t length) {
    int32_t sum = 0;
    for (const uint8_t *block = bytes; block < bytes + length; block += 64)
        for (size_t i = 0; i < 64; i++)
            sum += block[i] - LDX_BYTE_ZERO;
    return sum;
}

void ldx_code_encode(const ldx_code_rows *layout, const float *vector, const float *centre,
                     size_t dimension, float *scratch, uint8_t *record) {
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t count = ldx_code_count(layout);
    float *centred = scratch, *rounded = scratch + count;
    float scale = kernels->scale_subtract(vector, 1, centre, dimension, centred) /
                  (float)(ldx_code_zero(layout) - 1);
    uint8_t *bytes = layout->has_pairs ? (uint8_t *)(rounded + count) : record;
    kernels->to_bytes(centred, dimension, scale >= FLT_MIN ? 1 / scale : 0, LDX_BYTE_ZERO + 0.5f,
                      2 * LDX_BYTE_ZERO - 1, bytes);
    memset(bytes + dimension, LDX_BYTE_ZERO, count - dimension);
    ldx_rounding rounding = ldx_byte_row_rounding(bytes, scale, centred, dimension, rounded);
    ldx_code_factors factors = {scale, rounding.square, rounding.error};
    if (layout->has_pairs)
        pack_pairs(bytes, layout->length, record);
    else
        factors.sum = sum_bytes(bytes, count);
    memcpy(record + layout->length, &factors, sizeof factors);
}

void ldx_code_panel_pack(const ldx_code_rows *codes, size_t dimension, const uint32_t *rows,
                         size_t count, ldx_code_panel *panel) {
    enum { WIDTH = LDX_BYTE_PANEL_WIDTH };
    size_t length = ldx_byte_row_length(dimension);
    for (size_t first = 0; first < count; first += WIDTH) {
        const uint8_t *strip[WIDTH];
        for (size_t column = first; column < first + WIDTH; column++) {
            uint32_t row = rows[LDX_MIN(column, count - 1)];
            const ldx_code_factors *factors = ldx_code_factors_of(codes, row);
            strip[column - first] = ldx_code_record(codes, row);
            panel->starts[column] = -LDX_BYTE_ZERO * factors->sum;
            panel->scales[column] = -2 * factors->scale;
            panel->squares[column] = column < count ? factors->square : FLT_MAX;
        }
        ldx_kernels()->pack_strip(strip, length, panel->values + first * length);
    }
    panel->panel = (ldx_byte_panel){ldx_round_up(count, WIDTH),
                                    length,
                                    panel->values,
                                    panel->starts,
                                    panel->scales,
                                    panel->squares};
}

void ldx_code_panel_scores(const ldx_code_rows *codes, const uint32_t *rows, size_t count,
                           const ldx_byte_panel *panel, float *scores) {
    const uint8_t *bytes[LDX_MOST_SCORED_ROWS];
    float scales[LDX_MOST_SCORED_ROWS];
    for (size_t at = 0; at < count; at++) {
        bytes[at] = ldx_code_record(codes, rows[at]);
        scales[at] = ldx_code_factors_of(codes, rows[at])->scale;
    }
    ldx_kernels()->byte_panel_scores(bytes, scales, count, panel, scores);
}

/* Codes below 128 serve as signed weights too; the sums take their zeros out again. */
void ldx_code_distances(const ldx_code_rows *codes, uint32_t from, const uint32_t *rows,
                        size_t count, float *distances) {
    enum { BLOCK = 128 };
    const ldx_code_factors own = *ldx_code_factors_of(codes, from);
    int32_t dots[BLOCK], zeros = own.sum + LDX_BYTE_ZERO * (int32_t)codes->length;
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t block = LDX_MIN(count - first, BLOCK);
        ldx_kernels()->code_dots(codes, rows + first, block,
                                 (const int8_t *)ldx_code_record(codes, from), dots);
        for (size_t at = 0; at < block; at++) {
            const ldx_code_factors *other = ldx_code_factors_of(codes, rows[first + at]);
            float dot = (float)(dots[at] - LDX_BYTE_ZERO * (zeros + other->sum));
            float distance = own.square + other->square - 2 * own.scale * other->scale * dot;
            distances[first + at] = distance > 0 ? distance : 0;
        }
    }
}
