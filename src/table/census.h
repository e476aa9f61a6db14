/* What every catalog's visit_unused is made of: mark what some version names, then list folders and
 * offer the rest. */
#ifndef LDX_TABLE_CENSUS_H
#define LDX_TABLE_CENSUS_H

#include "table/catalog.h"

typedef struct ldx_census {
    ldx_catalog *catalog;
    ldx_unused_file_fn visit;
    void *payload;
    json_t *used; /* has a key for each file name and UUID that is marked */
    ldx_arena paths;
} ldx_census;

/* A folder being listed: the payload of each ldx_entry_fn here. */
typedef struct ldx_census_folder {
    ldx_census *census;
    const char *path;
    const void *detail; /* the lister's own */
} ldx_census_folder;

typedef ldx_status (*ldx_census_fn)(ldx_context *ctx, const ldx_census_folder *root);

/* Runs `take` on the catalog's root, with nothing marked. */
LDX_MUST_USE ldx_status ldx_census_take(ldx_context *ctx, ldx_catalog *catalog, ldx_census_fn take,
                                        ldx_unused_file_fn visit, void *payload);

/* A NULL name marks nothing. */
LDX_MUST_USE ldx_status ldx_census_mark(ldx_context *ctx, ldx_census *census, const char *name);
/* Marks the UUID that `text` starts with, if it does. */
LDX_MUST_USE ldx_status ldx_census_mark_uuid(ldx_context *ctx, ldx_census *census,
                                             const char *text);
/* Whether `text` starts with a UUID that is not marked. */
bool ldx_census_is_unused(const ldx_census *census, const char *text, ldx_uuid *uuid);

/* Lives as long as the census; NULL when out of memory. */
const char *ldx_census_path(ldx_context *ctx, const ldx_census_folder *parent, const char *name);
LDX_MUST_USE ldx_status ldx_census_list(ldx_context *ctx, const ldx_census_folder *parent,
                                        const char *name, const void *detail, ldx_entry_fn visit);

/* Passes an entry of `parent` to the census's visitor, unless it is a folder. */
LDX_MUST_USE ldx_status ldx_census_offer(ldx_context *ctx, const ldx_census_folder *parent,
                                         const ldx_entry *entry, const ldx_uuid *uuid);
/* Offers the files in a folder that a killed commit left half written. */
LDX_MUST_USE ldx_status ldx_census_offer_leftovers(ldx_context *ctx,
                                                   const ldx_census_folder *parent,
                                                   const char *name);
/* Offers the advice files of segments whose UUID is not marked. */
LDX_MUST_USE ldx_status ldx_census_offer_advice(ldx_context *ctx, const ldx_census_folder *root);

#endif
