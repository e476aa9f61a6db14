/* How vectors become records, and how a query is scored against them. A record is the neutral form
 * of one row: file formats pack records into their own bytes, and a quantiser arranges them in
 * memory as is fastest to scan. */
#ifndef LDX_INDEX_IVF_QUANTISER_H
#define LDX_INDEX_IVF_QUANTISER_H

#include "base/top_k.h"
#include "index/cluster/assigner.h"
#include "index/cluster/sample.h"
#include "index/ivf/rotation.h"

typedef struct ldx_quantiser ldx_quantiser;

/* A model made ready for use. Safe for many threads. */
typedef struct ldx_coder {
    const ldx_ivf_model *model;
    const ldx_quantiser *quantiser;
    size_t record_bytes;
    ldx_rotation rotation;
    const void *encoding; /* the quantiser's own, once `prepare_encoding` has run */
} ldx_coder;

LDX_MUST_USE ldx_status ldx_coder_init(ldx_context *ctx, ldx_arena *arena,
                                       const ldx_ivf_model *model, ldx_coder *coder);
const ldx_quantiser *ldx_quantiser_of(const ldx_ivf_shape *shape);
size_t ldx_ivf_record_bytes(const ldx_ivf_shape *shape);

/* Floats of scratch space that a quantiser's `encode` may use, and that its other calls may. */
size_t ldx_encoding_scratch_floats(const ldx_ivf_shape *shape);

static inline size_t ldx_coder_scratch_floats(const ldx_coder *coder) {
    return 3 * ldx_round_up(coder->model->shape.dimension, 64);
}

typedef struct ldx_ivf_list {
    size_t number;
    size_t rows;
    const uint64_t *ids;
    const uint16_t *members; /* which of the joined segments each row is of; NULL for one */
    const uint8_t *signs;    /* from ldx_signs_arrange, aligned to 64 bytes */
    const uint8_t *body; /* from `arrange`, and so aligned; NULL if the records are left on disk */
} ldx_ivf_list;

typedef struct ldx_ivf_query {
    const float *vector; /* in the centroids' space */
    const struct ldx_sign_tables *signs;
    float shift;           /* added to the distance of every quantised row */
    const uint64_t *words; /* its packed bits, under hamming */
    float at_zero;         /* the distance of a row of zeros, for codes that are not residual */
} ldx_ivf_query;

/* A query at one list. */
typedef struct ldx_ivf_probe {
    const ldx_ivf_query *query;
    float gap;       /* from the query to the list's centroid */
    float base;      /* the distance of a row that lay at the centroid */
    float limit;     /* for ldx_signs_bound, which gives the next two */
    float *bounds;   /* less `base` */
    uint16_t *masks; /* the rows that may lie within the limit */
} ldx_ivf_probe;

size_t ldx_ivf_query_bytes(const ldx_coder *coder);
/* `vector` has ldx_ivf_vector_length. `storage` has ldx_ivf_query_bytes and is aligned to 64. */
ldx_ivf_query ldx_ivf_query_prepare(const ldx_coder *coder, const float *vector, void *storage,
                                    float *scratch);
ldx_ivf_probe ldx_ivf_probe_at(const ldx_coder *coder, const ldx_ivf_query *query, size_t list);

/* The distance of a row that lay at the list's origin. */
static inline float ldx_ivf_origin_base(const ldx_coder *coder, const ldx_ivf_probe *probe) {
    return coder->model->shape.is_residual ? probe->base : probe->query->at_zero;
}

struct ldx_quantiser {
    size_t (*record_bytes)(const ldx_ivf_shape *shape);
    /* Fills the quantiser's part of a model that has its centroids. `lists` has the list of each
     * sampled row if codes are residual and `trains_on_rows`. Optional. */
    ldx_status (*train)(ldx_context *ctx, const ldx_sample *sample, const uint32_t *lists,
                        uint64_t seed, ldx_ivf_model *model);
    bool trains_on_rows;
    /* Optional. */
    ldx_status (*prepare_encoding)(ldx_context *ctx, ldx_arena *arena, ldx_coder *coder);
    ldx_status (*encode)(ldx_context *ctx, const ldx_coder *coder, const float *vectors,
                         const uint32_t *lists, size_t count, uint8_t *records, float *scratch);
    size_t encoding_scratch_rows;

    size_t (*body_bytes)(const ldx_coder *coder, size_t rows);
    void (*arrange)(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                    uint8_t *body, float *scratch);
    /* The vector that a record stands for. NULL if records hold their signs. */
    void (*decode)(const ldx_coder *coder, size_t list, const uint8_t *record, float *vector);
    /* Starts loading rows that are about to be scored. Optional. */
    void (*fetch)(const ldx_coder *coder, const ldx_ivf_list *list, const uint32_t *rows,
                  size_t count);
    void (*score)(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                  const uint32_t *rows, size_t count, float *distances, float *scratch);
};

/* A flat record is the vector's floats; an SQ or PQ record is a byte for each code. */
extern const ldx_quantiser ldx_flat_quantiser, ldx_sq_quantiser, ldx_pq_quantiser, ldx_rq_quantiser;
/* Flat under hamming: a record is the packed bits. */
extern const ldx_quantiser ldx_bit_quantiser;

/* An RQ record is a byte for each level, padded with zeros to a multiple of 64, then these. With u
 * a level less the middle one, a distance is the probe's base + add + scale * <rotated query, u>.
 * The sign pair takes u as 0.5 or -0.5 by the level's top bit. */
typedef struct ldx_rq_factors {
    float sign_add, sign_scale;
    float sign_error; /* the length of what the signs miss of the residual */
    float add, scale;
} ldx_rq_factors;

/* Lance's files add dot's 1 to both adds, which rounds away those of very short vectors. */
static inline bool ldx_rq_adds_are_rounded(const ldx_ivf_shape *shape) {
    return shape->metric == LDX_METRIC_DOT && shape->rotation == LDX_ROTATION_FOLDED;
}

static inline size_t ldx_rq_level_bytes(const ldx_ivf_shape *shape) {
    return ldx_round_up(shape->dimension, 64);
}

/* Distances weigh the product of query and residual by minus this. */
static inline float ldx_ivf_product_weight(const ldx_ivf_shape *shape) {
    return shape->metric == LDX_METRIC_L2 ? 2 : 1;
}

/* Cosine distance is taken as half the squared distance between unit vectors, which puts a zero
 * vector at 0.5 instead of 1. This is what to add for a row whose squared length is about `square`.
 */
static inline float ldx_ivf_zero_correction(const ldx_ivf_shape *shape, float square) {
    return shape->metric == LDX_METRIC_COSINE && square < 0.04f ? (1 - square) / 2 : 0;
}

#endif
