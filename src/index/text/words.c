/* Plain ASCII words are taken 16 bytes at a time. All else goes through utf8proc, one character and
 * its marks at a time, so text of any length needs no memory. */
#include "index/text/words.h"

#include <utf8proc.h>

enum { END = -1, SEPARATOR = ' ', MOST_EXPANSION = 18, PIECE = 16 };

typedef struct code_range {
    int32_t first, last;
} code_range;

static bool is_among(int32_t code, const code_range *ascending, size_t count) {
    for (size_t at = 0; at < count && code >= ascending[at].first; at++)
        if (code <= ascending[at].last)
            return true;
    return false;
}

/* Thai, Lao, Myanmar, Khmer, Hangul, kana, Bopomofo and Han. */
static bool makes_bigrams(int32_t code) {
    static const code_range scripts[] = {{0xE00, 0xEFF},     {0x1000, 0x109F},  {0x1100, 0x11FF},
                                         {0x1780, 0x17FF},   {0x3005, 0x3007},  {0x3041, 0x31FF},
                                         {0x3400, 0x9FFF},   {0xAC00, 0xD7FF},  {0xF900, 0xFAFF},
                                         {0x1B000, 0x1B16F}, {0x20000, 0x3FFFF}};
    return is_among(code, scripts, LDX_COUNT_OF(scripts));
}

/* Not the marks that are vowels, as in the scripts of India. */
static bool is_accent(int32_t code) {
    static const code_range accents[] = {
        {0x300, 0x36F}, {0x591, 0x5C7},   {0x610, 0x61A},   {0x640, 0x640},   {0x64B, 0x65F},
        {0x670, 0x670}, {0x1AB0, 0x1AFF}, {0x1DC0, 0x1DFF}, {0x20D0, 0x20FF}, {0xFE20, 0xFE2F}};
    return is_among(code, accents, LDX_COUNT_OF(accents));
}

static bool is_mark(const utf8proc_property_t *of) {
    return of->category >= UTF8PROC_CATEGORY_MN && of->category <= UTF8PROC_CATEGORY_ME;
}

/* A letter, a mark or a number. */
static bool is_in_words(const utf8proc_property_t *of) {
    return of->category >= UTF8PROC_CATEGORY_LU && of->category <= UTF8PROC_CATEGORY_NO;
}

/* Such as a soft hyphen. A space of no width is still a space. */
static bool is_invisible(int32_t code, const utf8proc_property_t *of) {
    return of->ignorable && code != 0x200B;
}

static bool is_ascii_letter_or_digit(uint8_t byte) {
    return (uint8_t)((byte | 0x20) - 'a') < 26 || (uint8_t)(byte - '0') < 10;
}

/* ---- Normalised characters ---- */

/* Its size in bytes. */
static size_t read_code(const ldx_words *self, int32_t *code) {
    utf8proc_ssize_t size = utf8proc_iterate(self->at, LDX_MIN(self->end - self->at, 4), code);
    if (size > 0)
        return (size_t)size;
    *code = SEPARATOR;
    return 1;
}

static bool joins_the_one_before(int32_t code) {
    static const code_range letters[] = {{0x1160, 0x11FF}, {0xFF9E, 0xFF9F}};
    const utf8proc_property_t *of = utf8proc_get_property(code);
    return is_mark(of) || is_invisible(code, of) || is_among(code, letters, LDX_COUNT_OF(letters));
}

static void append_decomposed(ldx_words *self, int32_t code) {
    utf8proc_ssize_t count = utf8proc_decompose_char(
        code, self->codes + self->count, MOST_EXPANSION,
        UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE, NULL);
    self->count += count > 0 && count <= MOST_EXPANSION ? (size_t)count : 0;
}

static int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

/* Gives the new count. */
static size_t compose(int32_t *codes, size_t count) {
    if (count < 2)
        return count;
    for (size_t next = 1, at; next < count; next++) {
        int32_t code = codes[next];
        int class = combining_class(code);
        for (at = next; class > 0 && at > 0 && combining_class(codes[at - 1]) > class; at--)
            codes[at] = codes[at - 1];
        codes[at] = code;
    }
    return (size_t)utf8proc_normalize_utf32(codes, (utf8proc_ssize_t)count,
                                            UTF8PROC_COMPOSE | UTF8PROC_STABLE);
}

static void read_cluster(ldx_words *self) {
    /* Text from PDF files often has these in place of the Han characters that they look like. */
    static const code_range radicals = {0x2F00, 0x2FD5};
    int32_t code;
    self->at += read_code(self, &code);
    self->next = self->count = 0;
    const utf8proc_property_t *of = utf8proc_get_property(code);
    if (is_invisible(code, of))
        return;
    /* Symbols are not decomposed, or a trade mark sign would become part of the name. */
    if (!is_in_words(of) && !is_among(code, &radicals, 1)) {
        self->codes[self->count++] = code == '_' || code == 0xFF3F ? '_' : SEPARATOR;
        return;
    }
    append_decomposed(self, code);
    while (self->at < self->end && *self->at >= 0x80 &&
           self->count + MOST_EXPANSION <= LDX_MOST_CLUSTER_CODES) {
        size_t size = read_code(self, &code);
        if (!joins_the_one_before(code))
            break;
        self->at += size;
        append_decomposed(self, code);
    }
    self->count = compose(self->codes, self->count);
}

/* `self->next++` takes it. */
static int32_t peek(ldx_words *self) {
    while (self->next == self->count) {
        if (self->at == self->end)
            return END;
        read_cluster(self);
    }
    return self->codes[self->next];
}

/* ---- Words ---- */

static void finish(ldx_word *word, size_t size, ldx_word_form form) {
    word->size = size;
    word->form = form;
    memset(word->text + size, 0, PIECE);
}

static size_t encode(int32_t code, uint8_t *to) { return (size_t)utf8proc_encode_char(code, to); }

static bool continues_run(int32_t code) {
    return makes_bigrams(code) && is_in_words(utf8proc_get_property(code));
}

static void take_bigram(ldx_words *self, int32_t first, ldx_word *word) {
    size_t size = encode(first, word->text);
    self->next++;
    int32_t second = peek(self);
    bool was_in_run = self->is_in_run;
    self->is_in_run = continues_run(second);
    if (self->is_in_run)
        finish(word, size + encode(second, word->text + size), LDX_WORD_BIGRAM);
    else
        finish(word, size, was_in_run ? LDX_WORD_RUN_END : LDX_WORD_LONE);
}

static void take_word(ldx_words *self, ldx_word *word) {
    size_t size = 0;
    bool is_full = false;
    for (int32_t code; (code = peek(self)) != END; self->next++) {
        if (code != '_' && (!is_in_words(utf8proc_get_property(code)) || makes_bigrams(code)))
            break;
        size_t added = encode(code, word->text + size);
        is_full |= size + added > LDX_MOST_WORD_BYTES;
        size += is_full ? 0 : added;
    }
    while (word->text[size - 1] == '_')
        size--;
    uint8_t bits = 0;
    for (size_t at = 0; at < size; at++)
        bits |= word->text[at];
    finish(word, size, bits < 0x80 ? LDX_WORD_ASCII : LDX_WORD_UNICODE);
}

static __attribute__((noinline)) bool next_of_any_script(ldx_words *self, ldx_word *word) {
    for (int32_t code; (code = peek(self)) != END; self->next++) {
        const utf8proc_property_t *of = utf8proc_get_property(code);
        if (continues_run(code))
            take_bigram(self, code, word);
        else if (is_in_words(of) && !is_mark(of))
            take_word(self, word);
        else
            continue;
        /* The next word may be plain ASCII again. */
        self->next += self->next < self->count && self->codes[self->next] == SEPARATOR;
        return true;
    }
    return false;
}

typedef uint8_t piece __attribute__((vector_size(PIECE)));

/* Copies 16 bytes in lower case. Gives how many of the first are ASCII and belong to a word. */
static inline size_t take_piece(const uint8_t *from, uint8_t *to) {
    piece bytes;
    memcpy(&bytes, from, PIECE);
    piece letters = (piece)((piece)((bytes | 0x20) - 'a') < 26);
    piece others = ~(letters | (piece)((piece)(bytes - '0') < 10) | (piece)(bytes == '_'));
    bytes |= letters & 0x20;
    uint64_t halves[2];
    memcpy(halves, &others, PIECE);
    size_t low = halves[0] ? (size_t)__builtin_ctzll(halves[0]) / 8 : 8;
    size_t high = halves[1] ? (size_t)__builtin_ctzll(halves[1]) / 8 : 8;
    size_t count = low + (low == 8 ? high : 0);
    const piece places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    bytes &= (piece)(places < (uint8_t)count);
    memcpy(to, &bytes, PIECE);
    return count;
}

bool ldx_words_next(ldx_words *words, ldx_word *word) {
    if (words->next < words->count)
        return next_of_any_script(words, word);
    const uint8_t *at = words->at, *end = words->end;
    while (at < end && *at < 0x80 && !is_ascii_letter_or_digit(*at))
        at++;
    words->at = at;
    if (at == end)
        return false;
    size_t size = 0, left = (size_t)(end - at);
    for (size_t taken = PIECE; taken == PIECE && size + PIECE <= LDX_MOST_WORD_BYTES;
         size += taken) {
        if (left - size >= PIECE) {
            taken = take_piece(at + size, word->text + size);
        } else {
            uint8_t last[PIECE] = {0};
            taken = take_piece(memcpy(last, at + size, left - size), word->text + size);
        }
    }
    if (size + PIECE > LDX_MOST_WORD_BYTES || (size < left && at[size] >= 0x80))
        return next_of_any_script(words, word);
    words->at = at + size;
    while (at[size - 1] == '_')
        word->text[--size] = 0;
    word->size = size;
    word->form = LDX_WORD_ASCII;
    return true;
}

void ldx_word_set(ldx_word *word, const uint8_t *text, size_t size) {
    if (size > LDX_MOST_WORD_BYTES)
        for (size = LDX_MOST_WORD_BYTES; (text[size] & 0xC0) == 0x80;)
            size--;
    memmove(word->text, text, size);
    finish(word, size, word->form);
}

/* Letters whose accent is part of their shape, and ligatures. */
static const char *plain_spelling(int32_t code) {
    static const struct {
        int32_t code;
        const char *plain;
    } letters[] = {{0xE6, "ae"}, {0xF0, "d"},  {0xF8, "o"},  {0xFE, "th"}, {0x111, "d"},
                   {0x127, "h"}, {0x131, "i"}, {0x142, "l"}, {0x153, "oe"}};
    for (size_t at = 0; at < LDX_COUNT_OF(letters) && code >= letters[at].code; at++)
        if (code == letters[at].code)
            return letters[at].plain;
    return NULL;
}

void ldx_word_fold_accents(ldx_word *word) {
    enum { MOST_PARTS = 4 };
    uint8_t folded[LDX_MOST_WORD_BYTES + 4 * MOST_PARTS + 1];
    size_t size = 0;
    ldx_words reader;
    ldx_words_init(&reader, ldx_word_bytes(word));
    while (reader.at < reader.end && size <= LDX_MOST_WORD_BYTES) {
        int32_t code, parts[MOST_PARTS];
        reader.at += read_code(&reader, &code);
        utf8proc_ssize_t count =
            utf8proc_decompose_char(code, parts, MOST_PARTS, UTF8PROC_DECOMPOSE, NULL);
        for (utf8proc_ssize_t at = 0; at < LDX_MIN(count, MOST_PARTS); at++) {
            const char *plain = plain_spelling(parts[at]);
            if (!plain && !is_accent(parts[at]))
                size += encode(parts[at], folded + size);
            while (plain && *plain)
                folded[size++] = (uint8_t)*plain++;
        }
    }
    ldx_word_set(word, folded, size);
}
