/* A search whose filter most rows pass, and is therefore tested on the candidates alone. */
#ifndef LDX_ENGINE_READ_DEFERRED_H
#define LDX_ENGINE_READ_DEFERRED_H

#include "engine/read/searcher.h"

/* Whether so many candidates cost less to test than the table's rows. */
bool ldx_deferring_pays(const ldx_view *view, uint64_t k);

/* As ldx_searcher_run. A query with too few candidates that pass is searched for more, and last
 * with the filter applied first. `options` are the call's. */
LDX_MUST_USE ldx_status ldx_search_deferring(ldx_context *ctx, ldx_searcher *searcher,
                                             const ldx_options *options, const float *queries,
                                             size_t count, uint64_t k, ldx_hits *hits);

#endif
