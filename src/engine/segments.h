/* What each segment is worth in a view, and its open files, which all views of a session share. */
#ifndef LDX_ENGINE_SEGMENTS_H
#define LDX_ENGINE_SEGMENTS_H

#include "engine/notes.h"
#include "engine/view.h"

/* A segment placed in the view's version. */
typedef struct ldx_placed_segment {
    ldx_catalog *catalog;
    const ldx_segment_record *record;
    const ldx_kind *kind; /* NULL if the session has no such type */
    size_t column;        /* LDX_NO_COLUMN if that is gone */
    bool fits_column;     /* false if that is gone or has other values now: it has no rows then */
    bool is_widened;      /* the column has another type now, with the same values */
    ldx_field built_as;   /* the column as its files know it */
    ldx_id_map existing;  /* its rows that still exist, stale ones included */
    ldx_id_map ids;       /* those of them whose values it holds: its true coverage */
    bool confirmed_by_content; /* metadata alone could not tell that `ids` are still valid */
    bool confirmed_by_history; /* nor could this version's alone */
    atomic_bool leads_search;  /* see ldx_stored_index */
    struct ldx_open_segment *_Atomic open;
    ldx_shared *_Atomic mapping; /* the owner of what is cached for its files and `ids` */
} ldx_placed_segment;

/* The committed segments on a column, of every type and catalog. LDX_NO_COLUMN gives those whose
 * column is gone. */
LDX_MUST_USE ldx_status ldx_view_segments(ldx_context *ctx, ldx_view *view, size_t column,
                                          ldx_placed_segment **segments, size_t *count);
/* Places any record, committed or not. Suspect rows are settled by the value hash in its notes, and
 * count as stale without one. `placed` starts zeroed, and is released before the view and record.
 */
LDX_MUST_USE ldx_status ldx_view_place(ldx_context *ctx, ldx_view *view, ldx_catalog *catalog,
                                       const ldx_segment_record *record,
                                       ldx_placed_segment *placed);
void ldx_placed_segment_release(ldx_placed_segment *placed);
/* The hash of the values that it was built from, if that can be compared with today's. */
bool ldx_segment_value_hash(const ldx_placed_segment *placed, ldx_value_hash *hash);

/* Opens the segment's files, unless the session has them open. The index lasts as long as `placed`.
 * LDX_UNSUPPORTED if lakedex cannot read its type or form. */
LDX_MUST_USE ldx_status ldx_view_open_index(ldx_context *ctx, ldx_view *view,
                                            ldx_placed_segment *placed, ldx_index **index);
/* The same for a search. */
LDX_MUST_USE ldx_status ldx_view_map_index(ldx_context *ctx, ldx_view *view,
                                           ldx_placed_segment *placed, ldx_mapped_index *mapped);
/* Opens the files anew, for the caller alone, who closes the index before releasing `placed`. */
LDX_MUST_USE ldx_status ldx_segment_open_privately(ldx_context *ctx,
                                                   const ldx_placed_segment *placed,
                                                   ldx_index **index);
/* Whether a read of its open files has met a wrong checksum. */
bool ldx_segment_is_damaged(const ldx_placed_segment *placed);
/* For such a segment: replaces `cause` by the first that was given. */
void ldx_segment_recall_damage(const ldx_placed_segment *placed, ldx_error *cause);
/* Sets `view->damaged` to the number of those, and gives it. */
size_t ldx_view_count_damaged(ldx_view *view);
/* The id of the record that an open segment came from. */
const char *ldx_open_segment_id(const struct ldx_open_segment *open);

/* Keeps open for `view` those of its segments that are open for `earlier`. */
LDX_MUST_USE ldx_status ldx_segments_inherit(ldx_context *ctx, ldx_view *view, ldx_view *earlier);

#endif
