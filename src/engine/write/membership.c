/* Segments against indexes and rows. */
#include "engine/write/membership.h"

#include <string.h>

bool ldx_segment_belongs(const ldx_placed_segment *segment, const ldx_index_key *key) {
    const ldx_segment_record *record = segment->record;
    return segment->catalog == key->catalog && strcmp(record->type, key->type) == 0 &&
           (!key->name || !record->name || strcmp(record->name, key->name) == 0);
}

bool ldx_segment_is_first_of_index(const ldx_placed_segment *segments, size_t at) {
    ldx_index_key key = ldx_index_key_of(&segments[at]);
    for (size_t earlier = 0; earlier < at; earlier++)
        if (ldx_segment_belongs(&segments[earlier], &key))
            return false;
    return true;
}

static bool is_built_in(const char *type) {
    const ldx_registry without_plugins = {0};
    return ldx_registry_find(&without_plugins, type) != NULL;
}

bool ldx_segment_competes(const ldx_view *view, const ldx_placed_segment *segment,
                          const char *type) {
    if (!ldx_view_may_write(view, segment->catalog))
        return false;
    return strcmp(segment->record->type, type) == 0 ||
           ldx_type_is_vector(&view->snapshot->columns[segment->column].type) ||
           (is_built_in(segment->record->type) && is_built_in(type));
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
            LDX_TRY(ldx_buffer_append(ctx, ranges, &(ldx_range){first, end - first},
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
