/* A search for the rows within the searcher's radius. An index only estimates distances, so it is
 * asked for the rows within the radius plus a margin, and the table's vectors decide. */
#ifndef LDX_ENGINE_READ_RADIUS_H
#define LDX_ENGINE_READ_RADIUS_H

#include "engine/read/searcher.h"

/* Enough candidates to tell how far a query's estimates are off. */
enum { LDX_RADIUS_FIRST_DEPTH = 16 };

/* As ldx_searcher_run, with exact distances, and sets `has_more`. Each query's margin is infinite
 * while it is not known, and is replaced by what its candidates show. */
LDX_MUST_USE ldx_status ldx_search_within(ldx_context *ctx, ldx_searcher *searcher,
                                          const float *queries, size_t count, uint64_t k,
                                          double *margins, ldx_hits *hits);

/* A margin that suits most queries like these. */
LDX_MUST_USE ldx_status ldx_radius_find_margin(ldx_context *ctx, ldx_searcher *searcher,
                                               const float *queries, size_t count, double *margin);

#endif
