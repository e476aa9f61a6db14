/* A segment's file set as the index store that a plugin sees. */
#ifndef LDX_INDEX_PLUGIN_FILES_H
#define LDX_INDEX_PLUGIN_FILES_H

#include "index/plugin/plugin_call.h"
#include "store/file_set.h"

typedef struct ldx_plugin_files {
    ldx_abi_store store;
    ldx_runtime *runtime;
    const ldx_file_set *set;
    ldx_file_set *writable; /* the same set, or NULL for a loaded index */
    ldx_fault *fault;
    pthread_mutex_t lock;
    ldx_buffer readers; /* of ldx_reader *, by place in the set; opened on first use */
    ldx_buffer created;
} ldx_plugin_files;

/* `files` must not move afterwards. */
void ldx_plugin_files_init(ldx_context *ctx, ldx_plugin_files *files, const ldx_file_set *set,
                           ldx_file_set *writable, ldx_fault *fault);
LDX_MUST_USE ldx_status ldx_plugin_files_check_finished(ldx_context *ctx,
                                                        const ldx_plugin_files *files);
/* Removes the files that were not finished. Safe on a zeroed object. */
void ldx_plugin_files_release(ldx_plugin_files *files);

#endif
