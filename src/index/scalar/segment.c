/* Opening a segment, and reading its pages. */
#include "index/scalar/segment.h"

#include "base/call.h"
#include "base/memory.h"
#include "expr/value.h"

typedef struct cached_page {
    ldx_cached cached;
    ldx_key_page page;
} cached_page;

static void release_page(ldx_cached *cached) {
    ldx_key_page_release(&((cached_page *)cached)->page);
}

static ldx_status load_page(ldx_context *ctx, const ldx_scalar_segment *segment, ldx_key_file *file,
                            size_t number, ldx_key_page *page) {
    LDX_TRY(ldx_array_init(ctx, &page->keys, file->type));
    return segment->codec->load_page(ctx, file, LDX_BUFFER_ITEMS(&file->pages, ldx_range)[number],
                                     page);
}

ldx_status ldx_scalar_segment_read_page(ldx_context *ctx, const ldx_scalar_segment *segment,
                                        ldx_key_file *file, size_t number, ldx_key_page_fn visit,
                                        void *payload) {
    ldx_key_page page = {0};
    ldx_status status = load_page(ctx, segment, file, number, &page);
    if (status == LDX_OK)
        status = visit(ctx, payload, &page);
    ldx_key_page_release(&page);
    return status;
}

ldx_status ldx_scalar_segment_visit_page(ldx_context *ctx, ldx_scalar_segment *segment,
                                         ldx_key_file *file, size_t number, bool *was_cached,
                                         ldx_key_page_fn visit, void *payload) {
    uintptr_t key[] = {(uintptr_t)file, number};
    cached_page *entry = ldx_cache_find(&segment->index.cache, LDX_CACHE_KEY(key));
    if (was_cached)
        *was_cached = entry != NULL;
    ldx_status status = LDX_OK;
    if (!entry) {
        entry = ldx_cached_new(ctx, sizeof *entry, LDX_CACHE_KEY(key), release_page);
        if (!entry)
            return LDX_NO_MEMORY;
        const ldx_key_page *page = &entry->page;
        status = load_page(ctx, segment, file, number, &entry->page);
        entry->cached.bytes += page->keys.values.capacity + page->keys.offsets.capacity +
                               page->places.capacity + page->bytes.capacity;
        if (status == LDX_OK)
            entry = ldx_cache_add(&segment->index.cache, entry);
    }
    if (status == LDX_OK)
        status = visit(ctx, payload, &entry->page);
    ldx_cached_drop(entry);
    return status;
}

static ldx_status skip_page(ldx_context *ctx, void *payload, const ldx_key_page *page) {
    (void)payload, (void)page;
    return ldx_poll(ctx);
}

ldx_status ldx_scalar_warm(ldx_context *ctx, const ldx_mapped_index *segments, size_t count) {
    for (const ldx_mapped_index *mapped = segments; mapped < segments + count; mapped++) {
        ldx_scalar_segment *segment = (ldx_scalar_segment *)mapped->index;
        for (size_t at = 0; at < segment->file_count; at++)
            for (size_t page = 0;
                 page < ldx_key_file_page_count(segment->files[at]) && ldx_cache_room(ctx) > 0;
                 page++)
                LDX_TRY(ldx_scalar_segment_visit_page(ctx, segment, segment->files[at], page, NULL,
                                                      skip_page, NULL));
    }
    return LDX_OK;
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
        status = ldx_scalar_segment_read_page(ctx, segment, file, state.page, survey_page, &state);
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
    file->type = ldx_key_type(stored->column);
    file->of_lists = stored->column->type.id == LDX_TYPE_LIST;
    LDX_TRY(ldx_array_init(ctx, &file->separators, file->type));
    LDX_TRY(segment->codec->open(ctx, stored, number, file));
    if (!ldx_keys_ascend(&file->separators))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s: its pages are out of order", file->path);
    segment->index.entries += file->rows;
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
    *segment = (ldx_scalar_segment){.codec = codec};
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
    segment->codec->release(file);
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
