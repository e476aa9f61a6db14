/* Reading the values of a filter's text: columns, paths, calls, lists and arithmetic. */
#include "expr/parameters.h"
#include "expr/parser.h"

/* ---- Lists ---- */

static ldx_status add_item(ldx_context *ctx, ldx_parser *parser, size_t start,
                           const ldx_literal *item) {
    LDX_TRY(ldx_check_list_length(ctx, (parser->list.size - start) / sizeof *item + 1));
    return ldx_buffer_append(ctx, &parser->list, item, sizeof *item);
}

static ldx_status read_item(ldx_context *ctx, ldx_parser *parser, size_t start,
                            ldx_buffer *others) {
    ldx_token token = parser->token;
    const char *after = token.text + token.size;
    parser->blame = token.text;
    if ((token.kind == LDX_TOKEN_NUMBER || token.kind == LDX_TOKEN_STRING) && *after == ',') {
        ldx_literal literal; /* a long list needs no term for each item */
        LDX_TRY(ldx_parser_read_literal(ctx, parser, &literal));
        return add_item(ctx, parser, start, &literal);
    }
    const ldx_term *item;
    LDX_TRY(ldx_parser_read_nested(ctx, parser, &item));
    if (item->op == LDX_TERM_LITERAL)
        return add_item(ctx, parser, start, &item->literal);
    parser->blame = token.text;
    if (item->op == LDX_TERM_LIST)
        return ldx_fail(ctx, LDX_INVALID,
                        "a list cannot hold a list; after IN, write one without parentheses");
    return others ? ldx_buffer_append(ctx, others, &item, sizeof(const ldx_term *))
                  : ldx_fail(ctx, LDX_INVALID, "a list in brackets holds only constants");
}

ldx_status ldx_parser_read_list(ldx_context *ctx, ldx_parser *parser, const char *closer,
                                ldx_buffer *others, const ldx_term **list) {
    size_t start = parser->list.size;
    for (bool more = true; !ldx_parser_accept(parser, closer);
         more = ldx_parser_accept(parser, ",")) {
        if (!more)
            return ldx_parser_expected(ctx, parser, *closer == ')' ? "',' or ')'" : "',' or ']'");
        LDX_TRY(read_item(ctx, parser, start, others));
    }
    size_t size = parser->list.size - start;
    ldx_literal_list items = {
        .items =
            ldx_arena_copy(ctx, &parser->scratch, size ? parser->list.data + start : NULL, size),
        .count = size / sizeof(ldx_literal)};
    parser->list.size = start;
    return items.items ? ldx_term_of_list(ctx, parser->scope, items, list) : LDX_NO_MEMORY;
}

/* ---- Single values ---- */

static ldx_status read_call(ldx_context *ctx, ldx_parser *parser, const char *place,
                            const char *name, const ldx_term **term) {
    const ldx_term *arguments[LDX_MOST_ARGUMENTS];
    size_t count = 0;
    while (!ldx_parser_accept(parser, ")")) {
        if (count > 0 && !ldx_parser_accept(parser, ","))
            return ldx_parser_expected(ctx, parser, "',' or ')'");
        if (count == LDX_MOST_ARGUMENTS)
            return ldx_fail(ctx, LDX_INVALID, "a function takes at most %d arguments",
                            LDX_MOST_ARGUMENTS);
        LDX_TRY(ldx_parser_read_nested(ctx, parser, &arguments[count++]));
    }
    parser->blame = place;
    return ldx_term_call(ctx, parser->scope, name, arguments, count, term);
}

static ldx_status read_literal(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    ldx_literal literal;
    LDX_TRY(ldx_parser_read_literal(ctx, parser, &literal));
    return ldx_term_of_literal(ctx, parser->scope, literal, term);
}

/* The function that a word stands for where no column has its name, or NULL. */
static const char *clock_function(ldx_token word) {
    return ldx_token_is(word, "current_timestamp") ? "now"
           : ldx_token_is(word, "current_date")    ? "today"
                                                   : NULL;
}

bool ldx_text_reads_clock(const char *text) {
    if (!strcasestr(text, "now") && !strcasestr(text, "today") && !strcasestr(text, "current_"))
        return false;
    for (ldx_token token = ldx_token_at(text); token.kind != LDX_TOKEN_END;
         token = ldx_token_after(token))
        if (clock_function(token) ||
            ((ldx_token_is(token, "now") || ldx_token_is(token, "today")) &&
             ldx_token_is(ldx_token_after(token), "(")))
            return true;
    return false;
}

static ldx_status read_name(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    ldx_token token = parser->token;
    ldx_bytes content;
    LDX_TRY(ldx_parser_take_content(ctx, parser, &content));
    const char *name = (const char *)content.data;
    if (token.kind == LDX_TOKEN_WORD && ldx_token_is(token, "array") &&
        ldx_token_is(parser->token, "[") &&
        ldx_term_of_column(ctx, parser->scope, name, term) == LDX_INVALID) {
        ldx_parser_advance(parser);
        return ldx_parser_read_list(ctx, parser, "]", NULL, term);
    }
    if (token.kind == LDX_TOKEN_WORD && ldx_parser_accept(parser, "("))
        return read_call(ctx, parser, token.text, name, term);
    ldx_status status = ldx_term_of_column(ctx, parser->scope, name, term);
    if (ldx_token_is(parser->token, ".") &&
        (status == LDX_INVALID || (status == LDX_OK && ldx_type_is_ordered(&(*term)->type))))
        return ldx_fail(ctx, LDX_INVALID,
                        "there is no struct column '%.80s' to reach inside; put a name that has a "
                        "dot in double quotes",
                        name);
    if (status == LDX_INVALID && clock_function(token))
        return ldx_term_call(ctx, parser->scope, clock_function(token), NULL, 0, term);
    if (status != LDX_INVALID || !ldx_token_is_number(token))
        return status;
    parser->token = token; /* no column is called NaN */
    return read_literal(ctx, parser, term);
}

static ldx_status read_parameter(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    ldx_bytes name;
    LDX_TRY(ldx_parser_take_content(ctx, parser, &name));
    return ldx_term_of_parameter(ctx, parser->scope, (const char *)name.data + 1, term);
}

static ldx_status read_primary(ldx_context *ctx, ldx_parser *parser, const ldx_term **term);

/* After INTERVAL: 7 DAYS, '7' DAY, $n DAY, (n + 1) DAY, or '7 days'. */
static ldx_status read_interval(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    ldx_literal interval;
    const ldx_term *unit;
    LDX_TRY(read_primary(ctx, parser, term));
    if (ldx_parser_accept_unit(parser, &interval)) {
        LDX_TRY(ldx_term_of_literal(ctx, parser->scope, interval, &unit));
        return ldx_term_calculate(ctx, parser->scope, LDX_TERM_MULTIPLY, *term, unit, term);
    }
    if (!ldx_term_is_text(*term))
        return ldx_parser_expected(ctx, parser, "a unit, such as DAYS");
    LDX_TRY(ldx_literal_parse(ctx, LDX_LITERAL_DURATION, (*term)->literal.bytes, &interval));
    return ldx_term_of_literal(ctx, parser->scope, interval, term);
}

static ldx_status read_primary(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    ldx_token token = parser->token, next = ldx_token_after(token);
    parser->blame = token.text;
    if (ldx_parser_accept(parser, "(")) {
        LDX_TRY(ldx_parser_read_nested(ctx, parser, term));
        return ldx_parser_accept(parser, ")") ? LDX_OK
                                              : ldx_parser_expected(ctx, parser, "AND, OR or ')'");
    }
    if (ldx_parser_accept(parser, "["))
        return ldx_parser_read_list(ctx, parser, "]", NULL, term);
    if (token.kind == LDX_TOKEN_PARAMETER)
        return read_parameter(ctx, parser, term);
    if (ldx_token_is(token, "cast") && ldx_token_is(next, "(")) {
        parser->token = ldx_token_after(next);
        LDX_TRY(ldx_parser_read_nested(ctx, parser, term));
        LDX_TRY(ldx_parser_require(ctx, parser, "AS"));
        LDX_TRY(ldx_parser_read_cast(ctx, parser, term));
        return ldx_parser_require(ctx, parser, ")");
    }
    if (ldx_token_is(token, "interval") &&
        (next.kind == LDX_TOKEN_STRING || next.kind == LDX_TOKEN_NUMBER ||
         next.kind == LDX_TOKEN_PARAMETER || ldx_token_is(next, "("))) {
        parser->token = next;
        return read_interval(ctx, parser, term);
    }
    if (!ldx_parser_at_literal(parser) &&
        (token.kind == LDX_TOKEN_QUOTED_NAME ||
         (token.kind == LDX_TOKEN_WORD && !ldx_token_is_reserved(token))))
        return read_name(ctx, parser, term);
    return read_literal(ctx, parser, term);
}

static ldx_status read_field(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    if (parser->token.kind != LDX_TOKEN_WORD && parser->token.kind != LDX_TOKEN_QUOTED_NAME)
        return ldx_parser_expected(ctx, parser, "the name of a field");
    ldx_literal name = {.kind = LDX_LITERAL_STRING};
    const ldx_term *key;
    parser->blame = parser->token.text;
    LDX_TRY(ldx_parser_take_content(ctx, parser, &name.bytes));
    LDX_TRY(ldx_term_of_literal(ctx, parser->scope, name, &key));
    return ldx_term_subscript(ctx, parser->scope, *term, key, term);
}

static ldx_status read_subscript(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    const char *place = parser->token.text;
    const ldx_term *key;
    LDX_TRY(ldx_parser_read_nested(ctx, parser, &key));
    LDX_TRY(ldx_parser_require(ctx, parser, "]"));
    parser->blame = place;
    return ldx_term_subscript(ctx, parser->scope, *term, key, term);
}

/* A value with its signs before it, and its paths and casts after. */
static ldx_status read_signed(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    bool negative = false;
    for (bool minus; (minus = ldx_parser_accept(parser, "-")) || ldx_parser_accept(parser, "+");)
        negative ^= minus;
    LDX_TRY(read_primary(ctx, parser, term));
    for (;;) {
        if (ldx_parser_accept(parser, "."))
            LDX_TRY(read_field(ctx, parser, term));
        else if (ldx_parser_accept(parser, "["))
            LDX_TRY(read_subscript(ctx, parser, term));
        else if (ldx_parser_accept(parser, "::"))
            LDX_TRY(ldx_parser_read_cast(ctx, parser, term));
        else
            return negative ? ldx_term_negate(ctx, parser->scope, *term, term) : LDX_OK;
    }
}

/* ---- Arithmetic ---- */

static bool accept_operator(ldx_parser *parser, bool of_sum, ldx_term_op *op) {
    static const char *const symbols[] = {"+", "-",  "*",
                                          "/", "//", "%"}; /* in ldx_term_op's order */
    for (*op = LDX_TERM_ADD; parser->token.kind == LDX_TOKEN_SYMBOL && *op <= LDX_TERM_MODULO;
         ++*op)
        if ((*op <= LDX_TERM_SUBTRACT) == of_sum &&
            ldx_parser_accept(parser, symbols[*op - LDX_TERM_ADD]))
            return true;
    return false;
}

/* A sum of products, or a product. */
static ldx_status read_arithmetic(ldx_context *ctx, ldx_parser *parser, bool is_sum,
                                  const ldx_term **term) {
    const char *place = NULL;
    ldx_term_op op = LDX_TERM_ADD;
    do {
        const ldx_term *next;
        LDX_TRY(is_sum ? read_arithmetic(ctx, parser, false, &next)
                       : read_signed(ctx, parser, &next));
        if (place) {
            parser->blame = place;
            LDX_TRY(ldx_term_calculate(ctx, parser->scope, op, *term, next, &next));
        }
        *term = next;
        place = parser->token.text;
    } while (accept_operator(parser, is_sum, &op));
    return LDX_OK;
}

ldx_status ldx_parser_read_operand(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    const char *start = parser->token.text;
    LDX_TRY(read_arithmetic(ctx, parser, true, term));
    parser->blame = start;
    return LDX_OK;
}
