/* The session handle. Tables, views and results retain it, so handles close in any order. */
#include "engine/session.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/spelling.h"
#include "engine/calls.h"
#include "engine/result.h"
#include "store/disk_cache.h"
#include "table/rest/rest.h"

#include <string.h>

const char *ldx_version(void) { return LDX_VERSION; }

const char *const ldx_session_keys[] = {
    "threads", "memory",           "temp_dir",      "cache_dir",        "cache_dir_bytes",
    "plugin",  LDX_STORAGE_PREFIX, LDX_CATALOG_KEY, LDX_CATALOG_PREFIX, LDX_FLAGS_OPTION,
    NULL};

static ldx_status open_session(ldx_context *ctx, const ldx_options *options, ldx_session *session) {
    LDX_TRY(ldx_options_check(ctx, options, ldx_session_keys));
    LDX_TRY(ldx_runtime_open(ctx, options, &session->runtime));
    LDX_TRY(ldx_store_check_options(ctx, &session->runtime->storage));
    LDX_TRY(ldx_disk_cache_open(ctx, options, &session->runtime->disk_cache));
    ldx_context in_session = {.runtime = session->runtime};
    ldx_status status = ldx_rest_catalog_open(&in_session, options, &session->catalog);
    if (status != LDX_OK) {
        ctx->error = in_session.error;
        return status;
    }
    session->plugins.host = ldx_plugin_host(session->runtime);
    LDX_TRY(ldx_plugins_load_shipped(ctx, &session->plugins, &session->kinds));
    for (size_t at = 0; at < ldx_options_count(options); at++) {
        const ldx_option *option = ldx_options_at(options, at);
        if (strcmp(option->key, "plugin") == 0)
            LDX_TRY(ldx_plugins_load(ctx, &session->plugins, &session->kinds, option->value));
    }
    return LDX_OK;
}

ldx_status ldx_session_open(const ldx_options *options, ldx_session **session, ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, options);
    if (!session)
        return ldx_call_end(&call, ldx_fail(ctx, LDX_INVALID, "session is NULL"), error);
    *session = LDX_NEW(ctx, ldx_session);
    if (!*session)
        return ldx_call_end(&call, LDX_NO_MEMORY, error);
    atomic_init(&(*session)->references, 1);
    pthread_mutex_init(&(*session)->shared.lock, NULL);
    ldx_status status = ldx_call_end(&call, open_session(ctx, options, *session), error);
    if (status != LDX_OK) {
        ldx_session_close(*session);
        *session = NULL;
    }
    return status;
}

ldx_session *ldx_session_retain(ldx_session *session) {
    atomic_fetch_add(&session->references, 1);
    return session;
}

void ldx_session_close(ldx_session *session) {
    if (!session || atomic_fetch_sub(&session->references, 1) > 1)
        return;
    ldx_shared_set_release(&session->shared);
    ldx_rest_catalog_close(session->catalog);
    ldx_registry_release(&session->kinds);
    ldx_plugins_release(&session->plugins);
    if (session->runtime)
        ldx_disk_cache_close(session->runtime->disk_cache);
    ldx_runtime_close(session->runtime);
    ldx_free(session);
}

void ldx_session_cancel(ldx_session *session) {
    if (session)
        atomic_fetch_add(&session->runtime->cancel_epoch, 1);
}

static ldx_status read_stats(ldx_context *ctx, const ldx_options *options, json_t **report) {
    if (!ctx->runtime)
        return ldx_fail(ctx, LDX_INVALID, "the session is NULL");
    LDX_TRY(ldx_options_check(ctx, options, NULL));
    ldx_cache_stats cache = ldx_cache_read_stats(ctx->runtime->cache);
    *report = json_pack("{sI sI sI sI sI sI sI}", "bytes", (json_int_t)cache.bytes, "entries",
                        (json_int_t)cache.entries, "hits", (json_int_t)cache.hits, "misses",
                        (json_int_t)cache.misses, "evictions", (json_int_t)cache.evictions,
                        "memory", (json_int_t)ctx->runtime->memory_budget, "memory_used",
                        (json_int_t)ctx->runtime->usage->used);
    return *report ? LDX_OK : ldx_fail_no_memory(ctx);
}

ldx_status ldx_session_stats(ldx_session *session, const ldx_options *options, ldx_result **result,
                             ldx_error *error) {
    double start = ldx_clock_seconds();
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, session ? session->runtime : NULL, options);
    json_t *report = NULL;
    ldx_status status = read_stats(ctx, options, &report);
    return ldx_call_end_with_report(&call, status, start, report, result, error);
}
