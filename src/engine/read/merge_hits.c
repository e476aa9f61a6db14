/* Merges the hits of searches that each had a share of the rows, by the rules of one search: the
 * best of each group, chosen by rank and then by row id, and ordered by distance. */
#include "base/memory.h"
#include "engine/result.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct merged_hit {
    int32_t query;
    /* These two are 0 but for the sort that goes by them. */
    uint64_t group;
    float distance;
    double rank;
    uint64_t row_id;
    size_t source;
} merged_hit;

static int compare_hits(const void *left, const void *right) {
    const merged_hit *a = left, *b = right;
    if (a->query != b->query)
        return a->query < b->query ? -1 : 1;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->row_id != b->row_id)
        return a->row_id < b->row_id ? -1 : 1;
    return (a->source > b->source) - (a->source < b->source);
}

static double ordered(double value) { return isnan(value) ? INFINITY : value; }

static ldx_status describe(ldx_context *ctx, const ldx_result *result, json_t *report) {
    (void)ctx, (void)result, (void)report;
    return LDX_OK;
}

static ldx_status open_rows(ldx_context *ctx, ldx_result *result, ldx_batch_stream **stream) {
    (void)result, (void)stream;
    return ldx_fail(ctx, LDX_INVALID, "merged hits have no stream; take their rows by `sources`");
}

static void release(ldx_result *result) {
    ldx_free(result->row_ids);
    ldx_free(result->distances);
    ldx_free(result->counts);
}

static bool has_text(const ldx_buffer *texts, const char *text) {
    const char *all = (const char *)texts->data;
    for (size_t at = 0; at < texts->size; at += strlen(all + at) + 1)
        if (strcmp(all + at, text) == 0)
            return true;
    return false;
}

/* The first report stands for all, but for the amounts of work, the time and the warnings. */
static ldx_status add_report(ldx_context *ctx, void *payload, json_t *report) {
    static const char *const sums[] = {"segments_searched", "rows_scanned_exactly"};
    ldx_result *result = payload;
    if (!json_is_object(report))
        return ldx_fail(ctx, LDX_INVALID, "a report is not a JSON object");
    for (size_t at = 0; result->report && at < LDX_COUNT_OF(sums); at++) {
        uint64_t sum = (uint64_t)json_integer_value(json_object_get(result->report, sums[at])) +
                       (uint64_t)json_integer_value(json_object_get(report, sums[at]));
        LDX_TRY(ldx_json_set(ctx, result->report, sums[at], json_integer((json_int_t)sum)));
    }
    if (!result->report)
        result->report = json_incref(report);
    result->seconds = fmax(result->seconds, json_number_value(json_object_get(report, "seconds")));
    const json_t *warnings = json_object_get(report, "warnings");
    for (size_t at = 0; at < json_array_size(warnings); at++) {
        const char *text = json_string_value(json_array_get(warnings, at));
        if (text && !has_text(&result->warnings, text))
            LDX_TRY(ldx_buffer_append(ctx, &result->warnings, text, strlen(text) + 1));
    }
    return LDX_OK;
}

/* Gives the number of hits that are left. */
static size_t keep_best_of_groups(merged_hit *hits, size_t count, const uint64_t *groups) {
    for (size_t at = 0; at < count; at++)
        hits[at].group = groups[at];
    qsort(hits, count, sizeof *hits, compare_hits);
    size_t kept = 0;
    for (size_t at = 0; at < count; at++)
        if (kept == 0 || hits[at].query != hits[kept - 1].query ||
            hits[at].group != hits[kept - 1].group)
            hits[kept++] = hits[at];
    for (size_t at = 0; at < kept; at++)
        hits[at].group = 0;
    return kept;
}

/* Leaves the chosen hits at the start of `hits`, in their final order, and gives their number. */
static size_t choose(merged_hit *hits, size_t count, const float *distances, ldx_range wanted,
                     ldx_result *result) {
    qsort(hits, count, sizeof *hits, compare_hits);
    size_t chosen = 0, place = 0;
    int32_t query = -1;
    for (size_t at = 0; at < count; at++, place++) {
        place = hits[at].query == query ? place : 0;
        query = hits[at].query;
        if (place < wanted.first || place - wanted.first >= wanted.count)
            continue;
        result->counts[query]++;
        if (result->k > 0)
            result->k = LDX_MAX(result->k, result->counts[query]);
        hits[chosen] = hits[at];
        hits[chosen].distance = (float)ordered(distances[hits[chosen].source]);
        chosen++;
    }
    qsort(hits, chosen, sizeof *hits, compare_hits);
    return chosen;
}

static ldx_status fill_places(ldx_context *ctx, const merged_hit *next, ldx_result *result) {
    result->row_ids = ldx_alloc(ctx, result->queries, result->k * sizeof(uint64_t));
    result->distances = ldx_alloc(ctx, result->queries, result->k * sizeof(float));
    if (!result->row_ids || !result->distances)
        return LDX_NO_MEMORY;
    for (size_t query = 0; query < result->queries; query++) {
        for (size_t at = 0; at < result->k; at++) {
            bool is_filled = at < result->counts[query];
            result->row_ids[query * result->k + at] = is_filled ? next[at].row_id : LDX_NO_ROW;
            result->distances[query * result->k + at] = is_filled ? next[at].distance : INFINITY;
        }
        next += result->counts[query];
    }
    return LDX_OK;
}

ldx_status ldx_merge_hits(const int32_t *queries, const uint64_t *row_ids, const float *distances,
                          const double *ranks, const uint64_t *groups, size_t count,
                          const ldx_options *options, uint64_t *sources, ldx_result **result,
                          ldx_error *error) {
    static const char *const keys[] = {"queries", "k", "offset", "places", "report", NULL};
    static const ldx_result_ops ops = {
        .describe = describe, .open_rows = open_rows, .release = release};
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, options);
    if (result)
        *result = NULL;
    if (!result || (count > 0 && (!queries || !row_ids || !distances)))
        return ldx_call_end(&call, ldx_fail(ctx, LDX_INVALID, "the hits or the result is NULL"),
                            error);
    uint64_t query_count = 1, k = 10, offset = 0;
    ldx_status status = ldx_options_check(ctx, options, keys);
    if (status == LDX_OK)
        status = ldx_options_integer(ctx, options, "queries", 0, INT32_MAX, &query_count);
    if (status == LDX_OK)
        status = ldx_options_integer(ctx, options, "k", 1, UINT64_MAX, &k);
    if (status == LDX_OK)
        status = ldx_options_integer(ctx, options, "offset", 0, INT64_MAX, &offset);
    uint64_t places = k;
    if (status == LDX_OK)
        status = ldx_options_integer(ctx, options, "places", 0, UINT32_MAX, &places);
    if (status == LDX_OK && places > UINT32_MAX)
        status = ldx_fail(ctx, LDX_INVALID, "k is too large to have a place for each; give places");
    if (status != LDX_OK)
        return ldx_call_end(&call, status, error);

    ldx_result *merged = ldx_result_new(ctx, sizeof *merged, &ops, NULL);
    merged_hit *hits = ldx_alloc(ctx, count, sizeof *hits);
    status = LDX_NO_MEMORY;
    if (!merged || !hits ||
        !(merged->counts = ldx_alloc_zeroed(ctx, query_count, sizeof(uint32_t))))
        goto done;
    merged->queries = query_count;
    merged->k = LDX_MIN(places, k);
    for (size_t at = 0; at < count; at++) {
        if (queries[at] < 0 || (uint64_t)queries[at] >= query_count) {
            status = ldx_fail(ctx, LDX_INVALID,
                              "hit %zu is for query %" PRId32 ", but queries is %" PRIu64, at,
                              queries[at], query_count);
            goto done;
        }
        hits[at] = (merged_hit){.query = queries[at],
                                .rank = ordered(ranks ? ranks[at] : distances[at]),
                                .row_id = row_ids[at],
                                .source = at};
    }
    size_t chosen = choose(hits, groups ? keep_best_of_groups(hits, count, groups) : count,
                           distances, (ldx_range){offset, k}, merged);
    for (size_t at = 0; sources && at < chosen; at++)
        sources[at] = hits[at].source;
    status = places > 0 ? fill_places(ctx, hits, merged) : LDX_OK;
    if (status == LDX_OK)
        status = ldx_json_visit_option(ctx, options, "report", add_report, merged);
done:
    ldx_free(hits);
    if (status == LDX_OK)
        *result = merged;
    else
        ldx_result_free(merged);
    return ldx_call_end(&call, status, error);
}
