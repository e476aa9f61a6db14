/* The rows that --partition chooses. */
#ifndef LDX_ENGINE_WRITE_PARTITIONS_H
#define LDX_ENGINE_WRITE_PARTITIONS_H

#include "table/snapshot.h"

/* Initialises `rows` to the partitions that the options' "partition" keys choose, or to all rows.
 * Values of one key are alternatives; different keys must all match. */
LDX_MUST_USE ldx_status ldx_select_partitions(ldx_context *ctx, const ldx_snapshot *snapshot,
                                              const ldx_options *options, ldx_rowset *rows);

#endif
