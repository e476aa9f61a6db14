/* Finds and parses the footer. Field numbers are those of parquet.thrift. */
#include "format/parquet/file.h"

#include "base/memory.h"
#include "base/random.h"

enum {
    MAGIC_SIZE = 4,
    TRAILER_SIZE = 4 + MAGIC_SIZE,
    USUAL_TAIL_SIZE = 64 << 10,
    MAX_FOOTER_SIZE = 256 << 20,
    MIN_CHUNK_SIZE = 8, /* bytes of the footer that describe a column chunk */
};
#define MAX_ROWS (UINT64_C(1) << 36)

/* A field of the footer, set aside until those it depends on have been read. */
typedef struct section {
    ldx_cursor cursor;
    ldx_thrift_field field;
} section;

enum { SCHEMA = 2, ROW_GROUPS = 4, KEYS_AND_VALUES, CREATED_BY, COLUMN_ORDERS, SECTION_COUNT };

static void read_statistics(ldx_cursor *cursor, ldx_thrift_field field,
                            ldx_parquet_statistics *statistics) {
    enum { LEGACY_MAX = 1, LEGACY_MIN, NULL_COUNT, MAX = 5, MIN };
    ldx_bytes bounds[MIN + 1] = {0};
    for (field = ldx_thrift_enter(cursor, field); ldx_thrift_next(cursor, &field);) {
        if (field.id == LEGACY_MAX || field.id == LEGACY_MIN || field.id == MAX ||
            field.id == MIN) {
            bounds[field.id] = ldx_thrift_binary(cursor, field);
        } else if (field.id == NULL_COUNT) {
            statistics->null_count = ldx_thrift_integer(cursor, field);
            statistics->has_null_count = true;
        } else {
            ldx_thrift_skip(cursor, field);
        }
    }
    statistics->is_legacy = !bounds[MIN].data && !bounds[MAX].data;
    statistics->min = bounds[statistics->is_legacy ? LEGACY_MIN : MIN];
    statistics->max = bounds[statistics->is_legacy ? LEGACY_MAX : MAX];
}

static void read_chunk_metadata(ldx_cursor *cursor, ldx_thrift_field field,
                                ldx_parquet_chunk *chunk) {
    enum { CODEC = 4, VALUES, SIZE = 7, DATA_OFFSET = 9, DICTIONARY_OFFSET = 11, STATISTICS };
    for (field = ldx_thrift_enter(cursor, field); ldx_thrift_next(cursor, &field);) {
        if (field.id == CODEC) {
            chunk->codec = (uint32_t)ldx_thrift_count(cursor, field, INT32_MAX);
        } else if (field.id == VALUES) {
            chunk->entries = ldx_thrift_count(cursor, field, INT64_MAX);
        } else if (field.id == SIZE) {
            chunk->pages.size = ldx_thrift_count(cursor, field, INT64_MAX);
        } else if (field.id == DATA_OFFSET || field.id == DICTIONARY_OFFSET) {
            /* Some writers give 0 for a dictionary that is not there. */
            int64_t offset = ldx_thrift_integer(cursor, field);
            if (offset > 0 && (chunk->pages.offset == 0 || (uint64_t)offset < chunk->pages.offset))
                chunk->pages.offset = (uint64_t)offset;
        } else if (field.id == STATISTICS) {
            read_statistics(cursor, field, &chunk->statistics);
        } else {
            ldx_thrift_skip(cursor, field);
        }
    }
}

static void read_chunk(ldx_cursor *cursor, ldx_thrift_field field, ldx_parquet_chunk *chunk) {
    enum { PATH = 1, METADATA = 3, OFFSETS_AT, OFFSETS_SIZE, BOUNDS_AT, BOUNDS_SIZE, CRYPTO };
    for (field = ldx_thrift_enter(cursor, field); ldx_thrift_next(cursor, &field);) {
        ldx_parquet_span *index =
            field.id < BOUNDS_AT ? &chunk->offset_index : &chunk->column_index;
        if (field.id == PATH) {
            if (ldx_thrift_binary(cursor, field).size > 0)
                chunk->obstacle = "its pages are in another file; open the data files themselves";
        } else if (field.id == METADATA) {
            read_chunk_metadata(cursor, field, chunk);
        } else if (field.id == OFFSETS_AT || field.id == BOUNDS_AT) {
            index->offset = ldx_thrift_count(cursor, field, INT64_MAX);
        } else if (field.id == OFFSETS_SIZE || field.id == BOUNDS_SIZE) {
            index->size = ldx_thrift_count(cursor, field, MAX_FOOTER_SIZE);
        } else {
            if (field.id == CRYPTO)
                chunk->obstacle = "Parquet encryption is not supported; write a decrypted copy";
            ldx_thrift_skip(cursor, field);
        }
    }
}

static ldx_status read_chunks(ldx_context *ctx, ldx_parquet *file, ldx_cursor *cursor,
                              ldx_thrift_field list, ldx_parquet_row_group *group) {
    ldx_thrift_field element;
    size_t count = ldx_thrift_list(cursor, list, &element);
    if (count != file->leaf_count || count > cursor->left / MIN_CHUNK_SIZE || group->chunks)
        return ldx_parquet_damaged(ctx, "footer: a row group does not have the schema's columns");
    group->chunks = ldx_arena_alloc(ctx, &file->arena, count, sizeof *group->chunks);
    if (!group->chunks)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        read_chunk(cursor, element, &group->chunks[i]);
    return LDX_OK;
}

static bool chunks_are_plausible(const ldx_parquet *file, const ldx_parquet_row_group *group) {
    for (size_t i = 0; group->chunks && i < file->leaf_count; i++) {
        const ldx_parquet_chunk *chunk = &group->chunks[i];
        if (!chunk->obstacle &&
            (chunk->entries < group->rows ||
             chunk->pages.offset + chunk->pages.size > ldx_reader_size(file->reader)))
            return false;
    }
    return group->chunks != NULL;
}

static ldx_status read_row_groups(ldx_context *ctx, ldx_parquet *file, section list) {
    enum { COLUMNS = 1, ROWS = 3 };
    ldx_cursor *cursor = &list.cursor;
    ldx_thrift_field element;
    size_t count = ldx_thrift_list(cursor, list.field, &element);
    ldx_parquet_row_group *groups = ldx_arena_alloc(ctx, &file->arena, count, sizeof *groups);
    if (!groups)
        return LDX_NO_MEMORY;
    file->groups = groups;
    for (size_t i = 0; i < count && !cursor->failed; i++) {
        ldx_parquet_row_group group = {.first_row = file->rows};
        for (ldx_thrift_field field = ldx_thrift_enter(cursor, element);
             ldx_thrift_next(cursor, &field);) {
            if (field.id == COLUMNS)
                LDX_TRY(read_chunks(ctx, file, cursor, field, &group));
            else if (field.id == ROWS)
                group.rows = ldx_thrift_count(cursor, field, MAX_ROWS - file->rows);
            else
                ldx_thrift_skip(cursor, field);
        }
        if (group.rows == 0)
            continue;
        if (!chunks_are_plausible(file, &group))
            return ldx_parquet_damaged(ctx, "footer: a column chunk does not fit its row group");
        groups[file->group_count++] = group;
        file->rows += group.rows;
    }
    return cursor->failed ? ldx_parquet_damaged(ctx, "footer") : LDX_OK;
}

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

static ldx_status parse_footer(ldx_context *ctx, ldx_parquet *file) {
    section sections[SECTION_COUNT] = {0};
    ldx_cursor cursor = ldx_cursor_over(file->footer.data, file->footer.size);
    for (ldx_thrift_field field = {0}; ldx_thrift_next(&cursor, &field);) {
        if (field.id < SECTION_COUNT)
            sections[field.id] = (section){cursor, field};
        ldx_thrift_skip(&cursor, field);
    }
    if (cursor.failed)
        return ldx_parquet_damaged(ctx, "footer");
    ldx_bytes writer = ldx_thrift_binary(&sections[CREATED_BY].cursor, sections[CREATED_BY].field);
    file->writer = writer;
    LDX_TRY(ldx_parquet_read_schema(ctx, file, &sections[SCHEMA].cursor, sections[SCHEMA].field,
                                    writer));
    LDX_TRY(ldx_parquet_read_arrow_schema(ctx, file, &sections[KEYS_AND_VALUES].cursor,
                                          sections[KEYS_AND_VALUES].field));
    read_column_orders(file, sections[COLUMN_ORDERS], writer);
    return read_row_groups(ctx, file, sections[ROW_GROUPS]);
}

/* One read usually brings the trailer and the whole footer. */
static ldx_status load_footer(ldx_context *ctx, ldx_parquet *file, ldx_buffer *tail) {
    uint64_t file_size = ldx_reader_size(file->reader);
    if (file_size < MAGIC_SIZE + TRAILER_SIZE)
        return ldx_fail(ctx, LDX_BAD_DATA, "too short to be a Parquet file");
    size_t tail_size = LDX_MIN(file_size, USUAL_TAIL_SIZE);
    LDX_TRY(ldx_reader_load(ctx, file->reader, file_size - tail_size, tail_size, tail));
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
    if (size > MAX_FOOTER_SIZE)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the Parquet footer passes the limit of %d MiB; "
                        "write fewer row groups to a file",
                        MAX_FOOTER_SIZE >> 20);
    size_t needed = size + TRAILER_SIZE;
    if (needed > tail_size)
        LDX_TRY(ldx_reader_load(ctx, file->reader, file_size - needed, needed, tail));
    const uint8_t *footer =
        ldx_arena_copy(ctx, &file->arena, tail->data + tail->size - needed, size);
    file->footer = (ldx_bytes){footer, size};
    return footer ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status read_file(ldx_context *ctx, ldx_parquet *file) {
    file->landmarks_lock = ldx_arena_alloc(ctx, &file->arena, 1, sizeof(pthread_mutex_t));
    if (!file->landmarks_lock)
        return LDX_NO_MEMORY;
    pthread_mutex_init(file->landmarks_lock, NULL);
    ldx_buffer tail = {0};
    ldx_status status = load_footer(ctx, file, &tail);
    ldx_buffer_release(&tail);
    LDX_TRY(status);
    file->footer_hash = ldx_hash(file->footer.data, file->footer.size, 0);
    return parse_footer(ctx, file);
}

ldx_status ldx_parquet_open(ldx_context *ctx, ldx_reader *reader, ldx_parquet **file) {
    *file = LDX_NEW(ctx, ldx_parquet);
    if (!*file) {
        ldx_reader_close(reader);
        return LDX_NO_MEMORY;
    }
    atomic_init(&(*file)->references, 1);
    (*file)->reader = reader;
    ldx_status status = ldx_failed_in(ctx, read_file(ctx, *file), "%s", ldx_reader_path(reader));
    if (status != LDX_OK) {
        ldx_parquet_close(*file);
        *file = NULL;
    }
    return status;
}

ldx_parquet *ldx_parquet_retain(const ldx_parquet *file) {
    ldx_parquet *shared = (ldx_parquet *)file;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void ldx_parquet_close(ldx_parquet *file) {
    if (!file || atomic_fetch_sub(&file->references, 1) > 1)
        return;
    for (size_t group = 0; group < file->group_count; group++)
        for (size_t leaf = 0; leaf < file->leaf_count; leaf++)
            ldx_buffer_release(&file->groups[group].chunks[leaf].landmarks);
    if (file->landmarks_lock)
        pthread_mutex_destroy(file->landmarks_lock);
    ldx_reader_close(file->reader);
    ldx_arena_release(&file->arena);
    ldx_free(file);
}

const ldx_type *ldx_parquet_schema(const ldx_parquet *file) { return &file->schema; }
uint64_t ldx_parquet_rows(const ldx_parquet *file) { return file->rows; }
uint64_t ldx_parquet_footer_hash(const ldx_parquet *file) { return file->footer_hash; }
size_t ldx_parquet_footer_size(const ldx_parquet *file) { return file->footer.size; }
ldx_bytes ldx_parquet_writer(const ldx_parquet *file) { return file->writer; }

static bool has_values(const ldx_parquet *file, size_t leaf) {
    for (size_t i = 0; i < file->group_count; i++) {
        const ldx_parquet_chunk *chunk = &file->groups[i].chunks[leaf];
        const ldx_parquet_statistics *statistics = &chunk->statistics;
        if (file->leaves[leaf].max_definition == 0 || chunk->obstacle || statistics->max.size > 0 ||
            !statistics->has_null_count || (uint64_t)statistics->null_count != chunk->entries)
            return true;
    }
    return false;
}

bool ldx_parquet_has_unused_types(const ldx_parquet *file) {
    for (size_t leaf = 0; leaf < file->leaf_count; leaf++)
        if (!has_values(file, leaf))
            return true;
    return false;
}

void ldx_parquet_forget_unused_types(ldx_parquet *file) {
    for (size_t leaf = 0; leaf < file->leaf_count; leaf++)
        if (!has_values(file, leaf))
            *file->leaves[leaf].type = (ldx_type){.id = LDX_TYPE_NULL};
}

ldx_status ldx_parquet_failed_in(ldx_context *ctx, ldx_status status, const ldx_parquet *file,
                                 size_t column) {
    return ldx_failed_in(ctx, status, "%s, column '%s'", ldx_reader_path(file->reader),
                         file->schema.children[column].name);
}
