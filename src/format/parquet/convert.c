/* Every conversion keeps the order of values, so it serves for statistics too. */
#include "format/parquet/convert.h"

#include "base/half.h"

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

enum { JULIAN_DAY_OF_1970 = 2440588, SECONDS_PER_DAY = 86400, DECIMAL_WIDTH = 16 };

static bool is_signed(const ldx_type *type) {
    return type->id >= LDX_TYPE_INT8 && type->id <= LDX_TYPE_INT64;
}
static bool is_unsigned(const ldx_type *type) {
    return type->id >= LDX_TYPE_UINT8 && type->id <= LDX_TYPE_UINT64;
}
static bool is_float(const ldx_type *type) {
    return type->id >= LDX_TYPE_HALF && type->id <= LDX_TYPE_DOUBLE;
}
static bool is_bytes(const ldx_type *type) {
    return type->id == LDX_TYPE_STRING || type->id == LDX_TYPE_BINARY;
}

static int whole_digits(const ldx_type *type) {
    static const int digits[] = {[1] = 3, [2] = 5, [4] = 10, [8] = 19};
    if (type->id == LDX_TYPE_DECIMAL)
        return type->precision - type->scale;
    return digits[ldx_type_width(type)] + (type->id == LDX_TYPE_UINT64);
}

/* Whether `to` is a float that lacks some of the signed integers of `from`. */
static bool may_round(const ldx_type *from, const ldx_type *to) {
    return is_signed(from) && (to->id == LDX_TYPE_FLOAT || to->id == LDX_TYPE_DOUBLE) &&
           ldx_type_width(to) <= ldx_type_width(from);
}

bool ldx_parquet_can_convert(const ldx_type *from, const ldx_type *to, bool is_list_element) {
    bool from_integer = is_signed(from) || is_unsigned(from);
    bool is_wider = ldx_type_width(to) > ldx_type_width(from);
    if (to->id == LDX_TYPE_DECIMAL)
        return (from_integer || from->id == to->id) && to->scale >= from->scale &&
               whole_digits(to) >= whole_digits(from);
    if (from->id == to->id)
        return from->id != LDX_TYPE_UNSUPPORTED;
    if (from->id == LDX_TYPE_DATE)
        return to->id == LDX_TYPE_TIMESTAMP;
    if (is_float(from))
        return is_float(to) && (is_wider || (is_list_element && to->id == LDX_TYPE_FLOAT));
    if (may_round(from, to))
        return true;
    if (from_integer)
        return is_wider && to->id != LDX_TYPE_HALF &&
               (is_signed(to) || is_float(to) || (is_unsigned(to) && is_unsigned(from)));
    return is_bytes(from) && is_bytes(to);
}

bool ldx_parquet_can_widen(const ldx_type *from, const ldx_type *to) {
    return from->child_count == 0 && ldx_parquet_can_convert(from, to, false) &&
           (from->id != LDX_TYPE_DATE || to->id == LDX_TYPE_DATE) &&
           !(may_round(from, to) && to->id == LDX_TYPE_FLOAT);
}

void ldx_parquet_round_integers(ldx_parquet *file) {
    for (size_t i = 0; i < file->leaf_count; i++)
        file->leaves[i].rounds_integers = true;
}

bool ldx_parquet_is_stored_as(const ldx_parquet_leaf *leaf, const ldx_type *to) {
    const ldx_type *from = leaf->type;
    if (is_bytes(to))
        return leaf->width == 0;
    return from->id == to->id && to->id != LDX_TYPE_DECIMAL && leaf->width == ldx_type_width(to) &&
           (!ldx_type_has_unit(to) || from->unit == to->unit);
}

static int128 power_of_ten(int exponent) {
    int128 power = 1;
    while (exponent-- > 0)
        power *= 10;
    return power;
}

static inline int128 load_integer(const ldx_parquet_leaf *leaf, const ldx_array *stored,
                                  size_t row) {
    if (leaf->width == 4) {
        int32_t value = LDX_BUFFER_ITEMS(&stored->values, const int32_t)[row];
        return is_unsigned(leaf->type) ? (int128)(uint32_t)value : value;
    }
    int64_t value = LDX_BUFFER_ITEMS(&stored->values, const int64_t)[row];
    return is_unsigned(leaf->type) ? (int128)(uint64_t)value : value;
}

static ldx_bytes load_bytes(const ldx_parquet_leaf *leaf, const ldx_array *stored, size_t row) {
    if (leaf->width == 0)
        return ldx_array_value(stored, row);
    return (ldx_bytes){stored->values.data + row * leaf->width, leaf->width};
}

/* Whole vectors come this way. Returns how many it took, in sixteens that the compiler packs. */
static size_t narrow_to_bytes(const uint32_t *restrict values, size_t count,
                              uint8_t *restrict into) {
    for (size_t first = 0; first + 16 <= count; first += 16)
        for (size_t at = 0; at < 16; at++)
            into[first + at] = (uint8_t)values[first + at];
    return count - count % 16;
}

static void convert_integers(const ldx_parquet_leaf *leaf, const ldx_array *stored, size_t width,
                             uint8_t *into) {
    size_t row = width == 1 && leaf->width == 4
                     ? narrow_to_bytes(LDX_BUFFER_ITEMS(&stored->values, const uint32_t),
                                       stored->length, into)
                     : 0;
    for (; row < stored->length; row++) {
        int64_t value = (int64_t)load_integer(leaf, stored, row);
        /* Copies of a constant size are single stores. */
        if (width == 8)
            memcpy(into + row * 8, &value, 8);
        else if (width == 4)
            memcpy(into + row * 4, &value, 4);
        else if (width == 2)
            memcpy(into + row * 2, &value, 2);
        else
            into[row] = (uint8_t)value;
    }
}

/* `to` is float or double. */
static void convert_floats(const ldx_parquet_leaf *leaf, const ldx_array *stored, ldx_type_id to,
                           void *into) {
    ldx_type_id from = leaf->type->id;
    const void *values = stored->values.data;
    bool is_bfloat16 = ldx_type_is_bfloat16(leaf->type);
    for (size_t row = 0; row < stored->length; row++) {
        if (from == LDX_TYPE_INT64 && to == LDX_TYPE_FLOAT) { /* a double would round twice */
            ((float *)into)[row] = (float)((const int64_t *)values)[row];
            continue;
        }
        double value = is_bfloat16 ? ldx_bfloat16_to_float(stored->values.data + 2 * row)
                       : from == LDX_TYPE_DOUBLE ? ((const double *)values)[row]
                       : from == LDX_TYPE_FLOAT  ? ((const float *)values)[row]
                       : from == LDX_TYPE_HALF ? ldx_half_to_float(((const uint16_t *)values)[row])
                                               : (double)(int64_t)load_integer(leaf, stored, row);
        if (to == LDX_TYPE_DOUBLE)
            ((double *)into)[row] = value;
        else
            ((float *)into)[row] = (float)value;
    }
}

static ldx_status check_exact(ldx_context *ctx, const ldx_parquet_leaf *leaf,
                              const ldx_array *stored, ldx_type_id to) {
    const char *name = to == LDX_TYPE_DOUBLE ? "double" : "float";
    for (size_t row = 0; row < stored->length; row++) {
        int64_t value = (int64_t)load_integer(leaf, stored, row);
        if ((int128)(to == LDX_TYPE_DOUBLE ? (double)value : (float)value) != value)
            return ldx_fail(ctx, LDX_BAD_DATA,
                            "the column is of %ss, and no %s equals %" PRId64
                            "; give it one type in all files",
                            name, name, value);
    }
    return LDX_OK;
}

static void convert_decimals(const ldx_parquet_leaf *leaf, const ldx_array *stored, int scale,
                             uint8_t *into) {
    uint128 factor = (uint128)power_of_ten(scale - leaf->type->scale);
    for (size_t row = 0; row < stored->length; row++) {
        uint128 value;
        if (leaf->physical < LDX_PARQUET_BYTE_ARRAY) {
            value = (uint128)load_integer(leaf, stored, row);
        } else {
            ldx_bytes big_endian = load_bytes(leaf, stored, row);
            value = big_endian.size > 0 && big_endian.data[0] >= 0x80 ? ~(uint128)0 : 0;
            for (size_t i = 0; i < big_endian.size; i++)
                value = value << 8 | big_endian.data[i];
        }
        value *= factor;
        memcpy(into + row * DECIMAL_WIDTH, &value, DECIMAL_WIDTH);
    }
}

static int128 int96_nanos(ldx_bytes stored) {
    ldx_cursor cursor = ldx_cursor_over(stored.data, stored.size);
    int64_t nanos = (int64_t)ldx_cursor_le(&cursor, 8);
    int32_t day = (int32_t)ldx_cursor_le(&cursor, 4);
    int128 value = ((int128)day - JULIAN_DAY_OF_1970) * SECONDS_PER_DAY * 1000000000 + nanos;
    /* Spark's last years overflow its 64 bits of microseconds as it writes them. */
    return value < (int128)INT64_MIN * 1000 ? value + ((int128)1000 << 64) : value;
}

static ldx_status convert_times(ldx_context *ctx, const ldx_parquet_leaf *leaf,
                                const ldx_array *stored, ldx_time_unit unit, int64_t *into) {
    bool is_int96 = leaf->physical == LDX_PARQUET_INT96, overflows = false;
    ldx_time_unit from = is_int96 ? LDX_NANOS : leaf->type->unit;
    int exponent = ldx_type_has_unit(leaf->type) ? 3 * ((int)unit - (int)from) : 0;
    int128 factor = power_of_ten(exponent), divisor = power_of_ten(-exponent);
    if (leaf->type->id == LDX_TYPE_DATE)
        factor = SECONDS_PER_DAY * power_of_ten(3 * (int)unit);
    for (size_t row = 0; row < stored->length; row++) {
        int128 value = is_int96 ? int96_nanos(load_bytes(leaf, stored, row))
                                : load_integer(leaf, stored, row) * factor;
        if (divisor > 1)
            value = (value < 0 ? value - (divisor - 1) : value) / divisor;
        into[row] = (int64_t)value;
        overflows |= into[row] != value;
    }
    return overflows ? ldx_fail(ctx, LDX_BAD_DATA,
                                "a time does not fit in 64 bits of the column's unit (nanoseconds "
                                "span the years 1677 to 2262); give all files a coarser unit")
                     : LDX_OK;
}

ldx_status ldx_parquet_convert(ldx_context *ctx, const ldx_parquet_leaf *leaf,
                               const ldx_array *stored, ldx_array *into) {
    const ldx_type *to = into->type;
    if (is_bytes(to)) {
        for (size_t row = 0; row < stored->length; row++)
            LDX_TRY(ldx_array_append_value(ctx, into, load_bytes(leaf, stored, row)));
        return LDX_OK;
    }
    if (may_round(leaf->type, to) && !leaf->rounds_integers)
        LDX_TRY(check_exact(ctx, leaf, stored, to->id));
    size_t width = ldx_type_width(to);
    void *added = ldx_buffer_extend(ctx, &into->values, stored->length * width);
    if (!added)
        return LDX_NO_MEMORY;
    into->length += stored->length;
    if (ldx_parquet_is_stored_as(leaf, to))
        memcpy(added, stored->values.data, stored->length * width);
    else if (ldx_type_has_unit(to))
        return convert_times(ctx, leaf, stored, to->unit, added);
    else if (to->id == LDX_TYPE_DECIMAL)
        convert_decimals(leaf, stored, to->scale, added);
    else if (is_float(to))
        convert_floats(leaf, stored, to->id, added);
    else
        convert_integers(leaf, stored, width, added);
    return LDX_OK;
}
