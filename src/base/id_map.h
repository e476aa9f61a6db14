/* A one-to-one map between ids and row positions, kept as runs.
 *
 * A position numbers the physical rows of one table version from 0 without gaps, and is never
 * stored. An id is what outlives the version: a table's row id, or the id by which an index file
 * knows a row. A segment's map is thus both its coverage and the key to its ids. */
#ifndef LDX_BASE_ID_MAP_H
#define LDX_BASE_ID_MAP_H

#include "base/buffer.h"
#include "base/rowset.h"

/* No position, or no id. */
#define LDX_NO_ROW UINT64_MAX

typedef struct ldx_id_run {
    uint64_t id;
    uint64_t position;
    uint64_t count;
} ldx_id_run;

/* Starts zeroed. Add runs in any order, finish, then read from any thread. */
typedef struct ldx_id_map {
    ldx_buffer by_position; /* of ldx_id_run */
    ldx_buffer by_id;       /* the same runs, and the aliases */
    ldx_buffer aliases;
    uint64_t rows;
} ldx_id_map;

LDX_MUST_USE ldx_status ldx_id_map_add(ldx_context *ctx, ldx_id_map *map, ldx_id_run run);
/* Further ids for rows of the map, by which a file written before the rows moved may know them.
 * They lead to positions, and nothing leads to them. */
LDX_MUST_USE ldx_status ldx_id_map_add_alias(ldx_context *ctx, ldx_id_map *map, ldx_id_run run);
/* May be called again after more runs. LDX_BAD_DATA if an id or a position appears twice. */
LDX_MUST_USE ldx_status ldx_id_map_finish(ldx_context *ctx, ldx_id_map *map);
/* Fills the zeroed `part` with the ids and aliases of these rows, or of all if `rows` is NULL. */
LDX_MUST_USE ldx_status ldx_id_map_select(ldx_context *ctx, const ldx_id_map *map,
                                          const ldx_rowset *rows, ldx_id_map *part);
void ldx_id_map_release(ldx_id_map *map);

/* The runs in order of position. */
static inline const ldx_id_run *ldx_id_map_runs(const ldx_id_map *map, size_t *count) {
    *count = LDX_BUFFER_COUNT(&map->by_position, ldx_id_run);
    return LDX_BUFFER_ITEMS(&map->by_position, const ldx_id_run);
}

uint64_t ldx_id_map_position(const ldx_id_map *map, uint64_t id);
uint64_t ldx_id_map_id(const ldx_id_map *map, uint64_t position);
/* The same, and faster for positions in order. `run` starts zeroed and is kept between calls. */
uint64_t ldx_id_map_next_id(const ldx_id_map *map, uint64_t position, ldx_id_run *run);
/* The same for ids. */
ldx_id_run ldx_id_map_run_of_id(const ldx_id_map *map, uint64_t id);
static inline uint64_t ldx_id_map_next_position(const ldx_id_map *map, uint64_t id,
                                                ldx_id_run *run) {
    if (id - run->id >= run->count)
        *run = ldx_id_map_run_of_id(map, id);
    return id - run->id < run->count ? run->position + (id - run->id) : LDX_NO_ROW;
}
/* Takes from the front of `ids` the next run that the map has, and gives its positions:
 *     for (ldx_range found; ldx_id_map_take(map, &ids, &found);) */
bool ldx_id_map_take(const ldx_id_map *map, ldx_range *ids, ldx_range *positions);
/* Whether its ids rise with their positions. */
bool ldx_id_map_ascends(const ldx_id_map *map);
/* One more than the highest id or alias. */
uint64_t ldx_id_map_limit(const ldx_id_map *map);
/* How many of the map's positions are in `rows`. */
uint64_t ldx_id_map_count_in(const ldx_id_map *map, const ldx_rowset *rows);
/* Adds the map's positions to `rows`. */
LDX_MUST_USE ldx_status ldx_id_map_mark(ldx_context *ctx, const ldx_id_map *map, ldx_rowset *rows);

#endif
