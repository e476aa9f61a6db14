/* What a search or a join says of itself. */
#ifndef LDX_ENGINE_READ_SEARCH_REPORT_H
#define LDX_ENGINE_READ_SEARCH_REPORT_H

#include "engine/read/searcher.h"

LDX_MUST_USE ldx_status ldx_searcher_describe(ldx_context *ctx, const ldx_searcher *searcher,
                                              bool explains, json_t *report);

#endif
