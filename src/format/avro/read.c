/* Decodes Avro records into Jansson's values. */
#include "format/avro/avro.h"
#include "format/avro/container.h"

static ldx_status decode(ldx_context *ctx, ldx_avro_block *from, const ldx_avro_type *type,
                         unsigned depth, json_t **value);

static ldx_status decode_item(ldx_context *ctx, ldx_avro_block *from, const ldx_avro_type *type,
                              unsigned depth, json_t *array) {
    json_t *item;
    LDX_TRY(decode(ctx, from, type, depth, &item));
    return ldx_json_append(ctx, array, item);
}

static ldx_status decode_fields(ldx_context *ctx, ldx_avro_block *from, const ldx_avro_type *type,
                                unsigned depth, json_t *record) {
    for (size_t i = 0; i < type->size; i++) {
        json_t *field;
        LDX_TRY(decode(ctx, from, type->members[i].type, depth, &field));
        if (!json_is_null(field) &&
            json_object_set_new_nocheck(record, type->members[i].name, field) != 0)
            return ldx_fail_no_memory(ctx);
    }
    return LDX_OK;
}

static ldx_status decode_members(ldx_context *ctx, ldx_avro_block *from, const ldx_avro_type *type,
                                 uint64_t branch, unsigned depth, json_t *value) {
    switch (type->kind) {
    case LDX_AVRO_RECORD:
        return decode_fields(ctx, from, type, depth, value);
    case LDX_AVRO_ARRAY:
        for (uint64_t left; (left = ldx_avro_take_item_count(&from->input)) > 0;) {
            for (; left > 0; left--)
                LDX_TRY(decode_item(ctx, from, type->members->type, depth, value));
        }
        return LDX_OK;
    case LDX_AVRO_PAIR:
        LDX_TRY(decode_item(ctx, from, type->members[0].type, depth, value));
        return decode_item(ctx, from, type->members[1].type, depth, value);
    case LDX_AVRO_UNION:
        LDX_TRY(ldx_json_append(ctx, value, json_integer((json_int_t)branch)));
        return decode_item(ctx, from, type->members[branch].type, depth, value);
    default:
        return LDX_OK;
    }
}

/* A whole value of a simple type, or an empty one of a type that has members. */
static json_t *start_value(ldx_cursor *input, const ldx_avro_type *type) {
    switch (type->kind) {
    case LDX_AVRO_NULL:
        return json_null();
    case LDX_AVRO_BOOLEAN:
        return json_boolean(ldx_cursor_le(input, 1));
    case LDX_AVRO_INTEGER:
        return json_integer(ldx_cursor_zigzag(input));
    case LDX_AVRO_BYTES:
        return ldx_avro_from_bytes(ldx_avro_take_sized(input));
    case LDX_AVRO_FIXED:
        return ldx_avro_from_bytes(ldx_avro_take(input, type->size));
    case LDX_AVRO_RECORD:
        return json_object();
    default:
        return json_array();
    }
}

static ldx_status decode(ldx_context *ctx, ldx_avro_block *from, const ldx_avro_type *type,
                         unsigned depth, json_t **value) {
    *value = NULL;
    bool has_branch = type->kind == LDX_AVRO_OPTIONAL || type->kind == LDX_AVRO_UNION;
    uint64_t branch = has_branch ? (uint64_t)ldx_cursor_zigzag(&from->input) : 0;
    if (from->input.failed || from->values_left-- == 0 || ++depth > LDX_AVRO_MAX_DEPTH ||
        (has_branch && branch >= type->size))
        return ldx_avro_damaged(ctx, "record");
    if (type->kind == LDX_AVRO_OPTIONAL)
        return decode(ctx, from, type->members[branch].type, depth, value);
    json_t *made = start_value(&from->input, type);
    if (!made)
        return ldx_fail_no_memory(ctx);
    ldx_status status = decode_members(ctx, from, type, branch, depth, made);
    if (status == LDX_OK && from->input.failed)
        status = ldx_avro_damaged(ctx, "record");
    if (status == LDX_OK)
        *value = made;
    else
        json_decref(made);
    return status;
}

typedef struct visitor {
    ldx_avro_record_fn visit;
    void *payload;
} visitor;

static ldx_status take_record(ldx_context *ctx, void *payload, const ldx_avro_type *type,
                              ldx_avro_block *block) {
    const visitor *to = payload;
    json_t *record;
    LDX_TRY(decode(ctx, block, type, 0, &record));
    ldx_status status = to->visit(ctx, to->payload, record);
    json_decref(record);
    return status;
}

ldx_status ldx_avro_read(ldx_context *ctx, ldx_bytes file, ldx_avro_record_fn visit, void *payload,
                         json_t **schema) {
    return ldx_avro_walk(ctx, file, take_record, &(visitor){.visit = visit, .payload = payload},
                         schema);
}
