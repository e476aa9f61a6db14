/* Turns words into the terms that are indexed and searched: stop words, stems and accents. */
#ifndef LDX_INDEX_TEXT_ANALYSER_H
#define LDX_INDEX_TEXT_ANALYSER_H

#include "base/options.h"
#include "index/text/words.h"

/* Rises with any change to the terms that some text gives. */
enum { LDX_ANALYSER_VERSION = 1 };

/* Plain bytes, equal for equal settings. Zeroed, they are those of no options. */
typedef struct ldx_analysis {
    char language[29]; /* empty for none */
    bool stems, drops_stop_words, keeps_accents;
} ldx_analysis;

/* The names of its options, ending in NULL. */
extern const char *const ldx_analysis_options[];

/* Ignores other keys. */
LDX_MUST_USE ldx_status ldx_analysis_read(ldx_context *ctx, const ldx_options *options,
                                          ldx_analysis *analysis);
/* Sets every one of its options. */
LDX_MUST_USE ldx_status ldx_analysis_write(ldx_context *ctx, const ldx_analysis *analysis,
                                           ldx_options *options);
/* A hash of the terms of some trial words. Releases of the stemming library differ in it. */
LDX_MUST_USE ldx_status ldx_analysis_fingerprint(ldx_context *ctx, const ldx_analysis *analysis,
                                                 uint64_t *fingerprint);

static inline bool ldx_analysis_equal(const ldx_analysis *a, const ldx_analysis *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

/* It belongs to one thread at a time. */
typedef struct ldx_analyser {
    struct sb_stemmer *stemmer; /* NULL for none */
    const char *stop_words;     /* NULL for none */
    bool folds_before_stem, folds_after_stem;
} ldx_analyser;

LDX_MUST_USE ldx_status ldx_analyser_init(ldx_context *ctx, ldx_analyser *analyser,
                                          const ldx_analysis *analysis);
void ldx_analyser_release(ldx_analyser *analyser);

/* False if the word is sure to be its own term. */
static inline bool ldx_analyser_may_change(const ldx_analyser *analyser, const ldx_word *word) {
    return word->form == LDX_WORD_UNICODE ||
           (word->form == LDX_WORD_ASCII && (analyser->stemmer || analyser->stop_words));
}

/* Replaces the word by its term, which is empty if the word is left out. */
LDX_MUST_USE ldx_status ldx_analyser_apply(ldx_context *ctx, ldx_analyser *analyser,
                                           ldx_word *word);
/* The same for the start of a word, which has no stem and is no stop word. */
void ldx_analyser_apply_to_prefix(const ldx_analyser *analyser, ldx_word *word);

#endif
