/* After a big-endian field count come a header byte and null bits, padded to 8 bytes, then an
 * 8-byte slot for each field, then the values that do not fit in their slots. */
#include "table/paimon/binary_row.h"

#include "base/cursor.h"

enum { SLOT_BYTES = 8, INLINE_MARK = 0x80, DECIMAL_BYTES = 16 };

/* The bytes at the offset that the high half of a slot gives. pypaimon before 2.0 put wide values
 * straight in the slot, which then has no offset. */
static ldx_cursor spilled(ldx_cursor row, uint64_t slot, uint64_t size) {
    if (slot >> 32 == 0 && size > 0)
        return (ldx_cursor){.failed = true};
    ldx_cursor_take(&row, slot >> 32);
    return ldx_cursor_slice(&row, size);
}

/* Sign-extends to the type's width. */
static bool set_integer(const ldx_type *type, int64_t number, ldx_paimon_value *value) {
    memset(value->storage, number < 0 ? 0xFF : 0, sizeof value->storage);
    memcpy(value->storage, &number, sizeof number);
    value->bytes = (ldx_bytes){value->storage, ldx_type_width(type)};
    return true;
}

static bool read_wide_decimal(ldx_cursor digits, ldx_paimon_value *value) {
    if (digits.left == 0 || digits.left > DECIMAL_BYTES)
        return false;
    memset(value->storage, digits.at[0] >= 0x80 ? 0xFF : 0, DECIMAL_BYTES);
    for (size_t i = 0; i < digits.left; i++)
        value->storage[i] = digits.at[digits.left - 1 - i];
    value->bytes = (ldx_bytes){value->storage, DECIMAL_BYTES};
    return true;
}

static bool read_fine_timestamp(ldx_cursor row, uint64_t slot, const ldx_type *type,
                                ldx_paimon_value *value) {
    ldx_cursor millis = spilled(row, slot, sizeof(int64_t));
    int64_t per_milli = type->unit == LDX_MICROS ? 1000 : 1000000, units;
    int64_t fraction = (int64_t)(uint32_t)slot * per_milli / 1000000;
    return !millis.failed && (uint32_t)slot < 1000000 &&
           !__builtin_mul_overflow((int64_t)ldx_cursor_le(&millis, 8), per_milli, &units) &&
           !__builtin_add_overflow(units, fraction, &units) && set_integer(type, units, value);
}

static bool read_bytes(ldx_cursor row, const uint8_t *slot_bytes, uint64_t slot,
                       ldx_paimon_value *value) {
    uint8_t mark = slot_bytes[SLOT_BYTES - 1];
    if (mark >= INLINE_MARK) {
        value->bytes = (ldx_bytes){slot_bytes, mark - INLINE_MARK};
        return value->bytes.size < SLOT_BYTES;
    }
    ldx_cursor bytes = spilled(row, slot, (uint32_t)slot);
    value->bytes = (ldx_bytes){bytes.at, bytes.left};
    return !bytes.failed;
}

bool ldx_paimon_row_value(ldx_bytes serialized, size_t count, size_t at, const ldx_type *type,
                          ldx_paimon_value *value) {
    ldx_cursor row = ldx_cursor_over(serialized.data, serialized.size);
    if (ldx_cursor_be(&row, 4) != count || at >= count)
        return false;
    ldx_cursor fixed = row;
    const uint8_t *null_bits = ldx_cursor_take(&fixed, ldx_divide_up(8 + count, 64) * 8);
    const uint8_t *slots = ldx_cursor_take(&fixed, count * SLOT_BYTES);
    if (fixed.failed)
        return false;
    value->is_null = (null_bits[1 + at / 8] >> (at % 8)) & 1;
    if (value->is_null)
        return true;
    uint64_t slot;
    memcpy(&slot, slots + at * SLOT_BYTES, SLOT_BYTES);
    if (type->id == LDX_TYPE_STRING || type->id == LDX_TYPE_BINARY)
        return read_bytes(row, slots + at * SLOT_BYTES, slot, value);
    if (type->id == LDX_TYPE_DECIMAL && type->precision > LDX_PAIMON_COMPACT_DIGITS)
        return read_wide_decimal(spilled(row, slot, (uint32_t)slot), value);
    if (type->id == LDX_TYPE_TIMESTAMP && type->unit != LDX_MILLIS)
        return read_fine_timestamp(row, slot, type, value);
    if (type->id == LDX_TYPE_TIME)
        return set_integer(type, (int32_t)slot, value);
    return ldx_type_width(type) > 0 && set_integer(type, (int64_t)slot, value);
}
