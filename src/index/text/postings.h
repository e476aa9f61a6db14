/* Reads the rows that have a term, a page at a time, and the term's places in each. */
#ifndef LDX_INDEX_TEXT_POSTINGS_H
#define LDX_INDEX_TEXT_POSTINGS_H

#include "index/text/dictionary.h"

typedef struct ldx_postings {
    size_t count; /* rows in the page; 0 after the last page */
    uint32_t ids[LDX_TEXT_PAGE_ROWS];
    uint32_t counts[LDX_TEXT_PAGE_ROWS]; /* how often each row has the term */

    ldx_term_entry entry;
    ldx_text_window pages, places, directory;
    uint64_t next_page, page_offset, next_id;
    uint64_t places_offset, places_to_skip; /* before those of the row `placed` */
    size_t placed;
} ldx_postings;

/* For terms that lie within `within`, one after another. */
void ldx_postings_init(ldx_postings *postings, ldx_text_segment *segment,
                       const ldx_term_entry *within, bool is_cached);
/* It is then before the term's first page. */
void ldx_postings_start(ldx_postings *postings, const ldx_term_entry *entry);
LDX_MUST_USE ldx_status ldx_postings_next_page(ldx_context *ctx, ldx_postings *postings);
/* Goes on to the next page that may have `id` or a higher one. */
LDX_MUST_USE ldx_status ldx_postings_skip_to(ldx_context *ctx, ldx_postings *postings, uint64_t id);
/* Checks the page's entry in the directory, once all the page's places have been read. */
LDX_MUST_USE ldx_status ldx_postings_check_page(ldx_context *ctx, ldx_postings *postings);
void ldx_postings_release(ldx_postings *postings);

/* One row's places that are still to be read. */
typedef struct ldx_places {
    uint32_t left;
    uint32_t last;
} ldx_places;

/* For rows of the page in ascending order. */
LDX_MUST_USE ldx_status ldx_postings_open_places(ldx_context *ctx, ldx_postings *postings,
                                                 size_t row, ldx_places *places);
/* Replaces `places->last` by the next, of which there is one. */
LDX_MUST_USE ldx_status ldx_postings_next_place(ldx_context *ctx, ldx_postings *postings,
                                                ldx_places *places);

#endif
