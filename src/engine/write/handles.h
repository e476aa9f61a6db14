/* The public handles of plans and segment descriptors. */
#ifndef LDX_ENGINE_WRITE_HANDLES_H
#define LDX_ENGINE_WRITE_HANDLES_H

#include "engine/write/document.h"

LDX_MUST_USE ldx_status ldx_plan_wrap(ldx_context *ctx, json_t *document, ldx_plan **plan);
LDX_MUST_USE ldx_status ldx_segment_wrap(ldx_context *ctx, json_t *descriptor,
                                         ldx_segment **segment);
/* Gives the user `made` if the call succeeded, else frees it. Returns `status`. */
ldx_status ldx_plan_hand_over(ldx_status status, ldx_plan *made, ldx_plan **plan);
const json_t *ldx_plan_document(const ldx_plan *plan);
/* An array of the handles' descriptors, to be released also on failure. An empty list is an error.
 */
LDX_MUST_USE ldx_status ldx_segments_unwrap(ldx_context *ctx, const ldx_segment *const *segments,
                                            size_t count, json_t **descriptors);

#endif
