/* What the two halves of the filter parser share: parse.c reads conditions, and operand.c the
 * columns and literals in them. */
#ifndef LDX_EXPR_PARSER_H
#define LDX_EXPR_PARSER_H

#include "expr/expr.h"
#include "expr/token.h"

typedef struct ldx_parser {
    const ldx_expr_scope *scope;
    ldx_token token;   /* the next one */
    const char *blame; /* where an error points */
    int depth;
    ldx_arena scratch;
    ldx_buffer list; /* of ldx_literal */
} ldx_parser;

typedef struct ldx_operand {
    const char *place;
    bool is_column;
    size_t column;
    ldx_literal literal;
} ldx_operand;

static inline void ldx_parser_advance(ldx_parser *parser) {
    parser->token = ldx_token_at(parser->token.text + parser->token.size);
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
/* These leave the blame on what they read. */
LDX_MUST_USE ldx_status ldx_parser_read_operand(ldx_context *ctx, ldx_parser *parser,
                                                ldx_operand *operand);
LDX_MUST_USE ldx_status ldx_parser_read_literal(ldx_context *ctx, ldx_parser *parser,
                                                ldx_literal *literal);

#endif
