/* A test on a column, for an index that was built when the column had a narrower type. */
#ifndef LDX_EXPR_NARROW_H
#define LDX_EXPR_NARROW_H

#include "expr/predicate.h"

/* Makes `narrow` the test on `field` that accepts the same numbers as `wide`. The field's type is
 * an integer or float, and that of `wide` holds all its values. */
LDX_MUST_USE ldx_status ldx_predicate_narrow(ldx_context *ctx, ldx_arena *arena,
                                             const ldx_predicate *wide, const ldx_field *field,
                                             ldx_predicate *narrow);

#endif
