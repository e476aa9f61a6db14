/* The catalog for tables, and index types, that have no place in the table's own metadata: a chain
 * of numbered JSON files beside the data. It serves any snapshot. docs/formats.md has the format.
 */
#ifndef LDX_TABLE_SIDECAR_SIDECAR_H
#define LDX_TABLE_SIDECAR_SIDECAR_H

#include "table/catalog.h"

typedef struct ldx_sidecar_address {
    ldx_store *store;
    const char *folder;
    bool is_index_location; /* the user named the folder, so it may be another table's */
    bool is_pinned;         /* the snapshot's version was asked for: take the indexes it had */
} ldx_sidecar_address;

/* The folder need not exist: the catalog is then empty, at the cost of one listing. `snapshot` and
 * the store outlive the catalog. */
LDX_MUST_USE ldx_status ldx_sidecar_open(ldx_context *ctx, ldx_snapshot *snapshot,
                                         const ldx_sidecar_address *address, ldx_catalog **catalog);
/* The coverage of a segment whose rows have moved: `ids` gives each its place in the snapshot. */
LDX_MUST_USE ldx_status ldx_sidecar_cover_moved(ldx_context *ctx, ldx_catalog *catalog,
                                                size_t column, const json_t *former,
                                                const ldx_id_map *ids, json_t **coverage);
/* Accepts NULL. */
void ldx_sidecar_close(ldx_catalog *catalog);

#endif
