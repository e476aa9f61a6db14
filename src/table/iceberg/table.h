/* One snapshot of an Iceberg table, as the files of this folder share it. */
#ifndef LDX_TABLE_ICEBERG_TABLE_H
#define LDX_TABLE_ICEBERG_TABLE_H

#include "base/json.h"
#include "table/file_table.h"

typedef enum ldx_iceberg_transform {
    LDX_ICEBERG_UNKNOWN,
    LDX_ICEBERG_VOID,
    LDX_ICEBERG_IDENTITY,
    LDX_ICEBERG_BUCKET,
    LDX_ICEBERG_TRUNCATE,
    LDX_ICEBERG_YEAR,
    LDX_ICEBERG_MONTH,
    LDX_ICEBERG_DAY,
    LDX_ICEBERG_HOUR
} ldx_iceberg_transform;

typedef struct ldx_iceberg_partition_field {
    const char *name;
    int32_t source_id;
    ldx_iceberg_transform transform;
    int64_t argument; /* the number of buckets, or the width */
    ldx_type type;    /* of its values */
} ldx_iceberg_partition_field;

typedef struct ldx_iceberg_spec {
    int64_t id;
    size_t count;
    const ldx_iceberg_partition_field *fields;
    bool is_partitioned;
} ldx_iceberg_spec;

typedef enum ldx_iceberg_content {
    LDX_ICEBERG_DATA,
    LDX_ICEBERG_POSITION_DELETES,
    LDX_ICEBERG_EQUALITY_DELETES,
    LDX_ICEBERG_DELETION_VECTOR
} ldx_iceberg_content;

/* The keys of its partition are places in the spec, and those of its statistics are field ids. */
typedef struct ldx_iceberg_file {
    ldx_listed_file base;
    int64_t spec_id, sequence;
    ldx_iceberg_content content;
} ldx_iceberg_file;

typedef struct ldx_iceberg_delete_file {
    ldx_iceberg_file base;
    const char *target; /* the name of the one data file that it is for; or NULL */
    uint64_t offset;    /* of a deletion vector */
    ldx_bytes key_ids;  /* of int32_t: the fields that equality deletes compare */
} ldx_iceberg_delete_file;

typedef struct ldx_iceberg_table {
    ldx_file_table base;
    const char *metadata_path;
    const char *location; /* where the metadata believes the table to be */
    json_t *metadata;     /* without its history, once the table is open */
    json_t *name_mapping; /* or NULL */
    ldx_buffer specs;     /* of ldx_iceberg_spec, by id */
    const ldx_iceberg_spec *default_spec;
    ldx_buffer versions; /* of int64_t: each snapshot's sequence */
    ldx_buffer deletes;  /* of pointers to ldx_iceberg_delete_file */
} ldx_iceberg_table;

static inline int64_t ldx_iceberg_integer(const json_t *object, const char *key, int64_t absent) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : absent;
}

static inline const char *ldx_iceberg_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static inline const ldx_iceberg_file *ldx_iceberg_data_file(const ldx_iceberg_table *table,
                                                            size_t part) {
    return (const ldx_iceberg_file *)ldx_file_table_file(&table->base, part);
}

/* metadata.c */

void ldx_iceberg_expect(ldx_context *ctx, const ldx_table_address *address);
ldx_status ldx_iceberg_detect(ldx_context *ctx, const ldx_table_address *address, bool *found);
/* Finds and reads the current metadata file, and sets the table's paths and id. */
LDX_MUST_USE ldx_status ldx_iceberg_read_metadata(ldx_context *ctx,
                                                  const ldx_table_address *address,
                                                  ldx_iceberg_table *table);

/* history.c */

/* Sets the version, and gives its snapshot, which is NULL for a table that has none. */
LDX_MUST_USE ldx_status ldx_iceberg_choose_snapshot(ldx_context *ctx,
                                                    const ldx_table_address *address,
                                                    ldx_iceberg_table *table,
                                                    const json_t **snapshot);

/* schema.c */

/* Sets the columns of the schema that `schema_version` names. */
LDX_MUST_USE ldx_status ldx_iceberg_read_schema(ldx_context *ctx, ldx_iceberg_table *table);
/* The column that holds a field in the last schema that has it. Its structs keep only the way to
 * that field. LDX_NOT_FOUND if no schema has it. */
LDX_MUST_USE ldx_status ldx_iceberg_find_field(ldx_context *ctx, const ldx_iceberg_table *table,
                                               int32_t id, ldx_arena *arena, ldx_field *column,
                                               ldx_field_mapping *mapping);

/* partitions.c */

LDX_MUST_USE ldx_status ldx_iceberg_read_specs(ldx_context *ctx, ldx_iceberg_table *table);
/* NULL if there is none with that id. */
const ldx_iceberg_spec *ldx_iceberg_find_spec(const ldx_iceberg_table *table, int64_t id);
/* The shortest form of a big-endian integer. */
ldx_bytes ldx_iceberg_trim_decimal(ldx_bytes bytes);
extern const ldx_file_table_ops ldx_iceberg_file_ops;

/* manifests.c */

/* Lists the snapshot's data and delete files. Manifests that `previous` has are not read again. */
LDX_MUST_USE ldx_status ldx_iceberg_read_manifests(ldx_context *ctx, ldx_iceberg_table *table,
                                                   const json_t *snapshot,
                                                   const ldx_iceberg_table *previous);

/* position_deletes.c and equality_deletes.c */

LDX_MUST_USE ldx_status ldx_iceberg_mark_positions(ldx_context *ctx, const ldx_iceberg_table *table,
                                                   ldx_rowset *deleted);
LDX_MUST_USE ldx_status ldx_iceberg_mark_equal_rows(ldx_context *ctx,
                                                    const ldx_iceberg_table *table,
                                                    ldx_rowset *deleted);

#endif
