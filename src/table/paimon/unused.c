/* Finds the index files, manifests and notes that nothing names. Branches have their own snapshots,
 * tags and changelogs, but share these files with the main branch. */
#include "table/paimon/catalog.h"

#include <string.h>

typedef struct census {
    const ldx_snapshot *table;
    json_t *used; /* has a key for each file that is named */
    ldx_arena arena;
    ldx_unused_file_fn visit;
    void *payload;
} census;

/* A folder being listed, and what marks the names that matter in it. */
typedef struct listing {
    census *count;
    const char *folder;
    const char *mark;
} listing;

static ldx_status mark_used(ldx_context *ctx, census *count, const char *name) {
    return name ? ldx_json_set(ctx, count->used, name, json_true()) : LDX_OK;
}

/* The UUID that follows `mark` in a name. */
static bool uuid_after(const char *name, const char *mark, ldx_uuid *uuid) {
    const char *found = strstr(name, mark);
    return found && ldx_uuid_parse(found + strlen(mark), uuid);
}

static ldx_status mark_entry(ldx_context *ctx, void *payload, json_t *entry) {
    const char *name = ldx_paimon_text(entry, "_FILE_NAME");
    if (!name)
        return ldx_fail(ctx, LDX_BAD_DATA, "an entry names no file");
    LDX_TRY(mark_used(ctx, payload, name));
    ldx_uuid uuid;
    char notes[LDX_UUID_TEXT_SIZE + sizeof ".json"];
    if (!uuid_after(name, LDX_PAIMON_NAME_MARK, &uuid))
        return LDX_OK;
    ldx_uuid_format(&uuid, notes);
    memcpy(notes + LDX_UUID_TEXT_SIZE - 1, ".json", sizeof ".json");
    return mark_used(ctx, payload, notes);
}

static ldx_status mark_commit(ldx_context *ctx, void *payload, ldx_paimon_commit *commit) {
    census *count = payload;
    LDX_TRY(mark_used(ctx, count, commit->base_list));
    LDX_TRY(mark_used(ctx, count, commit->delta_list));
    LDX_TRY(mark_used(ctx, count, commit->changelog_list));
    if (!commit->index_manifest || json_object_get(count->used, commit->index_manifest))
        return LDX_OK;
    LDX_TRY(ldx_paimon_visit_records(ctx, count->table, commit->index_manifest, mark_entry, count,
                                     NULL));
    return mark_used(ctx, count, commit->index_manifest);
}

/* A changelog outlives the index manifest of its snapshot. */
static ldx_status mark_changelog(ldx_context *ctx, void *payload, ldx_paimon_commit *commit) {
    ldx_status status = mark_commit(ctx, payload, commit);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

static ldx_status list(ldx_context *ctx, census *count, const char *root, const char *name,
                       const char *mark, ldx_entry_fn visit) {
    listing listed = {count, ldx_arena_format(ctx, &count->arena, "%s/%s", root, name), mark};
    if (!listed.folder)
        return LDX_NO_MEMORY;
    return ldx_store_list(ctx, count->table->store, listed.folder, visit, &listed);
}

/* Snapshots come first, since one may be tagged and then expire. One that vanishes after it was
 * listed is an error: newer ones may have come that were not listed. */
static ldx_status mark_branch(ldx_context *ctx, census *count, const char *root) {
    ldx_store *store = count->table->store;
    LDX_TRY(ldx_paimon_visit_commits(ctx, store, root, "snapshot", mark_commit, count));
    LDX_TRY(ldx_paimon_visit_commits(ctx, store, root, "tag", mark_commit, count));
    return ldx_paimon_visit_commits(ctx, store, root, "changelog", mark_changelog, count);
}

static ldx_status mark_branch_folder(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const listing *listed = payload;
    if (!entry->is_folder)
        return LDX_OK;
    const char *root =
        ldx_arena_format(ctx, &listed->count->arena, "%s/%s", listed->folder, entry->name);
    return root ? mark_branch(ctx, listed->count, root) : LDX_NO_MEMORY;
}

static ldx_status offer(ldx_context *ctx, const listing *listed, const ldx_entry *entry,
                        const ldx_uuid *uuid) {
    if (entry->is_folder)
        return LDX_OK;
    census *count = listed->count;
    const char *path = ldx_arena_format(ctx, &count->arena, "%s/%s", listed->folder, entry->name);
    return path ? count->visit(ctx, count->payload, path, entry, uuid) : LDX_NO_MEMORY;
}

static ldx_status offer_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const listing *listed = payload;
    census *count = listed->count;
    ldx_uuid uuid;
    if (json_object_get(count->used, entry->name) || ldx_store_is_leftover(entry->name) ||
        !uuid_after(entry->name, listed->mark, &uuid))
        return LDX_OK;
    return offer(ctx, listed, entry, &uuid);
}

/* A metadata file that a killed commit left half written. */
static ldx_status offer_leftover(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    return ldx_store_is_leftover(entry->name) ? offer(ctx, payload, entry, NULL) : LDX_OK;
}

static ldx_status take_census(ldx_context *ctx, census *count) {
    const char *root = count->table->path;
    LDX_TRY(mark_branch(ctx, count, root));
    LDX_TRY(list(ctx, count, root, "branch", "", mark_branch_folder));
    LDX_TRY(list(ctx, count, root, "index", LDX_PAIMON_NAME_MARK, offer_file));
    LDX_TRY(list(ctx, count, root, "manifest", "index-manifest-", offer_file));
    LDX_TRY(list(ctx, count, root, "manifest", "manifest-list-", offer_file));
    LDX_TRY(list(ctx, count, root, "snapshot", "", offer_leftover));
    LDX_TRY(list(ctx, count, root, "manifest", "", offer_leftover));
    LDX_TRY(list(ctx, count, root, LDX_ADVICE_FOLDER, "", offer_leftover));
    return list(ctx, count, root, LDX_ADVICE_FOLDER, "", offer_file);
}

ldx_status ldx_paimon_visit_unused(ldx_context *ctx, ldx_catalog *catalog, ldx_unused_file_fn visit,
                                   void *payload) {
    census count = {catalog->snapshot, json_object(), .visit = visit, .payload = payload};
    ldx_status status = take_census(ctx, &count);
    json_decref(count.used);
    ldx_arena_release(&count.arena);
    return status;
}
