/* The order of a column's values, shared by filters and indexes. Strings and binaries compare as
 * unsigned bytes. As in DuckDB, -0.0 equals 0.0, and NaN equals itself and follows infinity. */
#ifndef LDX_EXPR_VALUE_H
#define LDX_EXPR_VALUE_H

#include "format/array.h"

#include <string.h>

__extension__ typedef __int128 ldx_int128;
__extension__ typedef unsigned __int128 ldx_uint128;

enum { LDX_DECIMAL_DIGITS = 38, LDX_WIDEST_VALUE = 16 };

/* Of the floating type that is `width` bytes wide. */
static inline uint64_t ldx_infinity_bits(size_t width) {
    return width == 2 ? 0x7C00u : width == 4 ? 0x7F800000u : 0x7FF0000000000000u;
}

static inline uint64_t ldx_nan_bits(size_t width) {
    return ldx_infinity_bits(width) | (ldx_infinity_bits(width) >> 1);
}

/* Whether values can be compared: every type that is readable and has no children. */
bool ldx_type_is_ordered(const ldx_type *type);
bool ldx_type_is_floating(const ldx_type *type);
bool ldx_type_is_unsigned(const ldx_type *type);

/* A value of fixed width as an integer of the same order: its own, except that floats are numbered
 * outwards from zero. So the next value is always one more. */
ldx_int128 ldx_value_rank(const ldx_type *type, const uint8_t *value);
void ldx_value_of_rank(const ldx_type *type, ldx_int128 rank, uint8_t *value);
/* The ranks of a type's first and last values. */
void ldx_type_ranks(const ldx_type *type, ldx_int128 *least, ldx_int128 *most);
/* The value of a floating type that has this rank. */
double ldx_rank_to_double(const ldx_type *type, ldx_int128 rank);

static inline int ldx_bytes_compare(ldx_bytes a, ldx_bytes b) {
    size_t shared = LDX_MIN(a.size, b.size);
    int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

int ldx_value_compare(const ldx_type *type, ldx_bytes a, ldx_bytes b);

#endif
