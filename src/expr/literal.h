/* A constant in a filter, before it meets a column's type. */
#ifndef LDX_EXPR_LITERAL_H
#define LDX_EXPR_LITERAL_H

#include "expr/value.h"

typedef enum ldx_literal_kind {
    LDX_LITERAL_NULL,
    LDX_LITERAL_BOOL,    /* `number` is 0 or 1 */
    LDX_LITERAL_DECIMAL, /* `number` / 10^`scale`; integers have scale 0 */
    LDX_LITERAL_DOUBLE,  /* `real` */
    LDX_LITERAL_STRING,  /* `bytes`; a column of another type reads it as its own text */
    LDX_LITERAL_BINARY,  /* `bytes` */
    /* These are `number` / 10^`scale` seconds. */
    LDX_LITERAL_TIME,
    LDX_LITERAL_TIMESTAMP, /* since 1970 in UTC; also dates */
    LDX_LITERAL_DURATION
} ldx_literal_kind;

typedef struct ldx_literal {
    ldx_literal_kind kind;
    ldx_int128 number;
    int scale;
    double real;
    ldx_bytes bytes; /* borrowed */
    int32_t months;  /* of a DURATION, beside its seconds */
    /* LDX_TYPE_FLOAT or LDX_TYPE_DATE if it is known to be one, which matters in arithmetic. */
    ldx_type_id narrowed;
} ldx_literal;

enum { LDX_MOST_LIST_VALUES = 10000000 };

/* It borrows one of the two arrays. */
typedef struct ldx_literal_list {
    const ldx_literal *items;
    const uint8_t *ids; /* uint64_t, perhaps not aligned */
    size_t count;
} ldx_literal_list;

ldx_literal ldx_literal_list_at(const ldx_literal_list *list, size_t at);
LDX_MUST_USE ldx_status ldx_check_list_length(ldx_context *ctx, size_t count);

/* A value of an ordered type. It borrows the bytes of text. */
ldx_literal ldx_literal_of_value(const ldx_type *type, ldx_bytes value);
/* A finite number as a person would write it, so that 0.1 is exactly a tenth. */
ldx_literal ldx_literal_as_written(double value);

/* Reads `text` as a literal of this kind; DECIMAL gives a DOUBLE for an exponent, NaN or infinity.
 */
LDX_MUST_USE ldx_status ldx_literal_parse(ldx_context *ctx, ldx_literal_kind kind, ldx_bytes text,
                                          ldx_literal *literal);

/* Of a DECIMAL or a DOUBLE. */
double ldx_literal_to_double(const ldx_literal *literal);
/* The kind that values of an ordered type are written as. */
ldx_literal_kind ldx_literal_kind_of(const ldx_type *type);
/* Fails if a literal of this kind cannot be compared with the type. */
LDX_MUST_USE ldx_status ldx_literal_check(ldx_context *ctx, const ldx_literal *literal,
                                          const ldx_type *type);

/* Where a literal that is not NULL falls among the values of a type of fixed width: `rank` is that
 * of the last value at or below it, and may lie outside the type's ranks. Fails if the two cannot
 * be compared. */
LDX_MUST_USE ldx_status ldx_literal_rank(ldx_context *ctx, const ldx_literal *literal,
                                         const ldx_type *type, ldx_int128 *rank, bool *exact);

/* A literal among the values of a type. */
typedef struct ldx_placed_literal {
    enum { LDX_BEFORE_ALL, LDX_AT_VALUE, LDX_JUST_AFTER_VALUE, LDX_AFTER_ALL } place;
    ldx_bytes value; /* in the arena */
} ldx_placed_literal;

/* For any ordered type. */
LDX_MUST_USE ldx_status ldx_literal_place(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                                          const ldx_literal *literal, ldx_placed_literal *placed);

/* Appends a value as text without quotes, which ldx_literal_parse reads back; binaries as hex.
 * Check ldx_buffer_status afterwards. */
void ldx_value_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_type *type, ldx_bytes value);

#endif
