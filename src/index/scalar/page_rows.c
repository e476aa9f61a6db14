/* Lists a page's rows through its codec. */
#include "index/scalar/page_rows.h"

#include <string.h>

/* A page with more holds long runs, which are marked faster as they are stored. A bitmap with more
 * is much smaller than its rows' positions. */
enum { MOST_PAGE_ROWS = 1 << 22, MOST_BITMAP_ROWS = 1 << 16 };

typedef struct listing {
    const ldx_id_map *ids;
    uint64_t first_position, most_rows;
    ldx_buffer starts, offsets; /* of uint32_t */
    bool is_too_large;
} listing;

static ldx_status list_positions(ldx_context *ctx, listing *list, ldx_range positions) {
    list->is_too_large |=
        ldx_range_end(positions) - list->first_position > UINT32_MAX ||
        LDX_BUFFER_COUNT(&list->offsets, uint32_t) + positions.count > list->most_rows;
    if (list->is_too_large)
        return LDX_OK;
    uint32_t *offsets = ldx_buffer_extend(ctx, &list->offsets, positions.count * sizeof *offsets);
    if (!offsets)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < positions.count; at++)
        offsets[at] = (uint32_t)(positions.first - list->first_position + at);
    return LDX_OK;
}

static ldx_status list_ids(ldx_context *ctx, void *payload, const ldx_range *runs, size_t count) {
    listing *list = payload;
    for (size_t at = 0; at < count && !list->is_too_large; at++)
        for (ldx_range ids = runs[at], positions; ldx_id_map_take(list->ids, &ids, &positions);)
            LDX_TRY(list_positions(ctx, list, positions));
    return LDX_OK;
}

static ldx_status list_page(ldx_context *ctx, const ldx_scalar_codec *codec,
                            const ldx_key_file *file, const ldx_key_page *page, ldx_range keys,
                            listing *list) {
    LDX_TRY(ldx_buffer_resize(ctx, &list->starts, (keys.count + 1) * sizeof(uint32_t)));
    LDX_TRY(ldx_buffer_reserve(ctx, &list->offsets, list->starts.size));
    uint32_t *starts = LDX_BUFFER_ITEMS(&list->starts, uint32_t);
    starts[0] = 0;
    for (size_t key = 0; key < keys.count; key++) {
        LDX_TRY(codec->read_ids(ctx, file, page, keys.first + key, (ldx_id_sink){list_ids, list}));
        starts[key + 1] = (uint32_t)LDX_BUFFER_COUNT(&list->offsets, uint32_t);
    }
    return LDX_OK;
}

/* NULL when out of memory. */
static ldx_page_rows *new_rows(ldx_context *ctx, const listing *list, ldx_bytes key) {
    size_t bytes = list->is_too_large ? 0 : list->starts.size + list->offsets.size;
    ldx_page_rows *rows = ldx_cached_new(ctx, sizeof *rows + bytes, key, NULL);
    if (!rows || list->is_too_large)
        return rows;
    rows->first_position = list->first_position;
    rows->offsets = rows->starts + LDX_BUFFER_COUNT(&list->starts, uint32_t);
    memcpy(rows->starts, list->starts.data, list->starts.size);
    memcpy(rows->offsets, list->offsets.data, list->offsets.size);
    return rows;
}

ldx_status ldx_page_rows_get(ldx_context *ctx, const ldx_mapped_index *segment,
                             const ldx_key_file *file, size_t number, const ldx_key_page *page,
                             ldx_range keys, ldx_page_rows **rows) {
    const ldx_scalar_codec *codec = ((const ldx_scalar_segment *)segment->index)->codec;
    size_t run_count;
    const ldx_id_run *runs = ldx_id_map_runs(segment->ids, &run_count);
    *rows = NULL;
    if (run_count == 0)
        return LDX_OK;
    uintptr_t key[] = {(uintptr_t)file, number, keys.first};
    ldx_page_rows *found = ldx_cache_find(segment->cache, LDX_CACHE_KEY(key));
    if (!found) {
        listing list = {.ids = segment->ids,
                        .first_position = runs[0].position,
                        .most_rows = codec->pages_hold_ids ? MOST_PAGE_ROWS : MOST_BITMAP_ROWS};
        ldx_status status = list_page(ctx, codec, file, page, keys, &list);
        found = status == LDX_OK ? new_rows(ctx, &list, LDX_CACHE_KEY(key)) : NULL;
        ldx_buffer_release(&list.starts);
        ldx_buffer_release(&list.offsets);
        if (!found)
            return status == LDX_OK ? LDX_NO_MEMORY : status;
        found = ldx_cache_add(segment->cache, found);
    }
    if (found->offsets)
        *rows = found;
    else
        ldx_cached_drop(found);
    return LDX_OK;
}
