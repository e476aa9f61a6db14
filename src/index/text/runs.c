/* Runs hold long stretches of rows that no other has, so a merge takes from one run for as long as
 * it leads, and only then goes back to its heap. */
#include "index/text/runs.h"

#include "base/call.h"
#include "base/memory.h"
#include "index/text/words.h"

enum { BATCH = 512, LOOK_AHEAD = BATCH * LDX_MOST_OCCURRENCE_BYTES + LDX_MOST_WORD_BYTES + 2 };

/* ---- Writing ---- */

static ldx_status begin_term(ldx_context *ctx, ldx_term_sink *sink, ldx_bytes term) {
    ldx_run_writer *self = (ldx_run_writer *)sink;
    self->last = LDX_BEFORE_OCCURRENCES;
    LDX_TRY(ldx_spool_append(ctx, self->spool, &(uint8_t){(uint8_t)term.size}, 1));
    return ldx_spool_append(ctx, self->spool, term.data, term.size);
}

static ldx_status add_occurrences(ldx_context *ctx, ldx_term_sink *sink,
                                  const ldx_occurrence *occurrences, size_t count) {
    ldx_run_writer *self = (ldx_run_writer *)sink;
    uint8_t bytes[BATCH * LDX_MOST_OCCURRENCE_BYTES + LDX_VARINT_BYTES];
    for (size_t first = 0; first < count; first += BATCH) {
        uint8_t *to = bytes;
        for (size_t at = first; at < LDX_MIN(count, first + BATCH); self->last = occurrences[at++])
            to = ldx_write_occurrence(to, self->last, occurrences[at]);
        LDX_TRY(ldx_spool_append(ctx, self->spool, bytes, (size_t)(to - bytes)));
    }
    return LDX_OK;
}

static ldx_status end_term(ldx_context *ctx, ldx_term_sink *sink) {
    return ldx_spool_append(ctx, ((ldx_run_writer *)sink)->spool, "", 1);
}

ldx_run_writer ldx_run_writer_of(ldx_spool *spool) {
    return (ldx_run_writer){.sink = {.begin = begin_term, .add = add_occurrences, .end = end_term},
                            .spool = spool};
}

/* ---- Reading ---- */

/* Ascending occurrences of one term. They end at a zero, or at `stop`. */
typedef struct stretch {
    ldx_occurrence current;
    const uint8_t *at, *stop;
    struct run_reader *reader; /* NULL if all of it is in memory */
} stretch;

typedef struct run_reader {
    stretch stretch;
    ldx_text_run unread;
    uint8_t *bytes, *end;
    size_t term_size; /* 0 after the last */
    uint8_t term[LDX_MOST_WORD_BYTES];
} run_reader;

static inline uint64_t read_varint(const uint8_t **from) {
    const uint8_t *at = *from;
    uint64_t value = *at++;
    if (value >= 0x80) {
        value &= 0x7F;
        unsigned shift = 7;
        for (; *at >= 0x80; shift += 7)
            value |= (uint64_t)(*at++ & 0x7F) << shift;
        value |= (uint64_t)*at++ << shift;
    }
    *from = at;
    return value;
}

/* False at the end. */
static inline bool advance(stretch *self) {
    if (self->at == self->stop)
        return false;
    uint64_t code = read_varint(&self->at);
    if (code & 1)
        self->current =
            ldx_occurrence_of(ldx_occurrence_id(self->current) + (uint32_t)read_varint(&self->at),
                              (uint32_t)(code >> 1));
    else
        self->current += code >> 1;
    return code != 0;
}

/* Afterwards a batch of occurrences, or a term and its first, can be read without a check. */
static ldx_status refill(ldx_context *ctx, run_reader *self) {
    size_t left = (size_t)(self->end - self->stretch.at);
    ldx_range *unread = &self->unread.bytes;
    if (left >= LOOK_AHEAD || unread->count == 0)
        return LDX_OK;
    size_t size = LDX_MIN(LDX_RUN_READ_BYTES - left, unread->count);
    self->stretch.at = memmove(self->bytes, self->stretch.at, left);
    self->end = self->bytes + left + size;
    LDX_TRY(ldx_spool_read(ctx, self->unread.spool, unread->first, size, self->bytes + left));
    *unread = (ldx_range){unread->first + size, unread->count - size};
    return ldx_progress_advance(ctx, size);
}

static ldx_status read_term(ldx_context *ctx, run_reader *self) {
    LDX_TRY(refill(ctx, self));
    stretch *own = &self->stretch;
    self->term_size = own->at < self->end ? *own->at++ : 0;
    if (self->term_size == 0)
        return LDX_OK;
    memcpy(self->term, own->at, self->term_size);
    own->at += self->term_size;
    own->current = LDX_BEFORE_OCCURRENCES;
    advance(own);
    return LDX_OK;
}

/* ---- Merging ---- */

typedef bool precedes_fn(const stretch *a, const stretch *b);

static bool occurs_earlier(const stretch *a, const stretch *b) { return a->current < b->current; }

static ldx_bytes term_of(const stretch *of) {
    return (ldx_bytes){of->reader->term, of->reader->term_size};
}

static bool has_earlier_term(const stretch *a, const stretch *b) {
    return ldx_compare_terms(term_of(a), term_of(b)) < 0;
}

static inline void sift_down(stretch **heap, size_t count, size_t at, precedes_fn *precedes) {
    stretch *moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], moved))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static void push_by_term(stretch **heap, size_t at, stretch *added) {
    for (; at > 0 && has_earlier_term(added, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
}

/* Each stretch is at its first occurrence. They stay in `heap`, in another order. */
static ldx_status merge_stretches(ldx_context *ctx, stretch **heap, size_t count,
                                  ldx_term_sink *sink) {
    ldx_occurrence batch[BATCH];
    size_t filled = 0;
    for (size_t at = count / 2; at-- > 0;)
        sift_down(heap, count, at, occurs_earlier);
    while (count > 0) {
        stretch *first = heap[0];
        ldx_occurrence limit = UINT64_MAX;
        for (size_t at = 1; at < LDX_MIN(count, 3); at++)
            limit = LDX_MIN(limit, heap[at]->current);
        if (first->reader)
            LDX_TRY(refill(ctx, first->reader));
        stretch own = *first;
        bool has_more;
        do {
            batch[filled++] = own.current;
            has_more = advance(&own);
        } while (has_more && own.current < limit && filled < BATCH);
        *first = own;
        if (!has_more) {
            heap[0] = heap[--count];
            heap[count] = first;
        }
        sift_down(heap, count, 0, occurs_earlier);
        if (filled == BATCH || count == 0) {
            LDX_TRY(sink->add(ctx, sink, batch, filled));
            filled = 0;
        }
    }
    return LDX_OK;
}

static ldx_status find_stretches(ldx_context *ctx, ldx_bytes encoded, ldx_buffer *stretches) {
    stretch all = {.current = LDX_BEFORE_OCCURRENCES, .at = encoded.data};
    for (stretch before = all; advance(&all); before = all) {
        if (all.current > before.current)
            continue;
        stretch *earlier = LDX_BUFFER_ITEMS(stretches, stretch);
        if (stretches->size > 0)
            earlier[LDX_BUFFER_COUNT(stretches, stretch) - 1].stop = before.at;
        LDX_TRY(ldx_buffer_append(ctx, stretches, &all, sizeof all));
    }
    return LDX_OK;
}

ldx_status ldx_sort_occurrences(ldx_context *ctx, ldx_bytes encoded, ldx_term_sink *sink) {
    ldx_buffer stretches = {0};
    ldx_status status = find_stretches(ctx, encoded, &stretches);
    size_t count = LDX_BUFFER_COUNT(&stretches, stretch);
    stretch **heap = status == LDX_OK ? ldx_alloc(ctx, count, sizeof(stretch *)) : NULL;
    for (size_t at = 0; heap && at < count; at++)
        heap[at] = LDX_BUFFER_ITEMS(&stretches, stretch) + at;
    status = heap ? merge_stretches(ctx, heap, count, sink) : LDX_NO_MEMORY;
    ldx_free(heap);
    ldx_buffer_release(&stretches);
    return status;
}

/* `waiting` and `taken` have room for all the readers. */
static ldx_status merge_terms(ldx_context *ctx, stretch **waiting, stretch **taken, size_t count,
                              ldx_term_sink *sink) {
    for (size_t waiting_count = 0;;) {
        for (size_t at = 0; at < count; at++) {
            LDX_TRY(read_term(ctx, taken[at]->reader));
            if (taken[at]->reader->term_size > 0)
                push_by_term(waiting, waiting_count++, taken[at]);
        }
        if (waiting_count == 0)
            return LDX_OK;
        ldx_bytes term = term_of(waiting[0]);
        for (count = 0; waiting_count > 0 && ldx_bytes_equal(term_of(waiting[0]), term); count++) {
            taken[count] = waiting[0];
            waiting[0] = waiting[--waiting_count];
            sift_down(waiting, waiting_count, 0, has_earlier_term);
        }
        LDX_TRY(sink->begin(ctx, sink, term));
        LDX_TRY(merge_stretches(ctx, taken, count, sink));
        LDX_TRY(sink->end(ctx, sink));
    }
}

ldx_status ldx_merge_runs(ldx_context *ctx, const ldx_text_run *runs, size_t count,
                          ldx_term_sink *sink) {
    run_reader *readers =
        ldx_alloc(ctx, count, sizeof(run_reader) + 2 * sizeof(stretch *) + LDX_RUN_READ_BYTES);
    if (!readers)
        return LDX_NO_MEMORY;
    stretch **waiting = (stretch **)(readers + count), **taken = waiting + count;
    for (size_t at = 0; at < count; at++) {
        uint8_t *bytes = (uint8_t *)(taken + count) + at * LDX_RUN_READ_BYTES;
        readers[at] = (run_reader){.stretch = {.at = bytes, .reader = &readers[at]},
                                   .unread = runs[at],
                                   .bytes = bytes,
                                   .end = bytes};
        taken[at] = &readers[at].stretch;
    }
    ldx_status status = merge_terms(ctx, waiting, taken, count, sink);
    ldx_free(readers);
    return status;
}
