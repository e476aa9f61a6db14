/* One version of a table with its indexes: the snapshot, its catalogs and its deletions. Every
 * operation of the engine works on a view. Views are counted and safe for many threads; what is
 * costly is worked out on first use and kept. */
#ifndef LDX_ENGINE_VIEW_H
#define LDX_ENGINE_VIEW_H

#include "engine/session.h"
#include "table/catalog.h"
#include "table/sidecar/folders.h"

/* Something that a view works out on first use. It starts with this struct, and is one block from
 * ldx_alloc. */
typedef struct ldx_fact {
    void (*release)(struct ldx_fact *fact);
} ldx_fact;

typedef struct ldx_column_facts {
    ldx_fact *_Atomic segments;
    ldx_fact *_Atomic sources;
    atomic_size_t dimension; /* one more than it; 0 while it is not known */
    atomic_bool is_searched;
} ldx_column_facts;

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
    ldx_cache_owner cache;    /* of what searches have worked out for this version */
    atomic_size_t damaged;    /* segments that searches have found to be so, and now pass over */

    ldx_column_facts *facts; /* one for each column and field, then that of LDX_NO_COLUMN */
    ldx_fact *_Atomic record_columns;
    ldx_fact *_Atomic inherited; /* what stays open from the view before */
} ldx_view;

/* `index_location` may be NULL. */
LDX_MUST_USE ldx_status ldx_view_open(ldx_context *ctx, ldx_session *session,
                                      const ldx_locator *locator, const char *index_location,
                                      ldx_view **view);
/* As ldx_snapshot_locator. */
ldx_locator ldx_view_locator(const ldx_view *view);
/* A new view of the same table at its newest version. */
LDX_MUST_USE ldx_status ldx_view_open_latest(ldx_context *ctx, const ldx_view *view,
                                             ldx_view **latest);
/* The same at the version that has this sequence number. */
LDX_MUST_USE ldx_status ldx_view_open_other(ldx_context *ctx, const ldx_view *view,
                                            const char *sequence, ldx_view **other);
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

/* Sets `*fact` as soon as there is something to release. */
typedef ldx_status (*ldx_fact_fn)(ldx_context *ctx, ldx_view *view, size_t column, ldx_fact **fact);
/* Works the fact out unless it is there. No lock is held meanwhile, since the work may call the
 * user back; where threads race, the first to finish wins. */
LDX_MUST_USE ldx_status ldx_fact_ensure(ldx_context *ctx, ldx_fact *_Atomic *slot, ldx_fact_fn work,
                                        ldx_view *view, size_t column);
/* Frees the fact if the slot has one already. */
void ldx_fact_offer(ldx_fact *_Atomic *slot, ldx_fact *fact);

/* Whether a failure is a finding about the data or the request, which trying again cannot cure. */
static inline bool ldx_status_is_verdict(ldx_status status) {
    return status == LDX_INVALID || status == LDX_NOT_FOUND || status == LDX_UNSUPPORTED ||
           status == LDX_BAD_DATA;
}

#endif
