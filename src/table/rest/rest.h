/* Tables that are found by name in a REST catalog, Iceberg's or Paimon's. The catalog says where a
 * table is and which state of it is current, and may give the credentials for its files. */
#ifndef LDX_TABLE_REST_REST_H
#define LDX_TABLE_REST_REST_H

#include "base/json.h"
#include "store/store.h"

#define LDX_CATALOG_KEY "catalog"
#define LDX_CATALOG_PREFIX "catalog."

/* A session has at most one, which outlives its tables and stores. Safe for many threads. */
typedef struct ldx_rest_catalog ldx_rest_catalog;

/* From a session's options; NULL if they name none. It sends no request yet. */
LDX_MUST_USE ldx_status ldx_rest_catalog_open(ldx_context *ctx, const ldx_options *options,
                                              ldx_rest_catalog **catalog);
void ldx_rest_catalog_close(ldx_rest_catalog *catalog);
/* It holds no secret. */
const char *ldx_rest_catalog_url(const ldx_rest_catalog *catalog);

/* Whether a table's address is a name rather than a path or a URL. */
bool ldx_rest_is_name(const char *address);

typedef enum ldx_rest_protocol {
    LDX_REST_UNKNOWN,
    LDX_REST_ICEBERG,
    LDX_REST_PAIMON
} ldx_rest_protocol;

/* What the catalog said of a table at one time. */
typedef struct ldx_rest_table {
    ldx_rest_catalog *catalog;
    ldx_rest_protocol protocol;
    const char *name;
    const char *url; /* of the table in the catalog */
    const char *location;
    json_t *reply; /* without credentials, once the store is open */
    /* Paimon's: a table that is not external is committed to through the catalog, which then also
     * tells the newest snapshot. That is NULL before the first. */
    bool takes_commits, tells_snapshot;
    json_t *snapshot;
    ldx_arena arena;
} ldx_rest_table;

/* Refuses a table whose rows the catalog would have a reader filter or mask. The caller closes
 * `*table`, also on failure. */
LDX_MUST_USE ldx_status ldx_rest_table_open(ldx_context *ctx, ldx_rest_catalog *catalog,
                                            const char *name, ldx_rest_table **table);
void ldx_rest_table_close(ldx_rest_table *table);
/* As ldx_store_open, with the settings and credentials that the catalog gives. */
LDX_MUST_USE ldx_status ldx_rest_table_open_store(ldx_context *ctx, ldx_rest_table *table,
                                                  ldx_store **store, char **path);
/* Posts to the table's URL followed by `tail`, and may do so more than once. `tail` and `reply` may
 * be NULL. The caller owns `*reply`, also on failure. */
LDX_MUST_USE ldx_status ldx_rest_table_post(ldx_context *ctx, const ldx_rest_table *table,
                                            const char *tail, const json_t *body, json_t **reply);

#endif
