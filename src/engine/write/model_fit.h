/* Whether an index's model still suits its rows. */
#ifndef LDX_ENGINE_WRITE_MODEL_FIT_H
#define LDX_ENGINE_WRITE_MODEL_FIT_H

#include "engine/indexes.h"

/* Sets `*reason` to a clause if the index should be trained again, else to NULL. */
LDX_MUST_USE ldx_status ldx_find_model_misfit(ldx_context *ctx, ldx_view *view,
                                              const ldx_table_index *index, const char **reason);

#endif
