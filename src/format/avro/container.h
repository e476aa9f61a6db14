/* The blocks of an Avro container, for the two decoders of its records. */
#ifndef LDX_FORMAT_AVRO_CONTAINER_H
#define LDX_FORMAT_AVRO_CONTAINER_H

#include "base/cursor.h"
#include "format/avro/schema.h"

typedef struct ldx_avro_block {
    ldx_cursor input;
    size_t values_left; /* bounds the work that its bytes can cause */
} ldx_avro_block;

/* Takes one record from the block. */
typedef ldx_status (*ldx_avro_take_fn)(ldx_context *ctx, void *payload, const ldx_avro_type *type,
                                       ldx_avro_block *block);

/* `schema` is as for ldx_avro_read. */
LDX_MUST_USE ldx_status ldx_avro_walk(ldx_context *ctx, ldx_bytes file, ldx_avro_take_fn visit,
                                      void *payload, json_t **schema);

static inline ldx_status ldx_avro_damaged(ldx_context *ctx, const char *part) {
    return ldx_fail(ctx, LDX_BAD_DATA, "an Avro %s is damaged or cut short", part);
}

static inline ldx_bytes ldx_avro_take(ldx_cursor *cursor, uint64_t size) {
    ldx_cursor slice = ldx_cursor_slice(cursor, size);
    return (ldx_bytes){slice.at, slice.left};
}

static inline ldx_bytes ldx_avro_take_sized(ldx_cursor *cursor) {
    return ldx_avro_take(cursor, (uint64_t)ldx_cursor_zigzag(cursor));
}

/* The number of items in the next block of an array or map; 0 after the last. */
static inline uint64_t ldx_avro_take_item_count(ldx_cursor *cursor) {
    int64_t count = ldx_cursor_zigzag(cursor);
    if (count >= 0)
        return (uint64_t)count;
    ldx_cursor_zigzag(cursor); /* the block's size in bytes */
    return 0 - (uint64_t)count;
}

#endif
