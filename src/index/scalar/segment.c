/* Opening a segment, and keeping its decoded pages. A page that is kept stays until the segment is
 * closed, so look-ups take no lock. */
#include "index/scalar/segment.h"

#include "base/memory.h"
#include "base/runtime.h"
#include "expr/value.h"

#include <stdlib.h>

void ldx_key_page_release(ldx_key_page *page) {
    ldx_array_release(&page->keys);
    ldx_buffer_release(&page->places);
    ldx_buffer_release(&page->bytes);
}

static void free_page(ldx_key_page *page) {
    ldx_key_page_release(page);
    ldx_free(page);
}

static size_t page_size(const ldx_key_page *page) {
    return sizeof *page + page->keys.values.capacity + page->keys.offsets.capacity +
           page->places.capacity + page->bytes.capacity;
}

static bool keep_page(const ldx_scalar_segment *segment, _Atomic(ldx_key_page *) *slot,
                      ldx_key_page *page) {
    ldx_key_page *none = NULL;
    if (!ldx_cache_reserve(segment->runtime, page_size(page)))
        return false;
    if (atomic_compare_exchange_strong(slot, &none, page))
        return true;
    ldx_cache_return(segment->runtime, page_size(page));
    return false;
}

ldx_status ldx_scalar_segment_visit_page(ldx_context *ctx, const ldx_scalar_segment *segment,
                                         ldx_key_file *file, size_t number, bool keep,
                                         ldx_key_page_fn visit, void *payload) {
    ldx_key_page *page = atomic_load(&file->cached[number]);
    if (page)
        return visit(ctx, payload, page);
    page = LDX_NEW(ctx, ldx_key_page);
    if (!page)
        return LDX_NO_MEMORY;
    ldx_range where = LDX_BUFFER_ITEMS(&file->pages, ldx_range)[number];
    ldx_status status = ldx_array_init(ctx, &page->keys, file->type);
    if (status == LDX_OK)
        status = segment->codec->load_page(ctx, file, where, page);
    if (status == LDX_OK)
        status = visit(ctx, payload, page);
    if (status != LDX_OK || !keep || !keep_page(segment, &file->cached[number], page))
        free_page(page);
    return status;
}

static int compare_rows(const void *a, const void *b, void *keys) {
    const ldx_array *array = keys;
    return ldx_value_compare(array->type, ldx_array_value(array, *(const size_t *)a),
                             ldx_array_value(array, *(const size_t *)b));
}

static bool is_arranged(ldx_array *keys) {
    for (size_t row = 0, before = 0; row < keys->length; before = row++)
        if (ldx_array_is_null(keys, row) || compare_rows(&before, &row, keys) > 0)
            return false;
    return true;
}

static ldx_status copy_in_order(ldx_context *ctx, ldx_key_page *from, size_t *order,
                                ldx_id_sink nulls, ldx_key_page *page) {
    size_t count = 0;
    for (size_t row = 0; row < from->keys.length; row++) {
        if (!ldx_array_is_null(&from->keys, row))
            order[count++] = row;
        else if (nulls.visit)
            LDX_TRY(ldx_id_sink_put(ctx, nulls, ldx_key_page_place(from, row)));
    }
    qsort_r(order, count, sizeof *order, compare_rows, &from->keys);
    LDX_TRY(ldx_array_init(ctx, &page->keys, from->keys.type));
    for (size_t at = 0; at < count; at++) {
        LDX_TRY(ldx_array_append_rows(ctx, &page->keys, &from->keys, order[at], 1));
        ldx_buffer_put_le(ctx, &page->places, ldx_key_page_place(from, order[at]), 8);
    }
    return ldx_buffer_status(ctx, &page->places);
}

ldx_status ldx_key_page_arrange(ldx_context *ctx, ldx_key_page *page, ldx_id_sink nulls) {
    if (is_arranged(&page->keys))
        return LDX_OK;
    ldx_key_page from = *page;
    *page = (ldx_key_page){.bytes = from.bytes};
    size_t *order = ldx_alloc(ctx, from.keys.length, sizeof *order);
    ldx_status status = order ? copy_in_order(ctx, &from, order, nulls, page) : LDX_NO_MEMORY;
    ldx_free(order);
    ldx_array_release(&from.keys);
    ldx_buffer_release(&from.places);
    return status;
}

static ldx_status open_file(ldx_context *ctx, ldx_scalar_segment *segment,
                            const ldx_stored_index *stored) {
    ldx_key_file *file = ldx_alloc_zeroed(ctx, 1, segment->codec->file_struct_size);
    if (!file)
        return LDX_NO_MEMORY;
    size_t number = segment->file_count++;
    segment->files[number] = file;
    file->type = &stored->column->type;
    LDX_TRY(ldx_array_init(ctx, &file->separators, file->type));
    LDX_TRY(segment->codec->open(ctx, stored, number, file));
    if (!is_arranged(&file->separators))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s: its pages are out of order", file->path);
    segment->index.entries += file->rows;
    file->cached = ldx_alloc_zeroed(ctx, ldx_key_file_page_count(file) + 1, sizeof *file->cached);
    return file->cached ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_scalar_segment_open(ldx_context *ctx, const ldx_scalar_codec *codec,
                                   const ldx_stored_index *stored, ldx_index **index) {
    size_t count = codec->files_are_apart ? ldx_file_set_count(stored->files) : 1;
    if (count == 0)
        return ldx_fail(ctx, LDX_BAD_DATA, "a segment of the index on '%s' has no file",
                        stored->column->name);
    ldx_scalar_segment *segment = LDX_NEW(ctx, ldx_scalar_segment);
    if (!segment)
        return LDX_NO_MEMORY;
    *segment = (ldx_scalar_segment){.codec = codec, .ids = stored->ids, .runtime = ctx->runtime};
    segment->files = ldx_alloc(ctx, count, sizeof(ldx_key_file *));
    ldx_status status = segment->files ? LDX_OK : LDX_NO_MEMORY;
    while (status == LDX_OK && segment->file_count < count)
        status = open_file(ctx, segment, stored);
    if (status == LDX_OK)
        *index = &segment->index;
    else
        ldx_scalar_segment_close(&segment->index);
    return status;
}

static void close_file(const ldx_scalar_segment *segment, ldx_key_file *file) {
    for (size_t number = 0; file->cached && number < ldx_key_file_page_count(file); number++) {
        ldx_key_page *page = atomic_load(&file->cached[number]);
        if (page) {
            ldx_cache_return(segment->runtime, page_size(page));
            free_page(page);
        }
    }
    segment->codec->release(file);
    ldx_free(file->cached);
    ldx_buffer_release(&file->pages);
    ldx_array_release(&file->separators);
    ldx_free(file);
}

void ldx_scalar_segment_close(ldx_index *index) {
    ldx_scalar_segment *segment = (ldx_scalar_segment *)index;
    for (size_t at = 0; at < segment->file_count; at++)
        close_file(segment, segment->files[at]);
    ldx_options_release(&index->options);
    ldx_free(segment->files);
    ldx_free(segment);
}
