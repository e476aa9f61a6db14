/* The indexes of a column: the recorded definitions, matched with the segments that exist. Segments
 * that no definition names, such as a stock builder's, stand for their own. */
#ifndef LDX_ENGINE_INDEXES_H
#define LDX_ENGINE_INDEXES_H

#include "engine/membership.h"

/* Borrows from its view. At least one of `largest` and `definition` is set. */
typedef struct ldx_table_index {
    size_t column;           /* LDX_NO_COLUMN if that is gone */
    const char *column_name; /* today's, else the last that is known */
    ldx_index_key key;
    ldx_placed_segment *largest; /* where the two disagree, it is right */
    const ldx_definition *definition;
    bool has_rows; /* some segment has a live row */
    /* Its segments have left the table's manifest, and the version that would tell why is gone. */
    bool may_be_dropped;
} ldx_table_index;

/* The index that a segment stands for, committed or not. */
static inline ldx_table_index ldx_table_index_of(ldx_placed_segment *segment) {
    return (ldx_table_index){.column = segment->column,
                             .column_name = segment->record->column_name,
                             .key = ldx_index_key_of(segment),
                             .largest = segment};
}

/* Appends to `indexes` (of ldx_table_index). A definition is left out if another index has taken
 * its place, or if a stock tool has dropped its index. */
LDX_MUST_USE ldx_status ldx_view_indexes(ldx_context *ctx, ldx_view *view, size_t column,
                                         ldx_buffer *indexes);
/* The same for the column that is gone and was called `name`. */
LDX_MUST_USE ldx_status ldx_view_former_indexes(ldx_context *ctx, ldx_view *view, const char *name,
                                                ldx_buffer *indexes);
/* The first in a list of them that matches, or NULL. */
const ldx_table_index *ldx_table_indexes_find(const ldx_buffer *indexes, const ldx_index_key *key);
/* For one of the segments on its column. */
bool ldx_table_index_has(const ldx_view *view, const ldx_table_index *index,
                         const ldx_placed_segment *segment);
/* NULL for a scalar index, or if nothing tells. */
LDX_MUST_USE ldx_status ldx_table_index_metric(ldx_context *ctx, ldx_view *view,
                                               const ldx_table_index *index, const char **metric);
/* Sets them in `options`. */
LDX_MUST_USE ldx_status ldx_table_index_options(ldx_context *ctx, ldx_view *view,
                                                const ldx_table_index *index, ldx_options *options);
/* Opens the newest version, and finds the column there: LDX_NO_COLUMN if it is gone. */
LDX_MUST_USE ldx_status ldx_view_open_today(ldx_context *ctx, ldx_view *view, size_t column,
                                            ldx_view **latest, size_t *today);
/* The metric of the column's vector index, or NULL. A version from before the index was built has
 * the metric of today's. */
LDX_MUST_USE ldx_status ldx_view_metric(ldx_context *ctx, ldx_view *view, size_t column,
                                        const char **metric);

#endif
