/* A phrase is led by its rarest term. A prefix is each of its terms in turn. */
#include "index/text/find.h"

#include "base/call.h"
#include "base/memory.h"
#include "index/text/pattern.h"
#include "index/text/postings.h"

#include <stdlib.h>

typedef struct finder {
    ldx_text_segment *segment;
    ldx_range ids;
    ldx_found_fn visit;
    void *payload;
} finder;

typedef struct phrase_term {
    ldx_postings postings;
    ldx_term_entry entry;
    uint32_t offset;
    size_t row; /* in its page */
    ldx_places places;
} phrase_term;

/* All that the wanted terms take of the file; no rows if there is none. */
static ldx_status measure_terms(ldx_context *ctx, ldx_text_segment *segment,
                                const ldx_pattern_term *wanted, ldx_term_entry *all) {
    ldx_dictionary_reader terms;
    ldx_dictionary_reader_init(&terms, segment, wanted->text, wanted->is_prefix);
    *all = (ldx_term_entry){0};
    ldx_status status;
    for (bool found; (status = ldx_dictionary_next(ctx, &terms, &found)) == LDX_OK && found;) {
        const ldx_term_entry *own = &terms.entry;
        if (all->rows == 0)
            *all = (ldx_term_entry){.postings = own->postings, .places = own->places};
        if (own->postings.first < all->postings.first || own->places.first < all->places.first) {
            status = ldx_text_fail_damaged(ctx, segment, "terms that are out of order");
            break;
        }
        all->rows += own->rows;
        all->postings.count = ldx_range_end(own->postings) - all->postings.first;
        all->places.count = ldx_range_end(own->places) - all->places.first;
        if (!wanted->is_prefix)
            break;
    }
    ldx_dictionary_reader_release(&terms);
    return status;
}

static ldx_status visit_term(ldx_context *ctx, const finder *self, phrase_term *term) {
    ldx_postings *postings = &term->postings;
    ldx_postings_start(postings, &term->entry);
    LDX_TRY(ldx_postings_skip_to(ctx, postings, self->ids.first));
    while (postings->count > 0 && postings->ids[0] < ldx_range_end(self->ids)) {
        LDX_TRY(self->visit(ctx, self->payload, postings->ids, postings->counts, postings->count));
        LDX_TRY(ldx_postings_next_page(ctx, postings));
    }
    return LDX_OK;
}

/* ---- Phrases ---- */

/* Moves to the first row at or after `*id`, and sets that; to UINT64_MAX if there is none. */
static ldx_status seek_row(ldx_context *ctx, phrase_term *term, uint64_t *id) {
    ldx_postings *postings = &term->postings;
    while (postings->count == 0 || postings->ids[postings->count - 1] < *id) {
        term->row = 0;
        LDX_TRY(ldx_postings_skip_to(ctx, postings, *id));
        if (postings->count == 0) {
            *id = UINT64_MAX;
            return LDX_OK;
        }
    }
    while (postings->ids[term->row] < *id)
        term->row++;
    *id = postings->ids[term->row];
    return LDX_OK;
}

static int64_t phrase_start(const phrase_term *term) {
    return (int64_t)term->places.last - term->offset;
}

/* In the row that all the terms are at. */
static ldx_status count_phrases(ldx_context *ctx, phrase_term **terms, size_t count,
                                uint32_t *found) {
    *found = 0;
    int64_t start = 0;
    for (size_t at = 0, opened = 0, agreeing = 0;; at = at + 1 < count ? at + 1 : 0) {
        phrase_term *term = terms[at];
        if (at == opened) {
            opened++;
            LDX_TRY(ldx_postings_open_places(ctx, &term->postings, term->row, &term->places));
            LDX_TRY(ldx_postings_next_place(ctx, &term->postings, &term->places));
        }
        while (phrase_start(term) < start) {
            if (term->places.left == 0)
                return LDX_OK;
            LDX_TRY(ldx_postings_next_place(ctx, &term->postings, &term->places));
        }
        agreeing = phrase_start(term) == start ? agreeing + 1 : 1;
        start = phrase_start(term);
        if (agreeing == count) {
            ++*found;
            start++;
            agreeing = 0;
        }
    }
}

static int compare_rarity(const void *left, const void *right) {
    uint64_t a = (*(phrase_term *const *)left)->entry.rows;
    uint64_t b = (*(phrase_term *const *)right)->entry.rows;
    return (a > b) - (a < b);
}

static ldx_status visit_phrase(ldx_context *ctx, const finder *self, phrase_term **terms,
                               size_t count) {
    enum { POLL_ROWS = 1 << 12 };
    uint32_t ids[LDX_TEXT_PAGE_ROWS], counts[LDX_TEXT_PAGE_ROWS];
    size_t filled = 0, tested = 0;
    qsort(terms, count, sizeof(phrase_term *), compare_rarity);
    for (size_t at = 0; at < count; at++)
        ldx_postings_start(&terms[at]->postings, &terms[at]->entry);
    uint64_t id = self->ids.first;
    for (size_t at = 0; id < ldx_range_end(self->ids);) {
        uint64_t sought = id;
        LDX_TRY(seek_row(ctx, terms[at], &id));
        at = id == sought || at == 0 ? at + 1 : 0;
        if (at < count)
            continue;
        LDX_TRY(count_phrases(ctx, terms, count, &counts[filled]));
        ids[filled] = (uint32_t)id++;
        filled += counts[filled] > 0;
        if (filled == LDX_TEXT_PAGE_ROWS) {
            LDX_TRY(self->visit(ctx, self->payload, ids, counts, filled));
            filled = 0;
        }
        if (++tested % POLL_ROWS == 0)
            LDX_TRY(ldx_poll(ctx));
        at = 0;
    }
    return filled > 0 ? self->visit(ctx, self->payload, ids, counts, filled) : LDX_OK;
}

/* ---- Patterns ---- */

static ldx_status visit_terms(ldx_context *ctx, const finder *self, phrase_term **terms,
                              size_t count) {
    LDX_TRY(ldx_poll(ctx));
    return count == 1 ? visit_term(ctx, self, *terms) : visit_phrase(ctx, self, terms, count);
}

static ldx_status visit_with_each_ending(ldx_context *ctx, const finder *self, phrase_term **terms,
                                         size_t count, ldx_bytes prefix) {
    phrase_term *last = terms[count - 1];
    ldx_dictionary_reader endings;
    ldx_dictionary_reader_init(&endings, self->segment, prefix, true);
    ldx_status status = LDX_OK;
    for (bool found; status == LDX_OK &&
                     (status = ldx_dictionary_next(ctx, &endings, &found)) == LDX_OK && found;) {
        last->entry = endings.entry;
        status = visit_terms(ctx, self, terms, count);
    }
    ldx_dictionary_reader_release(&endings);
    return status;
}

static ldx_status visit_pattern(ldx_context *ctx, const finder *self, ldx_bytes pattern,
                                phrase_term *all, size_t count) {
    phrase_term **terms = (phrase_term **)(all + count);
    ldx_cursor cursor = ldx_pattern_terms(pattern);
    ldx_pattern_term wanted = {0};
    for (size_t at = 0; ldx_pattern_next(pattern, &cursor, &wanted); at++) {
        phrase_term *term = terms[at] = &all[at];
        LDX_TRY(measure_terms(ctx, self->segment, &wanted, &term->entry));
        if (term->entry.rows == 0)
            return LDX_OK;
        term->offset = wanted.offset;
        /* The rows of one term are cached by the caller, but its bytes serve many phrases. */
        ldx_postings_init(&term->postings, self->segment, &term->entry, count > 1);
    }
    return wanted.is_prefix ? visit_with_each_ending(ctx, self, terms, count, wanted.text)
                            : visit_terms(ctx, self, terms, count);
}

ldx_status ldx_text_find(ldx_context *ctx, ldx_index *index, ldx_bytes pattern, ldx_range ids,
                         ldx_found_fn visit, void *payload) {
    finder self = {
        .segment = (ldx_text_segment *)index, .ids = ids, .visit = visit, .payload = payload};
    size_t count = 0;
    ldx_pattern_term term;
    for (ldx_cursor cursor = ldx_pattern_terms(pattern); ldx_pattern_next(pattern, &cursor, &term);)
        count++;
    phrase_term *all = ldx_alloc_zeroed(ctx, count, sizeof(phrase_term) + sizeof(phrase_term *));
    if (!all)
        return LDX_NO_MEMORY;
    ldx_status status = visit_pattern(ctx, &self, pattern, all, count);
    for (size_t at = 0; at < count; at++)
        ldx_postings_release(&all[at].postings);
    ldx_free(all);
    return status;
}
