/* One leaf of a filter, and the ways of learning which rows pass it, from the cheapest. */
#ifndef LDX_ENGINE_READ_CONDITION_H
#define LDX_ENGINE_READ_CONDITION_H

#include "engine/view.h"
#include "expr/answer.h"
#include "expr/expr.h"

/* Starts zeroed but for `view` and `leaf`. */
typedef struct ldx_condition {
    ldx_view *view;
    const ldx_expr *leaf;
    ldx_answer answer; /* what is known so far; the two sets are disjoint */

    size_t segments_used;
    uint64_t rows_skipped; /* decided by statistics */
    uint64_t rows_read;
} ldx_condition;

/* Starts the answer. Adds the name of each index that helped to `used`, unless it is there. */
LDX_MUST_USE ldx_status ldx_condition_ask_indexes(ldx_context *ctx, ldx_condition *test,
                                                  ldx_buffer *used);
/* Decides as many of the `open` rows as statistics can. */
LDX_MUST_USE ldx_status ldx_condition_judge_zones(ldx_context *ctx, ldx_condition *test,
                                                  const ldx_rowset *open);
/* Decides all of the `open` rows. */
LDX_MUST_USE ldx_status ldx_condition_read_values(ldx_context *ctx, ldx_condition *test,
                                                  const ldx_rowset *open);

#endif
