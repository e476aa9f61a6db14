/* The plugins of one session. */
#ifndef LDX_INDEX_PLUGIN_LOADER_H
#define LDX_INDEX_PLUGIN_LOADER_H

#include "index/plugin/host.h"
#include "index/registry.h"

/* Starts zeroed but for `host`, and must not move. It outlives the registry's users, and dies
 * before the runtime. */
typedef struct ldx_plugins {
    ldx_abi_host host;
    ldx_buffer loaded; /* of ldx_plugin * */
} ldx_plugins;

/* These add every index type of a library to the registry. After a failure neither `plugins` nor
 * `registry` is fit for use, so that a library counts whole or not at all. */
LDX_MUST_USE ldx_status ldx_plugins_load(ldx_context *ctx, ldx_plugins *plugins,
                                         ldx_registry *registry, const char *library);
/* The plugins that are linked into lakedex. This opens no file. */
LDX_MUST_USE ldx_status ldx_plugins_load_shipped(ldx_context *ctx, ldx_plugins *plugins,
                                                 ldx_registry *registry);
void ldx_plugins_release(ldx_plugins *plugins);

/* NULL past the last. */
const ldx_kind *ldx_plugins_at(const ldx_plugins *plugins, size_t at);
/* The plugin's line in `plugin list`; NULL when out of memory. */
json_t *ldx_plugin_to_json(const ldx_kind *kind);

#endif
