/* A chunk's landmarks ascend, and are used only under the file's lock. */
#include "format/parquet/landmarks.h"

static const ldx_parquet_landmark *last_of(const ldx_buffer *landmarks) {
    size_t count = LDX_BUFFER_COUNT(landmarks, ldx_parquet_landmark);
    return count > 0 ? LDX_BUFFER_ITEMS(landmarks, const ldx_parquet_landmark) + count - 1 : NULL;
}

static ldx_parquet_landmark read_location(ldx_cursor *cursor, ldx_thrift_field field) {
    enum { OFFSET = 1, FIRST_ROW = 3 };
    ldx_parquet_landmark page = {0};
    for (field = ldx_thrift_enter(cursor, field); ldx_thrift_next(cursor, &field);) {
        if (field.id == OFFSET)
            page.offset = ldx_thrift_count(cursor, field, INT64_MAX);
        else if (field.id == FIRST_ROW)
            page.row = ldx_thrift_count(cursor, field, INT64_MAX);
        else
            ldx_thrift_skip(cursor, field);
    }
    return page;
}

static ldx_status parse_offset_index(ldx_context *ctx, ldx_cursor cursor, ldx_parquet_span pages,
                                     uint64_t rows, ldx_buffer *landmarks) {
    enum { LOCATIONS = 1 };
    ldx_thrift_field field = {0}, element;
    while (ldx_thrift_next(&cursor, &field) && field.id != LOCATIONS)
        ldx_thrift_skip(&cursor, field);
    for (size_t left = ldx_thrift_list(&cursor, field, &element); left > 0; left--) {
        ldx_parquet_landmark page = read_location(&cursor, element);
        const ldx_parquet_landmark *last = last_of(landmarks);
        bool ascends = last ? page.offset > last->offset && page.row >= last->row : page.row == 0;
        if (!ascends || page.offset - pages.offset >= pages.size || page.row > rows)
            return ldx_parquet_damaged(ctx, "offset index");
        LDX_TRY(ldx_buffer_append(ctx, landmarks, &page, sizeof page));
    }
    return cursor.failed || landmarks->size == 0 ? ldx_parquet_damaged(ctx, "offset index")
                                                 : LDX_OK;
}

ldx_status ldx_parquet_read_offset_index(ldx_context *ctx, const ldx_parquet *file,
                                         const ldx_parquet_chunk *chunk, uint64_t rows,
                                         ldx_buffer *landmarks) {
    ldx_buffer bytes = {0};
    ldx_status status = ldx_reader_load(ctx, file->reader, chunk->offset_index.offset,
                                        chunk->offset_index.size, &bytes);
    landmarks->size = 0;
    if (status == LDX_OK)
        status = parse_offset_index(ctx, ldx_cursor_over(bytes.data, bytes.size), chunk->pages,
                                    rows, landmarks);
    ldx_buffer_release(&bytes);
    return status;
}

/* Leaves `landmark` alone if none is known. */
static bool search(const ldx_buffer *landmarks, uint64_t row, ldx_parquet_landmark *landmark) {
    const ldx_parquet_landmark *pages = LDX_BUFFER_ITEMS(landmarks, const ldx_parquet_landmark);
    size_t low = 0, high = LDX_BUFFER_COUNT(landmarks, ldx_parquet_landmark);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (pages[middle].row <= row)
            low = middle + 1;
        else
            high = middle;
    }
    if (low > 0)
        *landmark = pages[low - 1];
    return low > 0;
}

ldx_status ldx_parquet_find_landmark(ldx_context *ctx, const ldx_parquet *file,
                                     ldx_parquet_chunk *chunk, uint64_t rows, uint64_t row,
                                     ldx_parquet_landmark *landmark) {
    *landmark = (ldx_parquet_landmark){chunk->pages.offset, 0};
    pthread_mutex_lock(file->landmarks_lock);
    bool found = search(&chunk->landmarks, row, landmark);
    pthread_mutex_unlock(file->landmarks_lock);
    if (found || chunk->offset_index.size == 0)
        return LDX_OK;

    ldx_buffer loaded = {0};
    ldx_status status = ldx_parquet_read_offset_index(ctx, file, chunk, rows, &loaded);
    if (status == LDX_OK) {
        search(&loaded, row, landmark);
        pthread_mutex_lock(file->landmarks_lock);
        ldx_buffer replaced = chunk->landmarks;
        chunk->landmarks = loaded;
        loaded = replaced;
        pthread_mutex_unlock(file->landmarks_lock);
    }
    ldx_buffer_release(&loaded);
    return status;
}

ldx_status ldx_parquet_note_landmark(ldx_context *ctx, const ldx_parquet *file,
                                     ldx_parquet_chunk *chunk, ldx_parquet_landmark landmark) {
    if (chunk->offset_index.size > 0)
        return LDX_OK;
    ldx_status status = LDX_OK;
    pthread_mutex_lock(file->landmarks_lock);
    const ldx_parquet_landmark *last = last_of(&chunk->landmarks);
    if (!last || landmark.row > last->row)
        status = ldx_buffer_append(ctx, &chunk->landmarks, &landmark, sizeof landmark);
    pthread_mutex_unlock(file->landmarks_lock);
    return status;
}
