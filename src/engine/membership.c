/* Segments against indexes and rows. */
#include "engine/membership.h"

#include <string.h>

bool ldx_index_keys_match(const ldx_index_key *a, const ldx_index_key *b) {
    return a->catalog == b->catalog && strcmp(a->type, b->type) == 0 &&
           (!a->name || !b->name || strcmp(a->name, b->name) == 0);
}

bool ldx_segment_belongs(const ldx_placed_segment *segment, const ldx_index_key *key) {
    ldx_index_key own = ldx_index_key_of(segment);
    return ldx_index_keys_match(&own, key);
}

ldx_catalog *ldx_view_catalog_named(const ldx_view *view, const char *name) {
    for (size_t at = 0; at < view->catalog_count; at++)
        if (strcmp(view->catalogs[at]->name, name) == 0)
            return view->catalogs[at];
    return NULL;
}

bool ldx_segment_is_first_of_index(const ldx_placed_segment *segments, size_t at) {
    ldx_index_key key = ldx_index_key_of(&segments[at]);
    for (size_t earlier = 0; earlier < at; earlier++)
        if (ldx_segment_belongs(&segments[earlier], &key))
            return false;
    return true;
}

static const ldx_kind *find_built_in(const char *type) {
    const ldx_registry without_plugins = {0};
    return ldx_registry_find(&without_plugins, type);
}

bool ldx_types_compete(const ldx_view *view, size_t column, const char *a, const char *b) {
    const ldx_kind *first = find_built_in(a), *second = find_built_in(b);
    return strcmp(a, b) == 0 || ldx_type_is_vector(&view->snapshot->columns[column].type) ||
           (first && second && !first->text && !second->text);
}

bool ldx_segment_competes(const ldx_view *view, const ldx_placed_segment *segment,
                          const char *type) {
    return ldx_view_may_write(view, segment->catalog) &&
           ldx_types_compete(view, segment->column, segment->record->type, type);
}

ldx_status ldx_segment_ranges(ldx_context *ctx, const ldx_placed_segment *segment,
                              ldx_buffer *ranges) {
    const ldx_snapshot *snapshot = segment->catalog->snapshot;
    size_t count, known = LDX_BUFFER_COUNT(ranges, ldx_range);
    const ldx_id_run *runs = ldx_id_map_runs(&segment->existing, &count);
    for (size_t at = 0; at < count; at++) {
        uint64_t first = runs[at].position, end = first + runs[at].count;
        if (!segment->catalog->splits_parts) { /* takes in deleted rows that have no id */
            first = snapshot->parts[ldx_snapshot_part_at(snapshot, first)].rows.first;
            end = ldx_range_end(snapshot->parts[ldx_snapshot_part_at(snapshot, end - 1)].rows);
        }
        size_t listed = LDX_BUFFER_COUNT(ranges, ldx_range);
        ldx_range *last = listed > known ? LDX_BUFFER_ITEMS(ranges, ldx_range) + listed - 1 : NULL;
        if (last && first <= ldx_range_end(*last))
            last->count = end - last->first;
        else
            LDX_TRY(ldx_buffer_append(ctx, ranges,
                                      &(ldx_range){.first = first, .count = end - first},
                                      sizeof(ldx_range)));
    }
    return LDX_OK;
}

ldx_status ldx_segment_try_open(ldx_context *ctx, ldx_view *view, ldx_placed_segment *segment,
                                ldx_index **index) {
    ldx_status status = ldx_view_open_index(ctx, view, segment, index);
    if (status != LDX_OK)
        *index = NULL;
    return ldx_status_is_verdict(status) ? LDX_OK : status;
}

ldx_status ldx_segment_metric(ldx_context *ctx, ldx_view *view, ldx_placed_segment *segment,
                              const char **metric) {
    *metric = segment->record->metric;
    if (*metric || !segment->kind || !ldx_kind_is_vector(segment->kind))
        return LDX_OK;
    ldx_index *index;
    LDX_TRY(ldx_segment_try_open(ctx, view, segment, &index));
    *metric = index ? ldx_metric_name(index->metric) : NULL;
    return LDX_OK;
}

ldx_status ldx_segment_removed_rows(ldx_context *ctx, ldx_view *view, ldx_placed_segment *segment,
                                    ldx_removed_rows *removed) {
    const ldx_rowset *live;
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    uint64_t shown = ldx_id_map_count_in(&segment->existing, live);
    uint64_t held = ldx_notes_live_rows(segment->record->notes);
    if (held == 0) {
        /* A Lance record counts only the fragments that are left, so the files know better. */
        ldx_index *index;
        LDX_TRY(ldx_segment_try_open(ctx, view, segment, &index));
        held = LDX_MAX(segment->record->rows, index ? index->entries : 0);
    }
    uint64_t gone = held - LDX_MIN(held, shown);
    uint64_t missing = LDX_MAX(held, segment->record->rows);
    ldx_buffer ranges = {0};
    ldx_status status = ldx_segment_ranges(ctx, segment, &ranges);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&ranges, ldx_range); at++)
        missing -= LDX_MIN(missing, LDX_BUFFER_ITEMS(&ranges, ldx_range)[at].count);
    ldx_buffer_release(&ranges);
    removed->lost = LDX_MIN(gone, missing);
    removed->masked = gone - removed->lost;
    return status;
}
