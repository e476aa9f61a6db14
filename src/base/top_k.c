/* A binary heap with the farthest hit at its root. */
#include "base/top_k.h"

#include "base/id_map.h"

static bool loses_tie(const ldx_top_k *top, uint64_t a, uint64_t b) {
    return top->row_ids ? ldx_id_map_id(top->row_ids, a) > ldx_id_map_id(top->row_ids, b) : a > b;
}

static inline bool is_farther(const ldx_top_k *top, const ldx_hit *a, const ldx_hit *b) {
    if (__builtin_expect(a->rank == b->rank, 0))
        return loses_tie(top, a->position, b->position);
    return a->rank > b->rank;
}

/* Puts `hit` in the place of the root of a heap of `count`. */
static void replace_farthest(ldx_top_k *top, size_t count, ldx_hit hit) {
    ldx_hit *hits = top->hits;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        /* Which child is the farther cannot be predicted, so no branch depends on it. */
        size_t other = LDX_MIN(child + 1, count - 1);
        if (__builtin_expect(hits[other].rank == hits[child].rank && other != child, 0))
            child += loses_tie(top, hits[other].position, hits[child].position);
        else
            child += hits[other].rank > hits[child].rank;
        if (!is_farther(top, &hits[child], &hit))
            break;
        hits[at] = hits[child];
    }
    hits[at] = hit;
}

void ldx_top_k_offer(ldx_top_k *top, uint64_t position, double distance) {
    ldx_top_k_offer_bounded(top, position, distance, distance);
}

void ldx_top_k_offer_bounded(ldx_top_k *top, uint64_t position, double distance, double bound) {
    distance = isnan(distance) ? INFINITY : distance;
    ldx_hit hit = {position, distance, bound > distance ? bound : distance};
    if (top->count == top->k) {
        if (top->count > 0 && is_farther(top, top->hits, &hit))
            replace_farthest(top, top->count, hit);
    } else if (!top->has_radius || hit.rank <= top->radius) {
        size_t at = top->count++;
        for (; at > 0 && is_farther(top, &hit, &top->hits[(at - 1) / 2]); at = (at - 1) / 2)
            top->hits[at] = top->hits[(at - 1) / 2];
        top->hits[at] = hit;
    }
}

void ldx_top_k_sort(ldx_top_k *top) {
    for (size_t count = top->count; count-- > 1;) {
        ldx_hit farthest = top->hits[0];
        replace_farthest(top, count, top->hits[count]);
        top->hits[count] = farthest;
    }
}
