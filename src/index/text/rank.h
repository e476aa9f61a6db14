/* The best rows of a corpus for a query, by BM25. The answer is exact. */
#ifndef LDX_INDEX_TEXT_RANK_H
#define LDX_INDEX_TEXT_RANK_H

#include "index/text/corpus.h"

typedef struct ldx_text_request {
    const ldx_text_query *query;
    const double *weights;  /* for each column; above 0 */
    const ldx_rowset *rows; /* live ones, that may be returned */
    uint64_t row_count;     /* of those */
} ldx_text_request;

/* What a ranking did. It is added to. */
typedef struct ldx_text_report {
    uint64_t blocks, blocks_read; /* of its terms' lists */
    uint64_t rows_scored;
} ldx_text_report;

/* Offers rows to `best` with their scores negated. `term_rows`, unless NULL, gets the number of
 * live rows that have each of the query's terms. */
LDX_MUST_USE ldx_status ldx_text_rank(ldx_context *ctx, ldx_corpus *corpus,
                                      const ldx_text_request *request, ldx_top_k *best,
                                      ldx_text_report *report, uint64_t *term_rows);

#endif
