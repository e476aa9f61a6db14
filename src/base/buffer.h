/* Growable bytes, also used as an array of any plain type. Starts zeroed. The `put` functions
 * remember a failure, so one ldx_buffer_status ends a run of them. */
#ifndef LDX_BASE_BUFFER_H
#define LDX_BASE_BUFFER_H

#include "base/context.h"

#include <stdarg.h>
#include <string.h>

/* Borrowed bytes. */
typedef struct ldx_bytes {
    const uint8_t *data;
    size_t size;
} ldx_bytes;

static inline ldx_bytes ldx_bytes_of(const char *text) {
    return (ldx_bytes){(const uint8_t *)text, strlen(text)};
}

static inline bool ldx_bytes_equal(ldx_bytes a, ldx_bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool ldx_bytes_are(ldx_bytes bytes, const char *text) {
    return ldx_bytes_equal(bytes, ldx_bytes_of(text));
}

typedef struct ldx_buffer {
    uint8_t *data; /* from ldx_alloc */
    size_t size;
    size_t capacity;
    bool failed;
} ldx_buffer;

#define LDX_BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define LDX_BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))

/* Makes room for `extra` more bytes. */
LDX_MUST_USE ldx_status ldx_buffer_reserve(ldx_context *ctx, ldx_buffer *buffer, size_t extra);
/* Sets the size; new bytes are not initialised. */
LDX_MUST_USE ldx_status ldx_buffer_resize(ldx_context *ctx, ldx_buffer *buffer, size_t size);
/* Adds `size` bytes that are not initialised and returns them, or NULL. */
void *ldx_buffer_extend(ldx_context *ctx, ldx_buffer *buffer, size_t size);
LDX_MUST_USE ldx_status ldx_buffer_append(ldx_context *ctx, ldx_buffer *buffer, const void *bytes,
                                          size_t size);

void ldx_buffer_put(ldx_context *ctx, ldx_buffer *buffer, const void *bytes, size_t size);
void ldx_buffer_put_zeros(ldx_context *ctx, ldx_buffer *buffer, size_t size);
/* The low `width` bytes of `value`. */
void ldx_buffer_put_le(ldx_context *ctx, ldx_buffer *buffer, uint64_t value, size_t width);
void ldx_buffer_put_be(ldx_context *ctx, ldx_buffer *buffer, uint64_t value, size_t width);
void ldx_buffer_put_varint(ldx_context *ctx, ldx_buffer *buffer, uint64_t value);
/* Leaves a NUL after the text, outside `size`. */
LDX_PRINTF(3)
void ldx_buffer_put_text(ldx_context *ctx, ldx_buffer *buffer, const char *format, ...);
void ldx_buffer_put_text_list(ldx_context *ctx, ldx_buffer *buffer, const char *format,
                              va_list arguments);
LDX_MUST_USE ldx_status ldx_buffer_status(ldx_context *ctx, const ldx_buffer *buffer);

void ldx_buffer_release(ldx_buffer *buffer);

enum { LDX_VARINT_BYTES = 10 };

/* For inner loops that have reserved LDX_VARINT_BYTES. Returns the end. */
static inline uint8_t *ldx_write_varint(uint8_t *at, uint64_t value) {
    if (value >> 14 && !(value >> 28)) { /* row ids: which of 3 and 4 bytes cannot be predicted */
        uint8_t is_long = value >> 21 != 0;
        at[0] = (uint8_t)(value | 0x80);
        at[1] = (uint8_t)(value >> 7 | 0x80);
        at[2] = (uint8_t)((value >> 14 & 0x7F) | is_long << 7);
        at[3] = (uint8_t)(value >> 21);
        return at + 3 + is_long;
    }
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static inline ldx_bytes ldx_buffer_bytes(const ldx_buffer *buffer) {
    return (ldx_bytes){buffer->data, buffer->size};
}

#endif
