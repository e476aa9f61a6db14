/* Reads a snapshot's manifest list, and those of its manifests that are new, many at once. */
#include "base/call.h"
#include "base/memory.h"
#include "base/text.h"
#include "format/avro/scan.h"
#include "table/iceberg/table.h"

#include <stdlib.h>
#include <strings.h>

enum { STATUS_DELETED = 2, MOST_KEY_FIELDS = 256 };

/* An entry of the manifest list. */
typedef struct manifest {
    const char *name;
    const ldx_iceberg_spec *spec;
    int64_t sequence, first_row_id; /* which its files inherit */
    ldx_file_list *unread;          /* to be filled in; NULL if an earlier version has done that */
} manifest;

typedef struct loader {
    ldx_iceberg_table *table;
    ldx_buffer known; /* the previous version's lists, by name */
    ldx_buffer manifests;
    ldx_buffer name;
    ldx_arena arena;
} loader;

typedef struct manifest_reader {
    const ldx_iceberg_table *table;
    manifest manifest;
    ldx_buffer name, partition, statistics;
    ldx_summaries summaries;
} manifest_reader;

static ldx_status refuse_encryption(ldx_context *ctx) {
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "the table is encrypted, and Iceberg's encryption is not supported");
}

static ldx_status scan_file(ldx_context *ctx, const ldx_iceberg_table *table, const char *name,
                            ldx_avro_value_fn visit, void *payload) {
    char *path;
    LDX_TRY(ldx_file_table_path(ctx, &table->base, name, &path));
    ldx_buffer content = {0};
    ldx_reader *reader = NULL;
    ldx_status status = ldx_reader_open(ctx, table->base.base.store, path, &reader);
    if (status == LDX_OK)
        status = ldx_check_whole_file(ctx, path, ldx_reader_size(reader));
    if (status == LDX_OK)
        status = ldx_reader_load(ctx, reader, 0, ldx_reader_size(reader), &content);
    ldx_reader_close(reader);
    if (status == LDX_OK)
        status = ldx_failed_in(ctx, ldx_avro_scan(ctx, ldx_buffer_bytes(&content), visit, payload),
                               "%s", path);
    ldx_buffer_release(&content);
    ldx_free(path);
    return status;
}

/* ---- Entries ---- */

/* Equal partitions must have equal bytes, also after their columns' types were widened. */
static ldx_status pack_partition(ldx_context *ctx, manifest_reader *reader,
                                 const ldx_avro_value *record) {
    const ldx_iceberg_spec *spec = reader->manifest.spec;
    if (ldx_avro_field_count(record) != spec->count)
        return ldx_fail(ctx, LDX_BAD_DATA, "an entry's partition does not fit its spec");
    reader->partition.size = 0;
    for (size_t i = 0; i < spec->count; i++) {
        const ldx_avro_value *value = &record->fields[i];
        const ldx_type *type = &spec->fields[i].type;
        ldx_summary packed = {.key = i, .min = value->bytes};
        float narrow;
        double wide;
        if (value->type && !value->bytes.data) {
            packed.min = (ldx_bytes){(const uint8_t *)&value->number, sizeof value->number};
        } else if (type->id == LDX_TYPE_DECIMAL) {
            packed.min = ldx_iceberg_trim_decimal(value->bytes);
        } else if ((type->id == LDX_TYPE_FLOAT || type->id == LDX_TYPE_DOUBLE) &&
                   value->bytes.size == sizeof narrow) {
            memcpy(&narrow, value->bytes.data, sizeof narrow);
            wide = narrow;
            packed.min = (ldx_bytes){(const uint8_t *)&wide, sizeof wide};
        }
        LDX_TRY(ldx_summary_pack(ctx, &packed, SIZE_MAX, &reader->partition));
    }
    return LDX_OK;
}

static ldx_status pack_statistics(ldx_context *ctx, manifest_reader *reader,
                                  const ldx_avro_value *file) {
    enum { MINIMA, MAXIMA, NULL_COUNTS };
    static const char *const maps[] = {"lower_bounds", "upper_bounds", "null_value_counts"};
    reader->summaries.count = 0;
    for (size_t map = 0; map < LDX_COUNT_OF(maps); map++)
        for (ldx_avro_items each = ldx_avro_items_of(ldx_avro_field(file, maps[map]));
             ldx_avro_next(&each) && ldx_avro_field_count(&each.item) == 2;) {
            const ldx_avro_value *value = &each.fields[1];
            ldx_summary *summary =
                ldx_summaries_get(&reader->summaries, (uint64_t)each.fields[0].number);
            if (!summary || !value->type)
                continue;
            if (map == NULL_COUNTS)
                summary->null_count = value->number;
            else
                *(map == MINIMA ? &summary->min : &summary->max) = value->bytes;
        }
    return ldx_summaries_pack(ctx, &reader->summaries, &reader->statistics);
}

static bool is_format(ldx_bytes format, const char *name) {
    return format.size == strlen(name) &&
           strncasecmp((const char *)format.data, name, format.size) == 0;
}

static ldx_status read_content(ldx_context *ctx, const ldx_avro_value *record,
                               ldx_iceberg_file *file) {
    ldx_bytes format = ldx_avro_field(record, "file_format")->bytes;
    int64_t content = ldx_avro_integer(record, "content", LDX_ICEBERG_DATA);
    if (content < LDX_ICEBERG_DATA || content > LDX_ICEBERG_EQUALITY_DELETES)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "%s has content of the unknown kind %" PRId64,
                        file->base.name, content);
    file->content = (ldx_iceberg_content)content;
    if (ldx_avro_field(record, "key_metadata")->bytes.size > 0)
        return refuse_encryption(ctx);
    if (content == LDX_ICEBERG_POSITION_DELETES && is_format(format, "puffin"))
        file->content = LDX_ICEBERG_DELETION_VECTOR;
    else if (!is_format(format, "parquet"))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s is in the format %.*s, and lakedex reads only Parquet; set "
                        "write.format.default=parquet and rewrite the table's files",
                        file->base.name, (int)LDX_MIN(format.size, 20u),
                        format.data ? (const char *)format.data : "");
    return LDX_OK;
}

static ldx_status describe_deletes(ldx_context *ctx, manifest_reader *reader,
                                   const ldx_avro_value *record, ldx_iceberg_delete_file *file) {
    ldx_arena *arena = &reader->manifest.unread->arena;
    ldx_bytes target = ldx_avro_field(record, "referenced_data_file")->bytes;
    if (target.data || file->base.content == LDX_ICEBERG_DELETION_VECTOR) {
        LDX_TRY(ldx_file_name_of_uri(ctx, reader->table->location, target, &reader->name));
        if (!(file->target = ldx_arena_copy(ctx, arena, reader->name.data, reader->name.size)))
            return LDX_NO_MEMORY;
    }
    file->offset = (uint64_t)ldx_avro_integer(record, "content_offset", -1);
    if (file->base.content != LDX_ICEBERG_EQUALITY_DELETES)
        return LDX_OK;
    int32_t ids[MOST_KEY_FIELDS + 1];
    size_t count = 0;
    for (ldx_avro_items each = ldx_avro_items_of(ldx_avro_field(record, "equality_ids"));
         count < LDX_COUNT_OF(ids) && ldx_avro_next(&each);)
        ids[count++] = (int32_t)each.item.number;
    if (count == 0 || count > MOST_KEY_FIELDS)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s must compare from 1 to %d fields",
                        file->base.base.name, MOST_KEY_FIELDS);
    file->key_ids.size = count * sizeof *ids;
    file->key_ids.data = ldx_arena_copy(ctx, arena, ids, file->key_ids.size);
    return file->key_ids.data ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status read_entry(ldx_context *ctx, void *payload, const ldx_avro_value *entry) {
    manifest_reader *reader = payload;
    manifest *from = &reader->manifest;
    const ldx_avro_value *record = ldx_avro_field(entry, "data_file");
    int64_t status = ldx_avro_integer(entry, "status", -1);
    int64_t rows = ldx_avro_integer(record, "record_count", -1);
    if (status < 0 || status > STATUS_DELETED || rows < 0)
        return ldx_fail(ctx, LDX_BAD_DATA, "an entry lacks a valid status or row count");
    if (status == STATUS_DELETED)
        return LDX_OK;
    LDX_TRY(ldx_file_name_of_uri(ctx, reader->table->location,
                                 ldx_avro_field(record, "file_path")->bytes, &reader->name));
    ldx_iceberg_delete_file whole = {
        .base = {.base = {.name = (const char *)reader->name.data,
                          .size = (uint64_t)ldx_avro_integer(record, "file_size_in_bytes", 0),
                          .rows = (uint64_t)rows,
                          .first_row_id = ldx_avro_integer(record, "first_row_id", -1)},
                 .spec_id = from->spec->id,
                 .sequence = ldx_avro_integer(entry, "sequence_number", from->sequence)}};
    ldx_listed_file *file = &whole.base.base;
    file->row_version = whole.base.sequence;
    if (file->first_row_id < 0 && from->first_row_id >= 0) {
        file->first_row_id = from->first_row_id;
        from->first_row_id = (int64_t)((uint64_t)from->first_row_id + file->rows);
    }
    LDX_TRY(read_content(ctx, record, &whole.base));
    LDX_TRY(pack_partition(ctx, reader, ldx_avro_field(record, "partition")));
    file->partition = ldx_buffer_bytes(&reader->partition);
    bool is_data = whole.base.content == LDX_ICEBERG_DATA;
    if (is_data) {
        LDX_TRY(pack_statistics(ctx, reader, record));
        file->statistics = ldx_buffer_bytes(&reader->statistics);
    }
    ldx_listed_file *added =
        ldx_file_list_add(ctx, from->unread, file, is_data ? sizeof whole.base : sizeof whole);
    if (!added)
        return (ldx_status)ctx->error.status;
    return is_data ? LDX_OK
                   : describe_deletes(ctx, reader, record, (ldx_iceberg_delete_file *)added);
}

static ldx_status read_manifest(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const loader *self = payload;
    LDX_TRY(ldx_poll(ctx));
    manifest_reader reader = {.table = self->table,
                              .manifest = LDX_BUFFER_ITEMS(&self->manifests, manifest)[item]};
    ldx_status status = scan_file(ctx, self->table, reader.manifest.name, read_entry, &reader);
    ldx_buffer_release(&reader.name);
    ldx_buffer_release(&reader.partition);
    ldx_buffer_release(&reader.statistics);
    return status;
}

/* ---- The manifest list ---- */

static int compare_lists(const void *left, const void *right) {
    return strcmp((*(ldx_file_list *const *)left)->name, (*(ldx_file_list *const *)right)->name);
}

/* A list is known by all that went into it: an upgrade gives old manifests first row ids. */
static ldx_status add_manifest(ldx_context *ctx, loader *self, ldx_bytes uri, int64_t spec_id,
                               manifest entry) {
    ldx_iceberg_table *table = self->table;
    if (!(entry.spec = ldx_iceberg_find_spec(table, spec_id)))
        return ldx_fail(ctx, LDX_BAD_DATA, "the table lacks the partition spec %" PRId64, spec_id);
    LDX_TRY(ldx_file_name_of_uri(ctx, table->location, uri, &self->name));
    if (!(entry.name = ldx_arena_strdup(ctx, &self->arena, (const char *)self->name.data)))
        return LDX_NO_MEMORY;
    ldx_buffer_put_text(ctx, &self->name, " %" PRId64 " %" PRId64 " %" PRId64, spec_id,
                        entry.sequence, entry.first_row_id);
    LDX_TRY(ldx_buffer_status(ctx, &self->name));
    const ldx_file_list *wanted = &(ldx_file_list){.name = (const char *)self->name.data};
    ldx_file_list **known = self->known.size == 0 ? NULL
                                                  : bsearch(&wanted, self->known.data,
                                                            LDX_BUFFER_COUNT(&self->known, void *),
                                                            sizeof(void *), compare_lists);
    if (known) {
        atomic_fetch_add(&(*known)->references, 1);
        return ldx_file_table_hold(ctx, &table->base, *known);
    }
    entry.unread = ldx_file_list_new(ctx);
    LDX_TRY(ldx_file_table_hold(ctx, &table->base, entry.unread));
    entry.unread->name = ldx_arena_strdup(ctx, &entry.unread->arena, wanted->name);
    return entry.unread->name ? ldx_buffer_append(ctx, &self->manifests, &entry, sizeof entry)
                              : LDX_NO_MEMORY;
}

static ldx_status read_list_entry(ldx_context *ctx, void *payload, const ldx_avro_value *entry) {
    if (ldx_avro_field(entry, "key_metadata")->bytes.size > 0)
        return refuse_encryption(ctx);
    return add_manifest(ctx, payload, ldx_avro_field(entry, "manifest_path")->bytes,
                        ldx_avro_integer(entry, "partition_spec_id", 0),
                        (manifest){.sequence = ldx_avro_integer(entry, "sequence_number", 0),
                                   .first_row_id = ldx_avro_integer(entry, "first_row_id", -1)});
}

/* The first writers named their manifests in the snapshot, without the spec of each. */
static ldx_status list_manifests(ldx_context *ctx, loader *self, const json_t *snapshot) {
    ldx_iceberg_table *table = self->table;
    const char *list = ldx_iceberg_text(snapshot, "manifest-list");
    const json_t *named = json_object_get(snapshot, "manifests");
    if (ldx_iceberg_text(snapshot, "key-id"))
        return refuse_encryption(ctx);
    if (list) {
        LDX_TRY(ldx_file_name_of_uri(ctx, table->location, ldx_bytes_of(list), &self->name));
        list = ldx_arena_strdup(ctx, &self->arena, (const char *)self->name.data);
        return list ? scan_file(ctx, table, list, read_list_entry, self) : LDX_NO_MEMORY;
    }
    if (!json_is_array(named) || LDX_BUFFER_COUNT(&table->specs, ldx_iceberg_spec) > 1)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the snapshot in %s has no manifest list; any commit will write one",
                        table->metadata_path);
    for (size_t i = 0; i < json_array_size(named); i++) {
        const char *uri = json_string_value(json_array_get(named, i));
        LDX_TRY(add_manifest(ctx, self, ldx_bytes_of(uri ? uri : ""), table->default_spec->id,
                             (manifest){.first_row_id = -1}));
    }
    return LDX_OK;
}

/* Writers put new manifests first, so taking the last first lets most rows keep their places. */
static ldx_status gather_files(ldx_context *ctx, ldx_iceberg_table *table) {
    ldx_file_list **lists = LDX_BUFFER_ITEMS(&table->base.lists, ldx_file_list *);
    for (size_t at = LDX_BUFFER_COUNT(&table->base.lists, void *); at-- > 0;) {
        size_t count;
        ldx_listed_file **files = ldx_listed_files(&lists[at]->files, &count);
        for (size_t i = 0; i < count; i++) {
            bool is_data = ((ldx_iceberg_file *)files[i])->content == LDX_ICEBERG_DATA;
            LDX_TRY(ldx_buffer_append(ctx, is_data ? &table->base.files : &table->deletes,
                                      &files[i], sizeof(void *)));
        }
    }
    return LDX_OK;
}

ldx_status ldx_iceberg_read_manifests(ldx_context *ctx, ldx_iceberg_table *table,
                                      const json_t *snapshot, const ldx_iceberg_table *previous) {
    loader self = {.table = table};
    ldx_status status = LDX_OK;
    if (previous && previous->base.data_files == table->base.data_files &&
        ldx_same_text(previous->location, table->location))
        status = ldx_buffer_append(ctx, &self.known, previous->base.lists.data,
                                   previous->base.lists.size);
    if (self.known.size > 0)
        qsort(self.known.data, LDX_BUFFER_COUNT(&self.known, void *), sizeof(void *),
              compare_lists);
    if (status == LDX_OK)
        status = list_manifests(ctx, &self, snapshot);
    if (status == LDX_OK)
        status = ldx_file_table_for_each(
            ctx, &table->base, LDX_BUFFER_COUNT(&self.manifests, manifest), read_manifest, &self);
    ldx_buffer_release(&self.known);
    ldx_buffer_release(&self.manifests);
    ldx_buffer_release(&self.name);
    ldx_arena_release(&self.arena);
    return status == LDX_OK ? gather_files(ctx, table) : status;
}
