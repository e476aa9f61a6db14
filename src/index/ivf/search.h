#ifndef LDX_INDEX_IVF_SEARCH_H
#define LDX_INDEX_IVF_SEARCH_H

#include "index/kind.h"

/* Groups the segments by model, chooses how far to probe each group and how to apply the filter,
 * and shares the queries among the threads. */
LDX_MUST_USE ldx_status ldx_ivf_search(ldx_context *ctx, const ldx_mapped_index *segments,
                                       size_t count, const ldx_vector_request *request,
                                       ldx_top_k *best, ldx_vector_report *report);

#endif
