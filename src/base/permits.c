#include "base/permits.h"

#include "base/memory.h"

#include <pthread.h>

struct ldx_permits {
    pthread_mutex_t lock;
    pthread_cond_t freed;
    size_t free_count;
    size_t free[];
};

ldx_permits *ldx_permits_new(ldx_context *ctx, size_t count) {
    ldx_permits *permits = ldx_alloc(ctx, 1, sizeof *permits + count * sizeof(size_t));
    if (!permits)
        return NULL;
    *permits = (ldx_permits){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, count};
    for (size_t permit = 0; permit < count; permit++)
        permits->free[permit] = permit;
    return permits;
}

void ldx_permits_free(ldx_permits *permits) {
    if (permits) {
        pthread_cond_destroy(&permits->freed);
        pthread_mutex_destroy(&permits->lock);
    }
    ldx_free(permits);
}

void ldx_permit_acquire(ldx_context *ctx, ldx_permits *permits) {
    if (!permits)
        return;
    pthread_mutex_lock(&permits->lock);
    while (permits->free_count == 0)
        pthread_cond_wait(&permits->freed, &permits->lock);
    ctx->permit = permits->free[--permits->free_count];
    pthread_mutex_unlock(&permits->lock);
    ctx->permits = permits;
}

ldx_permits *ldx_permit_release(ldx_context *ctx) {
    ldx_permits *permits = ctx->permits;
    if (!permits)
        return NULL;
    ctx->permits = NULL;
    pthread_mutex_lock(&permits->lock);
    permits->free[permits->free_count++] = ctx->permit;
    pthread_cond_signal(&permits->freed);
    pthread_mutex_unlock(&permits->lock);
    return permits;
}
