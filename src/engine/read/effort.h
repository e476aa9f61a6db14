/* What a search needs to reach its target recall, beyond what its kinds do by themselves. */
#ifndef LDX_ENGINE_READ_EFFORT_H
#define LDX_ENGINE_READ_EFFORT_H

#include "engine/read/searcher.h"

/* Turns rescoring on where the codes are too coarse, and sets the effort of a kind that does not
 * stop by itself. What the caller gave stays. */
LDX_MUST_USE ldx_status ldx_choose_effort(ldx_context *ctx, ldx_searcher *searcher);

#endif
