/* A column that filters keep reading, held decoded for as long as the view. */
#ifndef LDX_ENGINE_READ_KEPT_VALUES_H
#define LDX_ENGINE_READ_KEPT_VALUES_H

#include "engine/view.h"

/* Notes that `rows` values of the column are wanted, and gives all of its values by position, or
 * NULL if they are to be read from the table. Integers may come in a narrower type. */
LDX_MUST_USE ldx_status ldx_kept_values_get(ldx_context *ctx, ldx_view *view, size_t column,
                                            uint64_t rows, const ldx_array **values);

#endif
