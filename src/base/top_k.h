/* The k nearest rows seen so far, ties going to the lower row id. */
#ifndef LDX_BASE_TOP_K_H
#define LDX_BASE_TOP_K_H

#include "base/context.h"

#include <math.h>

/* Doubles, since floats cannot tell apart all the distances that an exact search must order. */
typedef struct ldx_hit {
    uint64_t position;
    double distance;
    /* What the k are chosen by. An index that skips rows by a bound which is only probable ranks a
     * row by the greater of its distance and its bound. Skipping is then exact, so the answer does
     * not depend on the order in which rows are met, or on how they are shared out. */
    double rank;
} ldx_hit;

/* Starts as {storage for k hits, k}. `hits` is a heap, farthest first, until it is sorted. */
typedef struct ldx_top_k {
    ldx_hit *hits;
    size_t k;
    size_t count;
    bool has_radius; /* no row enters from beyond `radius`, so the heap may never fill */
    double radius;
    const struct ldx_id_map *row_ids; /* NULL if they rise with the positions */
} ldx_top_k;

/* A row farther than this cannot enter. */
static inline double ldx_top_k_exact_limit(const ldx_top_k *top) {
    if (top->count < top->k)
        return top->has_radius ? top->radius : INFINITY;
    return top->hits[0].rank;
}

/* The same for distances that are floats: rounding keeps their order. */
static inline float ldx_top_k_limit(const ldx_top_k *top) {
    return (float)ldx_top_k_exact_limit(top);
}

/* A NaN distance counts as infinite. */
void ldx_top_k_offer(ldx_top_k *top, uint64_t position, double distance);
void ldx_top_k_offer_bounded(ldx_top_k *top, uint64_t position, double distance, double bound);
/* By rank. No offer may follow. */
void ldx_top_k_sort(ldx_top_k *top);

#endif
