/* Portable Roaring bitmaps (github.com/RoaringBitmap/RoaringFormatSpec), as they are stored in
 * deletion vectors and scalar indexes. Sets are computed with in base/rowset.h, so this only
 * converts. */
#ifndef LDX_FORMAT_ROARING_H
#define LDX_FORMAT_ROARING_H

#include "base/cursor.h"
#include "base/rowset.h"

/* The 64-bit form is a count, then a 32-bit bitmap for each high word. */
typedef enum ldx_roaring_width { LDX_ROARING_32, LDX_ROARING_64 } ldx_roaring_width;

/* Runs are not empty, ascend across calls and never overlap, though they may touch. */
typedef ldx_status (*ldx_runs_fn)(ldx_context *ctx, void *payload, const ldx_range *runs,
                                  size_t count);

/* Reads one bitmap and leaves the cursor after it. LDX_BAD_DATA if it is cut short, out of order or
 * miscounted, which may be found after some runs were visited. */
LDX_MUST_USE ldx_status ldx_roaring_read(ldx_context *ctx, ldx_cursor *cursor,
                                         ldx_roaring_width width, ldx_runs_fn visit, void *payload);
/* Adds `within.first` plus each value to `set`. A value of `within.count` or more is LDX_BAD_DATA.
 */
LDX_MUST_USE ldx_status ldx_roaring_mark(ldx_context *ctx, ldx_cursor *cursor,
                                         ldx_roaring_width width, ldx_range within,
                                         ldx_rowset *set);

/* Builds bitmaps one after another, holding about the size of the result. Starts zeroed. */
typedef struct ldx_roaring_writer {
    uint64_t open_key;      /* the high 48 bits of the values in `open_values` */
    ldx_buffer open_values; /* of uint16_t */
    ldx_buffer containers;  /* a description of each closed container */
    ldx_buffer bodies;
} ldx_roaring_writer;

/* The ids must ascend strictly, also from one call to the next. */
LDX_MUST_USE ldx_status ldx_roaring_writer_add(ldx_context *ctx, ldx_roaring_writer *writer,
                                               const uint64_t *ids, size_t count);
/* Appends the bitmap to `bytes`, and empties the writer for the next. */
LDX_MUST_USE ldx_status ldx_roaring_writer_finish(ldx_context *ctx, ldx_roaring_writer *writer,
                                                  ldx_roaring_width width, ldx_buffer *bytes);
void ldx_roaring_writer_release(ldx_roaring_writer *writer);

#endif
