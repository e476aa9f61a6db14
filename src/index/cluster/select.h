#ifndef LDX_INDEX_CLUSTER_SELECT_H
#define LDX_INDEX_CLUSTER_SELECT_H

#include "base/context.h"

#include <string.h>

/* Writes the places of the `wanted` least of `count` values, in rising order of place. Ties go to
 * the lower place, so a smaller selection is part of a larger one. NaN counts as greatest. */
void ldx_select_least(const float *values, size_t count, size_t wanted, uint32_t *places);

/* Of a few evenly spaced values. There is at least one. */
float ldx_sampled_median(const float *values, size_t count);

/* Integers in the order of the floats. */
static inline int64_t ldx_rank_of(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t sign = bits >> 31;
    return ((bits & INT32_MAX) ^ sign) - sign;
}

#endif
