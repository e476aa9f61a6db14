/* A segment's record as JSON, with bytes in hexadecimal. docs/formats.md lists the members. */
#include "table/catalog.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

static const char WHAT[] = "a segment's record";

void ldx_segment_record_release(ldx_segment_record *record) {
    ldx_options_release(&record->options);
    json_decref(record->coverage);
    json_decref(record->notes);
    ldx_file_set_release(&record->files);
    *record = (ldx_segment_record){0};
}

bool ldx_segment_record_is_orphan(const ldx_segment_record *record, const ldx_snapshot *snapshot) {
    const ldx_catalog *native = snapshot->catalog;
    for (size_t at = 0; record->is_overflow && native && at < native->segment_count; at++) {
        const ldx_segment_record *other = &native->segments[at];
        if (other->column_id == record->column_id && ldx_same_text(other->type, record->type) &&
            (!other->metric || ldx_same_text(other->metric, record->metric)))
            return false;
    }
    return record->is_overflow;
}

void ldx_placement_release(ldx_placement *placement) {
    ldx_id_map_release(&placement->ids);
    ldx_buffer_release(&placement->stale);
    ldx_buffer_release(&placement->suspect);
    *placement = (ldx_placement){0};
}

size_t ldx_placement_column(const ldx_placement *placement, const ldx_catalog *catalog,
                            const ldx_segment_record *record) {
    return placement->has_column
               ? placement->column
               : ldx_snapshot_column_of(catalog->snapshot, record->column_id, record->column_name);
}

static const char *relative_to(const char *root, const char *path) {
    bool is_under = root && path && ldx_starts_with(path, root) && path[strlen(root)] == '/';
    return is_under ? path + strlen(root) + 1 : path;
}

static ldx_status append_file(ldx_context *ctx, const ldx_file *file, const char *root,
                              json_t *files) {
    json_t *json =
        json_pack("{s:s, s:s, s:I, s:I, s:o}", "name", file->name, "path",
                  relative_to(root, file->path), "size", (json_int_t)file->size, "rows",
                  (json_int_t)file->rows, "details", ldx_json_from_bytes(ctx, file->details));
    LDX_TRY(ldx_json_append(ctx, files, json));
    if (file->sums_path)
        LDX_TRY(
            ldx_json_set(ctx, json, "block_sums", json_string(relative_to(root, file->sums_path))));
    return file->has_checksum
               ? ldx_json_set(ctx, json, "checksum", ldx_json_from_hash(file->checksum))
               : LDX_OK;
}

ldx_status ldx_segment_record_to_json(ldx_context *ctx, const ldx_segment_record *record,
                                      const char *root, json_t **json) {
    *json =
        json_pack("{s:s, s:s?, s:s, s:s, s:i, s:s?, s:o, s:I, s:I, s:O?, s:[], s:o, s:I, s:O*}",
                  "id", record->id, "name", record->name, "type", record->type, "column",
                  record->column_name, "column_id", (int)record->column_id, "metric",
                  record->metric, "options", ldx_json_from_options(&record->options), "built_from",
                  (json_int_t)record->built_from, "rows", (json_int_t)record->rows, "coverage",
                  record->coverage, "files", "details", ldx_json_from_bytes(ctx, record->details),
                  "details_version", (json_int_t)record->details_version, "notes", record->notes);
    ldx_json_omit_null(ldx_json_omit_null(*json, "name"), "metric");
    ldx_status status = *json ? LDX_OK : ldx_fail_no_memory(ctx);
    if (status == LDX_OK && record->is_overflow)
        status = ldx_json_set(ctx, *json, "overflow", json_true());
    for (size_t i = 0; status == LDX_OK && i < ldx_file_set_count(&record->files); i++)
        status = append_file(ctx, ldx_file_set_at(&record->files, i), root,
                             json_object_get(*json, "files"));
    if (status != LDX_OK) {
        json_decref(*json);
        *json = NULL;
    }
    return status;
}

/* Every step of the path must go down: none is empty, "." or "..". */
static bool stays_inside(const char *path) {
    for (size_t size;; path += size + 1) {
        size = strcspn(path, "/");
        if (size <= 2 && strspn(path, ".") == size)
            return false;
        if (path[size] == '\0')
            return true;
    }
}

/* The file's paths are relative. They are checked once they are put under a root. */
static ldx_status add_file(ldx_context *ctx, ldx_file file, const char *root, ldx_file_set *files) {
    const char **paths[] = {&file.path, &file.sums_path};
    for (size_t at = 0; root && at < LDX_COUNT_OF(paths) && *paths[at]; at++) {
        if (!stays_inside(*paths[at]))
            return ldx_fail(ctx, LDX_BAD_DATA, "%s names the file '%s', which is outside %s", WHAT,
                            *paths[at], root);
        *paths[at] = ldx_arena_format(ctx, &files->arena, "%s/%s", root, *paths[at]);
        if (!*paths[at])
            return LDX_NO_MEMORY;
    }
    return ldx_file_set_add(ctx, files, &file);
}

static ldx_status read_file(ldx_context *ctx, const json_t *json, const char *root,
                            ldx_file_set *files) {
    ldx_file file = {0};
    const char *details = "";
    json_int_t size, rows = 0;
    json_t *checksum = NULL;
    LDX_TRY(ldx_json_unpack(ctx, json, WHAT, "{s:s, s:s, s:I, s?I, s?s, s?o, s?s}", "name",
                            &file.name, "path", &file.path, "size", &size, "rows", &rows, "details",
                            &details, "checksum", &checksum, "block_sums", &file.sums_path));
    file.has_checksum = ldx_json_to_hash(checksum, &file.checksum);
    if (size < 0 || rows < 0 || (checksum && !file.has_checksum))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s is malformed: a number of '%s' is out of range",
                        WHAT, file.path);
    file.size = (uint64_t)size;
    file.rows = (uint64_t)rows;
    LDX_TRY(ldx_json_to_bytes(ctx, details, WHAT, &files->arena, &file.details));
    return add_file(ctx, file, root, files);
}

static ldx_status copy_strings(ldx_context *ctx, ldx_segment_record *record) {
    const char **strings[] = {&record->id, &record->name, &record->type, &record->column_name,
                              &record->metric};
    for (size_t i = 0; i < LDX_COUNT_OF(strings); i++) {
        if (!*strings[i])
            continue;
        *strings[i] = ldx_arena_strdup(ctx, &record->files.arena, *strings[i]);
        if (!*strings[i])
            return LDX_NO_MEMORY;
    }
    return LDX_OK;
}

ldx_status ldx_segment_record_copy(ldx_context *ctx, const ldx_segment_record *record,
                                   const char *root, ldx_store *store, const char *new_root,
                                   ldx_segment_record *copy) {
    *copy = *record;
    copy->options = (ldx_options){0};
    copy->files = (ldx_file_set){.store = store};
    json_incref(copy->coverage);
    json_incref(copy->notes);
    LDX_TRY(copy_strings(ctx, copy));
    LDX_TRY(ldx_options_copy(ctx, &copy->options, &record->options, ""));
    for (size_t at = 0; at < ldx_file_set_count(&record->files); at++) {
        ldx_file file = *ldx_file_set_at(&record->files, at);
        file.path = relative_to(root, file.path);
        file.sums_path = relative_to(root, file.sums_path);
        LDX_TRY(add_file(ctx, file, new_root, &copy->files));
    }
    copy->details.data = NULL;
    if (record->details.size == 0)
        return LDX_OK;
    copy->details.data =
        ldx_arena_copy(ctx, &copy->files.arena, record->details.data, record->details.size);
    return copy->details.data ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status read_record(ldx_context *ctx, const json_t *json, const char *root,
                              ldx_segment_record *record) {
    const char *details = "";
    json_int_t column_id, built_from, rows, details_version = 0;
    json_t *options, *coverage, *files, *notes = NULL;
    LDX_TRY(ldx_json_unpack(
        ctx, json, WHAT, "{s:s, s?s, s:s, s:s, s:I, s?s, s:o, s:I, s:I, s:o, s:o, s?s, s?I, s?o}",
        "id", &record->id, "name", &record->name, "type", &record->type, "column",
        &record->column_name, "column_id", &column_id, "metric", &record->metric, "options",
        &options, "built_from", &built_from, "rows", &rows, "coverage", &coverage, "files", &files,
        "details", &details, "details_version", &details_version, "notes", &notes));
    if (column_id < -1 || column_id > INT32_MAX || rows < 0 || details_version < 0 ||
        details_version > UINT32_MAX || !json_is_object(options) || !json_is_array(files))
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "%s is malformed: a member is out of range or of the wrong type", WHAT);
    record->column_id = (int32_t)column_id;
    record->built_from = built_from;
    record->rows = (uint64_t)rows;
    record->details_version = (uint32_t)details_version;
    record->coverage = json_is_null(coverage) ? NULL : json_incref(coverage);
    record->notes = json_incref(notes);
    record->is_overflow = json_is_true(json_object_get(json, "overflow"));
    LDX_TRY(copy_strings(ctx, record));
    LDX_TRY(ldx_json_to_options(ctx, options, &record->options));
    for (size_t i = 0; i < json_array_size(files); i++)
        LDX_TRY(read_file(ctx, json_array_get(files, i), root, &record->files));
    return ldx_json_to_bytes(ctx, details, WHAT, &record->files.arena, &record->details);
}

ldx_status ldx_segment_record_from_json(ldx_context *ctx, const json_t *json, ldx_store *store,
                                        const char *root, ldx_segment_record *record) {
    *record = (ldx_segment_record){.files.store = store};
    ldx_status status = read_record(ctx, json, root, record);
    if (status != LDX_OK)
        ldx_segment_record_release(record);
    return status;
}

const ldx_segment_record *ldx_catalog_find(const ldx_catalog *catalog, const char *id) {
    for (size_t at = 0; at < catalog->segment_count; at++)
        if (strcmp(catalog->segments[at].id, id) == 0)
            return &catalog->segments[at];
    return NULL;
}
