/* What a keyword search has to look at, worked out once and kept in the view's cache: its columns'
 * analysers and segments, and their corpus. */
#ifndef LDX_ENGINE_READ_TEXT_SCOPE_H
#define LDX_ENGINE_READ_TEXT_SCOPE_H

#include "engine/read/text_tail.h"
#include "engine/segments.h"
#include "index/text/corpus.h"

/* Which search a scope is for. It has no padding, and starts zeroed. */
typedef struct ldx_text_scope_key {
    uint32_t is_exact;     /* no index is used */
    uint32_t has_analysis; /* the caller gave one */
    ldx_analysis analysis;
    uint64_t column_count;
    uint64_t columns[LDX_MOST_TEXT_COLUMNS];
} ldx_text_scope_key;

typedef struct ldx_text_column {
    size_t column;
    ldx_analysis analysis;
    const ldx_placed_segment *first; /* of its index; NULL if none is used */
    size_t indexed_segments;
    uint64_t uncovered_count;
    ldx_buffer segments; /* of ldx_mapped_index: the index's, then the tail's */
    ldx_text_tail tail;
} ldx_text_column;

typedef struct ldx_text_scope {
    ldx_cached cached;
    ldx_text_column columns[LDX_MOST_TEXT_COLUMNS];
    ldx_corpus corpus;
    bool ids_ascend; /* rows by position are also by row id */
    ldx_buffer warnings;
} ldx_text_scope;

/* Repeats the warnings of the call that made it. The caller drops `*scope` before releasing the
 * view, also after a failure. */
LDX_MUST_USE ldx_status ldx_text_scope_get(ldx_context *ctx, ldx_view *view,
                                           const ldx_text_scope_key *key, ldx_text_scope **scope);
/* Adds the remedy to an error from its corpus that shows an index to be damaged. */
ldx_status ldx_failed_in_text_scope(ldx_context *ctx, ldx_status status, const ldx_view *view,
                                    const ldx_text_scope *scope);

/* Makes ready what a keyword search of this column alone needs. */
LDX_MUST_USE ldx_status ldx_prepare_text_column(ldx_context *ctx, ldx_view *view, size_t column);

#endif
