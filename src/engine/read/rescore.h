/* A search of the segments whose candidates are rescored from the table. */
#ifndef LDX_ENGINE_READ_RESCORE_H
#define LDX_ENGINE_READ_RESCORE_H

#include "engine/read/searcher.h"

/* As ldx_searcher_search_segments, but the distances that it offers are exact. */
LDX_MUST_USE ldx_status ldx_search_and_rescore(ldx_context *ctx, ldx_searcher *searcher,
                                               const float *queries, ldx_hits *hits);

#endif
