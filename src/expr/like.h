/* LIKE patterns over UTF-8, in the form that a predicate holds them. */
#ifndef LDX_EXPR_LIKE_H
#define LDX_EXPR_LIKE_H

#include "base/buffer.h"

bool ldx_like_matches(ldx_bytes pattern, ldx_bytes text);

/* These append to `pattern`: text that matches only itself, and a user's pattern. */
void ldx_like_put_plain(ldx_context *ctx, ldx_buffer *pattern, ldx_bytes text);
LDX_MUST_USE ldx_status ldx_like_put_pattern(ldx_context *ctx, ldx_buffer *pattern, ldx_bytes text,
                                             ldx_bytes escape);

/* Writes what every match starts with, at most `pattern.size` bytes. True if the pattern has no
 * wildcard. */
bool ldx_like_prefix(ldx_bytes pattern, uint8_t *prefix, size_t *size);

/* The bytes of the character that starts at `at`. */
static inline size_t ldx_character_size(ldx_bytes text, size_t at) {
    size_t end = at + 1;
    while (end < text.size && (text.data[end] & 0xC0) == 0x80)
        end++;
    return end - at;
}

#endif
