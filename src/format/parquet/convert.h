/* From values as a leaf stores them to the type that the caller wants. */
#ifndef LDX_FORMAT_PARQUET_CONVERT_H
#define LDX_FORMAT_PARQUET_CONVERT_H

#include "format/parquet/file.h"

/* Whether a type without children may be read as `to`; parquet.h has the rules. */
bool ldx_parquet_can_convert(const ldx_type *from, const ldx_type *to, bool is_list_element);
/* Whether the stored form is already that of `to`. */
bool ldx_parquet_is_stored_as(const ldx_parquet_leaf *leaf, const ldx_type *to);
/* Appends all of `stored` to `into`, in the type of `into`. */
LDX_MUST_USE ldx_status ldx_parquet_convert(ldx_context *ctx, const ldx_parquet_leaf *leaf,
                                            const ldx_array *stored, ldx_array *into);

#endif
