/* The length of a column's vectors. */
#ifndef LDX_ENGINE_DIMENSION_H
#define LDX_ENGINE_DIMENSION_H

#include "engine/view.h"

/* By the column's type, an index, or its first values; 0 if all are null. */
LDX_MUST_USE ldx_status ldx_view_dimension(ldx_context *ctx, ldx_view *view, size_t column,
                                           size_t *dimension);

#endif
