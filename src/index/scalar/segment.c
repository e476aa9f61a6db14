/* Opening a segment, and keeping its decoded pages. A page that is kept stays until the segment is
 * closed, so look-ups take no lock. */
#include "index/scalar/segment.h"

#include "base/memory.h"
#include "base/runtime.h"
#include "expr/value.h"
#include "index/scalar/page_rows.h"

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
    page->is_kept = true;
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

typedef struct survey {
    ldx_key_file *file;
    size_t page;
    ldx_buffer last_key; /* of the page before */
} survey;

/* Where the keys go back, all pages so far become loose. */
static ldx_status survey_page(ldx_context *ctx, void *payload, const ldx_key_page *page) {
    survey *state = payload;
    ldx_key_file *file = state->file;
    const ldx_array *keys = &page->keys;
    ldx_bytes before = ldx_buffer_bytes(&state->last_key);
    if (keys->length == 0 ||
        (state->page > file->loose_pages &&
         ldx_value_compare(file->type, before, ldx_array_value(keys, 0)) > 0)) {
        file->loose_pages = state->page + (keys->length == 0);
        ldx_array_clear(&file->separators);
    } else if (state->page > file->loose_pages) {
        LDX_TRY(ldx_array_append_value(ctx, &file->separators, before));
    }
    return keys->length > 0 ? ldx_key_page_copy_key(ctx, page, keys->length - 1, &state->last_key)
                            : LDX_OK;
}

static ldx_status survey_file(ldx_context *ctx, const ldx_scalar_segment *segment,
                              ldx_key_file *file) {
    survey state = {file};
    ldx_status status = LDX_OK;
    for (; status == LDX_OK && state.page < ldx_key_file_page_count(file); state.page++)
        status = ldx_scalar_segment_visit_page(ctx, segment, file, state.page, true, survey_page,
                                               &state);
    ldx_buffer_release(&state.last_key);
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
    if (!ldx_keys_ascend(&file->separators))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s: its pages are out of order", file->path);
    segment->index.entries += file->rows;
    file->cached = ldx_alloc_zeroed(ctx, ldx_key_file_page_count(file) + 1, sizeof *file->cached);
    if (!file->cached)
        return LDX_NO_MEMORY;
    return file->needs_survey ? survey_file(ctx, segment, file) : LDX_OK;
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
            ldx_page_rows_free(segment->runtime, atomic_load(&page->rows));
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
