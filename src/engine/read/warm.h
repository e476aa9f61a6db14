/* Filling the cache before the searches come. */
#ifndef LDX_ENGINE_READ_WARM_H
#define LDX_ENGINE_READ_WARM_H

#include "engine/view.h"

/* Runs one search of a vector column for what it leaves in the cache, unless it would have to scan
 * more vectors than the cache keeps. */
LDX_MUST_USE ldx_status ldx_search_once(ldx_context *ctx, ldx_view *view, size_t column);

#endif
