/* Vectors as compact records, which graphs are linked and walked by. A record is the codes of a
 * vector less a common centre, then its factors. With 7 bits, the codes are a byte row. */
#ifndef LDX_INDEX_GRAPH_CODES_H
#define LDX_INDEX_GRAPH_CODES_H

#include "base/context.h"
#include "simd/kernels.h"
#include "simd/prefetch.h"

typedef struct ldx_code_factors {
    float scale;
    float square; /* of the rounded vector's length */
    float error;  /* the squared length of what rounding lost */
    int32_t sum;  /* of the codes less their zero; only for 7 bits */
} ldx_code_factors;

/* With no bytes yet. `has_pairs` chooses 4 bits. */
static inline ldx_code_rows ldx_code_layout(size_t dimension, bool has_pairs) {
    size_t length = ldx_round_up(ldx_divide_up(dimension, 1 + has_pairs), 64);
    return (ldx_code_rows){NULL, length + sizeof(ldx_code_factors), length, has_pairs};
}

static inline size_t ldx_code_count(const ldx_code_rows *codes) {
    return codes->length << codes->has_pairs;
}

static inline int32_t ldx_code_zero(const ldx_code_rows *codes) {
    return codes->has_pairs ? 8 : LDX_BYTE_ZERO;
}

static inline const uint8_t *ldx_code_record(const ldx_code_rows *codes, size_t row) {
    return codes->bytes + row * codes->stride;
}

static inline const ldx_code_factors *ldx_code_factors_of(const ldx_code_rows *codes, size_t row) {
    return (const void *)(ldx_code_record(codes, row) + codes->length);
}

static inline void ldx_code_prefetch(const ldx_code_rows *codes, const uint32_t *rows,
                                     size_t count) {
    for (size_t at = 0; at < count; at++)
        ldx_prefetch(ldx_code_record(codes, rows[at]), codes->stride);
}

/* `scratch` has 3 * ldx_code_count floats, and `vector` may be its start. */
void ldx_code_encode(const ldx_code_rows *layout, const float *vector, const float *centre,
                     size_t dimension, float *scratch, uint8_t *record);

enum { LDX_MOST_CODE_COLUMNS = 1024, LDX_MOST_SCORED_ROWS = 96 };

/* Rows of 7-bit codes as the columns of a panel. `values` has room for them in whole strips. */
typedef struct ldx_code_panel {
    ldx_byte_panel panel;
    int8_t *values;
    _Alignas(64) int32_t starts[LDX_MOST_CODE_COLUMNS];
    float scales[LDX_MOST_CODE_COLUMNS], squares[LDX_MOST_CODE_COLUMNS];
} ldx_code_panel;

void ldx_code_panel_pack(const ldx_code_rows *codes, size_t dimension, const uint32_t *rows,
                         size_t count, ldx_code_panel *panel);
/* The squared distances of up to LDX_MOST_SCORED_ROWS rows, less each row's own square. */
void ldx_code_panel_scores(const ldx_code_rows *codes, const uint32_t *rows, size_t count,
                           const ldx_byte_panel *panel, float *scores);

/* Squared distances from one row of 7-bit codes to others, as rounded. */
void ldx_code_distances(const ldx_code_rows *codes, uint32_t from, const uint32_t *rows,
                        size_t count, float *distances);

#endif
