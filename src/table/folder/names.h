/* Which entries of a folder are Parquet data, by their names and first bytes. */
#ifndef LDX_TABLE_FOLDER_NAMES_H
#define LDX_TABLE_FOLDER_NAMES_H

#include "store/store.h"

typedef enum ldx_folder_role {
    LDX_ROLE_HIDDEN, /* readers of the folder pass over it */
    LDX_ROLE_FOLDER,
    LDX_ROLE_DATA,
    LDX_ROLE_UNKNOWN, /* data if ldx_folder_has_magic says so */
    LDX_ROLE_OTHER
} ldx_folder_role;

ldx_folder_role ldx_folder_role_of(const ldx_entry *entry);
/* Whether the file starts as Parquet files do. */
LDX_MUST_USE ldx_status ldx_folder_has_magic(ldx_context *ctx, ldx_store *store, const char *path,
                                             bool *found);

#endif
