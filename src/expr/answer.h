/* What is known of a filter's rows before their values are read. Rows in `sure` pass; other rows in
 * `possible` must be looked at; no other row passes.
 *
 * For one predicate, each segment adds its own rows: an exact answer to `sure`; "at most" to
 * `possible`; "at least" to `sure`, with all the rows that it covers to `possible`. The caller adds
 * the rows that no segment answered for to `possible`. */
#ifndef LDX_EXPR_ANSWER_H
#define LDX_EXPR_ANSWER_H

#include "base/rowset.h"

typedef struct ldx_answer {
    ldx_rowset sure;
    ldx_rowset possible;
    /* Where the predicate is NULL. Only a negation needs these, so a segment may leave them out
     * unless `wants_nulls`. */
    ldx_rowset nulls;
    bool wants_nulls;
} ldx_answer;

/* No row passes. */
LDX_MUST_USE ldx_status ldx_answer_init(ldx_context *ctx, ldx_answer *answer, uint64_t rows,
                                        bool wants_nulls);
/* Safe on a zeroed answer. */
void ldx_answer_release(ldx_answer *answer);

/* Turns the answer for a predicate, made with `wants_nulls`, into that for its negation. Indexes
 * know nothing of deleted rows, so the result may include them. It leaves `possible` without the
 * rows of `sure`. */
LDX_MUST_USE ldx_status ldx_answer_negate(ldx_context *ctx, ldx_answer *answer);

#endif
