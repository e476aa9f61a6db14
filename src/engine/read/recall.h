/* Measuring recall against exact answers: for ldx_eval, and to meet a target recall with a kind
 * that does not stop by itself. */
#ifndef LDX_ENGINE_READ_RECALL_H
#define LDX_ENGINE_READ_RECALL_H

#include "engine/read/searcher.h"

/* A smaller difference in recall is noise. */
#define LDX_LEAST_RECALL_GAIN 0.001

typedef struct ldx_recall_point {
    uint64_t effort;
    double recall;
    double seconds;
} ldx_recall_point;

/* Starts zeroed but for the inputs. */
typedef struct ldx_recall_trial {
    ldx_searcher *searcher;
    const float
        *queries; /* NULL to sample about `count` rows, which are not their own neighbours */
    size_t count;
    bool is_timed; /* each effort then runs twice, the first time to fill the caches */

    double exact_seconds;
    ldx_buffer points; /* of ldx_recall_point */

    ldx_buffer sampled_vectors, sampled_positions;
    ldx_hits truth, found;
} ldx_recall_trial;

/* Measures rising efforts until `enough` recall is reached, or more effort brings no more. */
LDX_MUST_USE ldx_status ldx_recall_trial_run(ldx_context *ctx, ldx_recall_trial *trial,
                                             double enough);
/* After that, measures the search as the searcher has it set. */
LDX_MUST_USE ldx_status ldx_recall_trial_measure(ldx_context *ctx, ldx_recall_trial *self,
                                                 ldx_recall_point *point);
void ldx_recall_trial_release(ldx_recall_trial *trial);

#endif
