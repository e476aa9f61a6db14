/* Writes a Lance 2.0 file, uncompressed, which stock Lance reads in tables of every version.
 *
 * Each field is a stream of its own: append to them in any order and in batches of any size, as
 * long as all end with the same number of rows. A field's page is written when it is full, so the
 * bytes depend on the order of the appends only through the order in which pages fill. */
#ifndef LDX_FORMAT_LANCE_WRITER_H
#define LDX_FORMAT_LANCE_WRITER_H

#include "format/array.h"
#include "store/store.h"

typedef struct ldx_lance_writer ldx_lance_writer;

/* The writer holds about this much for each field, or one value if that is larger. */
enum { LDX_LANCE_PAGE_BYTES = 2 << 20 };

/* `output` is empty; it and `fields` outlive the writer. A field is a scalar, a string, a binary,
 * or a list (of fixed size or not) of numbers. Field ids are ignored. */
LDX_MUST_USE ldx_status ldx_lance_writer_open(ldx_context *ctx, ldx_writer *output,
                                              const ldx_field *fields, size_t field_count,
                                              ldx_lance_writer **writer);
void ldx_lance_writer_close(ldx_lance_writer *writer);

/* Rows of an array of the field's type. */
LDX_MUST_USE ldx_status ldx_lance_writer_append(ldx_context *ctx, ldx_lance_writer *writer,
                                                size_t field, const ldx_array *values, size_t first,
                                                size_t count);
/* Plain rows without nulls, for numbers and fixed-size lists of them. */
LDX_MUST_USE ldx_status ldx_lance_writer_append_rows(ldx_context *ctx, ldx_lance_writer *writer,
                                                     size_t field, const void *rows, size_t count);

/* These two may be called at any time before the finish. Global buffers are numbered from 1 in the
 * order in which they are added. They follow the rows so far, so late ones lie in the file's tail.
 */
LDX_MUST_USE ldx_status ldx_lance_writer_add_buffer(ldx_context *ctx, ldx_lance_writer *writer,
                                                    ldx_bytes bytes);
LDX_MUST_USE ldx_status ldx_lance_writer_set_metadata(ldx_context *ctx, ldx_lance_writer *writer,
                                                      const char *key, const char *value);
/* Writes the last pages and the footer. The caller then finishes `output`. */
LDX_MUST_USE ldx_status ldx_lance_writer_finish(ldx_context *ctx, ldx_lance_writer *writer);

#endif
