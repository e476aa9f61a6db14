/* Loads a library, checks its manifest and objects, and makes each export an index type. */
#include "index/plugin/loader.h"

#include "base/memory.h"
#include "index/plugin/adapter.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#define HAS_FULL_SIZE(type, name)                                                                  \
    _Static_assert(sizeof(type) == LDX_ABI_##name##_FULL_SIZE, #type " has its stated size")
HAS_FULL_SIZE(ldx_abi_scalar_plugin, SCALAR_PLUGIN);
HAS_FULL_SIZE(ldx_abi_scalar_index, SCALAR_INDEX);
HAS_FULL_SIZE(ldx_abi_vector_plugin, VECTOR_PLUGIN);
HAS_FULL_SIZE(ldx_abi_vector_index, VECTOR_INDEX);
HAS_FULL_SIZE(ldx_abi_training_data, TRAINING_DATA);
HAS_FULL_SIZE(ldx_abi_store, STORE);
HAS_FULL_SIZE(ldx_abi_progress, PROGRESS);

typedef const ldx_abi_manifest *manifest_fn(const ldx_abi_host *host);

/* The build renames each shipped plugin's ldx_plugin_manifest. */
manifest_fn lakedex_ngram_manifest, lakedex_lumina_manifest;

enum { CONTRACT_VERSION = 1, MAX_EXPORTS = 256, MAX_NAME = 64 };

static bool view_is(ldx_abi_view view, const char *text) {
    return view.data && view.size == strlen(text) && memcmp(view.data, text, view.size) == 0;
}

static ldx_status copy_text(ldx_context *ctx, ldx_plugin *plugin, ldx_abi_view view,
                            const char *what, const char **text) {
    LDX_TRY(ldx_abi_view_check(ctx, view, 1, what));
    *text = ldx_arena_copy(ctx, &plugin->arena, view.size ? view.data : "", view.size);
    if (!*text)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < view.size; at++)
        if ((unsigned char)(*text)[at] < ' ')
            return ldx_fail(ctx, LDX_INVALID, "%s has a control character", what);
    return LDX_OK;
}

static ldx_status make_object(ldx_context *ctx, ldx_plugin *plugin, const ldx_abi_host *host,
                              const ldx_abi_export *export) {
#define COMMON_METHODS                                                                             \
    "name", "version", "details_type", "new_training_plan", "train_index", "load_index"
    static const char *const vector_methods[] = {COMMON_METHODS, NULL};
    static const char *const scalar_methods[] = {COMMON_METHODS, "provides_exact_answer",
                                                 "plan_query", NULL};
    const char *contract;
    LDX_TRY(copy_text(ctx, plugin, export->contract, "the contract id", &contract));
    plugin->is_vector = view_is(export->contract, LDX_ABI_VECTOR_PLUGIN_ID);
    if ((!plugin->is_vector && !view_is(export->contract, LDX_ABI_SCALAR_PLUGIN_ID)) ||
        export->contract_version != CONTRACT_VERSION)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "it exports version %" PRIu64 " of the contract '%s', which this lakedex "
                        "does not have",
                        export->contract_version, contract);
    if (!export->make)
        return ldx_fail(ctx, LDX_INVALID, "its export of %s lacks the function make", contract);

    size_t room = plugin->is_vector ? sizeof plugin->abi.vector : sizeof plugin->abi.scalar;
    plugin->abi.common.size = (uint32_t)room;
    plugin->abi.common.abi_version = LDX_ABI_VERSION;
    ldx_abi_error error = {LDX_ABI_INIT(ldx_abi_error)};
    ldx_status status =
        ldx_status_from_plugin(ctx, export->make(host, &plugin->abi, &error), &error);
    if (status != LDX_OK) {
        plugin->abi.common.release = NULL;
        return ldx_failed_in(ctx, status, "make");
    }
    return ldx_object_check(ctx, &plugin->abi, room, contract,
                            plugin->is_vector ? vector_methods : scalar_methods);
}

static ldx_status read_names(ldx_context *ctx, ldx_plugin *plugin, const ldx_abi_export *export) {
    void *self = plugin->abi.common.self;
    const char *name;
    LDX_TRY(copy_text(ctx, plugin, plugin->abi.common.name(self), "its name", &name));
    if (!*name || strlen(name) > MAX_NAME ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return ldx_fail(ctx, LDX_INVALID,
                        "the type name '%s' is not 1 to %d lower-case letters, digits, dashes and "
                        "underscores",
                        name, MAX_NAME);
    plugin->kind.name = name;
    plugin->version = plugin->abi.common.version(self);
    LDX_TRY(copy_text(ctx, plugin, plugin->abi.common.details_type(self), "its details type",
                      &plugin->details_type));
    if (!*plugin->details_type)
        return ldx_fail(ctx, LDX_INVALID, "the details type of '%s' is empty", name);
    return copy_text(ctx, plugin, export->summary, "its summary", &plugin->summary);
}

static ldx_status split_names(ldx_context *ctx, ldx_plugin *plugin, ldx_abi_view view,
                              const char *const **list) {
    const char *text;
    LDX_TRY(copy_text(ctx, plugin, view, "its list of options", &text));
    const char **names = ldx_arena_alloc(ctx, &plugin->arena, strlen(text) / 2 + 2, sizeof *names);
    if (!names)
        return LDX_NO_MEMORY;
    *list = view.data ? names : NULL;
    for (char *rest = (char *)text; (*names = strtok_r(rest, " ", &rest));)
        names++;
    return LDX_OK;
}

static ldx_status read_options(ldx_context *ctx, ldx_plugin *plugin, const ldx_abi_export *export) {
    const char *effort;
    LDX_TRY(copy_text(ctx, plugin, export->effort_option, "its effort option", &effort));
    plugin->vector_search.effort_option = *effort ? effort : NULL;
    LDX_TRY(split_names(ctx, plugin, export->build_options, &plugin->build_options));
    return split_names(ctx, plugin, export->search_options, &plugin->vector_search.options);
}

static void adapt(ldx_plugin *plugin) {
    static const ldx_scalar_search scalar_search = {.search = ldx_plugin_search_scalar};
    ldx_kind *kind = &plugin->kind;
    kind->warm = ldx_plugin_warm;
    kind->configure = ldx_plugin_configure;
    kind->estimate = ldx_plugin_estimate;
    kind->build = ldx_plugin_build;
    kind->open = ldx_plugin_open;
    kind->close = ldx_plugin_close;
    kind->verify = ldx_plugin_verify;
    kind->describe = ldx_plugin_describe;
    if (plugin->is_vector) {
        kind->train = plugin->abi.vector.train_model ? ldx_plugin_train : NULL;
        kind->merge = plugin->abi.vector.merge ? ldx_plugin_merge : NULL;
        plugin->vector_search.search = ldx_plugin_search_vectors;
        kind->vector = &plugin->vector_search;
    } else {
        kind->rebuild = ldx_plugin_rebuild;
        kind->scalar = &scalar_search;
    }
}

static ldx_status enrol(ldx_context *ctx, const ldx_plugins *plugins, ldx_registry *registry,
                        const ldx_plugin *plugin) {
    LDX_TRY(ldx_registry_add(ctx, registry, &plugin->kind));
    const ldx_plugin *other;
    for (size_t at = 0; (other = ldx_plugin_of(ldx_plugins_at(plugins, at))) != plugin; at++)
        if (strcmp(other->details_type, plugin->details_type) == 0)
            return ldx_fail(ctx, LDX_INVALID, "the details type '%s' is taken by %s (%s)",
                            plugin->details_type, other->kind.name, other->library);
    return LDX_OK;
}

static ldx_status add_export(ldx_context *ctx, ldx_plugins *plugins, ldx_registry *registry,
                             const char *library, const ldx_abi_export *given) {
    LDX_TRY(ldx_prefix_check(ctx, given, offsetof(ldx_abi_export, summary), "an export"));
    ldx_abi_export export = {0};
    memcpy(&export, given, LDX_MIN(given->size, sizeof export));
    LDX_TRY(ldx_buffer_reserve(ctx, &plugins->loaded, sizeof(ldx_plugin *)));
    ldx_plugin *plugin = LDX_NEW(ctx, ldx_plugin);
    if (!plugin)
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_buffer_append(ctx, &plugins->loaded, &plugin, sizeof(ldx_plugin *)));
    plugin->library = ldx_arena_strdup(ctx, &plugin->arena, library);
    if (!plugin->library)
        return LDX_NO_MEMORY;
    LDX_TRY(make_object(ctx, plugin, &plugins->host, &export));
    LDX_TRY(read_names(ctx, plugin, &export));
    LDX_TRY(read_options(ctx, plugin, &export));
    adapt(plugin);
    return enrol(ctx, plugins, registry, plugin);
}

static ldx_status add_manifest(ldx_context *ctx, ldx_plugins *plugins, ldx_registry *registry,
                               const char *library, manifest_fn *entry) {
    const ldx_abi_manifest *manifest = entry(&plugins->host);
    LDX_TRY(ldx_prefix_check(ctx, manifest, offsetof(ldx_abi_manifest, export_count) + 8,
                             "its manifest"));
    if (!manifest->exports || manifest->export_count == 0 || manifest->export_count > MAX_EXPORTS)
        return ldx_fail(ctx, LDX_INVALID, "its manifest must list 1 to %d exports", MAX_EXPORTS);
    for (uint64_t at = 0; at < manifest->export_count; at++)
        LDX_TRY(add_export(ctx, plugins, registry, library, manifest->exports[at]));
    return LDX_OK;
}

static ldx_status find_entry(ldx_context *ctx, const char *library, manifest_fn **entry) {
    /* To dlopen, a bare name is never a file in the current folder. */
    bool is_here = !strchr(library, '/') && access(library, F_OK) == 0;
    char *path = ldx_format(ctx, "%s%s", is_here ? "./" : "", library);
    if (!path)
        return LDX_NO_MEMORY;
    void *handle = *path ? dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE) : NULL;
    ldx_free(path);
    if (!handle)
        return ldx_fail(ctx, access(library, F_OK) == 0 ? LDX_INVALID : LDX_NOT_FOUND, "%s",
                        *library ? dlerror() : "the name is empty");
    void *symbol = dlsym(handle, "ldx_plugin_manifest");
    dlclose(handle);
    memcpy(entry, &symbol, sizeof symbol);
    return symbol ? LDX_OK
                  : ldx_fail(ctx, LDX_INVALID,
                             "it is not a lakedex plugin: it exports no ldx_plugin_manifest");
}

ldx_status ldx_plugins_load(ldx_context *ctx, ldx_plugins *plugins, ldx_registry *registry,
                            const char *library) {
    manifest_fn *entry = NULL;
    ldx_status status = find_entry(ctx, library, &entry);
    if (status == LDX_OK)
        status = add_manifest(ctx, plugins, registry, library, entry);
    return ldx_failed_in(ctx, status, "cannot load the plugin %s", library);
}

ldx_status ldx_plugins_load_shipped(ldx_context *ctx, ldx_plugins *plugins,
                                    ldx_registry *registry) {
    LDX_TRY(add_manifest(ctx, plugins, registry, "lakedex", lakedex_ngram_manifest));
    return add_manifest(ctx, plugins, registry, "lakedex", lakedex_lumina_manifest);
}

void ldx_plugins_release(ldx_plugins *plugins) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&plugins->loaded, ldx_plugin *); at++) {
        ldx_plugin *plugin = LDX_BUFFER_ITEMS(&plugins->loaded, ldx_plugin *)[at];
        if (plugin->abi.common.release)
            plugin->abi.common.release(plugin->abi.common.self);
        ldx_arena_release(&plugin->arena);
        ldx_free(plugin);
    }
    ldx_buffer_release(&plugins->loaded);
}

const ldx_kind *ldx_plugins_at(const ldx_plugins *plugins, size_t at) {
    return at < LDX_BUFFER_COUNT(&plugins->loaded, ldx_plugin *)
               ? &LDX_BUFFER_ITEMS(&plugins->loaded, ldx_plugin *)[at]->kind
               : NULL;
}

json_t *ldx_plugin_to_json(const ldx_kind *kind) {
    const ldx_plugin *plugin = ldx_plugin_of(kind);
    return json_pack("{ss ss sI ss ss ss}", "type", kind->name, "contract",
                     plugin->is_vector ? LDX_ABI_VECTOR_PLUGIN_ID : LDX_ABI_SCALAR_PLUGIN_ID,
                     "version", (json_int_t)plugin->version, "details_type", plugin->details_type,
                     "library", plugin->library, "summary", plugin->summary);
}
