/* `_row_id` in a filter. No file holds it: the snapshot's map of ids answers for it. */
#ifndef LDX_ENGINE_READ_ROW_ID_COLUMN_H
#define LDX_ENGINE_READ_ROW_ID_COLUMN_H

#include "expr/expr.h"
#include "table/snapshot.h"

static inline bool ldx_tests_row_id(const ldx_expr *test) {
    return test->kind == LDX_EXPR_LEAF && test->predicate.column == LDX_ROW_ID_COLUMN;
}

/* Of one of a test's columns, which may be LDX_ROW_ID_COLUMN. */
const ldx_type *ldx_test_column_type(const ldx_snapshot *snapshot, size_t column);

/* Adds to `rows` the positions of the rows whose ids the predicate accepts. */
LDX_MUST_USE ldx_status ldx_row_ids_mark(ldx_context *ctx, const ldx_snapshot *snapshot,
                                         const ldx_predicate *predicate, ldx_rowset *rows);
/* These append the ids of rows. */
LDX_MUST_USE ldx_status ldx_row_ids_read(ldx_context *ctx, const ldx_snapshot *snapshot,
                                         ldx_range rows, ldx_array *into);
LDX_MUST_USE ldx_status ldx_row_ids_fetch(ldx_context *ctx, const ldx_snapshot *snapshot,
                                          const uint64_t *positions, size_t count, ldx_array *into);

#endif
