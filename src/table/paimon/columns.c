/* A column of a part: its values and statistics, from whichever files hold it now. */
#include "base/memory.h"
#include "base/text.h"
#include "expr/value.h"
#include "table/data_file.h"
#include "table/paimon/table.h"

#include <math.h>
#include <string.h>

enum { MOST_ZONE_MILLIS = 16 * 60 * 60 * 1000 };

/* Paimon cuts or pads such a file's values as it reads them, and lakedex does not. */
static bool is_narrowed_since(const ldx_paimon_file *file, const ldx_field *column) {
    const ldx_field *written = column->type.limit.is_declared
                                   ? ldx_type_field_by_id(&file->schema->row, column->id)
                                   : NULL;
    return written && ldx_type_narrows(&written->type, &column->type);
}

static ldx_status check_file(ldx_context *ctx, const ldx_paimon_file *file,
                             const ldx_field *column) {
    const char *suffix = strrchr(file->name, '.');
    if (!ldx_ends_with(file->name, ".parquet"))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "column '%s' is stored in the %s file %s, and lakedex reads only Parquet; "
                        "rewrite the table with %sfile.format=parquet",
                        column->name, suffix ? suffix + 1 : "unknown", file->name,
                        strstr(file->name, ".vector.") ? "vector." : "");
    if (file->fields.has_partial_rows && column->type.id == LDX_TYPE_STRUCT)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the fields of column '%s' are spread over several files, such as %s; "
                        "compact the table",
                        column->name, file->name);
    if (is_narrowed_since(file, column))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "column '%s' has been narrowed since %s was written; compact the table",
                        column->name, file->name);
    return LDX_OK;
}

typedef struct data_file {
    ldx_data_file base;
    ldx_paimon_table *table;
    const ldx_paimon_file *file;
} data_file;

static ldx_status open_file(ldx_context *ctx, const ldx_data_file *base, ldx_reader **reader) {
    const data_file *self = (const data_file *)base;
    const ldx_paimon_file *file = self->file;
    return ldx_paimon_open_in_bucket(ctx, self->table, file, file->name, file->external_uri,
                                     reader);
}

/* A file's name is unique only within its partition and bucket. */
static data_file data_file_of(ldx_paimon_table *table, const ldx_paimon_file *file) {
    return (data_file){.base = {.files = table->data_files,
                                .store = table->base.store,
                                .name = file->name,
                                .size = file->size,
                                .partition = file->partition,
                                .tag = (uint64_t)file->bucket,
                                .has_manifest = true,
                                .rows = file->rows,
                                .open = open_file},
                       .table = table,
                       .file = file};
}

static ldx_data_column data_column_of(const ldx_paimon_file *file, const ldx_field *column) {
    const ldx_field *was = ldx_type_field_by_id(&file->schema->row, column->id);
    return (ldx_data_column){.type = &column->type,
                             .field = was,
                             .likely_place = (size_t)(was - file->schema->row.children)};
}

ldx_status ldx_paimon_open_system_column(ldx_context *ctx, ldx_paimon_table *table,
                                         const ldx_paimon_file *file, const ldx_field *column,
                                         ldx_column_reader **reader) {
    LDX_TRY(check_file(ctx, file, column));
    data_file stored = data_file_of(table, file);
    return ldx_data_file_open_column(
        ctx, &stored.base, (ldx_data_column){.type = &column->type, .field = column}, reader);
}

typedef struct group_reader {
    ldx_column_reader base;
    ldx_paimon_table *table;
    const ldx_paimon_group *group;
    const ldx_field *column;
    ldx_paimon_value constant; /* of a partition key */
    ldx_paimon_piece piece;
    ldx_column_reader *values; /* of the piece, once it is read */
} group_reader;

static void leave_piece(group_reader *reader) {
    if (reader->values)
        reader->values->close(reader->values);
    reader->values = NULL;
}

static ldx_status open_piece(ldx_context *ctx, group_reader *reader) {
    const ldx_paimon_file *file = reader->piece.file;
    size_t column = (size_t)(reader->column - reader->table->base.columns);
    /* Files that were migrated from Hive do not hold their partition keys. */
    bool is_key =
        ldx_paimon_partition_value(reader->table, reader->group->files, column, &reader->constant);
    if (is_key ? reader->constant.is_null : !file)
        return ldx_null_reader_open(ctx, &reader->values);
    if (is_key)
        return ldx_constant_reader_open(ctx, reader->constant.bytes, &reader->values);
    data_file stored = data_file_of(reader->table, file);
    return ldx_data_file_open_column(ctx, &stored.base, data_column_of(file, reader->column),
                                     &reader->values);
}

static ldx_status read_group(ldx_context *ctx, ldx_column_reader *base, uint64_t first,
                             size_t count, ldx_array *into) {
    group_reader *reader = (group_reader *)base;
    for (uint64_t end = first + count; first < end;) {
        while (first >= ldx_range_end(reader->piece.rows)) {
            leave_piece(reader);
            if (!ldx_paimon_next_piece(reader->group, reader->column->id, &reader->piece))
                return ldx_fail(ctx, LDX_INTERNAL, "a read passed the end of a file group");
        }
        size_t taken = LDX_MIN(end, ldx_range_end(reader->piece.rows)) - first;
        if (!reader->values)
            LDX_TRY(open_piece(ctx, reader));
        LDX_TRY(reader->values->read(ctx, reader->values, first - reader->piece.file_start, taken,
                                     into));
        first += taken;
    }
    return LDX_OK;
}

static void close_group(ldx_column_reader *base) {
    leave_piece((group_reader *)base);
    ldx_free(base);
}

ldx_status ldx_paimon_open_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                  size_t column, ldx_column_reader **opened) {
    LDX_TRY(ldx_paimon_check_column(ctx, snapshot, part, column));
    group_reader *reader = LDX_NEW(ctx, group_reader);
    if (!reader)
        return LDX_NO_MEMORY;
    reader->base = (ldx_column_reader){read_group, close_group};
    reader->table = ldx_paimon_table_of(snapshot);
    reader->group = &reader->table->groups[part];
    reader->column = &snapshot->columns[column];
    /* Of several pieces, each is opened only if it is read. */
    bool is_whole = ldx_paimon_next_piece(reader->group, reader->column->id, &reader->piece) &&
                    reader->piece.rows.count == snapshot->parts[part].rows.count;
    ldx_status status = is_whole ? open_piece(ctx, reader) : LDX_OK;
    if (status == LDX_OK)
        *opened = &reader->base;
    else
        close_group(&reader->base);
    return status;
}

ldx_status ldx_paimon_check_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                   size_t column) {
    const ldx_field *field = &snapshot->columns[column];
    if (field->type.id == LDX_TYPE_UNSUPPORTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "column '%s' is a %s, which lakedex cannot read",
                        field->name, field->type.native_name);
    const ldx_paimon_group *group = &ldx_paimon_table_of(snapshot)->groups[part];
    for (ldx_paimon_piece piece = {0}; ldx_paimon_next_piece(group, field->id, &piece);) {
        if (piece.file)
            LDX_TRY(check_file(ctx, piece.file, field));
    }
    return LDX_OK;
}

ldx_status ldx_paimon_name_source(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                  size_t column, ldx_buffer *name) {
    const ldx_paimon_group *group = &ldx_paimon_table_of(snapshot)->groups[part];
    int32_t id = snapshot->columns[column].id;
    /* A file's name is unique only within its partition. */
    for (size_t key = 0; key < snapshot->partition_key_count; key++) {
        const char *value = snapshot->parts[part].partition[key];
        ldx_buffer_put_text(ctx, name, "%s%s/", value ? "=" : "", value ? value : "");
    }
    for (ldx_paimon_piece piece = {0}; ldx_paimon_next_piece(group, id, &piece);) {
        const ldx_paimon_file *file = piece.file ? piece.file : group->files;
        ldx_buffer_put_text(ctx, name, "%s%s:%" PRIu64 "#%" PRId32, piece.rows.first > 0 ? "," : "",
                            file->name, file->size, id);
        if (piece.file && is_narrowed_since(file, &snapshot->columns[column]))
            ldx_buffer_put_text(ctx, name, " narrowed");
    }
    return ldx_buffer_status(ctx, name);
}

static bool is_bound(const ldx_type *type, const ldx_paimon_value *value) {
    return !value->is_null &&
           !(ldx_type_is_floating(type) &&
             isnan(ldx_rank_to_double(type, ldx_value_rank(type, value->bytes.data))));
}

static bool shift_millis(ldx_paimon_value *value, int64_t by) {
    int64_t millis;
    memcpy(&millis, value->storage, sizeof millis);
    bool fits = !__builtin_add_overflow(millis, by, &millis);
    memcpy(value->storage, &millis, sizeof millis);
    return fits;
}

/* Narrows `zone` by what the manifest says of the file. Its bounds then point at `bounds`. */
static void describe_file(const ldx_paimon_file *file, const ldx_field *column,
                          ldx_paimon_value bounds[2], ldx_zone *zone) {
    const ldx_type *type = &column->type;
    size_t at, count = file->described.count;
    if (!ldx_paimon_fields_find(&file->described, column->id, &at) || !ldx_type_is_ordered(type) ||
        !ldx_type_equal(&ldx_type_field_by_id(&file->schema->row, column->id)->type, type))
        return;
    if (file->null_counts) {
        zone->may_have_nulls = file->null_counts[at] != 0;
        zone->all_null = (uint64_t)file->null_counts[at] == file->rows;
    }
    if (type->id == LDX_TYPE_TIMESTAMP && type->unit == LDX_NANOS)
        return; /* pypaimon cuts these bounds to microseconds */
    zone->has_min = ldx_paimon_row_value(file->minima, count, at, type, &bounds[0]) &&
                    is_bound(type, &bounds[0]);
    zone->has_max = ldx_paimon_row_value(file->maxima, count, at, type, &bounds[1]) &&
                    is_bound(type, &bounds[1]);
    if (type->id == LDX_TYPE_TIMESTAMP && type->unit == LDX_MILLIS) {
        /* pypaimon before 2.0 shifts these by its machine's time zone. */
        zone->has_min = zone->has_min && shift_millis(&bounds[0], -MOST_ZONE_MILLIS);
        zone->has_max = zone->has_max && shift_millis(&bounds[1], MOST_ZONE_MILLIS);
    }
    zone->min = bounds[0].bytes;
    zone->max = bounds[1].bytes;
}

typedef struct zone_relay {
    const ldx_paimon_piece *piece;
    ldx_field_path inside;
    ldx_zone_fn visit;
    void *payload;
} zone_relay;

/* Passes on a zone of a file as one of the part, as far as the file supplies those rows. */
static ldx_status relay_zone(ldx_context *ctx, void *payload, const ldx_zone *zone, bool *finer) {
    const zone_relay *relay = payload;
    uint64_t first = relay->piece->file_start + zone->first;
    uint64_t end = LDX_MIN(first + zone->count, ldx_range_end(relay->piece->rows));
    ldx_zone moved = *zone;
    moved.first = LDX_MAX(first, relay->piece->rows.first);
    moved.count = end - moved.first;
    return moved.first < end ? relay->visit(ctx, relay->payload, &moved, finer) : LDX_OK;
}

static ldx_status visit_piece_zones(ldx_context *ctx, ldx_paimon_table *table,
                                    const ldx_field *column, zone_relay *relay) {
    const ldx_paimon_piece *piece = relay->piece;
    ldx_zone zone = {piece->rows.first, piece->rows.count, .may_have_nulls = true,
                     .all_null = !piece->file};
    ldx_paimon_value bounds[2] = {0};
    if (piece->file && relay->inside.depth == 0 && !is_narrowed_since(piece->file, column))
        describe_file(piece->file, column, bounds, &zone);
    bool finer = false;
    LDX_TRY(relay->visit(ctx, relay->payload, &zone, &finer));
    if (!finer || zone.all_null)
        return LDX_OK;
    LDX_TRY(check_file(ctx, piece->file, column));
    data_file stored = data_file_of(table, piece->file);
    return ldx_data_file_visit_zones(ctx, &stored.base, data_column_of(piece->file, column),
                                     relay->inside, relay_zone, relay);
}

ldx_status ldx_paimon_visit_zones(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                  size_t column, ldx_field_path inside, ldx_zone_fn visit,
                                  void *payload) {
    ldx_paimon_table *table = ldx_paimon_table_of(snapshot);
    const ldx_paimon_group *group = &table->groups[part];
    const ldx_field *field = &snapshot->columns[column];
    if (field->type.id == LDX_TYPE_UNSUPPORTED)
        return LDX_OK;
    ldx_paimon_value value = {0};
    if (ldx_paimon_partition_value(table, group->files, column, &value)) {
        ldx_zone zone = {.count = group->ids.count, .min = value.bytes, .max = value.bytes};
        zone.has_min = zone.has_max = is_bound(&field->type, &value);
        zone.may_have_nulls = zone.all_null = value.is_null;
        return visit(ctx, payload, &zone, &(bool){false});
    }
    for (ldx_paimon_piece piece = {0}; ldx_paimon_next_piece(group, field->id, &piece);)
        LDX_TRY(
            visit_piece_zones(ctx, table, field, &(zone_relay){&piece, inside, visit, payload}));
    return LDX_OK;
}
