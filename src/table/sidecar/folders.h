/* Where a table's sidecar lies when the user names no place.
 *
 * A table that has metadata keeps it inside, where its readers never look. Readers of plain Parquet
 * take every file below a folder for data, so there it lies outside the data set. */
#ifndef LDX_TABLE_SIDECAR_FOLDERS_H
#define LDX_TABLE_SIDECAR_FOLDERS_H

#include "table/snapshot.h"

#define LDX_SIDECAR_SUFFIX ".lakedex"

typedef struct ldx_sidecar_folders {
    const char *in_use;
    /* For plain Parquet: where format 1 put it, and where it belongs. The second is NULL if the
     * table is the root of its store. */
    const char *inside, *outside;
} ldx_sidecar_folders;

/* Opens the sidecar in the first place that has one. */
LDX_MUST_USE ldx_status ldx_sidecar_find(ldx_context *ctx, ldx_arena *arena, ldx_snapshot *snapshot,
                                         bool is_pinned, ldx_sidecar_folders *folders,
                                         ldx_catalog **catalog);
/* Moves what lies inside to the outside. Readers find a whole sidecar at every moment, and the next
 * call finishes a move that was cut short. */
LDX_MUST_USE ldx_status ldx_sidecar_move_out(ldx_context *ctx, ldx_store *store,
                                             const ldx_sidecar_folders *folders);

/* These name what ldx_sidecar_find is likely to ask the store: see lookahead.h. */
void ldx_sidecar_expect(ldx_context *ctx, ldx_store *store, const char *path, bool has_versions);
void ldx_sidecar_expect_again(ldx_context *ctx, ldx_store *store, const ldx_catalog *earlier);

#endif
