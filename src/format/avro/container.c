/* Reads an Avro container: a header with the schema and codec, then blocks of records. */
#include "format/avro/container.h"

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
    if (!ldx_bytes_are(ldx_avro_take(file, LDX_AVRO_MAGIC_SIZE), LDX_AVRO_MAGIC))
        return ldx_fail(ctx, LDX_BAD_DATA, "this is not an Avro file");
    ldx_bytes schema = {0};
    for (uint64_t left; (left = ldx_avro_take_item_count(file)) > 0;) {
        for (; left > 0 && !file->failed; left--) {
            ldx_bytes key = ldx_avro_take_sized(file);
            ldx_bytes value = ldx_avro_take_sized(file);
            if (ldx_bytes_are(key, "avro.schema"))
                schema = value;
            else if (ldx_bytes_are(key, "avro.codec") && !file->failed)
                LDX_TRY(choose_codec(ctx, value, &avro->method));
        }
    }
    avro->sync = ldx_cursor_take(file, LDX_AVRO_SYNC_SIZE);
    if (!avro->sync || schema.size == 0)
        return ldx_avro_damaged(ctx, "header");
    LDX_TRY(ldx_json_parse(ctx, schema, "the Avro schema", &avro->schema));
    return ldx_avro_compile(ctx, &avro->arena, avro->schema, &avro->type);
}

static ldx_status unpack_block(ldx_context *ctx, container *avro, ldx_bytes stored) {
    ldx_cursor cursor = ldx_cursor_over(stored.data, stored.size);
    bool has_checksum = avro->method == LDX_COMPRESSION_SNAPPY;
    ldx_bytes packed = ldx_avro_take(&cursor, stored.size - (has_checksum ? 4 : 0));
    avro->block.size = 0;
    LDX_TRY(ldx_decompress_append(ctx, &avro->compressor, avro->method, packed, MAX_BLOCK_BYTES,
                                  &avro->block));
    if (has_checksum && ldx_cursor_be(&cursor, 4) != crc32_z(0, avro->block.data, avro->block.size))
        return ldx_avro_damaged(ctx, "block");
    return LDX_OK;
}

static ldx_status read_block(ldx_context *ctx, container *avro, ldx_avro_take_fn visit,
                             void *payload) {
    int64_t count = ldx_cursor_zigzag(&avro->file);
    ldx_bytes stored = ldx_avro_take_sized(&avro->file);
    const uint8_t *sync = ldx_cursor_take(&avro->file, LDX_AVRO_SYNC_SIZE);
    if (!sync || count < 0 || memcmp(sync, avro->sync, LDX_AVRO_SYNC_SIZE) != 0)
        return ldx_avro_damaged(ctx, "block");
    LDX_TRY(unpack_block(ctx, avro, stored));
    ldx_avro_block from = {ldx_cursor_over(avro->block.data, avro->block.size),
                           avro->block.size * VALUES_PER_BYTE + VALUES_FOR_FREE};
    for (; count > 0; count--)
        LDX_TRY(visit(ctx, payload, avro->type, &from));
    return from.input.left == 0 ? LDX_OK : ldx_avro_damaged(ctx, "block");
}

ldx_status ldx_avro_walk(ldx_context *ctx, ldx_bytes file, ldx_avro_take_fn visit, void *payload,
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
