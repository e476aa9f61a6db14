/* Finds each row's nearest centroid. Centroids come in groups, and a row is compared only with
 * those of the few groups nearest to it, which takes a fraction of the work and rarely misses. */
#ifndef LDX_INDEX_CLUSTER_ASSIGNER_H
#define LDX_INDEX_CLUSTER_ASSIGNER_H

#include "index/cluster/byte_rows.h"

enum { LDX_MOST_GROUPS = LDX_MOST_MARKED_COLUMNS };

typedef struct ldx_clustering {
    size_t dimension;
    size_t count;
    float *centroids;
    size_t group_count; /* 0 if the centroids are not grouped */
    float *group_centres;
    uint32_t *group_ends;    /* a group's centroids lie together, and no group is empty */
    const uint32_t *numbers; /* if they do not: the centroids in order of group */
} ldx_clustering;

typedef struct ldx_centroid_group {
    uint32_t first, count;
    ldx_byte_panel panel;
} ldx_centroid_group;

typedef struct ldx_assigner {
    size_t group_count;
    ldx_byte_panel centres;
    ldx_centroid_group *groups;
    const uint32_t *numbers; /* as the clustering has them */
} ldx_assigner;

/* For rows taken relative to `centre`, which may be NULL. */
LDX_MUST_USE ldx_status ldx_assigner_init(ldx_context *ctx, ldx_arena *arena,
                                          const ldx_clustering *clustering, const float *centre,
                                          ldx_panel_score score, ldx_assigner *assigner);
/* Thread-safe. A row's result does not depend on the other rows. */
void ldx_assign(const ldx_assigner *assigner, ldx_byte_rows rows, uint32_t *nearest);

/* For rows and centroids that are relative to the same centre. */
LDX_MUST_USE ldx_status ldx_assign_in_parallel(ldx_context *ctx, ldx_byte_rows rows,
                                               const ldx_clustering *clustering, uint32_t *nearest);

#endif
