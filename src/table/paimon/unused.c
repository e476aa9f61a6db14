/* Finds the index files, manifests and notes that nothing names. Branches have their own snapshots,
 * tags and changelogs, but share these files with the main branch. */
#include "table/paimon/catalog.h"
#include "table/paimon/managed.h"
#include "table/unused_files.h"

#include <string.h>

/* What follows `mark` in a name; empty if it is not there. */
static const char *after_mark(const char *name, const char *mark) {
    const char *found = strstr(name, mark);
    return found ? found + strlen(mark) : "";
}

static ldx_status mark_entry(ldx_context *ctx, void *search, json_t *entry) {
    const char *name = ldx_paimon_text(entry, "_FILE_NAME");
    if (!name)
        return ldx_fail(ctx, LDX_BAD_DATA, "an entry names no file");
    LDX_TRY(ldx_unused_mark(ctx, search, name));
    return ldx_unused_mark_uuid(ctx, search, after_mark(name, LDX_PAIMON_NAME_MARK));
}

static ldx_status mark_commit(ldx_context *ctx, void *payload, ldx_paimon_commit *commit) {
    ldx_unused_search *search = payload;
    LDX_TRY(ldx_unused_mark(ctx, search, commit->base_list));
    LDX_TRY(ldx_unused_mark(ctx, search, commit->delta_list));
    LDX_TRY(ldx_unused_mark(ctx, search, commit->changelog_list));
    if (!commit->index_manifest || json_object_get(search->used, commit->index_manifest))
        return LDX_OK;
    LDX_TRY(ldx_paimon_visit_records(ctx, search->catalog->snapshot, commit->index_manifest,
                                     mark_entry, search, NULL));
    return ldx_unused_mark(ctx, search, commit->index_manifest);
}

/* A changelog outlives the index manifest of its snapshot. */
static ldx_status mark_changelog(ldx_context *ctx, void *payload, ldx_paimon_commit *commit) {
    ldx_status status = mark_commit(ctx, payload, commit);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

/* Snapshots come first, since one may be tagged and then expire. One that vanishes after it was
 * listed is an error: newer ones may have come that were not listed. */
static ldx_status mark_branch(ldx_context *ctx, ldx_unused_search *search, const char *root) {
    ldx_store *store = search->catalog->store;
    LDX_TRY(ldx_paimon_visit_commits(ctx, store, root, "snapshot", mark_commit, search));
    LDX_TRY(ldx_paimon_visit_commits(ctx, store, root, "tag", mark_commit, search));
    return ldx_paimon_visit_commits(ctx, store, root, "changelog", mark_changelog, search);
}

static ldx_status mark_branch_folder(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    if (!entry->is_folder)
        return LDX_OK;
    const char *root = ldx_unused_path(ctx, folder, entry->name);
    return root ? mark_branch(ctx, folder->search, root) : LDX_NO_MEMORY;
}

/* The folder's detail is the mark that stands before the UUID in the names that matter. */
static ldx_status offer_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    ldx_uuid uuid;
    if (json_object_get(folder->search->used, entry->name) ||
        !ldx_uuid_parse(after_mark(entry->name, folder->detail), &uuid))
        return LDX_OK;
    return ldx_unused_offer(ctx, folder, entry, &uuid);
}

static ldx_status mark_and_list(ldx_context *ctx, const ldx_unused_folder *root) {
    ldx_paimon_table *table = ldx_paimon_table_of(root->search->catalog->snapshot);
    if (table->base.rest) /* the catalog may not have written its file yet */
        LDX_TRY(mark_commit(ctx, root->search, &table->commit));
    LDX_TRY(mark_branch(ctx, root->search, root->path));
    LDX_TRY(ldx_unused_list(ctx, root, "branch", NULL, mark_branch_folder));
    LDX_TRY(ldx_unused_list(ctx, root, "index", LDX_PAIMON_NAME_MARK, offer_file));
    LDX_TRY(ldx_unused_list(ctx, root, "manifest", "index-manifest-", offer_file));
    LDX_TRY(ldx_unused_list(ctx, root, "manifest", "manifest-list-", offer_file));
    LDX_TRY(ldx_unused_offer_leftovers(ctx, root, "index"));
    LDX_TRY(ldx_unused_offer_leftovers(ctx, root, "snapshot"));
    LDX_TRY(ldx_unused_offer_leftovers(ctx, root, "schema"));
    LDX_TRY(ldx_unused_offer_leftovers(ctx, root, "manifest"));
    return ldx_unused_offer_advice(ctx, root);
}

ldx_status ldx_paimon_visit_unused(ldx_context *ctx, ldx_catalog *catalog, ldx_unused_file_fn visit,
                                   void *payload) {
    if (catalog->version == 0) /* nothing was built, or the snapshots have been lost */
        return LDX_OK;
    LDX_TRY(ldx_paimon_check_not_bypassed(ctx, catalog->snapshot));
    return ldx_unused_find(ctx, catalog, mark_and_list, visit, payload);
}
