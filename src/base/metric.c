/* The names of the metrics. */
#include "base/metric.h"

#include <strings.h>

/* Our own names come first, in the order of ldx_metric. */
static const struct {
    const char *name;
    ldx_metric metric;
} names[] = {{"l2", LDX_METRIC_L2},        {"cosine", LDX_METRIC_COSINE},
             {"dot", LDX_METRIC_DOT},      {"hamming", LDX_METRIC_HAMMING},
             {"euclidean", LDX_METRIC_L2}, {"inner_product", LDX_METRIC_DOT}};

const char *ldx_metric_name(ldx_metric metric) { return names[metric].name; }

ldx_status ldx_metric_parse(ldx_context *ctx, const char *name, ldx_metric *metric) {
    for (size_t i = 0; i < LDX_COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i].name) == 0) {
            *metric = names[i].metric;
            return LDX_OK;
        }
    }
    return ldx_fail(ctx, LDX_INVALID, "unknown metric '%s'; use l2, cosine, dot or hamming", name);
}
