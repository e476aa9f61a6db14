/* UUIDs are marked in their usual text, whatever case a name spells them in. */
#include "table/unused_files.h"

#include "table/advice.h"

ldx_status ldx_unused_find(ldx_context *ctx, ldx_catalog *catalog, ldx_unused_fn find,
                           ldx_unused_file_fn visit, void *payload) {
    ldx_unused_search search = {
        .catalog = catalog, .visit = visit, .payload = payload, .used = json_object()};
    ldx_status status =
        search.used ? find(ctx, &(ldx_unused_folder){.search = &search, .path = catalog->root})
                    : ldx_fail_no_memory(ctx);
    json_decref(search.used);
    ldx_arena_release(&search.paths);
    return status;
}

ldx_status ldx_unused_mark(ldx_context *ctx, ldx_unused_search *search, const char *name) {
    return name ? ldx_json_set(ctx, search->used, name, json_true()) : LDX_OK;
}

static bool spell_uuid(const char *text, ldx_uuid *uuid, char usual[LDX_UUID_TEXT_SIZE]) {
    if (!ldx_uuid_parse(text, uuid))
        return false;
    ldx_uuid_format(uuid, usual);
    return true;
}

ldx_status ldx_unused_mark_uuid(ldx_context *ctx, ldx_unused_search *search, const char *text) {
    ldx_uuid uuid;
    char usual[LDX_UUID_TEXT_SIZE];
    return spell_uuid(text, &uuid, usual) ? ldx_unused_mark(ctx, search, usual) : LDX_OK;
}

bool ldx_unused_is_unmarked(const ldx_unused_search *search, const char *text, ldx_uuid *uuid) {
    char usual[LDX_UUID_TEXT_SIZE];
    return spell_uuid(text, uuid, usual) && !json_object_get(search->used, usual);
}

const char *ldx_unused_path(ldx_context *ctx, const ldx_unused_folder *parent, const char *name) {
    return ldx_arena_format(ctx, &parent->search->paths, "%s/%s", parent->path, name);
}

ldx_status ldx_unused_list(ldx_context *ctx, const ldx_unused_folder *parent, const char *name,
                           const void *detail, ldx_entry_fn visit) {
    ldx_unused_folder folder = {
        .search = parent->search, .path = ldx_unused_path(ctx, parent, name), .detail = detail};
    if (!folder.path)
        return LDX_NO_MEMORY;
    return ldx_store_list(ctx, parent->search->catalog->store, folder.path, visit, &folder);
}

ldx_status ldx_unused_offer(ldx_context *ctx, const ldx_unused_folder *parent,
                            const ldx_entry *entry, const ldx_uuid *uuid) {
    if (entry->is_folder)
        return LDX_OK;
    const char *path = ldx_unused_path(ctx, parent, entry->name);
    return path ? parent->search->visit(ctx, parent->search->payload, path, entry, uuid)
                : LDX_NO_MEMORY;
}

static ldx_status offer_leftover(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    return ldx_store_is_leftover(entry->name) ? ldx_unused_offer(ctx, payload, entry, NULL)
                                              : LDX_OK;
}

ldx_status ldx_unused_offer_leftovers(ldx_context *ctx, const ldx_unused_folder *parent,
                                      const char *name) {
    return ldx_unused_list(ctx, parent, name, NULL, offer_leftover);
}

static ldx_status offer_advice(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    ldx_uuid uuid;
    return ldx_unused_is_unmarked(folder->search, entry->name, &uuid)
               ? ldx_unused_offer(ctx, folder, entry, &uuid)
               : offer_leftover(ctx, payload, entry);
}

ldx_status ldx_unused_offer_advice(ldx_context *ctx, const ldx_unused_folder *root) {
    return ldx_unused_list(ctx, root, LDX_ADVICE_FOLDER, NULL, offer_advice);
}
