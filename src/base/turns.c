#include "base/turns.h"

#include "base/memory.h"

#include <pthread.h>

struct ldx_turns {
    pthread_mutex_t lock;
    pthread_cond_t freed;
    size_t free_count;
    size_t free[];
};

ldx_turns *ldx_turns_new(ldx_context *ctx, size_t count) {
    ldx_turns *turns = ldx_alloc(ctx, 1, sizeof *turns + count * sizeof(size_t));
    if (!turns)
        return NULL;
    *turns = (ldx_turns){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, count};
    for (size_t turn = 0; turn < count; turn++)
        turns->free[turn] = turn;
    return turns;
}

void ldx_turns_free(ldx_turns *turns) {
    if (turns) {
        pthread_cond_destroy(&turns->freed);
        pthread_mutex_destroy(&turns->lock);
    }
    ldx_free(turns);
}

void ldx_turn_take(ldx_context *ctx, ldx_turns *turns) {
    if (!turns)
        return;
    pthread_mutex_lock(&turns->lock);
    while (turns->free_count == 0)
        pthread_cond_wait(&turns->freed, &turns->lock);
    ctx->turn = turns->free[--turns->free_count];
    pthread_mutex_unlock(&turns->lock);
    ctx->turns = turns;
}

ldx_turns *ldx_turn_give_up(ldx_context *ctx) {
    ldx_turns *turns = ctx->turns;
    if (!turns)
        return NULL;
    ctx->turns = NULL;
    pthread_mutex_lock(&turns->lock);
    turns->free[turns->free_count++] = ctx->turn;
    pthread_cond_signal(&turns->freed);
    pthread_mutex_unlock(&turns->lock);
    return turns;
}
