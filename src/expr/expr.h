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
    LDX_EXPR_LEAF,    /* a test of one column, which indexes and statistics may answer */
    LDX_EXPR_COLUMNS, /* a test of several, which only their values can */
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

enum { LDX_MOST_TEST_COLUMNS = 2 };

typedef struct ldx_column_comparison {
    size_t columns[2];
    const ldx_field *fields[2];
    ldx_comparison comparison;
} ldx_column_comparison;

typedef struct ldx_expr ldx_expr;
struct ldx_expr {
    ldx_expr_kind kind;
    ldx_expr *children; /* the first; the others follow through `next` */
    ldx_expr *last_child;
    ldx_expr *next;
    ldx_predicate predicate;       /* of LDX_EXPR_LEAF */
    ldx_column_comparison between; /* of LDX_EXPR_COLUMNS */
    bool negated;                  /* a test then passes the rows where it is FALSE, not TRUE */
};

static inline bool ldx_expr_is_test(const ldx_expr *expr) {
    return expr->kind == LDX_EXPR_LEAF || expr->kind == LDX_EXPR_COLUMNS;
}

typedef struct ldx_test_values {
    const ldx_array *array;
    size_t first;
} ldx_test_values;

/* The columns that a test reads. */
const size_t *ldx_test_columns(const ldx_expr *test, size_t *count);
/* Sets a byte for each of `count` rows, to 1 if it passes. `values` has an item for each column. */
void ldx_test_select(const ldx_expr *test, const ldx_test_values *values, size_t count,
                     uint8_t *selected);

/* The columns that a filter may name, which outlive it, and the arena that holds it. */
typedef struct ldx_expr_scope {
    const ldx_field *columns;
    size_t column_count;
    ldx_arena *arena;
    const ldx_column_path *paths; /* NULL unless `columns` goes on with the fields of structs */
} ldx_expr_scope;

/* SQL text, as docs/where.md describes it. An error quotes the text and points at the place. */
LDX_MUST_USE ldx_status ldx_expr_parse(ldx_context *ctx, const ldx_expr_scope *scope,
                                       const char *text, ldx_expr **expr);
/* Appends the filter as SQL text, with long lists cut short. Check ldx_buffer_status afterwards. */
void ldx_expr_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_expr *expr);

/* By its exact name, else the only one that differs in case. An unknown name is an error that
 * suggests the nearest. */
LDX_MUST_USE ldx_status ldx_expr_find_column(ldx_context *ctx, const ldx_expr_scope *scope,
                                             const char *name, size_t *column);

/* Constructors. They copy what they keep of a literal, and take over the nodes they are given. */

/* The comparison with its two sides swapped. */
ldx_comparison ldx_comparison_mirror(ldx_comparison comparison);
/* `order` is below, at or above 0. */
bool ldx_comparison_holds(ldx_comparison comparison, int order);

/* TRUE, FALSE or NULL. */
LDX_MUST_USE ldx_status ldx_expr_constant(ldx_context *ctx, const ldx_expr_scope *scope,
                                          const ldx_literal *literal, ldx_expr **expr);
LDX_MUST_USE ldx_status ldx_expr_is_null(ldx_context *ctx, const ldx_expr_scope *scope,
                                         size_t column, ldx_expr **expr);
LDX_MUST_USE ldx_status ldx_expr_compare(ldx_context *ctx, const ldx_expr_scope *scope,
                                         size_t column, ldx_comparison comparison,
                                         const ldx_literal *literal, ldx_expr **expr);
/* Columns of one type, or of any two integer types. */
LDX_MUST_USE ldx_status ldx_expr_compare_columns(ldx_context *ctx, const ldx_expr_scope *scope,
                                                 size_t left, ldx_comparison comparison,
                                                 size_t right, ldx_expr **expr);
LDX_MUST_USE ldx_status ldx_expr_in(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                                    const ldx_literal *literals, size_t count, ldx_expr **expr);
/* `escape` is one character, or empty for none. */
LDX_MUST_USE ldx_status ldx_expr_like(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                                      const ldx_literal *pattern, ldx_bytes escape,
                                      ldx_expr **expr);
/* The same for text that must occur as it is, at the start, at the end, or with neither anywhere.
 */
LDX_MUST_USE ldx_status ldx_expr_contains(ldx_context *ctx, const ldx_expr_scope *scope,
                                          size_t column, const ldx_literal *text, bool at_start,
                                          bool at_end, ldx_expr **expr);
/* Makes `*expr` the AND or the OR of itself and `other`. BETWEEN is an AND of two comparisons:
 * ranges on one column become one leaf. */
LDX_MUST_USE ldx_status ldx_expr_join(ldx_context *ctx, const ldx_expr_scope *scope,
                                      ldx_expr_kind kind, ldx_expr *other, ldx_expr **expr);
void ldx_expr_negate(ldx_expr *expr);

#endif
