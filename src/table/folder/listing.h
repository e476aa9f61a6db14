/* Which files of a folder are its data. */
#ifndef LDX_TABLE_FOLDER_LISTING_H
#define LDX_TABLE_FOLDER_LISTING_H

#include "table/snapshot.h"

typedef struct ldx_folder_entry {
    const char *path;
    const char *name; /* the end of `path`, below the table's folder */
    uint64_t size;
    int64_t modified_nanos;
    uint64_t tag;
    bool is_data; /* false only during the listing, while the file's first bytes are not known */
} ldx_folder_entry;

/* Appends to `files` (of ldx_folder_entry), in the order of their names. Refuses a folder that is,
 * holds or belongs to a table whose log decides which files count, unless it is Spark's streaming
 * log. */
LDX_MUST_USE ldx_status ldx_folder_list(ldx_context *ctx, const ldx_table_address *address,
                                        ldx_arena *arena, ldx_buffer *files);

#endif
