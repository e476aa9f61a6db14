/* The two sorts of test as one: which columns a test reads, which rows pass it, and what names it.
 */
#include "expr/evaluate.h"

/* ---- Columns ---- */

static bool add_columns(ldx_expr *test, size_t *columns, const ldx_term *term);

static bool add_tested_columns(ldx_expr *test, size_t *columns, const ldx_expr *expr) {
    bool fits = !ldx_expr_is_test(expr) || add_columns(test, columns, expr->subject);
    for (const ldx_expr *child = expr->children; fits && child; child = child->next)
        fits = add_tested_columns(test, columns, child);
    return fits;
}

/* False if there are too many. */
static bool add_columns(ldx_expr *test, size_t *columns, const ldx_term *term) {
    if (!term)
        return true;
    if (term->op == LDX_TERM_CONDITION)
        return add_tested_columns(test, columns, term->condition);
    if (term->op != LDX_TERM_COLUMN)
        return add_columns(test, columns, term->arguments[0]) &&
               add_columns(test, columns, term->arguments[1]);
    for (size_t at = 0; at < test->column_count; at++)
        if (columns[at] == term->column)
            return true;
    if (test->column_count == LDX_MOST_TEST_COLUMNS)
        return false;
    columns[test->column_count++] = term->column;
    return true;
}

ldx_status ldx_test_list_columns(ldx_context *ctx, ldx_arena *arena, ldx_expr *test) {
    size_t columns[LDX_MOST_TEST_COLUMNS];
    if (!add_columns(test, columns, test->subject))
        return ldx_fail(ctx, LDX_INVALID, "one test may read at most %d columns",
                        LDX_MOST_TEST_COLUMNS);
    test->columns = ldx_arena_copy(ctx, arena, columns, test->column_count * sizeof *columns);
    return test->columns ? LDX_OK : LDX_NO_MEMORY;
}

const ldx_test_values *ldx_term_input_column(const ldx_term_input *input, size_t column) {
    size_t at = 0;
    while (input->test->columns[at] != column)
        at++;
    return &input->values[at];
}

ldx_status ldx_test_select(ldx_context *ctx, const ldx_expr *test, const ldx_test_values *values,
                           size_t count, uint8_t *selected) {
    ldx_term_input input = {.test = test, .values = values, .count = count};
    return ldx_expr_select(ctx, &input, test, false, selected);
}

bool ldx_comparison_holds(ldx_comparison comparison, int order) {
    enum { BELOW = 1, AT = 2, ABOVE = 4 };
    static const uint8_t orders[] = {[LDX_EQUAL] = AT,      [LDX_NOT_EQUAL] = BELOW | ABOVE,
                                     [LDX_LESS] = BELOW,    [LDX_LESS_EQUAL] = BELOW | AT,
                                     [LDX_GREATER] = ABOVE, [LDX_GREATER_EQUAL] = AT | ABOVE};
    return orders[comparison] >> ((order >= 0) + (order > 0)) & 1;
}

/* ---- Keys ---- */

static void put_bytes(ldx_context *ctx, ldx_buffer *key, ldx_bytes bytes) {
    ldx_buffer_put_varint(ctx, key, bytes.size);
    ldx_buffer_put(ctx, key, bytes.data, bytes.size);
}

static void put_bound(ldx_context *ctx, ldx_buffer *key, ldx_bound bound) {
    ldx_buffer_put_varint(ctx, key, bound.present + 2 * bound.inclusive);
    put_bytes(ctx, key, bound.value);
}

/* The operator decides which parts follow. */
static void put_term(ldx_context *ctx, ldx_buffer *key, const ldx_term *term, size_t most) {
    const ldx_type *type = &term->type;
    uint8_t facts[] = {term->op, type->id, type->unit, (uint8_t)type->scale};
    ldx_buffer_put(ctx, key, facts, sizeof facts);
    ldx_buffer_put_varint(ctx, key, (uint64_t)term->variant);
    if (term->constant)
        put_bytes(ctx, key, ldx_buffer_bytes(&term->constant->values));
    if (term->condition)
        ldx_expr_put_key(ctx, key, term->condition, most);
    for (size_t at = 0; at < LDX_COUNT_OF(term->arguments) && term->arguments[at]; at++)
        put_term(ctx, key, term->arguments[at], most);
}

void ldx_expr_put_key(ldx_context *ctx, ldx_buffer *key, const ldx_expr *expr, size_t most) {
    const ldx_predicate *predicate = &expr->predicate;
    uint8_t facts[] = {expr->kind, expr->negated, predicate->test, predicate->of};
    if (key->size > most)
        return;
    ldx_buffer_put(ctx, key, facts, sizeof facts);
    for (const ldx_expr *child = expr->children; child; child = child->next)
        ldx_expr_put_key(ctx, key, child, most);
    ldx_buffer_put(ctx, key, &(uint8_t){UINT8_MAX}, 1); /* which no kind is */
    if (!ldx_expr_is_test(expr))
        return;
    put_term(ctx, key, expr->subject, most);
    put_bound(ctx, key, predicate->lower);
    put_bound(ctx, key, predicate->upper);
    put_bytes(ctx, key, predicate->pattern);
    ldx_buffer_put_varint(ctx, key, predicate->value_count);
    for (size_t at = 0; at < predicate->value_count && key->size <= most; at++)
        put_bytes(ctx, key, predicate->values[at]);
}
