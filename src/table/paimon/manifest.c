/* Turns manifest entries into compact descriptions of files, one entry at a time. */
#include "table/paimon/manifest.h"

#include "base/random.h"
#include "table/paimon/binary_row.h"

#include <stdlib.h>
#include <string.h>

enum { KIND_ADD = 0, KIND_DELETE = 1, SOURCE_APPEND = 0 };

/* Keeps sums of row ids and counts far from overflow. */
static const int64_t max_row_id = INT64_C(1) << 60;

typedef struct manifest_reader {
    const ldx_paimon_schemas *schemas;
    ldx_paimon_files *files;
} manifest_reader;

static ldx_status copy_bytes(ldx_context *ctx, ldx_arena *arena, const json_t *value,
                             ldx_bytes *copy) {
    ldx_bytes bytes = ldx_avro_bytes(value);
    *copy = (ldx_bytes){ldx_arena_copy(ctx, arena, bytes.data, bytes.size), bytes.size};
    return copy->data ? LDX_OK : LDX_NO_MEMORY;
}

/* Leaves `*copy` alone unless there are `count` of them. */
static ldx_status copy_integers(ldx_context *ctx, ldx_arena *arena, const json_t *array,
                                size_t count, const int64_t **copy) {
    if (count == 0 || json_array_size(array) != count)
        return LDX_OK;
    int64_t *numbers = ldx_arena_alloc(ctx, arena, count, sizeof *numbers);
    if (!numbers)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const json_t *number = json_array_get(array, i);
        numbers[i] = json_is_integer(number) ? json_integer_value(number) : -1;
    }
    *copy = numbers;
    return LDX_OK;
}

/* The ROW column that a name such as "address.city" lies in, or NULL. */
static const ldx_field *enclosing_row(const ldx_type *row, const char *name) {
    for (size_t i = 0; i < row->child_count; i++) {
        const ldx_field *column = &row->children[i];
        size_t size = strlen(column->name);
        if (column->type.id == LDX_TYPE_STRUCT && strncmp(name, column->name, size) == 0 &&
            name[size] == '.')
            return column;
    }
    return NULL;
}

/* Leaves `fields` alone if there is no list. */
static ldx_status resolve_names(ldx_context *ctx, ldx_arena *arena, const ldx_type *row,
                                const json_t *names, ldx_paimon_fields *fields) {
    if (!json_is_array(names))
        return LDX_OK;
    int32_t *ids = ldx_arena_alloc(ctx, arena, json_array_size(names), sizeof *ids);
    if (!ids)
        return LDX_NO_MEMORY;
    *fields = (ldx_paimon_fields){json_array_size(names), ids};
    for (size_t i = 0; i < fields->count; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name)
            return ldx_fail(ctx, LDX_BAD_DATA, "an entry lists a column without a name");
        bool is_in_place = i < row->child_count && strcmp(row->children[i].name, name) == 0;
        const ldx_field *field =
            is_in_place ? &row->children[i] : ldx_type_field_by_name(row, name);
        if (!field) {
            field = enclosing_row(row, name);
            fields->has_partial_rows |= field != NULL;
        }
        ids[i] = field ? field->id : -1;
    }
    return LDX_OK;
}

static ldx_status read_columns(ldx_context *ctx, ldx_arena *arena, const json_t *meta,
                               ldx_paimon_file *file) {
    const ldx_type *row = &file->schema->row;
    file->fields =
        (ldx_paimon_fields){file->schema->usual_field_count, file->schema->usual_field_ids};
    LDX_TRY(resolve_names(ctx, arena, row, json_object_get(meta, "_WRITE_COLS"), &file->fields));
    LDX_TRY(copy_integers(ctx, arena, json_object_get(meta, "_WRITE_COLS_SEQUENCES"),
                          file->fields.count, &file->field_sequences));
    file->described = file->fields;
    LDX_TRY(resolve_names(ctx, arena, row, json_object_get(meta, "_VALUE_STATS_COLS"),
                          &file->described));
    const json_t *statistics = json_object_get(meta, "_VALUE_STATS");
    LDX_TRY(copy_bytes(ctx, arena, json_object_get(statistics, "_MIN_VALUES"), &file->minima));
    LDX_TRY(copy_bytes(ctx, arena, json_object_get(statistics, "_MAX_VALUES"), &file->maxima));
    return copy_integers(ctx, arena, json_object_get(statistics, "_NULL_COUNTS"),
                         file->described.count, &file->null_counts);
}

static uint64_t hash_bytes(const json_t *value, uint64_t seed) {
    return ldx_hash(json_string_value(value), json_string_length(value), seed);
}

static uint64_t identity_of(const json_t *entry, const json_t *meta) {
    uint64_t hash = ldx_mix((uint64_t)ldx_paimon_integer(entry, "_BUCKET", 0)) +
                    (uint64_t)ldx_paimon_integer(meta, "_LEVEL", 0);
    hash = hash_bytes(json_object_get(entry, "_PARTITION"), hash);
    hash = hash_bytes(json_object_get(meta, "_EMBEDDED_FILE_INDEX"), hash);
    hash = hash_bytes(json_object_get(meta, "_EXTERNAL_PATH"), hash);
    const json_t *extra_files = json_object_get(meta, "_EXTRA_FILES");
    for (size_t i = 0; i < json_array_size(extra_files); i++)
        hash = hash_bytes(json_array_get(extra_files, i), hash);
    return hash;
}

/* Up to Paimon 2.0 a compacted file calls itself appended, but spans its inputs' sequences. */
static bool is_compacted(const json_t *meta) {
    return ldx_paimon_integer(meta, "_FILE_SOURCE", -1) != SOURCE_APPEND ||
           ldx_paimon_integer(meta, "_MIN_SEQUENCE_NUMBER", 0) !=
               ldx_paimon_integer(meta, "_MAX_SEQUENCE_NUMBER", 0);
}

uint64_t ldx_paimon_hash_partition(const ldx_paimon_schema *schema, ldx_bytes row) {
    uint64_t hash = 0;
    for (size_t key = 0; key < schema->partition_key_count; key++) {
        const ldx_type *type = &schema->row.children[schema->partition_columns[key]].type;
        ldx_paimon_value value = {0};
        if (!ldx_paimon_row_value(row, schema->partition_key_count, key, type, &value))
            return ldx_hash(row.data, row.size, 0);
        hash =
            value.is_null ? ldx_mix(hash + 1) : ldx_hash(value.bytes.data, value.bytes.size, hash);
    }
    return hash;
}

static ldx_status read_entry(ldx_context *ctx, void *payload, json_t *entry) {
    const manifest_reader *reader = payload;
    ldx_arena *arena = &reader->files->arena;
    const json_t *meta = json_object_get(entry, "_FILE");
    const char *name = ldx_paimon_text(meta, "_FILE_NAME");
    const char *uri = ldx_paimon_text(meta, "_EXTERNAL_PATH");
    int64_t kind = ldx_paimon_integer(entry, "_KIND", -1);
    ldx_paimon_file file = {
        .bucket = ldx_paimon_integer(entry, "_BUCKET", 0),
        .size = (uint64_t)ldx_paimon_integer(meta, "_FILE_SIZE", 0),
        .rows = (uint64_t)ldx_paimon_integer(meta, "_ROW_COUNT", -1),
        .first_row_id = ldx_paimon_integer(meta, "_FIRST_ROW_ID", -1),
        .sequence = ldx_paimon_integer(meta, "_MAX_SEQUENCE_NUMBER", 0),
        .is_compacted = is_compacted(meta),
        .identity = identity_of(entry, meta),
        .order = LDX_BUFFER_COUNT(&reader->files->items, ldx_paimon_file),
        .is_deletion = kind == KIND_DELETE,
    };
    if (!name || (kind != KIND_ADD && kind != KIND_DELETE) || file.rows > UINT32_MAX ||
        file.first_row_id < -1 || file.first_row_id > max_row_id)
        return ldx_fail(ctx, LDX_BAD_DATA, "an entry lacks a valid kind, file name or row range");
    file.name = ldx_arena_strdup(ctx, arena, name);
    file.external_uri = uri ? ldx_arena_strdup(ctx, arena, uri) : NULL;
    if (!file.name || (uri && !file.external_uri))
        return LDX_NO_MEMORY;
    if (!file.is_deletion) {
        LDX_TRY(copy_bytes(ctx, arena, json_object_get(entry, "_PARTITION"), &file.partition));
        LDX_TRY(ldx_paimon_schemas_find(ctx, reader->schemas,
                                        ldx_paimon_integer(meta, "_SCHEMA_ID", -1), &file.schema));
        file.partition_hash = ldx_paimon_hash_partition(file.schema, file.partition);
        LDX_TRY(read_columns(ctx, arena, meta, &file));
    }
    return ldx_buffer_append(ctx, &reader->files->items, &file, sizeof file);
}

static ldx_status read_manifest(ldx_context *ctx, void *reader, const char *path,
                                ldx_bytes content) {
    return ldx_paimon_decode_records(ctx, path, content, read_entry, reader, NULL);
}

static ldx_status read_manifests(ldx_context *ctx, const ldx_snapshot *table,
                                 const json_t *manifests, ldx_arena *arena,
                                 manifest_reader *reader) {
    size_t count = json_array_size(manifests);
    const char **paths = ldx_arena_alloc(ctx, arena, count + 1, sizeof *paths);
    if (!paths)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        paths[i] = ldx_arena_format(ctx, arena, "%s/manifest/%s", table->path,
                                    ldx_paimon_text(json_array_get(manifests, i), "_FILE_NAME"));
        if (!paths[i])
            return LDX_NO_MEMORY;
    }
    return ldx_store_get_each(ctx, table->store, paths, count, read_manifest, reader);
}

ldx_status ldx_paimon_files_read(ldx_context *ctx, const ldx_snapshot *table,
                                 const ldx_paimon_schemas *schemas, const char *list,
                                 ldx_paimon_files *files) {
    json_t *manifests = json_array();
    ldx_arena arena = {0};
    ldx_status status = ldx_paimon_read_records(ctx, table, list, manifests, NULL);
    if (status == LDX_OK)
        status = read_manifests(ctx, table, manifests, &arena, &(manifest_reader){schemas, files});
    ldx_arena_release(&arena);
    json_decref(manifests);
    return status;
}

static int compare_identities(const ldx_paimon_file *a, const ldx_paimon_file *b) {
    int by_name = strcmp(a->name, b->name);
    return by_name != 0 ? by_name : (a->identity > b->identity) - (a->identity < b->identity);
}

static int compare_entries(const void *left, const void *right) {
    const ldx_paimon_file *a = left, *b = right;
    int by_identity = compare_identities(a, b);
    return by_identity != 0 ? by_identity : (a->order > b->order) - (a->order < b->order);
}

/* Keeps the files whose last entry adds them. */
static void keep_live(ldx_paimon_files *files) {
    ldx_paimon_file *items = LDX_BUFFER_ITEMS(&files->items, ldx_paimon_file);
    size_t count = LDX_BUFFER_COUNT(&files->items, ldx_paimon_file), kept = 0;
    if (count > 0)
        qsort(items, count, sizeof *items, compare_entries);
    for (size_t i = 0; i < count; i++) {
        bool is_last = i + 1 == count || compare_identities(&items[i], &items[i + 1]) != 0;
        if (is_last && !items[i].is_deletion)
            items[kept++] = items[i];
    }
    files->items.size = kept * sizeof *items;
}

ldx_status ldx_paimon_files_read_live(ldx_context *ctx, const ldx_snapshot *table,
                                      const ldx_paimon_schemas *schemas,
                                      const ldx_paimon_commit *commit, ldx_paimon_files *files) {
    LDX_TRY(ldx_paimon_files_read(ctx, table, schemas, commit->base_list, files));
    LDX_TRY(ldx_paimon_files_read(ctx, table, schemas, commit->delta_list, files));
    keep_live(files);
    return LDX_OK;
}

void ldx_paimon_files_release(ldx_paimon_files *files) {
    ldx_buffer_release(&files->items);
    ldx_arena_release(&files->arena);
}

bool ldx_paimon_fields_find(const ldx_paimon_fields *fields, int32_t id, size_t *at) {
    /* In the order of ldx_type_field_by_id. */
    size_t start = LDX_MIN((size_t)LDX_MAX(id, 0) + 1, fields->count);
    for (size_t step = 0; step < fields->count; step++) {
        size_t i = step < start ? start - 1 - step : step;
        if (fields->ids[i] != id)
            continue;
        if (at)
            *at = i;
        return true;
    }
    return false;
}
