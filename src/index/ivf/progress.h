/* A query on its way through the lists: what it has found where, and how far it should go on. */
#ifndef LDX_INDEX_IVF_PROGRESS_H
#define LDX_INDEX_IVF_PROGRESS_H

#include "index/ivf/quantiser.h"
#include "index/ivf/router.h"
#include "index/stop_rule.h"

typedef struct ldx_query_state {
    /* What every visit to a list needs comes first, in one cache line. */
    _Alignas(64) ldx_ivf_query query;
    float limit;        /* a row farther than this is of no interest */
    uint64_t rows_seen; /* that passed the filter's masks */
    ldx_top_k *best;

    ldx_route route;
    size_t first, end; /* the route's lists of this round */
    uint64_t noted;    /* rows that were within the limit when they were met */
    uint64_t rejected; /* rows that would have been, but for the filter */

    /* The least distances, in order; -INFINITY for a query that only wants `best` filled. */
    float least[LDX_LEAST_EVIDENCE];
    /* The noted rows, less some that the limit has passed since. */
    size_t sightings, capacity;
    float *distances;
    uint32_t *lists;
} ldx_query_state;

size_t ldx_sightings_bytes(size_t k);
/* For a zeroed state that has its query and heap. `storage` has ldx_sightings_bytes. */
void ldx_query_start(ldx_query_state *state, bool stops_itself, void *storage);

/* For a row within the limit. `position` is LDX_NO_ROW if it may not be returned. */
void ldx_query_offer(ldx_query_state *state, uint64_t position, float distance, float bound,
                     size_t list);

/* These follow a round, and overwrite the routing's places. */

/* How many of the best rows lie in the round's lists. */
size_t ldx_query_recent_hits(ldx_query_state *state, ldx_routing *routing);
/* How many lists the query should have taken at its next check: `end` if it may stop. Its route
 * has a list left. `rows` of all lists may be returned. */
size_t ldx_query_next_end(ldx_query_state *state, ldx_routing *routing, uint64_t rows,
                          double recall);

#endif
