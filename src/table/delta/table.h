/* One version of a Delta Lake table, as the files of this folder share it. */
#ifndef LDX_TABLE_DELTA_TABLE_H
#define LDX_TABLE_DELTA_TABLE_H

#include "base/json.h"
#include "table/file_table.h"

#define LDX_DELTA_LOG "_delta_log"

/* Where a deletion vector is. */
typedef struct ldx_delta_vector {
    char storage; /* 'u', 'p' or 'i'; 0 if there is none */
    ldx_bytes text;
    int64_t offset;
} ldx_delta_vector;

/* The keys of its summaries are from ldx_delta_key, and their values are text. */
typedef struct ldx_delta_file {
    ldx_listed_file base;
    ldx_delta_vector vector;
} ldx_delta_file;

typedef struct ldx_delta_table {
    ldx_file_table base;
    json_t *protocol, *metadata; /* the last actions of those kinds */
    json_t *schema;
    const size_t *partition_columns;
    uint64_t commit_stamp; /* tells the version's commit file from another of its name; or 0 */
} ldx_delta_table;

static inline const char *ldx_delta_property(const ldx_delta_table *table, const char *key) {
    return json_string_value(
        json_object_get(json_object_get(table->metadata, "configuration"), key));
}

/* table.c */

/* As ldx_file_name_of_uri, for the log's URIs, which have escapes. */
LDX_MUST_USE ldx_status ldx_delta_name_of_uri(ldx_context *ctx, const ldx_delta_table *table,
                                              ldx_bytes uri, ldx_buffer *name);

/* schema.c */

/* Checks the protocol, and sets the table's id, columns and partition keys. */
LDX_MUST_USE ldx_status ldx_delta_read_schema(ldx_context *ctx, ldx_delta_table *table);

/* statistics.c */

/* Of a column's physical name, in either case. */
uint64_t ldx_delta_key(ldx_bytes name);
extern const ldx_file_table_ops ldx_delta_file_ops;

/* deletions.c: a member of ldx_table_format */

ldx_status ldx_delta_mark_deleted(ldx_context *ctx, ldx_snapshot *snapshot, ldx_rowset *deleted);

#endif
