/* Conditions on terms. A test against constants becomes a predicate on the other side, which an
 * index can answer if that is a column. Any other test is computed for each row. */
#include "expr/like.h"
#include "expr/term.h"
#include "expr/unicode.h"

/* Each value that a list must have is a test of its own. */
enum { MOST_REQUIRED_VALUES = 1024 };

static ldx_status unknown(ldx_context *ctx, const ldx_expr_scope *scope, ldx_expr **expr) {
    return ldx_expr_constant(ctx, scope, &(ldx_literal){.kind = LDX_LITERAL_NULL}, expr);
}

static ldx_status known(ldx_context *ctx, const ldx_expr_scope *scope, bool truth,
                        ldx_expr **expr) {
    return ldx_expr_constant(ctx, scope, &(ldx_literal){.kind = LDX_LITERAL_BOOL, .number = truth},
                             expr);
}

/* Replaces a test that reads no column by its result. */
static ldx_status settle_constant(ldx_context *ctx, const ldx_expr_scope *scope, ldx_expr **expr) {
    const ldx_term *term;
    LDX_TRY(ldx_term_of_condition(ctx, scope, *expr, &term));
    return ldx_term_to_condition(ctx, scope, term, expr);
}

static ldx_status computed(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term step,
                           ldx_expr **expr) {
    const ldx_term *term;
    step.type.id = LDX_TYPE_BOOL;
    LDX_TRY(ldx_term_add(ctx, scope, step, &term));
    return ldx_term_to_condition(ctx, scope, term, expr);
}

/* ---- Comparisons ---- */

ldx_status ldx_test_compare(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *left,
                            ldx_comparison comparison, const ldx_term *right, ldx_expr **expr) {
    if (ldx_term_is_null(left) || ldx_term_is_null(right))
        return unknown(ctx, scope, expr);
    if (left->op == LDX_TERM_LITERAL &&
        (right->op != LDX_TERM_LITERAL || (ldx_term_is_text(left) && !ldx_term_is_text(right))))
        return ldx_test_compare(ctx, scope, right, ldx_comparison_mirror(comparison), left, expr);
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, &left));
    if (right->op == LDX_TERM_LITERAL) {
        LDX_TRY(ldx_expr_compare(ctx, scope, left, comparison, &right->literal, expr));
        return left->reads_columns ? LDX_OK : settle_constant(ctx, scope, expr);
    }
    const ldx_term *truth;
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, &right));
    LDX_TRY(ldx_term_compare(ctx, scope, left, comparison, right, &truth));
    return ldx_term_to_condition(ctx, scope, truth, expr);
}

ldx_status ldx_test_is_null(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *value,
                            ldx_expr **expr) {
    return value->reads_columns ? ldx_expr_is_null(ctx, scope, value, LDX_OF_VALUE, expr)
                                : known(ctx, scope, ldx_term_is_null(value), expr);
}

static ldx_status and_null_test(ldx_context *ctx, const ldx_expr_scope *scope,
                                const ldx_term *value, bool is_null, ldx_expr **expr) {
    ldx_expr *test;
    LDX_TRY(ldx_test_is_null(ctx, scope, value, &test));
    if (!is_null)
        ldx_expr_negate(test);
    return ldx_expr_join(ctx, scope, LDX_EXPR_AND, test, expr);
}

ldx_status ldx_test_same(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *left,
                         const ldx_term *right, ldx_expr **expr) {
    ldx_expr *both_null;
    LDX_TRY(ldx_test_compare(ctx, scope, left, LDX_EQUAL, right, expr));
    LDX_TRY(and_null_test(ctx, scope, left, false, expr));
    LDX_TRY(and_null_test(ctx, scope, right, false, expr));
    LDX_TRY(ldx_test_is_null(ctx, scope, left, &both_null));
    LDX_TRY(and_null_test(ctx, scope, right, true, &both_null));
    return ldx_expr_join(ctx, scope, LDX_EXPR_OR, both_null, expr);
}

ldx_status ldx_test_between(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *value,
                            const ldx_term *lower, const ldx_term *upper, ldx_expr **expr) {
    ldx_expr *below;
    LDX_TRY(ldx_test_compare(ctx, scope, value, LDX_GREATER_EQUAL, lower, expr));
    LDX_TRY(ldx_test_compare(ctx, scope, value, LDX_LESS_EQUAL, upper, &below));
    return ldx_expr_join(ctx, scope, LDX_EXPR_AND, below, expr);
}

/* ---- Lists ---- */

static bool holds_null(const ldx_literal_list *list) {
    for (size_t at = 0; list->items && at < list->count; at++)
        if (list->items[at].kind == LDX_LITERAL_NULL)
            return true;
    return false;
}

static ldx_status check_list(ldx_context *ctx, const ldx_term *list, bool may_be_map) {
    char type[LDX_TYPE_TEXT_SIZE];
    if (list->list || list->type.id == LDX_TYPE_LIST ||
        (may_be_map && list->type.id == LDX_TYPE_MAP))
        return LDX_OK;
    if (list->op == LDX_TERM_LITERAL)
        return ldx_fail(ctx, LDX_INVALID,
                        "a list is needed here, such as ['a', 'b'], or as a parameter's text "
                        "[\"a\", \"b\"]");
    return ldx_fail(ctx, LDX_INVALID, "a list is needed here, not a value of type %s",
                    ldx_type_text(&list->type, type));
}

/* The list's nulls count for nothing. */
static ldx_status is_listed(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *value,
                            const ldx_literal_list *list, ldx_expr **expr) {
    if (ldx_term_is_null(value))
        return unknown(ctx, scope, expr);
    if (value->reads_columns || value->op == LDX_TERM_LIST) {
        LDX_TRY(ldx_term_give_type(ctx, scope, NULL, &value));
        return ldx_expr_in(ctx, scope, value, LDX_OF_VALUE, list, expr);
    }
    /* Text takes the type of the list's first value. */
    ldx_literal first = list->count > 0 ? ldx_literal_list_at(list, 0) : value->literal;
    const ldx_term *model = value;
    if (first.kind != LDX_LITERAL_NULL)
        LDX_TRY(ldx_term_of_literal(ctx, scope, first, &model));
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, &model));
    LDX_TRY(ldx_term_give_type(ctx, scope, &model->type, &value));
    LDX_TRY(ldx_expr_in(ctx, scope, value, LDX_OF_VALUE, list, expr));
    return settle_constant(ctx, scope, expr);
}

static ldx_status has_each(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *list,
                           const ldx_literal_list *wanted, ldx_expr **expr) {
    if (wanted->count > MOST_REQUIRED_VALUES)
        return ldx_fail(ctx, LDX_INVALID, "a list can be asked to have all of at most %d values",
                        MOST_REQUIRED_VALUES);
    *expr = NULL;
    for (size_t at = 0; at < wanted->count; at++) {
        const ldx_term *value;
        ldx_expr *one;
        LDX_TRY(ldx_term_of_literal(ctx, scope, ldx_literal_list_at(wanted, at), &value));
        if (ldx_term_is_null(value))
            continue;
        LDX_TRY(ldx_test_has(ctx, scope, LDX_TERM_HAS, list, value, &one));
        if (*expr)
            LDX_TRY(ldx_expr_join(ctx, scope, LDX_EXPR_AND, one, expr));
        else
            *expr = one;
    }
    if (*expr || list->list)
        return *expr ? LDX_OK : known(ctx, scope, true, expr);
    /* TRUE, but NULL for a null list. */
    LDX_TRY(ldx_expr_in(ctx, scope, list, LDX_OF_ANY_ELEMENT, &(ldx_literal_list){0}, expr));
    ldx_expr_negate(*expr);
    return LDX_OK;
}

/* Of two constant lists. */
static ldx_status lists_overlap(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *list,
                                const ldx_literal_list *wanted, ldx_expr **expr) {
    if (wanted->count > MOST_REQUIRED_VALUES)
        return ldx_fail(ctx, LDX_INVALID,
                        "of two constant lists, the second may have at most %d values",
                        MOST_REQUIRED_VALUES);
    LDX_TRY(known(ctx, scope, false, expr));
    for (size_t at = 0; at < wanted->count; at++) {
        const ldx_term *value;
        ldx_expr *one;
        LDX_TRY(ldx_term_of_literal(ctx, scope, ldx_literal_list_at(wanted, at), &value));
        if (ldx_term_is_null(value))
            continue;
        LDX_TRY(is_listed(ctx, scope, value, list->list, &one));
        LDX_TRY(ldx_expr_join(ctx, scope, LDX_EXPR_OR, one, expr));
    }
    return LDX_OK;
}

static ldx_status has_computed(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term_op op,
                               const ldx_term *list, const ldx_term *wanted, ldx_expr **expr) {
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, &wanted));
    const ldx_type *own = ldx_type_elements(&list->type);
    const ldx_type *other = op == LDX_TERM_HAS ? &wanted->type : ldx_type_elements(&wanted->type);
    char types[2][LDX_TYPE_TEXT_SIZE];
    if (!ldx_types_match(own, other))
        return ldx_fail(ctx, LDX_INVALID, "values of type %s cannot be sought in a list of %s",
                        ldx_type_text(other, types[0]), ldx_type_text(own, types[1]));
    return computed(ctx, scope, (ldx_term){.op = op, .arguments = {list, wanted}}, expr);
}

/* NULL, but FALSE where `test` is. With NULL first, the test is only read for a negation. */
static ldx_status unknown_if(ldx_context *ctx, const ldx_expr_scope *scope, ldx_expr *test,
                             ldx_expr **expr) {
    LDX_TRY(unknown(ctx, scope, expr));
    return ldx_expr_join(ctx, scope, LDX_EXPR_AND, test, expr);
}

/* An empty list has no value, not even one that is NULL. */
static ldx_status has_value(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *list,
                            const ldx_term *value, ldx_expr **expr) {
    static const ldx_literal zero = {.kind = LDX_LITERAL_DECIMAL};
    if (list->list)
        return list->list->count == 0 ? known(ctx, scope, false, expr)
                                      : is_listed(ctx, scope, value, list->list, expr);
    if (value->op != LDX_TERM_LITERAL)
        return has_computed(ctx, scope, LDX_TERM_HAS, list, value, expr);
    if (!ldx_term_is_null(value))
        return ldx_expr_in(ctx, scope, list, LDX_OF_ANY_ELEMENT,
                           &(ldx_literal_list){.items = &value->literal, .count = 1}, expr);
    const ldx_term *length;
    ldx_expr *is_filled;
    LDX_TRY(ldx_term_call(ctx, scope, "length", &list, 1, &length));
    LDX_TRY(ldx_expr_compare(ctx, scope, length, LDX_GREATER, &zero, &is_filled));
    return unknown_if(ctx, scope, is_filled, expr);
}

ldx_status ldx_test_has(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term_op op,
                        const ldx_term *list, const ldx_term *wanted, ldx_expr **expr) {
    if (ldx_term_is_null(list))
        return unknown(ctx, scope, expr);
    LDX_TRY(check_list(ctx, list, op == LDX_TERM_HAS));
    if (op == LDX_TERM_HAS)
        return has_value(ctx, scope, list, wanted, expr);
    if (ldx_term_is_null(wanted))
        return unknown(ctx, scope, expr);
    LDX_TRY(check_list(ctx, wanted, false));
    if (wanted->list && op == LDX_TERM_HAS_ALL)
        return has_each(ctx, scope, list, wanted->list, expr);
    if (wanted->list)
        return list->list ? lists_overlap(ctx, scope, list, wanted->list, expr)
                          : ldx_expr_in(ctx, scope, list, LDX_OF_ANY_ELEMENT, wanted->list, expr);
    if (list->list)
        return ldx_expr_in(ctx, scope, wanted,
                           op == LDX_TERM_HAS_ALL ? LDX_OF_EVERY_ELEMENT : LDX_OF_ANY_ELEMENT,
                           list->list, expr);
    return has_computed(ctx, scope, op, list, wanted, expr);
}

ldx_status ldx_test_in(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *value,
                       const ldx_term *list, ldx_expr **expr) {
    if (ldx_term_is_null(list))
        return unknown(ctx, scope, expr);
    LDX_TRY(check_list(ctx, list, false));
    ldx_expr *has_null, *doubt;
    if (list->list) {
        LDX_TRY(is_listed(ctx, scope, value, list->list, expr));
        LDX_TRY(known(ctx, scope, holds_null(list->list), &has_null));
    } else {
        LDX_TRY(has_value(ctx, scope, list, value, expr));
        LDX_TRY(ldx_expr_is_null(ctx, scope, list, LDX_OF_ANY_ELEMENT, &has_null));
    }
    LDX_TRY(unknown_if(ctx, scope, has_null, &doubt));
    return ldx_expr_join(ctx, scope, LDX_EXPR_OR, doubt, expr);
}

/* ---- Text ---- */

static ldx_status check_text(ldx_context *ctx, const ldx_expr_scope *scope, const char *what,
                             const ldx_term **text) {
    char type[LDX_TYPE_TEXT_SIZE];
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, text));
    if ((*text)->type.id == LDX_TYPE_STRING)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "%s needs a string column or text, but '%s' is of type %s",
                    what, (*text)->field ? (*text)->field->name : "this value",
                    ldx_type_text(&(*text)->type, type));
}

ldx_status ldx_test_like(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *text,
                         const ldx_term *pattern, ldx_bytes escape, bool ignores_case,
                         ldx_expr **expr) {
    if (ldx_term_is_null(text) || ldx_term_is_null(pattern))
        return unknown(ctx, scope, expr);
    if (ignores_case)
        LDX_TRY(ldx_term_change_case(ctx, scope, LDX_TERM_LOWER, text, &text));
    LDX_TRY(check_text(ctx, scope, "LIKE", &text));
    if (!ldx_term_is_text(pattern))
        return ldx_fail(ctx, LDX_INVALID, "LIKE needs a pattern in single quotes, or a parameter");
    ldx_buffer normal = {0}, lowered = {0};
    ldx_status status = ldx_like_put_pattern(ctx, &normal, pattern->literal.bytes, escape);
    if (status == LDX_OK && ignores_case)
        status = ldx_append_in_case(ctx, &lowered, ldx_buffer_bytes(&normal), false);
    if (status == LDX_OK)
        status = ldx_expr_like(ctx, scope, text,
                               ldx_buffer_bytes(ignores_case ? &lowered : &normal), expr);
    ldx_buffer_release(&normal);
    ldx_buffer_release(&lowered);
    return status == LDX_OK ? settle_constant(ctx, scope, expr) : status;
}

ldx_status ldx_test_contains(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *text,
                             const ldx_term *part, ldx_anchor anchor, ldx_expr **expr) {
    const char *name = ldx_anchor_function(anchor);
    if (ldx_term_is_null(text) || ldx_term_is_null(part))
        return unknown(ctx, scope, expr);
    LDX_TRY(check_text(ctx, scope, name, &text));
    if (!text->reads_columns || !ldx_term_is_text(part)) {
        LDX_TRY(check_text(ctx, scope, name, &part));
        ldx_term step = {.op = LDX_TERM_CONTAINS, .arguments = {text, part}, .variant = anchor};
        return computed(ctx, scope, step, expr);
    }
    ldx_buffer pattern = {0};
    ldx_buffer_put(ctx, &pattern, "%", anchor != LDX_AT_START);
    ldx_like_put_plain(ctx, &pattern, part->literal.bytes);
    ldx_buffer_put(ctx, &pattern, "%", anchor != LDX_AT_END);
    ldx_status status = ldx_buffer_status(ctx, &pattern);
    if (status == LDX_OK)
        status = ldx_expr_like(ctx, scope, text, ldx_buffer_bytes(&pattern), expr);
    ldx_buffer_release(&pattern);
    return status;
}
