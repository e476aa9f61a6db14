/* Decides which segments to follow, and whether what was found is worth a commit. */
#include "engine/write/moves.h"

#include "base/memory.h"
#include "base/runtime.h"
#include "engine/write/explain.h"
#include "engine/write/reservation.h"
#include "engine/write/row_matching.h"
#include "table/sidecar/order.h"
#include "table/sidecar/sidecar.h"

enum {
    SMALL_INDEX_BYTES = 32 << 20, /* rebuilt in about a second */
    RETRAIN_ONE_IN = 5,           /* of an index's rows, lost, leave its model a poor fit */
    SHORT_RUN_ROWS = 64,
    LONG_STRETCH_ROWS = 16384,
    FREE_RUNS = 16,
};

typedef struct follower {
    ldx_view *view;
    const ldx_table_index *index;
    const ldx_kind *kind;
    ldx_purge purge;
    ldx_rowset open;            /* the rows that the index does not cover */
    ldx_buffer moved;           /* of ldx_moved_rows */
    ldx_buffer lost;            /* of uint64_t: how many rows each of those had lost */
    uint64_t bytes, rows;       /* of the whole index */
    ldx_buffer records;         /* the new ones, which own only their coverage */
    uint64_t found, by_lineage; /* in those */
} follower;

bool ldx_purge_retrains(ldx_purge purge, const ldx_kind *kind, uint64_t bytes, uint64_t rows,
                        uint64_t purged) {
    return purged > 0 && kind->train &&
           (purge == LDX_PURGE_ALL || bytes <= SMALL_INDEX_BYTES ||
            purged * RETRAIN_ONE_IN >= rows);
}

bool ldx_segment_has_moved(const ldx_placed_segment *segment) {
    return json_object_get(segment->record->coverage, LDX_SIDECAR_ORDER) != NULL;
}

static size_t count_runs(const ldx_id_map *ids) {
    return LDX_BUFFER_COUNT(&ids->by_position, ldx_id_run);
}

bool ldx_ids_are_scattered(const ldx_id_map *ids) {
    return count_runs(ids) > FREE_RUNS + ids->rows / SHORT_RUN_ROWS;
}

/* Whether an index that cannot find so many of its rows will be built anew all the same. */
static bool is_rebuilt(const follower *self, uint64_t unfound) {
    return ldx_purge_retrains(self->purge, self->kind, self->bytes, self->rows, unfound);
}

static ldx_status list_segments(ldx_context *ctx, follower *self, uint64_t *lost) {
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, self->view, self->index->column, &segments, &count));
    LDX_TRY(ldx_rowset_init(ctx, &self->open, self->view->snapshot->rows));
    for (ldx_placed_segment *segment = segments; count > 0; segment++, count--) {
        if (!ldx_segment_belongs(segment, &self->index->key))
            continue;
        ldx_removed_rows removed;
        LDX_TRY(ldx_id_map_mark(ctx, &segment->existing, &self->open));
        LDX_TRY(ldx_segment_removed_rows(ctx, self->view, segment, &removed));
        self->bytes += ldx_file_set_bytes(&segment->record->files);
        self->rows += segment->record->rows;
        if (removed.lost == 0 || !segment->fits_column || ldx_segment_is_stale(segment))
            continue;
        *lost += removed.lost;
        ldx_moved_rows moved = {.segment = segment};
        LDX_TRY(ldx_buffer_append(ctx, &self->lost, &removed.lost, sizeof removed.lost));
        LDX_TRY(ldx_buffer_append(ctx, &self->moved, &moved, sizeof moved));
    }
    ldx_rowset_invert(&self->open);
    return LDX_OK;
}

/* Each stretch of rows between a segment's own would become a segment, or a piece of one. */
static bool is_interleaved(const ldx_snapshot *snapshot, const ldx_id_map *found) {
    size_t count, stretches = 0, parts = 0, last_part = SIZE_MAX;
    const ldx_id_run *runs = ldx_id_map_runs(found, &count);
    for (size_t at = 0; at < count; at++) {
        if (at > 0 && runs[at].position == runs[at - 1].position + runs[at - 1].count)
            continue;
        size_t part = ldx_snapshot_part_at(snapshot, runs[at].position);
        stretches++;
        parts += part != last_part;
        last_part = part;
    }
    return stretches > FREE_RUNS + 4 * parts + found->rows / LONG_STRETCH_ROWS;
}

static ldx_status add_record(ldx_context *ctx, follower *self, ldx_moved_rows *moved,
                             bool is_whole) {
    const ldx_placed_segment *segment = moved->segment;
    uint64_t found = moved->found.rows;
    size_t count;
    const ldx_id_run *kept = ldx_id_map_runs(&segment->existing, &count);
    for (size_t at = 0; at < count; at++)
        LDX_TRY(ldx_id_map_add(ctx, &moved->found, kept[at]));
    LDX_TRY(ldx_id_map_finish(ctx, &moved->found));
    ldx_segment_record record = *segment->record;
    record.built_from = self->view->snapshot->sequence;
    if (is_whole) /* else the count tells that rows are lost */
        record.rows = moved->found.rows;
    LDX_TRY(ldx_buffer_reserve(ctx, &self->records, sizeof record));
    LDX_TRY(ldx_sidecar_cover_moved(ctx, segment->catalog, segment->column,
                                    segment->record->coverage, &moved->found, &record.coverage));
    self->found += found;
    self->by_lineage += moved->by_lineage;
    return ldx_buffer_append(ctx, &self->records, &record, sizeof record);
}

static ldx_status choose_records(ldx_context *ctx, follower *self) {
    uint64_t unfound = 0;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->moved, ldx_moved_rows); at++) {
        ldx_moved_rows *moved = LDX_BUFFER_ITEMS(&self->moved, ldx_moved_rows) + at;
        uint64_t lost = LDX_BUFFER_ITEMS(&self->lost, uint64_t)[at];
        uint64_t missing = lost - LDX_MIN(lost, moved->found.rows);
        /* Merging scattered keys would cost as much as sorting them anew. */
        bool is_of_use =
            moved->found.rows > 0 && (missing == 0 || self->kind->merge) &&
            (ldx_kind_is_vector(self->kind) || !ldx_ids_are_scattered(&moved->found)) &&
            !is_interleaved(self->view->snapshot, &moved->found);
        unfound += is_of_use ? missing : lost;
        if (is_of_use)
            LDX_TRY(add_record(ctx, self, moved, missing == 0));
    }
    if (is_rebuilt(self, unfound))
        self->found = 0;
    return LDX_OK;
}

/* Whether the draft's version has a segment of the index that the planned one lacks or has changed.
 */
static bool has_new_segment(const follower *self, const ldx_catalog *now) {
    const ldx_catalog *planned = ldx_view_sidecar(self->view);
    const ldx_segment_record *own = LDX_BUFFER_ITEMS(&self->records, ldx_segment_record);
    for (const ldx_segment_record *each = now->segments; each < now->segments + now->segment_count;
         each++) {
        if (strcmp(each->type, own->type) != 0 ||
            ldx_snapshot_column_of(self->view->snapshot, each->column_id, each->column_name) !=
                self->index->column)
            continue;
        const ldx_segment_record *known = ldx_catalog_find(planned, each->id);
        if (!known || known->built_from != each->built_from)
            return true;
    }
    return false;
}

/* Files never change, so the records hold in any version. But another writer may have given the
 * rows to a new segment, and then they are left to that. */
static ldx_status draft_moves(ldx_context *ctx, void *payload, ldx_draft *draft) {
    const follower *self = payload;
    if (has_new_segment(self, draft->catalog))
        return LDX_OK;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->records, ldx_segment_record); at++) {
        const ldx_segment_record *record =
            LDX_BUFFER_ITEMS(&self->records, ldx_segment_record) + at;
        const ldx_segment_record *old = ldx_catalog_find(draft->catalog, record->id);
        if (!old)
            continue;
        LDX_TRY(ldx_draft_list(ctx, &draft->removed, old));
        LDX_TRY(ldx_draft_list(ctx, &draft->added, record));
    }
    return LDX_OK;
}

static ldx_status find_moves(ldx_context *ctx, follower *self) {
    uint64_t lost = 0;
    LDX_TRY(list_segments(ctx, self, &lost));
    uint64_t open = ldx_rowset_count(&self->open);
    uint64_t bytes = open * LDX_MATCHING_ROW_BYTES + self->rows * (sizeof(uint64_t) + 1);
    if (lost == 0 || open == 0 || open >= UINT32_MAX || bytes > ldx_working_budget(ctx) / 2 ||
        is_rebuilt(self, lost - LDX_MIN(lost, open)))
        return LDX_OK;
    ldx_reservation reservation = {0};
    LDX_TRY(ldx_reservation_take(ctx, self->view->session, (ldx_memory_need){.data = bytes},
                                 &reservation));
    ldx_progress_stage(ctx, "find moved rows", 0);
    ldx_status status = ldx_match_rows(ctx, self->view, self->index->column, &self->open,
                                       LDX_BUFFER_ITEMS(&self->moved, ldx_moved_rows),
                                       LDX_BUFFER_COUNT(&self->moved, ldx_moved_rows));
    ldx_reservation_release(&reservation);
    return status == LDX_OK ? choose_records(ctx, self) : status;
}

static void release_follower(follower *self) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->moved, ldx_moved_rows); at++)
        ldx_id_map_release(&LDX_BUFFER_ITEMS(&self->moved, ldx_moved_rows)[at].found);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->records, ldx_segment_record); at++)
        json_decref(LDX_BUFFER_ITEMS(&self->records, ldx_segment_record)[at].coverage);
    ldx_rowset_release(&self->open);
    ldx_buffer_release(&self->moved);
    ldx_buffer_release(&self->lost);
    ldx_buffer_release(&self->records);
}

/* Takes over `self`. */
static ldx_status follow_index(ldx_context *ctx, ldx_table *table, follower *self, json_t *report,
                               ldx_outcome *outcome) {
    ldx_publisher publisher = {.table = table, .view = self->view};
    size_t added = outcome->added;
    ldx_status status = find_moves(ctx, self);
    if (ldx_status_is_verdict(status)) /* the build that follows will meet it too, and say so */
        status = LDX_OK;
    else if (status == LDX_OK && self->found > 0)
        status =
            ldx_publish(ctx, &publisher, ldx_view_sidecar(self->view), draft_moves, self, outcome);
    if (status == LDX_OK && outcome->added > added)
        status = ldx_explain_step(ctx, report,
                                  "the %s index on column '%s' follows %" PRIu64
                                  " rows to new files, %" PRIu64 " of them by their lineage",
                                  self->kind->name, self->index->column_name, self->found,
                                  self->by_lineage);
    ldx_publisher_release(ctx, &publisher);
    release_follower(self);
    return status;
}

ldx_status ldx_follow_moves(ldx_context *ctx, ldx_table *table, ldx_view *view, ldx_purge purge,
                            json_t *report, ldx_outcome *outcome) {
    ldx_buffer indexes = {0};
    ldx_status status = LDX_OK;
    for (size_t column = 0;
         status == LDX_OK && view->snapshot->has_versions && column < view->snapshot->path_count;
         column++)
        status = ldx_view_indexes(ctx, view, column, &indexes);
    for (size_t at = 0; status == LDX_OK && at < LDX_BUFFER_COUNT(&indexes, ldx_table_index);
         at++) {
        const ldx_table_index *index = LDX_BUFFER_ITEMS(&indexes, ldx_table_index) + at;
        follower self = {.view = view,
                         .index = index,
                         .kind = ldx_registry_find(&view->session->kinds, index->key.type),
                         .purge = purge};
        if (self.kind && index->key.catalog == ldx_view_sidecar(view))
            status = follow_index(ctx, table, &self, report, outcome);
    }
    ldx_buffer_release(&indexes);
    return status;
}
