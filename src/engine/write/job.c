/* Job folders, their leases, and the UUIDs that tie files to them. */
#include "engine/write/job.h"

#include "base/memory.h"
#include "base/spelling.h"
#include "base/text.h"
#include "engine/write/access.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LEASE_VERSION = 1,
    /* As long as Paimon's own clean-up spares a file that no snapshot names. */
    LEASE_MILLIS = 24 * 60 * 60 * 1000,
    RENEW_AFTER_MILLIS = 10 * 60 * 1000,
    JOB_ID_DIGITS = 16,
    HOST_TEXT_SIZE = 80,
    /* A UUID is 5 bytes of the job's id, 7 random ones, and 4 of a hash of those. */
    UUID_JOB_BYTES = 5,
    UUID_TAG_AT = 12,
};
#define UUID_TAG_SEED UINT64_C(0x6c616b65646578) /* "lakedex" */
static const char plan_lease[] = "lease-plan.json";

/* It owns the job's rules in the store. */
typedef struct ldx_job_access {
    pthread_mutex_t lock;
    bool has_lease_rule, is_known;
    ldx_access values;
} job_access;

ldx_status ldx_job_init(ldx_context *ctx, ldx_job *job, const ldx_view *view, uint64_t id) {
    *job = (ldx_job){.view = view, .id = id, .access = LDX_NEW(ctx, job_access)};
    if (!job->access)
        return LDX_NO_MEMORY;
    pthread_mutex_init(&job->access->lock, NULL);
    job->folder = ldx_format(ctx, "%s/jobs/%016" PRIx64, view->own_folder, id);
    return job->folder ? LDX_OK : LDX_NO_MEMORY;
}

/* Two threads may both make the survey, as no lock is to be held while the store is waited for. */
ldx_status ldx_job_protect(ldx_context *ctx, const ldx_job *job, size_t column,
                           const char *destination, ldx_access *access) {
    job_access *kept = job->access;
    pthread_mutex_lock(&kept->lock);
    bool is_known = kept->is_known;
    *access = kept->values;
    pthread_mutex_unlock(&kept->lock);
    if (is_known && !ldx_store_doubts(job->view->snapshot->store, access))
        return LDX_OK;
    LDX_TRY(ldx_access_of_column(ctx, job->view, column, destination, access));
    LDX_TRY(ldx_access_check(ctx, job->view, column, access));
    LDX_TRY(ldx_store_add_rule(ctx, job->view->own_store, kept, job->folder, access));
    pthread_mutex_lock(&kept->lock);
    kept->values = *access;
    kept->is_known = true;
    pthread_mutex_unlock(&kept->lock);
    return LDX_OK;
}

/* A lease holds no values. But it is the first file, so it makes the folders; the table's other
 * users must be able to read it; and a bucket's policy may demand the key. */
static ldx_status protect_leases(ldx_context *ctx, const ldx_job *job) {
    if (job->access->has_lease_rule)
        return LDX_OK;
    ldx_access access;
    LDX_TRY(ldx_access_of_column(ctx, job->view, 0, job->folder, &access));
    char *prefix = ldx_format(ctx, "%s/lease-", job->folder);
    ldx_status status =
        prefix ? ldx_store_add_rule(ctx, job->view->own_store, job->access, prefix, &access)
               : LDX_NO_MEMORY;
    ldx_free(prefix);
    job->access->has_lease_rule = status == LDX_OK;
    return status;
}

static ldx_status remove_file(ldx_context *ctx, const ldx_job *job, const char *name) {
    char *path = ldx_format(ctx, "%s/%s", job->folder, name);
    if (!path)
        return LDX_NO_MEMORY;
    ldx_status status = ldx_store_remove(ctx, job->view->own_store, path);
    ldx_prune_folders(ctx, job->view, path);
    ldx_free(path);
    return status;
}

void ldx_job_release(const ldx_context *ctx, ldx_job *job) {
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    if (job->held_lease)
        remove_file(&cleanup, job, job->held_lease);
    if (job->access) {
        ldx_store_remove_rules(job->view->own_store, job->access);
        pthread_mutex_destroy(&job->access->lock);
    }
    ldx_free(job->access);
    ldx_free(job->held_lease);
    ldx_free(job->folder);
    *job = (ldx_job){0};
}

void ldx_prune_folders(const ldx_context *ctx, const ldx_view *view, const char *path) {
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    const char *root = view->index_location ? view->own_folder : view->snapshot->path;
    size_t keep = strlen(root);
    if (!ldx_starts_with(view->own_folder, root)) /* the table is one file: keep its folder */
        keep = (size_t)(strrchr(root, '/') - root);
    char *folder = ldx_strdup(&cleanup, path);
    for (char *slash;
         folder && (slash = strrchr(folder, '/')) && (size_t)(slash - folder) > keep;) {
        slash[1] = '\0'; /* with its slash, the name of a link to a folder removes nothing */
        if (ldx_store_remove(&cleanup, view->own_store, folder) != LDX_OK)
            break;
        slash[0] = '\0';
    }
    ldx_free(folder);
}

/* ---- Files ---- */

ldx_status ldx_job_get(ldx_context *ctx, const ldx_job *job, const char *name, ldx_buffer *bytes,
                       bool *found) {
    char *path = ldx_format(ctx, "%s/%s", job->folder, name);
    ldx_status status =
        path ? ldx_store_get(ctx, job->view->own_store, path, bytes) : LDX_NO_MEMORY;
    ldx_free(path);
    *found = status == LDX_OK;
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

ldx_status ldx_job_put(ldx_context *ctx, const ldx_job *job, const char *name, ldx_bytes bytes) {
    char *path = ldx_format(ctx, "%s/%s", job->folder, name);
    if (!path)
        return LDX_NO_MEMORY;
    ldx_status status = ldx_store_put(ctx, job->view->own_store, path, bytes);
    ldx_free(path);
    return status;
}

ldx_status ldx_job_put_json(ldx_context *ctx, const ldx_job *job, const char *name,
                            const json_t *value) {
    ldx_buffer text = {0};
    ldx_status status = ldx_json_write(ctx, value, &text);
    if (status == LDX_OK)
        status = ldx_job_put(ctx, job, name, ldx_buffer_bytes(&text));
    ldx_buffer_release(&text);
    return status;
}

ldx_status ldx_job_get_json(ldx_context *ctx, const ldx_job *job, const char *name,
                            json_t **value) {
    *value = NULL;
    ldx_buffer text = {0};
    bool found;
    ldx_status status = ldx_job_get(ctx, job, name, &text, &found);
    if (found)
        status = ldx_json_parse_if_valid(ctx, ldx_buffer_bytes(&text), value);
    ldx_buffer_release(&text);
    return status;
}

bool ldx_job_name_is_lease(const char *name) { return ldx_starts_with(name, "lease-"); }

bool ldx_job_owns_name(const char *name) {
    return ldx_job_name_is_lease(name) || ldx_starts_with(name, "task-") ||
           strcmp(name, "model") == 0 || ldx_store_is_leftover(name);
}

/* Starts zeroed. */
typedef struct job_files {
    const ldx_job *job;
    ldx_buffer names; /* of const char * */
    ldx_arena arena;
} job_files;

static ldx_status collect_name(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    job_files *files = payload;
    if (!ldx_job_owns_name(entry->name))
        return LDX_OK;
    const char *name = ldx_arena_strdup(ctx, &files->arena, entry->name);
    return name ? ldx_buffer_append(ctx, &files->names, (const void *)&name, sizeof name)
                : LDX_NO_MEMORY;
}

static void release_files(job_files *files) {
    ldx_buffer_release(&files->names);
    ldx_arena_release(&files->arena);
}

static ldx_status collect_id(ldx_context *ctx, void *ids, const ldx_entry *entry) {
    if (!entry->is_folder || entry->is_link || strlen(entry->name) != JOB_ID_DIGITS ||
        strspn(entry->name, "0123456789abcdef") != JOB_ID_DIGITS)
        return LDX_OK;
    uint64_t id = strtoull(entry->name, NULL, 16);
    return ldx_buffer_append(ctx, ids, &id, sizeof id);
}

ldx_status ldx_job_list(ldx_context *ctx, const ldx_view *view, ldx_buffer *ids) {
    char *folder = ldx_format(ctx, "%s/jobs", view->own_folder);
    ldx_status status =
        folder ? ldx_store_list(ctx, view->own_store, folder, collect_id, ids) : LDX_NO_MEMORY;
    ldx_free(folder);
    return status;
}

/* ---- Leases ---- */

/* Names the scope of this process's id: one boot of one kernel, and a process namespace. NULL if
 * the system does not tell. */
static const char *name_host(char text[HOST_TEXT_SIZE]) {
    char boot[LDX_UUID_TEXT_SIZE];
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file)
        return NULL;
    bool has_boot = fgets(boot, sizeof boot, file) != NULL;
    fclose(file);
    struct stat space;
    if (!has_boot || stat("/proc/self/ns/pid", &space) != 0)
        return NULL;
    snprintf(text, HOST_TEXT_SIZE, "%s/%ju", boot, (uintmax_t)space.st_ino);
    return text;
}

static bool lease_holds(const ldx_job *job, const json_t *lease) {
    if (json_integer_value(json_object_get(lease, "version")) > LEASE_VERSION)
        return true;
    if (json_integer_value(json_object_get(lease, "expires_at")) <=
        ldx_store_now_millis(job->view->own_store))
        return false;
    char text[HOST_TEXT_SIZE];
    const char *host = json_string_value(json_object_get(lease, "host")), *here = name_host(text);
    json_int_t process = json_integer_value(json_object_get(lease, "process"));
    if (!host || !here || strcmp(host, here) != 0 || process <= 0 || process > INT_MAX)
        return true;
    return kill((pid_t)process, 0) == 0 || errno != ESRCH; /* signal 0 only asks */
}

static ldx_status write_lease(ldx_context *ctx, const ldx_job *job, const char *name,
                              const char *host) {
    json_int_t expiry = ldx_store_now_millis(job->view->own_store) + LEASE_MILLIS;
    LDX_TRY(protect_leases(ctx, job));
    json_t *lease = host ? json_pack("{s:i,s:I,s:s,s:i}", "version", LEASE_VERSION, "expires_at",
                                     expiry, "host", host, "process", (int)getpid())
                         : json_pack("{s:i,s:I}", "version", LEASE_VERSION, "expires_at", expiry);
    ldx_status status = ldx_job_put_json(ctx, job, name, lease);
    json_decref(lease);
    return status;
}

ldx_status ldx_job_hold(ldx_context *ctx, ldx_job *job) {
    int64_t now = ldx_store_now_millis(job->view->own_store);
    if (job->held_at != 0 && now - job->held_at < RENEW_AFTER_MILLIS)
        return LDX_OK;
    if (!job->held_lease) {
        ldx_uuid uuid;
        char text[LDX_UUID_TEXT_SIZE];
        LDX_TRY(ldx_uuid_random(ctx, &uuid));
        ldx_uuid_format(&uuid, text);
        job->held_lease = ldx_format(ctx, "lease-%s.json", text);
        if (!job->held_lease)
            return LDX_NO_MEMORY;
    }
    char host[HOST_TEXT_SIZE];
    ldx_status status = write_lease(ctx, job, job->held_lease, name_host(host));
    if (status == LDX_OK)
        job->held_at = now;
    if (status != LDX_IO && status != LDX_NOT_FOUND)
        return status;
    return ldx_failed_in(
        ctx, status, "cannot record the job (%s)",
        job->view->index_location
            ? "is the index location writable?"
            : LDX_SPELL(ctx, "for a table that you may not write to, pass --index-location"));
}

ldx_status ldx_job_extend(ldx_context *ctx, const ldx_job *job) {
    json_t *lease;
    LDX_TRY(ldx_job_get_json(ctx, job, plan_lease, &lease));
    int64_t expiry = json_integer_value(json_object_get(lease, "expires_at"));
    json_decref(lease);
    bool is_fresh =
        expiry > ldx_store_now_millis(job->view->own_store) + LEASE_MILLIS - RENEW_AFTER_MILLIS;
    return is_fresh ? LDX_OK : write_lease(ctx, job, plan_lease, NULL);
}

ldx_status ldx_job_end_plan(ldx_context *ctx, const ldx_job *job) {
    return remove_file(ctx, job, plan_lease);
}

/* Lists the job's files on the way. */
static ldx_status find_other_lease(ldx_context *ctx, job_files *files, bool *running) {
    const ldx_job *job = files->job;
    *running = false;
    LDX_TRY(ldx_store_list(ctx, job->view->own_store, job->folder, collect_name, files));
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&files->names, const char *); at++) {
        const char *name = LDX_BUFFER_ITEMS(&files->names, const char *)[at];
        if (!ldx_job_name_is_lease(name) || ldx_same_text(name, job->held_lease))
            continue;
        json_t *lease;
        LDX_TRY(ldx_job_get_json(ctx, job, name, &lease));
        *running |= lease && lease_holds(job, lease);
        json_decref(lease);
    }
    return LDX_OK;
}

ldx_status ldx_job_runs_elsewhere(ldx_context *ctx, const ldx_job *job, bool *running) {
    job_files files = {job};
    ldx_status status = find_other_lease(ctx, &files, running);
    release_files(&files);
    return status;
}

static ldx_status remove_listed(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const job_files *files = payload;
    return remove_file(ctx, files->job, LDX_BUFFER_ITEMS(&files->names, const char *)[item]);
}

ldx_status ldx_job_clear_unless_shared(ldx_context *ctx, ldx_job *job, bool *is_shared) {
    job_files files = {job};
    ldx_status status = find_other_lease(ctx, &files, is_shared);
    if (status == LDX_OK && !*is_shared)
        status = ldx_store_loop(job->view->own_store, ldx_serial_for)(
            ctx, LDX_BUFFER_COUNT(&files.names, const char *), remove_listed, &files);
    if (status == LDX_OK && !*is_shared) {
        ldx_free(job->held_lease);
        job->held_lease = NULL;
        job->held_at = 0;
    }
    release_files(&files);
    return status;
}

/* ---- UUIDs ---- */

static uint32_t tag_of(const ldx_uuid *uuid) {
    return (uint32_t)ldx_hash(uuid->bytes, UUID_TAG_AT, UUID_TAG_SEED);
}

ldx_status ldx_job_new_uuid(ldx_context *ctx, const ldx_job *job, ldx_uuid *uuid) {
    LDX_TRY(ldx_uuid_random(ctx, uuid));
    uint64_t leading = __builtin_bswap64(job->id);
    memcpy(uuid->bytes, &leading, UUID_JOB_BYTES);
    uint32_t tag = tag_of(uuid);
    memcpy(uuid->bytes + UUID_TAG_AT, &tag, sizeof tag);
    return LDX_OK;
}

bool ldx_uuid_is_ours(const ldx_uuid *uuid) {
    uint32_t tag = tag_of(uuid);
    return memcmp(uuid->bytes + UUID_TAG_AT, &tag, sizeof tag) == 0;
}

bool ldx_uuid_find_ours(const char *path, ldx_uuid *uuid) {
    for (const char *end = strchrnul(path, '/'); end - path >= LDX_UUID_TEXT_SIZE - 1; path++)
        if (ldx_uuid_parse(path, uuid) && ldx_uuid_is_ours(uuid))
            return true;
    return false;
}

bool ldx_uuid_is_of_job(const ldx_uuid *uuid, uint64_t job) {
    uint64_t leading = __builtin_bswap64(job);
    return memcmp(uuid->bytes, &leading, UUID_JOB_BYTES) == 0;
}
