/* Iceberg's schemas as types, with the name mapping and the defaults that find them in files. */
#include "base/random.h"
#include "base/text.h"
#include "table/iceberg/table.h"
#include "table/values.h"

#include <ctype.h>
#include <stdlib.h>

static const struct {
    const char *name;
    ldx_type type;
} primitives[] = {
    {"unknown", {.id = LDX_TYPE_NULL}},
    {"boolean", {.id = LDX_TYPE_BOOL}},
    {"int", {.id = LDX_TYPE_INT32}},
    {"long", {.id = LDX_TYPE_INT64}},
    {"float", {.id = LDX_TYPE_FLOAT}},
    {"double", {.id = LDX_TYPE_DOUBLE}},
    {"date", {.id = LDX_TYPE_DATE}},
    {"time", {.id = LDX_TYPE_TIME, .unit = LDX_MICROS}},
    {"timestamp", {.id = LDX_TYPE_TIMESTAMP, .unit = LDX_MICROS}},
    {"timestamptz", {.id = LDX_TYPE_TIMESTAMP, .unit = LDX_MICROS, .zone = "UTC"}},
    {"timestamp_ns", {.id = LDX_TYPE_TIMESTAMP, .unit = LDX_NANOS}},
    {"timestamptz_ns", {.id = LDX_TYPE_TIMESTAMP, .unit = LDX_NANOS, .zone = "UTC"}},
    {"string", {.id = LDX_TYPE_STRING}},
    {"binary", {.id = LDX_TYPE_BINARY}},
    {"uuid", {.id = LDX_TYPE_BINARY, .length = sizeof(ldx_uuid), .native_name = "uuid"}},
};

typedef struct builder {
    const ldx_iceberg_table *table;
    ldx_arena *arena;
    int32_t only_id;      /* if not -1, structs keep only the way to this field */
    bool has_odd_default; /* in the column being built */
} builder;

/* `names` is the part of the name mapping for the type's fields, or NULL. */
static ldx_status build_type(ldx_context *ctx, builder *self, const json_t *json,
                             const json_t *names, ldx_mapped_field into);

static ldx_status malformed(ldx_context *ctx) {
    return ldx_fail(ctx, LDX_BAD_DATA, "a field of the schema lacks its id, name or type");
}

static ldx_type primitive_type(const char *name) {
    for (size_t i = 0; i < LDX_COUNT_OF(primitives); i++)
        if (strcmp(name, primitives[i].name) == 0)
            return primitives[i].type;
    ldx_type type = {.id = LDX_TYPE_BINARY, .native_name = name};
    if (ldx_starts_with(name, "fixed["))
        type.length = (uint32_t)strtoul(name + strlen("fixed["), NULL, 10);
    else if (!ldx_starts_with(name, "geometry") && !ldx_starts_with(name, "geography") &&
             !ldx_decimal_type_parse(name, &type))
        type.id = LDX_TYPE_UNSUPPORTED;
    return type;
}

/* ---- Defaults ---- */

/* Of a binary or a UUID. */
static ldx_status read_hex(ldx_context *ctx, ldx_arena *arena, const char *text, ldx_bytes *value) {
    char *digits = ldx_arena_strdup(ctx, arena, text), *end = digits;
    if (!digits)
        return LDX_NO_MEMORY;
    for (; *text; text++)
        if (*text != '-')
            *end++ = (char)tolower((unsigned char)*text);
    *end = '\0';
    *value = ldx_bytes_of(digits);
    return ldx_json_to_bytes(ctx, digits, "a default", arena, value);
}

static ldx_status read_default(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                               const json_t *json, ldx_bytes *value) {
    if (type->id == LDX_TYPE_STRUCT)
        return json_is_object(json) && json_object_size(json) == 0 ? LDX_OK : LDX_BAD_DATA;
    if (!ldx_type_is_ordered(type))
        return LDX_BAD_DATA;
    if (json_is_string(json) && type->id == LDX_TYPE_BINARY)
        return read_hex(ctx, arena, json_string_value(json), value);
    if (json_is_string(json))
        return ldx_value_from_text(
            ctx, arena, type,
            (ldx_bytes){(const uint8_t *)json_string_value(json), json_string_length(json)}, value);
    ldx_int128 rank = json_is_true(json) + (ldx_int128)json_integer_value(json);
    double wide = json_number_value(json);
    float narrow = (float)wide;
    if (json_is_number(json) && ldx_type_is_floating(type))
        rank = ldx_value_rank(type, type->id == LDX_TYPE_FLOAT ? (const uint8_t *)&narrow
                                                               : (const uint8_t *)&wide);
    else if (type->id > LDX_TYPE_INT64 || !(json_is_integer(json) || json_is_boolean(json)))
        return LDX_BAD_DATA;
    return ldx_value_from_rank(ctx, arena, type, rank, value);
}

/* ---- Types ---- */

/* `siblings` is the part of the name mapping for the enclosing type. */
static ldx_status build_identified(ldx_context *ctx, builder *self, const json_t *type, int64_t id,
                                   const json_t *siblings, size_t guess, ldx_mapped_field into) {
    if (id < 0 || id > INT32_MAX)
        return malformed(ctx);
    into.field->id = into.mapping->id = (int32_t)id;
    const json_t *own = NULL;
    for (size_t step = 0, count = json_array_size(siblings); !own && step < count; step++) {
        const json_t *entry = json_array_get(siblings, (guess + step) % count);
        own = ldx_iceberg_integer(entry, "field-id", -1) == id ? entry : NULL;
    }
    const json_t *listed = json_object_get(own, "names");
    const char **names = ldx_arena_alloc(ctx, self->arena, json_array_size(listed), sizeof *names);
    if (!names)
        return LDX_NO_MEMORY;
    into.mapping->names = names;
    for (size_t i = 0; i < json_array_size(listed); i++)
        if (json_is_string(json_array_get(listed, i)))
            names[into.mapping->name_count++] = json_string_value(json_array_get(listed, i));
    if (!self->table->name_mapping)
        into.mapping->without_ids = "set the table property schema.name-mapping.default";
    return build_type(ctx, self, type, json_object_get(own, "fields"), into);
}

/* A list's element, or a map's key or value. */
static ldx_status build_member(ldx_context *ctx, builder *self, const json_t *json,
                               const char *id_key, const json_t *siblings, ldx_mapped_field into) {
    return build_identified(ctx, self, json_object_get(json, into.field->name),
                            ldx_iceberg_integer(json, id_key, -1), siblings, 0, into);
}

static ldx_status build_field(ldx_context *ctx, builder *self, const json_t *json,
                              const json_t *siblings, size_t place, ldx_mapped_field into) {
    into.field->name = ldx_iceberg_text(json, "name");
    into.field->nullable = !json_is_true(json_object_get(json, "required"));
    if (!into.field->name)
        return malformed(ctx);
    LDX_TRY(build_identified(ctx, self, json_object_get(json, "type"),
                             ldx_iceberg_integer(json, "id", -1), siblings, place, into));
    const json_t *fallback = json_object_get(json, "initial-default");
    if (!fallback || json_is_null(fallback))
        return LDX_OK;
    ldx_status status =
        read_default(ctx, self->arena, &into.field->type, fallback, &into.mapping->default_value);
    into.mapping->has_default = status == LDX_OK;
    self->has_odd_default |= status == LDX_BAD_DATA;
    return status == LDX_BAD_DATA ? LDX_OK : status;
}

/* The place among a struct's fields of the one that is, or holds, the field `id`; or their count.
 */
static size_t find_way(const json_t *fields, int32_t id) {
    size_t at = 0;
    for (; at < json_array_size(fields); at++) {
        const json_t *field = json_array_get(fields, at);
        const json_t *inner = json_object_get(json_object_get(field, "type"), "fields");
        if (ldx_iceberg_integer(field, "id", -1) == id ||
            find_way(inner, id) < json_array_size(inner))
            break;
    }
    return at;
}

static ldx_status build_struct(ldx_context *ctx, builder *self, const json_t *fields,
                               const json_t *siblings, ldx_mapped_field into) {
    size_t start = self->only_id >= 0 ? find_way(fields, self->only_id) : 0;
    size_t count = json_array_size(fields) - start;
    count = self->only_id >= 0 ? LDX_MIN(count, 1) : count;
    ldx_mapped_field first;
    LDX_TRY(ldx_mapped_field_nest(ctx, self->arena, into, LDX_TYPE_STRUCT, count, &first));
    for (size_t i = 0; i < count; i++) {
        LDX_TRY(build_field(ctx, self, json_array_get(fields, start + i), siblings, start + i,
                            ldx_mapped_field_at(first, i)));
        if (into.depth == 0 && self->has_odd_default) {
            first.field[i].type = (ldx_type){.native_name = "type with a default of that form"};
            self->has_odd_default = false;
        }
    }
    return LDX_OK;
}

static ldx_status build_type(ldx_context *ctx, builder *self, const json_t *json,
                             const json_t *names, ldx_mapped_field into) {
    const char *kind = ldx_iceberg_text(json, "type");
    ldx_mapped_field first;
    if (json_is_string(json)) {
        into.field->type = primitive_type(json_string_value(json));
        return LDX_OK;
    }
    if (ldx_same_text(kind, "struct"))
        return build_struct(ctx, self, json_object_get(json, "fields"), names, into);
    if (ldx_same_text(kind, "list")) {
        LDX_TRY(ldx_mapped_field_nest(ctx, self->arena, into, LDX_TYPE_LIST, 1, &first));
        return build_member(ctx, self, json, "element-id", names, first);
    }
    if (!ldx_same_text(kind, "map"))
        return malformed(ctx);
    LDX_TRY(ldx_mapped_field_nest(ctx, self->arena, into, LDX_TYPE_MAP, 1, &first));
    LDX_TRY(build_member(ctx, self, json, "key-id", names, first));
    return build_member(ctx, self, json, "value-id", names, ldx_mapped_field_at(first, 1));
}

/* ---- Schemas ---- */

/* Version 1 may have only "schema". */
static const json_t *schema_at(const ldx_iceberg_table *table, size_t from_last) {
    const json_t *all = json_object_get(table->metadata, "schemas");
    if (json_array_size(all) == 0)
        return from_last == 0 ? json_object_get(table->metadata, "schema") : NULL;
    return json_array_get(all, json_array_size(all) - 1 - from_last);
}

ldx_status ldx_iceberg_read_schema(ldx_context *ctx, ldx_iceberg_table *table) {
    ldx_snapshot *base = &table->base.base;
    const char *names = ldx_iceberg_text(json_object_get(table->metadata, "properties"),
                                         "schema.name-mapping.default");
    if (names)
        LDX_TRY(ldx_json_parse(ctx, ldx_bytes_of(names), "its name mapping", &table->name_mapping));
    const json_t *schema;
    for (size_t at = 0; (schema = schema_at(table, at)); at++)
        if (base->schema_version < 0 ||
            ldx_iceberg_integer(schema, "schema-id", 0) == base->schema_version)
            break;
    if (!schema)
        return ldx_fail(ctx, LDX_BAD_DATA, "it lacks the schema %" PRId64, base->schema_version);
    builder self = {.table = table, .arena = &table->base.arena, .only_id = -1};
    ldx_field row = {0};
    ldx_field_mapping mapping = {0};
    LDX_TRY(build_struct(ctx, &self, json_object_get(schema, "fields"), table->name_mapping,
                         (ldx_mapped_field){.field = &row, .mapping = &mapping}));
    base->path_count = base->column_count = row.type.child_count;
    base->columns = row.type.children;
    table->base.mappings = mapping.children;
    return LDX_OK;
}

ldx_status ldx_iceberg_find_field(ldx_context *ctx, const ldx_iceberg_table *table, int32_t id,
                                  ldx_arena *arena, ldx_field *column, ldx_field_mapping *mapping) {
    builder self = {.table = table, .arena = arena, .only_id = id};
    const json_t *schema;
    for (size_t at = 0; id >= 0 && (schema = schema_at(table, at)); at++) {
        LDX_TRY(build_struct(ctx, &self, json_object_get(schema, "fields"), table->name_mapping,
                             (ldx_mapped_field){.field = column, .mapping = mapping}));
        if (column->type.child_count == 0)
            continue;
        *mapping = mapping->children[0];
        *column = column->type.children[0];
        return LDX_OK;
    }
    return ldx_fail(ctx, LDX_NOT_FOUND, "no schema of the table has the field with id %" PRId32,
                    id);
}
