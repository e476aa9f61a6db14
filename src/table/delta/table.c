/* Opens one version of a Delta Lake table, from the version before or from a checkpoint. */
#include "base/json_scan.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "table/delta/delta.h"
#include "table/delta/replay.h"
#include "table/values.h"

static void expect(ldx_context *ctx, const ldx_table_address *address) {
    ldx_store_expect(ctx, address->store, LDX_ASK_FOLDER, "%s/" LDX_DELTA_LOG, address->path);
}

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

static ldx_status check_version(ldx_context *ctx, const ldx_table_address *address,
                                const ldx_delta_log *log, bool is_number, int64_t version) {
    ldx_buffer listed = {0};
    ldx_status status = ldx_delta_log_versions(ctx, log, &listed);
    const int64_t *versions = LDX_BUFFER_ITEMS(&listed, const int64_t);
    size_t count = LDX_BUFFER_COUNT(&listed, int64_t), at = 0;
    while (at < count && versions[at] != version)
        at++;
    if (status == LDX_OK && at == count)
        status = ldx_fail(ctx, LDX_NOT_FOUND,
                          "%s has no version %s%s%s; its log reaches from %" PRId64 " to %" PRId64,
                          address->path, is_number ? "" : "from ", address->at,
                          is_number ? "" : " or before", count > 0 ? versions[0] : log->newest,
                          log->newest);
    ldx_buffer_release(&listed);
    return status;
}

static ldx_status choose_version(ldx_context *ctx, const ldx_table_address *address,
                                 ldx_delta_log *log, int64_t *version) {
    const char *at = address->at;
    int64_t millis;
    *version = log->newest;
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
    return log->first > 0 && *version <= log->newest
               ? LDX_OK
               : check_version(ctx, address, log, is_number, *version);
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
    ldx_status status = LDX_OK;
    for (size_t at = LDX_BUFFER_COUNT(&log->checkpoints, ldx_delta_checkpoint); at-- > 0;) {
        *base = files[at].version;
        if (files[at].part > 1 || *base > version)
            continue;
        if (status != LDX_OK && !ldx_delta_log_leads(log, *base, version))
            return status;
        status = ldx_delta_replay_checkpoint(ctx, replay, log, &files[at]);
        if (status == LDX_OK && (!replay->protocol || !replay->metadata))
            status =
                ldx_fail(ctx, LDX_BAD_DATA, "%s has no protocol or no metadata", files[at].path);
        if (status != LDX_BAD_DATA && status != LDX_NOT_FOUND)
            return status;
        ldx_delta_replay_release(replay);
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

static ldx_status read_version(ldx_context *ctx, const ldx_table_address *address, int64_t first,
                               ldx_delta_log *log, ldx_delta_replay *replay) {
    ldx_delta_table *table = replay->table;
    const ldx_delta_table *previous = (const ldx_delta_table *)address->previous;
    ldx_snapshot *snapshot = &table->base.base;
    if (!(snapshot->path = ldx_arena_strdup(ctx, &table->base.arena, address->path)))
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_delta_log_list(ctx, address->store, address->path, first, log));
    LDX_TRY(choose_version(ctx, address, log, &snapshot->version));
    int64_t version = snapshot->sequence = snapshot->version, base;
    if (can_resume(log, previous, version)) {
        base = previous->base.base.version;
        LDX_TRY(ldx_delta_replay_resume(ctx, replay, previous));
    } else {
        LDX_TRY(load_checkpoint(ctx, replay, log, version, &base));
    }
    if (base < 0 && first > 0)
        return ldx_fail(ctx, LDX_NOT_FOUND, "the end of the Delta log has no checkpoint");
    LDX_TRY(replay_commits(ctx, replay, log, base, version));
    table->protocol = json_incref(replay->protocol);
    table->metadata = json_incref(replay->metadata);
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

/* Looks only at the log from the version `first` on. */
static ldx_status open_from(ldx_context *ctx, const ldx_table_address *address, int64_t first,
                            ldx_snapshot **snapshot) {
    ldx_delta_table *table = LDX_NEW(ctx, ldx_delta_table);
    if (!table)
        return LDX_NO_MEMORY;
    table->base = (ldx_file_table){
        .base = {.format = &ldx_delta_format, .store = address->store, .has_versions = true},
        .ops = &ldx_delta_file_ops};
    ldx_delta_log log = {0};
    ldx_delta_replay replay = {.table = table};
    ldx_status status = read_version(ctx, address, first, &log, &replay);
    ldx_delta_replay_release(&replay);
    ldx_delta_log_release(&log);
    if (status == LDX_OK)
        *snapshot = &table->base.base;
    else
        close_table(&table->base.base);
    return status;
}

static bool may_need_more(ldx_status status) {
    return status == LDX_NOT_FOUND || status == LDX_BAD_DATA;
}

/* A busy table's log has a million files, which a cloud lists a thousand at a time. So the listing
 * starts at the version before, or else at the last checkpoint, and only then at the beginning. */
static ldx_status open_table(ldx_context *ctx, const ldx_table_address *address,
                             ldx_snapshot **snapshot) {
    int64_t wanted = INT64_MAX, first = address->previous ? address->previous->version : 0;
    if (address->at && !ldx_json_text_to_integer(ldx_bytes_of(address->at), &wanted))
        return open_from(ctx, address, 0, snapshot);
    ldx_status status = LDX_NOT_FOUND;
    if (first > 0 && first <= wanted)
        status = open_from(ctx, address, first, snapshot);
    if (!may_need_more(status))
        return status;
    LDX_TRY(ldx_delta_read_hint(ctx, address->store, address->path, &first));
    if (first > 0 && first <= wanted)
        status = open_from(ctx, address, first, snapshot);
    return may_need_more(status) ? open_from(ctx, address, 0, snapshot) : status;
}

static ldx_status list_versions(ldx_context *ctx, ldx_snapshot *snapshot, ldx_buffer *versions) {
    ldx_delta_log log = {0};
    ldx_status status = ldx_delta_log_list(ctx, snapshot->store, snapshot->path, 0, &log);
    if (status == LDX_OK)
        status = ldx_delta_log_versions(ctx, &log, versions);
    ldx_delta_log_release(&log);
    return status;
}

const ldx_table_format ldx_delta_format = {
    .name = "delta",
    .reuses_field_ids = true,
    .may_lose_sidecar = true,
    .expect = expect,
    .detect = detect,
    .open = open_table,
    .close = close_table,
    .open_column = ldx_file_table_open_column,
    .check_column = ldx_file_table_check_column,
    .visit_zones = ldx_file_table_visit_zones,
    .mark_deleted = ldx_delta_mark_deleted,
    .name_source = ldx_file_table_name_source,
    .list_files = ldx_file_table_list_files,
    .list_versions = list_versions,
    .read_lineage = ldx_file_table_read_lineage,
};
