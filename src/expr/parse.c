/* Reading the conditions of a filter's text, by recursive descent. A condition is a term like any
 * other, since one may stand in a call and a parenthesis does not tell which of the two it opens.
 */
#include "expr/parser.h"

/* The left side of a test, and where it starts. */
typedef struct operand {
    const ldx_term *term;
    const char *place;
} operand;

/* ---- Comparisons ---- */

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

static ldx_status read_comparison(ldx_context *ctx, ldx_parser *parser, operand left,
                                  ldx_comparison comparison, ldx_expr **expr) {
    const ldx_term *right;
    ldx_token token = parser->token, next = ldx_token_after(token);
    if (comparison == LDX_EQUAL && ldx_token_is(token, "any") && ldx_token_is(next, "(")) {
        parser->token = next;
        LDX_TRY(ldx_parser_read_operand(ctx, parser, &right));
        return ldx_test_in(ctx, parser->scope, left.term, right, expr);
    }
    ldx_status status = ldx_parser_read_operand(ctx, parser, &right);
    bool is_name = token.kind == LDX_TOKEN_QUOTED_NAME || token.kind == LDX_TOKEN_WORD;
    if (status == LDX_INVALID && left.term->reads_columns && is_name &&
        parser->token.text == next.text && !ldx_token_is(next, "."))
        return ldx_fail(ctx, status, "expected a value; text goes in single quotes");
    LDX_TRY(status);
    if (!left.term->reads_columns)
        parser->blame = left.place;
    if (*left.place == '\'' && *token.text == '\'' && ldx_term_is_text(left.term) &&
        ldx_term_is_text(right))
        return ldx_fail(ctx, LDX_INVALID,
                        "one side must be a column; single quotes are for text, and double quotes "
                        "for column names");
    return ldx_test_compare(ctx, parser->scope, left.term, comparison, right, expr);
}

static ldx_status read_between(ldx_context *ctx, ldx_parser *parser, operand left,
                               ldx_expr **expr) {
    ldx_expr *upper;
    LDX_TRY(read_comparison(ctx, parser, left, LDX_GREATER_EQUAL, expr));
    LDX_TRY(ldx_parser_require(ctx, parser, "AND"));
    LDX_TRY(read_comparison(ctx, parser, left, LDX_LESS_EQUAL, &upper));
    return ldx_expr_join(ctx, parser->scope, LDX_EXPR_AND, upper, expr);
}

/* ---- Lists ---- */

/* Reads the list again, binding each value alone, so that the error points at the right one. */
static ldx_status blame_list_item(ldx_context *ctx, ldx_parser *parser, const ldx_term *value,
                                  ldx_token first) {
    ldx_error cause = ctx->error;
    parser->token = first;
    do {
        const char *place = parser->token.text;
        const ldx_term *item;
        ldx_expr *unused;
        LDX_TRY(ldx_parser_read_nested(ctx, parser, &item));
        parser->blame = place;
        LDX_TRY(ldx_test_compare(ctx, parser->scope, value, LDX_EQUAL, item, &unused));
    } while (ldx_parser_accept(parser, ","));
    ctx->error = cause;
    return LDX_INVALID;
}

/* After the opening parenthesis. */
static ldx_status read_in_items(ldx_context *ctx, ldx_parser *parser, const ldx_term *value,
                                ldx_expr **expr) {
    ldx_token first = parser->token;
    ldx_buffer others = {0};
    const ldx_term *constants = NULL;
    ldx_status status = ldx_parser_read_list(ctx, parser, ")", &others, &constants);
    if (status != LDX_OK)
        goto done;
    size_t count = LDX_BUFFER_COUNT(&others, const ldx_term *);
    status = ldx_test_in(ctx, parser->scope, value, constants, expr);
    if (status == LDX_INVALID && constants->list->count > 0)
        status = blame_list_item(ctx, parser, value, first);
    for (size_t at = 0; status == LDX_OK && at < count; at++) {
        ldx_expr *equal;
        status = ldx_test_compare(ctx, parser->scope, value, LDX_EQUAL,
                                  LDX_BUFFER_ITEMS(&others, const ldx_term *)[at], &equal);
        if (status == LDX_OK)
            status = ldx_expr_join(ctx, parser->scope, LDX_EXPR_OR, equal, expr);
    }
done:
    ldx_buffer_release(&others);
    return status;
}

/* Without parentheses it is array_has, as in DuckDB. */
static ldx_status read_in(ldx_context *ctx, ldx_parser *parser, const ldx_term *value,
                          ldx_expr **expr) {
    if (ldx_parser_accept(parser, "("))
        return read_in_items(ctx, parser, value, expr);
    const ldx_term *list;
    LDX_TRY(ldx_parser_read_operand(ctx, parser, &list));
    return ldx_test_has(ctx, parser->scope, LDX_TERM_HAS, list, value, expr);
}

static bool is_list_operator(ldx_token token) {
    return ldx_token_is(token, "&&") || ldx_token_is(token, "@>") || ldx_token_is(token, "<@");
}

static ldx_status read_list_operator(ldx_context *ctx, ldx_parser *parser, const ldx_term *left,
                                     ldx_expr **expr) {
    const char *symbol = parser->token.text;
    const ldx_term *right;
    ldx_parser_advance(parser);
    LDX_TRY(ldx_parser_read_operand(ctx, parser, &right));
    parser->blame = symbol;
    bool swaps = *symbol == '<';
    return ldx_test_has(ctx, parser->scope, *symbol == '&' ? LDX_TERM_HAS_ANY : LDX_TERM_HAS_ALL,
                        swaps ? right : left, swaps ? left : right, expr);
}

/* ---- Tests ---- */

static ldx_status read_like(ldx_context *ctx, ldx_parser *parser, const ldx_term *text,
                            bool ignores_case, ldx_expr **expr) {
    const char *place = parser->token.text;
    const ldx_term *pattern, *escape = NULL;
    LDX_TRY(ldx_parser_read_operand(ctx, parser, &pattern));
    if (ldx_parser_accept(parser, "escape"))
        LDX_TRY(ldx_parser_read_operand(ctx, parser, &escape));
    if (escape && !ldx_term_is_text(escape))
        return ldx_fail(ctx, LDX_INVALID, "ESCAPE takes a character in single quotes");
    parser->blame = place;
    return ldx_test_like(ctx, parser->scope, text, pattern,
                         escape ? escape->literal.bytes : (ldx_bytes){0}, ignores_case, expr);
}

/* What follows IS. None of these is ever NULL. */
static ldx_status read_is(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    bool negated = ldx_parser_accept(parser, "not");
    ldx_expr *expr;
    if (ldx_parser_accept(parser, "null")) {
        LDX_TRY(ldx_test_is_null(ctx, parser->scope, *term, &expr));
    } else {
        const ldx_term *other;
        if (ldx_parser_accept(parser, "distinct")) {
            LDX_TRY(ldx_parser_require(ctx, parser, "FROM"));
            negated = !negated;
        } else if (!ldx_token_is(parser->token, "true") && !ldx_token_is(parser->token, "false")) {
            return ldx_parser_expected(ctx, parser, "NULL, TRUE, FALSE or DISTINCT FROM");
        }
        LDX_TRY(ldx_parser_read_operand(ctx, parser, &other));
        LDX_TRY(ldx_test_same(ctx, parser->scope, *term, other, &expr));
    }
    if (negated)
        ldx_expr_negate(expr);
    return ldx_term_of_condition(ctx, parser->scope, expr, term);
}

/* Leaves `*expr` NULL if no operator follows the operand. */
static ldx_status read_operator(ldx_context *ctx, ldx_parser *parser, operand left,
                                ldx_expr **expr) {
    ldx_comparison comparison;
    *expr = NULL;
    if (accept_comparison(parser, &comparison))
        return read_comparison(ctx, parser, left, comparison, expr);
    if (is_list_operator(parser->token))
        return read_list_operator(ctx, parser, left.term, expr);
    bool negated = ldx_parser_accept(parser, "not");
    if (ldx_parser_accept(parser, "in"))
        LDX_TRY(read_in(ctx, parser, left.term, expr));
    else if (ldx_parser_accept(parser, "between"))
        LDX_TRY(read_between(ctx, parser, left, expr));
    else if (ldx_parser_accept(parser, "like"))
        LDX_TRY(read_like(ctx, parser, left.term, false, expr));
    else if (ldx_parser_accept(parser, "ilike"))
        LDX_TRY(read_like(ctx, parser, left.term, true, expr));
    else if (negated)
        return ldx_parser_expected(ctx, parser, "IN, BETWEEN, LIKE or ILIKE");
    if (negated)
        ldx_expr_negate(*expr);
    return LDX_OK;
}

static ldx_status read_test(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    ldx_token token = parser->token;
    if (token.kind == LDX_TOKEN_END || ldx_token_is(token, ")") || ldx_token_is(token, "and") ||
        ldx_token_is(token, "or"))
        return ldx_parser_expected(ctx, parser, "a condition");
    ldx_expr *expr;
    LDX_TRY(ldx_parser_read_operand(ctx, parser, term));
    LDX_TRY(read_operator(ctx, parser, (operand){.term = *term, .place = token.text}, &expr));
    if (expr)
        LDX_TRY(ldx_term_of_condition(ctx, parser->scope, expr, term));
    while (ldx_parser_accept(parser, "is"))
        LDX_TRY(read_is(ctx, parser, term));
    return LDX_OK;
}

/* ---- Logic ---- */

/* For the term that was read last. */
static ldx_status require_condition(ldx_context *ctx, ldx_parser *parser, const ldx_term *term,
                                    ldx_expr **expr) {
    if (term->reads_columns && term->type.id != LDX_TYPE_BOOL)
        return ldx_parser_expected(ctx, parser, "=, !=, <, <=, >, >=, IN, BETWEEN, LIKE or IS");
    return ldx_term_to_condition(ctx, parser->scope, term, expr);
}

static ldx_status read_factor(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    bool has_not = ldx_token_is(parser->token, "not"), negated = false;
    while (ldx_parser_accept(parser, "not"))
        negated = !negated;
    LDX_TRY(read_test(ctx, parser, term));
    if (!has_not)
        return LDX_OK;
    ldx_expr *expr = NULL;
    LDX_TRY(require_condition(ctx, parser, *term, &expr));
    if (negated)
        ldx_expr_negate(expr);
    return ldx_term_of_condition(ctx, parser->scope, expr, term);
}

/* An OR of ANDs, or an AND of factors. */
static ldx_status read_joined(ldx_context *ctx, ldx_parser *parser, ldx_expr_kind kind,
                              const ldx_term **term) {
    const char *word = kind == LDX_EXPR_OR ? "or" : "and";
    ldx_expr *joined = NULL, *next = NULL;
    do {
        LDX_TRY(kind == LDX_EXPR_OR ? read_joined(ctx, parser, LDX_EXPR_AND, term)
                                    : read_factor(ctx, parser, term));
        if (!joined && !ldx_token_is(parser->token, word))
            return LDX_OK;
        LDX_TRY(require_condition(ctx, parser, *term, &next));
        if (joined)
            LDX_TRY(ldx_expr_join(ctx, parser->scope, kind, next, &joined));
        else
            joined = next;
    } while (ldx_parser_accept(parser, word));
    return ldx_term_of_condition(ctx, parser->scope, joined, term);
}

ldx_status ldx_parser_read_nested(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    if (++parser->depth > LDX_EXPR_MAX_DEPTH)
        return ldx_fail(ctx, LDX_INVALID, "parentheses nest more than %d deep", LDX_EXPR_MAX_DEPTH);
    LDX_TRY(read_joined(ctx, parser, LDX_EXPR_OR, term));
    parser->depth--;
    return LDX_OK;
}

ldx_status ldx_expr_parse(ldx_context *ctx, const ldx_expr_scope *scope, const char *text,
                          ldx_expr **expr) {
    ldx_parser parser = {.scope = scope, .token = ldx_token_at(text), .blame = text};
    const ldx_term *term = NULL;
    ldx_status status = read_joined(ctx, &parser, LDX_EXPR_OR, &term);
    if (status == LDX_OK)
        status = require_condition(ctx, &parser, term, expr);
    if (status == LDX_OK && parser.token.kind != LDX_TOKEN_END)
        status = ldx_parser_expected(ctx, &parser, "AND, OR or the end of the filter");
    ldx_arena_release(&parser.scratch);
    ldx_buffer_release(&parser.list);
    return ldx_failed_at(ctx, status, text, parser.blame);
}
