/* Growable bytes, inside the session's memory budget. */
#include "ngram.h"

ldx_abi_status ngram_reserve(ngram_buffer *buffer, uint64_t extra) {
    if (buffer->data && extra <= buffer->capacity - buffer->size)
        return LDX_ABI_OK;
    uint64_t capacity = 2 * buffer->size + extra;
    uint8_t *data = buffer->host->allocate(buffer->host->self, capacity);
    if (!data)
        return LDX_ABI_NO_MEMORY;
    if (buffer->data)
        memcpy(data, buffer->data, buffer->size);
    buffer->host->deallocate(buffer->data);
    buffer->data = data;
    buffer->capacity = capacity;
    return LDX_ABI_OK;
}

ldx_abi_status ngram_append(ngram_buffer *buffer, const void *bytes, uint64_t size) {
    LDX_ABI_TRY(ngram_reserve(buffer, size));
    memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    return LDX_ABI_OK;
}

void ngram_release(ngram_buffer *buffer) {
    ldx_abi_bytes bytes = ngram_hand_over(buffer);
    ldx_abi_free(&bytes);
}

ldx_abi_bytes ngram_hand_over(ngram_buffer *buffer) {
    ldx_abi_bytes bytes = {buffer->data, buffer->size, buffer->host->deallocate, buffer->data};
    *buffer = (ngram_buffer){buffer->host};
    return bytes;
}
