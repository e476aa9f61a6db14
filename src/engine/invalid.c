/* Counts invalid vectors, and puts them into words. */
#include "engine/invalid.h"

#include "base/call.h"
#include "table/column_paths.h"

#include <stdio.h>

/* A column is mixed if misfits are over this share of a task's rows, and are not just a handful. */
enum { MIXED_FROM_ONE_IN = 100, HANDFUL = 10 };

static void list_position(ldx_invalid_rows *rows, uint64_t position, const char *cause) {
    size_t at = rows->listed;
    while (at > 0 && rows->positions[at - 1] > position)
        at--;
    if (at == LDX_LISTED_INVALID_ROWS)
        return;
    rows->listed = LDX_MIN(rows->listed + 1, LDX_LISTED_INVALID_ROWS);
    memmove(rows->positions + at + 1, rows->positions + at,
            (rows->listed - at - 1) * sizeof position);
    rows->positions[at] = position;
    if (at == 0)
        snprintf(rows->cause, sizeof rows->cause, "%s", cause);
}

void ldx_invalid_rows_add(ldx_invalid_rows *rows, uint64_t position, const char *cause) {
    rows->count++;
    list_position(rows, position, cause);
}

void ldx_invalid_rows_merge(ldx_invalid_rows *rows, const ldx_invalid_rows *more) {
    rows->count += more->count;
    rows->misfits += more->misfits;
    for (size_t at = 0; at < more->listed; at++)
        list_position(rows, more->positions[at], more->cause);
}

/* Leaves the words in the context's error. */
static ldx_status name_first(ldx_context *ctx, const ldx_invalid_rows *rows, ldx_snapshot *snapshot,
                             size_t column) {
    uint64_t position = rows->positions[0];
    ldx_buffer paths = {0};
    ldx_status status =
        snapshot->format->list_files(ctx, snapshot, ldx_snapshot_part_at(snapshot, position),
                                     ldx_snapshot_root_of(snapshot, column), &paths);
    if (status == LDX_OK)
        ldx_fail(ctx, LDX_BAD_DATA, "the first is row %" PRIu64 " in %s: %s",
                 ldx_id_map_id(&snapshot->row_ids, position),
                 paths.size > 0 ? (const char *)paths.data : snapshot->path, rows->cause);
    ldx_buffer_release(&paths);
    return status;
}

ldx_status ldx_invalid_rows_warn(ldx_context *ctx, const ldx_invalid_rows *rows,
                                 ldx_snapshot *snapshot, size_t column) {
    if (rows->listed == 0)
        return LDX_OK;
    LDX_TRY(name_first(ctx, rows, snapshot, column));
    ldx_warn(ctx, "column '%s' has %" PRIu64 " invalid %s as null; %s",
             snapshot->columns[column].name, rows->count,
             rows->count == 1 ? "vector, which counts" : "vectors, which count",
             ctx->error.message);
    return LDX_OK;
}

ldx_status ldx_invalid_rows_check(ldx_context *ctx, const ldx_invalid_rows *rows,
                                  ldx_snapshot *snapshot, size_t column, uint64_t read) {
    if (rows->misfits * MIXED_FROM_ONE_IN <= read ||
        (rows->misfits < HANDFUL && rows->misfits * HANDFUL < snapshot->rows))
        return LDX_OK;
    LDX_TRY(name_first(ctx, rows, snapshot, column));
    return ldx_failed_in(ctx, LDX_BAD_DATA,
                         "column '%s' is mixed: %" PRIu64 " of %" PRIu64
                         " vectors do not fit (correct them, set them to null or delete the rows)",
                         snapshot->columns[column].name, rows->misfits, read);
}

json_t *ldx_invalid_rows_to_json(const ldx_invalid_rows *rows, const ldx_id_map *ids) {
    json_t *json = json_pack("{s:I, s:[]}", "count", (json_int_t)rows->count, "ids");
    int failed = !json;
    for (size_t at = 0; !failed && at < rows->listed; at++)
        failed = json_array_append_new(json_object_get(json, "ids"),
                                       ldx_json_from_hash(ldx_id_map_id(ids, rows->positions[at])));
    if (!failed)
        return json;
    json_decref(json);
    return NULL;
}

void ldx_invalid_rows_add_noted(ldx_invalid_rows *rows, const json_t *json, const ldx_id_map *ids) {
    const json_t *listed = json_object_get(json, "ids");
    json_int_t unlisted =
        json_integer_value(json_object_get(json, "count")) - (json_int_t)json_array_size(listed);
    rows->count += (uint64_t)LDX_MAX(unlisted, 0);
    for (size_t at = 0; at < json_array_size(listed); at++) {
        uint64_t id;
        if (ldx_json_to_hash(json_array_get(listed, at), &id) &&
            ldx_id_map_position(ids, id) != LDX_NO_ROW)
            ldx_invalid_rows_add(rows, ldx_id_map_position(ids, id), "");
    }
}
