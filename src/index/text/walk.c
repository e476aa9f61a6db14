#include "index/text/walk.h"

#include "base/call.h"
#include "base/memory.h"
#include "index/text/postings.h"

enum { BATCH = 512, POLL_BATCHES = 256 };

typedef struct walker {
    ldx_dictionary_reader terms;
    ldx_postings postings;
    ldx_occurrences_fn visit;
    void *payload;
    size_t batches, filled;
    ldx_occurrence batch[BATCH];
} walker;

static ldx_status flush(ldx_context *ctx, walker *self) {
    size_t count = self->filled;
    self->filled = 0;
    if (++self->batches % POLL_BATCHES == 0)
        LDX_TRY(ldx_poll(ctx));
    return self->visit(ctx, self->payload, &self->terms.term, self->batch, count);
}

static ldx_status walk_term(ldx_context *ctx, walker *self) {
    ldx_postings *postings = &self->postings;
    ldx_postings_start(postings, &self->terms.entry);
    LDX_TRY(ldx_postings_next_page(ctx, postings));
    while (postings->count > 0) {
        for (size_t row = 0; row < postings->count; row++) {
            ldx_places places;
            LDX_TRY(ldx_postings_open_places(ctx, postings, row, &places));
            while (places.left > 0) {
                if (self->filled == BATCH)
                    LDX_TRY(flush(ctx, self));
                LDX_TRY(ldx_postings_next_place(ctx, postings, &places));
                self->batch[self->filled++] = ldx_occurrence_of(postings->ids[row], places.last);
            }
        }
        LDX_TRY(ldx_postings_check_page(ctx, postings));
        LDX_TRY(ldx_postings_next_page(ctx, postings));
    }
    return flush(ctx, self);
}

ldx_status ldx_text_walk(ldx_context *ctx, ldx_text_segment *segment, ldx_occurrences_fn visit,
                         void *payload) {
    walker self = {.visit = visit, .payload = payload};
    ldx_term_entry all = {.postings = ldx_text_section_of(segment, LDX_TEXT_POSTINGS),
                          .places = ldx_text_section_of(segment, LDX_TEXT_PLACES)};
    ldx_dictionary_reader_init(&self.terms, segment, ldx_bytes_of(""), true);
    ldx_postings_init(&self.postings, segment, &all, false);
    self.postings.directory.is_cached = false;
    uint64_t terms = 0, postings_end = all.postings.first, places_end = 0;
    ldx_status status = LDX_OK;
    for (bool found; status == LDX_OK &&
                     (status = ldx_dictionary_next(ctx, &self.terms, &found)) == LDX_OK && found;
         terms++) {
        const ldx_term_entry *entry = &self.terms.entry;
        status = entry->postings.first == postings_end && entry->places.first == places_end
                     ? walk_term(ctx, &self)
                     : ldx_text_fail_damaged(ctx, segment, "terms that are out of order");
        postings_end = ldx_range_end(entry->postings);
        places_end = ldx_range_end(entry->places);
    }
    if (status == LDX_OK && (terms != segment->footer.terms || places_end != all.places.count ||
                             postings_end != ldx_range_end(all.postings)))
        status = ldx_text_fail_damaged(ctx, segment, "fewer or more terms than its footer says");
    ldx_postings_release(&self.postings);
    ldx_dictionary_reader_release(&self.terms);
    return status;
}

static ldx_status count_down(ldx_context *ctx, void *payload, const ldx_word *term,
                             ldx_occurrence *occurrences, size_t count) {
    (void)ctx, (void)term;
    uint32_t *unseen = payload;
    for (size_t at = 0; at < count; at++)
        unseen[ldx_occurrence_id(occurrences[at])]--;
    return LDX_OK;
}

static ldx_status check_lengths(ldx_context *ctx, const ldx_mapped_index *mapped, uint32_t *lengths,
                                ldx_rowset *held) {
    ldx_text_segment *segment = (ldx_text_segment *)mapped->index;
    uint64_t ids = segment->footer.ids, rows = 0;
    LDX_TRY(ldx_text_read_lengths(ctx, segment, (ldx_range){0, ids}, lengths));
    ldx_id_run run = {0};
    for (uint64_t id = 0; id < ids; id++) {
        if (lengths[id] == 0)
            continue;
        lengths[id]--;
        rows++;
        LDX_TRY(ldx_rowset_add(ctx, held, ldx_id_map_next_position(mapped->ids, id, &run)));
    }
    LDX_TRY(ldx_text_walk(ctx, segment, count_down, lengths));
    bool agree = rows == segment->footer.rows;
    for (uint64_t id = 0; id < ids; id++)
        agree &= lengths[id] == 0;
    return agree ? LDX_OK
                 : ldx_text_fail_damaged(ctx, segment, "lengths that differ from its rows' terms");
}

ldx_status ldx_text_verify(ldx_context *ctx, const ldx_mapped_index *segment, ldx_rowset *held) {
    uint32_t *lengths =
        ldx_alloc(ctx, ((ldx_text_segment *)segment->index)->footer.ids, sizeof *lengths);
    ldx_status status = lengths ? check_lengths(ctx, segment, lengths, held) : LDX_NO_MEMORY;
    ldx_free(lengths);
    return status;
}
