/* Substrait ExtendedExpression messages: read as a caller's filter, and written for plugins. */
#ifndef LDX_EXPR_SUBSTRAIT_H
#define LDX_EXPR_SUBSTRAIT_H

#include "expr/expr.h"

/* The release of Substrait whose messages are written is 0.LDX_SUBSTRAIT_MINOR. */
enum { LDX_SUBSTRAIT_MINOR = 106 };

/* The message's fields are matched to columns by name, whatever types it gives them. What lies
 * outside the subset in docs/filters.md is refused by name. */
LDX_MUST_USE ldx_status ldx_substrait_parse(ldx_context *ctx, const ldx_expr_scope *scope,
                                            ldx_bytes message, ldx_expr **expr);

/* Whether the message may ask for the time. */
bool ldx_substrait_reads_clock(ldx_bytes message);

/* False for a test that no value could pass, and for a column that has no Substrait type. */
bool ldx_substrait_can_write(const ldx_predicate *predicate);
/* Appends a message whose schema is the predicate's one column. */
LDX_MUST_USE ldx_status ldx_substrait_write(ldx_context *ctx, const ldx_predicate *predicate,
                                            ldx_buffer *message);

#endif
