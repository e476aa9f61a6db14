/* The runs are kept twice, sorted each way, and both directions are a binary search. */
#include "base/id_map.h"

#include <stdlib.h>

static bool continues(const ldx_id_run *run, const ldx_id_run *next) {
    return run->id + run->count == next->id && run->position + run->count == next->position;
}

ldx_status ldx_id_map_add(ldx_context *ctx, ldx_id_map *map, ldx_id_run run) {
    if (run.count == 0)
        return LDX_OK;
    if (run.count > LDX_NO_ROW - LDX_MAX(run.id, run.position))
        return ldx_fail(ctx, LDX_BAD_DATA, "row id %" PRIu64 " is out of range", run.id);
    ldx_id_run *runs = LDX_BUFFER_ITEMS(&map->by_position, ldx_id_run);
    size_t count = LDX_BUFFER_COUNT(&map->by_position, ldx_id_run);
    if (count > 0 && continues(&runs[count - 1], &run))
        runs[count - 1].count += run.count;
    else
        LDX_TRY(ldx_buffer_append(ctx, &map->by_position, &run, sizeof run));
    map->rows += run.count;
    return LDX_OK;
}

ldx_status ldx_id_map_add_alias(ldx_context *ctx, ldx_id_map *map, ldx_id_run run) {
    return ldx_buffer_append(ctx, &map->aliases, &run, sizeof run);
}

static int compare_positions(const void *a, const void *b) {
    const ldx_id_run *left = a, *right = b;
    return (left->position > right->position) - (left->position < right->position);
}

static int compare_ids(const void *a, const void *b) {
    const ldx_id_run *left = a, *right = b;
    return (left->id > right->id) - (left->id < right->id);
}

ldx_status ldx_id_map_finish(ldx_context *ctx, ldx_id_map *map) {
    ldx_id_run *runs = LDX_BUFFER_ITEMS(&map->by_position, ldx_id_run);
    size_t count = LDX_BUFFER_COUNT(&map->by_position, ldx_id_run), kept = 1;
    if (count == 0)
        return LDX_OK;
    qsort(runs, count, sizeof *runs, compare_positions);
    for (size_t i = 1; i < count; i++) {
        ldx_id_run *last = &runs[kept - 1];
        if (runs[i].position < last->position + last->count)
            return ldx_fail(ctx, LDX_BAD_DATA, "the row with id %" PRIu64 " has a second id",
                            runs[i].id);
        if (continues(last, &runs[i]))
            last->count += runs[i].count;
        else
            runs[kept++] = runs[i];
    }
    map->by_position.size = kept * sizeof *runs;

    map->by_id.size = 0;
    LDX_TRY(ldx_buffer_append(ctx, &map->by_id, runs, map->by_position.size));
    LDX_TRY(ldx_buffer_append(ctx, &map->by_id, map->aliases.data, map->aliases.size));
    runs = LDX_BUFFER_ITEMS(&map->by_id, ldx_id_run);
    count = LDX_BUFFER_COUNT(&map->by_id, ldx_id_run);
    qsort(runs, count, sizeof *runs, compare_ids);
    for (size_t i = 1; i < count; i++)
        if (runs[i].id < runs[i - 1].id + runs[i - 1].count)
            return ldx_fail(ctx, LDX_BAD_DATA, "two rows have the id %" PRIu64, runs[i].id);
    return LDX_OK;
}

static ldx_status select_runs(ldx_context *ctx, const ldx_buffer *runs, const ldx_rowset *rows,
                              ldx_status (*add)(ldx_context *, ldx_id_map *, ldx_id_run),
                              ldx_id_map *part) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(runs, ldx_id_run); at++) {
        ldx_id_run run = LDX_BUFFER_ITEMS(runs, const ldx_id_run)[at];
        if (!rows)
            LDX_TRY(add(ctx, part, run));
        ldx_range kept = {run.position, 0};
        while (rows && ldx_rowset_next_run(rows, run.position + run.count, &kept)) {
            ldx_id_run piece = {run.id + (kept.first - run.position), kept.first, kept.count};
            LDX_TRY(add(ctx, part, piece));
        }
    }
    return LDX_OK;
}

ldx_status ldx_id_map_select(ldx_context *ctx, const ldx_id_map *map, const ldx_rowset *rows,
                             ldx_id_map *part) {
    LDX_TRY(select_runs(ctx, &map->by_position, rows, ldx_id_map_add, part));
    LDX_TRY(select_runs(ctx, &map->aliases, rows, ldx_id_map_add_alias, part));
    return ldx_id_map_finish(ctx, part);
}

void ldx_id_map_release(ldx_id_map *map) {
    ldx_buffer_release(&map->by_position);
    ldx_buffer_release(&map->by_id);
    ldx_buffer_release(&map->aliases);
    map->rows = 0;
}

/* The last run that starts at or before `from`, or else any. */
static inline ldx_id_run find_run(const ldx_buffer *sorted, bool from_id, uint64_t from) {
    const ldx_id_run *run = LDX_BUFFER_ITEMS(sorted, const ldx_id_run);
    size_t count = LDX_BUFFER_COUNT(sorted, ldx_id_run);
    for (size_t half; (half = count / 2) > 0; count -= half)
        run += (from_id ? run[half].id : run[half].position) <= from ? half : 0;
    return count > 0 ? *run : (ldx_id_run){0};
}

ldx_id_run ldx_id_map_run_of_id(const ldx_id_map *map, uint64_t id) {
    return find_run(&map->by_id, true, id);
}

uint64_t ldx_id_map_position(const ldx_id_map *map, uint64_t id) {
    return ldx_id_map_next_position(map, id, &(ldx_id_run){0});
}

uint64_t ldx_id_map_next_id(const ldx_id_map *map, uint64_t position, ldx_id_run *run) {
    if (position - run->position >= run->count)
        *run = find_run(&map->by_position, false, position);
    uint64_t offset = position - run->position;
    return offset < run->count ? run->id + offset : LDX_NO_ROW;
}

uint64_t ldx_id_map_id(const ldx_id_map *map, uint64_t position) {
    return ldx_id_map_next_id(map, position, &(ldx_id_run){0});
}

bool ldx_id_map_take(const ldx_id_map *map, ldx_range *ids, ldx_range *positions) {
    const ldx_id_run *run = LDX_BUFFER_ITEMS(&map->by_id, const ldx_id_run);
    size_t count = LDX_BUFFER_COUNT(&map->by_id, ldx_id_run);
    if (ids->count == 0 || count == 0 || ids->first >= run[count - 1].id + run[count - 1].count)
        return false;
    for (size_t half; (half = count / 2) > 0; count -= half)
        run += run[half - 1].id + run[half - 1].count <= ids->first ? half : 0;
    uint64_t first = LDX_MAX(ids->first, run->id), skipped = first - ids->first;
    if (skipped >= ids->count)
        return false;
    uint64_t taken = LDX_MIN(ids->count - skipped, run->id + run->count - first);
    *positions = (ldx_range){run->position + (first - run->id), taken};
    *ids = (ldx_range){first + taken, ids->count - skipped - taken};
    return true;
}

bool ldx_id_map_ascends(const ldx_id_map *map) {
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(map, &count);
    for (size_t at = 1; at < count; at++)
        if (runs[at].id < runs[at - 1].id)
            return false;
    return true;
}

uint64_t ldx_id_map_limit(const ldx_id_map *map) {
    size_t count = LDX_BUFFER_COUNT(&map->by_id, ldx_id_run);
    const ldx_id_run *runs = LDX_BUFFER_ITEMS(&map->by_id, const ldx_id_run);
    return count > 0 ? runs[count - 1].id + runs[count - 1].count : 0;
}

uint64_t ldx_id_map_count_in(const ldx_id_map *map, const ldx_rowset *rows) {
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(map, &count);
    uint64_t inside = 0;
    for (size_t i = 0; i < count; i++)
        inside += ldx_rowset_count_in(rows, (ldx_range){runs[i].position, runs[i].count});
    return inside;
}

ldx_status ldx_id_map_mark(ldx_context *ctx, const ldx_id_map *map, ldx_rowset *rows) {
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(map, &count);
    for (size_t i = 0; i < count; i++)
        LDX_TRY(ldx_rowset_add_range(ctx, rows, (ldx_range){runs[i].position, runs[i].count}));
    return LDX_OK;
}
