/* Gathers a page for each column, and writes it in the 2.0 encoding that stock Lance would pick. */
#include "format/lance/writer.h"

#include "base/memory.h"
#include "format/lance/block.h"
#include "format/lance/container.h"

enum { BUFFER_ALIGNMENT = 64, MILLIS_PER_DAY = 86400000 };

typedef struct column_writer {
    const ldx_type *type;
    size_t row_size; /* in `data`; 0 for a column that has `ends` */
    uint64_t rows_written;
    ldx_buffer pages; /* of the ColumnMetadata */

    /* The page being gathered. */
    size_t rows;
    ldx_buffer nulls; /* a byte for each row up to the last null */
    ldx_buffer ends;  /* of uint64_t: in `data`, or in the items of a list */
    ldx_buffer data;
} column_writer;

struct ldx_lance_writer {
    ldx_writer *output;
    const ldx_field *fields;
    size_t field_count;
    column_writer (*columns)[2]; /* for each field: its own, and a list's items' */
    ldx_buffer metadata;         /* of the Schema */
    ldx_buffer global_buffers;   /* an offset and a size for each; the schema's are set last */
    ldx_buffer message, bits;
};

static const ldx_type *item_type(const ldx_type *type) {
    return type->id == LDX_TYPE_LIST ? &type->children[0].type : type;
}

static bool is_writable(const ldx_type *type) {
    return type->id == LDX_TYPE_LIST ? ldx_type_width(item_type(type)) > 0 &&
                                           ldx_lance_plain_row_size(item_type(type)) > 0
                                     : type->id > LDX_TYPE_NULL && type->child_count == 0;
}

static void init_column(column_writer *column, const ldx_type *type) {
    column->type = type;
    column->row_size =
        type->id == LDX_TYPE_LIST ? ldx_lance_plain_row_size(type) : ldx_lance_stored_width(type);
}

ldx_status ldx_lance_writer_open(ldx_context *ctx, ldx_writer *output, const ldx_field *fields,
                                 size_t field_count, ldx_lance_writer **opened) {
    *opened = NULL;
    char text[LDX_TYPE_TEXT_SIZE];
    for (size_t i = 0; i < field_count; i++)
        if (!is_writable(&fields[i].type))
            return ldx_fail(ctx, LDX_UNSUPPORTED, "lakedex cannot write %s to a Lance file",
                            ldx_type_text(&fields[i].type, text));
    ldx_lance_writer *writer = LDX_NEW(ctx, ldx_lance_writer);
    if (!writer)
        return LDX_NO_MEMORY;
    writer->columns = ldx_alloc_zeroed(ctx, field_count, sizeof *writer->columns);
    ldx_buffer_put_zeros(ctx, &writer->global_buffers, 2 * sizeof(uint64_t));
    if (!writer->columns || writer->global_buffers.failed) {
        ldx_lance_writer_close(writer);
        return LDX_NO_MEMORY;
    }
    writer->output = output;
    writer->fields = fields;
    writer->field_count = field_count;
    for (size_t i = 0; i < field_count; i++) {
        init_column(&writer->columns[i][0], &fields[i].type);
        if (ldx_lance_is_nested(&fields[i].type))
            init_column(&writer->columns[i][1], item_type(&fields[i].type));
    }
    *opened = writer;
    return LDX_OK;
}

void ldx_lance_writer_close(ldx_lance_writer *writer) {
    if (!writer)
        return;
    for (size_t i = 0; i < 2 * writer->field_count; i++) {
        column_writer *column = &writer->columns[i / 2][i % 2];
        ldx_buffer_release(&column->pages);
        ldx_buffer_release(&column->nulls);
        ldx_buffer_release(&column->ends);
        ldx_buffer_release(&column->data);
    }
    ldx_free(writer->columns);
    ldx_buffer_release(&writer->metadata);
    ldx_buffer_release(&writer->global_buffers);
    ldx_buffer_release(&writer->message);
    ldx_buffer_release(&writer->bits);
    ldx_free(writer);
}

static ldx_status write_aligned(ldx_context *ctx, ldx_writer *output, ldx_bytes bytes,
                                uint64_t place[2]) {
    static const uint8_t padding[BUFFER_ALIGNMENT];
    uint64_t size = ldx_writer_size(output);
    place[0] = ldx_round_up(size, BUFFER_ALIGNMENT);
    place[1] = bytes.size;
    LDX_TRY(ldx_writer_append(ctx, output, padding, place[0] - size));
    return ldx_writer_append(ctx, output, bytes.data, bytes.size);
}

/* ---- Encodings. Each `put` writes an ArrayEncoding as field `number`. ---- */

/* Begins fields that each hold the next; end_fields ends them all. */
typedef struct open_fields {
    size_t count;
    size_t begun[16];
} open_fields;

static void begin_fields(ldx_context *ctx, ldx_buffer *out, open_fields *open, uint32_t outer,
                         uint32_t inner) {
    open->begun[open->count++] = ldx_proto_begin(ctx, out, outer);
    open->begun[open->count++] = ldx_proto_begin(ctx, out, inner);
}

static void end_fields(ldx_context *ctx, ldx_buffer *out, open_fields *open) {
    while (open->count > 0)
        ldx_proto_end(ctx, out, open->begun[--open->count]);
}

static void put_flat(ldx_context *ctx, ldx_buffer *out, uint32_t number, uint64_t bits,
                     uint64_t buffer) {
    open_fields open = {0};
    begin_fields(ctx, out, &open, number, LDX_LANCE_ARRAY_FLAT);
    ldx_proto_put_integer(ctx, out, 1, bits);
    open.begun[open.count++] = ldx_proto_begin(ctx, out, 2);
    ldx_proto_put_integer(ctx, out, 1, buffer);
    end_fields(ctx, out, &open);
}

static void put_flat_without_nulls(ldx_context *ctx, ldx_buffer *out, uint32_t number,
                                   uint64_t bits, uint64_t buffer) {
    open_fields open = {0};
    begin_fields(ctx, out, &open, number, LDX_LANCE_ARRAY_NULLABLE);
    open.begun[open.count++] = ldx_proto_begin(ctx, out, LDX_LANCE_NO_NULLS);
    put_flat(ctx, out, 1, bits, buffer);
    end_fields(ctx, out, &open);
}

static void put_fixed(ldx_context *ctx, ldx_buffer *out, uint32_t number,
                      const column_writer *column) {
    const ldx_type *type = column->type;
    bool has_nulls = column->nulls.size > 0;
    uint64_t bits = type->id == LDX_TYPE_BOOL ? 1 : 8 * ldx_lance_stored_width(item_type(type));
    uint32_t values = has_nulls ? 2 : 1;
    open_fields open = {0};
    begin_fields(ctx, out, &open, number, LDX_LANCE_ARRAY_NULLABLE);
    open.begun[open.count++] =
        ldx_proto_begin(ctx, out, has_nulls ? LDX_LANCE_SOME_NULLS : LDX_LANCE_NO_NULLS);
    if (has_nulls)
        put_flat(ctx, out, 1, 1, 0);
    if (type->id == LDX_TYPE_LIST) {
        begin_fields(ctx, out, &open, values, LDX_LANCE_ARRAY_FIXED_SIZE_LIST);
        ldx_proto_put_integer(ctx, out, 1, type->length);
        put_flat_without_nulls(ctx, out, 2, bits, has_nulls);
    } else {
        put_flat(ctx, out, values, bits, has_nulls);
    }
    end_fields(ctx, out, &open);
}

static void put_variable(ldx_context *ctx, ldx_buffer *out, uint32_t number, bool is_list,
                         uint64_t total) {
    open_fields open = {0};
    begin_fields(ctx, out, &open, number, is_list ? LDX_LANCE_ARRAY_LIST : LDX_LANCE_ARRAY_BINARY);
    put_flat_without_nulls(ctx, out, 1, 64, 0);
    if (is_list)
        ldx_proto_put_integer(ctx, out, 2, total + 1);
    else
        put_flat(ctx, out, 2, 8, 1);
    ldx_proto_put_integer(ctx, out, 3, is_list ? total : total + 1);
    end_fields(ctx, out, &open);
}

/* Begins an Encoding that holds an Any, whose value is then put as field 2. */
static void begin_encoding(ldx_context *ctx, ldx_buffer *out, open_fields *open, uint32_t number,
                           const char *url) {
    begin_fields(ctx, out, open, number, LDX_LANCE_ENCODING_DIRECT);
    open->begun[open->count++] = ldx_proto_begin(ctx, out, 1);
    ldx_proto_put_text(ctx, out, 1, url);
}

/* ---- Pages ---- */

static uint64_t last_end(const column_writer *column) {
    size_t count = LDX_BUFFER_COUNT(&column->ends, uint64_t);
    return count > 0 ? LDX_BUFFER_ITEMS(&column->ends, uint64_t)[count - 1] : 0;
}

/* Bit i is whether byte i equals `set`; missing bytes are 0. */
static ldx_status pack_bits(ldx_context *ctx, const ldx_buffer *bytes, size_t count, bool set,
                            ldx_buffer *bits) {
    bits->size = 0;
    ldx_buffer_put_zeros(ctx, bits, ldx_divide_up(count, 8));
    LDX_TRY(ldx_buffer_status(ctx, bits));
    for (size_t i = 0; i < count; i++)
        bits->data[i / 8] |= (uint8_t)(((i < bytes->size && bytes->data[i]) == set) << i % 8);
    return LDX_OK;
}

static ldx_status write_page_buffers(ldx_context *ctx, ldx_lance_writer *writer,
                                     column_writer *column, ldx_bytes data, uint64_t places[2][2],
                                     size_t *count) {
    *count = 0;
    if (column->row_size == 0) {
        uint64_t adjustment = last_end(column) + 1;
        for (size_t i = 0; i < column->nulls.size; i++)
            LDX_BUFFER_ITEMS(&column->ends, uint64_t)[i] += column->nulls.data[i] ? adjustment : 0;
        LDX_TRY(write_aligned(ctx, writer->output, ldx_buffer_bytes(&column->ends),
                              places[(*count)++]));
    } else if (column->nulls.size > 0) {
        LDX_TRY(pack_bits(ctx, &column->nulls, column->rows, false, &writer->bits));
        LDX_TRY(write_aligned(ctx, writer->output, ldx_buffer_bytes(&writer->bits),
                              places[(*count)++]));
    }
    if (column->type->id == LDX_TYPE_BOOL) {
        LDX_TRY(pack_bits(ctx, &column->data, column->rows, true, &writer->bits));
        data = ldx_buffer_bytes(&writer->bits);
    }
    return ldx_lance_is_nested(column->type)
               ? LDX_OK
               : write_aligned(ctx, writer->output, data, places[(*count)++]);
}

/* `data` is the column's own, or the caller's if that holds the whole page. */
static ldx_status write_page(ldx_context *ctx, ldx_lance_writer *writer, column_writer *column,
                             ldx_bytes data) {
    uint64_t total = last_end(column), places[2][2];
    size_t buffer_count;
    LDX_TRY(write_page_buffers(ctx, writer, column, data, places, &buffer_count));
    ldx_buffer *out = &column->pages;
    open_fields open = {1, {ldx_proto_begin(ctx, out, LDX_LANCE_COLUMN_PAGES)}};
    for (uint32_t part = 0; part < 2; part++) {
        size_t packed = ldx_proto_begin(ctx, out, LDX_LANCE_PAGE_OFFSETS + part);
        for (size_t i = 0; i < buffer_count; i++)
            ldx_buffer_put_varint(ctx, out, places[i][part]);
        ldx_proto_end(ctx, out, packed);
    }
    ldx_proto_put_integer(ctx, out, LDX_LANCE_PAGE_ROWS, column->rows);
    ldx_proto_put_integer(ctx, out, LDX_LANCE_PAGE_PRIORITY, column->rows_written);
    begin_encoding(ctx, out, &open, LDX_LANCE_PAGE_ENCODING, LDX_LANCE_ARRAY_ENCODING_URL);
    if (column->row_size > 0)
        put_fixed(ctx, out, 2, column);
    else
        put_variable(ctx, out, 2, column->type->id == LDX_TYPE_LIST, total);
    end_fields(ctx, out, &open);
    column->rows_written += column->rows;
    column->rows = column->nulls.size = column->ends.size = column->data.size = 0;
    return ldx_buffer_status(ctx, out);
}

static ldx_status flush(ldx_context *ctx, ldx_lance_writer *writer, column_writer *column) {
    return column->rows > 0 ? write_page(ctx, writer, column, ldx_buffer_bytes(&column->data))
                            : LDX_OK;
}

static size_t page_rows(const column_writer *column) {
    return LDX_MAX(1, LDX_LANCE_PAGE_BYTES / column->row_size);
}

static ldx_status append_plain(ldx_context *ctx, ldx_lance_writer *writer, column_writer *column,
                               const uint8_t *rows, size_t count) {
    while (count > 0) {
        size_t taken = LDX_MIN(count, page_rows(column) - column->rows);
        ldx_bytes bytes = {rows, taken * column->row_size};
        column->rows += taken;
        if (taken == page_rows(column)) {
            LDX_TRY(write_page(ctx, writer, column, bytes));
        } else {
            LDX_TRY(ldx_buffer_append(ctx, &column->data, bytes.data, bytes.size));
            if (column->rows == page_rows(column))
                LDX_TRY(flush(ctx, writer, column));
        }
        rows += bytes.size;
        count -= taken;
    }
    return LDX_OK;
}

ldx_status ldx_lance_writer_append_rows(ldx_context *ctx, ldx_lance_writer *writer, size_t field,
                                        const void *rows, size_t count) {
    column_writer *column = writer->columns[field];
    if (ldx_lance_plain_row_size(column->type) == 0)
        return ldx_fail(ctx, LDX_INTERNAL, "'%s' has no plain rows", writer->fields[field].name);
    return append_plain(ctx, writer, column, rows, count);
}

static ldx_bytes value_at(const ldx_array *values, size_t row) {
    if (values->type->id != LDX_TYPE_LIST)
        return ldx_array_value(values, row);
    const int64_t *offsets = ldx_array_offsets(values) + row;
    size_t width = ldx_type_width(values->children->type);
    size_t size = (size_t)(offsets[1] - offsets[0]) * width;
    return (ldx_bytes){size ? values->children->values.data + (size_t)offsets[0] * width : NULL,
                       size};
}

static void put_fixed_value(ldx_context *ctx, column_writer *column, ldx_bytes value) {
    if (value.size == 0) {
        ldx_buffer_put_zeros(ctx, &column->data, column->row_size);
    } else if (column->type->id == LDX_TYPE_DATE && column->row_size > value.size) {
        int32_t days;
        memcpy(&days, value.data, sizeof days);
        ldx_buffer_put_le(ctx, &column->data, (uint64_t)((int64_t)days * MILLIS_PER_DAY), 8);
    } else {
        /* A time in 32 bits is the low half of ours. */
        ldx_buffer_put(ctx, &column->data, value.data, LDX_MIN(value.size, column->row_size));
    }
}

static ldx_status append_value(ldx_context *ctx, ldx_lance_writer *writer, column_writer *column,
                               const ldx_array *values, size_t row) {
    bool is_null = ldx_array_is_null(values, row);
    ldx_bytes value = is_null ? (ldx_bytes){0} : value_at(values, row);
    if (is_null) {
        ldx_buffer_put_zeros(ctx, &column->nulls, column->rows - column->nulls.size);
        ldx_buffer_put_le(ctx, &column->nulls, 1, 1);
    }
    column->rows++;
    if (column->row_size > 0) {
        put_fixed_value(ctx, column, value);
    } else if (column->type->id == LDX_TYPE_LIST) {
        size_t items = value.size / column[1].row_size;
        ldx_buffer_put_le(ctx, &column->ends, last_end(column) + items, 8);
        LDX_TRY(append_plain(ctx, writer, &column[1], value.data, items));
    } else {
        ldx_buffer_put(ctx, &column->data, value.data, value.size);
        ldx_buffer_put_le(ctx, &column->ends, column->data.size, 8);
    }
    if (column->nulls.failed || column->ends.failed || column->data.failed)
        return ldx_fail_no_memory(ctx);
    bool is_full = column->row_size > 0
                       ? column->rows == page_rows(column)
                       : column->ends.size + column->data.size >= LDX_LANCE_PAGE_BYTES;
    return is_full ? flush(ctx, writer, column) : LDX_OK;
}

ldx_status ldx_lance_writer_append(ldx_context *ctx, ldx_lance_writer *writer, size_t field,
                                   const ldx_array *values, size_t first, size_t count) {
    column_writer *column = writer->columns[field];
    if (count > 0 && first >= values->nulls.size && column->row_size > 0 &&
        column->row_size == ldx_lance_plain_row_size(column->type))
        return append_plain(ctx, writer, column, value_at(values, first).data, count);
    for (size_t row = first; row < first + count; row++)
        LDX_TRY(append_value(ctx, writer, column, values, row));
    return LDX_OK;
}

/* ---- The end of the file ---- */

ldx_status ldx_lance_writer_add_buffer(ldx_context *ctx, ldx_lance_writer *writer,
                                       ldx_bytes bytes) {
    uint64_t place[2];
    for (size_t i = 0; i < 2 * writer->field_count; i++)
        LDX_TRY(flush(ctx, writer, &writer->columns[i / 2][i % 2]));
    LDX_TRY(write_aligned(ctx, writer->output, bytes, place));
    return ldx_buffer_append(ctx, &writer->global_buffers, place, sizeof place);
}

ldx_status ldx_lance_writer_set_metadata(ldx_context *ctx, ldx_lance_writer *writer,
                                         const char *key, const char *value) {
    ldx_proto_put_entry(ctx, &writer->metadata, LDX_LANCE_SCHEMA_METADATA, key,
                        ldx_bytes_of(value));
    return ldx_buffer_status(ctx, &writer->metadata);
}

static ldx_status write_descriptor(ldx_context *ctx, ldx_lance_writer *writer, uint64_t rows) {
    ldx_buffer *out = &writer->message;
    size_t schema = ldx_proto_begin(ctx, out, LDX_LANCE_DESCRIPTOR_SCHEMA);
    LDX_TRY(ldx_lance_schema_write(ctx, writer->fields, writer->field_count, out));
    ldx_buffer_put(ctx, out, writer->metadata.data, writer->metadata.size);
    ldx_proto_end(ctx, out, schema);
    ldx_proto_put_integer(ctx, out, LDX_LANCE_DESCRIPTOR_ROWS, rows);
    LDX_TRY(ldx_buffer_status(ctx, out));
    return write_aligned(ctx, writer->output, ldx_buffer_bytes(out),
                         LDX_BUFFER_ITEMS(&writer->global_buffers, uint64_t));
}

static ldx_status write_columns_and_footer(ldx_context *ctx, ldx_lance_writer *writer) {
    ldx_buffer *out = &writer->message, *table = &writer->bits;
    out->size = table->size = 0;
    uint64_t start = ldx_writer_size(writer->output), column_count = 0;
    for (size_t i = 0; i < 2 * writer->field_count; i++) {
        const column_writer *column = &writer->columns[i / 2][i % 2];
        if (!column->type)
            continue;
        size_t before = out->size;
        open_fields open = {0};
        begin_encoding(ctx, out, &open, LDX_LANCE_COLUMN_ENCODING,
                       "/lance.encodings.ColumnEncoding");
        begin_fields(ctx, out, &open, 2, 1); /* plain values */
        end_fields(ctx, out, &open);
        ldx_buffer_put(ctx, out, column->pages.data, column->pages.size);
        ldx_buffer_put_le(ctx, table, start + before, 8);
        ldx_buffer_put_le(ctx, table, out->size - before, 8);
        column_count++;
    }
    LDX_TRY(ldx_buffer_status(ctx, table));
    uint64_t table_offset = start + out->size;
    ldx_buffer_put(ctx, out, table->data, table->size);
    ldx_buffer_put(ctx, out, writer->global_buffers.data, writer->global_buffers.size);
    ldx_buffer_put_le(ctx, out, start, 8);
    ldx_buffer_put_le(ctx, out, table_offset, 8);
    ldx_buffer_put_le(ctx, out, table_offset + table->size, 8);
    ldx_buffer_put_le(ctx, out, LDX_BUFFER_COUNT(&writer->global_buffers, uint64_t) / 2, 4);
    ldx_buffer_put_le(ctx, out, column_count, 4);
    /* Version 2.0 is known in footers as 0.3. */
    ldx_buffer_put_le(ctx, out, 0, 2);
    ldx_buffer_put_le(ctx, out, 3, 2);
    ldx_buffer_put(ctx, out, LDX_LANCE_MAGIC, 4);
    LDX_TRY(ldx_buffer_status(ctx, out));
    return ldx_writer_append(ctx, writer->output, out->data, out->size);
}

ldx_status ldx_lance_writer_finish(ldx_context *ctx, ldx_lance_writer *writer) {
    uint64_t rows = 0;
    for (size_t i = 0; i < writer->field_count; i++) {
        LDX_TRY(flush(ctx, writer, &writer->columns[i][0]));
        LDX_TRY(flush(ctx, writer, &writer->columns[i][1]));
        if (i > 0 && writer->columns[i][0].rows_written != rows)
            return ldx_fail(ctx, LDX_INTERNAL, "the columns of a Lance file differ in length");
        rows = writer->columns[i][0].rows_written;
    }
    LDX_TRY(write_descriptor(ctx, writer, rows));
    return write_columns_and_footer(ctx, writer);
}
