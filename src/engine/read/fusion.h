/* The stage of a hybrid search that makes one ranking of two. Each half gives its best rows, and a
 * row's score is the sum of what it gets from each. Its rank is that score negated. */
#ifndef LDX_ENGINE_READ_FUSION_H
#define LDX_ENGINE_READ_FUSION_H

#include "base/json.h"
#include "engine/read/pipeline.h"

enum { LDX_LEAST_FUSED_ROWS = 100 };

typedef struct ldx_fusion {
    ldx_ranker ranker;
    ldx_ranker *vectors, *text; /* borrowed; they rank the same queries and rows */
    const ldx_id_map *row_ids;
    bool is_weighted; /* else by reciprocal rank */
    double text_weight;
    uint64_t depth; /* the most rows that a half has been asked for */
} ldx_fusion;

/* Reads the key "text_weight". */
LDX_MUST_USE ldx_status ldx_fusion_init(ldx_context *ctx, ldx_fusion *fusion, const ldx_view *view,
                                        const ldx_options *options, ldx_ranker *vectors,
                                        ldx_ranker *text);
/* Adds to a report that has the fields of both halves. */
LDX_MUST_USE ldx_status ldx_fusion_describe(ldx_context *ctx, const ldx_fusion *fusion,
                                            json_t *report);

#endif
