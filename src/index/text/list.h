/* The rows of one span of the table that have a pattern, arranged in memory for ranking.
 *
 * BM25 gives a row the pattern's weight times count / (count + norm), where the norm grows with the
 * row's length. A list has that share rounded up to a 255th, as the row's impact. It is worked out
 * for a mean length a little above the true one, so it stays a bound while the table changes. */
#ifndef LDX_INDEX_TEXT_LIST_H
#define LDX_INDEX_TEXT_LIST_H

#include "base/cache.h"

#define LDX_BM25_K1 1.2
#define LDX_BM25_B 0.75

enum {
    LDX_MOST_SPAN_ROWS = 1 << 20,
    LDX_LIST_BLOCK_ROWS = 64,
    LDX_MOST_IMPACT = 255,
    LDX_LARGE_COUNT = 15,
};

/* From the highest bits: 20 for the row, 8 for its impact, and 4 for its count or LDX_LARGE_COUNT.
 */
typedef uint32_t ldx_posting;
enum { LDX_POSTING_ROW_SHIFT = 12 };

static inline uint32_t ldx_posting_row(ldx_posting of) { return of >> LDX_POSTING_ROW_SHIFT; }
static inline uint32_t ldx_posting_impact(ldx_posting of) { return of >> 4 & 0xFF; }

/* A row in the high half, and in the low one how often it has the pattern. */
typedef uint64_t ldx_row_count;

typedef struct ldx_text_list {
    ldx_cached cached;
    uint32_t count, large_count;
    uint8_t top; /* the highest impact */
    uint8_t bound_shift, start_shift;
    ldx_row_count *large; /* the counts that a posting has no room for; it starts the one block */
    ldx_posting *postings;
    uint32_t *starts;    /* by row >> start_shift: its first posting, and after the last, `count` */
    uint8_t *block_tops; /* the highest impact of each LDX_LIST_BLOCK_ROWS postings */
    /* A long list has each row's impact, or 0. Any other has an entry for each row >> bound_shift,
     * as ldx_row_bounds takes it: those rows' highest impact, and a bit for each eighth of them. */
    uint8_t *impacts;
    uint16_t *bounds;
} ldx_text_list;

typedef struct ldx_list_input {
    const ldx_row_count *rows; /* ascending */
    size_t count;
    const uint32_t *lengths; /* of every row of the span */
    size_t span_rows;
    double mean_length;
} ldx_list_input;

/* It is pinned, and in no cache. NULL when out of memory. */
ldx_text_list *ldx_text_list_new(ldx_context *ctx, ldx_bytes key, const ldx_list_input *input);

/* Of a list that is not empty: at least the row's impact, and mostly 0 if it lacks the row. */
static inline uint32_t ldx_text_list_bound(const ldx_text_list *list, uint32_t row) {
    if (list->impacts)
        return list->impacts[row];
    uint32_t entry = list->bounds[row >> list->bound_shift];
    return (entry & 0xFF) * (entry >> (8 + (row >> (list->bound_shift - 3)) % 8) & 1);
}

/* 0 if the list, which is not empty, lacks the row. */
static inline ldx_posting ldx_text_list_find(const ldx_text_list *list, uint32_t row) {
    const uint32_t *start = list->starts + (row >> list->start_shift);
    const ldx_posting *at = list->postings + start[0];
    size_t count = start[1] - start[0];
    if (count == 0)
        return 0;
    for (size_t half; (half = count / 2) > 0; count -= half)
        at += ldx_posting_row(at[half]) <= row ? half : 0;
    return ldx_posting_row(*at) == row ? *at : 0;
}

uint32_t ldx_text_list_count_of(const ldx_text_list *list, ldx_posting posting);

#endif
