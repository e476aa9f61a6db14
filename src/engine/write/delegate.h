/* Lets the caller run a plan's tasks elsewhere. */
#ifndef LDX_ENGINE_WRITE_DELEGATE_H
#define LDX_ENGINE_WRITE_DELEGATE_H

#include "engine/write/run.h"

/* As ldx_run_tasks, but first offers the plan to the call's callback for tasks. */
LDX_MUST_USE ldx_status ldx_delegate_tasks(ldx_context *ctx, const ldx_recipe *recipe, ldx_run *run,
                                           ldx_descriptors *descriptors);

#endif
