/* The protobuf wire format: tags, varints and length-delimited values. */
#include "format/protobuf.h"

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };
enum { MAX_FIELD_NUMBER = (1 << 29) - 1 };

bool ldx_proto_next(ldx_cursor *message, ldx_proto_field *field) {
    if (message->left == 0 || message->failed)
        return false;
    const uint8_t *start = message->at;
    uint64_t tag = ldx_cursor_varint(message);
    *field = (ldx_proto_field){.number = (uint32_t)(tag >> 3)};
    switch (tag & 7) {
    case WIRE_VARINT:
        field->integer = ldx_cursor_varint(message);
        break;
    case WIRE_FIXED64:
        field->integer = ldx_cursor_le(message, 8);
        break;
    case WIRE_FIXED32:
        field->integer = ldx_cursor_le(message, 4);
        break;
    case WIRE_BYTES: {
        ldx_cursor value = ldx_cursor_slice(message, ldx_cursor_varint(message));
        field->bytes = (ldx_bytes){value.at, value.left};
        break;
    }
    default:
        message->failed = true;
    }
    if (tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER)
        message->failed = true;
    field->whole = (ldx_bytes){start, (size_t)(message->at - start)};
    return !message->failed;
}

bool ldx_proto_next_of(ldx_cursor *message, uint32_t number, ldx_proto_field *field) {
    while (ldx_proto_next(message, field))
        if (field->number == number)
            return true;
    return false;
}

size_t ldx_proto_count(ldx_bytes message, uint32_t number) {
    ldx_cursor fields = ldx_cursor_over(message.data, message.size);
    size_t count = 0;
    for (ldx_proto_field field; ldx_proto_next_of(&fields, number, &field);)
        count++;
    return count;
}

static ldx_status fail_malformed(ldx_context *ctx) {
    return ldx_fail(ctx, LDX_BAD_DATA, "a protobuf message is malformed or cut short");
}

ldx_status ldx_proto_parse(ldx_context *ctx, ldx_bytes bytes, ldx_proto_message *message) {
    *message = (ldx_proto_message){.whole = bytes};
    ldx_cursor fields = ldx_proto_fields(message);
    for (ldx_proto_field field; ldx_proto_next(&fields, &field);) {
        message->last_number = field.number;
        message->last_bytes = field.bytes;
        if (field.number >= LDX_PROTO_INDEXED_FIELDS)
            continue;
        message->present |= 1u << field.number;
        message->integers[field.number] = field.integer;
        message->bytes[field.number] = field.bytes;
    }
    return fields.failed ? fail_malformed(ctx) : LDX_OK;
}

ldx_status ldx_proto_parse_case(ldx_context *ctx, ldx_bytes bytes, uint32_t *number,
                                ldx_proto_message *body) {
    LDX_TRY(ldx_proto_parse(ctx, bytes, body));
    *number = body->last_number;
    return ldx_proto_parse(ctx, body->last_bytes, body);
}

ldx_status ldx_proto_integers(ldx_context *ctx, const ldx_proto_message *message, uint32_t number,
                              ldx_buffer *values) {
    values->size = 0;
    ldx_cursor fields = ldx_proto_fields(message);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, number, &field);) {
        if (!field.bytes.data)
            ldx_buffer_put_le(ctx, values, field.integer, sizeof(uint64_t));
        ldx_cursor packed = ldx_cursor_over(field.bytes.data, field.bytes.size);
        while (packed.left > 0 && !packed.failed)
            ldx_buffer_put_le(ctx, values, ldx_cursor_varint(&packed), sizeof(uint64_t));
        if (packed.failed)
            return fail_malformed(ctx);
    }
    return ldx_buffer_status(ctx, values);
}

static void put_tag(ldx_context *ctx, ldx_buffer *out, uint32_t number, unsigned wire_type) {
    ldx_buffer_put_varint(ctx, out, (uint64_t)number << 3 | wire_type);
}

void ldx_proto_put_integer(ldx_context *ctx, ldx_buffer *out, uint32_t number, uint64_t value) {
    put_tag(ctx, out, number, WIRE_VARINT);
    ldx_buffer_put_varint(ctx, out, value);
}

void ldx_proto_put_bytes(ldx_context *ctx, ldx_buffer *out, uint32_t number, ldx_bytes bytes) {
    put_tag(ctx, out, number, WIRE_BYTES);
    ldx_buffer_put_varint(ctx, out, bytes.size);
    ldx_buffer_put(ctx, out, bytes.data, bytes.size);
}

void ldx_proto_put_text(ldx_context *ctx, ldx_buffer *out, uint32_t number, const char *text) {
    ldx_proto_put_bytes(ctx, out, number, ldx_bytes_of(text));
}

void ldx_proto_put_entry(ldx_context *ctx, ldx_buffer *out, uint32_t number, const char *key,
                         ldx_bytes value) {
    size_t entry = ldx_proto_begin(ctx, out, number);
    ldx_proto_put_text(ctx, out, 1, key);
    ldx_proto_put_bytes(ctx, out, 2, value);
    ldx_proto_end(ctx, out, entry);
}

size_t ldx_proto_begin(ldx_context *ctx, ldx_buffer *out, uint32_t number) {
    put_tag(ctx, out, number, WIRE_BYTES);
    return out->size;
}

/* The length is only known now: it is appended, then moved in front of the content. */
void ldx_proto_end(ldx_context *ctx, ldx_buffer *out, size_t begun) {
    size_t size = out->size - begun;
    ldx_buffer_put_varint(ctx, out, size);
    if (out->failed)
        return;
    uint8_t length[10];
    size_t length_size = out->size - begun - size;
    memcpy(length, out->data + begun + size, length_size);
    memmove(out->data + begun + length_size, out->data + begun, size);
    memcpy(out->data + begun, length, length_size);
}
