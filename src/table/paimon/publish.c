/* One attempt at an index-only commit: a new index manifest, the same data manifests in a new base
 * list, an empty delta list, and the next snapshot, which is put only if it is absent, or offered
 * to the table's catalog. Table options that the indexes need are set just before it, and those
 * that they no longer need are taken back after it. */
#include "base/call.h"
#include "base/clock.h"
#include "base/text.h"
#include "table/paimon/managed.h"
#include "table/paimon/settings.h"
#include "table/rest/rest.h"

#include <string.h>

/* Java takes the first branch of a union for null. */
#define FIELD(name, type) "{\"name\":\"" name "\",\"type\":" type "}"
#define OPTIONAL(name, type) "{\"name\":\"" name "\",\"type\":[\"null\"," type "],\"default\":null}"
#define RECORD(name, fields) "{\"type\":\"record\",\"name\":\"" name "\",\"fields\":[" fields "]}"
#define ARRAY(items) "{\"type\":\"array\",\"items\":" items "}"
#define INT "\"int\""
#define LONG "\"long\""
#define BYTES "\"bytes\""
#define STRING "\"string\""

/* clang-format off */
static const char index_entry_schema[] = RECORD("record",
    FIELD("_VERSION", INT) ","
    FIELD("_KIND", INT) ","
    FIELD("_PARTITION", BYTES) ","
    FIELD("_BUCKET", INT) ","
    FIELD("_INDEX_TYPE", STRING) ","
    FIELD("_FILE_NAME", STRING) ","
    FIELD("_FILE_SIZE", LONG) ","
    FIELD("_ROW_COUNT", LONG) ","
    OPTIONAL("_DELETIONS_VECTORS_RANGES", ARRAY(RECORD("record__DELETIONS_VECTORS_RANGES",
        FIELD("f0", STRING) ","
        FIELD("f1", INT) ","
        FIELD("f2", INT) ","
        OPTIONAL("_CARDINALITY", LONG)))) ","
    OPTIONAL("_EXTERNAL_PATH", STRING) ","
    OPTIONAL("_GLOBAL_INDEX", RECORD("record__GLOBAL_INDEX",
        FIELD("_ROW_RANGE_START", LONG) ","
        FIELD("_ROW_RANGE_END", LONG) ","
        FIELD("_INDEX_FIELD_ID", INT) ","
        OPTIONAL("_EXTRA_FIELD_IDS", ARRAY(INT)) ","
        OPTIONAL("_INDEX_META", BYTES) ","
        OPTIONAL("_SOURCE_META", BYTES))));
/* clang-format on */

/* These describe one commit. Every other key of a snapshot is state, and is carried on. */
static const char *const keys_of_one_commit[] = {"changelogManifestList",
                                                 "changelogManifestListSize",
                                                 "changelogRecordCount",
                                                 "logOffsets",
                                                 "operation",
                                                 "properties"};

enum { INDEX_MANIFEST, BASE_LIST, DELTA_LIST, FILE_COUNT };

typedef struct written_file {
    const char *name;
    const char *path;
    ldx_buffer bytes;
} written_file;

typedef struct attempt {
    ldx_paimon_catalog *catalog;
    const ldx_paimon_table *table;
    char uuid[LDX_UUID_TEXT_SIZE];
    json_t *entries;                 /* of the new index manifest */
    json_t *removed;                 /* each removed entry, by its file name */
    json_t *snapshot;                /* the new one */
    json_t *manifests, *list_schema; /* of the new base list */
    written_file files[FILE_COUNT];
    int64_t schema_id; /* of the new snapshot */
    bool may_have_landed;
    bool has_spare_options;
    ldx_arena arena;
} attempt;

static ldx_status keep_others(ldx_context *ctx, attempt *commit, const ldx_change *change) {
    for (size_t i = 0; i < change->removed_count; i++) {
        const ldx_file_set *files = &change->removed[i]->files;
        for (size_t at = 0; at < ldx_file_set_count(files); at++)
            LDX_TRY(ldx_json_set(ctx, commit->removed,
                                 ldx_last_name(ldx_file_set_at(files, at)->path), json_null()));
    }
    for (size_t i = 0; i < json_array_size(commit->table->index_entries); i++) {
        json_t *entry = json_array_get(commit->table->index_entries, i);
        const char *name = ldx_paimon_text(entry, "_FILE_NAME");
        if (json_object_get(commit->removed, name))
            LDX_TRY(ldx_json_set(ctx, commit->removed, name, json_incref(entry)));
        else
            LDX_TRY(ldx_json_append(ctx, commit->entries, json_incref(entry)));
    }
    return LDX_OK;
}

/* Refuses what stock readers would throw on, and gives the name under which the column's other
 * entries know the type. */
static ldx_status check_neighbours(ldx_context *ctx, const attempt *commit,
                                   const ldx_segment_record *record, const char **type_name) {
    const ldx_paimon_index_type *type = ldx_paimon_index_type_named(record->type);
    ldx_range ids;
    LDX_TRY(ldx_paimon_covered_ids(ctx, record, &ids));
    if (!type || (type->is_vector && ldx_file_set_count(&record->files) > 1))
        return ldx_fail(ctx, LDX_INVALID, "Paimon's manifest cannot hold the %s segment %s",
                        record->type, record->id);
    *type_name = type->name;
    for (size_t i = 0; i < json_array_size(commit->entries); i++) {
        const json_t *entry = json_array_get(commit->entries, i);
        const json_t *index = json_object_get(entry, "_GLOBAL_INDEX");
        const char *other = ldx_paimon_text(entry, "_INDEX_TYPE");
        if (!other || ldx_paimon_integer(index, "_INDEX_FIELD_ID", -1) != record->column_id)
            continue;
        bool is_same_type = ldx_paimon_index_type_named(other) == type;
        if (!is_same_type && type->is_vector)
            return ldx_fail(ctx, LDX_INVALID,
                            "column '%s' has a %s index, and Paimon's readers allow one type on a "
                            "vector column; use --replace to swap it for %s",
                            record->column_name, other, record->type);
        if (!is_same_type)
            continue;
        *type_name = other;
        if ((uint64_t)ldx_paimon_integer(index, "_ROW_RANGE_START", 0) < ldx_range_end(ids) &&
            (uint64_t)ldx_paimon_integer(index, "_ROW_RANGE_END", 0) >= ids.first)
            return ldx_fail(ctx, LDX_INVALID,
                            "the new rows %" PRIu64 " to %" PRIu64 " of column '%s' overlap the "
                            "index file %s; run optimize, or build with --replace",
                            ids.first, ldx_range_end(ids) - 1, record->column_name,
                            ldx_paimon_text(entry, "_FILE_NAME"));
    }
    return LDX_OK;
}

/* An entry for a new file, with the partition and bucket of its rows. */
static ldx_status start_entry(ldx_context *ctx, attempt *commit, const ldx_segment_record *record,
                              const ldx_file *file, json_t **entry) {
    const ldx_snapshot *snapshot = &commit->table->base;
    ldx_range ids;
    LDX_TRY(ldx_paimon_covered_ids(ctx, record, &ids));
    uint64_t position = ldx_id_map_position(&snapshot->row_ids, ids.first);
    const char *expected = ldx_arena_format(ctx, &commit->arena, "%s/index/%s", snapshot->path,
                                            ldx_last_name(file->path));
    if (!expected)
        return LDX_NO_MEMORY;
    if (position == LDX_NO_ROW || strcmp(file->path, expected) != 0)
        return ldx_fail(ctx, LDX_INVALID, "%s is not an index file for live rows of this table",
                        file->path);
    const ldx_paimon_file *data =
        commit->table->groups[ldx_snapshot_part_at(snapshot, position)].files;
    *entry = json_pack("{s:o, s:I}", "_PARTITION", ldx_avro_from_bytes(data->partition), "_BUCKET",
                       (json_int_t)data->bucket);
    return LDX_OK;
}

static ldx_status add_entries(ldx_context *ctx, attempt *commit, const ldx_segment_record *record) {
    const char *type_name = NULL;
    LDX_TRY(check_neighbours(ctx, commit, record, &type_name));
    for (size_t i = 0; i < ldx_file_set_count(&record->files); i++) {
        const ldx_file *file = ldx_file_set_at(&record->files, i);
        /* A file that is added back keeps whatever else its entry said. */
        json_t *entry = json_deep_copy(json_object_get(commit->removed, ldx_last_name(file->path)));
        if (!entry)
            LDX_TRY(start_entry(ctx, commit, record, file, &entry));
        LDX_TRY(ldx_json_append(ctx, commit->entries, entry));
        LDX_TRY(ldx_json_set(ctx, entry, "_INDEX_TYPE", json_string(type_name)));
        LDX_TRY(ldx_paimon_fill_entry(ctx, record, file, entry));
    }
    return LDX_OK;
}

static ldx_status encode_manifest(ldx_context *ctx, attempt *commit, const char *kind,
                                  const json_t *schema, const json_t *records, written_file *file) {
    /* The caller's UUID may recur, so the number at the end makes the name unique. */
    ldx_uuid random;
    LDX_TRY(ldx_uuid_random(ctx, &random));
    uint32_t number = (uint32_t)ldx_hash(&random, sizeof random, 0) >> 1;
    LDX_TRY(ldx_failed_in(ctx, ldx_avro_write(ctx, schema, records, &file->bytes),
                          "cannot write the table's %s", kind));
    file->name =
        ldx_arena_format(ctx, &commit->arena, "%s-%s-%" PRIu32, kind, commit->uuid, number);
    if (file->name)
        file->path = ldx_arena_format(ctx, &commit->arena, "%s/manifest/%s",
                                      commit->table->base.path, file->name);
    return file->path ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status encode_index_manifest(ldx_context *ctx, attempt *commit) {
    json_t *needed;
    ldx_bytes text = ldx_bytes_of(index_entry_schema);
    LDX_TRY(ldx_json_parse(ctx, text, "the index manifest's schema", &needed));
    json_t *schema =
        json_deep_copy(commit->table->index_schema ? commit->table->index_schema : needed);
    ldx_status status = schema ? ldx_avro_widen(ctx, schema, needed) : ldx_fail_no_memory(ctx);
    if (status == LDX_OK)
        status = encode_manifest(ctx, commit, "index-manifest", schema, commit->entries,
                                 &commit->files[INDEX_MANIFEST]);
    json_decref(needed);
    json_decref(schema);
    return status;
}

/* The old delta moves into the base: streaming readers would otherwise see its rows again. */
static ldx_status read_lists(ldx_context *ctx, attempt *commit) {
    const ldx_paimon_table *table = commit->table;
    json_t *base_schema = NULL;
    commit->manifests = json_array();
    ldx_status status = ldx_paimon_read_records(ctx, &table->base, table->commit.base_list,
                                                commit->manifests, &base_schema);
    if (status == LDX_OK)
        status = ldx_paimon_read_records(ctx, &table->base, table->commit.delta_list,
                                         commit->manifests, &commit->list_schema);
    if (status == LDX_OK)
        status = ldx_avro_widen(ctx, commit->list_schema, base_schema);
    json_decref(base_schema);
    return status;
}

static ldx_status put_manifest(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const attempt *commit = payload;
    return ldx_store_put(ctx, commit->table->base.store, commit->files[item].path,
                         ldx_buffer_bytes(&commit->files[item].bytes));
}

static ldx_status write_manifests(ldx_context *ctx, attempt *commit) {
    LDX_TRY(encode_index_manifest(ctx, commit));
    LDX_TRY(encode_manifest(ctx, commit, "manifest-list", commit->list_schema, commit->manifests,
                            &commit->files[BASE_LIST]));
    LDX_TRY(encode_manifest(ctx, commit, "manifest-list", commit->list_schema, NULL,
                            &commit->files[DELTA_LIST]));
    return ldx_store_loop(commit->table->base.store, ldx_serial_for)(ctx, FILE_COUNT, put_manifest,
                                                                     commit);
}

static ldx_status describe_snapshot(ldx_context *ctx, attempt *commit) {
    const ldx_paimon_table *table = commit->table;
    ldx_uuid random;
    char uuid[LDX_UUID_TEXT_SIZE];
    LDX_TRY(ldx_uuid_random(ctx, &random));
    ldx_uuid_format(&random, uuid);
    for (size_t i = 0; i < LDX_COUNT_OF(keys_of_one_commit); i++)
        json_object_del(commit->snapshot, keys_of_one_commit[i]);
    if (commit->schema_id != table->commit.schema_id) /* they name the old schema */
        json_object_del(commit->snapshot, "statistics");
    const written_file *files = commit->files;
    /* clang-format off */
    json_t *news = json_pack("{s:i, s:s, s:I, s:I, s:s, s:I, s:s, s:I, s:s, s:s+, s:s, s:I, s:s, s:I, s:i}",
        "version", LDX_PAIMON_FORMAT_VERSION,
        "uuid", uuid,
        "id", (json_int_t)table->commit.id + 1,
        "schemaId", (json_int_t)commit->schema_id,
        "baseManifestList", files[BASE_LIST].name,
        "baseManifestListSize", (json_int_t)files[BASE_LIST].bytes.size,
        "deltaManifestList", files[DELTA_LIST].name,
        "deltaManifestListSize", (json_int_t)files[DELTA_LIST].bytes.size,
        "indexManifest", files[INDEX_MANIFEST].name,
        "commitUser", LDX_PAIMON_USER_PREFIX, commit->uuid,
        "writerVersion", "lakedex-" LDX_VERSION,
        "commitIdentifier", (json_int_t)INT64_MAX, /* as in every batch commit */
        "commitKind", "APPEND",
        "timeMillis", (json_int_t)ldx_clock_unix_millis(),
        "deltaRecordCount", 0);
    /* clang-format on */
    return json_object_update_new(commit->snapshot, news) == 0 ? LDX_OK : ldx_fail_no_memory(ctx);
}

static ldx_status put_snapshot(ldx_context *ctx, attempt *commit) {
    const ldx_snapshot *table = &commit->table->base;
    if (table->rest && table->rest->takes_commits)
        return ldx_paimon_offer_snapshot(ctx, table, commit->table->commit.json, commit->snapshot,
                                         &commit->may_have_landed);
    const char *hint_path =
        ldx_arena_format(ctx, &commit->arena, "%s/snapshot/LATEST", table->path);
    const char *hint = ldx_arena_format(ctx, &commit->arena, "%" PRId64, table->version + 1);
    if (!hint_path || !hint)
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_paimon_put_numbered(ctx, table, "snapshot", commit->snapshot, false,
                                    &commit->may_have_landed));
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_bytes hint_bytes = ldx_bytes_of(hint);
    if (ldx_store_put(&aside, table->store, hint_path, hint_bytes) != LDX_OK)
        ldx_warn(ctx, "the commit is done, but its hint was not written: %s", aside.error.message);
    return LDX_OK;
}

static ldx_status check_same_snapshot(ldx_context *ctx, const ldx_paimon_table *table) {
    ldx_paimon_commit found = {0};
    ldx_status status = ldx_paimon_commit_by_id(ctx, &table->base, table->commit.id, &found);
    if (status == LDX_NOT_FOUND ||
        (status == LDX_OK && !json_equal(found.json, table->commit.json)))
        status = ldx_fail(ctx, LDX_CONFLICT, "another writer rolled back snapshot %" PRId64,
                          table->commit.id);
    ldx_paimon_commit_release(&found);
    return status;
}

/* A schema changes without a snapshot. */
static ldx_status check_same_schema(ldx_context *ctx, attempt *commit) {
    const ldx_snapshot *table = &commit->table->base;
    bool has_changed;
    if (table->rest) {
        int64_t schema_id;
        LDX_TRY(ldx_paimon_read_newest_ids(ctx, table, &(int64_t){0}, &schema_id));
        has_changed = schema_id > commit->schema_id;
    } else {
        const char *next = ldx_arena_format(ctx, &commit->arena, LDX_PAIMON_SCHEMA_PATH,
                                            table->path, commit->schema_id + 1);
        LDX_TRY(next ? ldx_store_exists(ctx, table->store, next, &has_changed) : LDX_NO_MEMORY);
    }
    return has_changed ? ldx_fail(ctx, LDX_CONFLICT, "another writer changed the table's schema")
                       : LDX_OK;
}

/* The next id is free also after a rollback, or once it has expired, and a rollback gives an id to
 * another snapshot. A catalog that takes the commit sees to both itself. */
static ldx_status check_still_newest(ldx_context *ctx, attempt *commit) {
    const ldx_snapshot *table = &commit->table->base;
    int64_t newest;
    LDX_TRY(ldx_paimon_newest_id(ctx, table, &newest));
    if (newest != table->version)
        return ldx_fail(ctx, LDX_CONFLICT,
                        "another writer moved the table from snapshot %" PRId64 " to %" PRId64,
                        table->version, newest);
    LDX_TRY(check_same_snapshot(ctx, commit->table));
    return check_same_schema(ctx, commit);
}

static ldx_status check_and_read(ldx_context *ctx, attempt *commit) {
    const ldx_snapshot *table = &commit->table->base;
    ldx_lookahead scope;
    ldx_lookahead_begin(ctx, &scope);
    if (!table->rest)
        ldx_paimon_expect_newest(ctx, table->store, table->path, table);
    ldx_status status = ldx_paimon_check_not_bypassed(ctx, table);
    if (!table->rest)
        ldx_store_expect(ctx, table->store, LDX_ASK_STAT, LDX_PAIMON_SCHEMA_PATH, table->path,
                         commit->schema_id + 1);
    ldx_paimon_expect_manifest(ctx, table, commit->table->commit.base_list);
    ldx_paimon_expect_manifest(ctx, table, commit->table->commit.delta_list);
    if (status == LDX_OK)
        status = check_still_newest(ctx, commit);
    if (status == LDX_OK)
        status = read_lists(ctx, commit);
    ldx_lookahead_end(&scope);
    return status;
}

static ldx_status run(ldx_context *ctx, attempt *commit, const ldx_change *change) {
    if (!commit->entries || !commit->removed || !commit->snapshot)
        return ldx_fail_no_memory(ctx);
    LDX_TRY(check_and_read(ctx, commit));
    LDX_TRY(keep_others(ctx, commit, change));
    for (size_t i = 0; i < change->added_count; i++)
        LDX_TRY(add_entries(ctx, commit, change->added[i]));
    LDX_TRY(ldx_paimon_check_never_dropped(ctx, commit->table, change, commit->removed));
    if (change->insists && change->added_count > 0)
        LDX_TRY(ldx_paimon_warn_of_harm(ctx, &commit->catalog->base, change->added[0]));
    /* Notes belong to their segment, whether or not this attempt lands, and go with it in gc. */
    for (size_t i = 0; i < change->added_count; i++) {
        if (!ldx_paimon_index_type_named(change->added[i]->type)->is_vector)
            LDX_TRY(ldx_advice_store(ctx, &commit->catalog->base, change->added[i],
                                     LDX_PAIMON_COLUMN_TYPE));
    }
    LDX_TRY(write_manifests(ctx, commit));
    ldx_paimon_indexes indexes = {.catalog = commit->catalog, .change = change};
    LDX_TRY(ldx_paimon_has_spare_options(ctx, indexes, &commit->has_spare_options));
    LDX_TRY(ldx_paimon_set_options(ctx, indexes, &commit->schema_id, change->settings));
    LDX_TRY(describe_snapshot(ctx, commit));
    return put_snapshot(ctx, commit);
}

/* After a commit, options may be spare, or another process may have just taken back one that the
 * new index needs. After a failure, those that were set for it go again, and go unreported. */
static void mend_options(ldx_context *ctx, attempt *commit, bool has_landed, ldx_buffer *settings) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_buffer unreported = {0};
    bool is_due = has_landed
                      ? commit->has_spare_options || check_same_schema(&aside, commit) != LDX_OK
                      : commit->schema_id != commit->table->schema->id;
    if (is_due && ldx_paimon_mend_newest(&aside, &commit->table->base,
                                         has_landed ? settings : &unreported) != LDX_OK)
        ldx_warn(ctx, "the table's options may not fit its indexes until `lakedex optimize`: %s",
                 aside.error.message);
    ldx_buffer_release(&unreported);
}

ldx_status ldx_paimon_publish(ldx_context *ctx, ldx_catalog *catalog, const ldx_change *change,
                              const ldx_uuid *uuid) {
    attempt commit = {.catalog = ldx_paimon_catalog_of(catalog)};
    commit.table = commit.catalog->table;
    commit.entries = json_array();
    commit.removed = json_object();
    commit.snapshot = json_deep_copy(commit.table->commit.json);
    ldx_uuid_format(uuid, commit.uuid);
    commit.schema_id = commit.table->schema->id;
    size_t settings_size = change->settings->size;
    ldx_status status = run(ctx, &commit, change);
    if (status != LDX_OK)
        change->settings->size = settings_size;
    mend_options(ctx, &commit, status == LDX_OK, change->settings);
    ldx_context aside = ldx_context_for_cleanup(ctx);
    for (size_t i = 0; !commit.may_have_landed && i < FILE_COUNT && commit.files[i].path; i++)
        ldx_store_remove(&aside, catalog->store, commit.files[i].path);
    json_decref(commit.entries);
    json_decref(commit.removed);
    json_decref(commit.snapshot);
    json_decref(commit.manifests);
    json_decref(commit.list_schema);
    for (size_t i = 0; i < FILE_COUNT; i++)
        ldx_buffer_release(&commit.files[i].bytes);
    ldx_arena_release(&commit.arena);
    return status;
}
