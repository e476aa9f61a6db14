/* The tokens of a filter's text, and errors that point at one. */
#ifndef LDX_EXPR_TOKEN_H
#define LDX_EXPR_TOKEN_H

#include "base/arena.h"
#include "base/buffer.h"

typedef enum ldx_token_kind {
    LDX_TOKEN_END,
    LDX_TOKEN_WORD,
    LDX_TOKEN_QUOTED_NAME,
    LDX_TOKEN_STRING,
    LDX_TOKEN_NUMBER,
    LDX_TOKEN_PARAMETER, /* $name */
    LDX_TOKEN_SYMBOL,
    LDX_TOKEN_UNCLOSED /* a quote that never ends */
} ldx_token_kind;

typedef struct ldx_token {
    ldx_token_kind kind;
    const char *text;
    size_t size;
} ldx_token;

/* The first token at or after `text`. */
ldx_token ldx_token_at(const char *text);
/* Whether it is this word, in any case, or this symbol. */
bool ldx_token_is(ldx_token token, const char *spelling);
/* Whether it is a word that names no column unless it is quoted. */
bool ldx_token_is_reserved(ldx_token token);
/* Copies the token without its quotes, ending in a NUL. */
LDX_MUST_USE ldx_status ldx_token_content(ldx_context *ctx, ldx_arena *arena, ldx_token token,
                                          ldx_bytes *content);
/* Adds to the recorded error the text around `place`, and a mark under it. Returns `status`. */
ldx_status ldx_failed_at(ldx_context *ctx, ldx_status status, const char *text, const char *place);

#endif
