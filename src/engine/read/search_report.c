/* The fields of the report, and the lines of --explain. */
#include "engine/read/search_report.h"

#include "engine/result.h"

static json_t *explain(ldx_context *ctx, const ldx_searcher *searcher) {
    const ldx_search_scope *scope = searcher->filtered ? searcher->filtered : searcher->scope;
    const ldx_vector_report *done = &searcher->report;
    ldx_buffer text = {0};
    ldx_buffer_put(ctx, &text, scope->matches.explanation.data, scope->matches.explanation.size);
    if (searcher->deferring && !searcher->filtered)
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
    if (searcher->has_radius && scope->indexed_count > 0)
        ldx_buffer_put_text(ctx, &text,
                            "the candidates near the radius are rescored from the table%c", 0);
    else if (ldx_searcher_refine(searcher) > 0)
        ldx_buffer_put_text(ctx, &text, "%" PRIu64 " times k candidates refined from the table%c",
                            ldx_searcher_refine(searcher), 0);
    ldx_buffer_put_text(ctx, &text, "%" PRIu64 " rows scanned exactly%c", scope->rest_count, 0);
    json_t *lines = text.failed ? NULL : ldx_json_from_texts(&text);
    ldx_buffer_release(&text);
    return lines;
}

ldx_status ldx_searcher_describe(ldx_context *ctx, const ldx_searcher *searcher, bool explains,
                                 json_t *report) {
    const ldx_search_scope *scope = searcher->filtered ? searcher->filtered : searcher->scope;
    const ldx_segment_group *groups = LDX_BUFFER_ITEMS(&scope->groups, ldx_segment_group);
    size_t segments = 0;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&scope->groups, ldx_segment_group); at++)
        segments += groups[at].searched;
    json_t *fields = json_pack("{s:I, s:s, s:s?, s:I, s:I, s:s?, s:I, s:o}", "version",
                               (json_int_t)searcher->view->snapshot->version, "metric",
                               ldx_metric_name(searcher->metric), "index",
                               segments ? groups->first->record->type : NULL, "segments_searched",
                               (json_int_t)segments, "effort", (json_int_t)searcher->report.effort,
                               "strategy", segments ? searcher->report.strategy : "exact scan",
                               "rows_scanned_exactly", (json_int_t)scope->rest_count,
                               "filter_indexes", ldx_json_from_texts(&scope->matches.indexes));
    if (json_object_update_new(report, fields) != 0)
        return ldx_fail_no_memory(ctx);
    return explains ? ldx_json_set(ctx, report, "explain", explain(ctx, searcher)) : LDX_OK;
}
