/* Every kernel of every table that this processor runs, against the scalar one, at odd lengths and
 * alignments. It needs nothing but libc, so it also runs under an emulator. */
#include "base/half.h"
#include "base/random.h"
#include "simd/kernels.h"
#include "simd/transpose.h"

#include <stdio.h>
#include <string.h>

enum { MOST = 1 << 17 };

static const ldx_kernel_table *scalar, *tested;
static uint64_t seed = 1;
static int failures;
static float a_storage[MOST + 1], b_storage[MOST + 1], wanted[MOST], got[MOST];
static float *const a = a_storage + 1, *const b = b_storage + 1;
static uint8_t bytes[MOST], wanted_bytes[MOST], got_bytes[MOST];

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(bool holds, const char *text, int line) {
    if (!holds && failures++ < 20)
        printf("%s, line %d: %s\n", tested->name, line, text);
}

static bool near(float x, float y, float scale) { return fabsf(x - y) <= 2e-5f * scale; }

static bool all_near(size_t count, float scale) {
    for (size_t i = 0; i < count; i++)
        if (!near(wanted[i], got[i], scale))
            return false;
    return true;
}

static void fill(size_t count) {
    for (size_t i = 0; i < count; i++) {
        a[i] = (float)ldx_random_unit(&seed) * 2 - 1;
        b[i] = (float)ldx_random_unit(&seed) * 2 - 1;
        bytes[i] = (uint8_t)ldx_random_next(&seed);
    }
}

static void check_floats(size_t length) {
    fill(length + 16);
    float scale = (float)length;
    CHECK(near(tested->dot(a, b, length), scalar->dot(a, b, length), scale));
    CHECK(near(tested->squared_distance(a, b, length), scalar->squared_distance(a, b, length),
               scale));
    got[length] = 7;
    const float *subtracted = length % 2 ? b : NULL;
    CHECK(tested->scale_subtract(a, 3, subtracted, length, got) ==
          scalar->scale_subtract(a, 3, subtracted, length, wanted));
    CHECK(all_near(length, 1) && got[length] == 7);

    a[length] = NAN;
    CHECK(tested->all_finite(a, length));
    a[ldx_random_next(&seed) % length] = length % 2 ? NAN : -INFINITY;
    CHECK(!tested->all_finite(a, length) && !scalar->all_finite(a, length));
}

/* On a grid, where every sum is exact and ties are common. */
static void check_words(size_t width, size_t count) {
    fill((width + 1) * 256);
    for (size_t i = 0; i < (width + 1) * 256; i++) {
        a[i] = floorf(a[i] * 4);
        b[i] = floorf(b[i] * 4);
    }
    scalar->nearest_words(a, width, b, count, wanted, wanted_bytes);
    tested->nearest_words(a, width, b, count, got, got_bytes);
    CHECK(all_near(LDX_WORD_BLOCK_ROWS, 0));
    CHECK(memcmp(wanted_bytes, got_bytes, LDX_WORD_BLOCK_ROWS) == 0);
}

static void check_rounding_to_halves(size_t length) {
    static uint16_t halves[MOST];
    fill(length);
    for (size_t i = 0; i < length; i++)
        a[i] = ldexpf(a[i], 15 - bytes[i] % 42);
    tested->float_to_half(a, length, halves);
    for (size_t i = 0; i < length; i++)
        CHECK(halves[i] == ldx_half_from_float(a[i]));
}

static void check_selection(size_t length) {
    static uint32_t wanted_places[MOST], got_places[MOST];
    fill(length + 16);
    for (size_t i = 0; i < length; i++)
        a[i] = floorf(a[i] * 8) + 9;
    CHECK(tested->least(a, length) == scalar->least(a, length));
    size_t found = scalar->find_at_most(a, length, 5, wanted_places);
    CHECK(tested->count_at_most(a, length, 5) == found &&
          scalar->count_at_most(a, length, 5) == found);
    CHECK(tested->find_at_most(a, length, 5, got_places) == found);
    CHECK(memcmp(wanted_places, got_places, found * sizeof *got_places) == 0);
    for (int room = -1; room < 9; room++) {
        found = scalar->find_within(a, b, length, (float)room, wanted_places);
        CHECK(tested->find_within(a, b, length, (float)room, got_places) == found);
        CHECK(memcmp(wanted_places, got_places, found * sizeof *got_places) == 0);
    }
}

static void check_selection_in_rows(size_t columns, size_t marked) {
    uint32_t places[2][LDX_MARKED_ROWS];
    uint16_t marks[2][LDX_MOST_MARKED_COLUMNS];
    fill(LDX_MARKED_ROWS * columns);
    for (size_t i = 0; i < LDX_MARKED_ROWS * columns; i++)
        a[i] = floorf(a[i] * 30);
    scalar->least_of_rows(a, LDX_MARKED_ROWS, columns, places[0]);
    tested->least_of_rows(a, LDX_MARKED_ROWS, columns, places[1]);
    CHECK(memcmp(places[0], places[1], sizeof *places) == 0);
    scalar->mark_least(a, columns, marked, marks[0]);
    tested->mark_least(a, columns, marked, marks[1]);
    CHECK(memcmp(marks[0], marks[1], columns * sizeof **marks) == 0);
}

static void check_bytes(size_t length) {
    fill(length);
    got_bytes[length] = 7;
    scalar->to_bytes(a, length, 200, 100, 250, wanted_bytes);
    tested->to_bytes(a, length, 200, 100, 250, got_bytes);
    CHECK(memcmp(wanted_bytes, got_bytes, length) == 0 && got_bytes[length] == 7);

    memcpy(wanted, b, length * sizeof *b);
    memcpy(got, b, length * sizeof *b);
    scalar->add_bytes(bytes, length, 0.01f, wanted);
    tested->add_bytes(bytes, length, 0.01f, got);
    CHECK(all_near(length, 1));

    ldx_level_sums x = scalar->level_sums(a, b, bytes, length, 127.5f);
    ldx_level_sums y = tested->level_sums(a, b, bytes, length, 127.5f);
    float scale = (float)length;
    CHECK(near(x.r_u, y.r_u, 99 * scale) && near(x.c_u, y.c_u, 99 * scale) &&
          near(x.u_u, y.u_u, x.u_u) && near(x.r_s, y.r_s, scale) && near(x.c_s, y.c_s, scale));
}

static void check_halves(void) {
    static uint16_t halves[1 << 16];
    for (size_t i = 0; i < LDX_COUNT_OF(halves); i++)
        halves[i] = (uint16_t)i;
    tested->half_to_float(halves + 1, LDX_COUNT_OF(halves) - 1, got + 1);
    for (size_t i = 1; i < LDX_COUNT_OF(halves); i++) {
        float value = ldx_half_to_float(halves[i]);
        CHECK(isnan(value) ? isnan(got[i]) : value == got[i]);
        CHECK(!isfinite(value) || ldx_half_from_float(value * (1 - 1e-5f)) == halves[i]);
    }
}

static void check_products(size_t rows, size_t length, size_t strips) {
    static int32_t starts[256];
    static const uint8_t *pointers[32];
    static uint32_t chosen[32];
    fill(LDX_MAX(rows, strips * LDX_BYTE_PANEL_WIDTH) * length * 16);
    for (size_t row = 0; row < rows; row++) {
        chosen[row] = (uint32_t)(ldx_random_next(&seed) % rows);
        pointers[row] = wanted_bytes + chosen[row] * 4 * length;
    }
    scalar->byte_row_dots(bytes, 16 * length, chosen, rows, a, wanted);
    tested->byte_row_dots(bytes, 16 * length, chosen, rows, a, got);
    CHECK(all_near(rows, 999 * (float)length));

    scalar->to_bytes(b, rows * 4 * length, 90, 64, 127, wanted_bytes);
    const uint8_t *strip[LDX_BYTE_PANEL_WIDTH];
    for (size_t column = 0; column < LDX_BYTE_PANEL_WIDTH; column++)
        strip[column] = pointers[column % rows];
    scalar->pack_strip(strip, 4 * length, (int8_t *)wanted);
    tested->pack_strip(strip, 4 * length, (int8_t *)got);
    CHECK(memcmp((int8_t *)wanted, (int8_t *)got, 4 * length * LDX_BYTE_PANEL_WIDTH) == 0);

    ldx_byte_panel panel = {
        strips * LDX_BYTE_PANEL_WIDTH, 4 * length, (int8_t *)bytes, starts, a, b};
    for (size_t column = 0; column < panel.columns; column++)
        starts[column] = bytes[column] * 50;
    scalar->byte_panel_scores(pointers, a + 3, rows, &panel, wanted);
    tested->byte_panel_scores(pointers, a + 3, rows, &panel, got);
    CHECK(all_near(rows * panel.columns, 999 * (float)length));
}

static void check_insert_key(size_t count) {
    uint64_t keys[2][1 + 300 + LDX_SPARE_KEYS] = {0};
    for (size_t held = 0; held < count; held++) {
        uint64_t key = ldx_random_next(&seed);
        keys[1][2 + held] = ldx_random_next(&seed);
        CHECK(scalar->insert_key(keys[0] + 1, held, key) ==
              tested->insert_key(keys[1] + 1, held, key));
        CHECK(memcmp(keys[0], keys[1], (held + 2) * sizeof key) == 0);
    }
}

static void check_code_dots(size_t length, size_t rows, bool has_pairs) {
    ldx_code_rows codes = {bytes + 1, length + 3, length, has_pairs};
    int8_t *weights = (int8_t *)wanted_bytes + 1;
    uint32_t chosen[16];
    int32_t dots[2][16];
    fill(rows * codes.stride + 2 * length);
    for (size_t i = 0; i < 2 * length; i++)
        weights[i] = (int8_t)(a[i] * 127.9f);
    for (size_t i = 0; !has_pairs && i <= rows * codes.stride; i++)
        bytes[i] &= 127;
    for (size_t row = 0; row < rows; row++)
        chosen[row] = (uint32_t)(ldx_random_next(&seed) % rows);
    scalar->code_dots(&codes, chosen, rows, weights, dots[0]);
    tested->code_dots(&codes, chosen, rows, weights, dots[1]);
    CHECK(memcmp(dots[0], dots[1], rows * sizeof **dots) == 0);
}

/* Points at whole numbers on a plane, so that nothing is rounded. */
static void check_picks(size_t count, size_t most) {
    enum { MOST_POINTS = 80 };
    static float scores[MOST_POINTS * MOST_POINTS], squares[MOST_POINTS], x[MOST_POINTS],
        y[MOST_POINTS];
    ldx_score_square square = {scores, squares, count, ldx_round_up(count, LDX_BYTE_PANEL_WIDTH)};
    for (size_t i = 0; i < count; i++) {
        x[i] = (float)(ldx_random_next(&seed) % 20);
        y[i] = (float)(ldx_random_next(&seed) % 20);
        squares[i] = x[i] * x[i] + y[i] * y[i];
    }
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < square.columns; j++)
            scores[i * square.columns + j] =
                j < count ? squares[j] - 2 * (x[i] * x[j] + y[i] * y[j]) : NAN;
    for (size_t first = 0; first < count; first += LDX_PICKERS) {
        uint16_t picks[2][LDX_PICKERS * 9];
        scalar->pick_apart(&square, first, 1.5f, most, picks[0]);
        tested->pick_apart(&square, first, 1.5f, most, picks[1]);
        CHECK(memcmp(picks[0], picks[1], LDX_PICKERS * most * sizeof **picks) == 0);
        CHECK((picks[0][0] == LDX_NO_PICK) == (count == 1) && picks[0][0] != first);
        const float *own = scores + first * square.columns;
        for (size_t j = 0; j < count; j++)
            CHECK(j == first || own[picks[0][0]] <= own[j]);
    }
}

static void check_graph_kernels(void) {
    for (size_t count = 1; count < 70; count++) {
        check_insert_key(count * 7 % 300);
        check_code_dots(64 * (1 + count % 5), 1 + count % 16, count % 3 == 0);
        check_picks(count, 1 + count % 9);
    }
}

static void check_hadamard(size_t length, size_t block) {
    fill(length);
    memcpy(wanted, a, length * sizeof *a);
    memcpy(got, a, length * sizeof *a);
    scalar->hadamard(wanted, b, length, block);
    tested->hadamard(got, b, length, block);
    CHECK(all_near(length, 9));
}

static void check_mixing(size_t length, size_t rounds) {
    static uint32_t places[MOST];
    static float spare[MOST];
    fill(LDX_MIXED_ROWS * length);
    for (size_t i = 0; i < (1 + rounds) * length; i++) {
        size_t other = i < length ? i : i - ldx_random_next(&seed) % (i % length + 1);
        places[i] = places[other];
        places[other] = (uint32_t)(i % length);
    }
    memcpy(wanted, a, LDX_MIXED_ROWS * length * sizeof *a);
    memcpy(got, a, LDX_MIXED_ROWS * length * sizeof *a);
    scalar->mix_rows(&(ldx_mixing){rounds, length, b, places}, wanted, spare);
    tested->mix_rows(&(ldx_mixing){rounds, length, b, places}, got, spare + 1);
    CHECK(all_near(LDX_MIXED_ROWS * length, 9));
}

typedef struct scanned {
    float bounds[LDX_SIGN_QUERIES][160];
    uint16_t masks[LDX_SIGN_QUERIES][10];
} scanned;

static void scan_with(const ldx_kernel_table *kernels, size_t blocks, size_t length, size_t count,
                      uint8_t *tables, scanned *out) {
    static uint8_t signs[MOST];
    memset(signs, 0, blocks * length * 2);
    for (size_t row = 0; row < blocks * LDX_SIGN_BLOCK_ROWS; row++)
        kernels->pack_signs(bytes + row * 7, length, (unsigned)(blocks % 8), row % 16,
                            signs + row / 16 * length * 2);
    ldx_sign_query queries[LDX_SIGN_QUERIES];
    for (size_t j = 0; j < count; j++) {
        kernels->sign_table(a + j, length, 120, tables + j * 4 * length);
        queries[j] =
            (ldx_sign_query){tables + j * 4 * length, 0.5f, -3, 0, out->bounds[j], out->masks[j]};
    }
    kernels->scan_signs(&(ldx_sign_blocks){signs, blocks, length, a, b}, queries, count);
}

static void check_placing(size_t length, size_t width) {
    enum { FIRST = 5, ROWS = 20 };
    static uint8_t levels[MOST], packed[MOST], placed[MOST];
    memset(packed, 0, 4 * length);
    memset(placed, 0, 4 * length);
    for (size_t row = FIRST; row < FIRST + ROWS; row++) {
        for (size_t i = 0; i < length; i++)
            levels[i] = i < 8 * width && bytes[(row - FIRST) * width + i / 8] >> i % 8 & 1;
        tested->pack_signs(levels, length, 0, row % 16, packed + row / 16 * length * 2);
    }
    tested->place_signs(bytes, width, ROWS, FIRST, length, placed);
    CHECK(memcmp(packed, placed, 4 * length) == 0);
}

static void check_signs(size_t blocks, size_t length, size_t count) {
    scanned x, y;
    fill(length + 2000);
    scan_with(scalar, blocks, length, count, wanted_bytes, &x);
    scan_with(tested, blocks, length, count, got_bytes, &y);
    CHECK(memcmp(wanted_bytes, got_bytes, count * 4 * length) == 0);
    for (size_t j = 0; j < count; j++) {
        CHECK(memcmp(x.masks[j], y.masks[j], blocks * sizeof(uint16_t)) == 0);
        for (size_t row = 0; row < blocks * LDX_SIGN_BLOCK_ROWS; row++)
            CHECK(near(x.bounds[j][row], y.bounds[j][row], 1 + fabsf(x.bounds[j][row])));
    }
}

static void check_transposes(size_t rows, size_t columns) {
    fill(LDX_MAX(rows * (columns + 3), 256));
    ldx_transpose_bytes(bytes, columns + 3, rows, columns, got_bytes, rows + 1);
    for (size_t i = 0; i < rows * columns; i++)
        CHECK(got_bytes[i / rows * (rows + 1) + i % rows] ==
              bytes[i % rows * (columns + 3) + i / rows]);
    memcpy(got_bytes, bytes, 256);
    ldx_transpose_bits(got_bytes, 32);
    for (size_t i = 0; i < 256; i++)
        for (size_t bit = 0; bit < 8; bit++)
            CHECK((got_bytes[i] >> bit & 1) == (bytes[bit * 32 + i % 32] >> i / 32 & 1));
}

static void check_bits(size_t length) {
    enum { ROWS = 5 };
    static uint64_t words[ROWS * 32];
    static const uint32_t chosen[] = {3, 0, 4};
    for (size_t i = 0; i < ROWS * length; i++)
        words[i] = ldx_random_next(&seed);
    for (size_t row = 0; row < ROWS; row++) {
        wanted[row] = 0;
        for (size_t bit = 0; bit < 64 * length; bit++)
            wanted[row] +=
                (float)((words[row * length + bit / 64] ^ words[bit / 64]) >> bit % 64 & 1);
    }
    tested->bit_distances(words, length, NULL, ROWS, words, got);
    CHECK(all_near(ROWS, 0));
    tested->bit_distances(words, length, chosen, 3, words, got);
    CHECK(got[0] == wanted[3] && got[1] == 0 && got[2] == wanted[4]);
}

static void check_row_bounds(size_t count) {
    static uint16_t entries[MOST];
    static uint32_t rows[MOST], wanted_rows[MOST];
    ldx_row_bounds bounds = {.entries = entries,
                             .bit_shift = count % 5,
                             .scale = 0.25f,
                             .least = 30,
                             .is_needed = count % 2};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        entries[i] = (uint16_t)ldx_random_next(&seed);
        wanted_rows[kept] = rows[i] = (uint32_t)ldx_random_next(&seed);
        got[i] = (float)(ldx_random_next(&seed) % 50);
        bool has_bit = entries[i] & 0x100 << (rows[i] >> bounds.bit_shift) % 8;
        wanted[kept] = got[i] + (has_bit ? (float)(entries[i] % 256) / 4 : 0);
        kept += wanted[kept] >= 30 && (!bounds.is_needed || wanted[kept] > got[i]);
    }
    CHECK(tested->add_row_bounds(&bounds, count, rows, got) == kept);
    CHECK(all_near(kept, 0) && memcmp(rows, wanted_rows, kept * sizeof *rows) == 0);
}

int main(void) {
    scalar = ldx_kernels_at(0);
    for (size_t at = 0; (tested = ldx_kernels_at(at)); at++) {
        check_graph_kernels();
        for (size_t length = 1; length < 1500; length += 1 + length / 70 * 37) {
            check_floats(length);
            check_rounding_to_halves(length);
            check_selection(length);
            check_bytes(length);
            check_row_bounds(length);
        }
        check_halves();
        for (size_t i = 1; i < 28; i++) {
            check_products(i, 1 + i * 5 % 23, 1 + i % 7);
            check_selection_in_rows(LDX_BYTE_PANEL_WIDTH * (1 + i * 7 % 16),
                                    1 + i % LDX_MOST_MARKS);
            check_bits(i);
            check_placing(ldx_round_up(8 * i, 64), i);
            check_words(i, i % 2 ? i : 256);
            check_hadamard((1 + i % 3) << i % 12, (size_t)1 << i % 12);
            check_mixing(LDX_MIXED_BLOCK * (1 + i % 5), 1 + i % 4);
            check_signs(1 + i % 10, i == 20 ? 8000 : 64 * (1 + i % 13), 1 + i % 4);
            check_transposes(1 + i * 7 % 50, 1 + i * 11 % 70);
        }
        printf("checked the %s kernels\n", tested->name);
    }
    return failures > 0;
}
