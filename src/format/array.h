/* Values of one type in memory, and the reader that every file and table format fills them with.
 *
 * The layout is Arrow's, made uniform: validity and booleans take a byte a row, and every string,
 * binary, list and map has 64-bit offsets, fixed length or not. */
#ifndef LDX_FORMAT_ARRAY_H
#define LDX_FORMAT_ARRAY_H

#include "base/buffer.h"
#include "format/type.h"

typedef struct ldx_array {
    const ldx_type *type; /* borrowed */
    size_t length;
    ldx_buffer nulls;   /* 1 for a null row; rows past its size are not null */
    ldx_buffer offsets; /* length + 1 of int64_t, into `values` or the child; nulls are empty */
    ldx_buffer values;  /* a null row keeps its place in a type of fixed width */
    struct ldx_array *children; /* a struct's children have a row for each of its own */
} ldx_array;

LDX_MUST_USE ldx_status ldx_array_init(ldx_context *ctx, ldx_array *array, const ldx_type *type);
/* Empties the array and keeps its memory. */
void ldx_array_clear(ldx_array *array);
/* Safe on a zeroed array. */
void ldx_array_release(ldx_array *array);

/* Of its values and offsets, and those of its children. */
size_t ldx_array_bytes(const ldx_array *array);

/* From this size up, the bytes of a read are checked against the budget, and not kept after it. */
enum { LDX_LONG_VALUE_BYTES = 4 << 20 };
/* Refuses values that the budget cannot hold twice, as they are while rows are put in order. */
LDX_MUST_USE ldx_status ldx_check_long_values(ldx_context *ctx, uint64_t size);
/* The same before one value of `size` bytes joins those of an array. */
static inline ldx_status ldx_array_check_room(ldx_context *ctx, const ldx_array *array,
                                              uint64_t size) {
    return size < LDX_LONG_VALUE_BYTES ? LDX_OK
                                       : ldx_check_long_values(ctx, array->values.size + size);
}
static inline void ldx_release_if_long(ldx_buffer *scratch) {
    if (scratch->size >= LDX_LONG_VALUE_BYTES)
        ldx_buffer_release(scratch);
}

/* Marks rows as null. They may lie past `length`, about to be appended. */
LDX_MUST_USE ldx_status ldx_array_mark_nulls(ldx_context *ctx, ldx_array *array, size_t first,
                                             size_t count);
LDX_MUST_USE ldx_status ldx_array_append_nulls(ldx_context *ctx, ldx_array *array, size_t count);
/* One value of a type that has no children. */
LDX_MUST_USE ldx_status ldx_array_append_value(ldx_context *ctx, ldx_array *array, ldx_bytes value);
/* Rows of another array of the same layout. */
LDX_MUST_USE ldx_status ldx_array_append_rows(ldx_context *ctx, ldx_array *array,
                                              const ldx_array *from, size_t first, size_t count);

static inline bool ldx_array_is_null(const ldx_array *array, size_t row) {
    return row < array->nulls.size && array->nulls.data[row];
}

static inline const int64_t *ldx_array_offsets(const ldx_array *array) {
    return LDX_BUFFER_ITEMS(&array->offsets, const int64_t);
}

/* The bytes of one value of a type that has no children. */
ldx_bytes ldx_array_value(const ldx_array *array, size_t row);

/* Streams one column, holding about a page at a time. It belongs to one thread; several may be open
 * on one column. An implementation starts with this struct. */
typedef struct ldx_column_reader ldx_column_reader;
struct ldx_column_reader {
    /* Appends rows to `into`. `first` is at or after the end of the read before, and skipping is
     * cheap where the format allows, so this serves both scans and look-ups. */
    ldx_status (*read)(ldx_context *ctx, ldx_column_reader *reader, uint64_t first, size_t count,
                       ldx_array *into);
    void (*close)(ldx_column_reader *reader);
};

/* A reader of nothing but nulls, for a column that a file lacks. */
LDX_MUST_USE ldx_status ldx_null_reader_open(ldx_context *ctx, ldx_column_reader **reader);
/* A reader of one value, which it copies, in every row. */
LDX_MUST_USE ldx_status ldx_constant_reader_open(ldx_context *ctx, ldx_bytes value,
                                                 ldx_column_reader **reader);

/* The way from a column to a field inside it: the place of one field in each struct. Empty for the
 * column itself. */
typedef struct ldx_field_path {
    size_t depth;
    const size_t *places;
} ldx_field_path;

/* What statistics say of a run of rows. The bounds are bytes as ldx_array_value gives them, need
 * not be values that occur, and say nothing of NaN. */
typedef struct ldx_zone {
    uint64_t first;
    uint64_t count;
    bool has_min, has_max;
    ldx_bytes min, max;
    bool may_have_nulls, all_null;
    /* False for a value that no row has, as one of another hash bucket. Optional. */
    bool (*may_have)(const void *payload, ldx_bytes value);
    const void *payload;
} ldx_zone;

/* Sets `*finer` to have the zone split: a file's into row groups', a row group's into pages'. The
 * finer zones, where there are any, come next. */
typedef ldx_status (*ldx_zone_fn)(ldx_context *ctx, void *payload, const ldx_zone *zone,
                                  bool *finer);

#endif
