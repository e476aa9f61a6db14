/* A searcher and its query vectors, as the ranker of a pipeline. */
#ifndef LDX_ENGINE_READ_VECTOR_RANKER_H
#define LDX_ENGINE_READ_VECTOR_RANKER_H

#include "engine/read/pipeline.h"
#include "engine/read/searcher.h"

typedef struct ldx_vector_ranker {
    ldx_ranker ranker;
    ldx_searcher *searcher;
    /* These may be set after ldx_vector_ranker_init. */
    const ldx_options *options; /* of the call; needed if the searcher defers its filter */
    uint64_t leading_row;       /* gave the query, and comes before its twins; or LDX_NO_ROW */
    double margin;              /* that a search within a radius starts with */

    const float *queries;
    ldx_buffer margins; /* of double, one for each query */
} ldx_vector_ranker;

/* For about `count` queries at a time. It borrows the searcher, and sets its `k`. */
void ldx_vector_ranker_init(ldx_vector_ranker *ranker, ldx_searcher *searcher,
                            const ldx_stages *stages, size_t count);
/* It borrows them. */
LDX_MUST_USE ldx_status ldx_vector_ranker_set_queries(ldx_context *ctx, ldx_vector_ranker *ranker,
                                                      const float *queries, size_t count);
void ldx_vector_ranker_release(ldx_vector_ranker *ranker);

#endif
