/* What can be told of a public call without making it: its keys, and the columns of its rows. */
#ifndef LDX_ENGINE_CALLS_H
#define LDX_ENGINE_CALLS_H

#include "engine/read/rows.h"

/* Each ends with NULL. */
extern const char *const ldx_session_keys[], *const ldx_table_keys[];
extern const char *const ldx_search_keys[], *const ldx_join_keys[], *const ldx_query_keys[];

/* Gives the result's own fields, and appends the table's columns to `selected` (of size_t). */
typedef ldx_status ldx_columns_fn(ldx_context *ctx, const ldx_snapshot *snapshot,
                                  const ldx_options *options, ldx_row_layout *layout,
                                  ldx_buffer *selected);
ldx_columns_fn ldx_search_columns, ldx_join_columns, ldx_query_columns;

#endif
