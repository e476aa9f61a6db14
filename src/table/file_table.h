/* A version of a table whose metadata lists Parquet files that never change, each of them one part.
 * Iceberg and Delta Lake start their snapshots with this struct. They list the files, map the
 * schema and mark the deletions, and the rest is here. */
#ifndef LDX_TABLE_FILE_TABLE_H
#define LDX_TABLE_FILE_TABLE_H

#include "table/data_file.h"
#include "table/file_list.h"
#include "table/snapshot.h"

typedef struct ldx_file_table ldx_file_table;

/* A column of a file, as the functions below are asked about it. What they give may lie in `arena`.
 */
typedef struct ldx_file_column {
    const ldx_file_table *table;
    const ldx_listed_file *file;
    const ldx_field *field;
    const ldx_field_mapping *mapping;
    ldx_arena *arena;
} ldx_file_column;

typedef struct ldx_file_table_ops {
    /* Whether the file's partition gives the column one value, and that value. */
    ldx_status (*find_constant)(ldx_context *ctx, const ldx_file_column *column, bool *found,
                                ldx_bytes *value);
    /* Narrows a zone that knows nothing, for an ordered type. */
    ldx_status (*describe)(ldx_context *ctx, const ldx_file_column *column, ldx_zone *zone);
    /* Sets a value for each partition key, in the table's arena. */
    ldx_status (*name_partition)(ldx_context *ctx, ldx_file_table *table,
                                 const ldx_listed_file *file, const char **values);
} ldx_file_table_ops;

struct ldx_file_table {
    ldx_snapshot base;
    const ldx_file_table_ops *ops;
    const ldx_field_mapping *mappings;       /* one for each column */
    ldx_field_mapping row_ids, row_versions; /* the columns of lineage that a file may have */
    ldx_buffer files;                        /* of pointers; in the end, one for each part */
    ldx_buffer lists;                        /* of pointers to those that hold them */
    ldx_data_files *data_files;
    ldx_arena arena;
};

/* Takes over a reference to the list, also on failure. */
LDX_MUST_USE ldx_status ldx_file_table_hold(ldx_context *ctx, ldx_file_table *table,
                                            ldx_file_list *list);
/* Call it once the table's id is known. `previous` may be NULL, or of another table. */
LDX_MUST_USE ldx_status ldx_file_table_share_cache(ldx_context *ctx, ldx_file_table *table,
                                                   const ldx_file_table *previous);
/* Makes parts of `files`, in their order, and leaves out those without rows. */
LDX_MUST_USE ldx_status ldx_file_table_finish(ldx_context *ctx, ldx_file_table *table);
void ldx_file_table_release(ldx_file_table *table);

static inline const ldx_listed_file *ldx_file_table_file(const ldx_file_table *table, size_t part) {
    return LDX_BUFFER_ITEMS(&table->files, const ldx_listed_file *)[part];
}

/* Sets `name` to a listed file's name for `uri`, which is taken literally, with a NUL after it.
 * `root` is where the metadata believes the table to be, or NULL. */
LDX_MUST_USE ldx_status ldx_file_name_of_uri(ldx_context *ctx, const char *root, ldx_bytes uri,
                                             ldx_buffer *name);
/* The whole path for such a name, which the caller frees. It must be in the table's store. */
LDX_MUST_USE ldx_status ldx_file_table_path(ldx_context *ctx, const ldx_file_table *table,
                                            const char *name, char **path);
/* A parallel loop whose items each read a file of the table. */
LDX_MUST_USE ldx_status ldx_file_table_for_each(ldx_context *ctx, const ldx_file_table *table,
                                                size_t count, ldx_item_fn run, void *payload);
/* As ldx_data_file_load. */
LDX_MUST_USE ldx_status ldx_file_table_load(ldx_context *ctx, const ldx_file_table *table,
                                            const char *name, ldx_whole_file **whole);
/* Reads any field of any listed Parquet file, whatever its partition says. */
LDX_MUST_USE ldx_status ldx_file_table_open_stored(ldx_context *ctx, const ldx_file_column *column,
                                                   ldx_column_reader **reader);
/* The same for a data file, whose partition may give the value. */
LDX_MUST_USE ldx_status ldx_file_table_open_field(ldx_context *ctx, const ldx_file_column *column,
                                                  ldx_column_reader **reader);

/* Members of ldx_table_format. */
ldx_status ldx_file_table_open_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                      size_t column, ldx_column_reader **reader);
ldx_status ldx_file_table_check_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                       size_t column);
ldx_status ldx_file_table_visit_zones(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                      size_t column, ldx_field_path inside, ldx_zone_fn visit,
                                      void *payload);
ldx_status ldx_file_table_name_source(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                      size_t column, ldx_buffer *name);
ldx_status ldx_file_table_list_files(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                     size_t column, ldx_buffer *paths);
ldx_status ldx_file_table_read_lineage(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                       uint64_t *hashes);

#endif
