/* A segment's advice as JSON text. */
#include "table/advice.h"

#include "base/memory.h"
#include "base/metric.h"
#include "base/text.h"

#include <string.h>

enum { ADVICE_VERSION = 1, BLOCK_SUMS_VERSION = 1 };

ldx_status ldx_advice_write(ldx_context *ctx, const ldx_segment_record *record, const char *kept,
                            ldx_buffer *text) {
    json_t *json = json_pack(
        "{s:i, s:s, s:O*, s:s?, s:o, s:I, s:{}, s:O*}", "version", ADVICE_VERSION, "segment",
        record->id, kept, json_object_get(record->coverage, kept), "metric", record->metric,
        "options", ldx_json_from_options(&record->options), "details_version",
        (json_int_t)record->details_version, "checksums", "notes", record->notes);
    ldx_json_omit_null(json, "metric");
    ldx_status status = LDX_OK;
    for (size_t i = 0; status == LDX_OK && i < ldx_file_set_count(&record->files); i++) {
        const ldx_file *file = ldx_file_set_at(&record->files, i);
        if (file->has_checksum)
            status = ldx_json_set(ctx, json_object_get(json, "checksums"),
                                  ldx_last_name(file->path), ldx_json_from_hash(file->checksum));
        if (status == LDX_OK && file->sums_path)
            status = ldx_json_set(ctx, json, "block_sums", json_integer(BLOCK_SUMS_VERSION));
    }
    if (status == LDX_OK)
        status = ldx_json_write(ctx, json, text);
    json_decref(json);
    return status;
}

void ldx_advice_take_metric(ldx_context *ctx, const char *name, ldx_segment_record *record) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_metric metric;
    if (name && ldx_metric_parse(&aside, name, &metric) == LDX_OK)
        record->metric = ldx_metric_name(metric);
}

void ldx_advice_forget_values(ldx_segment_record *record) {
    json_object_del(record->notes, "values");
}

static ldx_status apply(ldx_context *ctx, const json_t *json, const char *kept,
                        ldx_segment_record *record) {
    if (json_integer_value(json_object_get(json, "version")) != ADVICE_VERSION)
        return LDX_OK;
    ldx_advice_take_metric(ctx, json_string_value(json_object_get(json, "metric")), record);
    record->details_version =
        (uint32_t)json_integer_value(json_object_get(json, "details_version"));
    const char *segment = json_string_value(json_object_get(json, "segment"));
    bool is_own = segment && strcmp(segment, record->id) == 0;
    if (is_own)
        record->notes = json_incref(json_object_get(json, "notes"));
    bool has_sums = json_integer_value(json_object_get(json, "block_sums")) == BLOCK_SUMS_VERSION;
    const json_t *checksums = json_object_get(json, "checksums");
    for (size_t i = 0; is_own && i < ldx_file_set_count(&record->files); i++) {
        ldx_file *file = &LDX_BUFFER_ITEMS(&record->files.files, ldx_file)[i];
        file->has_checksum = ldx_json_to_hash(json_object_get(checksums, ldx_last_name(file->path)),
                                              &file->checksum);
        if (has_sums && file->has_checksum)
            LDX_TRY(ldx_file_set_locate_sums(ctx, &record->files, file));
    }
    json_t *member = json_object_get(json, kept);
    if (json_is_string(member))
        LDX_TRY(ldx_json_set(ctx, record->coverage, kept, json_incref(member)));
    const json_t *options = json_object_get(json, "options");
    return json_is_object(options) ? ldx_json_to_options(ctx, options, &record->options) : LDX_OK;
}

ldx_status ldx_advice_read(ldx_context *ctx, ldx_bytes text, const char *kept,
                           ldx_segment_record *record) {
    json_t *json;
    LDX_TRY(ldx_json_parse_if_valid(ctx, text, &json));
    ldx_status status = apply(ctx, json, kept, record);
    json_decref(json);
    return status;
}

static char *advice_path(ldx_context *ctx, const ldx_catalog *catalog,
                         const ldx_segment_record *record) {
    return ldx_format(ctx, "%s/" LDX_ADVICE_FOLDER "/%s.json", catalog->root, record->id);
}

ldx_status ldx_advice_store(ldx_context *ctx, const ldx_catalog *catalog,
                            const ldx_segment_record *record, const char *kept) {
    ldx_buffer text = {0};
    char *path = advice_path(ctx, catalog, record);
    ldx_status status = path ? ldx_advice_write(ctx, record, kept, &text) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = ldx_store_put(ctx, catalog->store, path, ldx_buffer_bytes(&text));
    ldx_free(path);
    ldx_buffer_release(&text);
    return status;
}

static ldx_status fetch_text(ldx_context *ctx, const ldx_catalog *catalog,
                             const ldx_segment_record *record, json_t **text) {
    ldx_buffer bytes = {0};
    char *path = advice_path(ctx, catalog, record);
    ldx_status status = path ? ldx_store_get(ctx, catalog->store, path, &bytes) : LDX_NO_MEMORY;
    if (status == LDX_OK &&
        !(*text = json_stringn_nocheck(bytes.size ? (const char *)bytes.data : "", bytes.size)))
        status = ldx_fail_no_memory(ctx);
    ldx_free(path);
    ldx_buffer_release(&bytes);
    return status;
}

ldx_status ldx_advice_load(ldx_context *ctx, const ldx_catalog *catalog, ldx_advice_files *files,
                           const char *kept, ldx_segment_record *record) {
    json_t *text = files ? json_copy(json_object_get(files->previous, record->id)) : NULL;
    ldx_status status = text ? LDX_OK : fetch_text(ctx, catalog, record, &text);
    if (status != LDX_OK)
        return status == LDX_NOT_FOUND ? LDX_OK : status;
    ldx_bytes bytes = {.data = (const uint8_t *)json_string_value(text),
                       .size = json_string_length(text)};
    status = ldx_advice_read(ctx, bytes, kept, record);
    if (status == LDX_OK && files) {
        files->own = files->own ? files->own : json_object();
        if (json_object_set_nocheck(files->own, record->id, text) != 0)
            status = ldx_fail_no_memory(ctx);
    }
    json_decref(text);
    return status;
}
