/* The two sorts of test as one: which columns a test reads, and which rows pass it. */
#include "expr/expr.h"
#include "expr/value.h"

static bool is_integer(const ldx_type *type) {
    return type->id >= LDX_TYPE_INT8 && type->id <= LDX_TYPE_UINT64;
}

static bool can_compare(const ldx_type *a, const ldx_type *b) {
    return (is_integer(a) && is_integer(b)) ||
           (ldx_type_is_ordered(a) && a->id == b->id && ldx_type_width(a) == ldx_type_width(b) &&
            a->scale == b->scale && a->unit == b->unit && !a->zone == !b->zone);
}

ldx_status ldx_expr_compare_columns(ldx_context *ctx, const ldx_expr_scope *scope, size_t left,
                                    ldx_comparison comparison, size_t right, ldx_expr **expr) {
    const ldx_field *a = &scope->columns[left], *b = &scope->columns[right];
    char types[2][LDX_TYPE_TEXT_SIZE];
    if (!can_compare(&a->type, &b->type))
        return ldx_fail(ctx, LDX_INVALID,
                        "the columns '%s' (%s) and '%s' (%s) cannot be compared; text goes in "
                        "single quotes",
                        a->name, ldx_type_text(&a->type, types[0]), b->name,
                        ldx_type_text(&b->type, types[1]));
    *expr = ldx_arena_alloc(ctx, scope->arena, 1, sizeof **expr);
    if (!*expr)
        return LDX_NO_MEMORY;
    **expr = (ldx_expr){
        .kind = LDX_EXPR_COLUMNS,
        .between = {.columns = {left, right}, .fields = {a, b}, .comparison = comparison}};
    return LDX_OK;
}

const size_t *ldx_test_columns(const ldx_expr *test, size_t *count) {
    *count = test->kind == LDX_EXPR_LEAF ? 1 : LDX_COUNT_OF(test->between.columns);
    return test->kind == LDX_EXPR_LEAF ? &test->predicate.column : test->between.columns;
}

static int order_of(const ldx_test_values *values, size_t row) {
    const ldx_type *left = values[0].array->type, *right = values[1].array->type;
    ldx_bytes a = ldx_array_value(values[0].array, values[0].first + row);
    ldx_bytes b = ldx_array_value(values[1].array, values[1].first + row);
    if (left->id == right->id)
        return ldx_value_compare(left, a, b);
    ldx_int128 difference = ldx_value_rank(left, a.data) - ldx_value_rank(right, b.data);
    return (difference > 0) - (difference < 0);
}

void ldx_test_select(const ldx_expr *test, const ldx_test_values *values, size_t count,
                     uint8_t *selected) {
    if (test->kind == LDX_EXPR_LEAF) {
        ldx_predicate_select(&test->predicate, test->negated, values->array,
                             (ldx_range){values->first, count}, selected);
        return;
    }
    for (size_t row = 0; row < count; row++)
        selected[row] =
            !ldx_array_is_null(values[0].array, values[0].first + row) &&
            !ldx_array_is_null(values[1].array, values[1].first + row) &&
            ldx_comparison_holds(test->between.comparison, order_of(values, row)) != test->negated;
}

bool ldx_comparison_holds(ldx_comparison comparison, int order) {
    bool holds[] = {[LDX_EQUAL] = order == 0,    [LDX_NOT_EQUAL] = order != 0,
                    [LDX_LESS] = (order < 0),    [LDX_LESS_EQUAL] = order <= 0,
                    [LDX_GREATER] = (order > 0), [LDX_GREATER_EQUAL] = order >= 0};
    return holds[comparison];
}
