/* An order of many queries in which neighbours come together. They then want the same lists or
 * nodes of an index at the same time, and each is read once for all of them. */
#ifndef LDX_ENGINE_READ_NEAR_ORDER_H
#define LDX_ENGINE_READ_NEAR_ORDER_H

#include "base/metric.h"

/* Fills `order` with the numbers of the `count` vectors. */
LDX_MUST_USE ldx_status ldx_near_order(ldx_context *ctx, ldx_metric metric, const float *vectors,
                                       size_t count, size_t dimension, uint32_t *order);

#endif
