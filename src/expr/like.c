/* A pattern is pieces with a % between each two. The first and the last have fixed places. Each
 * other is sought once, since its earliest place leaves the most text for the rest. */
#include "expr/like.h"

#include "expr/unicode.h"

#include <string.h>

enum { WORD_BITS = 64, BYTE_VALUES = 256, MOST_WORDS = LDX_LIKE_MOST_WILD_BYTES / WORD_BITS };

typedef struct piece {
    const uint8_t *bytes;
    const uint8_t *is_wild; /* for each byte, whether it stands for _ */
    size_t size;
    /* To seek one that has a _, a bit for each of its places: for each byte, those that the byte
     * can take, and then those of the _. */
    const uint64_t *masks;
} piece;

struct ldx_like {
    size_t count;
    piece pieces[];
};

static bool is_special(uint8_t byte) { return byte == '%' || byte == '_' || byte == '\\'; }

static ldx_status make_masks(ldx_context *ctx, ldx_arena *arena, piece *wild) {
    size_t words = ldx_divide_up(wild->size, WORD_BITS);
    uint64_t *masks = ldx_arena_alloc(ctx, arena, (BYTE_VALUES + 1) * words, sizeof *masks);
    if (!masks)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < wild->size; at++)
        masks[(wild->is_wild[at] ? BYTE_VALUES : wild->bytes[at]) * words + at / WORD_BITS] |=
            (uint64_t)1 << at % WORD_BITS;
    for (size_t byte = 0; byte < BYTE_VALUES; byte++)
        for (size_t word = 0; !ldx_continues_character((uint8_t)byte) && word < words; word++)
            masks[byte * words + word] |= masks[BYTE_VALUES * words + word];
    wild->masks = masks;
    return LDX_OK;
}

ldx_status ldx_like_compile(ldx_context *ctx, ldx_arena *arena, ldx_bytes pattern,
                            const ldx_like **like) {
    size_t most_pieces = 1;
    for (size_t at = 0; at < pattern.size; at++)
        most_pieces += pattern.data[at] == '%';
    ldx_like *made = ldx_arena_alloc(ctx, arena, 1, sizeof *made + most_pieces * sizeof(piece));
    uint8_t *bytes = ldx_arena_alloc(ctx, arena, pattern.size + 1, 2);
    if (!made || !bytes)
        return LDX_NO_MEMORY;
    uint8_t *is_wild = bytes + pattern.size;
    piece *last = made->pieces;
    *last = (piece){.bytes = bytes, .is_wild = is_wild};
    for (size_t at = 0, size = 0; at < pattern.size; at++) {
        if (pattern.data[at] != '%') {
            is_wild[size] = pattern.data[at] == '_';
            at += pattern.data[at] == '\\';
            bytes[size++] = pattern.data[at];
            last->size++;
        } else if (last->size > 0 || last == made->pieces) {
            *++last = (piece){.bytes = bytes + size, .is_wild = is_wild + size};
        }
    }
    size_t wild_bytes = 0;
    for (piece *each = made->pieces + 1; each < last; each++) {
        if (!memchr(each->is_wild, 1, each->size))
            continue;
        wild_bytes += each->size;
        if (wild_bytes > LDX_LIKE_MOST_WILD_BYTES)
            return ldx_fail(ctx, LDX_INVALID,
                            "the pieces of a pattern that lie between two %% and hold a _ may take "
                            "at most %d bytes; for plain text use contains()",
                            LDX_LIKE_MOST_WILD_BYTES);
        LDX_TRY(make_masks(ctx, arena, each));
    }
    made->count = (size_t)(last - made->pieces) + 1;
    *like = made;
    return LDX_OK;
}

/* Each of these cuts what it matches, and all before it, off `text`. */

static void skip(ldx_bytes *text, size_t size) {
    *text = (ldx_bytes){.data = text->data + size, .size = text->size - size};
}

static bool take_start(const piece *wanted, ldx_bytes *text) {
    for (size_t at = 0; at < wanted->size; at++) {
        if (text->size == 0 || (!wanted->is_wild[at] && wanted->bytes[at] != text->data[0]))
            return false;
        skip(text, wanted->is_wild[at] ? ldx_character_size(*text, 0) : 1);
    }
    return true;
}

/* The shift-and algorithm. Bit i of the state is set if the piece's first i + 1 places end at this
 * byte. A _ also keeps its bit through the later bytes of its character. */
static bool take_wild(const piece *wanted, ldx_bytes *text) {
    size_t words = ldx_divide_up(wanted->size, WORD_BITS), last = wanted->size - 1;
    const uint64_t *wild = wanted->masks + BYTE_VALUES * words;
    uint64_t state[MOST_WORDS];
    memset(state, 0, words * sizeof *state);
    for (size_t at = 0; at < text->size; at++) {
        const uint64_t *mask = wanted->masks + text->data[at] * words;
        uint64_t stays = ldx_continues_character(text->data[at]) ? UINT64_MAX : 0, carry = 1;
        for (size_t word = 0; word < words; word++) {
            uint64_t before = state[word];
            state[word] = ((before << 1 | carry) & mask[word]) | (before & wild[word] & stays);
            carry = before >> (WORD_BITS - 1);
        }
        if (state[last / WORD_BITS] >> last % WORD_BITS & 1) {
            skip(text, at + (wanted->is_wild[last] ? ldx_character_size(*text, at) : 1));
            return true;
        }
    }
    return false;
}

static bool take_anywhere(const piece *wanted, ldx_bytes *text) {
    enum { SHORT_BYTES = 16 };
    if (wanted->size > text->size)
        return false;
    if (wanted->masks)
        return take_wild(wanted, text);
    /* memmem makes a table for each call, which a short piece does not repay. */
    for (const uint8_t *start; wanted->size <= SHORT_BYTES; skip(text, 1)) {
        if (wanted->size > text->size ||
            !(start = memchr(text->data, wanted->bytes[0], text->size - wanted->size + 1)))
            return false;
        skip(text, (size_t)(start - text->data));
        ldx_bytes rest = *text;
        if (take_start(wanted, &rest)) {
            *text = rest;
            return true;
        }
    }
    const uint8_t *found = memmem(text->data, text->size, wanted->bytes, wanted->size);
    if (found)
        skip(text, (size_t)(found - text->data) + wanted->size);
    return found != NULL;
}

static bool ends_with(ldx_bytes text, const piece *wanted) {
    for (size_t at = wanted->size, end = text.size; at-- > 0;) {
        if (end-- == 0 || (!wanted->is_wild[at] && wanted->bytes[at] != text.data[end]))
            return false;
        while (wanted->is_wild[at] && end > 0 && ldx_continues_character(text.data[end]))
            end--;
    }
    return true;
}

bool ldx_like_matches(const ldx_like *like, ldx_bytes text) {
    const piece *last = like->pieces + like->count - 1;
    if (!take_start(like->pieces, &text))
        return false;
    for (const piece *each = like->pieces + 1; each < last; each++)
        if (!take_anywhere(each, &text))
            return false;
    return like->count == 1 ? text.size == 0 : ends_with(text, last);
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
