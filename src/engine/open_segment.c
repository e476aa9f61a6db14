/* A segment is opened once in a session. It outlives the view that opened it, so it has its own
 * copy of all that its index points at. */
#include "base/memory.h"
#include "engine/segments.h"

#include <stdlib.h>

typedef struct ldx_open_segment {
    ldx_shared shared;
    ldx_index *_Atomic index;    /* NULL until it has been opened */
    atomic_bool failed_checksum; /* while it was being opened */
    ldx_error damage;            /* what the read that met it said; under the lock */
    const char *id;
    ldx_file_set files; /* its arena holds the rest */
    ldx_field column;
    json_t *notes;
    ldx_shared *last_mapping; /* stays warm from one view to the next */
} ldx_open_segment;

static ldx_status check_readable(ldx_context *ctx, const ldx_placed_segment *placed) {
    if (!placed->kind)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "its type '%s' is neither built in nor given by a plugin",
                        placed->record->type);
    if (!placed->fits_column)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "its column is gone or has another type");
    return LDX_OK;
}

static ldx_stored_index stored_of(const ldx_placed_segment *placed) {
    const ldx_segment_record *record = placed->record;
    return (ldx_stored_index){.dialect = placed->catalog->dialect,
                              .column = &placed->built_as,
                              .files = &record->files,
                              .details = record->details,
                              .details_version = record->details_version,
                              .notes = ldx_notes_of_kind(record->notes),
                              .rows = record->rows,
                              .leads_search = placed->leads_search};
}

ldx_status ldx_segment_open_privately(ldx_context *ctx, const ldx_placed_segment *placed,
                                      ldx_index **index) {
    LDX_TRY(check_readable(ctx, placed));
    ldx_stored_index stored = stored_of(placed);
    return ldx_index_open(ctx, placed->kind, &stored, index);
}

static void put_identity(ldx_context *ctx, const ldx_placed_segment *placed, ldx_buffer *key) {
    ldx_stored_index stored = stored_of(placed);
    const char *texts[] = {"segment", placed->record->id, placed->record->type, stored.dialect};
    for (size_t at = 0; at < LDX_COUNT_OF(texts); at++)
        ldx_key_put_text(ctx, key, texts[at]);
    ldx_key_put_number(ctx, key, ldx_store_settings_hash(stored.files->store));
    ldx_key_put_field(ctx, key, stored.column);
    ldx_key_put_bytes(ctx, key, stored.details);
    ldx_key_put_number(ctx, key, stored.details_version);
    ldx_key_put_number(ctx, key, stored.rows);
    /* Notes never change, but they may come late. */
    ldx_key_put_number(ctx, key, stored.notes != NULL);
    for (size_t at = 0; at < ldx_file_set_count(stored.files); at++) {
        const ldx_file *file = ldx_file_set_at(stored.files, at);
        ldx_key_put_text(ctx, key, file->path);
        ldx_key_put_number(ctx, key, file->size);
        ldx_key_put_number(ctx, key, file->checksum);
        ldx_key_put_bytes(ctx, key, file->details);
    }
}

static void forget_files(ldx_open_segment *open) {
    ldx_store_close(open->files.store);
    ldx_file_set_release(&open->files);
    json_decref(open->notes);
    open->files.store = NULL;
    open->notes = NULL;
}

static void release_segment(ldx_shared *shared) {
    ldx_open_segment *open = (ldx_open_segment *)shared;
    ldx_shared_release(open->last_mapping);
    ldx_index_close(open->index);
    forget_files(open);
}

static ldx_status open_files(ldx_context *ctx, const ldx_placed_segment *placed,
                             ldx_open_segment *open) {
    ldx_stored_index stored = stored_of(placed);
    forget_files(open);
    ldx_status status = ldx_file_set_copy(ctx, stored.files, &open->files);
    open->files.store = ldx_store_retain(stored.files->store);
    LDX_TRY(status);
    ldx_arena *arena = &open->files.arena;
    open->column = *stored.column;
    LDX_TRY(ldx_type_copy(ctx, arena, &stored.column->type, &open->column.type));
    open->column.name = ldx_arena_strdup(ctx, arena, stored.column->name);
    open->id = ldx_arena_strdup(ctx, arena, placed->record->id ? placed->record->id : "");
    stored.details.data =
        ldx_arena_copy(ctx, arena, stored.details.size ? stored.details.data : (const uint8_t *)"",
                       stored.details.size);
    open->notes = json_deep_copy(stored.notes);
    if (!open->column.name || !open->id || !stored.details.data || (stored.notes && !open->notes))
        return ldx_fail_no_memory(ctx);
    stored.column = &open->column;
    stored.files = &open->files;
    stored.notes = open->notes;
    ldx_index *index = NULL;
    LDX_TRY(ldx_index_open(ctx, placed->kind, &stored, &index));
    open->index = index;
    return LDX_OK;
}

ldx_status ldx_view_open_index(ldx_context *ctx, ldx_view *view, ldx_placed_segment *placed,
                               ldx_index **index) {
    *index = NULL;
    ldx_open_segment *open = placed->open;
    if (!open) {
        LDX_TRY(check_readable(ctx, placed));
        ldx_buffer key = {0};
        put_identity(ctx, placed, &key);
        ldx_open_segment *found =
            ldx_shared_get(ctx, &view->session->shared, sizeof *found, &key, release_segment);
        ldx_buffer_release(&key);
        if (!found)
            return LDX_NO_MEMORY;
        if (atomic_compare_exchange_strong(&placed->open, &open, found))
            open = found;
        else
            ldx_shared_release(found);
    }
    ldx_status status = LDX_OK;
    if (!open->index) {
        bool was_caller = ldx_lock_without_callbacks(ctx, &open->shared.lock);
        status = open->index ? LDX_OK : open_files(ctx, placed, open);
        open->failed_checksum = status != LDX_OK && ldx_file_set_is_damaged(&open->files);
        ldx_unlock_with_callbacks(ctx, &open->shared.lock, was_caller);
    }
    *index = open->index;
    return status;
}

static ldx_status find_mapping(ldx_context *ctx, ldx_view *view, ldx_placed_segment *placed) {
    ldx_open_segment *open = placed->open;
    ldx_buffer key = {0};
    ldx_key_put_text(ctx, &key, "mapping");
    ldx_key_put_number(ctx, &key, open->shared.cache.serial);
    ldx_key_put_bytes(ctx, &key, ldx_buffer_bytes(&placed->ids.by_position));
    ldx_key_put_bytes(ctx, &key, ldx_buffer_bytes(&placed->ids.aliases));
    ldx_shared *found = ldx_shared_get(ctx, &view->session->shared, sizeof *found, &key, NULL);
    ldx_buffer_release(&key);
    if (!found)
        return LDX_NO_MEMORY;
    ldx_shared_retain(found);
    pthread_mutex_lock(&open->shared.lock);
    ldx_shared *former = open->last_mapping, *none = NULL;
    open->last_mapping = found;
    pthread_mutex_unlock(&open->shared.lock);
    ldx_shared_release(former);
    if (!atomic_compare_exchange_strong(&placed->mapping, &none, found))
        ldx_shared_release(found);
    return LDX_OK;
}

ldx_status ldx_view_map_index(ldx_context *ctx, ldx_view *view, ldx_placed_segment *placed,
                              ldx_mapped_index *mapped) {
    *mapped = (ldx_mapped_index){.ids = &placed->ids, .rows = placed->ids.rows};
    LDX_TRY(ldx_view_open_index(ctx, view, placed, &mapped->index));
    if (!placed->mapping)
        LDX_TRY(find_mapping(ctx, view, placed));
    mapped->cache = &placed->mapping->cache;
    return LDX_OK;
}

bool ldx_segment_is_damaged(const ldx_placed_segment *placed) {
    const ldx_open_segment *open = placed->open;
    return open && (open->index ? ldx_file_set_is_damaged(&open->files) : open->failed_checksum);
}

void ldx_segment_recall_damage(const ldx_placed_segment *placed, ldx_error *cause) {
    ldx_open_segment *open = placed->open;
    pthread_mutex_lock(&open->shared.lock);
    if (!open->damage.message[0])
        open->damage = *cause;
    *cause = open->damage;
    pthread_mutex_unlock(&open->shared.lock);
}

const char *ldx_open_segment_id(const ldx_open_segment *open) {
    return open && open->index ? open->id : NULL;
}
