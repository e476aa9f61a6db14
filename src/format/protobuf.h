/* The protobuf wire format, without schemas. Reading neither allocates nor recurses: a nested
 * message is bytes until its owner parses it, so each caller bounds its own depth, and fields that
 * nobody knows can be copied as they are. */
#ifndef LDX_FORMAT_PROTOBUF_H
#define LDX_FORMAT_PROTOBUF_H

#include "base/cursor.h"

typedef struct ldx_proto_field {
    uint32_t number;
    uint64_t integer; /* a varint, or the bits of a fixed-width value; else 0 */
    ldx_bytes bytes;  /* of a string, a message or a packed list; else empty with NULL data */
    ldx_bytes whole;  /* the field as it is encoded, tag included */
} ldx_proto_field;

/* False at the end, and on malformed input, which sets `message->failed`. */
bool ldx_proto_next(ldx_cursor *message, ldx_proto_field *field);
/* The next field of this number, for repeated ones. */
bool ldx_proto_next_of(ldx_cursor *message, uint32_t number, ldx_proto_field *field);
size_t ldx_proto_count(ldx_bytes message, uint32_t number);

enum { LDX_PROTO_INDEXED_FIELDS = 32 };

/* A message whose low-numbered fields can be looked up by number. Each holds its last value, and
 * an absent one is 0 or empty, as proto3 has it. */
typedef struct ldx_proto_message {
    ldx_bytes whole;
    uint32_t present;     /* a bit for each field */
    uint32_t last_number; /* of any height: tells the case of a message that is one oneof */
    ldx_bytes last_bytes;
    uint64_t integers[LDX_PROTO_INDEXED_FIELDS];
    ldx_bytes bytes[LDX_PROTO_INDEXED_FIELDS];
} ldx_proto_message;

/* LDX_BAD_DATA unless all of `bytes` is well formed, so later passes over it need no check. */
LDX_MUST_USE ldx_status ldx_proto_parse(ldx_context *ctx, ldx_bytes bytes,
                                        ldx_proto_message *message);

/* For a message that is one oneof of messages: gives the case's number, or 0, and parses it. */
LDX_MUST_USE ldx_status ldx_proto_parse_case(ldx_context *ctx, ldx_bytes bytes, uint32_t *number,
                                             ldx_proto_message *body);

static inline bool ldx_proto_has(const ldx_proto_message *message, uint32_t number) {
    return (message->present >> number) & 1;
}

static inline ldx_cursor ldx_proto_fields(const ldx_proto_message *message) {
    return ldx_cursor_over(message->whole.data, message->whole.size);
}

/* Replaces the content of `values` (of uint64_t) by a repeated varint field, packed or not. */
LDX_MUST_USE ldx_status ldx_proto_integers(ldx_context *ctx, const ldx_proto_message *message,
                                           uint32_t number, ldx_buffer *values);

/* Writers remember a failure in the buffer. They write a value even if it is the default. */
void ldx_proto_put_integer(ldx_context *ctx, ldx_buffer *out, uint32_t number, uint64_t value);
void ldx_proto_put_bytes(ldx_context *ctx, ldx_buffer *out, uint32_t number, ldx_bytes bytes);
void ldx_proto_put_text(ldx_context *ctx, ldx_buffer *out, uint32_t number, const char *text);
/* An entry of a map whose keys are strings. */
void ldx_proto_put_entry(ldx_context *ctx, ldx_buffer *out, uint32_t number, const char *key,
                         ldx_bytes value);
/* A nested message or a packed list is what is put between these two. */
size_t ldx_proto_begin(ldx_context *ctx, ldx_buffer *out, uint32_t number);
void ldx_proto_end(ldx_context *ctx, ldx_buffer *out, size_t begun);

#endif
