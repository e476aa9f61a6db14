/* Turns the entries of the index section into records. Those of Lance's system indexes and of
 * indexes inside lists make none, so nothing of lakedex's ever removes them. */
#include "base/memory.h"
#include "format/roaring.h"
#include "table/advice.h"
#include "table/lance/catalog.h"

/* An entry being read. */
typedef struct entry_reader {
    ldx_proto_message entry;
    char id[LDX_UUID_TEXT_SIZE];
    char *folder;
    ldx_buffer field_ids;
    ldx_rowset fragments;
    ldx_segment_record record;
} entry_reader;

static void release_reader(entry_reader *reader) {
    ldx_free(reader->folder);
    ldx_buffer_release(&reader->field_ids);
    ldx_rowset_release(&reader->fragments);
    ldx_segment_record_release(&reader->record);
}

ldx_status ldx_lance_segment_id(ldx_context *ctx, const ldx_proto_message *entry,
                                char id[LDX_UUID_TEXT_SIZE]) {
    ldx_proto_message message;
    ldx_uuid uuid;
    LDX_TRY(ldx_proto_parse(ctx, entry->bytes[LDX_INDEX_UUID], &message));
    if (message.bytes[1].size != sizeof uuid.bytes)
        return ldx_fail(ctx, LDX_BAD_DATA, "an index segment has no UUID");
    memcpy(uuid.bytes, message.bytes[1].data, sizeof uuid.bytes);
    ldx_uuid_format(&uuid, id);
    return LDX_OK;
}

void ldx_lance_put_segment_id(ldx_context *ctx, const ldx_uuid *uuid, ldx_buffer *entry) {
    size_t message = ldx_proto_begin(ctx, entry, LDX_INDEX_UUID);
    ldx_proto_put_bytes(ctx, entry, 1, (ldx_bytes){uuid->bytes, sizeof uuid->bytes});
    ldx_proto_end(ctx, entry, message);
}

static ldx_status add_file(ldx_context *ctx, ldx_file_set *files, const char *folder,
                           ldx_bytes name, uint64_t size) {
    ldx_file file = {.name = ldx_arena_copy(ctx, &files->arena, name.data, name.size),
                     .size = size};
    file.path = file.name ? ldx_arena_format(ctx, &files->arena, "%s/%s", folder, file.name) : NULL;
    return file.path ? ldx_file_set_add(ctx, files, &file) : LDX_NO_MEMORY;
}

static ldx_status add_listed_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    entry_reader *reader = payload;
    ldx_bytes name = ldx_bytes_of(entry->name);
    return entry->is_folder
               ? LDX_OK
               : add_file(ctx, &reader->record.files, reader->folder, name, entry->size);
}

static ldx_status read_files(ldx_context *ctx, entry_reader *reader) {
    ldx_file_set *files = &reader->record.files;
    /* Older releases do not list them. */
    if (!ldx_proto_has(&reader->entry, LDX_INDEX_FILES))
        return ldx_store_list(ctx, files->store, reader->folder, add_listed_file, reader);
    ldx_cursor fields = ldx_proto_fields(&reader->entry);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, LDX_INDEX_FILES, &field);) {
        ldx_proto_message file;
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &file));
        LDX_TRY(add_file(ctx, files, reader->folder, file.bytes[1], file.integers[2]));
    }
    return LDX_OK;
}

/* Fragments that are gone may be named too, and count for nothing. */
static ldx_status mark_fragments(ldx_context *ctx, void *payload, const ldx_range *runs,
                                 size_t count) {
    for (size_t i = 0; i < count; i++)
        LDX_TRY(ldx_rowset_add_range(ctx, payload, runs[i]));
    return LDX_OK;
}

ldx_status ldx_lance_mark_bitmap(ldx_context *ctx, const ldx_proto_message *entry,
                                 ldx_rowset *fragments) {
    ldx_bytes bytes = entry->bytes[LDX_INDEX_FRAGMENT_BITMAP];
    ldx_cursor bitmap = ldx_cursor_over(bytes.data, bytes.size);
    return bytes.size > 0
               ? ldx_roaring_read(ctx, &bitmap, LDX_ROARING_32, mark_fragments, fragments)
               : LDX_OK;
}

static ldx_status read_coverage(ldx_context *ctx, const ldx_lance_catalog *catalog,
                                entry_reader *reader) {
    const ldx_lance_manifest *manifest = catalog->manifest;
    ldx_rowset *set = &reader->fragments;
    /* A fragment's id is above those of the fragments that it was made from. */
    LDX_TRY(ldx_rowset_init(ctx, set, ldx_lance_fragment_bound(manifest)));
    LDX_TRY(ldx_lance_mark_bitmap(ctx, &reader->entry, set));
    LDX_TRY(ldx_lance_reuse_follow(ctx, &catalog->reuse, set));
    ldx_segment_record *record = &reader->record;
    record->coverage =
        json_pack("{s:[],s:I}", "fragments", "listed_in", (json_int_t)manifest->version);
    if (!record->coverage)
        return ldx_fail_no_memory(ctx);
    for (uint64_t id = ldx_rowset_next(set, 0); id < set->size; id = ldx_rowset_next(set, id + 1)) {
        const ldx_lance_fragment *fragment = ldx_lance_find_fragment(manifest, id);
        if (!fragment)
            continue;
        record->rows += fragment->rows.count;
        LDX_TRY(ldx_json_append(ctx, json_object_get(record->coverage, "fragments"),
                                json_integer((json_int_t)id)));
    }
    return LDX_OK;
}

static ldx_status read_record(ldx_context *ctx, ldx_lance_catalog *catalog, entry_reader *reader) {
    const ldx_proto_message *entry = &reader->entry;
    LDX_TRY(ldx_proto_integers(ctx, entry, LDX_INDEX_FIELDS, &reader->field_ids));
    const uint64_t *key = LDX_BUFFER_ITEMS(&reader->field_ids, uint64_t);
    const ldx_field *field =
        reader->field_ids.size > 0 ? ldx_lance_find_field(catalog->manifest, (int32_t)*key) : NULL;
    if (!field)
        return LDX_OK;
    ldx_segment_record *record = &reader->record;
    *record =
        (ldx_segment_record){.column_id = field->id,
                             .built_from = (int64_t)entry->integers[LDX_INDEX_DATASET_VERSION],
                             .files.store = catalog->base.store};
    ldx_bytes name = entry->bytes[LDX_INDEX_NAME];
    record->id = ldx_arena_strdup(ctx, &record->files.arena, reader->id);
    record->name = ldx_arena_copy(ctx, &record->files.arena, name.data, name.size);
    record->column_name =
        ldx_lance_field_path(ctx, &record->files.arena, catalog->manifest, field->id);
    if (!record->id || !record->name || !record->column_name)
        return LDX_NO_MEMORY;
    LDX_TRY(read_files(ctx, reader));
    LDX_TRY(read_coverage(ctx, catalog, reader));
    LDX_TRY(ldx_lance_read_details(ctx, catalog, &catalog->advice, entry->bytes[LDX_INDEX_DETAILS],
                                   record));
    record->details_version = (uint32_t)entry->integers[LDX_INDEX_VERSION];
    uint64_t built_on;
    if (!ldx_json_to_hash(json_object_get(record->coverage, LDX_LANCE_ROWS_HASH), &built_on) ||
        built_on !=
            ldx_lance_hash_rows(catalog->manifest, json_object_get(record->coverage, "fragments")))
        ldx_advice_forget_values(record);
    LDX_TRY(ldx_buffer_append(ctx, &catalog->records, record, sizeof *record));
    *record = (ldx_segment_record){0};
    return LDX_OK;
}

static ldx_status read_entry(ldx_context *ctx, ldx_lance_catalog *catalog, ldx_bytes bytes,
                             bool wants_reuse, entry_reader *reader) {
    const ldx_proto_message *entry = &reader->entry;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &reader->entry));
    if (ldx_bytes_are(entry->bytes[LDX_INDEX_NAME], LDX_LANCE_REUSE_INDEX) != wants_reuse)
        return LDX_OK;
    LDX_TRY(ldx_lance_segment_id(ctx, entry, reader->id));
    LDX_TRY(ldx_lance_locate(ctx, catalog->manifest, ldx_lance_base_of(entry, LDX_INDEX_BASE),
                             LDX_LANCE_INDICES, reader->id, &reader->folder));
    if (!wants_reuse)
        return read_record(ctx, catalog, reader);
    ldx_proto_message any;
    LDX_TRY(ldx_proto_parse(ctx, entry->bytes[LDX_INDEX_DETAILS], &any));
    if (catalog->reuse.compactions.size > 0)
        return ldx_fail(ctx, LDX_BAD_DATA, "there are two fragment reuse indexes");
    return ldx_failed_in(ctx,
                         ldx_lance_reuse_read(ctx, catalog->manifest, any.bytes[LDX_ANY_VALUE],
                                              reader->folder, &catalog->reuse),
                         "the fragment reuse index");
}

static ldx_status read_entries(ldx_context *ctx, ldx_lance_catalog *catalog, bool wants_reuse) {
    ldx_bytes section = catalog->manifest->index_section;
    ldx_cursor entries = ldx_cursor_over(section.data, section.size);
    for (ldx_proto_field field; ldx_proto_next_of(&entries, 1, &field);) {
        entry_reader reader = {0};
        ldx_status status = read_entry(ctx, catalog, field.bytes, wants_reuse, &reader);
        release_reader(&reader);
        LDX_TRY(status);
    }
    return LDX_OK;
}

ldx_status ldx_lance_read_segments(ldx_context *ctx, ldx_lance_catalog *catalog) {
    LDX_TRY(read_entries(ctx, catalog, true));
    return read_entries(ctx, catalog, false);
}

ldx_status ldx_lance_adopt(ldx_context *ctx, ldx_catalog *base, ldx_segment_record *record) {
    ldx_lance_catalog *catalog = (ldx_lance_catalog *)base;
    const ldx_field *field = ldx_lance_find_field(catalog->manifest, record->column_id);
    if (!field)
        return ldx_fail(ctx, LDX_CONFLICT,
                        "it indexes field %" PRId32 ", which is not a column of %s",
                        record->column_id, base->root);
    if (ldx_file_set_count(&record->files) == 0)
        return ldx_fail(ctx, LDX_INVALID, "it lists no files");
    record->column_name =
        ldx_lance_field_path(ctx, &record->files.arena, catalog->manifest, field->id);
    if (!record->column_name)
        return LDX_NO_MEMORY;
    uint32_t version = record->details_version;
    LDX_TRY(ldx_lance_read_details(ctx, catalog, NULL, record->details, record));
    record->details_version = version;
    return ldx_lance_count_built_rows(ctx, catalog, record);
}
