/* A record can hold values of the table, such as key bounds. So a file is written again without a
 * record that is removed, and files are kept small enough for that to be cheap. */
#include "table/sidecar/records.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdio.h>

enum {
    MOST_INLINE_BYTES = 32 << 10, /* a small table's sidecar then opens with one read */
    FULL_FILE_BYTES = 256 << 10,
};

static char *record_path(ldx_context *ctx, const ldx_catalog *catalog, const char *name) {
    return ldx_format(ctx, "%s/" LDX_SIDECAR_RECORDS "/%s", catalog->root, name);
}

static const char *name_of(const json_t *file) {
    return json_string_value(json_object_get(file, "name"));
}

typedef struct loader {
    json_t *missing; /* the entries of the files to read */
    size_t next;
    json_t *loaded;
} loader;

static ldx_status parse_file(ldx_context *ctx, void *payload, const char *path, ldx_bytes text) {
    loader *self = payload;
    const json_t *file = json_array_get(self->missing, self->next++);
    uint64_t checksum;
    if (!ldx_json_to_hash(json_object_get(file, "checksum"), &checksum) ||
        checksum != ldx_hash(text.data, text.size, 0))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s differs from its checksum", path);
    json_t *records;
    LDX_TRY(ldx_json_parse(ctx, text, path, &records));
    LDX_TRY(ldx_json_set(ctx, self->loaded, name_of(file), records));
    return json_is_array(records)
               ? LDX_OK
               : ldx_fail(ctx, LDX_BAD_DATA, "%s is not a list of records", path);
}

static ldx_status load_files(ldx_context *ctx, const ldx_catalog *catalog, const json_t *files,
                             json_t *loaded) {
    loader self = {.missing = json_array(), .loaded = loaded};
    ldx_arena arena = {0};
    const char **paths = ldx_arena_alloc(ctx, &arena, json_array_size(files) + 1, sizeof *paths);
    ldx_status status = paths ? LDX_OK : LDX_NO_MEMORY;
    for (size_t at = 0, count = 0; status == LDX_OK && at < json_array_size(files); at++) {
        json_t *file = json_array_get(files, at);
        const char *name = name_of(file);
        if (!name || strchr(name, '/'))
            status = ldx_fail(ctx, LDX_BAD_DATA, "it names a record file wrongly");
        if (status != LDX_OK || json_object_get(loaded, name))
            continue;
        paths[count] =
            ldx_arena_format(ctx, &arena, "%s/" LDX_SIDECAR_RECORDS "/%s", catalog->root, name);
        status =
            paths[count++] ? ldx_json_append(ctx, self.missing, json_incref(file)) : LDX_NO_MEMORY;
    }
    if (status == LDX_OK && json_array_size(self.missing) > 0)
        status = ldx_store_get_each(ctx, catalog->store, paths, json_array_size(self.missing),
                                    parse_file, &self);
    ldx_arena_release(&arena);
    json_decref(self.missing);
    return status;
}

static ldx_status append_all(ldx_context *ctx, json_t *records, json_t *more) {
    return !more || json_array_extend(records, more) == 0 ? LDX_OK : ldx_fail_no_memory(ctx);
}

ldx_status ldx_sidecar_load_records(ldx_context *ctx, const ldx_catalog *catalog,
                                    const ldx_sidecar_version *version, json_t *loaded,
                                    json_t *records) {
    const json_t *files = version->record_files;
    LDX_TRY(load_files(ctx, catalog, files, loaded));
    for (size_t at = 0; at < json_array_size(files); at++)
        LDX_TRY(
            append_all(ctx, records, json_object_get(loaded, name_of(json_array_get(files, at)))));
    return append_all(ctx, records, version->segments);
}

/* The records that wait for a file gather in `next->segments`. */
typedef struct record_writer {
    const ldx_catalog *catalog;
    ldx_sidecar_version *next;
    size_t waiting_bytes;
    json_t *removed; /* a set of ids */
    ldx_buffer text;
} record_writer;

static ldx_status write_file(ldx_context *ctx, record_writer *self) {
    ldx_sidecar_version *next = self->next;
    char commit[LDX_UUID_TEXT_SIZE], name[LDX_UUID_TEXT_SIZE + sizeof "-18446744073709551615.json"];
    ldx_uuid_format(&next->commit, commit);
    snprintf(name, sizeof name, "%s-%zu.json", commit, json_array_size(next->record_files));
    self->text.size = 0;
    LDX_TRY(ldx_json_write(ctx, next->segments, &self->text));
    uint64_t checksum = ldx_hash(self->text.data, self->text.size, 0);
    LDX_TRY(ldx_json_append(
        ctx, next->record_files,
        json_pack("{s:s, s:o}", "name", name, "checksum", ldx_json_from_hash(checksum))));
    json_array_clear(next->segments);
    self->waiting_bytes = 0;
    char *path = record_path(ctx, self->catalog, name);
    ldx_status status =
        path ? ldx_store_put(ctx, self->catalog->store, path, ldx_buffer_bytes(&self->text))
             : LDX_NO_MEMORY;
    ldx_free(path);
    return status;
}

/* Takes over `record`. */
static ldx_status add_record(ldx_context *ctx, record_writer *self, json_t *record) {
    LDX_TRY(ldx_json_append(ctx, self->next->segments, record));
    self->text.size = 0;
    LDX_TRY(ldx_json_write(ctx, record, &self->text));
    self->waiting_bytes += self->text.size;
    return self->waiting_bytes >= FULL_FILE_BYTES ? write_file(ctx, self) : LDX_OK;
}

static bool is_removed(const record_writer *self, const json_t *record) {
    return json_object_get(self->removed, json_string_value(json_object_get(record, "id")));
}

static ldx_status add_remaining(ldx_context *ctx, record_writer *self, const json_t *records) {
    for (size_t at = 0; at < json_array_size(records); at++)
        if (!is_removed(self, json_array_get(records, at)))
            LDX_TRY(add_record(ctx, self, json_incref(json_array_get(records, at))));
    return LDX_OK;
}

static ldx_status carry_over_file(ldx_context *ctx, record_writer *self, json_t *file,
                                  const json_t *records) {
    for (size_t at = 0; at < json_array_size(records); at++)
        if (is_removed(self, json_array_get(records, at)))
            return add_remaining(ctx, self, records);
    return ldx_json_append(ctx, self->next->record_files, json_incref(file));
}

ldx_status ldx_sidecar_store_records(ldx_context *ctx, const ldx_catalog *catalog,
                                     const ldx_sidecar_version *base, const json_t *loaded,
                                     const ldx_change *change, ldx_sidecar_version *next) {
    record_writer self = {.catalog = catalog, .next = next, .removed = json_object()};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < change->removed_count; at++)
        status = ldx_json_set(ctx, self.removed, change->removed[at]->id, json_true());
    for (size_t at = 0; status == LDX_OK && at < json_array_size(base->record_files); at++) {
        json_t *file = json_array_get(base->record_files, at);
        status = carry_over_file(ctx, &self, file, json_object_get(loaded, name_of(file)));
    }
    if (status == LDX_OK)
        status = add_remaining(ctx, &self, base->segments);
    for (size_t at = 0; status == LDX_OK && at < change->added_count; at++) {
        json_t *record;
        status = ldx_segment_record_to_json(ctx, change->added[at], catalog->root, &record);
        if (status == LDX_OK)
            status = add_record(ctx, &self, record);
    }
    if (status == LDX_OK && self.waiting_bytes > MOST_INLINE_BYTES)
        status = write_file(ctx, &self);
    json_decref(self.removed);
    ldx_buffer_release(&self.text);
    return status;
}

void ldx_sidecar_discard_records(const ldx_context *ctx, const ldx_catalog *catalog,
                                 const ldx_sidecar_version *next) {
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    char commit[LDX_UUID_TEXT_SIZE];
    ldx_uuid_format(&next->commit, commit);
    for (size_t at = 0; at < json_array_size(next->record_files); at++) {
        const char *name = name_of(json_array_get(next->record_files, at));
        char *path = ldx_starts_with(name, commit) ? record_path(&cleanup, catalog, name) : NULL;
        if (path)
            ldx_store_remove(&cleanup, catalog->store, path);
        ldx_free(path);
    }
}
