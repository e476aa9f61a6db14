/* Server-side encryption. No listing tells an object's key, so a survey asks about each object. The
 * reply to a read names the key too, which shows when a sample has missed one. */
#include "store/object/client.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

enum { OBJECTS_AT_ONCE = 256 };

static uint64_t hash_of(const char *key) { return *key ? ldx_hash(key, strlen(key), 0) : 0; }

void ldx_object_note_key(ldx_object_store *store, const ldx_http_reply *reply) {
    const char *header = store->cloud->key_header;
    const char *name = header ? ldx_http_header(reply, header) : "";
    uint_fast64_t key = *name == '$' ? 0 : hash_of(name), first = 0; /* '$' starts Azure's own */
    if (key && !atomic_compare_exchange_strong(&store->key_read, &first, key) && first != key)
        atomic_store(&store->has_read_several_keys, true);
}

bool ldx_object_has_read_other_key(const ldx_store *base, const ldx_encryption *encryption) {
    const ldx_object_store *store = (const ldx_object_store *)base;
    uint64_t key = atomic_load(&store->key_read);
    return !store->settings.encryption_key &&
           (atomic_load(&store->has_read_several_keys) || (key && key != hash_of(encryption->key)));
}

static ldx_encryption chosen_by_user(const ldx_object_store *store) {
    ldx_encryption encryption = {0};
    snprintf(encryption.key, sizeof encryption.key, "%s", store->settings.encryption_key);
    return encryption;
}

void ldx_object_choose_encryption(ldx_object_store *store, const char *path,
                                  ldx_encryption *encryption) {
    ldx_access access;
    ldx_store_find_rule(&store->base, path, &access);
    *encryption = store->settings.encryption_key ? chosen_by_user(store) : access.encryption;
}

/* Leaves it zeroed if the object is gone or forbidden, and then gives LDX_NOT_FOUND. */
static ldx_status read_encryption(ldx_context *ctx, ldx_object_store *store, const char *path,
                                  ldx_encryption *found) {
    ldx_object_facts facts;
    int http_status;
    ldx_status status = ldx_object_inspect(ctx, store, path, &http_status, &facts);
    *found = facts.encryption;
    return http_status == LDX_HTTP_FORBIDDEN ? LDX_NOT_FOUND : status;
}

typedef struct inquiry {
    ldx_object_store *store;
    const char *paths[OBJECTS_AT_ONCE];
    ldx_encryption found[OBJECTS_AT_ONCE];
} inquiry;

static ldx_status ask_about(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    inquiry *self = payload;
    ldx_status status = read_encryption(ctx, self->store, self->paths[item], &self->found[item]);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

/* A key of the owner's counts before the server's own, and that before none. */
static void keep_stricter(ldx_access *access, const ldx_encryption *found) {
    ldx_encryption *kept = &access->encryption;
    if (*found->key && *kept->key && strcmp(found->key, kept->key) != 0)
        memcpy(access->other_key, kept->key, sizeof access->other_key);
    if (*found->key || (*found->algorithm && !*kept->key))
        *kept = *found;
}

static ldx_status ask_about_all(ldx_context *ctx, ldx_object_store *store, ldx_bytes list,
                                ldx_access *access) {
    inquiry *self = LDX_NEW(ctx, inquiry);
    if (!self)
        return LDX_NO_MEMORY;
    self->store = store;
    ldx_status status = LDX_OK;
    const char *paths = (const char *)list.data;
    for (size_t at = 0; status == LDX_OK && at < list.size;) {
        size_t count = 0;
        for (; count < OBJECTS_AT_ONCE && at < list.size; at += strlen(paths + at) + 1)
            if (ldx_cloud_of(paths + at) == store->cloud)
                self->paths[count++] = paths + at;
        status = ldx_parallel_waits(ctx, count, ask_about, self);
        for (size_t item = 0; status == LDX_OK && item < count; item++)
            keep_stricter(access, &self->found[item]);
    }
    ldx_free(self);
    return status;
}

/* The result is kept, as a build makes the same survey several times. */
ldx_status ldx_object_survey(ldx_context *ctx, ldx_store *base, const ldx_survey *survey,
                             ldx_access *access) {
    ldx_object_store *store = (ldx_object_store *)base;
    ldx_object_known_survey *last = &store->surveys[survey->is_sample];
    uint64_t paths = ldx_hash(survey->paths.data, survey->paths.size, 0);
    pthread_mutex_lock(&store->survey_lock);
    bool is_known = last->paths == paths;
    if (is_known)
        *access = last->access;
    pthread_mutex_unlock(&store->survey_lock);
    if (is_known)
        return LDX_OK;
    if (store->settings.encryption_key)
        access->encryption = chosen_by_user(store);
    else
        LDX_TRY(ask_about_all(ctx, store, survey->paths, access));
    /* Nothing tells which users of this machine have keys to the bucket. */
    access->files.is_set = store->needs_credentials;
    pthread_mutex_lock(&store->survey_lock);
    *last = (ldx_object_known_survey){.paths = paths, .access = *access};
    pthread_mutex_unlock(&store->survey_lock);
    return LDX_OK;
}

ldx_status ldx_object_restrict(ldx_context *ctx, ldx_store *base, const char *path,
                               const ldx_access *access, bool *changed) {
    ldx_object_store *store = (ldx_object_store *)base;
    if (!store->cloud->change_key)
        return LDX_OK;
    ldx_encryption found;
    LDX_TRY(read_encryption(ctx, store, path, &found));
    if (*found.key && strcmp(found.key, access->encryption.key) == 0)
        return LDX_OK;
    /* The user may have named the key by an alias, which no reply repeats. */
    if (*found.key && store->settings.encryption_key &&
        !ldx_starts_with(access->encryption.key, "arn:"))
        return LDX_OK;
    LDX_TRY(store->cloud->change_key(ctx, store, path, &access->encryption));
    *changed = true;
    return LDX_OK;
}
