/* A segment that Lance's own builder has written but not committed, as a binding describes it.
 * engine/write/README.md gives the members. */
#ifndef LDX_TABLE_LANCE_UNCOMMITTED_H
#define LDX_TABLE_LANCE_UNCOMMITTED_H

#include "table/catalog.h"

#define LDX_LANCE_SEGMENT_FORMAT "lance-segment"

/* The record's paths are relative, and its type and column name are empty, for the catalog's
 * `adopt`. `*uri` borrows from `json`. The caller releases `record`, also on failure. */
LDX_MUST_USE ldx_status ldx_lance_read_uncommitted(ldx_context *ctx, const json_t *json,
                                                   const char **uri, ldx_segment_record *record);

#endif
