/* The parts with such rows are taken in groups whose sizes are the binary digits of their number.
 * So there are few segments, and an appended part mostly leaves the earlier groups as they are. */
#include "engine/read/text_tail.h"

#include "engine/scan.h"
#include "engine/write/reservation.h"
#include "index/text/build.h"
#include "index/text/text.h"

enum { BUDGET_ONE_IN = 4 };

typedef struct temporary {
    ldx_shared shared;
    ldx_index *_Atomic index; /* NULL until it is built; the rest is set before it */
    ldx_id_map ids;
    size_t bytes;
} temporary;

/* Some parts' uncovered rows. */
typedef struct group {
    ldx_view *view;
    size_t column;
    const ldx_analysis *analysis;
    ldx_id_map ids;
    ldx_buffer key;
} group;

static void release_temporary(ldx_shared *shared) {
    temporary *self = (temporary *)shared;
    ldx_index_close(self->index);
    ldx_id_map_release(&self->ids);
}

static ldx_status describe_group(ldx_context *ctx, group *self, const ldx_rowset *rows,
                                 const size_t *parts, size_t count) {
    ldx_snapshot *snapshot = self->view->snapshot;
    uint64_t ids = 0;
    ldx_key_put_text(ctx, &self->key, "text");
    ldx_buffer_put(ctx, &self->key, self->analysis, sizeof *self->analysis);
    ldx_key_put_number(ctx, &self->key, count);
    for (size_t at = 0; at < count; at++) {
        ldx_range part = snapshot->parts[parts[at]].rows;
        ldx_key_put_number(ctx, &self->key, part.first);
        LDX_TRY(ldx_key_put_source(ctx, &self->key, snapshot, parts[at], self->column));
        for (ldx_range run = {part.first, 0}; ldx_rowset_next_run(rows, ldx_range_end(part), &run);
             ids += run.count)
            LDX_TRY(
                ldx_id_map_add(ctx, &self->ids,
                               (ldx_id_run){.id = ids, .position = run.first, .count = run.count}));
    }
    LDX_TRY(ldx_id_map_finish(ctx, &self->ids));
    ldx_key_put_bytes(ctx, &self->key, ldx_buffer_bytes(&self->ids.by_position));
    return LDX_OK;
}

/* Where threads race, the first to finish wins. */
static ldx_status build_group(ldx_context *ctx, group *self, temporary *held) {
    ldx_scan scan = {.view = self->view, .column = self->column, .ids = &self->ids};
    size_t least = ldx_text_least_memory(self->ids.rows), bytes = 0;
    size_t memory = LDX_MAX(ldx_working_budget(ctx) / BUDGET_ONE_IN, least);
    uint64_t text_bytes = self->ids.rows * ldx_row_bytes(self->view->snapshot, self->column, 0);
    /* Little text fills none of the buffers that `least` allows for. */
    if (least > ldx_working_budget(ctx) && text_bytes > ldx_working_budget(ctx) / BUDGET_ONE_IN)
        return ldx_fail(ctx, LDX_INVALID,
                        "the memory budget is too small to search the %" PRIu64
                        " rows of '%s' that "
                        "no text index covers; raise --memory to %zuM, or index them",
                        self->ids.rows, self->view->snapshot->columns[self->column].name,
                        ldx_divide_up(ldx_budget_for_working(ctx, least), 1 << 20));
    ldx_memory_need need = {.data = LDX_MIN(memory, text_bytes), .fixed = least};
    ldx_reservation reservation = {0};
    ldx_index *index = NULL;
    ldx_scan_init(&scan);
    ldx_status status = ldx_reservation_take(ctx, self->view->session, need, &reservation);
    if (status == LDX_OK && !held->index)
        status = ldx_text_build_temporary(ctx, self->analysis, &self->ids, &scan.source, memory,
                                          &index, &bytes);
    pthread_mutex_lock(&held->shared.lock);
    if (index && !held->index) {
        held->ids = self->ids;
        self->ids = (ldx_id_map){0};
        held->bytes = bytes;
        held->index = index;
        index = NULL;
    }
    pthread_mutex_unlock(&held->shared.lock);
    ldx_reservation_release(&reservation);
    ldx_index_close(index);
    return status;
}

static ldx_status hold_group(ldx_context *ctx, group *self, ldx_text_tail *tail,
                             ldx_buffer *segments) {
    LDX_TRY(ldx_buffer_reserve(ctx, &tail->held, sizeof(temporary *)));
    temporary *held = ldx_shared_get(ctx, &self->view->session->shared, sizeof *held, &self->key,
                                     release_temporary);
    if (!held)
        return LDX_NO_MEMORY;
    ldx_buffer_put(ctx, &tail->held, &held, sizeof(temporary *));
    if (!held->index)
        LDX_TRY(build_group(ctx, self, held));
    tail->bytes += held->bytes;
    ldx_mapped_index mapped = {.index = held->index,
                               .ids = &held->ids,
                               .cache = &held->shared.cache,
                               .rows = held->ids.rows};
    return ldx_buffer_append(ctx, segments, &mapped, sizeof mapped);
}

ldx_status ldx_text_tail_cover(ldx_context *ctx, ldx_view *view, size_t column,
                               const ldx_analysis *analysis, const ldx_rowset *rows,
                               ldx_text_tail *tail, ldx_buffer *segments) {
    const ldx_snapshot *snapshot = view->snapshot;
    ldx_buffer parts = {0};
    for (uint64_t row = ldx_rowset_next(rows, 0); row < rows->size;) {
        size_t part = ldx_snapshot_part_at(snapshot, row);
        ldx_buffer_put(ctx, &parts, &part, sizeof part);
        row = ldx_rowset_next(rows, ldx_range_end(snapshot->parts[part].rows));
    }
    ldx_status status = ldx_buffer_status(ctx, &parts);
    for (size_t first = 0, all = LDX_BUFFER_COUNT(&parts, size_t), count;
         status == LDX_OK && first < all; first += count) {
        count = (size_t)1 << (63 - __builtin_clzll(all - first));
        group own = {.view = view, .column = column, .analysis = analysis};
        status = describe_group(ctx, &own, rows, LDX_BUFFER_ITEMS(&parts, size_t) + first, count);
        if (status == LDX_OK)
            status = hold_group(ctx, &own, tail, segments);
        ldx_id_map_release(&own.ids);
        ldx_buffer_release(&own.key);
    }
    ldx_buffer_release(&parts);
    return status;
}

void ldx_text_tail_release(ldx_text_tail *tail) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&tail->held, temporary *); at++)
        ldx_shared_release(LDX_BUFFER_ITEMS(&tail->held, temporary *)[at]);
    ldx_buffer_release(&tail->held);
}
