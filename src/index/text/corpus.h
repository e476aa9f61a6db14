/* Some text columns of one version of a table, as BM25 sees them: the live rows' number and mean
 * length, and each pattern's list of rows. Nothing in it tells how the rows divide among segments.
 *
 * The table's positions are cut into spans, and a search holds the lists of one span at a time. A
 * list is cached for the segments that it came from, so it serves each version that has those.
 * Safe for many threads. */
#ifndef LDX_INDEX_TEXT_CORPUS_H
#define LDX_INDEX_TEXT_CORPUS_H

#include "index/kind.h"
#include "index/text/list.h"
#include "index/text/query.h"

typedef struct ldx_span_lengths {
    ldx_cached cached;
    uint32_t *of_rows;
    uint64_t rows, terms; /* with deleted rows, and without those that have no term */
} ldx_span_lengths;

typedef struct ldx_corpus_column {
    /* Disjoint, and together they have every live row. Those that change most often are last. */
    const ldx_mapped_index *segments;
    size_t segment_count;
    uint64_t cut; /* a position that is to start a span, as that of the rows that came last */

    uint64_t rows; /* live, and with a term */
    double mean_length;
    double bounding_length; /* the mean that its lists' impacts are for */
    struct ldx_column_span *spans;
} ldx_corpus_column;

/* Starts zeroed but for the inputs, which it borrows. It must not move. */
typedef struct ldx_corpus {
    const ldx_rowset *live;
    size_t column_count;
    ldx_corpus_column columns[LDX_MOST_TEXT_COLUMNS];
    bool is_remote;

    ldx_buffer spans;   /* of ldx_range */
    uint64_t span_rows; /* at most */
    uint64_t live_count;
    ldx_cache_owner cache;
    atomic_size_t failed_column; /* the last whose segments could not be read */
} ldx_corpus;

/* Release it also after a failure. */
LDX_MUST_USE ldx_status ldx_corpus_init(ldx_context *ctx, ldx_corpus *corpus);
void ldx_corpus_release(ldx_corpus *corpus);

static inline size_t ldx_corpus_span_count(const ldx_corpus *corpus) {
    return LDX_BUFFER_COUNT(&corpus->spans, ldx_range);
}

static inline ldx_range ldx_corpus_span(const ldx_corpus *corpus, size_t span) {
    return LDX_BUFFER_ITEMS(&corpus->spans, ldx_range)[span];
}

/* How many threads the memory budget allows to make its lists at once. */
size_t ldx_corpus_workers(const ldx_context *ctx, const ldx_corpus *corpus);

/* The caller drops what these two give, also after a failure. `key` is scratch space. */
LDX_MUST_USE ldx_status ldx_corpus_lengths(ldx_context *ctx, ldx_corpus *corpus, size_t column,
                                           size_t span, ldx_span_lengths **lengths);
LDX_MUST_USE ldx_status ldx_corpus_list(ldx_context *ctx, ldx_corpus *corpus, size_t column,
                                        size_t span, ldx_bytes pattern, ldx_buffer *key,
                                        ldx_text_list **list);

/* For each of the query's terms, the number of live rows that have it. */
LDX_MUST_USE ldx_status ldx_corpus_count_rows(ldx_context *ctx, ldx_corpus *corpus,
                                              const ldx_text_query *query, ldx_buffer *key,
                                              uint64_t *rows);

#endif
