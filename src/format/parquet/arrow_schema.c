/* Arrow's writers keep their own schema in the footer, as an IPC message in base 64. It adds what
 * Parquet has no words for: a list's fixed length, a duration, bfloat16, the name of a time zone.
 * It is a hint, so one that is damaged or does not match is ignored. */
#include "format/arrow/ipc.h"
#include "format/parquet/file.h"

static ldx_bytes find_value(ldx_cursor *cursor, ldx_thrift_field list, const char *key) {
    enum { KEY = 1, VALUE };
    ldx_thrift_field element;
    for (size_t left = ldx_thrift_list(cursor, list, &element); left > 0; left--) {
        ldx_bytes pair[VALUE + 1] = {0};
        for (ldx_thrift_field field = ldx_thrift_enter(cursor, element);
             ldx_thrift_next(cursor, &field);) {
            if (field.id <= VALUE)
                pair[field.id] = ldx_thrift_binary(cursor, field);
            else
                ldx_thrift_skip(cursor, field);
        }
        if (ldx_bytes_are(pair[KEY], key))
            return pair[VALUE];
    }
    return (ldx_bytes){0};
}

static ldx_status decode_base64(ldx_context *ctx, ldx_bytes text, ldx_buffer *bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    LDX_TRY(ldx_buffer_reserve(ctx, bytes, text.size));
    uint32_t bits = 0, bit_count = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            break;
        bits = bits << 6 | (uint32_t)(digit - digits);
        if ((bit_count += 6) >= 8)
            bytes->data[bytes->size++] = (uint8_t)(bits >> (bit_count -= 8));
    }
    return LDX_OK;
}

static ldx_status refine(ldx_context *ctx, ldx_parquet *file, const ldx_parquet_node *node,
                         ldx_type *type, const ldx_type *hint) {
    if (type->id == LDX_TYPE_INT64 && hint->id == LDX_TYPE_DURATION)
        *type = (ldx_type){LDX_TYPE_DURATION, .unit = hint->unit};
    if (type->id == LDX_TYPE_BINARY && type->length == 2 && hint->native_name &&
        strcmp(hint->native_name, LDX_BFLOAT16) == 0)
        *type = (ldx_type){LDX_TYPE_FLOAT, .native_name = LDX_BFLOAT16};
    if (type->id != hint->id || type->child_count != hint->child_count)
        return LDX_OK;
    if (type->id == LDX_TYPE_LIST)
        type->length = hint->length;
    /* Only INT96 is read in a coarser unit than it was written in. */
    if (type->id == LDX_TYPE_TIMESTAMP && hint->unit == LDX_NANOS &&
        file->leaves[node->first_leaf].physical == LDX_PARQUET_INT96)
        type->unit = LDX_NANOS;
    if (type->zone && hint->zone) {
        type->zone = ldx_arena_strdup(ctx, &file->arena, hint->zone);
        return type->zone ? LDX_OK : LDX_NO_MEMORY;
    }
    for (size_t i = 0; i < type->child_count; i++)
        if (type->id != LDX_TYPE_STRUCT ||
            strcmp(type->children[i].name, hint->children[i].name) == 0)
            LDX_TRY(refine(ctx, file, &node->children[i], (ldx_type *)&type->children[i].type,
                           &hint->children[i].type));
    return LDX_OK;
}

ldx_status ldx_parquet_read_arrow_schema(ldx_context *ctx, ldx_parquet *file, ldx_cursor *cursor,
                                         ldx_thrift_field list) {
    ldx_bytes text = find_value(cursor, list, "ARROW:schema");
    if (text.size == 0)
        return LDX_OK;
    ldx_buffer message = {0};
    ldx_ipc_reader reader = {0};
    ldx_status status = decode_base64(ctx, text, &message);
    if (status == LDX_OK)
        status = ldx_ipc_reader_init(ctx, &reader, ldx_buffer_bytes(&message));
    if (status == LDX_OK)
        status = refine(ctx, file, &file->root, &file->schema, &reader.row);
    ldx_ipc_reader_release(&reader);
    ldx_buffer_release(&message);
    return status == LDX_NO_MEMORY ? status : LDX_OK;
}
