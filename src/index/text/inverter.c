/* A hash table leads from a word to its term's entry, so each distinct word is analysed once a run.
 * A term's occurrences are encoded as they come, in a chain of slices that grow in size. */
#include "index/text/inverter.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/random.h"

#include <stdlib.h>

enum {
    FIRST_SLOTS = 1 << 10,
    FIRST_SLICE = 24,
    LARGEST_SLICE = 2048,
    MOST_SPOOLED = 4 << 20,
    MOST_MEMORY = 1 << 30,
    /* That one word can add to the pool: two entries and a slice. */
    WORD_ROOM = 4096,
    WORDS_AT_ONCE = 16,
    POLL_WORDS = 1 << 18,
    LEFT_OUT = 0, /* in place of an entry's offset */
};

/* Its text follows, padded with zeros to a multiple of 8 bytes, and then a term's first slice. */
typedef struct entry {
    ldx_occurrence last;
    uint32_t tail, end; /* of the last slice: where its free bytes start and end */
    uint32_t slice;     /* a term's last one; for a word, its term's entry or LEFT_OUT */
    uint8_t size;
    bool is_word; /* it only leads to a term */
    bool descends;
    uint8_t unused;
} entry;

/* Its bytes follow. */
typedef struct slice {
    uint32_t next, used; /* set once it is full */
} slice;

typedef struct sort_key {
    uint64_t start; /* the first bytes, the first highest */
    const entry *entry;
} sort_key;

static inline entry *entry_at(const ldx_inverter *self, uint32_t offset) {
    return (entry *)(void *)(self->pool.data + offset);
}

static inline slice *slice_at(const ldx_inverter *self, uint32_t offset) {
    return (slice *)(void *)(self->pool.data + offset);
}

static ldx_bytes text_of(const entry *of) {
    return (ldx_bytes){(const uint8_t *)(of + 1), of->size};
}

static inline uint64_t load_eight(const uint8_t *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* ---- Runs ---- */

static int compare_keys(const void *left, const void *right) {
    const sort_key *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return ldx_compare_terms(text_of(a->entry), text_of(b->entry));
}

static ldx_status write_term(ldx_context *ctx, ldx_inverter *self, const entry *term,
                             ldx_buffer *unsorted) {
    ldx_run_writer writer = ldx_run_writer_of(&self->spool);
    LDX_TRY(writer.sink.begin(ctx, &writer.sink, text_of(term)));
    uint32_t offset =
        (uint32_t)(text_of(term).data + ldx_round_up(term->size, 8) - self->pool.data);
    unsorted->size = 0;
    for (bool is_last = false; !is_last;) {
        const slice *own = slice_at(self, offset);
        is_last = offset == term->slice;
        size_t used = is_last ? term->tail - offset - sizeof *own : own->used;
        LDX_TRY(term->descends ? ldx_buffer_append(ctx, unsorted, own + 1, used)
                               : ldx_spool_append(ctx, &self->spool, own + 1, used));
        offset = own->next;
    }
    if (term->descends) {
        LDX_TRY(ldx_buffer_append(ctx, unsorted, "", 1));
        LDX_TRY(ldx_sort_occurrences(ctx, ldx_buffer_bytes(unsorted), &writer.sink));
    }
    return writer.sink.end(ctx, &writer.sink);
}

static ldx_status write_run(ldx_context *ctx, ldx_inverter *self) {
    sort_key *keys = ldx_alloc(ctx, self->entry_count, sizeof *keys);
    if (!keys)
        return LDX_NO_MEMORY;
    size_t count = 0;
    for (size_t at = 0; at < self->slot_count; at++) {
        const entry *own = self->slots[at] ? entry_at(self, (uint32_t)self->slots[at]) : NULL;
        if (own && !own->is_word && own->last != LDX_BEFORE_OCCURRENCES)
            keys[count++] = (sort_key){__builtin_bswap64(load_eight(text_of(own).data)), own};
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    ldx_text_run run = {.spool = &self->spool, .bytes.first = ldx_spool_size(&self->spool)};
    ldx_buffer unsorted = {0};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < count; at++)
        status = write_term(ctx, self, keys[at].entry, &unsorted);
    ldx_buffer_release(&unsorted);
    ldx_free(keys);
    LDX_TRY(status);
    memset(self->slots, 0, self->slot_count * sizeof *self->slots);
    self->entry_count = self->descents = 0;
    self->pool.size = sizeof(entry);
    run.bytes.count = ldx_spool_size(&self->spool) - run.bytes.first;
    return count > 0 ? ldx_buffer_append(ctx, &self->runs, &run, sizeof run) : LDX_OK;
}

/* ---- Room ---- */

static ldx_status double_slots(ldx_context *ctx, ldx_inverter *self) {
    size_t count = 2 * self->slot_count;
    uint64_t *slots = ldx_alloc_zeroed(ctx, count, sizeof *slots);
    if (!slots)
        return LDX_NO_MEMORY;
    for (const uint64_t *old = self->slots; old < self->slots + self->slot_count; old++) {
        size_t at = *old >> 32;
        while (*old && slots[at & (count - 1)])
            at++;
        slots[at & (count - 1)] |= *old;
    }
    ldx_free(self->slots);
    self->slots = slots;
    self->slot_count = count;
    return LDX_OK;
}

/* The pool has half of the memory. A quarter is for the slots and for sorting their entries, and a
 * quarter for sorting occurrences. */
static __attribute__((noinline)) ldx_status make_room(ldx_context *ctx, ldx_inverter *self) {
    ldx_buffer *pool = &self->pool;
    bool needs_slots = 2 * (self->entry_count + 2) > self->slot_count;
    bool needs_pool = pool->size + WORD_ROOM > pool->capacity;
    size_t slot_bytes = sizeof *self->slots + sizeof(sort_key);
    if ((needs_slots && 2 * self->slot_count * slot_bytes > self->memory / 4) ||
        (needs_pool && pool->capacity == self->memory / 2) ||
        self->descents > self->memory / 8 / LDX_BYTES_A_DESCENT)
        return write_run(ctx, self);
    if (needs_pool) {
        size_t capacity = LDX_MIN(2 * pool->capacity, self->memory / 2);
        uint8_t *data = ldx_realloc(ctx, pool->data, capacity, 1);
        if (!data)
            return LDX_NO_MEMORY;
        *pool = (ldx_buffer){.data = data, .size = pool->size, .capacity = capacity};
    }
    return needs_slots ? double_slots(ctx, self) : LDX_OK;
}

static inline bool has_room(const ldx_inverter *self) {
    return self->pool.size + WORD_ROOM <= self->pool.capacity &&
           2 * (self->entry_count + 2) <= self->slot_count &&
           self->descents <= self->memory / 8 / LDX_BYTES_A_DESCENT;
}

/* ---- Entries ---- */

static inline uint32_t hash_of(const ldx_word *word, bool is_word) {
    uint64_t hash = is_word;
    for (size_t at = 0; at < word->size; at += 8) {
        hash = (hash ^ load_eight(word->text + at)) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 32;
    }
    return (uint32_t)(hash * 0xBF58476D1CE4E5B9u >> 32);
}

/* The entry's slot, or the empty one that it would take. */
static inline uint64_t *find_slot(const ldx_inverter *self, const ldx_word *word, bool is_word,
                                  uint32_t hash) {
    for (size_t at = hash;; at++) {
        uint64_t *slot = &self->slots[at & (self->slot_count - 1)];
        if (*slot == 0)
            return slot;
        const entry *own = entry_at(self, (uint32_t)*slot);
        if (*slot >> 32 != hash || own->size != word->size || own->is_word != is_word)
            continue;
        uint64_t difference = 0;
        for (size_t byte = 0; byte < word->size; byte += 8)
            difference |= load_eight(text_of(own).data + byte) ^ load_eight(word->text + byte);
        if (difference == 0)
            return slot;
    }
}

static void open_slice(ldx_inverter *self, entry *term, size_t size) {
    term->slice = (uint32_t)self->pool.size;
    term->tail = term->slice + (uint32_t)sizeof(slice);
    term->end = term->slice + (uint32_t)size;
    slice_at(self, term->slice)->next = 0;
    self->pool.size += size;
}

static uint32_t add_entry(ldx_inverter *self, const ldx_word *word, bool is_word, uint32_t hash,
                          uint64_t *slot) {
    uint32_t offset = (uint32_t)self->pool.size;
    entry *added = entry_at(self, offset);
    *added =
        (entry){.last = LDX_BEFORE_OCCURRENCES, .size = (uint8_t)word->size, .is_word = is_word};
    memcpy(added + 1, word->text, ldx_round_up(word->size, 8));
    self->pool.size += sizeof *added + ldx_round_up(word->size, 8);
    if (!is_word)
        open_slice(self, added, FIRST_SLICE);
    *slot = (uint64_t)hash << 32 | offset;
    self->entry_count++;
    return offset;
}

static inline uint32_t find_term(ldx_inverter *self, const ldx_word *term, uint32_t hash) {
    uint64_t *slot = find_slot(self, term, false, hash);
    return *slot ? (uint32_t)*slot : add_entry(self, term, false, hash, slot);
}

static ldx_status find_term_of_word(ldx_context *ctx, ldx_inverter *self, ldx_word *word,
                                    uint32_t hash, uint32_t *term) {
    uint64_t *slot = find_slot(self, word, true, hash);
    if (*slot == 0) {
        entry *added = entry_at(self, add_entry(self, word, true, hash, slot));
        LDX_TRY(ldx_analyser_apply(ctx, &self->analyser, word));
        added->slice = word->size > 0 ? find_term(self, word, hash_of(word, false)) : LEFT_OUT;
    }
    *term = entry_at(self, (uint32_t)*slot)->slice;
    return LDX_OK;
}

static inline void add_occurrence(ldx_inverter *self, entry *term, ldx_occurrence next) {
    if (term->end - term->tail < LDX_MOST_OCCURRENCE_BYTES) {
        *slice_at(self, term->slice) =
            (slice){.next = (uint32_t)self->pool.size,
                    .used = term->tail - term->slice - (uint32_t)sizeof(slice)};
        open_slice(self, term, LDX_MIN(2 * (term->end - term->slice), LARGEST_SLICE));
    }
    if (__builtin_expect(next + 1 < term->last + 1, 0)) {
        term->descends = true;
        self->descents++;
    }
    uint8_t *bytes = self->pool.data;
    term->tail = (uint32_t)(ldx_write_occurrence(bytes + term->tail, term->last, next) - bytes);
    term->last = next;
}

/* ---- Adding ---- */

ldx_status ldx_inverter_init(ldx_context *ctx, ldx_inverter *inverter, const ldx_analysis *analysis,
                             size_t memory) {
    memory = LDX_MIN(LDX_MAX(memory, LDX_INVERTER_LEAST_MEMORY), MOST_MEMORY);
    inverter->spool.most_kept = LDX_MIN(memory / 8, MOST_SPOOLED);
    inverter->memory = memory - inverter->spool.most_kept;
    inverter->slot_count = FIRST_SLOTS;
    inverter->slots = ldx_alloc_zeroed(ctx, FIRST_SLOTS, sizeof *inverter->slots);
    /* No entry is at offset 0. */
    inverter->pool = (ldx_buffer){.data = ldx_alloc(ctx, 4, WORD_ROOM),
                                  .size = sizeof(entry),
                                  .capacity = 4 * (size_t)WORD_ROOM};
    if (!inverter->slots || !inverter->pool.data)
        return LDX_NO_MEMORY;
    return ldx_analyser_init(ctx, &inverter->analyser, analysis);
}

/* Most words miss the processor's cache, at their slot and again at their entry. So both are asked
 * for as a few words are read, before any is added. */
static size_t read_words(const ldx_inverter *self, ldx_words *reader, ldx_word *words,
                         uint32_t *hashes) {
    size_t count = 0, mask = self->slot_count - 1;
    for (; count < WORDS_AT_ONCE && ldx_words_next(reader, &words[count]); count++) {
        hashes[count] =
            hash_of(&words[count], ldx_analyser_may_change(&self->analyser, &words[count]));
        __builtin_prefetch(&self->slots[hashes[count] & mask]);
    }
    for (size_t at = 0; at < count; at++) {
        const entry *likely = entry_at(self, (uint32_t)self->slots[hashes[at] & mask]);
        __builtin_prefetch(likely);
        __builtin_prefetch(likely + 1);
    }
    return count;
}

ldx_status ldx_inverter_add_text(ldx_context *ctx, ldx_inverter *inverter, uint32_t id,
                                 ldx_bytes text, uint32_t *length) {
    ldx_words reader;
    ldx_word words[WORDS_AT_ONCE];
    uint32_t hashes[WORDS_AT_ONCE], place = 0, terms = 0;
    ldx_words_init(&reader, text);
    for (size_t count = WORDS_AT_ONCE; count == WORDS_AT_ONCE;) {
        count = read_words(inverter, &reader, words, hashes);
        if (place + count > INT32_MAX)
            return ldx_fail(ctx, LDX_BAD_DATA, "a value has more than %d words", INT32_MAX);
        if (place > 0 && place % POLL_WORDS == 0)
            LDX_TRY(ldx_poll(ctx));
        for (size_t at = 0; at < count; at++, place++) {
            if (!has_room(inverter))
                LDX_TRY(make_room(ctx, inverter));
            uint32_t term;
            if (ldx_analyser_may_change(&inverter->analyser, &words[at]))
                LDX_TRY(find_term_of_word(ctx, inverter, &words[at], hashes[at], &term));
            else
                term = find_term(inverter, &words[at], hashes[at]);
            if (term == LEFT_OUT)
                continue;
            add_occurrence(inverter, entry_at(inverter, term), ldx_occurrence_of(id, place));
            terms++;
        }
    }
    *length = terms;
    return LDX_OK;
}

ldx_status ldx_inverter_add_occurrences(ldx_context *ctx, ldx_inverter *inverter,
                                        const ldx_word *term, const ldx_occurrence *occurrences,
                                        size_t count) {
    uint32_t offset = LEFT_OUT;
    for (size_t at = 0; at < count; at++) {
        if (!has_room(inverter)) {
            LDX_TRY(make_room(ctx, inverter));
            offset = LEFT_OUT;
        }
        if (offset == LEFT_OUT)
            offset = find_term(inverter, term, hash_of(term, false));
        add_occurrence(inverter, entry_at(inverter, offset), occurrences[at]);
    }
    return LDX_OK;
}

static void release_entries(ldx_inverter *self) {
    ldx_analyser_release(&self->analyser);
    ldx_buffer_release(&self->pool);
    ldx_free(self->slots);
    self->slots = NULL;
}

ldx_status ldx_inverter_finish(ldx_context *ctx, ldx_inverter *inverter) {
    LDX_TRY(write_run(ctx, inverter));
    release_entries(inverter);
    return LDX_OK;
}

void ldx_inverter_release(ldx_inverter *inverter) {
    release_entries(inverter);
    ldx_spool_release(&inverter->spool);
    ldx_buffer_release(&inverter->runs);
}
