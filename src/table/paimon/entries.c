/* Between segment records and the entries of an index manifest. An entry is one file. A vector
 * segment has one; the files of a scalar segment divide its keys, and all carry its whole range. */
#include "base/cursor.h"
#include "base/text.h"
#include "table/paimon/catalog.h"

#include <stdio.h>

/* _SOURCE_META is big-endian: "DEIX" and its version, then the id of the snapshot that was indexed.
 */
static const uint64_t source_header = UINT64_C(0x44454958) << 32 | 1;

/* `text` has the UUID in an index file's name, or false is returned. */
static bool uuid_in_name(const char *name, char text[LDX_UUID_TEXT_SIZE]) {
    const char *mark = strstr(name, LDX_PAIMON_NAME_MARK);
    ldx_uuid uuid;
    if (!mark || !ldx_uuid_parse(mark + strlen(LDX_PAIMON_NAME_MARK), &uuid))
        return false;
    ldx_uuid_format(&uuid, text);
    return true;
}

static int64_t source_snapshot(const json_t *index) {
    ldx_bytes meta = ldx_avro_bytes(json_object_get(index, "_SOURCE_META"));
    ldx_cursor cursor = ldx_cursor_over(meta.data, meta.size);
    if (ldx_cursor_be(&cursor, 8) != source_header)
        return -1;
    int64_t id = (int64_t)ldx_cursor_be(&cursor, 8);
    return id > 0 ? id : -1;
}

/* A dropped column goes by its last name. */
static const char *name_of_column(const ldx_paimon_table *table, int32_t id) {
    for (size_t i = (size_t)(table->schema - table->schemas.items) + 1; i-- > 0;) {
        const ldx_field *column = ldx_type_field_by_id(&table->schemas.items[i].row, id);
        if (column)
            return column->name;
    }
    return "?";
}

static ldx_status start_record(ldx_context *ctx, const ldx_paimon_table *table, const json_t *entry,
                               ldx_segment_record *record) {
    ldx_arena *arena = &record->files.arena;
    const json_t *index = json_object_get(entry, "_GLOBAL_INDEX");
    const char *file_name = ldx_paimon_text(entry, "_FILE_NAME");
    const char *type_name = ldx_paimon_text(entry, "_INDEX_TYPE");
    const ldx_paimon_index_type *type = ldx_paimon_index_type_named(type_name);
    char uuid[LDX_UUID_TEXT_SIZE];
    record->id = ldx_arena_strdup(ctx, arena, uuid_in_name(file_name, uuid) ? uuid : file_name);
    /* Keys over several columns are another form, which must not be read as the plain type's. */
    bool is_composite = json_array_size(json_object_get(index, "_EXTRA_FIELD_IDS")) > 0;
    record->type = ldx_arena_format(ctx, arena, "%s%s", type ? type->name : type_name,
                                    is_composite ? LDX_PAIMON_COMPOSITE_MARK : "");
    record->column_id = (int32_t)ldx_paimon_integer(index, "_INDEX_FIELD_ID", -1);
    record->column_name = ldx_arena_strdup(ctx, arena, name_of_column(table, record->column_id));
    record->built_from = source_snapshot(index);
    record->files.store = table->base.store;
    record->coverage = json_pack(
        "{s:O?, s:O?, s:O}", "first", json_object_get(index, "_ROW_RANGE_START"), "last",
        json_object_get(index, "_ROW_RANGE_END"), "file", json_object_get(entry, "_FILE_NAME"));
    bool is_whole = record->id && record->type && record->column_name && record->coverage;
    return is_whole ? ldx_paimon_locate_sums(ctx, table->base.path, record)
                    : ldx_fail_no_memory(ctx);
}

static ldx_status add_file(ldx_context *ctx, const ldx_paimon_table *table, const json_t *entry,
                           bool is_scalar, ldx_segment_record *record) {
    ldx_arena *arena = &record->files.arena;
    const char *name = ldx_paimon_text(entry, "_FILE_NAME");
    const char *uri = ldx_paimon_text(entry, "_EXTERNAL_PATH");
    const char *id = strstr(name, record->id);
    const char *after_id = id ? id + strlen(record->id) : "";
    ldx_file file = {
        .name = after_id[0] == '.' ? after_id + 1
                : is_scalar        ? name
                                   : "index",
        .path = uri ? ldx_paimon_path_of_uri(ctx, arena, uri)
                    : ldx_arena_format(ctx, arena, "%s/index/%s", table->base.path, name),
        .size = (uint64_t)ldx_paimon_integer(entry, "_FILE_SIZE", 0),
    };
    if (!file.path)
        return LDX_NO_MEMORY;
    uint64_t rows = (uint64_t)ldx_paimon_integer(entry, "_ROW_COUNT", 0);
    const json_t *meta = json_object_get(json_object_get(entry, "_GLOBAL_INDEX"), "_INDEX_META");
    record->rows += rows;
    if (is_scalar) {
        file.rows = rows;
        file.details = ldx_avro_bytes(meta);
    } else {
        record->details = ldx_avro_bytes(meta); /* the table outlives its records */
    }
    return ldx_file_set_add(ctx, &record->files, &file);
}

/* `scalar_records` has the number of the record for each type, field and range seen so far. */
static ldx_status read_entry(ldx_context *ctx, ldx_paimon_catalog *catalog, const json_t *entry,
                             json_t *scalar_records) {
    const json_t *index = json_object_get(entry, "_GLOBAL_INDEX");
    const char *type_name = ldx_paimon_text(entry, "_INDEX_TYPE");
    if (!index || !type_name)
        return LDX_OK;
    const ldx_paimon_index_type *type = ldx_paimon_index_type_named(type_name);
    bool is_scalar = type && !type->is_vector;
    char key[128];
    snprintf(key, sizeof key, "%s %" PRId64 " %" PRId64 " %" PRId64 " %zu", type_name,
             ldx_paimon_integer(index, "_INDEX_FIELD_ID", -1),
             ldx_paimon_integer(index, "_ROW_RANGE_START", -1),
             ldx_paimon_integer(index, "_ROW_RANGE_END", -1),
             json_array_size(json_object_get(index, "_EXTRA_FIELD_IDS")));
    int64_t count = (int64_t)LDX_BUFFER_COUNT(&catalog->records, ldx_segment_record);
    int64_t at = ldx_paimon_integer(scalar_records, key, count);
    if (at == count) {
        LDX_TRY(ldx_buffer_append(ctx, &catalog->records, &(ldx_segment_record){0},
                                  sizeof(ldx_segment_record)));
        if (is_scalar)
            LDX_TRY(ldx_json_set(ctx, scalar_records, key, json_integer(at)));
    }
    ldx_segment_record *record = &LDX_BUFFER_ITEMS(&catalog->records, ldx_segment_record)[at];
    if (at == count)
        LDX_TRY(start_record(ctx, catalog->table, entry, record));
    return add_file(ctx, catalog->table, entry, is_scalar, record);
}

ldx_status ldx_paimon_read_segments(ldx_context *ctx, ldx_paimon_catalog *catalog) {
    const json_t *entries = catalog->table->index_entries;
    json_t *scalar_records = json_object();
    ldx_status status = LDX_OK;
    for (size_t i = 0; status == LDX_OK && i < json_array_size(entries); i++)
        status = read_entry(ctx, catalog, json_array_get(entries, i), scalar_records);
    json_decref(scalar_records);
    LDX_TRY(status);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&catalog->records, ldx_segment_record); i++) {
        ldx_segment_record *record = &LDX_BUFFER_ITEMS(&catalog->records, ldx_segment_record)[i];
        const ldx_paimon_index_type *type = ldx_paimon_index_type_named(record->type);
        if (type && type->is_vector)
            LDX_TRY(ldx_paimon_extract_notes(ctx, record));
        else if (type)
            LDX_TRY(ldx_advice_load(ctx, &catalog->base, &catalog->advice, LDX_PAIMON_COLUMN_TYPE,
                                    record));
    }
    return LDX_OK;
}

static json_t *source_meta(int64_t snapshot_id) {
    uint64_t words[] = {__builtin_bswap64(source_header), __builtin_bswap64((uint64_t)snapshot_id)};
    return ldx_avro_from_bytes((ldx_bytes){(const uint8_t *)words, sizeof words});
}

ldx_status ldx_paimon_fill_entry(ldx_context *ctx, const ldx_segment_record *record,
                                 const ldx_file *file, json_t *entry) {
    ldx_range ids;
    LDX_TRY(ldx_paimon_covered_ids(ctx, record, &ids));
    bool is_vector = ldx_paimon_index_type_named(record->type)->is_vector;
    json_t *meta = NULL;
    if (is_vector)
        LDX_TRY(ldx_paimon_embed_notes(ctx, record, &meta));
    else
        meta = ldx_avro_from_bytes(file->details.size > 0 ? file->details : record->details);
    bool is_only_file = ldx_file_set_count(&record->files) == 1;
    json_t *fields = json_pack(
        "{s:i, s:i, s:s, s:I, s:I, s:{s:I, s:I, s:i, s:o, s:o}}", "_VERSION", 1, "_KIND", 0,
        "_FILE_NAME", ldx_last_name(file->path), "_FILE_SIZE", (json_int_t)file->size, "_ROW_COUNT",
        (json_int_t)(is_only_file && file->rows == 0 ? record->rows : file->rows), "_GLOBAL_INDEX",
        "_ROW_RANGE_START", (json_int_t)ids.first, "_ROW_RANGE_END",
        (json_int_t)(ldx_range_end(ids) - 1), "_INDEX_FIELD_ID", (int)record->column_id,
        "_INDEX_META", meta, "_SOURCE_META",
        record->built_from > 0 ? source_meta(record->built_from) : json_null());
    int failed = json_object_update_recursive(entry, fields);
    json_decref(fields);
    return failed ? ldx_fail_no_memory(ctx) : LDX_OK;
}
