/* Batch N has the file "N", or "N.compact" if it repeats the entries of all batches before it. A
 * file is the line "v1" and then a line of JSON for each data file.
 *
 * An entry has the absolute URI that the file was written at. Only its last name is kept, so that a
 * folder can be moved or copied: that name holds a UUID of the task that wrote it. */
#include "table/folder/spark_log.h"

#include "base/json.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

/* Batch numbers are -1 where there is none. */
typedef struct batches {
    int64_t last, last_compact;
    size_t file_count;
} batches;

static ldx_status note_batch(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    (void)ctx;
    batches *found = payload;
    char *end;
    int64_t number = strtoll(entry->name, &end, 10);
    bool is_compact = strcmp(end, ".compact") == 0;
    if (!isdigit((uint8_t)entry->name[0]) || (*end && !is_compact) || number == INT64_MAX)
        return LDX_OK;
    found->file_count++;
    found->last = LDX_MAX(found->last, number);
    if (is_compact)
        found->last_compact = LDX_MAX(found->last_compact, number);
    return LDX_OK;
}

static ldx_status add_entry(ldx_context *ctx, ldx_spark_log *log, const char *path,
                            ldx_bytes line) {
    json_t *entry;
    const char *uri;
    LDX_TRY(ldx_json_parse(ctx, line, path, &entry));
    ldx_status status = ldx_json_unpack(ctx, entry, path, "{s:s}", "path", &uri);
    if (status == LDX_OK) {
        const char *name = ldx_arena_strdup(ctx, &log->arena, ldx_last_name(uri));
        status = name ? ldx_buffer_append(ctx, &log->names, &name, sizeof name) : LDX_NO_MEMORY;
    }
    json_decref(entry);
    return status;
}

static ldx_bytes take_line(ldx_bytes *text) {
    const uint8_t *end = text->size > 0 ? memchr(text->data, '\n', text->size) : NULL;
    ldx_bytes line = {text->data, end ? (size_t)(end - text->data) : text->size};
    *text = end ? (ldx_bytes){end + 1, text->size - line.size - 1} : (ldx_bytes){0};
    return line;
}

static ldx_status add_batch(ldx_context *ctx, void *payload, const char *path, ldx_bytes content) {
    if (!ldx_bytes_are(take_line(&content), "v1"))
        return ldx_fail(
            ctx, LDX_BAD_DATA,
            "%s is not version 1 of Spark's streaming log; restore it, or copy the rows "
            "to a new folder with Spark",
            path);
    while (content.size > 0)
        LDX_TRY(add_entry(ctx, payload, path, take_line(&content)));
    return LDX_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

ldx_status ldx_spark_log_read(ldx_context *ctx, ldx_store *store, const char *folder,
                              ldx_spark_log *log) {
    const char *home = ldx_arena_format(ctx, &log->arena, "%s/" LDX_SPARK_LOG_FOLDER, folder);
    batches found = {.last = -1, .last_compact = -1};
    LDX_TRY(home ? ldx_store_list(ctx, store, home, note_batch, &found) : LDX_NO_MEMORY);
    int64_t first = LDX_MAX(found.last_compact, 0);
    uint64_t count = (uint64_t)(found.last + 1 - first);
    const char **paths =
        ldx_arena_alloc(ctx, &log->arena, LDX_MIN(count, found.file_count), sizeof *paths);
    if (!paths)
        return LDX_NO_MEMORY;
    ldx_status status = count > found.file_count ? LDX_NOT_FOUND : LDX_OK;
    for (size_t i = 0; status == LDX_OK && i < count; i++) {
        int64_t batch = first + (int64_t)i;
        paths[i] = ldx_arena_format(ctx, &log->arena, "%s/%" PRId64 "%s", home, batch,
                                    batch == found.last_compact ? ".compact" : "");
        status = paths[i] ? LDX_OK : LDX_NO_MEMORY;
    }
    if (status == LDX_OK)
        status = ldx_store_get_each(ctx, store, paths, count, add_batch, log);
    if (status == LDX_NOT_FOUND)
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "%s lacks one of the batches %" PRId64 " to %" PRId64
                        "; restore it, or remove that log to read every file",
                        home, first, found.last);
    if (status == LDX_OK && log->names.size > 0)
        qsort(log->names.data, LDX_BUFFER_COUNT(&log->names, const char *), sizeof(const char *),
              compare_names);
    return status;
}

bool ldx_spark_log_has(const ldx_spark_log *log, const char *name) {
    return log->names.size > 0 &&
           bsearch(&name, log->names.data, LDX_BUFFER_COUNT(&log->names, const char *), sizeof name,
                   compare_names);
}

void ldx_spark_log_release(ldx_spark_log *log) {
    ldx_buffer_release(&log->names);
    ldx_arena_release(&log->arena);
}
