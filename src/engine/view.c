/* A view's life, and the facts that it works out on first use. Each fact has a lock of its own.
 * They are taken in this order: dimension, segments, record columns or live rows, opening. */
#include "engine/view.h"

#include "base/memory.h"
#include "base/text.h"
#include "engine/dimension.h"
#include "engine/notes.h"
#include "table/sidecar/sidecar.h"

#include <stdio.h>
#include <string.h>

/* Guards a fact. After a failure it is worked out again. */
typedef struct once {
    pthread_mutex_t lock;
    atomic_bool is_done;
} once;

typedef struct column_facts {
    once dimension_once, segments_once;
    size_t dimension;
    ldx_buffer segments; /* of ldx_placed_segment */
} column_facts;

enum { OPENING_LOCKS = LDX_WAITING_THREADS };

typedef struct view_state {
    ldx_view view;
    atomic_size_t references;
    ldx_store *store;
    char *path, *index_location;
    ldx_arena arena;
    once live_once, record_columns_once;
    ldx_rowset live;
    ldx_buffer record_columns; /* of size_t: the column of each record of each catalog */
    size_t fact_count;
    column_facts *facts; /* one for each column, then that of LDX_NO_COLUMN */
    pthread_mutex_t opening[OPENING_LOCKS];
} view_state;

typedef ldx_status (*work_out_fn)(ldx_context *ctx, view_state *state, size_t column);

static ldx_status work_out(ldx_context *ctx, once *guard, work_out_fn work, ldx_view *view,
                           size_t column) {
    if (atomic_load(&guard->is_done))
        return LDX_OK;
    pthread_mutex_lock(&guard->lock);
    ldx_status status =
        atomic_load(&guard->is_done) ? LDX_OK : work(ctx, (view_state *)view, column);
    atomic_store(&guard->is_done, status == LDX_OK);
    pthread_mutex_unlock(&guard->lock);
    return status;
}

static column_facts *facts_of(ldx_view *view, size_t column) {
    return &((view_state *)view)->facts[LDX_MIN(column, view->snapshot->column_count)];
}

/* Reports, plans and manifests name files in JSON or protobuf, which hold only UTF-8. */
static ldx_status check_path(ldx_context *ctx, const char *path) {
    if (ldx_is_utf8((const uint8_t *)path, strlen(path)))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "the path %s is not UTF-8; rename it", path);
}

static ldx_status open_sidecar(ldx_context *ctx, view_state *state, const char *location,
                               ldx_catalog **sidecar) {
    ldx_view *view = &state->view;
    if (!location) {
        view->own_store = state->store;
        LDX_TRY(ldx_sidecar_find(ctx, &state->arena, view->snapshot, view->is_pinned,
                                 &view->folders, sidecar));
        view->own_folder = view->folders.in_use;
        return LDX_OK;
    }
    LDX_TRY(ldx_store_open(ctx, location, &view->own_store, &state->index_location));
    view->index_location = view->own_folder = state->index_location;
    LDX_TRY(check_path(ctx, view->own_folder));
    ldx_sidecar_address address = {.store = view->own_store,
                                   .folder = view->own_folder,
                                   .is_index_location = true,
                                   .is_pinned = view->is_pinned};
    return ldx_sidecar_open(ctx, view->snapshot, &address, sidecar);
}

static ldx_status open_view(ldx_context *ctx, view_state *state, const ldx_locator *locator) {
    ldx_view *view = &state->view;
    LDX_TRY(ldx_store_open(ctx, locator->uri, &state->store, &state->path));
    LDX_TRY(check_path(ctx, state->path));
    ldx_table_address address = {.store = state->store,
                                 .path = state->path,
                                 .at = locator->at,
                                 .by_number = locator->by_number,
                                 .previous = locator->previous};
    ldx_snapshot *snapshot = NULL;
    LDX_TRY(ldx_snapshot_open(ctx, &address, &snapshot));
    view->snapshot = snapshot;
    view->is_pinned = locator->at != NULL;
    ldx_catalog *sidecar = NULL;
    LDX_TRY(open_sidecar(ctx, state, locator->index_location, &sidecar));
    if (snapshot->catalog)
        view->catalogs[view->catalog_count++] = snapshot->catalog;
    view->catalogs[view->catalog_count++] = sidecar;

    state->facts = ldx_alloc_zeroed(ctx, snapshot->column_count + 1, sizeof(column_facts));
    if (!state->facts)
        return LDX_NO_MEMORY;
    for (; state->fact_count <= snapshot->column_count; state->fact_count++) {
        pthread_mutex_init(&state->facts[state->fact_count].dimension_once.lock, NULL);
        pthread_mutex_init(&state->facts[state->fact_count].segments_once.lock, NULL);
    }
    return LDX_OK;
}

ldx_status ldx_view_open(ldx_context *ctx, ldx_session *session, const ldx_locator *locator,
                         ldx_view **view) {
    *view = NULL;
    view_state *state = LDX_NEW(ctx, view_state);
    if (!state)
        return LDX_NO_MEMORY;
    atomic_init(&state->references, 1);
    state->view.session = ldx_session_retain(session);
    state->view.serial = atomic_fetch_add(&session->views_opened, 1);
    ldx_cache_init(&state->view.cache, session->runtime);
    pthread_mutex_init(&state->live_once.lock, NULL);
    pthread_mutex_init(&state->record_columns_once.lock, NULL);
    for (size_t lock = 0; lock < OPENING_LOCKS; lock++)
        pthread_mutex_init(&state->opening[lock], NULL);
    ldx_status status = open_view(ctx, state, locator);
    if (status == LDX_OK)
        *view = &state->view;
    else
        ldx_view_release(&state->view);
    return status;
}

ldx_status ldx_view_open_latest(ldx_context *ctx, const ldx_view *view, ldx_view **latest) {
    ldx_locator locator = {.uri = view->snapshot->path,
                           .index_location = view->index_location,
                           .previous = view->snapshot};
    return ldx_view_open(ctx, view->session, &locator, latest);
}

ldx_status ldx_view_open_version(ldx_context *ctx, ldx_session *session, ldx_locator locator,
                                 int64_t version, ldx_view **view) {
    char number[sizeof "-9223372036854775808"];
    snprintf(number, sizeof number, "%" PRId64, version);
    locator.at = number;
    locator.by_number = true;
    return ldx_view_open(ctx, session, &locator, view);
}

ldx_view *ldx_view_retain(ldx_view *view) {
    atomic_fetch_add(&((view_state *)view)->references, 1);
    return view;
}

static void release_segments(ldx_buffer *segments) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(segments, ldx_placed_segment); at++)
        ldx_placed_segment_release(LDX_BUFFER_ITEMS(segments, ldx_placed_segment) + at);
    ldx_buffer_release(segments);
}

static void release_facts(view_state *state) {
    for (size_t at = 0; at < state->fact_count; at++) {
        release_segments(&state->facts[at].segments);
        pthread_mutex_destroy(&state->facts[at].dimension_once.lock);
        pthread_mutex_destroy(&state->facts[at].segments_once.lock);
    }
    ldx_free(state->facts);
    ldx_rowset_release(&state->live);
    ldx_buffer_release(&state->record_columns);
    pthread_mutex_destroy(&state->live_once.lock);
    pthread_mutex_destroy(&state->record_columns_once.lock);
    for (size_t lock = 0; lock < OPENING_LOCKS; lock++)
        pthread_mutex_destroy(&state->opening[lock]);
}

void ldx_view_release(ldx_view *view) {
    view_state *state = (view_state *)view;
    if (!view || atomic_fetch_sub(&state->references, 1) > 1)
        return;
    ldx_cache_release(&view->cache);
    release_facts(state);
    if (view->catalog_count > 0)
        ldx_sidecar_close(view->catalogs[view->catalog_count - 1]);
    ldx_snapshot_close(view->snapshot);
    if (view->own_store != state->store)
        ldx_store_close(view->own_store);
    ldx_store_close(state->store);
    ldx_free(state->index_location);
    ldx_arena_release(&state->arena);
    ldx_free(state->path);
    ldx_session *session = view->session;
    ldx_free(state);
    ldx_session_close(session);
}

ldx_status ldx_view_find_column(ldx_context *ctx, const ldx_view *view, const char *name,
                                size_t *column) {
    return name ? ldx_snapshot_find_column(ctx, view->snapshot, name, column)
                : ldx_fail(ctx, LDX_INVALID, "the column is NULL");
}

static ldx_status find_live_rows(ldx_context *ctx, view_state *state, size_t column) {
    (void)column;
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
    return work_out(ctx, &state->live_once, find_live_rows, view, 0);
}

ldx_status ldx_view_live_rows_of(ldx_context *ctx, ldx_view *view, const ldx_id_map *rows,
                                 ldx_rowset *live) {
    const ldx_rowset *all;
    LDX_TRY(ldx_view_live_rows(ctx, view, &all));
    LDX_TRY(ldx_rowset_init(ctx, live, all->size));
    LDX_TRY(ldx_id_map_mark(ctx, rows, live));
    return ldx_rowset_intersect(ctx, live, all);
}

/* By metadata alone, so that a search never reads one column to settle the index of another. */
static ldx_status find_record_columns(ldx_context *ctx, view_state *state, size_t unused) {
    (void)unused;
    ldx_buffer_release(&state->record_columns);
    for (size_t at = 0; at < state->view.catalog_count; at++) {
        ldx_catalog *catalog = state->view.catalogs[at];
        for (size_t record = 0; record < catalog->segment_count; record++) {
            ldx_placement placement = {0};
            ldx_status status =
                catalog->ops->place(ctx, catalog, &catalog->segments[record], &placement);
            size_t column = ldx_placement_column(&placement, catalog, &catalog->segments[record]);
            ldx_placement_release(&placement);
            LDX_TRY(status);
            LDX_TRY(ldx_buffer_append(ctx, &state->record_columns, &column, sizeof column));
        }
    }
    return LDX_OK;
}

static ldx_status place_segments(ldx_context *ctx, view_state *state, size_t column) {
    ldx_view *view = &state->view;
    ldx_buffer *segments = &facts_of(view, column)->segments;
    release_segments(segments);
    LDX_TRY(work_out(ctx, &state->record_columns_once, find_record_columns, view, 0));
    const size_t *record_column = LDX_BUFFER_ITEMS(&state->record_columns, size_t);
    for (size_t at = 0; at < view->catalog_count; at++) {
        ldx_catalog *catalog = view->catalogs[at];
        for (size_t record = 0; record < catalog->segment_count; record++) {
            if (*record_column++ != column)
                continue;
            ldx_placed_segment *placed = ldx_buffer_extend(ctx, segments, sizeof *placed);
            if (!placed)
                return LDX_NO_MEMORY;
            LDX_TRY(ldx_view_place(ctx, view, catalog, &catalog->segments[record], placed));
        }
    }
    return LDX_OK;
}

ldx_status ldx_view_segments(ldx_context *ctx, ldx_view *view, size_t column,
                             ldx_placed_segment **segments, size_t *count) {
    column_facts *facts = facts_of(view, column);
    LDX_TRY(work_out(ctx, &facts->segments_once, place_segments, view, column));
    *segments = LDX_BUFFER_ITEMS(&facts->segments, ldx_placed_segment);
    *count = LDX_BUFFER_COUNT(&facts->segments, ldx_placed_segment);
    return LDX_OK;
}

static ldx_status open_files(ldx_context *ctx, ldx_placed_segment *placed) {
    const ldx_segment_record *record = placed->record;
    if (!placed->kind)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "its type '%s' is neither built in nor given by a plugin", record->type);
    if (!placed->fits_column)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "its column is gone or has another type");
    ldx_stored_index stored = {placed->catalog->dialect,
                               &placed->built_as,
                               &record->files,
                               record->details,
                               record->details_version,
                               ldx_notes_of_kind(record->notes),
                               &placed->ids};
    ldx_index *index = NULL;
    LDX_TRY(placed->kind->open(ctx, placed->kind, &stored, &index));
    placed->index = index;
    return LDX_OK;
}

ldx_status ldx_view_open_index(ldx_context *ctx, ldx_view *view, ldx_placed_segment *placed,
                               ldx_index **index) {
    pthread_mutex_t *lock =
        &((view_state *)view)->opening[(uintptr_t)placed / sizeof *placed % OPENING_LOCKS];
    pthread_mutex_lock(lock);
    ldx_status status = placed->index ? LDX_OK : open_files(ctx, placed);
    *index = placed->index;
    pthread_mutex_unlock(lock);
    return status;
}

static ldx_status find_dimension(ldx_context *ctx, view_state *state, size_t column) {
    return ldx_find_dimension(ctx, &state->view, column,
                              &facts_of(&state->view, column)->dimension);
}

ldx_status ldx_view_dimension(ldx_context *ctx, ldx_view *view, size_t column, size_t *dimension) {
    column_facts *facts = facts_of(view, column);
    LDX_TRY(work_out(ctx, &facts->dimension_once, find_dimension, view, column));
    *dimension = facts->dimension;
    return LDX_OK;
}
