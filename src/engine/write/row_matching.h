/* Finds where the rows that segments have lost lie now. A row is known by its lineage where the
 * table tracks that, and else by the hash of its indexed value: to an index, rows of one value are
 * alike. Both need a version of the table that still has the old files. */
#ifndef LDX_ENGINE_WRITE_ROW_MATCHING_H
#define LDX_ENGINE_WRITE_ROW_MATCHING_H

#include "engine/segments.h"

/* Starts zeroed but for `segment`. */
typedef struct ldx_moved_rows {
    const ldx_placed_segment *segment;
    ldx_id_map found;    /* ids that it had lost, and their positions now */
    uint64_t by_lineage; /* of those */
} ldx_moved_rows;

/* About the most memory that it takes for each row of `open`. */
enum { LDX_MATCHING_ROW_BYTES = 128 };

/* `open` are the rows that the index does not cover. Each is given to at most one segment. Files
 * and versions that are gone only leave rows unfound. The caller releases each `found`. */
LDX_MUST_USE ldx_status ldx_match_rows(ldx_context *ctx, ldx_view *view, size_t column,
                                       const ldx_rowset *open, ldx_moved_rows *segments,
                                       size_t count);

#endif
