#include "base/pool.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/runtime.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

/* One running ldx_parallel_for. It lives on its caller's stack. */
typedef struct loop {
    struct loop *next;
    const ldx_context *caller;
    ldx_item_fn run;
    void *payload;
    size_t count;
    size_t workers;
    atomic_size_t next_item;
    /* Under the pool's lock. */
    size_t workers_joined;
    size_t workers_inside;
    size_t failed_item;
    ldx_error error;
} loop;

struct ldx_pool {
    pthread_mutex_t lock;
    pthread_cond_t loop_added, worker_left;
    loop *loops;
    bool stopping;
    pid_t process; /* a forked child has none of the threads */
    size_t seats;  /* for helpers, in all the running loops */
    size_t helpers_allowed, helpers_started;
    pthread_t helpers[];
};

static void run_items(ldx_pool *pool, loop *work, ldx_context *ctx, size_t worker) {
    for (size_t item; (item = atomic_fetch_add(&work->next_item, 1)) < work->count;) {
        ldx_status status = ldx_poll(ctx);
        if (status == LDX_OK)
            status = work->run(ctx, work->payload, item, worker);
        if (status == LDX_OK)
            continue;
        atomic_store(&work->next_item, work->count);
        pthread_mutex_lock(&pool->lock);
        if (item < work->failed_item) {
            work->failed_item = item;
            work->error = ctx->error;
            work->error.status = status;
        }
        pthread_mutex_unlock(&pool->lock);
    }
}

static void *serve(void *argument) {
    ldx_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        loop *work = pool->loops;
        while (work && (atomic_load(&work->next_item) >= work->count ||
                        work->workers_joined + 1 == work->workers))
            work = work->next;
        if (!work) {
            pthread_cond_wait(&pool->loop_added, &pool->lock);
            continue;
        }
        /* A helper leaves only when the items have run out, so it joins each loop once. */
        size_t worker = ++work->workers_joined;
        work->workers_inside++;
        pthread_mutex_unlock(&pool->lock);
        ldx_context ctx = {.runtime = work->caller->runtime, .call = work->caller->call};
        run_items(pool, work, &ctx, worker);
        pthread_mutex_lock(&pool->lock);
        if (--work->workers_inside == 0)
            pthread_cond_broadcast(&pool->worker_left);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

bool ldx_thread_start(pthread_t *thread, void *(*run)(void *), void *payload) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(thread, NULL, run, payload) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

/* If the system refuses a thread, the loops run on fewer. */
static void start_helpers(ldx_pool *pool) {
    while (pool->helpers_started < LDX_MIN(pool->seats, pool->helpers_allowed)) {
        if (ldx_thread_start(&pool->helpers[pool->helpers_started], serve, pool))
            pool->helpers_started++;
        else
            pool->helpers_allowed = pool->helpers_started;
    }
}

static void add_loop(ldx_pool *pool, loop *work) {
    pthread_mutex_lock(&pool->lock);
    pool->seats += work->workers - 1;
    if (pool->helpers_started < LDX_MIN(pool->seats, pool->helpers_allowed))
        start_helpers(pool);
    work->next = pool->loops;
    pool->loops = work;
    for (size_t seat = 1; seat < work->workers; seat++)
        pthread_cond_signal(&pool->loop_added);
    pthread_mutex_unlock(&pool->lock);
}

/* Keeps polling, so that progress shows and a cancel reaches the helpers. */
static void wait_for_helpers(ldx_context *ctx, ldx_pool *pool, loop *work) {
    pthread_mutex_lock(&pool->lock);
    loop **link = &pool->loops;
    while (*link != work)
        link = &(*link)->next;
    *link = work->next;
    while (work->workers_inside > 0) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += 50000000;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        if (pthread_cond_timedwait(&pool->worker_left, &pool->lock, &until) == 0)
            continue;
        pthread_mutex_unlock(&pool->lock);
        ldx_status seen_by_helpers = ldx_poll(ctx);
        (void)seen_by_helpers;
        pthread_mutex_lock(&pool->lock);
    }
    pool->seats -= work->workers - 1;
    pthread_mutex_unlock(&pool->lock);
}

ldx_status ldx_serial_for(ldx_context *ctx, size_t count, ldx_item_fn run, void *payload) {
    for (size_t item = 0; item < count; item++) {
        LDX_TRY(ldx_poll(ctx));
        LDX_TRY(run(ctx, payload, item, 0));
    }
    return LDX_OK;
}

static ldx_status run_loop(ldx_context *ctx, ldx_pool *pool, size_t workers, size_t count,
                           ldx_item_fn run, void *payload) {
    if (count < 2 || workers < 2 || !pool || pool->process != getpid())
        return ldx_serial_for(ctx, count, run, payload);
    loop work = {.caller = ctx,
                 .run = run,
                 .payload = payload,
                 .count = count,
                 .workers = LDX_MIN(workers, count),
                 .failed_item = SIZE_MAX};
    add_loop(pool, &work);
    run_items(pool, &work, ctx, 0);
    wait_for_helpers(ctx, pool, &work);
    if (work.failed_item == SIZE_MAX)
        return LDX_OK;
    ctx->error = work.error;
    return (ldx_status)work.error.status;
}

ldx_status ldx_parallel_for(ldx_context *ctx, size_t count, ldx_item_fn run, void *payload) {
    return ldx_parallel_within(ctx, ldx_thread_count(ctx), count, run, payload);
}

ldx_status ldx_parallel_within(ldx_context *ctx, size_t workers, size_t count, ldx_item_fn run,
                               void *payload) {
    return run_loop(ctx, ctx->runtime ? ctx->runtime->pool : NULL, workers, count, run, payload);
}

ldx_status ldx_parallel_waits(ldx_context *ctx, size_t count, ldx_item_fn run, void *payload) {
    return run_loop(ctx, ctx->runtime ? ctx->runtime->waiting_pool : NULL, LDX_WAITING_THREADS,
                    count, run, payload);
}

ldx_pool *ldx_pool_new(ldx_context *ctx, size_t threads) {
    ldx_pool *pool = ldx_alloc_zeroed(ctx, 1, sizeof *pool + threads * sizeof(pthread_t));
    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->loop_added, NULL);
    pthread_cond_init(&pool->worker_left, NULL);
    pool->process = getpid();
    pool->helpers_allowed = threads - 1;
    return pool;
}

void ldx_pool_free(ldx_pool *pool) {
    if (pool && pool->process == getpid()) {
        pthread_mutex_lock(&pool->lock);
        pool->stopping = true;
        pthread_cond_broadcast(&pool->loop_added);
        pthread_mutex_unlock(&pool->lock);
        for (size_t i = 0; i < pool->helpers_started; i++)
            pthread_join(pool->helpers[i], NULL);
        pthread_cond_destroy(&pool->loop_added);
        pthread_cond_destroy(&pool->worker_left);
        pthread_mutex_destroy(&pool->lock);
    }
    ldx_free(pool);
}
