/* ldx_eval: recall against speed over a ladder of efforts, and for a search that names none. With
 * labels, it measures relevance instead. */
#include "engine/read/effort.h"
#include "engine/read/recall.h"
#include "engine/read/relevance.h"
#include "engine/read/text_ranker.h"
#include "engine/table.h"

enum { DEFAULT_SAMPLES = 200, MOST_SAMPLES = 1 << 20 };
static const double PERFECT_RECALL = 0.9995;

typedef struct evaluation {
    const char *column;
    size_t dimension;
    ldx_searcher searcher;
    ldx_recall_trial trial;
    ldx_recall_point by_default;
} evaluation;

static double per_second(size_t count, double seconds) {
    return (double)count / LDX_MAX(seconds, 1e-9);
}

static ldx_status describe(ldx_context *ctx, const evaluation *self, json_t *report) {
    const ldx_recall_trial *trial = &self->trial;
    const ldx_placed_segment *leading = ldx_leading_segment(self->searcher.scope->column);
    json_t *head =
        json_pack("{s:s, s:s, s:s, s:I, s:I, s:s?, s:f, s:[]}", "column", self->column, "type",
                  leading->record->type, "metric", ldx_metric_name(self->searcher.metric), "k",
                  (json_int_t)self->searcher.k, "queries", (json_int_t)trial->count,
                  "effort_option", leading->kind->vector->effort_option, "exact_qps",
                  per_second(trial->count, trial->exact_seconds), "points");
    if (json_object_update_new(report, head) != 0)
        return ldx_fail_no_memory(ctx);
    LDX_TRY(ldx_json_set(ctx, report, "default",
                         json_pack("{s:f, s:f, s:f, s:I, s:b}", "target", self->searcher.recall,
                                   "recall", self->by_default.recall, "qps",
                                   per_second(trial->count, self->by_default.seconds), "effort",
                                   (json_int_t)self->by_default.effort, "rescores",
                                   ldx_searcher_refine(&self->searcher) > 0)));
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&trial->points, ldx_recall_point); at++) {
        const ldx_recall_point *point = LDX_BUFFER_ITEMS(&trial->points, ldx_recall_point) + at;
        LDX_TRY(ldx_json_append(ctx, json_object_get(report, "points"),
                                json_pack("{s:I, s:f, s:f}", "effort", (json_int_t)point->effort,
                                          "recall", point->recall, "qps",
                                          per_second(trial->count, point->seconds))));
    }
    return LDX_OK;
}

static ldx_status evaluate(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                           evaluation *self) {
    ldx_recall_trial *trial = &self->trial;
    uint64_t samples = DEFAULT_SAMPLES;
    LDX_TRY(ldx_options_integer(ctx, options, "samples", 1, MOST_SAMPLES, &samples));
    LDX_TRY(ldx_searcher_init(ctx, &self->searcher, view, self->column, options, 0));
    if (!ldx_leading_segment(self->searcher.scope->column))
        return ldx_fail(
            ctx, LDX_INVALID,
            "column '%s' has no index to evaluate; build one with `lakedex build %s %s`",
            self->column, view->snapshot->command_words, self->column);
    if (!trial->queries)
        trial->count = samples;
    else
        LDX_TRY(ldx_searcher_check_queries(ctx, &self->searcher, trial->queries, trial->count,
                                           self->dimension));
    if (trial->queries && ldx_options_get(options, "samples"))
        trial->count = LDX_MIN(trial->count, samples);
    uint64_t own_effort = self->searcher.effort;
    LDX_TRY(ldx_recall_trial_run(ctx, trial, PERFECT_RECALL));
    if (trial->points.size == 0)
        return ldx_fail(ctx, LDX_INVALID, "there is nothing to evaluate: %s",
                        trial->count == 0 ? "there are no queries" : "no row passes the filter");
    self->searcher.effort = own_effort;
    LDX_TRY(ldx_choose_effort(ctx, &self->searcher));
    return ldx_recall_trial_measure(ctx, trial, &self->by_default);
}

static ldx_status run_eval(ldx_context *ctx, ldx_table *table, ldx_view *view,
                           const ldx_options *options, void *payload, json_t *report) {
    (void)table;
    static const char *const need_labels[] = {LDX_TEXT_KEYS, LDX_RELEVANCE_KEYS};
    evaluation *self = payload;
    ldx_search_call call = {.column = self->column,
                            .queries = self->trial.queries,
                            .count = self->trial.count,
                            .dimension = self->dimension};
    if (ldx_options_get(options, "labels"))
        return ldx_options_get(options, "samples")
                   ? ldx_fail(ctx, LDX_INVALID, "give either --labels or --samples, not both")
                   : ldx_evaluate_relevance(ctx, view, options, call, report);
    for (size_t at = 0; at < LDX_COUNT_OF(need_labels); at++)
        if (ldx_options_get(options, need_labels[at]))
            return ldx_fail(ctx, LDX_INVALID,
                            "keywords, groups and ids are evaluated against queries whose relevant "
                            "rows are known; give those with --labels");
    ldx_status status = evaluate(ctx, view, options, self);
    if (status == LDX_OK)
        status = describe(ctx, self, report);
    ldx_recall_trial_release(&self->trial);
    ldx_searcher_release(&self->searcher);
    return status;
}

ldx_status ldx_eval(ldx_table *table, const char *column, const float *queries, size_t count,
                    size_t dimension, const ldx_options *options, ldx_result **result,
                    ldx_error *error) {
    static const char *const keys[] = {
        LDX_FILTER_KEYS,   "k",           "recall",           "refine", "samples",
        LDX_OPTION_PREFIX, LDX_TEXT_KEYS, LDX_RELEVANCE_KEYS, NULL};
    evaluation self = {column, dimension, .trial = {&self.searcher, queries, count, true}};
    return ldx_table_call(table, options, keys, run_eval, &self, result, error);
}
