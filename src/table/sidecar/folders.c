/* The places that a sidecar may have, and the search among them. */
#include "table/sidecar/folders.h"

#include "base/memory.h"
#include "base/text.h"
#include "table/folder/names.h"
#include "table/sidecar/chain.h"
#include "table/sidecar/sidecar.h"

enum { ENTRIES_SAMPLED = 256, FILES_SAMPLED = 4 };

/* The length of the parent's path, or 0 if the path is the root of its store or bucket. */
static size_t parent_length(const char *path, size_t length) {
    const char *slash = memrchr(path, '/', length);
    if (!slash || (slash > path && slash[-1] == '/') || length == 1)
        return 0;
    return LDX_MAX((size_t)(slash - path), 1);
}

/* "t/day=1" has "t.lakedex/day=1", as readers of "t" would come upon anything nearer. */
static ldx_status name_outside(ldx_context *ctx, ldx_arena *arena, const char *folder,
                               const char *tail, const char **outside) {
    size_t root = strlen(folder), parent;
    while ((parent = parent_length(folder, root)) > 0 &&
           memchr(folder + parent, '=', root - parent))
        root = parent;
    *outside = parent == 0 ? NULL
                           : ldx_arena_format(ctx, arena, "%.*s" LDX_SIDECAR_SUFFIX "%s%s",
                                              (int)root, folder, folder + root, tail);
    return parent == 0 || *outside ? LDX_OK : LDX_NO_MEMORY;
}

typedef struct folder_content {
    ldx_store *store;
    const char *folder;
    size_t data_files, others, files_read;
} folder_content;

static ldx_status count_entry(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    folder_content *content = payload;
    ldx_folder_role role = ldx_folder_role_of(entry);
    bool is_data = role == LDX_ROLE_DATA || role == LDX_ROLE_UNKNOWN;
    if (role == LDX_ROLE_UNKNOWN && content->files_read++ < FILES_SAMPLED) {
        char *path = ldx_format(ctx, "%s/%s", content->folder, entry->name);
        ldx_status status =
            path ? ldx_folder_has_magic(ctx, content->store, path, &is_data) : LDX_NO_MEMORY;
        ldx_free(path);
        LDX_TRY(status);
    }
    if (role != LDX_ROLE_HIDDEN)
        ++*(is_data ? &content->data_files : &content->others);
    return content->others > 0 || content->data_files == ENTRIES_SAMPLED ? LDX_CANCELLED : LDX_OK;
}

/* Whether a file's folder may be read as one table. */
static bool is_data_set(const ldx_context *ctx, ldx_store *store, const char *folder) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    folder_content content = {.store = store, .folder = folder};
    ldx_status status = ldx_store_list(&aside, store, folder, count_entry, &content);
    return strchr(ldx_last_name(folder), '=') || ((status == LDX_OK || status == LDX_CANCELLED) &&
                                                  content.others == 0 && content.data_files > 1);
}

/* Sets `*other` to a second place outside, which a file had while its folder held other things. */
static ldx_status name_folders(ldx_context *ctx, ldx_arena *arena, const ldx_snapshot *snapshot,
                               ldx_sidecar_folders *folders, const char **other) {
    const char *path = snapshot->path, *name = ldx_last_name(path);
    ldx_entry entry;
    LDX_TRY(ldx_store_stat(ctx, snapshot->store, path, &entry));
    const char *folder = entry.is_folder ? path : ldx_arena_copy(ctx, arena, path, name - path - 1);
    const char *tail = entry.is_folder ? "" : ldx_arena_format(ctx, arena, "/files/%s", name);
    if (!folder || !tail)
        return LDX_NO_MEMORY;
    folders->inside = ldx_arena_format(ctx, arena, "%s/" LDX_OWN_FOLDER "%s", folder, tail);
    LDX_TRY(name_outside(ctx, arena, folder, tail, &folders->outside));
    if (entry.is_folder)
        return folders->inside ? LDX_OK : LDX_NO_MEMORY;
    *other = ldx_arena_format(ctx, arena, "%s" LDX_SIDECAR_SUFFIX, path);
    if (!folders->inside || !*other)
        return LDX_NO_MEMORY;
    if (!folders->outside || !is_data_set(ctx, snapshot->store, folder)) {
        const char *beside = *other;
        *other = folders->outside;
        folders->outside = beside;
    }
    return LDX_OK;
}

static ldx_status open_at(ldx_context *ctx, ldx_snapshot *snapshot, const char *folder,
                          bool is_pinned, ldx_catalog **catalog) {
    ldx_sidecar_close(*catalog);
    *catalog = NULL;
    ldx_sidecar_address address = {
        .store = snapshot->store, .folder = folder, .is_pinned = is_pinned};
    return ldx_sidecar_open(ctx, snapshot, &address, catalog);
}

/* Leaves `in_use` alone if the folder has nothing. One that may not be read counts as that. */
static ldx_status try_folder(ldx_context *ctx, ldx_snapshot *snapshot, const char *folder,
                             ldx_sidecar_folders *folders, ldx_catalog **catalog) {
    bool exists = false;
    ldx_status status = folder ? ldx_store_exists(ctx, snapshot->store, folder, &exists) : LDX_OK;
    if (status != LDX_OK || !exists)
        return status == LDX_IO && folder != folders->inside ? LDX_OK : status;
    folders->in_use = folder;
    return open_at(ctx, snapshot, folder, false, catalog);
}

static ldx_status find_plain(ldx_context *ctx, ldx_arena *arena, ldx_snapshot *snapshot,
                             ldx_sidecar_folders *folders, ldx_catalog **catalog) {
    const char *other = NULL;
    LDX_TRY(name_folders(ctx, arena, snapshot, folders, &other));
    const char *usual = folders->in_use = folders->outside ? folders->outside : folders->inside;
    ldx_status status = open_at(ctx, snapshot, usual, false, catalog);
    if (status == LDX_OK ? (*catalog)->version > 0 : status != LDX_IO)
        return status;
    LDX_TRY(try_folder(ctx, snapshot, other, folders, catalog));
    if (folders->in_use == other)
        folders->outside = other;
    if (!*catalog || (*catalog)->version == 0)
        LDX_TRY(try_folder(ctx, snapshot, folders->inside, folders, catalog));
    if (folders->in_use != usual && (*catalog)->version > 0)
        return LDX_OK;
    /* It may have been moved out between the two looks. Without versions, a folder that exists
     * holds the job of a first build. */
    const char *with_job = folders->in_use;
    folders->in_use = usual;
    status = open_at(ctx, snapshot, usual, false, catalog);
    if (with_job == usual || (status == LDX_OK && (*catalog)->version > 0))
        return status == LDX_IO ? ldx_failed_in(ctx, status,
                                                "cannot look for the table's indexes (if they are "
                                                "elsewhere, pass --index-location)")
                                : status;
    folders->in_use = with_job;
    return open_at(ctx, snapshot, with_job, false, catalog);
}

ldx_status ldx_sidecar_find(ldx_context *ctx, ldx_arena *arena, ldx_snapshot *snapshot,
                            bool is_pinned, ldx_sidecar_folders *folders, ldx_catalog **catalog) {
    *folders = (ldx_sidecar_folders){0};
    *catalog = NULL;
    if (snapshot->has_versions) {
        folders->in_use = ldx_arena_format(ctx, arena, "%s/" LDX_OWN_FOLDER, snapshot->path);
        return folders->in_use ? open_at(ctx, snapshot, folders->in_use, is_pinned, catalog)
                               : LDX_NO_MEMORY;
    }
    ldx_status status = find_plain(ctx, arena, snapshot, folders, catalog);
    if (status != LDX_OK) {
        ldx_sidecar_close(*catalog);
        *catalog = NULL;
    }
    return status;
}

void ldx_sidecar_expect(ldx_context *ctx, ldx_store *store, const char *path, bool has_versions) {
    if (has_versions || parent_length(path, strlen(path)) > 0)
        ldx_store_expect(ctx, store, LDX_ASK_LIST, "%s%s/" LDX_SIDECAR_VERSIONS, path,
                         has_versions ? "/" LDX_OWN_FOLDER : LDX_SIDECAR_SUFFIX);
}

void ldx_sidecar_expect_again(ldx_context *ctx, ldx_store *store, const ldx_catalog *earlier) {
    ldx_store_expect(ctx, store, LDX_ASK_LIST, "%s/" LDX_SIDECAR_VERSIONS, earlier->root);
    for (int64_t number = LDX_MAX(earlier->version, 1); number <= earlier->version + 1; number++)
        ldx_store_expect(ctx, store, LDX_ASK_NEXT_FILE, LDX_SIDECAR_VERSION_PATH, earlier->root,
                         number);
}
