/* Which rows of a data file pass a test of one column, deleted ones included, kept in the cache. So
 * a filter that is repeated after a refresh reads only the files that are new. */
#ifndef LDX_ENGINE_READ_PART_ANSWERS_H
#define LDX_ENGINE_READ_PART_ANSWERS_H

#include "engine/view.h"
#include "expr/expr.h"

/* Starts zeroed but for `view` and `test`. */
typedef struct ldx_part_answers {
    ldx_view *view;
    const ldx_expr *test;
    ldx_buffer key;
    ldx_buffer missing; /* of size_t: the parts whose answers are to be kept */
} ldx_part_answers;

/* Moves from `unread` to `passed` the parts whose answers are cached. Adds to `unread` the rest of
 * each part that it nearly fills, so that its answer will be whole. */
LDX_MUST_USE ldx_status ldx_part_answers_recall(ldx_context *ctx, ldx_part_answers *answers,
                                                ldx_rowset *unread, ldx_rowset *passed);
/* Once all of `unread` has been tested. */
LDX_MUST_USE ldx_status ldx_part_answers_keep(ldx_context *ctx, const ldx_part_answers *answers,
                                              const ldx_rowset *passed);
void ldx_part_answers_release(ldx_part_answers *answers);

#endif
