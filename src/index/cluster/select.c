/* Searches for a limit that exactly `wanted` values lie under. Counting is a few vector
 * instructions with no branch, so a dozen counts beat one pass through a heap. */
#include "index/cluster/select.h"

#include "simd/kernels.h"

#include <math.h>
#include <string.h>

static float value_of(int64_t rank) {
    uint32_t bits = rank < 0 ? (uint32_t)-rank | 0x80000000u : (uint32_t)rank;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Takes the `under` values up to `low`, and the first of those up to `high`. */
static void take_with_ties(const float *values, size_t wanted, size_t under, float low, float high,
                           uint32_t *places) {
    size_t ties = wanted - under;
    for (uint32_t place = 0; wanted > 0; place++) {
        bool is_tie = !(values[place] <= low) && (values[place] <= high || isnan(high)) && ties > 0;
        ties -= is_tie;
        if (is_tie || values[place] <= low) {
            *places++ = place;
            wanted--;
        }
    }
}

void ldx_select_least(const float *values, size_t count, size_t wanted, uint32_t *places) {
    enum { GUESSES = 12 };
    const ldx_kernel_table *kernels = ldx_kernels();
    /* Halving a range of ranks ends within 32 steps. Both ends start as NaN, one step beyond the
     * infinities. */
    int64_t low = ldx_rank_of(-INFINITY) - 1, high = ldx_rank_of(INFINITY) + 1;
    size_t under = 0;
    float least = values[kernels->least(values, count)],
          guess = wanted == 1 ? least : values[count / 2];
    for (size_t step = 0; high - low > 1; step++) {
        int64_t middle = ldx_rank_of(guess);
        if (step >= GUESSES || middle <= low || middle >= high)
            middle = low + (high - low) / 2;
        float limit = value_of(middle);
        size_t found = kernels->count_at_most(values, count, limit);
        if (found == wanted) {
            kernels->find_at_most(values, count, limit, places);
            return;
        }
        if (found < wanted) {
            low = middle;
            under = found;
        } else {
            high = middle;
        }
        float from = under > 0 ? value_of(low) : least;
        guess = high > ldx_rank_of(INFINITY) ? limit + (limit - least) + fabsf(limit) / 16
                                             : from / 2 + value_of(high) / 2;
    }
    take_with_ties(values, wanted, under, value_of(low), value_of(high), places);
}

float ldx_sampled_median(const float *values, size_t count) {
    enum { SAMPLED = 32 };
    float some[SAMPLED];
    uint32_t places[SAMPLED];
    size_t taken = LDX_MIN(count, SAMPLED);
    for (size_t at = 0; at < taken; at++)
        some[at] = values[at * count / taken];
    ldx_select_least(some, taken, taken / 2 + 1, places);
    float median = -INFINITY;
    for (size_t at = 0; at <= taken / 2; at++)
        median = some[places[at]] > median ? some[places[at]] : median;
    return median;
}
