/* A view's life, and its deletions. */
#include "engine/view.h"

#include "base/memory.h"
#include "table/sidecar/sidecar.h"

typedef struct view_state {
    ldx_view view;
    atomic_size_t references;
    char *index_location;
    ldx_arena arena;
    pthread_mutex_t live_lock;
    atomic_bool has_live;
    ldx_rowset live;
} view_state;

static void free_fact(ldx_fact *fact) {
    if (fact)
        fact->release(fact);
    ldx_free(fact);
}

void ldx_fact_offer(ldx_fact *_Atomic *slot, ldx_fact *fact) {
    ldx_fact *none = NULL;
    if (!atomic_compare_exchange_strong(slot, &none, fact))
        free_fact(fact);
}

ldx_status ldx_fact_ensure(ldx_context *ctx, ldx_fact *_Atomic *slot, ldx_fact_fn work,
                           ldx_view *view, size_t column) {
    if (*slot)
        return LDX_OK;
    ldx_fact *fact = NULL;
    ldx_status status = work(ctx, view, column, &fact);
    if (status == LDX_OK)
        ldx_fact_offer(slot, fact);
    else
        free_fact(fact);
    return status;
}

static ldx_status open_sidecar(ldx_context *ctx, view_state *state, const char *location,
                               ldx_catalog **sidecar) {
    ldx_view *view = &state->view;
    if (!location) {
        view->own_store = ldx_store_retain(view->snapshot->store);
        LDX_TRY(ldx_sidecar_find(ctx, &state->arena, view->snapshot, view->is_pinned,
                                 &view->folders, sidecar));
        view->own_folder = view->folders.in_use;
        return LDX_OK;
    }
    LDX_TRY(ldx_store_open(ctx, location, &view->own_store, &state->index_location));
    view->index_location = view->own_folder = state->index_location;
    LDX_TRY(ldx_check_path(ctx, view->own_folder));
    ldx_sidecar_address address = {.store = view->own_store,
                                   .folder = view->own_folder,
                                   .is_index_location = true,
                                   .is_pinned = view->is_pinned};
    return ldx_sidecar_open(ctx, view->snapshot, &address, sidecar);
}

static ldx_status open_view(ldx_context *ctx, view_state *state, const ldx_locator *locator,
                            const char *index_location) {
    ldx_view *view = &state->view;
    ldx_snapshot *snapshot;
    ldx_locator own = *locator;
    own.opens_sidecar = !index_location;
    LDX_TRY(ldx_snapshot_open(ctx, &own, &snapshot));
    view->snapshot = snapshot;
    view->is_pinned = locator->at != NULL;
    ldx_catalog *sidecar = NULL;
    LDX_TRY(open_sidecar(ctx, state, index_location, &sidecar));
    if (snapshot->catalog)
        view->catalogs[view->catalog_count++] = snapshot->catalog;
    view->catalogs[view->catalog_count++] = sidecar;

    view->facts = ldx_alloc_zeroed(ctx, snapshot->path_count + 1, sizeof *view->facts);
    return view->facts ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_view_open(ldx_context *ctx, ldx_session *session, const ldx_locator *locator,
                         const char *index_location, ldx_view **view) {
    *view = NULL;
    view_state *state = LDX_NEW(ctx, view_state);
    if (!state)
        return LDX_NO_MEMORY;
    atomic_init(&state->references, 1);
    state->view.session = ldx_session_retain(session);
    state->view.serial = atomic_fetch_add(&session->views_opened, 1);
    ldx_cache_owner_init(ctx, &state->view.cache);
    pthread_mutex_init(&state->live_lock, NULL);
    ldx_lookahead scope;
    ldx_lookahead_begin(ctx, &scope);
    ldx_status status = open_view(ctx, state, locator, index_location);
    ldx_lookahead_end(&scope);
    if (status == LDX_OK)
        *view = &state->view;
    else
        ldx_view_release(&state->view);
    return status;
}

ldx_locator ldx_view_locator(const ldx_view *view) {
    ldx_locator locator = ldx_snapshot_locator(view->snapshot);
    locator.previous_sidecar = view->catalogs[view->catalog_count - 1];
    return locator;
}

ldx_status ldx_view_open_other(ldx_context *ctx, const ldx_view *view, const char *sequence,
                               ldx_view **other) {
    ldx_locator locator = ldx_view_locator(view);
    locator.at = sequence;
    locator.by_number = sequence != NULL;
    LDX_TRY(ldx_view_open(ctx, view->session, &locator, view->index_location, other));
    ldx_status status = ldx_snapshot_check_same_place(ctx, view->snapshot, (*other)->snapshot);
    if (status != LDX_OK) {
        ldx_view_release(*other);
        *other = NULL;
    }
    return status;
}

ldx_status ldx_view_open_latest(ldx_context *ctx, const ldx_view *view, ldx_view **latest) {
    return ldx_view_open_other(ctx, view, NULL, latest);
}

ldx_view *ldx_view_retain(ldx_view *view) {
    atomic_fetch_add(&((view_state *)view)->references, 1);
    return view;
}

static void release_facts(view_state *state) {
    ldx_view *view = &state->view;
    for (size_t at = 0; view->facts && at <= view->snapshot->path_count; at++) {
        free_fact(view->facts[at].segments);
        free_fact(view->facts[at].sources);
    }
    ldx_free(view->facts);
    free_fact(view->record_columns);
    free_fact(view->inherited);
    ldx_rowset_release(&state->live);
    pthread_mutex_destroy(&state->live_lock);
}

void ldx_view_release(ldx_view *view) {
    view_state *state = (view_state *)view;
    if (!view || atomic_fetch_sub(&state->references, 1) > 1)
        return;
    ldx_cache_owner_release(&view->cache);
    release_facts(state);
    if (view->catalog_count > 0)
        ldx_sidecar_close(view->catalogs[view->catalog_count - 1]);
    ldx_snapshot_close(view->snapshot);
    ldx_store_close(view->own_store);
    ldx_free(state->index_location);
    ldx_arena_release(&state->arena);
    ldx_session *session = view->session;
    ldx_free(state);
    ldx_session_close(session);
}

ldx_status ldx_view_find_column(ldx_context *ctx, const ldx_view *view, const char *name,
                                size_t *column) {
    return name ? ldx_snapshot_find_column(ctx, view->snapshot, name, column)
                : ldx_fail(ctx, LDX_INVALID, "the column is NULL");
}

static ldx_status find_live_rows(ldx_context *ctx, view_state *state) {
    ldx_snapshot *snapshot = state->view.snapshot;
    ldx_rowset_release(&state->live);
    LDX_TRY(ldx_rowset_init(ctx, &state->live, snapshot->rows));
    if (snapshot->format->mark_deleted)
        LDX_TRY(snapshot->format->mark_deleted(ctx, snapshot, &state->live));
    ldx_rowset_invert(&state->live);
    return LDX_OK;
}

ldx_status ldx_view_live_rows(ldx_context *ctx, ldx_view *view, const ldx_rowset **live) {
    view_state *state = (view_state *)view;
    *live = &state->live;
    if (state->has_live)
        return LDX_OK;
    bool was_caller = ldx_lock_without_callbacks(ctx, &state->live_lock);
    ldx_status status = state->has_live ? LDX_OK : find_live_rows(ctx, state);
    state->has_live = status == LDX_OK;
    ldx_unlock_with_callbacks(ctx, &state->live_lock, was_caller);
    return status;
}

ldx_status ldx_view_live_rows_of(ldx_context *ctx, ldx_view *view, const ldx_id_map *rows,
                                 ldx_rowset *live) {
    const ldx_rowset *all;
    LDX_TRY(ldx_view_live_rows(ctx, view, &all));
    LDX_TRY(ldx_rowset_init(ctx, live, all->size));
    LDX_TRY(ldx_id_map_mark(ctx, rows, live));
    return ldx_rowset_intersect(ctx, live, all);
}
