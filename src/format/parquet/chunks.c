/* The footer's row groups and column chunks. A wide file has very many chunks, so they are checked
 * once and then kept as they are stored. Field numbers are those of parquet.thrift. */
#include "format/parquet/pages.h"
#include "format/parquet/values.h"

enum { MIN_CHUNK_SIZE = 8 }; /* bytes of the footer that describe a column chunk */
#define MAX_ROWS (UINT64_C(1) << 36)
#define MAX_DECODED_SIZE (UINT64_C(1) << 40)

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

/* From the counts of pages of each kind and encoding. They are advice, so their damage is ignored.
 */
static uint64_t count_indexed_pages(ldx_cursor cursor, ldx_thrift_field list) {
    enum { KIND = 1, ENCODING, COUNT };
    ldx_thrift_field element;
    uint64_t total = 0;
    for (size_t left = ldx_thrift_list(&cursor, list, &element); left > 0; left--) {
        uint32_t numbers[COUNT + 1] = {0};
        for (ldx_thrift_field field = ldx_thrift_enter(&cursor, element);
             ldx_thrift_next(&cursor, &field);) {
            if (field.id <= COUNT)
                numbers[field.id] = (uint32_t)ldx_thrift_count(&cursor, field, INT32_MAX);
            else
                ldx_thrift_skip(&cursor, field);
        }
        if (numbers[KIND] != LDX_PARQUET_DICTIONARY_PAGE &&
            ldx_parquet_uses_dictionary(numbers[ENCODING]))
            total += numbers[COUNT];
    }
    return cursor.failed ? UINT64_MAX : total;
}

/* Size statistics count a dictionary's value each time that it occurs. Both sizes are advice. */
static uint64_t read_decoded_size(ldx_cursor cursor, ldx_thrift_field field, bool is_statistics) {
    enum { UNENCODED_BYTES = 1 };
    if (is_statistics) {
        field = ldx_thrift_enter(&cursor, field);
        if (!ldx_thrift_next(&cursor, &field) || field.id != UNENCODED_BYTES)
            return 0;
    }
    uint64_t size = ldx_thrift_count(&cursor, field, MAX_DECODED_SIZE);
    return cursor.failed ? 0 : size;
}

static void read_chunk_metadata(ldx_cursor *cursor, ldx_thrift_field field,
                                ldx_parquet_chunk *chunk) {
    enum {
        CODEC = 4,
        VALUES,
        FULL_SIZE,
        SIZE,
        DATA_OFFSET = 9,
        DICTIONARY_OFFSET = 11,
        STATISTICS,
        PAGE_COUNTS,
        SIZE_STATISTICS = 16
    };
    for (field = ldx_thrift_enter(cursor, field); ldx_thrift_next(cursor, &field);) {
        if (field.id == CODEC) {
            chunk->codec = (uint32_t)ldx_thrift_count(cursor, field, INT32_MAX);
        } else if (field.id == VALUES) {
            chunk->entries = ldx_thrift_count(cursor, field, INT64_MAX);
        } else if (field.id == FULL_SIZE || field.id == SIZE_STATISTICS) {
            chunk->decoded_size =
                LDX_MAX(chunk->decoded_size,
                        read_decoded_size(*cursor, field, field.id == SIZE_STATISTICS));
            ldx_thrift_skip(cursor, field);
        } else if (field.id == SIZE) {
            chunk->pages.size = ldx_thrift_count(cursor, field, INT64_MAX);
        } else if (field.id == DATA_OFFSET || field.id == DICTIONARY_OFFSET) {
            /* Some writers give 0 for a dictionary that is not there. */
            int64_t offset = ldx_thrift_integer(cursor, field);
            if (offset > 0 && (chunk->pages.offset == 0 || (uint64_t)offset < chunk->pages.offset))
                chunk->pages.offset = (uint64_t)offset;
            if (offset > 0 && field.id == DATA_OFFSET)
                chunk->data_offset = (uint64_t)offset;
        } else if (field.id == STATISTICS) {
            read_statistics(cursor, field, &chunk->statistics);
        } else {
            if (field.id == PAGE_COUNTS)
                chunk->indexed_pages = count_indexed_pages(*cursor, field);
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
            index->size = ldx_thrift_count(cursor, field, LDX_PARQUET_MAX_FOOTER_SIZE);
        } else {
            if (field.id == CRYPTO)
                chunk->obstacle = "Parquet encryption is not supported; write a decrypted copy";
            ldx_thrift_skip(cursor, field);
        }
    }
}

static bool decode_chunk(const ldx_parquet *file, size_t group, size_t leaf,
                         ldx_parquet_chunk *chunk) {
    size_t start = file->groups[group].chunks[leaf];
    ldx_cursor cursor =
        ldx_cursor_over(file->chunk_bytes.data + start, file->chunk_bytes.size - start);
    *chunk = (ldx_parquet_chunk){.group = group,
                                 .leaf = leaf,
                                 .rows = file->groups[group].rows,
                                 .indexed_pages = UINT64_MAX};
    read_chunk(&cursor, ldx_thrift_struct(), chunk);
    return !cursor.failed;
}

void ldx_parquet_chunk_at(const ldx_parquet *file, size_t group, size_t leaf,
                          ldx_parquet_chunk *chunk) {
    decode_chunk(file, group, leaf, chunk);
}

/* Notes in its leaf what a chunk shows. False if it does not fit its row group. */
static bool take_chunk(ldx_parquet *file, const ldx_parquet_chunk *chunk) {
    ldx_parquet_leaf *leaf = &file->leaves[chunk->leaf];
    const ldx_parquet_statistics *statistics = &chunk->statistics;
    leaf->has_values |= leaf->max_definition == 0 || chunk->obstacle || statistics->max.size > 0 ||
                        !statistics->has_null_count ||
                        (uint64_t)statistics->null_count != chunk->entries;
    leaf->decoded_size = LDX_MIN(leaf->decoded_size + chunk->decoded_size, MAX_DECODED_SIZE);
    if (leaf->unreadable_in == 0 && !ldx_parquet_is_readable(chunk))
        leaf->unreadable_in = chunk->group + 1;
    return chunk->obstacle ||
           (chunk->entries >= chunk->rows && chunk->pages.offset + chunk->pages.size <= file->size);
}

static ldx_status find_chunks(ldx_context *ctx, ldx_parquet *file, ldx_cursor *cursor,
                              ldx_thrift_field list, ldx_parquet_row_group *group) {
    ldx_thrift_field element;
    size_t count = ldx_thrift_list(cursor, list, &element);
    if (count != file->leaf_count || count > cursor->left / MIN_CHUNK_SIZE || group->chunks)
        return ldx_parquet_damaged(ctx, "footer: a row group does not have the schema's columns");
    group->chunks = ldx_arena_alloc(ctx, &file->arena, count, sizeof *group->chunks);
    if (!group->chunks)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        group->chunks[i] = (uint32_t)(file->chunk_bytes.size - cursor->left);
        ldx_thrift_skip(cursor, element);
    }
    return LDX_OK;
}

static bool take_group(ldx_parquet *file, ldx_parquet_row_group group) {
    size_t number = file->group_count++;
    file->groups[number] = group;
    file->rows += group.rows;
    for (size_t leaf = 0; group.chunks && leaf < file->leaf_count; leaf++) {
        ldx_parquet_chunk chunk;
        if (!decode_chunk(file, number, leaf, &chunk) || !take_chunk(file, &chunk))
            return false;
    }
    return group.chunks != NULL;
}

ldx_status ldx_parquet_read_row_groups(ldx_context *ctx, ldx_parquet *file, ldx_cursor *cursor,
                                       ldx_thrift_field list) {
    enum { COLUMNS = 1, ROWS = 3 };
    file->chunk_bytes =
        (ldx_bytes){ldx_arena_copy(ctx, &file->arena, cursor->at, cursor->left), cursor->left};
    ldx_thrift_field element;
    size_t count = ldx_thrift_list(cursor, list, &element);
    file->groups = ldx_arena_alloc(ctx, &file->arena, count, sizeof *file->groups);
    if (!file->chunk_bytes.data || !file->groups)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count && !cursor->failed; i++) {
        ldx_parquet_row_group group = {.first_row = file->rows};
        for (ldx_thrift_field field = ldx_thrift_enter(cursor, element);
             ldx_thrift_next(cursor, &field);) {
            if (field.id == COLUMNS)
                LDX_TRY(find_chunks(ctx, file, cursor, field, &group));
            else if (field.id == ROWS)
                group.rows = ldx_thrift_count(cursor, field, MAX_ROWS - file->rows);
            else
                ldx_thrift_skip(cursor, field);
        }
        if (group.rows > 0 && !take_group(file, group))
            return ldx_parquet_damaged(ctx, "footer: a column chunk does not fit its row group");
    }
    return cursor->failed ? ldx_parquet_damaged(ctx, "footer") : LDX_OK;
}
