/* Values as Paimon's key bytes. Types that Paimon lacks, which only a sidecar holds, keep their own
 * bytes. */
#include "index/scalar/paimon.h"

#include "expr/value.h"

enum { MILLI_NANOS = 1000000, LONG_DECIMAL_DIGITS = 18, MOST_KEY_BYTES = 24 };

typedef enum key_form {
    OWN_BYTES,
    INT_MILLIS,
    MILLIS_AND_NANOS,
    LONG_DECIMAL,
    BIG_DECIMAL
} key_form;

static key_form form_of(const ldx_type *type) {
    switch (type->id) {
    case LDX_TYPE_TIME:
        return type->unit == LDX_MILLIS ? INT_MILLIS : OWN_BYTES;
    case LDX_TYPE_TIMESTAMP:
        return type->unit > LDX_MILLIS ? MILLIS_AND_NANOS : OWN_BYTES;
    case LDX_TYPE_DECIMAL:
        return type->precision <= LONG_DECIMAL_DIGITS ? LONG_DECIMAL : BIG_DECIMAL;
    default:
        return OWN_BYTES;
    }
}

static int64_t ticks_in_milli(const ldx_type *type) {
    return type->unit == LDX_MICROS ? 1000 : MILLI_NANOS;
}

static size_t encode_timestamp(const ldx_type *type, int64_t value, uint8_t *key) {
    int64_t ticks = ticks_in_milli(type);
    int64_t millis = value / ticks - (value % ticks < 0);
    int64_t nanos = (value % ticks + ticks) % ticks * (MILLI_NANOS / ticks);
    memcpy(key, &millis, sizeof millis);
    return (size_t)(ldx_write_varint(key + sizeof millis, (uint64_t)nanos) - key);
}

/* Big-endian, in the fewest bytes that keep the sign. */
static size_t encode_big_decimal(const uint8_t *value, uint8_t *key) {
    size_t size = LDX_WIDEST_VALUE;
    while (size > 1 && value[size - 1] == (value[size - 2] & 0x80 ? 0xFF : 0))
        size--;
    for (size_t at = 0; at < size; at++)
        key[at] = value[size - 1 - at];
    return size;
}

ldx_status ldx_paimon_key_put(ldx_context *ctx, ldx_buffer *bytes, const ldx_array *values,
                              size_t row) {
    const ldx_type *type = values->type;
    ldx_bytes key = ldx_array_value(values, row);
    uint8_t room[MOST_KEY_BYTES];
    key_form form = form_of(type);
    if (form == MILLIS_AND_NANOS) {
        key = (ldx_bytes){room,
                          encode_timestamp(type, (int64_t)ldx_value_rank(type, key.data), room)};
    } else if (form == BIG_DECIMAL) {
        key = (ldx_bytes){room, encode_big_decimal(key.data, room)};
    } else if (form != OWN_BYTES) {
        ldx_int128 rank = ldx_value_rank(type, key.data);
        key.size = form == INT_MILLIS ? sizeof(int32_t) : sizeof(int64_t);
        if (rank != (form == INT_MILLIS ? (int32_t)rank : (int64_t)rank))
            return ldx_fail(ctx, LDX_BAD_DATA, "a value is outside the range of its column's type");
    }
    if (bytes->size + key.size + LDX_VARINT_BYTES > bytes->capacity)
        LDX_TRY(ldx_buffer_reserve(ctx, bytes, key.size + LDX_VARINT_BYTES));
    uint8_t *at = ldx_write_varint(bytes->data + bytes->size, key.size);
    if (key.size > 0)
        memcpy(at, key.data, key.size);
    bytes->size = (size_t)(at + key.size - bytes->data);
    return LDX_OK;
}

static ldx_int128 decode_number(const ldx_type *type, key_form form, ldx_cursor *key) {
    if (form == INT_MILLIS)
        return (int32_t)ldx_cursor_le(key, sizeof(int32_t));
    if (form == BIG_DECIMAL) {
        key->failed |= key->left > LDX_WIDEST_VALUE;
        ldx_int128 number = ((ldx_int128)ldx_cursor_le(key, 1) ^ 0x80) - 0x80;
        while (key->left > 0 && !key->failed)
            number = number * 256 + ldx_cursor_le(key, 1);
        return number;
    }
    ldx_int128 number = (int64_t)ldx_cursor_le(key, sizeof(int64_t));
    if (form == LONG_DECIMAL)
        return number;
    int64_t ticks = ticks_in_milli(type);
    return number * ticks + ldx_cursor_varint(key) / (uint64_t)(MILLI_NANOS / ticks);
}

/* Reads all of `key`. */
static ldx_status decode(ldx_context *ctx, ldx_cursor *key, ldx_array *values) {
    const ldx_type *type = values->type;
    key_form form = form_of(type);
    ldx_bytes value = {NULL, ldx_type_has_offsets(type) ? key->left : ldx_type_width(type)};
    ldx_int128 number = form == OWN_BYTES ? 0 : decode_number(type, form, key);
    value.data = form == OWN_BYTES ? ldx_cursor_take(key, value.size) : (const uint8_t *)&number;
    key->failed |= key->left > 0;
    return key->failed ? LDX_OK : ldx_array_append_value(ctx, values, value);
}

ldx_status ldx_paimon_key_take(ldx_context *ctx, ldx_cursor *cursor, ldx_array *values) {
    ldx_cursor key = ldx_cursor_slice(cursor, ldx_cursor_varint(cursor));
    LDX_TRY(decode(ctx, &key, values));
    cursor->failed |= key.failed;
    return LDX_OK;
}

enum { SUMMARY_VERSION = 1, KEYS_ABSENT = 3 };

static void put_summary_key(ldx_context *ctx, ldx_buffer *bytes, ldx_bytes key) {
    ldx_cursor cursor = ldx_cursor_over(key.data, key.size);
    ldx_buffer_put_le(ctx, bytes, ldx_cursor_varint(&cursor), sizeof(int32_t));
    ldx_buffer_put(ctx, bytes, cursor.at, cursor.left);
}

ldx_status ldx_paimon_summary_put(ldx_context *ctx, ldx_buffer *bytes, ldx_bytes first_key,
                                  ldx_bytes last_key, bool has_nulls) {
    put_summary_key(ctx, bytes, first_key);
    put_summary_key(ctx, bytes, last_key);
    uint8_t tail[] = {has_nulls, SUMMARY_VERSION, first_key.size > 0 ? 0 : KEYS_ABSENT};
    ldx_buffer_put(ctx, bytes, tail, sizeof tail);
    return ldx_buffer_status(ctx, bytes);
}

static ldx_status summary_holds(ldx_context *ctx, ldx_bytes summary, const ldx_key_census *census,
                                ldx_array *bounds, bool *holds) {
    ldx_cursor cursor = ldx_cursor_over(summary.data, summary.size);
    ldx_cursor first = ldx_cursor_slice(&cursor, ldx_cursor_le(&cursor, sizeof(int32_t)));
    ldx_cursor last = ldx_cursor_slice(&cursor, ldx_cursor_le(&cursor, sizeof(int32_t)));
    *holds = (ldx_cursor_le(&cursor, 1) != 0 || census->null_rows == 0) && !cursor.failed;
    if (!*holds || census->keyed_rows == 0)
        return LDX_OK;
    LDX_TRY(decode(ctx, &first, bounds));
    LDX_TRY(decode(ctx, &last, bounds));
    *holds = bounds->length == 2 &&
             ldx_value_compare(bounds->type, ldx_array_value(bounds, 0),
                               ldx_buffer_bytes(&census->first_key)) <= 0 &&
             ldx_value_compare(bounds->type, ldx_array_value(bounds, 1),
                               ldx_buffer_bytes(&census->last_key)) >= 0;
    return LDX_OK;
}

ldx_status ldx_paimon_summary_check(ldx_context *ctx, const ldx_key_file *file, ldx_bytes summary,
                                    const ldx_key_census *census) {
    ldx_array bounds = {0};
    bool holds = false;
    ldx_status status = ldx_array_init(ctx, &bounds, file->type);
    if (status == LDX_OK)
        status = summary_holds(ctx, summary, census, &bounds, &holds);
    ldx_array_release(&bounds);
    if (status == LDX_OK && !holds)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s: it has rows outside the key bounds recorded for it",
                        file->path);
    return status;
}
