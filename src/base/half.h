/* IEEE 754 binary16, a value at a time. */
#ifndef LDX_BASE_HALF_H
#define LDX_BASE_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float ldx_bfloat16_to_float(const uint8_t stored[2]) {
    uint32_t bits = (uint32_t)stored[0] << 16 | (uint32_t)stored[1] << 24;
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float ldx_half_to_float(uint16_t half) {
    uint32_t bits = (uint32_t)(half & 0x8000) << 16 | (uint32_t)(half & 0x7FFF) << 13;
    if ((half & 0x7C00) == 0x7C00)
        bits |= 0x7F800000;
    float value;
    memcpy(&value, &bits, sizeof value);
    /* Moves the exponent to float's bias, which also normalises a subnormal. */
    return value * 0x1p112F;
}

/* Rounds a finite value to the nearest finite half. */
static inline uint16_t ldx_half_from_float(float value) {
    float magnitude = fminf(fabsf(value), 65504.0f);
    int exponent = magnitude < 0x1p-14f ? -14 : ilogbf(magnitude);
    long bits = ((long)(exponent + 14) << 10) + lrintf(ldexpf(magnitude, 10 - exponent));
    return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

#endif
