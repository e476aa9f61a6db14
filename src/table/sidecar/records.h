/* The records of a sidecar version's segments. A few stand in the version's own file. The others
 * are in record files, which later versions name again, so a commit writes little but its change.
 */
#ifndef LDX_TABLE_SIDECAR_RECORDS_H
#define LDX_TABLE_SIDECAR_RECORDS_H

#include "table/sidecar/chain.h"

#define LDX_SIDECAR_RECORDS "records"

/* Appends all of the version's records to `records`, in order. `loaded` is an object that has the
 * records of each file under its name; files that it lacks are read into it. */
LDX_MUST_USE ldx_status ldx_sidecar_load_records(ldx_context *ctx, const ldx_catalog *catalog,
                                                 const ldx_sidecar_version *version, json_t *loaded,
                                                 json_t *records);
/* Fills `next->record_files` and `next->segments`, which start empty, with the records of `base`
 * after the change, and writes the record files that are new. `loaded` has those of `base`. */
LDX_MUST_USE ldx_status ldx_sidecar_store_records(ldx_context *ctx, const ldx_catalog *catalog,
                                                  const ldx_sidecar_version *base,
                                                  const json_t *loaded, const ldx_change *change,
                                                  ldx_sidecar_version *next);
/* Deletes the record files that were written for a version that was not published. */
void ldx_sidecar_discard_records(const ldx_context *ctx, const ldx_catalog *catalog,
                                 const ldx_sidecar_version *next);

#endif
