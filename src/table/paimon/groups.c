/* From live files to parts: their order, their row ids, and which file holds a column's values. */
#include "base/text.h"
#include "expr/literal.h"
#include "table/paimon/table.h"

#include <stdlib.h>

static int compare_by_order(const void *left, const void *right) {
    const ldx_paimon_file *a = left, *b = right;
    return (a->order > b->order) - (a->order < b->order);
}

static int compare_by_row_id(const void *left, const void *right) {
    const ldx_paimon_file *a = left, *b = right;
    if (a->first_row_id != b->first_row_id)
        return a->first_row_id < b->first_row_id ? -1 : 1;
    return compare_by_order(a, b);
}

static int compare_by_partition(const void *left, const void *right) {
    const ldx_paimon_file *a = left, *b = right;
    if (a->partition_hash != b->partition_hash)
        return a->partition_hash < b->partition_hash ? -1 : 1;
    return compare_by_row_id(a, b);
}

/* Whether files in order of row id give one id to two rows. */
static bool ids_recur(const ldx_paimon_table *table, const ldx_paimon_file *files, size_t count) {
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)files[i].first_row_id < end &&
            (!table->has_data_evolution || files[i].partition_hash != files[i - 1].partition_hash))
            return true;
        end = LDX_MAX(end, (uint64_t)files[i].first_row_id + files[i].rows);
    }
    return false;
}

/* Entries mostly come in order already. */
static void sort_by(ldx_paimon_file *files, size_t count,
                    int (*compare)(const void *, const void *)) {
    size_t sorted = 1;
    while (sorted < count && compare(&files[sorted - 1], &files[sorted]) <= 0)
        sorted++;
    if (sorted < count)
        qsort(files, count, sizeof *files, compare);
}

static void sort_files(ldx_paimon_table *table, ldx_paimon_file *files, size_t count) {
    if (table->has_row_ids) {
        sort_by(files, count, compare_by_row_id);
        table->has_row_ids = !ids_recur(table, files, count);
    }
    if (!table->has_row_ids)
        sort_by(files, count, table->has_data_evolution ? compare_by_partition : compare_by_order);
}

/* Leaves out the files that hold nothing readable, and sorts the rest. */
static ldx_status select_files(ldx_context *ctx, ldx_paimon_table *table) {
    ldx_paimon_file *files = LDX_BUFFER_ITEMS(&table->files.items, ldx_paimon_file);
    size_t count = LDX_BUFFER_COUNT(&table->files.items, ldx_paimon_file), kept = 0;
    table->has_row_ids = true;
    for (size_t i = 0; i < count; i++) {
        if (files[i].rows == 0 || ldx_ends_with(files[i].name, ".blob"))
            continue;
        if (files[i].first_row_id < 0 && table->has_data_evolution)
            return ldx_fail(ctx, LDX_BAD_DATA,
                            "the data file %s has no first row id, though the table tracks rows; "
                            "rewrite its partition with a writer that supports row tracking",
                            files[i].name);
        table->has_row_ids &= files[i].first_row_id >= 0;
        files[kept++] = files[i];
    }
    table->files.items.size = kept * sizeof *files;
    if (kept > 0)
        sort_files(table, files, kept);
    return LDX_OK;
}

/* The group that opens with the first of `files`. */
static ldx_paimon_group take_group(const ldx_paimon_table *table, const ldx_paimon_file *files,
                                   size_t count, uint64_t first_id) {
    ldx_paimon_group group = {files, 1, {first_id, files->rows}};
    for (; table->has_data_evolution && group.file_count < count; group.file_count++) {
        const ldx_paimon_file *next = &files[group.file_count];
        uint64_t start = ldx_paimon_file_start(&group, next);
        if (next->partition_hash != files->partition_hash || start >= group.ids.count)
            break;
        group.ids.count = LDX_MAX(group.ids.count, start + next->rows);
    }
    return group;
}

bool ldx_paimon_partition_value(const ldx_paimon_table *table, const ldx_paimon_file *file,
                                size_t column, ldx_paimon_value *value) {
    const ldx_paimon_schema *schema = table->schema;
    for (size_t key = 0; key < schema->partition_key_count; key++) {
        if (schema->partition_columns[key] == column)
            return ldx_paimon_row_value(file->partition, schema->partition_key_count, key,
                                        &schema->row.children[column].type, value);
    }
    return false;
}

static ldx_status describe_partition(ldx_context *ctx, ldx_paimon_table *table,
                                     const ldx_paimon_file *file, ldx_buffer *text,
                                     ldx_part *part) {
    size_t count = table->schema->partition_key_count;
    if (count == 0)
        return LDX_OK;
    const char **values = ldx_arena_alloc(ctx, &table->arena, count, sizeof *values);
    if (!values)
        return LDX_NO_MEMORY;
    part->partition = values;
    for (size_t key = 0; key < count; key++) {
        size_t column = table->schema->partition_columns[key];
        ldx_paimon_value value;
        if (!ldx_paimon_partition_value(table, file, column, &value))
            return ldx_fail(ctx, LDX_BAD_DATA, "the partition value '%s' of %s cannot be read",
                            table->schema->partition_keys[key], file->name);
        if (value.is_null)
            continue;
        text->size = 0;
        ldx_value_put_text(ctx, text, &table->base.columns[column].type, value.bytes);
        LDX_TRY(ldx_buffer_status(ctx, text));
        values[key] = ldx_arena_copy(ctx, &table->arena, text->data, text->size);
        if (!values[key])
            return LDX_NO_MEMORY;
    }
    return LDX_OK;
}

static ldx_status make_parts(ldx_context *ctx, ldx_paimon_table *table, ldx_buffer *text) {
    ldx_snapshot *base = &table->base;
    const ldx_paimon_file *files = LDX_BUFFER_ITEMS(&table->files.items, const ldx_paimon_file);
    size_t count = LDX_BUFFER_COUNT(&table->files.items, ldx_paimon_file);
    ldx_part *parts = ldx_arena_alloc(ctx, &table->arena, count, sizeof *parts);
    table->groups = ldx_arena_alloc(ctx, &table->arena, count, sizeof *table->groups);
    if (!parts || !table->groups)
        return LDX_NO_MEMORY;
    base->parts = parts;
    for (size_t at = 0; at < count; base->part_count++) {
        uint64_t first_id = table->has_row_ids ? (uint64_t)files[at].first_row_id : base->rows;
        ldx_paimon_group group = take_group(table, files + at, count - at, first_id);
        ldx_part *part = &parts[base->part_count];
        table->groups[base->part_count] = group;
        part->rows = (ldx_range){base->rows, group.ids.count};
        for (size_t i = 0; i < group.file_count; i++)
            part->bytes += files[at++].size;
        LDX_TRY(describe_partition(ctx, table, group.files, text, part));
        LDX_TRY(ldx_id_map_add(ctx, &base->row_ids,
                               (ldx_id_run){first_id, base->rows, group.ids.count}));
        base->rows += group.ids.count;
    }
    return ldx_id_map_finish(ctx, &base->row_ids);
}

ldx_status ldx_paimon_arrange_files(ldx_context *ctx, ldx_paimon_table *table) {
    LDX_TRY(select_files(ctx, table));
    ldx_buffer text = {0};
    ldx_status status = make_parts(ctx, table, &text);
    ldx_buffer_release(&text);
    return status;
}

uint64_t ldx_paimon_file_start(const ldx_paimon_group *group, const ldx_paimon_file *file) {
    return (uint64_t)(file->first_row_id - group->files->first_row_id);
}

/* The newest file that has the field wins. Vector files may each cover only a part of the group. */
bool ldx_paimon_next_piece(const ldx_paimon_group *group, int32_t field_id,
                           ldx_paimon_piece *piece) {
    uint64_t row = ldx_range_end(piece->rows), end = group->ids.count;
    if (row >= end)
        return false;
    piece->file = NULL;
    for (size_t i = 0; i < group->file_count; i++) {
        const ldx_paimon_file *file = &group->files[i];
        uint64_t start = ldx_paimon_file_start(group, file);
        if (start + file->rows <= row || !ldx_paimon_fields_find(&file->fields, field_id, NULL))
            continue;
        if (start > row) {
            end = start;
            break;
        }
        if (!piece->file || file->sequence >= piece->file->sequence) {
            piece->file = file;
            piece->file_start = start;
        }
    }
    if (piece->file)
        end = LDX_MIN(end, piece->file_start + piece->file->rows);
    piece->rows = (ldx_range){row, end - row};
    return true;
}
