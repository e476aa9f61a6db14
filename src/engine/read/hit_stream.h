/* A vector search that runs as its rows are read: one within a radius, or a join. */
#ifndef LDX_ENGINE_READ_HIT_STREAM_H
#define LDX_ENGINE_READ_HIT_STREAM_H

#include "engine/read/vector_ranker.h"

/* It must not move. Several may run at once on one searcher, which outlives them. */
typedef struct ldx_hit_stream {
    ldx_searcher searcher; /* a copy, that borrows all it holds */
    ldx_vector_ranker ranker;
    ldx_pipeline pipeline;
    ldx_page page; /* what is left of it */
} ldx_hit_stream;

/* For about `count` queries at a time. */
void ldx_hit_stream_init(ldx_hit_stream *stream, const ldx_searcher *searcher,
                         const ldx_stages *stages, size_t count);
/* As ldx_pipeline_begin. It borrows both arrays. */
LDX_MUST_USE ldx_status ldx_hit_stream_begin(ldx_context *ctx, ldx_hit_stream *stream,
                                             const float *queries, size_t count,
                                             const uint64_t *own_rows);
/* Takes at most `most` hits of one query, and none only after the last. Appends their row ids and
 * distances to the two `columns`, and their positions. */
LDX_MUST_USE ldx_status ldx_hit_stream_take(ldx_context *ctx, ldx_hit_stream *stream, size_t most,
                                            ldx_array *columns, ldx_buffer *positions,
                                            ldx_page *taken);
void ldx_hit_stream_release(ldx_hit_stream *stream);

#endif
