/* Reads an Avro container: a header with the schema and codec, then blocks of records. */
#include "base/cursor.h"
#include "format/avro/avro.h"
#include "format/avro/schema.h"
#include "format/compression.h"

#include <zlib.h>

enum {
    MAX_BLOCK_BYTES = 256 << 20,
    /* Nulls and records take no bytes, so a few bytes could otherwise claim endless values. */
    VALUES_PER_BYTE = 8,
    VALUES_FOR_FREE = 1024
};

static const struct {
    const char *name;
    ldx_compression method;
} codecs[] = {{"null", LDX_COMPRESSION_NONE},
              {"zstandard", LDX_COMPRESSION_ZSTD},
              {"deflate", LDX_COMPRESSION_DEFLATE},
              {"snappy", LDX_COMPRESSION_SNAPPY}};

typedef struct decoder {
    ldx_cursor input;
    size_t values_left;
} decoder;

typedef struct container {
    ldx_cursor file;
    json_t *schema;
    const ldx_avro_type *type;
    ldx_compression method;
    const uint8_t *sync;
    ldx_arena arena;
    ldx_compressor compressor;
    ldx_buffer block;
} container;

static ldx_status decode(ldx_context *ctx, decoder *from, const ldx_avro_type *type, unsigned depth,
                         json_t **value);

static ldx_status damaged(ldx_context *ctx, const char *part) {
    return ldx_fail(ctx, LDX_BAD_DATA, "an Avro %s is damaged or cut short", part);
}

static ldx_bytes take(ldx_cursor *cursor, uint64_t size) {
    ldx_cursor slice = ldx_cursor_slice(cursor, size);
    return (ldx_bytes){slice.at, slice.left};
}

static ldx_bytes take_sized(ldx_cursor *cursor) {
    return take(cursor, (uint64_t)ldx_cursor_zigzag(cursor));
}

/* The number of items in the next block of an array or map; 0 after the last. */
static uint64_t take_item_count(ldx_cursor *cursor) {
    int64_t count = ldx_cursor_zigzag(cursor);
    if (count >= 0)
        return (uint64_t)count;
    ldx_cursor_zigzag(cursor); /* the block's size in bytes */
    return 0 - (uint64_t)count;
}

static ldx_status decode_item(ldx_context *ctx, decoder *from, const ldx_avro_type *type,
                              unsigned depth, json_t *array) {
    json_t *item;
    LDX_TRY(decode(ctx, from, type, depth, &item));
    return ldx_json_append(ctx, array, item);
}

static ldx_status decode_fields(ldx_context *ctx, decoder *from, const ldx_avro_type *type,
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

static ldx_status decode_members(ldx_context *ctx, decoder *from, const ldx_avro_type *type,
                                 uint64_t branch, unsigned depth, json_t *value) {
    switch (type->kind) {
    case LDX_AVRO_RECORD:
        return decode_fields(ctx, from, type, depth, value);
    case LDX_AVRO_ARRAY:
        for (uint64_t left; (left = take_item_count(&from->input)) > 0;) {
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
        return ldx_avro_from_bytes(take_sized(input));
    case LDX_AVRO_FIXED:
        return ldx_avro_from_bytes(take(input, type->size));
    case LDX_AVRO_RECORD:
        return json_object();
    default:
        return json_array();
    }
}

static ldx_status decode(ldx_context *ctx, decoder *from, const ldx_avro_type *type, unsigned depth,
                         json_t **value) {
    *value = NULL;
    bool has_branch = type->kind == LDX_AVRO_OPTIONAL || type->kind == LDX_AVRO_UNION;
    uint64_t branch = has_branch ? (uint64_t)ldx_cursor_zigzag(&from->input) : 0;
    if (from->input.failed || from->values_left-- == 0 || ++depth > LDX_AVRO_MAX_DEPTH ||
        (has_branch && branch >= type->size))
        return damaged(ctx, "record");
    if (type->kind == LDX_AVRO_OPTIONAL)
        return decode(ctx, from, type->members[branch].type, depth, value);
    json_t *made = start_value(&from->input, type);
    if (!made)
        return ldx_fail_no_memory(ctx);
    ldx_status status = decode_members(ctx, from, type, branch, depth, made);
    if (status == LDX_OK && from->input.failed)
        status = damaged(ctx, "record");
    if (status == LDX_OK)
        *value = made;
    else
        json_decref(made);
    return status;
}

static ldx_status choose_codec(ldx_context *ctx, ldx_bytes name, ldx_compression *method) {
    for (size_t i = 0; i < LDX_COUNT_OF(codecs); i++) {
        *method = codecs[i].method;
        if (ldx_bytes_are(name, codecs[i].name))
            return LDX_OK;
    }
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "the Avro codec '%.*s' is not supported; use zstd, snappy, deflate or none",
                    (int)LDX_MIN(name.size, 40u), (const char *)name.data);
}

static ldx_status read_header(ldx_context *ctx, container *avro) {
    ldx_cursor *file = &avro->file;
    if (!ldx_bytes_are(take(file, LDX_AVRO_MAGIC_SIZE), LDX_AVRO_MAGIC))
        return ldx_fail(ctx, LDX_BAD_DATA, "this is not an Avro file");
    ldx_bytes schema = {0};
    for (uint64_t left; (left = take_item_count(file)) > 0;) {
        for (; left > 0 && !file->failed; left--) {
            ldx_bytes key = take_sized(file);
            ldx_bytes value = take_sized(file);
            if (ldx_bytes_are(key, "avro.schema"))
                schema = value;
            else if (ldx_bytes_are(key, "avro.codec") && !file->failed)
                LDX_TRY(choose_codec(ctx, value, &avro->method));
        }
    }
    avro->sync = ldx_cursor_take(file, LDX_AVRO_SYNC_SIZE);
    if (!avro->sync || schema.size == 0)
        return damaged(ctx, "header");
    LDX_TRY(ldx_json_parse(ctx, schema, "the Avro schema", &avro->schema));
    return ldx_avro_compile(ctx, &avro->arena, avro->schema, &avro->type);
}

static ldx_status unpack_block(ldx_context *ctx, container *avro, ldx_bytes stored) {
    ldx_cursor cursor = ldx_cursor_over(stored.data, stored.size);
    bool has_checksum = avro->method == LDX_COMPRESSION_SNAPPY;
    ldx_bytes packed = take(&cursor, stored.size - (has_checksum ? 4 : 0));
    avro->block.size = 0;
    LDX_TRY(ldx_decompress_append(ctx, &avro->compressor, avro->method, packed, MAX_BLOCK_BYTES,
                                  &avro->block));
    if (has_checksum && ldx_cursor_be(&cursor, 4) != crc32_z(0, avro->block.data, avro->block.size))
        return damaged(ctx, "block");
    return LDX_OK;
}

static ldx_status read_block(ldx_context *ctx, container *avro, ldx_avro_record_fn visit,
                             void *payload) {
    int64_t count = ldx_cursor_zigzag(&avro->file);
    ldx_bytes stored = take_sized(&avro->file);
    const uint8_t *sync = ldx_cursor_take(&avro->file, LDX_AVRO_SYNC_SIZE);
    if (!sync || count < 0 || memcmp(sync, avro->sync, LDX_AVRO_SYNC_SIZE) != 0)
        return damaged(ctx, "block");
    LDX_TRY(unpack_block(ctx, avro, stored));
    decoder from = {ldx_cursor_over(avro->block.data, avro->block.size),
                    avro->block.size * VALUES_PER_BYTE + VALUES_FOR_FREE};
    for (; count > 0; count--) {
        json_t *record;
        LDX_TRY(decode(ctx, &from, avro->type, 0, &record));
        ldx_status status = visit(ctx, payload, record);
        json_decref(record);
        LDX_TRY(status);
    }
    return from.input.left == 0 ? LDX_OK : damaged(ctx, "block");
}

ldx_status ldx_avro_read(ldx_context *ctx, ldx_bytes file, ldx_avro_record_fn visit, void *payload,
                         json_t **schema) {
    container avro = {.file = ldx_cursor_over(file.data, file.size)};
    ldx_status status = read_header(ctx, &avro);
    while (status == LDX_OK && avro.file.left > 0)
        status = read_block(ctx, &avro, visit, payload);
    if (status == LDX_OK && schema)
        *schema = json_incref(avro.schema);
    json_decref(avro.schema);
    ldx_arena_release(&avro.arena);
    ldx_compressor_release(&avro.compressor);
    ldx_buffer_release(&avro.block);
    return status;
}
