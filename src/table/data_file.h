/* The Parquet data files of a table, whatever its format. The format says which file holds a column
 * and what the column was called when the file was written; this reads it in its present type.
 *
 * Footers and page positions are kept in the session's cache, from one version to the next. No file
 * stays open between reads. Safe for many threads. */
#ifndef LDX_TABLE_DATA_FILE_H
#define LDX_TABLE_DATA_FILE_H

#include "base/cache.h"
#include "format/parquet/parquet.h"
#include "table/field_mapping.h"

/* What the versions of a table have in the cache. */
typedef struct ldx_data_files ldx_data_files;

/* Shares `previous` unless that is NULL. NULL when out of memory. */
ldx_data_files *ldx_data_files_open(ldx_context *ctx, ldx_data_files *previous);
/* Accepts NULL. */
void ldx_data_files_close(ldx_data_files *files);

typedef struct ldx_data_file ldx_data_file;
struct ldx_data_file {
    ldx_data_files *files;
    ldx_store *store;
    /* These five tell it from every other file that the table has or had. */
    const char *name;
    ldx_bytes partition; /* where names are unique only within one */
    uint64_t size;
    int64_t modified_nanos; /* with a manifest, what that says, or 0 */
    uint64_t tag; /* the store's, as from ldx_reader_tag; with a manifest, a bucket or the like */

    /* With a manifest, a file never changes, has `rows` rows and every `field` that is asked of it,
     * and a column may have gone from integers to floats. Without one, `name` is its path, it may
     * be replaced at any time, and a column that it lacks or has no value in is null. */
    bool has_manifest;
    uint64_t rows;
    /* Finds and opens a file of a manifest, if it is not cached. */
    ldx_status (*open)(ldx_context *ctx, const ldx_data_file *file, ldx_reader **reader);
};

typedef struct ldx_data_column {
    const ldx_type *type; /* the present one, which outlives a reader */
    /* The column when the file was written. Nested fields that have ids are matched through it. */
    const ldx_field *field;
    /* In place of `field`, where the table does not record what each file holds. */
    const ldx_field_mapping *mapping;
    size_t likely_place; /* among the file's columns */
} ldx_data_column;

/* The reader does not refer to `file` itself, but to what that points at. */
LDX_MUST_USE ldx_status ldx_data_file_open_column(ldx_context *ctx, const ldx_data_file *file,
                                                  ldx_data_column column,
                                                  ldx_column_reader **reader);
LDX_MUST_USE ldx_status ldx_data_file_visit_zones(ldx_context *ctx, const ldx_data_file *file,
                                                  ldx_data_column column, ldx_field_path inside,
                                                  ldx_zone_fn visit, void *payload);
/* All of a file that goes with the data and never changes, such as one of deleted rows. */
typedef struct ldx_whole_file {
    ldx_cached cached;
    ldx_buffer bytes;
    char path[];
} ldx_whole_file;

/* `file->files` may be NULL, and `file->open` too if `name` is its path. The caller drops `*whole`.
 */
LDX_MUST_USE ldx_status ldx_data_file_load(ldx_context *ctx, const ldx_data_file *file,
                                           ldx_whole_file **whole);
/* Whose entries in the cache last as long as the table's footers. A key must end in two NULs. */
ldx_cache_owner *ldx_data_files_owner(ldx_data_files *files);
/* Caches a footer that the format has read itself, and takes it over, also on failure. */
LDX_MUST_USE ldx_status ldx_data_file_keep(ldx_context *ctx, const ldx_data_file *file,
                                           ldx_parquet *footer);

/* Refuses a file that must be read whole, and alone passes the memory budget. */
LDX_MUST_USE ldx_status ldx_check_whole_file(ldx_context *ctx, const char *path, uint64_t size);

#endif
