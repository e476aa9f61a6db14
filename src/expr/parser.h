/* What the parts of the filter parser share: parse.c reads conditions, operand.c the values in
 * them, and constant.c the literals among those. */
#ifndef LDX_EXPR_PARSER_H
#define LDX_EXPR_PARSER_H

#include "expr/term.h"
#include "expr/token.h"

typedef struct ldx_parser {
    const ldx_expr_scope *scope;
    ldx_token token;   /* the next one */
    const char *blame; /* where an error points */
    int depth;
    ldx_arena scratch;
    ldx_buffer list; /* of ldx_literal: the items of the lists that are open */
} ldx_parser;

static inline ldx_token ldx_token_after(ldx_token token) {
    return ldx_token_at(token.text + token.size);
}

static inline void ldx_parser_advance(ldx_parser *parser) {
    parser->token = ldx_token_after(parser->token);
}

static inline bool ldx_parser_accept(ldx_parser *parser, const char *spelling) {
    bool found = ldx_token_is(parser->token, spelling);
    if (found)
        ldx_parser_advance(parser);
    return found;
}

/* Fails at the next token. */
LDX_MUST_USE ldx_status ldx_parser_expected(ldx_context *ctx, ldx_parser *parser, const char *what);
LDX_MUST_USE ldx_status ldx_parser_require(ldx_context *ctx, ldx_parser *parser,
                                           const char *spelling);
/* Takes the next token, and gives it without its quotes. */
LDX_MUST_USE ldx_status ldx_parser_take_content(ldx_context *ctx, ldx_parser *parser,
                                                ldx_bytes *content);

/* A condition or a value, inside parentheses or brackets. */
LDX_MUST_USE ldx_status ldx_parser_read_nested(ldx_context *ctx, ldx_parser *parser,
                                               const ldx_term **term);
/* A value with its arithmetic. It leaves the blame on its start. */
LDX_MUST_USE ldx_status ldx_parser_read_operand(ldx_context *ctx, ldx_parser *parser,
                                                const ldx_term **term);
/* Reads items up to `closer`. `*list` gets the constant ones. The others are appended to `others`,
 * or refused if that is NULL. */
LDX_MUST_USE ldx_status ldx_parser_read_list(ldx_context *ctx, ldx_parser *parser,
                                             const char *closer, ldx_buffer *others,
                                             const ldx_term **list);

/* Whether a literal comes next. NaN and infinity do not count, since a column may have that name.
 */
bool ldx_parser_at_literal(const ldx_parser *parser);
bool ldx_token_is_number(ldx_token token);
LDX_MUST_USE ldx_status ldx_parser_read_literal(ldx_context *ctx, ldx_parser *parser,
                                                ldx_literal *literal);
/* Takes a unit such as DAYS if one comes next, and gives an interval of one of it. */
bool ldx_parser_accept_unit(ldx_parser *parser, ldx_literal *unit);
/* Reads the name of a type, and converts `*term` to it. */
LDX_MUST_USE ldx_status ldx_parser_read_cast(ldx_context *ctx, ldx_parser *parser,
                                             const ldx_term **term);

#endif
