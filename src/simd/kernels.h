/* The inner loops, in one table for each instruction set. Every table computes what the scalar one
 * does: integers exactly, floats up to rounding. No pointer needs alignment. */
#ifndef LDX_SIMD_KERNELS_H
#define LDX_SIMD_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* A byte row holds each value as 64 + round(value / scale), from 1 to 127, so that AVX2's
     * pairwise products cannot saturate. Its length is a multiple of 4. */
    LDX_BYTE_ZERO = 64,
    LDX_BYTE_PANEL_WIDTH = 16,
    LDX_MARKED_ROWS = 16,
    LDX_MOST_MARKS = 16,
    LDX_MOST_MARKED_COLUMNS = 256,
    LDX_WORD_BLOCK_ROWS = 64,
    LDX_SIGN_BLOCK_ROWS = 16,
    LDX_SIGN_QUERIES = 4,
    LDX_SIGNS_AHEAD = 6144, /* the bytes by which a scan fetches ahead */
    LDX_MIXED_ROWS = 16,
    LDX_MIXED_BLOCK = 64,
    LDX_SPARE_KEYS = 8,
    LDX_PICKERS = 4,
    LDX_MOST_PICKED_FROM = 512, /* a distance gives up its lowest bits to hold a point's number */
    LDX_NO_PICK = UINT16_MAX
};

/* Vectors as signed bytes, laid out to be multiplied by byte rows. */
typedef struct ldx_byte_panel {
    size_t columns; /* a multiple of LDX_BYTE_PANEL_WIDTH */
    size_t length;
    const int8_t *values;  /* [columns / 16][length / 4][16][4] */
    const int32_t *starts; /* -LDX_BYTE_ZERO times each column's sum */
    const float *scales;
    const float *biases;
} ldx_byte_panel;

/* What quantising a vector r to levels gave. With `middle` half the top level, u is a level less
 * `middle`, and s is 0.5 where the level is above `middle`, else -0.5. */
typedef struct ldx_level_sums {
    float r_u, u_u, c_u, r_s, c_s;
} ldx_level_sums;

/* The top bit of each level of some rows, in blocks of 16 rows whose inner order is the table's
 * own. `add` and `scale` have an entry for every row of every block. */
typedef struct ldx_sign_blocks {
    const uint8_t *signs;
    size_t count;
    size_t length; /* a multiple of 64 */
    const float *add;
    const float *scale;
} ldx_sign_blocks;

/* A row's bound is add + scale * (step * sum + offset), where `sum` adds up one entry of `table`
 * for each four signs. */
typedef struct ldx_sign_query {
    const uint8_t *table;
    float step, offset, limit;
    float *bounds;   /* out, for each row */
    uint16_t *masks; /* out, for each block: the rows whose bound is at most `limit` */
} ldx_sign_query;

/* Rows of codes from 0 to 127, or of two codes from 0 to 15 in a byte: the low halves are the first
 * `length` codes of the row, and the high halves the rest. */
typedef struct ldx_code_rows {
    const uint8_t *bytes;
    size_t stride;
    size_t length; /* in bytes, a multiple of 64 */
    bool has_pairs;
} ldx_code_rows;

/* The squared distance from point i to j is scores[i * columns + j] + squares[i]. Pickers past the
 * last point repeat it. */
typedef struct ldx_score_square {
    const float *scores, *squares;
    size_t count, columns; /* the latter a multiple of LDX_BYTE_PANEL_WIDTH */
} ldx_score_square;

/* Rounds of `hadamard` in blocks of LDX_MIXED_BLOCK, each followed by a shuffle. Values are not
 * moved: a shuffle gives the places that they have had since the start. */
typedef struct ldx_mixing {
    size_t rounds, length;
    const float *factors;   /* [rounds][length] */
    const uint32_t *places; /* [1 + rounds][length], starting in order */
} ldx_mixing;

/* What a term may add to the scores of some rows. A row's entry has a bound in its low byte, which
 * counts only if the high byte has the bit (row >> bit_shift) % 8. */
typedef struct ldx_row_bounds {
    const uint16_t *entries;
    unsigned bit_shift;
    float scale;
    float least;    /* that a sum must reach */
    bool is_needed; /* a row whose bound is 0 goes too */
} ldx_row_bounds;

typedef struct ldx_kernel_table {
    const char *name;

    bool (*all_finite)(const float *values, size_t count);
    void (*half_to_float)(const uint16_t *halves, size_t count, float *floats);
    /* Rounds to nearest. Takes only values within the range of halves. */
    void (*float_to_half)(const float *floats, size_t count, uint16_t *halves);
    float (*dot)(const float *a, const float *b, size_t length);
    float (*squared_distance)(const float *a, const float *b, size_t length);
    /* The same in doubles, and equal in every table. */
    double (*double_dot)(const float *a, const float *b, size_t length);
    double (*double_squared_distance)(const float *a, const float *b, size_t length);
    /* out = a * factor - b, where `b` may be NULL. Returns the largest magnitude in `out`. */
    float (*scale_subtract)(const float *a, float factor, const float *b, size_t length,
                            float *out);
    /* For a block of 64 rows laid out as [width][64], and up to 256 words of `width` weights and a
     * bias: each row's least bias + <row, weights>, and the first word that gives it. */
    void (*nearest_words)(const float *block, size_t width, const float *words, size_t count,
                          float *scores, uint8_t *nearest);

    /* These take no NaN. The first gives the lowest place of the least value. */
    size_t (*least)(const float *values, size_t count);
    /* The same for each of `count` rows of scores from a byte panel. */
    void (*least_of_rows)(const float *scores, size_t count, size_t columns, uint32_t *places);
    /* For LDX_MARKED_ROWS such rows: sets a row's bit in each column where it has one of its
     * `wanted` least scores, or a tie with them. */
    void (*mark_least)(const float *scores, size_t columns, size_t wanted, uint16_t *marks);
    size_t (*count_at_most)(const float *values, size_t count, float limit);
    size_t (*find_at_most)(const float *values, size_t count, float limit, uint32_t *places);
    /* The places where values - limits <= room. */
    size_t (*find_within)(const float *values, const float *limits, size_t count, float room,
                          uint32_t *places);

    /* Puts a new key in its place among sorted ones, and gives that place. keys[-1] is 0, and there
     * is room for LDX_SPARE_KEYS more. */
    size_t (*insert_key)(uint64_t *keys, size_t count, uint64_t key);

    /* bytes = floor(values * factor + offset), kept from 0 to `top`. */
    void (*to_bytes)(const float *values, size_t length, float factor, float offset, uint8_t top,
                     uint8_t *bytes);
    /* sums += (bytes - LDX_BYTE_ZERO) * scale. */
    void (*add_bytes)(const uint8_t *bytes, size_t length, float scale, float *sums);
    /* Lays out LDX_BYTE_PANEL_WIDTH byte rows, less their zero, as a strip of a panel's values. The
     * rows can be read up to a multiple of 64 bytes. */
    void (*pack_strip)(const uint8_t *const *rows, size_t length, int8_t *values);
    /* scores[row][column] = bias + row_scale * scale * (start + the bytes' dot product). */
    void (*byte_panel_scores)(const uint8_t *const *rows, const float *row_scales, size_t count,
                              const ldx_byte_panel *panel, float *scores);
    /* The dot product of `weights` with chosen rows of bytes. `length` is a multiple of 16, and is
     * also the distance between rows. */
    void (*byte_row_dots)(const uint8_t *bytes, size_t length, const uint32_t *rows, size_t count,
                          const float *weights, float *dots);
    /* The dot product of `weights`, from -127 to 127, with chosen rows of codes. */
    void (*code_dots)(const ldx_code_rows *codes, const uint32_t *rows, size_t count,
                      const int8_t *weights, int32_t *dots);
    /* The bits by which chosen rows of `length` words differ from `query`. NULL chooses the first.
     */
    void (*bit_distances)(const uint64_t *words, size_t length, const uint32_t *rows, size_t count,
                          const uint64_t *query, float *distances);
    /* For LDX_PICKERS points from `first` on: each picks the nearest other point `wanted` times,
     * and a pick rules out those that are `alpha` times nearer to it. `picks` has `wanted` places
     * for each, of which the last are LDX_NO_PICK if no point was left. */
    void (*pick_apart)(const ldx_score_square *square, size_t first, float alpha, size_t wanted,
                       uint16_t *picks);

    /* Multiplies by `factors`, then applies the unscaled Walsh-Hadamard transform to each `block`
     * values. `block` is a power of two that divides `length`. */
    void (*hadamard)(float *values, const float *factors, size_t length, size_t block);
    /* Mixes LDX_MIXED_ROWS dense rows in place. `spare` has room for as many. */
    void (*mix_rows)(const ldx_mixing *mixing, float *rows, float *spare);
    ldx_level_sums (*level_sums)(const float *r, const float *c, const uint8_t *levels,
                                 size_t length, float middle);
    /* Fills row `row` of a zeroed block with bit `bit` of each level. */
    void (*pack_signs)(const uint8_t *levels, size_t length, unsigned bit, size_t row,
                       uint8_t *block);
    /* The same from signs that are bits, the lowest first: `bytes` for each of `rows`, which become
     * the rows of `blocks` from `first` on. */
    void (*place_signs)(const uint8_t *signs, size_t bytes, size_t rows, size_t first,
                        size_t length, uint8_t *blocks);
    /* A table of 4 * length bytes, from 0 to 127: for each four values, the sum of each subset,
     * less the least such sum, times `factor`. */
    void (*sign_table)(const float *values, size_t length, float factor, uint8_t *table);
    /* For up to LDX_SIGN_QUERIES queries. */
    void (*scan_signs)(const ldx_sign_blocks *blocks, const ldx_sign_query *queries, size_t count);

    /* Adds scale times its bound to each row's sum, closes up the rows that stay, and gives their
     * number. All three arrays have room for a multiple of 16 items. */
    size_t (*add_row_bounds)(const ldx_row_bounds *bounds, size_t count, uint32_t *rows,
                             float *sums);
} ldx_kernel_table;

/* The fastest table that the processor runs, or the one that LAKEDEX_SIMD names if it does. */
const ldx_kernel_table *ldx_kernels(void);
/* The tables that the processor runs, from the scalar one up; NULL past the last. */
const ldx_kernel_table *ldx_kernels_at(size_t at);

#endif
