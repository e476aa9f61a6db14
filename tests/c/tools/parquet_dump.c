/* Shows what the Parquet reader makes of a file, as an Arrow IPC stream on standard output.
 *
 *     parquet_dump rows  FILE TYPES [FIRST COUNT]...   those rows, or all; through the same readers
 *     parquet_dump zones FILE TYPES COLUMN             the column's zones, pages included
 *
 * TYPES is a Parquet file with the same columns, in the types to read them as. The memory that each
 * column reader ends with goes to standard error. */
#include "base/memory.h"
#include "base/runtime.h"
#include "format/arrow/ipc.h"
#include "format/parquet/parquet.h"
#include "support/tool.h"

static ldx_parquet_source open_file(ldx_store *store, const char *path) {
    ldx_reader *reader;
    ldx_parquet *file;
    check(ldx_reader_open(ctx, store, path, &reader));
    check(ldx_parquet_open(ctx, reader, &file));
    return (ldx_parquet_source){.file = file, .reader = reader};
}

static void close_file(ldx_parquet_source source) {
    ldx_parquet_close((ldx_parquet *)source.file);
    ldx_reader_close(source.reader);
}

static void write_stream(ldx_array *batch) {
    ldx_buffer out = {0};
    batch->length = batch->children[0].length;
    check(ldx_ipc_put_schema(ctx, batch->type, &out));
    check(ldx_ipc_put_batch(ctx, batch, &out));
    check(ldx_ipc_put_end(ctx, &out));
    fwrite(out.data, 1, out.size, stdout);
    ldx_buffer_release(&out);
    ldx_array_release(batch);
}

static void dump_rows(ldx_parquet_source source, const ldx_type *row, char **ranges) {
    ldx_array batch;
    check(ldx_array_init(ctx, &batch, row));
    for (size_t column = 0; column < row->child_count; column++) {
        ldx_array *into = &batch.children[column];
        ldx_column_reader *reader;
        check(ldx_parquet_open_column(ctx, source, column, into->type, &reader));
        if (!ranges[0])
            check(reader->read(ctx, reader, 0, ldx_parquet_rows(source.file), into));
        for (char **range = ranges; range[0] && range[1]; range += 2)
            check(reader->read(ctx, reader, strtoull(range[0], NULL, 10),
                               strtoull(range[1], NULL, 10), into));
        size_t held = atomic_load(&ctx->runtime->usage->used);
        reader->close(reader);
        fprintf(stderr, "%zu\n", held - atomic_load(&ctx->runtime->usage->used));
    }
    write_stream(&batch);
}

static ldx_status add_zone(ldx_context *unused, void *payload, const ldx_zone *zone, bool *finer) {
    (void)unused;
    const ldx_bytes values[] = {
        {(const uint8_t *)&zone->first, 8},          {(const uint8_t *)&zone->count, 8},
        {(const uint8_t *)&zone->may_have_nulls, 1}, {(const uint8_t *)&zone->all_null, 1},
        zone->has_min ? zone->min : (ldx_bytes){0},  zone->has_max ? zone->max : (ldx_bytes){0}};
    ldx_array *columns = payload;
    for (size_t i = 0; i < LDX_COUNT_OF(values); i++)
        check(values[i].data ? ldx_array_append_value(ctx, &columns[i], values[i])
                             : ldx_array_append_nulls(ctx, &columns[i], 1));
    *finer = true;
    return LDX_OK;
}

static void dump_zones(ldx_parquet_source source, const ldx_type *row, size_t column) {
    const ldx_type *type = &row->children[column].type;
    const ldx_field fields[] = {{"first", -1, false, {LDX_TYPE_UINT64}},
                                {"count", -1, false, {LDX_TYPE_UINT64}},
                                {"may_have_nulls", -1, false, {LDX_TYPE_BOOL}},
                                {"all_null", -1, false, {LDX_TYPE_BOOL}},
                                {"min", -1, true, *type},
                                {"max", -1, true, *type}};
    ldx_type zone = {LDX_TYPE_STRUCT, .child_count = LDX_COUNT_OF(fields), .children = fields};
    ldx_array batch;
    check(ldx_array_init(ctx, &batch, &zone));
    check(ldx_parquet_visit_zones(ctx, source, column, type, (ldx_field_path){0}, add_zone,
                                  batch.children));
    write_stream(&batch);
}

int main(int count, char **arguments) {
    if (count < 4)
        return 2;
    ldx_store *store;
    char *path;
    check(ldx_runtime_open(ctx, NULL, &ctx->runtime));
    check(ldx_store_open(ctx, arguments[2], &store, &path));
    ldx_parquet_source file = open_file(store, path), types = open_file(store, arguments[3]);
    if (strcmp(arguments[1], "zones") == 0 && count == 5)
        dump_zones(file, ldx_parquet_schema(types.file), strtoull(arguments[4], NULL, 10));
    else
        dump_rows(file, ldx_parquet_schema(types.file), arguments + 4);
    close_file(file);
    close_file(types);
    ldx_store_close(store);
    ldx_free(path);
    ldx_runtime_close(ctx->runtime);
    return 0;
}
