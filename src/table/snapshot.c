/* The list of table formats, and what is the same for all their snapshots. */
#include "table/snapshot.h"

#include "base/memory.h"
#include "base/text.h"
#include "table/delta/delta.h"
#include "table/folder/folder.h"
#include "table/iceberg/iceberg.h"
#include "table/lance/lance.h"
#include "table/paimon/paimon.h"
#include "table/rest/rest.h"
#include "table/sidecar/folders.h"

#include <stdio.h>
#include <string.h>

/* A folder of Parquet files comes last, since other formats hold Parquet files too. A Delta
 * table may also have Iceberg's metadata, which lags behind its own. */
static const ldx_table_format *const formats[] = {
    &ldx_paimon_format,  &ldx_lance_format,  &ldx_delta_format,
    &ldx_iceberg_format, &ldx_folder_format, NULL,
};

static ldx_status set_command_words(ldx_context *ctx, ldx_snapshot *snapshot) {
    const ldx_rest_table *rest = snapshot->rest;
    snapshot->command_words =
        rest ? ldx_arena_format(ctx, &snapshot->path_arena, "%s --catalog %s", rest->name,
                                ldx_rest_catalog_url(rest->catalog))
             : snapshot->path;
    return snapshot->command_words ? LDX_OK : LDX_NO_MEMORY;
}

/* The table may have been replaced by one of another format. */
static ldx_table_address address_for(const ldx_table_format *format, ldx_table_address address) {
    if (address.previous &&
        (address.previous->format != format || !ldx_same_text(address.previous->uri, address.path)))
        address.previous = NULL;
    return address;
}

/* Takes over the address's `rest`, also on failure. */
static ldx_status open_as(ldx_context *ctx, const ldx_table_format *format,
                          ldx_table_address address, ldx_snapshot **snapshot) {
    address = address_for(format, address);
    ldx_snapshot *opened = NULL;
    ldx_status status = format->open(ctx, &address, &opened);
    if (status != LDX_OK) {
        ldx_rest_table_close(address.rest);
        return status;
    }
    opened->rest = address.rest;
    ldx_store_retain(opened->store);
    if (!opened->uri)
        opened->uri = opened->path;
    for (size_t at = 0; at < opened->part_count; at++)
        opened->most_row_bytes =
            LDX_MAX(opened->most_row_bytes, opened->parts[at].bytes / opened->parts[at].rows.count);
    status = ldx_snapshot_list_paths(ctx, opened);
    if (status == LDX_OK)
        status = set_command_words(ctx, opened);
    if (status == LDX_OK)
        *snapshot = opened;
    else
        ldx_snapshot_close(opened);
    return status;
}

static ldx_status open_named(ldx_context *ctx, const ldx_locator *locator,
                             ldx_table_address address, ldx_snapshot **snapshot) {
    char *path = NULL;
    ldx_status status = ldx_rest_table_open(ctx, locator->catalog, locator->uri, &address.rest);
    if (status == LDX_OK)
        status = ldx_rest_table_open_store(ctx, address.rest, &address.store, &path);
    address.path = path;
    if (status == LDX_OK)
        status = ldx_check_path(ctx, path);
    if (status == LDX_OK) {
        bool is_iceberg = address.rest->protocol == LDX_REST_ICEBERG;
        status =
            open_as(ctx, is_iceberg ? &ldx_iceberg_format : &ldx_paimon_format, address, snapshot);
    } else {
        ldx_rest_table_close(address.rest);
    }
    ldx_store_close(address.store);
    ldx_free(path);
    return status;
}

/* A table that has been open before is likely to have kept its format. */
static void expect_formats(ldx_context *ctx, const ldx_locator *locator,
                           const ldx_table_address *address) {
    for (const ldx_table_format *const *format = formats; *format; format++) {
        ldx_table_address own = address_for(*format, *address);
        (*format)->expect(ctx, &own);
        if (!own.previous)
            continue;
        ldx_store_inherit(address->store, own.previous->store);
        if (locator->opens_sidecar && locator->previous_sidecar)
            ldx_sidecar_expect_again(ctx, address->store, locator->previous_sidecar);
        break;
    }
}

ldx_status ldx_snapshot_open(ldx_context *ctx, const ldx_locator *locator,
                             ldx_snapshot **snapshot) {
    *snapshot = NULL;
    ldx_table_address address = {
        .at = locator->at, .by_number = locator->by_number, .previous = locator->previous};
    if (locator->catalog)
        return open_named(ctx, locator, address, snapshot);
    char *path;
    LDX_TRY(ldx_store_open(ctx, locator->uri, &address.store, &path));
    address.path = path;
    ldx_status status = ldx_check_path(ctx, path);
    bool found = false;
    expect_formats(ctx, locator, &address);
    for (const ldx_table_format *const *format = formats; status == LDX_OK && !found && *format;
         format++) {
        status = (*format)->detect(ctx, &address, &found);
        if (status != LDX_OK || !found)
            continue;
        if (locator->opens_sidecar && !locator->previous_sidecar)
            ldx_sidecar_expect(ctx, address.store, path, *format != &ldx_folder_format);
        status = open_as(ctx, *format, address, snapshot);
    }
    if (status == LDX_OK && !found)
        status =
            ldx_fail(ctx, LDX_NOT_FOUND, "there is no table at %s: the path does not exist", path);
    ldx_store_close(address.store);
    ldx_free(path);
    return status;
}

ldx_locator ldx_snapshot_locator(const ldx_snapshot *snapshot) {
    const ldx_rest_table *rest = snapshot->rest;
    return (ldx_locator){.catalog = rest ? rest->catalog : NULL,
                         .uri = rest ? rest->name : snapshot->uri,
                         .previous = snapshot};
}

ldx_status ldx_snapshot_check_same_place(ldx_context *ctx, const ldx_snapshot *snapshot,
                                         const ldx_snapshot *other) {
    if (!snapshot->rest || strcmp(snapshot->path, other->path) == 0)
        return LDX_OK;
    return ldx_fail(ctx, LDX_CONFLICT,
                    "'%s' has become the name of another table, at %s; refresh it and try again",
                    snapshot->rest->name, other->path);
}

static ldx_status reopen_named(ldx_context *ctx, const ldx_snapshot *snapshot,
                               const ldx_table_address *address, ldx_snapshot **other) {
    ldx_locator locator = ldx_snapshot_locator(snapshot);
    locator.at = address->at;
    locator.by_number = address->by_number;
    LDX_TRY(ldx_snapshot_open(ctx, &locator, other));
    ldx_status status = ldx_snapshot_check_same_place(ctx, snapshot, *other);
    if (status != LDX_OK) {
        ldx_snapshot_close(*other);
        *other = NULL;
    }
    return status;
}

/* `number` is NULL for the newest version. */
static ldx_status reopen(ldx_context *ctx, const ldx_snapshot *snapshot, const char *number,
                         ldx_snapshot **other) {
    *other = NULL;
    ldx_table_address address = {.store = snapshot->store,
                                 .path = snapshot->uri,
                                 .at = number,
                                 .by_number = number != NULL,
                                 .previous = snapshot};
    return snapshot->rest ? reopen_named(ctx, snapshot, &address, other)
                          : open_as(ctx, snapshot->format, address, other);
}

ldx_status ldx_snapshot_open_newest(ldx_context *ctx, const ldx_snapshot *snapshot,
                                    ldx_snapshot **other) {
    return reopen(ctx, snapshot, NULL, other);
}

ldx_status ldx_snapshot_open_sequence(ldx_context *ctx, const ldx_snapshot *snapshot,
                                      int64_t sequence, ldx_snapshot **other) {
    char number[sizeof "-9223372036854775808"];
    snprintf(number, sizeof number, "%" PRId64, sequence);
    return reopen(ctx, snapshot, number, other);
}

void ldx_snapshot_close(ldx_snapshot *snapshot) {
    if (!snapshot)
        return;
    ldx_arena paths = snapshot->path_arena;
    ldx_store *store = snapshot->store;
    ldx_rest_table *rest = snapshot->rest;
    snapshot->format->close(snapshot);
    ldx_rest_table_close(rest);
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
