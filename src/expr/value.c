/* The order of values. */
#include "expr/value.h"

#include "base/half.h"

#include <string.h>

bool ldx_type_is_ordered(const ldx_type *type) {
    return type->id >= LDX_TYPE_BOOL && type->id <= LDX_TYPE_BINARY;
}

bool ldx_type_is_floating(const ldx_type *type) {
    return type->id >= LDX_TYPE_HALF && type->id <= LDX_TYPE_DOUBLE;
}

bool ldx_type_is_unsigned(const ldx_type *type) {
    return type->id == LDX_TYPE_BOOL || (type->id >= LDX_TYPE_UINT8 && type->id <= LDX_TYPE_UINT64);
}

static ldx_uint128 sign_bit(size_t width) { return (ldx_uint128)1 << (8 * width - 1); }

ldx_int128 ldx_value_rank(const ldx_type *type, const uint8_t *value) {
    size_t width = ldx_type_width(type);
    ldx_uint128 bits = 0;
    memcpy(&bits, value, width);
    if (ldx_type_is_unsigned(type))
        return (ldx_int128)bits;
    ldx_uint128 sign = sign_bit(width);
    if (!ldx_type_is_floating(type))
        return (ldx_int128)((bits ^ sign) - sign);
    ldx_int128 magnitude = (ldx_int128)(bits & ~sign);
    ldx_int128 infinity = ldx_infinity_bits(width);
    if (magnitude > infinity)
        return infinity + 1;
    return bits & sign ? -magnitude : magnitude;
}

void ldx_value_of_rank(const ldx_type *type, ldx_int128 rank, uint8_t *value) {
    size_t width = ldx_type_width(type);
    ldx_uint128 bits = (ldx_uint128)rank;
    if (ldx_type_is_floating(type) && rank < 0)
        bits = (ldx_uint128)-rank | sign_bit(width);
    else if (ldx_type_is_floating(type) && rank > ldx_infinity_bits(width))
        bits = ldx_nan_bits(width);
    memcpy(value, &bits, width);
}

void ldx_type_ranks(const ldx_type *type, ldx_int128 *least, ldx_int128 *most) {
    size_t width = ldx_type_width(type);
    if (ldx_type_is_unsigned(type)) {
        *least = 0;
        *most = type->id == LDX_TYPE_BOOL ? 1 : (ldx_int128)(2 * sign_bit(width) - 1);
    } else if (ldx_type_is_floating(type)) {
        *least = -(ldx_int128)ldx_infinity_bits(width);
        *most = 1 - *least;
    } else if (type->id == LDX_TYPE_DECIMAL) {
        *most = 0;
        for (int digit = 0; digit < LDX_MIN(type->precision, LDX_DECIMAL_DIGITS); digit++)
            *most = *most * 10 + 9;
        *least = -*most;
    } else {
        *most = (ldx_int128)(sign_bit(width) - 1);
        *least = -*most - 1;
    }
}

double ldx_rank_to_double(const ldx_type *type, ldx_int128 rank) {
    union {
        uint8_t bytes[8];
        uint16_t half;
        float narrow;
        double wide;
    } value = {0};
    ldx_value_of_rank(type, rank, value.bytes);
    if (type->id == LDX_TYPE_HALF)
        return ldx_half_to_float(value.half);
    return type->id == LDX_TYPE_FLOAT ? value.narrow : value.wide;
}

int ldx_value_compare(const ldx_type *type, ldx_bytes a, ldx_bytes b) {
    if (ldx_type_has_offsets(type))
        return ldx_bytes_compare(a, b);
    ldx_int128 left = ldx_value_rank(type, a.data);
    ldx_int128 right = ldx_value_rank(type, b.data);
    return (left > right) - (left < right);
}
