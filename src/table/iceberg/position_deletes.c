/* Deletes that name their rows: deletion vectors, and files of paths and positions. Such a file is
 * decoded once, and kept in the cache for the table's later versions. */
#include "base/call.h"
#include "base/memory.h"
#include "table/deletion_vector.h"
#include "table/iceberg/table.h"

#include <stdlib.h>

enum { PATH_ID = 2147483546, POSITION_ID = 2147483545, STEP_ROWS = 4096 };

/* Positions that follow one another in a delete file, and are for one data file. */
typedef struct stretch {
    size_t name_at, first, count;
} stretch;

typedef struct decoded_file {
    ldx_cached cached;
    ldx_buffer names, stretches;
    ldx_buffer rows; /* of uint32_t */
} decoded_file;

typedef struct named_part {
    const char *name;
    size_t part;
} named_part;

typedef struct marker {
    const ldx_iceberg_table *table;
    named_part *by_name;
    pthread_mutex_t lock;
    ldx_rowset *deleted;
} marker;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const named_part *)a)->name, ((const named_part *)b)->name);
}

/* The rows of the live data file of this name, if the delete applies to it; else none. */
static ldx_range find_target(const marker *self, const ldx_iceberg_file *file, const char *name) {
    const ldx_snapshot *base = &self->table->base.base;
    const named_part *found = bsearch(&(named_part){.name = name}, self->by_name, base->part_count,
                                      sizeof *found, compare_names);
    return found && ldx_iceberg_data_file(self->table, found->part)->sequence <= file->sequence
               ? base->parts[found->part].rows
               : (ldx_range){0};
}

static ldx_status mark_vector(ldx_context *ctx, marker *self, const ldx_iceberg_delete_file *file) {
    ldx_whole_file *whole;
    LDX_TRY(ldx_file_table_load(ctx, &self->table->base, file->base.base.name, &whole));
    pthread_mutex_lock(&self->lock);
    ldx_status status =
        ldx_deletion_vector_mark_at(ctx, ldx_buffer_bytes(&whole->bytes), file->offset,
                                    find_target(self, &file->base, file->target), self->deleted);
    pthread_mutex_unlock(&self->lock);
    status = ldx_failed_in(ctx, status, "%s", whole->path);
    ldx_cached_drop(whole);
    return status;
}

/* ---- Files of positions ---- */

static void release_decoded(ldx_cached *cached) {
    decoded_file *decoded = (decoded_file *)cached;
    ldx_buffer_release(&decoded->names);
    ldx_buffer_release(&decoded->stretches);
    ldx_buffer_release(&decoded->rows);
}

static ldx_status start_stretch(ldx_context *ctx, const char *location, ldx_bytes uri,
                                decoded_file *decoded) {
    stretch next = {.name_at = decoded->names.size,
                    .first = LDX_BUFFER_COUNT(&decoded->rows, uint32_t)};
    ldx_buffer name = {0};
    ldx_status status = ldx_file_name_of_uri(ctx, location, uri, &name);
    if (status == LDX_OK)
        status = ldx_buffer_append(ctx, &decoded->names, name.data, name.size + 1);
    ldx_buffer_release(&name);
    return status == LDX_OK ? ldx_buffer_append(ctx, &decoded->stretches, &next, sizeof next)
                            : status;
}

static ldx_status add_rows(ldx_context *ctx, const char *location, const ldx_array *paths,
                           const ldx_array *positions, decoded_file *decoded) {
    for (size_t row = 0; row < paths->length; row++) {
        ldx_bytes uri = ldx_array_value(paths, row);
        if (row == 0 || !ldx_bytes_equal(uri, ldx_array_value(paths, row - 1)))
            LDX_TRY(start_stretch(ctx, location, uri, decoded));
        uint64_t position = LDX_BUFFER_ITEMS(&positions->values, uint64_t)[row];
        if (ldx_array_is_null(positions, row) || position > UINT32_MAX)
            return ldx_fail(ctx, LDX_BAD_DATA, "it has an invalid position");
        LDX_TRY(ldx_buffer_append(ctx, &decoded->rows, &(uint32_t){(uint32_t)position},
                                  sizeof(uint32_t)));
        LDX_BUFFER_ITEMS(&decoded->stretches, stretch)
        [LDX_BUFFER_COUNT(&decoded->stretches, stretch) - 1].count++;
    }
    return LDX_OK;
}

static ldx_status decode_file(ldx_context *ctx, const ldx_iceberg_table *table,
                              const ldx_listed_file *file, decoded_file *decoded) {
    static const char *const names[] = {"file_path", "pos"};
    static const ldx_field fields[] = {{.type.id = LDX_TYPE_STRING}, {.type.id = LDX_TYPE_INT64}};
    static const ldx_field_mapping mappings[] = {
        {.id = PATH_ID, .name_count = 1, .names = &names[0], .is_required = true},
        {.id = POSITION_ID, .name_count = 1, .names = &names[1], .is_required = true}};
    ldx_column_reader *readers[2] = {0};
    ldx_array values[2] = {0};
    ldx_status status = LDX_OK;
    for (size_t i = 0; status == LDX_OK && i < 2; i++) {
        ldx_file_column column = {
            .table = &table->base, .file = file, .field = &fields[i], .mapping = &mappings[i]};
        status = ldx_array_init(ctx, &values[i], &fields[i].type);
        if (status == LDX_OK)
            status = ldx_file_table_open_stored(ctx, &column, &readers[i]);
    }
    for (uint64_t row = 0; status == LDX_OK && row < file->rows; row += STEP_ROWS) {
        for (size_t i = 0; status == LDX_OK && i < 2; i++) {
            ldx_array_clear(&values[i]);
            status = readers[i]->read(ctx, readers[i], row, LDX_MIN(file->rows - row, STEP_ROWS),
                                      &values[i]);
        }
        if (status == LDX_OK)
            status = ldx_failed_in(ctx, add_rows(ctx, table->location, values, values + 1, decoded),
                                   "%s", file->name);
    }
    for (size_t i = 0; i < 2; i++) {
        if (readers[i])
            readers[i]->close(readers[i]);
        ldx_array_release(&values[i]);
    }
    return status;
}

/* The caller drops `*decoded`, also on failure. */
static ldx_status load_file(ldx_context *ctx, const ldx_iceberg_table *table,
                            const ldx_listed_file *file, decoded_file **decoded) {
    ldx_cache_owner *owner = ldx_data_files_owner(table->base.data_files);
    ldx_buffer key = {0};
    ldx_buffer_put_text(ctx, &key, "positions %s %s", table->location, file->name);
    ldx_buffer_put_zeros(ctx, &key, 2);
    ldx_status status = ldx_buffer_status(ctx, &key);
    *decoded = status == LDX_OK ? ldx_cache_find(owner, ldx_buffer_bytes(&key)) : NULL;
    if (status != LDX_OK || *decoded)
        goto done;
    decoded_file *made = *decoded =
        ldx_cached_new(ctx, sizeof *made, ldx_buffer_bytes(&key), release_decoded);
    status = made ? decode_file(ctx, table, file, made) : LDX_NO_MEMORY;
    if (status != LDX_OK)
        goto done;
    made->cached.bytes += made->names.capacity + made->stretches.capacity + made->rows.capacity;
    *decoded = ldx_cache_add(owner, made);
done:
    ldx_buffer_release(&key);
    return status;
}

static ldx_status mark_decoded(ldx_context *ctx, marker *self, const ldx_iceberg_file *file,
                               const decoded_file *decoded) {
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&decoded->stretches, stretch); i++) {
        stretch each = LDX_BUFFER_ITEMS(&decoded->stretches, stretch)[i];
        ldx_range rows = find_target(self, file, (const char *)decoded->names.data + each.name_at);
        const uint32_t *positions = LDX_BUFFER_ITEMS(&decoded->rows, uint32_t) + each.first;
        for (size_t at = 0; rows.count > 0 && at < each.count; at++)
            if (positions[at] < rows.count)
                LDX_TRY(ldx_rowset_add(ctx, self->deleted, rows.first + positions[at]));
    }
    return LDX_OK;
}

/* A vector holds all the earlier positions of its file, so applying those too changes nothing. */
static ldx_status mark_file(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    marker *self = payload;
    const ldx_iceberg_delete_file *file =
        LDX_BUFFER_ITEMS(&self->table->deletes, const ldx_iceberg_delete_file *)[item];
    LDX_TRY(ldx_poll(ctx));
    if (file->base.content == LDX_ICEBERG_EQUALITY_DELETES ||
        (file->target && find_target(self, &file->base, file->target).count == 0))
        return LDX_OK;
    if (file->base.content == LDX_ICEBERG_DELETION_VECTOR)
        return mark_vector(ctx, self, file);
    decoded_file *decoded;
    ldx_status status = load_file(ctx, self->table, &file->base.base, &decoded);
    pthread_mutex_lock(&self->lock);
    if (status == LDX_OK)
        status = mark_decoded(ctx, self, &file->base, decoded);
    pthread_mutex_unlock(&self->lock);
    ldx_cached_drop(decoded);
    return status;
}

ldx_status ldx_iceberg_mark_positions(ldx_context *ctx, const ldx_iceberg_table *table,
                                      ldx_rowset *deleted) {
    const ldx_snapshot *base = &table->base.base;
    marker self = {.table = table,
                   .by_name = ldx_alloc(ctx, base->part_count, sizeof(named_part)),
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .deleted = deleted};
    if (!self.by_name)
        return LDX_NO_MEMORY;
    for (size_t part = 0; part < base->part_count; part++)
        self.by_name[part] =
            (named_part){.name = ldx_file_table_file(&table->base, part)->name, .part = part};
    qsort(self.by_name, base->part_count, sizeof(named_part), compare_names);
    ldx_status status = ldx_file_table_for_each(
        ctx, &table->base, LDX_BUFFER_COUNT(&table->deletes, void *), mark_file, &self);
    ldx_free(self.by_name);
    return status;
}
