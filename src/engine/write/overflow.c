/* Sorts the runs that a catalog allows into long and short ones. */
#include "engine/write/overflow.h"

#include "base/memory.h"
#include "engine/write/location.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* From about here on, a segment's rows outweigh its model. */
    LONG_RUN_ROWS = 1 << 16,
    /* A run is long also if so few of its length make up the table. */
    FEW_RUNS = 16,
};

typedef struct run {
    ldx_range rows;
    uint64_t live_rows;
    const char *const *partition;
    size_t key_count;
} run;

static int compare_partitions(const run *a, const run *b) {
    for (size_t key = 0; a->partition && b->partition && key < a->key_count; key++) {
        const char *left = a->partition[key], *right = b->partition[key];
        int order = left && right ? strcmp(left, right) : (left != NULL) - (right != NULL);
        if (order != 0)
            return order;
    }
    return 0;
}

/* Within a partition the longest comes first, and of equals the oldest. */
static int by_partition_and_length(const void *left, const void *right) {
    const run *a = left, *b = right;
    int order = compare_partitions(a, b);
    if (order == 0)
        order = (a->live_rows < b->live_rows) - (a->live_rows > b->live_rows);
    return order != 0 ? order : (a->rows.first > b->rows.first) - (a->rows.first < b->rows.first);
}

/* Each partition's longest run counts as long, so the manifest has what a table that was written at
 * once would have. */
static ldx_status add_short_runs(ldx_context *ctx, const ldx_recipe *recipe, ldx_rowset *rows) {
    const ldx_snapshot *snapshot = recipe->view->snapshot;
    const ldx_rowset *live;
    LDX_TRY(ldx_view_live_rows(ctx, recipe->view, &live));
    ldx_buffer pieces = {0};
    run *runs = NULL;
    ldx_status status = recipe->catalog->ops->cut(ctx, recipe->catalog, recipe->column,
                                                  (ldx_range){.count = snapshot->rows}, 0, &pieces);
    if (status != LDX_OK)
        goto done;
    size_t count = LDX_BUFFER_COUNT(&pieces, ldx_range);
    runs = ldx_alloc(ctx, count, sizeof *runs);
    if (!runs) {
        status = LDX_NO_MEMORY;
        goto done;
    }
    for (size_t at = 0; at < count; at++) {
        ldx_range piece = LDX_BUFFER_ITEMS(&pieces, ldx_range)[at];
        runs[at] = (run){.rows = piece,
                         .live_rows = ldx_rowset_count_in(live, piece),
                         .partition =
                             snapshot->parts[ldx_snapshot_part_at(snapshot, piece.first)].partition,
                         .key_count = snapshot->partition_key_count};
    }
    qsort(runs, count, sizeof *runs, by_partition_and_length);
    uint64_t long_rows = LDX_MIN(LONG_RUN_ROWS, snapshot->rows / FEW_RUNS);
    if (recipe->shard_rows > 0)
        long_rows = LDX_MIN(long_rows, recipe->shard_rows);
    for (size_t at = 1; status == LDX_OK && at < count; at++)
        if (runs[at].rows.count < long_rows && compare_partitions(&runs[at - 1], &runs[at]) == 0)
            status = ldx_rowset_add_range(ctx, rows, runs[at].rows);
done:
    ldx_free(runs);
    ldx_buffer_release(&pieces);
    return status;
}

ldx_status ldx_overflow_rows(ldx_context *ctx, const ldx_recipe *recipe,
                             const ldx_table_index *index, ldx_rowset *rows) {
    ldx_catalog *catalog = recipe->catalog;
    LDX_TRY(ldx_rowset_init(ctx, rows, recipe->view->snapshot->rows));
    if (!catalog->ops->scans_uncovered || (index->definition && index->definition->insists) ||
        !catalog->ops->scans_uncovered(ctx, catalog, recipe->column, recipe->spec.kind->name,
                                       ldx_recipe_metric(recipe)))
        return LDX_OK;
    bool is_ours;
    LDX_TRY(ldx_index_is_all_ours(ctx, recipe->view, index, &is_ours));
    return is_ours ? add_short_runs(ctx, recipe, rows) : LDX_OK;
}

ldx_status ldx_overflow_is_possible(ldx_context *ctx, const ldx_recipe *recipe,
                                    const ldx_rowset *rows, bool *possible) {
    ldx_placed_segment *segments;
    size_t count;
    const ldx_rowset *live;
    LDX_TRY(ldx_view_segments(ctx, recipe->view, recipe->column, &segments, &count));
    LDX_TRY(ldx_view_live_rows(ctx, recipe->view, &live));
    ldx_index_key key = ldx_recipe_key(recipe);
    *possible = false;
    for (const ldx_placed_segment *segment = segments; count > 0; segment++, count--)
        *possible |= ldx_segment_belongs(segment, &key) && !segment->record->is_overflow &&
                     !ldx_segment_is_dead(segment, live) && !ldx_segment_lies_in(segment, rows);
    return LDX_OK;
}

static ldx_status list_if_superseded(ldx_context *ctx, const ldx_placed_segment *overflow,
                                     const ldx_placed_segment *segments, size_t count,
                                     ldx_id_set *ids) {
    ldx_index_key key = ldx_index_key_of(overflow);
    ldx_rowset rows = {0};
    ldx_status status = ldx_rowset_init(ctx, &rows, overflow->catalog->snapshot->rows);
    if (status == LDX_OK)
        status = ldx_id_map_mark(ctx, &overflow->existing, &rows);
    for (size_t at = 0; status == LDX_OK && at < count; at++)
        if (!segments[at].record->is_overflow && ldx_segment_belongs(&segments[at], &key) &&
            ldx_segment_touches(&segments[at], &rows))
            status = ldx_id_set_add(ctx, ids, overflow->record->id);
    ldx_rowset_release(&rows);
    return status;
}

ldx_status ldx_overflow_list_superseded(ldx_context *ctx, ldx_view *view, ldx_id_set *ids) {
    for (size_t column = 0; column < view->snapshot->path_count; column++) {
        ldx_placed_segment *segments;
        size_t count;
        LDX_TRY(ldx_view_segments(ctx, view, column, &segments, &count));
        for (size_t at = 0; at < count; at++)
            if (segments[at].record->is_overflow)
                LDX_TRY(list_if_superseded(ctx, &segments[at], segments, count, ids));
    }
    return LDX_OK;
}
