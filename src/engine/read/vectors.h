/* The table's vectors as a search reads them: from the cache where they fit, else from the table.
 */
#ifndef LDX_ENGINE_READ_VECTORS_H
#define LDX_ENGINE_READ_VECTORS_H

#include "engine/scan.h"

/* Visits the live `rows` of `scan`, which is set up but for ldx_scan_init, and sets its `invalid`.
 * They are some of a set of `among` rows that searches keep coming back to. Batches are read only.
 */
typedef struct ldx_vector_source {
    ldx_source source;
    ldx_scan scan;
    uint64_t among;
} ldx_vector_source;

void ldx_vector_source_init(ldx_vector_source *vectors, uint64_t rows);

/* Reads the vectors of `rows`, null ones left out, and their positions, in order of position. Both
 * outputs have room for every row. */
LDX_MUST_USE ldx_status ldx_read_vectors(ldx_context *ctx, ldx_view *view, size_t column,
                                         size_t dimension, const ldx_rowset *rows, float *vectors,
                                         uint64_t *positions, size_t *count);
/* The same for the `rows` of a scan that is set up but for ldx_scan_init. */
LDX_MUST_USE ldx_status ldx_scan_into(ldx_context *ctx, ldx_scan *scan, float *vectors,
                                      uint64_t *positions, size_t *count);

#endif
