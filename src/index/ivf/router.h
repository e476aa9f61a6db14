/* Ranks the lists for a query. Searches and calibration share it, so a calibration measures the
 * very order that searches take. */
#ifndef LDX_INDEX_IVF_ROUTER_H
#define LDX_INDEX_IVF_ROUTER_H

#include "index/cluster/byte_rows.h"
#include "index/ivf/model.h"

enum { LDX_ROUTED_AT_ONCE = 12 };

typedef struct ldx_router {
    float *centre;
    ldx_byte_panel centroids;
} ldx_router;

LDX_MUST_USE ldx_status ldx_router_init(ldx_context *ctx, ldx_arena *arena,
                                        const ldx_ivf_model *model, ldx_router *router);
/* Writes `centroids.columns` scores for each query, lower for a more promising list. `batch`
 * has room for the queries. */
void ldx_router_score(const ldx_router *router, const float *const *queries, size_t count,
                      ldx_byte_batch *batch, float *scores);

#endif
