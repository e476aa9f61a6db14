/* Building the leaves of a filter: binding a test's literals to its column's type. */
#include "expr/expr.h"

#include "base/text.h"
#include "expr/like.h"

#include <strings.h>

static const ldx_literal NULL_LITERAL = {.kind = LDX_LITERAL_NULL};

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

static ldx_status new_leaf(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                           ldx_test test, ldx_expr **expr) {
    const ldx_field *field = &scope->columns[column];
    char type[LDX_TYPE_TEXT_SIZE];
    *expr = ldx_arena_alloc(ctx, scope->arena, 1, sizeof **expr);
    if (!*expr)
        return LDX_NO_MEMORY;
    (*expr)->predicate = (ldx_predicate){.column = column, .field = field, .test = test};
    if (field->type.id == LDX_TYPE_UNSUPPORTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "column '%s' is of type %s, which cannot be read",
                        field->name, ldx_type_text(&field->type, type));
    if (test != LDX_TEST_IS_NULL && !ldx_type_is_ordered(&field->type))
        return ldx_fail(ctx, LDX_INVALID,
                        "column '%s' is of type %s, which allows only IS [NOT] NULL", field->name,
                        ldx_type_text(&field->type, type));
    return LDX_OK;
}

ldx_status ldx_expr_is_null(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                            ldx_expr **expr) {
    return new_leaf(ctx, scope, column, LDX_TEST_IS_NULL, expr);
}

static bool has_only_nulls(const ldx_expr_scope *scope, size_t column) {
    return scope->columns[column].type.id == LDX_TYPE_NULL;
}

/* A literal among the values of a type. */
typedef struct placed_literal {
    enum { BEFORE_ALL, AT_VALUE, JUST_AFTER_VALUE, AFTER_ALL } place;
    ldx_bytes value;
} placed_literal;

static ldx_status place_literal(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                                const ldx_literal *literal, placed_literal *placed) {
    uint8_t fixed[LDX_WIDEST_VALUE] = {0};
    *placed = (placed_literal){AT_VALUE, literal->bytes};
    if (ldx_type_has_offsets(type)) {
        LDX_TRY(ldx_literal_check(ctx, literal, type));
    } else {
        ldx_int128 rank;
        ldx_int128 least;
        ldx_int128 most;
        bool exact;
        LDX_TRY(ldx_literal_rank(ctx, literal, type, &rank, &exact));
        ldx_type_ranks(type, &least, &most);
        if (rank < least || rank > most)
            placed->place = rank < least ? BEFORE_ALL : AFTER_ALL;
        else if (!exact)
            placed->place = JUST_AFTER_VALUE;
        ldx_value_of_rank(type, rank, fixed);
        placed->value = (ldx_bytes){fixed, ldx_type_width(type)};
    }
    placed->value.data = ldx_arena_copy(ctx, arena, placed->value.data, placed->value.size);
    return placed->value.data ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status place_in_column(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                                  const ldx_literal *literal, placed_literal *placed) {
    const ldx_field *field = &scope->columns[column];
    return ldx_failed_in(ctx, place_literal(ctx, scope->arena, &field->type, literal, placed),
                         "column '%s'", field->name);
}

ldx_status ldx_expr_in(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                       const ldx_literal *literals, size_t count, ldx_expr **expr) {
    if (has_only_nulls(scope, column))
        return ldx_expr_constant(ctx, scope, &NULL_LITERAL, expr);
    LDX_TRY(new_leaf(ctx, scope, column, LDX_TEST_IN, expr));
    ldx_bytes *values = ldx_arena_alloc(ctx, scope->arena, count + 1, sizeof *values);
    if (!values)
        return LDX_NO_MEMORY;
    size_t kept = 0;
    bool lists_null = false;
    for (size_t at = 0; at < count; at++) {
        placed_literal placed;
        if (literals[at].kind == LDX_LITERAL_NULL) {
            lists_null = true;
            continue;
        }
        LDX_TRY(place_in_column(ctx, scope, column, &literals[at], &placed));
        if (placed.place == AT_VALUE)
            values[kept++] = placed.value;
    }
    LDX_TRY(ldx_predicate_set_values(ctx, scope->arena, &(*expr)->predicate, values, kept));
    if (!lists_null)
        return LDX_OK;
    ldx_expr *unknown;
    LDX_TRY(ldx_expr_constant(ctx, scope, &NULL_LITERAL, &unknown));
    return ldx_expr_join(ctx, scope, LDX_EXPR_OR, unknown, expr);
}

/* `column < literal`, or `<=`. */
static ldx_status new_upper_range(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                                  const ldx_literal *literal, bool inclusive, ldx_expr **expr) {
    placed_literal placed;
    LDX_TRY(new_leaf(ctx, scope, column, LDX_TEST_RANGE, expr));
    LDX_TRY(place_in_column(ctx, scope, column, literal, &placed));
    ldx_predicate *predicate = &(*expr)->predicate;
    if (placed.place == BEFORE_ALL || placed.place == AFTER_ALL) {
        (*expr)->negated = placed.place == AFTER_ALL;
        return ldx_predicate_set_values(ctx, scope->arena, predicate, NULL, 0);
    }
    predicate->upper = (ldx_bound){true, inclusive || placed.place != AT_VALUE, placed.value};
    return LDX_OK;
}

ldx_status ldx_expr_compare(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                            ldx_comparison comparison, const ldx_literal *literal,
                            ldx_expr **expr) {
    if (literal->kind == LDX_LITERAL_NULL || has_only_nulls(scope, column))
        return ldx_expr_constant(ctx, scope, &NULL_LITERAL, expr);
    if (comparison == LDX_EQUAL || comparison == LDX_NOT_EQUAL)
        LDX_TRY(ldx_expr_in(ctx, scope, column, literal, 1, expr));
    else
        LDX_TRY(new_upper_range(ctx, scope, column, literal,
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

static ldx_status new_like(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                           const ldx_literal *given, ldx_bytes pattern, ldx_expr **expr) {
    const ldx_field *field = &scope->columns[column];
    char type[LDX_TYPE_TEXT_SIZE];
    if (given->kind == LDX_LITERAL_NULL || has_only_nulls(scope, column))
        return ldx_expr_constant(ctx, scope, &NULL_LITERAL, expr);
    if (field->type.id != LDX_TYPE_STRING)
        return ldx_fail(ctx, LDX_INVALID, "LIKE needs a string column, but '%s' is of type %s",
                        field->name, ldx_type_text(&field->type, type));
    if (given->kind != LDX_LITERAL_STRING)
        return ldx_fail(ctx, LDX_INVALID, "LIKE needs a pattern in single quotes");

    uint8_t *prefix = ldx_arena_alloc(ctx, scope->arena, pattern.size + 1, 1);
    pattern.data = ldx_arena_copy(ctx, scope->arena, pattern.data, pattern.size);
    if (!prefix || !pattern.data)
        return LDX_NO_MEMORY;
    ldx_literal start = {.kind = LDX_LITERAL_STRING, .bytes.data = prefix};
    if (ldx_like_prefix(pattern, prefix, &start.bytes.size))
        return ldx_expr_in(ctx, scope, column, &start, 1, expr);
    LDX_TRY(new_leaf(ctx, scope, column, LDX_TEST_LIKE, expr));
    (*expr)->predicate.pattern = pattern;
    return bound_by_prefix(ctx, scope->arena, start.bytes, &(*expr)->predicate);
}

ldx_status ldx_expr_like(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                         const ldx_literal *pattern, ldx_bytes escape, ldx_expr **expr) {
    ldx_buffer normal = {0};
    ldx_status status = ldx_like_put_pattern(ctx, &normal, pattern->bytes, escape);
    if (status == LDX_OK)
        status = new_like(ctx, scope, column, pattern, ldx_buffer_bytes(&normal), expr);
    ldx_buffer_release(&normal);
    return status;
}

ldx_status ldx_expr_contains(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                             const ldx_literal *text, bool at_start, bool at_end, ldx_expr **expr) {
    ldx_buffer pattern = {0};
    ldx_buffer_put(ctx, &pattern, "%", !at_start);
    ldx_like_put_plain(ctx, &pattern, text->bytes);
    ldx_buffer_put(ctx, &pattern, "%", !at_end);
    ldx_status status = ldx_buffer_status(ctx, &pattern);
    if (status == LDX_OK)
        status = new_like(ctx, scope, column, text, ldx_buffer_bytes(&pattern), expr);
    ldx_buffer_release(&pattern);
    return status;
}
