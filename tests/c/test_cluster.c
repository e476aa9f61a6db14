#include "support/testing.h"

#include "base/random.h"
#include "index/cluster/codebooks.h"
#include "index/cluster/kmeans.h"
#include "index/cluster/outliers.h"
#include "index/cluster/select.h"
#include "index/ivf/ivf.h"

#include <math.h>

static bool comes_before(const float *values, size_t a, size_t b) {
    if (isnan(values[a]) || isnan(values[b]))
        return isnan(values[a]) == isnan(values[b]) ? a < b : isnan(values[b]);
    return values[a] < values[b] || (values[a] == values[b] && a < b);
}

static void selection_takes_the_least_and_the_first_of_ties(void **state) {
    (void)state;
    static const float odd[] = {INFINITY, -INFINITY, NAN, 0.0f, -0.0f, 3e38f, -1e-42f};
    uint64_t seed = 3;
    for (size_t round = 0; round < 600; round++) {
        float values[150];
        uint32_t places[150];
        size_t count = 1 + ldx_random_next(&seed) % 150,
               wanted = 1 + ldx_random_next(&seed) % count;
        for (size_t i = 0; i < count; i++) {
            uint64_t draw = ldx_random_next(&seed);
            values[i] = round % 3 == 0 && draw % 4 == 0
                            ? odd[draw / 4 % LDX_COUNT_OF(odd)]
                            : (float)(draw % (round % 2 ? 9 : 99999)) - 4;
        }
        ldx_select_least(values, count, wanted, places);
        for (size_t i = 0, taken = 0; i < count; i++) {
            size_t rank = 0;
            for (size_t other = 0; other < count; other++)
                rank += comes_before(values, other, i);
            if (rank < wanted)
                assert_int_equal(places[taken++], i);
        }
    }
}

enum { DIMENSION = 22, ROWS = 12000, CENTROIDS = 300 };

/* Returns the squared distances to the assigned centroids over those to the truly nearest. */
static double excess(const float *vectors, const ldx_clustering *clustering,
                     const uint32_t *nearest, double *total) {
    double least = 0;
    for (size_t row = 0; row < ROWS; row++) {
        float distances[CENTROIDS];
        for (size_t i = 0; i < CENTROIDS; i++)
            distances[i] = ldx_kernels()->squared_distance(
                vectors + row * DIMENSION, clustering->centroids + i * DIMENSION, DIMENSION);
        *total += distances[nearest[row]];
        least += distances[ldx_kernels()->least(distances, CENTROIDS)];
    }
    return *total / least;
}

static void grouped_kmeans_is_nearly_as_good_as_flat(void **state) {
    ldx_context *ctx = testing_context(state);
    static float vectors[ROWS * DIMENSION], centroids[CENTROIDS * DIMENSION],
        centres[LDX_MOST_GROUPS * DIMENSION];
    static uint32_t nearest[ROWS], ends[LDX_MOST_GROUPS];
    uint64_t seed = 5;
    for (size_t i = 0; i < LDX_COUNT_OF(vectors); i++)
        vectors[i] = (float)((ldx_random_unit(&seed) - 0.5) / (double)(1 + i % DIMENSION));
    ldx_arena arena = {0};
    ldx_byte_batch batch;
    assert_ok(ldx_byte_batch_init(ctx, &arena, ROWS, DIMENSION, &batch));
    ldx_byte_rows rows = ldx_byte_batch_fill(&batch, vectors, ROWS, NULL);
    double totals[2] = {0, 0};
    for (size_t grouped = 0; grouped < 2; grouped++) {
        ldx_clustering clustering = {DIMENSION, CENTROIDS,
                                     centroids, grouped ? ldx_kmeans_group_count(CENTROIDS) : 0,
                                     centres,   ends};
        assert_ok(ldx_kmeans_in_groups(ctx, rows, 1, &clustering));
        assert_ok(ldx_assign_in_parallel(ctx, rows, &clustering, nearest));
        assert_true(excess(vectors, &clustering, nearest, &totals[grouped]) < 1.01);
        assert_int_equal(clustering.group_count > 1, grouped);
    }
    assert_true(totals[1] < 1.05 * totals[0]);
    ldx_arena_release(&arena);
}

/* Uniform in a unit cube far from zero. */
static void read_uniform(const void *payload, size_t row, size_t first, size_t count,
                         float *values) {
    (void)payload;
    for (size_t i = 0; i < count; i++) {
        uint64_t seed = row * DIMENSION + first + i;
        values[i] = 1000 + (float)ldx_random_unit(&seed);
    }
}

/* The best 256 words leave a squared error of 1 / (12 * 256^2) on a line. In a square, a grid
 * leaves 2 / (12 * 256), and hexagons 4% less. */
static void codebooks_come_near_the_best_on_uniform_rows(void **state) {
    enum { WIDE = 3, SUBSPACES = 2, WORDS = 256 };
    static const double best[SUBSPACES] = {2.0 / 12 / WORDS, 1.0 / 12 / WORDS / WORDS};
    static float values[WIDE * WORDS];
    static uint8_t codes[ROWS * SUBSPACES];
    ldx_context *ctx = testing_context(state);
    ldx_codebooks codebooks = {WIDE, SUBSPACES, WORDS, values};
    ldx_float_rows rows = {ROWS, read_uniform};
    ldx_arena arena = {0};
    assert_ok(ldx_codebooks_train(ctx, rows, 1, codebooks));
    assert_ok(ldx_find_words(ctx, ldx_word_finder_new(ctx, &arena, codebooks), rows, codes));
    for (size_t subspace = 0; subspace < SUBSPACES; subspace++) {
        size_t first = ldx_subspace_start(WIDE, SUBSPACES, subspace), width = 2 - subspace;
        double error = 0;
        for (size_t row = 0; row < ROWS; row++) {
            float stretch[2];
            read_uniform(NULL, row, first, width, stretch);
            error += ldx_kernels()->squared_distance(
                stretch, values + first * WORDS + codes[row * SUBSPACES + subspace] * width, width);
        }
        assert_true(error / ROWS < 1.15 * best[subspace]);
    }
    ldx_arena_release(&arena);
}

static void wild_rows_move_neither_the_centre_nor_the_fence(void **state) {
    (void)state;
    enum { SIZES = 2000 };
    static float sizes[SIZES];
    for (size_t row = 0; row < SIZES; row++)
        sizes[row] = (float)(1 + row % 2);
    assert_true(ldx_outlier_fence(sizes, SIZES) == 2);
    sizes[0] = sizes[1] = 9999;
    float fence = ldx_outlier_fence(sizes, SIZES), centre;
    assert_true(fence >= 2 && fence < 8);
    ldx_find_centre(sizes, 33, 1, &centre);
    assert_true(fabsf(centre - 1.5f) < 0.05f);
    sizes[2] = 9999; /* too many to be outliers */
    assert_true(ldx_outlier_fence(sizes, SIZES) == 9999);
}

static void a_billion_rows_get_lists_to_match(void **state) {
    static const ldx_field item = {"item", -1, true, {.id = LDX_TYPE_FLOAT}};
    static const ldx_field column = {
        "v", -1, true, {.id = LDX_TYPE_LIST, .child_count = 1, .children = &item}};
    ldx_context *ctx = testing_context(state);
    ldx_options options = {0};
    ldx_index_spec spec = {&ldx_ivf_rq_kind, "paimon", &column, 32, LDX_METRIC_L2, &options};
    ldx_estimate estimate;
    assert_ok(spec.kind->estimate(ctx, &spec, 1000000000, &estimate));
    assert_true(estimate.sample_rows >= 24 * (uint64_t)65536);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(selection_takes_the_least_and_the_first_of_ties),
        TESTING_CASE(grouped_kmeans_is_nearly_as_good_as_flat),
        TESTING_CASE(codebooks_come_near_the_best_on_uniform_rows),
        TESTING_CASE(wild_rows_move_neither_the_centre_nor_the_fence),
        TESTING_CASE(a_billion_rows_get_lists_to_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
