/* The model of a stored segment as the shared model of new ones. */
#ifndef LDX_INDEX_IVF_REUSE_H
#define LDX_INDEX_IVF_REUSE_H

#include "index/ivf/segment.h"

/* The `reuse_model` of ldx_kind. `wanted` is the spec's shape, with any number of lists. */
LDX_MUST_USE ldx_status ldx_ivf_reuse_model(ldx_context *ctx, ldx_ivf_shape wanted,
                                            const ldx_ivf_segment *present,
                                            ldx_source *present_sample, ldx_source *new_sample,
                                            ldx_buffer *model);

#endif
