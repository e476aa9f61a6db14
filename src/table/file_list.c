/* A table may list millions of files, so each takes one block of its list's arena. */
#include "table/file_list.h"

#include "base/cache.h"
#include "base/memory.h"
#include "base/runtime.h"

ldx_file_list *ldx_file_list_new(ldx_context *ctx) {
    ldx_file_list *list = LDX_NEW(ctx, ldx_file_list);
    if (list)
        atomic_init(&list->references, 1);
    return list;
}

void ldx_file_list_release(ldx_file_list *list) {
    if (!list || atomic_fetch_sub(&list->references, 1) > 1)
        return;
    ldx_buffer_release(&list->files);
    ldx_arena_release(&list->arena);
    ldx_free(list);
}

static ldx_bytes place(uint8_t **at, ldx_bytes bytes) {
    ldx_bytes placed = {*at, bytes.size};
    if (bytes.size > 0)
        memcpy(*at, bytes.data, bytes.size);
    *at += bytes.size;
    return placed;
}

ldx_listed_file *ldx_file_list_add(ldx_context *ctx, ldx_file_list *list,
                                   const ldx_listed_file *file, size_t size) {
    if (LDX_BUFFER_COUNT(&list->files, ldx_listed_file *) == LDX_MOST_LISTED_FILES) {
        ldx_fail(ctx, LDX_UNSUPPORTED, "it lists more than %d files; compact the table",
                 LDX_MOST_LISTED_FILES);
        return NULL;
    }
    ldx_bytes name = {(const uint8_t *)file->name, strlen(file->name) + 1};
    uint8_t *at = ldx_arena_alloc(ctx, &list->arena, 1,
                                  size + name.size + file->partition.size + file->statistics.size);
    if (!at)
        return NULL;
    ldx_listed_file *added = memcpy(at, file, size);
    at += size;
    added->list = list;
    added->name = (const char *)place(&at, name).data;
    added->partition = place(&at, file->partition);
    added->statistics = place(&at, file->statistics);
    return ldx_buffer_append(ctx, &list->files, &added, sizeof(void *)) == LDX_OK ? added : NULL;
}

static uint8_t *put_bound(uint8_t *at, ldx_bytes bound) {
    at = ldx_write_varint(at, bound.data ? bound.size + 1 : 0);
    place(&at, bound);
    return at;
}

ldx_status ldx_summary_pack(ldx_context *ctx, const ldx_summary *summary, size_t limit,
                            ldx_buffer *packed) {
    size_t most = (size_t)4 * LDX_VARINT_BYTES + summary->min.size + summary->max.size;
    if (packed->size + most > limit)
        return LDX_OK;
    LDX_TRY(ldx_buffer_reserve(ctx, packed, most));
    uint8_t *at = ldx_write_varint(packed->data + packed->size, summary->key);
    at = ldx_write_varint(at, (uint64_t)LDX_MAX(summary->null_count, -1) + 1);
    at = put_bound(put_bound(at, summary->min), summary->max);
    packed->size = (size_t)(at - packed->data);
    return LDX_OK;
}

static ldx_bytes take_bound(ldx_cursor *packed) {
    uint64_t size = ldx_cursor_varint(packed);
    return size == 0 ? (ldx_bytes){0} : (ldx_bytes){ldx_cursor_take(packed, size - 1), size - 1};
}

ldx_summary ldx_summary_find(ldx_bytes packed, uint64_t key) {
    for (ldx_cursor input = ldx_cursor_over(packed.data, packed.size); input.left > 0;) {
        ldx_summary summary = {.key = ldx_cursor_varint(&input)};
        summary.null_count = (int64_t)(ldx_cursor_varint(&input) - 1);
        summary.min = take_bound(&input);
        summary.max = take_bound(&input);
        if (summary.key == key)
            return summary;
    }
    return (ldx_summary){.key = key, .null_count = -1};
}

/* Each kind lists the columns in the same order, so the search starts after the last find. */
ldx_summary *ldx_summaries_get(ldx_summaries *summaries, uint64_t key) {
    for (size_t step = 0, at = summaries->next; step < summaries->count; step++, at++) {
        at = at < summaries->count ? at : 0;
        if (summaries->items[at].key == key) {
            summaries->next = at + 1;
            return &summaries->items[at];
        }
    }
    if (summaries->count == LDX_COUNT_OF(summaries->items))
        return NULL;
    summaries->items[summaries->count] = (ldx_summary){.key = key, .null_count = -1};
    return &summaries->items[summaries->count++];
}

/* Statistics only spare the reading of footers, so they give way once half the budget is taken by
 * what cannot be evicted. */
static bool is_memory_short(const ldx_context *ctx) {
    if (!ctx->runtime)
        return false;
    size_t used = ctx->runtime->usage->used, half = ldx_working_budget(ctx) / 2;
    return used > half && used > half + ldx_cache_read_stats(ctx->runtime->cache).bytes;
}

ldx_status ldx_summaries_pack(ldx_context *ctx, const ldx_summaries *summaries,
                              ldx_buffer *packed) {
    packed->size = 0;
    for (size_t at = is_memory_short(ctx) ? summaries->count : 0; at < summaries->count; at++)
        LDX_TRY(ldx_summary_pack(ctx, &summaries->items[at], LDX_MOST_STATISTICS_BYTES, packed));
    return LDX_OK;
}
