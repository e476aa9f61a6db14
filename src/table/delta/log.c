/* The listing alone tells which checkpoints there are. _last_checkpoint, which may be stale, only
 * says where a listing may start. Compacted logs are not read, since the commits that they sum up
 * stay. */
#include "table/delta/log.h"

#include "base/json_scan.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "table/delta/table.h"

#include <stdio.h>
#include <stdlib.h>

enum { VERSION_DIGITS = 20, PART_DIGITS = 10, NANOS_PER_MILLI = 1000000 };

static const char DIGITS[] = "0123456789";

/* `rest` follows ".checkpoint.": a classic one's suffix, two part numbers or a UUID. */
static bool parse_checkpoint(const char *rest, ldx_delta_checkpoint *file) {
    file->part = file->part_count = 1;
    if (strcmp(rest, "parquet") == 0)
        return true;
    if (strlen(rest) >= LDX_UUID_TEXT_SIZE && ldx_uuid_parse(rest, &(ldx_uuid){0}))
        return strcmp(rest + LDX_UUID_TEXT_SIZE - 1, ".json") == 0 ||
               strcmp(rest + LDX_UUID_TEXT_SIZE - 1, ".parquet") == 0;
    if (strspn(rest, DIGITS) != PART_DIGITS || rest[PART_DIGITS] != '.')
        return false;
    const char *count = rest + PART_DIGITS + 1;
    file->part = strtoull(rest, NULL, 10);
    file->part_count = strtoull(count, NULL, 10);
    return strspn(count, DIGITS) == PART_DIGITS && strcmp(count + PART_DIGITS, ".parquet") == 0;
}

static ldx_status add_entry(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    static const char checkpoint[] = ".checkpoint.";
    ldx_delta_log *log = payload;
    if (entry->is_folder || strspn(entry->name, DIGITS) != VERSION_DIGITS ||
        !ldx_starts_with(entry->name, "00"))
        return LDX_OK;
    int64_t version = strtoll(entry->name, NULL, 10);
    if (version < log->first)
        return LDX_OK;
    const char *rest = entry->name + VERSION_DIGITS;
    if (strcmp(rest, ".json") == 0) {
        const uint64_t facts[] = {entry->size, (uint64_t)entry->modified_nanos, entry->tag};
        ldx_delta_commit commit = {.version = version,
                                   .modified_nanos = entry->modified_nanos,
                                   .size = entry->size,
                                   .stamp = ldx_hash(facts, sizeof facts, 0) | 1};
        return ldx_buffer_append(ctx, &log->commits, &commit, sizeof commit);
    }
    ldx_delta_checkpoint file = {.version = version, .size = entry->size};
    if (entry->size == 0 || !ldx_starts_with(rest, checkpoint) ||
        !parse_checkpoint(rest + strlen(checkpoint), &file))
        return LDX_OK;
    file.path = ldx_arena_format(ctx, &log->arena, "%s/%s", log->folder, entry->name);
    return file.path ? ldx_buffer_append(ctx, &log->checkpoints, &file, sizeof file)
                     : LDX_NO_MEMORY;
}

static int compare_commits(const void *left, const void *right) {
    const ldx_delta_commit *a = left, *b = right;
    return (a->version > b->version) - (a->version < b->version);
}

static int compare_checkpoints(const void *left, const void *right) {
    const ldx_delta_checkpoint *a = left, *b = right;
    if (a->version != b->version)
        return a->version < b->version ? -1 : 1;
    if (a->part_count != b->part_count)
        return a->part_count < b->part_count ? -1 : 1;
    return a->part != b->part ? (a->part < b->part ? -1 : 1) : strcmp(a->path, b->path);
}

static void keep_whole_checkpoints(ldx_delta_log *log) {
    ldx_delta_checkpoint *files = LDX_BUFFER_ITEMS(&log->checkpoints, ldx_delta_checkpoint);
    size_t count = LDX_BUFFER_COUNT(&log->checkpoints, ldx_delta_checkpoint), kept = 0;
    if (count > 0)
        qsort(files, count, sizeof *files, compare_checkpoints);
    for (size_t at = 0, parts; at < count; at += LDX_MAX(parts, 1)) {
        ldx_delta_checkpoint first = files[at];
        for (parts = 0; at + parts < count && parts < first.part_count; parts++) {
            const ldx_delta_checkpoint *next = &files[at + parts];
            if (next->version != first.version || next->part_count != first.part_count ||
                next->part != parts + 1)
                break;
        }
        if (parts == 0 || parts < first.part_count)
            continue;
        memmove(files + kept, files + at, parts * sizeof *files);
        kept += parts;
        log->newest = LDX_MAX(log->newest, first.version);
    }
    log->checkpoints.size = kept * sizeof *files;
}

ldx_status ldx_delta_read_hint(ldx_context *ctx, ldx_store *store, const char *table,
                               int64_t *version) {
    enum { MOST_HINT_BYTES = 1 << 20 };
    char *path = ldx_format(ctx, "%s/" LDX_DELTA_LOG "/_last_checkpoint", table);
    ldx_reader *reader = NULL;
    ldx_buffer text = {0};
    ldx_status status = path ? ldx_reader_open(ctx, store, path, &reader) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = ldx_reader_load(ctx, reader, 0, LDX_MIN(ldx_reader_size(reader), MOST_HINT_BYTES),
                                 &text);
    *version = 0;
    for (ldx_json_members each = ldx_json_members_of(ldx_buffer_bytes(&text));
         status == LDX_OK && ldx_json_next(&each);)
        if (ldx_json_text_is(each.key, "version"))
            ldx_json_text_to_integer(each.value, version);
    ldx_buffer_release(&text);
    ldx_reader_close(reader);
    ldx_free(path);
    /* A writer may replace it during the read. */
    return status == LDX_NO_MEMORY || status == LDX_CANCELLED ? status : LDX_OK;
}

ldx_status ldx_delta_log_list(ldx_context *ctx, ldx_store *store, const char *table, int64_t first,
                              ldx_delta_log *log) {
    char start[sizeof "-9223372036854775808"];
    snprintf(start, sizeof start, "%020" PRId64, first);
    log->store = store;
    log->first = first;
    log->folder = ldx_arena_format(ctx, &log->arena, "%s/" LDX_DELTA_LOG, table);
    LDX_TRY(log->folder ? ldx_store_list_from(ctx, store, log->folder, start, add_entry, log)
                        : LDX_NO_MEMORY);
    ldx_delta_commit *commits = LDX_BUFFER_ITEMS(&log->commits, ldx_delta_commit);
    size_t count = LDX_BUFFER_COUNT(&log->commits, ldx_delta_commit);
    if (count > 0)
        qsort(commits, count, sizeof *commits, compare_commits);
    log->newest = count > 0 ? commits[count - 1].version : -1;
    keep_whole_checkpoints(log);
    if (log->newest < 0)
        return ldx_fail(ctx, LDX_NOT_FOUND,
                        "there is no table at %s: its Delta log has no commit yet", table);
    return LDX_OK;
}

void ldx_delta_log_release(ldx_delta_log *log) {
    ldx_buffer_release(&log->commits);
    ldx_buffer_release(&log->checkpoints);
    ldx_arena_release(&log->arena);
}

const ldx_delta_commit *ldx_delta_log_find(const ldx_delta_log *log, int64_t version) {
    size_t count = LDX_BUFFER_COUNT(&log->commits, ldx_delta_commit);
    return count == 0 ? NULL
                      : bsearch(&(ldx_delta_commit){.version = version}, log->commits.data, count,
                                sizeof(ldx_delta_commit), compare_commits);
}

bool ldx_delta_log_leads(const ldx_delta_log *log, int64_t base, int64_t version) {
    const ldx_delta_commit *first = ldx_delta_log_find(log, base + 1);
    const ldx_delta_commit *last = ldx_delta_log_find(log, version);
    return base == version ||
           (base < version && first && last && last - first == version - base - 1);
}

const char *ldx_delta_commit_path(ldx_context *ctx, ldx_delta_log *log, int64_t version) {
    return ldx_arena_format(ctx, &log->arena, "%s/%020" PRId64 ".json", log->folder, version);
}

ldx_status ldx_delta_log_versions(ldx_context *ctx, const ldx_delta_log *log,
                                  ldx_buffer *versions) {
    const ldx_delta_checkpoint *files = LDX_BUFFER_ITEMS(&log->checkpoints, ldx_delta_checkpoint);
    size_t at = 0, count = LDX_BUFFER_COUNT(&log->checkpoints, ldx_delta_checkpoint);
    for (int64_t version = 0;; version++) {
        while (at < count && files[at].version < version)
            at++;
        if (!ldx_delta_log_find(log, version)) {
            if (at == count)
                return LDX_OK;
            version = files[at].version;
        }
        LDX_TRY(ldx_buffer_append(ctx, versions, &version, sizeof version));
    }
}

/* ---- Times ---- */

/* Leaves `*millis` alone unless the commit's first action has its time. */
static ldx_status read_own_time(ldx_context *ctx, ldx_delta_log *log, int64_t version,
                                int64_t *millis) {
    enum { MOST_FIRST_LINE = 16 << 20 };
    const char *path = ldx_delta_commit_path(ctx, log, version);
    ldx_reader *reader;
    LDX_TRY(path ? ldx_reader_open(ctx, log->store, path, &reader) : LDX_NO_MEMORY);
    ldx_buffer text = {0};
    ldx_status status =
        ldx_reader_load(ctx, reader, 0, LDX_MIN(ldx_reader_size(reader), MOST_FIRST_LINE), &text);
    ldx_json_members action = ldx_json_members_of(ldx_buffer_bytes(&text));
    if (status == LDX_OK && ldx_json_next(&action) && ldx_json_text_is(action.key, "commitInfo"))
        for (ldx_json_members each = ldx_json_members_of(action.value); ldx_json_next(&each);)
            if (ldx_json_text_is(each.key, "inCommitTimestamp"))
                ldx_json_text_to_integer(each.value, millis);
    ldx_buffer_release(&text);
    ldx_reader_close(reader);
    return status;
}

/* Commits have their own times from some version on, or never. Before that, those of their files
 * serve, each raised to follow the one before. */
ldx_status ldx_delta_log_version_at(ldx_context *ctx, ldx_delta_log *log, int64_t millis,
                                    int64_t *version) {
    const ldx_delta_commit *commits = LDX_BUFFER_ITEMS(&log->commits, const ldx_delta_commit);
    size_t low = 0, end = LDX_BUFFER_COUNT(&log->commits, ldx_delta_commit);
    int64_t found = INT64_MIN;
    for (size_t probe = end - 1; low < end; probe = low + (end - low) / 2) {
        int64_t own = INT64_MIN;
        LDX_TRY(read_own_time(ctx, log, commits[probe].version, &own));
        if (own > millis) {
            end = probe;
        } else {
            low = probe + 1;
            found = own;
        }
    }
    *version = found > INT64_MIN ? commits[low - 1].version : -1;
    int64_t time = INT64_MIN;
    for (size_t at = 0; found == INT64_MIN && at < low; at++) {
        time = LDX_MAX(time + 1, commits[at].modified_nanos / NANOS_PER_MILLI);
        if (time <= millis)
            *version = commits[at].version;
    }
    return LDX_OK;
}
