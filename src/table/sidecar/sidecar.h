/* The catalog for tables, and index types, that have no place in the table's own metadata: a chain
 * of numbered JSON files beside the data. It serves any snapshot. docs/sidecar.md has the format.
 */
#ifndef LDX_TABLE_SIDECAR_SIDECAR_H
#define LDX_TABLE_SIDECAR_SIDECAR_H

#include "table/catalog.h"

/* `folder` is the table's own folder or the index location, and need not exist: the catalog is then
 * empty, at the cost of one listing. `snapshot` and `store` outlive the catalog. */
LDX_MUST_USE ldx_status ldx_sidecar_open(ldx_context *ctx, ldx_snapshot *snapshot, ldx_store *store,
                                         const char *folder, ldx_catalog **catalog);
/* Accepts NULL. */
void ldx_sidecar_close(ldx_catalog *catalog);

#endif
