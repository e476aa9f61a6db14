/* Builds that run at once in a session share its memory budget. Each reserves what it needs, and
 * waits while others hold too much. That changes when a build runs, and never what it writes. */
#ifndef LDX_ENGINE_WRITE_RESERVATION_H
#define LDX_ENGINE_WRITE_RESERVATION_H

#include "engine/write/recipe.h"

/* Starts zeroed, and is released by the thread that took it. */
typedef struct ldx_reservation {
    ldx_session *session;
    size_t bytes;
} ldx_reservation;

/* What some work would take with memory to spare. */
typedef struct ldx_memory_need {
    uint64_t data;  /* for its rows */
    uint64_t fixed; /* for readers and writers, which few rows do not fill */
} ldx_memory_need;

/* For a segment of `rows` rows, whose data files have `bytes`. */
LDX_MUST_USE ldx_status ldx_memory_for_segment(ldx_context *ctx, const ldx_recipe *recipe,
                                               uint64_t rows, uint64_t bytes,
                                               ldx_memory_need *need);
/* For a model of `model_rows` rows, from a sample of at most `rows`. */
LDX_MUST_USE ldx_status ldx_memory_for_model(ldx_context *ctx, const ldx_recipe *recipe,
                                             uint64_t model_rows, uint64_t rows,
                                             ldx_memory_need *need);

/* Waits until the need fits, or the call is cancelled. Small work never waits. Nor does a thread
 * that has a reservation: its progress callback has started another build, and the first cannot end
 * before that one. */
LDX_MUST_USE ldx_status ldx_reservation_take(ldx_context *ctx, ldx_session *session,
                                             ldx_memory_need need, ldx_reservation *reservation);
void ldx_reservation_release(ldx_reservation *reservation);

#endif
