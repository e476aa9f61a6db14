/* IEEE 754 binary16, a value at a time. */
#ifndef LDX_BASE_HALF_H
#define LDX_BASE_HALF_H

#include <stdint.h>
#include <string.h>

static inline float ldx_half_to_float(uint16_t half) {
    uint32_t bits = (uint32_t)(half & 0x8000) << 16 | (uint32_t)(half & 0x7FFF) << 13;
    if ((half & 0x7C00) == 0x7C00)
        bits |= 0x7F800000;
    float value;
    memcpy(&value, &bits, sizeof value);
    /* Moves the exponent to float's bias, which also normalises a subnormal. */
    return value * 0x1p112F;
}

#endif
