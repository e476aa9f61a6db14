/* How hard a search looks, where its index's notes cannot say. */
#ifndef LDX_ENGINE_READ_EFFORT_H
#define LDX_ENGINE_READ_EFFORT_H

#include "engine/read/searcher.h"

/* Sets the searcher's effort where its kind cannot be left to choose: for a target recall without
 * notes, and for a share. */
LDX_MUST_USE ldx_status ldx_choose_effort(ldx_context *ctx, ldx_searcher *searcher,
                                          const float *query);

#endif
