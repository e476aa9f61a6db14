/* What a vector search has to look at, worked out once and kept in the view's cache: how one
 * filter's rows divide among the column's segments and the rest of the table. */
#ifndef LDX_ENGINE_READ_SEARCH_SCOPE_H
#define LDX_ENGINE_READ_SEARCH_SCOPE_H

#include "engine/read/filter.h"
#include "engine/read/vector_column.h"

/* The segments of one kind, which it searches together. */
typedef struct ldx_segment_group {
    const ldx_placed_segment *first;
    ldx_buffer segments;    /* of ldx_mapped_index */
    size_t searched;        /* those with a row that qualifies, */
    uint64_t rows, qualify; /* and their rows */
} ldx_segment_group;

/* Which search a scope is for. */
typedef struct ldx_scope_key {
    uint64_t column;
    uint64_t is_exact;
    uint64_t may_defer;     /* the filter may be left for the candidates */
    uint64_t share, shares; /* every `shares`th segment; share 0 has the uncovered rows too */
    struct ldx_interim_index *interim; /* a join's own segments, beside the table's; or NULL */
} ldx_scope_key;

/* The same segments, and all of them. */
static inline ldx_scope_key ldx_scope_key_of_whole(ldx_scope_key key) {
    return (ldx_scope_key){.column = key.column, .shares = 1, .interim = key.interim};
}

typedef struct ldx_search_scope {
    ldx_cached cached;
    ldx_cache_owner cache; /* of what the kinds work out for it */
    ldx_vector_column *column;
    /* A filter that most rows pass. If it is set, the scope holds nothing else. */
    ldx_filter *deferred;
    ldx_matches matches;    /* zeroed if there is no filter */
    const ldx_rowset *rows; /* that may be returned */
    ldx_buffer groups;      /* of ldx_segment_group; only those with such rows */
    uint64_t indexed_count; /* of `rows`, in the groups */
    bool has_estimates;     /* some group gives distances that are not exact */
    bool needs_rescoring;   /* or even not on our scale */
    ldx_rowset rest;        /* of `rows`, to be scanned */
    uint64_t rest_count;
    ldx_buffer warnings;
} ldx_search_scope;

/* Takes the filter from `options`, and repeats the warnings of the call that made the scope. Drop
 * the scope before releasing the view. `options` may be NULL. */
LDX_MUST_USE ldx_status ldx_search_scope_get(ldx_context *ctx, ldx_view *view, ldx_scope_key key,
                                             const ldx_options *options, ldx_search_scope **scope);
/* A scope of these live rows, which it borrows. It is not cached. The caller drops it, also after a
 * failure. */
LDX_MUST_USE ldx_status ldx_search_scope_among(ldx_context *ctx, ldx_view *view, ldx_scope_key key,
                                               const ldx_rowset *rows, ldx_search_scope **scope);
/* Initialises `rows` to those that a search of it may return. */
LDX_MUST_USE ldx_status ldx_search_scope_list_rows(ldx_context *ctx, const ldx_search_scope *scope,
                                                   ldx_rowset *rows);

#endif
