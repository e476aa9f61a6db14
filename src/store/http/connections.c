/* Transfers share a few of libcurl's multi handles. A handle for each would cost three descriptors,
 * and parse the system's certificates once more. No thread is set aside: one of those that wait for
 * a transfer drives them all, and hands that on when it leaves. */
#include "store/http/connections.h"

#include "base/call.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/runtime.h"
#include "store/posix.h"

#include <sys/resource.h>
#include <unistd.h>

/* One thread decrypts about as much as four decode. */
enum { THREADS_PER_PUMP = 4, MOST_PUMPS = 8, POLL_MILLIS = 50, MOST_ITEMS = 32 };
/* Of the descriptors that a process may have: what a session uses at most, and keeps when idle. */
enum { BUSY_SHARE = 2, IDLE_SHARE = 16 };

/* It lives on the stack of the thread that waits for it. */
typedef struct transfer {
    struct transfer *next;
    CURL *handle;
    pthread_cond_t changed;
    bool is_started, is_abandoned, is_done;
    CURLcode code;
} transfer;

typedef struct pump {
    const ldx_http_libraries *libraries;
    CURLM *multi; /* the driver's alone */
    pthread_mutex_t lock;
    transfer *transfers; /* those that are not done */
    bool has_driver;
} pump;

struct ldx_connections {
    ldx_network base;
    ldx_http_libraries libraries;
    pid_t process;
    ldx_throttle throttle;
    atomic_int_fast64_t clock_offset;
    atomic_size_t transfers_begun;
    size_t pump_count;
    pump pumps[MOST_PUMPS];
    pthread_mutex_t items_lock;
    ldx_session_item *items[MOST_ITEMS]; /* the last asked for comes first */
};

/* With the lock. */
static void finish(pump *self, CURL *handle, CURLcode code) {
    transfer **link = &self->transfers;
    while ((*link)->handle != handle)
        link = &(*link)->next;
    transfer *done = *link;
    *link = done->next;
    self->libraries->curl_multi_remove_handle(self->multi, handle);
    done->code = code;
    done->is_done = true;
    pthread_cond_signal(&done->changed);
}

/* With the lock. */
static void start_and_abandon(pump *self) {
    for (transfer *each = self->transfers, *next; each; each = next) {
        next = each->next;
        if (each->is_abandoned)
            finish(self, each->handle, CURLE_ABORTED_BY_CALLBACK);
        else if (each->is_started ||
                 self->libraries->curl_multi_add_handle(self->multi, each->handle) == CURLM_OK)
            each->is_started = true;
        else
            finish(self, each->handle, CURLE_OUT_OF_MEMORY);
    }
}

/* With the lock, which it lets go while bytes move. */
static void drive_once(pump *self, const transfer *own) {
    const ldx_http_libraries *curl = self->libraries;
    start_and_abandon(self);
    if (own->is_done)
        return;
    pthread_mutex_unlock(&self->lock);
    int count;
    bool has_failed = curl->curl_multi_poll(self->multi, NULL, 0, POLL_MILLIS, NULL) != CURLM_OK ||
                      curl->curl_multi_perform(self->multi, &count) != CURLM_OK;
    pthread_mutex_lock(&self->lock);
    for (CURLMsg *message; (message = curl->curl_multi_info_read(self->multi, &count));)
        finish(self, message->easy_handle, message->data.result);
    if (has_failed && !own->is_done)
        finish(self, own->handle, CURLE_RECV_ERROR);
}

/* With the lock. Returns when the transfer is done, or it is time to look for a cancel. */
static void drive_or_wait(pump *self, transfer *own) {
    if (self->has_driver)
        ldx_wait_millis(&own->changed, &self->lock, POLL_MILLIS);
    if (self->has_driver || own->is_done)
        return;
    self->has_driver = true;
    double until = ldx_clock_seconds() + POLL_MILLIS / 1e3;
    ldx_sigpipe_guard guard = ldx_sigpipe_block();
    while (!own->is_done && ldx_clock_seconds() < until)
        drive_once(self, own);
    ldx_sigpipe_restore(&guard);
    self->has_driver = false;
}

/* With the lock. The newest transfer is likely to end last, so its thread drives longest. */
static void hand_on(pump *self, const transfer *own) {
    transfer *next = self->transfers == own ? own->next : self->transfers;
    if (next && !self->has_driver)
        pthread_cond_signal(&next->changed);
}

static ldx_status await(ldx_context *ctx, pump *self, transfer *own) {
    ldx_status status = LDX_OK;
    pthread_mutex_lock(&self->lock);
    own->next = self->transfers;
    self->transfers = own;
    while (!own->is_done) {
        if (self->has_driver && (!own->is_started || own->is_abandoned))
            self->libraries->curl_multi_wakeup(self->multi);
        drive_or_wait(self, own);
        hand_on(self, own);
        if (own->is_done || status != LDX_OK)
            continue;
        pthread_mutex_unlock(&self->lock);
        status = ldx_poll(ctx);
        pthread_mutex_lock(&self->lock);
        own->is_abandoned = status != LDX_OK;
    }
    hand_on(self, own);
    pthread_mutex_unlock(&self->lock);
    return status;
}

ldx_status ldx_connections_perform(ldx_context *ctx, ldx_connections *connections, CURL *handle,
                                   CURLcode *code) {
    LDX_TRY(ldx_poll(ctx));
    /* A forked child that used its parent's sockets would read its parent's replies. */
    if (connections->process != getpid()) {
        ldx_sigpipe_guard guard = ldx_sigpipe_block();
        *code = connections->libraries.curl_easy_perform(handle);
        ldx_sigpipe_restore(&guard);
        return LDX_OK;
    }
    transfer own = {.handle = handle};
    ldx_condition_init(&own.changed);
    size_t turn = atomic_fetch_add(&connections->transfers_begun, 1);
    ldx_status status = await(ctx, &connections->pumps[turn % connections->pump_count], &own);
    pthread_cond_destroy(&own.changed);
    *code = own.code;
    return status;
}

/* A forked child leaves the connections alone, since ending TLS would end it for the parent too. */
static void close_connections(ldx_network *network) {
    ldx_connections *self = (ldx_connections *)network;
    if (self->process == getpid()) {
        ldx_sigpipe_guard guard = ldx_sigpipe_block();
        for (size_t at = 0; at < self->pump_count; at++) {
            self->libraries.curl_multi_cleanup(self->pumps[at].multi);
            pthread_mutex_destroy(&self->pumps[at].lock);
        }
        ldx_sigpipe_restore(&guard);
        ldx_throttle_release(&self->throttle);
        for (size_t at = 0; at < MOST_ITEMS; at++)
            ldx_session_item_close(self->items[at]);
    }
    ldx_free(self);
}

static long connections_allowed(rlim_t share, size_t pumps) {
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (long)ldx_divide_up(LDX_MIN(limit.rlim_cur / share + 1, LDX_WAITING_THREADS), pumps);
}

static ldx_status start(ldx_context *ctx, ldx_connections *self) {
    LDX_TRY(ldx_http_libraries_load(ctx, &self->libraries));
    size_t count = LDX_MIN(ldx_divide_up(ldx_thread_count(ctx), THREADS_PER_PUMP), MOST_PUMPS);
    while (self->pump_count < count) {
        CURLM *multi = self->libraries.curl_multi_init();
        if (!multi)
            return ldx_fail_no_memory(ctx);
        self->libraries.curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS,
                                          connections_allowed(IDLE_SHARE, count));
        self->libraries.curl_multi_setopt(multi, CURLMOPT_MAX_TOTAL_CONNECTIONS,
                                          connections_allowed(BUSY_SHARE, count));
        self->pumps[self->pump_count++] =
            (pump){&self->libraries, multi, PTHREAD_MUTEX_INITIALIZER};
    }
    return LDX_OK;
}

ldx_status ldx_connections_get(ldx_context *ctx, ldx_connections **connections) {
    if (!ctx->runtime->network) {
        ldx_connections *made = LDX_NEW(ctx, ldx_connections);
        if (!made)
            return LDX_NO_MEMORY;
        made->base.close = close_connections;
        made->process = getpid();
        ldx_throttle_init(&made->throttle);
        pthread_mutex_init(&made->items_lock, NULL);
        ldx_network *none = NULL;
        ldx_status status = start(ctx, made);
        if (status != LDX_OK ||
            !atomic_compare_exchange_strong(&ctx->runtime->network, &none, &made->base))
            close_connections(&made->base);
        LDX_TRY(status);
    }
    *connections = (ldx_connections *)atomic_load(&ctx->runtime->network);
    return LDX_OK;
}

const ldx_http_libraries *ldx_connections_libraries(const ldx_connections *connections) {
    return &connections->libraries;
}

ldx_throttle *ldx_connections_throttle(ldx_connections *connections) {
    return connections->process == getpid() ? &connections->throttle : NULL;
}

atomic_int_fast64_t *ldx_connections_clock_offset(ldx_connections *connections) {
    return &connections->clock_offset;
}

void ldx_session_item_close(ldx_session_item *item) {
    if (item && atomic_fetch_sub(&item->further_users, 1) == 0)
        item->destroy(item);
}

ldx_session_item *ldx_connections_share(ldx_connections *connections, ldx_session_item *item) {
    if (connections->process != getpid()) /* a thread of the parent may have held any lock */
        return item;
    ldx_session_item **items = connections->items;
    pthread_mutex_lock(&connections->items_lock);
    size_t at = 0;
    while (at + 1 < MOST_ITEMS && items[at] && items[at]->identity != item->identity)
        at++;
    bool is_known = items[at] && items[at]->identity == item->identity;
    ldx_session_item *kept = is_known ? items[at] : item, *dropped = is_known ? item : items[at];
    for (; at > 0; at--)
        items[at] = items[at - 1];
    items[0] = kept;
    atomic_fetch_add(&kept->further_users, 1);
    pthread_mutex_unlock(&connections->items_lock);
    ldx_session_item_close(dropped);
    return kept;
}
