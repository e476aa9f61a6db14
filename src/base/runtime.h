/* What a session owns that the lower layers need: threads, the memory budget, a temporary folder.
 */
#ifndef LDX_BASE_RUNTIME_H
#define LDX_BASE_RUNTIME_H

#include "base/options.h"

#include <stdatomic.h>

/* A session's connections, which its stores share. An implementation starts with this struct. */
typedef struct ldx_network {
    void (*close)(struct ldx_network *network);
} ldx_network;

struct ldx_runtime {
    size_t threads;
    size_t memory_budget; /* the whole process's, in bytes */
    char *temp_dir;
    ldx_options storage; /* without their prefix; some are secret */
    ldx_callbacks callbacks;
    bool spells_flags; /* see spelling.h */
    struct ldx_memory_usage *usage;
    struct ldx_cache *cache;
    struct ldx_disk_cache *disk_cache; /* NULL for none; the session opens and closes it */
    struct ldx_pool *pool, *waiting_pool;
    atomic_uint cancel_epoch;
    ldx_network *_Atomic network; /* NULL until a remote store is opened */
    atomic_size_t transfer_bytes; /* taken of ldx_transfer_budget */
};

#define LDX_STORAGE_PREFIX "storage."

/* Reads the keys threads, memory, temp_dir and storage.*, and the callbacks. */
LDX_MUST_USE ldx_status ldx_runtime_open(ldx_context *ctx, const ldx_options *options,
                                         ldx_runtime **runtime);
void ldx_runtime_close(ldx_runtime *runtime);

size_t ldx_thread_count(const ldx_context *ctx);
/* Bytes that one build may allocate in all: the budget less what the process needs to run, and what
 * the network takes once the session uses it. */
size_t ldx_working_budget(const ldx_context *ctx);
/* The `memory` setting under which ldx_working_budget gives `working` bytes. */
size_t ldx_budget_for_working(const ldx_context *ctx, size_t working);
/* The most that the cache holds. It holds less while other things need the memory. */
size_t ldx_cache_budget(const ldx_context *ctx);

/* Bytes for keeping more requests in flight than a transfer strictly needs. */
size_t ldx_transfer_budget(const ldx_runtime *runtime);
/* Takes of that budget as many as `most` blocks of `size` bytes, as far as they fit with `spared`
 * bytes left over, and gives their number. */
size_t ldx_transfer_reserve(ldx_runtime *runtime, size_t most, size_t size, size_t spared);
void ldx_transfer_return(ldx_runtime *runtime, size_t size);

#endif
