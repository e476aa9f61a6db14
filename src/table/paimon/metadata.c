/* Finds and reads a Paimon table's snapshot files and Avro files. */
#include "table/paimon/metadata.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/text.h"
#include "table/paimon/managed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SNAPSHOT_PATH "%s/snapshot/snapshot-%" PRId64

enum { MAX_ID_DIGITS = 18, MOST_LISTINGS = 10 };

static ldx_status get(ldx_context *ctx, ldx_store *store, const char *path, ldx_buffer *bytes) {
    return path ? ldx_store_get(ctx, store, path, bytes) : LDX_NO_MEMORY;
}

ldx_status ldx_paimon_read_json(ldx_context *ctx, ldx_store *store, const char *root,
                                const char *name, json_t **json) {
    ldx_buffer text = {0};
    char *path = ldx_format(ctx, "%s/%s", root, name);
    ldx_status status = get(ctx, store, path, &text);
    if (status == LDX_OK)
        status = ldx_json_parse(ctx, ldx_buffer_bytes(&text), path, json);
    ldx_free(path);
    ldx_buffer_release(&text);
    return status;
}

/* The commit takes over `json`, which is that of the file `root`/`name`. */
static ldx_status parse_commit(ldx_context *ctx, json_t *json, const char *root, const char *name,
                               ldx_paimon_commit *commit) {
    *commit = (ldx_paimon_commit){
        .json = json,
        .id = ldx_paimon_integer(json, "id", -1),
        .schema_id = ldx_paimon_integer(json, "schemaId", -1),
        .next_row_id = ldx_paimon_integer(json, "nextRowId", 0),
        .is_tag = ldx_starts_with(name, "tag/"),
        .kind = ldx_paimon_text(json, "commitKind"),
        .base_list = ldx_paimon_text(json, "baseManifestList"),
        .delta_list = ldx_paimon_text(json, "deltaManifestList"),
        .changelog_list = ldx_paimon_text(json, "changelogManifestList"),
        .index_manifest = ldx_paimon_text(json, "indexManifest"),
    };
    int64_t version = ldx_paimon_integer(json, "version", 1);
    if (version > LDX_PAIMON_FORMAT_VERSION)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s/%s is in Paimon's snapshot format %" PRId64
                        ", and lakedex reads up to %d; upgrade lakedex",
                        root, name, version, LDX_PAIMON_FORMAT_VERSION);
    if (commit->id < 1 || commit->id == INT64_MAX || commit->schema_id < 0 || !commit->kind ||
        !commit->base_list || !commit->delta_list)
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "%s/%s is damaged: it lacks a valid id, schema, kind or manifest list",
                        root, name);
    return LDX_OK;
}

ldx_status ldx_paimon_commit_read(ldx_context *ctx, ldx_store *store, const char *root,
                                  const char *name, ldx_paimon_commit *commit) {
    json_t *json = NULL;
    LDX_TRY(ldx_paimon_read_json(ctx, store, root, name, &json));
    return parse_commit(ctx, json, root, name, commit);
}

ldx_status ldx_paimon_commit_by_id(ldx_context *ctx, const ldx_snapshot *table, int64_t id,
                                   ldx_paimon_commit *commit) {
    char name[64];
    snprintf(name, sizeof name, "snapshot/snapshot-%" PRId64, id);
    int64_t newest;
    if (ldx_paimon_managed_id(table, &newest) && id >= newest) {
        if (id > newest || id == 0)
            return ldx_fail(ctx, LDX_NOT_FOUND, "the catalog has no snapshot %" PRId64, id);
        json_t *told = ldx_paimon_managed_snapshot(table);
        return told ? parse_commit(ctx, told, table->path, name, commit) : ldx_fail_no_memory(ctx);
    }
    LDX_TRY(ldx_paimon_commit_read(ctx, table->store, table->path, name, commit));
    if (commit->id != id)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s/%s is damaged: it has the id %" PRId64, table->path,
                        name, commit->id);
    return LDX_OK;
}

void ldx_paimon_commit_release(ldx_paimon_commit *commit) {
    json_decref(commit->json);
    *commit = (ldx_paimon_commit){0};
}

static bool parse_id(const char *text, size_t size, int64_t *id) {
    if (size == 0 || size > MAX_ID_DIGITS)
        return false;
    *id = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] < '0' || text[i] > '9')
            return false;
        *id = *id * 10 + (text[i] - '0');
    }
    return true;
}

/* A listing of the files `root`/`kind`/`kind`-*. */
typedef struct listing {
    ldx_store *store;
    const char *root, *kind;
    ldx_paimon_commit_fn visit;
    void *payload;
} listing;

static ldx_status list(ldx_context *ctx, listing *listed, ldx_entry_fn visit) {
    char *folder = ldx_format(ctx, "%s/%s", listed->root, listed->kind);
    ldx_status status =
        folder ? ldx_store_list(ctx, listed->store, folder, visit, listed) : LDX_NO_MEMORY;
    ldx_free(folder);
    return status;
}

/* What follows the kind and its dash, or NULL for another file. */
static const char *label_of(const listing *listed, const ldx_entry *entry) {
    size_t size = strlen(listed->kind);
    bool matches =
        !entry->is_folder && ldx_starts_with(entry->name, listed->kind) && entry->name[size] == '-';
    return matches ? entry->name + size + 1 : NULL;
}

static ldx_status visit_commit(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const listing *listed = payload;
    if (!label_of(listed, entry))
        return LDX_OK;
    ldx_paimon_commit commit = {0};
    char *name = ldx_format(ctx, "%s/%s", listed->kind, entry->name);
    ldx_status status =
        name ? ldx_paimon_commit_read(ctx, listed->store, listed->root, name, &commit)
             : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = listed->visit(ctx, listed->payload, &commit);
    ldx_paimon_commit_release(&commit);
    ldx_free(name);
    return status;
}

ldx_status ldx_paimon_visit_commits(ldx_context *ctx, ldx_store *store, const char *root,
                                    const char *kind, ldx_paimon_commit_fn visit, void *payload) {
    return list(ctx, &(listing){store, root, kind, visit, payload}, visit_commit);
}

static ldx_status collect_id(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const listing *listed = payload;
    const char *label = label_of(listed, entry);
    int64_t id;
    if (!label || !parse_id(label, strlen(label), &id))
        return LDX_OK;
    return ldx_buffer_append(ctx, listed->payload, &id, sizeof id);
}

static int compare_ids(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

ldx_status ldx_paimon_list_ids(ldx_context *ctx, ldx_store *store, const char *root,
                               const char *kind, ldx_buffer *ids) {
    LDX_TRY(list(ctx, &(listing){store, root, kind, .payload = ids}, collect_id));
    if (ids->size > 0)
        qsort(ids->data, LDX_BUFFER_COUNT(ids, int64_t), sizeof(int64_t), compare_ids);
    return LDX_OK;
}

typedef struct recent_walk {
    const ldx_snapshot *table;
    int64_t last_id; /* that has been visited, or passed over */
    ldx_paimon_commit_fn visit;
    void *payload;
} recent_walk;

static ldx_status visit_content(ldx_context *ctx, void *payload, const char *path,
                                ldx_bytes content) {
    recent_walk *walk = payload;
    const char *root = walk->table->path;
    json_t *json;
    LDX_TRY(ldx_json_parse(ctx, content, path, &json));
    ldx_paimon_commit commit;
    ldx_status status = parse_commit(ctx, json, root, path + strlen(root) + 1, &commit);
    walk->last_id = commit.id;
    if (status == LDX_OK)
        status = walk->visit(ctx, walk->payload, &commit);
    ldx_paimon_commit_release(&commit);
    return status;
}

/* LDX_NOT_FOUND if one expired after it was listed. */
static ldx_status visit_listed(ldx_context *ctx, recent_walk *walk) {
    const ldx_snapshot *table = walk->table;
    ldx_buffer ids = {0}, paths = {0};
    ldx_arena arena = {0};
    ldx_status status = ldx_paimon_list_ids(ctx, table->store, table->path, "snapshot", &ids);
    for (size_t i = 0; status == LDX_OK && i < LDX_BUFFER_COUNT(&ids, int64_t); i++) {
        int64_t id = LDX_BUFFER_ITEMS(&ids, int64_t)[i];
        if (id <= walk->last_id || id > table->version)
            continue;
        const char *path = ldx_arena_format(ctx, &arena, SNAPSHOT_PATH, table->path, id);
        status =
            path ? ldx_buffer_append(ctx, &paths, (const void *)&path, sizeof path) : LDX_NO_MEMORY;
    }
    if (status == LDX_OK && paths.size > 0)
        status = ldx_store_get_each(ctx, table->store, LDX_BUFFER_ITEMS(&paths, const char *),
                                    LDX_BUFFER_COUNT(&paths, const char *), visit_content, walk);
    ldx_arena_release(&arena);
    ldx_buffer_release(&paths);
    ldx_buffer_release(&ids);
    return status;
}

ldx_status ldx_paimon_visit_recent(ldx_context *ctx, const ldx_snapshot *table, int64_t after,
                                   ldx_paimon_commit_fn visit, void *payload) {
    recent_walk walk = {.table = table, .last_id = after, .visit = visit, .payload = payload};
    ldx_status status = LDX_NOT_FOUND;
    for (int listings = 0; status == LDX_NOT_FOUND && listings < MOST_LISTINGS; listings++)
        status = visit_listed(ctx, &walk);
    int64_t newest;
    if (status != LDX_OK || walk.last_id >= table->version ||
        !ldx_paimon_managed_id(table, &newest) || newest != table->version)
        return status;
    ldx_paimon_commit commit = {0}; /* the catalog has not written its file yet */
    status = ldx_paimon_commit_by_id(ctx, table, newest, &commit);
    if (status == LDX_OK)
        status = visit(ctx, payload, &commit);
    ldx_paimon_commit_release(&commit);
    return status;
}

static ldx_status collect_tagged_id(ldx_context *ctx, void *ids, ldx_paimon_commit *tag) {
    return ldx_buffer_append(ctx, ids, &tag->id, sizeof tag->id);
}

ldx_status ldx_paimon_list_versions(ldx_context *ctx, ldx_snapshot *table, ldx_buffer *ids) {
    LDX_TRY(ldx_paimon_list_ids(ctx, table->store, table->path, "snapshot", ids));
    int64_t newest;
    if (ldx_paimon_managed_id(table, &newest) && newest > 0) {
        while (ids->size > 0 &&
               LDX_BUFFER_ITEMS(ids, int64_t)[LDX_BUFFER_COUNT(ids, int64_t) - 1] >= newest)
            ids->size -= sizeof newest;
        LDX_TRY(ldx_buffer_append(ctx, ids, &newest, sizeof newest));
    }
    return ldx_paimon_visit_commits(ctx, table->store, table->path, "tag", collect_tagged_id, ids);
}

static ldx_status has_snapshot(ldx_context *ctx, const ldx_snapshot *table, int64_t id,
                               bool *exists) {
    char *path = ldx_format(ctx, SNAPSHOT_PATH, table->path, id);
    ldx_status status = path ? ldx_store_exists(ctx, table->store, path, exists) : LDX_NO_MEMORY;
    ldx_free(path);
    return status;
}

void ldx_paimon_expect_no_snapshot(ldx_context *ctx, ldx_store *store, const char *root,
                                   int64_t id) {
    ldx_store_expect(ctx, store, LDX_ASK_STAT, SNAPSHOT_PATH, root, id);
}

void ldx_paimon_expect_newest(ldx_context *ctx, ldx_store *store, const char *root,
                              const ldx_snapshot *likely) {
    ldx_store_expect(ctx, store, LDX_ASK_FILE, "%s/snapshot/LATEST", root);
    if (likely)
        ldx_paimon_expect_no_snapshot(ctx, store, root, likely->version + 1);
}

void ldx_paimon_expect_schema(ldx_context *ctx, const ldx_snapshot *table, int64_t id) {
    ldx_store_expect(ctx, table->store, LDX_ASK_NEXT_FILE, LDX_PAIMON_SCHEMA_PATH, table->path, id);
}

void ldx_paimon_expect_manifest(ldx_context *ctx, const ldx_snapshot *table, const char *name) {
    if (name)
        ldx_store_expect(ctx, table->store, LDX_ASK_FILE, "%s/manifest/%s", table->path, name);
}

/* The hint spares a listing. It is written after the snapshot, so it may be missing or old. */
static ldx_status read_hint(ldx_context *ctx, const ldx_snapshot *table, int64_t *id,
                            bool *is_right) {
    ldx_buffer text = {0};
    char *path = ldx_format(ctx, "%s/snapshot/LATEST", table->path);
    ldx_status status = get(ctx, table->store, path, &text);
    bool is_number = status == LDX_OK && parse_id((const char *)text.data, text.size, id);
    ldx_free(path);
    ldx_buffer_release(&text);
    if (!is_number)
        return status == LDX_NOT_FOUND ? LDX_OK : status;
    bool has_next;
    LDX_TRY(has_snapshot(ctx, table, *id + 1, &has_next));
    /* Snapshots expire in order, so this one must be seen after the next was not. */
    ldx_store_forget(ctx, table->path, "/snapshot");
    if (has_next)
        return LDX_OK;
    ldx_store_expect(ctx, table->store, LDX_ASK_NEXT_FILE, SNAPSHOT_PATH, table->path, *id);
    return has_snapshot(ctx, table, *id, is_right);
}

ldx_status ldx_paimon_newest_id(ldx_context *ctx, const ldx_snapshot *table, int64_t *id) {
    if (ldx_paimon_managed_id(table, id))
        return LDX_OK;
    bool is_right = false;
    LDX_TRY(read_hint(ctx, table, id, &is_right));
    if (is_right)
        return LDX_OK;
    ldx_buffer ids = {0};
    ldx_status status = ldx_paimon_list_ids(ctx, table->store, table->path, "snapshot", &ids);
    size_t count = LDX_BUFFER_COUNT(&ids, int64_t);
    *id = count > 0 ? LDX_BUFFER_ITEMS(&ids, int64_t)[count - 1] : 0;
    ldx_buffer_release(&ids);
    return status;
}

static ldx_status read_tag(ldx_context *ctx, const ldx_snapshot *table, const char *tag,
                           ldx_paimon_commit *commit) {
    char *name = ldx_format(ctx, "tag/tag-%s", tag);
    if (!name)
        return LDX_NO_MEMORY;
    ldx_status status = strchr(tag, '/')
                            ? LDX_NOT_FOUND
                            : ldx_paimon_commit_read(ctx, table->store, table->path, name, commit);
    ldx_free(name);
    return status;
}

/* `payload` is a commit that has only the wanted id so far. */
static ldx_status take_if_wanted(ldx_context *ctx, void *payload, ldx_paimon_commit *tag) {
    (void)ctx;
    ldx_paimon_commit *wanted = payload;
    if (!wanted->json && tag->id == wanted->id) {
        *wanted = *tag;
        *tag = (ldx_paimon_commit){0};
    }
    return LDX_OK;
}

/* A tag keeps a snapshot alive after it has expired. */
static ldx_status read_tagged(ldx_context *ctx, const ldx_snapshot *table, int64_t id,
                              ldx_paimon_commit *commit) {
    commit->id = id;
    LDX_TRY(
        ldx_paimon_visit_commits(ctx, table->store, table->path, "tag", take_if_wanted, commit));
    return commit->json ? LDX_OK : LDX_NOT_FOUND;
}

ldx_status ldx_paimon_commit_at(ldx_context *ctx, const ldx_snapshot *table,
                                const ldx_table_address *address, ldx_paimon_commit *commit) {
    const char *at = address->at;
    ldx_status status = LDX_NOT_FOUND;
    int64_t id = 0;
    bool is_number = at && parse_id(at, strlen(at), &id);
    if (at && !address->by_number) /* as in stock readers, a tag comes first */
        status = read_tag(ctx, table, at, commit);
    if (is_number && address->by_number && id == 0)
        return LDX_OK;
    if (is_number && status == LDX_NOT_FOUND)
        status = ldx_paimon_commit_by_id(ctx, table, id, commit);
    if (is_number && status == LDX_NOT_FOUND)
        status = read_tagged(ctx, table, id, commit);
    if (status != LDX_NOT_FOUND)
        return status;
    LDX_TRY(ldx_paimon_newest_id(ctx, table, &id));
    if (at)
        return ldx_fail(ctx, LDX_NOT_FOUND,
                        "the Paimon table %s has no snapshot or tag '%s', or it has expired; the "
                        "newest snapshot is %" PRId64,
                        table->path, at, id);
    return id > 0 ? ldx_paimon_commit_by_id(ctx, table, id, commit) : LDX_OK;
}

static bool opens_with(ldx_bytes content, const char *magic) {
    return content.size >= strlen(magic) && memcmp(content.data, magic, strlen(magic)) == 0;
}

ldx_status ldx_paimon_decode_records(ldx_context *ctx, const char *path, ldx_bytes content,
                                     ldx_avro_record_fn visit, void *payload, json_t **schema) {
    if (opens_with(content, "ORC") || opens_with(content, "PAR1"))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s is a manifest in %s, and lakedex reads only Avro ones; copy the table "
                        "to one with manifest.format=avro",
                        path, opens_with(content, "ORC") ? "ORC" : "Parquet");
    return ldx_failed_in(ctx, ldx_avro_read(ctx, content, visit, payload, schema), "%s", path);
}

ldx_status ldx_paimon_visit_records(ldx_context *ctx, const ldx_snapshot *table, const char *name,
                                    ldx_avro_record_fn visit, void *payload, json_t **schema) {
    LDX_TRY(ldx_poll(ctx));
    ldx_buffer bytes = {0};
    char *path = ldx_format(ctx, "%s/manifest/%s", table->path, name);
    ldx_status status = get(ctx, table->store, path, &bytes);
    if (status == LDX_OK)
        status =
            ldx_paimon_decode_records(ctx, path, ldx_buffer_bytes(&bytes), visit, payload, schema);
    ldx_free(path);
    ldx_buffer_release(&bytes);
    return status;
}

static ldx_status keep_record(ldx_context *ctx, void *records, json_t *record) {
    if (!ldx_paimon_text(record, "_FILE_NAME"))
        return ldx_fail(ctx, LDX_BAD_DATA, "an entry names no file");
    return ldx_json_append(ctx, records, json_incref(record));
}

ldx_status ldx_paimon_read_records(ldx_context *ctx, const ldx_snapshot *table, const char *name,
                                   json_t *records, json_t **schema) {
    if (!records)
        return ldx_fail_no_memory(ctx);
    return ldx_paimon_visit_records(ctx, table, name, keep_record, records, schema);
}
