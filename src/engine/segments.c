/* The committed segments of each column, placed on first use. */
#include "engine/segments.h"

#include "base/memory.h"

#include <string.h>

/* A fact that is a list. */
typedef struct list {
    ldx_fact fact;
    ldx_buffer items;
} list;

static list *new_list(ldx_context *ctx, void (*release)(ldx_fact *)) {
    list *made = LDX_NEW(ctx, list);
    if (made)
        made->fact.release = release;
    return made;
}

static void release_numbers(ldx_fact *fact) { ldx_buffer_release(&((list *)fact)->items); }

/* By metadata alone, so that a search never reads one column to settle the index of another. */
static ldx_status find_record_columns(ldx_context *ctx, ldx_view *view, size_t unused,
                                      ldx_fact **fact) {
    (void)unused;
    list *columns = new_list(ctx, release_numbers);
    if (!columns)
        return LDX_NO_MEMORY;
    *fact = &columns->fact;
    for (size_t at = 0; at < view->catalog_count; at++) {
        ldx_catalog *catalog = view->catalogs[at];
        for (size_t record = 0; record < catalog->segment_count; record++) {
            ldx_placement placement = {0};
            ldx_status status =
                catalog->ops->place(ctx, catalog, &catalog->segments[record], &placement);
            size_t column = ldx_placement_column(&placement, catalog, &catalog->segments[record]);
            ldx_placement_release(&placement);
            LDX_TRY(status);
            LDX_TRY(ldx_buffer_append(ctx, &columns->items, &column, sizeof column));
        }
    }
    return LDX_OK;
}

static void release_placed(ldx_fact *fact) {
    ldx_buffer *segments = &((list *)fact)->items;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(segments, ldx_placed_segment); at++)
        ldx_placed_segment_release(LDX_BUFFER_ITEMS(segments, ldx_placed_segment) + at);
    ldx_buffer_release(segments);
}

static ldx_status place_segments(ldx_context *ctx, ldx_view *view, size_t column, ldx_fact **fact) {
    LDX_TRY(ldx_fact_ensure(ctx, &view->record_columns, find_record_columns, view, 0));
    const list *columns = (const list *)view->record_columns;
    const size_t *record_column = LDX_BUFFER_ITEMS(&columns->items, size_t);
    list *segments = new_list(ctx, release_placed);
    if (!segments)
        return LDX_NO_MEMORY;
    *fact = &segments->fact;
    for (size_t at = 0; at < view->catalog_count; at++) {
        ldx_catalog *catalog = view->catalogs[at];
        for (size_t record = 0; record < catalog->segment_count; record++) {
            if (*record_column++ != column)
                continue;
            ldx_placed_segment *placed = ldx_buffer_extend(ctx, &segments->items, sizeof *placed);
            if (!placed)
                return LDX_NO_MEMORY;
            LDX_TRY(ldx_view_place(ctx, view, catalog, &catalog->segments[record], placed));
        }
    }
    return LDX_OK;
}

ldx_status ldx_view_segments(ldx_context *ctx, ldx_view *view, size_t column,
                             ldx_placed_segment **segments, size_t *count) {
    ldx_column_facts *facts = &view->facts[LDX_MIN(column, view->snapshot->path_count)];
    LDX_TRY(ldx_fact_ensure(ctx, &facts->segments, place_segments, view, column));
    const list *placed = (const list *)facts->segments;
    *segments = LDX_BUFFER_ITEMS(&placed->items, ldx_placed_segment);
    *count = LDX_BUFFER_COUNT(&placed->items, ldx_placed_segment);
    return LDX_OK;
}

size_t ldx_view_count_damaged(ldx_view *view) {
    size_t count = 0;
    for (size_t column = 0; column < view->snapshot->path_count; column++) {
        const list *placed = (const list *)view->facts[column].segments;
        for (size_t at = 0; placed && at < LDX_BUFFER_COUNT(&placed->items, ldx_placed_segment);
             at++)
            count +=
                ldx_segment_is_damaged(LDX_BUFFER_ITEMS(&placed->items, ldx_placed_segment) + at);
    }
    for (size_t known = view->damaged;
         known < count && !atomic_compare_exchange_weak(&view->damaged, &known, count);)
        continue;
    return count;
}

/* ---- From one view to the next ---- */

static void release_inherited(ldx_fact *fact) {
    ldx_buffer *held = &((list *)fact)->items;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(held, void *); at++)
        ldx_shared_release(LDX_BUFFER_ITEMS(held, void *)[at]);
    ldx_buffer_release(held);
}

static bool has_record(const ldx_view *view, const char *id) {
    for (size_t at = 0; at < view->catalog_count; at++)
        for (size_t record = 0; record < view->catalogs[at]->segment_count; record++)
            if (strcmp(view->catalogs[at]->segments[record].id, id) == 0)
                return true;
    return false;
}

static ldx_status inherit(ldx_context *ctx, const ldx_view *view, void *open, ldx_buffer *held) {
    const char *id = ldx_open_segment_id(open);
    if (!id || !has_record(view, id))
        return LDX_OK;
    LDX_TRY(ldx_buffer_append(ctx, held, &open, sizeof open));
    ldx_shared_retain(open);
    return LDX_OK;
}

/* A segment may have been opened again, as with new keys for its store. */
static bool holds(const ldx_buffer *held, const void *open) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(held, void *); at++)
        if (strcmp(ldx_open_segment_id(LDX_BUFFER_ITEMS(held, void *)[at]),
                   ldx_open_segment_id(open)) == 0)
            return true;
    return false;
}

ldx_status ldx_segments_inherit(ldx_context *ctx, ldx_view *view, ldx_view *earlier) {
    list *held = new_list(ctx, release_inherited);
    if (!held)
        return LDX_NO_MEMORY;
    ldx_status status = LDX_OK;
    for (size_t column = 0; column < earlier->snapshot->path_count; column++) {
        const list *placed = (const list *)earlier->facts[column].segments;
        size_t count = placed ? LDX_BUFFER_COUNT(&placed->items, ldx_placed_segment) : 0;
        for (size_t at = 0; status == LDX_OK && at < count; at++)
            status =
                inherit(ctx, view, LDX_BUFFER_ITEMS(&placed->items, ldx_placed_segment)[at].open,
                        &held->items);
    }
    const list *unused = (const list *)earlier->inherited;
    for (size_t at = 0; status == LDX_OK && unused && at < LDX_BUFFER_COUNT(&unused->items, void *);
         at++) {
        void *open = LDX_BUFFER_ITEMS(&unused->items, void *)[at];
        if (!holds(&held->items, open))
            status = inherit(ctx, view, open, &held->items);
    }
    ldx_fact_offer(&view->inherited, &held->fact);
    return status;
}
