/* A filter as a tree, bound to a table's columns as it is built.
 *
 * NOT is pushed down to the leaves at once. SQL's three-valued logic then needs no third value
 * above them: a row passes an AND if it passes every child, and an OR if it passes any. TRUE is an
 * AND of nothing and FALSE an OR of nothing. */
#ifndef LDX_EXPR_EXPR_H
#define LDX_EXPR_EXPR_H

#include "expr/literal.h"
#include "expr/predicate.h"

/* Parsers refuse deeper nesting, so a tree may be walked by recursion. */
enum { LDX_EXPR_MAX_DEPTH = 128 };

typedef enum ldx_expr_kind {
    LDX_EXPR_LEAF,     /* a test of one column, which indexes and statistics may answer */
    LDX_EXPR_COMPUTED, /* a test of a value that is computed from columns, which must be read */
    LDX_EXPR_AND,
    LDX_EXPR_OR,
    LDX_EXPR_NULL /* passes no row, and neither does its negation */
} ldx_expr_kind;

typedef enum ldx_comparison {
    LDX_EQUAL,
    LDX_NOT_EQUAL,
    LDX_LESS,
    LDX_LESS_EQUAL,
    LDX_GREATER,
    LDX_GREATER_EQUAL
} ldx_comparison;

/* Where one text must occur in another. */
typedef enum ldx_anchor { LDX_ANYWHERE, LDX_AT_START, LDX_AT_END } ldx_anchor;

enum { LDX_MOST_TEST_COLUMNS = 16 };

/* In place of a column's number. */
#define LDX_ROW_ID_COLUMN (SIZE_MAX - 1)

typedef struct ldx_term ldx_term;
typedef struct ldx_parameters ldx_parameters;

typedef struct ldx_expr ldx_expr;
struct ldx_expr {
    ldx_expr_kind kind;
    ldx_expr *children; /* the first; the others follow through `next` */
    ldx_expr *last_child;
    ldx_expr *next;

    /* Of a test. */
    const ldx_term *subject;
    ldx_predicate predicate;
    bool negated;          /* it then passes the rows where the predicate is FALSE, not TRUE */
    const size_t *columns; /* that it reads */
    size_t column_count;
};

static inline bool ldx_expr_is_test(const ldx_expr *expr) {
    return expr->kind == LDX_EXPR_LEAF || expr->kind == LDX_EXPR_COMPUTED;
}

typedef struct ldx_test_values {
    const ldx_array *array;
    size_t first;
} ldx_test_values;

/* Sets a byte for each of `count` rows, to 1 if it passes. `values` has an item for each column. */
LDX_MUST_USE ldx_status ldx_test_select(ldx_context *ctx, const ldx_expr *test,
                                        const ldx_test_values *values, size_t count,
                                        uint8_t *selected);
/* For a test of one column: appends bytes that are equal only if the same values pass. Stops soon
 * after the key has passed `most` bytes. Check ldx_buffer_status afterwards. */
void ldx_expr_put_key(ldx_context *ctx, ldx_buffer *key, const ldx_expr *expr, size_t most);

/* The columns that a filter may name, which outlive it, and the arena that holds it. */
typedef struct ldx_expr_scope {
    const ldx_field *columns;
    size_t column_count;
    ldx_arena *arena;
    const ldx_column_path *paths; /* NULL unless `columns` goes on with the fields of structs */
    bool has_row_ids;             /* `_row_id` may be named too */
    ldx_parameters *parameters;   /* or NULL */
    int64_t now_micros;           /* since 1970 */
} ldx_expr_scope;

/* SQL text, as docs/filters.md describes it. An error quotes the text and points at the place. */
LDX_MUST_USE ldx_status ldx_expr_parse(ldx_context *ctx, const ldx_expr_scope *scope,
                                       const char *text, ldx_expr **expr);
/* Whether the text may ask for the time. */
bool ldx_text_reads_clock(const char *text);
/* Appends the filter as SQL text, with long lists cut short. Check ldx_buffer_status afterwards. */
void ldx_expr_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_expr *expr);

/* By its exact name, else the only one that differs in case. An unknown name is an error that
 * suggests the nearest. */
LDX_MUST_USE ldx_status ldx_expr_find_column(ldx_context *ctx, const ldx_expr_scope *scope,
                                             const char *name, size_t *column);

/* Constructors. They copy what they keep of a literal, and take over the nodes they are given. A
 * subject has a type; expr/term.h has the constructors for any terms. */

/* The comparison with its two sides swapped. */
ldx_comparison ldx_comparison_mirror(ldx_comparison comparison);
/* `order` is below, at or above 0. */
bool ldx_comparison_holds(ldx_comparison comparison, int order);

/* The SQL function, such as "starts_with". */
const char *ldx_anchor_function(ldx_anchor anchor);
/* Sets the columns of a new test from its subject. */
LDX_MUST_USE ldx_status ldx_test_list_columns(ldx_context *ctx, ldx_arena *arena, ldx_expr *test);

/* TRUE, FALSE or NULL. */
LDX_MUST_USE ldx_status ldx_expr_constant(ldx_context *ctx, const ldx_expr_scope *scope,
                                          const ldx_literal *literal, ldx_expr **expr);
LDX_MUST_USE ldx_status ldx_expr_is_null(ldx_context *ctx, const ldx_expr_scope *scope,
                                         const ldx_term *subject, ldx_quantifier of,
                                         ldx_expr **expr);
/* The literal is not NULL. */
LDX_MUST_USE ldx_status ldx_expr_compare(ldx_context *ctx, const ldx_expr_scope *scope,
                                         const ldx_term *subject, ldx_comparison comparison,
                                         const ldx_literal *literal, ldx_expr **expr);
/* It passes over the list's nulls. */
LDX_MUST_USE ldx_status ldx_expr_in(ldx_context *ctx, const ldx_expr_scope *scope,
                                    const ldx_term *subject, ldx_quantifier of,
                                    const ldx_literal_list *list, ldx_expr **expr);
/* The subject is text, and the pattern as a predicate holds it. */
LDX_MUST_USE ldx_status ldx_expr_like(ldx_context *ctx, const ldx_expr_scope *scope,
                                      const ldx_term *subject, ldx_bytes pattern, ldx_expr **expr);
/* Makes `*expr` the AND or the OR of itself and `other`. BETWEEN is an AND of two comparisons:
 * ranges on one column become one leaf. */
LDX_MUST_USE ldx_status ldx_expr_join(ldx_context *ctx, const ldx_expr_scope *scope,
                                      ldx_expr_kind kind, ldx_expr *other, ldx_expr **expr);
void ldx_expr_negate(ldx_expr *expr);

#endif
