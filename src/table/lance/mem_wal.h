/* The system index of a table that takes writes through Lance's MemWAL. It refers to other indexes
 * by name: those that its writers maintain, and how far each has caught up with the log. */
#ifndef LDX_TABLE_LANCE_MEM_WAL_H
#define LDX_TABLE_LANCE_MEM_WAL_H

#include "base/json.h"
#include "table/lance/manifest.h"

#define LDX_LANCE_MEM_WAL_INDEX "__lance_mem_wal"

/* `entry` is the system index's IndexMetadata, with NULL data if the table has none. */
LDX_MUST_USE ldx_status ldx_lance_mem_wal_find(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                               ldx_bytes *entry);
/* Whether the log's writers fail without an index of this name. */
LDX_MUST_USE ldx_status ldx_lance_mem_wal_needs(ldx_context *ctx, ldx_bytes entry, const char *name,
                                                bool *needs);
/* Appends the entry to an index section, as it must be in `version`, which changes the indexes
 * whose names are the keys of `changed`. */
LDX_MUST_USE ldx_status ldx_lance_mem_wal_put(ldx_context *ctx, ldx_bytes entry,
                                              const json_t *changed, int64_t version,
                                              ldx_buffer *section);

#endif
