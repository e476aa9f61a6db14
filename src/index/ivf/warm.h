/* Brings lists into the cache before they are scanned, so that their reads overlap. */
#ifndef LDX_INDEX_IVF_WARM_H
#define LDX_INDEX_IVF_WARM_H

#include "index/ivf/group.h"

/* Reads those of the lists that are not cached yet, as far as the cache could keep them. `sources`
 * has one for each of the group's parts. A number may be given many times, and NULL stands for all
 * lists. */
LDX_MUST_USE ldx_status ldx_ivf_read_ahead(ldx_context *ctx, const ldx_ivf_group *group,
                                           const ldx_list_source *sources, const uint32_t *numbers,
                                           size_t count);
/* Whether that could have anything to do. */
bool ldx_ivf_is_cold(const ldx_ivf_group *group, const ldx_list_source *sources);

/* The kind's `warm`. */
LDX_MUST_USE ldx_status ldx_ivf_warm(ldx_context *ctx, const ldx_mapped_index *segments,
                                     size_t count);

#endif
