/* Operators only divide the text and mark its pieces. No text is a syntax error. */
#include "index/text/query.h"

#include "base/call.h"

typedef struct parser {
    const ldx_query_syntax *syntax;
    ldx_text_query *query;
    uint32_t clauses;
    size_t words;   /* in the clauses so far */
    size_t visited; /* words that have been read */
} parser;

/* Some of the text, and what its operators say of it. */
typedef struct piece {
    ldx_bytes text;
    ldx_role role;
    bool is_phrase, ends_in_prefix;
} piece;

/* A piece's words, with a view of the one to come. */
typedef struct piece_words {
    ldx_words words;
    ldx_word word, next;
    bool has_next, is_prefix;
} piece_words;

static void read_ahead(piece_words *self) {
    self->has_next = ldx_words_next(&self->words, &self->next);
}

static void begin_words(piece_words *self, ldx_bytes text) {
    ldx_words_init(&self->words, text);
    read_ahead(self);
}

/* Where a run of bigrams ends in the query, it may go on in a row. So its last character is not
 * looked for, and a lone one is a prefix; unless a phrase has another word after it. */
static bool next_word(piece_words *self, const piece *of) {
    if (!self->has_next)
        return false;
    self->word = self->next;
    read_ahead(self);
    bool is_open = !of->is_phrase || !self->has_next;
    if (is_open && self->word.form == LDX_WORD_RUN_END)
        ldx_word_set(&self->word, self->word.text, 0);
    self->is_prefix =
        (is_open && self->word.form == LDX_WORD_LONE) || (of->ends_in_prefix && !self->has_next);
    return true;
}

static ldx_status check_size(ldx_context *ctx, parser *self, size_t more_words) {
    enum { POLL_WORDS = 1 << 12 };
    if (self->words + more_words > LDX_MOST_QUERY_TERMS)
        return ldx_fail(ctx, LDX_INVALID,
                        "the text has more than %d different words, or as many in phrases; search "
                        "for fewer",
                        LDX_MOST_QUERY_TERMS);
    return ++self->visited % POLL_WORDS == 0 ? ldx_poll(ctx) : LDX_OK;
}

/* Adds the word to the pattern that starts at `start`, unless the analyser leaves it out. */
static ldx_status put_word(ldx_context *ctx, parser *self, size_t column, const piece_words *from,
                           size_t start, uint32_t offset) {
    ldx_analyser *analyser = &self->syntax->analysers[column];
    ldx_buffer *patterns = &self->query->patterns;
    ldx_word term = from->word;
    if (from->is_prefix)
        ldx_analyser_apply_to_prefix(analyser, &term);
    else
        LDX_TRY(ldx_analyser_apply(ctx, analyser, &term));
    if (term.size == 0)
        return LDX_OK;
    if (patterns->size == start)
        ldx_buffer_put_zeros(ctx, patterns, 1);
    ldx_buffer_put_le(ctx, patterns, offset, sizeof offset);
    ldx_buffer_put_le(ctx, patterns, term.size, 1);
    ldx_buffer_put(ctx, patterns, term.text, term.size);
    LDX_TRY(ldx_buffer_status(ctx, patterns));
    patterns->data[start] = from->is_prefix;
    return LDX_OK;
}

static ldx_status end_term(ldx_context *ctx, parser *self, size_t column, size_t start) {
    ldx_query_term term = {.start = start,
                           .size = self->query->patterns.size - start,
                           .column = (uint32_t)column,
                           .clause = self->clauses,
                           .repeats = 1};
    return term.size > 0 ? ldx_buffer_append(ctx, &self->query->terms, &term, sizeof term) : LDX_OK;
}

static bool are_same_terms(const ldx_text_query *query, const ldx_query_term *earlier,
                           const ldx_query_term *later, size_t count) {
    for (size_t at = 0; at < count; at++)
        if (earlier[at].clause != earlier->clause || earlier[at].role != later[at].role ||
            earlier[at].column != later[at].column ||
            !ldx_bytes_equal(ldx_query_pattern(query, earlier + at),
                             ldx_query_pattern(query, later + at)))
            return false;
    return earlier[count].clause != earlier->clause;
}

/* The clause has the terms from `first` on. */
static ldx_status end_clause(ldx_context *ctx, parser *self, size_t first, ldx_role role,
                             size_t words) {
    ldx_text_query *query = self->query;
    ldx_query_term *terms = LDX_BUFFER_ITEMS(&query->terms, ldx_query_term);
    size_t count = LDX_BUFFER_COUNT(&query->terms, ldx_query_term) - first;
    if (count == 0)
        return check_size(ctx, self, 0);
    /* A row may have it in the column that leaves it out as a stop word. */
    if (role == LDX_REQUIRED && count < self->syntax->column_count)
        role = LDX_OPTIONAL;
    for (size_t at = 0; at < count; at++)
        terms[first + at].role = role;
    for (size_t same = 0; same + count <= first; same++) {
        if ((same > 0 && terms[same - 1].clause == terms[same].clause) ||
            !are_same_terms(query, terms + same, terms + first, count))
            continue;
        for (size_t at = 0; at < count; at++)
            terms[same + at].repeats++;
        query->patterns.size = terms[first].start;
        query->terms.size = first * sizeof *terms;
        return check_size(ctx, self, 0);
    }
    self->clauses++;
    self->words += words;
    return check_size(ctx, self, 0);
}

static ldx_status add_words(ldx_context *ctx, parser *self, const piece *of) {
    piece_words words;
    for (begin_words(&words, of->text); next_word(&words, of);) {
        size_t first = LDX_BUFFER_COUNT(&self->query->terms, ldx_query_term);
        for (size_t column = 0; column < self->syntax->column_count; column++) {
            size_t start = self->query->patterns.size;
            LDX_TRY(put_word(ctx, self, column, &words, start, 0));
            LDX_TRY(end_term(ctx, self, column, start));
        }
        LDX_TRY(end_clause(ctx, self, first, of->role, 1));
    }
    return LDX_OK;
}

static ldx_status add_phrase(ldx_context *ctx, parser *self, const piece *of) {
    size_t first = LDX_BUFFER_COUNT(&self->query->terms, ldx_query_term), count = 0;
    for (size_t column = 0; column < self->syntax->column_count; column++) {
        size_t start = self->query->patterns.size;
        uint32_t offset = 0;
        piece_words words;
        count = 0;
        for (begin_words(&words, of->text); next_word(&words, of);) {
            LDX_TRY(check_size(ctx, self, ++count));
            LDX_TRY(put_word(ctx, self, column, &words, start, offset));
            offset += self->query->patterns.size > start;
        }
        LDX_TRY(end_term(ctx, self, column, start));
    }
    return end_clause(ctx, self, first, of->role, count);
}

static ldx_status add_piece(ldx_context *ctx, parser *self, const piece *of) {
    return of->is_phrase ? add_phrase(ctx, self, of) : add_words(ctx, self, of);
}

/* ---- Operators ---- */

/* The size of the one of `signs` that the text starts with, or 0. */
static size_t sign_at(const ldx_cursor *text, const char *const *signs) {
    for (; *signs; signs++)
        if (text->left >= strlen(*signs) && memcmp(text->at, *signs, strlen(*signs)) == 0)
            return strlen(*signs);
    return 0;
}

static bool take_sign(ldx_cursor *text, const char *const *signs) {
    size_t size = sign_at(text, signs);
    ldx_cursor_take(text, size);
    return size > 0;
}

/* Keyboards and word processors make the typographic ones unasked. */
static const char *const SPACES[] = {" ", "\t", "\n", "\r", "\u00A0", "\u3000", NULL};
static const char *const QUOTES[] = {"\"", "\u201C", "\u201D", "\u201E", NULL};
static const char *const PLUS[] = {"+", NULL}, *const MINUS[] = {"-", NULL};
static const char *const STAR[] = {"*", NULL};

static piece take_piece(ldx_cursor *text, ldx_role plain) {
    piece taken = {.role = plain};
    if (take_sign(text, PLUS))
        taken = (piece){.role = LDX_REQUIRED, .is_phrase = true};
    else if (take_sign(text, MINUS))
        taken = (piece){.role = LDX_EXCLUDED, .is_phrase = true};
    bool is_quoted = take_sign(text, QUOTES);
    taken.is_phrase |= is_quoted;
    taken.text.data = text->at;
    while (text->left > 0 && !sign_at(text, QUOTES) && (is_quoted || !sign_at(text, SPACES)))
        ldx_cursor_take(text, 1);
    taken.text.size = (size_t)(text->at - taken.text.data);
    taken.ends_in_prefix = taken.text.size > 0 && text->at[-1] == '*';
    if (is_quoted && take_sign(text, QUOTES))
        taken.ends_in_prefix |= take_sign(text, STAR);
    return taken;
}

ldx_status ldx_text_query_parse(ldx_context *ctx, const ldx_query_syntax *syntax, ldx_bytes text,
                                ldx_text_query *query) {
    parser self = {.syntax = syntax, .query = query};
    ldx_role plain = syntax->match == LDX_MATCH_ALL ? LDX_REQUIRED : LDX_OPTIONAL;
    if (!syntax->has_operators)
        return add_piece(
            ctx, &self,
            &(piece){.text = text, .role = plain, .is_phrase = syntax->match == LDX_MATCH_PHRASE});
    for (ldx_cursor rest = ldx_cursor_over(text.data, text.size); rest.left > 0;) {
        if (take_sign(&rest, SPACES))
            continue;
        piece taken = take_piece(&rest, plain);
        LDX_TRY(add_piece(ctx, &self, &taken));
    }
    return LDX_OK;
}

void ldx_text_query_release(ldx_text_query *query) {
    ldx_buffer_release(&query->terms);
    ldx_buffer_release(&query->patterns);
}

void ldx_query_term_print(ldx_context *ctx, const ldx_text_query *query, const ldx_query_term *term,
                          ldx_buffer *text) {
    static const char *const signs[] = {
        [LDX_OPTIONAL] = "", [LDX_REQUIRED] = "+", [LDX_EXCLUDED] = "-"};
    ldx_bytes pattern = ldx_query_pattern(query, term);
    ldx_cursor terms = ldx_pattern_terms(pattern);
    ldx_pattern_term part;
    bool is_phrase = false;
    for (uint32_t next = 0; ldx_pattern_next(pattern, &terms, &part); next++) {
        is_phrase |= terms.left > 0;
        if (next == 0)
            ldx_buffer_put_text(ctx, text, "%s%s", signs[term->role], is_phrase ? "\"" : "");
        for (; next < part.offset; next++)
            ldx_buffer_put_text(ctx, text, "? ");
        ldx_buffer_put(ctx, text, part.text.data, part.text.size);
        ldx_buffer_put_text(ctx, text, "%s%s", part.is_prefix ? "*" : "",
                            terms.left > 0 ? " "
                            : is_phrase    ? "\""
                                           : "");
    }
}
