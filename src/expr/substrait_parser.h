/* What the two halves of the Substrait parser share. */
#ifndef LDX_EXPR_SUBSTRAIT_PARSER_H
#define LDX_EXPR_SUBSTRAIT_PARSER_H

#include "expr/substrait.h"
#include "expr/substrait_fields.h"
#include "expr/term.h"
#include "format/protobuf.h"

/* A field of the message's schema, or the elements, keys or values of one. */
typedef struct ldx_substrait_field {
    ldx_bytes name;
    size_t child_count;
    struct ldx_substrait_field *children;
} ldx_substrait_field;

typedef struct ldx_substrait_parser {
    const ldx_expr_scope *scope;
    ldx_buffer functions; /* the declared ones */
    ldx_substrait_field row;
} ldx_substrait_parser;

ldx_status ldx_substrait_refuse(ldx_context *ctx, const char *what);
/* The one case of a message that is a oneof. */
LDX_MUST_USE ldx_status ldx_substrait_case(ldx_context *ctx, ldx_bytes bytes,
                                           ldx_proto_field *chosen);

LDX_MUST_USE ldx_status ldx_substrait_read_schema(ldx_context *ctx, ldx_substrait_parser *state,
                                                  const ldx_proto_message *root);
LDX_MUST_USE ldx_status ldx_substrait_read_functions(ldx_context *ctx, ldx_substrait_parser *state,
                                                     const ldx_proto_message *root);
/* Gives the name without its signature. */
LDX_MUST_USE ldx_status ldx_substrait_find_function(ldx_context *ctx,
                                                    const ldx_substrait_parser *state,
                                                    uint64_t anchor, const char **name);
/* An Expression that holds no other: a field, a literal, a parameter or the time. */
LDX_MUST_USE ldx_status ldx_substrait_read_operand(ldx_context *ctx,
                                                   const ldx_substrait_parser *state,
                                                   ldx_proto_field kind, const ldx_term **term);
/* A Literal that is no list. */
LDX_MUST_USE ldx_status ldx_substrait_read_literal(ldx_context *ctx, ldx_bytes bytes,
                                                   ldx_literal *literal);

#endif
