/* The services that a session gives its plugins. */
#ifndef LDX_INDEX_PLUGIN_HOST_H
#define LDX_INDEX_PLUGIN_HOST_H

#include "index/plugin/plugin_call.h"

ldx_abi_host ldx_plugin_host(ldx_runtime *runtime);

#endif
