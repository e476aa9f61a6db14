/* Reading the literals of a filter's text, and casts. */
#include "expr/parser.h"

#include "expr/temporal.h"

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

ldx_status ldx_parser_take_content(ldx_context *ctx, ldx_parser *parser, ldx_bytes *content) {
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

/* Makes a string binary: all of it is hex, or only what follows each \x. */
static ldx_status decode_binary(ldx_context *ctx, ldx_parser *parser, bool all_hex,
                                ldx_literal *literal) {
    uint8_t *bytes =
        ldx_arena_copy(ctx, &parser->scratch, literal->bytes.data, literal->bytes.size);
    if (!bytes)
        return LDX_NO_MEMORY;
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
        if (ldx_token_is(ldx_token_after(parser->token), "time") &&
            ldx_parser_accept(parser, "with")) {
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

static ldx_status convert(ldx_context *ctx, ldx_parser *parser, const type_name *type,
                          ldx_literal *literal) {
    bool is_number = literal->kind == LDX_LITERAL_DECIMAL || literal->kind == LDX_LITERAL_DOUBLE;
    if (literal->kind == LDX_LITERAL_STRING && type->kind == LDX_LITERAL_BINARY)
        return decode_binary(ctx, parser, false, literal);
    if (literal->kind == LDX_LITERAL_STRING)
        LDX_TRY(ldx_literal_parse(ctx, type->kind, literal->bytes, literal));
    else if (is_number && type->kind == LDX_LITERAL_DOUBLE)
        *literal = (ldx_literal){.kind = type->kind, .real = ldx_literal_to_double(literal)};
    else if (literal->kind != type->kind && literal->kind != LDX_LITERAL_NULL)
        return ldx_fail(ctx, LDX_INVALID, "this value cannot be cast to %s", type->name);
    if (type->narrowed == LDX_TYPE_FLOAT)
        literal->real = (float)literal->real;
    literal->narrowed = type->narrowed;
    return type->narrowed == LDX_TYPE_DATE && literal->kind != LDX_LITERAL_NULL
               ? check_whole_day(ctx, literal)
               : LDX_OK;
}

ldx_status ldx_parser_read_cast(ldx_context *ctx, ldx_parser *parser, const ldx_term **term) {
    const type_name *type = accept_type(parser);
    if (!type)
        return ldx_parser_expected(
            ctx, parser, "DATE, TIME, TIMESTAMP, INTERVAL, FLOAT, DOUBLE, BOOLEAN or BLOB");
    if ((*term)->op != LDX_TERM_LITERAL && type->kind != LDX_LITERAL_DOUBLE)
        return ldx_fail(ctx, LDX_INVALID, "only a constant can be cast to %s", type->name);
    if ((*term)->op != LDX_TERM_LITERAL)
        return ldx_term_to_floating(ctx, parser->scope, *term,
                                    type->narrowed ? type->narrowed : LDX_TYPE_DOUBLE, term);
    ldx_literal literal = (*term)->literal;
    LDX_TRY(convert(ctx, parser, type, &literal));
    return ldx_term_of_literal(ctx, parser->scope, literal, term);
}

bool ldx_parser_accept_unit(ldx_parser *parser, ldx_literal *unit) {
    char text[32];
    ldx_token word = parser->token;
    int size = snprintf(text, sizeof text, "1 %.*s", (int)LDX_MIN(word.size, 20), word.text);
    *unit = (ldx_literal){.kind = LDX_LITERAL_DURATION, .scale = LDX_NANO_DIGITS};
    bool is_unit = word.kind == LDX_TOKEN_WORD &&
                   ldx_duration_parse((ldx_bytes){(const uint8_t *)text, (size_t)size},
                                      &unit->number, &unit->months);
    if (is_unit)
        ldx_parser_advance(parser);
    return is_unit;
}

bool ldx_token_is_number(ldx_token token) {
    return token.kind == LDX_TOKEN_NUMBER || ldx_token_is(token, "nan") ||
           ldx_token_is(token, "inf") || ldx_token_is(token, "infinity");
}

static ldx_status read_number(ldx_context *ctx, ldx_parser *parser, ldx_literal *literal) {
    ldx_token token = parser->token;
    if (!ldx_token_is_number(token))
        return ldx_parser_expected(ctx, parser, "a value, such as 5 or 'text' in single quotes");
    ldx_parser_advance(parser);
    return ldx_literal_parse(ctx, LDX_LITERAL_DECIMAL,
                             (ldx_bytes){(const uint8_t *)token.text, token.size}, literal);
}

/* A word followed by a string starts a literal, such as DATE '2024-02-29' or X'00ff'. */
static bool has_type_prefix(ldx_token token) {
    if (token.kind != LDX_TOKEN_WORD || ldx_token_is_reserved(token))
        return false;
    ldx_token next = ldx_token_after(token);
    return next.kind == LDX_TOKEN_STRING || ldx_token_is(next, "with");
}

bool ldx_parser_at_literal(const ldx_parser *parser) {
    ldx_token token = parser->token;
    ldx_parser ahead = *parser;
    return token.kind == LDX_TOKEN_NUMBER || token.kind == LDX_TOKEN_STRING ||
           (has_type_prefix(token) && (ldx_token_is(token, "x") || accept_type(&ahead)));
}

ldx_status ldx_parser_read_literal(ldx_context *ctx, ldx_parser *parser, ldx_literal *literal) {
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
    LDX_TRY(ldx_parser_take_content(ctx, parser, &literal->bytes));
    if (is_hex)
        return decode_binary(ctx, parser, true, literal);
    return type ? convert(ctx, parser, type, literal) : LDX_OK;
}
