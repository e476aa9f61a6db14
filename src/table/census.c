/* UUIDs are marked in their usual text, whatever case a name spells them in. */
#include "table/census.h"

#include "table/advice.h"

ldx_status ldx_census_take(ldx_context *ctx, ldx_catalog *catalog, ldx_census_fn take,
                           ldx_unused_file_fn visit, void *payload) {
    ldx_census census = {catalog, visit, payload, json_object()};
    ldx_status status = census.used ? take(ctx, &(ldx_census_folder){&census, catalog->root})
                                    : ldx_fail_no_memory(ctx);
    json_decref(census.used);
    ldx_arena_release(&census.paths);
    return status;
}

ldx_status ldx_census_mark(ldx_context *ctx, ldx_census *census, const char *name) {
    return name ? ldx_json_set(ctx, census->used, name, json_true()) : LDX_OK;
}

static bool spell_uuid(const char *text, ldx_uuid *uuid, char usual[LDX_UUID_TEXT_SIZE]) {
    if (!ldx_uuid_parse(text, uuid))
        return false;
    ldx_uuid_format(uuid, usual);
    return true;
}

ldx_status ldx_census_mark_uuid(ldx_context *ctx, ldx_census *census, const char *text) {
    ldx_uuid uuid;
    char usual[LDX_UUID_TEXT_SIZE];
    return spell_uuid(text, &uuid, usual) ? ldx_census_mark(ctx, census, usual) : LDX_OK;
}

bool ldx_census_is_unused(const ldx_census *census, const char *text, ldx_uuid *uuid) {
    char usual[LDX_UUID_TEXT_SIZE];
    return spell_uuid(text, uuid, usual) && !json_object_get(census->used, usual);
}

const char *ldx_census_path(ldx_context *ctx, const ldx_census_folder *parent, const char *name) {
    return ldx_arena_format(ctx, &parent->census->paths, "%s/%s", parent->path, name);
}

ldx_status ldx_census_list(ldx_context *ctx, const ldx_census_folder *parent, const char *name,
                           const void *detail, ldx_entry_fn visit) {
    ldx_census_folder folder = {parent->census, ldx_census_path(ctx, parent, name), detail};
    if (!folder.path)
        return LDX_NO_MEMORY;
    return ldx_store_list(ctx, parent->census->catalog->store, folder.path, visit, &folder);
}

ldx_status ldx_census_offer(ldx_context *ctx, const ldx_census_folder *parent,
                            const ldx_entry *entry, const ldx_uuid *uuid) {
    if (entry->is_folder)
        return LDX_OK;
    const char *path = ldx_census_path(ctx, parent, entry->name);
    return path ? parent->census->visit(ctx, parent->census->payload, path, entry, uuid)
                : LDX_NO_MEMORY;
}

static ldx_status offer_leftover(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    return ldx_store_is_leftover(entry->name) ? ldx_census_offer(ctx, payload, entry, NULL)
                                              : LDX_OK;
}

ldx_status ldx_census_offer_leftovers(ldx_context *ctx, const ldx_census_folder *parent,
                                      const char *name) {
    return ldx_census_list(ctx, parent, name, NULL, offer_leftover);
}

static ldx_status offer_advice(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_census_folder *folder = payload;
    ldx_uuid uuid;
    return ldx_census_is_unused(folder->census, entry->name, &uuid)
               ? ldx_census_offer(ctx, folder, entry, &uuid)
               : offer_leftover(ctx, payload, entry);
}

ldx_status ldx_census_offer_advice(ldx_context *ctx, const ldx_census_folder *root) {
    return ldx_census_list(ctx, root, LDX_ADVICE_FOLDER, NULL, offer_advice);
}
