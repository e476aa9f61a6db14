/* Stems are Snowball's, from libstemmer. */
#include "index/text/analyser.h"

#include "base/random.h"
#include "base/text.h"
#include "index/text/stop_words.h"

#include <libstemmer.h>
#include <stdio.h>
#include <strings.h>

const char *const ldx_analysis_options[] = {"language", "stem", "stop_words", "fold_accents", NULL};

static ldx_status read_language(ldx_context *ctx, const char *name, ldx_analysis *analysis) {
    if (!name || strcasecmp(name, "none") == 0)
        return LDX_OK;
    for (const char **known = sb_stemmer_list(); *known; known++)
        if (strcasecmp(name, *known) == 0) {
            snprintf(analysis->language, sizeof analysis->language, "%s", *known);
            return LDX_OK;
        }
    ldx_suggestion suggestion = {.wanted = name};
    ldx_buffer names = {0};
    for (const char **known = sb_stemmer_list(); *known; known++) {
        ldx_suggestion_offer(&suggestion, *known);
        ldx_buffer_put_text(ctx, &names, "%s, ", *known);
    }
    ldx_fail(ctx, LDX_INVALID,
             "unknown language '%s' (there are %sand none, which suits Chinese, Japanese, Korean "
             "and all others)%s",
             name, names.failed ? "" : (const char *)names.data, suggestion.hint);
    ldx_buffer_release(&names);
    return LDX_INVALID;
}

ldx_status ldx_analysis_read(ldx_context *ctx, const ldx_options *options, ldx_analysis *analysis) {
    *analysis = (ldx_analysis){0};
    LDX_TRY(read_language(ctx, ldx_options_get(options, "language"), analysis));
    bool has_list = ldx_stop_words_of(analysis->language) != NULL, folds = true;
    analysis->stems = analysis->language[0] != '\0';
    analysis->drops_stop_words = has_list;
    LDX_TRY(ldx_options_flag(ctx, options, "stem", &analysis->stems));
    LDX_TRY(ldx_options_flag(ctx, options, "stop_words", &analysis->drops_stop_words));
    LDX_TRY(ldx_options_flag(ctx, options, "fold_accents", &folds));
    analysis->keeps_accents = !folds;
    if (!analysis->language[0] && (analysis->stems || analysis->drops_stop_words))
        return ldx_fail(ctx, LDX_INVALID,
                        "stems and stop words need a language, such as -o language=english");
    if (analysis->drops_stop_words && !has_list)
        return ldx_fail(ctx, LDX_INVALID,
                        "there is no list of stop words for %s; leave out -o stop_words=true",
                        analysis->language);
    return LDX_OK;
}

static ldx_status write_flag(ldx_context *ctx, ldx_options *options, const char *key, bool value) {
    return ldx_options_set(ctx, options, key, "%s", value ? "true" : "false");
}

ldx_status ldx_analysis_write(ldx_context *ctx, const ldx_analysis *analysis,
                              ldx_options *options) {
    LDX_TRY(ldx_options_set(ctx, options, "language", "%s",
                            analysis->language[0] ? analysis->language : "none"));
    LDX_TRY(write_flag(ctx, options, "stem", analysis->stems));
    LDX_TRY(write_flag(ctx, options, "stop_words", analysis->drops_stop_words));
    return write_flag(ctx, options, "fold_accents", !analysis->keeps_accents);
}

ldx_status ldx_analysis_fingerprint(ldx_context *ctx, const ldx_analysis *analysis,
                                    uint64_t *fingerprint) {
    /* Many are words whose stems Snowball has changed from one release to another. */
    static const char trial[] =
        "added evening pasted university emergency organic lateral biologist running "
        "Lehrerinnen Häuser haeuser Systems lichamelijke opgegeven l'amour jaloux mauvais "
        "acusacion divano bilens friheten menneskers ştiinţele ёлки красивыми talossa kitaplarım";
    ldx_analyser analyser;
    ldx_words words;
    ldx_word word;
    *fingerprint = LDX_ANALYSER_VERSION;
    ldx_words_init(&words, ldx_bytes_of(trial));
    ldx_status status = ldx_analyser_init(ctx, &analyser, analysis);
    while (status == LDX_OK && ldx_words_next(&words, &word)) {
        status = ldx_analyser_apply(ctx, &analyser, &word);
        *fingerprint = ldx_hash(word.text, word.size, *fingerprint);
    }
    ldx_analyser_release(&analyser);
    return status;
}

ldx_status ldx_analyser_init(ldx_context *ctx, ldx_analyser *analyser,
                             const ldx_analysis *analysis) {
    /* Stemmers need the accents of their own language. In English, those of loan words only hide
     * their endings. */
    bool is_english =
        strcmp(analysis->language, "english") == 0 || strcmp(analysis->language, "porter") == 0;
    *analyser = (ldx_analyser){
        .stop_words = analysis->drops_stop_words ? ldx_stop_words_of(analysis->language) : NULL,
        .folds_before_stem = !analysis->keeps_accents && is_english,
        .folds_after_stem = !analysis->keeps_accents && !is_english};
    if (analysis->stems && !(analyser->stemmer = sb_stemmer_new(analysis->language, NULL)))
        return ldx_fail_no_memory(ctx);
    return LDX_OK;
}

void ldx_analyser_release(ldx_analyser *analyser) {
    if (analyser->stemmer)
        sb_stemmer_delete(analyser->stemmer);
    analyser->stemmer = NULL;
}

static bool is_stop_word(const char *list, const ldx_word *word) {
    char spaced[LDX_MOST_WORD_BYTES + 3];
    spaced[0] = ' ';
    memcpy(spaced + 1, word->text, word->size);
    memcpy(spaced + 1 + word->size, " ", 2);
    return strstr(list, spaced) != NULL;
}

ldx_status ldx_analyser_apply(ldx_context *ctx, ldx_analyser *analyser, ldx_word *word) {
    if (!ldx_analyser_may_change(analyser, word))
        return LDX_OK;
    if (analyser->folds_before_stem && word->form == LDX_WORD_UNICODE)
        ldx_word_fold_accents(word);
    if (analyser->stop_words && is_stop_word(analyser->stop_words, word))
        ldx_word_set(word, word->text, 0);
    if (analyser->stemmer && word->size > 0) {
        const sb_symbol *stem = sb_stemmer_stem(analyser->stemmer, word->text, (int)word->size);
        if (!stem)
            return ldx_fail_no_memory(ctx);
        if (sb_stemmer_length(analyser->stemmer) > 0)
            ldx_word_set(word, stem, (size_t)sb_stemmer_length(analyser->stemmer));
    }
    /* A stem may have an accent that its word lacks. */
    if (analyser->folds_after_stem)
        ldx_word_fold_accents(word);
    return LDX_OK;
}

void ldx_analyser_apply_to_prefix(const ldx_analyser *analyser, ldx_word *word) {
    if (word->form == LDX_WORD_UNICODE &&
        (analyser->folds_before_stem || analyser->folds_after_stem))
        ldx_word_fold_accents(word);
}
