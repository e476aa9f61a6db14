/* Halves the vectors again and again, across the direction in which a sample of them spreads most.
 * That needs nothing of the index, so it serves every type. Any order is right, so overflow does no
 * harm. */
#include "engine/read/near_order.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/rowset.h"
#include "base/runtime.h"
#include "simd/kernels.h"
#include "simd/prefetch.h"

#include <math.h>
#include <string.h>

enum { LEAF_VECTORS = 96, SAMPLE_VECTORS = 24, POWER_STEPS = 2, AHEAD = 8, MOST_DEPTH = 40 };
enum { SHARED_DEPTH = 6, PARTS = 1 << SHARED_DEPTH };

typedef struct ordering {
    const float *vectors;
    size_t dimension;
    bool by_direction; /* the vectors' lengths do not count */
    uint32_t *order;
    float *scratch;         /* three vectors for each worker */
    size_t part_count;      /* at the level that is being split */
    ldx_range parts[PARTS]; /* of `order`; spread out, with room for their halves between */
} ordering;

static float factor_of(const ordering *self, const float *vector) {
    float square = self->by_direction ? ldx_kernels()->dot(vector, vector, self->dimension) : 1;
    return square > 0 ? 1 / sqrtf(square) : 0;
}

static const float *sampled(const ordering *self, ldx_range part, size_t at) {
    return self->vectors +
           self->order[part.first + at * part.count / SAMPLE_VECTORS] * self->dimension;
}

static void add_multiple(const float *vector, float factor, size_t dimension, float *sum) {
    ldx_kernels()->scale_subtract(sum, -1, NULL, dimension, sum);
    ldx_kernels()->scale_subtract(vector, factor, sum, dimension, sum);
}

/* Leaves the direction in `scratch`, and gives the sample's mean along it. */
static float find_direction(const ordering *self, ldx_range part, float *scratch) {
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t dimension = self->dimension;
    float *direction = scratch, *mean = memset(scratch + dimension, 0, dimension * sizeof(float));
    float *sum = mean + dimension, factors[SAMPLE_VECTORS];
    for (size_t at = 0; at < SAMPLE_VECTORS; at++) {
        factors[at] = factor_of(self, sampled(self, part, at));
        add_multiple(sampled(self, part, at), factors[at] / SAMPLE_VECTORS, dimension, mean);
    }
    kernels->scale_subtract(sampled(self, part, 0), factors[0], mean, dimension, direction);
    for (size_t step = 0; step < POWER_STEPS; step++) {
        float middle = kernels->dot(mean, direction, dimension);
        memset(sum, 0, dimension * sizeof *sum);
        /* The weights add up to 0, so the mean drops out. */
        for (size_t at = 0; at < SAMPLE_VECTORS; at++) {
            const float *vector = sampled(self, part, at);
            float weight = factors[at] * kernels->dot(vector, direction, dimension) - middle;
            add_multiple(vector, weight * factors[at], dimension, sum);
        }
        float largest = kernels->scale_subtract(sum, 1, NULL, dimension, sum);
        kernels->scale_subtract(sum, 1 / largest, NULL, dimension, direction);
    }
    return kernels->dot(mean, direction, dimension);
}

/* Gives the size of the first half. */
static size_t halve(const ordering *self, ldx_range part, size_t worker) {
    if (part.count <= LEAF_VECTORS)
        return 0;
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t dimension = self->dimension, before = 0;
    float *direction = self->scratch + 3 * worker * dimension;
    float middle = find_direction(self, part, direction);
    uint32_t *order = self->order + part.first;
    for (size_t at = 0; at < part.count; at++) {
        if (at + AHEAD < part.count)
            ldx_prefetch(self->vectors + order[at + AHEAD] * dimension, dimension * sizeof(float));
        uint32_t number = order[at];
        const float *vector = self->vectors + number * dimension;
        order[at] = order[before];
        order[before] = number;
        before += factor_of(self, vector) * kernels->dot(vector, direction, dimension) < middle;
    }
    return before;
}

static void halve_to_leaves(const ordering *self, ldx_range part, size_t worker, size_t depth) {
    size_t before = depth < MOST_DEPTH ? halve(self, part, worker) : 0;
    if (before == 0 || before == part.count)
        return;
    halve_to_leaves(self, (ldx_range){part.first, before}, worker, depth + 1);
    halve_to_leaves(self, (ldx_range){part.first + before, part.count - before}, worker, depth + 1);
}

static ldx_status split_part(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    ordering *self = payload;
    size_t stride = PARTS / self->part_count;
    ldx_range *part = &self->parts[item * stride];
    if (stride == 1) {
        halve_to_leaves(self, *part, worker, SHARED_DEPTH);
    } else {
        size_t before = halve(self, *part, worker);
        part[stride / 2] = (ldx_range){part->first + before, part->count - before};
        part->count = before;
    }
    return ldx_poll(ctx);
}

ldx_status ldx_near_order(ldx_context *ctx, ldx_metric metric, const float *vectors, size_t count,
                          size_t dimension, uint32_t *order) {
    ordering self = {.vectors = vectors,
                     .dimension = dimension,
                     .by_direction = metric == LDX_METRIC_COSINE || metric == LDX_METRIC_DOT,
                     .order = order,
                     .scratch =
                         ldx_alloc(ctx, 3 * ldx_thread_count(ctx), dimension * sizeof(float)),
                     .parts = {{0, count}}};
    for (size_t at = 0; at < count; at++)
        order[at] = (uint32_t)at;
    ldx_status status = self.scratch ? LDX_OK : LDX_NO_MEMORY;
    for (self.part_count = 1; status == LDX_OK && self.part_count <= PARTS; self.part_count *= 2)
        status = ldx_parallel_for(ctx, self.part_count, split_part, &self);
    ldx_free(self.scratch);
    return status;
}
