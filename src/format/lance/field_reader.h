/* Reads a field from its columns, which in a table may lie in several files or in none. */
#ifndef LDX_FORMAT_LANCE_FIELD_READER_H
#define LDX_FORMAT_LANCE_FIELD_READER_H

#include "format/lance/page.h"

/* Finds the column of a field or of one of its descendants, or sets NULL if there is none. */
typedef ldx_status (*ldx_lance_locate_fn)(ldx_context *ctx, void *payload, const ldx_field *field,
                                          const ldx_lance_column **column);

/* `locate` is used within this call; the field and the columns outlive the reader. What has no
 * column reads as null. Reads may come in any order. */
LDX_MUST_USE ldx_status ldx_lance_field_reader_open(ldx_context *ctx, const ldx_field *field,
                                                    ldx_lance_locate_fn locate, void *payload,
                                                    ldx_column_reader **reader);

/* For a reader from above: see ldx_lance_file_read_rows. */
LDX_MUST_USE ldx_status ldx_lance_field_read_rows(ldx_context *ctx, ldx_column_reader *reader,
                                                  uint64_t first, size_t count, size_t row_size,
                                                  void *into);

#endif
