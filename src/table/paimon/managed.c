/* A table that a REST catalog manages. Its readers take the newest snapshot and schema from the
 * catalog, so both are read from there, and changed only by asking it.
 *
 * Nothing in Paimon's files says that a table is managed. So lakedex leaves a note in its own
 * folder with the first change, and by that refuses to change the table when given its path. */
#include "table/paimon/managed.h"

#include "base/memory.h"
#include "base/text.h"
#include "table/catalog.h"
#include "table/rest/rest.h"

#define NOTE_NAME LDX_OWN_FOLDER "/catalog.json"

static int64_t newest_id(const ldx_rest_table *rest) {
    return ldx_paimon_integer(rest->snapshot, "id", 0);
}

static int64_t schema_id(const ldx_rest_table *rest) {
    return ldx_paimon_integer(rest->reply, "schemaId", -1);
}

bool ldx_paimon_managed_id(const ldx_snapshot *table, int64_t *id) {
    if (!table->rest || !table->rest->tells_snapshot)
        return false;
    *id = newest_id(table->rest);
    return true;
}

json_t *ldx_paimon_managed_snapshot(const ldx_snapshot *table) {
    return json_deep_copy(table->rest->snapshot);
}

json_t *ldx_paimon_managed_schema(const ldx_snapshot *table) {
    json_t *schema = json_deep_copy(json_object_get(table->rest->reply, "schema"));
    if (json_object_set_new(schema, "id", json_integer(schema_id(table->rest))) == 0)
        return schema;
    json_decref(schema);
    return NULL;
}

/* The caller closes `*now`, also on failure. */
static ldx_status ask_again(ldx_context *ctx, const ldx_snapshot *table, ldx_rest_table **now) {
    const ldx_rest_table *then = table->rest;
    LDX_TRY(ldx_rest_table_open(ctx, then->catalog, then->name, now));
    if (ldx_same_text(ldx_paimon_text((*now)->reply, "id"), ldx_paimon_text(then->reply, "id")) &&
        strcmp((*now)->location, then->location) == 0)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "'%s' has become the name of another table", then->name);
}

ldx_status ldx_paimon_read_newest_ids(ldx_context *ctx, const ldx_snapshot *table,
                                      int64_t *snapshot, int64_t *schema) {
    ldx_rest_table *now;
    ldx_status status = ask_again(ctx, table, &now);
    ldx_snapshot fresh = {.store = table->store, .path = table->path, .rest = now};
    if (status == LDX_OK) {
        *schema = schema_id(now);
        status = ldx_paimon_newest_id(ctx, &fresh, snapshot);
    }
    ldx_rest_table_close(now);
    return status;
}

/* ---- The note ---- */

/* NULL if there is none, or if it came along with a copy of the table. */
static ldx_status read_note(ldx_context *ctx, const ldx_snapshot *table, json_t **note) {
    ldx_status status = ldx_paimon_read_json(ctx, table->store, table->path, NOTE_NAME, note);
    if (status != LDX_OK || !ldx_same_text(ldx_paimon_text(*note, "path"), table->path)) {
        json_decref(*note);
        *note = NULL;
    }
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

static ldx_status write_note(ldx_context *ctx, const ldx_snapshot *table) {
    json_t *found = NULL, *note = json_pack("{s:s, s:s, s:s}", "catalog",
                                            ldx_rest_catalog_url(table->rest->catalog), "name",
                                            table->rest->name, "path", table->path);
    char *path = ldx_format(ctx, "%s/" NOTE_NAME, table->path);
    ldx_buffer text = {0};
    ldx_status status = path ? read_note(ctx, table, &found) : LDX_NO_MEMORY;
    if (status == LDX_OK || status == LDX_BAD_DATA)
        status = ldx_json_write(ctx, note, &text);
    if (status == LDX_OK && !json_equal(note, found))
        status = ldx_store_put(ctx, table->store, path, ldx_buffer_bytes(&text));
    ldx_buffer_release(&text);
    ldx_free(path);
    json_decref(found);
    json_decref(note);
    return status;
}

ldx_status ldx_paimon_check_not_bypassed(ldx_context *ctx, const ldx_snapshot *table) {
    json_t *note = NULL;
    if (!table->rest)
        LDX_TRY(read_note(ctx, table, &note));
    if (!note)
        return LDX_OK;
    const char *name = ldx_paimon_text(note, "name"), *url = ldx_paimon_text(note, "catalog");
    ldx_status status =
        ldx_fail(ctx, LDX_INVALID,
                 "a catalog manages this table, so only that may change it: open it as %s with "
                 "--catalog %s, or build with --sidecar. If it has left the catalog, delete %s/%s",
                 name ? name : "NAME", url ? url : "URL", table->path, NOTE_NAME);
    json_decref(note);
    return status;
}

/* ---- Snapshots ---- */

/* A request may have been carried out although its reply was lost, and a repeated one is then
 * turned down. Gives LDX_OK if the snapshot is there, and LDX_CONFLICT if another has its place. */
static ldx_status find_snapshot(ldx_context *ctx, const ldx_snapshot *table,
                                const json_t *snapshot) {
    ldx_rest_table *now;
    ldx_paimon_commit found = {0};
    ldx_status status = ask_again(ctx, table, &now);
    ldx_snapshot fresh = {.store = table->store, .path = table->path, .rest = now};
    if (status == LDX_OK)
        status =
            ldx_paimon_commit_by_id(ctx, &fresh, ldx_paimon_integer(snapshot, "id", 0), &found);
    if (status == LDX_OK &&
        !ldx_same_text(found.delta_list, ldx_paimon_text(snapshot, "deltaManifestList")))
        status = LDX_CONFLICT;
    ldx_paimon_commit_release(&found);
    ldx_rest_table_close(now);
    return status;
}

ldx_status ldx_paimon_offer_snapshot(ldx_context *ctx, const ldx_snapshot *table,
                                     const json_t *base, json_t *snapshot, bool *may_be_seen) {
    const ldx_rest_table *rest = table->rest;
    LDX_TRY(write_note(ctx, table));
    json_t *reply = NULL,
           *body = json_pack("{s:s?, s:s?, s:O, s:[]}", "tableId",
                             ldx_paimon_text(rest->reply, "id"), "baseSnapshotUuid",
                             ldx_paimon_text(base, "uuid"), "snapshot", snapshot, "statistics");
    *may_be_seen = body != NULL;
    ldx_status status = ldx_rest_table_post(ctx, rest, "/commit", body, &reply);
    const json_t *success = json_object_get(reply, "success");
    if (status == LDX_OK && json_is_false(success))
        status = ldx_fail(ctx, LDX_CONFLICT, "another writer came first");
    else if (status == LDX_OK && !json_is_true(success))
        status = ldx_fail(ctx, LDX_IO, "its reply does not say how the commit ended");
    json_decref(reply);
    json_decref(body);
    if (status == LDX_OK || !*may_be_seen)
        return status;
    /* While the place is free a request may still be under way, so its files stay, for gc. */
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_status found = find_snapshot(&aside, table, snapshot);
    *may_be_seen = found != LDX_CONFLICT;
    return found == LDX_OK
               ? LDX_OK
               : ldx_failed_in(ctx, status, "the catalog did not commit to '%s'", rest->name);
}

/* ---- Options ---- */

static ldx_status list_changes(ldx_context *ctx, json_t *before, json_t *after, json_t *changes) {
    const char *key;
    json_t *value;
    json_object_foreach(after, key, value) {
        if (!json_equal(value, json_object_get(before, key)))
            LDX_TRY(ldx_json_append(
                ctx, changes,
                json_pack("{s:s, s:s, s:O}", "action", "setOption", "key", key, "value", value)));
    }
    json_object_foreach(before, key, value) {
        if (!json_object_get(after, key))
            LDX_TRY(ldx_json_append(ctx, changes,
                                    json_pack("{s:s, s:s}", "action", "removeOption", "key", key)));
    }
    return LDX_OK;
}

static bool has_changes(const ldx_rest_table *now, const json_t *changes) {
    const json_t *options = json_object_get(json_object_get(now->reply, "schema"), "options");
    for (size_t at = 0; at < json_array_size(changes); at++) {
        const json_t *change = json_array_get(changes, at);
        if (!ldx_same_text(ldx_paimon_text(options, ldx_paimon_text(change, "key")),
                           ldx_paimon_text(change, "value")))
            return false;
    }
    return true;
}

/* The request has no condition, so only the table afterwards tells what it was applied to. */
static ldx_status confirm_changes(ldx_context *ctx, const ldx_snapshot *table, const json_t *before,
                                  const json_t *changes, int64_t *id) {
    ldx_rest_table *now;
    ldx_status status = ask_again(ctx, table, &now);
    if (status == LDX_OK) {
        *id = schema_id(now);
        const json_t *fields = json_object_get(json_object_get(now->reply, "schema"), "fields");
        if (!json_equal(fields, json_object_get(before, "fields")))
            status = ldx_fail(ctx, LDX_CONFLICT, "another writer changed the table's schema");
        else if (!has_changes(now, changes))
            status = ldx_fail(ctx, LDX_IO, "it did not keep them");
    }
    ldx_rest_table_close(now);
    return status;
}

ldx_status ldx_paimon_offer_options(ldx_context *ctx, const ldx_snapshot *table,
                                    const json_t *schema, json_t *options, int64_t *id) {
    json_t *body = json_pack("{s:[]}", "changes"), *changes = json_object_get(body, "changes");
    ldx_status status = body ? write_note(ctx, table) : ldx_fail_no_memory(ctx);
    if (status == LDX_OK)
        status = list_changes(ctx, json_object_get(schema, "options"), options, changes);
    if (status == LDX_OK) {
        *id += 1; /* unless the catalog says otherwise */
        status = ldx_rest_table_post(ctx, table->rest, NULL, body, NULL);
    }
    if (status == LDX_OK)
        status = confirm_changes(ctx, table, schema, changes, id);
    json_decref(body);
    return ldx_failed_in(ctx, status,
                         "cannot have the catalog change the options of '%s' (an index that is "
                         "built with --sidecar needs none)",
                         table->rest->name);
}
