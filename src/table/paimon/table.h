/* One version of a Paimon table, as the files of this folder share it. */
#ifndef LDX_TABLE_PAIMON_TABLE_H
#define LDX_TABLE_PAIMON_TABLE_H

#include "table/paimon/binary_row.h"
#include "table/paimon/manifest.h"

#include <pthread.h>
#include <stdatomic.h>

/* The files of one part. With data evolution these are all whose row ids overlap: an update adds a
 * file with the changed columns of the same rows. Otherwise there is one. */
typedef struct ldx_paimon_group {
    const ldx_paimon_file *files;
    size_t file_count;
    ldx_range ids;
} ldx_paimon_group;

/* Rows of a part whose values of one field come from one file. */
typedef struct ldx_paimon_piece {
    ldx_range rows;              /* from the part's first */
    const ldx_paimon_file *file; /* NULL where no file has the field, so that it is null */
    uint64_t file_start;         /* the row of the part at which the file starts */
} ldx_paimon_piece;

typedef struct ldx_paimon_table {
    ldx_snapshot base;
    ldx_paimon_commit commit;
    ldx_paimon_schemas schemas;
    const ldx_paimon_schema *schema;
    bool has_data_evolution;
    bool has_row_ids;       /* every file has them, and none has another's; else positions serve */
    ldx_paimon_files files; /* the live ones, in order of position */
    ldx_paimon_group *groups; /* one for each part */
    json_t *index_entries;    /* the index manifest: global indexes and deletion vectors */
    json_t *index_schema;     /* its Avro schema; NULL if there is none */
    ldx_arena arena;

    struct ldx_data_files *data_files;
    pthread_mutex_t listing_lock;
    json_t *listing; /* the path of each file name in the data folders; NULL until needed */
} ldx_paimon_table;

static inline ldx_paimon_table *ldx_paimon_table_of(ldx_snapshot *snapshot) {
    return (ldx_paimon_table *)snapshot;
}

/* groups.c */

/* Sorts the live files into groups and parts. */
LDX_MUST_USE ldx_status ldx_paimon_arrange_files(ldx_context *ctx, ldx_paimon_table *table);
/* The row of the group at which one of its files starts. */
uint64_t ldx_paimon_file_start(const ldx_paimon_group *group, const ldx_paimon_file *file);
/* Moves to the piece after this one:
 *     for (ldx_paimon_piece piece = {0}; ldx_paimon_next_piece(group, id, &piece);) */
bool ldx_paimon_next_piece(const ldx_paimon_group *group, int32_t field_id,
                           ldx_paimon_piece *piece);
/* Whether a file's partition holds `column`, and if so its value there. */
bool ldx_paimon_partition_value(const ldx_paimon_table *table, const ldx_paimon_file *file,
                                size_t column, ldx_paimon_value *value);

/* paths.c */

/* The path for a URI from a manifest. A URI of another store than the table's is left as it is. */
const char *ldx_paimon_path_of_uri(ldx_context *ctx, ldx_arena *arena, const char *uri);
/* Opens the file `name` in the bucket folder of `neighbour`, or at `external_uri` if that is set.
 */
LDX_MUST_USE ldx_status ldx_paimon_open_in_bucket(ldx_context *ctx, ldx_paimon_table *table,
                                                  const ldx_paimon_file *neighbour,
                                                  const char *name, const char *external_uri,
                                                  ldx_reader **reader);
/* A member of ldx_table_format. */
ldx_status ldx_paimon_list_files(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                 size_t column, ldx_buffer *paths);

/* branches.c */

/* Fails if stock readers take some of the table's partitions from another branch. */
LDX_MUST_USE ldx_status ldx_paimon_check_branches(ldx_context *ctx, const ldx_paimon_table *table);

/* primary_keys.c */

/* Keeps the files that stock readers show, and fails if their rows would have to be merged. */
LDX_MUST_USE ldx_status ldx_paimon_select_keyed_files(ldx_context *ctx, ldx_paimon_table *table);
/* Adds the rows that only say that their key is deleted. */
LDX_MUST_USE ldx_status ldx_paimon_mark_retractions(ldx_context *ctx, ldx_paimon_table *table,
                                                    ldx_rowset *deleted);

/* columns.c */

/* Reads a column that the file has beside the table's own. */
LDX_MUST_USE ldx_status ldx_paimon_open_system_column(ldx_context *ctx, ldx_paimon_table *table,
                                                      const ldx_paimon_file *file,
                                                      const ldx_field *column,
                                                      ldx_column_reader **reader);

/* columns.c and deletions.c: members of ldx_table_format */

ldx_status ldx_paimon_open_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                  size_t column, ldx_column_reader **opened);
ldx_status ldx_paimon_check_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                   size_t column);
ldx_status ldx_paimon_visit_zones(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                  size_t column, ldx_field_path inside, ldx_zone_fn visit,
                                  void *payload);
ldx_status ldx_paimon_name_source(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                  size_t column, ldx_buffer *name);
ldx_status ldx_paimon_mark_deleted(ldx_context *ctx, ldx_snapshot *snapshot, ldx_rowset *deleted);

#endif
