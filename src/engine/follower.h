/* A thread that repeats a task, such as refreshing a table, until it is stopped. */
#ifndef LDX_ENGINE_FOLLOWER_H
#define LDX_ENGINE_FOLLOWER_H

#include "base/call.h"

typedef struct ldx_follower ldx_follower;
typedef ldx_status (*ldx_follow_fn)(ldx_context *ctx, void *payload);

/* Waits `seconds` before each run. The task's call has no callbacks. */
LDX_MUST_USE ldx_status ldx_follower_start(ldx_context *ctx, double seconds, ldx_follow_fn task,
                                           void *payload, ldx_follower **follower);
/* Cancels a run, and waits for the thread. Accepts NULL. */
void ldx_follower_stop(ldx_follower *follower);
/* If its last runs have failed, warns that the table may be out of date. Accepts NULL. */
void ldx_follower_warn(ldx_context *ctx, ldx_follower *follower);

#endif
