/* Takes a block of queries through a group's lists.
 *
 * The lists that a query probes are split into tiers, nearest first, so that its limit is tight
 * before most rows are met. Within a tier the block goes list by list, and all queries that want a
 * list scan it while it is in the processor's cache. A query meets its lists in the same order
 * whatever else is in its block, so its answer is the same alone and in any batch. */
#ifndef LDX_INDEX_IVF_WALK_H
#define LDX_INDEX_IVF_WALK_H

#include "index/ivf/scan.h"

typedef struct ldx_walk_plan {
    ldx_ivf_group *group;
    ldx_list_source sources[LDX_IVF_MOST_PARTS];
    const ldx_rowset *filter;
    bool has_matches;
    size_t lists;         /* to probe, unless a query turns out to need more */
    uint64_t rows_wanted; /* with matches: matching rows that a query should see */
    bool takes_all;       /* every list, without ranking them */
    bool only_warms;      /* read the lists that would be probed first, and scan none */
} ldx_walk_plan;

/* What a query takes in a block, in bytes. */
size_t ldx_walk_query_bytes(const ldx_walk_plan *plan);

/* Adds its counts to `report`. */
LDX_MUST_USE ldx_status ldx_walk(ldx_context *ctx, const ldx_walk_plan *plan, const float *queries,
                                 size_t count, ldx_top_k *best, ldx_vector_report *report);

#endif
