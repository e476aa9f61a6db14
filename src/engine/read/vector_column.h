/* A vector column's usable segments, worked out once for a view and kept in the cache. */
#ifndef LDX_ENGINE_READ_VECTOR_COLUMN_H
#define LDX_ENGINE_READ_VECTOR_COLUMN_H

#include "engine/read/vectors.h"
#include "engine/segments.h"

/* The first word of each key under a view's cache owner. */
enum { LDX_VECTOR_COLUMN_KEY, LDX_SCOPE_KEY, LDX_TEXT_SCOPE_KEY, LDX_FILTER_ROWS_KEY };

typedef struct ldx_column_segment {
    ldx_placed_segment *placed;
    ldx_mapped_index mapped;
} ldx_column_segment;

typedef struct ldx_vector_column {
    ldx_cached cached;
    size_t column;
    size_t dimension; /* 0 if it has no vector */
    ldx_metric metric;
    bool ids_ascend;           /* rows by position are also by row id */
    ldx_buffer segments;       /* of ldx_column_segment: open, disjoint, and of this metric */
    ldx_options table_options; /* what the table says of the first segment's type */
    ldx_rowset uncovered;      /* the live rows in none of them */
    uint64_t uncovered_count;
    ldx_buffer warnings;
} ldx_vector_column;

/* For an exact search it has no segments. The caller drops `*column`, also after a failure. */
LDX_MUST_USE ldx_status ldx_vector_column_get(ldx_context *ctx, ldx_view *view, size_t number,
                                              bool is_exact, ldx_vector_column **column);
/* One that is in no cache, for the caller to add segments to, and to drop also after a failure. */
LDX_MUST_USE ldx_status ldx_vector_column_copy(ldx_context *ctx, const ldx_vector_column *column,
                                               ldx_vector_column **copy);

/* The segment whose kind the effort and the report speak of; NULL if the column has none. */
static inline const ldx_placed_segment *ldx_leading_segment(const ldx_vector_column *column) {
    return column->segments.size > 0
               ? LDX_BUFFER_ITEMS(&column->segments, ldx_column_segment)->placed
               : NULL;
}

#endif
