/* gc deletes old versions, so put-if-absent alone would let a slow writer take a number a second
 * time and believe in a commit that nobody reads. Each version therefore lists the commits before
 * it, and a writer that finds a later version looks for itself there. */
#include "table/sidecar/chain.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

#define VERSION_PATH "%s/" LDX_SIDECAR_VERSIONS "/%" PRId64 ".json"
#define FORMAT_KEY "lakedex_sidecar"

enum { FORMAT_VERSION = 1, REMEMBERED_COMMITS = 64, MAX_DIGITS = 18, MAX_FILE_SIZE = 256 << 20 };

static ldx_status add_link(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    size_t digits = strspn(entry->name, "0123456789");
    if (entry->is_folder || digits == 0 || digits > MAX_DIGITS || entry->name[0] == '0' ||
        strcmp(entry->name + digits, ".json") != 0)
        return LDX_OK;
    ldx_sidecar_link link = {strtoll(entry->name, NULL, 10), entry->size, entry->modified_nanos};
    return ldx_buffer_append(ctx, payload, &link, sizeof link);
}

static int compare_links(const void *a, const void *b) {
    const ldx_sidecar_link *left = a, *right = b;
    return (left->number > right->number) - (left->number < right->number);
}

ldx_status ldx_sidecar_list(ldx_context *ctx, const ldx_catalog *catalog, ldx_buffer *links) {
    links->size = 0;
    char *folder = ldx_format(ctx, "%s/" LDX_SIDECAR_VERSIONS, catalog->root);
    ldx_status status =
        folder ? ldx_store_list(ctx, catalog->store, folder, add_link, links) : LDX_NO_MEMORY;
    ldx_free(folder);
    if (links->size > 0)
        qsort(links->data, LDX_BUFFER_COUNT(links, ldx_sidecar_link), sizeof(ldx_sidecar_link),
              compare_links);
    return status;
}

char *ldx_sidecar_version_path(ldx_context *ctx, const ldx_catalog *catalog, int64_t number) {
    return ldx_format(ctx, VERSION_PATH, catalog->root, number);
}

ldx_status ldx_sidecar_failed_in(ldx_context *ctx, ldx_status status, const ldx_catalog *catalog,
                                 int64_t number) {
    if (status != LDX_BAD_DATA)
        return status;
    return ldx_failed_in(ctx, status,
                         VERSION_PATH
                         " is damaged (restore it, or delete %s and build the indexes again)",
                         catalog->root, number, catalog->root);
}

void ldx_sidecar_version_release(ldx_sidecar_version *version) {
    json_decref(version->json);
    *version = (ldx_sidecar_version){0};
}

static ldx_status parse_version(ldx_context *ctx, const char *path, ldx_bytes text,
                                ldx_sidecar_version *version) {
    json_int_t format, table_version;
    LDX_TRY(ldx_json_parse(ctx, text, "it", &version->json));
    LDX_TRY(ldx_json_unpack(ctx, version->json, "it", "{s:I}", FORMAT_KEY, &format));
    if (format > FORMAT_VERSION)
        return ldx_fail(
            ctx, LDX_UNSUPPORTED,
            "%s has sidecar format %lld, and this lakedex reads up to %d; upgrade lakedex", path,
            (long long)format, FORMAT_VERSION);
    LDX_TRY(ldx_json_unpack(ctx, version->json, "it", "{s:s, s:I, s:o, s:o}", "table",
                            &version->table_path, "table_version", &table_version, "commits",
                            &version->commits, "segments", &version->segments));
    version->table_version = table_version;
    const json_t *commit = json_array_get(version->commits, 0);
    if (json_string_length(commit) != LDX_UUID_TEXT_SIZE - 1 ||
        !ldx_uuid_parse(json_string_value(commit), &version->commit) ||
        !json_is_array(version->segments))
        return ldx_fail(ctx, LDX_BAD_DATA, "it does not list its commits and segments");
    return LDX_OK;
}

static ldx_status load_text(ldx_context *ctx, ldx_store *store, const char *path,
                            ldx_buffer *text) {
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, store, path, &reader));
    uint64_t size = ldx_reader_size(reader);
    ldx_status status =
        size > MAX_FILE_SIZE
            ? ldx_fail(ctx, LDX_BAD_DATA, "it is larger than %d MiB", MAX_FILE_SIZE >> 20)
            : ldx_reader_load(ctx, reader, 0, size, text);
    ldx_reader_close(reader);
    return status;
}

ldx_status ldx_sidecar_read(ldx_context *ctx, const ldx_catalog *catalog, int64_t number,
                            ldx_sidecar_version *version) {
    ldx_sidecar_version_release(version);
    ldx_buffer text = {0};
    char *path = ldx_sidecar_version_path(ctx, catalog, number);
    ldx_status status = path ? load_text(ctx, catalog->store, path, &text) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = parse_version(ctx, path, ldx_buffer_bytes(&text), version);
    ldx_free(path);
    ldx_buffer_release(&text);
    return ldx_sidecar_failed_in(ctx, status, catalog, number);
}

/* Whether the newest version is known not to descend from `commit`, which has just been put. */
static bool was_superseded(const ldx_context *ctx, const ldx_catalog *catalog,
                           const json_t *commit) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_buffer links = {0};
    ldx_sidecar_version newest = {0};
    bool superseded = false;
    if (ldx_sidecar_list(&aside, catalog, &links) == LDX_OK && links.size > 0) {
        int64_t last = LDX_BUFFER_ITEMS(
                           &links, ldx_sidecar_link)[LDX_BUFFER_COUNT(&links, ldx_sidecar_link) - 1]
                           .number;
        int64_t later = last - (catalog->version + 1);
        superseded = later > 0 && ldx_sidecar_read(&aside, catalog, last, &newest) == LDX_OK &&
                     !json_equal(commit, json_array_get(newest.commits, (size_t)later));
    }
    ldx_sidecar_version_release(&newest);
    ldx_buffer_release(&links);
    return superseded;
}

typedef struct draft {
    json_t *commits, *json;
    ldx_buffer text;
    char *path;
} draft;

static ldx_status put_version(ldx_context *ctx, const ldx_catalog *catalog,
                              const ldx_sidecar_version *base, json_t *segments, const char *commit,
                              draft *next) {
    next->commits = json_array();
    LDX_TRY(ldx_json_append(ctx, next->commits, json_string(commit)));
    for (size_t i = 0; i < LDX_MIN(json_array_size(base->commits), REMEMBERED_COMMITS - 1); i++)
        LDX_TRY(ldx_json_append(ctx, next->commits, json_incref(json_array_get(base->commits, i))));
    LDX_TRY(ldx_sidecar_escape(ctx, catalog->snapshot->path, &next->text));
    next->json = json_pack("{s:i, s:s, s:I, s:O, s:O}", FORMAT_KEY, FORMAT_VERSION, "table",
                           next->text.data, "table_version", (json_int_t)catalog->snapshot->version,
                           "commits", next->commits, "segments", segments);
    next->text.size = 0;
    LDX_TRY(ldx_json_write(ctx, next->json, &next->text));
    if (next->text.size > MAX_FILE_SIZE)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the sidecar would pass its limit of %d MiB; compact the table's files",
                        MAX_FILE_SIZE >> 20);
    next->path = ldx_sidecar_version_path(ctx, catalog, catalog->version + 1);
    if (!next->path)
        return LDX_NO_MEMORY;
    LDX_TRY(
        ldx_store_put_if_absent(ctx, catalog->store, next->path, ldx_buffer_bytes(&next->text)));
    if (!was_superseded(ctx, catalog, json_array_get(next->commits, 0)))
        return LDX_OK;
    LDX_TRY(ldx_store_remove(ctx, catalog->store, next->path));
    return ldx_fail(ctx, LDX_CONFLICT, "another writer has changed the indexes in %s",
                    catalog->root);
}

ldx_status ldx_sidecar_write(ldx_context *ctx, const ldx_catalog *catalog,
                             const ldx_sidecar_version *base, json_t *segments,
                             const ldx_uuid *uuid) {
    char commit[LDX_UUID_TEXT_SIZE];
    ldx_uuid_format(uuid, commit);
    draft next = {0};
    ldx_status status = put_version(ctx, catalog, base, segments, commit, &next);
    json_decref(next.commits);
    json_decref(next.json);
    ldx_buffer_release(&next.text);
    ldx_free(next.path);
    return status;
}

ldx_status ldx_sidecar_escape(ldx_context *ctx, const char *name, ldx_buffer *text) {
    text->size = 0;
    for (const uint8_t *byte = (const uint8_t *)name; *byte; byte++) {
        if (*byte < 0x80 && *byte != '%')
            ldx_buffer_put(ctx, text, byte, 1);
        else
            ldx_buffer_put_text(ctx, text, "%%%02X", *byte);
    }
    ldx_buffer_put_text(ctx, text, "%s", "");
    return ldx_buffer_status(ctx, text);
}
