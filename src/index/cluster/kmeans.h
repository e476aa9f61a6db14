/* k-means on byte rows. The result depends on the rows, their order and the seed, and not on the
 * number of threads. Rows should come in random order, and there is at least one. */
#ifndef LDX_INDEX_CLUSTER_KMEANS_H
#define LDX_INDEX_CLUSTER_KMEANS_H

#include "index/cluster/assigner.h"

/* Fills the centroids of an ungrouped clustering. */
LDX_MUST_USE ldx_status ldx_kmeans(ldx_context *ctx, ldx_byte_rows rows, size_t iterations,
                                   uint64_t seed, ldx_clustering *clustering);

/* How many groups ldx_kmeans_in_groups makes at most; 0 for so few centroids that it makes none.
 * Stored models are checked against it, so it may never be lowered. */
size_t ldx_kmeans_group_count(size_t centroids);
/* Finds about sqrt(k) groups, then each group's share of the centroids within it, and last lets
 * rows cross the groups' borders. Fills the groups and centroids, and may lower `group_count`. */
LDX_MUST_USE ldx_status ldx_kmeans_in_groups(ldx_context *ctx, ldx_byte_rows rows, uint64_t seed,
                                             ldx_clustering *clustering);
/* Gives groups, which live in `arena`, to a clustering that has none, unless it is too small for
 * them. Its centroids stay where they are. */
LDX_MUST_USE ldx_status ldx_group_centroids(ldx_context *ctx, ldx_arena *arena,
                                            ldx_clustering *clustering);

#endif
