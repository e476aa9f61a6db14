/* A Paimon table's schemas. Every change of a column or an option makes a new one, and each data
 * file is read by the one that it was written under. */
#ifndef LDX_TABLE_PAIMON_SCHEMA_H
#define LDX_TABLE_PAIMON_SCHEMA_H

#include "table/paimon/metadata.h"

/* The table option that records which others lakedex has set. Its value is the JSON of
 * {key: {"value": lakedex's, "before": the owner's, if there was one}}. */
#define LDX_PAIMON_OWN_OPTIONS "lakedex.options"

typedef struct ldx_paimon_schema {
    int64_t id;
    json_t *json;        /* holds the strings */
    json_t *own_options; /* that record, less the options that were changed since; or NULL */
    ldx_type row;        /* a struct of the columns */
    size_t partition_key_count;
    const char **partition_keys;
    size_t *partition_columns;
    /* The fields in a data file that does not list its own. */
    size_t usual_field_count;
    int32_t *usual_field_ids;
} ldx_paimon_schema;

/* Starts zeroed. */
typedef struct ldx_paimon_schemas {
    size_t count;
    ldx_paimon_schema *items; /* oldest first */
    ldx_arena arena;
} ldx_paimon_schemas;

/* Reads them all; there is at least one. A managed table's end with the catalog's, or with
 * `needed` if that is later. */
LDX_MUST_USE ldx_status ldx_paimon_schemas_read(ldx_context *ctx, const ldx_snapshot *table,
                                                int64_t needed, ldx_paimon_schemas *schemas);
void ldx_paimon_schemas_release(ldx_paimon_schemas *schemas);
LDX_MUST_USE ldx_status ldx_paimon_schemas_find(ldx_context *ctx, const ldx_paimon_schemas *schemas,
                                                int64_t id, const ldx_paimon_schema **schema);

bool ldx_paimon_has_primary_key(const ldx_paimon_schema *schema);
/* A table option, or NULL. */
const char *ldx_paimon_option(const ldx_paimon_schema *schema, const char *key);
/* The same as the owner left it, without what lakedex has set. */
const char *ldx_paimon_owner_option(const ldx_paimon_schema *schema, const char *key);
/* NAME, if the key is "fields.`column`.NAME"; else NULL. */
const char *ldx_paimon_column_option_name(const char *key, const char *column);
/* Ignores case, as Paimon does. */
bool ldx_paimon_option_is(const ldx_paimon_schema *schema, const char *key, const char *value);

#endif
