/* Reading the columns and literals of a filter's text. */
#include "expr/parser.h"

#include <stdio.h>

typedef struct type_name {
    const char *name;
    ldx_literal_kind kind;
    ldx_type_id narrowed; /* FLOAT or DATE, which hold less than the kind does */
} type_name;

static const type_name TYPE_NAMES[] = {
    {"date", LDX_LITERAL_TIMESTAMP, LDX_TYPE_DATE},
    {"timestamp", LDX_LITERAL_TIMESTAMP},
    {"timestamptz", LDX_LITERAL_TIMESTAMP},
    {"timestamp_ms", LDX_LITERAL_TIMESTAMP},
    {"timestamp_ns", LDX_LITERAL_TIMESTAMP},
    {"time", LDX_LITERAL_TIME},
    {"interval", LDX_LITERAL_DURATION},
    {"double", LDX_LITERAL_DOUBLE},
    {"float", LDX_LITERAL_DOUBLE, LDX_TYPE_FLOAT},
    {"real", LDX_LITERAL_DOUBLE, LDX_TYPE_FLOAT},
    {"boolean", LDX_LITERAL_BOOL},
    {"blob", LDX_LITERAL_BINARY},
};

ldx_status ldx_parser_expected(ldx_context *ctx, ldx_parser *parser, const char *what) {
    ldx_token token = parser->token;
    parser->blame = token.text;
    if (token.kind == LDX_TOKEN_UNCLOSED)
        return ldx_fail(ctx, LDX_INVALID,
                        "this quote is never closed; write %c%c for one inside it", *token.text,
                        *token.text);
    return ldx_fail(ctx, LDX_INVALID, "expected %s%s", what,
                    token.kind == LDX_TOKEN_END ? ", but the filter ends" : "");
}

ldx_status ldx_parser_require(ldx_context *ctx, ldx_parser *parser, const char *spelling) {
    char what[16];
    if (ldx_parser_accept(parser, spelling))
        return LDX_OK;
    snprintf(what, sizeof what, "'%s'", spelling);
    return ldx_parser_expected(ctx, parser, what);
}

static ldx_token following(ldx_token token) { return ldx_token_at(token.text + token.size); }

static ldx_status take_content(ldx_context *ctx, ldx_parser *parser, ldx_bytes *content) {
    LDX_TRY(ldx_token_content(ctx, &parser->scratch, parser->token, content));
    ldx_parser_advance(parser);
    return LDX_OK;
}

/* The byte that two hex digits spell, or -1. */
static int hex_byte(const uint8_t *text) {
    int byte = 0;
    for (int at = 0; at < 2; at++) {
        int letter = text[at] | 0x20;
        if (text[at] >= '0' && text[at] <= '9')
            byte = 16 * byte + text[at] - '0';
        else if (letter >= 'a' && letter <= 'f')
            byte = 16 * byte + letter - 'a' + 10;
        else
            return -1;
    }
    return byte;
}

/* Makes a string binary, in place: all of it is hex, or only what follows each \x. */
static ldx_status decode_binary(ldx_context *ctx, bool all_hex, ldx_literal *literal) {
    uint8_t *bytes = (uint8_t *)literal->bytes.data;
    size_t size = 0;
    for (size_t at = 0; at < literal->bytes.size;) {
        bool escaped = !all_hex && bytes[at] == '\\' && bytes[at + 1] == 'x';
        if (!all_hex && !escaped) {
            bytes[size++] = bytes[at++];
            continue;
        }
        at += escaped ? 2 : 0;
        int byte = hex_byte(bytes + at);
        if (byte < 0)
            return ldx_fail(ctx, LDX_INVALID, "a byte is written as two hex digits");
        bytes[size++] = (uint8_t)byte;
        at += 2;
    }
    *literal = (ldx_literal){.kind = LDX_LITERAL_BINARY, .bytes = {bytes, size}};
    return LDX_OK;
}

static const type_name *accept_type(ldx_parser *parser) {
    for (size_t at = 0; at < LDX_COUNT_OF(TYPE_NAMES); at++) {
        if (!ldx_parser_accept(parser, TYPE_NAMES[at].name))
            continue;
        if (ldx_token_is(following(parser->token), "time") && ldx_parser_accept(parser, "with")) {
            ldx_parser_advance(parser);
            ldx_parser_accept(parser, "zone");
        }
        return &TYPE_NAMES[at];
    }
    return NULL;
}

static ldx_status check_whole_day(ldx_context *ctx, const ldx_literal *literal) {
    ldx_int128 day;
    bool is_whole;
    LDX_TRY(ldx_literal_rank(ctx, literal, &(ldx_type){LDX_TYPE_DATE}, &day, &is_whole));
    return is_whole ? LDX_OK
                    : ldx_fail(ctx, LDX_INVALID,
                               "a DATE has no time of day; leave it out, or use TIMESTAMP");
}

static ldx_status convert(ldx_context *ctx, const type_name *type, ldx_literal *literal) {
    bool is_number = literal->kind == LDX_LITERAL_DECIMAL || literal->kind == LDX_LITERAL_DOUBLE;
    if (literal->kind == LDX_LITERAL_STRING && type->kind == LDX_LITERAL_BINARY)
        return decode_binary(ctx, false, literal);
    if (literal->kind == LDX_LITERAL_STRING)
        LDX_TRY(ldx_literal_parse(ctx, type->kind, literal->bytes, literal));
    else if (is_number && type->kind == LDX_LITERAL_DOUBLE)
        *literal = (ldx_literal){.kind = type->kind, .real = ldx_literal_to_double(literal)};
    else if (literal->kind != type->kind && literal->kind != LDX_LITERAL_NULL)
        return ldx_fail(ctx, LDX_INVALID, "this value cannot be cast to %s", type->name);
    if (type->narrowed == LDX_TYPE_FLOAT)
        literal->real = (float)literal->real;
    return type->narrowed == LDX_TYPE_DATE && literal->kind != LDX_LITERAL_NULL
               ? check_whole_day(ctx, literal)
               : LDX_OK;
}

static ldx_status read_cast_type(ldx_context *ctx, ldx_parser *parser, ldx_literal *literal) {
    const type_name *type = accept_type(parser);
    if (!type)
        return ldx_parser_expected(
            ctx, parser, "DATE, TIME, TIMESTAMP, INTERVAL, FLOAT, DOUBLE, BOOLEAN or BLOB");
    return convert(ctx, type, literal);
}

static bool is_number(ldx_token token) {
    return token.kind == LDX_TOKEN_NUMBER || ldx_token_is(token, "nan") ||
           ldx_token_is(token, "inf") || ldx_token_is(token, "infinity");
}

static ldx_status read_number(ldx_context *ctx, ldx_parser *parser, ldx_literal *literal) {
    bool negative = ldx_parser_accept(parser, "-");
    if (!negative)
        ldx_parser_accept(parser, "+");
    ldx_token token = parser->token;
    if (!is_number(token))
        return ldx_parser_expected(ctx, parser, "a value, such as 5 or 'text' in single quotes");
    ldx_parser_advance(parser);
    LDX_TRY(ldx_literal_parse(ctx, LDX_LITERAL_DECIMAL,
                              (ldx_bytes){(const uint8_t *)token.text, token.size}, literal));
    if (negative) {
        literal->number = -literal->number;
        literal->real = -literal->real;
    }
    return LDX_OK;
}

/* A word followed by a string starts a literal, such as DATE '2024-02-29' or X'00ff'. */
static bool has_type_prefix(ldx_token token) {
    ldx_token next = following(token);
    return token.kind == LDX_TOKEN_WORD && !ldx_token_is_reserved(token) &&
           (next.kind == LDX_TOKEN_STRING || ldx_token_is(next, "with"));
}

static ldx_status read_plain_literal(ldx_context *ctx, ldx_parser *parser, ldx_literal *literal) {
    bool is_true = ldx_parser_accept(parser, "true");
    *literal = (ldx_literal){.kind = LDX_LITERAL_BOOL, .number = is_true};
    if (is_true || ldx_parser_accept(parser, "false"))
        return LDX_OK;
    literal->kind = LDX_LITERAL_NULL;
    if (ldx_parser_accept(parser, "null"))
        return LDX_OK;

    bool has_prefix = has_type_prefix(parser->token);
    bool is_hex = has_prefix && ldx_parser_accept(parser, "x");
    const type_name *type = has_prefix ? accept_type(parser) : NULL;
    if (parser->token.kind != LDX_TOKEN_STRING)
        return type ? ldx_parser_expected(ctx, parser, "text in single quotes")
                    : read_number(ctx, parser, literal);
    literal->kind = LDX_LITERAL_STRING;
    LDX_TRY(take_content(ctx, parser, &literal->bytes));
    if (is_hex)
        return decode_binary(ctx, true, literal);
    return type ? convert(ctx, type, literal) : LDX_OK;
}

static bool starts_cast(ldx_token token) {
    return ldx_token_is(token, "cast") && ldx_token_is(following(token), "(");
}

ldx_status ldx_parser_read_literal(ldx_context *ctx, ldx_parser *parser, ldx_literal *literal) {
    parser->blame = parser->token.text;
    if (starts_cast(parser->token)) {
        parser->token = following(following(parser->token));
        LDX_TRY(read_plain_literal(ctx, parser, literal));
        LDX_TRY(ldx_parser_require(ctx, parser, "AS"));
        LDX_TRY(read_cast_type(ctx, parser, literal));
        return ldx_parser_require(ctx, parser, ")");
    }
    LDX_TRY(read_plain_literal(ctx, parser, literal));
    return ldx_parser_accept(parser, "::") ? read_cast_type(ctx, parser, literal) : LDX_OK;
}

/* Moves from a struct to the field that is named next. */
static ldx_status read_field(ldx_context *ctx, ldx_parser *parser, size_t *column) {
    const ldx_field *parent = &parser->scope->columns[*column];
    if (parent->type.id != LDX_TYPE_STRUCT || !parser->scope->paths)
        return ldx_fail(ctx, LDX_INVALID, "'%.80s' has no fields", parent->name);
    if (parser->token.kind != LDX_TOKEN_WORD && parser->token.kind != LDX_TOKEN_QUOTED_NAME)
        return ldx_parser_expected(ctx, parser, "the name of a field");
    ldx_expr_scope fields = {.columns = parent->type.children,
                             .column_count = parent->type.child_count};
    ldx_bytes name;
    size_t field;
    parser->blame = parser->token.text;
    LDX_TRY(take_content(ctx, parser, &name));
    LDX_TRY(ldx_expr_find_column(ctx, &fields, (const char *)name.data, &field));
    *column = parser->scope->paths[*column].first_field + field;
    return LDX_OK;
}

static ldx_status read_column(ldx_context *ctx, ldx_parser *parser, ldx_operand *operand) {
    ldx_token token = parser->token;
    ldx_bytes name;
    LDX_TRY(take_content(ctx, parser, &name));
    if (ldx_token_is(parser->token, "("))
        return ldx_fail(ctx, LDX_INVALID, "a filter cannot call functions such as %.40s()",
                        (const char *)name.data);
    ldx_status status =
        ldx_expr_find_column(ctx, parser->scope, (const char *)name.data, &operand->column);
    if (ldx_token_is(parser->token, ".") &&
        (status != LDX_OK || parser->scope->columns[operand->column].type.id != LDX_TYPE_STRUCT))
        return ldx_fail(ctx, LDX_INVALID,
                        "there is no struct column '%.80s' to reach inside; put a name that has a "
                        "dot in double quotes",
                        (const char *)name.data);
    while (status == LDX_OK && ldx_parser_accept(parser, "."))
        LDX_TRY(read_field(ctx, parser, &operand->column));
    operand->is_column = status == LDX_OK;
    if (operand->is_column || !is_number(token))
        return status;
    parser->token = token; /* no column is called NaN */
    return ldx_parser_read_literal(ctx, parser, &operand->literal);
}

ldx_status ldx_parser_read_operand(ldx_context *ctx, ldx_parser *parser, ldx_operand *operand) {
    ldx_token token = parser->token;
    *operand = (ldx_operand){.place = token.text};
    parser->blame = token.text;
    ldx_parser ahead = *parser;
    bool is_typed = has_type_prefix(token) && (ldx_token_is(token, "x") || accept_type(&ahead));
    if (token.kind == LDX_TOKEN_QUOTED_NAME ||
        (token.kind == LDX_TOKEN_WORD && !is_typed && !ldx_token_is_reserved(token) &&
         !starts_cast(token)))
        return read_column(ctx, parser, operand);
    return ldx_parser_read_literal(ctx, parser, &operand->literal);
}
