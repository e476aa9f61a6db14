#include "index/ivf/crowding.h"

static const double MOST_RISE = 1.5;

/* Of those segments that have the model of `leader`. Pairs are counted, so that few rows in many
 * lists do not look crowded. */
static double crowding(const ldx_index *leader, ldx_index *const *segments, size_t count) {
    size_t lists = ((const ldx_ivf_segment *)leader)->file->shape.lists;
    double rows = 0, pairs = 0;
    for (size_t list = 0; list < lists; list++) {
        double size = 0;
        for (size_t at = 0; at < count; at++)
            if (ldx_ivf_share_model(leader, segments[at]))
                size += (double)((const ldx_ivf_segment *)segments[at])->file->sizes[list];
        rows += size;
        pairs += size * (size - 1);
    }
    return rows > 1 ? fmax(pairs * (double)lists / (rows * (rows - 1)), 1) : 1;
}

double ldx_ivf_first_crowding(const ldx_ivf_segment *segment) {
    ldx_index *alone = (ldx_index *)&segment->base;
    return segment->first_crowding > 0 ? segment->first_crowding : crowding(alone, &alone, 1);
}

bool ldx_ivf_is_crowded(ldx_index *const *segments, size_t count) {
    const ldx_index *largest = NULL;
    for (size_t at = 0; at < count; at++)
        largest = !largest || segments[at]->entries > largest->entries ? segments[at] : largest;
    return largest && crowding(largest, segments, count) >
                          MOST_RISE * ldx_ivf_first_crowding((const ldx_ivf_segment *)largest);
}
