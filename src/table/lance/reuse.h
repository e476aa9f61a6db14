/* The fragment reuse index: the record of compactions that left index files as they were. Those
 * files go on naming rows by addresses in fragments that are gone. */
#ifndef LDX_TABLE_LANCE_REUSE_H
#define LDX_TABLE_LANCE_REUSE_H

#include "table/lance/manifest.h"

#define LDX_LANCE_REUSE_INDEX "__lance_frag_reuse"

/* Starts zeroed, which stands for no such compaction. */
typedef struct ldx_lance_reuse {
    ldx_buffer external;
    ldx_buffer compactions;   /* of ldx_bytes: a Version message for each, from the oldest */
    ldx_buffer old_addresses; /* of ldx_id_run: every former address of a row that still exists */
} ldx_lance_reuse;

/* `folder` is that of the index's files. */
LDX_MUST_USE ldx_status ldx_lance_reuse_read(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                             ldx_bytes details, const char *folder,
                                             ldx_lance_reuse *reuse);
void ldx_lance_reuse_release(ldx_lance_reuse *reuse);

/* Replaces fragment ids by those of the fragments that they became. As in stock Lance, the result
 * of a rewrite counts only if all of its sources were in the set. */
LDX_MUST_USE ldx_status ldx_lance_reuse_follow(ldx_context *ctx, const ldx_lance_reuse *reuse,
                                               ldx_rowset *fragments);

#endif
