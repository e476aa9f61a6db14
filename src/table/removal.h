/* Why a table's own manifest no longer has the segments of an index. */
#ifndef LDX_TABLE_REMOVAL_H
#define LDX_TABLE_REMOVAL_H

#include "table/definition.h"

typedef enum ldx_removal {
    LDX_REMOVED_WITH_DATA,  /* by a write, such as an overwrite, or by a rollback */
    LDX_REMOVED_ON_PURPOSE, /* by a commit that changed no data */
    LDX_REMOVAL_UNKNOWN     /* the versions that would tell have expired */
} ldx_removal;

/* For a definition that has `native_since`, and no segment in `snapshot`. */
LDX_MUST_USE ldx_status ldx_find_removal(ldx_context *ctx, const ldx_snapshot *snapshot,
                                         const ldx_definition *definition, ldx_removal *removal);

#endif
