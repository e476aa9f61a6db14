/* Cuts text into words, in Unicode's compatibility form (NFKC) and without case.
 *
 * A word is a run of letters, digits and marks, with any underscores between them. Scripts that are
 * written without spaces give one word for each character: the character with the next, or alone at
 * the end of its run. Bytes that are not UTF-8 separate words. */
#ifndef LDX_INDEX_TEXT_WORDS_H
#define LDX_INDEX_TEXT_WORDS_H

#include "base/buffer.h"

/* A longer word is cut short. */
enum { LDX_MOST_WORD_BYTES = 255 };

typedef enum ldx_word_form {
    LDX_WORD_ASCII,
    LDX_WORD_UNICODE,
    LDX_WORD_BIGRAM,
    LDX_WORD_RUN_END, /* the second character of the bigram before it */
    LDX_WORD_LONE     /* a run of one character */
} ldx_word_form;

/* Zeros follow the text up to a multiple of 16 bytes. */
typedef struct ldx_word {
    size_t size;
    ldx_word_form form;
    uint8_t text[LDX_MOST_WORD_BYTES + 17];
} ldx_word;

enum { LDX_MOST_CLUSTER_CODES = 64 };

typedef struct ldx_words {
    const uint8_t *at, *end;
    bool is_in_run; /* the last word was a bigram */
    /* What is left of one character and its marks, normalised. */
    size_t next, count;
    int32_t codes[LDX_MOST_CLUSTER_CODES];
} ldx_words;

static inline void ldx_words_init(ldx_words *words, ldx_bytes text) {
    words->at = text.data;
    words->end = text.size > 0 ? text.data + text.size : text.data;
    words->is_in_run = false;
    words->next = words->count = 0;
}

/* False after the last. */
bool ldx_words_next(ldx_words *words, ldx_word *word);

/* Replaces the text, which may be the word's own, and cuts it between characters. */
void ldx_word_set(ldx_word *word, const uint8_t *text, size_t size);
/* Takes off accents, and the vowel points of Hebrew and Arabic. The word may end up empty. */
void ldx_word_fold_accents(ldx_word *word);

static inline ldx_bytes ldx_word_bytes(const ldx_word *word) {
    return (ldx_bytes){word->text, word->size};
}

#endif
