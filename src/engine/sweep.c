/* One lock guards the stretches, and is taken once a step. */
#include "engine/sweep.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/permits.h"
#include "base/pool.h"
#include "index/source.h"

/* A stretch is worth splitting from this size, or from this many files, on. */
enum { LEAST_SPLIT_BYTES = 4 << 20, LEAST_SPLIT_PARTS = 4 };
enum { MOST_WAITING_LANES = 30, LEAST_PART_SPLIT_BYTES = 512 << 20 /* several row groups */ };

typedef struct stretch {
    uint64_t next; /* a row of the set, or at least `end` */
    uint64_t end;
} stretch;

typedef struct sweeper {
    const ldx_sweep *sweep;
    pthread_mutex_t lock;
    stretch *stretches;   /* one for each lane */
    ldx_permits *permits; /* NULL if every lane is a worker */
    atomic_bool failed;
} sweeper;

static uint64_t rows_left(stretch of) { return of.next < of.end ? of.end - of.next : 0; }

/* The middle, or the start of a part near it. 0 if the stretch is better left whole. */
static uint64_t split_point(const ldx_sweep *sweep, stretch whole, bool keeps_parts) {
    uint64_t rows = rows_left(whole);
    if (rows < 2)
        return 0;
    const ldx_snapshot *snapshot = sweep->snapshot;
    size_t parts = ldx_snapshot_part_at(snapshot, whole.end - 1) -
                   ldx_snapshot_part_at(snapshot, whole.next) + 1;
    if (rows < LEAST_SPLIT_BYTES / sweep->row_bytes && parts < LEAST_SPLIT_PARTS)
        return 0;
    uint64_t middle = whole.next + rows / 2;
    ldx_range part = snapshot->parts[ldx_snapshot_part_at(snapshot, middle)].rows;
    if (keeps_parts && parts > 1)
        return part.first > whole.next ? part.first : ldx_range_end(part);
    if (keeps_parts && rows < LEAST_PART_SPLIT_BYTES / sweep->row_bytes)
        return 0;
    if (middle - part.first <= rows / 8)
        return part.first;
    return ldx_range_end(part) - middle <= rows / 8 ? ldx_range_end(part) : middle;
}

/* Gives an idle lane the far half of the longest stretch. */
static bool take_over_half(sweeper *state, stretch *idle) {
    const ldx_sweep *sweep = state->sweep;
    stretch *longest = state->stretches;
    size_t busy = 0;
    for (stretch *each = state->stretches; each < state->stretches + sweep->lanes; each++) {
        busy += rows_left(*each) > 0;
        if (rows_left(*each) > rows_left(*longest))
            longest = each;
    }
    /* Entering a part may mean fetching its start again, which only an idle worker is worth. */
    bool keeps_parts = busy >= sweep->workers && !sweep->snapshot->format->seeks_freely;
    uint64_t split = split_point(sweep, *longest, keeps_parts);
    if (split == 0)
        return false;
    *idle = (stretch){ldx_rowset_next(sweep->rows, split), longest->end};
    longest->end = split;
    return true;
}

static ldx_range next_span(sweeper *state, size_t lane) {
    stretch *own = &state->stretches[lane];
    pthread_mutex_lock(&state->lock);
    while (rows_left(*own) == 0 && take_over_half(state, own))
        continue;
    ldx_range span = {own->next, LDX_MIN(rows_left(*own), state->sweep->step_rows)};
    if (span.count > 0)
        own->next = ldx_rowset_next(state->sweep->rows, ldx_range_end(span));
    pthread_mutex_unlock(&state->lock);
    return span;
}

static ldx_status take_steps(ldx_context *ctx, sweeper *state, size_t lane) {
    const ldx_sweep *sweep = state->sweep;
    ldx_range span = next_span(state, lane);
    if (span.count == 0)
        return LDX_OK;
    for (; span.count > 0; span = next_span(state, lane)) {
        if (atomic_load(&state->failed))
            return LDX_OK;
        LDX_TRY(sweep->step(ctx, sweep->payload, span, lane));
        LDX_TRY(ldx_poll(ctx));
    }
    return sweep->finish ? sweep->finish(ctx, sweep->payload, lane) : LDX_OK;
}

static ldx_status run_lane(ldx_context *ctx, void *payload, size_t lane, size_t worker) {
    (void)worker;
    sweeper *state = payload;
    ldx_permit_acquire(ctx, state->permits);
    ldx_status status = take_steps(ctx, state, lane);
    if (state->permits)
        ldx_permit_release(ctx);
    if (status != LDX_OK)
        atomic_store(&state->failed, true);
    return status;
}

/* The whole set as one stretch, found by bisection from its far end. */
static stretch extent_of(const ldx_rowset *rows) {
    stretch extent = {ldx_rowset_next(rows, 0), rows->size};
    for (uint64_t low = extent.next; low < extent.end;) {
        uint64_t middle = low + (extent.end - low) / 2;
        uint64_t found = ldx_rowset_next(rows, middle);
        if (found < extent.end)
            low = found + 1;
        else
            extent.end = middle;
    }
    return extent;
}

size_t ldx_sweep_lanes(const ldx_snapshot *snapshot, size_t workers) {
    return workers + (ldx_store_is_remote(snapshot->store) ? MOST_WAITING_LANES : 0);
}

size_t ldx_sweep_worker(const ldx_context *ctx, size_t lane) {
    return ctx->permits ? ctx->permit : lane;
}

/* The workers' memory is their caller's concern; the other lanes' is the network's. */
static ldx_status run_waiting_lanes(ldx_context *ctx, sweeper *state) {
    const ldx_sweep *sweep = state->sweep;
    state->permits = ldx_permits_new(ctx, sweep->workers);
    if (!state->permits)
        return LDX_NO_MEMORY;
    size_t extra =
        ldx_transfer_reserve(ctx->runtime, sweep->lanes - sweep->workers, LDX_SCAN_THREAD_BYTES, 0);
    ldx_status status = ldx_parallel_waits(ctx, sweep->workers + extra, run_lane, state);
    ldx_transfer_return(ctx->runtime, extra * LDX_SCAN_THREAD_BYTES);
    ldx_permits_free(state->permits);
    return status;
}

ldx_status ldx_sweep_run(ldx_context *ctx, const ldx_sweep *sweep) {
    sweeper state = {.sweep = sweep};
    state.stretches = ldx_alloc_zeroed(ctx, sweep->lanes, sizeof(stretch));
    if (!state.stretches)
        return LDX_NO_MEMORY;
    state.stretches[0] = extent_of(sweep->rows);
    size_t lanes = split_point(sweep, state.stretches[0], false) ? sweep->lanes : 1;
    pthread_mutex_init(&state.lock, NULL);
    ldx_status status = lanes > sweep->workers ? run_waiting_lanes(ctx, &state)
                                               : ldx_parallel_for(ctx, lanes, run_lane, &state);
    pthread_mutex_destroy(&state.lock);
    ldx_free(state.stretches);
    return status;
}
