/* The targets whose input is one file or block. */
#include "fuzz.h"

#include "format/arrow/ipc.h"
#include "format/avro/avro.h"
#include "format/lance/file.h"
#include "format/lzo.h"
#include "format/parquet/parquet.h"
#include "format/piecewise.h"
#include "format/roaring.h"

#include <stdlib.h>

enum { ROWS_READ = 100, READS = 3 };

/* Copying visits every offset and value, so the sanitizer sees one that is out of place. */
static ldx_status copy_rows(ldx_context *ctx, const ldx_array *rows) {
    ldx_array copy = {0};
    ldx_status status = ldx_array_init(ctx, &copy, rows->type);
    if (status == LDX_OK)
        status = ldx_array_append_rows(ctx, &copy, rows, 0, rows->length);
    ldx_array_release(&copy);
    return status;
}

/* Reads at a few places with gaps between, since a small file may truthfully hold billions of rows.
 */
static ldx_status read_and_close(ldx_context *ctx, ldx_column_reader *reader, const ldx_type *type,
                                 uint64_t rows) {
    ldx_array values = {0};
    ldx_status status = ldx_array_init(ctx, &values, type);
    for (uint64_t read = 0; status == LDX_OK && read < READS; read++) {
        size_t count = LDX_MIN(ROWS_READ, rows / (READS + 1)), before = values.length;
        status = reader->read(ctx, reader, read * LDX_MIN(rows / READS, 1 << 16), count, &values);
        if (status == LDX_OK && values.length != before + count)
            fuzz_finding("a read gave the wrong number of rows", "");
    }
    if (status == LDX_OK)
        status = copy_rows(ctx, &values);
    ldx_array_release(&values);
    reader->close(reader);
    return status;
}

static ldx_status check_zone(ldx_context *ctx, void *file, const ldx_zone *zone, bool *finer) {
    (void)ctx;
    if (zone->first + zone->count > ldx_parquet_rows(file))
        fuzz_finding("a zone passes the last row", "");
    *finer = true;
    return LDX_OK;
}

static ldx_status read_parquet(ldx_context *ctx, ldx_parquet *file, ldx_reader *bytes) {
    ldx_parquet_source source = {.file = file, .reader = bytes};
    const ldx_type *row = ldx_parquet_schema(file);
    for (size_t column = 0; column < row->child_count; column++) {
        const ldx_type *type = &row->children[column].type;
        ldx_column_reader *reader;
        LDX_TRY(ldx_parquet_visit_zones(ctx, source, column, type, (ldx_field_path){0}, check_zone,
                                        file));
        LDX_TRY(ldx_parquet_open_column(ctx, source, column, type, &reader));
        LDX_TRY(read_and_close(ctx, reader, type, ldx_parquet_rows(file)));
    }
    return LDX_OK;
}

ldx_status fuzz_parquet(ldx_context *ctx, ldx_bytes input) {
    ldx_reader *reader;
    ldx_parquet *file;
    LDX_TRY(fuzz_store_open_file(ctx, input, &reader));
    ldx_status status = ldx_parquet_open(ctx, reader, &file);
    if (status == LDX_OK)
        status = read_parquet(ctx, file, reader);
    ldx_parquet_close(file);
    ldx_reader_close(reader);
    return status;
}

static ldx_status read_lance(ldx_context *ctx, const ldx_lance_file *file) {
    for (size_t field = 0; field < file->field_count; field++) {
        ldx_column_reader *reader;
        LDX_TRY(ldx_lance_file_open_field(ctx, file, field, &reader));
        LDX_TRY(read_and_close(ctx, reader, &file->fields[field].type, file->rows));
    }
    return LDX_OK;
}

ldx_status fuzz_lance_file(ldx_context *ctx, ldx_bytes input) {
    ldx_reader *reader;
    ldx_lance_file *file;
    LDX_TRY(fuzz_store_open_file(ctx, input, &reader));
    LDX_TRY(ldx_lance_file_open(ctx, reader, &file));
    ldx_status status = read_lance(ctx, file);
    ldx_lance_file_close(file);
    return status;
}

static ldx_status read_ipc(ldx_context *ctx, ldx_bytes input, ldx_ipc_reader *reader,
                           ldx_array *rows) {
    LDX_TRY(ldx_ipc_reader_init(ctx, reader, input));
    LDX_TRY(ldx_array_init(ctx, rows, &reader->row));
    LDX_TRY(ldx_ipc_read_all(ctx, reader, rows));
    return copy_rows(ctx, rows);
}

ldx_status fuzz_arrow(ldx_context *ctx, ldx_bytes input) {
    ldx_ipc_reader reader = {0};
    ldx_array rows = {0};
    ldx_status status = read_ipc(ctx, input, &reader, &rows);
    ldx_array_release(&rows);
    ldx_ipc_reader_release(&reader);
    return status;
}

static ldx_status keep_record(ldx_context *ctx, void *records, json_t *record) {
    return ldx_json_append(ctx, records, json_incref(record));
}

/* Also writes the records again, as a commit does with a manifest. */
ldx_status fuzz_avro(ldx_context *ctx, ldx_bytes input) {
    json_t *schema = NULL, *records = json_array();
    ldx_buffer copy = {0};
    ldx_status status = ldx_avro_read(ctx, input, keep_record, records, &schema);
    if (status == LDX_OK)
        status = ldx_avro_write(ctx, schema, records, &copy);
    ldx_buffer_release(&copy);
    json_decref(schema);
    json_decref(records);
    return status;
}

/* Where Jansson's parser accepts the text too, the values must be equal. */
ldx_status fuzz_json(ldx_context *ctx, ldx_bytes input) {
    json_t *ours;
    LDX_TRY(ldx_json_parse(ctx, input, "the input", &ours));
    json_t *theirs = json_loadb((const char *)input.data, input.size, JSON_DECODE_ANY, NULL);
    if (theirs && !json_equal(ours, theirs))
        fuzz_finding("Jansson reads another value", "");
    json_decref(theirs);
    json_decref(ours);
    return LDX_OK;
}

static ldx_status check_runs(ldx_context *ctx, void *payload, const ldx_range *runs, size_t count) {
    (void)ctx;
    ldx_range *last = payload;
    for (size_t at = 0; at < count; *last = runs[at++])
        if (runs[at].count == 0 || runs[at].first < last->first ||
            runs[at].first - last->first < last->count)
            fuzz_finding("runs are empty or out of order", "");
    return LDX_OK;
}

/* The first byte picks the width. */
ldx_status fuzz_roaring(ldx_context *ctx, ldx_bytes input) {
    if (input.size == 0)
        return LDX_BAD_DATA;
    ldx_cursor cursor = ldx_cursor_over(input.data + 1, input.size - 1);
    return ldx_roaring_read(ctx, &cursor, input.data[0] & 1 ? LDX_ROARING_64 : LDX_ROARING_32,
                            check_runs, &(ldx_range){0});
}

/* Each way to decode a block of `size` bytes, of which the first decides. */
static ldx_status decompress(ldx_context *ctx, ldx_compression method, ldx_bytes block,
                             uint8_t *into, size_t size) {
    ldx_compressor compressor = {0};
    ldx_buffer output = {0};
    ldx_context others = {0};
    ldx_status status = ldx_decompress(ctx, &compressor, method, block, into, size);
    if (ldx_decompress_append(&others, &compressor, method, block, size, &output) == LDX_OK &&
        output.size > size)
        fuzz_finding("a block passed its limit", "");
    ldx_buffer_release(&output);
    ldx_cursor rest = ldx_cursor_over(block.data, block.size);
    ldx_piecewise decoder = {0};
    ldx_piecewise_start(&decoder, method);
    for (size_t room = 1 << 16, round = 0; round < 3; round++, output.size = 0)
        if (ldx_piecewise_next(&others, &decoder, &rest, round == 2 ? size : room, &output) ==
                LDX_OK &&
            output.size > room)
            fuzz_finding("a piece passed its room", "");
    ldx_piecewise_release(&decoder);
    ldx_buffer_release(&output);
    ldx_compressor_release(&compressor);
    return status;
}

/* The first byte is an ldx_compression, or above those for LZO. The second is the output's size. */
ldx_status fuzz_compression(ldx_context *ctx, ldx_bytes input) {
    if (input.size < 2)
        return LDX_BAD_DATA;
    size_t method = input.data[0], size = input.data[1];
    ldx_bytes block = {input.data + 2, input.size - 2};
    uint8_t *output = malloc(size);
    ldx_status status = method > LDX_COMPRESSION_LZ4_HADOOP
                            ? ldx_lzo_decompress(ctx, block, output, size)
                            : decompress(ctx, (ldx_compression)method, block, output, size);
    free(output);
    return status;
}
