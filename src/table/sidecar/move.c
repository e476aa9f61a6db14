/* Moves a sidecar out of a Parquet folder. Every file is copied before any is deleted, and version
 * files are the last to appear and the first to go, as they are what readers start from. */
#include "store/copy.h"
#include "table/sidecar/chain.h"
#include "table/sidecar/folders.h"

#include <stdlib.h>

typedef struct moved_entry {
    const char *from, *to;
    bool is_folder;
    int64_t version; /* of a version file; else 0 */
} moved_entry;

typedef struct mover {
    ldx_store *store;
    ldx_arena arena;
    ldx_buffer entries; /* of moved_entry: a folder comes before what it holds */
    moved_entry listed; /* the folder being listed */
} mover;

static ldx_status add_entry(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    mover *self = payload;
    moved_entry added = {
        .from = ldx_arena_format(ctx, &self->arena, "%s/%s", self->listed.from, entry->name),
        .to = ldx_arena_format(ctx, &self->arena, "%s/%s", self->listed.to, entry->name),
        .is_folder = entry->is_folder};
    if (!added.from || !added.to)
        return LDX_NO_MEMORY;
    if (entry->is_link)
        return ldx_fail(ctx, LDX_IO, "%s is a link", added.from);
    if (!entry->is_folder && strcmp(strrchr(self->listed.from, '/'), "/" LDX_SIDECAR_VERSIONS) == 0)
        added.version = strtoll(entry->name, NULL, 10);
    return ldx_buffer_append(ctx, &self->entries, &added, sizeof added);
}

static ldx_status list_entries(ldx_context *ctx, mover *self, const ldx_sidecar_folders *folders) {
    moved_entry root = {.from = folders->inside, .to = folders->outside, .is_folder = true};
    LDX_TRY(ldx_buffer_append(ctx, &self->entries, &root, sizeof root));
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->entries, moved_entry); at++) {
        self->listed = LDX_BUFFER_ITEMS(&self->entries, moved_entry)[at];
        if (self->listed.is_folder)
            LDX_TRY(ldx_store_list(ctx, self->store, self->listed.from, add_entry, self));
    }
    return LDX_OK;
}

/* The order of copying: folders from the top, other files, and versions from the newest. */
static int by_turn(const void *a, const void *b) {
    const moved_entry *left = a, *right = b;
    if (left->is_folder != right->is_folder)
        return left->is_folder ? -1 : 1;
    if (left->version == right->version)
        return strcmp(left->from, right->from);
    return left->version == 0 || (right->version != 0 && left->version > right->version) ? -1 : 1;
}

static ldx_status check_same_version(ldx_context *ctx, ldx_store *store, const moved_entry *entry) {
    ldx_buffer inside = {0}, outside = {0};
    ldx_status status = ldx_store_get(ctx, store, entry->to, &outside);
    if (status == LDX_OK)
        status = ldx_store_get(ctx, store, entry->from, &inside);
    if (status == LDX_OK && !ldx_bytes_equal(ldx_buffer_bytes(&inside), ldx_buffer_bytes(&outside)))
        status = ldx_fail(ctx, LDX_CONFLICT, "%s is of another sidecar, which is the one in use",
                          entry->to);
    ldx_buffer_release(&inside);
    ldx_buffer_release(&outside);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

static ldx_status move_entries(ldx_context *ctx, mover *self) {
    moved_entry *entries = LDX_BUFFER_ITEMS(&self->entries, moved_entry);
    size_t count = LDX_BUFFER_COUNT(&self->entries, moved_entry);
    qsort(entries, count, sizeof *entries, by_turn);
    for (size_t at = 0; at < count; at++)
        if (entries[at].version > 0)
            LDX_TRY(check_same_version(ctx, self->store, &entries[at]));
    for (size_t at = 0; at < count; at++)
        if (!entries[at].is_folder)
            LDX_TRY(ldx_store_copy(ctx, self->store, entries[at].from, entries[at].to));
    for (size_t at = count; at-- > 0;)
        LDX_TRY(ldx_store_remove(ctx, self->store, entries[at].from));
    return LDX_OK;
}

/* A file's sidecar was two folders deep, and those may hold other files' too. */
static void remove_empty_parents(const ldx_context *ctx, mover *self, const char *inside) {
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    char *path = ldx_arena_strdup(&cleanup, &self->arena, inside);
    while (path && strcmp(strrchr(path, '/'), "/" LDX_OWN_FOLDER) != 0) {
        *strrchr(path, '/') = '\0';
        ldx_store_remove(&cleanup, self->store, path);
    }
}

ldx_status ldx_sidecar_move_out(ldx_context *ctx, ldx_store *store,
                                const ldx_sidecar_folders *folders) {
    mover self = {.store = store};
    ldx_status status = list_entries(ctx, &self, folders);
    if (status == LDX_OK)
        status = move_entries(ctx, &self);
    if (status == LDX_OK)
        remove_empty_parents(ctx, &self, folders->inside);
    ldx_buffer_release(&self.entries);
    ldx_arena_release(&self.arena);
    return status;
}
