/* A folder keeps no schema or row counts of its own, so opening it reads every footer, except
 * those of files that have not changed since the previous version. */
#include "table/folder/files.h"

#include "base/call.h"
#include "base/pool.h"
#include "base/runtime.h"
#include "base/text.h"
#include "table/folder/unify.h"

#include <stdlib.h>
#include <string.h>

enum { FOOTERS_AT_ONCE = 32 };

/* File systems stamp files by a coarse clock, so one that is this young may yet be rewritten under
 * the same time. */
enum { SETTLING_MILLIS = 2000, NANOS_PER_MILLI = 1000000 };

typedef struct loader {
    ldx_folder *folder;
    ldx_buffer entries;
    const ldx_folder *previous;              /* or NULL */
    ldx_folder_file *batch[FOOTERS_AT_ONCE]; /* those whose footers are being read */
    ldx_parquet *opened[FOOTERS_AT_ONCE];
    size_t largest_footer; /* in memory */
    ldx_type row;          /* of the files that have rows */
    ldx_type empty_row;    /* of those that have none, whose writers often guess at types */
    ldx_type guesses;      /* of the files with rows that have a field without values */
    ldx_buffer keys; /* of ldx_field: the names in paths, with the types their values suggest */
    ldx_buffer is_stored; /* for each key: some file has it as a column and not in its path */
} loader;

static ldx_folder_file *files_of(const loader *self, size_t *count) {
    *count = LDX_BUFFER_COUNT(&self->folder->files, ldx_folder_file);
    return LDX_BUFFER_ITEMS(&self->folder->files, ldx_folder_file);
}

static ldx_type keys_of(const loader *self) {
    return (ldx_type){LDX_TYPE_STRUCT, .child_count = LDX_BUFFER_COUNT(&self->keys, ldx_field),
                      .children = LDX_BUFFER_ITEMS(&self->keys, ldx_field)};
}

static ldx_status find_keys(ldx_context *ctx, loader *self, const ldx_hive_path *path) {
    for (const ldx_hive_pair *pair = path->pairs; pair && pair < path->pairs + path->count;
         pair++) {
        ldx_type keys = keys_of(self);
        size_t at = ldx_folder_find_field(&keys, pair->key, 0);
        ldx_field key = {pair->key, -1, true, {LDX_TYPE_NULL}};
        if (at == keys.child_count)
            LDX_TRY(ldx_buffer_append(ctx, &self->keys, &key, sizeof key));
        ldx_hive_infer(pair->value, &LDX_BUFFER_ITEMS(&self->keys, ldx_field)[at].type);
    }
    return LDX_OK;
}

static ldx_status open_footer(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    loader *self = payload;
    LDX_TRY(ldx_poll(ctx));
    ldx_folder_file *file = self->batch[item];
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, self->folder->base.store, file->entry.path, &reader));
    file->tag = ldx_reader_tag(reader);
    ldx_status status = ldx_parquet_open(ctx, reader, &self->opened[item]);
    ldx_reader_close(reader);
    return status;
}

static bool is_same_schema(const ldx_type *a, const ldx_type *b) {
    if (a->id != b->id || a->length != b->length || a->precision != b->precision ||
        a->scale != b->scale || a->unit != b->unit || a->child_count != b->child_count ||
        !ldx_same_text(a->zone, b->zone) || !ldx_same_text(a->native_name, b->native_name))
        return false;
    for (size_t i = 0; i < a->child_count; i++) {
        const ldx_field *left = &a->children[i], *right = &b->children[i];
        if (left->id != right->id || left->nullable != right->nullable ||
            !ldx_same_text(left->name, right->name) || !is_same_schema(&left->type, &right->type))
            return false;
    }
    return true;
}

/* `*kept` is the folder's own copy, or NULL if it has too many. */
static ldx_status keep_layout(ldx_context *ctx, ldx_folder *folder, const ldx_folder_layout *layout,
                              const ldx_folder_layout **kept) {
    for (size_t i = folder->layout_count; i-- > 0;) {
        *kept = &folder->layouts[i];
        if (ldx_bytes_equal((*kept)->writer, layout->writer) &&
            is_same_schema(&(*kept)->schema, &layout->schema))
            return LDX_OK;
    }
    *kept = NULL;
    if (folder->layout_count == LDX_FOLDER_MOST_LAYOUTS)
        return LDX_OK;
    ldx_folder_layout *copy = &folder->layouts[folder->layout_count];
    copy->writer.size = layout->writer.size;
    copy->writer.data =
        ldx_arena_copy(ctx, &folder->arena, layout->writer.data, layout->writer.size);
    if (!copy->writer.data)
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_type_copy(ctx, &folder->arena, &layout->schema, &copy->schema));
    folder->layout_count++;
    *kept = copy;
    return LDX_OK;
}

static int compare_names(const void *name, const void *file) {
    return strcmp(name, ((const ldx_folder_file *)file)->entry.name);
}

/* The same file in the previous version, if that can stand in for its footer. */
static const ldx_folder_file *find_unchanged(const loader *self, const ldx_folder_entry *entry) {
    const ldx_folder *previous = self->previous;
    if (!previous || previous->files.size == 0)
        return NULL;
    const ldx_folder_file *old =
        bsearch(entry->name, previous->files.data,
                LDX_BUFFER_COUNT(&previous->files, ldx_folder_file), sizeof *old, compare_names);
    if (!old || !old->layout || old->entry.size != entry->size ||
        old->entry.modified_nanos != entry->modified_nanos || old->tag != entry->tag)
        return NULL;
    bool was_settled =
        entry->modified_nanos / NANOS_PER_MILLI + SETTLING_MILLIS < previous->listed_millis;
    return entry->tag || was_settled ? old : NULL;
}

static ldx_status add_layout(ldx_context *ctx, loader *self, ldx_folder_file *file,
                             const ldx_folder_layout *layout) {
    const ldx_type *schema = &layout->schema;
    ldx_hive_note_writer(&file->path, layout->writer);
    LDX_TRY(ldx_folder_unify(ctx, &self->folder->arena,
                             file->rows > 0 ? &self->row : &self->empty_row, schema,
                             file->entry.name));
    if (file->rows == 0)
        return LDX_OK;
    ldx_type keys = keys_of(self);
    for (size_t i = 0; i < keys.child_count; i++)
        self->is_stored.data[i] |=
            !ldx_hive_find(&file->path, keys.children[i].name) &&
            ldx_folder_find_field(schema, keys.children[i].name, 0) < schema->child_count;
    return LDX_OK;
}

static ldx_status take_unchanged(ldx_context *ctx, loader *self, ldx_folder_file *file,
                                 const ldx_folder_file *old) {
    file->rows = old->rows;
    file->value_bytes = old->value_bytes;
    file->footer_hash = old->footer_hash;
    file->tag = old->tag;
    LDX_TRY(keep_layout(ctx, self->folder, old->layout, &file->layout));
    return add_layout(ctx, self, file, old->layout);
}

static ldx_status take_footer(ldx_context *ctx, loader *self, ldx_folder_file *file,
                              ldx_parquet *footer) {
    const ldx_type *schema = ldx_parquet_schema(footer);
    self->largest_footer = LDX_MAX(self->largest_footer, ldx_parquet_memory(footer));
    file->rows = ldx_parquet_rows(footer);
    file->value_bytes = ldx_parquet_value_bytes(footer);
    file->footer_hash = ldx_parquet_footer_hash(footer);
    bool has_guesses = file->rows > 0 && ldx_parquet_has_unused_types(footer);
    if (has_guesses) {
        LDX_TRY(ldx_folder_note_guesses(ctx, &self->folder->arena, &self->guesses, schema));
        ldx_parquet_forget_unused_types(footer);
    }
    ldx_folder_layout layout = {.schema = *schema, .writer = ldx_parquet_writer(footer)};
    if (!has_guesses)
        LDX_TRY(keep_layout(ctx, self->folder, &layout, &file->layout));
    return add_layout(ctx, self, file, &layout);
}

/* Footers can be large, so fewer are read at once where those so far would crowd the budget. */
static size_t footers_at_once(const ldx_context *ctx, const loader *self) {
    if (self->largest_footer == 0)
        return ldx_store_is_remote(self->folder->base.store) ? FOOTERS_AT_ONCE : 1;
    return LDX_MIN(ldx_working_budget(ctx) / 8 / self->largest_footer + 1, FOOTERS_AT_ONCE);
}

/* Takes over the footer. */
static ldx_status take_and_cache(ldx_context *ctx, loader *self, ldx_folder_file *file,
                                 ldx_parquet *footer) {
    ldx_status status = take_footer(ctx, self, file, footer);
    ldx_data_file data_file = ldx_folder_data_file(self->folder, file);
    if (status == LDX_OK && file->rows > 0)
        return ldx_data_file_keep(ctx, &data_file, footer);
    ldx_parquet_close(footer);
    return status;
}

/* Files are taken in the order of their names, which decides that of the columns. */
static ldx_status read_footers(ldx_context *ctx, loader *self) {
    size_t count;
    ldx_folder_file *file = files_of(self, &count), *last = file + count;
    ldx_status status = LDX_OK;
    while (file < last && status == LDX_OK) {
        size_t batch = 0, taken = 0, most = footers_at_once(ctx, self);
        ldx_folder_file *end = file;
        for (; end < last && batch < most; end++)
            if (!find_unchanged(self, &end->entry))
                self->batch[batch++] = end;
        status = ldx_store_loop(self->folder->base.store, ldx_parallel_for)(ctx, batch, open_footer,
                                                                            self);
        for (; file < end && status == LDX_OK; file++)
            status = taken < batch && file == self->batch[taken]
                         ? take_and_cache(ctx, self, file, self->opened[taken++])
                         : take_unchanged(ctx, self, file, find_unchanged(self, &file->entry));
        while (taken < batch)
            ldx_parquet_close(self->opened[taken++]);
        memset(self->opened, 0, sizeof self->opened);
    }
    return status;
}

static ldx_status find_files(ldx_context *ctx, loader *self, const ldx_table_address *address) {
    ldx_folder *folder = self->folder;
    folder->listed_millis = ldx_store_now_millis(address->store);
    LDX_TRY(ldx_folder_list(ctx, address, &folder->arena, &self->entries));
    if (self->entries.size == 0)
        return ldx_fail(ctx, LDX_NOT_FOUND,
                        "there is no table at %s: it is not a Paimon, Lance, Iceberg or Delta Lake "
                        "table, and holds no Parquet file",
                        address->path);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&self->entries, ldx_folder_entry); i++) {
        ldx_folder_file file = {LDX_BUFFER_ITEMS(&self->entries, ldx_folder_entry)[i]};
        LDX_TRY(ldx_hive_parse(ctx, &folder->arena, file.entry.name, &file.path));
        LDX_TRY(find_keys(ctx, self, &file.path));
        LDX_TRY(ldx_buffer_append(ctx, &folder->files, &file, sizeof file));
    }
    ldx_buffer_put_zeros(ctx, &self->is_stored, keys_of(self).child_count);
    return ldx_buffer_status(ctx, &self->is_stored);
}

/* A key that files also store keeps their type. It is a partition key only if the path alone gives
 * its value in every file. */
static ldx_status set_columns(ldx_context *ctx, loader *self) {
    ldx_snapshot *snapshot = &self->folder->base;
    if (self->row.child_count == 0)
        self->row = self->empty_row;
    LDX_TRY(ldx_folder_apply_guesses(ctx, &self->folder->arena, &self->row, &self->guesses));
    ldx_field *keys = LDX_BUFFER_ITEMS(&self->keys, ldx_field);
    ldx_type from_paths = keys_of(self);
    const char **names =
        ldx_arena_alloc(ctx, &self->folder->arena, from_paths.child_count, sizeof *names);
    if (!names)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < from_paths.child_count; i++) {
        size_t at = ldx_folder_find_field(&self->row, keys[i].name, 0);
        if (at < self->row.child_count && self->row.children[at].type.id != LDX_TYPE_NULL)
            keys[i].type.id = LDX_TYPE_NULL;
        else if (keys[i].type.id == LDX_TYPE_NULL)
            keys[i].type.id = LDX_TYPE_STRING;
        if (!self->is_stored.data[i])
            names[snapshot->partition_key_count++] = keys[i].name;
    }
    LDX_TRY(ldx_folder_unify(ctx, &self->folder->arena, &self->row, &from_paths, "the paths"));
    snapshot->partition_keys = names;
    snapshot->columns = self->row.children;
    snapshot->column_count = self->row.child_count;
    return LDX_OK;
}

static ldx_status describe_part(ldx_context *ctx, loader *self, ldx_folder_file *file,
                                ldx_part *part) {
    const ldx_snapshot *snapshot = &self->folder->base;
    ldx_arena *arena = &self->folder->arena;
    const char **values =
        ldx_arena_alloc(ctx, arena, snapshot->partition_key_count, sizeof *values);
    file->path_values = ldx_arena_alloc(ctx, arena, file->path.count, sizeof *file->path_values);
    if (!values || !file->path_values)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < file->path.count; i++) {
        ldx_hive_pair *pair = &file->path.pairs[i];
        const ldx_type *type =
            &self->row.children[ldx_folder_find_field(&self->row, pair->key, 0)].type;
        LDX_TRY(ldx_failed_in(ctx, ldx_hive_convert(ctx, arena, pair, type, &file->path_values[i]),
                              "%s", file->entry.path));
    }
    for (size_t i = 0; i < snapshot->partition_key_count; i++) {
        const ldx_hive_pair *pair = ldx_hive_find(&file->path, snapshot->partition_keys[i]);
        values[i] = pair ? pair->value : NULL;
    }
    *part = (ldx_part){.rows = {snapshot->rows, file->rows},
                       .bytes = file->entry.size,
                       .partition = values,
                       .modified_nanos = file->entry.modified_nanos,
                       .tag = file->tag};
    return LDX_OK;
}

static ldx_status set_parts(ldx_context *ctx, loader *self) {
    ldx_snapshot *snapshot = &self->folder->base;
    size_t count;
    ldx_folder_file *files = files_of(self, &count);
    for (size_t i = 0; i < count; i++)
        if (files[i].rows > 0)
            files[snapshot->part_count++] = files[i];
    self->folder->files.size = snapshot->part_count * sizeof *files;
    ldx_part *parts =
        ldx_arena_alloc(ctx, &self->folder->arena, snapshot->part_count, sizeof *parts);
    if (!parts)
        return LDX_NO_MEMORY;
    snapshot->parts = parts;
    for (size_t i = 0; i < snapshot->part_count; i++) {
        LDX_TRY(describe_part(ctx, self, &files[i], &parts[i]));
        snapshot->rows += files[i].rows;
        /* Readers expect a stored row to double, which says too little of one that packs well. */
        snapshot->most_row_bytes = LDX_MAX(snapshot->most_row_bytes, files[i].value_bytes / 2);
    }
    LDX_TRY(ldx_id_map_add(ctx, &snapshot->row_ids, (ldx_id_run){0, 0, snapshot->rows}));
    return ldx_id_map_finish(ctx, &snapshot->row_ids);
}

static void confirm_previous(const loader *self) {
    size_t count;
    const ldx_folder_file *files = files_of(self, &count);
    if (!self->previous || self->previous->files.size != self->folder->files.size)
        return;
    const ldx_folder_file *old = LDX_BUFFER_ITEMS(&self->previous->files, ldx_folder_file);
    for (size_t i = 0; i < count; i++)
        if (strcmp(old[i].entry.name, files[i].entry.name) != 0 ||
            old[i].entry.size != files[i].entry.size ||
            old[i].entry.modified_nanos != files[i].entry.modified_nanos ||
            old[i].footer_hash != files[i].footer_hash)
            return;
    ((ldx_folder *)self->previous)->listed_millis = self->folder->listed_millis;
}

static ldx_status load(ldx_context *ctx, loader *self, const ldx_table_address *address) {
    LDX_TRY(find_files(ctx, self, address));
    LDX_TRY(read_footers(ctx, self));
    LDX_TRY(set_columns(ctx, self));
    LDX_TRY(set_parts(ctx, self));
    confirm_previous(self);
    return LDX_OK;
}

ldx_status ldx_folder_load(ldx_context *ctx, const ldx_table_address *address, ldx_folder *folder) {
    loader self = {.folder = folder,
                   .previous = (const ldx_folder *)address->previous,
                   .row = {LDX_TYPE_STRUCT},
                   .empty_row = {LDX_TYPE_STRUCT},
                   .guesses = {LDX_TYPE_STRUCT}};
    ldx_status status = load(ctx, &self, address);
    ldx_buffer_release(&self.entries);
    ldx_buffer_release(&self.keys);
    ldx_buffer_release(&self.is_stored);
    return status;
}
