#include "index/graph/file_options.h"

#include <math.h>

enum { MOST_ALPHA = 10 };

ldx_status ldx_graph_options_read(ldx_context *ctx, const ldx_options *options, size_t least_degree,
                                  size_t most_degree, ldx_graph_shape *shape) {
    uint64_t degree = shape->degree;
    double alpha = shape->alpha;
    LDX_TRY(ldx_options_integer(ctx, options, "degree", least_degree, most_degree, &degree));
    LDX_TRY(ldx_options_number(ctx, options, "alpha", 1, MOST_ALPHA, &alpha));
    shape->degree = degree;
    shape->alpha = (float)(round(alpha * 100) / 100);
    return LDX_OK;
}

ldx_status ldx_graph_options_write(ldx_context *ctx, size_t degree, float alpha,
                                   ldx_options *options) {
    LDX_TRY(ldx_options_set(ctx, options, "degree", "%zu", degree));
    if (alpha == 0)
        return LDX_OK;
    /* In whole hundredths, since printf's decimal point follows the locale. */
    long hundredths = lroundf(fminf(alpha, MOST_ALPHA) * 100);
    return ldx_options_set(ctx, options, "alpha", "%ld.%02ld", hundredths / 100, hundredths % 100);
}
