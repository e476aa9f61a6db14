/* How searches and filters meet an index that cannot serve: one that lakedex cannot read is warned
 * of and passed over, as is one with a wrong checksum. Other damage is an error that says how to
 * repair it. */
#ifndef LDX_ENGINE_READ_INDEX_USE_H
#define LDX_ENGINE_READ_INDEX_USE_H

#include "engine/segments.h"

/* Leaves `mapped->index` NULL after a warning. */
LDX_MUST_USE ldx_status ldx_use_index(ldx_context *ctx, ldx_view *view, ldx_placed_segment *placed,
                                      ldx_mapped_index *mapped);
/* On a remote store, fetches at once what a search or a filter would wait for one by one: the
 * deletions, and the files that open the column's segments of one sort. A segment that cannot
 * serve is left for ldx_use_index to report. */
LDX_MUST_USE ldx_status ldx_open_indexes(ldx_context *ctx, ldx_view *view, size_t column,
                                         ldx_search_sort sort);
/* Adds the remedy to an error that shows the segment's index to be damaged. Returns `status`. */
ldx_status ldx_failed_in_index(ldx_context *ctx, ldx_status status, const ldx_view *view,
                               const ldx_placed_segment *placed);
void ldx_warn_if_confirmed_by_content(ldx_context *ctx, const ldx_view *view,
                                      const ldx_placed_segment *placed);

/* What is cached gives its warnings again to each call that uses it. `start` is the size that the
 * call's warnings had before the work. */
LDX_MUST_USE ldx_status ldx_keep_warnings(ldx_context *ctx, size_t start, ldx_buffer *kept);
void ldx_repeat_warnings(ldx_context *ctx, const ldx_buffer *kept);

#endif
