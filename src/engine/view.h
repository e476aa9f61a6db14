/* One version of a table with its indexes: the snapshot, its catalogs, and what each segment is
 * worth today. Every operation of the engine works on a view. Views are counted and safe for many
 * threads; what is costly is worked out on first use and kept. */
#ifndef LDX_ENGINE_VIEW_H
#define LDX_ENGINE_VIEW_H

#include "engine/cache.h"
#include "engine/notes.h"
#include "engine/session.h"
#include "table/catalog.h"
#include "table/sidecar/folders.h"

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
    ldx_index *index;          /* see ldx_view_open_index */
} ldx_placed_segment;

typedef struct ldx_view {
    ldx_session *session;
    uint64_t serial;            /* higher if its opening began later; versions can also go back */
    const char *index_location; /* as the user gave it, made absolute; or NULL */
    ldx_store *own_store;
    const char *own_folder;      /* the sidecar and jobs are there */
    ldx_sidecar_folders folders; /* without an index location */
    bool is_pinned;              /* its version was asked for */
    ldx_snapshot *snapshot;
    size_t catalog_count;
    ldx_catalog *catalogs[2]; /* the format's own first, if it has one; the sidecar last */
    ldx_cache cache;          /* what searches have worked out for this version */
} ldx_view;

/* Where a table and its sidecar are, and which version is wanted. */
typedef struct ldx_locator {
    const char *uri;
    const char *index_location;   /* or NULL */
    const char *at;               /* a tag, else a version; NULL for the newest */
    bool by_number;               /* `at` is a version, even if a tag has that name */
    const ldx_snapshot *previous; /* see ldx_table_address */
} ldx_locator;

LDX_MUST_USE ldx_status ldx_view_open(ldx_context *ctx, ldx_session *session,
                                      const ldx_locator *locator, ldx_view **view);
/* The same at a version, whatever `locator->at` says. */
LDX_MUST_USE ldx_status ldx_view_open_version(ldx_context *ctx, ldx_session *session,
                                              ldx_locator locator, int64_t version,
                                              ldx_view **view);
/* A new view of the same table at its newest version. */
LDX_MUST_USE ldx_status ldx_view_open_latest(ldx_context *ctx, const ldx_view *view,
                                             ldx_view **latest);
ldx_view *ldx_view_retain(ldx_view *view);
void ldx_view_release(ldx_view *view);

/* For a name that a caller gave, which may be NULL. */
LDX_MUST_USE ldx_status ldx_view_find_column(ldx_context *ctx, const ldx_view *view,
                                             const char *name, size_t *column);
/* The positions that are not deleted. */
LDX_MUST_USE ldx_status ldx_view_live_rows(ldx_context *ctx, ldx_view *view,
                                           const ldx_rowset **live);
/* Initialises `live` to those of `rows` that are not deleted. */
LDX_MUST_USE ldx_status ldx_view_live_rows_of(ldx_context *ctx, ldx_view *view,
                                              const ldx_id_map *rows, ldx_rowset *live);
/* The length of the column's vectors: by its type, an index, or its first value; 0 if all are null.
 */
LDX_MUST_USE ldx_status ldx_view_dimension(ldx_context *ctx, ldx_view *view, size_t column,
                                           size_t *dimension);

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
/* Opens the segment's files once; the segment keeps the index. LDX_UNSUPPORTED if lakedex cannot
 * read its type or form. */
LDX_MUST_USE ldx_status ldx_view_open_index(ldx_context *ctx, ldx_view *view,
                                            ldx_placed_segment *placed, ldx_index **index);

/* Whether a failure is a finding about the data or the request, which trying again cannot cure. */
static inline bool ldx_status_is_verdict(ldx_status status) {
    return status == LDX_INVALID || status == LDX_NOT_FOUND || status == LDX_UNSUPPORTED ||
           status == LDX_BAD_DATA;
}

#endif
