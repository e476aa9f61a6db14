/* A hash table under one lock, which a warm search never takes. */
#include "engine/shared.h"

#include "base/memory.h"
#include "base/random.h"

#include <string.h>

enum { FIRST_BUCKETS = 64 };

static ldx_shared **link_to(ldx_shared_set *set, uint64_t hash, ldx_bytes key) {
    ldx_shared **link = &set->buckets[hash & (set->bucket_count - 1)];
    while (*link && ((*link)->hash != hash || !ldx_bytes_equal((*link)->key, key)))
        link = &(*link)->next;
    return link;
}

/* Outside the session's budget, so that it evicts nothing: an entry of the cache may hold something
 * shared, and releasing that takes the lock. */
static bool make_room(ldx_shared_set *set) {
    if (set->count < set->bucket_count)
        return true;
    size_t count = LDX_MAX(2 * set->bucket_count, FIRST_BUCKETS);
    ldx_shared **buckets = ldx_alloc_zeroed(&(ldx_context){0}, count, sizeof(void *));
    if (!buckets)
        return false;
    for (size_t at = 0; at < set->bucket_count; at++) {
        for (ldx_shared *shared = set->buckets[at], *next; shared; shared = next) {
            next = shared->next;
            shared->next = buckets[shared->hash & (count - 1)];
            buckets[shared->hash & (count - 1)] = shared;
        }
    }
    ldx_free(set->buckets);
    set->buckets = buckets;
    set->bucket_count = count;
    return true;
}

void *ldx_shared_get(ldx_context *ctx, ldx_shared_set *set, size_t size, const ldx_buffer *key,
                     void (*release)(ldx_shared *)) {
    if (ldx_buffer_status(ctx, key) != LDX_OK)
        return NULL;
    uint64_t hash = ldx_hash(key->data, key->size, 0);
    ldx_shared *spare = ldx_alloc_zeroed(ctx, 1, size + key->size);
    if (!spare)
        return NULL;
    pthread_mutex_lock(&set->lock);
    ldx_shared **link = make_room(set) ? link_to(set, hash, ldx_buffer_bytes(key)) : NULL;
    if (link && !*link) {
        *link = spare;
        spare = NULL;
        uint8_t *own_key = memcpy((uint8_t *)*link + size, key->data, key->size);
        **link =
            (ldx_shared){.set = set, .release = release, .key = {own_key, key->size}, .hash = hash};
        ldx_cache_owner_init(ctx, &(*link)->cache);
        pthread_mutex_init(&(*link)->lock, NULL);
        set->count++;
    }
    ldx_shared *shared = link ? *link : NULL;
    if (shared)
        shared->references++;
    pthread_mutex_unlock(&set->lock);
    ldx_free(spare);
    if (!shared)
        ldx_fail_no_memory(ctx);
    return shared;
}

void ldx_shared_retain(ldx_shared *shared) {
    pthread_mutex_lock(&shared->set->lock);
    shared->references++;
    pthread_mutex_unlock(&shared->set->lock);
}

void ldx_shared_release(void *held) {
    ldx_shared *shared = held;
    if (!shared)
        return;
    ldx_shared_set *set = shared->set;
    pthread_mutex_lock(&set->lock);
    bool is_last = --shared->references == 0;
    if (is_last) {
        *link_to(set, shared->hash, shared->key) = shared->next;
        set->count--;
    }
    pthread_mutex_unlock(&set->lock);
    if (!is_last)
        return;
    ldx_cache_owner_release(&shared->cache);
    if (shared->release)
        shared->release(shared);
    pthread_mutex_destroy(&shared->lock);
    ldx_free(shared);
}

void ldx_shared_set_release(ldx_shared_set *set) {
    ldx_free(set->buckets);
    pthread_mutex_destroy(&set->lock);
}

void ldx_key_put_number(ldx_context *ctx, ldx_buffer *key, uint64_t number) {
    ldx_buffer_put(ctx, key, &number, sizeof number);
}

void ldx_key_put_bytes(ldx_context *ctx, ldx_buffer *key, ldx_bytes bytes) {
    ldx_key_put_number(ctx, key, bytes.size);
    ldx_buffer_put(ctx, key, bytes.data, bytes.size);
}

void ldx_key_put_text(ldx_context *ctx, ldx_buffer *key, const char *text) {
    ldx_key_put_bytes(ctx, key, (ldx_bytes){(const uint8_t *)text, text ? strlen(text) + 1 : 0});
}

void ldx_key_put_field(ldx_context *ctx, ldx_buffer *key, const ldx_field *field) {
    const ldx_type *type = &field->type;
    int64_t numbers[] = {field->id,   field->nullable, type->id,   type->length,
                         type->scale, type->precision, type->unit, (int64_t)type->child_count};
    ldx_buffer_put(ctx, key, numbers, sizeof numbers);
    ldx_key_put_number(ctx, key, type->limit.is_declared + 2 * type->limit.is_padded);
    ldx_key_put_number(ctx, key, type->limit.size);
    ldx_key_put_text(ctx, key, field->name);
    ldx_key_put_text(ctx, key, type->zone);
    ldx_key_put_text(ctx, key, type->native_name);
    for (size_t child = 0; child < type->child_count; child++)
        ldx_key_put_field(ctx, key, &type->children[child]);
}

ldx_status ldx_key_put_source(ldx_context *ctx, ldx_buffer *key, ldx_snapshot *snapshot,
                              size_t part, size_t column) {
    for (; column >= snapshot->column_count; column = snapshot->paths[column].parent)
        ldx_key_put_number(ctx, key,
                           column - snapshot->paths[snapshot->paths[column].parent].first_field);
    ldx_key_put_number(ctx, key, LDX_NO_COLUMN);
    ldx_key_put_field(ctx, key, &snapshot->columns[column]);
    ldx_key_put_number(ctx, key, snapshot->parts[part].rows.count);
    ldx_key_put_number(ctx, key, snapshot->parts[part].modified_nanos);
    ldx_key_put_number(ctx, key, snapshot->parts[part].tag);
    return snapshot->format->name_source(ctx, snapshot, part, column, key);
}
