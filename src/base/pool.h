/* The session's threads. Many calls may share them at once, and loops may nest. */
#ifndef LDX_BASE_POOL_H
#define LDX_BASE_POOL_H

#include "base/context.h"

#include <pthread.h>

typedef struct ldx_pool ldx_pool;

/* `worker` is below ldx_thread_count, and no two running items of one loop share it: use it to
 * index scratch space. */
typedef ldx_status (*ldx_item_fn)(ldx_context *ctx, void *payload, size_t item, size_t worker);

/* Runs items 0 to count - 1, started in order, with the caller taking part. After a failure no
 * further item starts, and the error is that of the lowest item that failed. */
LDX_MUST_USE ldx_status ldx_parallel_for(ldx_context *ctx, size_t count, ldx_item_fn run,
                                         void *payload);
/* The same on no more than `workers` of the session's threads, so `worker` is below that. */
LDX_MUST_USE ldx_status ldx_parallel_within(ldx_context *ctx, size_t workers, size_t count,
                                            ldx_item_fn run, void *payload);

/* The same for items that wait for a network and compute little. They run on threads of their own,
 * and `worker` is below LDX_WAITING_THREADS. */
enum { LDX_WAITING_THREADS = 512 };
LDX_MUST_USE ldx_status ldx_parallel_waits(ldx_context *ctx, size_t count, ldx_item_fn run,
                                           void *payload);

typedef ldx_status (*ldx_loop_fn)(ldx_context *ctx, size_t count, ldx_item_fn run, void *payload);
/* The same on the caller alone, as worker 0. */
LDX_MUST_USE ldx_status ldx_serial_for(ldx_context *ctx, size_t count, ldx_item_fn run,
                                       void *payload);

/* With signals blocked, so that they reach the host program's threads. False if the system refuses.
 */
bool ldx_thread_start(pthread_t *thread, void *(*run)(void *), void *payload);

/* Threads start when loops can use them. NULL when out of memory. */
ldx_pool *ldx_pool_new(ldx_context *ctx, size_t threads);
void ldx_pool_free(ldx_pool *pool);

#endif
