/* A buffer grows by half, so appending takes constant time on average. */
#include "base/buffer.h"

#include "base/memory.h"
#include "base/sanitizer.h"

#include <stdio.h>
#include <string.h>

ldx_status ldx_buffer_reserve(ldx_context *ctx, ldx_buffer *buffer, size_t extra) {
    if (buffer->data && extra <= buffer->capacity - buffer->size)
        return LDX_OK;
    if (extra > SIZE_MAX / 2 - buffer->size)
        return ldx_fail_no_memory(ctx);
    size_t capacity = LDX_MAX(buffer->size + extra, buffer->capacity + buffer->capacity / 2 + 64);
    uint8_t *data = ldx_realloc(ctx, buffer->data, capacity, 1);
    if (!data)
        return LDX_NO_MEMORY;
    buffer->data = data;
    buffer->capacity = capacity;
    return LDX_OK;
}

ldx_status ldx_buffer_resize(ldx_context *ctx, ldx_buffer *buffer, size_t size) {
    LDX_TRY(ldx_buffer_reserve(ctx, buffer, size > buffer->size ? size - buffer->size : 0));
    /* This is how a parser's input is loaded, and spare room would hide a read past its end. */
    if (LDX_CHECKS_ADDRESSES && buffer->size == 0) {
        LDX_FORBID(buffer->data + size, buffer->capacity - size);
        buffer->capacity = size;
    }
    buffer->size = size;
    return LDX_OK;
}

void *ldx_buffer_extend(ldx_context *ctx, ldx_buffer *buffer, size_t size) {
    if (ldx_buffer_reserve(ctx, buffer, size) != LDX_OK) {
        buffer->failed = true;
        return NULL;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

ldx_status ldx_buffer_append(ldx_context *ctx, ldx_buffer *buffer, const void *bytes, size_t size) {
    void *end = ldx_buffer_extend(ctx, buffer, size);
    if (end && size > 0)
        memcpy(end, bytes, size);
    return end ? LDX_OK : LDX_NO_MEMORY;
}

void ldx_buffer_put(ldx_context *ctx, ldx_buffer *buffer, const void *bytes, size_t size) {
    if (ldx_buffer_append(ctx, buffer, bytes, size) != LDX_OK)
        buffer->failed = true;
}

void ldx_buffer_put_zeros(ldx_context *ctx, ldx_buffer *buffer, size_t size) {
    void *end = ldx_buffer_extend(ctx, buffer, size);
    if (end)
        memset(end, 0, size);
}

void ldx_buffer_put_le(ldx_context *ctx, ldx_buffer *buffer, uint64_t value, size_t width) {
    ldx_buffer_put(ctx, buffer, &value, width);
}

void ldx_buffer_put_be(ldx_context *ctx, ldx_buffer *buffer, uint64_t value, size_t width) {
    uint64_t swapped = __builtin_bswap64(value);
    ldx_buffer_put(ctx, buffer, (const uint8_t *)&swapped + 8 - width, width);
}

void ldx_buffer_put_varint(ldx_context *ctx, ldx_buffer *buffer, uint64_t value) {
    if (buffer->capacity - buffer->size < LDX_VARINT_BYTES &&
        ldx_buffer_reserve(ctx, buffer, LDX_VARINT_BYTES) != LDX_OK) {
        buffer->failed = true;
        return;
    }
    buffer->size = (size_t)(ldx_write_varint(buffer->data + buffer->size, value) - buffer->data);
}

void ldx_buffer_put_text_list(ldx_context *ctx, ldx_buffer *buffer, const char *format,
                              va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    char *end = ldx_buffer_extend(ctx, buffer, length < 0 ? SIZE_MAX : (size_t)length + 1);
    if (end) {
        vsnprintf(end, (size_t)length + 1, format, arguments);
        buffer->size--;
    }
}

void ldx_buffer_put_text(ldx_context *ctx, ldx_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ldx_buffer_put_text_list(ctx, buffer, format, arguments);
    va_end(arguments);
}

ldx_status ldx_buffer_status(ldx_context *ctx, const ldx_buffer *buffer) {
    return buffer->failed ? ldx_fail_no_memory(ctx) : LDX_OK;
}

void ldx_buffer_release(ldx_buffer *buffer) {
    ldx_free(buffer->data);
    *buffer = (ldx_buffer){0};
}
