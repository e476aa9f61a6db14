/* Pages and places follow each other without gaps, so only a skip needs the directory. */
#include "index/text/postings.h"

#include "base/cursor.h"

typedef struct page_end {
    uint64_t last_id, pages, places;
} page_end;

static ldx_status fail_damaged(ldx_context *ctx, const ldx_postings *self) {
    return ldx_text_fail_damaged(ctx, self->pages.segment, "a damaged list of rows");
}

void ldx_postings_init(ldx_postings *postings, ldx_text_segment *segment,
                       const ldx_term_entry *within, bool is_cached) {
    postings->pages =
        (ldx_text_window){.segment = segment, .range = within->postings, .is_cached = is_cached};
    postings->places =
        (ldx_text_window){.segment = segment, .range = within->places, .is_cached = is_cached};
    postings->directory = (ldx_text_window){.segment = segment, .is_cached = true};
}

void ldx_postings_start(ldx_postings *postings, const ldx_term_entry *entry) {
    uint64_t size = ldx_text_directory_bytes(entry->rows);
    ldx_text_window_release(&postings->directory);
    postings->directory.range = (ldx_range){ldx_range_end(entry->postings) - size, size};
    postings->entry = *entry;
    postings->count = postings->placed = 0;
    postings->next_page = postings->next_id = postings->places_to_skip = 0;
    postings->page_offset = entry->postings.first;
    postings->places_offset = entry->places.first;
}

void ldx_postings_release(ldx_postings *postings) {
    ldx_text_window_release(&postings->pages);
    ldx_text_window_release(&postings->places);
    ldx_text_window_release(&postings->directory);
}

/* ---- Pages ---- */

static inline uint32_t unpack(const uint8_t *bytes, size_t at, unsigned width) {
    uint64_t bits;
    memcpy(&bits, bytes + at * width / 8, sizeof bits);
    return (uint32_t)(bits >> (at * width % 8) & ((UINT64_C(1) << width) - 1));
}

static void pass_rows(ldx_postings *self, size_t end) {
    uint64_t passed = 0;
    for (size_t row = self->placed; row < end; row++)
        passed += self->counts[row];
    self->places_to_skip += passed;
}

ldx_status ldx_postings_next_page(ldx_context *ctx, ldx_postings *postings) {
    pass_rows(postings, postings->count);
    uint64_t before = LDX_MIN(postings->next_page * LDX_TEXT_PAGE_ROWS, postings->entry.rows);
    size_t count = postings->count = LDX_MIN(postings->entry.rows - before, LDX_TEXT_PAGE_ROWS);
    postings->placed = 0;
    if (count == 0)
        return LDX_OK;
    const uint8_t *page;
    LDX_TRY(ldx_text_window_at(ctx, &postings->pages, postings->page_offset, &page));
    unsigned gap_bits = page[0], count_bits = page[1];
    if (gap_bits > 32 || count_bits > 31)
        return fail_damaged(ctx, postings);
    const uint8_t *gaps = page + 2, *counts = gaps + ldx_divide_up(count * gap_bits, 8);
    uint64_t next = postings->next_id;
    for (size_t at = 0; at < count; at++) {
        next += unpack(gaps, at, gap_bits);
        postings->ids[at] = (uint32_t)next++;
        postings->counts[at] = unpack(counts, at, count_bits) + 1;
    }
    postings->next_id = next;
    postings->next_page++;
    postings->page_offset += (size_t)(counts - page) + ldx_divide_up(count * count_bits, 8);
    bool is_sound = next <= postings->pages.segment->footer.ids &&
                    postings->page_offset <= postings->directory.range.first;
    return is_sound ? LDX_OK : fail_damaged(ctx, postings);
}

static ldx_status read_page_end(ldx_context *ctx, ldx_postings *self, uint64_t page,
                                page_end *end) {
    const uint8_t *bytes;
    LDX_TRY(ldx_text_window_at(ctx, &self->directory,
                               self->directory.range.first + page * LDX_TEXT_DIRECTORY_BYTES,
                               &bytes));
    ldx_cursor cursor = ldx_cursor_over(bytes, LDX_TEXT_DIRECTORY_BYTES);
    end->last_id = ldx_cursor_le(&cursor, sizeof(uint32_t));
    end->pages = self->entry.postings.first + ldx_cursor_le(&cursor, LDX_TEXT_OFFSET_BYTES);
    end->places = self->entry.places.first + ldx_cursor_le(&cursor, LDX_TEXT_OFFSET_BYTES);
    return LDX_OK;
}

ldx_status ldx_postings_skip_to(ldx_context *ctx, ldx_postings *postings, uint64_t id) {
    if (postings->directory.range.count == 0 || id == 0)
        return ldx_postings_next_page(ctx, postings);
    /* Steps double until one goes too far, and then the range is halved. */
    uint64_t low = postings->next_page, high = ldx_text_pages(postings->entry.rows);
    page_end end;
    for (uint64_t step = 1; low < high;) {
        uint64_t page = step > 0 ? LDX_MIN(low + step, high) - 1 : (low + high) / 2;
        LDX_TRY(read_page_end(ctx, postings, page, &end));
        low = end.last_id < id ? page + 1 : low;
        high = end.last_id < id ? high : page;
        step = end.last_id < id ? 2 * step : 0;
    }
    if (low > 0) {
        LDX_TRY(read_page_end(ctx, postings, low - 1, &end));
        if (end.last_id + 1 < postings->next_id)
            return fail_damaged(ctx, postings);
        postings->next_page = low;
        postings->next_id = end.last_id + 1;
        postings->page_offset = end.pages;
        postings->places_offset = end.places;
        postings->count = postings->placed = postings->places_to_skip = 0;
    }
    return ldx_postings_next_page(ctx, postings);
}

ldx_status ldx_postings_check_page(ldx_context *ctx, ldx_postings *postings) {
    page_end end = {.last_id = postings->next_id - 1,
                    .pages = postings->page_offset,
                    .places = postings->places_offset},
             stated = end;
    if (postings->directory.range.count > 0)
        LDX_TRY(read_page_end(ctx, postings, postings->next_page - 1, &stated));
    bool is_last = postings->next_page == ldx_text_pages(postings->entry.rows);
    bool is_sound = memcmp(&end, &stated, sizeof end) == 0 &&
                    (!is_last || (end.pages == postings->directory.range.first &&
                                  end.places == ldx_range_end(postings->entry.places)));
    return is_sound ? LDX_OK : fail_damaged(ctx, postings);
}

/* ---- Places ---- */

static ldx_status skip_places(ldx_context *ctx, ldx_postings *self) {
    const uint64_t low_bits = UINT64_C(0x0101010101010101);
    while (self->places_to_skip > 0) {
        const uint8_t *bytes;
        LDX_TRY(ldx_text_window_at(ctx, &self->places, self->places_offset, &bytes));
        uint64_t eight;
        memcpy(&eight, bytes, sizeof eight);
        /* Each byte gets the number of varints that end at or before it. */
        uint64_t ended = (~eight >> 7 & low_bits) * low_bits, all = ended >> 56;
        if (all < self->places_to_skip) {
            self->places_offset += sizeof eight;
            self->places_to_skip -= all;
        } else {
            uint64_t reached = (ended + (0x80 - self->places_to_skip) * low_bits) & 0x80 * low_bits;
            self->places_offset += (size_t)__builtin_ctzll(reached) / 8 + 1;
            self->places_to_skip = 0;
        }
    }
    return LDX_OK;
}

ldx_status ldx_postings_open_places(ldx_context *ctx, ldx_postings *postings, size_t row,
                                    ldx_places *places) {
    pass_rows(postings, row);
    LDX_TRY(skip_places(ctx, postings));
    *places = (ldx_places){.left = postings->counts[row]};
    postings->places_to_skip = places->left;
    postings->placed = row + 1;
    return LDX_OK;
}

ldx_status ldx_postings_next_place(ldx_context *ctx, ldx_postings *postings, ldx_places *places) {
    const uint8_t *bytes;
    LDX_TRY(ldx_text_window_at(ctx, &postings->places, postings->places_offset, &bytes));
    ldx_cursor cursor = ldx_cursor_over(bytes, 5);
    uint64_t step = ldx_cursor_varint(&cursor);
    bool is_first = places->left == postings->counts[postings->placed - 1];
    if (cursor.failed || places->last + step > INT32_MAX || (step == 0 && !is_first))
        return fail_damaged(ctx, postings);
    postings->places_offset += (size_t)(cursor.at - bytes);
    postings->places_to_skip--;
    places->last += (uint32_t)step;
    places->left--;
    return LDX_OK;
}
