/* Runs large tasks one by one on all threads and small ones side by side, and clears up. */
#include "engine/write/run.h"

#include "base/memory.h"
#include "base/pool.h"
#include "engine/write/document.h"
#include "engine/write/model.h"
#include "engine/write/reservation.h"

/* Below this, a task's own loops are too short to keep every thread busy. */
enum { SMALL_TASK_ROWS = 200000 };

struct ldx_task_result {
    ldx_descriptor *descriptor;
    bool reused;
};

/* Tasks that run side by side. */
typedef struct batch {
    ldx_run *run;
    size_t first;
} batch;

static ldx_status run_task(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const batch *tasks = payload;
    size_t at = tasks->first + item;
    struct ldx_task_result *result = &tasks->run->results[at];
    return ldx_task_run(ctx, &tasks->run->worker, ldx_job_plan_at(&tasks->run->plan, at),
                        &result->descriptor, &result->reused);
}

/* It is small if each thread could run such a task, all in memory, within the budget. */
static ldx_status weigh_task(ldx_context *ctx, const ldx_run *run, size_t at, ldx_memory_need *need,
                             bool *small) {
    const ldx_task *task = ldx_job_plan_at(&run->plan, at);
    LDX_TRY(ldx_memory_for_segment(ctx, run->worker.recipe, task->rows, task->bytes, need));
    *small = task->rows <= SMALL_TASK_ROWS &&
             need->data + need->fixed <= ldx_working_budget(ctx) / ldx_thread_count(ctx);
    return LDX_OK;
}

/* The most that the tasks take at any time. */
static ldx_status find_need(ldx_context *ctx, const ldx_run *run, ldx_memory_need *most) {
    *most = (ldx_memory_need){0};
    for (size_t at = 0; at < run->task_count; at++) {
        ldx_memory_need need;
        bool small;
        LDX_TRY(weigh_task(ctx, run, at, &need, &small));
        size_t at_once = small ? LDX_MIN(run->task_count, ldx_thread_count(ctx)) : 1;
        most->data = LDX_MAX(most->data, need.data * at_once);
        most->fixed = LDX_MAX(most->fixed, need.fixed * at_once);
    }
    return LDX_OK;
}

static ldx_status run_all(ldx_context *ctx, ldx_run *run) {
    /* The lease is renewed between batches. */
    size_t most_at_once = 64 * ldx_thread_count(ctx);
    for (batch tasks = {.run = run}; tasks.first < run->task_count;) {
        size_t count = 0;
        ldx_memory_need need;
        for (bool small = true;
             small && count < most_at_once && tasks.first + count < run->task_count; count += small)
            LDX_TRY(weigh_task(ctx, run, tasks.first + count, &need, &small));
        LDX_TRY(ldx_job_hold(ctx, &run->job));
        LDX_TRY(count > 1 ? ldx_parallel_for(ctx, count, run_task, &tasks)
                          : run_task(ctx, &tasks, 0, 0));
        tasks.first += LDX_MAX(count, 1);
    }
    return LDX_OK;
}

ldx_status ldx_run_tasks(ldx_context *ctx, const ldx_recipe *recipe, ldx_run *run,
                         ldx_descriptors *descriptors) {
    size_t count = ldx_job_plan_count(&run->plan);
    if (count == 0)
        return LDX_OK;
    run->results = ldx_alloc_zeroed(ctx, count, sizeof *run->results);
    if (!run->results)
        return LDX_NO_MEMORY;
    run->task_count = count;
    ldx_buffer *model = &run->plan.model.bytes;
    if (model->size == 0)
        LDX_TRY(ldx_model_load(ctx, &run->job, &run->plan, model));
    run->worker = (ldx_worker){
        .recipe = recipe, .job = &run->job, .plan = &run->plan, .model = ldx_buffer_bytes(model)};
    uint64_t rows = 0;
    for (size_t at = 0; at < count; at++)
        rows += ldx_job_plan_at(&run->plan, at)->rows;
    ldx_memory_need need;
    ldx_reservation reservation = {0};
    LDX_TRY(find_need(ctx, run, &need));
    LDX_TRY(ldx_reservation_take(ctx, recipe->view->session, need, &reservation));
    ldx_progress_stage(ctx, "build", rows);
    ldx_status status = run_all(ctx, run);
    ldx_reservation_release(&reservation);
    LDX_TRY(status);
    for (size_t at = 0; at < count; at++) {
        run->reused += run->results[at].reused;
        LDX_TRY(ldx_descriptors_add(ctx, descriptors, run->results[at].descriptor));
    }
    return LDX_OK;
}

/* Only those that this run wrote: an earlier run's may have been committed since. */
static void discard_segments(ldx_context *ctx, const ldx_run *run) {
    for (size_t at = 0; at < run->task_count; at++) {
        const struct ldx_task_result *result = &run->results[at];
        if (!result->descriptor || result->reused)
            continue;
        ldx_segment_record record = {0};
        size_t next = 0;
        if (ldx_descriptor_record(ctx, result->descriptor, run->worker.recipe->catalog, &record) ==
            LDX_OK)
            for (const char *path; (path = ldx_file_set_next_path(&record.files, &next));) {
                ldx_store_remove(ctx, record.files.store, path);
                ldx_prune_folders(ctx, run->job.view, path);
            }
        ldx_segment_record_release(&record);
    }
}

/* An identical build may have taken this run's segments, and committed them. */
static ldx_status discard_if_uncommitted(ldx_context *ctx, const ldx_run *run) {
    const ldx_view *planned = run->job.view;
    ldx_view *latest;
    LDX_TRY(ldx_view_open_latest(ctx, planned, &latest));
    bool is_unchanged = latest->catalog_count == planned->catalog_count;
    for (size_t at = 0; is_unchanged && at < planned->catalog_count; at++)
        is_unchanged = latest->catalogs[at]->version == planned->catalogs[at]->version;
    ldx_view_release(latest);
    if (is_unchanged)
        discard_segments(ctx, run);
    return LDX_OK;
}

static ldx_status clear_up(ldx_context *ctx, ldx_run *run, bool discards) {
    bool is_shared;
    LDX_TRY(ldx_job_clear_unless_shared(ctx, &run->job, &is_shared));
    return discards && !is_shared ? discard_if_uncommitted(ctx, run) : LDX_OK;
}

void ldx_run_end(const ldx_context *ctx, ldx_run *run, ldx_status status,
                 const ldx_outcome *outcome) {
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    bool is_refused = ldx_status_is_verdict(status) && !outcome->may_have_committed;
    if (run->job.held_lease && (status == LDX_OK || is_refused))
        clear_up(&cleanup, run, is_refused); /* what it fails to remove is left to gc */
    ldx_job_release(ctx, &run->job);
    for (size_t at = 0; at < run->task_count; at++)
        ldx_descriptor_release(run->results[at].descriptor);
    ldx_free(run->results);
    ldx_job_plan_release(&run->plan);
    *run = (ldx_run){0};
}
