/* Drives the Lance file reader and writer.
 *
 *     lance_dump rows FILE [FIRST COUNT]...   those rows, or all, as an Arrow IPC stream
 *     lance_dump copy FILE COPY BATCH_ROWS    rewrites the file with its metadata and buffers */
#include "base/memory.h"
#include "format/arrow/ipc.h"
#include "format/lance/block.h"
#include "format/lance/file.h"
#include "format/lance/writer.h"
#include "support/tool.h"

static void dump_rows(const ldx_lance_file *file, char **ranges) {
    ldx_type row = {LDX_TYPE_STRUCT, .child_count = file->field_count, .children = file->fields};
    ldx_array batch;
    check(ldx_array_init(ctx, &batch, &row));
    for (size_t field = 0; field < file->field_count; field++) {
        ldx_array *into = &batch.children[field];
        ldx_column_reader *reader;
        check(ldx_lance_file_open_field(ctx, file, field, &reader));
        if (!ranges[0])
            check(reader->read(ctx, reader, 0, file->rows, into));
        for (char **range = ranges; range[0] && range[1]; range += 2)
            check(reader->read(ctx, reader, strtoull(range[0], NULL, 10),
                               strtoull(range[1], NULL, 10), into));
        reader->close(reader);
        batch.length = into->length;
    }
    ldx_buffer out = {0};
    check(ldx_ipc_put_schema(ctx, &row, &out));
    check(ldx_ipc_put_batch(ctx, &batch, &out));
    check(ldx_ipc_put_end(ctx, &out));
    fwrite(out.data, 1, out.size, stdout);
    ldx_buffer_release(&out);
    ldx_array_release(&batch);
}

/* A field that cannot be null goes by the calls for plain rows where its type allows. */
static void copy_rows(const ldx_lance_file *file, size_t field, uint64_t first, size_t count,
                      ldx_lance_writer *writer) {
    const ldx_field *description = &file->fields[field];
    size_t row_size = description->nullable ? 0 : ldx_lance_plain_row_size(&description->type);
    ldx_array values;
    check(ldx_array_init(ctx, &values, &description->type));
    if (row_size > 0) {
        check(ldx_buffer_resize(ctx, &values.values, count * row_size));
        check(
            ldx_lance_file_read_rows(ctx, file, field, first, count, row_size, values.values.data));
        check(ldx_lance_writer_append_rows(ctx, writer, field, values.values.data, count));
    } else {
        check(ldx_lance_file_read(ctx, file, field, first, count, &values));
        check(ldx_lance_writer_append(ctx, writer, field, &values, 0, count / 2));
        check(ldx_lance_writer_append(ctx, writer, field, &values, count / 2, count - count / 2));
    }
    ldx_array_release(&values);
}

static void copy_file(const ldx_lance_file *file, ldx_writer *output, size_t batch_rows) {
    ldx_lance_writer *writer;
    check(ldx_lance_writer_open(ctx, output, file->fields, file->field_count, &writer));
    for (size_t field = 0; field < file->field_count; field++)
        for (uint64_t first = 0; first < file->rows; first += batch_rows)
            copy_rows(file, field, first, LDX_MIN(batch_rows, file->rows - first), writer);
    for (size_t i = 0; i < ldx_options_count(&file->metadata); i++) {
        const ldx_option *entry = ldx_options_at(&file->metadata, i);
        check(ldx_lance_writer_set_metadata(ctx, writer, entry->key, entry->value));
    }
    ldx_buffer bytes = {0};
    for (size_t number = 1; number < file->buffer_count; number++) {
        check(ldx_lance_file_load_buffer(ctx, file, number, &bytes));
        check(ldx_lance_writer_add_buffer(ctx, writer, ldx_buffer_bytes(&bytes)));
    }
    ldx_buffer_release(&bytes);
    check(ldx_lance_writer_finish(ctx, writer));
    ldx_lance_writer_close(writer);
    uint64_t checksum;
    check(ldx_writer_finish(ctx, output, &checksum));
}

int main(int count, char **arguments) {
    if (count < 3)
        return 2;
    ldx_store *store;
    char *path;
    ldx_reader *reader;
    ldx_lance_file *file;
    check(ldx_store_open(ctx, arguments[2], &store, &path));
    check(ldx_reader_open(ctx, store, path, &reader));
    check(ldx_lance_file_open(ctx, reader, &file));
    if (strcmp(arguments[1], "copy") == 0 && count == 5) {
        ldx_writer *output;
        check(ldx_writer_open(ctx, store, arguments[3], &output));
        copy_file(file, output, strtoull(arguments[4], NULL, 10));
        ldx_writer_close(output);
    } else {
        dump_rows(file, arguments + 3);
    }
    ldx_lance_file_close(file);
    ldx_store_close(store);
    ldx_free(path);
    return 0;
}
