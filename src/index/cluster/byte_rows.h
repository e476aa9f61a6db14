/* Vectors as bytes, so that comparing many with many is an integer matrix product. Each vector is
 * taken relative to a common centre and has a scale of its own. */
#ifndef LDX_INDEX_CLUSTER_BYTE_ROWS_H
#define LDX_INDEX_CLUSTER_BYTE_ROWS_H

#include "base/arena.h"
#include "simd/kernels.h"

/* Borrowed rows, which need not lie together. */
typedef struct ldx_byte_rows {
    size_t count;
    const uint8_t *const *bytes;
    const float *scales;
} ldx_byte_rows;

static inline size_t ldx_byte_row_length(size_t dimension) { return ldx_round_up(dimension, 4); }

static inline ldx_byte_rows ldx_byte_rows_slice(ldx_byte_rows rows, size_t first, size_t most) {
    return (ldx_byte_rows){LDX_MIN(rows.count - first, most), rows.bytes + first,
                           rows.scales + first};
}

/* Returns the row's scale, and leaves vector - centre in `centred`. `centre` may be NULL. */
float ldx_byte_row_from(const float *vector, const float *centre, size_t dimension, float *centred,
                        uint8_t *bytes);

typedef struct ldx_rounding {
    float square; /* of the rounded vector's length */
    float error;  /* its squared distance from the exact one */
} ldx_rounding;

/* `spare` has room for a vector. */
ldx_rounding ldx_byte_row_rounding(const uint8_t *bytes, float scale, const float *exact,
                                   size_t dimension, float *spare);

/* Room for up to `capacity` vectors as byte rows. */
typedef struct ldx_byte_batch {
    size_t dimension;
    uint8_t **bytes;
    float *scales;
    float *squares; /* of each row's length */
    float *centred;
} ldx_byte_batch;

LDX_MUST_USE ldx_status ldx_byte_batch_init(ldx_context *ctx, ldx_arena *arena, size_t capacity,
                                            size_t dimension, ldx_byte_batch *batch);
ldx_byte_rows ldx_byte_batch_fill(ldx_byte_batch *batch, const float *vectors, size_t count,
                                  const float *centre);

/* What a row's score against a panel's vector means. */
typedef enum ldx_panel_score {
    LDX_SCORE_DISTANCE, /* squared L2, less the row's own `squares` */
    LDX_SCORE_NEGATED_DOT
} ldx_panel_score;

/* For rows taken relative to `centre`, which may be NULL. Padding columns score FLT_MAX. */
LDX_MUST_USE ldx_status ldx_byte_panel_pack(ldx_context *ctx, ldx_arena *arena,
                                            const float *vectors, size_t count, size_t dimension,
                                            const float *centre, ldx_panel_score score,
                                            ldx_byte_panel *panel);

/* Up to `most` columns from `first` on. Both are multiples of LDX_BYTE_PANEL_WIDTH. */
static inline ldx_byte_panel ldx_byte_panel_slice(ldx_byte_panel panel, size_t first, size_t most) {
    return (ldx_byte_panel){LDX_MIN(panel.columns - first, most),
                            panel.length,
                            panel.values + first * panel.length,
                            panel.starts + first,
                            panel.scales + first,
                            panel.biases + first};
}

#endif
