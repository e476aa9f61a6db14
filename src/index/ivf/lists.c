/* Finds the model and the joined lists that segments keep, and reads lists into the cache. */
#include "index/ivf/lists.h"

#include "base/call.h"
#include "base/memory.h"
#include "simd/prefetch.h"

#include <string.h>

enum { LIST_HEAD_BYTES = 64 };
static const uint32_t ALL_LISTS_KEY = UINT32_MAX;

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

static size_t ids_bytes(size_t rows) { return ldx_round_up(rows * sizeof(uint64_t), 64); }

static size_t members_bytes(const ldx_ivf_lists *lists, size_t rows) {
    return lists->member_count > 1 ? ldx_round_up(rows * sizeof(uint16_t), 64) : 0;
}

static size_t body_offset(const ldx_ivf_lists *lists, size_t rows) {
    return LIST_HEAD_BYTES + ids_bytes(rows) + members_bytes(lists, rows);
}

static size_t list_bytes(const ldx_ivf_lists *lists, const ldx_coder *coder, size_t rows) {
    return body_offset(lists, rows) + ldx_round_up(coder->quantiser->body_bytes(coder, rows), 64);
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
        ctx, 1, sizeof *lists + count * sizeof(uint64_t) + list_count * sizeof(uint32_t));
    if (!lists)
        return LDX_NO_MEMORY;
    atomic_init(&lists->references, 1);
    ldx_cache_owner_init(ctx, &lists->cache);
    lists->member_count = count;
    lists->members = (uint64_t *)(lists + 1);
    lists->sizes = (uint32_t *)(lists->members + count);
    for (size_t at = 0; at < count; at++)
        lists->members[at] = members[at].index->cache.serial;
    for (size_t list = 0; list < list_count; list++) {
        uint64_t rows = ldx_ivf_list_size(members, count, list);
        if (rows > INT32_MAX)
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "a list has %" PRIu64 " rows; rebuild with a larger nlist", rows);
        lists->entries += lists->sizes[list] = (uint32_t)rows;
        lists->largest = LDX_MAX(lists->largest, rows);
        lists->bytes += rows > 0 ? list_bytes(lists, coder, rows) : 0;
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

/* ---- Reading ---- */

static void release_all_lists(ldx_cached *cached) {
    ldx_free(((ldx_ivf_all_lists *)cached)->space);
}

/* NULL when out of memory. */
static ldx_ivf_all_lists *new_all_lists(ldx_context *ctx, const ldx_ivf_lists *lists,
                                        size_t count) {
    ldx_ivf_all_lists *all =
        ldx_cached_new(ctx, sizeof *all + count * (sizeof(void *) + sizeof(pthread_mutex_t)),
                       LDX_CACHE_KEY(ALL_LISTS_KEY), release_all_lists);
    if (all)
        all->space = ldx_alloc(ctx, lists->bytes, 1);
    if (!all || !all->space) {
        ldx_cached_drop(all);
        return NULL;
    }
    all->cached.bytes += lists->bytes;
    all->locks = (pthread_mutex_t *)(void *)(all + 1);
    all->loaded = (void *)(all->locks + count);
    size_t filled = 0;
    for (size_t list = 0; list < count; list++) {
        pthread_mutex_init(&all->locks[list], NULL);
        filled += lists->sizes[list] > 0;
    }
    atomic_init(&all->missing, filled);
    return all;
}

void ldx_list_source_open(const ldx_context *ctx, ldx_list_source *source) {
    ldx_ivf_lists *lists = source->lists;
    source->all = ldx_cache_find(&lists->cache, LDX_CACHE_KEY(ALL_LISTS_KEY));
    if (source->all || lists->bytes > ldx_cache_room(ctx) / 8 * 7)
        return;
    ldx_context optional = ldx_context_for_cleanup(ctx);
    source->all = new_all_lists(&optional, lists, source->coder->model->shape.lists);
    if (source->all)
        source->all = ldx_cache_add(&lists->cache, source->all);
}

void ldx_list_source_close(ldx_list_source *source) {
    ldx_cached_drop(source->all);
    source->all = NULL;
}

size_t ldx_list_source_bytes(const ldx_list_source *source, size_t number) {
    return list_bytes(source->lists, source->coder, source->lists->sizes[number]);
}

bool ldx_list_source_has(const ldx_list_source *source, size_t number) {
    uint32_t key = (uint32_t)number;
    return source->lists->sizes[number] == 0 ||
           (source->all ? atomic_load(&source->all->loaded[number]) != NULL
                        : ldx_cache_contains(&source->lists->cache, LDX_CACHE_KEY(key)));
}

void ldx_list_reader_release(ldx_list_reader *reader) {
    ldx_ivf_rows_release(&reader->rows);
    ldx_buffer_release(&reader->bytes);
    ldx_cached_drop(reader->pinned);
    reader->pinned = NULL;
}

static ldx_status read_rows(ldx_context *ctx, const ldx_list_source *source, size_t number,
                            ldx_list_reader *reader) {
    LDX_TRY(ldx_ivf_read_list(ctx, source->members, source->lists->member_count, number,
                              &reader->rows, &reader->bytes));
    return ldx_buffer_resize(ctx, &reader->bytes,
                             ldx_coder_scratch_floats(source->coder) * sizeof(float));
}

/* Lays out the rows that the reader holds. */
static const ldx_ivf_list *arrange(const ldx_list_source *source, size_t number,
                                   ldx_list_reader *reader, uint8_t *space) {
    const ldx_ivf_lists *lists = source->lists;
    size_t rows = reader->rows.count;
    uint8_t *body = space + body_offset(lists, rows);
    uint16_t *members =
        lists->member_count > 1 ? (void *)(space + LIST_HEAD_BYTES + ids_bytes(rows)) : NULL;
    for (size_t member = 0, row = 0; members && member < lists->member_count; member++)
        for (size_t left = ldx_ivf_list_size(source->members + member, 1, number); left > 0; left--)
            members[row++] = (uint16_t)member;
    source->coder->quantiser->arrange(source->coder, number, reader->rows.records.data, rows, body,
                                      LDX_BUFFER_ITEMS(&reader->bytes, float));
    ldx_ivf_list *list = (void *)space;
    *list = (ldx_ivf_list){
        .number = number,
        .rows = rows,
        .ids = memcpy(space + LIST_HEAD_BYTES, reader->rows.ids.data, rows * sizeof(uint64_t)),
        .members = members,
        .body = body};
    return list;
}

static ldx_status load_among_all(ldx_context *ctx, const ldx_list_source *source, size_t number,
                                 ldx_list_reader *reader, const ldx_ivf_list **list) {
    ldx_ivf_all_lists *all = source->all;
    bool was_caller = ldx_lock_without_callbacks(ctx, &all->locks[number]);
    *list = atomic_load(&all->loaded[number]);
    ldx_status status = *list ? LDX_OK : read_rows(ctx, source, number, reader);
    if (status == LDX_OK && !*list) {
        size_t offset = atomic_fetch_add(&all->used, ldx_list_source_bytes(source, number));
        *list = arrange(source, number, reader, all->space + offset);
        atomic_store(&all->loaded[number], *list);
        all->missing--;
    }
    ldx_unlock_with_callbacks(ctx, &all->locks[number], was_caller);
    return status;
}

typedef struct single_list {
    ldx_cached cached;
    uint8_t *space;
} single_list;

static void release_single(ldx_cached *cached) { ldx_free(((single_list *)cached)->space); }

static ldx_status load_single(ldx_context *ctx, const ldx_list_source *source, uint32_t number,
                              ldx_list_reader *reader) {
    LDX_TRY(read_rows(ctx, source, number, reader));
    single_list *made = ldx_cached_new(ctx, sizeof *made, LDX_CACHE_KEY(number), release_single);
    if (!made)
        return LDX_NO_MEMORY;
    reader->pinned = &made->cached;
    size_t bytes = ldx_list_source_bytes(source, number);
    made->space = ldx_alloc(ctx, bytes, 1);
    if (!made->space)
        return LDX_NO_MEMORY;
    made->cached.bytes += bytes;
    arrange(source, number, reader, made->space);
    reader->pinned = ldx_cache_add(&source->lists->cache, made);
    return LDX_OK;
}

ldx_status ldx_list_source_read(ldx_context *ctx, const ldx_list_source *source, size_t number,
                                ldx_list_reader *reader, const ldx_ivf_list **list) {
    if (source->all) {
        *list = atomic_load(&source->all->loaded[number]);
        return *list ? LDX_OK : load_among_all(ctx, source, number, reader, list);
    }
    uint32_t key = (uint32_t)number;
    ldx_cached_drop(reader->pinned);
    reader->pinned = ldx_cache_find(&source->lists->cache, LDX_CACHE_KEY(key));
    if (!reader->pinned)
        LDX_TRY(load_single(ctx, source, key, reader));
    *list = (const void *)((const single_list *)reader->pinned)->space;
    return LDX_OK;
}

void ldx_list_source_prefetch(const ldx_list_source *source, size_t number) {
    const uint8_t *list =
        source->all ? (const uint8_t *)atomic_load(&source->all->loaded[number]) : NULL;
    if (!list)
        return;
    size_t rows = source->lists->sizes[number];
    const ldx_ivf_model *model = source->coder->model;
    ldx_prefetch(ldx_ivf_origin(model, number), model->shape.dimension * sizeof(float));
    ldx_prefetch_line(list);
    /* A body starts with a factor or two for each row. Reading the head to find it would wait. */
    ldx_prefetch(list + body_offset(source->lists, rows),
                 LDX_MIN(2 * rows * sizeof(float), LDX_SIGNS_AHEAD) + LDX_SIGNS_AHEAD);
}
