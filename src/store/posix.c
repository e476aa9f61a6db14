#include "store/posix.h"

#include <errno.h>
#include <unistd.h>

bool ldx_read_fully(int descriptor, uint64_t offset, size_t size, void *into) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(descriptor, (char *)into + done, size - done, (off_t)(offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool ldx_write_fully(int descriptor, uint64_t offset, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t put =
            pwrite(descriptor, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

void ldx_wait_millis(pthread_cond_t *condition, pthread_mutex_t *lock, long millis) {
    enum { NANOS = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += millis * (NANOS / 1000L);
    until.tv_sec += until.tv_nsec / NANOS;
    until.tv_nsec %= NANOS;
    pthread_cond_timedwait(condition, lock, &until);
}

void ldx_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

static sigset_t only_sigpipe(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    return signals;
}

ldx_sigpipe_guard ldx_sigpipe_block(void) {
    ldx_sigpipe_guard guard = {0};
    sigset_t blocked = only_sigpipe(), pending;
    pthread_sigmask(SIG_BLOCK, &blocked, &guard.mask);
    guard.was_pending = sigismember(&guard.mask, SIGPIPE) && sigpending(&pending) == 0 &&
                        sigismember(&pending, SIGPIPE);
    return guard;
}

void ldx_sigpipe_restore(const ldx_sigpipe_guard *guard) {
    sigset_t blocked = only_sigpipe();
    if (!guard->was_pending)
        sigtimedwait(&blocked, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &guard->mask, NULL);
}
