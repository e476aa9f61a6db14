/* Four floats, which every processor has instructions for. For loops too short to call a kernel. */
#ifndef LDX_SIMD_QUAD_H
#define LDX_SIMD_QUAD_H

typedef float ldx_quad __attribute__((vector_size(16), aligned(4), may_alias));

static inline ldx_quad ldx_quad_at(const float *values) { return *(const ldx_quad *)values; }
static inline float ldx_quad_sum(ldx_quad quad) {
    return (quad[0] + quad[1]) + (quad[2] + quad[3]);
}

#endif
