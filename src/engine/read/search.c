/* ldx_search and its result. A warm search may take tens of microseconds, so the report and the
 * selected columns cost nothing until they are asked for. */
#include "base/memory.h"
#include "engine/read/effort.h"
#include "engine/read/rows.h"
#include "index/exact.h"

#include <stdlib.h>
#include <string.h>

/* A result has k places a query, but no more than this beyond the rows there are. */
enum { MOST_EMPTY_PLACES = 1024 };

typedef struct search_call {
    const char *column;
    const float *queries;
    size_t count, dimension;
} search_call;

typedef struct search_result {
    ldx_result result;
    ldx_searcher searcher;
    ldx_buffer like_vector;
    uint64_t like_position;
    ldx_hits hits;
    float *ranks; /* beside the distances */
    const ldx_row_layout *layout;
    ldx_buffer selected;
    bool explains;
} search_result;

/* ---- The result ---- */

/* The rows of a share have their rank too, by which the shares are merged. */
static const ldx_field hit_fields[] = {{"_query", -1, false, {LDX_TYPE_INT32}},
                                       {"_row_id", -1, false, {LDX_TYPE_UINT64}},
                                       {"_distance", -1, false, {LDX_TYPE_FLOAT}},
                                       {"_rank", -1, false, {LDX_TYPE_FLOAT}}};
enum { RANK_COLUMN = 3 };

/* `*resume` is the query's number times k, plus the hit's. */
static ldx_status next_hits(ldx_context *ctx, const ldx_result *result, size_t most,
                            uint64_t *resume, ldx_array *columns, ldx_buffer *positions) {
    const search_result *self = (const search_result *)result;
    const ldx_id_map *row_ids = &result->view->snapshot->row_ids;
    while (most > 0 && *resume < result->queries * result->k) {
        size_t query = *resume / result->k, first = *resume % result->k;
        size_t count = LDX_MIN(result->counts[query] - first, most);
        if (count > 0) {
            int32_t *numbers = ldx_rows_extend(ctx, &columns[0], count);
            uint64_t *ids = ldx_rows_extend(ctx, &columns[1], count);
            float *distances = ldx_rows_extend(ctx, &columns[2], count);
            bool has_ranks = self->layout->field_count > RANK_COLUMN;
            float *ranks = has_ranks ? ldx_rows_extend(ctx, &columns[RANK_COLUMN], count) : NULL;
            uint64_t *added = ldx_buffer_extend(ctx, positions, count * sizeof *added);
            if (!numbers || !ids || !distances || (has_ranks && !ranks) || !added)
                return LDX_NO_MEMORY;
            if (has_ranks)
                memcpy(ranks, self->ranks + *resume, count * sizeof *ranks);
            for (size_t at = 0; at < count; at++) {
                numbers[at] = (int32_t)query;
                ids[at] = result->row_ids[*resume + at];
                distances[at] = result->distances[*resume + at];
                added[at] = ldx_id_map_position(row_ids, ids[at]);
            }
        }
        most -= count;
        *resume = first + count < result->counts[query] ? *resume + count : (query + 1) * result->k;
    }
    return LDX_OK;
}

static const ldx_row_layout hit_layout = {hit_fields, RANK_COLUMN, next_hits};
static const ldx_row_layout share_layout = {hit_fields, RANK_COLUMN + 1, next_hits};

static ldx_status open_rows(ldx_context *ctx, ldx_result *result, ldx_batch_stream **stream) {
    search_result *self = (search_result *)result;
    return ldx_rows_open(ctx, result, self->layout, &self->selected, stream);
}

static json_t *explain(ldx_context *ctx, const ldx_searcher *searcher) {
    const ldx_search_scope *scope = searcher->scope;
    const ldx_vector_report *done = &searcher->report;
    ldx_buffer text = {0};
    ldx_buffer_put(ctx, &text, scope->matches.explanation.data, scope->matches.explanation.size);
    if (searcher->deferring)
        ldx_buffer_put_text(
            ctx, &text, "%.0f%% of a sample pass the filter, so it is tested on the candidates%c",
            100 * ldx_filter_pass_rate(searcher->deferring->deferred), 0);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&scope->groups, ldx_segment_group); at++) {
        const ldx_segment_group *group = LDX_BUFFER_ITEMS(&scope->groups, ldx_segment_group) + at;
        const ldx_kind *kind = group->first->kind;
        ldx_buffer_put_text(ctx, &text,
                            "%s: %zu segments, in which %" PRIu64 " of %" PRIu64 " rows qualify%c",
                            kind->name, group->searched, group->qualify, group->rows, 0);
        if (at == 0)
            ldx_buffer_put_text(
                ctx, &text,
                "strategy: %s; %s %" PRIu64 "; %" PRIu64 " entries scanned, %" PRIu64 " rescored%c",
                done->strategy ? done->strategy : "the index's own",
                kind->vector->effort_option ? kind->vector->effort_option : "effort", done->effort,
                done->rows_scanned, done->rows_rescored, 0);
    }
    if (ldx_searcher_refine(searcher) > 0)
        ldx_buffer_put_text(ctx, &text, "%" PRIu64 " times k candidates refined from the table%c",
                            ldx_searcher_refine(searcher), 0);
    ldx_buffer_put_text(ctx, &text, "%" PRIu64 " rows scanned exactly%c", scope->rest_count, 0);
    json_t *lines = text.failed ? NULL : ldx_json_from_texts(&text);
    ldx_buffer_release(&text);
    return lines;
}

static ldx_status describe(ldx_context *ctx, const ldx_result *result, json_t *report) {
    const search_result *self = (const search_result *)result;
    const ldx_searcher *searcher = &self->searcher;
    const ldx_search_scope *scope = searcher->scope;
    const ldx_segment_group *groups = LDX_BUFFER_ITEMS(&scope->groups, ldx_segment_group);
    size_t segments = 0;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&scope->groups, ldx_segment_group); at++)
        segments += groups[at].searched;
    json_t *fields = json_pack("{s:I, s:s, s:s?, s:I, s:I, s:s?, s:I, s:o}", "version",
                               (json_int_t)result->view->snapshot->version, "metric",
                               ldx_metric_name(searcher->metric), "index",
                               segments ? groups->first->record->type : NULL, "segments_searched",
                               (json_int_t)segments, "effort", (json_int_t)searcher->report.effort,
                               "strategy", segments ? searcher->report.strategy : "exact scan",
                               "rows_scanned_exactly", (json_int_t)scope->rest_count,
                               "filter_indexes", ldx_json_from_texts(&scope->matches.indexes));
    if (json_object_update_new(report, fields) != 0)
        return ldx_fail_no_memory(ctx);
    return self->explains ? ldx_json_set(ctx, report, "explain", explain(ctx, searcher)) : LDX_OK;
}

static void release(ldx_result *result) {
    search_result *self = (search_result *)result;
    ldx_searcher_release(&self->searcher);
    ldx_buffer_release(&self->like_vector);
    ldx_hits_release(&self->hits);
    ldx_buffer_release(&self->selected);
    ldx_free(result->row_ids);
}

/* ---- The search ---- */

static ldx_status read_like_row(ldx_context *ctx, search_result *self, const ldx_options *options,
                                ldx_rowset *row, search_call *call) {
    ldx_view *view = self->searcher.view;
    const ldx_vector_column *column = self->searcher.scope->column;
    if (call->queries)
        return ldx_fail(ctx, LDX_INVALID, "give either query vectors or like_row, not both");
    uint64_t id = 0;
    const ldx_rowset *live;
    LDX_TRY(ldx_options_integer(ctx, options, "like_row", 0, UINT64_MAX, &id));
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    uint64_t position = ldx_id_map_position(&view->snapshot->row_ids, id);
    if (!ldx_rowset_contains(live, position))
        return ldx_fail(ctx, LDX_INVALID,
                        "this version of the table has no row with the id %" PRIu64
                        "; take a _row_id from `lakedex query`",
                        id);
    self->like_position = position;
    LDX_TRY(ldx_rowset_init(ctx, row, live->size));
    LDX_TRY(ldx_rowset_add(ctx, row, position));
    LDX_TRY(ldx_buffer_resize(ctx, &self->like_vector, column->dimension * sizeof(float)));
    float *vector = LDX_BUFFER_ITEMS(&self->like_vector, float);
    *call = (search_call){call->column, vector, 0, column->dimension};
    if (column->dimension > 0)
        LDX_TRY(ldx_read_vectors(ctx, view, column->column, column->dimension, row, vector,
                                 &position, &call->count));
    if (call->count == 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "row %" PRIu64 " has no vector: its '%s' is null or invalid", id,
                        call->column);
    return LDX_OK;
}

static ldx_status find_queries(ldx_context *ctx, search_result *self, const ldx_options *options,
                               search_call *call) {
    if (!ldx_options_get(options, "like_row"))
        return ldx_searcher_check_queries(ctx, &self->searcher, call->queries, call->count,
                                          call->dimension);
    ldx_rowset row = {0};
    ldx_status status = read_like_row(ctx, self, options, &row, call);
    ldx_rowset_release(&row);
    return status;
}

/* Whether a query's last hit ties with its kth, so that more of that tie may be missing. */
static bool cuts_a_tie(const ldx_hits *hits, uint64_t k) {
    for (const ldx_top_k *best = hits->best; best < hits->best + hits->count; best++)
        if (best->count == best->k && best->count > k &&
            best->hits[best->count - 1].rank == best->hits[k - 1].rank)
            return true;
    return false;
}

/* Heaps break ties by position. Where row ids are in another order, ties must be seen whole. */
static ldx_status find_hits(ldx_context *ctx, search_result *self, const search_call *call,
                            const ldx_options *options) {
    ldx_searcher *searcher = &self->searcher;
    bool ids_ascend = searcher->scope->column->ids_ascend;
    for (uint64_t k = searcher->k + !ids_ascend;; k *= 4) {
        bool is_whole = false;
        if (searcher->deferring)
            LDX_TRY(ldx_searcher_run_deferred(ctx, searcher, call->queries, call->count, k,
                                              &self->hits, &is_whole));
        if (searcher->deferring && !is_whole)
            LDX_TRY(ldx_searcher_filter_first(ctx, searcher, options));
        if (!is_whole)
            LDX_TRY(ldx_searcher_run(ctx, searcher, call->queries, call->count, k, &self->hits));
        if (ids_ascend || k >= ldx_searcher_rows(searcher) || !cuts_a_tie(&self->hits, searcher->k))
            return LDX_OK;
    }
}

static int compare_ranks(const void *a, const void *b) {
    const ldx_hit *left = a, *right = b;
    if (left->rank != right->rank)
        return left->rank < right->rank ? -1 : 1;
    return (left->position > right->position) - (left->position < right->position);
}

/* Turns positions into row ids, keeps the first k by rank, and orders those by distance. */
static void finish_hits(const ldx_searcher *searcher, size_t k, ldx_top_k *best) {
    ldx_hit *hits = best->hits;
    for (size_t at = 0; at < best->count; at++) {
        hits[at].position = ldx_id_map_id(&searcher->view->snapshot->row_ids, hits[at].position);
        if (searcher->metric != LDX_METRIC_DOT && hits[at].distance < 0)
            hits[at].distance = 0;
    }
    if (!searcher->scope->column->ids_ascend)
        qsort(hits, best->count, sizeof *hits, compare_ranks);
    best->count = LDX_MIN(best->count, k);
    /* By insertion, since few hits have a rank that is not their distance. */
    for (size_t next = 1, at; next < best->count; next++) {
        ldx_hit hit = hits[next];
        for (at = next; at > 0 && (hits[at - 1].distance > hit.distance ||
                                   (hits[at - 1].distance == hit.distance &&
                                    hits[at - 1].position > hit.position));
             at--)
            hits[at] = hits[at - 1];
        hits[at] = hit;
    }
}

/* Puts the row that gave the query before its twins, whose estimates are no better than its own. */
static void lead_with_like_row(const search_result *self, ldx_top_k *best) {
    const ldx_searcher *searcher = &self->searcher;
    if (self->like_vector.size == 0 ||
        !ldx_rowset_contains(searcher->scope->rows, self->like_position))
        return;
    const float *vector = LDX_BUFFER_ITEMS(&self->like_vector, const float);
    ldx_hit own = {
        ldx_id_map_id(&searcher->view->snapshot->row_ids, self->like_position),
        ldx_exact_distance(searcher->metric, vector, vector, searcher->scope->column->dimension)};
    size_t from = 0, to = 0;
    while (from + 1 < best->count && best->hits[from].position != own.position)
        from++;
    if (searcher->metric != LDX_METRIC_DOT)
        own.distance = LDX_MIN(LDX_MAX(own.distance, 0), best->hits->distance);
    else if (best->hits[from].position == own.position) /* under dot, longer rows may be nearer */
        own.distance = best->hits[from].distance;
    while (to < best->count && best->hits[to].distance < own.distance)
        to++;
    if (to > from)
        return;
    own.rank = own.distance;
    memmove(best->hits + to + 1, best->hits + to, (from - to) * sizeof own);
    best->hits[to] = own;
}

static ldx_status publish_hits(ldx_context *ctx, search_result *self) {
    ldx_result *result = &self->result;
    const ldx_searcher *searcher = &self->searcher;
    size_t count = self->hits.count;
    size_t k = LDX_MIN(searcher->k, LDX_MAX(ldx_searcher_rows(searcher), MOST_EMPTY_PLACES));
    result->row_ids =
        ldx_alloc(ctx, count, k * (sizeof(uint64_t) + 2 * sizeof(float)) + sizeof(uint32_t));
    if (!result->row_ids)
        return LDX_NO_MEMORY;
    result->queries = count;
    result->k = k;
    result->distances = (float *)(result->row_ids + count * k);
    self->ranks = result->distances + count * k;
    result->counts = (uint32_t *)(self->ranks + count * k);
    for (size_t query = 0; query < count; query++) {
        ldx_top_k *best = &self->hits.best[query];
        finish_hits(searcher, k, best);
        if (best->count > 0)
            lead_with_like_row(self, best);
        result->counts[query] = (uint32_t)best->count;
        for (size_t at = 0; at < k; at++) {
            ldx_hit hit = at < best->count ? best->hits[at] : (ldx_hit){LDX_NO_ROW, INFINITY};
            result->row_ids[query * k + at] = hit.position;
            result->distances[query * k + at] =
                ldx_published_distance(searcher->metric, hit.distance);
            self->ranks[query * k + at] = hit.rank;
        }
    }
    ldx_hits_release(&self->hits);
    return LDX_OK;
}

static ldx_status run_search(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                             void *payload, ldx_result **result) {
    static const ldx_result_ops ops = {describe, open_rows, release};
    search_call given = *(const search_call *)payload, *call = &given;
    search_result *self = ldx_result_new(ctx, sizeof *self, &ops, view);
    if (!self)
        return LDX_NO_MEMORY;
    *result = &self->result;
    LDX_TRY(ldx_options_flag(ctx, options, "explain", &self->explains));
    self->layout = ldx_options_get(options, "_share") ? &share_layout : &hit_layout;
    LDX_TRY(ldx_select_columns(ctx, view->snapshot, options, self->layout, &self->selected));
    self->result.reads_table = self->selected.size > 0;
    LDX_TRY(ldx_searcher_init(ctx, &self->searcher, view, call->column, options,
                              call->queries ? call->count : 0));
    LDX_TRY(find_queries(ctx, self, options, call));
    if (call->count > 0)
        LDX_TRY(ldx_choose_effort(ctx, &self->searcher, call->queries));
    LDX_TRY(find_hits(ctx, self, call, options));
    return publish_hits(ctx, self);
}

ldx_status ldx_search(ldx_table *table, const char *column, const float *queries, size_t count,
                      size_t dimension, const ldx_options *options, ldx_result **result,
                      ldx_error *error) {
    static const char *const keys[] = {"k",      "recall",        LDX_OPTION_PREFIX, "select",
                                       "exact",  LDX_FILTER_KEYS, "refine",          "metric",
                                       "_share", "like_row",      "explain",         "timeout",
                                       NULL};
    search_call call = {column, queries, count, dimension};
    return ldx_result_call(table, options, keys, run_search, &call, result, error);
}
