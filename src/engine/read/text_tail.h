/* Temporary text segments for the rows that no index covers, so that a keyword search treats all
 * rows alike. Each serves every version of the table that has the same rows in the same places. */
#ifndef LDX_ENGINE_READ_TEXT_TAIL_H
#define LDX_ENGINE_READ_TEXT_TAIL_H

#include "engine/view.h"
#include "index/text/analyser.h"

/* Starts zeroed. */
typedef struct ldx_text_tail {
    ldx_buffer held; /* of ldx_shared * */
    size_t bytes;    /* of memory */
} ldx_text_tail;

/* Appends to `segments` (of ldx_mapped_index) some that cover these live rows, and last as long as
 * `tail`. Release that also after a failure. */
LDX_MUST_USE ldx_status ldx_text_tail_cover(ldx_context *ctx, ldx_view *view, size_t column,
                                            const ldx_analysis *analysis, const ldx_rowset *rows,
                                            ldx_text_tail *tail, ldx_buffer *segments);
void ldx_text_tail_release(ldx_text_tail *tail);

#endif
