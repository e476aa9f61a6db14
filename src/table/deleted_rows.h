/* A segment lacks the rows that were deleted when it was built, and those may be live in an older
 * version or after a restore. So its coverage lists them under "deleted": their ids in the segment,
 * as a 64-bit Roaring bitmap in hexadecimal. */
#ifndef LDX_TABLE_DELETED_ROWS_H
#define LDX_TABLE_DELETED_ROWS_H

#include "table/catalog.h"

#include <pthread.h>

/* A snapshot's deleted rows, read on first use. Safe for many threads. */
typedef struct ldx_deleted_rows {
    ldx_snapshot *snapshot;
    pthread_mutex_t lock;
    ldx_rowset rows; /* zeroed until it is needed */
} ldx_deleted_rows;

void ldx_deleted_rows_init(ldx_deleted_rows *deleted, ldx_snapshot *snapshot);
void ldx_deleted_rows_release(ldx_deleted_rows *deleted);

/* Completes the coverage of a segment whose ids count from 0 through these ranges. */
LDX_MUST_USE ldx_status ldx_deleted_rows_note(ldx_context *ctx, ldx_deleted_rows *deleted,
                                              const ldx_range *rows, size_t count,
                                              json_t *coverage);
/* Lists as stale the placed rows that were deleted at the build and are live now. */
LDX_MUST_USE ldx_status ldx_deleted_rows_find_revived(ldx_context *ctx, ldx_deleted_rows *deleted,
                                                      const json_t *coverage,
                                                      ldx_placement *placement);

#endif
