/* Lance's logical type strings, and the tree that the parent ids of its fields describe. */
#include "format/lance/schema.h"

#include "base/text.h"

#include <stdlib.h>

enum { FIELD_NAME = 2, FIELD_ID, FIELD_PARENT, FIELD_TYPE, FIELD_NULLABLE, FIELD_METADATA = 10 };

/* Where several names share a type, the first is the usual one. */
static const struct simple_type {
    const char *name;
    ldx_type_id id;
    ldx_time_unit unit;
} simple_types[] = {
    {"null", LDX_TYPE_NULL},
    {"bool", LDX_TYPE_BOOL},
    {"int8", LDX_TYPE_INT8},
    {"int16", LDX_TYPE_INT16},
    {"int32", LDX_TYPE_INT32},
    {"int64", LDX_TYPE_INT64},
    {"uint8", LDX_TYPE_UINT8},
    {"uint16", LDX_TYPE_UINT16},
    {"uint32", LDX_TYPE_UINT32},
    {"uint64", LDX_TYPE_UINT64},
    {"halffloat", LDX_TYPE_HALF},
    {"float", LDX_TYPE_FLOAT},
    {LDX_BFLOAT16, LDX_TYPE_FLOAT},
    {"double", LDX_TYPE_DOUBLE},
    {"string", LDX_TYPE_STRING},
    {"large_string", LDX_TYPE_STRING},
    {"binary", LDX_TYPE_BINARY},
    {"large_binary", LDX_TYPE_BINARY},
    {"date32:day", LDX_TYPE_DATE},
    {"date64:ms", LDX_TYPE_DATE},
    {"time32:s", LDX_TYPE_TIME, LDX_SECONDS},
    {"time32:ms", LDX_TYPE_TIME, LDX_MILLIS},
    {"time64:us", LDX_TYPE_TIME, LDX_MICROS},
    {"time64:ns", LDX_TYPE_TIME, LDX_NANOS},
    {"duration:s", LDX_TYPE_DURATION, LDX_SECONDS},
    {"duration:ms", LDX_TYPE_DURATION, LDX_MILLIS},
    {"duration:us", LDX_TYPE_DURATION, LDX_MICROS},
    {"duration:ns", LDX_TYPE_DURATION, LDX_NANOS},
    {"list", LDX_TYPE_LIST},
    {"list.struct", LDX_TYPE_LIST},
    {"large_list", LDX_TYPE_LIST},
    {"large_list.struct", LDX_TYPE_LIST},
    {"map", LDX_TYPE_MAP},
    {"struct", LDX_TYPE_STRUCT},
};

static const char *const timestamp_prefixes[] = {
    "timestamp:s:", "timestamp:ms:", "timestamp:us:", "timestamp:ns:"};

/* Moves `text` past `prefix` if it starts so. */
static bool skip(const char **text, const char *prefix) {
    bool found = ldx_starts_with(*text, prefix);
    *text += found ? strlen(prefix) : 0;
    return found;
}

/* 0 unless all of `text` is a positive 32-bit number. */
static uint32_t parse_length(const char *text) {
    char *end;
    long long length = strtoll(text, &end, 10);
    return *end == '\0' && length > 0 && length <= INT32_MAX ? (uint32_t)length : 0;
}

/* Leaves `type` alone if the name is not that of a type without a child type in its name. */
static void parse_plain_type(const char *name, ldx_type *type) {
    for (size_t i = 0; i < LDX_COUNT_OF(simple_types); i++)
        if (strcmp(name, simple_types[i].name) == 0)
            *type = (ldx_type){.id = simple_types[i].id, .unit = simple_types[i].unit};
    const char *rest = name;
    for (size_t unit = 0; unit < LDX_COUNT_OF(timestamp_prefixes); unit++)
        if (rest == name && skip(&rest, timestamp_prefixes[unit]))
            *type = (ldx_type){.id = LDX_TYPE_TIMESTAMP,
                               .unit = (ldx_time_unit)unit,
                               .zone = strcmp(rest, "-") == 0 ? NULL : rest};
    if (rest == name && skip(&rest, "fixed_size_binary:") && parse_length(rest) > 0)
        *type = (ldx_type){.id = LDX_TYPE_BINARY, .length = parse_length(rest)};
    if (rest == name && skip(&rest, "decimal:128:")) {
        char *end;
        long precision = strtol(rest, &end, 10);
        long scale = *end == ':' ? strtol(end + 1, &end, 10) : INT32_MAX;
        if (precision > 0 && precision <= 38 && scale >= -38 && scale <= 38)
            *type = (ldx_type){
                .id = LDX_TYPE_DECIMAL, .precision = (uint8_t)precision, .scale = (int8_t)scale};
    }
}

/* `text` without its last `parts` parts, in the arena. */
static char *cut_parts(ldx_context *ctx, ldx_arena *arena, const char *text, size_t parts) {
    char *copy = ldx_arena_strdup(ctx, arena, text);
    for (char *colon; copy && parts > 0 && (colon = strrchr(copy, ':')); parts--)
        *colon = '\0';
    return copy;
}

static ldx_status parse_type(ldx_context *ctx, ldx_arena *arena, const char *name, size_t depth,
                             ldx_type *type) {
    *type = (ldx_type){.id = LDX_TYPE_UNSUPPORTED};
    const char *rest = name;
    bool is_dictionary = skip(&rest, "dict:");
    if (is_dictionary || (depth < LDX_LANCE_MAX_FIXED_LISTS && skip(&rest, "fixed_size_list:"))) {
        const char *inner = cut_parts(ctx, arena, rest, is_dictionary ? 2 : 1);
        ldx_field *item = inner ? ldx_arena_alloc(ctx, arena, 1, sizeof *item) : NULL;
        if (!item)
            return LDX_NO_MEMORY;
        *item = (ldx_field){.name = "item", .id = -1, .nullable = true};
        if (is_dictionary)
            parse_plain_type(inner, type);
        else
            LDX_TRY(parse_type(ctx, arena, inner, depth + 1, &item->type));
        uint32_t length = parse_length(strrchr(name, ':') + 1);
        if (length > 0 && (ldx_lance_stored_width(&item->type) > 0 || item->type.length > 0))
            *type = (ldx_type){
                .id = LDX_TYPE_LIST, .length = length, .child_count = 1, .children = item};
    } else {
        parse_plain_type(name, type);
    }
    type->native_name = name;
    return LDX_OK;
}

size_t ldx_lance_stored_width(const ldx_type *type) {
    if (ldx_type_is_bfloat16(type))
        return sizeof(uint16_t);
    if (type->id == LDX_TYPE_TIME && type->unit <= LDX_MILLIS)
        return sizeof(int32_t);
    if (type->id == LDX_TYPE_DATE && type->native_name && !strcmp(type->native_name, "date64:ms"))
        return sizeof(int64_t);
    return type->id == LDX_TYPE_BINARY ? type->length : ldx_type_width(type);
}

/* Blobs, packed structs and bfloat16 outside a fixed list are announced in the field's metadata. */
static ldx_status read_packing(ldx_context *ctx, const ldx_proto_message *message,
                               ldx_lance_stored_field *stored) {
    ldx_cursor entries = ldx_proto_fields(message);
    for (ldx_proto_field field; ldx_proto_next_of(&entries, FIELD_METADATA, &field);) {
        ldx_proto_message entry;
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &entry));
        ldx_bytes key = entry.bytes[1], value = entry.bytes[2];
        bool is_blob =
            ldx_bytes_are(key, "lance-encoding:blob") || ldx_bytes_are(value, "lance.blob.v2");
        bool is_packed =
            (ldx_bytes_are(key, "packed") || ldx_bytes_are(key, "lance-encoding:packed")) &&
            !ldx_bytes_are(value, "false") && strcmp(stored->logical_type, "struct") == 0;
        if (ldx_bytes_are(value, LDX_BFLOAT16) && ldx_bytes_are(key, "ARROW:extension:name"))
            stored->logical_type = LDX_BFLOAT16;
        if (is_blob || is_packed) {
            stored->is_packed = true;
            stored->logical_type = is_blob ? "blob" : "packed struct";
        }
    }
    return LDX_OK;
}

static ldx_status read_stored_field(ldx_context *ctx, ldx_arena *arena, ldx_bytes bytes,
                                    ldx_lance_stored_field *stored) {
    ldx_proto_message message;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &message));
    ldx_bytes name = message.bytes[FIELD_NAME], type = message.bytes[FIELD_TYPE];
    *stored = (ldx_lance_stored_field){
        .name = ldx_arena_copy(ctx, arena, name.data, name.size),
        .logical_type = ldx_arena_copy(ctx, arena, type.data, type.size),
        .id = (int32_t)message.integers[FIELD_ID],
        .parent_id = (int32_t)message.integers[FIELD_PARENT],
        .nullable = message.integers[FIELD_NULLABLE] != 0,
    };
    if (!stored->name || !stored->logical_type)
        return LDX_NO_MEMORY;
    return read_packing(ctx, &message, stored);
}

static ldx_status count_descendants(ldx_context *ctx, ldx_lance_stored_field *stored,
                                    size_t count) {
    size_t ancestors[LDX_LANCE_MAX_DEPTH], depth = 0;
    for (size_t i = 0; i < count; i++) {
        while (depth > 0 && stored[ancestors[depth - 1]].id != stored[i].parent_id)
            depth--;
        if (depth == 0 && stored[i].parent_id != -1)
            return ldx_fail(ctx, LDX_BAD_DATA, "field '%s' does not follow its parent",
                            stored[i].name);
        if (depth == LDX_LANCE_MAX_DEPTH)
            return ldx_fail(ctx, LDX_UNSUPPORTED, "field '%s' is nested more than %d deep",
                            stored[i].name, LDX_LANCE_MAX_DEPTH);
        for (size_t level = 0; level < depth; level++)
            stored[ancestors[level]].descendants++;
        ancestors[depth++] = i;
    }
    return LDX_OK;
}

static bool has_right_children(const ldx_type *type) {
    if (type->id == LDX_TYPE_MAP)
        return type->child_count == 1 && type->children[0].type.id == LDX_TYPE_STRUCT &&
               type->children[0].type.child_count == 2;
    for (size_t i = 0; i < type->child_count; i++)
        if (type->children[i].type.id == LDX_TYPE_UNSUPPORTED)
            return false;
    return type->id == LDX_TYPE_LIST ? type->child_count == 1 : type->child_count > 0;
}

/* `stored` holds `count` fields: siblings, each followed by its descendants. */
static ldx_status build_fields(ldx_context *ctx, ldx_arena *arena,
                               const ldx_lance_stored_field *stored, size_t count,
                               const ldx_field **siblings, size_t *sibling_count) {
    *sibling_count = 0;
    for (size_t i = 0; i < count; i += 1 + stored[i].descendants)
        ++*sibling_count;
    ldx_field *field = ldx_arena_alloc(ctx, arena, *sibling_count + 1, sizeof *field);
    if (!field)
        return LDX_NO_MEMORY;
    *siblings = field;
    for (size_t i = 0; i < count; i += 1 + stored[i].descendants, field++) {
        *field = (ldx_field){stored[i].name, stored[i].id, stored[i].nullable};
        ldx_type *type = &field->type;
        LDX_TRY(parse_type(ctx, arena, stored[i].logical_type, 0, type));
        if (type->id < LDX_TYPE_LIST || type->length > 0)
            continue;
        LDX_TRY(build_fields(ctx, arena, stored + i + 1, stored[i].descendants, &type->children,
                             &type->child_count));
        if (!has_right_children(type))
            *type = (ldx_type){.id = LDX_TYPE_UNSUPPORTED, .native_name = type->native_name};
    }
    return LDX_OK;
}

ldx_status ldx_lance_schema_parse(ldx_context *ctx, const ldx_proto_message *message,
                                  ldx_arena *arena, ldx_lance_schema *schema) {
    size_t count = ldx_proto_count(message->whole, 1);
    ldx_lance_stored_field *stored = ldx_arena_alloc(ctx, arena, count + 1, sizeof *stored);
    if (!stored)
        return LDX_NO_MEMORY;
    *schema = (ldx_lance_schema){.stored = stored};
    ldx_cursor fields = ldx_proto_fields(message);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, 1, &field);)
        LDX_TRY(read_stored_field(ctx, arena, field.bytes, &stored[schema->stored_count++]));
    LDX_TRY(count_descendants(ctx, stored, count));
    return build_fields(ctx, arena, stored, count, &schema->fields, &schema->field_count);
}

/* Stock Lance compares an index's values with literals of the column's exact type, so a type that
 * came from a Lance schema keeps its name there. */
static const char *simple_name(const ldx_type *type) {
    const char *usual = NULL;
    for (size_t i = 0; i < LDX_COUNT_OF(simple_types); i++) {
        const struct simple_type *simple = &simple_types[i];
        bool is_native = type->native_name && strcmp(type->native_name, simple->name) == 0;
        if (simple->id == type->id && (!ldx_type_has_unit(type) || simple->unit == type->unit) &&
            (!usual || is_native))
            usual = simple->name;
    }
    return usual;
}

static void put_type_name(ldx_context *ctx, ldx_buffer *out, const ldx_type *type) {
    if (type->id == LDX_TYPE_LIST && type->length > 0) {
        ldx_buffer_put_text(ctx, out, "fixed_size_list:");
        put_type_name(ctx, out, &type->children[0].type);
        ldx_buffer_put_text(ctx, out, ":%" PRIu32, type->length);
    } else if (type->id == LDX_TYPE_BINARY && type->length > 0) {
        ldx_buffer_put_text(ctx, out, "fixed_size_binary:%" PRIu32, type->length);
    } else if (type->id == LDX_TYPE_DECIMAL) {
        ldx_buffer_put_text(ctx, out, "decimal:128:%d:%d", type->precision, type->scale);
    } else if (type->id == LDX_TYPE_TIMESTAMP) {
        ldx_buffer_put_text(ctx, out, "%s%s", timestamp_prefixes[type->unit],
                            type->zone ? type->zone : "-");
    } else {
        ldx_buffer_put_text(ctx, out, "%s", simple_name(type));
    }
}

static void put_field(ldx_context *ctx, ldx_buffer *out, const ldx_field *field, int64_t parent_id,
                      int64_t *next_id) {
    int64_t id = (*next_id)++;
    size_t message = ldx_proto_begin(ctx, out, 1);
    ldx_proto_put_text(ctx, out, FIELD_NAME, field->name);
    ldx_proto_put_integer(ctx, out, FIELD_ID, (uint64_t)id);
    ldx_proto_put_integer(ctx, out, FIELD_PARENT, (uint64_t)parent_id);
    size_t type_name = ldx_proto_begin(ctx, out, FIELD_TYPE);
    put_type_name(ctx, out, &field->type);
    ldx_proto_end(ctx, out, type_name);
    ldx_proto_put_integer(ctx, out, FIELD_NULLABLE, field->nullable);
    ldx_proto_end(ctx, out, message);
    for (size_t i = 0; ldx_lance_is_nested(&field->type) && i < field->type.child_count; i++)
        put_field(ctx, out, &field->type.children[i], id, next_id);
}

ldx_status ldx_lance_schema_write(ldx_context *ctx, const ldx_field *fields, size_t count,
                                  ldx_buffer *out) {
    int64_t next_id = 0;
    for (size_t i = 0; i < count; i++)
        put_field(ctx, out, &fields[i], -1, &next_id);
    return ldx_buffer_status(ctx, out);
}
