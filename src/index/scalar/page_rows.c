/* Lists a page's rows through its codec. */
#include "index/scalar/page_rows.h"

#include "base/memory.h"
#include "base/runtime.h"

#include <string.h>

/* A page with more holds long runs, which are marked faster as they are stored. */
enum { MOST_ROWS = 1 << 22 };

typedef struct listing {
    const ldx_id_map *ids;
    uint64_t first_position;
    ldx_buffer starts, offsets; /* of uint32_t */
    bool is_too_large;
} listing;

static ldx_status list_positions(ldx_context *ctx, listing *list, ldx_range positions) {
    list->is_too_large |= ldx_range_end(positions) - list->first_position > UINT32_MAX ||
                          LDX_BUFFER_COUNT(&list->offsets, uint32_t) + positions.count > MOST_ROWS;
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
    for (size_t at = 0; at < count; at++)
        for (ldx_range ids = runs[at], positions; ldx_id_map_take(list->ids, &ids, &positions);)
            LDX_TRY(list_positions(ctx, list, positions));
    return LDX_OK;
}

static ldx_status make_rows(ldx_context *ctx, const ldx_scalar_segment *segment,
                            const ldx_key_file *file, ldx_key_page *page, listing *list) {
    LDX_TRY(ldx_buffer_resize(ctx, &list->starts, (page->keys.length + 1) * sizeof(uint32_t)));
    LDX_TRY(ldx_buffer_reserve(ctx, &list->offsets, list->starts.size));
    uint32_t *starts = LDX_BUFFER_ITEMS(&list->starts, uint32_t);
    starts[0] = 0;
    for (size_t key = 0; key < page->keys.length; key++) {
        LDX_TRY(segment->codec->read_ids(ctx, file, page, key, (ldx_id_sink){list_ids, list}));
        starts[key + 1] = (uint32_t)LDX_BUFFER_COUNT(&list->offsets, uint32_t);
    }
    size_t bytes = sizeof(ldx_page_rows) + list->starts.size + list->offsets.size;
    if (list->is_too_large || !ldx_cache_reserve(segment->runtime, bytes))
        return LDX_OK;
    ldx_page_rows *rows = ldx_alloc(ctx, bytes, 1);
    if (!rows) {
        ldx_cache_return(segment->runtime, bytes);
        return LDX_NO_MEMORY;
    }
    *rows = (ldx_page_rows){bytes, list->first_position, rows->starts + page->keys.length + 1};
    memcpy(rows->starts, starts, list->starts.size);
    memcpy(rows->offsets, list->offsets.data, list->offsets.size);
    atomic_store(&page->rows, rows);
    return LDX_OK;
}

ldx_status ldx_page_rows_get(ldx_context *ctx, const ldx_scalar_segment *segment,
                             const ldx_key_file *file, const ldx_key_page *page,
                             const ldx_page_rows **rows) {
    ldx_key_page *kept = (ldx_key_page *)page;
    size_t run_count;
    const ldx_id_run *runs = ldx_id_map_runs(segment->ids, &run_count);
    ldx_status status = LDX_OK;
    if (page->is_kept && segment->codec->pages_hold_ids && run_count > 0 &&
        !atomic_load(&kept->has_tried_rows) && !atomic_exchange(&kept->has_tried_rows, true)) {
        listing list = {segment->ids, runs[0].position};
        status = make_rows(ctx, segment, file, kept, &list);
        ldx_buffer_release(&list.starts);
        ldx_buffer_release(&list.offsets);
    }
    *rows = atomic_load(&kept->rows);
    return status;
}

void ldx_page_rows_free(ldx_runtime *runtime, ldx_page_rows *rows) {
    if (rows)
        ldx_cache_return(runtime, rows->bytes);
    ldx_free(rows);
}
