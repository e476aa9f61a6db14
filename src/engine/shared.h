/* What the views of a session have in common, such as an open segment. It is found by a key that
 * says all that it depends on, and lives as long as a view holds it. Safe for many threads. */
#ifndef LDX_ENGINE_SHARED_H
#define LDX_ENGINE_SHARED_H

#include "base/cache.h"
#include "table/snapshot.h"

#include <pthread.h>

typedef struct ldx_shared ldx_shared;

/* Starts zeroed but for its lock. */
typedef struct ldx_shared_set {
    pthread_mutex_t lock;
    ldx_shared **buckets;
    size_t bucket_count;
    atomic_size_t count;
} ldx_shared_set;

/* What is shared starts with this struct. */
struct ldx_shared {
    ldx_cache_owner cache;
    pthread_mutex_t lock; /* for its user */

    ldx_shared_set *set;
    size_t references;
    void (*release)(ldx_shared *shared);
    ldx_bytes key;
    uint64_t hash;
    ldx_shared *next;
};

/* The holder of `key`, retained, which is a zeroed block of `size` bytes if it is new; or NULL.
 * `release`, which may be NULL, frees what it holds. */
void *ldx_shared_get(ldx_context *ctx, ldx_shared_set *set, size_t size, const ldx_buffer *key,
                     void (*release)(ldx_shared *));
void ldx_shared_retain(ldx_shared *shared);
/* Accepts NULL. */
void ldx_shared_release(void *held);
/* After all that it holds. */
void ldx_shared_set_release(ldx_shared_set *set);

/* These append to a key so that no two lists of parts give the same bytes. `text` may be NULL. */
void ldx_key_put_number(ldx_context *ctx, ldx_buffer *key, uint64_t number);
void ldx_key_put_bytes(ldx_context *ctx, ldx_buffer *key, ldx_bytes bytes);
void ldx_key_put_text(ldx_context *ctx, ldx_buffer *key, const char *text);
void ldx_key_put_field(ldx_context *ctx, ldx_buffer *key, const ldx_field *field);
/* Ends a key with all that decides the values of a column in a part. */
LDX_MUST_USE ldx_status ldx_key_put_source(ldx_context *ctx, ldx_buffer *key,
                                           ldx_snapshot *snapshot, size_t part, size_t column);

#endif
