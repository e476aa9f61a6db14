/* The bounds-checked reader under every parser. A read past the end gives 0 or NULL and sets
 * `failed` for good, so one check ends a run of reads. */
#ifndef LDX_BASE_CURSOR_H
#define LDX_BASE_CURSOR_H

#include "base/buffer.h"

#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "lakedex copies little-endian arrays from files as they are"
#endif

typedef struct ldx_cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
} ldx_cursor;

static inline ldx_cursor ldx_cursor_over(const void *data, size_t size) {
    return (ldx_cursor){data, size, false};
}

static inline const uint8_t *ldx_cursor_take(ldx_cursor *cursor, uint64_t size) {
    if (size > cursor->left || cursor->failed) {
        cursor->failed = true;
        cursor->left = 0;
        return NULL;
    }
    const uint8_t *taken = cursor->at;
    if (size > 0)
        cursor->at += size;
    cursor->left -= size;
    return taken;
}

/* A cursor over the next `size` bytes. */
static inline ldx_cursor ldx_cursor_slice(ldx_cursor *cursor, uint64_t size) {
    const uint8_t *taken = ldx_cursor_take(cursor, size);
    return (ldx_cursor){taken, cursor->failed ? 0 : size, cursor->failed};
}

/* An unsigned integer of `width` bytes, at most 8. */
static inline uint64_t ldx_cursor_le(ldx_cursor *cursor, size_t width) {
    const uint8_t *taken = ldx_cursor_take(cursor, width);
    uint64_t value = 0;
    if (taken)
        memcpy(&value, taken, width);
    return value;
}

static inline uint64_t ldx_cursor_be(ldx_cursor *cursor, size_t width) {
    return width == 0 ? 0 : __builtin_bswap64(ldx_cursor_le(cursor, width)) >> (64 - 8 * width);
}

/* Unsigned LEB128. */
static inline uint64_t ldx_cursor_varint(ldx_cursor *cursor) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = ldx_cursor_le(cursor, 1);
        value |= (byte & 0x7F) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}

static inline int64_t ldx_cursor_zigzag(ldx_cursor *cursor) {
    uint64_t value = ldx_cursor_varint(cursor);
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

#endif
