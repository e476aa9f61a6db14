/* Trials of a scalar plugin: every kind of predicate against a scan, on new and revised segments.
 */
#include "base/pool.h"
#include "expr/answer.h"
#include "expr/expr.h"
#include "index/plugin/conformance.h"

#include <stdatomic.h>
#include <stdio.h>

/* Each %s is a value of the column, the smaller first. Those with LIKE come last. */
static const char *const filters[] = {"c IS NULL",
                                      "c = '%s'",
                                      "c IN ('%s', '%s')",
                                      "c < '%s'",
                                      "c <= '%s'",
                                      "c > '%s'",
                                      "c >= '%s'",
                                      "c BETWEEN '%s' AND '%s'",
                                      "c > '%s' AND c < '%s'",
                                      "c LIKE '%%word_3%%'",
                                      "c LIKE 'the%%naïve%%7'",
                                      "c LIKE '%%0!%% word!_1_' ESCAPE '!'",
                                      "c LIKE '%%\"na_ve\"%%'",
                                      "c LIKE '%%absent%%'",
                                      "c LIKE 'word%%'"};
enum { FILTERS_WITHOUT_LIKE = 9, REPEATS = 4 };

typedef struct comparison {
    const ldx_trial_segment *segment;
    size_t filter_count;
    atomic_size_t answered;
} comparison;

static const char *judge(const ldx_trial_segment *segment, const ldx_predicate *predicate,
                         const ldx_answer *answer, uint64_t row) {
    const ldx_array *values = &segment->table->values;
    bool sure = ldx_rowset_contains(&answer->sure, row), is_null = ldx_array_is_null(values, row);
    if (!ldx_trial_segment_holds(segment, row))
        return sure ? "is returned, but was never indexed" : NULL;
    bool tests_null = predicate->test == LDX_TEST_IS_NULL;
    bool passes = tests_null
                      ? is_null
                      : !is_null && ldx_predicate_accepts(predicate, ldx_array_value(values, row));
    if (sure && !passes)
        return "is returned as a sure match, but does not match";
    if (passes && !sure && !ldx_rowset_contains(&answer->possible, row))
        return "matches, but is left out";
    if (answer->wants_nulls && ldx_rowset_contains(&answer->nulls, row) != (is_null && !tests_null))
        return "is wrongly in or out of null_ids";
    return NULL;
}

static ldx_status compare_filter(ldx_context *ctx, comparison *state, const char *filter,
                                 ldx_arena *arena, ldx_answer *answer) {
    const ldx_trial_segment *segment = state->segment;
    ldx_mapped_index mapped = ldx_interim_segment_mapped(&segment->stored);
    ldx_expr *expr;
    bool answered = false;
    LDX_TRY(
        ldx_expr_parse(ctx, &(ldx_expr_scope){&segment->table->column, 1, arena}, filter, &expr));
    if (expr->kind == LDX_EXPR_LEAF)
        LDX_TRY(
            mapped.index->kind->scalar->search(ctx, &mapped, &expr->predicate, answer, &answered));
    state->answered += answered;
    for (uint64_t row = 0; answered && row < LDX_TRIAL_ROWS; row++) {
        const char *fault = judge(segment, &expr->predicate, answer, row);
        if (fault)
            return ldx_fail(ctx, LDX_BAD_DATA, "id %" PRIu64 " %s", row - segment->rows.first,
                            fault);
    }
    return LDX_OK;
}

static ldx_status compare_item(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    comparison *state = payload;
    const char *format = state->segment->table->sample_format;
    bool falls = format[0] == '-';
    int repeat = (int)(item / state->filter_count), low = 11 + 3 * repeat, high = 40 + 4 * repeat;
    char first[64], second[64], filter[256];
    snprintf(first, sizeof first, format, falls ? high : low);
    snprintf(second, sizeof second, format, falls ? low : high);
    snprintf(filter, sizeof filter, filters[item % state->filter_count], first, second);
    ldx_arena arena = {0};
    ldx_answer answer = {0};
    ldx_status status = ldx_answer_init(ctx, &answer, LDX_TRIAL_ROWS, repeat % 2);
    if (status == LDX_OK)
        status = compare_filter(ctx, state, filter, &arena, &answer);
    ldx_answer_release(&answer);
    ldx_arena_release(&arena);
    return ldx_failed_in(ctx, status, "%s", filter);
}

/* From all threads at once. */
static ldx_status compare_with_scan(ldx_context *ctx, ldx_trial_segment *segment) {
    bool is_text = segment->table->column.type.id == LDX_TYPE_STRING;
    comparison state = {segment, is_text ? LDX_COUNT_OF(filters) : FILTERS_WITHOUT_LIKE};
    LDX_TRY(ldx_parallel_for(ctx, REPEATS * state.filter_count, compare_item, &state));
    if (state.answered == 0)
        return ldx_fail(ctx, LDX_BAD_DATA, "plan_query declined every predicate");
    return ldx_trial_segment_inspect(ctx, segment);
}

static ldx_status try_searching(ldx_context *ctx, const ldx_trial_table *table,
                                ldx_trial_segment *segments) {
    segments[0] = (ldx_trial_segment){.table = table, .rows = {100, 1400}, .has_deletions = true};
    LDX_TRY(ldx_trial_segment_build(ctx, segments, (ldx_bytes){0}));
    return compare_with_scan(ctx, segments);
}

static ldx_status revise(ldx_context *ctx, const ldx_trial_table *table,
                         ldx_trial_segment *segments, ldx_range rows, bool has_deletions) {
    ldx_trial_segment *old = &segments[0], *new = &segments[1];
    *old = (ldx_trial_segment){.table = table, .rows = {0, 1000}};
    *new = (ldx_trial_segment){.table = table, .rows = rows, .has_deletions = has_deletions};
    LDX_TRY(ldx_trial_segment_build(ctx, old, (ldx_bytes){0}));
    LDX_TRY(ldx_trial_segment_init(ctx, new));
    ldx_mapped_index base = ldx_interim_segment_mapped(&old->stored);
    LDX_TRY(
        table->spec.kind->rebuild(ctx, &table->spec, &base, &new->source, &new->stored.written));
    LDX_TRY(ldx_interim_segment_open(ctx, &new->stored, &table->spec));
    LDX_TRY(compare_with_scan(ctx, new));
    return ldx_failed_in(ctx, compare_with_scan(ctx, old), "the old segment");
}

static ldx_status try_remap(ldx_context *ctx, const ldx_trial_table *table,
                            ldx_trial_segment *segments) {
    return revise(ctx, table, segments, (ldx_range){200, 800}, true);
}

static ldx_status try_update(ldx_context *ctx, const ldx_trial_table *table,
                             ldx_trial_segment *segments) {
    return revise(ctx, table, segments, (ldx_range){0, 1500}, false);
}

static ldx_status try_both(ldx_context *ctx, const ldx_trial_table *table,
                           ldx_trial_segment *segments) {
    return revise(ctx, table, segments, (ldx_range){200, 1300}, true);
}

const ldx_trial ldx_scalar_trials[] = {{"searches agree with a scan", try_searching},
                                       {"after deletes (remap)", try_remap},
                                       {"after appends (update)", try_update},
                                       {"after both", try_both},
                                       {0}};
