/* The tokens of a filter's text. */
#include "expr/token.h"

#include "expr/unicode.h"

#include <string.h>
#include <strings.h>

static bool is_digit(char character) { return character >= '0' && character <= '9'; }

static bool is_word_character(char character) {
    char lower = (char)(character | 0x20);
    return (lower >= 'a' && lower <= 'z') || character == '_' || is_digit(character) ||
           (character & 0x80);
}

static bool starts_character(char byte) { return !ldx_continues_character((uint8_t)byte); }

static ldx_token quoted_token(const char *text) {
    for (const char *end = text; (end = strchr(end + 1, *text)); end++)
        if (end[1] != *text)
            return (ldx_token){*text == '\'' ? LDX_TOKEN_STRING : LDX_TOKEN_QUOTED_NAME, text,
                               (size_t)(end + 1 - text)};
    return (ldx_token){LDX_TOKEN_UNCLOSED, text, strlen(text)};
}

/* Takes in trailing letters too, so that `12abc` is one bad number. */
static size_t number_size(const char *text) {
    size_t size = 1;
    while (is_word_character(text[size]) || text[size] == '.' ||
           ((text[size] == '-' || text[size] == '+') && (text[size - 1] | 0x20) == 'e'))
        size++;
    return size;
}

ldx_token ldx_token_at(const char *text) {
    static const char *const pairs[] = {
        "<=", ">=", "<>", "!=", "==", "::", "&&", "||", "@>", "<@", "//",
        /* Comments are not read, and must not be taken for arithmetic. */
        "--", "/*"};
    text += strspn(text, " \t\r\n\f");
    if (*text == '\0')
        return (ldx_token){LDX_TOKEN_END, text, 0};
    if (strchr("'\"`", *text))
        return quoted_token(text);
    if (is_digit(*text) || (*text == '.' && is_digit(text[1])))
        return (ldx_token){LDX_TOKEN_NUMBER, text, number_size(text)};
    size_t start = *text == '$', size = start;
    while (is_word_character(text[size]))
        size++;
    if (size > start)
        return (ldx_token){start ? LDX_TOKEN_PARAMETER : LDX_TOKEN_WORD, text, size};
    for (size_t at = 0; at < LDX_COUNT_OF(pairs); at++)
        if (strncmp(text, pairs[at], 2) == 0)
            return (ldx_token){LDX_TOKEN_SYMBOL, text, 2};
    return (ldx_token){LDX_TOKEN_SYMBOL, text, 1};
}

bool ldx_token_is(ldx_token token, const char *spelling) {
    return token.size > 0 && (token.text[0] | 0x20) == (spelling[0] | 0x20) &&
           token.size == strlen(spelling) && strncasecmp(token.text, spelling, token.size) == 0;
}

bool ldx_token_is_reserved(ldx_token token) {
    static const char *const words[] = {"and",  "or", "not",  "in",   "between",
                                        "like", "is", "null", "true", "false"};
    for (size_t at = 0; at < LDX_COUNT_OF(words); at++)
        if (ldx_token_is(token, words[at]))
            return true;
    return false;
}

ldx_status ldx_token_content(ldx_context *ctx, ldx_arena *arena, ldx_token token,
                             ldx_bytes *content) {
    uint8_t *copy = ldx_arena_alloc(ctx, arena, token.size + 1, 1);
    if (!copy)
        return LDX_NO_MEMORY;
    size_t quoted = token.kind == LDX_TOKEN_STRING || token.kind == LDX_TOKEN_QUOTED_NAME;
    size_t size = 0;
    for (size_t at = quoted; at < token.size - quoted; at++) {
        copy[size++] = (uint8_t)token.text[at];
        at += quoted && token.text[at] == token.text[0];
    }
    *content = (ldx_bytes){copy, size};
    return LDX_OK;
}

static size_t count_characters(const char *from, const char *to) {
    return ldx_count_characters((ldx_bytes){(const uint8_t *)from, (size_t)(to - from)});
}

ldx_status ldx_failed_at(ldx_context *ctx, ldx_status status, const char *text, const char *place) {
    enum { REACH = 40 };
    if (status == LDX_OK || status == LDX_NO_MEMORY)
        return status;
    const char *first = place - LDX_MIN(place - text, REACH);
    while (first < place && !starts_character(*first))
        first++;
    const char *end = place + strnlen(place, REACH);
    while (end > place && !starts_character(*end))
        end--;
    char excerpt[2 * REACH + 1] = {0};
    for (const char *at = first; at < end; at++)
        excerpt[at - first] = (char)((unsigned char)*at < ' ' ? ' ' : *at);

    ldx_error cause = ctx->error;
    const char *before = first > text ? "..." : "";
    return ldx_fail(ctx, status, "filter, at character %zu: %s\n  %s%s%s\n  %*s^",
                    count_characters(text, place) + 1, cause.message, before, excerpt,
                    *end ? "..." : "", (int)(strlen(before) + count_characters(first, place)), "");
}
