/* The block index says which blocks can hold the wanted terms, and those are read through. */
#include "index/text/dictionary.h"

#include "base/cursor.h"
#include "index/text/runs.h"

/* 0 for a term that is wanted, and else the side that it lies on. */
static int compare_with_wanted(const ldx_dictionary_reader *self, ldx_bytes term) {
    if (self->is_prefix)
        term.size = LDX_MIN(term.size, self->wanted.size);
    return ldx_compare_terms(term, self->wanted);
}

/* How many blocks start at or before the first term that is wanted, or the last. */
static size_t count_blocks(const ldx_dictionary_reader *self, bool to_last) {
    const ldx_buffer *all = &self->window.segment->blocks;
    size_t low = 0, high = LDX_BUFFER_COUNT(all, ldx_dictionary_block);
    while (low < high) {
        size_t middle = (low + high) / 2;
        ldx_bytes first = LDX_BUFFER_ITEMS(all, ldx_dictionary_block)[middle].first_term;
        if ((to_last ? compare_with_wanted(self, first) : ldx_compare_terms(first, self->wanted)) <=
            0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t start_of_block(const ldx_text_segment *segment, size_t block) {
    return block < LDX_BUFFER_COUNT(&segment->blocks, ldx_dictionary_block)
               ? LDX_BUFFER_ITEMS(&segment->blocks, ldx_dictionary_block)[block].start
               : segment->footer.ends[LDX_TEXT_DICTIONARY];
}

void ldx_dictionary_reader_init(ldx_dictionary_reader *reader, ldx_text_segment *segment,
                                ldx_bytes wanted, bool is_prefix) {
    *reader = (ldx_dictionary_reader){.wanted = wanted,
                                      .is_prefix = is_prefix,
                                      .window = {.segment = segment, .is_cached = wanted.size > 0}};
    size_t before = count_blocks(reader, false);
    reader->next_block = before - (before > 0);
    reader->end_block = is_prefix ? count_blocks(reader, true) : before;
    reader->offset = reader->block_end = start_of_block(segment, reader->next_block);
    reader->window.range =
        (ldx_range){reader->offset, start_of_block(segment, reader->end_block) - reader->offset};
}

/* Moves `range` on to the next `size` bytes of its section. */
static bool take_range(ldx_range section, uint64_t size, ldx_range *range) {
    *range = (ldx_range){ldx_range_end(*range), size};
    return range->first >= section.first && range->first <= ldx_range_end(section) && size > 0 &&
           size <= ldx_range_end(section) - range->first;
}

static ldx_status read_entry(ldx_context *ctx, ldx_dictionary_reader *self) {
    const ldx_text_segment *segment = self->window.segment;
    ldx_range postings = ldx_text_section_of(segment, LDX_TEXT_POSTINGS);
    ldx_term_entry *entry = &self->entry;
    bool starts_block = self->offset == self->block_end;
    if (starts_block)
        self->block_end = start_of_block(segment, ++self->next_block);
    const uint8_t *bytes;
    LDX_TRY(ldx_text_window_at(ctx, &self->window, self->offset, &bytes));
    ldx_cursor cursor =
        ldx_cursor_over(bytes, LDX_MIN(self->block_end - self->offset, LDX_WINDOW_REACH));
    if (starts_block) {
        entry->postings = (ldx_range){.first = postings.first + ldx_cursor_varint(&cursor)};
        entry->places = (ldx_range){.first = ldx_cursor_varint(&cursor)};
    }
    size_t shared = ldx_cursor_le(&cursor, 1), own = ldx_cursor_le(&cursor, 1);
    const uint8_t *text = ldx_cursor_take(&cursor, own);
    entry->rows = ldx_cursor_varint(&cursor);
    bool is_sound = take_range(postings, ldx_cursor_varint(&cursor), &entry->postings) &&
                    take_range(ldx_text_section_of(segment, LDX_TEXT_PLACES),
                               ldx_cursor_varint(&cursor), &entry->places) &&
                    !cursor.failed && own > 0 && shared + own <= LDX_MOST_WORD_BYTES &&
                    shared <= (starts_block ? 0 : self->term.size) && entry->rows > 0 &&
                    entry->rows <= segment->footer.rows &&
                    ldx_text_directory_bytes(entry->rows) < entry->postings.count;
    ldx_bytes suffix = {text, own};
    if (is_sound && starts_block)
        is_sound = ldx_bytes_equal(
            suffix, LDX_BUFFER_ITEMS(&segment->blocks, ldx_dictionary_block)[self->next_block - 1]
                        .first_term);
    if (!is_sound ||
        ldx_compare_terms((ldx_bytes){self->term.text + shared, self->term.size - shared},
                          suffix) >= 0)
        return ldx_text_fail_damaged(ctx, segment, "a damaged entry in its dictionary");
    memcpy(self->term.text + shared, text, own);
    self->term.size = shared + own;
    self->offset += (uint64_t)(cursor.at - bytes);
    return LDX_OK;
}

ldx_status ldx_dictionary_next(ldx_context *ctx, ldx_dictionary_reader *reader, bool *found) {
    int order = -1;
    while (order < 0 &&
           (reader->offset < reader->block_end || reader->next_block < reader->end_block)) {
        LDX_TRY(read_entry(ctx, reader));
        order = compare_with_wanted(reader, ldx_word_bytes(&reader->term));
    }
    *found = order == 0;
    if (*found)
        ldx_word_set(&reader->term, reader->term.text, reader->term.size);
    return LDX_OK;
}

void ldx_dictionary_reader_release(ldx_dictionary_reader *reader) {
    ldx_text_window_release(&reader->window);
}
