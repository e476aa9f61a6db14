/* Finds the index files, transaction files and notes that no manifest names. A tag keeps its
 * version's manifest, and a branch is a dataset under tree/ that may name this one's segments. */
#include "base/text.h"
#include "table/advice.h"
#include "table/lance/catalog.h"

typedef struct census {
    ldx_store *store;
    json_t *used; /* the set of the UUIDs of segments and transactions */
    ldx_arena arena;
    ldx_unused_file_fn visit;
    void *payload;
} census;

/* A folder being listed. */
typedef struct listing {
    census *count;
    const char *folder;
    const ldx_uuid *segment; /* if it is a segment's */
} listing;

static const char *path_of(ldx_context *ctx, const listing *parent, const char *name) {
    return ldx_arena_format(ctx, &parent->count->arena, "%s/%s", parent->folder, name);
}

static ldx_status list(ldx_context *ctx, const listing *parent, const char *name,
                       const ldx_uuid *segment, ldx_entry_fn visit) {
    listing inside = {parent->count, path_of(ctx, parent, name), segment};
    return inside.folder ? ldx_store_list(ctx, parent->count->store, inside.folder, visit, &inside)
                         : LDX_NO_MEMORY;
}

/* A transaction's name is <version>-<uuid>.txn. */
static const char *transaction_uuid(const char *name) {
    const char *dash = strchr(name, '-');
    return dash ? dash + 1 : "";
}

static ldx_status mark_names(ldx_context *ctx, census *count, const ldx_lance_manifest *manifest) {
    char id[LDX_UUID_TEXT_SIZE];
    ldx_cursor entries =
        ldx_cursor_over(manifest->index_section.data, manifest->index_section.size);
    for (ldx_proto_field field; ldx_proto_next_of(&entries, 1, &field);) {
        ldx_proto_message entry;
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &entry));
        LDX_TRY(ldx_lance_segment_id(ctx, &entry, id));
        LDX_TRY(ldx_json_set(ctx, count->used, id, json_true()));
    }
    ldx_bytes file = manifest->message.bytes[LDX_MANIFEST_TRANSACTION_FILE];
    const char *name = ldx_arena_copy(ctx, &count->arena, file.data, file.size);
    ldx_uuid uuid;
    if (!name || !ldx_uuid_parse(transaction_uuid(name), &uuid))
        return name ? LDX_OK : LDX_NO_MEMORY;
    ldx_uuid_format(&uuid, id);
    return ldx_json_set(ctx, count->used, id, json_true());
}

/* Detached and staged manifests count too. One that vanishes after it was listed is an error: newer
 * ones may have come that were not listed. */
static ldx_status mark_manifest(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const listing *parent = payload;
    if (!ldx_ends_with(entry->name, LDX_LANCE_MANIFEST_SUFFIX) &&
        !strstr(entry->name, LDX_LANCE_MANIFEST_SUFFIX "-"))
        return LDX_OK;
    const char *path = path_of(ctx, parent, entry->name);
    if (!path)
        return LDX_NO_MEMORY;
    ldx_lance_manifest manifest = {0};
    ldx_status status = ldx_lance_manifest_skim(ctx, parent->count->store, path, &manifest);
    if (status == LDX_OK)
        status = ldx_failed_in(ctx, mark_names(ctx, parent->count, &manifest), "%s", path);
    ldx_lance_manifest_release(&manifest);
    return status;
}

/* A branch's name may have slashes, so its folder may lie at any depth. */
static ldx_status mark_branches(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    if (!entry->is_folder)
        return LDX_OK;
    bool holds_manifests = strcmp(entry->name, LDX_LANCE_VERSIONS) == 0;
    return list(ctx, payload, entry->name, NULL, holds_manifests ? mark_manifest : mark_branches);
}

static bool is_unused(const census *count, const char *text, ldx_uuid *uuid) {
    return ldx_uuid_parse(text, uuid) &&
           !json_object_getn(count->used, text, LDX_UUID_TEXT_SIZE - 1);
}

static ldx_status offer(ldx_context *ctx, const listing *parent, const ldx_entry *entry,
                        const ldx_uuid *uuid) {
    if (entry->is_folder)
        return LDX_OK;
    const char *path = path_of(ctx, parent, entry->name);
    return path ? parent->count->visit(ctx, parent->count->payload, path, entry, uuid)
                : LDX_NO_MEMORY;
}

static ldx_status offer_segment_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const listing *parent = payload;
    return offer(ctx, parent, entry, parent->segment);
}

static ldx_status offer_segment(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const listing *parent = payload;
    ldx_uuid uuid;
    return entry->is_folder && !entry->is_link && is_unused(parent->count, entry->name, &uuid)
               ? list(ctx, parent, entry->name, &uuid, offer_segment_file)
               : LDX_OK;
}

/* A metadata file goes by the UUID at `name`, unless a killed commit left it half written. */
static ldx_status offer_metadata(ldx_context *ctx, const listing *parent, const ldx_entry *entry,
                                 const char *name) {
    ldx_uuid uuid;
    if (ldx_store_is_leftover(entry->name))
        return offer(ctx, parent, entry, NULL);
    return is_unused(parent->count, name, &uuid) ? offer(ctx, parent, entry, &uuid) : LDX_OK;
}

static ldx_status offer_manifest(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    return offer_metadata(ctx, payload, entry, "");
}

static ldx_status offer_transaction(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    return offer_metadata(ctx, payload, entry, transaction_uuid(entry->name));
}

static ldx_status offer_advice(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    return offer_metadata(ctx, payload, entry, entry->name);
}

static ldx_status take_census(ldx_context *ctx, const listing *root) {
    LDX_TRY(list(ctx, root, LDX_LANCE_VERSIONS, NULL, mark_manifest));
    LDX_TRY(list(ctx, root, "tree", NULL, mark_branches));
    LDX_TRY(list(ctx, root, LDX_LANCE_VERSIONS, NULL, offer_manifest));
    LDX_TRY(list(ctx, root, LDX_LANCE_INDICES, NULL, offer_segment));
    LDX_TRY(list(ctx, root, LDX_LANCE_TRANSACTIONS, NULL, offer_transaction));
    return list(ctx, root, LDX_ADVICE_FOLDER, NULL, offer_advice);
}

ldx_status ldx_lance_visit_unused(ldx_context *ctx, ldx_catalog *catalog, ldx_unused_file_fn visit,
                                  void *payload) {
    census count = {catalog->store, json_object(), .visit = visit, .payload = payload};
    ldx_status status = take_census(ctx, &(listing){&count, catalog->root});
    json_decref(count.used);
    ldx_arena_release(&count.arena);
    return status;
}
