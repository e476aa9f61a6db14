/* Reads Lance files of versions 2.0, 2.1 and 2.2: a table's data files and an index's alike. An
 * open file is immutable and safe for many threads. Errors name the file. */
#ifndef LDX_FORMAT_LANCE_FILE_H
#define LDX_FORMAT_LANCE_FILE_H

#include "base/options.h"
#include "format/array.h"
#include "store/store.h"

typedef struct ldx_lance_file {
    ldx_reader *reader;
    unsigned minor_version; /* of 2.0, 2.1 or 2.2 */
    uint64_t rows;
    size_t field_count;
    const ldx_field *fields; /* a dictionary has the type of its values */
    ldx_options metadata;    /* the schema's */
    size_t buffer_count;     /* of global buffers; number 0 is the schema */
    size_t column_count;
    const struct ldx_lance_column *columns;
    size_t memory; /* about what it holds while it is open */
} ldx_lance_file;

/* Takes over `reader`, also on failure. */
LDX_MUST_USE ldx_status ldx_lance_file_open(ldx_context *ctx, ldx_reader *reader,
                                            ldx_lance_file **file);
void ldx_lance_file_close(ldx_lance_file *file);

/* LDX_BAD_DATA if the file has no field of this name. */
LDX_MUST_USE ldx_status ldx_lance_file_find(ldx_context *ctx, const ldx_lance_file *file,
                                            const char *name, size_t *field);
/* Replaces the content of `bytes` by a global buffer. */
LDX_MUST_USE ldx_status ldx_lance_file_load_buffer(ldx_context *ctx, const ldx_lance_file *file,
                                                   uint64_t number, ldx_buffer *bytes);
/* Advice that all the global buffers will be loaded: see ldx_reader_keep. */
LDX_MUST_USE ldx_status ldx_lance_file_keep_buffers(ldx_context *ctx, ldx_lance_file *file);

/* The file outlives the reader, which also takes reads in any order. */
LDX_MUST_USE ldx_status ldx_lance_file_open_field(ldx_context *ctx, const ldx_lance_file *file,
                                                  size_t field, ldx_column_reader **reader);
/* One read without a reader to keep: appends rows to `into`, which has the field's type. */
LDX_MUST_USE ldx_status ldx_lance_file_read(ldx_context *ctx, const ldx_lance_file *file,
                                            size_t field, uint64_t first, size_t count,
                                            ldx_array *into);
/* The same for numbers and fixed-size lists of them, as plain rows. LDX_BAD_DATA if a row is null
 * or not of `row_size` bytes. */
LDX_MUST_USE ldx_status ldx_lance_file_read_rows(ldx_context *ctx, const ldx_lance_file *file,
                                                 size_t field, uint64_t first, size_t count,
                                                 size_t row_size, void *into);

#endif
