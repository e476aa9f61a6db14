/* Opens one version of a Delta Lake table, from the version before or from a checkpoint. */
#include "base/json_scan.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "table/delta/delta.h"
#include "table/delta/replay.h"
#include "table/values.h"

static ldx_status detect(ldx_context *ctx, const ldx_table_address *address, bool *found) {
    char *path = ldx_format(ctx, "%s/" LDX_DELTA_LOG, address->path);
    ldx_status status = path ? ldx_store_exists(ctx, address->store, path, found) : LDX_NO_MEMORY;
    ldx_free(path);
    return status;
}

ldx_status ldx_delta_name_of_uri(ldx_context *ctx, const ldx_delta_table *table, ldx_bytes uri,
                                 ldx_buffer *name) {
    if (uri.size == 0 || !memchr(uri.data, '%', uri.size))
        return ldx_file_name_of_uri(ctx, table->base.base.path, uri, name);
    char *decoded =
        ldx_format(ctx, "%.*s", (int)LDX_MIN(uri.size, INT32_MAX), (const char *)uri.data);
    ldx_status status = decoded
                            ? ldx_file_name_of_uri(ctx, table->base.base.path,
                                                   ldx_bytes_of(ldx_percent_decode(decoded)), name)
                            : LDX_NO_MEMORY;
    ldx_free(decoded);
    return status;
}

static ldx_status choose_version(ldx_context *ctx, const ldx_table_address *address,
                                 ldx_delta_log *log, ldx_delta_table *table) {
    const char *at = address->at;
    int64_t *version = &table->base.base.version, millis;
    *version = log->newest;
    LDX_TRY(ldx_delta_log_versions(ctx, log, &table->base.versions));
    if (!at)
        return LDX_OK;
    bool is_number = ldx_json_text_to_integer(ldx_bytes_of(at), version);
    if (!is_number && !ldx_millis_from_text(at, &millis))
        return ldx_fail(ctx, LDX_NOT_FOUND,
                        "%s has no version '%s': a Delta Lake table has no tags or branches, so "
                        "give a number, or a time such as 2024-02-29T13:45:00Z",
                        address->path, at);
    if (!is_number)
        LDX_TRY(ldx_delta_log_version_at(ctx, log, millis, version));
    const int64_t *versions = LDX_BUFFER_ITEMS(&table->base.versions, const int64_t);
    size_t count = LDX_BUFFER_COUNT(&table->base.versions, int64_t);
    for (size_t i = 0; i < count; i++)
        if (versions[i] == *version)
            return LDX_OK;
    return ldx_fail(ctx, LDX_NOT_FOUND,
                    "%s has no version %s%s%s; its log reaches from %" PRId64 " to %" PRId64,
                    address->path, is_number ? "" : "from ", at, is_number ? "" : " or before",
                    count > 0 ? versions[0] : log->newest, log->newest);
}

/* The commit of the previous version must be the very file that it read: a log can be replaced. */
static bool can_resume(const ldx_delta_log *log, const ldx_delta_table *previous, int64_t version) {
    const ldx_delta_commit *commit =
        previous ? ldx_delta_log_find(log, previous->base.base.version) : NULL;
    return commit && commit->stamp == previous->commit_stamp &&
           ldx_delta_log_leads(log, commit->version, version);
}

/* Sets `*base` to the version of the state that was loaded, or -1. A checkpoint may be half
 * written, so an earlier start is tried where the commits after that are all there. */
static ldx_status load_checkpoint(ldx_context *ctx, ldx_delta_replay *replay, ldx_delta_log *log,
                                  int64_t version, int64_t *base) {
    const ldx_delta_checkpoint *files = LDX_BUFFER_ITEMS(&log->checkpoints, ldx_delta_checkpoint);
    ldx_delta_table *table = replay->table;
    ldx_status status = LDX_OK;
    for (size_t at = LDX_BUFFER_COUNT(&log->checkpoints, ldx_delta_checkpoint); at-- > 0;) {
        *base = files[at].version;
        if (files[at].part > 1 || *base > version)
            continue;
        if (status != LDX_OK && !ldx_delta_log_leads(log, *base, version))
            return status;
        status = ldx_delta_replay_checkpoint(ctx, replay, log, &files[at]);
        if (status == LDX_OK && (!table->protocol || !table->metadata))
            status =
                ldx_fail(ctx, LDX_BAD_DATA, "%s has no protocol or no metadata", files[at].path);
        if (status != LDX_BAD_DATA && status != LDX_NOT_FOUND)
            return status;
        ldx_delta_replay_release(replay);
        json_decref(table->protocol);
        json_decref(table->metadata);
        table->protocol = table->metadata = NULL;
    }
    *base = -1;
    return ldx_delta_log_leads(log, -1, version) ? LDX_OK : status;
}

/* A listing can miss a commit that is made while it runs, so each is asked for by its name. */
static ldx_status replay_commits(ldx_context *ctx, ldx_delta_replay *replay, ldx_delta_log *log,
                                 int64_t base, int64_t version) {
    enum { COMMITS_AT_ONCE = 256 };
    const char *paths[COMMITS_AT_ONCE];
    while (base < version) {
        size_t count = 0;
        for (; base < version && count < COMMITS_AT_ONCE; count++) {
            if (!(paths[count] = ldx_delta_commit_path(ctx, log, ++base)))
                return LDX_NO_MEMORY;
            const ldx_delta_commit *listed = ldx_delta_log_find(log, base);
            LDX_TRY(ldx_check_whole_file(ctx, paths[count], listed ? listed->size : 0));
        }
        ldx_status status =
            ldx_store_get_each(ctx, log->store, paths, count, ldx_delta_replay_json, replay);
        if (status == LDX_NOT_FOUND)
            return ldx_failed_in(ctx, LDX_BAD_DATA,
                                 "the Delta log lacks a commit that no checkpoint replaces");
        LDX_TRY(status);
    }
    return LDX_OK;
}

static ldx_status read_version(ldx_context *ctx, const ldx_table_address *address,
                               ldx_delta_log *log, ldx_delta_replay *replay) {
    ldx_delta_table *table = replay->table;
    const ldx_delta_table *previous = (const ldx_delta_table *)address->previous;
    ldx_snapshot *snapshot = &table->base.base;
    if (!(snapshot->path = ldx_arena_strdup(ctx, &table->base.arena, address->path)))
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_delta_log_list(ctx, address->store, address->path, log));
    LDX_TRY(choose_version(ctx, address, log, table));
    int64_t version = snapshot->sequence = snapshot->version, base;
    if (can_resume(log, previous, version)) {
        base = previous->base.base.version;
        LDX_TRY(ldx_delta_replay_resume(ctx, replay, previous));
    } else {
        LDX_TRY(load_checkpoint(ctx, replay, log, version, &base));
    }
    LDX_TRY(replay_commits(ctx, replay, log, base, version));
    LDX_TRY(ldx_failed_in(ctx, ldx_delta_read_schema(ctx, table), "%s", address->path));
    const ldx_delta_commit *commit = ldx_delta_log_find(log, version);
    table->commit_stamp = commit ? commit->stamp : 0;
    snapshot->identity =
        ldx_hash(snapshot->table_id, strlen(snapshot->table_id), (uint64_t)version);
    LDX_TRY(ldx_file_table_share_cache(ctx, &table->base, previous ? &previous->base : NULL));
    LDX_TRY(ldx_delta_replay_finish(ctx, replay));
    return ldx_file_table_finish(ctx, &table->base);
}

static void close_table(ldx_snapshot *snapshot) {
    ldx_delta_table *table = (ldx_delta_table *)snapshot;
    json_decref(table->protocol);
    json_decref(table->metadata);
    json_decref(table->schema);
    ldx_file_table_release(&table->base);
    ldx_free(table);
}

static ldx_status open_table(ldx_context *ctx, const ldx_table_address *address,
                             ldx_snapshot **snapshot) {
    ldx_delta_table *table = LDX_NEW(ctx, ldx_delta_table);
    if (!table)
        return LDX_NO_MEMORY;
    table->base = (ldx_file_table){
        .base = {.format = &ldx_delta_format, .store = address->store, .has_versions = true},
        .ops = &ldx_delta_file_ops};
    ldx_delta_log log = {0};
    ldx_delta_replay replay = {.table = table};
    ldx_status status = read_version(ctx, address, &log, &replay);
    ldx_delta_replay_release(&replay);
    ldx_delta_log_release(&log);
    if (status == LDX_OK)
        *snapshot = &table->base.base;
    else
        close_table(&table->base.base);
    return status;
}

const ldx_table_format ldx_delta_format = {
    .name = "delta",
    .reuses_field_ids = true,
    .may_lose_sidecar = true,
    .detect = detect,
    .open = open_table,
    .close = close_table,
    .open_column = ldx_file_table_open_column,
    .check_column = ldx_file_table_check_column,
    .visit_zones = ldx_file_table_visit_zones,
    .mark_deleted = ldx_delta_mark_deleted,
    .name_source = ldx_file_table_name_source,
    .list_files = ldx_file_table_list_files,
    .list_versions = ldx_file_table_list_versions,
    .read_lineage = ldx_file_table_read_lineage,
};
