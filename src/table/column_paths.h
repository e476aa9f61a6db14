/* A format's methods for any column of a snapshot, also one that is a field inside a struct. */
#ifndef LDX_TABLE_COLUMN_PATHS_H
#define LDX_TABLE_COLUMN_PATHS_H

#include "table/snapshot.h"

/* The table's own column that a field lies in, or the column itself. */
size_t ldx_snapshot_root_of(const ldx_snapshot *snapshot, size_t column);
/* The format's `name_source`. */
LDX_MUST_USE ldx_status ldx_snapshot_name_source(ldx_context *ctx, ldx_snapshot *snapshot,
                                                 size_t part, size_t column, ldx_buffer *name);

#endif
