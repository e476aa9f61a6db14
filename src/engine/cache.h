/* What searches work out for one view and keep for the next, found by a key of bytes. Safe for many
 * threads. Entries are counted, so one that is evicted lives until its last user is done. */
#ifndef LDX_ENGINE_CACHE_H
#define LDX_ENGINE_CACHE_H

#include "base/buffer.h"

#include <pthread.h>
#include <stdatomic.h>

/* The first word of a key, which keeps the cache's users apart. */
enum { LDX_VECTOR_COLUMN_KEY, LDX_SCOPE_KEY, LDX_EFFORT_KEY, LDX_KEPT_VALUES_KEY };

/* What is cached starts with this struct, and is one block from ldx_cached_new. */
typedef struct ldx_cached ldx_cached;
struct ldx_cached {
    size_t bytes;   /* what it holds, to be taken from the session's cache budget */
    bool is_pinned; /* small, and kept as long as the view */

    void (*release)(ldx_cached *entry);
    atomic_size_t references;
    ldx_bytes key;
    bool is_charged;
    ldx_cached *older;
};

typedef struct ldx_cache {
    ldx_runtime *runtime;
    pthread_mutex_t lock;
    ldx_cached *newest;
} ldx_cache;

void ldx_cache_init(ldx_cache *cache, ldx_runtime *runtime);
void ldx_cache_release(ldx_cache *cache);
/* The caller's own reference to the entry, or NULL. */
void *ldx_cache_find(ldx_cache *cache, ldx_bytes key);
/* The caller keeps its reference. Older entries make room; the newest is kept even over budget, as
 * its maker held it anyway. */
void ldx_cache_add(ldx_cache *cache, ldx_cached *entry);

/* A zeroed block of `size` bytes with one reference, or NULL. `release` frees what it holds. */
void *ldx_cached_new(ldx_context *ctx, size_t size, ldx_bytes key, void (*release)(ldx_cached *));
void ldx_cached_retain(ldx_cached *entry);
/* Accepts NULL. */
void ldx_cached_drop(void *entry);

#endif
