/* Reads schema files. A simple type is SQL text, such as "DECIMAL(10, 2) NOT NULL"; a nested one is
 * an object. */
#include "table/paimon/schema.h"

#include "base/text.h"
#include "table/paimon/managed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_DECIMAL_DIGITS = 10, MAX_DECIMAL_DIGITS = 38, DEFAULT_TIMESTAMP_DIGITS = 6 };

static const struct {
    const char *word;
    ldx_type_id id;
} type_words[] = {
    {"BOOLEAN", LDX_TYPE_BOOL},
    {"TINYINT", LDX_TYPE_INT8},
    {"SMALLINT", LDX_TYPE_INT16},
    {"INT", LDX_TYPE_INT32},
    {"INTEGER", LDX_TYPE_INT32},
    {"BIGINT", LDX_TYPE_INT64},
    {"FLOAT", LDX_TYPE_FLOAT},
    {"DOUBLE", LDX_TYPE_DOUBLE},
    {"DECIMAL", LDX_TYPE_DECIMAL},
    {"NUMERIC", LDX_TYPE_DECIMAL},
    {"DATE", LDX_TYPE_DATE},
    {"TIME", LDX_TYPE_TIME},
    {"TIMESTAMP", LDX_TYPE_TIMESTAMP},
    {"TIMESTAMP_LTZ", LDX_TYPE_TIMESTAMP},
    {"STRING", LDX_TYPE_STRING},
    {"VARCHAR", LDX_TYPE_STRING},
    {"CHAR", LDX_TYPE_STRING},
    {"BYTES", LDX_TYPE_BINARY},
    {"VARBINARY", LDX_TYPE_BINARY},
    {"BINARY", LDX_TYPE_BINARY},
    {"ARRAY", LDX_TYPE_LIST},
    {"VECTOR", LDX_TYPE_LIST},
    {"MAP", LDX_TYPE_MAP},
    {"MULTISET", LDX_TYPE_MAP},
    {"ROW", LDX_TYPE_STRUCT},
};

static ldx_status parse_field(ldx_context *ctx, ldx_arena *arena, const json_t *json,
                              unsigned depth, ldx_field *field);

static ldx_type_id type_id_of(const char *text) {
    size_t size = strcspn(text, " (<");
    for (size_t i = 0; i < LDX_COUNT_OF(type_words); i++) {
        if (strlen(type_words[i].word) == size && strncasecmp(text, type_words[i].word, size) == 0)
            return type_words[i].id;
    }
    return LDX_TYPE_UNSUPPORTED;
}

static long number_after(const char *text, char mark, long absent) {
    const char *found = strchr(text, mark);
    return found ? strtol(found + 1, NULL, 10) : absent;
}

static void parse_parameters(const char *text, ldx_type *type) {
    if (type->id == LDX_TYPE_DECIMAL) {
        long precision = number_after(text, '(', DEFAULT_DECIMAL_DIGITS);
        long scale = number_after(text, ',', 0);
        type->precision = (uint8_t)precision;
        type->scale = (int8_t)scale;
        if (precision < 1 || precision > MAX_DECIMAL_DIGITS || scale < 0 || scale > precision)
            *type = (ldx_type){.native_name = text};
    } else if (type->id == LDX_TYPE_TIMESTAMP) {
        long digits = number_after(text, '(', DEFAULT_TIMESTAMP_DIGITS);
        type->unit = digits <= 3 ? LDX_MILLIS : digits <= 6 ? LDX_MICROS : LDX_NANOS;
        type->zone = strstr(text, "LOCAL") || strstr(text, "_LTZ") ? "UTC" : NULL;
        type->limit = (ldx_type_limit){.is_declared = true, .size = digits};
    } else if (type->id == LDX_TYPE_STRING || type->id == LDX_TYPE_BINARY) {
        bool is_padded = strncasecmp(text, "CHAR", 4) == 0 || strncasecmp(text, "BINARY", 6) == 0;
        long usual = is_padded || strncasecmp(text, "VAR", 3) == 0 ? 1 : INT32_MAX;
        type->limit = (ldx_type_limit){
            .is_declared = true, .is_padded = is_padded, .size = number_after(text, '(', usual)};
    } else if (type->id == LDX_TYPE_TIME) {
        type->unit = LDX_MILLIS; /* whatever precision it states */
    }
}

static ldx_field *add_children(ldx_context *ctx, ldx_arena *arena, ldx_type *type, size_t count) {
    ldx_field *children = ldx_arena_alloc(ctx, arena, count, sizeof *children);
    type->children = children;
    type->child_count = children ? count : 0;
    return children;
}

static ldx_status parse_row(ldx_context *ctx, ldx_arena *arena, const json_t *json, unsigned depth,
                            ldx_type *type) {
    const json_t *listed = json_object_get(json, "fields");
    ldx_field *fields = add_children(ctx, arena, type, json_array_size(listed));
    if (!fields)
        return LDX_NO_MEMORY;
    type->id = LDX_TYPE_STRUCT;
    for (size_t i = 0; i < type->child_count; i++) {
        const json_t *field = json_array_get(listed, i);
        int64_t id = ldx_paimon_integer(field, "id", -1);
        fields[i] = (ldx_field){.name = ldx_paimon_text(field, "name"), .id = (int32_t)id};
        if (!fields[i].name || id < 0 || id > INT32_MAX)
            return ldx_fail(ctx, LDX_BAD_DATA, "a field lacks a name or an id");
        LDX_TRY(parse_field(ctx, arena, json_object_get(field, "type"), depth, &fields[i]));
    }
    return LDX_OK;
}

static ldx_status parse_list(ldx_context *ctx, ldx_arena *arena, const json_t *json, unsigned depth,
                             ldx_type *type) {
    ldx_field *element = add_children(ctx, arena, type, 1);
    if (!element)
        return LDX_NO_MEMORY;
    int64_t length = ldx_paimon_integer(json, "length", 0);
    if (length < 0 || length > INT32_MAX)
        return ldx_fail(ctx, LDX_BAD_DATA, "a VECTOR has the length %" PRId64, length);
    type->length = (uint32_t)length;
    *element = (ldx_field){.name = "element", .id = -1};
    return parse_field(ctx, arena, json_object_get(json, "element"), depth, element);
}

/* A MULTISET is a map from each element to its count. */
static ldx_status parse_map(ldx_context *ctx, ldx_arena *arena, const json_t *json, unsigned depth,
                            ldx_type *type) {
    ldx_field *entry = add_children(ctx, arena, type, 1);
    if (!entry)
        return LDX_NO_MEMORY;
    *entry = (ldx_field){.name = "entries", .id = -1, .type.id = LDX_TYPE_STRUCT};
    ldx_field *pair = add_children(ctx, arena, &entry->type, 2);
    if (!pair)
        return LDX_NO_MEMORY;
    pair[0] = (ldx_field){.name = "key", .id = -1};
    pair[1] = (ldx_field){.name = "value", .id = -1, .type.id = LDX_TYPE_INT32};
    const json_t *element = json_object_get(json, "element");
    LDX_TRY(parse_field(ctx, arena, element ? element : json_object_get(json, "key"), depth + 1,
                        &pair[0]));
    pair[0].nullable = false; /* as Arrow demands */
    return element ? LDX_OK
                   : parse_field(ctx, arena, json_object_get(json, "value"), depth + 1, &pair[1]);
}

/* Sets the field's type and nullability. */
static ldx_status parse_field(ldx_context *ctx, ldx_arena *arena, const json_t *json,
                              unsigned depth, ldx_field *field) {
    const char *text =
        json_is_string(json) ? json_string_value(json) : ldx_paimon_text(json, "type");
    if (!text || ++depth >= LDX_TYPE_MAX_DEPTH)
        return ldx_fail(ctx, LDX_BAD_DATA, "the field '%s' has no type, or nests too deeply",
                        field->name);
    field->nullable = !ldx_ends_with(text, " NOT NULL");
    field->type = (ldx_type){.id = type_id_of(text)};
    switch (field->type.id) {
    case LDX_TYPE_LIST:
        return parse_list(ctx, arena, json, depth, &field->type);
    case LDX_TYPE_MAP:
        return parse_map(ctx, arena, json, depth, &field->type);
    case LDX_TYPE_STRUCT:
        return parse_row(ctx, arena, json, depth, &field->type);
    case LDX_TYPE_UNSUPPORTED:
        field->type.native_name = text;
        return LDX_OK;
    default:
        parse_parameters(text, &field->type);
        return LDX_OK;
    }
}

static ldx_status parse_partition_keys(ldx_context *ctx, ldx_arena *arena,
                                       ldx_paimon_schema *schema) {
    const json_t *keys = json_object_get(schema->json, "partitionKeys");
    size_t count = json_array_size(keys);
    schema->partition_keys = ldx_arena_alloc(ctx, arena, count, sizeof(const char *));
    schema->partition_columns = ldx_arena_alloc(ctx, arena, count, sizeof(size_t));
    if (!schema->partition_keys || !schema->partition_columns)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(keys, i));
        const ldx_field *column = name ? ldx_type_field_by_name(&schema->row, name) : NULL;
        if (!column)
            return ldx_fail(ctx, LDX_BAD_DATA, "a partition key is not a column");
        schema->partition_keys[i] = name;
        schema->partition_columns[i] = (size_t)(column - schema->row.children);
    }
    schema->partition_key_count = count;
    return LDX_OK;
}

/* Not every writer keeps vectors apart when asked to, so one option alone proves nothing. */
static ldx_status list_usual_fields(ldx_context *ctx, ldx_arena *arena, ldx_paimon_schema *schema) {
    schema->usual_field_ids = ldx_arena_alloc(ctx, arena, schema->row.child_count, sizeof(int32_t));
    if (!schema->usual_field_ids)
        return LDX_NO_MEMORY;
    bool omits_vectors =
        ldx_paimon_option(schema, "vector.file.format") &&
        ldx_paimon_option_is(schema, "data-evolution.enabled", "true") &&
        ldx_paimon_option_is(schema, "data-evolution.write-cols-optimization.enabled", "true");
    for (size_t i = 0; i < schema->row.child_count; i++) {
        const ldx_field *column = &schema->row.children[i];
        if (!omits_vectors || column->type.length == 0)
            schema->usual_field_ids[schema->usual_field_count++] = column->id;
    }
    return LDX_OK;
}

/* An option whose value is no longer lakedex's has become the owner's. */
static ldx_status parse_own_options(ldx_context *ctx, ldx_paimon_schema *schema) {
    const char *text = ldx_paimon_option(schema, LDX_PAIMON_OWN_OPTIONS), *key;
    if (!text)
        return LDX_OK;
    LDX_TRY(ldx_json_parse_if_valid(ctx, ldx_bytes_of(text), &schema->own_options));
    if (!json_is_object(schema->own_options)) {
        json_decref(schema->own_options);
        schema->own_options = NULL;
    }
    json_t *note;
    void *next;
    json_object_foreach_safe(schema->own_options, next, key, note) {
        const char *value = ldx_paimon_text(note, "value");
        if (!value || !ldx_paimon_option_is(schema, key, value))
            json_object_del(schema->own_options, key);
    }
    return LDX_OK;
}

static ldx_status parse_schema(ldx_context *ctx, ldx_arena *arena, ldx_paimon_schema *schema) {
    int64_t version = ldx_paimon_integer(schema->json, "version", 1);
    if (version > LDX_PAIMON_FORMAT_VERSION)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "it is in Paimon's schema format %" PRId64
                        ", and lakedex reads up to %d; upgrade lakedex",
                        version, LDX_PAIMON_FORMAT_VERSION);
    LDX_TRY(parse_row(ctx, arena, schema->json, 0, &schema->row));
    if (schema->row.child_count == 0)
        return ldx_fail(ctx, LDX_BAD_DATA, "it has no fields");
    LDX_TRY(parse_partition_keys(ctx, arena, schema));
    LDX_TRY(parse_own_options(ctx, schema));
    return list_usual_fields(ctx, arena, schema);
}

/* A catalog need not have written its schema to a file yet, and may not have accepted a later one.
 */
static ldx_status list_managed(ldx_context *ctx, int64_t told, int64_t needed, ldx_buffer *ids) {
    LDX_TRY(ldx_buffer_reserve(ctx, ids, sizeof told));
    int64_t *items = LDX_BUFFER_ITEMS(ids, int64_t);
    size_t count = LDX_BUFFER_COUNT(ids, int64_t);
    while (count > 0 && items[count - 1] > needed && items[count - 1] >= told)
        count--;
    if (count == 0 || items[count - 1] < told)
        items[count++] = told;
    ids->size = count * sizeof told;
    return LDX_OK;
}

static ldx_status read_listed(ldx_context *ctx, const ldx_snapshot *table, int64_t needed,
                              json_t *told, ldx_buffer *ids, ldx_paimon_schemas *schemas) {
    int64_t told_id = ldx_paimon_integer(told, "id", -1);
    LDX_TRY(ldx_paimon_list_ids(ctx, table->store, table->path, "schema", ids));
    if (told)
        LDX_TRY(list_managed(ctx, told_id, needed, ids));
    size_t count = LDX_BUFFER_COUNT(ids, int64_t);
    if (count == 0)
        return ldx_fail(ctx, LDX_NOT_FOUND, "%s has no Paimon schema", table->path);
    schemas->items = ldx_arena_alloc(ctx, &schemas->arena, count, sizeof *schemas->items);
    if (!schemas->items)
        return LDX_NO_MEMORY;
    schemas->count = count;
    for (size_t i = 0; i < count; i++)
        ldx_paimon_expect_schema(ctx, table, LDX_BUFFER_ITEMS(ids, int64_t)[i]);
    for (size_t i = 0; i < count; i++) {
        ldx_paimon_schema *schema = &schemas->items[i];
        schema->id = LDX_BUFFER_ITEMS(ids, int64_t)[i];
        char name[64];
        snprintf(name, sizeof name, "schema/schema-%" PRId64, schema->id);
        if (told && schema->id == told_id)
            schema->json = json_incref(told);
        else
            LDX_TRY(ldx_paimon_read_json(ctx, table->store, table->path, name, &schema->json));
        LDX_TRY(ldx_failed_in(ctx, parse_schema(ctx, &schemas->arena, schema), "%s/%s", table->path,
                              name));
    }
    return LDX_OK;
}

ldx_status ldx_paimon_schemas_read(ldx_context *ctx, const ldx_snapshot *table, int64_t needed,
                                   ldx_paimon_schemas *schemas) {
    json_t *told = table->rest ? ldx_paimon_managed_schema(table) : NULL;
    if (table->rest && !told)
        return ldx_fail_no_memory(ctx);
    ldx_buffer ids = {0};
    ldx_status status = read_listed(ctx, table, needed, told, &ids, schemas);
    json_decref(told);
    ldx_buffer_release(&ids);
    return status;
}

void ldx_paimon_schemas_release(ldx_paimon_schemas *schemas) {
    for (size_t i = 0; i < schemas->count; i++) {
        json_decref(schemas->items[i].json);
        json_decref(schemas->items[i].own_options);
    }
    ldx_arena_release(&schemas->arena);
    *schemas = (ldx_paimon_schemas){0};
}

ldx_status ldx_paimon_schemas_find(ldx_context *ctx, const ldx_paimon_schemas *schemas, int64_t id,
                                   const ldx_paimon_schema **schema) {
    for (size_t i = schemas->count; i-- > 0;) {
        *schema = &schemas->items[i];
        if (schemas->items[i].id == id)
            return LDX_OK;
    }
    return ldx_fail(ctx, LDX_BAD_DATA, "the file schema/schema-%" PRId64 " is missing", id);
}

bool ldx_paimon_has_primary_key(const ldx_paimon_schema *schema) {
    return json_array_size(json_object_get(schema->json, "primaryKeys")) > 0;
}

const char *ldx_paimon_option(const ldx_paimon_schema *schema, const char *key) {
    return ldx_paimon_text(json_object_get(schema->json, "options"), key);
}

const char *ldx_paimon_owner_option(const ldx_paimon_schema *schema, const char *key) {
    const json_t *note = json_object_get(schema->own_options, key);
    return note ? ldx_paimon_text(note, "before") : ldx_paimon_option(schema, key);
}

const char *ldx_paimon_column_option_name(const char *key, const char *column) {
    if (!ldx_starts_with(key, "fields."))
        return NULL;
    key += strlen("fields.");
    return ldx_starts_with(key, column) && key[strlen(column)] == '.' ? key + strlen(column) + 1
                                                                      : NULL;
}

bool ldx_paimon_option_is(const ldx_paimon_schema *schema, const char *key, const char *value) {
    const char *set = ldx_paimon_option(schema, key);
    return set && strcasecmp(set, value) == 0;
}
