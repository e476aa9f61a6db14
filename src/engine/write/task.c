/* Builds a task's segment from the table or from its inputs, or finds it finished. */
#include "engine/write/task.h"

#include "engine/write/document_json.h"
#include "engine/write/file_checks.h"
#include "engine/write/handles.h"
#include "engine/write/join.h"
#include "engine/write/model.h"
#include "engine/write/reservation.h"

#include <stdio.h>
#include <string.h>

enum { RESULT_NAME_SIZE = 32 };

/* A segment in the making. */
typedef struct new_segment {
    char id[LDX_UUID_TEXT_SIZE];
    ldx_segment_record record; /* owns only its files and notes */
    ldx_placed_segment placed;
    ldx_new_index output;
    ldx_provenance provenance;
    ldx_rowset rows;
    ldx_buffer model;
    ldx_access access; /* that its files are written with */
} new_segment;

static void release_new_segment(new_segment *made) {
    if (made->record.files.store)
        ldx_store_remove_rules(made->record.files.store, made);
    ldx_placed_segment_release(&made->placed);
    ldx_file_set_release(&made->record.files);
    json_decref(made->record.notes);
    ldx_buffer_release(&made->output.details);
    json_decref(made->output.notes);
    ldx_rowset_release(&made->rows);
    ldx_buffer_release(&made->model);
}

static ldx_status begin_segment(ldx_context *ctx, const ldx_worker *worker, const ldx_task *task,
                                new_segment *made) {
    const ldx_recipe *recipe = worker->recipe;
    ldx_uuid uuid;
    LDX_TRY(ldx_job_new_uuid(ctx, worker->job, &uuid));
    ldx_uuid_format(&uuid, made->id);
    made->record = ldx_recipe_record(recipe, task->coverage);
    made->record.id = made->id;
    made->record.options = recipe->options;
    made->record.rows = task->rows;
    LDX_TRY(ldx_view_place(ctx, recipe->view, recipe->catalog, &made->record, &made->placed));
    if (made->placed.ids.rows != made->record.rows)
        return ldx_fail(ctx, LDX_CONFLICT,
                        "the task covers %" PRIu64 " rows, but the table now has %" PRIu64
                        " there: they have been rewritten since the plan; plan again",
                        made->record.rows, made->placed.ids.rows);
    made->output.ids = &made->placed.ids;
    made->output.is_private = recipe->catalog == ldx_view_sidecar(recipe->view);
    made->output.files = &made->record.files;
    LDX_TRY(recipe->catalog->ops->locate_files(ctx, recipe->catalog, &made->record));
    const ldx_file_set *files = &made->record.files;
    LDX_TRY(
        ldx_job_protect(ctx, worker->job, recipe->column, recipe->catalog->root, &made->access));
    if (files->sums_prefix)
        LDX_TRY(ldx_store_add_rule(ctx, files->store, made, files->sums_prefix, &made->access));
    return ldx_store_add_rule(ctx, files->store, made, files->prefix, &made->access);
}

/* The build may have read a file under a key that the survey's sample had missed. */
static ldx_status confirm_access(ldx_context *ctx, const ldx_worker *worker, new_segment *made) {
    const ldx_recipe *recipe = worker->recipe;
    ldx_access now;
    LDX_TRY(ldx_job_protect(ctx, worker->job, recipe->column, recipe->catalog->root, &now));
    if (strcmp(now.encryption.key, made->access.encryption.key) == 0)
        return LDX_OK;
    const ldx_file_set *files = &made->record.files;
    bool changed;
    size_t at = 0;
    for (const char *path; (path = ldx_file_set_next_path(files, &at));)
        LDX_TRY(ldx_store_restrict(ctx, files->store, path, &now, &changed));
    return LDX_OK;
}

static ldx_status obtain_model(ldx_context *ctx, const ldx_worker *worker, const ldx_task *task,
                               new_segment *made, ldx_bytes *model) {
    if (task->shares_model) {
        if (worker->model.size == 0)
            LDX_TRY(ldx_model_load(ctx, worker->job, worker->plan, &made->model));
        made->provenance.model_rows = worker->plan->model.rows;
        *model = worker->model.size > 0 ? worker->model : ldx_buffer_bytes(&made->model);
        return LDX_OK;
    }
    LDX_TRY(ldx_view_live_rows_of(ctx, worker->recipe->view, &made->placed.ids, &made->rows));
    uint64_t rows = ldx_rowset_count(&made->rows);
    LDX_TRY(ldx_model_train(ctx, worker->recipe, &made->rows, rows, &made->model));
    made->provenance.model_rows = made->model.size > 0 ? rows : 0;
    *model = ldx_buffer_bytes(&made->model);
    return LDX_OK;
}

static ldx_status build_from_table(ldx_context *ctx, const ldx_worker *worker, const ldx_task *task,
                                   new_segment *made) {
    const ldx_recipe *recipe = worker->recipe;
    LDX_TRY(ldx_recipe_check_budget(ctx, recipe, made->record.rows));
    ldx_bytes model;
    LDX_TRY(obtain_model(ctx, worker, task, made, &model));
    ldx_scan scan = ldx_recipe_scan(recipe, &made->placed.ids);
    LDX_TRY(recipe->spec.kind->build(ctx, &recipe->spec, model, &scan.source, &made->output));
    if (scan.hash.rows != made->record.rows)
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "column '%s' gave %" PRIu64 " rows where the table's metadata has %" PRIu64,
                        recipe->spec.column->name, scan.hash.rows, made->record.rows);
    made->provenance.values = scan.hash;
    made->provenance.invalid = scan.invalid;
    ldx_snapshot *snapshot = recipe->view->snapshot;
    LDX_TRY(
        ldx_invalid_rows_check(ctx, &scan.invalid, snapshot, recipe->column, made->record.rows));
    return ldx_invalid_rows_warn(ctx, &scan.invalid, snapshot, recipe->column);
}

/* Makes the descriptor stand for this task, and for all that its inputs stood for. */
static ldx_status describe(ldx_context *ctx, const ldx_worker *worker, const ldx_task *task,
                           const ldx_origin *origin, const ldx_segment_record *record,
                           ldx_descriptor **descriptor) {
    const ldx_job_plan *plan = worker->plan;
    const char *root = record->files.store ? worker->recipe->catalog->root : NULL;
    LDX_TRY(ldx_descriptor_new(ctx, origin, &plan->heading.index, record, root, descriptor));
    ldx_completion own = {.job = worker->job->id, .tasks = 1, .of = plan->job_tasks};
    LDX_TRY(ldx_completions_add(ctx, &(*descriptor)->completes, &own, 1));
    LDX_TRY(ldx_descriptors_completions(ctx, &task->inputs, &(*descriptor)->completes));
    return ldx_id_set_unite(ctx, &(*descriptor)->replaces, &task->replaces);
}

static ldx_status make_segment(ldx_context *ctx, const ldx_worker *worker, const ldx_task *task,
                               new_segment *made, ldx_descriptor **descriptor) {
    LDX_TRY(begin_segment(ctx, worker, task, made));
    bool joined = false;
    if (ldx_descriptors_count(&task->inputs) > 0)
        LDX_TRY(ldx_join_segments(ctx, worker->recipe, &task->inputs, &made->output,
                                  &made->provenance, &joined));
    if (!joined)
        LDX_TRY(build_from_table(ctx, worker, task, made));
    LDX_TRY(confirm_access(ctx, worker, made));
    made->record.details = ldx_buffer_bytes(&made->output.details);
    made->record.details_version = made->output.details_version;
    const ldx_rowset *live;
    LDX_TRY(ldx_view_live_rows(ctx, worker->recipe->view, &live));
    made->provenance.live_rows = ldx_id_map_count_in(&made->placed.ids, live);
    made->record.notes = ldx_notes_new(&made->provenance, &made->placed.ids, made->output.notes);
    if (!made->record.notes)
        return ldx_fail_no_memory(ctx);
    return describe(ctx, worker, task, &worker->plan->heading.origin, &made->record, descriptor);
}

/* `*descriptor` is NULL unless the task has a result whose files are whole. */
static ldx_status find_result(ldx_context *ctx, const ldx_worker *worker, const char *name,
                              ldx_descriptor **descriptor) {
    json_t *json;
    LDX_TRY(ldx_job_get_json(ctx, worker->job, name, &json));
    if (!json)
        return LDX_OK;
    ldx_segment_record record = {0};
    ldx_status status = ldx_descriptor_from_json(ctx, json, descriptor);
    if (status == LDX_OK)
        status = ldx_descriptor_record(ctx, *descriptor, worker->recipe->catalog, &record);
    if (status == LDX_OK)
        status = ldx_files_check_sizes(ctx, &record.files);
    ldx_segment_record_release(&record);
    json_decref(json);
    if (status != LDX_OK) {
        ldx_descriptor_release(*descriptor);
        *descriptor = NULL;
    }
    return ldx_status_is_verdict(status) ? LDX_OK : status;
}

static ldx_status make_result(ldx_context *ctx, const ldx_worker *worker, const ldx_task *task,
                              const char *name, ldx_descriptor **descriptor) {
    new_segment made = {0};
    json_t *json = NULL;
    ldx_status status = make_segment(ctx, worker, task, &made, descriptor);
    if (status == LDX_OK)
        status = ldx_descriptor_to_json(ctx, *descriptor, LDX_COMPACT, &json);
    if (status == LDX_OK) {
        /* If this fails the result may be there all the same, so the files are left to gc. */
        status = ldx_job_put_json(ctx, worker->job, name, json);
    } else if (made.record.files.prefix) {
        ldx_file_set_discard(ctx, &made.record.files);
        ldx_prune_folders(ctx, worker->job->view, made.record.files.prefix);
    }
    json_decref(json);
    release_new_segment(&made);
    return status;
}

/* A result is named by all that decides the segment, so a task keeps it when it is singled out. */
static ldx_status find_or_make(ldx_context *ctx, const ldx_worker *worker, const ldx_task *task,
                               ldx_descriptor **descriptor, bool *reused) {
    uint64_t hash;
    char name[RESULT_NAME_SIZE];
    LDX_TRY(ldx_task_hash(ctx, worker->plan, task, &hash));
    snprintf(name, sizeof name, "task-%016" PRIx64 ".json", hash);
    LDX_TRY(find_result(ctx, worker, name, descriptor));
    *reused = *descriptor != NULL;
    return *reused ? ldx_progress_advance(ctx, task->rows)
                   : make_result(ctx, worker, task, name, descriptor);
}

ldx_status ldx_task_run(ldx_context *ctx, const ldx_worker *worker, const ldx_task *task,
                        ldx_descriptor **descriptor, bool *reused) {
    *descriptor = NULL;
    *reused = false;
    const ldx_descriptor *alone = task->coverage ? NULL : ldx_descriptors_at(&task->inputs, 0);
    ldx_status status =
        alone ? describe(ctx, worker, task, &alone->heading.origin, &alone->record, descriptor)
              : find_or_make(ctx, worker, task, descriptor, reused);
    if (status != LDX_OK) {
        ldx_descriptor_release(*descriptor);
        *descriptor = NULL;
    }
    return status;
}

/* ---- The public call: a worker that has nothing but the plan ---- */

static ldx_status build_segment(ldx_context *ctx, ldx_session *session, const ldx_job_plan *plan,
                                size_t number, ldx_segment **segment) {
    LDX_TRY(ldx_job_plan_check_number(ctx, plan, number));
    if (!plan->has_job)
        return ldx_fail(ctx, LDX_BAD_DATA, "the plan names no job; plan again");
    const ldx_task *task = ldx_job_plan_at(plan, number);
    ldx_view *view = NULL;
    ldx_recipe recipe = {0};
    ldx_job job = {0};
    ldx_descriptor *descriptor = NULL;
    ldx_memory_need need = {0};
    ldx_reservation reservation = {0};
    ldx_status status = ldx_origin_open_view(ctx, session, &plan->heading.origin, &view);
    if (status == LDX_OK)
        status = ldx_recipe_read(ctx, view, &plan->heading, &recipe);
    if (status == LDX_OK)
        status = ldx_job_init(ctx, &job, view, plan->job);
    if (status == LDX_OK)
        status = ldx_job_extend(ctx, &job);
    if (status == LDX_OK && task->coverage)
        status = ldx_memory_for_segment(ctx, &recipe, task->rows, task->bytes, &need);
    if (status == LDX_OK)
        status = ldx_reservation_take(ctx, session, need, &reservation);
    if (status != LDX_OK)
        goto done;
    ldx_worker worker = {.recipe = &recipe, .job = &job, .plan = plan};
    bool reused;
    ldx_progress_stage(ctx, "build", task->rows);
    status = ldx_task_run(ctx, &worker, task, &descriptor, &reused);
    if (status == LDX_OK)
        status = ldx_segment_wrap(ctx, descriptor, segment);
done:
    ldx_reservation_release(&reservation);
    ldx_descriptor_release(descriptor);
    ldx_job_release(ctx, &job);
    ldx_recipe_release(&recipe);
    ldx_view_release(view);
    return status;
}

ldx_status ldx_segment_build(ldx_session *session, const ldx_plan *plan, size_t task,
                             const ldx_options *options, ldx_segment **segment, ldx_error *error) {
    static const char *const known[] = {NULL};
    if (segment)
        *segment = NULL;
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, session ? session->runtime : NULL, options);
    if (!session || !plan || !segment)
        return ldx_call_end(
            &call, ldx_fail(ctx, LDX_INVALID, "the session, the plan or the output is NULL"),
            error);
    ldx_status status = ldx_options_check(ctx, options, known);
    if (status == LDX_OK)
        status = build_segment(ctx, session, ldx_plan_unwrap(plan), task, segment);
    return ldx_call_end(&call, status, error);
}
