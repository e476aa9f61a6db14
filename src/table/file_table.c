/* A column of a file comes from its partition if that gives one value, and else from the file. */
#include "table/file_table.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/runtime.h"
#include "base/text.h"
#include "table/values.h"

#include <math.h>

/* Keeps the set of a version's rows within memory, whatever its metadata claims. */
static const uint64_t MOST_ROWS = UINT64_C(1) << 40;

/* ---- Parts ---- */

ldx_status ldx_file_table_hold(ldx_context *ctx, ldx_file_table *table, ldx_file_list *list) {
    ldx_status status =
        list ? ldx_buffer_append(ctx, &table->lists, &list, sizeof(void *)) : LDX_NO_MEMORY;
    if (status != LDX_OK)
        ldx_file_list_release(list);
    return status;
}

ldx_status ldx_file_table_share_cache(ldx_context *ctx, ldx_file_table *table,
                                      const ldx_file_table *previous) {
    bool is_same = previous && ldx_same_text(previous->base.table_id, table->base.table_id);
    table->data_files = ldx_data_files_open(ctx, is_same ? previous->data_files : NULL);
    return table->data_files ? LDX_OK : LDX_NO_MEMORY;
}

/* Neighbours are mostly of one partition, and then share its text. */
static ldx_status set_partition(ldx_context *ctx, ldx_file_table *table, size_t at,
                                ldx_part *part) {
    const ldx_listed_file *file = ldx_file_table_file(table, at);
    const ldx_listed_file *before = at > 0 ? ldx_file_table_file(table, at - 1) : NULL;
    if (before && before->list == file->list &&
        ldx_bytes_equal(before->partition, file->partition)) {
        part->partition = part[-1].partition;
        return LDX_OK;
    }
    const char **values =
        ldx_arena_alloc(ctx, &table->arena, table->base.partition_key_count, sizeof *values);
    part->partition = values;
    return values ? table->ops->name_partition(ctx, table, file, values) : LDX_NO_MEMORY;
}

ldx_status ldx_file_table_finish(ldx_context *ctx, ldx_file_table *table) {
    ldx_snapshot *base = &table->base;
    size_t count;
    ldx_listed_file **files = ldx_listed_files(&table->files, &count);
    ldx_part *parts = ldx_arena_alloc(ctx, &table->arena, count, sizeof *parts);
    if (!parts)
        return LDX_NO_MEMORY;
    base->parts = parts;
    /* A table that is made again may give other files the same names. */
    uint64_t tag = base->table_id ? ldx_hash(base->table_id, strlen(base->table_id), 0) : 0;
    for (size_t i = 0; i < count; i++) {
        const ldx_listed_file *file = files[i];
        if (file->rows == 0)
            continue;
        if (file->rows > UINT32_MAX || base->rows + file->rows > MOST_ROWS)
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "%s has %" PRIu64 " rows, which passes the limit of 2^32 in a file or "
                            "2^40 in a table",
                            file->name, file->rows);
        size_t at = base->part_count++;
        files[at] = files[i];
        parts[at] = (ldx_part){.rows = {base->rows, file->rows},
                               .bytes = file->size,
                               .modified_nanos = file->modified_nanos,
                               .tag = tag};
        base->rows += file->rows;
        if (base->partition_key_count > 0)
            LDX_TRY(set_partition(ctx, table, at, &parts[at]));
    }
    table->files.size = base->part_count * sizeof(void *);
    LDX_TRY(ldx_id_map_add(ctx, &base->row_ids, (ldx_id_run){.count = base->rows}));
    return ldx_id_map_finish(ctx, &base->row_ids);
}

void ldx_file_table_release(ldx_file_table *table) {
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&table->lists, ldx_file_list *); i++)
        ldx_file_list_release(LDX_BUFFER_ITEMS(&table->lists, ldx_file_list *)[i]);
    ldx_buffer_release(&table->lists);
    ldx_buffer_release(&table->files);
    ldx_data_files_close(table->data_files);
    ldx_id_map_release(&table->base.row_ids);
    ldx_arena_release(&table->arena);
}

/* ---- Paths ---- */

static bool is_whole_path(const char *path) {
    size_t scheme = strspn(path, "abcdefghijklmnopqrstuvwxyz0123456789+-");
    return path[0] == '/' || ldx_starts_with(path + scheme, "://");
}

ldx_status ldx_file_name_of_uri(ldx_context *ctx, const char *root, ldx_bytes uri,
                                ldx_buffer *name) {
    static const struct {
        const char *spelling, *usual;
    } schemes[] = {{"file:///", "/"},
                   {"file://localhost/", "/"},
                   {"file:/", "/"},
                   {"s3a://", "s3://"},
                   {"s3n://", "s3://"}};
    if (uri.size == 0 || memchr(uri.data, '\0', uri.size) || !ldx_is_utf8(uri.data, uri.size))
        return ldx_fail(ctx, LDX_BAD_DATA, "a file's path is missing or is not text");
    name->size = 0;
    for (size_t i = 0; name->size == 0 && i < LDX_COUNT_OF(schemes); i++) {
        size_t size = strlen(schemes[i].spelling);
        if (uri.size < size || memcmp(uri.data, schemes[i].spelling, size) != 0)
            continue;
        LDX_TRY(ldx_buffer_append(ctx, name, schemes[i].usual, strlen(schemes[i].usual)));
        uri = (ldx_bytes){uri.data + size, uri.size - size};
    }
    ldx_buffer_put(ctx, name, uri.data, uri.size);
    ldx_buffer_put(ctx, name, "", 1);
    LDX_TRY(ldx_buffer_status(ctx, name));
    char *text = (char *)name->data;
    if (root && ldx_starts_with(text, root) && text[strlen(root)] == '/') {
        size_t skipped = strlen(root) + strspn(text + strlen(root), "/");
        name->size -= skipped;
        memmove(text, text + skipped, name->size);
    }
    name->size--;
    return LDX_OK;
}

ldx_status ldx_file_table_path(ldx_context *ctx, const ldx_file_table *table, const char *name,
                               char **path) {
    const char *root = table->base.path;
    bool is_whole = is_whole_path(name);
    *path = NULL;
    if (is_whole && !ldx_is_same_storage(name, root))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s lies in another kind of storage than its table, %s; rewrite it into "
                        "the table's folder",
                        name, root);
    *path = is_whole ? ldx_strdup(ctx, name) : ldx_format(ctx, "%s/%s", root, name);
    return *path ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_file_table_list_files(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                     size_t column, ldx_buffer *paths) {
    (void)column;
    const ldx_file_table *table = (const ldx_file_table *)snapshot;
    char *path;
    LDX_TRY(ldx_file_table_path(ctx, table, ldx_file_table_file(table, part)->name, &path));
    ldx_status status = ldx_buffer_append(ctx, paths, path, strlen(path) + 1);
    ldx_free(path);
    return status;
}

/* ---- Files ---- */

typedef struct data_file {
    ldx_data_file base;
    const ldx_file_table *table;
} data_file;

static ldx_status open_file(ldx_context *ctx, const ldx_data_file *file, ldx_reader **reader) {
    char *path;
    LDX_TRY(ldx_file_table_path(ctx, ((const data_file *)file)->table, file->name, &path));
    ldx_status status = ldx_reader_open(ctx, file->store, path, reader);
    ldx_free(path);
    return status;
}

static data_file data_file_of(const ldx_file_table *table, const ldx_listed_file *file) {
    return (data_file){.base = {.files = table->data_files,
                                .store = table->base.store,
                                .name = file->name,
                                .size = file->size,
                                .modified_nanos = file->modified_nanos,
                                .has_manifest = true,
                                .rows = file->rows,
                                .open = open_file},
                       .table = table};
}

ldx_status ldx_file_table_load(ldx_context *ctx, const ldx_file_table *table, const char *name,
                               ldx_whole_file **whole) {
    data_file file = data_file_of(table, &(ldx_listed_file){.name = name});
    return ldx_data_file_load(ctx, &file.base, whole);
}

typedef struct batch {
    ldx_item_fn run;
    void *payload;
    size_t first;
} batch;

static ldx_status run_item(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    const batch *self = payload;
    return self->run(ctx, self->payload, self->first + item, worker);
}

/* An item may hold a whole manifest, so a remote store's many threads get a few at a time. */
ldx_status ldx_file_table_for_each(ldx_context *ctx, const ldx_file_table *table, size_t count,
                                   ldx_item_fn run, void *payload) {
    enum { ITEM_BYTES = 16 << 20, MOST_AT_ONCE = 64 };
    if (!ldx_store_is_remote(table->base.store))
        return ldx_parallel_for(ctx, count, run, payload);
    size_t step = LDX_MIN(ldx_working_budget(ctx) / ITEM_BYTES + 1, MOST_AT_ONCE);
    for (batch each = {.run = run, .payload = payload}; each.first < count; each.first += step)
        LDX_TRY(ldx_parallel_waits(ctx, LDX_MIN(count - each.first, step), run_item, &each));
    return LDX_OK;
}

/* ---- Columns ---- */

static ldx_file_column column_of(const ldx_snapshot *snapshot, size_t part, size_t column,
                                 ldx_arena *arena) {
    const ldx_file_table *table = (const ldx_file_table *)snapshot;
    return (ldx_file_column){.table = table,
                             .file = ldx_file_table_file(table, part),
                             .field = &snapshot->columns[column],
                             .mapping = &table->mappings[column],
                             .arena = arena};
}

static ldx_data_column data_column_of(const ldx_file_column *column) {
    return (ldx_data_column){.type = &column->field->type, .mapping = column->mapping};
}

ldx_status ldx_file_table_open_stored(ldx_context *ctx, const ldx_file_column *column,
                                      ldx_column_reader **reader) {
    data_file file = data_file_of(column->table, column->file);
    return ldx_data_file_open_column(ctx, &file.base, data_column_of(column), reader);
}

static ldx_status find_constant(ldx_context *ctx, const ldx_file_column *column, bool *found,
                                ldx_bytes *value) {
    *found = column->field->type.id == LDX_TYPE_NULL;
    *value = (ldx_bytes){0};
    if (!ldx_type_is_ordered(&column->field->type) || *found)
        return LDX_OK;
    return ldx_failed_in(ctx, column->table->ops->find_constant(ctx, column, found, value),
                         "the partition of %s, column '%s'", column->file->name,
                         column->field->name);
}

ldx_status ldx_file_table_open_field(ldx_context *ctx, const ldx_file_column *column,
                                     ldx_column_reader **reader) {
    ldx_arena arena = {0};
    ldx_file_column asked = *column;
    asked.arena = &arena;
    bool is_constant;
    ldx_bytes value;
    ldx_status status = find_constant(ctx, &asked, &is_constant, &value);
    if (status == LDX_OK && !is_constant)
        status = ldx_file_table_open_stored(ctx, column, reader);
    else if (status == LDX_OK)
        status = value.data ? ldx_constant_reader_open(ctx, value, reader)
                            : ldx_null_reader_open(ctx, reader);
    ldx_arena_release(&arena);
    return status;
}

ldx_status ldx_file_table_check_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                       size_t column) {
    (void)part;
    const ldx_field *field = &snapshot->columns[column];
    if (field->type.id != LDX_TYPE_UNSUPPORTED)
        return LDX_OK;
    return ldx_fail(ctx, LDX_UNSUPPORTED, "column '%s' is a %s, which lakedex cannot read",
                    field->name, field->type.native_name);
}

ldx_status ldx_file_table_open_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                      size_t column, ldx_column_reader **reader) {
    LDX_TRY(ldx_file_table_check_column(ctx, snapshot, part, column));
    ldx_file_column asked = column_of(snapshot, part, column, NULL);
    return ldx_file_table_open_field(ctx, &asked, reader);
}

static bool is_nan(const ldx_type *type, bool is_set, ldx_bytes value) {
    return is_set && ldx_type_is_floating(type) &&
           isnan(ldx_rank_to_double(type, ldx_value_rank(type, value.data)));
}

static ldx_status describe_file(ldx_context *ctx, const ldx_file_column *column, bool *is_constant,
                                ldx_zone *zone) {
    const ldx_type *type = &column->field->type;
    ldx_bytes value;
    LDX_TRY(find_constant(ctx, column, is_constant, &value));
    *zone = (ldx_zone){.count = column->file->rows, .may_have_nulls = true};
    if (*is_constant)
        *zone = ldx_zone_of_value(column->file->rows, value);
    else
        LDX_TRY(column->table->ops->describe(ctx, column, zone));
    /* Where a writer took NaN for one bound, the other may be wrong too. */
    if (is_nan(type, zone->has_min, zone->min) || is_nan(type, zone->has_max, zone->max))
        zone->has_min = zone->has_max = false;
    return LDX_OK;
}

ldx_status ldx_file_table_visit_zones(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                      size_t column, ldx_field_path inside, ldx_zone_fn visit,
                                      void *payload) {
    if (inside.depth == 0 && !ldx_type_is_ordered(&snapshot->columns[column].type))
        return LDX_OK;
    ldx_arena arena = {0};
    ldx_file_column asked = column_of(snapshot, part, column, &arena);
    ldx_zone zone;
    bool is_constant = false, finer = inside.depth > 0; /* lists have no summaries of fields */
    ldx_status status = finer ? LDX_OK : describe_file(ctx, &asked, &is_constant, &zone);
    if (status == LDX_OK && !finer)
        status = visit(ctx, payload, &zone, &finer);
    ldx_arena_release(&arena);
    if (status != LDX_OK || !finer || is_constant)
        return status;
    data_file file = data_file_of(asked.table, asked.file);
    return ldx_data_file_visit_zones(ctx, &file.base, data_column_of(&asked), inside, visit,
                                     payload);
}

ldx_status ldx_file_table_name_source(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                      size_t column, ldx_buffer *name) {
    ldx_file_column asked = column_of(snapshot, part, column, NULL);
    ldx_buffer_put_text(ctx, name, "%s:%" PRIu64, asked.file->name, asked.file->size);
    if (asked.mapping->id >= 0)
        ldx_buffer_put_text(ctx, name, "#%" PRId32, asked.mapping->id);
    else
        ldx_buffer_put_text(ctx, name, " %s", asked.mapping->names[0]);
    return ldx_buffer_status(ctx, name);
}

/* ---- Lineage ---- */

/* Mixes a column of lineage into the hashes. Where a row has none, it is `first + step * row`. */
static ldx_status mix_column(ldx_context *ctx, const ldx_file_column *column, int64_t first,
                             uint64_t step, uint64_t *hashes) {
    enum { STEP_ROWS = 1 << 16 };
    ldx_column_reader *reader;
    LDX_TRY(ldx_file_table_open_stored(ctx, column, &reader));
    ldx_array values;
    ldx_status status = ldx_array_init(ctx, &values, &column->field->type);
    for (uint64_t row = 0, rows = column->file->rows; status == LDX_OK && row < rows;) {
        ldx_array_clear(&values);
        status = reader->read(ctx, reader, row, LDX_MIN(rows - row, STEP_ROWS), &values);
        for (size_t at = 0; status == LDX_OK && at < values.length; at++, row++)
            hashes[row] =
                ldx_mix(hashes[row] + (ldx_array_is_null(&values, at)
                                           ? (uint64_t)first + step * row
                                           : LDX_BUFFER_ITEMS(&values.values, uint64_t)[at]));
    }
    ldx_array_release(&values);
    reader->close(reader);
    return status;
}

ldx_status ldx_file_table_read_lineage(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                       uint64_t *hashes) {
    static const ldx_field field = {.name = "", .id = -1, .type.id = LDX_TYPE_INT64};
    const ldx_file_table *table = (const ldx_file_table *)snapshot;
    const ldx_listed_file *file = ldx_file_table_file(table, part);
    if (file->first_row_id < 0 || file->row_version < 0 || table->row_ids.name_count == 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the rows of %s are not tracked", file->name);
    for (uint64_t row = 0; row < file->rows; row++)
        hashes[row] = UINT64_MAX / 3; /* ldx_mix leaves 0 alone, so they start far from it */
    ldx_file_column column = {
        .table = table, .file = file, .field = &field, .mapping = &table->row_ids};
    LDX_TRY(mix_column(ctx, &column, file->first_row_id, 1, hashes));
    column.mapping = &table->row_versions;
    return mix_column(ctx, &column, file->row_version, 0, hashes);
}
