/* Computes terms, a step at a time for all the rows. Those on numbers are in evaluate_numbers.c. */
#include "expr/evaluate.h"

#include "base/memory.h"
#include "expr/unicode.h"

static ldx_range elements_of(const ldx_term_values *lists, size_t row) {
    const int64_t *offsets = ldx_array_offsets(lists->array) + ldx_term_row(lists, row);
    return (ldx_range){.first = (uint64_t)offsets[0], .count = (uint64_t)(offsets[1] - offsets[0])};
}

static ldx_bytes value_of(const ldx_term_values *values, size_t row) {
    return ldx_array_value(values->array, ldx_term_row(values, row));
}

/* The place of the first element that equals the value, or the end of the range. */
static size_t find_element(const ldx_array *elements, ldx_range among, const ldx_type *type,
                           ldx_bytes value) {
    bool is_text = ldx_type_has_offsets(type);
    ldx_int128 rank = is_text ? 0 : ldx_value_rank(type, value.data);
    size_t at = among.first;
    for (; at < ldx_range_end(among); at++) {
        if (ldx_array_is_null(elements, at))
            continue;
        ldx_bytes element = ldx_array_value(elements, at);
        if (is_text ? ldx_bytes_equal(element, value)
                    : ldx_value_rank(elements->type, element.data) == rank)
            break;
    }
    return at;
}

static size_t find_in_row(const ldx_term_values *lists, size_t row, const ldx_array *values,
                          size_t at) {
    return find_element(ldx_array_elements(lists->array), elements_of(lists, row), values->type,
                        ldx_array_value(values, at));
}

static bool has(ldx_term_op op, const ldx_term_values *lists, const ldx_term_values *wanted,
                size_t row) {
    size_t end = ldx_range_end(elements_of(lists, row));
    if (op == LDX_TERM_HAS)
        return find_in_row(lists, row, wanted->array, ldx_term_row(wanted, row)) < end;
    const ldx_array *values = wanted->array->children;
    ldx_range each = elements_of(wanted, row);
    bool decisive = op == LDX_TERM_HAS_ANY;
    for (size_t at = each.first; at < ldx_range_end(each); at++)
        if (!ldx_array_is_null(values, at) &&
            (find_in_row(lists, row, values, at) < end) == decisive)
            return decisive;
    return !decisive;
}

static bool contains(ldx_bytes text, ldx_bytes part, ldx_anchor anchor) {
    if (part.size == 0 || part.size > text.size)
        return part.size == 0;
    if (anchor == LDX_ANYWHERE)
        return memmem(text.data, text.size, part.data, part.size) != NULL;
    size_t start = anchor == LDX_AT_END ? text.size - part.size : 0;
    return memcmp(text.data + start, part.data, part.size) == 0;
}

static ldx_status append_truth(ldx_context *ctx, ldx_array *result, bool truth) {
    return ldx_array_append_value(ctx, result, (ldx_bytes){&(uint8_t){truth}, 1});
}

static ldx_status append_length(ldx_context *ctx, const ldx_term_values *values, size_t row,
                                ldx_array *result) {
    uint64_t length = values->array->children ? elements_of(values, row).count
                                              : ldx_count_characters(value_of(values, row));
    return ldx_array_append_value(ctx, result, (ldx_bytes){(uint8_t *)&length, sizeof length});
}

/* Appends `at` of `from`, or a null if it lies outside `among`. */
static ldx_status append_element(ldx_context *ctx, const ldx_array *from, ldx_range among,
                                 uint64_t at, ldx_array *result) {
    return at - among.first < among.count ? ldx_array_append_rows(ctx, result, from, at, 1)
                                          : ldx_array_append_nulls(ctx, result, 1);
}

static ldx_status append_row(ldx_context *ctx, const ldx_term *term,
                             const ldx_term_values *arguments, size_t row, ldx_array *result) {
    const ldx_term_values *a = &arguments[0], *b = &arguments[1];
    if (term->op == LDX_TERM_COALESCE) {
        const ldx_term_values *from = ldx_term_row_is_null(a, row) ? b : a;
        return ldx_array_append_rows(ctx, result, from->array, ldx_term_row(from, row), 1);
    }
    if (term->op == LDX_TERM_HAS && !ldx_term_row_is_null(a, row) && elements_of(a, row).count == 0)
        return append_truth(ctx, result, false); /* even of a value that is not known */
    if (ldx_term_row_is_null(a, row) || ldx_term_row_is_null(b, row))
        return ldx_array_append_nulls(ctx, result, 1);
    switch (term->op) {
    case LDX_TERM_FIELD:
        return ldx_array_append_rows(ctx, result, &a->array->children[term->variant],
                                     ldx_term_row(a, row), 1);
    case LDX_TERM_ELEMENT: {
        ldx_range all = elements_of(a, row);
        uint64_t origin = term->variant < 0 ? ldx_range_end(all) : all.first - 1;
        return append_element(ctx, a->array->children, all, origin + (uint64_t)term->variant,
                              result);
    }
    case LDX_TERM_ENTRY:
        return append_element(ctx, &a->array->children->children[1], elements_of(a, row),
                              find_in_row(a, row, b->array, ldx_term_row(b, row)), result);
    case LDX_TERM_LOWER:
    case LDX_TERM_UPPER:
        LDX_TRY(
            ldx_append_in_case(ctx, &result->values, value_of(a, row), term->op == LDX_TERM_UPPER));
        return ldx_array_append_value(ctx, result, ldx_bytes_of("")); /* which ends the value */
    case LDX_TERM_LENGTH:
        return append_length(ctx, a, row, result);
    case LDX_TERM_CONTAINS:
        return append_truth(
            ctx, result, contains(value_of(a, row), value_of(b, row), (ldx_anchor)term->variant));
    case LDX_TERM_COMPARE:
        return append_truth(
            ctx, result,
            ldx_comparison_holds((ldx_comparison)term->variant,
                                 ldx_bytes_compare(value_of(a, row), value_of(b, row))));
    default:
        return append_truth(ctx, result, has(term->op, a, b, row));
    }
}

/* A condition is NULL where it is neither TRUE nor FALSE. */
static ldx_status evaluate_condition(ldx_context *ctx, const ldx_term_input *input,
                                     const ldx_expr *condition, ldx_array *result) {
    LDX_TRY(ldx_buffer_resize(ctx, &result->values, input->count));
    LDX_TRY(ldx_buffer_resize(ctx, &result->nulls, input->count));
    uint8_t *truths = result->values.data, *nulls = result->nulls.data;
    LDX_TRY(ldx_expr_select(ctx, input, condition, false, truths));
    LDX_TRY(ldx_expr_select(ctx, input, condition, true, nulls));
    for (size_t row = 0; row < input->count; row++)
        nulls[row] = !(nulls[row] | truths[row]);
    result->length = input->count;
    return LDX_OK;
}

ldx_status ldx_term_evaluate(ldx_context *ctx, const ldx_term_input *input, const ldx_term *term,
                             ldx_term_values *result) {
    if (term->op == LDX_TERM_CONSTANT) {
        result->array = term->constant;
        return LDX_OK;
    }
    result->step = 1;
    if (term->op == LDX_TERM_COLUMN) {
        const ldx_test_values *values = ldx_term_input_column(input, term->column);
        result->array = values->array;
        result->first = values->first;
        return LDX_OK;
    }
    result->array = &result->own;
    LDX_TRY(ldx_array_init(ctx, &result->own, &term->type));
    if (term->op == LDX_TERM_CONDITION)
        return evaluate_condition(ctx, input, term->condition, &result->own);

    ldx_term_values arguments[2] = {0};
    ldx_status status = ldx_term_evaluate(ctx, input, term->arguments[0], &arguments[0]);
    if (status == LDX_OK && term->arguments[1])
        status = ldx_term_evaluate(ctx, input, term->arguments[1], &arguments[1]);
    if (status == LDX_OK && term->computed_as)
        status = ldx_evaluate_numbers(ctx, term, arguments, input->count, &result->own);
    for (size_t row = 0; status == LDX_OK && !term->computed_as && row < input->count; row++)
        status = append_row(ctx, term, arguments, row, &result->own);
    ldx_array_release(&arguments[0].own);
    ldx_array_release(&arguments[1].own);
    return status;
}

static ldx_status select_by_test(ldx_context *ctx, const ldx_term_input *input,
                                 const ldx_expr *test, bool negated, uint8_t *selected) {
    ldx_term_values values = {0};
    ldx_status status = ldx_term_evaluate(ctx, input, test->subject, &values);
    if (status == LDX_OK) /* a constant is only ever tested for one row */
        ldx_predicate_select(&test->predicate, test->negated != negated, values.array,
                             (ldx_range){.first = values.first, .count = input->count}, selected);
    ldx_array_release(&values.own);
    return status;
}

ldx_status ldx_expr_select(ldx_context *ctx, const ldx_term_input *input, const ldx_expr *expr,
                           bool negated, uint8_t *selected) {
    if (ldx_expr_is_test(expr))
        return select_by_test(ctx, input, expr, negated, selected);
    bool needs_all = expr->kind != LDX_EXPR_NULL && (expr->kind == LDX_EXPR_AND) != negated;
    memset(selected, needs_all, input->count);
    uint8_t *own = ldx_alloc(ctx, input->count, 1);
    ldx_status status = own ? LDX_OK : LDX_NO_MEMORY;
    for (const ldx_expr *child = expr->children; status == LDX_OK && child; child = child->next) {
        status = ldx_expr_select(ctx, input, child, negated, own);
        for (size_t row = 0; status == LDX_OK && row < input->count; row++)
            selected[row] = needs_all ? selected[row] & own[row] : selected[row] | own[row];
    }
    ldx_free(own);
    return status;
}
