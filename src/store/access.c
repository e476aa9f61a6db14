#include "store/access.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/backend.h"

#include <string.h>

typedef struct ldx_access_rule {
    struct ldx_access_rule *older;
    const void *owner;
    ldx_access access;
    char prefix[];
} rule;

ldx_status ldx_store_survey(ldx_context *ctx, ldx_store *store, const ldx_survey *survey,
                            ldx_access *access) {
    *access = (ldx_access){0};
    if (store->backend->survey)
        LDX_TRY(store->backend->survey(ctx, store, survey, access));
    access->is_sampled = survey->is_sample;
    if (ldx_store_is_remote(store) && access->files.is_set)
        ldx_local_admit_group(survey->destination, &access->files);
    return LDX_OK;
}

bool ldx_store_doubts(const ldx_store *store, const ldx_access *access) {
    return access->is_sampled && store->backend->has_read_other_key &&
           store->backend->has_read_other_key(store, &access->encryption);
}

ldx_status ldx_store_add_rule(ldx_context *ctx, ldx_store *store, const void *owner,
                              const char *prefix, const ldx_access *access) {
    rule *added = ldx_alloc(ctx, 1, sizeof *added + strlen(prefix) + 1);
    if (!added)
        return LDX_NO_MEMORY;
    added->owner = owner;
    added->access = *access;
    memcpy(added->prefix, prefix, strlen(prefix) + 1);
    pthread_mutex_lock(&store->rules_lock);
    added->older = store->rules;
    store->rules = added;
    pthread_mutex_unlock(&store->rules_lock);
    return LDX_OK;
}

void ldx_store_remove_rules(ldx_store *store, const void *owner) {
    pthread_mutex_lock(&store->rules_lock);
    for (rule **link = &store->rules, *each; (each = *link);) {
        if (each->owner != owner) {
            link = &each->older;
            continue;
        }
        *link = each->older;
        ldx_free(each);
    }
    pthread_mutex_unlock(&store->rules_lock);
}

void ldx_store_release_rules(ldx_store *store) {
    while (store->rules)
        ldx_store_remove_rules(store, store->rules->owner);
}

void ldx_store_find_rule(ldx_store *store, const char *path, ldx_access *access) {
    const rule *found = NULL;
    pthread_mutex_lock(&store->rules_lock);
    for (const rule *each = store->rules; each; each = each->older)
        if (ldx_starts_with(path, each->prefix) &&
            (!found || strlen(each->prefix) > strlen(found->prefix)))
            found = each;
    *access = found ? found->access : (ldx_access){0};
    pthread_mutex_unlock(&store->rules_lock);
}

bool ldx_store_can_exceed(const ldx_store *store, const ldx_access *access) {
    if (ldx_store_is_remote(store))
        return access->encryption.key[0] && !access->other_key[0];
    return access->files.is_set && !ldx_permissions_are_public(&access->files);
}

ldx_status ldx_store_restrict(ldx_context *ctx, ldx_store *store, const char *path,
                              const ldx_access *access, bool *changed) {
    *changed = false;
    if (!ldx_store_can_exceed(store, access))
        return LDX_OK;
    ldx_status status = store->backend->restrict_file(ctx, store, path, access, changed);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}
