/* The list of table formats, and what is the same for all their snapshots. */
#include "table/snapshot.h"

#include "base/text.h"
#include "table/folder/folder.h"
#include "table/lance/lance.h"
#include "table/paimon/paimon.h"

/* A folder of Parquet files comes last, since other formats hold Parquet files too. */
static const ldx_table_format *const formats[] = {
    &ldx_paimon_format,
    &ldx_lance_format,
    &ldx_folder_format,
    NULL,
};

ldx_status ldx_snapshot_open(ldx_context *ctx, const ldx_table_address *address,
                             ldx_snapshot **snapshot) {
    *snapshot = NULL;
    bool found;
    for (const ldx_table_format *const *format = formats; *format; format++) {
        LDX_TRY((*format)->detect(ctx, address, &found));
        if (!found)
            continue;
        /* The table may have been replaced by one of another format. */
        ldx_table_address checked = *address;
        if (checked.previous && (checked.previous->format != *format ||
                                 !ldx_same_text(checked.previous->path, address->path)))
            checked.previous = NULL;
        LDX_TRY((*format)->open(ctx, &checked, snapshot));
        ldx_snapshot *opened = *snapshot;
        for (const ldx_part *part = opened->parts; part < opened->parts + opened->part_count;
             part++)
            opened->most_row_bytes =
                LDX_MAX(opened->most_row_bytes, part->bytes / part->rows.count);
        ldx_status status = ldx_snapshot_list_paths(ctx, opened);
        if (status != LDX_OK) {
            ldx_snapshot_close(opened);
            *snapshot = NULL;
        }
        return status;
    }
    return ldx_fail(ctx, LDX_NOT_FOUND, "there is no table at %s: the path does not exist",
                    address->path);
}

void ldx_snapshot_close(ldx_snapshot *snapshot) {
    if (!snapshot)
        return;
    ldx_arena paths = snapshot->path_arena;
    snapshot->format->close(snapshot);
    ldx_arena_release(&paths);
}

size_t ldx_snapshot_column_of(const ldx_snapshot *snapshot, int32_t id, const char *name) {
    for (size_t column = 0; column < snapshot->column_count; column++) {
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
    for (size_t i = 0; i < snapshot->column_count; i++)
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
