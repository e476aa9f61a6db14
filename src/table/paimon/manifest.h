/* Data files, as Paimon's manifests add and delete them. */
#ifndef LDX_TABLE_PAIMON_MANIFEST_H
#define LDX_TABLE_PAIMON_MANIFEST_H

#include "table/paimon/schema.h"

/* Top-level fields in a file's order. The id is -1 for a system field. */
typedef struct ldx_paimon_fields {
    size_t count;
    const int32_t *ids;
    bool has_partial_rows; /* some entry stands for only a part of a ROW column */
} ldx_paimon_fields;

typedef struct ldx_paimon_file {
    const char *name;
    const char *external_uri; /* or NULL */
    ldx_bytes partition;      /* a BinaryRow */
    uint64_t partition_hash;
    int64_t bucket;
    uint64_t size;
    uint64_t rows;
    int64_t first_row_id; /* or -1 */
    int64_t schema_id;
    const ldx_paimon_schema *schema;

    /* A file's sequence number is the id of the snapshot that added it. Compaction gives its output
     * the highest of its inputs', so there it is only a bound. */
    int64_t sequence;
    bool is_compacted;
    ldx_paimon_fields fields;
    const int64_t *field_sequences; /* closer bounds, one for each field; or NULL */

    ldx_paimon_fields described; /* by the statistics below */
    ldx_bytes minima, maxima;    /* BinaryRows */
    const int64_t *null_counts;  /* -1 where unknown; or NULL */

    /* In a table with a primary key. */
    int64_t level;
    ldx_bytes least_key, greatest_key; /* BinaryRows */
    bool may_retract;                  /* some rows may only say that their key is deleted */

    uint64_t identity; /* a hash of all that a deletion must match */
    size_t order;      /* among the entries read */
    bool is_deletion;
} ldx_paimon_file;

/* Starts zeroed. */
typedef struct ldx_paimon_files {
    ldx_buffer items; /* of ldx_paimon_file */
    /* Pointers to the parsed manifests, which hold what the items point at. A manifest never
     * changes, so versions of a table share it. */
    ldx_buffer manifests;
    ldx_buffer listed; /* the same, in the order of their lists */
} ldx_paimon_files;

/* Reads the entries of every manifest in a manifest list. */
LDX_MUST_USE ldx_status ldx_paimon_files_read(ldx_context *ctx, const ldx_snapshot *table,
                                              const ldx_paimon_schemas *schemas, const char *list,
                                              ldx_paimon_files *files);
/* The same as the next call gives, for a version with the manifest lists of `previous`. */
LDX_MUST_USE ldx_status ldx_paimon_files_share(ldx_context *ctx, const ldx_paimon_schemas *schemas,
                                               const ldx_paimon_files *previous,
                                               ldx_paimon_files *files);
/* Reads the files of a version, in the order of their entries. `previous` is what this call gave
 * for another version of the table, or NULL: its manifests are not read again. */
LDX_MUST_USE ldx_status ldx_paimon_files_read_live(ldx_context *ctx, const ldx_snapshot *table,
                                                   const ldx_paimon_schemas *schemas,
                                                   const ldx_paimon_commit *commit,
                                                   const ldx_paimon_files *previous,
                                                   ldx_paimon_files *files);
void ldx_paimon_files_release(ldx_paimon_files *files);

/* Of a partition's values, since writers need not lay its BinaryRow out alike. */
uint64_t ldx_paimon_hash_partition(const ldx_paimon_schema *schema, ldx_bytes row);

/* False if the field is not among them. `at` may be NULL. */
bool ldx_paimon_fields_find(const ldx_paimon_fields *fields, int32_t id, size_t *at);

#endif
