/* Which committed segments make up one index, which cannot stand beside it, and which are of no
 * more use: the rules that planning, committing and upkeep share. */
#ifndef LDX_ENGINE_WRITE_MEMBERSHIP_H
#define LDX_ENGINE_WRITE_MEMBERSHIP_H

#include "engine/dimension.h"
#include "engine/segments.h"

/* What tells an index from the others on its column. */
typedef struct ldx_index_key {
    ldx_catalog *catalog; /* of all its segments but the overflow ones */
    const char *type;
    const char *name; /* NULL matches any */
} ldx_index_key;

static inline ldx_index_key ldx_index_key_of(const ldx_placed_segment *segment) {
    ldx_catalog *native = segment->catalog->snapshot->catalog;
    return (ldx_index_key){.catalog =
                               segment->record->is_overflow && native ? native : segment->catalog,
                           .type = segment->record->type,
                           .name = segment->record->name};
}

bool ldx_index_keys_match(const ldx_index_key *a, const ldx_index_key *b);
bool ldx_segment_belongs(const ldx_placed_segment *segment, const ldx_index_key *key);
bool ldx_segment_is_first_of_index(const ldx_placed_segment *segments, size_t at);

static inline ldx_catalog *ldx_view_sidecar(const ldx_view *view) {
    return view->catalogs[view->catalog_count - 1];
}

/* NULL if the view has none of that name. */
ldx_catalog *ldx_view_catalog_named(const ldx_view *view, const char *name);

/* With an index location, nothing in the table's own folder is ever changed. */
static inline bool ldx_view_may_write(const ldx_view *view, const ldx_catalog *catalog) {
    return !view->index_location || catalog == ldx_view_sidecar(view);
}

/* A column has one vector index or one built-in scalar index, since stock readers fail or lose rows
 * with two. Text indexes, scalar plugins and types unknown to lakedex answer other questions, and
 * stand beside it. */
bool ldx_types_compete(const ldx_view *view, size_t column, const char *a, const char *b);
/* Whether an index of `type` extends or displaces this segment's. */
bool ldx_segment_competes(const ldx_view *view, const ldx_placed_segment *segment,
                          const char *type);

static inline bool ldx_segment_is_dead(const ldx_placed_segment *segment, const ldx_rowset *live) {
    return ldx_id_map_count_in(&segment->existing, live) == 0;
}

static inline bool ldx_segment_is_stale(const ldx_placed_segment *segment) {
    return segment->ids.rows < segment->existing.rows;
}

/* Whether its record should name this version, to spare later readers the proof. */
static inline bool ldx_segment_wants_stamp(const ldx_placed_segment *segment) {
    return segment->confirmed_by_content || segment->confirmed_by_history;
}

/* Whether any of the segment's rows, stale ones included, is in `rows`. */
static inline bool ldx_segment_touches(const ldx_placed_segment *segment, const ldx_rowset *rows) {
    return ldx_id_map_count_in(&segment->existing, rows) > 0;
}

static inline bool ldx_segment_lies_in(const ldx_placed_segment *segment, const ldx_rowset *rows) {
    return ldx_id_map_count_in(&segment->existing, rows) == segment->existing.rows;
}

/* Rows whose values a segment holds though the table no longer shows them. */
typedef struct ldx_removed_rows {
    uint64_t lost;   /* the table's files no longer hold them */
    uint64_t masked; /* they are deleted, but still in those files */
} ldx_removed_rows;

/* Without notes, rows that were deleted before the build may count too. */
LDX_MUST_USE ldx_status ldx_segment_removed_rows(ldx_context *ctx, ldx_view *view,
                                                 ldx_placed_segment *segment,
                                                 ldx_removed_rows *removed);

/* Appends the segment's rows to `ranges` (of ldx_range), ascending, as a catalog's `cover` takes
 * them. */
LDX_MUST_USE ldx_status ldx_segment_ranges(ldx_context *ctx, const ldx_placed_segment *segment,
                                           ldx_buffer *ranges);

/* The segment's index, or NULL if its type is unknown or its files are damaged or unreadable. */
LDX_MUST_USE ldx_status ldx_segment_try_open(ldx_context *ctx, ldx_view *view,
                                             ldx_placed_segment *segment, ldx_index **index);
/* By its record, else its files; NULL for a scalar index, or if neither tells. */
LDX_MUST_USE ldx_status ldx_segment_metric(ldx_context *ctx, ldx_view *view,
                                           ldx_placed_segment *segment, const char **metric);

#endif
