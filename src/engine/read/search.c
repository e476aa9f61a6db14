/* ldx_search and its result. A warm search may take tens of microseconds, so the report and the
 * selected columns cost nothing until they are asked for. */
#include "engine/read/search.h"

#include "base/memory.h"
#include "base/spelling.h"
#include "engine/calls.h"
#include "engine/read/effort.h"
#include "engine/read/first_search.h"
#include "engine/read/fusion.h"
#include "engine/read/groups.h"
#include "engine/read/hit_stream.h"
#include "engine/read/rows.h"
#include "engine/read/search_report.h"
#include "engine/read/text_ranker.h"
#include "index/exact.h"

#include <string.h>

/* A result has k places a query, but no more than this beyond the rows there are. */
enum { MOST_EMPTY_PLACES = 1024 };

typedef struct search_result {
    ldx_result result;
    ldx_searcher searcher; /* zeroed if there are no vectors */
    ldx_text_ranker text;  /* zeroed if there are no keywords */
    ldx_fusion fusion;     /* zeroed unless there are both */
    ldx_stages stages;
    ldx_buffer queries; /* that of like_row, or a copy of those of a streamed search */
    uint64_t like_position;
    double *ranks; /* of a share, beside the distances */
    ldx_row_layout layout;
    ldx_buffer selected;
    bool explains;
} search_result;

/* ---- The rows ---- */

/* The rows of a share also have what shares are merged by. */
enum { QUERY, ROW_ID, DISTANCE, RANK, GROUP };
static const ldx_field hit_fields[] = {[QUERY] = {"_query", -1, false, {LDX_TYPE_INT32}},
                                       [ROW_ID] = {"_row_id", -1, false, {LDX_TYPE_UINT64}},
                                       [DISTANCE] = {"_distance", -1, false, {LDX_TYPE_FLOAT}},
                                       [RANK] = {"_rank", -1, false, {LDX_TYPE_DOUBLE}},
                                       [GROUP] = {"_group", -1, false, {LDX_TYPE_UINT64}}};
static const ldx_field scored_fields[] = {[QUERY] = {"_query", -1, false, {LDX_TYPE_INT32}},
                                          [ROW_ID] = {"_row_id", -1, false, {LDX_TYPE_UINT64}},
                                          [DISTANCE] = {"_score", -1, false, {LDX_TYPE_FLOAT}}};

static ldx_status put_query(ldx_context *ctx, size_t query, size_t count, ldx_array *columns) {
    int32_t *numbers = ldx_rows_extend(ctx, &columns[QUERY], count);
    for (size_t at = 0; numbers && at < count; at++)
        numbers[at] = (int32_t)query;
    return numbers ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status put_groups(ldx_context *ctx, const search_result *self,
                             const ldx_buffer *positions, ldx_array *columns) {
    size_t count = LDX_BUFFER_COUNT(positions, uint64_t);
    if (self->layout.field_count <= GROUP || count == 0)
        return LDX_OK;
    uint64_t *groups = ldx_rows_extend(ctx, &columns[GROUP], count);
    return groups ? ldx_groups_read(ctx, self->result.view, self->stages.group_column,
                                    LDX_BUFFER_ITEMS(positions, uint64_t), count, groups)
                  : LDX_NO_MEMORY;
}

/* `*resume` is the query's number times k, plus the hit's. */
static ldx_status next_kept_hits(ldx_context *ctx, const ldx_result *result, size_t most,
                                 uint64_t *resume, ldx_array *columns, ldx_buffer *positions) {
    const search_result *self = (const search_result *)result;
    const ldx_id_map *row_ids = &result->view->snapshot->row_ids;
    while (most > 0 && *resume < result->queries * result->k) {
        size_t query = *resume / result->k, first = *resume % result->k;
        size_t count = LDX_MIN(result->counts[query] - first, most);
        if (count > 0) {
            LDX_TRY(put_query(ctx, query, count, columns));
            uint64_t *ids = ldx_rows_extend(ctx, &columns[ROW_ID], count);
            float *distances = ldx_rows_extend(ctx, &columns[DISTANCE], count);
            double *ranks = self->ranks ? ldx_rows_extend(ctx, &columns[RANK], count) : NULL;
            uint64_t *added = ldx_buffer_extend(ctx, positions, count * sizeof *added);
            if (!ids || !distances || (self->ranks && !ranks) || !added)
                return LDX_NO_MEMORY;
            if (self->ranks)
                memcpy(ranks, self->ranks + *resume, count * sizeof *ranks);
            for (size_t at = 0; at < count; at++) {
                ids[at] = result->row_ids[*resume + at];
                distances[at] = result->distances[*resume + at];
                added[at] = ldx_id_map_position(row_ids, ids[at]);
            }
        }
        most -= count;
        *resume = first + count < result->counts[query] ? *resume + count : (query + 1) * result->k;
    }
    return put_groups(ctx, self, positions, columns);
}

typedef struct search_cursor {
    ldx_row_cursor cursor;
    const search_result *search;
    ldx_hit_stream hits;
} search_cursor;

static ldx_status next_streamed_hits(ldx_context *ctx, ldx_row_cursor *cursor, size_t most,
                                     ldx_array *columns, ldx_buffer *positions) {
    search_cursor *self = (search_cursor *)cursor;
    for (ldx_page page; most > 0; most -= page.count) {
        LDX_TRY(ldx_hit_stream_take(ctx, &self->hits, most, &columns[ROW_ID], positions, &page));
        if (page.count == 0)
            break;
        LDX_TRY(put_query(ctx, page.query, page.count, columns));
        if (self->search->layout.field_count <= RANK)
            continue;
        double *ranks = ldx_rows_extend(ctx, &columns[RANK], page.count);
        if (!ranks)
            return LDX_NO_MEMORY;
        for (size_t at = 0; at < page.count; at++)
            ranks[at] = page.hits[at].rank;
    }
    return put_groups(ctx, self->search, positions, columns);
}

static void close_cursor(ldx_row_cursor *cursor) {
    ldx_hit_stream_release(&((search_cursor *)cursor)->hits);
    ldx_free(cursor);
}

static uint64_t leading_row(const search_result *self) {
    return self->stages.excludes_self ? LDX_NO_ROW : self->like_position;
}

static ldx_status open_cursor(ldx_context *ctx, const ldx_result *result, ldx_row_cursor **cursor) {
    const search_result *search = (const search_result *)result;
    search_cursor *self = LDX_NEW(ctx, search_cursor);
    if (!self)
        return LDX_NO_MEMORY;
    self->cursor = (ldx_row_cursor){.next = next_streamed_hits, .close = close_cursor};
    self->search = search;
    *cursor = &self->cursor;
    ldx_hit_stream_init(&self->hits, &search->searcher, &search->stages, result->queries);
    self->hits.ranker.leading_row = leading_row(search);
    return ldx_hit_stream_begin(ctx, &self->hits, LDX_BUFFER_ITEMS(&search->queries, float),
                                result->queries, &search->like_position);
}

/* ---- The result ---- */

static ldx_status open_rows(ldx_context *ctx, ldx_result *result, ldx_batch_stream **stream) {
    search_result *self = (search_result *)result;
    return ldx_rows_open(ctx, result, &self->layout, &self->selected, stream);
}

static ldx_status describe(ldx_context *ctx, const ldx_result *result, json_t *report) {
    const search_result *self = (const search_result *)result;
    if (self->searcher.scope)
        LDX_TRY(ldx_searcher_describe(ctx, &self->searcher, self->explains, report));
    if (self->text.scope)
        LDX_TRY(ldx_text_ranker_describe(ctx, &self->text, self->explains, report));
    return self->fusion.text ? ldx_fusion_describe(ctx, &self->fusion, report) : LDX_OK;
}

static void release(ldx_result *result) {
    search_result *self = (search_result *)result;
    ldx_text_ranker_release(&self->text);
    ldx_searcher_release(&self->searcher);
    ldx_buffer_release(&self->queries);
    ldx_buffer_release(&self->selected);
    ldx_free(result->row_ids);
}

/* ---- The search ---- */

static ldx_status read_like_row(ldx_context *ctx, search_result *self, const ldx_options *options,
                                ldx_rowset *row, ldx_search_call *call) {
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
    LDX_TRY(ldx_buffer_resize(ctx, &self->queries, column->dimension * sizeof(float)));
    float *vector = LDX_BUFFER_ITEMS(&self->queries, float);
    *call = (ldx_search_call){call->column, vector, 0, column->dimension};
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
                               ldx_search_call *call) {
    self->like_position = LDX_NO_ROW;
    if (!ldx_options_get(options, "like_row")) {
        if (self->stages.excludes_self)
            return ldx_fail(ctx, LDX_INVALID,
                            "--exclude-self needs --like-row, since a query vector is no row of "
                            "the table; to leave out a row, filter on _row_id");
        return ldx_searcher_check_queries(ctx, &self->searcher, call->queries, call->count,
                                          call->dimension);
    }
    ldx_rowset row = {0};
    ldx_status status = read_like_row(ctx, self, options, &row, call);
    ldx_rowset_release(&row);
    return status;
}

static ldx_status make_places(ldx_context *ctx, search_result *self, uint64_t rows) {
    ldx_result *result = &self->result;
    size_t count = result->queries;
    size_t k = LDX_MIN(self->stages.k, LDX_MAX(rows, MOST_EMPTY_PLACES));
    bool has_ranks = self->layout.field_count > RANK;
    size_t place_bytes = sizeof(uint64_t) + sizeof(float) + (has_ranks ? sizeof(double) : 0);
    size_t most = ldx_working_budget(ctx) / 2 / place_bytes;
    if (k > UINT32_MAX || (count > 0 && k > most / count))
        return ldx_fail(
            ctx, LDX_INVALID,
            "%zu queries with k = %zu are more than the %zu hits that fit in the memory "
            "budget; search for fewer at a time, raise --memory, or use a join or "
            "--within without k, which stream",
            count, k, LDX_MIN(most, UINT32_MAX));
    result->row_ids = ldx_alloc(ctx, count, k * place_bytes + sizeof(uint32_t));
    if (!result->row_ids)
        return LDX_NO_MEMORY;
    result->k = k;
    self->ranks = has_ranks ? (double *)(result->row_ids + count * k) : NULL;
    result->distances = (float *)(result->row_ids + count * k * (1 + has_ranks));
    result->counts = memset(result->distances + count * k, 0, count * sizeof(uint32_t));
    for (size_t at = 0; at < count * k; at++) {
        result->row_ids[at] = LDX_NO_ROW;
        result->distances[at] = INFINITY;
    }
    return LDX_OK;
}

/* Hits are chosen by rank and kept by distance: by insertion, since those seldom disagree. */
static void keep_page(search_result *self, ldx_page page) {
    ldx_result *result = &self->result;
    size_t first = page.query * result->k;
    for (const ldx_hit *hit = page.hits; hit < page.hits + page.count; hit++) {
        float distance = result->has_scores
                             ? (float)hit->distance
                             : ldx_published_distance(self->searcher.metric, hit->distance);
        size_t at = first + result->counts[page.query]++;
        for (; at > first && result->distances[at - 1] > distance; at--) {
            result->row_ids[at] = result->row_ids[at - 1];
            result->distances[at] = result->distances[at - 1];
            if (self->ranks)
                self->ranks[at] = self->ranks[at - 1];
        }
        result->row_ids[at] = ldx_id_map_id(&result->view->snapshot->row_ids, hit->position);
        result->distances[at] = distance;
        if (self->ranks)
            self->ranks[at] = hit->rank;
    }
}

static ldx_status keep_hits(ldx_context *ctx, search_result *self, ldx_ranker *ranker) {
    ldx_result *result = &self->result;
    ldx_pipeline pipeline = {.view = result->view, .stages = self->stages, .ranker = ranker};
    ldx_pipeline_begin(ctx, &pipeline, result->queries, &self->like_position);
    ldx_status status = make_places(ctx, self, ranker->rows);
    for (ldx_page page; status == LDX_OK;) {
        status = ldx_pipeline_next(ctx, &pipeline, &page);
        if (status != LDX_OK || page.count == 0)
            break;
        keep_page(self, page);
    }
    ldx_pipeline_release(&pipeline);
    /* A ranker gives a score negated. */
    for (size_t at = 0; result->has_scores && at < result->queries * result->k; at++)
        result->distances[at] = 0 - result->distances[at];
    return status;
}

static ldx_status begin_stream(ldx_context *ctx, search_result *self, const ldx_search_call *call) {
    if (self->like_position == LDX_NO_ROW && call->count > 0)
        LDX_TRY(ldx_buffer_append(ctx, &self->queries, call->queries,
                                  call->count * call->dimension * sizeof(float)));
    const ldx_row_cursor *cursor;
    LDX_TRY(ldx_rows_begin(ctx, &self->result, &cursor));
    self->searcher.report = ((const search_cursor *)cursor)->hits.searcher.report;
    return LDX_OK;
}

static ldx_status read_stages(ldx_context *ctx, search_result *self, const ldx_options *options) {
    ldx_stages *stages = &self->stages;
    LDX_TRY(ldx_stages_read(ctx, self->result.view, options,
                            ldx_searcher_default_k(&self->searcher), stages));
    bool streams = stages->k == LDX_ALL_HITS;
    self->layout = (ldx_row_layout){.fields = self->result.has_scores ? scored_fields : hit_fields,
                                    .field_count = RANK,
                                    .next = streams ? NULL : next_kept_hits,
                                    .open_cursor = streams ? open_cursor : NULL};
    if (!ldx_options_get(options, "_share"))
        return LDX_OK;
    /* Only the merge can tell which hits are the first. */
    stages->k += streams ? 0 : stages->offset;
    stages->offset = 0;
    self->layout.field_count = (stages->group_column == LDX_NO_COLUMN ? RANK : GROUP) + 1;
    return LDX_OK;
}

static ldx_status check_text_keys(ldx_context *ctx, const ldx_options *options, bool has_vectors) {
    static const struct {
        const char *key, *flag;
        bool suits_hybrid;
    } keys[] = {{"text_column", "--text-column", true}, {"text_weight", "--text-weight", true},
                {"recall", "--recall", true},           {"refine", "--refine", true},
                {"metric", "--metric", true},           {"exclude_self", "--exclude-self", true},
                {"within", "--within", false}};
    if (ldx_options_get(options, "_share"))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "a search with keywords is not divided among workers, since each score "
                        "depends on all the rows; open the table and search it in one process");
    for (size_t at = 0; at < LDX_COUNT_OF(keys); at++)
        if (!(has_vectors && keys[at].suits_hybrid) && ldx_options_get(options, keys[at].key))
            return ldx_fail(ctx, LDX_INVALID, "%s is for a search %s",
                            LDX_SPELL(ctx, keys[at].flag),
                            keys[at].suits_hybrid ? "that has query vectors" : "by vectors alone");
    if (has_vectors && !ldx_options_get(options, "text_column"))
        return ldx_fail(ctx, LDX_INVALID,
                        "a hybrid search needs --text-column, the column to find the words in");
    return LDX_OK;
}

static ldx_status fuse_hits(ldx_context *ctx, search_result *self, const ldx_options *options,
                            ldx_ranker *vectors) {
    LDX_TRY(ldx_text_ranker_init(ctx, &self->text, self->result.view,
                                 ldx_options_get(options, "text_column"), options,
                                 self->searcher.scope));
    if (self->text.count != self->result.queries)
        return ldx_fail(ctx, LDX_INVALID,
                        "a hybrid search takes one text for each query vector, not %zu for %zu",
                        self->text.count, self->result.queries);
    LDX_TRY(ldx_fusion_init(ctx, &self->fusion, self->result.view, options, vectors,
                            &self->text.ranker));
    return keep_hits(ctx, self, &self->fusion.ranker);
}

static ldx_status search_vectors(ldx_context *ctx, search_result *self, const ldx_options *options,
                                 ldx_search_call *call) {
    bool is_hybrid = self->result.has_scores;
    LDX_TRY(find_queries(ctx, self, options, call));
    self->result.queries = call->count;
    ldx_vector_ranker ranker;
    ldx_vector_ranker_init(&ranker, &self->searcher, &self->stages, call->count);
    ranker.options = options;
    ranker.leading_row = leading_row(self);
    if (is_hybrid)
        self->searcher.k = LDX_MAX(self->searcher.k, LDX_LEAST_FUSED_ROWS);
    if (call->count > 0)
        LDX_TRY(ldx_choose_effort(ctx, &self->searcher));
    if (self->stages.k == LDX_ALL_HITS)
        return begin_stream(ctx, self, call);
    ldx_status status = ldx_vector_ranker_set_queries(ctx, &ranker, call->queries, call->count);
    if (status == LDX_OK)
        status = is_hybrid ? fuse_hits(ctx, self, options, &ranker.ranker)
                           : keep_hits(ctx, self, &ranker.ranker);
    ldx_vector_ranker_release(&ranker);
    return status;
}

static ldx_status search_text(ldx_context *ctx, search_result *self, const ldx_options *options,
                              const char *columns) {
    LDX_TRY(ldx_text_ranker_init(ctx, &self->text, self->result.view, columns, options, NULL));
    self->result.queries = self->text.count;
    return keep_hits(ctx, self, &self->text.ranker);
}

ldx_status ldx_search_view(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                           ldx_search_call call, ldx_result **result) {
    static const ldx_result_ops ops = {
        .describe = describe, .open_rows = open_rows, .release = release};
    search_result *self = ldx_result_new(ctx, sizeof *self, &ops, view);
    if (!self)
        return LDX_NO_MEMORY;
    *result = &self->result;
    LDX_TRY(ldx_options_flag(ctx, options, "explain", &self->explains));
    LDX_TRY(ldx_search_has_text(ctx, options, &self->result.has_scores));
    bool has_text = self->result.has_scores;
    bool has_vectors = !has_text || call.queries || ldx_options_get(options, "like_row");
    if (has_text)
        LDX_TRY(check_text_keys(ctx, options, has_vectors));
    /* The halves of a hybrid search share the rows that pass, so its filter is not deferred. */
    if (has_vectors)
        LDX_TRY(ldx_searcher_init_with_footers(ctx, &self->searcher, view, call.column, options,
                                               call.queries && !has_text));
    LDX_TRY(read_stages(ctx, self, options));
    LDX_TRY(ldx_select_columns(ctx, view->snapshot, options, &self->layout, &self->selected));
    self->result.reads_table = self->selected.size > 0;
    return has_vectors ? search_vectors(ctx, self, options, &call)
                       : search_text(ctx, self, options, call.column);
}

static ldx_status run_search(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                             void *payload, ldx_result **result) {
    return ldx_search_view(ctx, view, options, *(const ldx_search_call *)payload, result);
}

ldx_status ldx_search_columns(ldx_context *ctx, const ldx_snapshot *snapshot,
                              const ldx_options *options, ldx_row_layout *layout,
                              ldx_buffer *selected) {
    bool has_text;
    LDX_TRY(ldx_search_has_text(ctx, options, &has_text));
    *layout =
        (ldx_row_layout){.fields = has_text ? scored_fields : hit_fields, .field_count = RANK};
    return ldx_select_columns(ctx, snapshot, options, layout, selected);
}

const char *const ldx_search_keys[] = {
    LDX_STAGE_KEYS,  "recall",  LDX_OPTION_PREFIX, "select",      "exact",
    LDX_FILTER_KEYS, "refine",  "metric",          "within",      "_share",
    "like_row",      "explain", "timeout",         LDX_TEXT_KEYS, NULL};

ldx_status ldx_search(ldx_table *table, const char *column, const float *queries, size_t count,
                      size_t dimension, const ldx_options *options, ldx_result **result,
                      ldx_error *error) {
    ldx_search_call call = {
        .column = column, .queries = queries, .count = count, .dimension = dimension};
    return ldx_result_call(table, options, ldx_search_keys, run_search, &call, result, error);
}
