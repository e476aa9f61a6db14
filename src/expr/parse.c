/* Reading the conditions of a filter's text, by recursive descent. */
#include "expr/parser.h"

static const ldx_literal TRUE_LITERAL = {.kind = LDX_LITERAL_BOOL, .number = 1};

static bool accept_comparison(ldx_parser *parser, ldx_comparison *comparison) {
    static const struct {
        const char *symbol;
        ldx_comparison comparison;
    } symbols[] = {{"=", LDX_EQUAL},      {"==", LDX_EQUAL},        {"!=", LDX_NOT_EQUAL},
                   {"<>", LDX_NOT_EQUAL}, {"<", LDX_LESS},          {"<=", LDX_LESS_EQUAL},
                   {">", LDX_GREATER},    {">=", LDX_GREATER_EQUAL}};
    for (size_t at = 0; at < LDX_COUNT_OF(symbols); at++) {
        *comparison = symbols[at].comparison;
        if (ldx_parser_accept(parser, symbols[at].symbol))
            return true;
    }
    return false;
}

/* Programs write `1 = 1` to start a list of conditions. */
static ldx_status compare_numbers(ldx_context *ctx, const ldx_expr_scope *scope,
                                  const ldx_literal *left, ldx_comparison comparison,
                                  const ldx_literal *right, ldx_expr **expr) {
    if (left->kind == LDX_LITERAL_NULL || right->kind == LDX_LITERAL_NULL)
        return ldx_expr_constant(ctx, scope, &(ldx_literal){.kind = LDX_LITERAL_NULL}, expr);
    if (left->kind != LDX_LITERAL_DECIMAL || right->kind != LDX_LITERAL_DECIMAL ||
        left->scale != right->scale)
        return ldx_fail(ctx, LDX_INVALID,
                        "one side must be a column; single quotes are for text, and double quotes "
                        "for column names");
    bool holds = ldx_comparison_holds(comparison, (left->number > right->number) -
                                                      (left->number < right->number));
    return ldx_expr_constant(ctx, scope, &(ldx_literal){.kind = LDX_LITERAL_BOOL, .number = holds},
                             expr);
}

static ldx_status read_comparison(ldx_context *ctx, ldx_parser *parser, const ldx_operand *left,
                                  ldx_comparison comparison, ldx_expr **expr) {
    const ldx_expr_scope *scope = parser->scope;
    ldx_operand right;
    ldx_token token = parser->token;
    ldx_status status = ldx_parser_read_operand(ctx, parser, &right);
    bool is_name = token.kind == LDX_TOKEN_QUOTED_NAME ||
                   (token.kind == LDX_TOKEN_WORD && !ldx_token_is(parser->token, "("));
    if (status == LDX_INVALID && left->is_column && is_name &&
        parser->token.text == ldx_token_at(token.text + token.size).text)
        return ldx_fail(ctx, status, "expected a value; text goes in single quotes");
    LDX_TRY(status);
    if (left->is_column && right.is_column)
        return ldx_expr_compare_columns(ctx, scope, left->column, comparison, right.column, expr);
    if (left->is_column)
        return ldx_expr_compare(ctx, scope, left->column, comparison, &right.literal, expr);
    parser->blame = left->place;
    if (right.is_column)
        return ldx_expr_compare(ctx, scope, right.column, ldx_comparison_mirror(comparison),
                                &left->literal, expr);
    return compare_numbers(ctx, scope, &left->literal, comparison, &right.literal, expr);
}

static ldx_status read_between(ldx_context *ctx, ldx_parser *parser, const ldx_operand *left,
                               ldx_expr **expr) {
    ldx_expr *upper;
    LDX_TRY(read_comparison(ctx, parser, left, LDX_GREATER_EQUAL, expr));
    LDX_TRY(ldx_parser_require(ctx, parser, "AND"));
    LDX_TRY(read_comparison(ctx, parser, left, LDX_LESS_EQUAL, &upper));
    return ldx_expr_join(ctx, parser->scope, LDX_EXPR_AND, upper, expr);
}

/* Reads the list again, binding each value alone, so that the error points at the right one. */
static ldx_status blame_list_item(ldx_context *ctx, ldx_parser *parser, size_t column,
                                  ldx_token first) {
    parser->token = first;
    do {
        ldx_literal literal;
        ldx_expr *unused;
        LDX_TRY(ldx_parser_read_literal(ctx, parser, &literal));
        LDX_TRY(ldx_expr_in(ctx, parser->scope, column, &literal, 1, &unused));
    } while (ldx_parser_accept(parser, ","));
    return LDX_INVALID;
}

static ldx_status read_in(ldx_context *ctx, ldx_parser *parser, size_t column, ldx_expr **expr) {
    LDX_TRY(ldx_parser_require(ctx, parser, "("));
    ldx_token first = parser->token;
    parser->list.size = 0;
    for (bool more = true; !ldx_parser_accept(parser, ")"); more = ldx_parser_accept(parser, ",")) {
        ldx_literal literal;
        if (!more)
            return ldx_parser_expected(ctx, parser, "',' or ')'");
        LDX_TRY(ldx_parser_read_literal(ctx, parser, &literal));
        LDX_TRY(ldx_buffer_append(ctx, &parser->list, &literal, sizeof literal));
    }
    size_t count = LDX_BUFFER_COUNT(&parser->list, ldx_literal);
    ldx_status status = ldx_expr_in(ctx, parser->scope, column,
                                    LDX_BUFFER_ITEMS(&parser->list, ldx_literal), count, expr);
    return status == LDX_INVALID && count > 1 ? blame_list_item(ctx, parser, column, first)
                                              : status;
}

static ldx_status read_like(ldx_context *ctx, ldx_parser *parser, size_t column, ldx_expr **expr) {
    ldx_literal pattern;
    ldx_literal escape = {.kind = LDX_LITERAL_STRING};
    const char *place = parser->token.text;
    LDX_TRY(ldx_parser_read_literal(ctx, parser, &pattern));
    if (ldx_parser_accept(parser, "escape"))
        LDX_TRY(ldx_parser_read_literal(ctx, parser, &escape));
    if (escape.kind != LDX_LITERAL_STRING)
        return ldx_fail(ctx, LDX_INVALID, "ESCAPE takes a character in single quotes");
    parser->blame = place;
    return ldx_expr_like(ctx, parser->scope, column, &pattern, escape.bytes, expr);
}

/* What follows IS [NOT]. Unlike `= TRUE`, `IS TRUE` is never NULL. */
static ldx_status read_is(ldx_context *ctx, ldx_parser *parser, size_t column, ldx_expr **expr) {
    LDX_TRY(ldx_expr_is_null(ctx, parser->scope, column, expr));
    if (ldx_parser_accept(parser, "null"))
        return LDX_OK;
    if (!ldx_token_is(parser->token, "true") && !ldx_token_is(parser->token, "false"))
        return ldx_parser_expected(ctx, parser, "NULL, TRUE or FALSE");
    ldx_literal truth;
    ldx_expr *equal;
    LDX_TRY(ldx_parser_read_literal(ctx, parser, &truth));
    LDX_TRY(ldx_expr_compare(ctx, parser->scope, column, LDX_EQUAL, &truth, &equal));
    ldx_expr_negate(*expr);
    return ldx_expr_join(ctx, parser->scope, LDX_EXPR_AND, equal, expr);
}

static ldx_status read_column_test(ldx_context *ctx, ldx_parser *parser, const ldx_operand *left,
                                   ldx_expr **expr) {
    bool has_is = ldx_parser_accept(parser, "is");
    bool negated = ldx_parser_accept(parser, "not");
    if (has_is)
        LDX_TRY(read_is(ctx, parser, left->column, expr));
    else if (ldx_parser_accept(parser, "in"))
        LDX_TRY(read_in(ctx, parser, left->column, expr));
    else if (ldx_parser_accept(parser, "between"))
        LDX_TRY(read_between(ctx, parser, left, expr));
    else if (ldx_parser_accept(parser, "like"))
        LDX_TRY(read_like(ctx, parser, left->column, expr));
    else if (negated)
        return ldx_parser_expected(ctx, parser, "IN, BETWEEN or LIKE");
    else if (parser->scope->columns[left->column].type.id == LDX_TYPE_BOOL)
        return ldx_expr_compare(ctx, parser->scope, left->column, LDX_EQUAL, &TRUE_LITERAL, expr);
    else
        return ldx_parser_expected(ctx, parser, "=, !=, <, <=, >, >=, IN, BETWEEN, LIKE or IS");
    if (negated)
        ldx_expr_negate(*expr);
    return LDX_OK;
}

static ldx_status read_test(ldx_context *ctx, ldx_parser *parser, ldx_expr **expr) {
    ldx_token token = parser->token;
    if (token.kind == LDX_TOKEN_END || ldx_token_is(token, ")") || ldx_token_is(token, "and") ||
        ldx_token_is(token, "or"))
        return ldx_parser_expected(ctx, parser, "a condition");
    ldx_operand left;
    ldx_comparison comparison;
    LDX_TRY(ldx_parser_read_operand(ctx, parser, &left));
    if (accept_comparison(parser, &comparison))
        return read_comparison(ctx, parser, &left, comparison, expr);
    if (left.is_column)
        return read_column_test(ctx, parser, &left, expr);
    if (ldx_parser_accept(parser, "between"))
        return read_between(ctx, parser, &left, expr);
    return ldx_expr_constant(ctx, parser->scope, &left.literal, expr);
}

static ldx_status read_joined(ldx_context *ctx, ldx_parser *parser, ldx_expr_kind kind,
                              ldx_expr **expr);

static ldx_status read_factor(ldx_context *ctx, ldx_parser *parser, ldx_expr **expr) {
    bool negated = false;
    while (ldx_parser_accept(parser, "not"))
        negated = !negated;
    parser->blame = parser->token.text;
    if (ldx_parser_accept(parser, "(")) {
        if (++parser->depth > LDX_EXPR_MAX_DEPTH)
            return ldx_fail(ctx, LDX_INVALID, "parentheses nest more than %d deep",
                            LDX_EXPR_MAX_DEPTH);
        LDX_TRY(read_joined(ctx, parser, LDX_EXPR_OR, expr));
        if (!ldx_parser_accept(parser, ")"))
            return ldx_parser_expected(ctx, parser, "AND, OR or ')'");
        parser->depth--;
    } else {
        LDX_TRY(read_test(ctx, parser, expr));
    }
    if (negated)
        ldx_expr_negate(*expr);
    return LDX_OK;
}

/* An OR of ANDs, or an AND of factors. */
static ldx_status read_joined(ldx_context *ctx, ldx_parser *parser, ldx_expr_kind kind,
                              ldx_expr **expr) {
    bool is_or = kind == LDX_EXPR_OR;
    *expr = NULL;
    do {
        ldx_expr *next;
        LDX_TRY(is_or ? read_joined(ctx, parser, LDX_EXPR_AND, &next)
                      : read_factor(ctx, parser, &next));
        if (*expr)
            LDX_TRY(ldx_expr_join(ctx, parser->scope, kind, next, expr));
        else
            *expr = next;
    } while (ldx_parser_accept(parser, is_or ? "or" : "and"));
    return LDX_OK;
}

ldx_status ldx_expr_parse(ldx_context *ctx, const ldx_expr_scope *scope, const char *text,
                          ldx_expr **expr) {
    ldx_parser parser = {.scope = scope, .token = ldx_token_at(text), .blame = text};
    ldx_status status = read_joined(ctx, &parser, LDX_EXPR_OR, expr);
    if (status == LDX_OK && parser.token.kind != LDX_TOKEN_END)
        status = ldx_parser_expected(ctx, &parser, "AND, OR or the end of the filter");
    ldx_arena_release(&parser.scratch);
    ldx_buffer_release(&parser.list);
    return ldx_failed_at(ctx, status, text, parser.blame);
}
