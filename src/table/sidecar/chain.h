/* The sidecar's version files. Each is written once, by put-if-absent. */
#ifndef LDX_TABLE_SIDECAR_CHAIN_H
#define LDX_TABLE_SIDECAR_CHAIN_H

#include "table/catalog.h"

#define LDX_SIDECAR_VERSIONS "versions"
/* From the root and the number. */
#define LDX_SIDECAR_VERSION_PATH "%s/" LDX_SIDECAR_VERSIONS "/%" PRId64 ".json"
#define LDX_SIDECAR_SEGMENTS "segments"

typedef struct ldx_sidecar_link {
    int64_t number;
    uint64_t size;
    int64_t modified_nanos;
} ldx_sidecar_link;

/* Starts zeroed. In one that was read, everything lives in `json`. */
typedef struct ldx_sidecar_version {
    json_t *json;
    const char *table_path;
    const char *table_id;  /* or NULL */
    int64_t table_version; /* the newest when this was committed */
    ldx_uuid commit;
    json_t *commits;      /* the UUIDs of this commit and of those before it, newest first */
    json_t *definitions;  /* these two are NULL in format 1 */
    json_t *record_files; /* see records.h */
    json_t *segments;
} ldx_sidecar_version;

/* Sets `links` (of ldx_sidecar_link) to the versions that exist, ascending. */
LDX_MUST_USE ldx_status ldx_sidecar_list(ldx_context *ctx, const ldx_catalog *catalog,
                                         ldx_buffer *links);
/* The caller frees it. */
char *ldx_sidecar_version_path(ldx_context *ctx, const ldx_catalog *catalog, int64_t number);
/* Replaces what `version` holds. */
LDX_MUST_USE ldx_status ldx_sidecar_read(ldx_context *ctx, const ldx_catalog *catalog,
                                         int64_t number, ldx_sidecar_version *version);
/* Publishes the version after the catalog's, which is `base`, with the commit, definitions, record
 * files and segments of `next`. LDX_CONFLICT if there is or has been one. */
LDX_MUST_USE ldx_status ldx_sidecar_write(ldx_context *ctx, const ldx_catalog *catalog,
                                          const ldx_sidecar_version *base,
                                          const ldx_sidecar_version *next);
/* Whether it was written for a table that has since been dropped and made again. */
bool ldx_sidecar_is_foreign(const ldx_sidecar_version *version, const ldx_snapshot *snapshot);
void ldx_sidecar_version_release(ldx_sidecar_version *version);

/* Sets `text` to a path in ASCII, with a NUL after it: JSON takes only UTF-8, and a path need not
 * be. */
LDX_MUST_USE ldx_status ldx_sidecar_escape(ldx_context *ctx, const char *name, ldx_buffer *text);
/* Adds the version's path, and what to do about it, to an error in its content. */
ldx_status ldx_sidecar_failed_in(ldx_context *ctx, ldx_status status, const ldx_catalog *catalog,
                                 int64_t number);

/* The catalog's visit_unused. */
LDX_MUST_USE ldx_status ldx_sidecar_visit_unused(ldx_context *ctx, ldx_catalog *catalog,
                                                 ldx_unused_file_fn visit, void *payload);

#endif
