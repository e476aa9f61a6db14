/* Avro schemas: from JSON to types, and the union of two versions of one. */
#include "format/avro/schema.h"

#include "format/avro/avro.h"

#include <string.h>

enum { MAX_NAMED_TYPES = 1024 };

typedef struct named_type {
    const char *name;
    const ldx_avro_type *type;
    const struct named_type *earlier;
} named_type;

typedef struct compiler {
    ldx_arena *arena;
    const named_type *named;
    size_t named_count;
} compiler;

static const struct {
    const char *name;
    ldx_avro_type type;
} primitives[] = {
    {"bytes", {LDX_AVRO_BYTES}},    {"string", {LDX_AVRO_BYTES}},
    {"null", {LDX_AVRO_NULL}},      {"int", {LDX_AVRO_INTEGER}},
    {"long", {LDX_AVRO_INTEGER}},   {"boolean", {LDX_AVRO_BOOLEAN}},
    {"float", {LDX_AVRO_FIXED, 4}}, {"double", {LDX_AVRO_FIXED, 8}},
};

static ldx_status compile(ldx_context *ctx, compiler *state, const json_t *schema, unsigned depth,
                          const ldx_avro_type **type);

static ldx_status malformed(ldx_context *ctx, const char *how) {
    return ldx_fail(ctx, LDX_BAD_DATA, "the Avro schema %s", how);
}

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static const char *without_namespace(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static ldx_status look_up(ldx_context *ctx, const compiler *state, const char *name,
                          const ldx_avro_type **type) {
    for (size_t i = 0; i < LDX_COUNT_OF(primitives); i++) {
        *type = &primitives[i].type;
        if (strcmp(name, primitives[i].name) == 0)
            return LDX_OK;
    }
    for (const named_type *named = state->named; named; named = named->earlier) {
        *type = named->type;
        if (strcmp(without_namespace(name), named->name) == 0)
            return LDX_OK;
    }
    return ldx_fail(ctx, LDX_BAD_DATA, "the Avro schema names an unknown type '%s'", name);
}

static ldx_avro_type *new_type(ldx_context *ctx, compiler *state, ldx_avro_kind kind,
                               size_t member_count) {
    ldx_avro_type *type = ldx_arena_alloc(ctx, state->arena, 1, sizeof *type);
    ldx_avro_member *members = ldx_arena_alloc(ctx, state->arena, member_count, sizeof *members);
    if (!type || !members)
        return NULL;
    *type = (ldx_avro_type){kind, member_count, members};
    return type;
}

/* A record, an enum or a fixed type. */
static ldx_status compile_named(ldx_context *ctx, compiler *state, const json_t *schema,
                                ldx_avro_kind kind, unsigned depth, const ldx_avro_type **type) {
    const json_t *fields = kind == LDX_AVRO_RECORD ? json_object_get(schema, "fields") : NULL;
    const char *name = text_of(schema, "name");
    if (!name || ++state->named_count > MAX_NAMED_TYPES)
        return malformed(ctx, "has a type without a name, or too many types");
    ldx_avro_type *made = new_type(ctx, state, kind, json_array_size(fields));
    named_type *named = ldx_arena_alloc(ctx, state->arena, 1, sizeof *named);
    if (!made || !named)
        return LDX_NO_MEMORY;
    *named = (named_type){without_namespace(name), made, state->named};
    state->named = named;
    *type = made;
    if (kind == LDX_AVRO_FIXED)
        made->size = (size_t)json_integer_value(json_object_get(schema, "size"));
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        ldx_avro_member *member = &made->members[i];
        member->name = text_of(field, "name");
        member->fallback = json_object_get(field, "default");
        if (!member->name)
            return malformed(ctx, "has a field without a name");
        LDX_TRY(compile(ctx, state, json_object_get(field, "type"), depth, &member->type));
    }
    return LDX_OK;
}

static ldx_status compile_union(ldx_context *ctx, compiler *state, const json_t *branches,
                                unsigned depth, const ldx_avro_type **type) {
    ldx_avro_type *made = new_type(ctx, state, LDX_AVRO_UNION, json_array_size(branches));
    if (!made)
        return LDX_NO_MEMORY;
    size_t nulls = 0;
    for (size_t i = 0; i < made->size; i++) {
        LDX_TRY(compile(ctx, state, json_array_get(branches, i), depth, &made->members[i].type));
        nulls += made->members[i].type->kind == LDX_AVRO_NULL;
    }
    if (made->size == 2 && nulls == 1)
        made->kind = LDX_AVRO_OPTIONAL;
    *type = made;
    return LDX_OK;
}

static ldx_status compile_collection(ldx_context *ctx, compiler *state, const json_t *schema,
                                     bool is_map, unsigned depth, const ldx_avro_type **type) {
    ldx_avro_type *array = new_type(ctx, state, LDX_AVRO_ARRAY, 1);
    if (!array)
        return LDX_NO_MEMORY;
    *type = array;
    if (!is_map)
        return compile(ctx, state, json_object_get(schema, "items"), depth, &array->members->type);
    ldx_avro_type *pair = new_type(ctx, state, LDX_AVRO_PAIR, 2);
    if (!pair)
        return LDX_NO_MEMORY;
    array->members->type = pair;
    LDX_TRY(look_up(ctx, state, "string", &pair->members[0].type));
    return compile(ctx, state, json_object_get(schema, "values"), depth, &pair->members[1].type);
}

static ldx_status compile(ldx_context *ctx, compiler *state, const json_t *schema, unsigned depth,
                          const ldx_avro_type **type) {
    if (++depth > LDX_AVRO_MAX_DEPTH)
        return malformed(ctx, "nests too deeply");
    if (json_is_string(schema))
        return look_up(ctx, state, json_string_value(schema), type);
    if (json_is_array(schema))
        return compile_union(ctx, state, schema, depth, type);
    const char *word = text_of(schema, "type");
    if (!word)
        return malformed(ctx, "has a member without a type");
    if (strcmp(word, "record") == 0)
        return compile_named(ctx, state, schema, LDX_AVRO_RECORD, depth, type);
    if (strcmp(word, "enum") == 0)
        return compile_named(ctx, state, schema, LDX_AVRO_INTEGER, depth, type);
    if (strcmp(word, "fixed") == 0)
        return compile_named(ctx, state, schema, LDX_AVRO_FIXED, depth, type);
    bool is_map = strcmp(word, "map") == 0;
    if (is_map || strcmp(word, "array") == 0)
        return compile_collection(ctx, state, schema, is_map, depth, type);
    return look_up(ctx, state, word, type);
}

ldx_status ldx_avro_compile(ldx_context *ctx, ldx_arena *arena, const json_t *schema,
                            const ldx_avro_type **type) {
    return compile(ctx, &(compiler){.arena = arena}, schema, 0, type);
}

/* The fields of the record that `schema` defines, seen through unions and arrays; or NULL. */
static json_t *fields_of(const json_t *schema) {
    for (size_t i = 0; i < json_array_size(schema); i++) {
        json_t *fields = fields_of(json_array_get(schema, i));
        if (fields)
            return fields;
    }
    const json_t *items = json_object_get(schema, "items");
    return items ? fields_of(items) : json_object_get(schema, "fields");
}

static json_t *find_field(const json_t *fields, const json_t *name) {
    for (size_t i = 0; i < json_array_size(fields); i++) {
        if (json_equal(json_object_get(json_array_get(fields, i), "name"), name))
            return json_array_get(fields, i);
    }
    return NULL;
}

ldx_status ldx_avro_widen(ldx_context *ctx, json_t *schema, const json_t *other) {
    json_t *fields = fields_of(schema);
    const json_t *other_fields = fields_of(other);
    for (size_t i = 0; fields && i < json_array_size(other_fields); i++) {
        const json_t *wanted = json_array_get(other_fields, i);
        json_t *field = find_field(fields, json_object_get(wanted, "name"));
        if (field)
            LDX_TRY(ldx_avro_widen(ctx, json_object_get(field, "type"),
                                   json_object_get(wanted, "type")));
        else
            LDX_TRY(ldx_json_append(ctx, fields, json_deep_copy(wanted)));
    }
    return LDX_OK;
}
