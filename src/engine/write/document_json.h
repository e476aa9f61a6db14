/* Plans and descriptors as JSON, for handles and a job's files. README.md gives the
 * members. The caller releases each output, also on failure. */
#ifndef LDX_ENGINE_WRITE_DOCUMENT_JSON_H
#define LDX_ENGINE_WRITE_DOCUMENT_JSON_H

#include "engine/write/document.h"

/* The compact form leaves a coverage packed, as a list of many files takes much memory. Only the
 * portable one is handed out. */
typedef enum ldx_document_form { LDX_PORTABLE, LDX_COMPACT } ldx_document_form;

LDX_MUST_USE ldx_status ldx_descriptor_to_json(ldx_context *ctx, const ldx_descriptor *descriptor,
                                               ldx_document_form form, json_t **json);
LDX_MUST_USE ldx_status ldx_descriptor_from_json(ldx_context *ctx, const json_t *json,
                                                 ldx_descriptor **descriptor);

/* With only the tasks in `tasks`. */
LDX_MUST_USE ldx_status ldx_job_plan_to_json(ldx_context *ctx, const ldx_job_plan *plan,
                                             ldx_range tasks, ldx_document_form form,
                                             json_t **json);
LDX_MUST_USE ldx_status ldx_job_plan_from_json(ldx_context *ctx, const json_t *json,
                                               ldx_job_plan *plan);

/* Of the compact form. */
LDX_MUST_USE ldx_status ldx_job_plan_hash(ldx_context *ctx, const ldx_job_plan *plan,
                                          uint64_t *hash);
/* Of all that decides the task's segment. */
LDX_MUST_USE ldx_status ldx_task_hash(ldx_context *ctx, const ldx_job_plan *plan,
                                      const ldx_task *task, uint64_t *hash);

#endif
