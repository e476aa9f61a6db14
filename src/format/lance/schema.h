/* Lance's schema: a flat list of Field messages, in data files and manifests alike. */
#ifndef LDX_FORMAT_LANCE_SCHEMA_H
#define LDX_FORMAT_LANCE_SCHEMA_H

#include "format/protobuf.h"
#include "format/type.h"

/* How deep fields may nest, and fixed-size lists within one field. */
enum { LDX_LANCE_MAX_DEPTH = 32, LDX_LANCE_MAX_FIXED_LISTS = 4 };

/* One Field message. */
typedef struct ldx_lance_stored_field {
    const char *name;
    const char *logical_type;
    int32_t id;
    int32_t parent_id; /* -1 at the top */
    bool nullable;
    bool is_packed;     /* it takes one column, whatever its children */
    size_t descendants; /* which follow it in the list */
} ldx_lance_stored_field;

typedef struct ldx_lance_schema {
    size_t field_count;
    const ldx_field *fields; /* the top-level ones */
    size_t stored_count;
    const ldx_lance_stored_field *stored; /* all, each before its children */
} ldx_lance_schema;

/* Reads field 1 of a Schema or a Manifest. A type that lakedex lacks becomes unsupported. */
LDX_MUST_USE ldx_status ldx_lance_schema_parse(ldx_context *ctx, const ldx_proto_message *message,
                                               ldx_arena *arena, ldx_lance_schema *schema);
/* Appends field 1 of a Schema for each field, with ids from 0. */
LDX_MUST_USE ldx_status ldx_lance_schema_write(ldx_context *ctx, const ldx_field *fields,
                                               size_t count, ldx_buffer *out);

/* Whether the type's children are fields of their own. A fixed-size list is one value to Lance. */
static inline bool ldx_lance_is_nested(const ldx_type *type) {
    return type->child_count > 0 && type->length == 0;
}

/* Bytes in a file for each value of a type without children; 0 for strings and binaries. */
size_t ldx_lance_stored_width(const ldx_type *type);

#endif
