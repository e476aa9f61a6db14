/* Small helpers over the system's calls. Those that give false set errno. */
#ifndef LDX_STORE_POSIX_H
#define LDX_STORE_POSIX_H

#include "base/context.h"

#include <pthread.h>
#include <signal.h>

/* errno is ENODATA if the file ends first. */
bool ldx_read_fully(int descriptor, uint64_t offset, size_t size, void *into);
bool ldx_write_fully(int descriptor, uint64_t offset, const void *bytes, size_t size);

void ldx_condition_init(pthread_cond_t *condition);
/* With the lock: waits for a condition from that function, or for `millis` to pass. */
void ldx_wait_millis(pthread_cond_t *condition, pthread_mutex_t *lock, long millis);

/* Between these two, this thread's writes to a closed socket fail rather than end the process. The
 * process's own handler, and a SIGPIPE that was already pending, are left alone. */
typedef struct ldx_sigpipe_guard {
    sigset_t mask;
    bool was_pending;
} ldx_sigpipe_guard;
ldx_sigpipe_guard ldx_sigpipe_block(void);
void ldx_sigpipe_restore(const ldx_sigpipe_guard *guard);

#endif
