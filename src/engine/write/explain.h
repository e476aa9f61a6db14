/* --explain for the calls that plan. `report` is a call's report, or a plan that is handed out. */
#ifndef LDX_ENGINE_WRITE_EXPLAIN_H
#define LDX_ENGINE_WRITE_EXPLAIN_H

#include "engine/write/document.h"

/* Adds a line to the report's "explain", if it has one. */
LDX_MUST_USE LDX_PRINTF(3) ldx_status
    ldx_explain_step(ldx_context *ctx, json_t *report, const char *format, ...);
/* Gives the report an empty "explain" if the options ask for one. */
LDX_MUST_USE ldx_status ldx_explain_begin(ldx_context *ctx, const ldx_options *options,
                                          json_t *report);
LDX_MUST_USE ldx_status ldx_explain_tasks(ldx_context *ctx, const ldx_job_plan *plan,
                                          json_t *report);
/* Explains a plan's index, model and tasks. */
LDX_MUST_USE ldx_status ldx_explain_plan(ldx_context *ctx, const ldx_job_plan *plan,
                                         json_t *report);

#endif
