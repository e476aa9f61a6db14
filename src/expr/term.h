/* The values in a filter: constants, columns, and what is computed from them. SQL text and
 * Substrait both build these, so the two mean the same.
 *
 * A term lives in the scope's arena and never changes, so several tests may share one. A term that
 * reads no column is computed at once and becomes a literal, which lets indexes answer a test such
 * as `created > now() - INTERVAL 1 DAY`. */
#ifndef LDX_EXPR_TERM_H
#define LDX_EXPR_TERM_H

#include "expr/expr.h"

/* Of the steps that computing one term takes, with each use of a shared term counted. */
enum { LDX_TERM_MOST_STEPS = 2000 };

typedef enum ldx_term_op {
    /* These two have no type until they meet one. */
    LDX_TERM_LITERAL,
    LDX_TERM_LIST,

    LDX_TERM_CONSTANT,
    LDX_TERM_COLUMN,
    LDX_TERM_CONDITION,
    LDX_TERM_FIELD,   /* of a struct; `variant` is its number */
    LDX_TERM_ELEMENT, /* of a list; `variant` counts from 1, or from -1 at the end */
    LDX_TERM_ENTRY,   /* a map's value for a key */
    LDX_TERM_COALESCE,
    LDX_TERM_LOWER,
    LDX_TERM_UPPER,
    LDX_TERM_LENGTH,
    LDX_TERM_CONTAINS, /* of text; `variant` is an ldx_anchor */
    LDX_TERM_HAS,
    LDX_TERM_HAS_ANY,
    LDX_TERM_HAS_ALL,
    LDX_TERM_COMPARE, /* `variant` is an ldx_comparison */
    LDX_TERM_CAST,
    LDX_TERM_ABS,
    LDX_TERM_ADD_MONTHS, /* `variant` of them */
    LDX_TERM_ADD,
    LDX_TERM_SUBTRACT,
    LDX_TERM_MULTIPLY,
    LDX_TERM_DIVIDE,
    LDX_TERM_DIVIDE_WHOLE, /* integers give an integer */
    LDX_TERM_MODULO
} ldx_term_op;

struct ldx_term {
    ldx_term_op op;
    ldx_type type;
    const ldx_term *arguments[2];
    int64_t variant;
    /* Numbers and times are computed as this type: FLOAT, DOUBLE, or DECIMAL for 128-bit integers.
     * The factors bring the arguments of the last to one unit. */
    ldx_type_id computed_as;
    ldx_int128 factors[2];

    ldx_literal literal;
    /* Of a LIST. A LITERAL has it too if it is a parameter whose text could be either. */
    const ldx_literal_list *list;
    const ldx_array *constant; /* of one row */
    size_t column;
    const ldx_field *field; /* the column's */
    ldx_expr *condition;

    bool reads_columns;
    size_t depth, steps;
};

/* ---- term.c ---- */

/* These two borrow what they are given for as long as the filter is being built. */
LDX_MUST_USE ldx_status ldx_term_of_literal(ldx_context *ctx, const ldx_expr_scope *scope,
                                            ldx_literal literal, const ldx_term **term);
LDX_MUST_USE ldx_status ldx_term_of_list(ldx_context *ctx, const ldx_expr_scope *scope,
                                         ldx_literal_list list, const ldx_term **term);
/* A column by its name, or `_row_id`. */
LDX_MUST_USE ldx_status ldx_term_of_column(ldx_context *ctx, const ldx_expr_scope *scope,
                                           const char *name, const ldx_term **term);
LDX_MUST_USE ldx_status ldx_term_of_condition(ldx_context *ctx, const ldx_expr_scope *scope,
                                              ldx_expr *condition, const ldx_term **term);
/* The caller may change the condition, so the term must not be used again. */
LDX_MUST_USE ldx_status ldx_term_to_condition(ldx_context *ctx, const ldx_expr_scope *scope,
                                              const ldx_term *term, ldx_expr **condition);
/* A struct's field, a map's value or a list's element. */
LDX_MUST_USE ldx_status ldx_term_subscript(ldx_context *ctx, const ldx_expr_scope *scope,
                                           const ldx_term *whole, const ldx_term *key,
                                           const ldx_term **term);

static inline bool ldx_term_is_null(const ldx_term *term) {
    return term->op == LDX_TERM_LITERAL && term->literal.kind == LDX_LITERAL_NULL;
}

static inline bool ldx_term_is_text(const ldx_term *term) {
    return term->op == LDX_TERM_LITERAL && term->literal.kind == LDX_LITERAL_STRING;
}

/* For the functions that build terms. */

/* Makes a term of `step`, whose arguments have types. */
LDX_MUST_USE ldx_status ldx_term_add(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term step,
                                     const ldx_term **term);
LDX_MUST_USE ldx_status ldx_term_null(ldx_context *ctx, const ldx_expr_scope *scope,
                                      const ldx_term **term);
/* Turns a literal that is not NULL into a constant. Text is read as a value of `like`, unless that
 * is NULL. Other terms stay as they are. */
LDX_MUST_USE ldx_status ldx_term_give_type(ldx_context *ctx, const ldx_expr_scope *scope,
                                           const ldx_type *like, const ldx_term **term);
LDX_MUST_USE ldx_status ldx_term_check_size(ldx_context *ctx, const ldx_term *term);
/* Whether values of the two types can be equal without a conversion. */
bool ldx_types_match(const ldx_type *a, const ldx_type *b);
/* An integer, or a decimal without a fraction. */
bool ldx_type_is_whole(const ldx_type *type);

/* ---- arithmetic.c ---- */

/* From ADD to MODULO. */
LDX_MUST_USE ldx_status ldx_term_calculate(ldx_context *ctx, const ldx_expr_scope *scope,
                                           ldx_term_op op, const ldx_term *left,
                                           const ldx_term *right, const ldx_term **term);
LDX_MUST_USE ldx_status ldx_term_negate(ldx_context *ctx, const ldx_expr_scope *scope,
                                        const ldx_term *value, const ldx_term **term);
LDX_MUST_USE ldx_status ldx_term_abs(ldx_context *ctx, const ldx_expr_scope *scope,
                                     const ldx_term *value, const ldx_term **term);
/* A number as FLOAT or DOUBLE. */
LDX_MUST_USE ldx_status ldx_term_to_floating(ldx_context *ctx, const ldx_expr_scope *scope,
                                             const ldx_term *value, ldx_type_id type,
                                             const ldx_term **term);
LDX_MUST_USE ldx_status ldx_term_coalesce(ldx_context *ctx, const ldx_expr_scope *scope,
                                          const ldx_term *first, const ldx_term *second,
                                          const ldx_term **term);
/* A boolean, from two terms that have types. */
LDX_MUST_USE ldx_status ldx_term_compare(ldx_context *ctx, const ldx_expr_scope *scope,
                                         const ldx_term *left, ldx_comparison comparison,
                                         const ldx_term *right, const ldx_term **term);

/* ---- tests.c: conditions on terms of any sort. Each takes the form that an index can answer,
 * where there is one. ---- */

LDX_MUST_USE ldx_status ldx_test_compare(ldx_context *ctx, const ldx_expr_scope *scope,
                                         const ldx_term *left, ldx_comparison comparison,
                                         const ldx_term *right, ldx_expr **expr);
LDX_MUST_USE ldx_status ldx_test_is_null(ldx_context *ctx, const ldx_expr_scope *scope,
                                         const ldx_term *value, ldx_expr **expr);
/* IS NOT DISTINCT FROM, which is never NULL. */
LDX_MUST_USE ldx_status ldx_test_same(ldx_context *ctx, const ldx_expr_scope *scope,
                                      const ldx_term *left, const ldx_term *right, ldx_expr **expr);
LDX_MUST_USE ldx_status ldx_test_between(ldx_context *ctx, const ldx_expr_scope *scope,
                                         const ldx_term *value, const ldx_term *lower,
                                         const ldx_term *upper, ldx_expr **expr);
/* SQL's IN, or `= ANY`: NULL rather than FALSE if the list holds a null. */
LDX_MUST_USE ldx_status ldx_test_in(ldx_context *ctx, const ldx_expr_scope *scope,
                                    const ldx_term *value, const ldx_term *list, ldx_expr **expr);
/* `op` is HAS, HAS_ANY or HAS_ALL. They pass over null elements. */
LDX_MUST_USE ldx_status ldx_test_has(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term_op op,
                                     const ldx_term *list, const ldx_term *wanted, ldx_expr **expr);
/* `escape` is one character, or empty for none. */
LDX_MUST_USE ldx_status ldx_test_like(ldx_context *ctx, const ldx_expr_scope *scope,
                                      const ldx_term *text, const ldx_term *pattern,
                                      ldx_bytes escape, bool ignores_case, ldx_expr **expr);
LDX_MUST_USE ldx_status ldx_test_contains(ldx_context *ctx, const ldx_expr_scope *scope,
                                          const ldx_term *text, const ldx_term *part,
                                          ldx_anchor anchor, ldx_expr **expr);

/* ---- functions.c ---- */

enum { LDX_MOST_ARGUMENTS = 16 };

/* `op` is LOWER or UPPER. */
LDX_MUST_USE ldx_status ldx_term_change_case(ldx_context *ctx, const ldx_expr_scope *scope,
                                             ldx_term_op op, const ldx_term *text,
                                             const ldx_term **term);
/* By a name in any case. An unknown one is an error that suggests the nearest. */
LDX_MUST_USE ldx_status ldx_term_call(ldx_context *ctx, const ldx_expr_scope *scope,
                                      const char *name, const ldx_term *const *arguments,
                                      size_t count, const ldx_term **term);

/* ---- print.c ---- */

/* Check ldx_buffer_status afterwards. */
void ldx_term_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_term *term);

#endif
