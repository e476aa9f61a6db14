/* Turns manifest entries into compact descriptions of files, one entry at a time. */
#include "table/paimon/manifest.h"

#include "base/memory.h"
#include "base/random.h"
#include "table/paimon/binary_row.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { KIND_ADD = 0, KIND_DELETE = 1, SOURCE_APPEND = 0 };

/* Keeps sums of row ids and counts far from overflow. */
static const int64_t max_row_id = INT64_C(1) << 60;

/* Its entries point at no schema, since each version of a table has its own copy of those. A list
 * of fields without `ids` stands for the schema's usual ones. */
typedef struct manifest {
    atomic_size_t references;
    const char *name;
    ldx_buffer entries; /* of ldx_paimon_file */
    ldx_arena arena;
} manifest;

typedef struct manifest_reader {
    const ldx_paimon_schemas *schemas;
    manifest **next; /* the one being parsed, in a list of those that are new */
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
                               const ldx_paimon_schema *schema, ldx_paimon_file *file) {
    const ldx_type *row = &schema->row;
    file->fields = (ldx_paimon_fields){.count = schema->usual_field_count};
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

static ldx_status read_keys(ldx_context *ctx, ldx_arena *arena, const json_t *meta,
                            ldx_paimon_file *file) {
    file->level = ldx_paimon_integer(meta, "_LEVEL", 0);
    file->may_retract = ldx_paimon_integer(meta, "_DELETE_ROW_COUNT", -1) != 0;
    LDX_TRY(copy_bytes(ctx, arena, json_object_get(meta, "_MIN_KEY"), &file->least_key));
    return copy_bytes(ctx, arena, json_object_get(meta, "_MAX_KEY"), &file->greatest_key);
}

static uint64_t hash_bytes(const json_t *value, uint64_t seed) {
    return ldx_hash(json_string_value(value), json_string_length(value), seed);
}

static uint64_t identity_of(const json_t *entry, const json_t *meta) {
    uint64_t hash = ldx_mix((uint64_t)ldx_paimon_integer(entry, "_BUCKET", 0)) +
                    (uint64_t)ldx_paimon_integer(meta, "_LEVEL", 0);
    hash = hash_bytes(json_object_get(meta, "_FILE_NAME"), hash);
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
    manifest *parsed = *reader->next;
    ldx_arena *arena = &parsed->arena;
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
        .schema_id = ldx_paimon_integer(meta, "_SCHEMA_ID", -1),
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
        const ldx_paimon_schema *schema;
        LDX_TRY(ldx_paimon_schemas_find(ctx, reader->schemas, file.schema_id, &schema));
        file.partition_hash = ldx_paimon_hash_partition(schema, file.partition);
        LDX_TRY(read_columns(ctx, arena, meta, schema, &file));
        if (ldx_paimon_has_primary_key(schema))
            LDX_TRY(read_keys(ctx, arena, meta, &file));
    }
    return ldx_buffer_append(ctx, &parsed->entries, &file, sizeof file);
}

static ldx_status parse_manifest(ldx_context *ctx, void *payload, const char *path,
                                 ldx_bytes content) {
    manifest_reader *reader = payload;
    LDX_TRY(ldx_paimon_decode_records(ctx, path, content, read_entry, reader, NULL));
    reader->next++;
    return LDX_OK;
}

static int compare_names(const void *left, const void *right) {
    return strcmp((*(manifest *const *)left)->name, (*(manifest *const *)right)->name);
}

static manifest *find_parsed(const ldx_paimon_files *files, const char *name) {
    if (!files || files->manifests.size == 0)
        return NULL;
    const manifest *wanted = &(manifest){.name = name};
    manifest *const *found =
        bsearch(&wanted, files->manifests.data, LDX_BUFFER_COUNT(&files->manifests, manifest *),
                sizeof(manifest *), compare_names);
    return found ? *found : NULL;
}

/* `*added` is a manifest without entries if `previous` has none of that name, and else NULL. */
static ldx_status add_manifest(ldx_context *ctx, const char *name, const ldx_paimon_files *previous,
                               ldx_paimon_files *files, manifest **added) {
    if (!name)
        return ldx_fail(ctx, LDX_BAD_DATA, "a manifest list has an entry without a file name");
    LDX_TRY(ldx_buffer_reserve(ctx, &files->manifests, sizeof(manifest *)));
    manifest *known = find_parsed(previous, name);
    *added = known ? NULL : LDX_NEW(ctx, manifest);
    manifest *taken = known ? known : *added;
    if (!taken)
        return LDX_NO_MEMORY;
    atomic_fetch_add(&taken->references, 1);
    ldx_buffer_put(ctx, &files->manifests, &taken, sizeof(manifest *));
    if (!known && !(taken->name = ldx_arena_strdup(ctx, &taken->arena, name)))
        return LDX_NO_MEMORY;
    return LDX_OK;
}

static ldx_status add_manifests(ldx_context *ctx, const ldx_snapshot *table,
                                const ldx_paimon_schemas *schemas, const json_t *listed,
                                const ldx_paimon_files *previous, ldx_paimon_files *files) {
    ldx_arena arena = {0};
    size_t count = json_array_size(listed), unread = 0;
    const char **paths = ldx_arena_alloc(ctx, &arena, count + 1, sizeof *paths);
    manifest **targets = ldx_arena_alloc(ctx, &arena, count + 1, sizeof(manifest *));
    ldx_status status = paths && targets ? LDX_OK : LDX_NO_MEMORY;
    for (size_t i = 0; status == LDX_OK && i < count; i++) {
        const char *name = ldx_paimon_text(json_array_get(listed, i), "_FILE_NAME");
        status = add_manifest(ctx, name, previous, files, &targets[unread]);
        if (status != LDX_OK || !targets[unread])
            continue;
        paths[unread] = ldx_arena_format(ctx, &arena, "%s/manifest/%s", table->path, name);
        status = paths[unread++] ? LDX_OK : LDX_NO_MEMORY;
    }
    if (status == LDX_OK)
        status = ldx_store_get_each(ctx, table->store, paths, unread, parse_manifest,
                                    &(manifest_reader){.schemas = schemas, .next = targets});
    ldx_arena_release(&arena);
    return status;
}

static ldx_status bind_to_schema(ldx_context *ctx, const ldx_paimon_schemas *schemas,
                                 ldx_paimon_file *file) {
    LDX_TRY(ldx_paimon_schemas_find(ctx, schemas, file->schema_id, &file->schema));
    ldx_paimon_fields *lists[] = {&file->fields, &file->described};
    for (size_t i = 0; i < LDX_COUNT_OF(lists); i++) {
        if (lists[i]->ids)
            continue;
        if (lists[i]->count != file->schema->usual_field_count)
            return ldx_fail(ctx, LDX_BAD_DATA,
                            "the file schema/schema-%" PRId64
                            " has been changed; open the table again",
                            file->schema_id);
        lists[i]->ids = file->schema->usual_field_ids;
    }
    return LDX_OK;
}

static ldx_status list_entries(ldx_context *ctx, const ldx_paimon_schemas *schemas,
                               ldx_paimon_files *files) {
    manifest **manifests = LDX_BUFFER_ITEMS(&files->manifests, manifest *);
    size_t count = LDX_BUFFER_COUNT(&files->manifests, manifest *), bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += manifests[i]->entries.size;
    LDX_TRY(ldx_buffer_reserve(ctx, &files->items, bytes));
    for (size_t i = 0; i < count; i++)
        ldx_buffer_put(ctx, &files->items, manifests[i]->entries.data, manifests[i]->entries.size);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&files->items, ldx_paimon_file); i++) {
        ldx_paimon_file *file = LDX_BUFFER_ITEMS(&files->items, ldx_paimon_file) + i;
        file->order = i;
        if (!file->is_deletion)
            LDX_TRY(bind_to_schema(ctx, schemas, file));
    }
    if (count == 0)
        return LDX_OK;
    LDX_TRY(ldx_buffer_append(ctx, &files->listed, files->manifests.data, files->manifests.size));
    qsort(manifests, count, sizeof(manifest *), compare_names);
    return LDX_OK;
}

/* `delta_list` and `previous` may be NULL. */
static ldx_status read_lists(ldx_context *ctx, const ldx_snapshot *table,
                             const ldx_paimon_schemas *schemas, const char *list,
                             const char *delta_list, const ldx_paimon_files *previous,
                             ldx_paimon_files *files) {
    json_t *listed = json_array();
    ldx_status status = ldx_paimon_read_records(ctx, table, list, listed, NULL);
    if (status == LDX_OK && delta_list)
        status = ldx_paimon_read_records(ctx, table, delta_list, listed, NULL);
    if (status == LDX_OK)
        status = add_manifests(ctx, table, schemas, listed, previous, files);
    json_decref(listed);
    return status == LDX_OK ? list_entries(ctx, schemas, files) : status;
}

ldx_status ldx_paimon_files_read(ldx_context *ctx, const ldx_snapshot *table,
                                 const ldx_paimon_schemas *schemas, const char *list,
                                 ldx_paimon_files *files) {
    return read_lists(ctx, table, schemas, list, NULL, NULL, files);
}

/* Keeps the files whose last entry adds them. A hash table finds each file's earlier entry. */
static ldx_status keep_live(ldx_context *ctx, ldx_paimon_files *files) {
    ldx_paimon_file *items = LDX_BUFFER_ITEMS(&files->items, ldx_paimon_file);
    size_t count = LDX_BUFFER_COUNT(&files->items, ldx_paimon_file), slot_count = 2 * count + 1;
    ldx_paimon_file **slots = ldx_alloc_zeroed(ctx, slot_count, sizeof(ldx_paimon_file *));
    if (!slots)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        size_t slot = items[i].identity % slot_count;
        while (slots[slot] && (slots[slot]->identity != items[i].identity ||
                               strcmp(slots[slot]->name, items[i].name) != 0))
            slot = (slot + 1) % slot_count;
        if (slots[slot])
            slots[slot]->is_deletion = true;
        slots[slot] = &items[i];
    }
    ldx_free(slots);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!items[i].is_deletion && kept++ != i)
            items[kept - 1] = items[i];
    }
    files->items.size = kept * sizeof *items;
    return LDX_OK;
}

ldx_status ldx_paimon_files_read_live(ldx_context *ctx, const ldx_snapshot *table,
                                      const ldx_paimon_schemas *schemas,
                                      const ldx_paimon_commit *commit,
                                      const ldx_paimon_files *previous, ldx_paimon_files *files) {
    LDX_TRY(
        read_lists(ctx, table, schemas, commit->base_list, commit->delta_list, previous, files));
    return keep_live(ctx, files);
}

ldx_status ldx_paimon_files_share(ldx_context *ctx, const ldx_paimon_schemas *schemas,
                                  const ldx_paimon_files *previous, ldx_paimon_files *files) {
    LDX_TRY(
        ldx_buffer_append(ctx, &files->manifests, previous->listed.data, previous->listed.size));
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&files->manifests, manifest *); i++)
        atomic_fetch_add(&LDX_BUFFER_ITEMS(&files->manifests, manifest *)[i]->references, 1);
    LDX_TRY(list_entries(ctx, schemas, files));
    return keep_live(ctx, files);
}

void ldx_paimon_files_release(ldx_paimon_files *files) {
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&files->manifests, manifest *); i++) {
        manifest *parsed = LDX_BUFFER_ITEMS(&files->manifests, manifest *)[i];
        if (atomic_fetch_sub(&parsed->references, 1) > 1)
            continue;
        ldx_buffer_release(&parsed->entries);
        ldx_arena_release(&parsed->arena);
        ldx_free(parsed);
    }
    ldx_buffer_release(&files->manifests);
    ldx_buffer_release(&files->listed);
    ldx_buffer_release(&files->items);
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
