/* The public calls about plugins. */
#include "base/clock.h"
#include "engine/result.h"
#include "index/plugin/conformance.h"

#include <string.h>

static ldx_status list_plugins(ldx_context *ctx, const ldx_plugins *plugins,
                               const ldx_options *options, json_t *report) {
    LDX_TRY(ldx_options_check(ctx, options, NULL));
    LDX_TRY(ldx_json_set(ctx, report, "plugins", json_array()));
    const ldx_kind *kind;
    for (size_t at = 0; (kind = ldx_plugins_at(plugins, at)); at++)
        LDX_TRY(ldx_json_append(ctx, json_object_get(report, "plugins"), ldx_plugin_to_json(kind)));
    return LDX_OK;
}

ldx_status ldx_plugin_list(ldx_session *session, const ldx_options *options, ldx_result **result,
                           ldx_error *error) {
    double start = ldx_clock_seconds();
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, session ? session->runtime : NULL, options);
    json_t *report = json_object();
    ldx_status status = session ? list_plugins(ctx, &session->plugins, options, report)
                                : ldx_fail(ctx, LDX_INVALID, "the session is NULL");
    return ldx_call_end_with_report(&call, status, start, report, result, error);
}

/* A check has a runtime and a registry of its own, so that it can count what a plugin leaks. */
typedef struct check {
    ldx_registry kinds;
    ldx_plugins plugins;
    ldx_options build_options;
} check;

/* `*only` is set if `library` is the name of a shipped plugin. */
static ldx_status load_subject(ldx_context *ctx, check *state, const char *library,
                               const ldx_kind **only) {
    LDX_TRY(ldx_plugins_load_shipped(ctx, &state->plugins, &state->kinds));
    for (size_t at = 0; (*only = ldx_plugins_at(&state->plugins, at)); at++)
        if (strcmp((*only)->name, library) == 0)
            return LDX_OK;
    ldx_registry_release(&state->kinds);
    ldx_plugins_release(&state->plugins);
    return ldx_plugins_load(ctx, &state->plugins, &state->kinds, library);
}

static ldx_status run_check(ldx_context *ctx, check *state, const char *library,
                            const ldx_options *options, json_t *report) {
    static const char *const keys[] = {LDX_OPTION_PREFIX, NULL};
    if (!library)
        return ldx_fail(ctx, LDX_INVALID, "the library is NULL");
    LDX_TRY(ldx_options_check(ctx, options, keys));
    LDX_TRY(ldx_runtime_open(ctx, options, &ctx->runtime));
    LDX_TRY(ldx_options_copy(ctx, &state->build_options, options, LDX_OPTION_PREFIX));
    state->plugins.host = ldx_plugin_host(ctx->runtime);
    const ldx_kind *only, *kind;
    LDX_TRY(load_subject(ctx, state, library, &only));
    LDX_TRY(ldx_json_set(ctx, report, "checks", json_array()));
    json_t *checks = json_object_get(report, "checks");
    for (size_t at = 0; (kind = ldx_plugins_at(&state->plugins, at)); at++)
        if (!only || kind == only)
            LDX_TRY(ldx_conformance_run(ctx, kind, &state->build_options, checks));
    bool ok = true;
    for (size_t at = 0; at < json_array_size(checks); at++)
        ok &= json_is_true(json_object_get(json_array_get(checks, at), "ok"));
    return ldx_json_set(ctx, report, "ok", json_boolean(ok));
}

ldx_status ldx_plugin_check(const char *library, const ldx_options *options, ldx_result **result,
                            ldx_error *error) {
    double start = ldx_clock_seconds();
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, options);
    check state = {0};
    json_t *report = json_object();
    ldx_status status = run_check(ctx, &state, library, options, report);
    ldx_options_release(&state.build_options);
    ldx_registry_release(&state.kinds);
    ldx_plugins_release(&state.plugins);
    ldx_runtime_close(ctx->runtime);
    ctx->runtime = NULL;
    return ldx_call_end_with_report(&call, status, start, report, result, error);
}
