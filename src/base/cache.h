/* A session's one cache: index blocks, decoded columns, filter answers and whatever else is read or
 * derived. It does not know what its entries mean. Safe for many threads.
 *
 * Each entry has an owner, such as an open segment or a data file, whose content never changes. So
 * an entry never goes stale: it stays until it is evicted or its owner is released. An entry that
 * is in use is pinned, and is not evicted. */
#ifndef LDX_BASE_CACHE_H
#define LDX_BASE_CACHE_H

#include "base/buffer.h"

#include <stdatomic.h>

typedef struct ldx_cache ldx_cache;
typedef struct ldx_cached ldx_cached;

/* It must not move. A zeroed one is valid, and keeps nothing. */
typedef struct ldx_cache_owner {
    ldx_cache *cache;
    uint64_t serial; /* no other owner of the session ever has it */
    ldx_cached *entries;
} ldx_cache_owner;

typedef struct ldx_cache_links {
    ldx_cached *before, *after;
} ldx_cache_links;

/* What is cached starts with this struct, and is one block from ldx_cached_new. */
struct ldx_cached {
    size_t bytes; /* all that it holds; set before it is added */
    /* It may well never be asked for again, as the answer to a filter. Few such are kept on trial,
     * so that they do not fill a large cache. */
    bool is_speculative;

    /* The cache's own. */
    uint8_t queue;
    uint8_t uses;
    atomic_size_t references;
    void (*release)(ldx_cached *entry);
    ldx_bytes key;
    uint64_t hash;
    ldx_cache_owner *owner;
    ldx_cached *next_in_bucket;
    ldx_cache_links in_queue, in_owner;
};

typedef struct ldx_cache_stats {
    uint64_t bytes, entries, hits, misses, evictions;
} ldx_cache_stats;

/* NULL when out of memory. */
ldx_cache *ldx_cache_new(ldx_context *ctx, ldx_runtime *runtime);
/* After all its owners. Accepts NULL. */
void ldx_cache_free(ldx_cache *cache);
ldx_cache_stats ldx_cache_read_stats(ldx_cache *cache);
/* Evicts until the session has room for so many more bytes, or nothing is left to evict. */
void ldx_cache_make_room(ldx_cache *cache, size_t bytes);
/* How much could be added now without evicting anything. */
size_t ldx_cache_room(const ldx_context *ctx);

void ldx_cache_owner_init(const ldx_context *ctx, ldx_cache_owner *owner);
/* Removes its entries. Those that are pinned live until they are dropped. */
void ldx_cache_owner_release(ldx_cache_owner *owner);

/* A zeroed block of `size` bytes that is pinned, or NULL. `release`, which may be NULL, frees what
 * it holds. It may run on any thread, inside any allocation, so it takes no lock under which
 * anything is allocated.
 */
void *ldx_cached_new(ldx_context *ctx, size_t size, ldx_bytes key, void (*release)(ldx_cached *));
void ldx_cached_retain(ldx_cached *entry);
/* Unpins it. Accepts NULL. */
void ldx_cached_drop(void *entry);

/* The entry, pinned, or NULL. Keys are compared whole. Here and below, `owner` may be NULL. */
void *ldx_cache_find(ldx_cache_owner *owner, ldx_bytes key);
/* Counts as neither a hit nor a miss. */
bool ldx_cache_contains(ldx_cache_owner *owner, ldx_bytes key);
/* Takes a pinned entry, and gives it back, or in its place one of that key that another thread was
 * quicker to add. One that the cache has no room for serves its maker alone. */
void *ldx_cache_add(ldx_cache_owner *owner, void *made);

/* A key that is one plain value or array, without padding. */
#define LDX_CACHE_KEY(value) ((ldx_bytes){(const uint8_t *)&(value), sizeof(value)})

#endif
