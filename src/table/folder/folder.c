/* A column of a file comes from its path if the path names it, else from the file, else is null. */
#include "table/folder/folder.h"

#include "base/memory.h"
#include "table/folder/files.h"
#include "table/values.h"

static const ldx_folder_file *file_of(const ldx_snapshot *snapshot, size_t part) {
    return LDX_BUFFER_ITEMS(&((const ldx_folder *)snapshot)->files, const ldx_folder_file) + part;
}

static void expect(ldx_context *ctx, const ldx_table_address *address) {
    ldx_store_expect(ctx, address->store, LDX_ASK_FOLDER, "%s", address->path);
    /* Files without tags are told apart by the time of the listing, which must then be known. */
    const ldx_snapshot *previous = address->previous;
    if (previous && previous->part_count > 0 && previous->parts[0].tag)
        ldx_store_expect(ctx, address->store, LDX_ASK_LIST_ALL, "%s", address->path);
}

/* Any other path is claimed, so that opening it can say why it is no table. */
static ldx_status detect(ldx_context *ctx, const ldx_table_address *address, bool *found) {
    return ldx_store_exists(ctx, address->store, address->path, found);
}

static void close_folder(ldx_snapshot *snapshot) {
    ldx_folder *self = (ldx_folder *)snapshot;
    ldx_data_files_close(self->data_files);
    ldx_buffer_release(&self->files);
    ldx_id_map_release(&snapshot->row_ids);
    ldx_arena_release(&self->arena);
    ldx_free(self);
}

static ldx_status open_folder(ldx_context *ctx, const ldx_table_address *address,
                              ldx_snapshot **snapshot) {
    ldx_folder *self = LDX_NEW(ctx, ldx_folder);
    if (!self)
        return LDX_NO_MEMORY;
    self->base = (ldx_snapshot){&ldx_folder_format, address->store,
                                ldx_arena_strdup(ctx, &self->arena, address->path)};
    const ldx_folder *previous = (const ldx_folder *)address->previous;
    self->data_files = ldx_data_files_open(ctx, previous ? previous->data_files : NULL);
    ldx_status status =
        self->base.path && self->data_files ? ldx_folder_load(ctx, address, self) : LDX_NO_MEMORY;
    if (status == LDX_OK && address->at)
        status = ldx_fail(ctx, LDX_INVALID,
                          "%s is plain Parquet, which has no versions or tags; leave out --at",
                          address->path);
    if (status == LDX_OK)
        *snapshot = &self->base;
    else
        close_folder(&self->base);
    return status;
}

/* Where a part has a column: in its path, as one value for all rows, or else in its file. */
typedef struct origin {
    const ldx_bytes *value; /* null has no data */
    ldx_data_file file;
    ldx_data_column column;
} origin;

static ldx_status find_origin(ldx_context *ctx, const ldx_snapshot *snapshot, size_t part,
                              size_t column, origin *found) {
    const ldx_folder_file *file = file_of(snapshot, part);
    const ldx_field *field = &snapshot->columns[column];
    const ldx_hive_pair *pair = ldx_hive_find(&file->path, field->name);
    *found = (origin){.value = pair ? &file->path_values[pair - file->path.pairs] : NULL,
                      .file = ldx_folder_data_file((const ldx_folder *)snapshot, file),
                      .column = {.type = &field->type, .field = field, .likely_place = column}};
    if (field->type.id == LDX_TYPE_UNSUPPORTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the column '%s' cannot be read: its type is %s",
                        field->name, field->type.native_name);
    return LDX_OK;
}

static ldx_status open_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_column_reader **reader) {
    origin from;
    LDX_TRY(find_origin(ctx, snapshot, part, column, &from));
    if (!from.value)
        return ldx_data_file_open_column(ctx, &from.file, from.column, reader);
    return from.value->data ? ldx_constant_reader_open(ctx, *from.value, reader)
                            : ldx_null_reader_open(ctx, reader);
}

static ldx_status check_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                               size_t column) {
    ldx_column_reader *reader;
    LDX_TRY(open_column(ctx, snapshot, part, column, &reader));
    reader->close(reader);
    return LDX_OK;
}

static ldx_status visit_zones(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_field_path inside, ldx_zone_fn visit, void *payload) {
    origin from;
    LDX_TRY(find_origin(ctx, snapshot, part, column, &from));
    if (!from.value)
        return ldx_data_file_visit_zones(ctx, &from.file, from.column, inside, visit, payload);
    if (inside.depth > 0)
        return LDX_OK;
    ldx_zone zone = ldx_zone_of_value(from.file.rows, *from.value);
    return visit(ctx, payload, &zone, &(bool){false});
}

static ldx_status name_source(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_buffer *name) {
    (void)column;
    const ldx_folder_file *file = file_of(snapshot, part);
    ldx_buffer_put_text(ctx, name, "%s %" PRIu64 " %016" PRIx64, file->entry.name, file->entry.size,
                        file->footer_hash);
    return ldx_buffer_status(ctx, name);
}

static ldx_status list_files(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                             ldx_buffer *paths) {
    (void)column;
    const char *path = file_of(snapshot, part)->entry.path;
    return ldx_buffer_append(ctx, paths, path, strlen(path) + 1);
}

const ldx_table_format ldx_folder_format = {
    .name = "parquet",
    .expect = expect,
    .detect = detect,
    .open = open_folder,
    .close = close_folder,
    .open_column = open_column,
    .check_column = check_column,
    .visit_zones = visit_zones,
    .name_source = name_source,
    .list_files = list_files,
};
