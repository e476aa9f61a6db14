/* Deletes the files of lakedex's that nothing needs.
 *
 * A writer takes a lease before it writes a file or looks for an earlier run's results, and gives
 * it up after its commit. So gc lists the unused files, deletes the results of idle jobs, reads the
 * leases again, and lists the unused files again in the newest version. A file on both lists whose
 * job is still idle was not committed in between, and no writer can come to know of it. Unfinished
 * uploads are listed before the leases are read, too. */
#include "base/text.h"
#include "engine/membership.h"
#include "engine/table.h"
#include "engine/write/job.h"
#include "store/scratch.h"

static const double default_age_seconds = 24 * 60 * 60;

typedef struct collector {
    const ldx_view *view;
    bool dry_run;
    int64_t cutoff_nanos; /* a file modified later is kept */
    json_t *unused;       /* the paths on the first list, as a set */
    ldx_buffer kept_jobs; /* of uint64_t: those that run, or still have results to resume from */
    size_t running_jobs;
    size_t spared;  /* files of kept jobs */
    json_t *files;  /* the paths to delete */
    size_t deleted; /* of those */
    uint64_t bytes;
    ldx_buffer uploads; /* of stale_upload */
    ldx_arena texts;
} collector;

typedef struct stale_upload {
    const char *path, *id;
    ldx_uuid segment;
} stale_upload;

/* `uuid` is NULL for a file that may be any job's. */
static bool is_of_kept_job(const collector *state, const ldx_uuid *uuid) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->kept_jobs, uint64_t); at++)
        if (!uuid || ldx_uuid_is_of_job(uuid, LDX_BUFFER_ITEMS(&state->kept_jobs, uint64_t)[at]))
            return true;
    return false;
}

static ldx_status note_unused(ldx_context *ctx, void *payload, const char *path,
                              const ldx_entry *entry, const ldx_uuid *uuid) {
    const collector *state = payload;
    if ((uuid && !ldx_uuid_is_ours(uuid)) || entry->modified_nanos > state->cutoff_nanos)
        return LDX_OK;
    return ldx_json_set(ctx, state->unused, path, json_true());
}

static ldx_status confirm_unused(ldx_context *ctx, void *payload, const char *path,
                                 const ldx_entry *entry, const ldx_uuid *uuid) {
    collector *state = payload;
    if (!json_object_get(state->unused, path))
        return LDX_OK;
    if (is_of_kept_job(state, uuid)) {
        state->spared++;
        return LDX_OK;
    }
    state->bytes += entry->size;
    return ldx_json_append(ctx, state->files, json_string(path));
}

static ldx_status list_unused(ldx_context *ctx, collector *state, ldx_unused_file_fn visit) {
    ldx_view *latest;
    LDX_TRY(ldx_view_open_latest(ctx, state->view, &latest));
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < latest->catalog_count; at++) {
        ldx_catalog *catalog = latest->catalogs[at];
        if (ldx_view_may_write(latest, catalog))
            status = catalog->ops->visit_unused(ctx, catalog, visit, state);
    }
    ldx_view_release(latest);
    return status;
}

typedef struct job_listing {
    collector *state;
    const ldx_job *job;
    bool takes_leases; /* else the job's other files */
    bool has_young_results;
} job_listing;

static ldx_status collect_job_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    job_listing *listing = payload;
    collector *state = listing->state;
    if (entry->is_folder || !ldx_job_owns_name(entry->name))
        return LDX_OK;
    bool is_young = entry->modified_nanos > state->cutoff_nanos;
    bool is_lease = ldx_job_name_is_lease(entry->name);
    listing->has_young_results |= is_young && !is_lease;
    if (is_young || is_lease != listing->takes_leases)
        return LDX_OK;
    state->bytes += entry->size;
    return ldx_json_append(ctx, state->files,
                           json_pack("s++", listing->job->folder, "/", entry->name));
}

typedef ldx_status (*job_fn)(ldx_context *ctx, collector *state, const ldx_job *job, bool runs);

static ldx_status list_results(ldx_context *ctx, collector *state, const ldx_job *job, bool runs) {
    job_listing listing = {.state = state, .job = job};
    return runs
               ? LDX_OK
               : ldx_store_list(ctx, job->view->own_store, job->folder, collect_job_file, &listing);
}

/* Leases go last, since a worker renews that of a plan under the same name. */
static ldx_status keep_or_end(ldx_context *ctx, collector *state, const ldx_job *job, bool runs) {
    job_listing listing = {.state = state, .job = job, .takes_leases = true};
    if (!runs)
        LDX_TRY(ldx_store_list(ctx, job->view->own_store, job->folder, collect_job_file, &listing));
    state->running_jobs += runs;
    return runs || listing.has_young_results
               ? ldx_buffer_append(ctx, &state->kept_jobs, &job->id, sizeof job->id)
               : LDX_OK;
}

static ldx_status visit_job(ldx_context *ctx, collector *state, uint64_t id, job_fn visit) {
    ldx_job job = {0};
    bool runs = false;
    ldx_status status = ldx_job_init(ctx, &job, state->view, id);
    if (status == LDX_OK)
        status = ldx_job_runs_elsewhere(ctx, &job, &runs);
    if (status == LDX_OK)
        status = visit(ctx, state, &job, runs);
    ldx_job_release(ctx, &job);
    return status;
}

static ldx_status visit_jobs(ldx_context *ctx, collector *state, job_fn visit) {
    ldx_buffer ids = {0};
    ldx_status status = ldx_job_list(ctx, state->view, &ids);
    for (size_t at = 0; status == LDX_OK && at < LDX_BUFFER_COUNT(&ids, uint64_t); at++)
        status = visit_job(ctx, state, LDX_BUFFER_ITEMS(&ids, uint64_t)[at], visit);
    ldx_buffer_release(&ids);
    return status;
}

/* Those that have been listed since the last call. */
static ldx_status delete_files(ldx_context *ctx, collector *state, const char *stage) {
    if (state->dry_run)
        return LDX_OK;
    ldx_progress_stage(ctx, stage, json_array_size(state->files) - state->deleted);
    for (; state->deleted < json_array_size(state->files); state->deleted++) {
        const char *path = json_string_value(json_array_get(state->files, state->deleted));
        LDX_TRY(ldx_store_remove(ctx, state->view->own_store, path));
        ldx_prune_folders(ctx, state->view, path);
        LDX_TRY(ldx_progress_advance(ctx, 1));
    }
    return LDX_OK;
}

typedef struct upload_listing {
    collector *state;
    const char *root;
} upload_listing;

/* A segment's UUID is in the second name below its catalog. One that lies deeper is of another
 * catalog, whose jobs are not known here. */
static ldx_status note_upload(ldx_context *ctx, void *payload, const ldx_open_upload *upload) {
    const upload_listing *listing = payload;
    collector *state = listing->state;
    const char *slash = strchr(upload->path + strlen(listing->root) + 1, '/');
    stale_upload noted = {0};
    if (!slash || !ldx_uuid_find_ours(slash + 1, &noted.segment) ||
        upload->started_nanos > state->cutoff_nanos)
        return LDX_OK;
    noted.path = ldx_arena_strdup(ctx, &state->texts, upload->path);
    noted.id = ldx_arena_strdup(ctx, &state->texts, upload->id);
    return noted.path && noted.id ? ldx_buffer_append(ctx, &state->uploads, &noted, sizeof noted)
                                  : LDX_NO_MEMORY;
}

static ldx_status list_uploads(ldx_context *ctx, collector *state) {
    for (size_t at = 0; at < state->view->catalog_count; at++) {
        const ldx_catalog *catalog = state->view->catalogs[at];
        if (!ldx_view_may_write(state->view, catalog))
            continue;
        upload_listing listing = {.state = state, .root = catalog->root};
        ldx_status status =
            ldx_store_list_uploads(ctx, catalog->store, catalog->root, note_upload, &listing);
        if (status == LDX_UNSUPPORTED) {
            ldx_warn(ctx, "what killed builds have uploaded is left: %s", ctx->error.message);
            return LDX_OK;
        }
        LDX_TRY(status);
    }
    return LDX_OK;
}

static ldx_status abort_uploads(ldx_context *ctx, collector *state, json_t *report) {
    json_t *paths = json_array();
    LDX_TRY(ldx_json_set(ctx, report, "uploads", paths));
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->uploads, stale_upload); at++) {
        const stale_upload *upload = LDX_BUFFER_ITEMS(&state->uploads, stale_upload) + at;
        if (is_of_kept_job(state, &upload->segment))
            continue;
        if (!state->dry_run)
            LDX_TRY(ldx_store_abort_upload(ctx, state->view->own_store, upload->path, upload->id));
        LDX_TRY(ldx_json_append(ctx, paths, json_string(upload->path)));
    }
    return LDX_OK;
}

/* Nothing can resume from these, so their age does not matter. */
static ldx_status remove_temporaries(ldx_context *ctx, const collector *state, json_t *report) {
    json_t *paths = json_array();
    LDX_TRY(ldx_json_set(ctx, report, "temporary", paths));
    ldx_buffer found = {0};
    ldx_status status = ldx_scratch_collect(ctx, state->dry_run, &found);
    const char *text = (const char *)found.data;
    for (size_t at = 0; status == LDX_OK && at < found.size; at += strlen(text + at) + 1)
        if (ldx_is_utf8(found.data + at, strlen(text + at)))
            status = ldx_json_append(ctx, paths, json_string(text + at));
    ldx_buffer_release(&found);
    return status;
}

static ldx_status collect(ldx_context *ctx, collector *state, const ldx_options *options,
                          json_t *report) {
    double age = default_age_seconds;
    LDX_TRY(ldx_options_duration(ctx, options, "older_than", &age));
    LDX_TRY(ldx_options_flag(ctx, options, "dry_run", &state->dry_run));
    double cutoff_millis = (double)ldx_store_now_millis(state->view->own_store) + 1 - age * 1e3;
    state->cutoff_nanos = (int64_t)LDX_MAX(cutoff_millis, -1) * 1000000;
    LDX_TRY(list_unused(ctx, state, note_unused));
    LDX_TRY(list_uploads(ctx, state));
    LDX_TRY(visit_jobs(ctx, state, list_results));
    LDX_TRY(delete_files(ctx, state, "clear jobs"));
    LDX_TRY(visit_jobs(ctx, state, keep_or_end));
    if (json_object_size(state->unused) > 0)
        LDX_TRY(list_unused(ctx, state, confirm_unused));
    LDX_TRY(delete_files(ctx, state, "delete"));
    LDX_TRY(abort_uploads(ctx, state, report));
    LDX_TRY(remove_temporaries(ctx, state, report));
    json_t *fields = json_pack("{s:b,s:O,s:I,s:I,s:I}", "dry_run", state->dry_run, "files",
                               state->files, "bytes", (json_int_t)state->bytes, "running_jobs",
                               (json_int_t)state->running_jobs, "files_of_running_jobs",
                               (json_int_t)state->spared);
    return json_object_update_new(report, fields) == 0 ? LDX_OK : ldx_fail_no_memory(ctx);
}

static ldx_status gc(ldx_context *ctx, ldx_table *table, ldx_view *view, const ldx_options *options,
                     void *payload, json_t *report) {
    (void)table, (void)payload;
    collector state = {.view = view, .unused = json_object(), .files = json_array()};
    ldx_status status = collect(ctx, &state, options, report);
    json_decref(state.unused);
    json_decref(state.files);
    ldx_buffer_release(&state.kept_jobs);
    ldx_buffer_release(&state.uploads);
    ldx_arena_release(&state.texts);
    return status;
}

ldx_status ldx_gc(ldx_table *table, const ldx_options *options, ldx_result **result,
                  ldx_error *error) {
    static const char *const known[] = {"older_than", "dry_run", NULL};
    const char *dry_run = ldx_options_get(options, "dry_run");
    return dry_run && strcmp(dry_run, "false") != 0
               ? ldx_table_call(table, options, known, gc, NULL, result, error)
               : ldx_table_write_call(table, options, known, false, gc, NULL, result, error);
}
