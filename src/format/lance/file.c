/* Opens a Lance file: its footer, schema and the pages of each column. */
#include "format/lance/file.h"

#include "base/memory.h"
#include "format/lance/container.h"
#include "format/lance/field_reader.h"

enum { FOOTER_BYTES = 40, TABLE_ENTRY_BYTES = 16 };
/* Most files have all their metadata this near the end, so that one read opens them. */
enum { TAIL_GUESS_BYTES = 16 << 10 };

typedef struct open_file {
    ldx_lance_file base;
    ldx_buffer tail; /* page encodings point into it */
    uint64_t tail_offset;
    ldx_range *buffers;
    ldx_buffer integers[2];
    ldx_arena arena;
} open_file;

static ldx_status fail_container(ldx_context *ctx, const char *part) {
    return ldx_fail(ctx, LDX_BAD_DATA, "the file is damaged in its %s", part);
}

static bool is_inside(const open_file *file, ldx_range range) {
    uint64_t size = ldx_reader_size(file->base.reader);
    return range.first <= size && range.count <= size - range.first;
}

static ldx_status load_tail(ldx_context *ctx, open_file *file, uint64_t offset) {
    file->tail_offset = offset;
    return ldx_reader_load(ctx, file->base.reader, offset,
                           ldx_reader_size(file->base.reader) - offset, &file->tail);
}

/* A failed cursor unless the tail holds all of the range. */
static ldx_cursor tail_part(const open_file *file, ldx_range range) {
    ldx_cursor tail = ldx_cursor_over(file->tail.data, file->tail.size);
    ldx_cursor_take(&tail, range.first - file->tail_offset);
    return ldx_cursor_slice(&tail, range.count);
}

static ldx_range take_range(ldx_cursor *table) {
    uint64_t first = ldx_cursor_le(table, 8);
    return (ldx_range){first, ldx_cursor_le(table, 8)};
}

static ldx_status read_version(ldx_context *ctx, uint64_t major, uint64_t minor, unsigned *found) {
    if (major == 0 && minor == 3) {
        major = 2;
        minor = 0;
    }
    *found = (unsigned)minor;
    if (major == 2 && minor <= 2)
        return LDX_OK;
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "lakedex reads Lance files of versions 2.0 to 2.2, and this is %" PRIu64
                    ".%" PRIu64 "; rewrite the table with data_storage_version=\"2.2\"",
                    major, major == 0 ? 1 : minor);
}

/* Leaves the two tables in the tail, with the metadata of the columns. */
static ldx_status read_footer(ldx_context *ctx, open_file *file, ldx_cursor *column_table,
                              ldx_cursor *buffer_table) {
    uint64_t size = ldx_reader_size(file->base.reader);
    LDX_TRY(load_tail(ctx, file, size - LDX_MIN(size, TAIL_GUESS_BYTES)));
    ldx_cursor footer = tail_part(file, (ldx_range){size - FOOTER_BYTES, FOOTER_BYTES});
    uint64_t metadata_offset = ldx_cursor_le(&footer, 8);
    uint64_t column_table_offset = ldx_cursor_le(&footer, 8);
    uint64_t buffer_table_offset = ldx_cursor_le(&footer, 8);
    size_t buffers = ldx_cursor_le(&footer, 4), columns = ldx_cursor_le(&footer, 4);
    uint64_t major = ldx_cursor_le(&footer, 2), minor = ldx_cursor_le(&footer, 2);
    if (footer.failed || memcmp(footer.at, LDX_LANCE_MAGIC, footer.left) != 0)
        return ldx_fail(ctx, LDX_BAD_DATA, "this is not a Lance file, or it is cut short");
    LDX_TRY(read_version(ctx, major, minor, &file->base.minor_version));
    if (metadata_offset < file->tail_offset)
        LDX_TRY(load_tail(ctx, file, metadata_offset));
    *column_table = tail_part(file, (ldx_range){column_table_offset, columns * TABLE_ENTRY_BYTES});
    *buffer_table = tail_part(file, (ldx_range){buffer_table_offset, buffers * TABLE_ENTRY_BYTES});
    if (column_table->failed || buffer_table->failed || buffers == 0)
        return fail_container(ctx, "footer");
    file->base.column_count = columns;
    file->base.buffer_count = buffers;
    return LDX_OK;
}

static ldx_status read_page_encoding(ldx_context *ctx, const open_file *file, ldx_bytes bytes,
                                     ldx_bytes *encoding) {
    uint32_t place;
    ldx_proto_message message;
    LDX_TRY(ldx_proto_parse_case(ctx, bytes, &place, &message));
    if (place != LDX_LANCE_ENCODING_DIRECT)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "lakedex cannot read indirect page encodings");
    LDX_TRY(ldx_proto_parse(ctx, message.bytes[1], &message));
    ldx_bytes url = message.bytes[1];
    if (!ldx_bytes_are(url, file->base.minor_version == 0 ? LDX_LANCE_ARRAY_ENCODING_URL
                                                          : "/lance.encodings21.PageLayout"))
        return ldx_fail(ctx, LDX_UNSUPPORTED, "lakedex cannot read pages of the encoding '%.*s'",
                        (int)LDX_MIN(url.size, 100), url.size ? (const char *)url.data : "");
    *encoding = message.bytes[2];
    return LDX_OK;
}

static ldx_status read_page(ldx_context *ctx, open_file *file, ldx_bytes bytes,
                            ldx_lance_page *page) {
    ldx_proto_message message;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &message));
    ldx_buffer *offsets = &file->integers[0], *sizes = &file->integers[1];
    LDX_TRY(ldx_proto_integers(ctx, &message, LDX_LANCE_PAGE_OFFSETS, offsets));
    LDX_TRY(ldx_proto_integers(ctx, &message, LDX_LANCE_PAGE_SIZES, sizes));
    page->rows.count = message.integers[LDX_LANCE_PAGE_ROWS];
    page->buffer_count = LDX_BUFFER_COUNT(offsets, uint64_t);
    if (sizes->size != offsets->size || page->rows.count > INT64_MAX - page->rows.first)
        return fail_container(ctx, "list of pages");
    ldx_range *buffers =
        ldx_arena_alloc(ctx, &file->arena, page->buffer_count + 1, sizeof *buffers);
    if (!buffers)
        return LDX_NO_MEMORY;
    page->buffers = buffers;
    for (size_t i = 0; i < page->buffer_count; i++) {
        buffers[i] = (ldx_range){LDX_BUFFER_ITEMS(offsets, uint64_t)[i],
                                 LDX_BUFFER_ITEMS(sizes, uint64_t)[i]};
        if (!is_inside(file, buffers[i]))
            return fail_container(ctx, "list of pages");
    }
    return read_page_encoding(ctx, file, message.bytes[LDX_LANCE_PAGE_ENCODING], &page->encoding);
}

static ldx_status read_column(ldx_context *ctx, open_file *file, ldx_cursor metadata,
                              ldx_lance_column *column) {
    size_t count = ldx_proto_count((ldx_bytes){metadata.at, metadata.left}, LDX_LANCE_COLUMN_PAGES);
    ldx_lance_page *pages = ldx_arena_alloc(ctx, &file->arena, count + 1, sizeof *pages);
    if (!pages)
        return LDX_NO_MEMORY;
    *column = (ldx_lance_column){.reader = file->base.reader,
                                 .has_levels = file->base.minor_version > 0,
                                 .field_id = -1,
                                 .pages = pages};
    uint64_t first_item = 0;
    for (ldx_proto_field field; ldx_proto_next_of(&metadata, LDX_LANCE_COLUMN_PAGES, &field);) {
        ldx_lance_page *page = &pages[column->page_count];
        *page = (ldx_lance_page){.rows.first = column->rows, .first_item = first_item};
        LDX_TRY(read_page(ctx, file, field.bytes, page));
        uint64_t items = 0;
        if (!column->has_levels)
            LDX_TRY(ldx_lance_count_list_items(ctx, page->encoding, &items));
        first_item += items;
        column->rows += page->rows.count;
        column->page_count += page->rows.count > 0;
    }
    file->base.memory += count * (sizeof *pages + 4 * sizeof(ldx_range));
    return metadata.failed ? fail_container(ctx, "list of columns") : LDX_OK;
}

/* In 2.0 every field has a column, in order; later only the leaves. */
static void assign_columns(const ldx_lance_schema *schema, ldx_lance_column *columns,
                           size_t count) {
    size_t next = 0;
    for (size_t i = 0; i < schema->stored_count && next < count; i++) {
        const ldx_lance_stored_field *field = &schema->stored[i];
        if (columns[next].has_levels && field->descendants > 0 && !field->is_packed)
            continue;
        columns[next].field_id = field->id;
        columns[next++].is_dictionary = strncmp(field->logical_type, "dict:", 5) == 0;
        i += field->is_packed ? field->descendants : 0;
    }
}

static ldx_status read_metadata(ldx_context *ctx, open_file *file,
                                const ldx_proto_message *schema) {
    ldx_cursor entries = ldx_proto_fields(schema);
    for (ldx_proto_field field; ldx_proto_next_of(&entries, LDX_LANCE_SCHEMA_METADATA, &field);) {
        ldx_proto_message entry;
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &entry));
        const char *key =
            ldx_arena_copy(ctx, &file->arena, entry.bytes[1].data, entry.bytes[1].size);
        if (!key)
            return LDX_NO_MEMORY;
        const void *value = entry.bytes[2].size > 0 ? (const void *)entry.bytes[2].data : "";
        if (ldx_options_add_bytes(&file->base.metadata, key, value, entry.bytes[2].size) != LDX_OK)
            return ldx_fail_no_memory(ctx);
    }
    return LDX_OK;
}

static ldx_status read_descriptor(ldx_context *ctx, open_file *file, ldx_lance_column *columns) {
    ldx_buffer *bytes = &file->integers[0];
    LDX_TRY(ldx_lance_file_load_buffer(ctx, &file->base, 0, bytes));
    file->base.memory += 4 * bytes->size;
    ldx_proto_message message;
    LDX_TRY(ldx_proto_parse(ctx, ldx_buffer_bytes(bytes), &message));
    file->base.rows = message.integers[LDX_LANCE_DESCRIPTOR_ROWS];
    LDX_TRY(ldx_proto_parse(ctx, message.bytes[LDX_LANCE_DESCRIPTOR_SCHEMA], &message));
    ldx_lance_schema schema;
    LDX_TRY(ldx_lance_schema_parse(ctx, &message, &file->arena, &schema));
    file->base.field_count = schema.field_count;
    file->base.fields = schema.fields;
    assign_columns(&schema, columns, file->base.column_count);
    return read_metadata(ctx, file, &message);
}

static ldx_status read_file(ldx_context *ctx, open_file *file) {
    ldx_cursor column_table = {0}, buffer_table = {0};
    LDX_TRY(read_footer(ctx, file, &column_table, &buffer_table));
    ldx_lance_file *base = &file->base;
    file->buffers = ldx_arena_alloc(ctx, &file->arena, base->buffer_count, sizeof(ldx_range));
    ldx_lance_column *columns =
        ldx_arena_alloc(ctx, &file->arena, base->column_count + 1, sizeof *columns);
    if (!file->buffers || !columns)
        return LDX_NO_MEMORY;
    base->columns = columns;
    base->memory = sizeof *file + file->tail.capacity;
    for (size_t i = 0; i < base->buffer_count; i++)
        file->buffers[i] = take_range(&buffer_table);
    for (size_t i = 0; i < base->column_count; i++)
        LDX_TRY(read_column(ctx, file, tail_part(file, take_range(&column_table)), &columns[i]));
    return read_descriptor(ctx, file, columns);
}

ldx_status ldx_lance_file_open(ldx_context *ctx, ldx_reader *reader, ldx_lance_file **opened) {
    *opened = NULL;
    open_file *file = LDX_NEW(ctx, open_file);
    if (!file) {
        ldx_reader_close(reader);
        return LDX_NO_MEMORY;
    }
    file->base.reader = reader;
    ldx_status status = ldx_failed_in(ctx, read_file(ctx, file), "%s", ldx_reader_path(reader));
    ldx_buffer_release(&file->integers[0]);
    ldx_buffer_release(&file->integers[1]);
    if (status == LDX_OK)
        *opened = &file->base;
    else
        ldx_lance_file_close(&file->base);
    return status;
}

void ldx_lance_file_close(ldx_lance_file *file) {
    open_file *whole = (open_file *)file;
    if (!file)
        return;
    ldx_reader_close(file->reader);
    ldx_options_release(&file->metadata);
    ldx_buffer_release(&whole->tail);
    ldx_arena_release(&whole->arena);
    ldx_free(whole);
}

ldx_status ldx_lance_file_find(ldx_context *ctx, const ldx_lance_file *file, const char *name,
                               size_t *field) {
    for (*field = 0; *field < file->field_count; ++*field)
        if (strcmp(file->fields[*field].name, name) == 0)
            return LDX_OK;
    return ldx_fail(ctx, LDX_BAD_DATA, "%s has no column '%s'", ldx_reader_path(file->reader),
                    name);
}

ldx_status ldx_lance_file_load_buffer(ldx_context *ctx, const ldx_lance_file *base, uint64_t number,
                                      ldx_buffer *bytes) {
    const open_file *file = (const open_file *)base;
    if (number >= base->buffer_count)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s has no global buffer %" PRIu64,
                        ldx_reader_path(base->reader), number);
    ldx_range range = file->buffers[number];
    ldx_cursor loaded = tail_part(file, range);
    if (loaded.failed)
        return ldx_reader_load(ctx, base->reader, range.first, range.count, bytes);
    bytes->size = 0;
    return ldx_buffer_append(ctx, bytes, loaded.at, loaded.left);
}

ldx_status ldx_lance_file_keep_buffers(ldx_context *ctx, ldx_lance_file *base) {
    const open_file *file = (const open_file *)base;
    uint64_t first = UINT64_MAX, end = 0;
    for (size_t number = 1; number < base->buffer_count; number++) {
        first = LDX_MIN(first, file->buffers[number].first);
        end = LDX_MAX(end, ldx_range_end(file->buffers[number]));
    }
    return first < end ? ldx_reader_keep(ctx, base->reader, &(ldx_range){first, end - first}, 1)
                       : LDX_OK;
}

static ldx_status locate_own(ldx_context *ctx, void *payload, const ldx_field *field,
                             const ldx_lance_column **column) {
    const ldx_lance_file *file = payload;
    *column = NULL;
    for (size_t i = 0; i < file->column_count; i++)
        if (file->columns[i].field_id == field->id)
            *column = &file->columns[i];
    if (!*column && !ldx_lance_is_nested(&field->type))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s lacks the column of its field '%s'",
                        ldx_reader_path(file->reader), field->name);
    return LDX_OK;
}

ldx_status ldx_lance_file_open_field(ldx_context *ctx, const ldx_lance_file *file, size_t field,
                                     ldx_column_reader **reader) {
    return ldx_lance_field_reader_open(ctx, &file->fields[field], locate_own, (void *)file, reader);
}

ldx_status ldx_lance_file_read(ldx_context *ctx, const ldx_lance_file *file, size_t field,
                               uint64_t first, size_t count, ldx_array *into) {
    ldx_column_reader *reader;
    LDX_TRY(ldx_lance_file_open_field(ctx, file, field, &reader));
    ldx_status status = reader->read(ctx, reader, first, count, into);
    reader->close(reader);
    return status;
}

ldx_status ldx_lance_file_read_rows(ldx_context *ctx, const ldx_lance_file *file, size_t field,
                                    uint64_t first, size_t count, size_t row_size, void *into) {
    ldx_column_reader *reader;
    LDX_TRY(ldx_lance_file_open_field(ctx, file, field, &reader));
    ldx_status status = ldx_lance_field_read_rows(ctx, reader, first, count, row_size, into);
    reader->close(reader);
    return status;
}
