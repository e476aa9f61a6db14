/* What a row's text is searched for: one term, or several at given distances, of which the last may
 * be only the start of a term. Scores count each pattern as one term.
 *
 * Its bytes, which also serve as a key of the cache: 1 if it ends in a prefix, else 0; then for
 * each term its distance from the first in 4 bytes, its size in one, and its text. */
#ifndef LDX_INDEX_TEXT_PATTERN_H
#define LDX_INDEX_TEXT_PATTERN_H

#include "base/cursor.h"

typedef struct ldx_pattern_term {
    ldx_bytes text;
    uint32_t offset;
    bool is_prefix;
} ldx_pattern_term;

/* `terms` starts as ldx_pattern_terms gives it. False after the last. */
static inline bool ldx_pattern_next(ldx_bytes pattern, ldx_cursor *terms, ldx_pattern_term *term) {
    if (terms->left == 0)
        return false;
    term->offset = (uint32_t)ldx_cursor_le(terms, sizeof(uint32_t));
    term->text.size = ldx_cursor_le(terms, 1);
    term->text.data = ldx_cursor_take(terms, term->text.size);
    term->is_prefix = terms->left == 0 && pattern.data[0];
    return true;
}

static inline ldx_cursor ldx_pattern_terms(ldx_bytes pattern) {
    return ldx_cursor_over(pattern.data + 1, pattern.size - 1);
}

#endif
