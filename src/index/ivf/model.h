/* An IVF model: the centroids, and what its quantiser needs. The shape says which conventions a
 * file format follows, so that one driver and one set of quantisers serve every format. */
#ifndef LDX_INDEX_IVF_MODEL_H
#define LDX_INDEX_IVF_MODEL_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/metric.h"

enum { LDX_IVF_MOST_LISTS = 1 << 20, LDX_IVF_MOST_DIMENSIONS = 1 << 16 };

typedef enum ldx_ivf_coding { LDX_IVF_FLAT, LDX_IVF_SQ, LDX_IVF_PQ, LDX_IVF_RQ } ldx_ivf_coding;

typedef enum ldx_ivf_rotation_style {
    LDX_ROTATION_NONE,
    LDX_ROTATION_SHUFFLED, /* made from `rotation_seed`, on a multiple of 64 values */
    LDX_ROTATION_FOLDED    /* given by `rotation_signs`, on a multiple of 8 values */
} ldx_ivf_rotation_style;

/* Hashed and stored in shared models as it is: no padding, and fields are never reordered. */
typedef struct ldx_ivf_shape {
    uint64_t rotation_seed;
    uint32_t coding;    /* ldx_ivf_coding */
    uint32_t metric;    /* ldx_metric */
    uint32_t rotation;  /* ldx_ivf_rotation_style */
    uint32_t dimension; /* under hamming, the bits */
    uint32_t lists;
    uint32_t bits;       /* of each code; 0 for flat */
    uint32_t subspaces;  /* PQ */
    uint32_t bound_sets; /* SQ: 1, or one for each list */
    uint32_t
        element_bytes;   /* of the floats in the file: 2, 4 or 8; 1 for centroids of packed bits */
    uint8_t is_residual; /* codes stand for vector - centroid */
    uint8_t has_transform; /* OPQ: vectors are multiplied by a matrix first */
    uint8_t has_one_range; /* SQ: all dimensions share their bounds, and codes are truncated */
    uint8_t unused;
} ldx_ivf_shape;

/* The elements of a vector in the table. */
static inline size_t ldx_ivf_vector_length(const ldx_ivf_shape *shape) {
    return shape->metric == LDX_METRIC_HAMMING ? shape->dimension / 8 : shape->dimension;
}

/* Starts zeroed. An array that the shape does not call for is empty. */
typedef struct ldx_ivf_model {
    ldx_ivf_shape shape;
    float *centroids;        /* [lists][dimension] */
    float *transform;        /* [dimension][dimension] */
    float *lower, *upper;    /* [bound_sets][dimension] */
    float *codebooks;        /* [subspaces][2^bits][dimension / subspaces] */
    uint8_t *rotation_signs; /* [4][dimension / 8] */
    float *zeros;            /* [dimension] */
    ldx_arena arena;
} ldx_ivf_model;

/* LDX_BAD_DATA unless the shape is whole and within the limits. */
LDX_MUST_USE ldx_status ldx_ivf_shape_check(ldx_context *ctx, const ldx_ivf_shape *shape);
uint64_t ldx_ivf_model_bytes(const ldx_ivf_shape *shape);

/* Makes zeroed arrays for a checked shape. */
LDX_MUST_USE ldx_status ldx_ivf_model_init(ldx_context *ctx, const ldx_ivf_shape *shape,
                                           ldx_ivf_model *model);
void ldx_ivf_model_release(ldx_ivf_model *model);
/* Never 0. */
uint64_t ldx_ivf_model_hash(const ldx_ivf_model *model);
bool ldx_ivf_model_is_finite(const ldx_ivf_model *model);

enum {
    LDX_IVF_CENTROIDS,
    LDX_IVF_TRANSFORM,
    LDX_IVF_LOWER,
    LDX_IVF_UPPER,
    LDX_IVF_CODEBOOKS,
    LDX_IVF_ROTATION_SIGNS,
    LDX_IVF_MODEL_ARRAYS
};
/* The arrays' bytes, in that order. */
void ldx_ivf_model_arrays(const ldx_ivf_model *model, ldx_bytes arrays[LDX_IVF_MODEL_ARRAYS]);

static inline const float *ldx_ivf_centroid(const ldx_ivf_model *model, size_t list) {
    return model->centroids + list * model->shape.dimension;
}

/* The point that a list's codes are measured from. */
static inline const float *ldx_ivf_origin(const ldx_ivf_model *model, size_t list) {
    return model->shape.is_residual ? ldx_ivf_centroid(model, list) : model->zeros;
}

/* Where in its step an SQ code's value is taken to lie. A truncated one may lie anywhere, unless
 * the step is 1: such a column holds bytes, which lose nothing. */
static inline float ldx_sq_place_in_range(float low, float high) {
    return high - low != 255 ? 0.5f : 0;
}

static inline float ldx_sq_place_in_step(const ldx_ivf_model *model) {
    return model->shape.has_one_range ? ldx_sq_place_in_range(model->lower[0], model->upper[0]) : 0;
}

/* Rows of one list, as they pass between quantisers and file formats. Starts zeroed. */
typedef struct ldx_ivf_rows {
    size_t count;
    ldx_buffer ids;     /* of uint64_t */
    ldx_buffer records; /* of the quantiser's record size */
} ldx_ivf_rows;

/* Sets the count, keeping the rows before it. */
LDX_MUST_USE ldx_status ldx_ivf_rows_resize(ldx_context *ctx, ldx_ivf_rows *rows, size_t count,
                                            size_t record_bytes);
void ldx_ivf_rows_release(ldx_ivf_rows *rows);

static inline uint64_t *ldx_ivf_ids(const ldx_ivf_rows *rows) {
    return LDX_BUFFER_ITEMS(&rows->ids, uint64_t);
}

#endif
