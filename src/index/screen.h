/* Rules rows out of an exact search by their bytes, in an integer matrix product. It allows for all
 * that rounding can do, so a row within a query's limit always passes. */
#ifndef LDX_INDEX_SCREEN_H
#define LDX_INDEX_SCREEN_H

#include "base/metric.h"
#include "index/cluster/byte_rows.h"

/* Longer vectors could overflow the product's integers. */
enum { LDX_SCREEN_MOST_DIMENSIONS = 1 << 16 };

typedef struct ldx_screen ldx_screen;

/* Whoever is searching. A limit is a distance as ldx_top_k_limit gives it, and never rises. */
typedef struct ldx_screen_client {
    const _Atomic float *limits; /* of each query */
    void (*measure)(void *payload, size_t query, size_t row);
    void *payload;
} ldx_screen_client;

/* The screen lives in `arena`. */
LDX_MUST_USE ldx_status ldx_screen_new(ldx_context *ctx, ldx_arena *arena, ldx_metric metric,
                                       const float *queries, size_t count, size_t dimension,
                                       size_t workers, ldx_screen **screen);
/* Has the client measure each pair of a query and a row that passes. */
LDX_MUST_USE ldx_status ldx_screen_rows(ldx_context *ctx, ldx_screen *screen, size_t worker,
                                        const float *vectors, size_t count,
                                        const ldx_screen_client *client);

#endif
