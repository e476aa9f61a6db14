/* Where in a column chunk a row can be found. With an offset index, every page is known at once.
 * Without one, readers note the pages they pass, so the file is walked once however many threads
 * and look-ups come to it. The positions are kept with the file's footer. */
#ifndef LDX_FORMAT_PARQUET_POSITIONS_H
#define LDX_FORMAT_PARQUET_POSITIONS_H

#include "format/parquet/file.h"

/* A page that starts with a new row. */
typedef struct ldx_parquet_position {
    uint64_t offset;
    uint64_t row; /* in its row group */
} ldx_parquet_position;

/* What is known of the pages that hold some rows. */
typedef struct ldx_parquet_location {
    ldx_parquet_position start; /* the last known page that starts at or before them */
    size_t number;              /* of the known pages before that one */
    uint64_t end;               /* of their bytes; estimated where the pages are not known */
} ldx_parquet_location;

/* Sets `positions` to the pages of the chunk's offset index, which it must have. */
LDX_MUST_USE ldx_status ldx_parquet_list_pages(ldx_context *ctx, ldx_parquet_source source,
                                               const ldx_parquet_chunk *chunk,
                                               ldx_buffer *positions);
/* Rows count from the row group's first. For that row, the offset index is not worth reading. */
LDX_MUST_USE ldx_status ldx_parquet_locate(ldx_context *ctx, ldx_parquet_source source,
                                           const ldx_parquet_chunk *chunk, ldx_range rows,
                                           ldx_parquet_location *location);
LDX_MUST_USE ldx_status ldx_parquet_note_position(ldx_context *ctx, const ldx_parquet *file,
                                                  const ldx_parquet_chunk *chunk,
                                                  ldx_parquet_position position);
void ldx_parquet_release_positions(ldx_parquet *file);

#endif
