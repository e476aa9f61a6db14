/* Takes a block of queries through a group's lists.
 *
 * They go in rounds, nearest lists first, so that a query's limit is tight before most rows are
 * met, and after each round it decides how many more lists it needs. Within a round the block goes
 * list by list, and all queries that want a list scan it while it is in the processor's cache. A
 * query's rounds, and so its answer, are the same alone and in any batch. */
#ifndef LDX_INDEX_IVF_WALK_H
#define LDX_INDEX_IVF_WALK_H

#include "index/ivf/scan.h"

typedef struct ldx_walk_plan {
    ldx_ivf_group *group;
    ldx_list_source sources[LDX_IVF_MOST_PARTS];
    const ldx_rowset *filter;
    bool has_matches;
    size_t lists; /* to probe, or more under a filter; 0 if each query goes by `recall` */
    double recall;
    uint64_t rows_wanted; /* with `lists` and matches: matching rows that a query should see */
    bool takes_all;       /* every list, without ranking them */
    bool only_warms;      /* read the lists that would be probed first, and scan none */
} ldx_walk_plan;

/* What a query for k rows takes in a block: at first, and if it comes to need every list. */
size_t ldx_walk_query_bytes(const ldx_walk_plan *plan, size_t k);
size_t ldx_walk_most_query_bytes(const ldx_walk_plan *plan, size_t k);

/* Adds its counts to `report`. */
LDX_MUST_USE ldx_status ldx_walk(ldx_context *ctx, const ldx_walk_plan *plan, const float *queries,
                                 size_t count, ldx_top_k *best, ldx_vector_report *report);

#endif
