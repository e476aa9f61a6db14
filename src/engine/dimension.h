/* The length of a column's vectors, which a list type need not state. */
#ifndef LDX_ENGINE_DIMENSION_H
#define LDX_ENGINE_DIMENSION_H

#include "engine/view.h"

/* What ldx_view_dimension keeps. */
LDX_MUST_USE ldx_status ldx_find_dimension(ldx_context *ctx, ldx_view *view, size_t column,
                                           size_t *dimension);

#endif
