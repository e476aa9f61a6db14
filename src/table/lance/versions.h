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
    int64_t staged_nanos;  /* when that was written */
    bool counts_down;
    ldx_buffer *all; /* if set, its content is replaced by the versions, as ascending int64_t */
} ldx_lance_listing;

/* Of `listing`, only `all` is read. */
LDX_MUST_USE ldx_status ldx_lance_list_versions(ldx_context *ctx, ldx_store *store,
                                                const char *root, ldx_lance_listing *listing);
/* The same, but fails if the newest version is only staged: whether it counts is recorded in an
 * external manifest store. A commit that is under way gets a moment to finish. */
LDX_MUST_USE ldx_status ldx_lance_list_committed_versions(ldx_context *ctx, ldx_store *store,
                                                          const char *root,
                                                          ldx_lance_listing *listing);
/* How many of a listing's versions are lower than this one. */
size_t ldx_lance_versions_below(const ldx_buffer *all, int64_t version);
/* `at` is a number or a tag. */
LDX_MUST_USE ldx_status ldx_lance_resolve_version(ldx_context *ctx, const ldx_lance_home *home,
                                                  const char *at, bool by_number, int64_t *version);
/* To be freed; NULL when out of memory. */
char *ldx_lance_manifest_path(ldx_context *ctx, const ldx_lance_home *home, int64_t version);

/* That of `version` and the next: see lookahead.h. */
void ldx_lance_expect_manifests(ldx_context *ctx, ldx_store *store, const ldx_lance_home *home,
                                int64_t version);

#endif
