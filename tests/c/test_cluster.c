#include "support/testing.h"

#include "base/random.h"
#include "index/cluster/kmeans.h"
#include "index/cluster/select.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(selection_takes_the_least_and_the_first_of_ties),
        TESTING_CASE(grouped_kmeans_is_nearly_as_good_as_flat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
