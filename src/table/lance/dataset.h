/* The snapshot of a Lance dataset, as its parts share it. Part i is the manifest's fragment i. */
#ifndef LDX_TABLE_LANCE_DATASET_H
#define LDX_TABLE_LANCE_DATASET_H

#include "format/lance/file.h"
#include "table/data_file.h"
#include "table/lance/manifest.h"

#include <stdatomic.h>

typedef _Atomic(ldx_lance_file *) ldx_lance_file_slot;

typedef struct ldx_lance_dataset {
    ldx_snapshot base;
    ldx_lance_manifest manifest;
    ldx_buffer versions; /* of int64_t, ascending: those that were there when it was opened */

    /* Data files stay open once read, while their metadata is small: for each fragment and file. */
    ldx_lance_file_slot **open_files;
    atomic_size_t open_bytes;

    ldx_data_files *cached_files; /* deletion files, shared with other versions */
    ldx_rowset deleted;           /* read at the start if row ids are stable; else zeroed */
} ldx_lance_dataset;

/* ---- columns.c ---- */

LDX_MUST_USE ldx_status ldx_lance_init_open_files(ldx_context *ctx, ldx_lance_dataset *dataset);
void ldx_lance_close_open_files(ldx_lance_dataset *dataset);
LDX_MUST_USE ldx_status ldx_lance_open_field(ldx_context *ctx, ldx_lance_dataset *dataset,
                                             size_t part, const ldx_field *field,
                                             ldx_column_reader **reader);

/* ---- deletions.c ---- */

/* Adds the fragment's deleted rows to `set`, counted from `first`. `cached` may be NULL. */
LDX_MUST_USE ldx_status ldx_lance_mark_deletions(ldx_context *ctx,
                                                 const ldx_lance_manifest *manifest,
                                                 ldx_data_files *cached,
                                                 const ldx_lance_fragment *fragment, uint64_t first,
                                                 ldx_rowset *set);

/* ---- row_ids.c ---- */

/* Fills the snapshot's `row_ids`. */
LDX_MUST_USE ldx_status ldx_lance_read_row_ids(ldx_context *ctx, ldx_lance_dataset *dataset);

#endif
