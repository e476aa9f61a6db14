/* Where in a column chunk a row can be found. With an offset index, every page is known at once.
 * Without one, readers note the pages they pass, so the file is walked once however many threads
 * and look-ups come to it. */
#ifndef LDX_FORMAT_PARQUET_LANDMARKS_H
#define LDX_FORMAT_PARQUET_LANDMARKS_H

#include "format/parquet/file.h"

/* Sets `landmarks` to the pages of the chunk's offset index, which it must have. */
LDX_MUST_USE ldx_status ldx_parquet_read_offset_index(ldx_context *ctx, const ldx_parquet *file,
                                                      const ldx_parquet_chunk *chunk, uint64_t rows,
                                                      ldx_buffer *landmarks);
/* The last page known to start at or before `row`, in a chunk of `rows` rows. */
LDX_MUST_USE ldx_status ldx_parquet_find_landmark(ldx_context *ctx, const ldx_parquet *file,
                                                  ldx_parquet_chunk *chunk, uint64_t rows,
                                                  uint64_t row, ldx_parquet_landmark *landmark);
LDX_MUST_USE ldx_status ldx_parquet_note_landmark(ldx_context *ctx, const ldx_parquet *file,
                                                  ldx_parquet_chunk *chunk,
                                                  ldx_parquet_landmark landmark);

#endif
