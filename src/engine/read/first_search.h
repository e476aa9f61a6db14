/* The start of a search that may be a table's first. */
#ifndef LDX_ENGINE_READ_FIRST_SEARCH_H
#define LDX_ENGINE_READ_FIRST_SEARCH_H

#include "engine/read/searcher.h"

/* As ldx_searcher_init. While that first opens the indexes of a remote table of few files, this
 * fetches the footers that the selected columns will need, which spares a round once the hits are
 * known. */
LDX_MUST_USE ldx_status ldx_searcher_init_with_footers(ldx_context *ctx, ldx_searcher *searcher,
                                                       ldx_view *view, const char *column,
                                                       const ldx_options *options, bool may_defer);

#endif
