/* The inside of a folder's snapshot. */
#ifndef LDX_TABLE_FOLDER_FILES_H
#define LDX_TABLE_FOLDER_FILES_H

#include "table/data_file.h"
#include "table/folder/hive.h"
#include "table/folder/listing.h"

/* What a footer says, apart from the file's own counts. Most files of a folder have the same. */
typedef struct ldx_folder_layout {
    ldx_type schema;
    ldx_bytes writer;
} ldx_folder_layout;

enum { LDX_FOLDER_MOST_LAYOUTS = 16 };

/* A file that has rows: one part. */
typedef struct ldx_folder_file {
    ldx_folder_entry entry;
    uint64_t rows;
    uint64_t value_bytes; /* see ldx_parquet_value_bytes */
    uint64_t footer_hash;
    uint64_t tag; /* of the content that the footer was read from: see ldx_reader_tag */
    const ldx_folder_layout *layout; /* NULL if the next version must read the footer again */
    ldx_hive_path path;
    ldx_bytes *path_values; /* one for each pair of `path`, in its column's type */
} ldx_folder_file;

typedef struct ldx_folder {
    ldx_snapshot base;
    ldx_arena arena;
    ldx_buffer files; /* of ldx_folder_file */
    ldx_data_files *data_files;
    /* When the listing began. A later one that finds the same footers moves it on, since a refresh
     * then keeps this version. */
    _Atomic int64_t listed_millis;
    size_t layout_count;
    ldx_folder_layout layouts[LDX_FOLDER_MOST_LAYOUTS];
} ldx_folder;

static inline ldx_data_file ldx_folder_data_file(const ldx_folder *folder,
                                                 const ldx_folder_file *file) {
    return (ldx_data_file){.files = folder->data_files,
                           .store = folder->base.store,
                           .name = file->entry.path,
                           .size = file->entry.size,
                           .modified_nanos = file->entry.modified_nanos,
                           .tag = file->tag,
                           .rows = file->rows};
}

/* Lists the files and reads the footers that are new, and fills in the snapshot. */
LDX_MUST_USE ldx_status ldx_folder_load(ldx_context *ctx, const ldx_table_address *address,
                                        ldx_folder *folder);

#endif
