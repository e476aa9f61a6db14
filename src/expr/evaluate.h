/* Computing a term for many rows at once. */
#ifndef LDX_EXPR_EVALUATE_H
#define LDX_EXPR_EVALUATE_H

#include "expr/term.h"

/* Some rows, and their values in each column of a test. */
typedef struct ldx_term_input {
    const ldx_expr *test;
    const ldx_test_values *values;
    size_t count;
} ldx_term_input;

/* A term's value in each of the rows. Starts zeroed. */
typedef struct ldx_term_values {
    const ldx_array *array;
    size_t first;
    size_t step;   /* 0 for a constant, else 1 */
    ldx_array own; /* the caller releases it, also after a failure */
} ldx_term_values;

static inline size_t ldx_term_row(const ldx_term_values *values, size_t row) {
    return values->first + row * values->step;
}

static inline bool ldx_term_row_is_null(const ldx_term_values *values, size_t row) {
    return values->array && ldx_array_is_null(values->array, ldx_term_row(values, row));
}

LDX_MUST_USE ldx_status ldx_term_evaluate(ldx_context *ctx, const ldx_term_input *input,
                                          const ldx_term *term, ldx_term_values *result);
/* Sets a byte for each row: 1 where the condition is TRUE, or with `negated` where it is FALSE. */
LDX_MUST_USE ldx_status ldx_expr_select(ldx_context *ctx, const ldx_term_input *input,
                                        const ldx_expr *expr, bool negated, uint8_t *selected);
/* The input's values in one of its columns. */
const ldx_test_values *ldx_term_input_column(const ldx_term_input *input, size_t column);
/* For a term that has `computed_as`. Fills `result`, which is empty. */
LDX_MUST_USE ldx_status ldx_evaluate_numbers(ldx_context *ctx, const ldx_term *term,
                                             const ldx_term_values *arguments, size_t count,
                                             ldx_array *result);

#endif
