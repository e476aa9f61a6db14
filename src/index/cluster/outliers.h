/* Centres and ranges that a few wild rows, such as one filled with -9999, do not move. */
#ifndef LDX_INDEX_CLUSTER_OUTLIERS_H
#define LDX_INDEX_CLUSTER_OUTLIERS_H

#include "base/context.h"

enum { LDX_CENTRE_ROWS = 64 };

/* The mean of up to LDX_CENTRE_ROWS evenly spaced rows, less those far from the others. */
void ldx_find_centre(const float *vectors, size_t count, size_t dimension, float *centre);

/* The greatest size that is no outlier: at most one in a thousand lies beyond it, and those are
 * several times as large as the rest. */
float ldx_outlier_fence(const float *sizes, size_t count);

#endif
