/* Opening checks the footer and the block index. All else is checked as it is read. */
#include "index/text/segment.h"

#include "base/cursor.h"
#include "base/memory.h"
#include "base/random.h"
#include "index/text/runs.h"

enum { CHUNK_BYTES = 1 << 20, LIKELY_TAIL_BYTES = 64 << 10 };

typedef struct ldx_text_chunk {
    ldx_cached cached;
    uint8_t *bytes;
} ldx_text_chunk;

static ldx_status read_bytes(ldx_context *ctx, const ldx_text_segment *self, uint64_t offset,
                             size_t size, void *into) {
    if (size == 0)
        return LDX_OK;
    return self->reader ? ldx_reader_read(ctx, self->reader, offset, size, into)
                        : ldx_spool_read(ctx, &self->spool, offset, size, into);
}

ldx_status ldx_text_fail_damaged(ldx_context *ctx, const ldx_text_segment *segment,
                                 const char *what) {
    return ldx_fail(ctx, LDX_BAD_DATA, "%s has %s",
                    segment->reader ? ldx_reader_path(segment->reader) : "a temporary text index",
                    what);
}

ldx_range ldx_text_section_of(const ldx_text_segment *segment, ldx_text_section section) {
    uint64_t start = section > 0 ? segment->footer.ends[section - 1] : 0;
    return (ldx_range){start, segment->footer.ends[section] - start};
}

/* ---- Opening ---- */

static ldx_status read_footer(ldx_context *ctx, ldx_text_segment *self, uint64_t size) {
    ldx_text_footer *footer = &self->footer;
    if (size < sizeof *footer)
        return ldx_text_fail_damaged(ctx, self, "too few bytes for a text index");
    LDX_TRY(read_bytes(ctx, self, size - sizeof *footer, sizeof *footer, footer));
    if (memcmp(footer->magic, LDX_TEXT_MAGIC, sizeof footer->magic) != 0)
        return ldx_text_fail_damaged(ctx, self, "no footer of a text index");
    if (footer->version != LDX_TEXT_VERSION || footer->analyser_version != LDX_ANALYSER_VERSION)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "it has format version %u and analyser version %u, and this lakedex knows "
                        "only %d and %d",
                        footer->version, footer->analyser_version, LDX_TEXT_VERSION,
                        LDX_ANALYSER_VERSION);
    bool is_sound =
        footer->ends[LDX_TEXT_LENGTHS] == size - sizeof *footer &&
        footer->ids <= LDX_TEXT_MOST_ROWS && footer->rows <= footer->ids &&
        footer->language[sizeof footer->language - 1] == '\0' &&
        (footer->length_bytes == 1 || footer->length_bytes == 2 || footer->length_bytes == 4);
    for (size_t at = 1; at < LDX_TEXT_SECTIONS; at++)
        is_sound &= footer->ends[at - 1] <= footer->ends[at];
    if (!is_sound ||
        ldx_text_section_of(self, LDX_TEXT_LENGTHS).count != footer->ids * footer->length_bytes)
        return ldx_text_fail_damaged(ctx, self, "a footer that does not fit its size");
    return LDX_OK;
}

static ldx_status read_analysis(ldx_context *ctx, ldx_text_segment *self) {
    const ldx_text_footer *footer = &self->footer;
    ldx_analysis stated = {.stems = footer->stems,
                           .drops_stop_words = footer->drops_stop_words,
                           .keeps_accents = footer->keeps_accents};
    for (size_t at = 0; footer->language[at]; at++)
        stated.language[at] = footer->language[at] > ' ' ? footer->language[at] : '?';
    LDX_TRY(ldx_analysis_write(ctx, &stated, &self->index.options));
    ldx_status status = ldx_analysis_read(ctx, &self->index.options, &self->analysis);
    uint64_t fingerprint = 0;
    if (status == LDX_OK)
        status = ldx_analysis_fingerprint(ctx, &self->analysis, &fingerprint);
    if (status == LDX_INVALID || (status == LDX_OK && fingerprint != footer->fingerprint))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "it was built with a release of libstemmer or utf8proc that gives other "
                        "terms than this one; build it again with --replace");
    self->index.model_hash =
        (fingerprint ^ ldx_hash(&self->analysis, sizeof self->analysis, 0)) | 1;
    return status;
}

static ldx_status read_block_index(ldx_context *ctx, ldx_text_segment *self) {
    ldx_range section = ldx_text_section_of(self, LDX_TEXT_BLOCK_INDEX);
    ldx_range unread = ldx_text_section_of(self, LDX_TEXT_DICTIONARY);
    LDX_TRY(ldx_buffer_resize(ctx, &self->block_index, section.count));
    LDX_TRY(read_bytes(ctx, self, section.first, section.count, self->block_index.data));
    ldx_cursor cursor = ldx_cursor_over(self->block_index.data, section.count);
    for (ldx_bytes last = ldx_bytes_of(""); cursor.left > 0;) {
        uint64_t size = ldx_cursor_varint(&cursor);
        ldx_dictionary_block block = {.first_term.size = ldx_cursor_le(&cursor, 1),
                                      .start = unread.first};
        block.first_term.data = ldx_cursor_take(&cursor, block.first_term.size);
        if (cursor.failed || size == 0 || size > unread.count ||
            ldx_compare_terms(last, block.first_term) >= 0)
            return ldx_text_fail_damaged(ctx, self, "a damaged index of its dictionary");
        LDX_TRY(ldx_buffer_append(ctx, &self->blocks, &block, sizeof block));
        unread = (ldx_range){unread.first + size, unread.count - size};
        last = block.first_term;
    }
    return unread.count == 0
               ? LDX_OK
               : ldx_text_fail_damaged(ctx, self, "a dictionary that its index lacks");
}

/* Closes the segment if `status` or its own work is a failure. */
static ldx_status finish_opening(ldx_context *ctx, ldx_status status, ldx_text_segment *self,
                                 const ldx_kind *kind, ldx_index **index) {
    if (status == LDX_OK)
        status = read_footer(
            ctx, self, self->reader ? ldx_reader_size(self->reader) : ldx_spool_size(&self->spool));
    if (status == LDX_OK)
        status = read_analysis(ctx, self);
    if (status == LDX_OK)
        status = read_block_index(ctx, self);
    if (status != LDX_OK) {
        ldx_text_segment_close(&self->index);
        return status;
    }
    self->index.kind = kind;
    self->index.entries = self->footer.rows;
    *index = &self->index;
    return LDX_OK;
}

ldx_status ldx_text_segment_open(ldx_context *ctx, const ldx_kind *kind,
                                 const ldx_stored_index *stored, ldx_index **index) {
    if (ldx_file_set_count(stored->files) != 1)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "it has %zu files, and this lakedex reads only one",
                        ldx_file_set_count(stored->files));
    ldx_text_segment *self = LDX_NEW(ctx, ldx_text_segment);
    if (!self)
        return LDX_NO_MEMORY;
    const ldx_file *file = ldx_file_set_at(stored->files, 0);
    ldx_range tail = {.count = LDX_MIN(file->size, LIKELY_TAIL_BYTES)};
    tail.first = file->size - tail.count;
    ldx_status status = ldx_file_set_open_at(ctx, stored->files, file, &tail, 1, &self->reader);
    return finish_opening(ctx, status, self, kind, index);
}

ldx_status ldx_text_segment_open_spool(ldx_context *ctx, const ldx_kind *kind, ldx_spool *spool,
                                       ldx_index **index) {
    ldx_text_segment *self = LDX_NEW(ctx, ldx_text_segment);
    if (!self) {
        ldx_spool_release(spool);
        return LDX_NO_MEMORY;
    }
    self->spool = *spool;
    *spool = (ldx_spool){0};
    LDX_TRY(finish_opening(ctx, LDX_OK, self, kind, index));
    ldx_cache_owner_init(ctx, &self->index.cache);
    return LDX_OK;
}

void ldx_text_segment_close(ldx_index *index) {
    ldx_text_segment *self = (ldx_text_segment *)index;
    ldx_reader_close(self->reader);
    ldx_spool_release(&self->spool);
    ldx_buffer_release(&self->block_index);
    ldx_buffer_release(&self->blocks);
    ldx_options_release(&index->options);
    ldx_free(self);
}

/* ---- Reading ---- */

ldx_status ldx_text_read_lengths(ldx_context *ctx, const ldx_text_segment *segment, ldx_range ids,
                                 uint32_t *lengths) {
    size_t size = segment->footer.length_bytes;
    if (ldx_range_end(ids) > segment->footer.ids)
        return ldx_text_fail_damaged(ctx, segment, "fewer rows than its record says");
    uint64_t start = ldx_text_section_of(segment, LDX_TEXT_LENGTHS).first + ids.first * size;
    LDX_TRY(read_bytes(ctx, segment, start, ids.count * size, lengths));
    /* In place, so from the last. */
    const uint8_t *bytes = (const uint8_t *)lengths;
    for (size_t at = ids.count; size < sizeof *lengths && at-- > 0;)
        lengths[at] = size == 1 ? bytes[at] : bytes[2 * at] | (uint32_t)bytes[2 * at + 1] << 8;
    return LDX_OK;
}

static void release_chunk(ldx_cached *cached) { ldx_free(((ldx_text_chunk *)cached)->bytes); }

static ldx_status fill_chunk(ldx_context *ctx, const ldx_text_window *window, ldx_range held,
                             ldx_text_chunk *chunk) {
    size_t room = held.count + LDX_WINDOW_REACH;
    size_t size = LDX_MIN(room, ldx_range_end(window->range) - held.first);
    chunk->bytes = ldx_alloc(ctx, room, 1);
    if (!chunk->bytes)
        return LDX_NO_MEMORY;
    chunk->cached.bytes += room;
    memset(chunk->bytes + size, 0, room - size);
    return read_bytes(ctx, window->segment, held.first, size, chunk->bytes);
}

ldx_status ldx_text_window_move(ldx_context *ctx, ldx_text_window *window, uint64_t offset) {
    ldx_range range = window->range;
    ldx_text_window_release(window);
    if (offset - range.first >= range.count)
        return ldx_text_fail_damaged(ctx, window->segment, "a term that runs past its end");
    ldx_range held = {.first = offset - (offset - range.first) % CHUNK_BYTES};
    held.count = LDX_MIN(CHUNK_BYTES, ldx_range_end(range) - held.first);
    uint64_t key[] = {held.first, ldx_range_end(range)};
    ldx_cache_owner *owner = window->is_cached ? &window->segment->index.cache : NULL;
    window->chunk = ldx_cache_find(owner, LDX_CACHE_KEY(key));
    if (!window->chunk) {
        window->chunk =
            ldx_cached_new(ctx, sizeof *window->chunk, LDX_CACHE_KEY(key), release_chunk);
        if (!window->chunk)
            return LDX_NO_MEMORY;
        LDX_TRY(fill_chunk(ctx, window, held, window->chunk));
        window->chunk = ldx_cache_add(owner, window->chunk);
    }
    window->held = held;
    window->bytes = window->chunk->bytes;
    return LDX_OK;
}

void ldx_text_window_release(ldx_text_window *window) {
    ldx_cached_drop(window->chunk);
    window->chunk = NULL;
    window->held = (ldx_range){0};
}
