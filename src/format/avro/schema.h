/* An Avro schema with its names resolved. */
#ifndef LDX_FORMAT_AVRO_SCHEMA_H
#define LDX_FORMAT_AVRO_SCHEMA_H

#include "base/json.h"

#define LDX_AVRO_MAGIC "Obj\x01"

enum { LDX_AVRO_MAGIC_SIZE = 4, LDX_AVRO_SYNC_SIZE = 16, LDX_AVRO_MAX_DEPTH = 64 };

typedef enum ldx_avro_kind {
    LDX_AVRO_NULL,
    LDX_AVRO_BOOLEAN,
    LDX_AVRO_INTEGER,
    LDX_AVRO_BYTES,
    LDX_AVRO_FIXED,
    LDX_AVRO_ARRAY, /* one member; a map's is a pair */
    LDX_AVRO_PAIR,  /* a map's key and value */
    LDX_AVRO_RECORD,
    LDX_AVRO_OPTIONAL, /* a union of null and one other type, in either order */
    LDX_AVRO_UNION
} ldx_avro_kind;

typedef struct ldx_avro_type ldx_avro_type;

typedef struct ldx_avro_member {
    const ldx_avro_type *type; /* may lead back to a record that holds it */
    const char *name;          /* of a record's field */
    const json_t *fallback;    /* a field's default, or NULL */
} ldx_avro_member;

struct ldx_avro_type {
    ldx_avro_kind kind;
    size_t size; /* a fixed type's bytes, or the number of members */
    ldx_avro_member *members;
};

/* The type lives in `arena` and points into `schema`. */
LDX_MUST_USE ldx_status ldx_avro_compile(ldx_context *ctx, ldx_arena *arena, const json_t *schema,
                                         const ldx_avro_type **type);

#endif
