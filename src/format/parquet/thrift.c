/* Follows the compact protocol's specification in the Apache Thrift repository. */
#include "format/parquet/thrift.h"

enum { STOP, YES, NO, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID };
enum { MAX_DEPTH = 32, LONG_LIST = 15 };

static bool expect(ldx_cursor *cursor, bool holds) {
    if (!holds)
        *cursor = (ldx_cursor){.failed = true};
    return !cursor->failed;
}

bool ldx_thrift_next(ldx_cursor *cursor, ldx_thrift_field *field) {
    uint8_t header = (uint8_t)ldx_cursor_le(cursor, 1);
    field->type = header & 15;
    if (field->type == STOP)
        return false;
    field->id = (uint16_t)(header >> 4 ? field->id + (header >> 4) : ldx_cursor_zigzag(cursor));
    return !cursor->failed;
}

bool ldx_thrift_bool(ldx_cursor *cursor, ldx_thrift_field field) {
    return expect(cursor, field.type == YES || field.type == NO) &&
           (field.is_element ? ldx_cursor_le(cursor, 1) : field.type) == YES;
}

int64_t ldx_thrift_integer(ldx_cursor *cursor, ldx_thrift_field field) {
    if (!expect(cursor, field.type >= BYTE && field.type <= I64))
        return 0;
    return field.type == BYTE ? (int8_t)ldx_cursor_le(cursor, 1) : ldx_cursor_zigzag(cursor);
}

uint64_t ldx_thrift_count(ldx_cursor *cursor, ldx_thrift_field field, uint64_t most) {
    int64_t value = ldx_thrift_integer(cursor, field);
    return expect(cursor, value >= 0 && (uint64_t)value <= most) ? (uint64_t)value : 0;
}

ldx_bytes ldx_thrift_binary(ldx_cursor *cursor, ldx_thrift_field field) {
    expect(cursor, field.type == BINARY);
    ldx_cursor value = ldx_cursor_slice(cursor, ldx_cursor_varint(cursor));
    return (ldx_bytes){value.at, value.left};
}

ldx_thrift_field ldx_thrift_enter(ldx_cursor *cursor, ldx_thrift_field field) {
    expect(cursor, field.type == STRUCT);
    return (ldx_thrift_field){0};
}

ldx_thrift_field ldx_thrift_struct(void) { return (ldx_thrift_field){.type = STRUCT}; }

unsigned ldx_thrift_choice(ldx_cursor *cursor, ldx_thrift_field field) {
    ldx_thrift_field member = ldx_thrift_enter(cursor, field);
    while (ldx_thrift_next(cursor, &member))
        ldx_thrift_skip(cursor, member);
    return member.id;
}

size_t ldx_thrift_list(ldx_cursor *cursor, ldx_thrift_field field, ldx_thrift_field *element) {
    expect(cursor, field.type == LIST || field.type == SET);
    uint8_t header = (uint8_t)ldx_cursor_le(cursor, 1);
    *element = (ldx_thrift_field){.type = header & 15, .is_element = true};
    uint64_t count = header >> 4 == LONG_LIST ? ldx_cursor_varint(cursor) : header >> 4u;
    return expect(cursor, count <= cursor->left) ? count : 0;
}

static void skip(ldx_cursor *cursor, ldx_thrift_field field, unsigned depth);

static void skip_map(ldx_cursor *cursor, unsigned depth) {
    uint64_t count = ldx_cursor_varint(cursor);
    uint8_t types = count > 0 ? (uint8_t)ldx_cursor_le(cursor, 1) : 0;
    for (; count > 0 && !cursor->failed; count--) {
        skip(cursor, (ldx_thrift_field){.type = types >> 4, .is_element = true}, depth);
        skip(cursor, (ldx_thrift_field){.type = types & 15, .is_element = true}, depth);
    }
}

static void skip(ldx_cursor *cursor, ldx_thrift_field field, unsigned depth) {
    ldx_thrift_field inner = {0};
    if (!expect(cursor, depth < MAX_DEPTH))
        return;
    switch (field.type) {
    case YES:
    case NO:
        ldx_thrift_bool(cursor, field);
        break;
    case DOUBLE:
    case UUID:
        ldx_cursor_take(cursor, field.type == UUID ? 16 : 8);
        break;
    case BINARY:
        ldx_thrift_binary(cursor, field);
        break;
    case LIST:
    case SET:
        for (size_t left = ldx_thrift_list(cursor, field, &inner); left > 0 && !cursor->failed;
             left--)
            skip(cursor, inner, depth + 1);
        break;
    case MAP:
        skip_map(cursor, depth + 1);
        break;
    case STRUCT:
        while (ldx_thrift_next(cursor, &inner))
            skip(cursor, inner, depth + 1);
        break;
    default:
        ldx_thrift_integer(cursor, field);
    }
}

void ldx_thrift_skip(ldx_cursor *cursor, ldx_thrift_field field) { skip(cursor, field, 0); }
