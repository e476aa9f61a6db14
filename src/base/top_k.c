/* A binary heap with the farthest hit at its root. */
#include "base/top_k.h"

static bool is_farther(ldx_hit a, ldx_hit b) {
    return a.rank > b.rank || (a.rank == b.rank && a.position > b.position);
}

/* Puts `hit` in the place of the root of a heap of `count`. */
static void replace_farthest(ldx_hit *hits, size_t count, ldx_hit hit) {
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_farther(hits[child + 1], hits[child]);
        if (!is_farther(hits[child], hit))
            break;
        hits[at] = hits[child];
    }
    hits[at] = hit;
}

void ldx_top_k_offer(ldx_top_k *top, uint64_t position, float distance) {
    ldx_top_k_offer_bounded(top, position, distance, distance);
}

void ldx_top_k_offer_bounded(ldx_top_k *top, uint64_t position, float distance, float bound) {
    distance = isnan(distance) ? INFINITY : distance;
    ldx_hit hit = {position, distance, bound > distance ? bound : distance};
    if (top->count < top->k) {
        size_t at = top->count++;
        for (; at > 0 && is_farther(hit, top->hits[(at - 1) / 2]); at = (at - 1) / 2)
            top->hits[at] = top->hits[(at - 1) / 2];
        top->hits[at] = hit;
    } else if (top->count > 0 && is_farther(top->hits[0], hit)) {
        replace_farthest(top->hits, top->count, hit);
    }
}

void ldx_top_k_sort(ldx_top_k *top) {
    for (size_t count = top->count; count-- > 1;) {
        ldx_hit farthest = top->hits[0];
        replace_farthest(top->hits, count, top->hits[count]);
        top->hits[count] = farthest;
    }
}
