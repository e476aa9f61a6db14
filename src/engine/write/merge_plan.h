/* Groups segments into merge tasks. */
#ifndef LDX_ENGINE_WRITE_MERGE_PLAN_H
#define LDX_ENGINE_WRITE_MERGE_PLAN_H

#include "engine/write/candidates.h"
#include "engine/write/recipe.h"

typedef struct ldx_merge_policy {
    uint64_t target_bytes; /* 0 leaves each segment alone */
    /* For optimize: keep to the recipe's shard size, and rewrite a lone segment that holds many
     * deleted rows. */
    bool is_upkeep;
    /* Rewrite a segment only for others of a like size, so that the bytes written over many appends
     * grow as n log n. */
    bool is_tiered;
} ldx_merge_policy;

/* Reads the key target_bytes. */
LDX_MUST_USE ldx_status ldx_merge_policy_read(ldx_context *ctx, const ldx_options *options,
                                              ldx_merge_policy *policy);
/* Adds a task for each group of the proved segments, in the table's order unless the policy is
 * tiered. */
LDX_MUST_USE ldx_status ldx_plan_merges(ldx_context *ctx, const ldx_recipe *recipe,
                                        ldx_candidates *segments, const ldx_merge_policy *policy,
                                        ldx_job_plan *plan);

#endif
