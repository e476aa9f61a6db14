/* Opens one version of a Paimon table. */
#include "table/paimon/table.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/text.h"
#include "table/data_file.h"
#include "table/paimon/catalog.h"
#include "table/paimon/paimon.h"

#include <string.h>

enum { SCHEMAS_EXPECTED = 16 };

static void expect(ldx_context *ctx, const ldx_table_address *address) {
    ldx_store_expect(ctx, address->store, LDX_ASK_LIST, "%s/schema", address->path);
    if (address->at)
        return;
    ldx_paimon_expect_newest(ctx, address->store, address->path, address->previous);
    if (address->previous) /* for a table that has moved on by one */
        ldx_paimon_expect_no_snapshot(ctx, address->store, address->path,
                                      address->previous->version + 2);
}

static void expect_schemas(ldx_context *ctx, const ldx_snapshot *table, int64_t newest) {
    ldx_store_expect(ctx, table->store, LDX_ASK_LIST, "%s/schema", table->path);
    for (int64_t back = 0; back < SCHEMAS_EXPECTED && back <= newest; back++)
        ldx_paimon_expect_schema(ctx, table, newest - back);
}

/* Their names hold UUIDs. */
static bool has_lists_of(const ldx_paimon_table *previous, const ldx_paimon_commit *commit) {
    return previous && commit->delta_list &&
           ldx_same_text(previous->commit.delta_list, commit->delta_list) &&
           ldx_same_text(previous->commit.base_list, commit->base_list);
}

/* The snapshot comes first: every schema that its files need exists by then. Only if it is still
 * the previous one may they be read along with it. */
static ldx_status read_commit(ldx_context *ctx, const ldx_table_address *address,
                              ldx_paimon_table *table) {
    const ldx_paimon_table *previous = (const ldx_paimon_table *)address->previous;
    const ldx_paimon_commit *commit = &table->commit;
    if (previous && !address->at)
        expect_schemas(ctx, &table->base, previous->commit.schema_id);
    LDX_TRY(ldx_paimon_commit_at(ctx, &table->base, address, &table->commit));
    if (!has_lists_of(previous, commit)) {
        ldx_store_forget(ctx, table->base.path, "/schema");
        ldx_paimon_expect_manifest(ctx, &table->base, commit->base_list);
        ldx_paimon_expect_manifest(ctx, &table->base, commit->delta_list);
    }
    expect_schemas(ctx, &table->base, commit->schema_id);
    if (!previous || !ldx_same_text(previous->commit.index_manifest, commit->index_manifest))
        ldx_paimon_expect_manifest(ctx, &table->base, commit->index_manifest);
    return LDX_OK;
}

static ldx_status detect(ldx_context *ctx, const ldx_table_address *address, bool *found) {
    ldx_buffer ids = {0};
    ldx_status status = ldx_paimon_list_ids(ctx, address->store, address->path, "schema", &ids);
    *found = ids.size > 0;
    ldx_buffer_release(&ids);
    return status;
}

/* A change of schema makes no snapshot, so the newest version has the newest schema. */
static ldx_status choose_schema(ldx_context *ctx, ldx_paimon_table *table, const char *at) {
    LDX_TRY(ldx_paimon_schemas_read(ctx, &table->base, table->commit.schema_id, &table->schemas));
    table->schema = &table->schemas.items[table->schemas.count - 1];
    int64_t newest = table->commit.id;
    if (at && newest > 0 && table->commit.schema_id != table->schema->id)
        LDX_TRY(ldx_paimon_newest_id(ctx, &table->base, &newest));
    if (table->commit.id != newest || table->commit.is_tag)
        LDX_TRY(
            ldx_paimon_schemas_find(ctx, &table->schemas, table->commit.schema_id, &table->schema));
    table->base.schema_version = table->schema->id;
    table->base.column_count = table->schema->row.child_count;
    table->base.columns = table->schema->row.children;
    table->base.partition_key_count = table->schema->partition_key_count;
    table->base.partition_keys = table->schema->partition_keys;
    table->has_data_evolution =
        !ldx_paimon_has_primary_key(table->schema) &&
        ldx_paimon_option_is(table->schema, "row-tracking.enabled", "true") &&
        ldx_paimon_option_is(table->schema, "data-evolution.enabled", "true");
    return LDX_OK;
}

static ldx_status read_manifests(ldx_context *ctx, const ldx_paimon_table *previous,
                                 ldx_paimon_table *table) {
    const ldx_paimon_commit *commit = &table->commit;
    const ldx_snapshot *base = &table->base;
    if (has_lists_of(previous, commit))
        LDX_TRY(ldx_paimon_files_share(ctx, &table->schemas, &previous->files, &table->files));
    else if (commit->id > 0)
        LDX_TRY(ldx_paimon_files_read_live(ctx, base, &table->schemas, commit,
                                           previous ? &previous->files : NULL, &table->files));
    if (previous && commit->index_manifest &&
        ldx_same_text(previous->commit.index_manifest, commit->index_manifest)) {
        /* Copies, since Jansson's counts of references are not quite safe for threads. */
        table->index_entries = json_deep_copy(previous->index_entries);
        table->index_schema = json_deep_copy(previous->index_schema);
        return table->index_entries && table->index_schema ? LDX_OK : ldx_fail_no_memory(ctx);
    }
    table->index_entries = json_array();
    if (!table->index_entries)
        return ldx_fail_no_memory(ctx);
    if (!commit->index_manifest)
        return LDX_OK;
    return ldx_paimon_read_records(ctx, base, commit->index_manifest, table->index_entries,
                                   &table->index_schema);
}

static ldx_status load(ldx_context *ctx, const ldx_table_address *address,
                       ldx_paimon_table *table) {
    table->base.path = ldx_arena_strdup(ctx, &table->arena, address->path);
    if (!table->base.path)
        return LDX_NO_MEMORY;
    LDX_TRY(read_commit(ctx, address, table));
    table->base.version = table->base.sequence = table->commit.id;
    const char *delta_list = table->commit.delta_list; /* its name holds a UUID */
    table->base.identity = delta_list ? ldx_hash(delta_list, strlen(delta_list), 0) : 0;
    LDX_TRY(choose_schema(ctx, table, address->at));
    const ldx_paimon_table *previous = (const ldx_paimon_table *)address->previous;
    LDX_TRY(read_manifests(ctx, previous, table));
    if (!address->by_number) /* else the user has been let in, and the engine looks back */
        LDX_TRY(ldx_paimon_check_branches(ctx, table));
    if (ldx_paimon_has_primary_key(table->schema))
        LDX_TRY(ldx_paimon_select_keyed_files(ctx, table));
    LDX_TRY(ldx_failed_in(ctx, ldx_paimon_arrange_files(ctx, table), "%s", table->base.path));
    table->data_files = ldx_data_files_open(ctx, previous ? previous->data_files : NULL);
    if (!table->data_files)
        return LDX_NO_MEMORY;
    bool takes_indexes = table->has_data_evolution && table->has_row_ids;
    return takes_indexes
               ? ldx_paimon_catalog_open(ctx, table, previous ? previous->base.catalog : NULL)
               : LDX_OK;
}

static void close_table(ldx_snapshot *snapshot) {
    ldx_paimon_table *table = ldx_paimon_table_of(snapshot);
    ldx_paimon_catalog_close(snapshot->catalog);
    ldx_data_files_close(table->data_files);
    json_decref(table->listing);
    pthread_mutex_destroy(&table->listing_lock);
    json_decref(table->index_entries);
    json_decref(table->index_schema);
    ldx_id_map_release(&snapshot->row_ids);
    ldx_paimon_files_release(&table->files);
    ldx_paimon_schemas_release(&table->schemas);
    ldx_paimon_commit_release(&table->commit);
    ldx_arena_release(&table->arena);
    ldx_free(table);
}

static ldx_status open_table(ldx_context *ctx, const ldx_table_address *address,
                             ldx_snapshot **snapshot) {
    ldx_paimon_table *table = LDX_NEW(ctx, ldx_paimon_table);
    if (!table)
        return LDX_NO_MEMORY;
    table->base = (ldx_snapshot){.format = &ldx_paimon_format,
                                 .store = address->store,
                                 .rest = address->rest,
                                 .has_versions = true};
    pthread_mutex_init(&table->listing_lock, NULL);
    ldx_status status = load(ctx, address, table);
    if (status == LDX_OK)
        *snapshot = &table->base;
    else
        close_table(&table->base);
    return status;
}

const ldx_table_format ldx_paimon_format = {
    .name = "paimon",
    .expect = expect,
    .detect = detect,
    .open = open_table,
    .close = close_table,
    .list_versions = ldx_paimon_list_versions,
    .open_column = ldx_paimon_open_column,
    .check_column = ldx_paimon_check_column,
    .visit_zones = ldx_paimon_visit_zones,
    .mark_deleted = ldx_paimon_mark_deleted,
    .name_source = ldx_paimon_name_source,
    .list_files = ldx_paimon_list_files,
};
