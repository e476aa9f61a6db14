/* Column types, as every file and table format is read into. Types live in their owner's arena. */
#ifndef LDX_FORMAT_TYPE_H
#define LDX_FORMAT_TYPE_H

#include "base/arena.h"

typedef enum ldx_type_id {
    LDX_TYPE_UNSUPPORTED, /* the column can be named, but not read */
    LDX_TYPE_NULL,
    LDX_TYPE_BOOL, /* a byte, 0 or 1 */
    LDX_TYPE_INT8,
    LDX_TYPE_INT16,
    LDX_TYPE_INT32,
    LDX_TYPE_INT64,
    LDX_TYPE_UINT8,
    LDX_TYPE_UINT16,
    LDX_TYPE_UINT32,
    LDX_TYPE_UINT64,
    LDX_TYPE_HALF,
    LDX_TYPE_FLOAT,
    LDX_TYPE_DOUBLE,
    LDX_TYPE_DECIMAL,   /* unscaled, in 16 bytes */
    LDX_TYPE_DATE,      /* i32 days since 1970 */
    LDX_TYPE_TIME,      /* i64 units since midnight */
    LDX_TYPE_TIMESTAMP, /* i64 units since 1970 */
    LDX_TYPE_DURATION,  /* i64 units */
    LDX_TYPE_STRING,
    LDX_TYPE_BINARY,
    LDX_TYPE_LIST, /* one child */
    LDX_TYPE_MAP,  /* a list whose child is a struct of key and value */
    LDX_TYPE_STRUCT
} ldx_type_id;

typedef enum ldx_time_unit { LDX_SECONDS, LDX_MILLIS, LDX_MICROS, LDX_NANOS } ldx_time_unit;

/* The length that a table declares for a string or binary, or a timestamp's digits after the point.
 */
typedef struct ldx_type_limit {
    bool is_declared;
    bool is_padded; /* shorter values are filled up to it */
    int64_t size;
} ldx_type_limit;

typedef struct ldx_field ldx_field;

typedef struct ldx_type {
    ldx_type_id id;
    uint32_t length; /* of a list or binary whose values all have one length; else 0 */
    uint8_t precision;
    int8_t scale;
    ldx_time_unit unit;
    const char *zone; /* of a timestamp that is an instant; NULL for a local one */
    size_t child_count;
    const ldx_field *children;
    const char *native_name; /* the format's; may be NULL unless the type is unsupported */
    ldx_type_limit limit;
} ldx_type;

struct ldx_field {
    const char *name;
    int32_t id; /* the format's field id, which survives a rename; -1 where there is none */
    bool nullable;
    ldx_type type;
};

/* Where a column lies among structs. A table numbers its own columns first, and then every field
 * that a path through structs leads to, such as meta.lang. */
typedef struct ldx_column_path {
    size_t parent;      /* of a field: the struct's number */
    size_t first_field; /* of a struct: its fields' numbers go on from this */
} ldx_column_path;

/* The name of Lance's extension type, and the `native_name` of such a float. */
#define LDX_BFLOAT16 "lance.bfloat16"

enum { LDX_TYPE_TEXT_SIZE = 160, LDX_TYPE_MAX_DEPTH = 64 };

/* Bytes for each value; 0 for types with offsets or children. */
size_t ldx_type_width(const ldx_type *type);
/* Strings, binaries, lists and maps. */
bool ldx_type_has_offsets(const ldx_type *type);
/* Times, timestamps and durations. */
bool ldx_type_has_unit(const ldx_type *type);
/* A list of numbers, or a binary of packed bits: what a vector index or search can be asked for. */
bool ldx_type_holds_vectors(const ldx_type *type);
/* A list of floats or of 8-bit integers, which is taken for a vector without being asked. */
bool ldx_type_is_vector(const ldx_type *type);
/* A list that is stored as half, float or double. */
bool ldx_type_is_float_vector(const ldx_type *type);
/* A binary, or a list of 8-bit integers. */
bool ldx_type_holds_bits(const ldx_type *type);
/* A float that is stored as its upper half. */
bool ldx_type_is_bfloat16(const ldx_type *type);
/* Whether every value of `narrow`, an integer type or float, is also one of `wide`. */
bool ldx_type_holds_all(ldx_type_id wide, ldx_type_id narrow);
/* Whether values that were written as `was` may be cut or padded when they are read as `is`. */
bool ldx_type_narrows(const ldx_type *was, const ldx_type *is);
/* Ignores limits, field ids, nullability and the names of list elements. */
bool ldx_type_equal(const ldx_type *a, const ldx_type *b);
/* A struct's field, or NULL. */
const ldx_field *ldx_type_field_by_id(const ldx_type *row, int32_t id);
const ldx_field *ldx_type_field_by_name(const ldx_type *row, const char *name);
/* Such as "list<float, 128>", cut short if need be. Returns `text`. */
const char *ldx_type_text(const ldx_type *type, char text[LDX_TYPE_TEXT_SIZE]);
LDX_MUST_USE ldx_status ldx_type_copy(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                                      ldx_type *copy);

#endif
