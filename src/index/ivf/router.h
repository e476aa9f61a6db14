/* Ranks the lists for a query. A file has a flat list of centroids; where they are many, the router
 * puts them in groups of its own, and a query meets only those of the groups nearest to it. */
#ifndef LDX_INDEX_IVF_ROUTER_H
#define LDX_INDEX_IVF_ROUTER_H

#include "index/cluster/assigner.h"
#include "index/ivf/model.h"

enum { LDX_ROUTED_AT_ONCE = 12 };

typedef struct ldx_router {
    const ldx_ivf_model *model;
    float *centre;
    ldx_assigner centroids;
} ldx_router;

LDX_MUST_USE ldx_status ldx_router_init(ldx_context *ctx, ldx_arena *arena,
                                        const ldx_ivf_model *model, ldx_router *router);

/* A query's most promising lists. Starts zeroed but for the query. */
typedef struct ldx_route {
    const float *query;
    size_t count;
    size_t taken; /* the first, which are the best; neither they nor the rest are in order */
    uint32_t *lists;
    float *scores;     /* the distance to each list's centroid, less that to the nearest */
    float nearest;     /* that distance */
    float typical;     /* the median score of all lists */
    float least_score; /* of the router's bytes, from which the scores are measured */
} ldx_route;

/* One thread's room for routing. Starts zeroed. */
typedef struct ldx_routing {
    const ldx_router *router;
    ldx_byte_batch batch;
    ldx_buffer storage;
    float *scores;
    uint32_t *places, *lists; /* for each list, and a few more */
    ldx_arena arena;          /* of the routes too */
} ldx_routing;

LDX_MUST_USE ldx_status ldx_routing_init(ldx_context *ctx, const ldx_router *router, size_t queries,
                                         ldx_routing *routing);
void ldx_routing_release(ldx_routing *routing);

/* Lengthens each of up to LDX_ROUTED_AT_ONCE routes to the count at its place in `counts`. */
LDX_MUST_USE ldx_status ldx_routes_extend(ldx_context *ctx, ldx_routing *routing,
                                          ldx_route *const *routes, const size_t *counts,
                                          size_t count);
/* Writes the lists that taking `end` of them would add. */
void ldx_route_peek(ldx_routing *routing, const ldx_route *route, size_t end, uint32_t *lists);
/* Takes the next best lists, until `end` are taken. */
void ldx_route_take(ldx_routing *routing, ldx_route *route, size_t end);

#endif
