/* Finds and parses the footer. Field numbers are those of parquet.thrift. */
#include "format/parquet/file.h"

#include "base/memory.h"
#include "base/random.h"
#include "format/parquet/positions.h"

enum {
    MAGIC_SIZE = 4,
    TRAILER_SIZE = 4 + MAGIC_SIZE,
    USUAL_TAIL_SIZE = 64 << 10,
};

/* A field of the footer, set aside until those it depends on have been read. */
typedef struct section {
    ldx_cursor cursor;
    ldx_thrift_field field;
} section;

enum { SCHEMA = 2, ROW_GROUPS = 4, KEYS_AND_VALUES, CREATED_BY, COLUMN_ORDERS, SECTION_COUNT };

/* Polars merges the bounds of pages in the order of their physical type. */
static bool is_misordered_by(ldx_bytes writer, const ldx_parquet_leaf *leaf) {
    ldx_type_id id = leaf->type->id;
    return writer.size >= 6 && memcmp(writer.data, "Polars", 6) == 0 &&
           (id == LDX_TYPE_UINT32 || id == LDX_TYPE_UINT64 ||
            (id == LDX_TYPE_DECIMAL && leaf->physical >= LDX_PARQUET_BYTE_ARRAY));
}

static void read_column_orders(ldx_parquet *file, section list, ldx_bytes writer) {
    enum { TYPE_DEFINED = 1 };
    ldx_thrift_field element;
    if (ldx_thrift_list(&list.cursor, list.field, &element) != file->leaf_count)
        return;
    for (size_t i = 0; i < file->leaf_count; i++)
        file->leaves[i].has_order = ldx_thrift_choice(&list.cursor, element) == TYPE_DEFINED &&
                                    !is_misordered_by(writer, &file->leaves[i]);
}

static ldx_status parse_footer(ldx_context *ctx, ldx_parquet *file, ldx_bytes footer) {
    section sections[SECTION_COUNT] = {0};
    ldx_cursor cursor = ldx_cursor_over(footer.data, footer.size);
    for (ldx_thrift_field field = {0}; ldx_thrift_next(&cursor, &field);) {
        ldx_cursor start = cursor;
        ldx_thrift_skip(&cursor, field);
        if (field.id < SECTION_COUNT)
            sections[field.id] =
                (section){ldx_cursor_slice(&start, start.left - cursor.left), field};
    }
    if (cursor.failed)
        return ldx_parquet_damaged(ctx, "footer");
    ldx_bytes writer = ldx_thrift_binary(&sections[CREATED_BY].cursor, sections[CREATED_BY].field);
    file->writer =
        (ldx_bytes){ldx_arena_copy(ctx, &file->arena, writer.data, writer.size), writer.size};
    if (!file->writer.data)
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_parquet_read_schema(ctx, file, &sections[SCHEMA].cursor, sections[SCHEMA].field,
                                    writer));
    LDX_TRY(ldx_parquet_read_arrow_schema(ctx, file, &sections[KEYS_AND_VALUES].cursor,
                                          sections[KEYS_AND_VALUES].field));
    read_column_orders(file, sections[COLUMN_ORDERS], writer);
    return ldx_parquet_read_row_groups(ctx, file, &sections[ROW_GROUPS].cursor,
                                       sections[ROW_GROUPS].field);
}

/* One read usually brings the trailer and the whole footer. */
static ldx_status load_footer(ldx_context *ctx, ldx_reader *reader, ldx_buffer *tail,
                              ldx_bytes *footer) {
    uint64_t file_size = ldx_reader_size(reader);
    if (file_size < MAGIC_SIZE + TRAILER_SIZE)
        return ldx_fail(ctx, LDX_BAD_DATA, "too short to be a Parquet file");
    size_t tail_size = LDX_MIN(file_size, USUAL_TAIL_SIZE);
    LDX_TRY(ldx_reader_load(ctx, reader, file_size - tail_size, tail_size, tail));
    ldx_cursor trailer = ldx_cursor_over(tail->data + tail_size - TRAILER_SIZE, TRAILER_SIZE);
    size_t size = ldx_cursor_le(&trailer, 4);
    if (memcmp(trailer.at, "PARE", MAGIC_SIZE) == 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the file is encrypted, and Parquet encryption is not supported; write a "
                        "decrypted copy");
    if (memcmp(trailer.at, "PAR1", MAGIC_SIZE) != 0)
        return ldx_fail(
            ctx, LDX_BAD_DATA,
            "no Parquet footer: the file is cut short, still being written, or not Parquet");
    if (size > file_size - MAGIC_SIZE - TRAILER_SIZE)
        return ldx_parquet_damaged(ctx, "footer: it is larger than the file");
    if (size > LDX_PARQUET_MAX_FOOTER_SIZE)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the Parquet footer passes the limit of %d MiB; "
                        "write fewer row groups to a file",
                        LDX_PARQUET_MAX_FOOTER_SIZE >> 20);
    size_t needed = size + TRAILER_SIZE;
    if (needed > tail_size)
        LDX_TRY(ldx_reader_load(ctx, reader, file_size - needed, needed, tail));
    *footer = (ldx_bytes){tail->data + tail->size - needed, size};
    return LDX_OK;
}

/* The page indexes lie before the footer, and in a small file the pages do too. */
static ldx_status keep_tail(ldx_context *ctx, ldx_parquet *file, const ldx_buffer *tail,
                            ldx_bytes footer) {
    size_t size = (size_t)(footer.data - tail->data);
    file->tail = (ldx_bytes){ldx_arena_copy(ctx, &file->arena, tail->data, size), size};
    file->tail_offset = file->size - tail->size;
    return file->tail.data ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_parquet_open(ldx_context *ctx, ldx_reader *reader, ldx_parquet **file) {
    ldx_parquet *self = *file = ldx_alloc_zeroed(ctx, 1, sizeof *self + sizeof(pthread_mutex_t));
    if (!self)
        return LDX_NO_MEMORY;
    self->size = ldx_reader_size(reader);
    self->positions_lock = (pthread_mutex_t *)(self + 1);
    pthread_mutex_init(self->positions_lock, NULL);
    ldx_buffer tail = {0};
    ldx_bytes footer = {0};
    ldx_status status = load_footer(ctx, reader, &tail, &footer);
    if (status == LDX_OK) {
        self->footer_hash = ldx_hash(footer.data, footer.size, 0);
        status = parse_footer(ctx, self, footer);
    }
    if (status == LDX_OK && ldx_reader_read_ahead(reader) > 0)
        status = keep_tail(ctx, self, &tail, footer);
    ldx_buffer_release(&tail);
    if (status != LDX_OK) {
        ldx_parquet_close(self);
        *file = NULL;
    }
    return ldx_failed_in(ctx, status, "%s", ldx_reader_path(reader));
}

void ldx_parquet_close(ldx_parquet *file) {
    if (!file)
        return;
    ldx_parquet_release_positions(file);
    pthread_mutex_destroy(file->positions_lock);
    ldx_arena_release(&file->arena);
    ldx_free(file);
}

const uint8_t *ldx_parquet_find_in_tail(const ldx_parquet *file, uint64_t offset, uint64_t size) {
    uint64_t start = offset - file->tail_offset;
    return start < file->tail.size && size <= file->tail.size - start ? file->tail.data + start
                                                                      : NULL;
}

ldx_status ldx_parquet_load(ldx_context *ctx, ldx_parquet_source source, ldx_parquet_span span,
                            ldx_buffer *bytes) {
    const uint8_t *held = ldx_parquet_find_in_tail(source.file, span.offset, span.size);
    bytes->size = 0;
    return held ? ldx_buffer_append(ctx, bytes, held, span.size)
                : ldx_reader_load(ctx, source.reader, span.offset, span.size, bytes);
}

const ldx_type *ldx_parquet_schema(const ldx_parquet *file) { return &file->schema; }
uint64_t ldx_parquet_rows(const ldx_parquet *file) { return file->rows; }
uint64_t ldx_parquet_footer_hash(const ldx_parquet *file) { return file->footer_hash; }
ldx_bytes ldx_parquet_writer(const ldx_parquet *file) { return file->writer; }

size_t ldx_parquet_memory(const ldx_parquet *file) {
    /* The overhead is the unused room of its arenas, and the margins of many small blocks. */
    enum { USUAL_NAME_SIZE = 32, OVERHEAD = 4096 };
    size_t leaf_bytes = sizeof(ldx_parquet_leaf) + sizeof(ldx_parquet_node) + sizeof(ldx_field) +
                        USUAL_NAME_SIZE + file->group_count * sizeof(uint32_t);
    return OVERHEAD + file->chunk_bytes.size + file->tail.size + file->leaf_count * leaf_bytes +
           file->group_count * sizeof(ldx_parquet_row_group);
}

uint64_t ldx_parquet_value_bytes(const ldx_parquet *file) {
    uint64_t most = 0;
    for (size_t at = 0; at < file->leaf_count; at++)
        if (file->leaves[at].width == 0 || file->leaves[at].max_repetition > 0)
            most = LDX_MAX(most, file->leaves[at].decoded_size);
    return most / LDX_MAX(file->rows, 1);
}

bool ldx_parquet_has_unused_types(const ldx_parquet *file) {
    for (size_t leaf = 0; leaf < file->leaf_count; leaf++)
        if (!file->leaves[leaf].has_values)
            return true;
    return false;
}

void ldx_parquet_forget_unused_types(ldx_parquet *file) {
    for (size_t leaf = 0; leaf < file->leaf_count; leaf++)
        if (!file->leaves[leaf].has_values)
            *file->leaves[leaf].type = (ldx_type){.id = LDX_TYPE_NULL};
}

ldx_status ldx_parquet_failed_in(ldx_context *ctx, ldx_status status, ldx_parquet_source source,
                                 size_t column) {
    return ldx_failed_in(ctx, status, "%s, column '%s'", ldx_reader_path(source.reader),
                         source.file->schema.children[column].name);
}
