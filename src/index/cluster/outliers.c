#include "index/cluster/outliers.h"

#include "simd/kernels.h"

#include <float.h>
#include <string.h>

/* By squared distance, against the median. */
static const float FAR = 9;

static void average(const float **rows, size_t count, size_t dimension, float *centre) {
    memset(centre, 0, dimension * sizeof *centre);
    for (size_t row = 0; row < count; row++) /* the sign flips with each row */
        ldx_kernels()->scale_subtract(rows[row], ((count - row) % 2 ? 1.0f : -1.0f) / (float)count,
                                      centre, dimension, centre);
}

void ldx_find_centre(const float *vectors, size_t count, size_t dimension, float *centre) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const float *rows[LDX_CENTRE_ROWS];
    size_t kept = LDX_MIN(count, LDX_CENTRE_ROWS);
    for (size_t row = 0; row < kept; row++)
        rows[row] = vectors + row * count / kept * dimension;
    for (size_t before = 0; kept != before;) {
        float squares[LDX_CENTRE_ROWS];
        average(rows, before = kept, dimension, centre);
        for (size_t row = 0; row < before; row++)
            squares[row] = kernels->squared_distance(rows[row], centre, dimension);
        kept = 0;
        for (size_t row = 0; row < before; row++)
            if (2 * kernels->count_at_most(squares, before, squares[row] / FAR) <= before ||
                squares[row] == 0)
                rows[kept++] = rows[row];
    }
}

float ldx_outlier_fence(const float *sizes, size_t count) {
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t ordinary = count - LDX_MIN(ldx_divide_up(count, 1000), count / 2);
    float fence = 0;
    for (size_t at = 0; at < count; at++)
        fence = sizes[at] > fence ? sizes[at] : fence;
    if (fence > FLT_MAX || kernels->count_at_most(sizes, count, FLT_MIN) >= ordinary)
        return fence;
    while (kernels->count_at_most(sizes, count, fence / 4) >= ordinary)
        fence /= 2;
    return fence;
}
