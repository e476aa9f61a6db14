/* The list of table formats, and what is the same for all their snapshots. */
#include "table/snapshot.h"

#include "base/memory.h"
#include "base/text.h"
#include "table/delta/delta.h"
#include "table/folder/folder.h"
#include "table/iceberg/iceberg.h"
#include "table/lance/lance.h"
#include "table/paimon/paimon.h"

#include <stdio.h>
#include <string.h>

/* A folder of Parquet files comes last, since other formats hold Parquet files too. A Delta
 * table may also have Iceberg's metadata, which lags behind its own. */
static const ldx_table_format *const formats[] = {
    &ldx_paimon_format,  &ldx_lance_format,  &ldx_delta_format,
    &ldx_iceberg_format, &ldx_folder_format, NULL,
};

static ldx_status open_as(ldx_context *ctx, const ldx_table_format *format,
                          ldx_table_address address, ldx_snapshot **snapshot) {
    /* The table may have been replaced by one of another format. */
    if (address.previous &&
        (address.previous->format != format || !ldx_same_text(address.previous->uri, address.path)))
        address.previous = NULL;
    ldx_snapshot *opened = NULL;
    LDX_TRY(format->open(ctx, &address, &opened));
    ldx_store_retain(opened->store);
    if (!opened->uri)
        opened->uri = opened->path;
    for (size_t at = 0; at < opened->part_count; at++)
        opened->most_row_bytes =
            LDX_MAX(opened->most_row_bytes, opened->parts[at].bytes / opened->parts[at].rows.count);
    ldx_status status = ldx_snapshot_list_paths(ctx, opened);
    if (status == LDX_OK)
        *snapshot = opened;
    else
        ldx_snapshot_close(opened);
    return status;
}

ldx_status ldx_snapshot_open(ldx_context *ctx, const ldx_locator *locator,
                             ldx_snapshot **snapshot) {
    *snapshot = NULL;
    ldx_table_address address = {
        .at = locator->at, .by_number = locator->by_number, .previous = locator->previous};
    char *path;
    LDX_TRY(ldx_store_open(ctx, locator->uri, &address.store, &path));
    address.path = path;
    ldx_status status = ldx_check_path(ctx, path);
    bool found = false;
    for (const ldx_table_format *const *format = formats; status == LDX_OK && !found && *format;
         format++) {
        status = (*format)->detect(ctx, &address, &found);
        if (status == LDX_OK && found)
            status = open_as(ctx, *format, address, snapshot);
    }
    if (status == LDX_OK && !found)
        status =
            ldx_fail(ctx, LDX_NOT_FOUND, "there is no table at %s: the path does not exist", path);
    ldx_store_close(address.store);
    ldx_free(path);
    return status;
}

ldx_status ldx_snapshot_open_sequence(ldx_context *ctx, const ldx_snapshot *snapshot,
                                      int64_t sequence, ldx_snapshot **other) {
    char number[sizeof "-9223372036854775808"];
    snprintf(number, sizeof number, "%" PRId64, sequence);
    *other = NULL;
    ldx_table_address address = {.store = snapshot->store,
                                 .path = snapshot->uri,
                                 .at = number,
                                 .by_number = true,
                                 .previous = snapshot};
    return open_as(ctx, snapshot->format, address, other);
}

void ldx_snapshot_close(ldx_snapshot *snapshot) {
    if (!snapshot)
        return;
    ldx_arena paths = snapshot->path_arena;
    ldx_store *store = snapshot->store;
    snapshot->format->close(snapshot);
    ldx_arena_release(&paths);
    ldx_store_close(store);
}

bool ldx_snapshot_has_uri(const ldx_snapshot *snapshot, const char *uri) {
    return strcmp(uri, snapshot->uri) == 0 || strcmp(uri, snapshot->path) == 0 ||
           (snapshot->table_id && ldx_starts_with(uri, snapshot->path) &&
            ldx_starts_with(uri + strlen(snapshot->path), "/metadata/"));
}

ldx_status ldx_check_path(ldx_context *ctx, const char *path) {
    if (ldx_is_utf8((const uint8_t *)path, strlen(path)))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "the path %s is not UTF-8; rename it", path);
}

size_t ldx_snapshot_column_of(const ldx_snapshot *snapshot, int32_t id, const char *name) {
    for (size_t column = 0; column < snapshot->path_count; column++) {
        const ldx_field *field = &snapshot->columns[column];
        if (id >= 0 ? field->id == id : ldx_same_text(field->name, name))
            return column;
    }
    return LDX_NO_COLUMN;
}

ldx_status ldx_snapshot_find_column(ldx_context *ctx, const ldx_snapshot *snapshot,
                                    const char *name, size_t *column) {
    *column = ldx_snapshot_column_of(snapshot, -1, name);
    if (*column != LDX_NO_COLUMN)
        return LDX_OK;
    ldx_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < snapshot->path_count; i++)
        ldx_suggestion_offer(&suggestion, snapshot->columns[i].name);
    return ldx_fail(ctx, LDX_INVALID, "the table has no column '%s'%s", name,
                    suggestion.hint[0] ? suggestion.hint : "; `lakedex info` lists its columns");
}

size_t ldx_snapshot_part_at(const ldx_snapshot *snapshot, uint64_t position) {
    size_t part = 0;
    for (size_t count = snapshot->part_count, half; (half = count / 2) > 0; count -= half)
        part += snapshot->parts[part + half].rows.first <= position ? half : 0;
    return part;
}
