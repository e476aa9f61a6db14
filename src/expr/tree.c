/* Joining and negating filters, simplifying them on the way. */
#include "expr/expr.h"

static ldx_status new_node(ldx_context *ctx, const ldx_expr_scope *scope, ldx_expr_kind kind,
                           ldx_expr **expr) {
    *expr = ldx_arena_alloc(ctx, scope->arena, 1, sizeof **expr);
    if (!*expr)
        return LDX_NO_MEMORY;
    (*expr)->kind = kind;
    return LDX_OK;
}

ldx_status ldx_expr_constant(ldx_context *ctx, const ldx_expr_scope *scope,
                             const ldx_literal *literal, ldx_expr **expr) {
    if (literal->kind == LDX_LITERAL_NULL)
        return new_node(ctx, scope, LDX_EXPR_NULL, expr);
    if (literal->kind != LDX_LITERAL_BOOL)
        return ldx_fail(ctx, LDX_INVALID,
                        "a value alone is no condition; compare a column with it");
    return new_node(ctx, scope, literal->number ? LDX_EXPR_AND : LDX_EXPR_OR, expr);
}

static void negate_leaf(ldx_expr *leaf) {
    ldx_predicate *predicate = &leaf->predicate;
    if (predicate->test != LDX_TEST_RANGE || predicate->lower.present == predicate->upper.present) {
        leaf->negated = !leaf->negated;
        return;
    }
    ldx_bound lower = predicate->upper;
    predicate->upper = predicate->lower;
    predicate->lower = lower;
    predicate->lower.inclusive = !predicate->lower.inclusive;
    predicate->upper.inclusive = !predicate->upper.inclusive;
}

void ldx_expr_negate(ldx_expr *expr) {
    if (ldx_expr_is_test(expr))
        negate_leaf(expr);
    else if (expr->kind != LDX_EXPR_NULL)
        expr->kind = expr->kind == LDX_EXPR_AND ? LDX_EXPR_OR : LDX_EXPR_AND;
    for (ldx_expr *child = expr->children; child; child = child->next)
        ldx_expr_negate(child);
}

static bool is_range(const ldx_expr *expr) {
    return expr->kind == LDX_EXPR_LEAF && expr->predicate.test == LDX_TEST_RANGE && !expr->negated;
}

/* `inward` is 1 for a lower bound and -1 for an upper one. */
static void tighten(const ldx_type *type, ldx_bound *bound, ldx_bound other, int inward) {
    if (!other.present)
        return;
    int order = bound->present ? ldx_value_compare(type, other.value, bound->value) : inward;
    if (order == 0)
        bound->inclusive &= other.inclusive;
    else if ((order > 0) == (inward > 0))
        *bound = other;
}

/* Folds a range into one on the same column among the children of an AND, so that an index walks
 * only the keys between both bounds. */
static bool absorb_range(ldx_expr *parent, const ldx_expr *range) {
    for (ldx_expr *child = parent->children; child; child = child->next) {
        ldx_predicate *into = &child->predicate;
        if (is_range(child) && into->column == range->predicate.column) {
            tighten(&into->field->type, &into->lower, range->predicate.lower, 1);
            tighten(&into->field->type, &into->upper, range->predicate.upper, -1);
            return true;
        }
    }
    return false;
}

static void adopt(ldx_expr *parent, ldx_expr *child) {
    if (child->kind == parent->kind) {
        for (ldx_expr *next, *grandchild = child->children; grandchild; grandchild = next) {
            next = grandchild->next;
            adopt(parent, grandchild);
        }
        return;
    }
    if (parent->kind == LDX_EXPR_AND && is_range(child) && absorb_range(parent, child))
        return;
    child->next = NULL;
    *(parent->last_child ? &parent->last_child->next : &parent->children) = child;
    parent->last_child = child;
}

/* FALSE decides an AND, and TRUE an OR. */
static bool decides(const ldx_expr *expr, ldx_expr_kind kind) {
    return expr->kind == (kind == LDX_EXPR_AND ? LDX_EXPR_OR : LDX_EXPR_AND) && !expr->children;
}

ldx_status ldx_expr_join(ldx_context *ctx, const ldx_expr_scope *scope, ldx_expr_kind kind,
                         ldx_expr *other, ldx_expr **expr) {
    if (decides(other, kind))
        *expr = other;
    if (decides(*expr, kind))
        return LDX_OK;
    ldx_expr *parent = *expr;
    if (parent->kind != kind) {
        LDX_TRY(new_node(ctx, scope, kind, &parent));
        adopt(parent, *expr);
    }
    adopt(parent, other);
    *expr = parent->children && !parent->children->next ? parent->children : parent;
    return LDX_OK;
}
