/* A job is one build's folder, <own folder>/jobs/<id>/:
 *
 *     lease-*.json   while one of them holds, the job is running and gc keeps its files
 *     model          the model that its segments share
 *     task-*.json    the descriptor of each finished task, for a second run to reuse
 *
 * Its id is a hash of the plan, so running a killed build again finds the same job. The UUID in the
 * name of every file that it writes carries part of the id, and a tag that marks it as lakedex's.
 */
#ifndef LDX_ENGINE_WRITE_JOB_H
#define LDX_ENGINE_WRITE_JOB_H

#include "engine/view.h"
#include "store/access.h"

/* Starts zeroed. Its view outlives it. */
typedef struct ldx_job {
    const ldx_view *view;
    uint64_t id;
    char *folder;
    char *held_lease; /* this process's, or NULL */
    int64_t held_at;  /* when that was last written, in the store's milliseconds */
    struct ldx_job_access *access;
} ldx_job;

/* Writes nothing. */
LDX_MUST_USE ldx_status ldx_job_init(ldx_context *ctx, ldx_job *job, const ldx_view *view,
                                     uint64_t id);
/* Gives up this process's lease, and removes the folders that this leaves empty. */
void ldx_job_release(const ldx_context *ctx, ldx_job *job);

/* Takes or renews a lease that also ends when this process does. */
LDX_MUST_USE ldx_status ldx_job_hold(ldx_context *ctx, ldx_job *job);
/* Takes or renews the lease of a plan that was handed out, which only time or a commit ends. */
LDX_MUST_USE ldx_status ldx_job_extend(ldx_context *ctx, const ldx_job *job);
LDX_MUST_USE ldx_status ldx_job_end_plan(ldx_context *ctx, const ldx_job *job);
/* Whether a lease other than this process's holds. */
LDX_MUST_USE ldx_status ldx_job_runs_elsewhere(ldx_context *ctx, const ldx_job *job, bool *running);
/* Whether a file in a job's folder is one that lakedex writes there. */
bool ldx_job_owns_name(const char *name);
bool ldx_job_name_is_lease(const char *name);
/* Removes all the files that it owns, this process's lease too, unless it runs elsewhere. */
LDX_MUST_USE ldx_status ldx_job_clear_unless_shared(ldx_context *ctx, ldx_job *job,
                                                    bool *is_shared);

/* Gives the access for the segments that the job writes under `destination`, and gives it to the
 * job's own files from now on. It is worked out once, unless the store has come to doubt it. A job
 * has one column. Safe for many threads. */
LDX_MUST_USE ldx_status ldx_job_protect(ldx_context *ctx, const ldx_job *job, size_t column,
                                        const char *destination, ldx_access *access);

/* `*found` is false if there is no such file. */
LDX_MUST_USE ldx_status ldx_job_get(ldx_context *ctx, const ldx_job *job, const char *name,
                                    ldx_buffer *bytes, bool *found);
LDX_MUST_USE ldx_status ldx_job_put(ldx_context *ctx, const ldx_job *job, const char *name,
                                    ldx_bytes bytes);
LDX_MUST_USE ldx_status ldx_job_put_json(ldx_context *ctx, const ldx_job *job, const char *name,
                                         const json_t *value);
/* `*value` is NULL if the file is missing or is not JSON. */
LDX_MUST_USE ldx_status ldx_job_get_json(ldx_context *ctx, const ldx_job *job, const char *name,
                                         json_t **value);

/* Appends the id of each job that has a folder to `ids` (of uint64_t). */
LDX_MUST_USE ldx_status ldx_job_list(ldx_context *ctx, const ldx_view *view, ldx_buffer *ids);

/* Differs at each call, so two attempts at one task never write the same file. */
LDX_MUST_USE ldx_status ldx_job_new_uuid(ldx_context *ctx, const ldx_job *job, ldx_uuid *uuid);
bool ldx_uuid_is_ours(const ldx_uuid *uuid);
/* Finds a UUID of lakedex's in the first name of a path. */
bool ldx_uuid_find_ours(const char *path, ldx_uuid *uuid);
bool ldx_uuid_is_of_job(const ldx_uuid *uuid, uint64_t job);

/* Removes the folder that holds `path`, and those above it, as long as they are empty. It stops
 * below the table's folder or the index location. */
void ldx_prune_folders(const ldx_context *ctx, const ldx_view *view, const char *path);

#endif
