/* A short list, most recently used first. */
#include "engine/cache.h"

#include "base/memory.h"
#include "base/runtime.h"

#include <string.h>

enum { MOST_UNPINNED_ENTRIES = 32 };

void *ldx_cached_new(ldx_context *ctx, size_t size, ldx_bytes key, void (*release)(ldx_cached *)) {
    ldx_cached *entry = ldx_alloc_zeroed(ctx, 1, size + key.size);
    if (!entry)
        return NULL;
    entry->release = release;
    atomic_init(&entry->references, 1);
    entry->key = (ldx_bytes){memcpy((uint8_t *)entry + size, key.data, key.size), key.size};
    return entry;
}

void ldx_cached_retain(ldx_cached *entry) { atomic_fetch_add(&entry->references, 1); }

void ldx_cached_drop(void *entry) {
    ldx_cached *cached = entry;
    if (!cached || atomic_fetch_sub(&cached->references, 1) > 1)
        return;
    cached->release(cached);
    ldx_free(cached);
}

void ldx_cache_init(ldx_cache *cache, ldx_runtime *runtime) {
    *cache = (ldx_cache){.runtime = runtime};
    pthread_mutex_init(&cache->lock, NULL);
}

static void evict(ldx_cache *cache, ldx_cached **link) {
    ldx_cached *entry = *link;
    *link = entry->older;
    if (entry->is_charged)
        ldx_cache_return(cache->runtime, entry->bytes);
    ldx_cached_drop(entry);
}

void ldx_cache_release(ldx_cache *cache) {
    while (cache->newest)
        evict(cache, &cache->newest);
    pthread_mutex_destroy(&cache->lock);
}

static ldx_cached **link_to(ldx_cache *cache, ldx_bytes key) {
    ldx_cached **link = &cache->newest;
    while (*link &&
           ((*link)->key.size != key.size || memcmp((*link)->key.data, key.data, key.size) != 0))
        link = &(*link)->older;
    return link;
}

void *ldx_cache_find(ldx_cache *cache, ldx_bytes key) {
    pthread_mutex_lock(&cache->lock);
    ldx_cached **link = link_to(cache, key);
    ldx_cached *entry = *link;
    if (entry) {
        *link = entry->older;
        entry->older = cache->newest;
        cache->newest = entry;
        ldx_cached_retain(entry);
    }
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

/* Of the entries that may go and hold `least_bytes`, evicts the oldest if there are more than
 * `allowed`. */
static bool evict_oldest(ldx_cache *cache, size_t least_bytes, size_t allowed) {
    ldx_cached **oldest = NULL;
    size_t count = 0;
    for (ldx_cached **link = &cache->newest; *link; link = &(*link)->older) {
        if (!(*link)->is_pinned && (*link)->bytes >= least_bytes) {
            oldest = link;
            count++;
        }
    }
    if (count > allowed)
        evict(cache, oldest);
    return count > allowed;
}

static void make_room(ldx_cache *cache, ldx_cached *entry) {
    evict_oldest(cache, 0, MOST_UNPINNED_ENTRIES - 1);
    do
        entry->is_charged = ldx_cache_reserve(cache->runtime, entry->bytes);
    while (!entry->is_charged && evict_oldest(cache, 1, 0));
}

void ldx_cache_add(ldx_cache *cache, ldx_cached *entry) {
    pthread_mutex_lock(&cache->lock);
    if (!*link_to(cache, entry->key)) { /* else another thread was quicker */
        if (!entry->is_pinned)
            make_room(cache, entry);
        ldx_cached_retain(entry);
        entry->older = cache->newest;
        cache->newest = entry;
    }
    pthread_mutex_unlock(&cache->lock);
}
