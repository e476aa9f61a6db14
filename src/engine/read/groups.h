/* Groups of rows with an equal value in one column. Nulls are one group. */
#ifndef LDX_ENGINE_READ_GROUPS_H
#define LDX_ENGINE_READ_GROUPS_H

#include "engine/read/hits.h"
#include "engine/view.h"

/* Fails for a column that rows cannot be grouped by. */
LDX_MUST_USE ldx_status ldx_groups_find_column(ldx_context *ctx, const ldx_view *view,
                                               const char *name, size_t *column);

/* Gives for each position, in any order, a number that stands for its group in every process. */
LDX_MUST_USE ldx_status ldx_groups_read(ldx_context *ctx, ldx_view *view, size_t column,
                                        const uint64_t *positions, size_t count, uint64_t *groups);
/* That of one value which is not null, given as ldx_array_value does. */
uint64_t ldx_group_of_value(const ldx_type *type, ldx_bytes value);
/* Leaves of each query's sorted hits the first of each group. */
LDX_MUST_USE ldx_status ldx_groups_keep_first(ldx_context *ctx, ldx_view *view, size_t column,
                                              ldx_hits *hits);
/* Takes out of `rows` those that are in a group with one of these hits. */
LDX_MUST_USE ldx_status ldx_groups_remove(ldx_context *ctx, ldx_view *view, size_t column,
                                          const ldx_top_k *hits, ldx_rowset *rows);

#endif
