/* Exact distances for hits that an index has found, from the table's vectors. */
#ifndef LDX_ENGINE_READ_MEASURE_H
#define LDX_ENGINE_READ_MEASURE_H

#include "engine/read/searcher.h"

/* Replaces the `distance` of each hit, by NaN if its vector is invalid. Its `rank` and its place
 * stay as they are. */
LDX_MUST_USE ldx_status ldx_measure_hits(ldx_context *ctx, const ldx_searcher *searcher,
                                         const float *queries, ldx_hits *hits);

#endif
