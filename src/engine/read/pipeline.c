/* Queries are ranked in batches. Those that are left short are ranked again, deeper and fewer at a
 * time, when their turn comes. A plain search ends with its first round. */
#include "engine/read/pipeline.h"

#include "base/call.h"
#include "engine/read/groups.h"

enum {
    GROWTH = 8,
    CANDIDATES_A_GROUP = 4,
    /* A candidate is in the ranker's heap, in the one that it is rescored from, and in a sort. */
    CANDIDATE_BYTES = 80,
    BUDGET_ONE_IN = 8,
    LATER_ROUNDS_ONE_IN = 4,
    LEAST_PAGE = 1024,
    /* Deeper than this share of the rows, going through all of them costs less. */
    RANKED_ONE_IN = 32,
    GROUPED_ONE_IN = 256,
};

static uint64_t saturated_sum(uint64_t a, uint64_t b) { return a + LDX_MIN(b, UINT64_MAX - a); }

static uint64_t hits_wanted(const ldx_stages *stages) {
    return saturated_sum(stages->offset, stages->k);
}

static bool has_groups(const ldx_stages *stages) { return stages->group_column != LDX_NO_COLUMN; }

ldx_status ldx_stages_read(ldx_context *ctx, const ldx_view *view, const ldx_options *options,
                           uint64_t k, ldx_stages *stages) {
    *stages = (ldx_stages){.k = k, .group_column = LDX_NO_COLUMN};
    LDX_TRY(ldx_options_integer(ctx, options, "k", 1, INT64_MAX, &stages->k));
    LDX_TRY(ldx_options_integer(ctx, options, "offset", 0, INT64_MAX, &stages->offset));
    LDX_TRY(ldx_options_flag(ctx, options, "exclude_self", &stages->excludes_self));
    const char *name = ldx_options_get(options, "group_by");
    return name ? ldx_groups_find_column(ctx, view, name, &stages->group_column) : LDX_OK;
}

uint64_t ldx_stages_depth(const ldx_stages *stages) {
    uint64_t wanted = LDX_MIN(hits_wanted(stages), INT64_MAX / CANDIDATES_A_GROUP);
    return wanted * (has_groups(stages) && wanted > 1 ? CANDIDATES_A_GROUP : 1) +
           stages->excludes_self;
}

/* ---- The stages ---- */

static void exclude_row(ldx_top_k *own, uint64_t position) {
    size_t kept = 0;
    for (size_t at = 0; at < own->count; at++)
        if (own->hits[at].position != position)
            own->hits[kept++] = own->hits[at];
    own->count = kept;
}

/* `passed` hits have come before these. */
static ldx_page cut(const ldx_stages *stages, size_t query, const ldx_top_k *own, uint64_t passed) {
    size_t first = LDX_MIN(stages->offset - LDX_MIN(passed, stages->offset), own->count);
    size_t end = LDX_MIN(hits_wanted(stages) - passed, own->count);
    return (ldx_page){.query = query, .hits = own->hits + first, .count = end - first};
}

/* ---- Rounds ---- */

static size_t allowance(const ldx_context *ctx) { return ldx_working_budget(ctx) / BUDGET_ONE_IN; }

static uint64_t page_depth(const ldx_context *ctx) {
    return LDX_MIN(LDX_MAX(allowance(ctx) / CANDIDATE_BYTES, LEAST_PAGE), INT32_MAX);
}

static uint64_t first_depth(const ldx_pipeline *self) {
    const ldx_ranker *ranker = self->ranker;
    uint64_t depth = ranker->first_depth ? ranker->first_depth : ldx_stages_depth(&self->stages);
    return LDX_MAX(LDX_MIN(depth, ranker->rows), 1);
}

static size_t bytes_at(const ldx_pipeline *self, uint64_t depth) {
    return depth * CANDIDATE_BYTES + sizeof(ldx_top_k) + self->ranker->query_bytes;
}

size_t ldx_pipeline_batch(const ldx_context *ctx, const ldx_pipeline *pipeline) {
    size_t memory = pipeline->memory ? pipeline->memory : allowance(ctx);
    return memory / bytes_at(pipeline, LDX_MIN(first_depth(pipeline), page_depth(ctx))) + 1;
}

void ldx_pipeline_begin(const ldx_context *ctx, ldx_pipeline *pipeline, size_t count,
                        const uint64_t *own_rows) {
    pipeline->count = count;
    pipeline->begun = 0;
    pipeline->own_rows = own_rows;
    pipeline->round_count = 0;
    uint64_t depth = first_depth(pipeline), page = page_depth(ctx);
    if (depth > page)
        return;
    uint64_t one_in = has_groups(&pipeline->stages) ? GROUPED_ONE_IN : RANKED_ONE_IN;
    uint64_t most = LDX_MIN(LDX_MAX(pipeline->ranker->rows / one_in, depth * GROWTH * GROWTH),
                            page / LATER_ROUNDS_ONE_IN);
    do {
        pipeline->rounds[pipeline->round_count++].depth = depth;
        depth *= GROWTH;
    } while (depth <= most);
}

static size_t query_at(const ldx_round *round, size_t at) {
    return round->numbers.size > 0 ? LDX_BUFFER_ITEMS(&round->numbers, uint32_t)[at]
                                   : round->first + at;
}

static ldx_status rank_round(ldx_context *ctx, ldx_pipeline *self, ldx_round *round, size_t count) {
    ldx_rank_request request = {.first = round->first,
                                .count = count,
                                .numbers = LDX_BUFFER_ITEMS(&round->numbers, uint32_t),
                                .depth = round->depth};
    ldx_hits *hits = &round->hits;
    round->next = 0;
    LDX_TRY(self->ranker->rank(ctx, self->ranker, &request, hits));
    for (size_t at = 0; self->stages.excludes_self && at < count; at++)
        exclude_row(&hits->best[at], self->own_rows[query_at(round, at)]);
    if (has_groups(&self->stages))
        LDX_TRY(ldx_groups_keep_first(ctx, self->view, self->stages.group_column, hits));
    for (size_t at = 0; at < count; at++)
        hits->has_more[at] &= hits->best[at].count < hits_wanted(&self->stages);
    return LDX_OK;
}

static ldx_status start_first_round(ldx_context *ctx, ldx_pipeline *self) {
    ldx_round *round = self->rounds;
    size_t count = LDX_MIN(self->count - self->begun, ldx_pipeline_batch(ctx, self));
    round->first = self->begun;
    self->begun += count;
    return rank_round(ctx, self, round, count);
}

/* Takes the query that the round before has just come to, and the next ones that it left short. */
static ldx_status start_later_round(ldx_context *ctx, ldx_pipeline *self, ldx_round *round) {
    const ldx_round *before = round - 1;
    size_t most = allowance(ctx) / LATER_ROUNDS_ONE_IN / bytes_at(self, round->depth) + 1;
    size_t count = 0;
    round->numbers.size = 0;
    for (size_t at = before->next - 1; at < before->hits.count && count < most; at++) {
        if (!before->hits.has_more[at])
            continue;
        uint32_t number = (uint32_t)query_at(before, at);
        LDX_TRY(ldx_buffer_append(ctx, &round->numbers, &number, sizeof number));
        count++;
    }
    return rank_round(ctx, self, round, count);
}

/* ---- Long queries ---- */

static ldx_status open_long_query(ldx_context *ctx, ldx_pipeline *self, size_t number) {
    ldx_long_query *query = &self->long_query;
    query->is_open = true;
    query->number = (uint32_t)number;
    query->passed = 0;
    ldx_rowset_release(&query->rows);
    LDX_TRY(self->ranker->list_rows(ctx, self->ranker, &query->rows));
    if (!self->stages.excludes_self)
        return LDX_OK;
    return ldx_rowset_remove_range(ctx, &query->rows, (ldx_range){self->own_rows[number], 1});
}

static ldx_status close_rows(ldx_context *ctx, ldx_pipeline *self, const ldx_top_k *found) {
    ldx_rowset *rows = &self->long_query.rows;
    if (has_groups(&self->stages))
        return ldx_groups_remove(ctx, self->view, self->stages.group_column, found, rows);
    for (size_t at = 0; at < found->count; at++)
        LDX_TRY(ldx_rowset_remove_range(ctx, rows, (ldx_range){found->hits[at].position, 1}));
    return LDX_OK;
}

/* Pages must follow each other in order, which only an exact ranking makes sure of. But a few
 * groups that are hard to reach are better sought in the index, and sorted by whoever takes them.
 */
static ldx_status next_long_page(ldx_context *ctx, ldx_pipeline *self, ldx_page *page) {
    ldx_long_query *query = &self->long_query;
    const ldx_stages *stages = &self->stages;
    bool wants_few_groups =
        has_groups(stages) && self->round_count > 1 && ldx_stages_depth(stages) <= page_depth(ctx);
    ldx_rank_request request = {.count = 1,
                                .numbers = &query->number,
                                .depth = wants_few_groups ? self->rounds[1].depth : page_depth(ctx),
                                .among = &query->rows,
                                .is_exact = !wants_few_groups};
    LDX_TRY(self->ranker->rank(ctx, self->ranker, &request, &query->hits));
    if (has_groups(stages))
        LDX_TRY(ldx_groups_keep_first(ctx, self->view, stages->group_column, &query->hits));
    const ldx_top_k *found = query->hits.best;
    *page = cut(stages, query->number, found, query->passed);
    query->passed += found->count;
    query->is_open =
        *query->hits.has_more && found->count > 0 && query->passed < hits_wanted(stages);
    return query->is_open ? close_rows(ctx, self, found) : LDX_OK;
}

/* ---- Pages ---- */

/* Gives the next query's hits, or opens it as a long one. */
static ldx_status next_query(ldx_context *ctx, ldx_pipeline *self, ldx_page *page) {
    if (self->round_count == 0)
        return open_long_query(ctx, self, self->begun++);
    size_t query = 0;
    for (ldx_round *round = self->rounds; round < self->rounds + self->round_count; round++) {
        if (round->next == round->hits.count)
            LDX_TRY(round == self->rounds ? start_first_round(ctx, self)
                                          : start_later_round(ctx, self, round));
        size_t at = round->next++;
        query = query_at(round, at);
        if (!round->hits.has_more[at]) {
            *page = cut(&self->stages, query, &round->hits.best[at], 0);
            return LDX_OK;
        }
    }
    return open_long_query(ctx, self, query);
}

ldx_status ldx_pipeline_next(ldx_context *ctx, ldx_pipeline *pipeline, ldx_page *page) {
    const ldx_round *first = pipeline->rounds;
    for (*page = (ldx_page){0}; page->count == 0;) {
        if (pipeline->long_query.is_open)
            LDX_TRY(next_long_page(ctx, pipeline, page));
        else if (first->next < first->hits.count || pipeline->begun < pipeline->count)
            LDX_TRY(next_query(ctx, pipeline, page));
        else
            break;
    }
    return LDX_OK;
}

void ldx_pipeline_release(ldx_pipeline *pipeline) {
    for (ldx_round *round = pipeline->rounds; round < pipeline->rounds + LDX_MOST_ROUNDS; round++) {
        ldx_hits_release(&round->hits);
        ldx_buffer_release(&round->numbers);
    }
    ldx_rowset_release(&pipeline->long_query.rows);
    ldx_hits_release(&pipeline->long_query.hits);
}
