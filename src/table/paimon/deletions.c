/* Deletion vectors. An index manifest entry names a file of them and, for each data file, where its
 * vector lies. */
#include "base/memory.h"
#include "table/data_file.h"
#include "table/deletion_vector.h"
#include "table/paimon/table.h"

typedef struct deletion_reader {
    ldx_paimon_table *table;
    ldx_rowset *deleted;
    json_t *live;         /* for each name, the data files that have it, as [part, number there] */
    ldx_whole_file *file; /* of the entry being read; NULL until it is needed */
} deletion_reader;

static ldx_status name_live_files(ldx_context *ctx, deletion_reader *reader) {
    reader->live = json_object();
    for (size_t part = 0; part < reader->table->base.part_count; part++) {
        const ldx_paimon_group *group = &reader->table->groups[part];
        for (size_t i = 0; i < group->file_count; i++) {
            const char *name = group->files[i].name;
            if (!json_object_get(reader->live, name) &&
                json_object_set_new_nocheck(reader->live, name, json_array()) != 0)
                return ldx_fail_no_memory(ctx);
            LDX_TRY(ldx_json_append(ctx, json_object_get(reader->live, name),
                                    json_pack("[II]", (json_int_t)part, (json_int_t)i)));
        }
    }
    return LDX_OK;
}

typedef struct vectors_file {
    ldx_data_file base;
    ldx_paimon_table *table;
    const char *uri;
    const ldx_paimon_file *neighbour;
} vectors_file;

static ldx_status open_vectors(ldx_context *ctx, const ldx_data_file *base, ldx_reader **reader) {
    const vectors_file *file = (const vectors_file *)base;
    ldx_paimon_table *table = file->table;
    if (file->uri || ldx_paimon_option_is(table->schema, "index-file-in-data-file-dir", "true"))
        return ldx_paimon_open_in_bucket(ctx, table, file->neighbour, base->name, file->uri,
                                         reader);
    char *path = ldx_format(ctx, "%s/index/%s", table->base.path, base->name);
    ldx_status status = path ? ldx_reader_open(ctx, base->store, path, reader) : LDX_NO_MEMORY;
    ldx_free(path);
    return status;
}

static ldx_status load_vectors(ldx_context *ctx, deletion_reader *reader, const json_t *entry,
                               const ldx_paimon_file *data_file) {
    vectors_file file = {.base = {.files = reader->table->data_files,
                                  .store = reader->table->base.store,
                                  .name = ldx_paimon_text(entry, "_FILE_NAME"),
                                  .partition = data_file->partition,
                                  .size = (uint64_t)ldx_paimon_integer(entry, "_FILE_SIZE", 0),
                                  .tag = (uint64_t)data_file->bucket,
                                  .open = open_vectors},
                         .table = reader->table,
                         .uri = ldx_paimon_text(entry, "_EXTERNAL_PATH"),
                         .neighbour = data_file};
    if (!file.base.name)
        return ldx_fail(ctx, LDX_BAD_DATA, "an entry of deletion vectors names no file");
    return ldx_data_file_load(ctx, &file.base, &reader->file);
}

/* NULL if the file is not live. A name is unique only within its partition. */
static const ldx_paimon_file *find_file(const deletion_reader *reader, const json_t *entry,
                                        const char *name, size_t *part) {
    const json_t *places = name ? json_object_get(reader->live, name) : NULL;
    uint64_t partition = ldx_paimon_hash_partition(
        reader->table->schema, ldx_avro_bytes(json_object_get(entry, "_PARTITION")));
    for (size_t i = 0; i < json_array_size(places); i++) {
        const json_t *place = json_array_get(places, i);
        *part = (size_t)json_integer_value(json_array_get(place, 0));
        const ldx_paimon_file *file =
            &reader->table->groups[*part].files[json_integer_value(json_array_get(place, 1))];
        if (file->partition_hash == partition)
            return file;
    }
    return NULL;
}

static ldx_status mark_range(ldx_context *ctx, deletion_reader *reader, const json_t *entry,
                             const json_t *range) {
    size_t part;
    const ldx_paimon_file *file = find_file(reader, entry, ldx_paimon_text(range, "f0"), &part);
    if (!file)
        return LDX_OK;
    const ldx_paimon_group *group = &reader->table->groups[part];
    if (!reader->file)
        LDX_TRY(load_vectors(ctx, reader, entry, file));
    uint64_t first =
        reader->table->base.parts[part].rows.first + ldx_paimon_file_start(group, file);
    ldx_status status = ldx_deletion_vector_mark_at(
        ctx, ldx_buffer_bytes(&reader->file->bytes), (uint64_t)ldx_paimon_integer(range, "f1", -1),
        (ldx_range){first, file->rows}, reader->deleted);
    return ldx_failed_in(ctx, status, "%s", reader->file->path);
}

static ldx_status mark_entries(ldx_context *ctx, deletion_reader *reader) {
    const json_t *entries = reader->table->index_entries;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *ranges = json_object_get(entry, "_DELETIONS_VECTORS_RANGES");
        if (ranges && !reader->live)
            LDX_TRY(name_live_files(ctx, reader));
        for (size_t at = 0; at < json_array_size(ranges); at++)
            LDX_TRY(mark_range(ctx, reader, entry, json_array_get(ranges, at)));
        ldx_cached_drop(reader->file);
        reader->file = NULL;
    }
    return LDX_OK;
}

ldx_status ldx_paimon_mark_deleted(ldx_context *ctx, ldx_snapshot *snapshot, ldx_rowset *deleted) {
    deletion_reader reader = {ldx_paimon_table_of(snapshot), deleted};
    ldx_status status = mark_entries(ctx, &reader);
    json_decref(reader.live);
    ldx_cached_drop(reader.file);
    return status == LDX_OK ? ldx_paimon_mark_retractions(ctx, reader.table, deleted) : status;
}
