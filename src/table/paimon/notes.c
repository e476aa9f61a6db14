/* What lakedex knows of a segment that Paimon's entries have no field for:
 *
 *     {"version": 1, "column_type", "metric", "options", "details_version",
 *      "checksums": {listed file name: hash}, "notes": the engine's}
 *
 * It is advice, so one that is missing, damaged or newer is passed over. */
#include "base/memory.h"
#include "base/metric.h"
#include "table/paimon/catalog.h"

#include <string.h>

/* Its value is JSON inside a string, since Lumina's readers take only a map of strings. */
#define META_KEY "lakedex"

enum { NOTES_VERSION = 1 };

static ldx_status write_notes(ldx_context *ctx, const ldx_segment_record *record,
                              ldx_buffer *text) {
    json_t *json = json_pack(
        "{s:i, s:O*, s:s*, s:o, s:I, s:{}, s:O*}", "version", NOTES_VERSION, "column_type",
        json_object_get(record->coverage, "column_type"), "metric", record->metric, "options",
        ldx_json_from_options(&record->options), "details_version",
        (json_int_t)record->details_version, "checksums", "notes", record->notes);
    ldx_status status = LDX_OK;
    for (size_t i = 0; status == LDX_OK && i < ldx_file_set_count(&record->files); i++) {
        const ldx_file *file = ldx_file_set_at(&record->files, i);
        if (file->has_checksum)
            status = ldx_json_set(ctx, json_object_get(json, "checksums"),
                                  ldx_paimon_listed_name(file), ldx_json_from_hash(file->checksum));
    }
    if (status == LDX_OK)
        status = ldx_json_write(ctx, json, text);
    json_decref(json);
    return status;
}

static void take_metric(ldx_context *ctx, const char *name, ldx_segment_record *record) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_metric metric;
    if (name && ldx_metric_parse(&aside, name, &metric) == LDX_OK)
        record->metric = ldx_metric_name(metric);
}

static ldx_status apply_notes(ldx_context *ctx, const json_t *json, ldx_segment_record *record) {
    if (ldx_paimon_integer(json, "version", 0) != NOTES_VERSION)
        return LDX_OK;
    take_metric(ctx, ldx_paimon_text(json, "metric"), record);
    record->details_version = (uint32_t)ldx_paimon_integer(json, "details_version", 0);
    record->notes = json_incref(json_object_get(json, "notes"));
    const json_t *checksums = json_object_get(json, "checksums");
    for (size_t i = 0; i < ldx_file_set_count(&record->files); i++) {
        ldx_file *file = &LDX_BUFFER_ITEMS(&record->files.files, ldx_file)[i];
        file->has_checksum = ldx_json_to_hash(
            json_object_get(checksums, ldx_paimon_listed_name(file)), &file->checksum);
    }
    json_t *column_type = json_object_get(json, "column_type");
    if (json_is_string(column_type))
        LDX_TRY(ldx_json_set(ctx, record->coverage, "column_type", json_incref(column_type)));
    const json_t *options = json_object_get(json, "options");
    return json_is_object(options) ? ldx_json_to_options(ctx, options, &record->options) : LDX_OK;
}

/* NULL unless the bytes are JSON. */
static json_t *parse_advice(ldx_bytes text) {
    return json_loadb((const char *)text.data, text.size, 0, NULL);
}

static ldx_status read_notes(ldx_context *ctx, ldx_bytes text, ldx_segment_record *record) {
    json_t *json = parse_advice(text);
    ldx_status status = apply_notes(ctx, json, record);
    json_decref(json);
    return status;
}

ldx_status ldx_paimon_embed_notes(ldx_context *ctx, const ldx_segment_record *record,
                                  json_t **meta) {
    json_t *object = record->details.size > 0 ? parse_advice(record->details) : json_object();
    ldx_buffer text = {0};
    ldx_status status = write_notes(ctx, record, &text);
    if (status == LDX_OK && !json_is_object(object))
        status = ldx_fail(ctx, LDX_BAD_DATA, "the details of segment %s are not a JSON object",
                          record->id);
    if (status == LDX_OK)
        status = ldx_json_set(ctx, object, META_KEY, ldx_avro_from_bytes(ldx_buffer_bytes(&text)));
    text.size = 0;
    if (status == LDX_OK)
        status = ldx_json_write(ctx, object, &text);
    if (status == LDX_OK)
        *meta = ldx_avro_from_bytes(ldx_buffer_bytes(&text));
    json_decref(object);
    ldx_buffer_release(&text);
    return status;
}

static ldx_status split_meta(ldx_context *ctx, json_t *meta, ldx_buffer *rest,
                             ldx_segment_record *record) {
    take_metric(ctx, ldx_paimon_text(meta, "distance.metric"), record);
    if (!json_object_get(meta, META_KEY))
        return LDX_OK;
    LDX_TRY(read_notes(ctx, ldx_avro_bytes(json_object_get(meta, META_KEY)), record));
    json_object_del(meta, META_KEY);
    if (json_object_size(meta) > 0)
        LDX_TRY(ldx_json_write(ctx, meta, rest));
    record->details.size = rest->size;
    record->details.data = ldx_arena_copy(ctx, &record->files.arena, rest->data, rest->size);
    return record->details.data ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_paimon_extract_notes(ldx_context *ctx, ldx_segment_record *record) {
    json_t *meta = parse_advice(record->details);
    ldx_buffer rest = {0};
    ldx_status status = split_meta(ctx, meta, &rest, record);
    json_decref(meta);
    ldx_buffer_release(&rest);
    return status;
}

static char *notes_path(ldx_context *ctx, const ldx_catalog *catalog,
                        const ldx_segment_record *record) {
    return ldx_format(ctx, "%s/" LDX_PAIMON_NOTES_FOLDER "/%s.json", catalog->root, record->id);
}

ldx_status ldx_paimon_store_notes(ldx_context *ctx, const ldx_catalog *catalog,
                                  const ldx_segment_record *record) {
    ldx_buffer text = {0};
    char *path = notes_path(ctx, catalog, record);
    ldx_status status = path ? write_notes(ctx, record, &text) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = ldx_store_put(ctx, catalog->store, path, ldx_buffer_bytes(&text));
    ldx_free(path);
    ldx_buffer_release(&text);
    return status;
}

ldx_status ldx_paimon_load_notes(ldx_context *ctx, const ldx_catalog *catalog,
                                 ldx_segment_record *record) {
    ldx_buffer text = {0};
    char *path = notes_path(ctx, catalog, record);
    ldx_status status = path ? ldx_store_get(ctx, catalog->store, path, &text) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = read_notes(ctx, ldx_buffer_bytes(&text), record);
    ldx_free(path);
    ldx_buffer_release(&text);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}
