/* The short code of a row: the signs of its rotated residual, and two factors. A scan first bounds
 * every row's distance from these, by table look-ups on 16 rows at once, and scores only the rows
 * that may be near enough. RQ's records hold them, and those of other types are worked out from
 * the record as a list is read. */
#ifndef LDX_INDEX_IVF_SIGNS_H
#define LDX_INDEX_IVF_SIGNS_H

#include "index/ivf/codec.h"

/* A query, as signs meet it. */
typedef struct ldx_sign_tables {
    float step;   /* of the sign table */
    float offset; /* the least product with any signs, plus room for the table's rounding */
    double sum;   /* of `rotated` */
    _Alignas(64) float rotated[]; /* followed by the sign table */
} ldx_sign_tables;

size_t ldx_sign_tables_bytes(const ldx_coder *coder);
void ldx_sign_tables_prepare(const ldx_coder *coder, const float *vector, ldx_sign_tables *tables,
                             float *scratch);

/* The sign factors of a residual whose squared length is `square`. `own` is the part of its
 * distance that does not depend on the query. */
void ldx_sign_factors(const ldx_ivf_shape *shape, float own, float square, ldx_level_sums sums,
                      ldx_rq_factors *factors);
/* `centroid` is in the space of `residual`. */
float ldx_own_part(const ldx_ivf_shape *shape, const float *vector, const float *residual,
                   const float *centroid, size_t length, float square);

/* A multiple of 64. */
size_t ldx_signs_bytes(const ldx_coder *coder, size_t rows);
size_t ldx_signs_scratch_floats(const ldx_coder *coder);
void ldx_signs_arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                       uint8_t *signs, float *scratch);
/* The same in steps, from a file's signs: the first clears those of `rows`, and the second fills
 * `count` of them from `first` on. */
void ldx_signs_clear(const ldx_coder *coder, size_t rows, uint8_t *signs);
void ldx_signs_copy(const ldx_coder *coder, const ldx_stored_signs *stored, size_t first,
                    size_t count, size_t rows, uint8_t *signs);
/* A probable lower bound for every row, for up to LDX_SIGN_QUERIES probes. */
void ldx_signs_bound(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probes,
                     size_t count);

#endif
