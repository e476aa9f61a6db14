#include "index/cluster/kmeans.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/runtime.h"
#include "index/cluster/outliers.h"
#include "simd/prefetch.h"

#include <math.h>
#include <string.h>

enum {
    GROUPED_FROM = 129,
    ROWS_TO_FIND_A_GROUP = 512,
    ROWS_FOR_A_THREAD = 16384,
    GROUP_ITERATIONS = 6,
    INNER_ITERATIONS = 5,
    BORDER_ITERATIONS = 2,
    FLAT_ITERATIONS = 10
};

typedef struct lloyd {
    ldx_byte_rows rows;
    ldx_clustering *clustering;
    uint32_t *nearest;
    uint32_t *sizes;
    size_t shares;
    uint64_t random;
} lloyd;

static float *centroid_of(const ldx_clustering *clustering, size_t cluster) {
    return clustering->centroids + cluster * clustering->dimension;
}

static void add_row(const lloyd *state, size_t row, float weight, size_t cluster) {
    ldx_kernels()->add_bytes(state->rows.bytes[row], state->clustering->dimension,
                             state->rows.scales[row] * weight,
                             centroid_of(state->clustering, cluster));
}

/* Sums the rows of one share of the clusters, in an order that does not depend on the shares. */
static ldx_status add_share(ldx_context *ctx, void *payload, size_t share, size_t worker) {
    (void)ctx, (void)worker;
    const lloyd *state = payload;
    size_t count = state->clustering->count, dimension = state->clustering->dimension;
    size_t low = count * share / state->shares, width = count * (share + 1) / state->shares - low;
    for (size_t cluster = low; cluster < low + width; cluster++)
        if (state->sizes[cluster] > 0)
            memset(centroid_of(state->clustering, cluster), 0, dimension * sizeof(float));
    for (size_t row = 0; row < state->rows.count; row++) {
        size_t cluster = state->nearest[row], coming = LDX_MIN(row + 4, state->rows.count - 1);
        if (state->nearest[coming] - low < width)
            ldx_prefetch(state->rows.bytes[coming], dimension);
        if (cluster - low < width)
            add_row(state, row, 1 / (float)state->sizes[cluster], cluster);
    }
    return LDX_OK;
}

/* A cluster without rows stays where it is. */
static ldx_status move_to_means(ldx_context *ctx, lloyd *state) {
    memset(state->sizes, 0, state->clustering->count * sizeof *state->sizes);
    for (size_t row = 0; row < state->rows.count; row++)
        state->sizes[state->nearest[row]]++;
    state->shares = LDX_MIN(state->rows.count / ROWS_FOR_A_THREAD + 1, ldx_thread_count(ctx));
    return ldx_parallel_for(ctx, state->shares, add_share, state);
}

/* Moves each very small cluster beside a large one, which the next assignment then splits. */
static void rebalance(lloyd *state) {
    enum { DRAWS = 4 };
    const float toward_row = 0.125f;
    const ldx_clustering *clustering = state->clustering;
    size_t mean = state->rows.count / clustering->count;
    for (size_t small = 0; small < clustering->count; small++) {
        if (state->sizes[small] > mean / 5)
            continue;
        size_t row = ldx_random_next(&state->random) % state->rows.count;
        for (size_t draw = 1; draw < DRAWS; draw++) {
            size_t other = ldx_random_next(&state->random) % state->rows.count;
            row = state->sizes[state->nearest[other]] > state->sizes[state->nearest[row]] ? other
                                                                                          : row;
        }
        size_t large = state->nearest[row];
        if (state->sizes[large] <= LDX_MAX(mean, 1))
            continue;
        ldx_kernels()->scale_subtract(centroid_of(clustering, large), 1 - toward_row, NULL,
                                      clustering->dimension, centroid_of(clustering, small));
        add_row(state, row, toward_row, small);
        state->sizes[large] -= state->sizes[small] = state->sizes[large] / 2;
    }
}

static ldx_status iterate(ldx_context *ctx, lloyd *state, size_t iterations) {
    ldx_arena arena = {0};
    state->nearest = ldx_arena_alloc(ctx, &arena, state->rows.count, sizeof *state->nearest);
    state->sizes = ldx_arena_alloc(ctx, &arena, state->clustering->count, sizeof *state->sizes);
    ldx_status status = state->nearest && state->sizes ? LDX_OK : LDX_NO_MEMORY;
    for (size_t left = iterations; status == LDX_OK && left-- > 0;) {
        status = ldx_assign_in_parallel(ctx, state->rows, state->clustering, state->nearest);
        if (status == LDX_OK)
            status = move_to_means(ctx, state);
        /* A split needs time to settle, and must not carry a centroid out of its group. */
        if (status == LDX_OK && left >= 2 && state->clustering->group_count == 0)
            rebalance(state);
    }
    ldx_arena_release(&arena);
    return status;
}

ldx_status ldx_kmeans(ldx_context *ctx, ldx_byte_rows rows, size_t iterations, uint64_t seed,
                      ldx_clustering *clustering) {
    lloyd state = {.rows = rows, .clustering = clustering, .random = seed};
    memset(clustering->centroids, 0, clustering->count * clustering->dimension * sizeof(float));
    for (size_t cluster = 0; cluster < clustering->count; cluster++)
        add_row(&state, cluster % rows.count, 1, cluster);
    return iterate(ctx, &state, iterations);
}

size_t ldx_kmeans_group_count(size_t centroids) {
    return centroids < GROUPED_FROM ? 0 : LDX_MIN((size_t)sqrt((double)centroids), LDX_MOST_GROUPS);
}

typedef struct grouping {
    ldx_clustering *clustering;
    ldx_byte_rows rows; /* in order of group */
    uint32_t row_ends[LDX_MOST_GROUPS];
    uint64_t seed;
} grouping;

/* Finds the groups' centres, and drops the groups without rows. `order` gets the rows group by
 * group, and `ends` where each group ends in it. */
static ldx_status sort_into_groups(ldx_context *ctx, ldx_byte_rows rows, uint64_t seed,
                                   ldx_clustering *clustering, uint32_t *order, uint32_t *ends) {
    size_t dimension = clustering->dimension;
    ldx_clustering groups = {dimension, clustering->group_count, clustering->group_centres};
    LDX_TRY(ldx_kmeans(ctx, ldx_byte_rows_slice(rows, 0, groups.count * ROWS_TO_FIND_A_GROUP),
                       GROUP_ITERATIONS, seed, &groups));
    uint32_t *nearest = ldx_alloc(ctx, rows.count, sizeof *nearest), places[LDX_MOST_GROUPS] = {0};
    ldx_status status =
        nearest ? ldx_assign_in_parallel(ctx, rows, &groups, nearest) : LDX_NO_MEMORY;
    for (size_t row = 0; status == LDX_OK && row < rows.count; row++)
        places[nearest[row]]++;
    clustering->group_count = 0;
    for (uint32_t group = 0, end = 0; group < groups.count; group++) {
        if (places[group] == 0)
            continue;
        memmove(centroid_of(&groups, clustering->group_count), centroid_of(&groups, group),
                dimension * sizeof(float));
        ends[clustering->group_count++] = end += places[group];
        places[group] = end - places[group];
    }
    for (uint32_t row = 0; status == LDX_OK && row < rows.count; row++)
        order[places[nearest[row]]++] = row;
    ldx_free(nearest);
    return status;
}

/* Each group gets its share of the centroids. */
static ldx_status find_groups(ldx_context *ctx, ldx_arena *arena, ldx_byte_rows rows,
                              grouping *work) {
    ldx_clustering *clustering = work->clustering;
    uint32_t *order = ldx_arena_alloc(ctx, arena, rows.count, sizeof *order);
    const uint8_t **bytes = ldx_arena_alloc(ctx, arena, rows.count, sizeof *bytes);
    float *scales = ldx_arena_alloc(ctx, arena, rows.count, sizeof *scales);
    if (!order || !bytes || !scales)
        return LDX_NO_MEMORY;
    LDX_TRY(sort_into_groups(ctx, rows, work->seed, clustering, order, work->row_ends));
    for (size_t place = 0; place < rows.count; place++) {
        bytes[place] = rows.bytes[order[place]];
        scales[place] = rows.scales[order[place]];
    }
    work->rows = (ldx_byte_rows){rows.count, bytes, scales};
    for (size_t group = 0, spare = clustering->count - clustering->group_count;
         group < clustering->group_count; group++)
        clustering->group_ends[group] =
            (uint32_t)(group + 1 + spare * work->row_ends[group] / rows.count);
    return LDX_OK;
}

static ldx_status cluster_group(ldx_context *ctx, void *payload, size_t group, size_t worker) {
    (void)worker;
    const grouping *work = payload;
    const ldx_clustering *all = work->clustering;
    size_t first = group ? all->group_ends[group - 1] : 0;
    size_t first_row = group ? work->row_ends[group - 1] : 0;
    ldx_clustering own = {all->dimension, all->group_ends[group] - first, centroid_of(all, first)};
    return ldx_kmeans(ctx,
                      ldx_byte_rows_slice(work->rows, first_row, work->row_ends[group] - first_row),
                      INNER_ITERATIONS, work->seed + group + 1, &own);
}

ldx_status ldx_kmeans_in_groups(ldx_context *ctx, ldx_byte_rows rows, uint64_t seed,
                                ldx_clustering *clustering) {
    if (clustering->group_count == 0)
        return ldx_kmeans(ctx, rows, FLAT_ITERATIONS, seed, clustering);
    ldx_arena arena = {0};
    grouping work = {.clustering = clustering, .seed = seed};
    ldx_status status = find_groups(ctx, &arena, rows, &work);
    if (status == LDX_OK)
        status = ldx_parallel_for(ctx, clustering->group_count, cluster_group, &work);
    if (status == LDX_OK)
        status =
            iterate(ctx, &(lloyd){.rows = work.rows, .clustering = clustering}, BORDER_ITERATIONS);
    ldx_arena_release(&arena);
    return status;
}

/* Neighbouring centroids are often alike, and k-means starts from the first rows. */
static ldx_byte_rows spread_centroids(const ldx_clustering *clustering, const float *centre,
                                      uint64_t step, ldx_byte_batch *batch) {
    for (size_t at = 0; at < clustering->count; at++)
        batch->scales[at] =
            ldx_byte_row_from(centroid_of(clustering, at * step % clustering->count), centre,
                              clustering->dimension, batch->centred, batch->bytes[at]);
    return (ldx_byte_rows){clustering->count, (const uint8_t *const *)batch->bytes, batch->scales};
}

ldx_status ldx_group_centroids(ldx_context *ctx, ldx_arena *arena, ldx_clustering *clustering) {
    size_t count = clustering->count, dimension = clustering->dimension;
    size_t groups = clustering->group_count = ldx_kmeans_group_count(count);
    if (groups == 0)
        return LDX_OK;
    float *centres = ldx_arena_alloc(ctx, arena, groups + 1, dimension * sizeof(float));
    uint32_t *numbers = ldx_arena_alloc(ctx, arena, count + groups, sizeof *numbers);
    if (!centres || !numbers)
        return LDX_NO_MEMORY;
    clustering->group_centres = centres;
    clustering->group_ends = numbers + count;
    clustering->numbers = numbers;
    float *centre = centres + groups * dimension;
    ldx_find_centre(clustering->centroids, count, dimension, centre);
    uint64_t step = ldx_spreading_step(count);
    ldx_arena scratch = {0};
    ldx_byte_batch batch;
    ldx_status status = ldx_byte_batch_init(ctx, &scratch, count, dimension, &batch);
    if (status == LDX_OK)
        status = sort_into_groups(ctx, spread_centroids(clustering, centre, step, &batch), 0,
                                  clustering, numbers, clustering->group_ends);
    ldx_arena_release(&scratch);
    for (size_t at = 0; at < count; at++)
        numbers[at] = (uint32_t)(numbers[at] * step % count);
    for (size_t at = 0; at < groups * dimension; at++)
        centres[at] += centre[at % dimension];
    if (clustering->group_count == 1) /* all are alike */
        *clustering = (ldx_clustering){dimension, count, clustering->centroids};
    return status;
}
