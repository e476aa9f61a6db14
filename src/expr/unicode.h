/* The characters of UTF-8 text. Bytes that are not UTF-8 are passed over, never refused. */
#ifndef LDX_EXPR_UNICODE_H
#define LDX_EXPR_UNICODE_H

#include "base/buffer.h"

static inline bool ldx_continues_character(uint8_t byte) { return (byte & 0xC0) == 0x80; }

/* The bytes of the character that starts at `at`. */
static inline size_t ldx_character_size(ldx_bytes text, size_t at) {
    size_t end = at + 1;
    while (end < text.size && ldx_continues_character(text.data[end]))
        end++;
    return end - at;
}

size_t ldx_count_characters(ldx_bytes text);
/* Appends the text with each code point in lower or in upper case. */
LDX_MUST_USE ldx_status ldx_append_in_case(ldx_context *ctx, ldx_buffer *out, ldx_bytes text,
                                           bool upper);

#endif
