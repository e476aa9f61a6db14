/* LIKE patterns over UTF-8, in the form that a predicate holds them. */
#ifndef LDX_EXPR_LIKE_H
#define LDX_EXPR_LIKE_H

#include "base/arena.h"
#include "base/buffer.h"

/* Of the pieces that lie between two % and hold a _, taken together. */
enum { LDX_LIKE_MOST_WILD_BYTES = 8192 };

/* A pattern that is ready to be matched, in time linear in the text. */
typedef struct ldx_like ldx_like;

LDX_MUST_USE ldx_status ldx_like_compile(ldx_context *ctx, ldx_arena *arena, ldx_bytes pattern,
                                         const ldx_like **like);
bool ldx_like_matches(const ldx_like *like, ldx_bytes text);

/* These append to `pattern`: text that matches only itself, and a user's pattern. */
void ldx_like_put_plain(ldx_context *ctx, ldx_buffer *pattern, ldx_bytes text);
LDX_MUST_USE ldx_status ldx_like_put_pattern(ldx_context *ctx, ldx_buffer *pattern, ldx_bytes text,
                                             ldx_bytes escape);

/* Writes what every match starts with, at most `pattern.size` bytes. True if the pattern has no
 * wildcard. */
bool ldx_like_prefix(ldx_bytes pattern, uint8_t *prefix, size_t *size);

#endif
