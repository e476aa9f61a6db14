/* The k nearest rows seen so far, ties going to the lower position. */
#ifndef LDX_BASE_TOP_K_H
#define LDX_BASE_TOP_K_H

#include "base/context.h"

#include <math.h>

typedef struct ldx_hit {
    uint64_t position;
    float distance;
    /* What the k are chosen by. An index that skips rows by a bound which is only probable ranks a
     * row by the greater of its distance and its bound. Skipping is then exact, so the answer does
     * not depend on the order in which rows are met, or on how they are shared out. */
    float rank;
} ldx_hit;

/* Starts as {storage for k hits, k}. `hits` is a heap, farthest first, until it is sorted. */
typedef struct ldx_top_k {
    ldx_hit *hits;
    size_t k;
    size_t count;
} ldx_top_k;

/* A row farther than this cannot enter. */
static inline float ldx_top_k_limit(const ldx_top_k *top) {
    return top->count < top->k ? INFINITY : top->hits[0].rank;
}

/* A NaN distance counts as infinite. */
void ldx_top_k_offer(ldx_top_k *top, uint64_t position, float distance);
void ldx_top_k_offer_bounded(ldx_top_k *top, uint64_t position, float distance, float bound);
/* By rank. No offer may follow. */
void ldx_top_k_sort(ldx_top_k *top);

#endif
