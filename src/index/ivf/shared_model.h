/* What training gives to every segment of a build: the model that goes into their files, the groups
 * that make assignment fast, and the queries that each segment calibrates itself on. */
#ifndef LDX_INDEX_IVF_SHARED_MODEL_H
#define LDX_INDEX_IVF_SHARED_MODEL_H

#include "index/ivf/codec.h"

/* Starts zeroed, and lives in the model's arena. */
typedef struct ldx_shared_model {
    ldx_ivf_model model;
    ldx_clustering clustering; /* over the model's centroids */
    float *centre;             /* that byte rows are taken from */
    size_t query_count;
    float *queries;
} ldx_shared_model;

/* Makes the arrays, zeroed. Release the model when done. */
LDX_MUST_USE ldx_status ldx_shared_model_init(ldx_context *ctx, const ldx_ivf_shape *shape,
                                              size_t query_count, ldx_shared_model *shared);
LDX_MUST_USE ldx_status ldx_shared_model_write(ldx_context *ctx, const ldx_shared_model *shared,
                                               ldx_buffer *bytes);
LDX_MUST_USE ldx_status ldx_shared_model_read(ldx_context *ctx, ldx_bytes bytes,
                                              ldx_shared_model *shared);

/* Trains on at most `sample_rows` rows of `source`. A sample that is too small for the shape's
 * lists gets fewer; one without a row leaves `shared` as it was. */
LDX_MUST_USE ldx_status ldx_shared_model_train(ldx_context *ctx, ldx_ivf_shape shape,
                                               ldx_source *source, uint64_t sample_rows,
                                               uint64_t seed, ldx_shared_model *shared);

#endif
