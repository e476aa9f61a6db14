/* MaxScore, a term at a time. The terms are put in order of the most that they can add to a score,
 * and each in turn leads: its rows are the candidates, but for those that an earlier leader had. So
 * only the later terms can add to them, and rare terms set a high threshold before the long lists
 * come up. Those are then skipped whole or by blocks.
 *
 * A block's candidates go through the later terms' tables of bounds, and are dropped as soon as
 * they cannot reach the threshold. The few that are left get their exact score, in doubles and in
 * the order of the query, so it depends on nothing but the row and the corpus's statistics.
 *
 * With very many terms, a candidate goes through most of them. Once that costs more than adding up
 * their lists would, the lists that are left are added up instead, a window of rows at a time. */
#include "index/text/rank.h"

#include "base/call.h"
#include "base/memory.h"
#include "simd/kernels.h"

#include <float.h>
#include <stdlib.h>

enum {
    BATCH = 1024,
    FIRST_BATCH = 2 * LDX_LIST_BLOCK_ROWS,
    LIKELIEST = 10,
    MOST_FETCHED = 128,
    WINDOW_ROWS = 16 * BATCH,
    POLL_BLOCKS = 1 << 8,
    EVERY_BIT = 0xFF00
};
/* Covers the rounding in a sum of bounds, which are floats. */
static const double SLACK = 1.002;

typedef struct term {
    float scale; /* of an impact, as a bound on the score */
    float rest;  /* the most that the terms after it can add */
    bool is_needed;
    ldx_text_list *list;
    ldx_posting posting; /* of the row that is being scored, or 0 */
    uint32_t added;      /* postings that are in the windows so far */

    double weight;
    const ldx_query_term *asked;
} term;

typedef struct ranking {
    ldx_corpus *corpus;
    const ldx_text_request *request;
    ldx_top_k *best;
    ldx_text_report report;
    bool has_filter, filters_first;
    bool has_roles; /* some term is required or excluded */
    size_t count;
    term *terms; /* in the order of the query */
    ldx_buffer key;
    float threshold;

    /* Of the span. */
    ldx_range span;
    ldx_span_lengths *lengths[LDX_MOST_TEXT_COLUMNS];
    term **order; /* those that have rows and add to scores */
    size_t order_count, leaders;
    uint64_t rows_led, bounds_read;

    size_t batch; /* small at first, while the threshold rises fast */
    size_t candidates;
    _Alignas(64) ldx_posting rows[BATCH]; /* the leader's, or with neither impact nor count */
    float sums[BATCH];
    uint16_t entries[BATCH]; /* of the term whose bounds are added next */
} ranking;

static inline float most_of(const term *of) { return of->scale * (float)of->list->top; }

static inline ldx_posting find_row(const term *of, uint32_t row) {
    return ldx_text_list_bound(of->list, row) ? ldx_text_list_find(of->list, row) : 0;
}

static void raise_threshold(ranking *self) {
    const ldx_top_k *best = self->best;
    self->threshold = best->count < best->k ? FLT_MIN : (float)-best->hits[0].rank;
}

/* ---- Exact scores ---- */

static bool meets_roles(const ranking *self, uint32_t row) {
    for (const term *own = self->terms, *end = own + self->count; own < end;) {
        const ldx_query_term *asked = own->asked;
        bool has_clause = false;
        for (; own < end && own->asked->clause == asked->clause; own++)
            has_clause |= asked->role == LDX_EXCLUDED ? own->list->count > 0 && find_row(own, row)
                                                      : own->posting != 0;
        if (asked->role == (has_clause ? LDX_EXCLUDED : LDX_REQUIRED))
            return false;
    }
    return true;
}

static double score_of(const ranking *self, uint32_t row) {
    double score = 0;
    for (const term *own = self->terms; own < self->terms + self->count; own++) {
        if (!own->posting)
            continue;
        size_t column = own->asked->column;
        double count = ldx_text_list_count_of(own->list, own->posting);
        double length =
            self->lengths[column]->of_rows[row] / self->corpus->columns[column].mean_length;
        score +=
            own->weight * count / (count + LDX_BM25_K1 * (1 - LDX_BM25_B + LDX_BM25_B * length));
    }
    return score;
}

/* The terms before `first` have had their turn. `sum` has the impacts of those from there up to
 * `next`, and the bounds of the others. */
static void score_row(ranking *self, size_t first, size_t next, ldx_posting led, float sum) {
    uint32_t row = ldx_posting_row(led);
    uint64_t position = self->span.first + row;
    if (self->has_filter && !ldx_rowset_contains(self->request->rows, position))
        return;
    sum *= (float)SLACK; /* for what the subtractions lose */
    for (size_t at = 0; at < first; at++)
        if ((self->order[at]->posting = find_row(self->order[at], row)))
            return;
    if (ldx_posting_impact(led) > 0)
        self->order[first++]->posting = led;
    for (size_t at = first; at < self->order_count; at++) {
        term *own = self->order[at];
        uint32_t bound = ldx_text_list_bound(own->list, row);
        own->posting = bound ? ldx_text_list_find(own->list, row) : 0;
        if (at >= next)
            sum -= own->scale * (float)(bound - ldx_posting_impact(own->posting));
        if (sum < self->threshold)
            return;
    }
    if (self->has_roles && !meets_roles(self, row))
        return;
    /* As it is published, so that rows whose scores look equal are in the order of their ids. */
    float score = (float)score_of(self, row);
    self->report.rows_scored++;
    if (score > 0)
        ldx_top_k_offer(self->best, position, -score);
    raise_threshold(self);
}

/* ---- Candidates ---- */

static void keep_passing(ranking *self) {
    size_t kept = 0;
    for (size_t at = 0; at < self->candidates; at++) {
        self->rows[kept] = self->rows[at];
        self->sums[kept] = self->sums[at];
        kept += ldx_rowset_contains(self->request->rows,
                                    self->span.first + ldx_posting_row(self->rows[at]));
    }
    self->candidates = kept;
}

static void add_entries(ranking *self, const term *own, unsigned bit_shift) {
    ldx_row_bounds bounds = {.entries = self->entries,
                             .bit_shift = LDX_POSTING_ROW_SHIFT + bit_shift,
                             .scale = own->scale,
                             .least = self->threshold - own->rest,
                             .is_needed = own->is_needed};
    self->candidates =
        ldx_kernels()->add_row_bounds(&bounds, self->candidates, self->rows, self->sums);
}

/* In a loop of their own, the loads all miss the processor's cache at once. */
static void add_bounds(ranking *self, const term *own) {
    const uint8_t *impacts = own->list->impacts;
    const uint16_t *bounds = own->list->bounds;
    unsigned shift = own->list->bound_shift;
    size_t count = self->candidates;
    self->bounds_read += count;
    if (impacts)
        for (size_t at = 0; at < count; at++)
            self->entries[at] = impacts[ldx_posting_row(self->rows[at])] | EVERY_BIT;
    else
        for (size_t at = 0; at < count; at++)
            self->entries[at] = bounds[ldx_posting_row(self->rows[at]) >> shift];
    add_entries(self, own, impacts ? 0 : shift - 3);
}

/* Asks for what scoring the candidates will read, of which each piece would miss the cache. */
static void fetch_ahead(const ranking *self, size_t first, size_t next, const ldx_posting *rows,
                        size_t row_count) {
    const uint32_t *lengths = self->lengths[self->order[first]->asked->column]->of_rows;
    const uint32_t *starts[MOST_FETCHED];
    const ldx_posting *postings[MOST_FETCHED];
    size_t count = 0;
    for (size_t at = 0; at < row_count; at++) {
        uint32_t row = ldx_posting_row(rows[at]);
        __builtin_prefetch(lengths + row);
        for (size_t later = next; later < self->order_count && count < MOST_FETCHED; later++) {
            const ldx_text_list *list = self->order[later]->list;
            starts[count] = list->starts + (row >> list->start_shift);
            postings[count] = list->postings;
            count += ldx_text_list_bound(list, row) > 0;
        }
    }
    for (size_t at = 0; at < count; at++)
        __builtin_prefetch(postings[at] + *starts[at]);
}

static void score_rows(ranking *self, size_t first, size_t next, const ldx_posting *rows,
                       const float *sums, size_t count) {
    fetch_ahead(self, first, next, rows, count);
    for (size_t at = 0; at < count; at++)
        if (sums[at] >= self->threshold)
            score_row(self, first, next, rows[at], sums[at]);
}

/* They raise the threshold most, and so spare most of the others. */
static void score_likeliest(ranking *self, size_t first, size_t next) {
    ldx_posting rows[LIKELIEST];
    float sums[LIKELIEST], negated[BATCH];
    size_t count = self->candidates, kept = 0;
    for (size_t at = 0; at < count; at++)
        negated[at] = -self->sums[at];
    for (size_t taken = 0; taken < LIKELIEST; taken++) {
        size_t at = ldx_kernels()->least(negated, count);
        rows[taken] = self->rows[at];
        sums[taken] = self->sums[at];
        negated[at] = 1;
    }
    score_rows(self, first, next, rows, sums, LIKELIEST);
    for (size_t at = 0; at < count; at++) {
        self->rows[kept] = self->rows[at];
        self->sums[kept] = -negated[at];
        kept += -negated[at] >= self->threshold;
    }
    self->candidates = kept;
}

/* The candidates have the sums of the terms from `first` up to `next`. */
static void finish_candidates(ranking *self, size_t first, size_t next) {
    for (size_t at = next; at < self->order_count && self->candidates > 0; at++)
        add_bounds(self, self->order[at]);
    if (self->candidates > LIKELIEST)
        score_likeliest(self, first, next);
    score_rows(self, first, next, self->rows, self->sums, self->candidates);
    self->candidates = 0;
}

static inline void copy_postings(const ldx_posting *restrict postings, size_t count,
                                 uint32_t *restrict rows, uint16_t *restrict entries) {
    for (size_t at = 0; at < count; at++) {
        rows[at] = postings[at];
        entries[at] = (uint16_t)(ldx_posting_impact(postings[at]) | EVERY_BIT);
    }
}

static void add_block(ranking *self, const ldx_text_list *list, size_t block) {
    size_t first = block * LDX_LIST_BLOCK_ROWS, end = self->candidates;
    size_t count = LDX_MIN(list->count - first, LDX_LIST_BLOCK_ROWS);
    if (count == LDX_LIST_BLOCK_ROWS) /* which the compiler then vectorises */
        copy_postings(list->postings + first, LDX_LIST_BLOCK_ROWS, self->rows + end,
                      self->entries + end);
    else
        copy_postings(list->postings + first, count, self->rows + end, self->entries + end);
    self->candidates += count;
    self->rows_led += count;
}

static ldx_status lead(ldx_context *ctx, ranking *self, size_t turn) {
    const term *leader = self->order[turn];
    const uint8_t *tops = leader->list->block_tops;
    size_t blocks = ldx_divide_up(leader->list->count, LDX_LIST_BLOCK_ROWS);
    for (size_t block = 0; block < blocks; block++) {
        if (leader->scale * (float)tops[block] + leader->rest >= self->threshold) {
            add_block(self, leader->list, block);
            if (++self->report.blocks_read % POLL_BLOCKS == 0)
                LDX_TRY(ldx_poll(ctx));
        }
        if (self->candidates < self->batch && block + 1 < blocks)
            continue;
        self->batch = LDX_MIN(
            self->batch + self->candidates / LDX_LIST_BLOCK_ROWS * LDX_LIST_BLOCK_ROWS, BATCH);
        memset(self->sums, 0, self->candidates * sizeof *self->sums);
        add_entries(self, leader, 0);
        if (self->filters_first)
            keep_passing(self);
        finish_candidates(self, turn, turn + 1);
    }
    return LDX_OK;
}

/* For a filter that has fewer rows than the leaders. */
static ldx_status lead_with_filter(ldx_context *ctx, ranking *self) {
    uint64_t positions[BATCH], next = self->span.first;
    while ((self->candidates = ldx_rowset_take(self->request->rows, &next,
                                               ldx_range_end(self->span), positions, BATCH))) {
        for (size_t at = 0; at < self->candidates; at++) {
            self->rows[at] = (uint32_t)(positions[at] - self->span.first) << LDX_POSTING_ROW_SHIFT;
            self->sums[at] = 0;
        }
        finish_candidates(self, 0, 0);
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

/* ---- Adding up ---- */

/* The end of the terms from `first` on that are worth adding up: those after it leave a row that
 * has none of these far short. `cost` gets that work, in reads of a bound. */
static size_t choose_added(const ranking *self, size_t first, uint64_t *cost) {
    size_t end = first;
    *cost = self->span.count / 4;
    do
        *cost += self->order[end]->list->count;
    while (self->order[end++]->rest >= self->threshold / 2 && end < self->order_count);
    return end;
}

static bool adding_up_pays(const ranking *self, size_t turn) {
    double each = self->rows_led > 0 ? (double)self->bounds_read / (double)self->rows_led : 0;
    double leading = (double)self->bounds_read + each * self->order[turn]->list->count;
    if (self->leaders < self->order_count || leading < (double)self->span.count / 4)
        return false;
    uint64_t cost;
    choose_added(self, turn, &cost);
    return leading > (double)cost;
}

/* The sums are negated, as the kernel finds the least. */
static void add_to_window(ranking *self, term *own, ldx_range rows, float *window) {
    const ldx_posting *first = own->list->postings + own->added, *at = first;
    const ldx_posting *end = own->list->postings + own->list->count;
    float scale = own->scale;
    for (uint32_t row; at < end && (row = ldx_posting_row(*at) - (uint32_t)rows.first) < rows.count;
         at++)
        window[row] -= scale * (float)ldx_posting_impact(*at);
    self->report.blocks_read -= ldx_divide_up(own->added, LDX_LIST_BLOCK_ROWS);
    own->added += (uint32_t)(at - first);
    self->report.blocks_read += ldx_divide_up(own->added, LDX_LIST_BLOCK_ROWS);
}

static ldx_status add_up(ldx_context *ctx, ranking *self, size_t first) {
    float *window = ldx_alloc(ctx, WINDOW_ROWS, sizeof *window);
    ldx_status status = window ? LDX_OK : LDX_NO_MEMORY;
    uint64_t cost;
    size_t end = choose_added(self, first, &cost);
    for (ldx_range rows = {0}; status == LDX_OK && rows.first < self->span.count;
         rows.first += rows.count) {
        rows.count = LDX_MIN(self->span.count - rows.first, WINDOW_ROWS);
        memset(window, 0, rows.count * sizeof *window);
        for (size_t at = first; at < end; at++)
            add_to_window(self, self->order[at], rows, window);
        for (size_t start = 0; start < rows.count; start += BATCH) {
            self->candidates = ldx_kernels()->find_at_most(
                window + start, LDX_MIN(rows.count - start, BATCH),
                self->order[end - 1]->rest - self->threshold, self->rows);
            for (size_t at = 0; at < self->candidates; at++) {
                self->sums[at] = -window[start + self->rows[at]];
                self->rows[at] = (self->rows[at] + (uint32_t)(rows.first + start))
                                 << LDX_POSTING_ROW_SHIFT;
            }
            finish_candidates(self, first, end);
        }
        status = ldx_poll(ctx);
    }
    ldx_free(window);
    return status;
}

/* ---- Spans ---- */

static int compare_most(const void *left, const void *right) {
    const term *a = *(term *const *)left, *b = *(term *const *)right;
    return most_of(a) != most_of(b) ? (most_of(a) > most_of(b) ? -1 : 1) : (a > b) - (a < b);
}

static void sort_by_most(term **terms, size_t count) {
    if (count > 1)
        qsort(terms, count, sizeof(term *), compare_most);
}

/* The required clause with the fewest rows, which every hit has; UINT32_MAX if there is none. */
static uint32_t find_leading_clause(ranking *self) {
    uint32_t leading = UINT32_MAX;
    uint64_t fewest = UINT64_MAX;
    for (term *own = self->terms, *end = own + self->count; own < end;) {
        term *first = own;
        uint64_t rows = 0;
        for (; own < end && own->asked->clause == first->asked->clause; own++)
            rows += own->list->count;
        if (first->asked->role != LDX_REQUIRED)
            continue;
        for (term *part = first; part < own; part++)
            part->is_needed = part->list->count == rows;
        leading = rows < fewest ? first->asked->clause : leading;
        fewest = LDX_MIN(fewest, rows);
    }
    return leading;
}

static void order_terms(ranking *self) {
    uint32_t leading = self->has_roles ? find_leading_clause(self) : UINT32_MAX;
    self->order_count = self->leaders = 0;
    for (term *own = self->terms; own < self->terms + self->count; own++) {
        if (own->list->count == 0 || own->asked->role == LDX_EXCLUDED)
            continue;
        self->order[self->order_count++] = own;
        if (leading != UINT32_MAX && own->asked->clause != leading)
            continue;
        self->order[self->order_count - 1] = self->order[self->leaders];
        self->order[self->leaders++] = own;
    }
    sort_by_most(self->order, self->leaders);
    sort_by_most(self->order + self->leaders, self->order_count - self->leaders);
    float rest = 0;
    for (size_t at = self->order_count; at-- > 0; rest += most_of(self->order[at]))
        self->order[at]->rest = rest;
}

static ldx_status hold_span(ldx_context *ctx, ranking *self, size_t span) {
    size_t held = 0;
    self->span = ldx_corpus_span(self->corpus, span);
    self->rows_led = self->bounds_read = 0;
    for (term *own = self->terms; own < self->terms + self->count; own++) {
        size_t column = own->asked->column;
        LDX_TRY(ldx_corpus_list(ctx, self->corpus, column, span,
                                ldx_query_pattern(self->request->query, own->asked), &self->key,
                                &own->list));
        own->posting = own->added = 0;
        self->report.blocks += ldx_divide_up(own->list->count, LDX_LIST_BLOCK_ROWS);
        if (own->list->count > 0 && !self->lengths[column])
            LDX_TRY(ldx_corpus_lengths(ctx, self->corpus, column, span, &self->lengths[column]));
        if ((held += own->list->cached.bytes) > ldx_working_budget(ctx))
            return ldx_fail(ctx, LDX_INVALID,
                            "the text has too many common words for the memory budget; search for "
                            "fewer, or raise --memory");
    }
    return LDX_OK;
}

static void drop_span(ranking *self) {
    for (term *own = self->terms; own < self->terms + self->count; own++) {
        ldx_cached_drop(own->list);
        own->list = NULL;
    }
    for (size_t column = 0; column < self->corpus->column_count; column++) {
        ldx_cached_drop(self->lengths[column]);
        self->lengths[column] = NULL;
    }
}

static ldx_status rank_span(ldx_context *ctx, ranking *self, size_t span) {
    LDX_TRY(hold_span(ctx, self, span));
    order_terms(self);
    double passing = (double)self->request->row_count * (double)self->span.count /
                     (double)self->corpus->live->size;
    uint64_t leading_rows = 0;
    for (size_t turn = 0; turn < self->leaders; turn++)
        leading_rows += self->order[turn]->list->count;
    if (self->filters_first && passing * (double)(self->order_count + 2) < (double)leading_rows)
        return lead_with_filter(ctx, self);
    for (size_t turn = 0; turn < self->leaders; turn++) {
        if (most_of(self->order[turn]) + self->order[turn]->rest < self->threshold)
            break;
        if (adding_up_pays(self, turn))
            return add_up(ctx, self, turn);
        LDX_TRY(lead(ctx, self, turn));
    }
    return LDX_OK;
}

static void weigh_terms(ranking *self, const uint64_t *term_rows) {
    for (size_t at = 0; at < self->count; at++) {
        const ldx_query_term *asked =
            LDX_BUFFER_ITEMS(&self->request->query->terms, ldx_query_term) + at;
        double rows = (double)term_rows[at],
               all = (double)self->corpus->columns[asked->column].rows;
        double rarity = log1p((LDX_MAX(all - rows, 0) + 0.5) / (rows + 0.5));
        double weight =
            self->request->weights[asked->column] * asked->repeats * rarity * (LDX_BM25_K1 + 1);
        self->terms[at] = (term){
            .asked = asked, .weight = weight, .scale = (float)(weight * SLACK / LDX_MOST_IMPACT)};
        self->has_roles |= asked->role != LDX_OPTIONAL;
    }
}

ldx_status ldx_text_rank(ldx_context *ctx, ldx_corpus *corpus, const ldx_text_request *request,
                         ldx_top_k *best, ldx_text_report *report, uint64_t *term_rows) {
    size_t count = LDX_BUFFER_COUNT(&request->query->terms, ldx_query_term);
    ranking *self = ldx_alloc(
        ctx, 1, sizeof *self + count * (sizeof(term) + sizeof(term *) + sizeof(uint64_t)));
    if (!self)
        return LDX_NO_MEMORY;
    memset(self, 0, offsetof(ranking, rows));
    self->corpus = corpus;
    self->request = request;
    self->best = best;
    self->has_filter = request->row_count < request->rows->size;
    self->filters_first = request->row_count < request->rows->size / 2;
    self->count = count;
    self->batch = FIRST_BATCH;
    self->terms = (term *)(self + 1);
    self->order = (term **)(self->terms + count);
    term_rows = term_rows ? term_rows : (uint64_t *)(self->order + count);
    ldx_status status = ldx_corpus_count_rows(ctx, corpus, request->query, &self->key, term_rows);
    if (status == LDX_OK && best->k > 0) {
        weigh_terms(self, term_rows);
        raise_threshold(self);
        for (size_t span = 0; status == LDX_OK && span < ldx_corpus_span_count(corpus); span++) {
            status = rank_span(ctx, self, span);
            drop_span(self);
        }
    }
    report->blocks += self->report.blocks;
    report->blocks_read += self->report.blocks_read;
    report->rows_scored += self->report.rows_scored;
    ldx_buffer_release(&self->key);
    ldx_free(self);
    return status;
}
