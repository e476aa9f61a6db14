/* Shares a pass over rows among threads.
 *
 * Starting to read in the middle of a file is costly: a page is decoded for a few rows, and without
 * a page index the pages before it are walked. So each lane takes one long stretch and keeps its
 * readers going, and a lane that is done takes the far half of the longest stretch left.
 *
 * On a remote store a lane mostly waits, so there are more lanes than workers, and a lane needs a
 * permit to compute. */
#ifndef LDX_ENGINE_SWEEP_H
#define LDX_ENGINE_SWEEP_H

#include "table/snapshot.h"

typedef struct ldx_sweep {
    const ldx_snapshot *snapshot;
    const ldx_rowset *rows; /* spans without any of these are passed over */
    size_t row_bytes;       /* about what reading a row costs */
    size_t step_rows;
    size_t lanes;   /* with 1, steps come in order; fewer may be used */
    size_t workers; /* how many lanes compute at once */
    /* A span of at most `step_rows` positions. The steps of one lane never run at once. */
    ldx_status (*step)(ldx_context *ctx, void *payload, ldx_range span, size_t lane);
    /* After the lane's last step, if it took any. Optional. */
    ldx_status (*finish)(ldx_context *ctx, void *payload, size_t lane);
    void *payload;
} ldx_sweep;

/* The most lanes that are worth having for this many workers. */
size_t ldx_sweep_lanes(const ldx_snapshot *snapshot, size_t workers);
/* Within a step: a number below `workers` that no other lane has until this one next reads. */
size_t ldx_sweep_worker(const ldx_context *ctx, size_t lane);

LDX_MUST_USE ldx_status ldx_sweep_run(ldx_context *ctx, const ldx_sweep *sweep);

#endif
