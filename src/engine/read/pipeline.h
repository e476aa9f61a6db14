/* The stages that every search ends in: leave out the query's own row, keep the best of each group,
 * skip the offset, and cut at k. A ranker gives the candidates, best first, and is asked for more
 * until the stages have enough. They know nothing of vectors.
 *
 * The hits come a page at a time, in the order of the queries, so an answer of any size stays
 * inside the memory budget. */
#ifndef LDX_ENGINE_READ_PIPELINE_H
#define LDX_ENGINE_READ_PIPELINE_H

#include "engine/read/hits.h"
#include "engine/view.h"

/* As k: every hit that the ranker has. */
#define LDX_ALL_HITS UINT64_MAX

typedef struct ldx_stages {
    uint64_t k, offset;
    size_t group_column; /* LDX_NO_COLUMN for none */
    bool excludes_self;
} ldx_stages;

/* The keys of a search's options that ldx_stages_read takes. */
#define LDX_STAGE_KEYS "k", "offset", "group_by", "exclude_self"

/* `k` is its default. */
LDX_MUST_USE ldx_status ldx_stages_read(ldx_context *ctx, const ldx_view *view,
                                        const ldx_options *options, uint64_t k, ldx_stages *stages);
/* How many candidates will usually do. */
uint64_t ldx_stages_depth(const ldx_stages *stages);

typedef struct ldx_rank_request {
    /* The queries: `count` from `first` on, or those in `numbers` if that is not NULL. */
    size_t first, count;
    const uint32_t *numbers;
    uint64_t depth;          /* candidates for each */
    const ldx_rowset *among; /* some of the ranker's rows, or NULL for all */
    bool is_exact;           /* no row that is left out may be better than one that is given */
} ldx_rank_request;

/* An implementation starts with this struct. A lower rank is better. */
typedef struct ldx_ranker ldx_ranker;
struct ldx_ranker {
    /* Replaces `hits` by each query's candidates, sorted, and sets its `has_more`. */
    ldx_status (*rank)(ldx_context *ctx, ldx_ranker *ranker, const ldx_rank_request *request,
                       ldx_hits *hits);
    /* Initialises `rows` to those that it ranks. */
    ldx_status (*list_rows)(ldx_context *ctx, ldx_ranker *ranker, ldx_rowset *rows);
    uint64_t rows;        /* at most */
    size_t query_bytes;   /* that a query takes while it is ranked, beside its candidates */
    uint64_t first_depth; /* if most queries have no more hits than this, whatever k is; else 0 */
};

/* Some of one query's hits, best first. They last until the next page is asked for. */
typedef struct ldx_page {
    size_t query;
    ldx_hit *hits;
    size_t count;
} ldx_page;

/* Queries that were ranked together, to one depth. */
typedef struct ldx_round {
    uint64_t depth;
    ldx_hits hits;      /* `has_more` marks the queries that need the next round */
    size_t first;       /* query, in the first round */
    ldx_buffer numbers; /* of uint32_t, in the others */
    size_t next;
} ldx_round;

/* A query that no round could finish. Each page is ranked among the rows that are still open. */
typedef struct ldx_long_query {
    bool is_open;
    uint32_t number;
    ldx_rowset rows;
    uint64_t passed; /* hits so far, those of the offset included */
    ldx_hits hits;
} ldx_long_query;

enum { LDX_MOST_ROUNDS = 12 };

/* Starts zeroed but for the inputs. */
typedef struct ldx_pipeline {
    ldx_view *view;
    ldx_stages stages;
    ldx_ranker *ranker;
    size_t memory; /* for the first round; 0 for a small part of the budget */

    size_t count, begun;
    const uint64_t *own_rows;
    size_t round_count;
    ldx_round rounds[LDX_MOST_ROUNDS];
    ldx_long_query long_query;
} ldx_pipeline;

/* How many queries the first round takes at once. */
size_t ldx_pipeline_batch(const ldx_context *ctx, const ldx_pipeline *pipeline);
/* Begins on the ranker's `count` queries, and may be called again after the last page. `own_rows`
 * has each query's position, if the stages leave that out. */
void ldx_pipeline_begin(const ldx_context *ctx, ldx_pipeline *pipeline, size_t count,
                        const uint64_t *own_rows);
/* The page is empty only after the last. */
LDX_MUST_USE ldx_status ldx_pipeline_next(ldx_context *ctx, ldx_pipeline *pipeline, ldx_page *page);
void ldx_pipeline_release(ldx_pipeline *pipeline);

#endif
