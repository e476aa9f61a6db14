/* Lets more threads work on a job than may compute at once, for jobs that wait on a network. A
 * thread computes only while it has a permit, and gives that up for each wait. */
#ifndef LDX_BASE_PERMITS_H
#define LDX_BASE_PERMITS_H

#include "base/context.h"

/* NULL when out of memory. */
ldx_permits *ldx_permits_new(ldx_context *ctx, size_t count);
void ldx_permits_free(ldx_permits *permits);

/* Waits for a permit, whose number, below their count, is then `ctx->permit`. Accepts NULL. */
void ldx_permit_acquire(ldx_context *ctx, ldx_permits *permits);
/* Gives what to take the next permit from; NULL if the thread had none. The caller must hold no
 * lock that a thread with a permit may wait for. */
ldx_permits *ldx_permit_release(ldx_context *ctx);

#endif
