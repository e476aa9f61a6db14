/* The public handles of plans and segment descriptors. */
#ifndef LDX_ENGINE_WRITE_HANDLES_H
#define LDX_ENGINE_WRITE_HANDLES_H

#include "engine/write/document.h"

/* From a plan's JSON, which may have members of its own, such as "explain". */
LDX_MUST_USE ldx_status ldx_plan_wrap(ldx_context *ctx, const json_t *document, ldx_plan **plan);
LDX_MUST_USE ldx_status ldx_segment_wrap(ldx_context *ctx, const ldx_descriptor *descriptor,
                                         ldx_segment **segment);
/* Gives the user `made` if the call succeeded, else frees it. Returns `status`. */
ldx_status ldx_plan_hand_over(ldx_status status, ldx_plan *made, ldx_plan **plan);
const ldx_job_plan *ldx_plan_unwrap(const ldx_plan *plan);
/* Adds the handles' descriptors to `descriptors`. An empty list is an error. */
LDX_MUST_USE ldx_status ldx_segments_unwrap(ldx_context *ctx, const ldx_segment *const *segments,
                                            size_t count, ldx_descriptors *descriptors);

#endif
