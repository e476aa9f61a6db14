/* Finds the index files, transaction files and notes that no manifest names. A tag keeps its
 * version's manifest, and a branch is a dataset under tree/ that may name this one's segments.
 *
 * A shallow clone names them too, and nothing here tells that it exists. So a segment is given up
 * only if no version can ever have named it, which takes every manifest since it was written. The
 * others are left to Lance's own clean-up, which has removed those manifests. */
#include "base/memory.h"
#include "base/text.h"
#include "table/lance/catalog.h"
#include "table/unused_files.h"

#define BRANCHES "tree"

/* A transaction's name is <version>-<uuid>.txn. */
static const char *transaction_uuid(const char *name) {
    const char *dash = strchr(name, '-');
    return dash ? dash + 1 : "";
}

static ldx_status mark_names(ldx_context *ctx, ldx_unused_search *search,
                             const ldx_lance_manifest *manifest) {
    ldx_cursor entries =
        ldx_cursor_over(manifest->index_section.data, manifest->index_section.size);
    for (ldx_proto_field field; ldx_proto_next_of(&entries, 1, &field);) {
        ldx_proto_message entry;
        char id[LDX_UUID_TEXT_SIZE];
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &entry));
        LDX_TRY(ldx_lance_segment_id(ctx, &entry, id));
        LDX_TRY(ldx_unused_mark(ctx, search, id));
    }
    ldx_bytes file = manifest->message.bytes[LDX_MANIFEST_TRANSACTION_FILE];
    const char *name = ldx_arena_copy(ctx, &search->paths, file.data, file.size);
    return name ? ldx_unused_mark_uuid(ctx, search, transaction_uuid(name)) : LDX_NO_MEMORY;
}

/* Detached and staged manifests count too. One that vanishes after it was listed is an error: newer
 * ones may have come that were not listed. */
static ldx_status mark_manifest(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    if (!ldx_ends_with(entry->name, LDX_LANCE_MANIFEST_SUFFIX) &&
        !strstr(entry->name, LDX_LANCE_MANIFEST_SUFFIX "-"))
        return LDX_OK;
    const char *path = ldx_unused_path(ctx, folder, entry->name);
    if (!path)
        return LDX_NO_MEMORY;
    ldx_lance_manifest manifest = {0};
    ldx_status status =
        ldx_lance_manifest_skim(ctx, folder->search->catalog->store, path, &manifest);
    if (status == LDX_OK)
        status = ldx_failed_in(ctx, mark_names(ctx, folder->search, &manifest), "%s", path);
    ldx_lance_manifest_release(&manifest);
    return status;
}

/* A branch's name may have slashes, so its folder may lie at any depth. */
static ldx_status mark_branches(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    if (!entry->is_folder)
        return LDX_OK;
    bool holds_manifests = strcmp(entry->name, LDX_LANCE_VERSIONS) == 0;
    return ldx_unused_list(ctx, payload, entry->name, NULL,
                           holds_manifests ? mark_manifest : mark_branches);
}

/* All branches lie under the main dataset's tree/, also those made from another branch. */
static ldx_status mark_all_branches(ldx_context *ctx, const ldx_unused_folder *root) {
    const ldx_lance_manifest *manifest =
        ((const ldx_lance_catalog *)root->search->catalog)->manifest;
    ldx_bytes branch = manifest->message.bytes[LDX_MANIFEST_BRANCH];
    ldx_arena *paths = &root->search->paths;
    const char *name = ldx_arena_copy(ctx, paths, branch.data, branch.size);
    const char *end = name ? ldx_arena_format(ctx, paths, "/" BRANCHES "/%s", name) : NULL;
    if (!end)
        return LDX_NO_MEMORY;
    size_t size = strlen(root->path) - (ldx_ends_with(root->path, end) ? strlen(end) : 0);
    ldx_unused_folder dataset = {root->search, ldx_arena_copy(ctx, paths, root->path, size)};
    return dataset.path ? ldx_unused_list(ctx, &dataset, BRANCHES, NULL, mark_branches)
                        : LDX_NO_MEMORY;
}

/* When the oldest manifest was written from which on none is missing; 0 if none is. */
static ldx_status find_history_start(ldx_context *ctx, const ldx_unused_folder *root,
                                     int64_t *nanos) {
    const ldx_lance_home *home =
        &((const ldx_lance_catalog *)root->search->catalog)->manifest->home;
    ldx_buffer all = {0};
    ldx_lance_listing listing = {.all = &all};
    ldx_status status = ldx_lance_list_versions(ctx, home->store, home->root, &listing);
    int64_t first = listing.newest;
    for (size_t at = LDX_BUFFER_COUNT(&all, int64_t); at-- > 0;)
        first -= LDX_BUFFER_ITEMS(&all, int64_t)[at] == first - 1;
    ldx_buffer_release(&all);
    ldx_entry entry = {0};
    if (status == LDX_OK && first > 1) {
        char *path = ldx_lance_manifest_path(ctx, home, first);
        status = path ? ldx_store_stat(ctx, home->store, path, &entry) : LDX_NO_MEMORY;
        ldx_free(path);
    }
    *nanos = entry.modified_nanos;
    return status;
}

typedef struct unnamed_segment {
    const char *id;
    ldx_uuid uuid;
    int64_t history_start;
} unnamed_segment;

/* Marking a segment that stays keeps its notes too. */
static ldx_status offer_segment_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    const unnamed_segment *segment = folder->detail;
    /* S3 gives some times in whole seconds. */
    bool is_remote = ldx_store_is_remote(folder->search->catalog->store);
    int64_t written = entry->modified_nanos - (is_remote ? entry->modified_nanos % 1000000000 : 0);
    return segment->history_start > 0 && written <= segment->history_start
               ? ldx_unused_mark_uuid(ctx, folder->search, segment->id)
               : ldx_unused_offer(ctx, folder, entry, &segment->uuid);
}

static ldx_status offer_segment(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    unnamed_segment segment = {.id = entry->name,
                               .history_start = *(const int64_t *)folder->detail};
    if (!entry->is_folder || entry->is_link ||
        !ldx_unused_is_unmarked(folder->search, entry->name, &segment.uuid))
        return LDX_OK;
    return ldx_unused_list(ctx, folder, entry->name, &segment, offer_segment_file);
}

static ldx_status offer_transaction(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    ldx_uuid uuid;
    if (ldx_store_is_leftover(entry->name) ||
        !ldx_unused_is_unmarked(folder->search, transaction_uuid(entry->name), &uuid))
        return LDX_OK;
    return ldx_unused_offer(ctx, folder, entry, &uuid);
}

static ldx_status mark_and_list(ldx_context *ctx, const ldx_unused_folder *root) {
    LDX_TRY(ldx_unused_list(ctx, root, LDX_LANCE_VERSIONS, NULL, mark_manifest));
    LDX_TRY(mark_all_branches(ctx, root));
    LDX_TRY(ldx_unused_offer_leftovers(ctx, root, LDX_LANCE_VERSIONS));
    LDX_TRY(ldx_unused_offer_leftovers(ctx, root, LDX_LANCE_TRANSACTIONS));
    LDX_TRY(ldx_unused_list(ctx, root, LDX_LANCE_TRANSACTIONS, NULL, offer_transaction));
    int64_t history_start;
    LDX_TRY(find_history_start(ctx, root, &history_start));
    LDX_TRY(ldx_unused_list(ctx, root, LDX_LANCE_INDICES, &history_start, offer_segment));
    return ldx_unused_offer_advice(ctx, root);
}

ldx_status ldx_lance_visit_unused(ldx_context *ctx, ldx_catalog *catalog, ldx_unused_file_fn visit,
                                  void *payload) {
    return ldx_unused_find(ctx, catalog, mark_and_list, visit, payload);
}
