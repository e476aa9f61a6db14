/* Lets more threads work on a job than may compute at once, for jobs that wait on a network. A
 * thread computes only while it has a turn, and gives that up for each wait. */
#ifndef LDX_BASE_TURNS_H
#define LDX_BASE_TURNS_H

#include "base/context.h"

/* NULL when out of memory. */
ldx_turns *ldx_turns_new(ldx_context *ctx, size_t count);
void ldx_turns_free(ldx_turns *turns);

/* Waits for a turn, whose number, below their count, is then `ctx->turn`. Accepts NULL. */
void ldx_turn_take(ldx_context *ctx, ldx_turns *turns);
/* Gives what to take the next turn from; NULL if the thread had none. The caller must hold no lock
 * that a thread with a turn may wait for. */
ldx_turns *ldx_turn_give_up(ldx_context *ctx);

#endif
