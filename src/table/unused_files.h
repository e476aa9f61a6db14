/* What every catalog's visit_unused is made of: mark what some version names, then list folders and
 * offer the rest. */
#ifndef LDX_TABLE_UNUSED_FILES_H
#define LDX_TABLE_UNUSED_FILES_H

#include "table/catalog.h"

typedef struct ldx_unused_search {
    ldx_catalog *catalog;
    ldx_unused_file_fn visit;
    void *payload;
    json_t *used; /* has a key for each file name and UUID that is marked */
    ldx_arena paths;
} ldx_unused_search;

/* A folder being listed: the payload of each ldx_entry_fn here. */
typedef struct ldx_unused_folder {
    ldx_unused_search *search;
    const char *path;
    const void *detail; /* the lister's own */
} ldx_unused_folder;

typedef ldx_status (*ldx_unused_fn)(ldx_context *ctx, const ldx_unused_folder *root);

/* Runs `find` on the catalog's root, with nothing marked. */
LDX_MUST_USE ldx_status ldx_unused_find(ldx_context *ctx, ldx_catalog *catalog, ldx_unused_fn find,
                                        ldx_unused_file_fn visit, void *payload);

/* A NULL name marks nothing. */
LDX_MUST_USE ldx_status ldx_unused_mark(ldx_context *ctx, ldx_unused_search *search,
                                        const char *name);
/* Marks the UUID that `text` starts with, if it does. */
LDX_MUST_USE ldx_status ldx_unused_mark_uuid(ldx_context *ctx, ldx_unused_search *search,
                                             const char *text);
/* Whether `text` starts with a UUID that is not marked. */
bool ldx_unused_is_unmarked(const ldx_unused_search *search, const char *text, ldx_uuid *uuid);

/* Lives as long as the search; NULL when out of memory. */
const char *ldx_unused_path(ldx_context *ctx, const ldx_unused_folder *parent, const char *name);
LDX_MUST_USE ldx_status ldx_unused_list(ldx_context *ctx, const ldx_unused_folder *parent,
                                        const char *name, const void *detail, ldx_entry_fn visit);

/* Passes an entry of `parent` to the search's visitor, unless it is a folder. */
LDX_MUST_USE ldx_status ldx_unused_offer(ldx_context *ctx, const ldx_unused_folder *parent,
                                         const ldx_entry *entry, const ldx_uuid *uuid);
/* Offers the files in a folder that a killed commit left half written. */
LDX_MUST_USE ldx_status ldx_unused_offer_leftovers(ldx_context *ctx,
                                                   const ldx_unused_folder *parent,
                                                   const char *name);
/* Offers the advice files of segments whose UUID is not marked. */
LDX_MUST_USE ldx_status ldx_unused_offer_advice(ldx_context *ctx, const ldx_unused_folder *root);

#endif
