/* Building the leaves of a filter: binding a test's literals to its subject's type. */
#include "expr/term.h"

#include "base/text.h"
#include "expr/like.h"

#include <stdlib.h>
#include <strings.h>

ldx_status ldx_expr_find_column(ldx_context *ctx, const ldx_expr_scope *scope, const char *name,
                                size_t *column) {
    ldx_suggestion suggestion = {.wanted = name};
    size_t near_matches = 0;
    for (size_t at = 0; at < scope->column_count; at++) {
        const char *candidate = scope->columns[at].name;
        if (strcasecmp(candidate, name) == 0) {
            *column = at;
            near_matches++;
        }
        if (strcmp(candidate, name) == 0)
            return LDX_OK;
    }
    if (near_matches == 1)
        return LDX_OK;
    for (size_t at = 0; at < scope->column_count; at++)
        ldx_suggestion_offer(&suggestion, scope->columns[at].name);
    return ldx_fail(ctx, LDX_INVALID, "there is no column '%.80s'%s", name, suggestion.hint);
}

ldx_comparison ldx_comparison_mirror(ldx_comparison comparison) {
    static const ldx_comparison mirrored[] = {LDX_EQUAL,         LDX_NOT_EQUAL, LDX_GREATER,
                                              LDX_GREATER_EQUAL, LDX_LESS,      LDX_LESS_EQUAL};
    return mirrored[comparison];
}

const char *ldx_anchor_function(ldx_anchor anchor) {
    return anchor == LDX_AT_START ? "starts_with" : anchor == LDX_AT_END ? "ends_with" : "contains";
}

/* What a predicate is about: a column, or a field that stands for a computed value or for elements.
 */
static ldx_status describe_subject(ldx_context *ctx, ldx_arena *arena, const ldx_term *subject,
                                   ldx_quantifier of, const ldx_field **field) {
    *field = subject->field;
    if (subject->field && of == LDX_OF_VALUE)
        return LDX_OK;
    ldx_field made = {.name = subject->field ? subject->field->name : NULL,
                      .id = -1,
                      .nullable = true,
                      .type =
                          of == LDX_OF_VALUE ? subject->type : *ldx_type_elements(&subject->type)};
    if (!made.name) {
        ldx_buffer text = {0};
        ldx_term_put_text(ctx, &text, subject);
        if (ldx_buffer_status(ctx, &text) == LDX_OK)
            made.name = ldx_arena_copy(ctx, arena, text.data, text.size);
        ldx_buffer_release(&text);
    }
    *field = made.name ? ldx_arena_copy(ctx, arena, &made, sizeof made) : NULL;
    return *field ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status new_leaf(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *subject,
                           ldx_quantifier of, ldx_test test, ldx_expr **expr) {
    const ldx_field *field;
    char type[LDX_TYPE_TEXT_SIZE];
    LDX_TRY(ldx_term_check_size(ctx, subject));
    LDX_TRY(describe_subject(ctx, scope->arena, subject, of, &field));
    if (of != LDX_OF_VALUE && !ldx_type_is_ordered(&field->type) && field->type.id != LDX_TYPE_NULL)
        return ldx_fail(ctx, LDX_INVALID,
                        "'%.200s' is of type %s, whose elements cannot be compared", field->name,
                        ldx_type_text(&subject->type, type));
    if (of == LDX_OF_VALUE && test != LDX_TEST_IS_NULL && !ldx_type_is_ordered(&field->type))
        return ldx_fail(
            ctx, LDX_INVALID,
            "column '%.200s' is of type %s, which as a whole allows only IS [NOT] NULL%s",
            field->name, ldx_type_text(&field->type, type),
            field->type.id == LDX_TYPE_LIST ? "; array_has tests its elements" : "");
    *expr = ldx_arena_alloc(ctx, scope->arena, 1, sizeof **expr);
    if (!*expr)
        return LDX_NO_MEMORY;
    **expr = (ldx_expr){
        .kind = subject->op == LDX_TERM_COLUMN ? LDX_EXPR_LEAF : LDX_EXPR_COMPUTED,
        .subject = subject,
        .predicate = {.column = subject->column, .field = field, .of = of, .test = test}};
    return ldx_test_list_columns(ctx, scope->arena, *expr);
}

ldx_status ldx_expr_is_null(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *subject,
                            ldx_quantifier of, ldx_expr **expr) {
    return new_leaf(ctx, scope, subject, of, LDX_TEST_IS_NULL, expr);
}

static ldx_status place_in(ldx_context *ctx, ldx_arena *arena, const ldx_expr *test,
                           const ldx_literal *literal, ldx_placed_literal *placed) {
    const ldx_field *field = test->predicate.field;
    return ldx_failed_in(ctx, ldx_literal_place(ctx, arena, &field->type, literal, placed),
                         test->kind == LDX_EXPR_LEAF ? "column '%s'" : "%.200s", field->name);
}

static int compare_ids(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* An array of ids against a 64-bit integer needs no conversion, and sorts faster as it is. */
static ldx_status place_ids(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                            const ldx_literal_list *list, ldx_bytes *values, size_t *kept) {
    uint64_t *ids = ldx_arena_copy(ctx, arena, list->ids, list->count * sizeof *ids);
    if (!ids)
        return LDX_NO_MEMORY;
    qsort(ids, list->count, sizeof *ids, compare_ids);
    for (size_t at = 0; at < list->count && (type->id == LDX_TYPE_UINT64 || ids[at] <= INT64_MAX);
         at++)
        values[(*kept)++] = (ldx_bytes){.data = (const uint8_t *)&ids[at], .size = sizeof *ids};
    return LDX_OK;
}

ldx_status ldx_expr_in(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *subject,
                       ldx_quantifier of, const ldx_literal_list *list, ldx_expr **expr) {
    LDX_TRY(new_leaf(ctx, scope, subject, of, LDX_TEST_IN, expr));
    ldx_predicate *predicate = &(*expr)->predicate;
    const ldx_type *type = &predicate->field->type;
    ldx_bytes *values = ldx_arena_alloc(ctx, scope->arena, list->count + 1, sizeof *values);
    if (!values)
        return LDX_NO_MEMORY;
    size_t kept = 0;
    bool are_ids = list->ids && (type->id == LDX_TYPE_UINT64 || type->id == LDX_TYPE_INT64);
    if (are_ids)
        LDX_TRY(place_ids(ctx, scope->arena, type, list, values, &kept));
    for (size_t at = 0; !are_ids && type->id != LDX_TYPE_NULL && at < list->count; at++) {
        ldx_literal literal = ldx_literal_list_at(list, at);
        ldx_placed_literal placed;
        if (literal.kind == LDX_LITERAL_NULL)
            continue;
        LDX_TRY(place_in(ctx, scope->arena, *expr, &literal, &placed));
        if (placed.place == LDX_AT_VALUE)
            values[kept++] = placed.value;
    }
    return ldx_predicate_set_values(ctx, scope->arena, predicate, values, kept);
}

static ldx_status new_equality(ldx_context *ctx, const ldx_expr_scope *scope,
                               const ldx_term *subject, const ldx_literal *literal,
                               ldx_expr **expr) {
    return ldx_expr_in(ctx, scope, subject, LDX_OF_VALUE,
                       &(ldx_literal_list){.items = literal, .count = 1}, expr);
}

/* `subject < literal`, or `<=`. */
static ldx_status new_upper_range(ldx_context *ctx, const ldx_expr_scope *scope,
                                  const ldx_term *subject, const ldx_literal *literal,
                                  bool inclusive, ldx_expr **expr) {
    ldx_placed_literal placed;
    LDX_TRY(new_leaf(ctx, scope, subject, LDX_OF_VALUE, LDX_TEST_RANGE, expr));
    LDX_TRY(place_in(ctx, scope->arena, *expr, literal, &placed));
    ldx_predicate *predicate = &(*expr)->predicate;
    if (placed.place == LDX_BEFORE_ALL || placed.place == LDX_AFTER_ALL) {
        (*expr)->negated = placed.place == LDX_AFTER_ALL;
        return ldx_predicate_set_values(ctx, scope->arena, predicate, NULL, 0);
    }
    predicate->upper = (ldx_bound){true, inclusive || placed.place != LDX_AT_VALUE, placed.value};
    return LDX_OK;
}

ldx_status ldx_expr_compare(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *subject,
                            ldx_comparison comparison, const ldx_literal *literal,
                            ldx_expr **expr) {
    if (comparison == LDX_EQUAL || comparison == LDX_NOT_EQUAL)
        LDX_TRY(new_equality(ctx, scope, subject, literal, expr));
    else
        LDX_TRY(new_upper_range(ctx, scope, subject, literal,
                                comparison == LDX_LESS_EQUAL || comparison == LDX_GREATER, expr));
    if (comparison == LDX_NOT_EQUAL || comparison == LDX_GREATER || comparison == LDX_GREATER_EQUAL)
        ldx_expr_negate(*expr);
    return LDX_OK;
}

/* Strings that start with `prefix` come before it with its last byte raised. */
static ldx_status bound_by_prefix(ldx_context *ctx, ldx_arena *arena, ldx_bytes prefix,
                                  ldx_predicate *predicate) {
    uint8_t *after = ldx_arena_copy(ctx, arena, prefix.data, prefix.size);
    if (!after)
        return LDX_NO_MEMORY;
    size_t size = prefix.size;
    while (size > 0 && ++after[size - 1] == 0)
        size--;
    predicate->lower = (ldx_bound){prefix.size > 0, true, prefix};
    predicate->upper = (ldx_bound){size > 0, false, {after, size}};
    return LDX_OK;
}

ldx_status ldx_expr_like(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *subject,
                         ldx_bytes pattern, ldx_expr **expr) {
    uint8_t *prefix = ldx_arena_alloc(ctx, scope->arena, pattern.size + 1, 1);
    pattern.data = ldx_arena_copy(ctx, scope->arena, pattern.data, pattern.size);
    if (!prefix || !pattern.data)
        return LDX_NO_MEMORY;
    ldx_literal start = {.kind = LDX_LITERAL_STRING, .bytes.data = prefix};
    if (ldx_like_prefix(pattern, prefix, &start.bytes.size))
        return new_equality(ctx, scope, subject, &start, expr);
    LDX_TRY(new_leaf(ctx, scope, subject, LDX_OF_VALUE, LDX_TEST_LIKE, expr));
    ldx_predicate *predicate = &(*expr)->predicate;
    predicate->pattern = pattern;
    LDX_TRY(ldx_like_compile(ctx, scope->arena, pattern, &predicate->like));
    return bound_by_prefix(ctx, scope->arena, start.bytes, predicate);
}
