/* Training rows in memory: as bytes, a quarter of their size, and in a random order that depends on
 * the seed alone. A few are held out as floats, to serve as queries that training has not seen. */
#ifndef LDX_INDEX_CLUSTER_SAMPLE_H
#define LDX_INDEX_CLUSTER_SAMPLE_H

#include "base/metric.h"
#include "index/cluster/byte_rows.h"
#include "index/source.h"

enum { LDX_SAMPLE_QUERIES = 256, LDX_SAMPLE_BYTES_BESIDE_ROW = 64 };

/* Starts zeroed. */
typedef struct ldx_sample {
    size_t dimension;
    float *centre;
    ldx_byte_rows rows;
    size_t query_count;
    float *queries;
    ldx_arena arena;
} ldx_sample;

/* Keeps about `wanted` rows of `source`, or all if it has no more, readied for the metric. */
LDX_MUST_USE ldx_status ldx_sample_collect(ldx_context *ctx, ldx_source *source, size_t dimension,
                                           ldx_metric metric, uint64_t wanted, uint64_t seed,
                                           ldx_sample *sample);
void ldx_sample_release(ldx_sample *sample);
/* `count` values of a row from `first` on, as near as its bytes tell. */
void ldx_sample_values(const ldx_sample *sample, size_t row, size_t first, size_t count,
                       float *values);

/* Scales a vector to length 1, and returns false if it is zero. `unit` may be `vector`. */
bool ldx_normalise(const float *vector, size_t dimension, float *unit);
/* Normalises a batch for cosine. */
void ldx_ready_vectors(ldx_metric metric, size_t dimension, const ldx_batch *batch);

#endif
