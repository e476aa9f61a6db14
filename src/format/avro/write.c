/* Writes an Avro container. */
#include "base/random.h"
#include "format/avro/avro.h"
#include "format/avro/schema.h"
#include "format/compression.h"

#include <string.h>

enum { BLOCK_BYTES = 64 << 10, ZSTD_LEVEL = 3 };

typedef struct container {
    ldx_buffer *file;
    ldx_uuid sync;
    ldx_arena arena;
    ldx_compressor compressor;
    ldx_buffer block, packed;
} container;

static void put_long(ldx_context *ctx, ldx_buffer *bytes, int64_t value) {
    ldx_buffer_put_varint(ctx, bytes, ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

static void put_sized(ldx_context *ctx, ldx_buffer *bytes, ldx_bytes value) {
    put_long(ctx, bytes, (int64_t)value.size);
    ldx_buffer_put(ctx, bytes, value.data, value.size);
}

static void put_text(ldx_context *ctx, ldx_buffer *bytes, const char *text) {
    put_sized(ctx, bytes, ldx_bytes_of(text));
}

static bool fits(const ldx_avro_type *type, const json_t *value) {
    const json_t *branch = json_array_get(value, 0);
    switch (type->kind) {
    case LDX_AVRO_NULL:
        return !value || json_is_null(value);
    case LDX_AVRO_BOOLEAN:
        return json_is_boolean(value);
    case LDX_AVRO_INTEGER:
        return json_is_integer(value);
    case LDX_AVRO_BYTES:
        return json_is_string(value);
    case LDX_AVRO_FIXED:
        return json_is_string(value) && json_string_length(value) == type->size;
    case LDX_AVRO_ARRAY:
    case LDX_AVRO_PAIR:
        return json_is_array(value);
    case LDX_AVRO_RECORD:
        return json_is_object(value);
    case LDX_AVRO_OPTIONAL:
        return true;
    case LDX_AVRO_UNION:
        return json_is_integer(branch) && (uint64_t)json_integer_value(branch) < type->size;
    }
    return false;
}

static ldx_status encode(ldx_context *ctx, const ldx_avro_type *type, const json_t *value,
                         unsigned depth, ldx_buffer *bytes);

static ldx_status encode_fields(ldx_context *ctx, const ldx_avro_type *type, const json_t *record,
                                unsigned depth, ldx_buffer *bytes) {
    for (size_t i = 0; i < type->size; i++) {
        const ldx_avro_member *field = &type->members[i];
        const json_t *value = json_object_get(record, field->name);
        if (!value && !fits(field->type, NULL))
            value = field->fallback;
        LDX_TRY(ldx_failed_in(ctx, encode(ctx, field->type, value, depth, bytes), "field %s",
                              field->name));
    }
    return LDX_OK;
}

static ldx_status encode_branch(ldx_context *ctx, const ldx_avro_type *type, int64_t branch,
                                const json_t *value, unsigned depth, ldx_buffer *bytes) {
    put_long(ctx, bytes, branch);
    return encode(ctx, type->members[branch].type, value, depth, bytes);
}

static ldx_status encode(ldx_context *ctx, const ldx_avro_type *type, const json_t *value,
                         unsigned depth, ldx_buffer *bytes) {
    if (!fits(type, value) || ++depth > LDX_AVRO_MAX_DEPTH)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "lakedex has no value of the type that it needs");
    const json_t *first = json_array_get(value, 0), *second = json_array_get(value, 1);
    switch (type->kind) {
    case LDX_AVRO_NULL:
        break;
    case LDX_AVRO_BOOLEAN:
        ldx_buffer_put_le(ctx, bytes, json_is_true(value), 1);
        break;
    case LDX_AVRO_INTEGER:
        put_long(ctx, bytes, json_integer_value(value));
        break;
    case LDX_AVRO_BYTES:
        put_sized(ctx, bytes, ldx_avro_bytes(value));
        break;
    case LDX_AVRO_FIXED:
        ldx_buffer_put(ctx, bytes, json_string_value(value), type->size);
        break;
    case LDX_AVRO_ARRAY:
        if (first)
            put_long(ctx, bytes, (int64_t)json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            LDX_TRY(encode(ctx, type->members->type, json_array_get(value, i), depth, bytes));
        put_long(ctx, bytes, 0);
        break;
    case LDX_AVRO_PAIR:
        LDX_TRY(encode(ctx, type->members[0].type, first, depth, bytes));
        return encode(ctx, type->members[1].type, second, depth, bytes);
    case LDX_AVRO_RECORD:
        return encode_fields(ctx, type, value, depth, bytes);
    case LDX_AVRO_OPTIONAL: {
        bool null_is_first = type->members[0].type->kind == LDX_AVRO_NULL;
        bool is_null = !value || json_is_null(value);
        return encode_branch(ctx, type, is_null != null_is_first, value, depth, bytes);
    }
    case LDX_AVRO_UNION:
        return encode_branch(ctx, type, json_integer_value(first), second, depth, bytes);
    }
    return LDX_OK;
}

static ldx_status write_header(ldx_context *ctx, container *avro, const json_t *schema) {
    LDX_TRY(ldx_uuid_random(ctx, &avro->sync));
    LDX_TRY(ldx_json_write(ctx, schema, &avro->packed));
    ldx_buffer_put(ctx, avro->file, LDX_AVRO_MAGIC, LDX_AVRO_MAGIC_SIZE);
    put_long(ctx, avro->file, 2);
    put_text(ctx, avro->file, "avro.schema");
    put_sized(ctx, avro->file, ldx_buffer_bytes(&avro->packed));
    put_text(ctx, avro->file, "avro.codec");
    put_text(ctx, avro->file, "zstandard");
    put_long(ctx, avro->file, 0);
    ldx_buffer_put(ctx, avro->file, avro->sync.bytes, LDX_AVRO_SYNC_SIZE);
    return LDX_OK;
}

static ldx_status write_block(ldx_context *ctx, container *avro, size_t records) {
    LDX_TRY(ldx_buffer_status(ctx, &avro->block));
    avro->packed.size = 0;
    LDX_TRY(ldx_compress_zstd(ctx, &avro->compressor, ldx_buffer_bytes(&avro->block), ZSTD_LEVEL,
                              &avro->packed));
    avro->block.size = 0;
    put_long(ctx, avro->file, (int64_t)records);
    put_sized(ctx, avro->file, ldx_buffer_bytes(&avro->packed));
    ldx_buffer_put(ctx, avro->file, avro->sync.bytes, LDX_AVRO_SYNC_SIZE);
    return LDX_OK;
}

static ldx_status write_file(ldx_context *ctx, container *avro, const json_t *schema,
                             const json_t *records) {
    const ldx_avro_type *type;
    LDX_TRY(ldx_avro_compile(ctx, &avro->arena, schema, &type));
    LDX_TRY(write_header(ctx, avro, schema));
    size_t count = json_array_size(records), written = 0;
    for (size_t i = 0; i < count; i++) {
        LDX_TRY(encode(ctx, type, json_array_get(records, i), 0, &avro->block));
        if (avro->block.size >= BLOCK_BYTES || i + 1 == count) {
            LDX_TRY(write_block(ctx, avro, i + 1 - written));
            written = i + 1;
        }
    }
    return ldx_buffer_status(ctx, avro->file);
}

ldx_status ldx_avro_write(ldx_context *ctx, const json_t *schema, const json_t *records,
                          ldx_buffer *file) {
    container avro = {.file = file};
    ldx_status status = write_file(ctx, &avro, schema, records);
    ldx_arena_release(&avro.arena);
    ldx_compressor_release(&avro.compressor);
    ldx_buffer_release(&avro.block);
    ldx_buffer_release(&avro.packed);
    return status;
}
