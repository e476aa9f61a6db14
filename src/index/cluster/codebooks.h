/* Product quantisation (Jegou, Douze and Schmid): each stretch of a vector's dimensions is replaced
 * by the nearest word of its own codebook. Stretches are a few floats wide, too narrow for byte
 * rows, so many rows at once are compared with one word. */
#ifndef LDX_INDEX_CLUSTER_CODEBOOKS_H
#define LDX_INDEX_CLUSTER_CODEBOOKS_H

#include "base/arena.h"

/* Training looks at no more rows than this. */
enum { LDX_CODEBOOK_TRAINING_ROWS = 1 << 15 };

typedef struct ldx_codebooks {
    size_t dimension;
    size_t subspaces;
    size_t words;  /* in each codebook; at most 256 */
    float *values; /* [subspaces][words][the subspace's width] */
} ldx_codebooks;

/* A subspace's first dimension. Where they cannot be equal, the first ones are one wider. */
static inline size_t ldx_subspace_start(size_t dimension, size_t subspaces, size_t subspace) {
    return subspace * (dimension / subspaces) + LDX_MIN(subspace, dimension % subspaces);
}

typedef struct ldx_float_rows {
    size_t count;
    /* Gives `count` values of a row from `first` on. Thread-safe. */
    void (*read)(const void *payload, size_t row, size_t first, size_t count, float *values);
    const void *payload;
} ldx_float_rows;

/* Fills the values, the same for any number of threads. Rows should come in random order, and there
 * is at least one. */
LDX_MUST_USE ldx_status ldx_codebooks_train(ldx_context *ctx, ldx_float_rows rows, uint64_t seed,
                                            ldx_codebooks codebooks);

/* Codebooks made ready for encoding. Safe for many threads. */
typedef struct ldx_word_finder ldx_word_finder;

/* NULL when out of memory. */
const ldx_word_finder *ldx_word_finder_new(ldx_context *ctx, ldx_arena *arena,
                                           ldx_codebooks codebooks);
/* Writes a byte for each subspace of each row. */
LDX_MUST_USE ldx_status ldx_find_words(ldx_context *ctx, const ldx_word_finder *finder,
                                       ldx_float_rows rows, uint8_t *codes);

#endif
