/* Finds the model and the joined lists that segments keep. */
#include "index/ivf/lists.h"

#include "base/memory.h"
#include "index/ivf/signs.h"

#include <string.h>

enum { LIST_HEAD_BYTES = 64 };

static ldx_ivf_segment *segment_of(const ldx_mapped_index *member) {
    return (ldx_ivf_segment *)member->index;
}

/* ---- The model ---- */

void ldx_ivf_search_model_release(ldx_ivf_search_model *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) > 1)
        return;
    ldx_ivf_model_release(&model->model);
    ldx_free(model);
}

static ldx_status read_search_model(ldx_context *ctx, const ldx_ivf_segment *segment,
                                    ldx_ivf_search_model *made) {
    LDX_TRY(ldx_ivf_segment_read_model(ctx, segment, &made->model));
    LDX_TRY(ldx_coder_init(ctx, &made->model.arena, &made->model, &made->coder));
    return ldx_router_init(ctx, &made->model.arena, &made->model, &made->router);
}

ldx_status ldx_ivf_search_model_get(ldx_context *ctx, const ldx_mapped_index *members, size_t count,
                                    ldx_ivf_search_model **model) {
    *model = NULL;
    for (size_t at = 0; at < count && !*model; at++)
        *model = atomic_load(&segment_of(&members[at])->search_model);
    ldx_status status = LDX_OK;
    if (!*model) {
        *model = LDX_NEW(ctx, ldx_ivf_search_model);
        if (!*model)
            return LDX_NO_MEMORY;
        status = read_search_model(ctx, segment_of(members), *model);
    }
    atomic_fetch_add(&(*model)->references, 1);
    for (size_t at = 0; status == LDX_OK && at < count; at++) {
        ldx_ivf_search_model *none = NULL;
        if (atomic_compare_exchange_strong(&segment_of(&members[at])->search_model, &none, *model))
            atomic_fetch_add(&(*model)->references, 1);
    }
    return status;
}

/* ---- The joined lists ---- */

ldx_list_layout ldx_list_layout_of(const ldx_ivf_lists *lists, const ldx_coder *coder,
                                   size_t rows) {
    ldx_list_layout layout = {.ids = LIST_HEAD_BYTES};
    layout.members = layout.ids + ldx_round_up(rows * sizeof(uint64_t), 64);
    layout.signs =
        layout.members + (lists->member_count > 1 ? ldx_round_up(rows * sizeof(uint16_t), 64) : 0);
    layout.body = layout.signs + ldx_signs_bytes(coder, rows);
    layout.end = layout.body + ldx_round_up(coder->quantiser->body_bytes(coder, rows), 64);
    return layout;
}

void ldx_ivf_lists_release(ldx_ivf_lists *lists) {
    if (!lists || atomic_fetch_sub(&lists->references, 1) > 1)
        return;
    ldx_cache_owner_release(&lists->cache);
    ldx_free(lists);
}

static ldx_status join_lists(ldx_context *ctx, const ldx_coder *coder,
                             const ldx_mapped_index *members, size_t count, ldx_ivf_lists **made) {
    size_t list_count = coder->model->shape.lists;
    ldx_ivf_lists *lists = *made = ldx_alloc_zeroed(
        ctx, 1, sizeof *lists + count * sizeof(uint64_t) + 2 * list_count * sizeof(uint32_t));
    if (!lists)
        return LDX_NO_MEMORY;
    atomic_init(&lists->references, 1);
    ldx_cache_owner_init(ctx, &lists->cache);
    lists->member_count = count;
    lists->members = (uint64_t *)(lists + 1);
    lists->sizes = (uint32_t *)(lists->members + count);
    lists->demand = (void *)(lists->sizes + list_count);
    for (size_t at = 0; at < count; at++)
        lists->members[at] = members[at].index->cache.serial;
    for (size_t list = 0; list < list_count; list++) {
        uint64_t rows = ldx_ivf_list_size(members, count, list);
        if (rows > INT32_MAX)
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "a list has %" PRIu64 " rows; rebuild with a larger nlist", rows);
        lists->entries += lists->sizes[list] = (uint32_t)rows;
        lists->largest = LDX_MAX(lists->largest, rows);
        lists->bytes += rows > 0 ? ldx_list_layout_of(lists, coder, rows).end : 0;
    }
    return LDX_OK;
}

static bool are_of(const ldx_ivf_lists *lists, const ldx_mapped_index *members, size_t count) {
    if (!lists || lists->member_count != count)
        return false;
    for (size_t at = 0; at < count; at++)
        if (lists->members[at] != members[at].index->cache.serial)
            return false;
    return true;
}

/* Retains those that the leader keeps for these members, else `fresh`, which may be NULL. */
static ldx_ivf_lists *find_or_keep(const ldx_mapped_index *members, size_t count,
                                   ldx_ivf_lists *fresh) {
    ldx_ivf_segment *leader = segment_of(members);
    ldx_ivf_lists **kept = count == 1 ? &leader->alone : leader->joined, *displaced = NULL;
    size_t last = count == 1 ? 0 : LDX_COUNT_OF(leader->joined) - 1, at = 0;
    pthread_mutex_lock(&leader->lock);
    while (at < last && !are_of(kept[at], members, count))
        at++;
    ldx_ivf_lists *found = are_of(kept[at], members, count) ? kept[at] : fresh;
    if (found) {
        displaced = found == fresh ? kept[at] : NULL;
        memmove(kept + 1, kept, at * sizeof(void *));
        kept[0] = found;
        atomic_fetch_add(&found->references, 1 + (found == fresh));
    }
    pthread_mutex_unlock(&leader->lock);
    ldx_ivf_lists_release(displaced);
    return found;
}

ldx_status ldx_ivf_lists_get(ldx_context *ctx, const ldx_coder *coder,
                             const ldx_mapped_index *members, size_t count, ldx_ivf_lists **lists) {
    *lists = find_or_keep(members, count, NULL);
    if (*lists)
        return LDX_OK;
    ldx_ivf_lists *fresh = NULL;
    ldx_status status = join_lists(ctx, coder, members, count, &fresh);
    if (status == LDX_OK)
        *lists = find_or_keep(members, count, fresh);
    ldx_ivf_lists_release(fresh);
    return status;
}
