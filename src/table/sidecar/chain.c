/* gc deletes old versions, so put-if-absent alone would let a slow writer take a number a second
 * time and believe in a commit that nobody reads. Each version therefore lists the commits before
 * it, and a writer that finds a later version looks for itself there. */
#include "table/sidecar/chain.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define FORMAT_KEY "lakedex_sidecar"
/* A file ends in this, 16 hex digits and `"}`. The checksum is of all that comes before. */
#define CHECKSUM_KEY ",\"checksum\":\""

enum { FORMAT_VERSION = 2, REMEMBERED_COMMITS = 64, MAX_DIGITS = 18, MAX_FILE_SIZE = 256 << 20 };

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
    return ldx_format(ctx, LDX_SIDECAR_VERSION_PATH, catalog->root, number);
}

ldx_status ldx_sidecar_failed_in(ldx_context *ctx, ldx_status status, const ldx_catalog *catalog,
                                 int64_t number) {
    if (status != LDX_BAD_DATA)
        return status;
    return ldx_failed_in(ctx, status,
                         LDX_SIDECAR_VERSION_PATH
                         " is damaged (restore it, or delete %s and build the indexes again)",
                         catalog->root, number, catalog->root);
}

bool ldx_sidecar_is_foreign(const ldx_sidecar_version *version, const ldx_snapshot *snapshot) {
    return version->table_id && !ldx_same_text(version->table_id, snapshot->table_id);
}

void ldx_sidecar_version_release(ldx_sidecar_version *version) {
    json_decref(version->json);
    *version = (ldx_sidecar_version){0};
}

static ldx_status check_text(ldx_context *ctx, ldx_bytes text, const json_t *json) {
    const size_t key = strlen(CHECKSUM_KEY), tail = key + 16 + strlen("\"}");
    uint64_t checksum;
    if (text.size < tail || memcmp(text.data + text.size - tail, CHECKSUM_KEY, key) != 0 ||
        (ldx_json_to_hash(json_object_get(json, "checksum"), &checksum) &&
         checksum == ldx_hash(text.data, text.size - tail, 0)))
        return LDX_OK;
    return ldx_fail(ctx, LDX_BAD_DATA, "it differs from its checksum");
}

static ldx_status check_format(ldx_context *ctx, const char *path, const json_t *json,
                               json_int_t *format) {
    const char *feature = json_string_value(json_array_get(json_object_get(json, "requires"), 0));
    LDX_TRY(ldx_json_unpack(ctx, json, "it", "{s:I}", FORMAT_KEY, format));
    if (*format > FORMAT_VERSION)
        return ldx_fail(
            ctx, LDX_UNSUPPORTED,
            "%s has sidecar format %lld, and this lakedex reads up to %d; upgrade lakedex", path,
            (long long)*format, FORMAT_VERSION);
    if (feature)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s requires '%s', which this lakedex does not have; upgrade lakedex", path,
                        feature);
    return LDX_OK;
}

static ldx_status parse_version(ldx_context *ctx, const char *path, ldx_bytes text,
                                ldx_sidecar_version *version) {
    json_int_t format, table_version;
    LDX_TRY(ldx_json_parse(ctx, text, "it", &version->json));
    LDX_TRY(check_format(ctx, path, version->json, &format));
    LDX_TRY(check_text(ctx, text, version->json));
    LDX_TRY(ldx_json_unpack(
        ctx, version->json, "it",
        format < 2 ? "{s:s, s:I, s:o, s:o}" : "{s:s, s:I, s:o, s:o, s:o, s:o}", "table",
        &version->table_path, format < 2 ? "table_version" : "table_sequence", &table_version,
        "commits", &version->commits, "segments", &version->segments, "definitions",
        &version->definitions, "record_files", &version->record_files));
    version->table_version = table_version;
    version->table_id = json_string_value(json_object_get(version->json, "table_id"));
    const json_t *commit = json_array_get(version->commits, 0);
    if (json_string_length(commit) != LDX_UUID_TEXT_SIZE - 1 ||
        !ldx_uuid_parse(json_string_value(commit), &version->commit) ||
        !json_is_array(version->segments) ||
        (format >= 2 &&
         !(json_is_array(version->definitions) && json_is_array(version->record_files))))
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

static ldx_status list_commits(ldx_context *ctx, const ldx_sidecar_version *base,
                               const ldx_sidecar_version *next, json_t *commits) {
    char commit[LDX_UUID_TEXT_SIZE];
    ldx_uuid_format(&next->commit, commit);
    LDX_TRY(ldx_json_append(ctx, commits, json_string(commit)));
    for (size_t i = 0; i < LDX_MIN(json_array_size(base->commits), REMEMBERED_COMMITS - 1); i++)
        LDX_TRY(ldx_json_append(ctx, commits, json_incref(json_array_get(base->commits, i))));
    return LDX_OK;
}

static ldx_status write_text(ldx_context *ctx, const ldx_snapshot *snapshot,
                             const ldx_sidecar_version *next, json_t *commits, ldx_buffer *text) {
    LDX_TRY(ldx_sidecar_escape(ctx, snapshot->path, text));
    json_t *json = json_pack(
        "{s:i, s:[], s:s, s:s?, s:o, s:I, s:O, s:O, s:O, s:O}", FORMAT_KEY, FORMAT_VERSION,
        "requires", "table", text->data, "table_id", snapshot->table_id, "table_version",
        json_sprintf("%" PRId64, snapshot->version), "table_sequence",
        (json_int_t)snapshot->sequence, "commits", commits, "definitions", next->definitions,
        "record_files", next->record_files, "segments", next->segments);
    text->size = 0;
    ldx_status status = ldx_json_write(ctx, ldx_json_omit_null(json, "table_id"), text);
    json_decref(json);
    LDX_TRY(status);
    text->size -= strlen("}");
    ldx_buffer_put_text(ctx, text, CHECKSUM_KEY "%016" PRIx64 "\"}",
                        ldx_hash(text->data, text->size, 0));
    return ldx_buffer_status(ctx, text);
}

ldx_status ldx_sidecar_write(ldx_context *ctx, const ldx_catalog *catalog,
                             const ldx_sidecar_version *base, const ldx_sidecar_version *next) {
    json_t *commits = json_array();
    ldx_buffer text = {0};
    char *path = ldx_sidecar_version_path(ctx, catalog, catalog->version + 1);
    ldx_status status = path ? list_commits(ctx, base, next, commits) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = write_text(ctx, catalog->snapshot, next, commits, &text);
    if (status == LDX_OK)
        status = ldx_store_put_if_absent(ctx, catalog->store, path, ldx_buffer_bytes(&text));
    if (status == LDX_OK && was_superseded(ctx, catalog, json_array_get(commits, 0))) {
        status = ldx_store_remove(ctx, catalog->store, path);
        if (status == LDX_OK)
            status = ldx_fail(ctx, LDX_CONFLICT, "another writer has changed the indexes in %s",
                              catalog->root);
    }
    json_decref(commits);
    ldx_buffer_release(&text);
    ldx_free(path);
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
