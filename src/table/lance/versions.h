/* How a dataset's versions are named and found: manifests in _versions/, tags in _refs/tags/. */
#ifndef LDX_TABLE_LANCE_VERSIONS_H
#define LDX_TABLE_LANCE_VERSIONS_H

#include "table/snapshot.h"

#define LDX_LANCE_VERSIONS "_versions"
#define LDX_LANCE_MANIFEST_SUFFIX ".manifest"

/* Where a dataset lies, and which of the two schemes names its manifests. */
typedef struct ldx_lance_home {
    ldx_store *store;
    const char *root;
    bool counts_down; /* names are 2^64 - 1 - version, so that the newest sorts first */
} ldx_lance_home;

typedef struct ldx_lance_listing {
    int64_t newest;        /* 0 if there is no manifest */
    int64_t newest_staged; /* that a writer has not moved to its final name */
    bool counts_down;
    ldx_buffer *all; /* if set, each version is appended as an int64_t */
} ldx_lance_listing;

/* `listing` starts zeroed but for `all`. */
LDX_MUST_USE ldx_status ldx_lance_list_versions(ldx_context *ctx, ldx_store *store,
                                                const char *root, ldx_lance_listing *listing);
/* `at` is a number or a tag. */
LDX_MUST_USE ldx_status ldx_lance_resolve_version(ldx_context *ctx, const ldx_lance_home *home,
                                                  const char *at, bool by_number, int64_t *version);
/* To be freed; NULL when out of memory. */
char *ldx_lance_manifest_path(ldx_context *ctx, const ldx_lance_home *home, int64_t version);

#endif
