/* A hash table in shards, and eviction by S3-FIFO. New entries wait in a small queue, and only
 * those that are used there, or that come back soon after they were evicted, enter the main one. So
 * a scan does not flush what is hot.
 *
 * A hit takes only its shard's lock. Adding and evicting take the queues' lock first. Entries are
 * released with no lock held, since releasing one may release owners. */
#include "base/cache.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/runtime.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    SHARD_BITS = 6,
    SHARDS = 1 << SHARD_BITS,
    FIRST_BUCKETS = 16,
    GHOSTS = 1 << 14,
    MOST_USES = 3,
    SMALL_ONE_IN = 10,
    MOST_ON_TRIAL = 16,
};

enum { TRIAL, SMALL, MAIN, QUEUES };

typedef struct shard {
    _Alignas(64) pthread_mutex_t lock;
    ldx_cached **buckets;
    size_t bucket_count, count;
    uint64_t hits, misses;
    ldx_cached *first_buckets[FIRST_BUCKETS];
} shard;

typedef struct queue {
    ldx_cached *oldest, *newest;
    size_t bytes, count;
} queue;

/* What is remembered of an entry that left before it reached the main queue. */
typedef struct ghost {
    uint32_t tag;
    uint32_t evicted_at; /* the cache's clock */
} ghost;

struct ldx_cache {
    shard shards[SHARDS];
    ldx_runtime *runtime;
    atomic_uint_fast64_t owners;
    atomic_size_t bytes;

    pthread_mutex_t lock; /* of what follows, and of the owners' lists */
    queue queues[QUEUES];
    uint64_t evictions, evicted_bytes;
    ghost *ghosts;
};

ldx_cache *ldx_cache_new(ldx_context *ctx, ldx_runtime *runtime) {
    ldx_cache *cache = LDX_NEW(ctx, ldx_cache);
    if (!cache)
        return NULL;
    cache->runtime = runtime;
    pthread_mutex_init(&cache->lock, NULL);
    for (shard *own = cache->shards; own < cache->shards + SHARDS; own++) {
        pthread_mutex_init(&own->lock, NULL);
        own->buckets = own->first_buckets;
        own->bucket_count = FIRST_BUCKETS;
    }
    return cache;
}

void ldx_cache_free(ldx_cache *cache) {
    for (size_t at = 0; cache && at < SHARDS; at++) {
        assert(cache->shards[at].count == 0);
        if (cache->shards[at].buckets != cache->shards[at].first_buckets)
            free(cache->shards[at].buckets);
    }
    if (cache)
        free(cache->ghosts);
    ldx_free(cache);
}

ldx_cache_stats ldx_cache_read_stats(ldx_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    ldx_cache_stats stats = {.bytes = cache->bytes, .evictions = cache->evictions};
    for (shard *own = cache->shards; own < cache->shards + SHARDS; own++) {
        pthread_mutex_lock(&own->lock);
        stats.entries += own->count;
        stats.hits += own->hits;
        stats.misses += own->misses;
        pthread_mutex_unlock(&own->lock);
    }
    pthread_mutex_unlock(&cache->lock);
    return stats;
}

/* ---- Entries ---- */

void *ldx_cached_new(ldx_context *ctx, size_t size, ldx_bytes key, void (*release)(ldx_cached *)) {
    ldx_cached *entry = ldx_alloc_zeroed(ctx, 1, size + key.size);
    if (!entry)
        return NULL;
    entry->release = release;
    entry->bytes = size + key.size;
    atomic_init(&entry->references, 1);
    entry->key = (ldx_bytes){memcpy((uint8_t *)entry + size, key.data, key.size), key.size};
    return entry;
}

void ldx_cached_retain(ldx_cached *entry) { atomic_fetch_add(&entry->references, 1); }

void ldx_cached_drop(void *entry) {
    ldx_cached *cached = entry;
    if (!cached || atomic_fetch_sub(&cached->references, 1) > 1)
        return;
    if (cached->release)
        cached->release(cached);
    ldx_free(cached);
}

/* Entries that have left the cache are chained through their buckets' links. */
static void drop_all(ldx_cached *removed) {
    for (ldx_cached *next; removed; removed = next) {
        next = removed->next_in_bucket;
        ldx_cached_drop(removed);
    }
}

/* ---- The table ---- */

static uint64_t hash_of(const ldx_cache_owner *owner, ldx_bytes key) {
    return ldx_hash(key.data, key.size, ldx_mix(owner->serial));
}

static shard *shard_of(ldx_cache *cache, uint64_t hash) {
    return &cache->shards[hash >> (64 - SHARD_BITS)];
}

static ldx_cached **link_to(shard *own, const ldx_cache_owner *owner, uint64_t hash,
                            ldx_bytes key) {
    ldx_cached **link = &own->buckets[hash & (own->bucket_count - 1)];
    while (*link && ((*link)->hash != hash || (*link)->owner != owner ||
                     !ldx_bytes_equal((*link)->key, key)))
        link = &(*link)->next_in_bucket;
    return link;
}

/* Not through ldx_alloc, which may evict. Without memory the chains just grow longer. */
static void grow(shard *own) {
    size_t count = 2 * own->bucket_count;
    ldx_cached **buckets = calloc(count, sizeof(void *));
    if (!buckets)
        return;
    for (size_t at = 0; at < own->bucket_count; at++) {
        for (ldx_cached *entry = own->buckets[at], *next; entry; entry = next) {
            next = entry->next_in_bucket;
            entry->next_in_bucket = buckets[entry->hash & (count - 1)];
            buckets[entry->hash & (count - 1)] = entry;
        }
    }
    if (own->buckets != own->first_buckets)
        free(own->buckets);
    own->buckets = buckets;
    own->bucket_count = count;
}

static ldx_cached *look_up(ldx_cache_owner *owner, ldx_bytes key, bool uses) {
    if (!owner || !owner->cache)
        return NULL;
    uint64_t hash = hash_of(owner, key);
    shard *own = shard_of(owner->cache, hash);
    pthread_mutex_lock(&own->lock);
    ldx_cached *entry = *link_to(own, owner, hash, key);
    if (uses)
        ++*(entry ? &own->hits : &own->misses);
    if (uses && entry) {
        entry->uses += entry->uses < MOST_USES;
        ldx_cached_retain(entry);
    }
    pthread_mutex_unlock(&own->lock);
    return entry;
}

void *ldx_cache_find(ldx_cache_owner *owner, ldx_bytes key) { return look_up(owner, key, true); }

bool ldx_cache_contains(ldx_cache_owner *owner, ldx_bytes key) {
    return look_up(owner, key, false) != NULL;
}

/* ---- The queues, all under the cache's lock ---- */

static void enqueue(ldx_cache *cache, ldx_cached *entry, uint8_t number) {
    queue *line = &cache->queues[entry->queue = number];
    entry->in_queue = (ldx_cache_links){.before = line->newest};
    *(line->newest ? &line->newest->in_queue.after : &line->oldest) = entry;
    line->newest = entry;
    line->bytes += entry->bytes;
    line->count++;
}

static void dequeue(ldx_cache *cache, const ldx_cached *entry) {
    queue *line = &cache->queues[entry->queue];
    ldx_cache_links links = entry->in_queue;
    *(links.before ? &links.before->in_queue.after : &line->oldest) = links.after;
    *(links.after ? &links.after->in_queue.before : &line->newest) = links.before;
    line->bytes -= entry->bytes;
    line->count--;
}

/* Call with the lock of its shard too. */
static void take_out(ldx_cache *cache, shard *own, ldx_cached *entry, ldx_cached **removed) {
    *link_to(own, entry->owner, entry->hash, entry->key) = entry->next_in_bucket;
    own->count--;
    dequeue(cache, entry);
    ldx_cache_links links = entry->in_owner;
    *(links.before ? &links.before->in_owner.after : &entry->owner->entries) = links.after;
    if (links.after)
        links.after->in_owner.before = links.before;
    cache->bytes -= entry->bytes;
    entry->next_in_bucket = *removed;
    *removed = entry;
}

static size_t limit_of(const ldx_cache *cache) {
    return ldx_cache_budget(&(ldx_context){.runtime = cache->runtime});
}

/* It ticks as bytes are evicted. */
static uint32_t clock_of(const ldx_cache *cache) { return (uint32_t)(cache->evicted_bytes >> 10); }

static uint32_t tag_of(const ldx_cached *entry) { return (uint32_t)(entry->hash >> 24) | 1; }

static void leave_ghost(ldx_cache *cache, const ldx_cached *entry) {
    if (!cache->ghosts)
        cache->ghosts = calloc(GHOSTS, sizeof(ghost));
    if (cache->ghosts)
        cache->ghosts[entry->hash % GHOSTS] = (ghost){tag_of(entry), clock_of(cache)};
}

static bool left_lately(const ldx_cache *cache, const ldx_cached *entry) {
    const ghost *left = cache->ghosts ? &cache->ghosts[entry->hash % GHOSTS] : NULL;
    return left && left->tag == tag_of(entry) &&
           clock_of(cache) - left->evicted_at <= limit_of(cache) >> 10;
}

/* Evicts the queue's oldest entry, or gives it another round. Returns the bytes freed. */
static size_t examine_oldest(ldx_cache *cache, uint8_t number, ldx_cached **removed) {
    ldx_cached *entry = cache->queues[number].oldest;
    shard *own = shard_of(cache, entry->hash);
    pthread_mutex_lock(&own->lock);
    bool stays = entry->uses > 0 || atomic_load(&entry->references) > 1;
    if (stays) {
        uint8_t next = entry->uses > 0 ? MAIN : number;
        entry->uses = number == MAIN && entry->uses > 0 ? entry->uses - 1 : 0;
        dequeue(cache, entry);
        enqueue(cache, entry, next);
    } else {
        take_out(cache, own, entry, removed);
        cache->evictions++;
        cache->evicted_bytes += entry->bytes;
        if (number != MAIN)
            leave_ghost(cache, entry);
    }
    pthread_mutex_unlock(&own->lock);
    return stays ? 0 : entry->bytes;
}

/* By the cache's own limit, or by the session's, against which all its memory counts. */
static size_t excess_of(const ldx_cache *cache, size_t wanted) {
    const ldx_context ctx = {.runtime = cache->runtime};
    size_t limit = ldx_cache_budget(&ctx), budget = ldx_working_budget(&ctx);
    size_t cached = cache->bytes, used = atomic_load(&cache->runtime->usage->used) + wanted;
    return LDX_MAX(cached > limit ? cached - limit : 0, used > budget ? used - budget : 0);
}

static void evict(ldx_cache *cache, size_t excess, ldx_cached **removed) {
    const queue *queues = cache->queues;
    /* Pinned entries only go round, so each queue is looked through a bounded number of times. */
    size_t steps[QUEUES] = {queues[TRIAL].count, queues[SMALL].count,
                            (MOST_USES + 1) *
                                (queues[TRIAL].count + queues[SMALL].count + queues[MAIN].count)};
    for (; steps[TRIAL] > 0 && queues[TRIAL].count > MOST_ON_TRIAL; steps[TRIAL]--) {
        size_t freed = examine_oldest(cache, TRIAL, removed);
        excess -= LDX_MIN(freed, excess);
    }
    while (excess > 0) {
        bool has[QUEUES];
        for (size_t at = 0; at < QUEUES; at++)
            has[at] = steps[at] > 0 && queues[at].count > 0;
        bool is_main_due = queues[MAIN].bytes >= cache->bytes - cache->bytes / SMALL_ONE_IN;
        uint8_t number = has[MAIN] && is_main_due                                   ? MAIN
                         : has[TRIAL] && queues[TRIAL].bytes >= queues[SMALL].bytes ? TRIAL
                         : has[SMALL]                                               ? SMALL
                         : has[TRIAL]                                               ? TRIAL
                                                                                    : MAIN;
        if (!has[number])
            break;
        steps[number]--;
        size_t freed = examine_oldest(cache, number, removed);
        excess -= LDX_MIN(freed, excess);
    }
}

void ldx_cache_make_room(ldx_cache *cache, size_t bytes) {
    if (cache->bytes == 0 || excess_of(cache, bytes) == 0)
        return;
    ldx_cached *removed = NULL;
    pthread_mutex_lock(&cache->lock);
    evict(cache, excess_of(cache, bytes), &removed);
    pthread_mutex_unlock(&cache->lock);
    drop_all(removed);
}

size_t ldx_cache_room(const ldx_context *ctx) {
    if (!ctx->runtime)
        return 0;
    size_t limit = ldx_cache_budget(ctx), budget = ldx_working_budget(ctx);
    size_t cached = ctx->runtime->cache->bytes, used = atomic_load(&ctx->runtime->usage->used);
    return LDX_MIN(limit - LDX_MIN(cached, limit), budget - LDX_MIN(used, budget));
}

/* While the cache fills for the first time, the main queue takes all. A loop over more than fits
 * then keeps its beginning, where first in, first out would keep nothing. */
static uint8_t first_queue(const ldx_cache *cache, const ldx_cached *entry) {
    size_t limit = limit_of(cache);
    if (left_lately(cache, entry))
        return MAIN;
    if (entry->is_speculative)
        return TRIAL;
    return cache->bytes + entry->bytes <= limit - limit / SMALL_ONE_IN ? MAIN : SMALL;
}

void *ldx_cache_add(ldx_cache_owner *owner, void *made) {
    ldx_cached *entry = made, *removed = NULL;
    ldx_cache *cache = owner ? owner->cache : NULL;
    if (!cache || entry->bytes > limit_of(cache))
        return entry;
    entry->hash = hash_of(owner, entry->key);
    shard *own = shard_of(cache, entry->hash);
    pthread_mutex_lock(&cache->lock);
    pthread_mutex_lock(&own->lock);
    ldx_cached **link = link_to(own, owner, entry->hash, entry->key);
    bool is_first = !*link;
    if (is_first) {
        *link = entry;
        entry->owner = owner;
        entry->in_owner = (ldx_cache_links){.after = owner->entries};
        if (owner->entries)
            owner->entries->in_owner.before = entry;
        owner->entries = entry;
        enqueue(cache, entry, first_queue(cache, entry));
        cache->bytes += entry->bytes;
    } else {
        removed = entry;
        entry = *link;
    }
    ldx_cached_retain(entry);
    if (is_first && ++own->count > own->bucket_count)
        grow(own);
    pthread_mutex_unlock(&own->lock);
    if (is_first)
        evict(cache, excess_of(cache, 0), &removed);
    pthread_mutex_unlock(&cache->lock);
    drop_all(removed);
    return entry;
}

/* ---- Owners ---- */

void ldx_cache_owner_init(const ldx_context *ctx, ldx_cache_owner *owner) {
    ldx_cache *cache = ctx->runtime ? ctx->runtime->cache : NULL;
    *owner = (ldx_cache_owner){.cache = cache};
    if (cache)
        owner->serial = atomic_fetch_add(&cache->owners, 1) + 1;
}

void ldx_cache_owner_release(ldx_cache_owner *owner) {
    ldx_cache *cache = owner->cache;
    if (!cache)
        return;
    ldx_cached *removed = NULL;
    pthread_mutex_lock(&cache->lock);
    while (owner->entries) {
        shard *own = shard_of(cache, owner->entries->hash);
        pthread_mutex_lock(&own->lock);
        take_out(cache, own, owner->entries, &removed);
        pthread_mutex_unlock(&own->lock);
    }
    pthread_mutex_unlock(&cache->lock);
    *owner = (ldx_cache_owner){0};
    drop_all(removed);
}
