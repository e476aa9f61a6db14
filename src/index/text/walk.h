/* Reads all of a segment and checks its structure, for merges and for `verify`. */
#ifndef LDX_INDEX_TEXT_WALK_H
#define LDX_INDEX_TEXT_WALK_H

#include "index/text/runs.h"
#include "index/text/segment.h"

/* Terms come in order, each in one call or more. The visitor may change the occurrences. */
typedef ldx_status (*ldx_occurrences_fn)(ldx_context *ctx, void *payload, const ldx_word *term,
                                         ldx_occurrence *occurrences, size_t count);

LDX_MUST_USE ldx_status ldx_text_walk(ldx_context *ctx, ldx_text_segment *segment,
                                      ldx_occurrences_fn visit, void *payload);
/* The kind's `verify`. */
LDX_MUST_USE ldx_status ldx_text_verify(ldx_context *ctx, const ldx_mapped_index *segment,
                                        ldx_rowset *held);

#endif
