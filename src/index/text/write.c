/* Places go straight to the output. The sections that grow beside them wait in spools. */
#include "index/text/write.h"

#include "base/call.h"
#include "base/memory.h"

enum { STAGED_BYTES = 64 << 10, MOST_PLACE_BYTES = 5, PIECE = 512 };

typedef struct encoder {
    ldx_term_sink sink;
    ldx_text_output output;
    ldx_text_footer footer;
    uint64_t written;
    size_t staged; /* bytes of `stage` that are still to be written */
    ldx_spool postings, dictionary;
    ldx_buffer block_index, block, directory;

    ldx_word term, last_term, first_of_block;
    uint64_t postings_start, places_start, rows; /* of the term */
    ldx_occurrence last;
    uint32_t last_of_page; /* of the page before */
    size_t count;
    uint32_t ids[LDX_TEXT_PAGE_ROWS], counts[LDX_TEXT_PAGE_ROWS];
    uint8_t stage[STAGED_BYTES + PIECE * MOST_PLACE_BYTES + LDX_VARINT_BYTES];
} encoder;

static ldx_status write_bytes(ldx_context *ctx, encoder *self, const void *bytes, size_t size) {
    self->written += size;
    if (size == 0)
        return LDX_OK;
    return self->output.writer ? ldx_writer_append(ctx, self->output.writer, bytes, size)
                               : ldx_spool_append(ctx, self->output.spool, bytes, size);
}

static ldx_status write_stage(ldx_context *ctx, encoder *self) {
    size_t size = self->staged;
    self->staged = 0;
    return write_bytes(ctx, self, self->stage, size);
}

/* ---- Postings ---- */

static uint8_t width_of(const uint32_t *values, size_t count) {
    uint32_t bits = 0;
    for (size_t at = 0; at < count; at++)
        bits |= values[at];
    return bits ? (uint8_t)(32 - __builtin_clz(bits)) : 0;
}

/* May write 8 bytes past the end that it gives. */
static uint8_t *pack(const uint32_t *values, size_t count, unsigned width, uint8_t *to) {
    uint64_t pending = 0;
    unsigned bits = 0;
    for (size_t at = 0; at < count; at++) {
        pending |= (uint64_t)values[at] << bits;
        bits += width;
        memcpy(to, &pending, sizeof pending);
        to += bits / 8;
        pending >>= bits & ~7u;
        bits %= 8;
    }
    memcpy(to, &pending, sizeof pending);
    return to + (bits > 0);
}

static ldx_status write_page(ldx_context *ctx, encoder *self) {
    uint8_t page[2 + 2 * sizeof self->ids + sizeof(uint64_t)];
    size_t count = self->count;
    for (size_t at = 0; at < count; at++) {
        uint32_t id = self->ids[at];
        self->ids[at] = id - self->last_of_page - 1;
        self->last_of_page = id;
        self->counts[at]--;
    }
    page[0] = width_of(self->ids, count);
    page[1] = width_of(self->counts, count);
    uint8_t *end = pack(self->counts, count, page[1], pack(self->ids, count, page[0], page + 2));
    LDX_TRY(ldx_spool_append(ctx, &self->postings, page, (size_t)(end - page)));
    self->rows += count;
    self->count = 0;
    if (self->rows < LDX_TEXT_PAGE_ROWS)
        return LDX_OK;
    ldx_buffer_put_le(ctx, &self->directory, self->last_of_page, sizeof(uint32_t));
    ldx_buffer_put_le(ctx, &self->directory, ldx_spool_size(&self->postings) - self->postings_start,
                      LDX_TEXT_OFFSET_BYTES);
    ldx_buffer_put_le(ctx, &self->directory, self->written + self->staged - self->places_start,
                      LDX_TEXT_OFFSET_BYTES);
    return ldx_buffer_status(ctx, &self->directory);
}

static ldx_status begin_term(ldx_context *ctx, ldx_term_sink *sink, ldx_bytes term) {
    (void)ctx;
    encoder *self = (encoder *)sink;
    ldx_word_set(&self->term, term.data, term.size);
    self->postings_start = ldx_spool_size(&self->postings);
    self->places_start = self->written + self->staged;
    self->rows = 0;
    self->last = LDX_BEFORE_OCCURRENCES;
    self->last_of_page = UINT32_MAX;
    self->directory.size = 0;
    return LDX_OK;
}

static ldx_status add_piece(ldx_context *ctx, encoder *self, const ldx_occurrence *occurrences,
                            size_t count) {
    uint8_t *to = self->stage + self->staged;
    ldx_occurrence last = self->last;
    size_t rows = self->count;
    for (size_t at = 0; at < count; last = occurrences[at++]) {
        uint32_t id = ldx_occurrence_id(occurrences[at]);
        bool is_new = id != ldx_occurrence_id(last);
        if (is_new && rows == LDX_TEXT_PAGE_ROWS) {
            self->staged = (size_t)(to - self->stage);
            self->count = rows;
            LDX_TRY(write_page(ctx, self));
            rows = 0;
        }
        rows += is_new;
        self->ids[rows - 1] = id;
        self->counts[rows - 1] = (is_new ? 0 : self->counts[rows - 1]) + 1;
        to = ldx_write_varint(to, (uint32_t)occurrences[at] - (is_new ? 0 : (uint32_t)last));
    }
    self->last = last;
    self->count = rows;
    self->staged = (size_t)(to - self->stage);
    return self->staged >= STAGED_BYTES ? write_stage(ctx, self) : LDX_OK;
}

static ldx_status add_occurrences(ldx_context *ctx, ldx_term_sink *sink,
                                  const ldx_occurrence *occurrences, size_t count) {
    for (size_t at = 0; at < count; at += PIECE)
        LDX_TRY(add_piece(ctx, (encoder *)sink, occurrences + at, LDX_MIN(count - at, PIECE)));
    return LDX_OK;
}

/* ---- The dictionary ---- */

static ldx_status write_block(ldx_context *ctx, encoder *self) {
    size_t size = self->block.size;
    if (size == 0)
        return LDX_OK;
    ldx_buffer_put_varint(ctx, &self->block_index, size);
    ldx_buffer_put_le(ctx, &self->block_index, self->first_of_block.size, 1);
    ldx_buffer_put(ctx, &self->block_index, self->first_of_block.text, self->first_of_block.size);
    LDX_TRY(ldx_buffer_status(ctx, &self->block_index));
    self->block.size = 0;
    return ldx_spool_append(ctx, &self->dictionary, self->block.data, size);
}

static ldx_status end_term(ldx_context *ctx, ldx_term_sink *sink) {
    encoder *self = (encoder *)sink;
    const ldx_word *term = &self->term;
    LDX_TRY(write_page(ctx, self));
    if (ldx_text_directory_bytes(self->rows) > 0)
        LDX_TRY(ldx_spool_append(ctx, &self->postings, self->directory.data, self->directory.size));
    LDX_TRY(ldx_buffer_reserve(ctx, &self->block, 2 + term->size + 5 * (size_t)LDX_VARINT_BYTES));
    uint8_t *to = self->block.data + self->block.size;
    size_t shared = 0;
    if (self->block.size == 0) {
        to = ldx_write_varint(ldx_write_varint(to, self->postings_start), self->places_start);
        self->first_of_block = *term;
    } else {
        while (shared < self->last_term.size && term->text[shared] == self->last_term.text[shared])
            shared++;
    }
    *to++ = (uint8_t)shared;
    *to++ = (uint8_t)(term->size - shared);
    memcpy(to, term->text + shared, term->size - shared);
    to = ldx_write_varint(to + term->size - shared, self->rows);
    to = ldx_write_varint(to, ldx_spool_size(&self->postings) - self->postings_start);
    to = ldx_write_varint(to, self->written + self->staged - self->places_start);
    self->block.size = (size_t)(to - self->block.data);
    ldx_word_set(&self->last_term, term->text, term->size);
    self->footer.terms++;
    return self->block.size >= LDX_TEXT_DICTIONARY_BLOCK_BYTES ? write_block(ctx, self) : LDX_OK;
}

/* ---- The file ---- */

static ldx_status write_spool(ldx_context *ctx, encoder *self, ldx_spool *spool) {
    for (uint64_t at = 0, size = ldx_spool_size(spool); at < size; at += STAGED_BYTES) {
        self->staged = LDX_MIN(size - at, STAGED_BYTES);
        LDX_TRY(ldx_spool_read(ctx, spool, at, self->staged, self->stage));
        LDX_TRY(write_stage(ctx, self));
        LDX_TRY(ldx_poll(ctx));
    }
    ldx_spool_release(spool);
    return LDX_OK;
}

static ldx_status write_lengths(ldx_context *ctx, encoder *self, const ldx_text_content *content) {
    uint8_t bits = width_of(content->lengths, content->ids);
    uint32_t size = self->footer.length_bytes = bits <= 8 ? 1 : bits <= 16 ? 2 : 4;
    for (uint64_t id = 0; id < content->ids; id++) {
        memcpy(self->stage + self->staged, &content->lengths[id], sizeof(uint32_t));
        self->staged += size;
        self->footer.rows += content->lengths[id] > 0;
        if (self->staged >= STAGED_BYTES)
            LDX_TRY(write_stage(ctx, self));
    }
    return write_stage(ctx, self);
}

static ldx_status write_sections(ldx_context *ctx, encoder *self, const ldx_text_content *content) {
    uint64_t *ends = self->footer.ends;
    LDX_TRY(ldx_analysis_fingerprint(ctx, &content->analysis, &self->footer.fingerprint));
    LDX_TRY(ldx_merge_runs(ctx, content->runs, content->run_count, &self->sink));
    LDX_TRY(write_block(ctx, self));
    LDX_TRY(write_stage(ctx, self));
    ends[LDX_TEXT_PLACES] = self->written;
    LDX_TRY(write_spool(ctx, self, &self->postings));
    ends[LDX_TEXT_POSTINGS] = self->written;
    LDX_TRY(write_spool(ctx, self, &self->dictionary));
    ends[LDX_TEXT_DICTIONARY] = self->written;
    LDX_TRY(write_bytes(ctx, self, self->block_index.data, self->block_index.size));
    ends[LDX_TEXT_BLOCK_INDEX] = self->written;
    LDX_TRY(write_lengths(ctx, self, content));
    ends[LDX_TEXT_LENGTHS] = self->written;
    return write_bytes(ctx, self, &self->footer, sizeof self->footer);
}

ldx_status ldx_text_write(ldx_context *ctx, const ldx_text_content *content, size_t memory,
                          ldx_text_output output) {
    encoder *self = LDX_NEW(ctx, encoder);
    if (!self)
        return LDX_NO_MEMORY;
    const ldx_analysis *analysis = &content->analysis;
    self->sink = (ldx_term_sink){.begin = begin_term, .add = add_occurrences, .end = end_term};
    self->output = output;
    self->footer = (ldx_text_footer){.ids = content->ids,
                                     .stems = analysis->stems,
                                     .drops_stop_words = analysis->drops_stop_words,
                                     .keeps_accents = analysis->keeps_accents,
                                     .analyser_version = LDX_ANALYSER_VERSION,
                                     .version = LDX_TEXT_VERSION};
    memcpy(self->footer.language, analysis->language, sizeof self->footer.language);
    memcpy(self->footer.magic, LDX_TEXT_MAGIC, sizeof self->footer.magic);
    self->postings.most_kept = self->dictionary.most_kept = memory / 4;
    ldx_status status = write_sections(ctx, self, content);
    ldx_spool_release(&self->postings);
    ldx_spool_release(&self->dictionary);
    ldx_buffer_release(&self->block_index);
    ldx_buffer_release(&self->block);
    ldx_buffer_release(&self->directory);
    ldx_free(self);
    return status;
}
