/* Goes from row ids to positions for a test, and from positions to ids for a computed value. */
#include "engine/read/row_id_column.h"

const ldx_type *ldx_test_column_type(const ldx_snapshot *snapshot, size_t column) {
    static const ldx_type row_id = {.id = LDX_TYPE_UINT64};
    return column == LDX_ROW_ID_COLUMN ? &row_id : &snapshot->columns[column].type;
}

static uint64_t id_in(ldx_bytes value) {
    uint64_t id;
    memcpy(&id, value.data, sizeof id);
    return id;
}

static ldx_status mark_range(ldx_context *ctx, const ldx_id_map *map, ldx_bound lower,
                             ldx_bound upper, ldx_rowset *rows) {
    uint64_t limit = ldx_id_map_limit(map);
    uint64_t first = lower.present ? LDX_MIN(id_in(lower.value), limit) + !lower.inclusive : 0;
    uint64_t end = upper.present ? LDX_MIN(id_in(upper.value), limit) + upper.inclusive : limit;
    ldx_range ids = {.first = first, .count = end > first ? end - first : 0};
    for (ldx_range found; ldx_id_map_take(map, &ids, &found);)
        LDX_TRY(ldx_rowset_add_range(ctx, rows, found));
    return LDX_OK;
}

ldx_status ldx_row_ids_mark(ldx_context *ctx, const ldx_snapshot *snapshot,
                            const ldx_predicate *predicate, ldx_rowset *rows) {
    if (predicate->test == LDX_TEST_RANGE)
        return mark_range(ctx, &snapshot->row_ids, predicate->lower, predicate->upper, rows);
    ldx_id_run run = {0};
    for (size_t at = 0; at < predicate->value_count; at++)
        LDX_TRY(ldx_rowset_add(
            ctx, rows,
            ldx_id_map_next_position(&snapshot->row_ids, id_in(predicate->values[at]), &run)));
    return LDX_OK;
}

/* The rows are `positions`, or if that is NULL those of `rows`. */
static ldx_status append_ids(ldx_context *ctx, const ldx_snapshot *snapshot,
                             const uint64_t *positions, ldx_range rows, ldx_array *into) {
    uint64_t *ids = ldx_buffer_extend(ctx, &into->values, rows.count * sizeof *ids);
    if (!ids)
        return LDX_NO_MEMORY;
    ldx_id_run run = {0};
    for (size_t at = 0; at < rows.count; at++)
        ids[at] = ldx_id_map_next_id(&snapshot->row_ids,
                                     positions ? positions[at] : rows.first + at, &run);
    into->length += rows.count;
    return LDX_OK;
}

ldx_status ldx_row_ids_read(ldx_context *ctx, const ldx_snapshot *snapshot, ldx_range rows,
                            ldx_array *into) {
    return append_ids(ctx, snapshot, NULL, rows, into);
}

ldx_status ldx_row_ids_fetch(ldx_context *ctx, const ldx_snapshot *snapshot,
                             const uint64_t *positions, size_t count, ldx_array *into) {
    return append_ids(ctx, snapshot, positions, (ldx_range){.count = count}, into);
}
