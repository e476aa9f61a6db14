/* LIKE patterns. */
#include "expr/like.h"

#include <string.h>

static bool is_special(uint8_t byte) { return byte == '%' || byte == '_' || byte == '\\'; }

/* Matches the pattern from `*from` up to its next %, at exactly `*at`, and moves both on. */
static bool match_piece(ldx_bytes pattern, size_t *from, ldx_bytes text, size_t *at) {
    for (; *from < pattern.size && pattern.data[*from] != '%'; ++*from) {
        if (*at == text.size)
            return false;
        if (pattern.data[*from] == '_') {
            *at += ldx_character_size(text, *at);
            continue;
        }
        *from += pattern.data[*from] == '\\';
        if (pattern.data[*from] != text.data[(*at)++])
            return false;
    }
    return true;
}

/* Finds the piece that follows a %. Its earliest place leaves the most text for the rest, so no
 * other needs trying, unless it is the last piece and must end the text. */
static bool find_piece(ldx_bytes pattern, size_t *from, ldx_bytes text, size_t *at) {
    size_t piece = *from;
    uint8_t lead = pattern.data[piece];
    for (size_t start = *at; start < text.size; start += ldx_character_size(text, start)) {
        if (!is_special(lead)) {
            const uint8_t *found = memchr(text.data + start, lead, text.size - start);
            if (!found)
                return false;
            start = (size_t)(found - text.data);
        }
        *from = piece;
        *at = start;
        if (match_piece(pattern, from, text, at) && (*from < pattern.size || *at == text.size))
            return true;
    }
    return false;
}

bool ldx_like_matches(ldx_bytes pattern, ldx_bytes text) {
    size_t from = 0;
    size_t at = 0;
    if (!match_piece(pattern, &from, text, &at))
        return false;
    while (from < pattern.size) {
        if (++from == pattern.size)
            return true;
        if (pattern.data[from] != '%' && !find_piece(pattern, &from, text, &at))
            return false;
    }
    return at == text.size;
}

void ldx_like_put_plain(ldx_context *ctx, ldx_buffer *pattern, ldx_bytes text) {
    for (size_t at = 0; at < text.size; at++) {
        if (is_special(text.data[at]))
            ldx_buffer_put(ctx, pattern, "\\", 1);
        ldx_buffer_put(ctx, pattern, text.data + at, 1);
    }
}

ldx_status ldx_like_put_pattern(ldx_context *ctx, ldx_buffer *pattern, ldx_bytes text,
                                ldx_bytes escape) {
    if (escape.size > 0 && ldx_character_size(escape, 0) != escape.size)
        return ldx_fail(ctx, LDX_INVALID, "ESCAPE takes a single character");
    bool escaped = false;
    for (size_t at = 0; at < text.size;) {
        ldx_bytes character = {text.data + at, ldx_character_size(text, at)};
        at += character.size;
        bool escapes = !escaped && character.size == escape.size &&
                       memcmp(character.data, escape.data, escape.size) == 0;
        bool is_wildcard = !escaped && (character.data[0] == '%' || character.data[0] == '_');
        if (!escapes && is_wildcard)
            ldx_buffer_put(ctx, pattern, character.data, character.size);
        else if (!escapes)
            ldx_like_put_plain(ctx, pattern, character);
        escaped = escapes;
    }
    if (escaped)
        return ldx_fail(ctx, LDX_INVALID,
                        "the pattern ends with its escape character; double it to match it");
    return ldx_buffer_status(ctx, pattern);
}

bool ldx_like_prefix(ldx_bytes pattern, uint8_t *prefix, size_t *size) {
    *size = 0;
    for (size_t at = 0; at < pattern.size; at++) {
        if (pattern.data[at] == '%' || pattern.data[at] == '_')
            return false;
        at += pattern.data[at] == '\\';
        prefix[(*size)++] = pattern.data[at];
    }
    return true;
}
