/* The rows of one segment that have a pattern. */
#ifndef LDX_INDEX_TEXT_FIND_H
#define LDX_INDEX_TEXT_FIND_H

#include "index/kind.h"

/* As `find` of ldx_text_search. */
LDX_MUST_USE ldx_status ldx_text_find(ldx_context *ctx, ldx_index *index, ldx_bytes pattern,
                                      ldx_range ids, ldx_found_fn visit, void *payload);

#endif
