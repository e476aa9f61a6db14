/* Reads descriptors against one version of a table, and proves that they still hold in it. */
#include "engine/write/candidates.h"

#include "base/memory.h"
#include "base/pool.h"
#include "engine/write/file_checks.h"

#include <string.h>

void ldx_candidates_release(ldx_candidates *list) {
    for (size_t at = 0; at < list->count; at++) {
        ldx_placed_segment_release(&list->items[at].placed);
        ldx_segment_record_release(&list->items[at].record);
    }
    ldx_free(list->items);
    ldx_rowset_release(&list->rows);
    *list = (ldx_candidates){0};
}

static ldx_status check_same(ldx_context *ctx, const char *what, const char *first,
                             const char *other) {
    first = first ? first : "none";
    other = other ? other : "none";
    if (strcmp(first, other) == 0)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "the segments have mixed %s, %s and %s; pass the segments of one index at a "
                    "time",
                    what, first, other);
}

static ldx_status check_alike(ldx_context *ctx, const ldx_segment_record *first,
                              const ldx_segment_record *other) {
    if (first->column_id < 0 || first->column_id != other->column_id)
        LDX_TRY(check_same(ctx, "columns", first->column_name, other->column_name));
    if (first->column_id != other->column_id)
        return ldx_fail(ctx, LDX_CONFLICT, "column '%s' was replaced between two of the segments",
                        first->column_name);
    LDX_TRY(check_same(ctx, "types", first->type, other->type));
    if (first->metric && other->metric)
        LDX_TRY(check_same(ctx, "metrics", first->metric, other->metric));
    return first->name && other->name ? check_same(ctx, "names", first->name, other->name) : LDX_OK;
}

static ldx_status read_one(ldx_context *ctx, ldx_candidates *list, size_t at, ldx_id_set *seen) {
    ldx_candidate *candidate = &list->items[at];
    ldx_segment_record *record = &candidate->record;
    ldx_catalog *catalog;
    ldx_status status =
        ldx_origin_catalog(ctx, &candidate->descriptor->heading.origin, list->view, &catalog);
    if (status == LDX_OK)
        status = ldx_descriptor_record(ctx, candidate->descriptor, catalog, record);
    LDX_TRY(ldx_failed_in(ctx, status, "segment %zu", at));
    if (at == 0)
        list->catalog = catalog;
    LDX_TRY(check_alike(ctx, &list->items[0].record, record));
    LDX_TRY(check_same(ctx, "locations", list->catalog->name, catalog->name));
    if (ldx_id_set_has(seen, record->id))
        return ldx_fail(ctx, LDX_INVALID, "segment %zu is a duplicate: %s is in the list twice", at,
                        record->id);
    return ldx_id_set_add(ctx, seen, record->id);
}

ldx_status ldx_candidates_read(ldx_context *ctx, ldx_view *view, const ldx_descriptors *descriptors,
                               ldx_candidates *list) {
    list->view = view;
    list->items = ldx_alloc_zeroed(ctx, ldx_descriptors_count(descriptors), sizeof(ldx_candidate));
    if (!list->items)
        return LDX_NO_MEMORY;
    list->count = ldx_descriptors_count(descriptors);
    ldx_id_set seen = {0};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < list->count; at++) {
        list->items[at].descriptor = ldx_descriptors_at(descriptors, at);
        status = read_one(ctx, list, at, &seen);
    }
    ldx_id_set_release(&seen);
    return status;
}

static ldx_status check_latest(ldx_context *ctx, const ldx_candidates *list,
                               const ldx_origin *origin) {
    int64_t version = list->view->snapshot->sequence;
    bool data_moved = origin->version != version;
    if (!data_moved && origin->catalog_version == list->catalog->version)
        return LDX_OK;
    return ldx_fail(ctx, LDX_CONFLICT,
                    "the %s has moved from version %" PRId64 " to %" PRId64
                    " since it was read, and --if-latest was given; build again, or leave that "
                    "flag out",
                    data_moved ? "table" : "sidecar",
                    data_moved ? origin->version : origin->catalog_version,
                    data_moved ? version : list->catalog->version);
}

/* A version that has expired can tell nothing, which leaves the proof to the catalog. */
static ldx_status check_ancestor(ldx_context *ctx, const ldx_view *view, const ldx_origin *origin) {
    if (origin->version >= view->snapshot->sequence)
        return ldx_origin_check_snapshot(ctx, origin, view->snapshot);
    ldx_view *planned = NULL;
    ldx_status status = ldx_origin_open_view(ctx, view->session, origin, &planned);
    ldx_view_release(planned);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

ldx_status ldx_candidates_check_origins(ldx_context *ctx, const ldx_candidates *list,
                                        bool if_latest) {
    ldx_origin checked = {.version = -1};
    for (size_t at = 0; at < list->count; at++) {
        ldx_origin origin = list->items[at].descriptor->heading.origin;
        if (list->items[at].is_skipped)
            continue;
        if (if_latest || origin.if_latest)
            LDX_TRY(check_latest(ctx, list, &origin));
        if (origin.has_identity &&
            (origin.version != checked.version || origin.identity != checked.identity))
            LDX_TRY(check_ancestor(ctx, list->view, &origin));
        checked = origin;
    }
    return LDX_OK;
}

static ldx_status refuse_overlap(ldx_context *ctx, const ldx_candidates *list, size_t later) {
    ldx_rowset rows = {0};
    ldx_status status = ldx_rowset_init(ctx, &rows, list->rows.size);
    if (status == LDX_OK)
        status = ldx_id_map_mark(ctx, &list->items[later].placed.existing, &rows);
    size_t earlier = 0;
    while (status == LDX_OK && !ldx_segment_touches(&list->items[earlier].placed, &rows))
        earlier++;
    ldx_rowset_release(&rows);
    LDX_TRY(status);
    return ldx_fail(ctx, LDX_INVALID,
                    "segments %zu and %zu overlap; pass one segment for each task, and a merged "
                    "segment without its inputs",
                    earlier, later);
}

static ldx_status prove_rows(ldx_context *ctx, ldx_candidates *list, size_t at) {
    const ldx_segment_record *record = &list->items[at].record;
    ldx_placed_segment *placed = &list->items[at].placed;
    LDX_TRY(ldx_view_place(ctx, list->view, list->catalog, record, placed));
    if (!placed->fits_column)
        return ldx_fail(ctx, LDX_CONFLICT,
                        "column '%s' has been dropped or given another type since the plan",
                        record->column_name);
    bool is_stale = ldx_segment_is_stale(placed);
    if (is_stale || placed->ids.rows < LDX_MAX(record->rows, 1))
        return ldx_fail(
            ctx, LDX_CONFLICT,
            "segment %zu: %" PRIu64 " of its rows have been rewritten since the plan "
            "(%s); plan and build again",
            at, LDX_MAX(record->rows, placed->existing.rows) - placed->ids.rows,
            is_stale ? "their values were updated, or the version to compare them with is gone"
                     : "they were moved or removed");
    if (ldx_segment_touches(placed, &list->rows))
        return refuse_overlap(ctx, list, at);
    return ldx_id_map_mark(ctx, &placed->existing, &list->rows);
}

static ldx_status prove_files(ldx_context *ctx, void *payload, size_t at, size_t worker) {
    (void)worker;
    const ldx_candidate *candidate = &((const ldx_candidates *)payload)->items[at];
    if (candidate->is_skipped)
        return LDX_OK;
    return ldx_failed_in(ctx, ldx_files_check_sizes(ctx, &candidate->record.files),
                         "segment %zu must be built again", at);
}

ldx_status ldx_candidates_prove(ldx_context *ctx, ldx_candidates *list) {
    LDX_TRY(ldx_rowset_init(ctx, &list->rows, list->view->snapshot->rows));
    for (size_t at = 0; at < list->count; at++)
        if (!list->items[at].is_skipped)
            LDX_TRY(prove_rows(ctx, list, at));
    return ldx_store_loop(list->view->own_store, ldx_parallel_for)(ctx, list->count, prove_files,
                                                                   list);
}

bool ldx_id_maps_differ_by_shift(const ldx_id_map *from, const ldx_id_map *to, uint64_t *shift) {
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(from, &count);
    *shift = count > 0 ? ldx_id_map_id(to, runs[0].position) - runs[0].id : 0;
    for (const ldx_id_run *run = runs; count > 0; run++, count--) {
        uint64_t last = run->count - 1;
        if (ldx_id_map_id(to, run->position) != run->id + *shift ||
            ldx_id_map_id(to, run->position + last) != run->id + last + *shift)
            return false;
    }
    return true;
}
