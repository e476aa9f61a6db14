/* Turns what segments know by id into lists by position. */
#include "index/text/corpus.h"

#include "base/call.h"
#include "base/memory.h"

#include <stdlib.h>

enum {
    LEAST_SPAN_ROWS = 1 << 14,
    /* So that the lists of a long query, for one span, take a small part of the memory. */
    BUDGET_BYTES_A_SPAN_ROW = 512,
    /* That making a list may take: its rows twice over, their counts, and the list. */
    MAKING_BYTES_A_ROW = 24,
    READING_BYTES = 2 << 20,
    STEPS_A_DOUBLING = 16, /* of the mean length that impacts are for */
};

/* A segment's share of a span. */
typedef struct piece {
    const ldx_mapped_index *segment;
    ldx_range ids; /* some of which may lie in other spans */
} piece;

typedef struct ldx_column_span {
    ldx_buffer pieces;
    ldx_buffer key; /* says all that its lengths depend on, and starts the keys of its lists */
    ldx_cache_owner *owner;
} ldx_column_span;

typedef struct row_total {
    ldx_cached cached;
    uint64_t rows;
} row_total;

static ldx_status failed_in_column(ldx_corpus *self, size_t column, ldx_status status) {
    if (status != LDX_OK)
        self->failed_column = column;
    return status;
}

/* ---- Spans ---- */

static ldx_status cut_spans(ldx_context *ctx, ldx_corpus *self) {
    uint64_t most = LEAST_SPAN_ROWS;
    while (most < LDX_MOST_SPAN_ROWS &&
           2 * most * BUDGET_BYTES_A_SPAN_ROW <= ldx_working_budget(ctx))
        most *= 2;
    self->span_rows = most;
    for (uint64_t first = 0, end; first < self->live->size; first = end) {
        end = LDX_MIN(first - first % most + most, self->live->size);
        for (size_t at = 0; at < self->column_count; at++)
            if (self->columns[at].cut > first)
                end = LDX_MIN(end, self->columns[at].cut);
        LDX_TRY(ldx_buffer_append(ctx, &self->spans, &(ldx_range){first, end - first},
                                  sizeof(ldx_range)));
    }
    return LDX_OK;
}

static size_t span_at(const ldx_corpus *self, uint64_t position) {
    size_t span = 0;
    for (size_t half, count = ldx_corpus_span_count(self); (half = count / 2) > 0; count -= half)
        span += ldx_corpus_span(self, span + half).first <= position ? half : 0;
    return span;
}

static ldx_status add_piece(ldx_context *ctx, ldx_column_span *span, piece added) {
    size_t count = LDX_BUFFER_COUNT(&span->pieces, piece);
    piece *last = count > 0 ? LDX_BUFFER_ITEMS(&span->pieces, piece) + count - 1 : NULL;
    if (last && last->segment == added.segment) {
        last->ids.count = ldx_range_end(added.ids) - last->ids.first;
        return LDX_OK;
    }
    span->owner = added.segment->cache;
    LDX_TRY(ldx_buffer_append(ctx, &span->key, &span->owner->serial, sizeof span->owner->serial));
    return ldx_buffer_append(ctx, &span->pieces, &added, sizeof added);
}

static ldx_status divide_segment(ldx_context *ctx, const ldx_corpus *self,
                                 ldx_corpus_column *column, const ldx_mapped_index *segment) {
    ldx_range ids = {0, ldx_id_map_limit(segment->ids)};
    for (ldx_range rows; ldx_id_map_take(segment->ids, &ids, &rows);) {
        uint64_t first_id = ids.first - rows.count;
        for (size_t span = span_at(self, rows.first); span < ldx_corpus_span_count(self); span++) {
            ldx_range own = ldx_range_overlap(rows, ldx_corpus_span(self, span));
            if (own.count == 0)
                break;
            own.first = first_id + (own.first - rows.first);
            LDX_TRY(add_piece(ctx, &column->spans[span], (piece){.segment = segment, .ids = own}));
        }
    }
    return LDX_OK;
}

static ldx_status divide_column(ldx_context *ctx, ldx_corpus *self, ldx_corpus_column *column) {
    size_t count = ldx_corpus_span_count(self);
    column->spans = ldx_alloc_zeroed(ctx, count, sizeof *column->spans);
    if (!column->spans)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < column->segment_count; at++)
        LDX_TRY(divide_segment(ctx, self, column, &column->segments[at]));
    /* No serial is 0, so that ends their list. */
    for (size_t span = 0; span < count; span++) {
        ldx_range rows = ldx_corpus_span(self, span);
        uint64_t words[] = {0, rows.first, rows.count};
        LDX_TRY(ldx_buffer_append(ctx, &column->spans[span].key, words, sizeof words));
    }
    return LDX_OK;
}

/* ---- Lengths ---- */

static void release_lengths(ldx_cached *cached) { ldx_free(((ldx_span_lengths *)cached)->of_rows); }

static ldx_status read_piece_lengths(ldx_context *ctx, const piece *from, ldx_range span,
                                     ldx_buffer *scratch, uint32_t *lengths) {
    ldx_index *index = from->segment->index;
    for (uint64_t first = from->ids.first; first < ldx_range_end(from->ids);
         first += LDX_MOST_SPAN_ROWS) {
        ldx_range ids = {first, LDX_MIN(ldx_range_end(from->ids) - first, LDX_MOST_SPAN_ROWS)};
        LDX_TRY(ldx_buffer_resize(ctx, scratch, ids.count * sizeof *lengths));
        uint32_t *by_id = LDX_BUFFER_ITEMS(scratch, uint32_t);
        LDX_TRY(index->kind->text->read_lengths(ctx, index, ids, by_id));
        for (ldx_range rows; ldx_id_map_take(from->segment->ids, &ids, &rows);) {
            ldx_range own = ldx_range_overlap(rows, span);
            if (own.count > 0)
                memcpy(lengths + (own.first - span.first),
                       by_id + (ids.first - rows.count - first) + (own.first - rows.first),
                       own.count * sizeof *lengths);
        }
    }
    return LDX_OK;
}

static ldx_status fill_lengths(ldx_context *ctx, const ldx_column_span *own, ldx_range span,
                               ldx_span_lengths *lengths) {
    /* They are read at random, and a block of the largest size gets huge pages. */
    size_t room = span.count > LDX_MOST_SPAN_ROWS / 2 ? LDX_MOST_SPAN_ROWS : span.count;
    lengths->of_rows = ldx_alloc_zeroed(ctx, room, sizeof *lengths->of_rows);
    if (!lengths->of_rows)
        return LDX_NO_MEMORY;
    lengths->cached.bytes += room * sizeof *lengths->of_rows;
    ldx_buffer scratch = {0};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < LDX_BUFFER_COUNT(&own->pieces, piece); at++)
        status = read_piece_lengths(ctx, LDX_BUFFER_ITEMS(&own->pieces, piece) + at, span, &scratch,
                                    lengths->of_rows);
    ldx_buffer_release(&scratch);
    uint64_t rows = 0, terms = 0;
    for (size_t row = 0; row < span.count; row++) {
        rows += lengths->of_rows[row] > 0;
        terms += lengths->of_rows[row];
    }
    lengths->rows = rows;
    lengths->terms = terms;
    return status;
}

ldx_status ldx_corpus_lengths(ldx_context *ctx, ldx_corpus *corpus, size_t column, size_t span,
                              ldx_span_lengths **lengths) {
    const ldx_column_span *own = &corpus->columns[column].spans[span];
    *lengths = ldx_cache_find(own->owner, ldx_buffer_bytes(&own->key));
    if (*lengths)
        return LDX_OK;
    *lengths = ldx_cached_new(ctx, sizeof **lengths, ldx_buffer_bytes(&own->key), release_lengths);
    if (!*lengths)
        return LDX_NO_MEMORY;
    LDX_TRY(failed_in_column(corpus, column,
                             fill_lengths(ctx, own, ldx_corpus_span(corpus, span), *lengths)));
    *lengths = ldx_cache_add(own->owner, *lengths);
    return LDX_OK;
}

/* ---- Work on many spans ---- */

/* Of no more at once than the memory allows. */
typedef struct span_loop {
    ldx_item_fn run;
    void *payload;
    size_t first;
} span_loop;

static ldx_status run_later_item(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    const span_loop *loop = payload;
    return loop->run(ctx, loop->payload, loop->first + item, worker);
}

size_t ldx_corpus_workers(const ldx_context *ctx, const ldx_corpus *corpus) {
    uint64_t longest = LDX_MIN(corpus->span_rows, corpus->live->size);
    return ldx_working_budget(ctx) / 4 / (READING_BYTES + longest * MAKING_BYTES_A_ROW) + 1;
}

static ldx_status for_many_spans(ldx_context *ctx, const ldx_corpus *self, size_t count,
                                 ldx_item_fn run, void *payload) {
    size_t most = ldx_corpus_workers(ctx, self);
    if (!self->is_remote)
        return ldx_parallel_within(ctx, LDX_MIN(most, ldx_thread_count(ctx)), count, run, payload);
    for (span_loop loop = {.run = run, .payload = payload}; loop.first < count; loop.first += most)
        LDX_TRY(ldx_parallel_waits(ctx, LDX_MIN(count - loop.first, most), run_later_item, &loop));
    return LDX_OK;
}

typedef struct measuring {
    ldx_corpus *corpus;
    size_t column;
    atomic_uint_fast64_t rows, terms;
} measuring;

static ldx_status measure_span(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    measuring *work = payload;
    ldx_span_lengths *lengths;
    ldx_status status = ldx_corpus_lengths(ctx, work->corpus, work->column, item, &lengths);
    if (status == LDX_OK) {
        ldx_range span = ldx_corpus_span(work->corpus, item), live = {.first = span.first};
        uint64_t rows = lengths->rows, terms = lengths->terms;
        for (uint64_t row = span.first; row < ldx_range_end(span); row = ldx_range_end(live)) {
            if (!ldx_rowset_next_run(work->corpus->live, ldx_range_end(span), &live))
                live = (ldx_range){.first = ldx_range_end(span)};
            for (; row < live.first; row++) {
                rows -= lengths->of_rows[row - span.first] > 0;
                terms -= lengths->of_rows[row - span.first];
            }
        }
        work->rows += rows;
        work->terms += terms;
    }
    ldx_cached_drop(lengths);
    return status;
}

ldx_status ldx_corpus_init(ldx_context *ctx, ldx_corpus *corpus) {
    ldx_cache_owner_init(ctx, &corpus->cache);
    corpus->live_count = ldx_rowset_count(corpus->live);
    LDX_TRY(cut_spans(ctx, corpus));
    for (size_t at = 0; at < corpus->column_count; at++) {
        ldx_corpus_column *column = &corpus->columns[at];
        measuring work = {.corpus = corpus, .column = at};
        LDX_TRY(divide_column(ctx, corpus, column));
        LDX_TRY(for_many_spans(ctx, corpus, ldx_corpus_span_count(corpus), measure_span, &work));
        column->rows = work.rows;
        column->mean_length = work.rows > 0 ? (double)work.terms / (double)work.rows : 1;
        column->bounding_length =
            exp2(ceil(log2(column->mean_length) * STEPS_A_DOUBLING) / STEPS_A_DOUBLING);
    }
    return LDX_OK;
}

void ldx_corpus_release(ldx_corpus *corpus) {
    ldx_cache_owner_release(&corpus->cache);
    for (size_t at = 0; at < corpus->column_count; at++) {
        ldx_column_span *spans = corpus->columns[at].spans;
        for (size_t span = 0; spans && span < ldx_corpus_span_count(corpus); span++) {
            ldx_buffer_release(&spans[span].pieces);
            ldx_buffer_release(&spans[span].key);
        }
        ldx_free(spans);
    }
    ldx_buffer_release(&corpus->spans);
}

/* ---- Lists ---- */

/* Rows mostly come in order. Once too many have not, they are added up in `counts`. */
typedef struct gatherer {
    ldx_range span;
    const ldx_id_map *ids;
    ldx_id_run run;
    ldx_buffer rows; /* of ldx_row_count */
    uint64_t next_row;
    bool is_unordered;
    uint32_t *counts;
} gatherer;

static ldx_status add_up(ldx_context *ctx, gatherer *self) {
    if (!self->counts &&
        !(self->counts = ldx_alloc_zeroed(ctx, self->span.count, sizeof(uint32_t))))
        return LDX_NO_MEMORY;
    const ldx_row_count *rows = LDX_BUFFER_ITEMS(&self->rows, ldx_row_count);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->rows, ldx_row_count); at++)
        self->counts[rows[at] >> 32] += (uint32_t)rows[at];
    self->rows.size = 0;
    return LDX_OK;
}

static ldx_status gather(ldx_context *ctx, void *payload, const uint32_t *ids,
                         const uint32_t *counts, size_t count) {
    gatherer *self = payload;
    LDX_TRY(ldx_buffer_reserve(ctx, &self->rows, count * sizeof(ldx_row_count)));
    ldx_row_count *first = (ldx_row_count *)(void *)(self->rows.data + self->rows.size),
                  *to = first;
    ldx_id_run run = self->run;
    ldx_range span = self->span;
    uint64_t next_row = self->next_row;
    bool is_unordered = false;
    for (size_t at = 0; at < count; at++) {
        uint64_t row = ldx_id_map_next_position(self->ids, ids[at], &run) - span.first;
        if (row >= span.count)
            continue;
        is_unordered |= row < next_row;
        next_row = row + 1;
        *to++ = row << 32 | counts[at];
    }
    self->run = run;
    self->next_row = next_row;
    self->is_unordered |= is_unordered;
    self->rows.size += (size_t)(to - first) * sizeof *to;
    return self->is_unordered && self->rows.size > span.count ? add_up(ctx, self) : LDX_OK;
}

static int compare_rows(const void *left, const void *right) {
    ldx_row_count a = *(const ldx_row_count *)left, b = *(const ldx_row_count *)right;
    return (a > b) - (a < b);
}

static ldx_status put_in_order(ldx_context *ctx, gatherer *self) {
    enum { SORTED_ONE_IN = 128 };
    ldx_row_count *rows = LDX_BUFFER_ITEMS(&self->rows, ldx_row_count);
    size_t count = LDX_BUFFER_COUNT(&self->rows, ldx_row_count), kept = 0;
    if (!self->counts && count < self->span.count / SORTED_ONE_IN) {
        qsort(rows, count, sizeof *rows, compare_rows);
        for (size_t at = 0; at < count; at++)
            if (kept > 0 && rows[kept - 1] >> 32 == rows[at] >> 32)
                rows[kept - 1] += (uint32_t)rows[at];
            else
                rows[kept++] = rows[at];
    } else {
        LDX_TRY(add_up(ctx, self));
        for (size_t row = 0; row < self->span.count; row++)
            kept += self->counts[row] > 0;
        LDX_TRY(ldx_buffer_reserve(ctx, &self->rows, (kept + 1) * sizeof *rows));
        rows = LDX_BUFFER_ITEMS(&self->rows, ldx_row_count);
        for (uint64_t row = 0; row<self->span.count; rows += self->counts[row++]> 0)
            *rows = row << 32 | self->counts[row];
    }
    self->rows.size = kept * sizeof *rows;
    return LDX_OK;
}

static ldx_status gather_span(ldx_context *ctx, const ldx_column_span *own, ldx_bytes pattern,
                              gatherer *found) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&own->pieces, piece); at++) {
        const piece *from = LDX_BUFFER_ITEMS(&own->pieces, piece) + at;
        ldx_index *index = from->segment->index;
        found->ids = from->segment->ids;
        found->run = (ldx_id_run){0};
        LDX_TRY(index->kind->text->find(ctx, index, pattern, from->ids, gather, found));
    }
    return found->is_unordered ? put_in_order(ctx, found) : LDX_OK;
}

ldx_status ldx_corpus_list(ldx_context *ctx, ldx_corpus *corpus, size_t column, size_t span,
                           ldx_bytes pattern, ldx_buffer *key, ldx_text_list **list) {
    const ldx_column_span *own = &corpus->columns[column].spans[span];
    double mean_length = corpus->columns[column].bounding_length;
    *list = NULL;
    key->size = 0;
    ldx_buffer_put(ctx, key, own->key.data, own->key.size);
    ldx_buffer_put(ctx, key, &mean_length, sizeof mean_length);
    ldx_buffer_put(ctx, key, pattern.data, pattern.size);
    LDX_TRY(ldx_buffer_status(ctx, key));
    *list = ldx_cache_find(own->owner, ldx_buffer_bytes(key));
    if (*list)
        return LDX_OK;
    gatherer found = {.span = ldx_corpus_span(corpus, span)};
    ldx_span_lengths *lengths = NULL;
    ldx_status status = failed_in_column(corpus, column, gather_span(ctx, own, pattern, &found));
    if (status == LDX_OK && found.rows.size > 0)
        status = ldx_corpus_lengths(ctx, corpus, column, span, &lengths);
    if (status == LDX_OK) {
        ldx_list_input input = {.rows = LDX_BUFFER_ITEMS(&found.rows, ldx_row_count),
                                .count = LDX_BUFFER_COUNT(&found.rows, ldx_row_count),
                                .lengths = lengths ? lengths->of_rows : NULL,
                                .span_rows = found.span.count,
                                .mean_length = mean_length};
        *list = ldx_text_list_new(ctx, ldx_buffer_bytes(key), &input);
        status = *list ? LDX_OK : LDX_NO_MEMORY;
    }
    if (status == LDX_OK)
        *list = ldx_cache_add(own->owner, *list);
    ldx_cached_drop(lengths);
    ldx_buffer_release(&found.rows);
    ldx_free(found.counts);
    return status;
}

/* ---- Counts of rows ---- */

typedef struct missing_total {
    size_t term;
    atomic_uint_fast64_t rows;
} missing_total;

typedef struct counting {
    ldx_corpus *corpus;
    const ldx_text_query *query;
    ldx_buffer missing; /* of missing_total */
} counting;

static ldx_status count_in_span(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const counting *work = payload;
    ldx_corpus *corpus = work->corpus;
    size_t count = LDX_BUFFER_COUNT(&work->missing, missing_total), span = item / count;
    missing_total *total = LDX_BUFFER_ITEMS(&work->missing, missing_total) + item % count;
    const ldx_query_term *term =
        LDX_BUFFER_ITEMS(&work->query->terms, ldx_query_term) + total->term;
    ldx_buffer key = {0};
    ldx_text_list *list;
    ldx_status status = ldx_corpus_list(ctx, corpus, term->column, span,
                                        ldx_query_pattern(work->query, term), &key, &list);
    if (status == LDX_OK) {
        uint64_t first = ldx_corpus_span(corpus, span).first, rows = list->count;
        for (size_t at = 0; corpus->live_count < corpus->live->size && at < list->count; at++)
            rows -= !ldx_rowset_contains(corpus->live, first + ldx_posting_row(list->postings[at]));
        total->rows += rows;
    }
    ldx_cached_drop(list);
    ldx_buffer_release(&key);
    return status;
}

static ldx_status make_total_key(ldx_context *ctx, const ldx_text_query *query, size_t at,
                                 ldx_buffer *key) {
    const ldx_query_term *term = LDX_BUFFER_ITEMS(&query->terms, ldx_query_term) + at;
    key->size = 0;
    ldx_buffer_put(ctx, key, &term->column, sizeof term->column);
    ldx_buffer_put(ctx, key, ldx_query_pattern(query, term).data, term->size);
    return ldx_buffer_status(ctx, key);
}

static ldx_status count_rows(ldx_context *ctx, counting *work, ldx_buffer *key, uint64_t *rows) {
    ldx_corpus *corpus = work->corpus;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&work->query->terms, ldx_query_term); at++) {
        LDX_TRY(make_total_key(ctx, work->query, at, key));
        row_total *known = ldx_cache_find(&corpus->cache, ldx_buffer_bytes(key));
        if (known)
            rows[at] = known->rows;
        else
            LDX_TRY(ldx_buffer_append(ctx, &work->missing, &(missing_total){.term = at},
                                      sizeof(missing_total)));
        ldx_cached_drop(known);
    }
    size_t count = LDX_BUFFER_COUNT(&work->missing, missing_total);
    if (count > 0)
        LDX_TRY(for_many_spans(ctx, corpus, count * ldx_corpus_span_count(corpus), count_in_span,
                               work));
    for (size_t at = 0; at < count; at++) {
        const missing_total *total = LDX_BUFFER_ITEMS(&work->missing, missing_total) + at;
        LDX_TRY(make_total_key(ctx, work->query, total->term, key));
        row_total *made = ldx_cached_new(ctx, sizeof *made, ldx_buffer_bytes(key), NULL);
        if (!made)
            return LDX_NO_MEMORY;
        rows[total->term] = made->rows = total->rows;
        ldx_cached_drop(ldx_cache_add(&corpus->cache, made));
    }
    return LDX_OK;
}

ldx_status ldx_corpus_count_rows(ldx_context *ctx, ldx_corpus *corpus, const ldx_text_query *query,
                                 ldx_buffer *key, uint64_t *rows) {
    counting work = {.corpus = corpus, .query = query};
    ldx_status status = count_rows(ctx, &work, key, rows);
    ldx_buffer_release(&work.missing);
    return status;
}
