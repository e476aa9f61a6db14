/* Opens one snapshot of an Iceberg table. */
#include "table/iceberg/table.h"

#include "base/memory.h"
#include "table/iceberg/iceberg.h"

static ldx_status read_snapshot(ldx_context *ctx, const ldx_table_address *address,
                                ldx_iceberg_table *table) {
    const ldx_iceberg_table *previous = (const ldx_iceberg_table *)address->previous;
    const json_t *snapshot;
    LDX_TRY(ldx_iceberg_read_metadata(ctx, address, table));
    LDX_TRY(ldx_iceberg_choose_snapshot(ctx, address, table, &snapshot));
    LDX_TRY(ldx_failed_in(ctx, ldx_iceberg_read_schema(ctx, table), "%s", table->metadata_path));
    LDX_TRY(ldx_failed_in(ctx, ldx_iceberg_read_specs(ctx, table), "%s", table->metadata_path));
    LDX_TRY(ldx_file_table_share_cache(ctx, &table->base, previous ? &previous->base : NULL));
    if (snapshot)
        LDX_TRY(ldx_iceberg_read_manifests(ctx, table, snapshot, previous));
    static const char *const history[] = {"snapshots", "snapshot-log", "metadata-log"};
    for (size_t i = 0; i < LDX_COUNT_OF(history); i++)
        json_object_del(table->metadata, history[i]);
    return ldx_file_table_finish(ctx, &table->base);
}

static void close_table(ldx_snapshot *snapshot) {
    ldx_iceberg_table *table = (ldx_iceberg_table *)snapshot;
    json_decref(table->metadata);
    json_decref(table->name_mapping);
    ldx_buffer_release(&table->specs);
    ldx_buffer_release(&table->versions);
    ldx_buffer_release(&table->deletes);
    ldx_file_table_release(&table->base);
    ldx_free(table);
}

static ldx_status open_table(ldx_context *ctx, const ldx_table_address *address,
                             ldx_snapshot **snapshot) {
    enum { ROW_ID = 2147483540, LAST_UPDATED = 2147483539 };
    static const char *const names[] = {"_row_id", "_last_updated_sequence_number"};
    ldx_iceberg_table *table = LDX_NEW(ctx, ldx_iceberg_table);
    if (!table)
        return LDX_NO_MEMORY;
    table->base = (ldx_file_table){
        .base = {.format = &ldx_iceberg_format, .store = address->store, .has_versions = true},
        .ops = &ldx_iceberg_file_ops,
        .row_ids = {.id = ROW_ID, .name_count = 1, .names = &names[0]},
        .row_versions = {.id = LAST_UPDATED, .name_count = 1, .names = &names[1]}};
    ldx_status status = read_snapshot(ctx, address, table);
    if (status == LDX_OK)
        *snapshot = &table->base.base;
    else
        close_table(&table->base.base);
    return status;
}

static ldx_status mark_deleted(ldx_context *ctx, ldx_snapshot *snapshot, ldx_rowset *deleted) {
    const ldx_iceberg_table *table = (const ldx_iceberg_table *)snapshot;
    if (table->deletes.size == 0 || snapshot->part_count == 0)
        return LDX_OK;
    LDX_TRY(ldx_iceberg_mark_positions(ctx, table, deleted));
    return ldx_iceberg_mark_equal_rows(ctx, table, deleted);
}

static ldx_status list_versions(ldx_context *ctx, ldx_snapshot *snapshot, ldx_buffer *versions) {
    const ldx_buffer *own = &((const ldx_iceberg_table *)snapshot)->versions;
    return ldx_buffer_append(ctx, versions, own->data, own->size);
}

const ldx_table_format ldx_iceberg_format = {
    .name = "iceberg",
    .may_lose_sidecar = true,
    .expect = ldx_iceberg_expect,
    .detect = ldx_iceberg_detect,
    .open = open_table,
    .close = close_table,
    .open_column = ldx_file_table_open_column,
    .check_column = ldx_file_table_check_column,
    .visit_zones = ldx_file_table_visit_zones,
    .mark_deleted = mark_deleted,
    .name_source = ldx_file_table_name_source,
    .list_files = ldx_file_table_list_files,
    .list_versions = list_versions,
    .read_lineage = ldx_file_table_read_lineage,
};
