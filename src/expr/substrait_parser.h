/* What the two halves of the Substrait parser share. */
#ifndef LDX_EXPR_SUBSTRAIT_PARSER_H
#define LDX_EXPR_SUBSTRAIT_PARSER_H

#include "expr/substrait.h"
#include "expr/substrait_fields.h"
#include "format/protobuf.h"

typedef struct ldx_substrait_parser {
    const ldx_expr_scope *scope;
    ldx_buffer functions; /* the declared ones */
    ldx_buffer fields;    /* of ldx_bytes: the names of the top-level ones */
} ldx_substrait_parser;

/* A column or a literal. */
typedef struct ldx_substrait_operand {
    bool is_column;
    size_t column;
    ldx_literal literal;
} ldx_substrait_operand;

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
/* `bytes` are an Expression. */
LDX_MUST_USE ldx_status ldx_substrait_read_operand(ldx_context *ctx,
                                                   const ldx_substrait_parser *state,
                                                   ldx_bytes bytes, ldx_substrait_operand *parsed);

#endif
