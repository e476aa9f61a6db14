/* The thread sleeps on a condition, so that stopping it does not wait for its time. */
#include "engine/follower.h"

#include "base/memory.h"
#include "base/pool.h"

#include <math.h>
#include <time.h>

/* One failure may be a writer's race, and the next run mends it. */
enum { FAILURES_BEFORE_WARNING = 2 };

struct ldx_follower {
    ldx_runtime *runtime;
    double seconds;
    ldx_follow_fn task;
    void *payload;
    pthread_t thread;
    atomic_bool stop;
    atomic_uint failures; /* in a row */

    pthread_mutex_t lock;
    pthread_cond_t stopped;
    ldx_error error;
};

/* Whether to go on. */
static bool wait_for_turn(ldx_follower *self) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    double whole, part = modf(self->seconds + (double)until.tv_nsec * 1e-9, &whole);
    until =
        (struct timespec){.tv_sec = until.tv_sec + (time_t)whole, .tv_nsec = (long)(part * 1e9)};
    pthread_mutex_lock(&self->lock);
    while (!self->stop && pthread_cond_timedwait(&self->stopped, &self->lock, &until) == 0)
        continue;
    pthread_mutex_unlock(&self->lock);
    return !self->stop;
}

static void *follow(void *payload) {
    ldx_follower *self = payload;
    while (wait_for_turn(self)) {
        ldx_call call;
        ldx_error error;
        ldx_context *ctx = ldx_call_begin(&call, self->runtime, NULL);
        call.callbacks = (ldx_callbacks){0};
        call.stop = &self->stop;
        ldx_status status = ldx_call_end(&call, self->task(ctx, self->payload), &error);
        pthread_mutex_lock(&self->lock);
        self->error = error;
        self->failures = status == LDX_OK ? 0 : self->failures + 1;
        pthread_mutex_unlock(&self->lock);
    }
    return NULL;
}

static void free_follower(ldx_follower *self) {
    pthread_cond_destroy(&self->stopped);
    pthread_mutex_destroy(&self->lock);
    ldx_free(self);
}

ldx_status ldx_follower_start(ldx_context *ctx, double seconds, ldx_follow_fn task, void *payload,
                              ldx_follower **follower) {
    ldx_follower *self = *follower = LDX_NEW(ctx, ldx_follower);
    if (!self)
        return LDX_NO_MEMORY;
    *self = (ldx_follower){
        .runtime = ctx->runtime, .seconds = seconds, .task = task, .payload = payload};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&self->stopped, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&self->lock, NULL);
    if (ldx_thread_start(&self->thread, follow, self))
        return LDX_OK;
    free_follower(self);
    *follower = NULL;
    return ldx_fail(ctx, LDX_NO_MEMORY, "the system gives no thread for refresh_every");
}

void ldx_follower_stop(ldx_follower *follower) {
    if (!follower)
        return;
    pthread_mutex_lock(&follower->lock);
    follower->stop = true;
    pthread_cond_signal(&follower->stopped);
    pthread_mutex_unlock(&follower->lock);
    pthread_join(follower->thread, NULL);
    free_follower(follower);
}

void ldx_follower_warn(ldx_context *ctx, ldx_follower *follower) {
    if (!follower || follower->failures < FAILURES_BEFORE_WARNING)
        return;
    pthread_mutex_lock(&follower->lock);
    if (follower->failures >= FAILURES_BEFORE_WARNING)
        ldx_warn(ctx, "the table cannot be refreshed, so this answer may be out of date: %s",
                 follower->error.message);
    pthread_mutex_unlock(&follower->lock);
}
