/* What differs for a table that was found through a REST catalog, whose `rest` is then set. */
#ifndef LDX_TABLE_PAIMON_MANAGED_H
#define LDX_TABLE_PAIMON_MANAGED_H

#include "table/paimon/metadata.h"

/* These two are for any table. */

/* Whether a catalog told the newest snapshot when the table was opened, and its id or 0. */
bool ldx_paimon_managed_id(const ldx_snapshot *table, int64_t *id);
/* Fails with LDX_INVALID for a table that was opened by its path and is known to be managed. */
LDX_MUST_USE ldx_status ldx_paimon_check_not_bypassed(ldx_context *ctx, const ldx_snapshot *table);

/* Copies of what the catalog told, in the form of Paimon's files. NULL when out of memory. */
json_t *ldx_paimon_managed_snapshot(const ldx_snapshot *table);
json_t *ldx_paimon_managed_schema(const ldx_snapshot *table);
/* Asks the catalog again. */
LDX_MUST_USE ldx_status ldx_paimon_read_newest_ids(ldx_context *ctx, const ldx_snapshot *table,
                                                   int64_t *snapshot, int64_t *schema);
/* As ldx_paimon_put_numbered, for the snapshot after `base`. */
LDX_MUST_USE ldx_status ldx_paimon_offer_snapshot(ldx_context *ctx, const ldx_snapshot *table,
                                                  const json_t *base, json_t *snapshot,
                                                  bool *may_be_seen);
/* Makes `options` those of the table, whose schema is `schema`. `*id` is that schema's id, and is
 * raised if another may have been made, also after a failure. */
LDX_MUST_USE ldx_status ldx_paimon_offer_options(ldx_context *ctx, const ldx_snapshot *table,
                                                 const json_t *schema, json_t *options,
                                                 int64_t *id);

#endif
