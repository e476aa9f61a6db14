/* A file whose footer is cached is opened again for each use, which on a remote store takes no
 * request. New bytes under an old footer would be wrong, so each use also tests for a change. */
#include "table/data_file.h"

#include "base/memory.h"
#include "base/runtime.h"
#include "table/field_index.h"
#include "table/values.h"

#include <string.h>

struct ldx_data_files {
    atomic_size_t references;
    ldx_cache_owner owner;
};

ldx_data_files *ldx_data_files_open(ldx_context *ctx, ldx_data_files *previous) {
    ldx_data_files *files = previous ? previous : LDX_NEW(ctx, ldx_data_files);
    if (files && atomic_fetch_add(&files->references, 1) == 0)
        ldx_cache_owner_init(ctx, &files->owner);
    return files;
}

void ldx_data_files_close(ldx_data_files *files) {
    if (!files || atomic_fetch_sub(&files->references, 1) > 1)
        return;
    ldx_cache_owner_release(&files->owner);
    ldx_free(files);
}

ldx_cache_owner *ldx_data_files_owner(ldx_data_files *files) { return &files->owner; }

/* ---- Footers ---- */

typedef struct cached_footer {
    ldx_cached cached;
    ldx_parquet *parquet;
    ldx_field_index columns;
    uint64_t size, tag; /* as the store gave them */
    char path[];
} cached_footer;

static void release_footer(ldx_cached *cached) {
    cached_footer *footer = (cached_footer *)cached;
    ldx_field_index_release(&footer->columns);
    ldx_parquet_close(footer->parquet);
}

static ldx_status put_key(ldx_context *ctx, const ldx_data_file *file, ldx_buffer *key) {
    const uint64_t numbers[] = {file->size, (uint64_t)file->modified_nanos, file->tag, file->rows,
                                file->partition.size};
    LDX_TRY(
        ldx_buffer_reserve(ctx, key, sizeof numbers + file->partition.size + strlen(file->name)));
    ldx_buffer_put(ctx, key, numbers, sizeof numbers);
    ldx_buffer_put(ctx, key, file->partition.data, file->partition.size);
    return ldx_buffer_append(ctx, key, file->name, strlen(file->name));
}

/* Takes over `parquet`, also on failure. `stored` has the file's path as its name. */
static ldx_status add_footer(ldx_context *ctx, const ldx_data_file *file, ldx_bytes key,
                             ldx_entry stored, ldx_parquet *parquet, cached_footer **added) {
    size_t path_size = strlen(stored.name) + 1;
    cached_footer *footer = ldx_cached_new(ctx, sizeof *footer + path_size, key, release_footer);
    if (!footer) {
        ldx_parquet_close(parquet);
        return LDX_NO_MEMORY;
    }
    footer->parquet = parquet;
    footer->size = stored.size;
    footer->tag = stored.tag;
    memcpy(footer->path, stored.name, path_size);
    if (file->has_manifest)
        ldx_parquet_round_integers(parquet);
    else
        ldx_parquet_forget_unused_types(parquet);
    ldx_status status = ldx_field_index_init(ctx, &footer->columns, ldx_parquet_schema(parquet));
    /* It counts twice, for the page positions that it gains, and since the allocator seldom gives
     * the small blocks of an evicted footer back to the system. */
    footer->cached.bytes +=
        2 * (ldx_parquet_memory(parquet) + footer->columns.slot_count * sizeof(uint32_t));
    if (status == LDX_OK)
        *added = ldx_cache_add(&file->files->owner, footer);
    else
        ldx_cached_drop(footer);
    return status;
}

ldx_status ldx_data_file_keep(ldx_context *ctx, const ldx_data_file *file, ldx_parquet *footer) {
    ldx_buffer key = {0};
    cached_footer *added = NULL;
    ldx_entry stored = {.name = file->name, .size = file->size, .tag = file->tag};
    ldx_status status = put_key(ctx, file, &key);
    if (status == LDX_OK)
        status = add_footer(ctx, file, ldx_buffer_bytes(&key), stored, footer, &added);
    else
        ldx_parquet_close(footer);
    ldx_cached_drop(added);
    ldx_buffer_release(&key);
    return status;
}

/* ---- Whole files ---- */

static void release_whole_file(ldx_cached *cached) {
    ldx_buffer_release(&((ldx_whole_file *)cached)->bytes);
}

ldx_status ldx_check_whole_file(ldx_context *ctx, const char *path, uint64_t size) {
    enum { ALWAYS_FITS = 8 << 20 };
    if (size <= LDX_MAX(ldx_working_budget(ctx), ALWAYS_FITS))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "%s must be read whole, which needs a memory budget of %zuM; raise the budget",
                    path, ldx_divide_up(ldx_budget_for_working(ctx, size), 1 << 20));
}

ldx_status ldx_data_file_load(ldx_context *ctx, const ldx_data_file *file, ldx_whole_file **whole) {
    ldx_cache_owner *owner = file->files ? &file->files->owner : NULL;
    ldx_buffer key = {0};
    ldx_reader *reader = NULL;
    ldx_whole_file *made = NULL;
    ldx_status status = put_key(ctx, file, &key);
    if (status == LDX_OK) /* the key of a footer ends in a name, and so never in NUL */
        status = ldx_buffer_append(ctx, &key, "", 1);
    *whole = status == LDX_OK ? ldx_cache_find(owner, ldx_buffer_bytes(&key)) : NULL;
    if (status != LDX_OK || *whole)
        goto done;
    status = file->open ? file->open(ctx, file, &reader)
                        : ldx_reader_open(ctx, file->store, file->name, &reader);
    if (status == LDX_OK)
        status = ldx_check_whole_file(ctx, ldx_reader_path(reader), ldx_reader_size(reader));
    if (status != LDX_OK)
        goto done;
    size_t path_size = strlen(ldx_reader_path(reader)) + 1;
    made =
        ldx_cached_new(ctx, sizeof *made + path_size, ldx_buffer_bytes(&key), release_whole_file);
    status = made ? ldx_reader_load(ctx, reader, 0, ldx_reader_size(reader), &made->bytes)
                  : LDX_NO_MEMORY;
    if (status != LDX_OK)
        goto done;
    memcpy(made->path, ldx_reader_path(reader), path_size);
    made->cached.bytes += made->bytes.capacity;
    *whole = ldx_cache_add(owner, made);
    made = NULL;
done:
    ldx_cached_drop(made);
    ldx_reader_close(reader);
    ldx_buffer_release(&key);
    return status;
}

/* ---- Files that change ---- */

static ldx_status fail_changed(ldx_context *ctx, const ldx_data_file *file) {
    return ldx_fail(ctx, LDX_CONFLICT,
                    "%s was changed or removed after the table was opened; refresh the table, or "
                    "run the command again",
                    file->name);
}

static ldx_status check_unchanged(ldx_context *ctx, const ldx_data_file *file) {
    ldx_entry now;
    ldx_status status = ldx_store_stat(ctx, file->store, file->name, &now);
    if (status != LDX_NOT_FOUND)
        LDX_TRY(status);
    if (status == LDX_NOT_FOUND || now.size != file->size ||
        now.modified_nanos != file->modified_nanos ||
        (now.tag && file->tag && now.tag != file->tag))
        return fail_changed(ctx, file);
    return LDX_OK;
}

/* A file that was replaced can look damaged or missing, so the true cause is looked for. */
static ldx_status explain(ldx_context *ctx, const ldx_data_file *file, ldx_status status) {
    if (file->has_manifest ||
        (status != LDX_BAD_DATA && status != LDX_NOT_FOUND && status != LDX_CONFLICT))
        return status;
    ldx_error first = ctx->error;
    if (check_unchanged(ctx, file) == LDX_CONFLICT)
        return LDX_CONFLICT;
    ctx->error = first;
    return status;
}

/* ---- Columns ---- */

/* A column of an open file. Starts zeroed. */
typedef struct stored_column {
    cached_footer *footer;
    ldx_parquet_source source;
    bool is_null;
    size_t place;
    ldx_type type; /* the present one, with the field names of the file's time */
    const ldx_field_mapping *defaults; /* set if the file lacks a field that has one */
    ldx_arena arena;
} stored_column;

static ldx_status read_footer(ldx_context *ctx, const ldx_data_file *file, ldx_bytes key,
                              stored_column *stored) {
    ldx_reader *reader = stored->source.reader;
    ldx_parquet *parquet;
    LDX_TRY(ldx_parquet_open(ctx, reader, &parquet));
    uint64_t rows = ldx_parquet_rows(parquet);
    if (rows != file->rows) {
        ldx_parquet_close(parquet);
        return ldx_fail(
            ctx, LDX_BAD_DATA, "the data file %s has %" PRIu64 " rows, but its %s says %" PRIu64,
            file->name, rows, file->has_manifest ? "manifest" : "earlier footer", file->rows);
    }
    ldx_entry entry = {.name = ldx_reader_path(reader),
                       .size = ldx_reader_size(reader),
                       .tag = ldx_reader_tag(reader)};
    return add_footer(ctx, file, key, entry, parquet, &stored->footer);
}

static ldx_status open_file(ldx_context *ctx, const ldx_data_file *file, ldx_bytes key,
                            stored_column *stored) {
    ldx_reader **reader = &stored->source.reader;
    const cached_footer *footer = stored->footer = ldx_cache_find(&file->files->owner, key);
    if (footer)
        LDX_TRY(
            ldx_reader_reopen(ctx, file->store, footer->path, footer->size, footer->tag, reader));
    else if (file->has_manifest)
        LDX_TRY(file->open(ctx, file, reader));
    else
        LDX_TRY(ldx_reader_open(ctx, file->store, file->name, reader));
    /* A reader tests its tag at each read. Without one, the test follows the opening, so that the
     * file cannot be replaced unnoticed between the two. */
    if (!file->has_manifest && ldx_reader_tag(*reader) != file->tag)
        return fail_changed(ctx, file);
    if (!file->has_manifest && file->tag == 0)
        LDX_TRY(check_unchanged(ctx, file));
    return footer ? LDX_OK : read_footer(ctx, file, key, stored);
}

/* Not every writer puts field ids in its files, so nested fields are asked for by their old names.
 */
static ldx_status use_old_names(ldx_context *ctx, ldx_arena *arena, const ldx_type *old,
                                ldx_type *type) {
    if (type->child_count == 0 || old->id != type->id)
        return LDX_OK;
    ldx_field *children =
        ldx_arena_copy(ctx, arena, type->children, type->child_count * sizeof *children);
    if (!children)
        return LDX_NO_MEMORY;
    type->children = children;
    for (size_t i = 0; i < type->child_count; i++) {
        const ldx_field *was =
            children[i].id < 0 ? &old->children[i] : ldx_type_field_by_id(old, children[i].id);
        children[i].id = -1;
        children[i].name = was ? was->name : "";
        if (was)
            LDX_TRY(use_old_names(ctx, arena, &was->type, &children[i].type));
    }
    return LDX_OK;
}

static ldx_status find_mapped(ldx_context *ctx, ldx_data_column column, stored_column *stored) {
    const ldx_type *row = ldx_parquet_schema(stored->footer->parquet);
    bool needs_defaults = false;
    LDX_TRY(ldx_field_mapping_find(ctx, column.mapping, row, column.likely_place, &stored->place));
    const ldx_type *held =
        stored->place < row->child_count ? &row->children[stored->place].type : NULL;
    stored->is_null = !held || held->id == LDX_TYPE_NULL;
    stored->type = *column.type;
    LDX_TRY(ldx_field_mapping_apply(ctx, &stored->arena, column.mapping, held, &stored->type,
                                    &needs_defaults));
    stored->defaults = needs_defaults ? column.mapping : NULL;
    return LDX_OK;
}

static ldx_status stored_column_init(ldx_context *ctx, const ldx_data_file *file,
                                     ldx_data_column column, stored_column *stored) {
    ldx_buffer key = {0};
    ldx_status status = put_key(ctx, file, &key);
    if (status == LDX_OK)
        status = open_file(ctx, file, ldx_buffer_bytes(&key), stored);
    ldx_buffer_release(&key);
    LDX_TRY(status);
    const ldx_field_index *columns = &stored->footer->columns;
    stored->source.file = stored->footer->parquet;
    if (column.mapping)
        return ldx_failed_in(ctx, find_mapped(ctx, column, stored), "%s", stored->footer->path);
    stored->place = ldx_field_index_find(columns, column.field->name, column.likely_place);
    bool is_missing = stored->place == columns->count;
    if (is_missing && file->has_manifest)
        return ldx_fail(ctx, LDX_BAD_DATA, "the data file %s lacks the column '%s'", file->name,
                        column.field->name);
    stored->is_null = is_missing || columns->fields[stored->place].type.id == LDX_TYPE_NULL;
    stored->type = *column.type;
    return use_old_names(ctx, &stored->arena, &column.field->type, &stored->type);
}

static void stored_column_release(stored_column *stored) {
    ldx_reader_close(stored->source.reader);
    ldx_cached_drop(stored->footer);
    ldx_arena_release(&stored->arena);
}

typedef struct file_reader {
    ldx_column_reader base;
    ldx_data_file file;
    stored_column stored;
    ldx_column_reader *values;
} file_reader;

static ldx_status read_values(ldx_context *ctx, ldx_column_reader *base, uint64_t first,
                              size_t count, ldx_array *into) {
    file_reader *self = (file_reader *)base;
    const stored_column *stored = &self->stored;
    size_t start = into->length;
    LDX_TRY(explain(ctx, &self->file, self->values->read(ctx, self->values, first, count, into)));
    return stored->defaults
               ? ldx_field_mapping_fill(ctx, stored->defaults,
                                        stored->is_null ? NULL : &stored->type, into, start)
               : LDX_OK;
}

static void close_values(ldx_column_reader *base) {
    file_reader *self = (file_reader *)base;
    if (self->values)
        self->values->close(self->values);
    stored_column_release(&self->stored);
    ldx_free(self);
}

ldx_status ldx_data_file_open_column(ldx_context *ctx, const ldx_data_file *file,
                                     ldx_data_column column, ldx_column_reader **reader) {
    file_reader *self = LDX_NEW(ctx, file_reader);
    if (!self)
        return LDX_NO_MEMORY;
    *self = (file_reader){.base = {.read = read_values, .close = close_values}, .file = *file};
    stored_column *stored = &self->stored;
    ldx_status status = stored_column_init(ctx, file, column, stored);
    if (status == LDX_OK && stored->is_null)
        status = ldx_null_reader_open(ctx, &self->values);
    else if (status == LDX_OK)
        status = ldx_parquet_open_column(ctx, stored->source, stored->place, &stored->type,
                                         &self->values);
    if (status == LDX_OK)
        *reader = &self->base;
    else
        close_values(&self->base);
    return explain(ctx, file, status);
}

ldx_status ldx_data_file_visit_zones(ldx_context *ctx, const ldx_data_file *file,
                                     ldx_data_column column, ldx_field_path inside,
                                     ldx_zone_fn visit, void *payload) {
    stored_column stored = {0};
    ldx_status status = stored_column_init(ctx, file, column, &stored);
    ldx_zone absent = ldx_zone_of_value(file->rows, stored.defaults ? stored.defaults->default_value
                                                                    : (ldx_bytes){0});
    bool is_known = status == LDX_OK && !(stored.defaults && inside.depth > 0);
    if (is_known && stored.is_null)
        status = visit(ctx, payload, &absent, &(bool){false});
    else if (is_known)
        status = ldx_parquet_visit_zones(ctx, stored.source, stored.place, &stored.type, inside,
                                         visit, payload);
    stored_column_release(&stored);
    return explain(ctx, file, status);
}
