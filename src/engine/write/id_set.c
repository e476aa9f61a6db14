#include "engine/write/id_set.h"

#include "base/memory.h"

#include <string.h>

/* Sets `*at` to where the id is, or belongs. */
static bool find(const ldx_id_set *set, const char *id, size_t *at) {
    *at = 0;
    for (size_t end = ldx_id_set_count(set); *at < end;) {
        size_t middle = *at + (end - *at) / 2;
        if (strcmp(ldx_id_set_at(set, middle), id) < 0)
            *at = middle + 1;
        else
            end = middle;
    }
    return *at < ldx_id_set_count(set) && strcmp(ldx_id_set_at(set, *at), id) == 0;
}

bool ldx_id_set_has(const ldx_id_set *set, const char *id) {
    size_t at;
    return find(set, id, &at);
}

ldx_status ldx_id_set_add(ldx_context *ctx, ldx_id_set *set, const char *id) {
    size_t at, count = ldx_id_set_count(set);
    if (find(set, id, &at))
        return LDX_OK;
    char *copy = ldx_strdup(ctx, id);
    if (!copy || !ldx_buffer_extend(ctx, &set->ids, sizeof copy)) {
        ldx_free(copy);
        return LDX_NO_MEMORY;
    }
    char **ids = LDX_BUFFER_ITEMS(&set->ids, char *);
    memmove(ids + at + 1, ids + at, (count - at) * sizeof copy);
    ids[at] = copy;
    return LDX_OK;
}

ldx_status ldx_id_set_unite(ldx_context *ctx, ldx_id_set *set, const ldx_id_set *more) {
    for (size_t at = 0; at < ldx_id_set_count(more); at++)
        LDX_TRY(ldx_id_set_add(ctx, set, ldx_id_set_at(more, at)));
    return LDX_OK;
}

void ldx_id_set_remove(ldx_id_set *set, const char *id) {
    size_t at;
    if (!find(set, id, &at))
        return;
    char **ids = LDX_BUFFER_ITEMS(&set->ids, char *);
    ldx_free(ids[at]);
    set->ids.size -= sizeof *ids;
    memmove(ids + at, ids + at + 1, set->ids.size - at * sizeof *ids);
}

void ldx_id_set_release(ldx_id_set *set) {
    for (size_t at = 0; at < ldx_id_set_count(set); at++)
        ldx_free(LDX_BUFFER_ITEMS(&set->ids, char *)[at]);
    ldx_buffer_release(&set->ids);
}
