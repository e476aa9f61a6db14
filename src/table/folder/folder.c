/* A column of a file comes from its path if the path names it, else from the file, else is null. */
#include "table/folder/folder.h"

#include "base/memory.h"
#include "table/folder/files.h"
#include "table/folder/unify.h"

static const ldx_folder_file *file_of(const ldx_snapshot *snapshot, size_t part) {
    return LDX_BUFFER_ITEMS(&((const ldx_folder *)snapshot)->files, const ldx_folder_file) + part;
}

/* Any other path is claimed, so that opening it can say why it is no table. */
static ldx_status detect(ldx_context *ctx, const ldx_table_address *address, bool *found) {
    return ldx_store_exists(ctx, address->store, address->path, found);
}

static void close_folder(ldx_snapshot *snapshot) {
    ldx_folder *self = (ldx_folder *)snapshot;
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&self->files, ldx_folder_file); i++)
        ldx_parquet_close(file_of(snapshot, i)->kept);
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
    ldx_status status = self->base.path ? ldx_folder_load(ctx, address, self) : LDX_NO_MEMORY;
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

static ldx_status fail_changed(ldx_context *ctx, const ldx_folder_file *file) {
    return ldx_fail(ctx, LDX_CONFLICT,
                    "%s was changed or removed after the table was opened; refresh the table, or "
                    "run the command again",
                    file->entry.path);
}

/* Nothing keeps a folder's files as they were, and new bytes under an old footer would be wrong. */
static ldx_status acquire(ldx_context *ctx, const ldx_snapshot *snapshot,
                          const ldx_folder_file *file, ldx_parquet **opened) {
    ldx_entry now;
    ldx_status status = ldx_store_stat(ctx, snapshot->store, file->entry.path, &now);
    if (status != LDX_NOT_FOUND)
        LDX_TRY(status);
    if (status == LDX_NOT_FOUND || now.size != file->entry.size ||
        now.modified_nanos != file->entry.modified_nanos ||
        (now.tag && file->tag && now.tag != file->tag))
        return fail_changed(ctx, file);
    if (file->kept) {
        *opened = ldx_parquet_retain(file->kept);
        return LDX_OK;
    }
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, snapshot->store, file->entry.path, &reader));
    if (ldx_reader_tag(reader) != file->tag) {
        ldx_reader_close(reader);
        return fail_changed(ctx, file);
    }
    LDX_TRY(ldx_parquet_open(ctx, reader, opened));
    ldx_parquet_forget_unused_types(*opened);
    return LDX_OK;
}

/* Where a part has a column: in `file`, which is to be closed, or else as one value for all rows.
 */
typedef struct origin {
    ldx_parquet *file;
    size_t column;
    ldx_bytes value; /* null has no data */
} origin;

static ldx_status find_origin(ldx_context *ctx, const ldx_snapshot *snapshot, size_t part,
                              size_t column, origin *found) {
    const ldx_folder_file *file = file_of(snapshot, part);
    const ldx_field *field = &snapshot->columns[column];
    const ldx_hive_pair *pair = ldx_hive_find(&file->path, field->name);
    *found = (origin){.value = pair ? file->path_values[pair - file->path.pairs] : (ldx_bytes){0}};
    if (field->type.id == LDX_TYPE_UNSUPPORTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the column '%s' cannot be read: its type is %s",
                        field->name, field->type.native_name);
    if (pair)
        return LDX_OK;
    LDX_TRY(acquire(ctx, snapshot, file, &found->file));
    const ldx_type *schema = ldx_parquet_schema(found->file);
    found->column = ldx_folder_find_field(schema, field->name, column);
    if (found->column == schema->child_count ||
        schema->children[found->column].type.id == LDX_TYPE_NULL) {
        ldx_parquet_close(found->file);
        found->file = NULL;
    }
    return LDX_OK;
}

static ldx_status open_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_column_reader **reader) {
    origin from;
    LDX_TRY(find_origin(ctx, snapshot, part, column, &from));
    if (!from.file)
        return from.value.data ? ldx_constant_reader_open(ctx, from.value, reader)
                               : ldx_null_reader_open(ctx, reader);
    ldx_status status = ldx_parquet_open_column(ctx, from.file, from.column,
                                                &snapshot->columns[column].type, reader);
    ldx_parquet_close(from.file);
    return status;
}

static ldx_status check_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                               size_t column) {
    ldx_column_reader *reader;
    LDX_TRY(open_column(ctx, snapshot, part, column, &reader));
    reader->close(reader);
    return LDX_OK;
}

static ldx_status visit_zones(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_zone_fn visit, void *payload) {
    origin from;
    LDX_TRY(find_origin(ctx, snapshot, part, column, &from));
    if (!from.file) {
        bool is_null = !from.value.data, finer = false;
        ldx_zone zone = {0,          snapshot->parts[part].rows.count,
                         !is_null,   !is_null,
                         from.value, from.value,
                         is_null,    is_null};
        return visit(ctx, payload, &zone, &finer);
    }
    ldx_status status = ldx_parquet_visit_zones(ctx, from.file, from.column,
                                                &snapshot->columns[column].type, visit, payload);
    ldx_parquet_close(from.file);
    return status;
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
    .detect = detect,
    .open = open_folder,
    .close = close_folder,
    .open_column = open_column,
    .check_column = check_column,
    .visit_zones = visit_zones,
    .name_source = name_source,
    .list_files = list_files,
};
