#include "table/lance/uncommitted.h"

#include "format/protobuf.h"

static const char WHAT[] = "the Lance segment";

/* The fields of google.protobuf.Any, in which a manifest holds an index's details. */
enum { ANY_TYPE_URL = 1, ANY_VALUE = 2 };

static ldx_status read_details(ldx_context *ctx, const char *url, const char *hex,
                               ldx_segment_record *record) {
    ldx_bytes value = {0};
    LDX_TRY(ldx_json_to_bytes(ctx, hex, WHAT, &record->files.arena, &value));
    ldx_buffer any = {0};
    ldx_proto_put_text(ctx, &any, ANY_TYPE_URL, url);
    ldx_proto_put_bytes(ctx, &any, ANY_VALUE, value);
    ldx_status status = ldx_buffer_status(ctx, &any);
    if (status == LDX_OK) {
        record->details =
            (ldx_bytes){.data = ldx_arena_copy(ctx, &record->files.arena, any.data, any.size),
                        .size = any.size};
        status = record->details.data ? LDX_OK : LDX_NO_MEMORY;
    }
    ldx_buffer_release(&any);
    return status;
}

static ldx_status read_file(ldx_context *ctx, const json_t *json, ldx_segment_record *record) {
    ldx_file file = {0};
    json_int_t size;
    LDX_TRY(
        ldx_json_unpack(ctx, json, WHAT, "{s:s, s:I}", "path", &file.name, "size_bytes", &size));
    file.size = (uint64_t)size;
    file.path =
        ldx_arena_format(ctx, &record->files.arena, "_indices/%s/%s", record->id, file.name);
    if (!file.path)
        return LDX_NO_MEMORY;
    if (size < 0)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s gives '%s' a negative size", WHAT, file.name);
    return ldx_file_set_add(ctx, &record->files, &file);
}

ldx_status ldx_lance_read_uncommitted(ldx_context *ctx, const json_t *json, const char **uri,
                                      ldx_segment_record *record) {
    const char *id, *name, *url, *details;
    int field, index_version;
    json_int_t version;
    json_t *fragments, *files;
    LDX_TRY(ldx_json_unpack(ctx, json, WHAT, "{s:s, s:s, s:s, s:i, s:I, s:o, s:i, s:o, s:[ss!]}",
                            "uri", uri, "uuid", &id, "name", &name, "field", &field,
                            "dataset_version", &version, "fragment_ids", &fragments,
                            "index_version", &index_version, "files", &files, "index_details", &url,
                            &details));
    if (field < 0 || index_version < 0 || !json_is_array(fragments) || !json_is_array(files))
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "%s is malformed: a member is out of range or of the wrong type", WHAT);
    *record = (ldx_segment_record){.type = "",
                                   .column_name = "",
                                   .column_id = field,
                                   .built_from = version,
                                   .coverage = json_pack("{s:O}", "fragments", fragments),
                                   .details_version = (uint32_t)index_version};
    record->id = ldx_arena_strdup(ctx, &record->files.arena, id);
    record->name = ldx_arena_strdup(ctx, &record->files.arena, name);
    if (!record->id || !record->name || !record->coverage)
        return ldx_fail_no_memory(ctx);
    for (size_t at = 0; at < json_array_size(files); at++)
        LDX_TRY(read_file(ctx, json_array_get(files, at), record));
    return read_details(ctx, url, details, record);
}
