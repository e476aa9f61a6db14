/* Nodes that may not be returned have places in the beam too, so counting in places makes a
 * filtered walk one for a larger k. */
#include "index/graph/progress.h"

#include "index/stop_rule.h"
#include "index/stop_weights.h"

/* The beam must reach this many standard errors of an estimate beyond the last hit. */
static const float LEAST_MARGIN = 0.5f;

size_t ldx_walk_first_width(const ldx_top_k *best) {
    size_t hits = LDX_MAX(ldx_top_k_limit(best) < INFINITY ? 0 : best->k, LDX_LEAST_EVIDENCE);
    return hits + hits / 16 + 3;
}

/* The best nodes that may be returned. */
typedef struct leaders {
    float *estimates;
    size_t count, last_place;
    size_t wanted_count; /* the first of them, which could enter the heap */
} leaders;

static ldx_status find_leaders(ldx_context *ctx, ldx_walker *walker, const ldx_top_k *best,
                               leaders *found) {
    LDX_TRY(ldx_buffer_resize(ctx, &walker->log.places, walker->met * sizeof(uint32_t)));
    LDX_TRY(ldx_buffer_resize(ctx, &walker->log.leaders, walker->width * sizeof(float)));
    *found = (leaders){.estimates = LDX_BUFFER_ITEMS(&walker->log.leaders, float)};
    float limit = ldx_top_k_limit(best);
    for (size_t place = 0; place < walker->size; place++) {
        float estimate = ldx_beam_estimate(walker->beam[place]);
        bool is_wanted = found->count < best->k && !(estimate > limit), passes;
        if (!is_wanted && found->count >= LDX_LEAST_EVIDENCE)
            break;
        LDX_TRY(ldx_walk_may_return(ctx, walker, walker->beam[place], &passes));
        if (passes) {
            found->estimates[found->count++] = estimate;
            found->wanted_count += is_wanted;
            found->last_place = place;
        }
    }
    return LDX_OK;
}

/* The mean depth that the walk had come to when it met the nodes up to `last`. */
static float mean_depth(const ldx_walker *walker, float last) {
    const ldx_walk_step *step = LDX_BUFFER_ITEMS(&walker->log.steps, const ldx_walk_step);
    uint32_t *places = LDX_BUFFER_ITEMS(&walker->log.places, uint32_t);
    size_t count = ldx_kernels()->find_at_most(LDX_BUFFER_ITEMS(&walker->log.estimates, float),
                                               walker->met, last, places);
    uint64_t sum = 0;
    for (size_t at = 0; at < count; at++) {
        while (step->end <= places[at])
            step++;
        sum += step->depth;
    }
    return (float)sum / (float)count;
}

static size_t follow_rule(const ldx_walker *walker, double recall, const leaders *found) {
    size_t places = walker->size;
    ldx_metric metric = walker->nodes->file->shape.metric;
    float last_wanted = found->estimates[LDX_MAX(found->wanted_count, 1) - 1];
    ldx_evidence hits = ldx_weigh_distances(found->estimates, found->count, last_wanted, metric,
                                            walker->log.typical);
    float width = (float)places, edge = ldx_beam_estimate(walker->beam[places - 1]);
    float outer_half = edge - ldx_beam_estimate(walker->beam[places / 2]);
    float contrast = walker->log.typical - hits.farthest;
    return ldx_next_width(&(ldx_stop_check){
        .weights = ldx_graph_stop_weights,
        .features = {1, metric == LDX_METRIC_DOT, logf((float)found->last_place + 1), hits.rarity,
                     hits.dimension, logf(width),
                     /* Hits that came late foretell more. */
                     logf(mean_depth(walker, hits.farthest) / width),
                     /* A graph with more links misses less. */
                     logf((float)walker->met / width),
                     /* The local dimension again, from the beam's outer half. */
                     metric == LDX_METRIC_DOT ? 0
                                              : ldx_log_within(fabsf(edge) / outer_half, 4, 300),
                     /* How far the hits stand out from ordinary rows. */
                     ldx_log_within(contrast / hits.spread, 1, 1000),
                     ldx_log_within(contrast / outer_half, 1, 1000)},
        .recall = recall,
        .width = walker->width});
}

ldx_status ldx_walk_next_width(ldx_context *ctx, ldx_walker *walker, const ldx_top_k *best,
                               double recall, size_t *width) {
    leaders found;
    LDX_TRY(find_leaders(ctx, walker, best, &found));
    if (found.wanted_count == walker->width && walker->width < best->k) {
        *width = 2 * walker->width;
        return LDX_OK;
    }
    *width = follow_rule(walker, recall, &found);
    if (*width > walker->width)
        return LDX_OK;
    /* Codes that cannot tell the beam's nodes apart may have kept better ones out. */
    float doubt;
    uint64_t last_hit = walker->beam[found.last_place];
    LDX_TRY(ldx_walk_doubt(ctx, walker, last_hit, &doubt));
    if (!(ldx_beam_estimate(walker->beam[walker->size - 1]) - ldx_beam_estimate(last_hit) >=
          LEAST_MARGIN * doubt))
        *width = walker->width * 5 / 4;
    return LDX_OK;
}
