/* A chunk's positions ascend, and are used only under the file's lock. */
#include "format/parquet/positions.h"

#include "base/memory.h"

/* One read brings all of such a chunk, and a wide file has too many to keep positions for. */
enum { SMALL_CHUNK_SIZE = 4 << 10 };

static const ldx_parquet_position *last_of(const ldx_buffer *positions) {
    size_t count = LDX_BUFFER_COUNT(positions, ldx_parquet_position);
    return count > 0 ? LDX_BUFFER_ITEMS(positions, const ldx_parquet_position) + count - 1 : NULL;
}

static ldx_parquet_position read_location(ldx_cursor *cursor, ldx_thrift_field field) {
    enum { OFFSET = 1, FIRST_ROW = 3 };
    ldx_parquet_position page = {0};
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
                                     uint64_t rows, ldx_buffer *positions) {
    enum { LOCATIONS = 1 };
    ldx_thrift_field field = {0}, element;
    while (ldx_thrift_next(&cursor, &field) && field.id != LOCATIONS)
        ldx_thrift_skip(&cursor, field);
    for (size_t left = ldx_thrift_list(&cursor, field, &element); left > 0; left--) {
        ldx_parquet_position page = read_location(&cursor, element);
        const ldx_parquet_position *last = last_of(positions);
        bool ascends = last ? page.offset > last->offset && page.row >= last->row : page.row == 0;
        if (!ascends || page.offset - pages.offset >= pages.size || page.row > rows)
            return ldx_parquet_damaged(ctx, "offset index");
        LDX_TRY(ldx_buffer_append(ctx, positions, &page, sizeof page));
    }
    return cursor.failed || positions->size == 0 ? ldx_parquet_damaged(ctx, "offset index")
                                                 : LDX_OK;
}

/* Under the lock. NULL if no position of the leaf is known. */
static ldx_buffer *known_in(const ldx_parquet *file, const ldx_parquet_chunk *chunk) {
    ldx_buffer *groups = file->leaves[chunk->leaf].positions;
    return groups ? &groups[chunk->group] : NULL;
}

/* Under the lock. NULL when out of memory. */
static ldx_buffer *room_in(ldx_context *ctx, const ldx_parquet *file,
                           const ldx_parquet_chunk *chunk) {
    ldx_parquet_leaf *leaf = &file->leaves[chunk->leaf];
    if (!leaf->positions)
        leaf->positions = ldx_alloc_zeroed(ctx, file->group_count, sizeof *leaf->positions);
    return known_in(file, chunk);
}

static ldx_status load_offset_index(ldx_context *ctx, ldx_parquet_source source,
                                    const ldx_parquet_chunk *chunk) {
    pthread_mutex_lock(source.file->positions_lock);
    ldx_buffer *known = room_in(ctx, source.file, chunk);
    bool is_loaded = known && known->size > 0;
    pthread_mutex_unlock(source.file->positions_lock);
    if (!known || is_loaded)
        return known ? LDX_OK : LDX_NO_MEMORY;

    ldx_buffer bytes = {0}, loaded = {0};
    ldx_status status = ldx_parquet_load(ctx, source, chunk->offset_index, &bytes);
    if (status == LDX_OK)
        status = parse_offset_index(ctx, ldx_cursor_over(bytes.data, bytes.size), chunk->pages,
                                    chunk->rows, &loaded);
    pthread_mutex_lock(source.file->positions_lock);
    if (status == LDX_OK && known->size == 0) {
        *known = loaded;
        loaded = (ldx_buffer){0};
    }
    pthread_mutex_unlock(source.file->positions_lock);
    ldx_buffer_release(&bytes);
    ldx_buffer_release(&loaded);
    return status;
}

ldx_status ldx_parquet_list_pages(ldx_context *ctx, ldx_parquet_source source,
                                  const ldx_parquet_chunk *chunk, ldx_buffer *positions) {
    LDX_TRY(load_offset_index(ctx, source, chunk));
    const ldx_buffer *known = known_in(source.file, chunk); /* it changes no more */
    positions->size = 0;
    return ldx_buffer_append(ctx, positions, known->data, known->size);
}

static size_t count_up_to(const ldx_parquet_position *pages, size_t count, uint64_t row) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (pages[middle].row <= row)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Takes the rows after the last known page to be of one size, and adds a page for the error. */
static uint64_t estimate_end(const ldx_parquet_chunk *chunk, const ldx_parquet_position *pages,
                             size_t count, uint64_t last_row) {
    enum { USUAL_PAGE_SIZE = 1 << 20 };
    ldx_parquet_position from = {.offset = LDX_MAX(chunk->pages.offset, chunk->data_offset)};
    uint64_t end = chunk->pages.offset + chunk->pages.size, page_size = USUAL_PAGE_SIZE;
    if (count > 0) {
        page_size = pages[count - 1].offset - (count > 1 ? pages[count - 2] : from).offset;
        from = pages[count - 1];
    }
    if (from.offset >= end || page_size >= chunk->pages.size)
        return end;
    double share = (double)(last_row - from.row) / (double)(chunk->rows - from.row);
    uint64_t distance = (uint64_t)(share * (double)(end - from.offset));
    return LDX_MIN(from.offset + distance + page_size + page_size / 4, end);
}

ldx_status ldx_parquet_locate(ldx_context *ctx, ldx_parquet_source source,
                              const ldx_parquet_chunk *chunk, ldx_range rows,
                              ldx_parquet_location *location) {
    bool has_index = chunk->offset_index.size > 0;
    if (has_index && rows.first > 0 && chunk->pages.size > SMALL_CHUNK_SIZE)
        LDX_TRY(load_offset_index(ctx, source, chunk));
    pthread_mutex_lock(source.file->positions_lock);
    const ldx_buffer *known = known_in(source.file, chunk);
    const ldx_parquet_position *pages =
        known ? LDX_BUFFER_ITEMS(known, ldx_parquet_position) : NULL;
    size_t count = known ? LDX_BUFFER_COUNT(known, ldx_parquet_position) : 0;
    uint64_t last_row = ldx_range_end(rows) - 1;
    size_t before = count_up_to(pages, count, rows.first),
           end = count_up_to(pages, count, last_row);
    /* Without an offset index, the first page is not noted. */
    *location = (ldx_parquet_location){.start = {.offset = chunk->pages.offset}};
    if (before > 0)
        *location =
            (ldx_parquet_location){.start = pages[before - 1], .number = before - has_index};
    if (end < count)
        location->end = pages[end].offset;
    else if (has_index && count > 0)
        location->end = chunk->pages.offset + chunk->pages.size;
    else
        location->end = estimate_end(chunk, pages, count, last_row);
    pthread_mutex_unlock(source.file->positions_lock);
    return LDX_OK;
}

ldx_status ldx_parquet_note_position(ldx_context *ctx, const ldx_parquet *file,
                                     const ldx_parquet_chunk *chunk,
                                     ldx_parquet_position position) {
    if (chunk->offset_index.size > 0 || position.row == 0 || chunk->pages.size <= SMALL_CHUNK_SIZE)
        return LDX_OK;
    pthread_mutex_lock(file->positions_lock);
    ldx_buffer *known = room_in(ctx, file, chunk);
    ldx_status status = known ? LDX_OK : LDX_NO_MEMORY;
    const ldx_parquet_position *last = known ? last_of(known) : NULL;
    if (known && (!last || position.row > last->row))
        status = ldx_buffer_append(ctx, known, &position, sizeof position);
    pthread_mutex_unlock(file->positions_lock);
    return status;
}

void ldx_parquet_release_positions(ldx_parquet *file) {
    for (size_t leaf = 0; leaf < file->leaf_count; leaf++) {
        ldx_buffer *groups = file->leaves[leaf].positions;
        for (size_t group = 0; groups && group < file->group_count; group++)
            ldx_buffer_release(&groups[group]);
        ldx_free(groups);
    }
}
