/* Distances are on one scale everywhere: squared L2, 1 - cosine, and the negated dot product, to
 * which only a result adds 1. A zero vector is at cosine distance 1 from everything. Under hamming
 * each element is a byte, signed or not, and the distance is the number of bits that differ. */
#ifndef LDX_BASE_METRIC_H
#define LDX_BASE_METRIC_H

#include "base/context.h"

typedef enum ldx_metric {
    LDX_METRIC_L2,
    LDX_METRIC_COSINE,
    LDX_METRIC_DOT,
    LDX_METRIC_HAMMING
} ldx_metric;

const char *ldx_metric_name(ldx_metric metric);
/* Also takes the table formats' names, such as inner_product. */
LDX_MUST_USE ldx_status ldx_metric_parse(ldx_context *ctx, const char *name, ldx_metric *metric);

#endif
