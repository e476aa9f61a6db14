/* Actions in Parquet: a column for each kind, of which a row has one. Only the fields that a reader
 * needs are decoded. Removals are left out, since a checkpoint has no live file that they name. */
#include "base/call.h"
#include "base/memory.h"
#include "base/runtime.h"
#include "base/text.h"
#include "expr/literal.h"
#include "table/delta/replay.h"

enum { STEP_ROWS = 1024, NANOS_PER_MILLI = 1000000, LEAST_PIECE_BYTES = 1 << 20 };

#define LEAF(label, kind)                                                                          \
    { .name = (label), .id = -1, .nullable = true, .type.id = (kind) }
#define NESTED(label, kind, members)                                                               \
    {                                                                                              \
        .name = (label), .id = -1, .nullable = true, .type = {                                     \
            .id = (kind),                                                                          \
            .child_count = LDX_COUNT_OF(members),                                                  \
            .children = (members)                                                                  \
        }                                                                                          \
    }

static const ldx_field text_item[] = {LEAF("element", LDX_TYPE_STRING)};
static const ldx_field text_pair[] = {LEAF("key", LDX_TYPE_STRING), LEAF("value", LDX_TYPE_STRING)};
static const ldx_field text_entries[] = {NESTED("entries", LDX_TYPE_STRUCT, text_pair)};

enum { STORAGE, VECTOR_TEXT, VECTOR_OFFSET };
static const ldx_field vector_fields[] = {[STORAGE] = LEAF("storageType", LDX_TYPE_STRING),
                                          [VECTOR_TEXT] = LEAF("pathOrInlineDv", LDX_TYPE_STRING),
                                          [VECTOR_OFFSET] = LEAF("offset", LDX_TYPE_INT64)};

enum { PATH, PARTITION, SIZE, MODIFIED, STATISTICS, VECTOR, FIRST_ROW_ID, ROW_VERSION };
static const ldx_field add_fields[] = {
    [PATH] = LEAF("path", LDX_TYPE_STRING),
    [PARTITION] = NESTED("partitionValues", LDX_TYPE_MAP, text_entries),
    [SIZE] = LEAF("size", LDX_TYPE_INT64),
    [MODIFIED] = LEAF("modificationTime", LDX_TYPE_INT64),
    [STATISTICS] = LEAF("stats", LDX_TYPE_STRING),
    [VECTOR] = NESTED("deletionVector", LDX_TYPE_STRUCT, vector_fields),
    [FIRST_ROW_ID] = LEAF("baseRowId", LDX_TYPE_INT64),
    [ROW_VERSION] = LEAF("defaultRowCommitVersion", LDX_TYPE_INT64)};

static const ldx_field protocol_fields[] = {LEAF("minReaderVersion", LDX_TYPE_INT64),
                                            NESTED("readerFeatures", LDX_TYPE_LIST, text_item),
                                            NESTED("writerFeatures", LDX_TYPE_LIST, text_item)};
static const ldx_field format_fields[] = {LEAF("provider", LDX_TYPE_STRING)};
static const ldx_field metadata_fields[] = {
    LEAF("id", LDX_TYPE_STRING), NESTED("format", LDX_TYPE_STRUCT, format_fields),
    LEAF("schemaString", LDX_TYPE_STRING), NESTED("partitionColumns", LDX_TYPE_LIST, text_item),
    NESTED("configuration", LDX_TYPE_MAP, text_entries)};
static const ldx_field sidecar_fields[] = {LEAF("path", LDX_TYPE_STRING)};

static const ldx_field actions[] = {NESTED("add", LDX_TYPE_STRUCT, add_fields),
                                    NESTED("protocol", LDX_TYPE_STRUCT, protocol_fields),
                                    NESTED("metaData", LDX_TYPE_STRUCT, metadata_fields),
                                    NESTED("sidecar", LDX_TYPE_STRUCT, sidecar_fields)};

/* One column of a checkpoint's file. */
typedef struct action_reader {
    ldx_delta_replay *replay;
    ldx_parquet_source source;
    size_t column;
    ldx_array values;

    /* Statistics in columns, which are read only for files that have none in JSON. */
    ldx_type parsed_type;
    ldx_column_reader *parsed_reader;
    ldx_array parsed;
    uint64_t parsed_first;
} action_reader;

static ldx_bytes text_at(const ldx_array *array, size_t row) {
    return ldx_array_is_null(array, row) ? (ldx_bytes){0} : ldx_array_value(array, row);
}

static int64_t integer_at(const ldx_array *array, size_t row, int64_t absent) {
    return array->type->id != LDX_TYPE_INT64 || ldx_array_is_null(array, row)
               ? absent
               : LDX_BUFFER_ITEMS(&array->values, const int64_t)[row];
}

/* ---- Rare actions ---- */

/* For the types above. NULL when out of memory. */
static json_t *to_json(const ldx_array *array, size_t row) {
    const ldx_type *type = array->type;
    if (ldx_array_is_null(array, row))
        return json_null();
    if (type->id == LDX_TYPE_INT64)
        return json_integer(integer_at(array, row, 0));
    if (type->id == LDX_TYPE_STRING) {
        ldx_bytes text = ldx_array_value(array, row);
        return json_stringn_nocheck(text.size > 0 ? (const char *)text.data : "", text.size);
    }
    json_t *made = type->id == LDX_TYPE_LIST ? json_array() : json_object();
    bool failed = !made;
    for (size_t i = 0; type->id == LDX_TYPE_STRUCT && i < type->child_count; i++)
        failed |= json_object_set_new(made, type->children[i].name,
                                      to_json(&array->children[i], row)) != 0;
    const int64_t *offsets = type->id == LDX_TYPE_STRUCT ? NULL : ldx_array_offsets(array) + row;
    for (size_t at = offsets ? (size_t)offsets[0] : 0; offsets && at < (size_t)offsets[1]; at++) {
        const ldx_array *item = array->children;
        if (type->id == LDX_TYPE_LIST) {
            failed |= json_array_append_new(made, to_json(item, at)) != 0;
            continue;
        }
        ldx_bytes key = ldx_array_value(&item->children[0], at);
        failed |= json_object_setn_new_nocheck(made, key.size > 0 ? (const char *)key.data : "",
                                               key.size, to_json(&item->children[1], at)) != 0;
    }
    if (failed)
        json_decref(made);
    return failed ? NULL : made;
}

/* ---- Statistics in columns ---- */

static ldx_status take_parsed_value(ldx_context *ctx, ldx_delta_replay *replay, const char *kind,
                                    const char *name, const ldx_array *values, size_t row) {
    if (!ldx_type_is_ordered(values->type) || ldx_array_is_null(values, row))
        return LDX_OK;
    ldx_summary *summary = ldx_summaries_get(&replay->summaries, ldx_delta_key(ldx_bytes_of(name)));
    bool is_min = strcmp(kind, "minValues") == 0;
    if (summary && strcmp(kind, "nullCount") == 0)
        summary->null_count = integer_at(values, row, -1);
    if (!summary || (!is_min && strcmp(kind, "maxValues") != 0) ||
        values->type->id == LDX_TYPE_BINARY)
        return LDX_OK;
    ldx_buffer *text = &replay->room;
    text->size = 0;
    ldx_value_put_text(ctx, text, values->type, ldx_array_value(values, row));
    LDX_TRY(ldx_buffer_status(ctx, text));
    ldx_bytes *bound = is_min ? &summary->min : &summary->max;
    *bound = (ldx_bytes){ldx_arena_copy(ctx, &replay->texts, text->data, text->size), text->size};
    return bound->data ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status load_parsed(ldx_context *ctx, action_reader *self, uint64_t first) {
    if (!self->parsed_reader) {
        LDX_TRY(ldx_array_init(ctx, &self->parsed, &self->parsed_type));
        LDX_TRY(ldx_parquet_open_column(ctx, self->source, self->column, &self->parsed_type,
                                        &self->parsed_reader));
    } else if (self->parsed_first == first) {
        return LDX_OK;
    }
    ldx_array_clear(&self->parsed);
    self->parsed_first = first;
    return self->parsed_reader->read(ctx, self->parsed_reader, first, self->values.length,
                                     &self->parsed);
}

static ldx_status take_parsed(ldx_context *ctx, action_reader *self, uint64_t first, size_t row) {
    if (self->parsed_type.child_count == 0)
        return LDX_OK;
    LDX_TRY(load_parsed(ctx, self, first));
    const ldx_array *kinds = self->parsed.children;
    for (size_t i = 0; i < kinds->type->child_count; i++) {
        const char *kind = kinds->type->children[i].name;
        const ldx_array *columns = &kinds->children[i];
        if (strcmp(kind, "numRecords") == 0 && integer_at(columns, row, -1) >= 0)
            self->replay->file.base.rows = (uint64_t)integer_at(columns, row, -1);
        for (size_t at = 0; columns->type->id == LDX_TYPE_STRUCT && at < columns->type->child_count;
             at++)
            LDX_TRY(take_parsed_value(ctx, self->replay, kind, columns->type->children[at].name,
                                      &columns->children[at], row));
    }
    return LDX_OK;
}

/* ---- Files ---- */

static ldx_status take_add(ldx_context *ctx, action_reader *self, uint64_t first, size_t row) {
    ldx_delta_replay *replay = self->replay;
    const ldx_array *fields = self->values.children, *vector = fields[VECTOR].children;
    ldx_delta_replay_begin(replay);
    ldx_listed_file *file = &replay->file.base;
    replay->uri = text_at(&fields[PATH], row);
    file->size = (uint64_t)integer_at(&fields[SIZE], row, 0);
    file->modified_nanos =
        (int64_t)((uint64_t)integer_at(&fields[MODIFIED], row, 0) * NANOS_PER_MILLI);
    file->first_row_id = integer_at(&fields[FIRST_ROW_ID], row, -1);
    file->row_version = integer_at(&fields[ROW_VERSION], row, -1);
    /* Some writers have a struct of empty fields where there is no vector. */
    ldx_bytes storage = text_at(&vector[STORAGE], row);
    if (storage.size > 0)
        replay->file.vector = (ldx_delta_vector){
            .storage = (char)(storage.size == 1 ? LDX_MAX(storage.data[0], 1) : '?'),
            .text = text_at(&vector[VECTOR_TEXT], row),
            .offset = integer_at(&vector[VECTOR_OFFSET], row, 0)};
    const int64_t *offsets = ldx_array_offsets(&fields[PARTITION]) + row;
    const ldx_array *pair = fields[PARTITION].children->children;
    for (size_t at = (size_t)offsets[0]; at < (size_t)offsets[1]; at++)
        LDX_TRY(ldx_delta_replay_set_partition(ctx, replay, text_at(&pair[0], at),
                                               text_at(&pair[1], at)));
    ldx_bytes statistics = text_at(&fields[STATISTICS], row);
    LDX_TRY(statistics.size > 0 ? ldx_delta_replay_statistics(ctx, replay, statistics)
                                : take_parsed(ctx, self, first, row));
    return ldx_delta_replay_add(ctx, replay);
}

static ldx_status read_column(ldx_context *ctx, ldx_delta_replay *replay, ldx_parquet_source source,
                              ldx_range rows, const ldx_field *action) {
    const ldx_type *schema = ldx_parquet_schema(source.file);
    const ldx_field *stored = ldx_type_field_by_name(schema, action->name);
    if (!stored)
        return LDX_OK;
    const ldx_field *parsed = stored->type.id == LDX_TYPE_STRUCT
                                  ? ldx_type_field_by_name(&stored->type, "stats_parsed")
                                  : NULL;
    action_reader self = {
        .replay = replay,
        .source = source,
        .column = (size_t)(stored - schema->children),
        .parsed_type = {.id = LDX_TYPE_STRUCT,
                        .child_count = parsed && parsed->type.id == LDX_TYPE_STRUCT,
                        .children = parsed}};
    ldx_column_reader *reader;
    LDX_TRY(ldx_parquet_open_column(ctx, source, self.column, &action->type, &reader));
    ldx_status status = ldx_array_init(ctx, &self.values, &action->type);
    uint64_t end = ldx_range_end(rows);
    for (uint64_t first = rows.first; status == LDX_OK && first < end; first += STEP_ROWS) {
        ldx_array_clear(&self.values);
        status = ldx_poll(ctx);
        if (status == LDX_OK)
            status =
                reader->read(ctx, reader, first, LDX_MIN(end - first, STEP_ROWS), &self.values);
        for (size_t row = 0; status == LDX_OK && row < self.values.length; row++)
            if (!ldx_array_is_null(&self.values, row))
                status = ldx_failed_in(ctx,
                                       action == actions
                                           ? take_add(ctx, &self, first, row)
                                           : ldx_delta_replay_other(ctx, replay, action->name,
                                                                    to_json(&self.values, row)),
                                       "%s", ldx_reader_path(source.reader));
    }
    if (self.parsed_reader)
        self.parsed_reader->close(self.parsed_reader);
    reader->close(reader);
    ldx_array_release(&self.parsed);
    ldx_array_release(&self.values);
    return status;
}

/* ---- Pieces, which are read at the same time ---- */

/* One of `count` equal runs of a file's rows. */
typedef struct piece {
    const char *path;
    size_t number, count;
    size_t kinds; /* the first so many of the actions are read */
    ldx_delta_replay *replay;
} piece;

static ldx_status read_piece(ldx_context *ctx, void *pieces, size_t item, size_t worker) {
    (void)worker;
    const piece *self = (piece *)pieces + item;
    ldx_parquet *footer = NULL;
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, self->replay->table->base.base.store, self->path, &reader));
    ldx_status status = ldx_parquet_open(ctx, reader, &footer);
    uint64_t rows = status == LDX_OK ? ldx_parquet_rows(footer) : 0;
    if (rows > 4 * (uint64_t)LDX_MOST_LISTED_FILES)
        status = ldx_fail(ctx, LDX_UNSUPPORTED, "%s has more than %d actions; compact the table",
                          self->path, 4 * LDX_MOST_LISTED_FILES);
    uint64_t first = rows * self->number / self->count;
    ldx_range range = {first, rows * (self->number + 1) / self->count - first};
    for (size_t i = 0; status == LDX_OK && i < self->kinds; i++)
        status =
            read_column(ctx, self->replay, (ldx_parquet_source){.file = footer, .reader = reader},
                        range, &actions[i]);
    ldx_parquet_close(footer);
    ldx_reader_close(reader);
    return status;
}

/* A remote file is not cut, since each piece would fetch much of it. */
static ldx_status add_pieces(ldx_context *ctx, const ldx_delta_log *log, piece file, uint64_t most,
                             ldx_buffer *pieces) {
    file.count = ldx_store_is_remote(log->store) ? 1 : LDX_MIN(most, ldx_thread_count(ctx));
    for (file.number = 0; file.number < file.count; file.number++)
        LDX_TRY(ldx_buffer_append(ctx, pieces, &file, sizeof file));
    return LDX_OK;
}

/* Empties the list. Only a few pieces at a time hold their scratch space. */
static ldx_status read_pieces(ldx_context *ctx, ldx_delta_replay *replay, ldx_buffer *list) {
    enum { MOST_AT_ONCE = 64 };
    size_t total = LDX_BUFFER_COUNT(list, piece);
    if (total == 0)
        return LDX_OK;
    ldx_delta_replay *replays = ldx_alloc(ctx, LDX_MIN(total, MOST_AT_ONCE), sizeof *replays);
    ldx_status status = replays ? LDX_OK : LDX_NO_MEMORY;
    for (size_t first = 0; status == LDX_OK && first < total; first += MOST_AT_ONCE) {
        piece *pieces = LDX_BUFFER_ITEMS(list, piece) + first;
        size_t count = LDX_MIN(total - first, MOST_AT_ONCE);
        for (size_t i = 0; i < count; i++) {
            replays[i] = (ldx_delta_replay){.table = replay->table, .is_piece = true};
            pieces[i].replay = &replays[i];
        }
        status = ldx_file_table_for_each(ctx, &replay->table->base, count, read_piece, pieces);
        for (size_t i = 0; i < count; i++) {
            if (status == LDX_OK)
                status = ldx_delta_replay_adopt(ctx, replay, &replays[i]);
            ldx_delta_replay_release(&replays[i]);
        }
    }
    ldx_free(replays);
    list->size = 0;
    return status;
}

static ldx_status read_parts(ldx_context *ctx, ldx_delta_replay *replay, ldx_delta_log *log,
                             const ldx_delta_checkpoint *first, ldx_buffer *pieces) {
    for (const ldx_delta_checkpoint *part = first; part < first + first->part_count; part++) {
        if (!ldx_ends_with(part->path, ".json")) {
            LDX_TRY(add_pieces(ctx, log,
                               (piece){.path = part->path, .kinds = LDX_COUNT_OF(actions)},
                               part->size / LEAST_PIECE_BYTES + 1, pieces));
            continue;
        }
        LDX_TRY(ldx_check_whole_file(ctx, part->path, part->size));
        LDX_TRY(ldx_store_get_each(ctx, log->store, &part->path, 1, ldx_delta_replay_json, replay));
    }
    return read_pieces(ctx, replay, pieces);
}

static ldx_status read_sidecars(ldx_context *ctx, ldx_delta_replay *replay, ldx_delta_log *log,
                                ldx_buffer *pieces) {
    for (size_t at = 0; at < replay->sidecars.size;) {
        char *name = (char *)replay->sidecars.data + at;
        bool is_alone = strlen(name) + 1 == replay->sidecars.size;
        at += strlen(name) + 1;
        const char *path = ldx_arena_format(ctx, &log->arena, "%s/_sidecars/%s", log->folder,
                                            ldx_percent_decode(name));
        LDX_TRY(path ? add_pieces(ctx, log, (piece){.path = path, .kinds = 1},
                                  is_alone ? UINT64_MAX : 1, pieces)
                     : LDX_NO_MEMORY);
    }
    return read_pieces(ctx, replay, pieces);
}

ldx_status ldx_delta_replay_checkpoint(ldx_context *ctx, ldx_delta_replay *replay,
                                       ldx_delta_log *log, const ldx_delta_checkpoint *first) {
    ldx_buffer pieces = {0};
    ldx_status status = read_parts(ctx, replay, log, first, &pieces);
    if (status == LDX_OK)
        status = read_sidecars(ctx, replay, log, &pieces);
    ldx_buffer_release(&pieces);
    return status;
}
