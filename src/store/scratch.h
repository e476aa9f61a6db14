/* A private folder inside the session's temporary one, for code that needs files with names. Its
 * process holds a lock in it, so one whose lock is free was left by a process that was killed. */
#ifndef LDX_STORE_SCRATCH_H
#define LDX_STORE_SCRATCH_H

#include "base/buffer.h"

typedef struct ldx_scratch ldx_scratch;

/* Also removes what killed processes have left, since gc may never run on a cluster's workers. */
LDX_MUST_USE ldx_status ldx_scratch_open(ldx_context *ctx, ldx_scratch **scratch);
const char *ldx_scratch_path(const ldx_scratch *scratch);
/* Removes it with all that it holds. Accepts NULL. */
void ldx_scratch_close(ldx_scratch *scratch);

/* Removes the scratch folders and spill files that this user's killed processes have left, and
 * appends their paths, each ending in NUL. */
LDX_MUST_USE ldx_status ldx_scratch_collect(ldx_context *ctx, bool dry_run, ldx_buffer *paths);

#endif
