/* ldx_search, for callers that have a view. */
#ifndef LDX_ENGINE_READ_SEARCH_H
#define LDX_ENGINE_READ_SEARCH_H

#include "engine/result.h"

typedef struct ldx_search_call {
    const char *column;
    const float *queries;
    size_t count, dimension;
} ldx_search_call;

/* The caller frees `*result`, which starts as NULL, also after a failure. */
LDX_MUST_USE ldx_status ldx_search_view(ldx_context *ctx, ldx_view *view,
                                        const ldx_options *options, ldx_search_call call,
                                        ldx_result **result);

#endif
