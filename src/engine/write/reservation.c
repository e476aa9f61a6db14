/* A waiting build has to look for a cancel anyway, so it polls, and no lock is needed. Only one at
 * a time waits for room. The others wait for that place, so that they cannot starve a large build.
 */
#include "engine/write/reservation.h"

#include "base/clock.h"

#include <unistd.h>

enum {
    SMALL_ONE_IN = 16,     /* of the budget */
    COMPRESSION_RATIO = 4, /* that is assumed of values whose size only the data tells */
};
static const double poll_seconds = 0.005;

/* The reservations and waits of this thread, in any session. */
static _Thread_local size_t held_by_thread;

static ldx_status need_for(ldx_context *ctx, const ldx_recipe *recipe, uint64_t rows,
                           ldx_estimate *estimate, ldx_memory_need *need) {
    LDX_TRY(ldx_recipe_estimate(ctx, recipe, rows, estimate));
    *need = (ldx_memory_need){.fixed = estimate->least_memory +
                                       ldx_thread_count(ctx) * LDX_SCAN_THREAD_BYTES};
    return LDX_OK;
}

ldx_status ldx_memory_for_segment(ldx_context *ctx, const ldx_recipe *recipe, uint64_t rows,
                                  uint64_t bytes, ldx_memory_need *need) {
    ldx_estimate estimate;
    LDX_TRY(need_for(ctx, recipe, rows, &estimate, need));
    need->data = 2 * estimate.file_bytes + rows * recipe->spec.dimension * sizeof(float);
    if (!ldx_kind_is_vector(recipe->spec.kind) && ldx_type_width(&recipe->spec.column->type) == 0)
        need->data += bytes * COMPRESSION_RATIO;
    return LDX_OK;
}

ldx_status ldx_memory_for_model(ldx_context *ctx, const ldx_recipe *recipe, uint64_t model_rows,
                                uint64_t rows, ldx_memory_need *need) {
    ldx_estimate estimate;
    LDX_TRY(need_for(ctx, recipe, model_rows, &estimate, need));
    need->data = LDX_MIN(estimate.sample_rows, rows) * recipe->spec.dimension * sizeof(float);
    return LDX_OK;
}

/* The threads that held reservations do not exist in a child process. */
static void forget_parent(ldx_session *session) {
    int process = (int)getpid(), known = atomic_exchange(&session->reserved.process, process);
    if (known == 0 || known == process)
        return;
    atomic_store(&session->reserved.bytes, 0);
    atomic_store(&session->reserved.has_waiter, false);
}

static ldx_status wait_for_room(ldx_context *ctx, ldx_session *session, size_t bytes) {
    bool is_next = false, is_announced = false;
    ldx_status status = LDX_OK;
    while (status == LDX_OK) {
        is_next = is_next || !atomic_exchange(&session->reserved.has_waiter, true);
        size_t taken = atomic_load(&session->reserved.bytes);
        if (is_next && (taken == 0 || taken + bytes <= ldx_working_budget(ctx)))
            break;
        if (!is_announced)
            ldx_progress_stage(ctx, "wait for memory", 0);
        is_announced = true;
        ldx_clock_sleep(poll_seconds);
        status = ldx_poll(ctx);
    }
    if (status == LDX_OK)
        atomic_fetch_add(&session->reserved.bytes, bytes);
    if (is_next)
        atomic_store(&session->reserved.has_waiter, false);
    return status;
}

ldx_status ldx_reservation_take(ldx_context *ctx, ldx_session *session, ldx_memory_need need,
                                ldx_reservation *reservation) {
    size_t budget = ldx_working_budget(ctx);
    bool is_small = need.data <= budget / SMALL_ONE_IN;
    /* Small work counts for nothing, or a stream of it would keep a large build waiting. */
    size_t bytes = is_small ? 0 : LDX_MIN(need.data + need.fixed, budget);
    forget_parent(session);
    if (held_by_thread++ > 0 || is_small) {
        atomic_fetch_add(&session->reserved.bytes, bytes);
    } else {
        ldx_status status = wait_for_room(ctx, session, bytes);
        if (status != LDX_OK) {
            held_by_thread--;
            return status;
        }
    }
    *reservation = (ldx_reservation){.session = session, .bytes = bytes};
    return LDX_OK;
}

void ldx_reservation_release(ldx_reservation *reservation) {
    if (!reservation->session)
        return;
    atomic_fetch_sub(&reservation->session->reserved.bytes, reservation->bytes);
    held_by_thread--;
    *reservation = (ldx_reservation){0};
}
