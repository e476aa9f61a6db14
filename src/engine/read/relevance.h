/* The evaluation of searches against queries whose relevant rows are known. */
#ifndef LDX_ENGINE_READ_RELEVANCE_H
#define LDX_ENGINE_READ_RELEVANCE_H

#include "engine/read/search.h"

/* The keys of ldx_eval's options that only this takes, beside LDX_TEXT_KEYS. */
#define LDX_RELEVANCE_KEYS "labels", "id_column", "group_by"

/* Searches by keywords, by vectors and by both, as far as the call has them. */
LDX_MUST_USE ldx_status ldx_evaluate_relevance(ldx_context *ctx, ldx_view *view,
                                               const ldx_options *options, ldx_search_call call,
                                               json_t *report);

#endif
