/* Reads a field of a fragment from whichever of its data files hold it now. */
#include "base/memory.h"
#include "format/lance/field_reader.h"
#include "table/lance/dataset.h"

/* Of metadata, for all the files that a snapshot keeps open. */
enum { MOST_OPEN_BYTES = 16 << 20 };

typedef struct fragment_reader {
    ldx_column_reader base;
    ldx_lance_dataset *dataset;
    size_t part;
    ldx_column_reader *field;
    ldx_lance_file *own_files[]; /* for each of the fragment's, if the snapshot did not keep it */
} fragment_reader;

ldx_status ldx_lance_init_open_files(ldx_context *ctx, ldx_lance_dataset *dataset) {
    ldx_lance_manifest *manifest = &dataset->manifest;
    size_t total = 0;
    for (size_t i = 0; i < manifest->fragment_count; i++)
        total += manifest->fragments[i].file_count;
    ldx_lance_file_slot *slots = ldx_arena_alloc(ctx, &manifest->arena, total + 1, sizeof *slots);
    if (!slots)
        return LDX_NO_MEMORY;
    dataset->open_files = ldx_arena_alloc(ctx, &manifest->arena, manifest->fragment_count + 1,
                                          sizeof *dataset->open_files);
    if (!dataset->open_files)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < manifest->fragment_count; slots += manifest->fragments[i++].file_count)
        dataset->open_files[i] = slots;
    return LDX_OK;
}

void ldx_lance_close_open_files(ldx_lance_dataset *dataset) {
    for (size_t i = 0; dataset->open_files && i < dataset->manifest.fragment_count; i++)
        for (size_t file = 0; file < dataset->manifest.fragments[i].file_count; file++)
            ldx_lance_file_close(dataset->open_files[i][file]);
}

static ldx_status open_data_file(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                 const ldx_lance_fragment *fragment, size_t number,
                                 ldx_lance_file **file) {
    const ldx_lance_data_file *entry = &fragment->files[number];
    char *path;
    ldx_reader *reader;
    ldx_status status = ldx_lance_locate(ctx, manifest, entry->base, "data", entry->name, &path);
    if (status == LDX_OK)
        status = ldx_reader_open(ctx, manifest->home.store, path, &reader);
    ldx_free(path);
    LDX_TRY(status);
    LDX_TRY(ldx_lance_file_open(ctx, reader, file));
    if ((*file)->rows == fragment->rows.count)
        return LDX_OK;
    return ldx_fail(ctx, LDX_BAD_DATA, "%s has %" PRIu64 " rows, but its fragment has %" PRIu64,
                    ldx_reader_path(reader), (*file)->rows, fragment->rows.count);
}

static ldx_status obtain_file(ldx_context *ctx, fragment_reader *reader, size_t number,
                              const ldx_lance_file **file) {
    ldx_lance_dataset *dataset = reader->dataset;
    ldx_lance_file_slot *slot = &dataset->open_files[reader->part][number];
    ldx_lance_file **own = &reader->own_files[number];
    *file = *own ? *own : atomic_load(slot);
    if (*file)
        return LDX_OK;
    LDX_TRY(open_data_file(ctx, &dataset->manifest, &dataset->manifest.fragments[reader->part],
                           number, own));
    *file = *own;
    ldx_lance_file *none = NULL;
    if (atomic_load(&dataset->open_bytes) < MOST_OPEN_BYTES &&
        atomic_compare_exchange_strong(slot, &none, *own)) {
        atomic_fetch_add(&dataset->open_bytes, (*file)->memory);
        *own = NULL;
    }
    return LDX_OK;
}

static ldx_status locate_column(ldx_context *ctx, void *payload, const ldx_field *field,
                                const ldx_lance_column **column) {
    fragment_reader *reader = payload;
    const ldx_lance_fragment *fragment = &reader->dataset->manifest.fragments[reader->part];
    uint64_t number;
    const ldx_lance_data_file *entry = ldx_lance_find_column(fragment, field->id, &number);
    *column = NULL;
    if (!entry)
        return LDX_OK;
    const ldx_lance_file *file;
    LDX_TRY(obtain_file(ctx, reader, (size_t)(entry - fragment->files), &file));
    if (number >= file->column_count)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s lacks the column that the manifest gives for '%s'",
                        ldx_reader_path(file->reader), field->name);
    *column = &file->columns[number];
    return LDX_OK;
}

static ldx_status read_rows(ldx_context *ctx, ldx_column_reader *base, uint64_t first, size_t count,
                            ldx_array *into) {
    ldx_column_reader *field = ((fragment_reader *)base)->field;
    return field->read(ctx, field, first, count, into);
}

static void close_reader(ldx_column_reader *base) {
    fragment_reader *reader = (fragment_reader *)base;
    if (reader->field)
        reader->field->close(reader->field);
    for (size_t i = 0; i < reader->dataset->manifest.fragments[reader->part].file_count; i++)
        ldx_lance_file_close(reader->own_files[i]);
    ldx_free(reader);
}

ldx_status ldx_lance_open_field(ldx_context *ctx, ldx_lance_dataset *dataset, size_t part,
                                const ldx_field *field, ldx_column_reader **opened) {
    size_t file_count = dataset->manifest.fragments[part].file_count;
    fragment_reader *reader =
        ldx_alloc_zeroed(ctx, 1, sizeof *reader + file_count * sizeof(ldx_lance_file *));
    if (!reader)
        return LDX_NO_MEMORY;
    *reader = (fragment_reader){{read_rows, close_reader}, dataset, part};
    ldx_status status =
        ldx_lance_field_reader_open(ctx, field, locate_column, reader, &reader->field);
    if (status == LDX_OK)
        *opened = &reader->base;
    else
        close_reader(&reader->base);
    return status;
}
