/* One configured vector search, which ldx_search runs once and ldx_eval at many efforts: each
 * kind's segments, then refinement, then the rows that no segment covers, under one heap. */
#ifndef LDX_ENGINE_READ_SEARCHER_H
#define LDX_ENGINE_READ_SEARCHER_H

#include "engine/read/hits.h"
#include "engine/read/search_scope.h"

typedef struct ldx_searcher {
    ldx_view *view;
    ldx_scope_key key;
    ldx_search_scope *scope;
    /* Set while its filter is tested on the candidates. `scope` is then that of every row. */
    ldx_search_scope *deferring;
    ldx_search_scope *filtered; /* then, of the rows that pass, once a query has needed it */
    ldx_metric metric;
    uint64_t k; /* that the effort is chosen for */
    bool has_radius;
    double radius;   /* on the scale of heaps */
    uint64_t refine; /* 0 for none */
    bool has_refine; /* the caller gave it, even as 0 */
    double recall;
    bool has_recall; /* the caller asked for it */
    uint64_t effort; /* of the leading segment's kind; 0 to go by `recall` */
    ldx_options kind_options;

    ldx_vector_report report; /* of the last run */
} ldx_searcher;

/* Reads those of ldx_search's keys that say how to search. `searcher` starts zeroed, and is to be
 * released also after a failure. */
LDX_MUST_USE ldx_status ldx_searcher_init(ldx_context *ctx, ldx_searcher *searcher, ldx_view *view,
                                          const char *column, const ldx_options *options,
                                          bool may_defer);
/* Sets `filtered`, unless it is set. */
LDX_MUST_USE ldx_status ldx_searcher_apply_filter(ldx_context *ctx, ldx_searcher *searcher,
                                                  const ldx_options *options);
/* From now on it searches these segments too. */
LDX_MUST_USE ldx_status ldx_searcher_use_interim(ldx_context *ctx, ldx_searcher *searcher,
                                                 struct ldx_interim_index *interim,
                                                 const ldx_options *options);
void ldx_searcher_release(ldx_searcher *searcher);

/* How many hits a query has if the caller does not say: with a radius, all that lie within it. */
uint64_t ldx_searcher_default_k(const ldx_searcher *searcher);
/* Reads "I/N", one of a number of workers. Without the key it is 0 of 1. */
LDX_MUST_USE ldx_status ldx_read_share(ldx_context *ctx, const ldx_options *options,
                                       const char *key, uint64_t *share, uint64_t *shares);

LDX_MUST_USE ldx_status ldx_searcher_check_queries(ldx_context *ctx, const ldx_searcher *searcher,
                                                   const float *queries, size_t count,
                                                   size_t dimension);
/* Replaces `hits` by the nearest `k` for each query, nearest first and ties by row id. */
LDX_MUST_USE ldx_status ldx_searcher_run(ldx_context *ctx, ldx_searcher *searcher,
                                         const float *queries, size_t count, uint64_t k,
                                         ldx_hits *hits);

/* The rows that a search could return at most. */
static inline uint64_t ldx_searcher_rows(const ldx_searcher *searcher) {
    return searcher->scope->indexed_count + searcher->scope->rest_count;
}

/* How many times k candidates are rescored from the table; 0 if none are. */
static inline uint64_t ldx_searcher_refine(const ldx_searcher *searcher) {
    const ldx_search_scope *scope = searcher->scope;
    /* Even the distances that an index calls exact may be sums in floats. */
    bool refines = scope->has_estimates || (searcher->has_refine && scope->groups.size > 0);
    return LDX_MAX(refines ? searcher->refine : 0, (uint64_t)scope->needs_rescoring);
}

/* ---- The steps of a run ---- */

/* Replaces `hits` by empty heaps that break ties by row id. */
LDX_MUST_USE ldx_status ldx_searcher_reset_hits(ldx_context *ctx, const ldx_searcher *searcher,
                                                size_t count, uint64_t k, ldx_hits *hits);
/* Offers what each kind finds in its segments, at the kind's own distances. */
LDX_MUST_USE ldx_status ldx_searcher_search_segments(ldx_context *ctx, ldx_searcher *searcher,
                                                     const float *queries, ldx_hits *hits);
/* Offers the rows that no segment covers. */
LDX_MUST_USE ldx_status ldx_searcher_scan_rest(ldx_context *ctx, const ldx_searcher *searcher,
                                               const float *queries, ldx_hits *hits);
/* The vectors of `count` rows, which are some of `among` that searches keep coming back to. */
ldx_vector_source ldx_searcher_vectors(const ldx_searcher *searcher, const ldx_rowset *rows,
                                       uint64_t count, uint64_t among);

#endif
