/* One call across the plugin boundary: its progress object, its scratch folder, and the way errors
 * travel in both directions. */
#ifndef LDX_INDEX_PLUGIN_PLUGIN_CALL_H
#define LDX_INDEX_PLUGIN_PLUGIN_CALL_H

#include "base/call.h"
#include "lakedex/plugin.h"
#include "store/scratch.h"

#include <pthread.h>
#include <stdatomic.h>

/* The host's latest failure in a callback, kept so that a plugin cannot lose or reword it. */
typedef struct ldx_fault {
    pthread_mutex_t lock;
    atomic_uint count;
    ldx_error error;
} ldx_fault;

#define LDX_NO_FAULT ((ldx_fault){.lock = PTHREAD_MUTEX_INITIALIZER})

/* Ends a host callback, passing a failure of `ctx` to the plugin. `fault` may be NULL. */
ldx_abi_status ldx_callback_end(const ldx_context *ctx, ldx_status status, ldx_fault *fault,
                                ldx_abi_error *error);
/* Records a plugin's failure as the error of `ctx`. */
ldx_status ldx_status_from_plugin(ldx_context *ctx, ldx_abi_status status, ldx_abi_error *error);

typedef struct ldx_plugin_call {
    ldx_abi_progress progress;
    ldx_abi_error error;
    ldx_context *ctx;
    pthread_t thread;
    ldx_fault fault;        /* of what was lent for this call: fails it whatever the plugin says */
    ldx_fault *index_fault; /* of a loaded index's store: the cause, if the plugin then fails */
    unsigned index_faults_before;
    ldx_scratch *scratch;

    /* The engine's stage, which resumes when the plugin's own have ended. */
    atomic_bool interrupted;
    char stage[sizeof((ldx_call *)0)->stage];
    uint64_t done, total;
} ldx_plugin_call;

/* `index_fault` may be NULL. The call must not move until it ends. */
void ldx_plugin_call_begin(ldx_context *ctx, ldx_plugin_call *plugin_call, ldx_fault *index_fault);
/* Takes what the plugin's method returned, and removes the scratch folder. */
LDX_MUST_USE ldx_status ldx_plugin_call_end(ldx_plugin_call *plugin_call, ldx_abi_status returned);
/* For a callback, on whichever thread the plugin makes it. */
ldx_context ldx_plugin_call_context(const ldx_plugin_call *plugin_call);
/* Made on first use, and the call's to remove. */
LDX_MUST_USE ldx_status ldx_plugin_call_scratch(ldx_context *ctx, ldx_plugin_call *plugin_call,
                                                const char **path);

static inline ldx_abi_view ldx_buffer_lend(const ldx_buffer *buffer) {
    return (ldx_abi_view){buffer->data, buffer->size};
}

/* Gives the buffer's memory to the plugin, and leaves the buffer zeroed. */
ldx_abi_bytes ldx_buffer_hand_over(ldx_buffer *buffer);
/* Checks what a plugin passed as `what`: an array of items of this size, or bytes for 1. */
LDX_MUST_USE ldx_status ldx_abi_view_check(ldx_context *ctx, ldx_abi_view view, size_t item_size,
                                           const char *what);
/* Checks the prefix of a plugin's struct. */
LDX_MUST_USE ldx_status ldx_prefix_check(ldx_context *ctx, const void *prefixed, size_t least,
                                         const char *what);
/* Checks an object that a plugin has filled in `room` bytes, and zeroes what lies past its size.
 * `required` names its first methods, and ends in NULL. */
LDX_MUST_USE ldx_status ldx_object_check(ldx_context *ctx, void *object, size_t room,
                                         const char *contract, const char *const *required);

#endif
