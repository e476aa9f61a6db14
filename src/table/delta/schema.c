/* The protocol that a table asks of its readers, and its schema as types and mappings. */
#include "base/text.h"
#include "table/delta/table.h"
#include "table/values.h"

#include <strings.h>

enum { NEWEST_READER = 3 };

/* ---- The protocol ---- */

static bool lists(const json_t *protocol, const char *key, const char *feature) {
    const json_t *features = json_object_get(protocol, key);
    for (size_t i = 0; i < json_array_size(features); i++)
        if (ldx_same_text(json_string_value(json_array_get(features, i)), feature))
            return true;
    return false;
}

/* A variant column is refused only when it is used. */
static bool is_supported(const char *feature) {
    static const char *const features[] = {"columnMapping",
                                           "deletionVectors",
                                           "timestampNtz",
                                           "typeWidening",
                                           "typeWidening-preview",
                                           "v2Checkpoint",
                                           "vacuumProtocolCheck",
                                           "variantType",
                                           "variantType-preview",
                                           "variantShredding",
                                           "variantShredding-preview"};
    for (size_t i = 0; i < LDX_COUNT_OF(features); i++)
        if (ldx_same_text(feature, features[i]))
            return true;
    return false;
}

static const char *find_catalog_feature(const ldx_delta_table *table) {
    static const char *const features[] = {"catalogManaged", "catalogOwned-preview"};
    for (size_t i = 0; i < LDX_COUNT_OF(features); i++)
        if (lists(table->protocol, "readerFeatures", features[i]))
            return features[i];
    return ldx_delta_property(table, "delta.coordinatedCommits.commitCoordinator-preview")
               ? "coordinatedCommits-preview"
               : NULL;
}

static ldx_status check_protocol(ldx_context *ctx, const ldx_delta_table *table) {
    json_int_t version = json_integer_value(json_object_get(table->protocol, "minReaderVersion"));
    if (version < 1 || !table->metadata)
        return ldx_fail(ctx, LDX_BAD_DATA, "its log has no protocol or no metadata");
    if (version > NEWEST_READER)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "it needs Delta reader version %lld, and lakedex has version %d",
                        (long long)version, NEWEST_READER);
    const char *managed = find_catalog_feature(table);
    if (managed)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "it has the feature %s, so its newest commits are in its catalog, and it "
                        "cannot be read by path",
                        managed);
    const json_t *features = json_object_get(table->protocol, "readerFeatures");
    for (size_t i = 0; i < json_array_size(features); i++) {
        const char *feature = json_string_value(json_array_get(features, i));
        if (!is_supported(feature))
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "it needs the Delta reader feature '%s', which lakedex does not have; "
                            "drop the feature, or upgrade lakedex",
                            feature ? feature : "");
    }
    const char *provider =
        json_string_value(json_object_get(json_object_get(table->metadata, "format"), "provider"));
    if (provider && strcasecmp(provider, "parquet") != 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "its files are in the format %s, and lakedex reads only Parquet", provider);
    return LDX_OK;
}

/* ---- Types ---- */

typedef enum column_mapping { BY_DISPLAY_NAME, BY_PHYSICAL_NAME, BY_ID } column_mapping;

typedef struct builder {
    ldx_arena *arena;
    column_mapping mode;
} builder;

static ldx_type primitive_type(const char *name) {
    static const struct {
        const char *name;
        ldx_type type;
    } primitives[] = {
        {"void", {.id = LDX_TYPE_NULL}},
        {"boolean", {.id = LDX_TYPE_BOOL}},
        {"byte", {.id = LDX_TYPE_INT8}},
        {"short", {.id = LDX_TYPE_INT16}},
        {"integer", {.id = LDX_TYPE_INT32}},
        {"long", {.id = LDX_TYPE_INT64}},
        {"float", {.id = LDX_TYPE_FLOAT}},
        {"double", {.id = LDX_TYPE_DOUBLE}},
        {"date", {.id = LDX_TYPE_DATE}},
        {"timestamp", {.id = LDX_TYPE_TIMESTAMP, .unit = LDX_MICROS, .zone = "UTC"}},
        {"timestamp_ntz", {.id = LDX_TYPE_TIMESTAMP, .unit = LDX_MICROS}},
        {"string", {.id = LDX_TYPE_STRING}},
        {"binary", {.id = LDX_TYPE_BINARY}},
    };
    for (size_t i = 0; i < LDX_COUNT_OF(primitives); i++)
        if (strcmp(name, primitives[i].name) == 0)
            return primitives[i].type;
    ldx_type type = {.id = LDX_TYPE_UNSUPPORTED, .native_name = name};
    ldx_decimal_type_parse(name, &type);
    return type;
}

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static ldx_status identify(ldx_context *ctx, const builder *self, const json_t *json,
                           ldx_mapped_field into) {
    const json_t *notes = json_object_get(json, "metadata");
    const json_t *id = json_object_get(notes, "delta.columnMapping.id");
    const char *physical = text_of(notes, "delta.columnMapping.physicalName");
    bool is_mapped = self->mode != BY_DISPLAY_NAME;
    *into.field = (ldx_field){.name = text_of(json, "name"),
                              .id = is_mapped ? (int32_t)json_integer_value(id) : -1,
                              .nullable = !json_is_false(json_object_get(json, "nullable"))};
    if (!into.field->name || (is_mapped && (!physical || !json_is_integer(id))))
        return ldx_fail(ctx, LDX_BAD_DATA, "a field of its schema lacks its name or its mapping");
    *into.mapping = (ldx_field_mapping){
        .id = self->mode == BY_ID ? into.field->id : -1,
        .name_count = 1,
        .names = ldx_arena_copy(ctx, self->arena, is_mapped ? &physical : &into.field->name,
                                sizeof physical),
        .ignores_case = true};
    return into.mapping->names ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status build_type(ldx_context *ctx, const builder *self, const json_t *json,
                             ldx_mapped_field into) {
    const char *kind = text_of(json, "type");
    const json_t *fields = json_object_get(json, "fields");
    ldx_mapped_field first;
    if (ldx_same_text(kind, "udt"))
        return build_type(ctx, self, json_object_get(json, "sqlType"), into);
    if (ldx_same_text(kind, "array")) {
        LDX_TRY(ldx_mapped_field_nest(ctx, self->arena, into, LDX_TYPE_LIST, 1, &first));
        return build_type(ctx, self, json_object_get(json, "elementType"), first);
    }
    if (ldx_same_text(kind, "map")) {
        LDX_TRY(ldx_mapped_field_nest(ctx, self->arena, into, LDX_TYPE_MAP, 1, &first));
        LDX_TRY(build_type(ctx, self, json_object_get(json, "keyType"), first));
        return build_type(ctx, self, json_object_get(json, "valueType"),
                          ldx_mapped_field_at(first, 1));
    }
    if (!ldx_same_text(kind, "struct")) {
        kind = kind ? kind : json_string_value(json);
        into.field->type = primitive_type(kind ? kind : "type without a name");
        return LDX_OK;
    }
    LDX_TRY(ldx_mapped_field_nest(ctx, self->arena, into, LDX_TYPE_STRUCT, json_array_size(fields),
                                  &first));
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        LDX_TRY(identify(ctx, self, field, ldx_mapped_field_at(first, i)));
        LDX_TRY(
            build_type(ctx, self, json_object_get(field, "type"), ldx_mapped_field_at(first, i)));
    }
    return LDX_OK;
}

/* The table's property counts only if the protocol has the feature. */
static ldx_status find_mode(ldx_context *ctx, const ldx_delta_table *table, column_mapping *mode) {
    const char *name = ldx_delta_property(table, "delta.columnMapping.mode");
    bool is_mapped =
        json_integer_value(json_object_get(table->protocol, "minReaderVersion")) == 2 ||
        lists(table->protocol, "readerFeatures", "columnMapping");
    if (!is_mapped || !name || strcasecmp(name, "none") == 0)
        return LDX_OK;
    *mode = strcasecmp(name, "id") == 0 ? BY_ID : BY_PHYSICAL_NAME;
    if (*mode != BY_ID && strcasecmp(name, "name") != 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "its column mapping mode '%s' is not supported",
                        name);
    return LDX_OK;
}

static ldx_status find_partition_columns(ldx_context *ctx, ldx_delta_table *table) {
    ldx_snapshot *base = &table->base.base;
    const json_t *listed = json_object_get(table->metadata, "partitionColumns");
    size_t count = json_array_size(listed);
    size_t *columns = ldx_arena_alloc(ctx, &table->base.arena, count, sizeof *columns);
    const char **keys = ldx_arena_alloc(ctx, &table->base.arena, count, sizeof *keys);
    if (!columns || !keys)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(listed, i));
        while (name && columns[i] < base->column_count &&
               strcasecmp(base->columns[columns[i]].name, name) != 0)
            columns[i]++;
        if (!name || columns[i] == base->column_count)
            return ldx_fail(ctx, LDX_BAD_DATA, "its schema lacks a partition column");
        keys[i] = base->columns[columns[i]].name;
    }
    table->partition_columns = columns;
    base->partition_keys = keys;
    base->partition_key_count = count;
    return LDX_OK;
}

static ldx_status find_lineage(ldx_context *ctx, ldx_delta_table *table) {
    const char *given[] = {
        ldx_delta_property(table, "delta.rowTracking.materializedRowIdColumnName"),
        ldx_delta_property(table, "delta.rowTracking.materializedRowCommitVersionColumnName")};
    const char *enabled = ldx_delta_property(table, "delta.enableRowTracking");
    if (!given[0] || !given[1] || !enabled || strcasecmp(enabled, "true") != 0)
        return LDX_OK;
    const char *const *names = ldx_arena_copy(ctx, &table->base.arena, given, sizeof given);
    if (!names)
        return LDX_NO_MEMORY;
    table->base.row_ids = (ldx_field_mapping){.id = -1, .name_count = 1, .names = names};
    table->base.row_versions = (ldx_field_mapping){.id = -1, .name_count = 1, .names = names + 1};
    return LDX_OK;
}

ldx_status ldx_delta_read_schema(ldx_context *ctx, ldx_delta_table *table) {
    ldx_snapshot *base = &table->base.base;
    builder self = {.arena = &table->base.arena};
    LDX_TRY(check_protocol(ctx, table));
    LDX_TRY(find_mode(ctx, table, &self.mode));
    const char *text = text_of(table->metadata, "schemaString");
    base->table_id = text_of(table->metadata, "id");
    if (!text || !base->table_id ||
        !ldx_is_utf8((const uint8_t *)base->table_id, strlen(base->table_id)))
        return ldx_fail(ctx, LDX_BAD_DATA, "its metadata has no id or no schema");
    LDX_TRY(ldx_json_parse_with_nuls(ctx, ldx_bytes_of(text), "its schema", &table->schema));
    ldx_field row = {0};
    ldx_field_mapping mapping = {0};
    LDX_TRY(build_type(ctx, &self, table->schema,
                       (ldx_mapped_field){.field = &row, .mapping = &mapping}));
    if (row.type.id != LDX_TYPE_STRUCT)
        return ldx_fail(ctx, LDX_BAD_DATA, "its schema has no columns");
    base->column_count = row.type.child_count;
    base->columns = row.type.children;
    table->base.mappings = mapping.children;
    LDX_TRY(find_partition_columns(ctx, table));
    return find_lineage(ctx, table);
}
