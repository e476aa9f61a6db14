/* What keywords add to a search's report, and their lines of --explain. */
#include "engine/read/text_ranker.h"
#include "engine/result.h"

static const char *name_of(const ldx_text_ranker *self, size_t column) {
    return self->view->snapshot->columns[self->scope->columns[column].column].name;
}

static void explain_column(ldx_context *ctx, const ldx_text_ranker *self, size_t at,
                           ldx_buffer *text) {
    const ldx_text_column *column = &self->scope->columns[at];
    const ldx_corpus_column *statistics = &self->scope->corpus.columns[at];
    ldx_buffer_put_text(ctx, text,
                        "text(%s): %zu segments, and %" PRIu64
                        " rows read from the table; language "
                        "%s; %" PRIu64 " rows have terms, %.1f on average%c",
                        name_of(self, at), column->indexed_segments, column->uncovered_count,
                        column->analysis.language[0] ? column->analysis.language : "none",
                        statistics->rows, statistics->rows > 0 ? statistics->mean_length : 0, 0);
}

static void explain_terms(ldx_context *ctx, const ldx_text_ranker *self, ldx_buffer *text) {
    const ldx_text_query *query = LDX_BUFFER_ITEMS(&self->queries, ldx_text_query);
    size_t count = LDX_BUFFER_COUNT(&self->term_rows, uint64_t);
    const char *whose = self->count > 1 ? "the first query" : "the query";
    if (count == 0 && self->count > 0)
        ldx_buffer_put_text(ctx, text, "%s has no term: no word, or only stop words%c", whose, 0);
    for (size_t at = 0; at < count; at++) {
        const ldx_query_term *term = LDX_BUFFER_ITEMS(&query->terms, ldx_query_term) + at;
        ldx_buffer_put_text(ctx, text, "term of %s: ", whose);
        ldx_query_term_print(ctx, query, term, text);
        ldx_buffer_put_text(ctx, text, ", in %" PRIu64 " rows of %s%c",
                            LDX_BUFFER_ITEMS(&self->term_rows, uint64_t)[at],
                            name_of(self, term->column), 0);
    }
}

static json_t *explain(ldx_context *ctx, const ldx_text_ranker *self) {
    const ldx_text_report *done = &self->report;
    ldx_buffer text = {0};
    if (self->filtered)
        ldx_buffer_put(ctx, &text, self->matches->explanation.data,
                       self->matches->explanation.size);
    for (size_t at = 0; at < self->scope->corpus.column_count; at++)
        explain_column(ctx, self, at, &text);
    explain_terms(ctx, self, &text);
    ldx_buffer_put_text(
        ctx, &text,
        "%" PRIu64 " of %" PRIu64 " blocks of %d rows skipped; %" PRIu64 " rows scored%c",
        done->blocks - done->blocks_read, done->blocks, LDX_LIST_BLOCK_ROWS, done->rows_scored, 0);
    json_t *lines = text.failed ? NULL : ldx_json_from_texts(&text);
    ldx_buffer_release(&text);
    return lines;
}

/* A search by keywords alone has the fields that every search has. */
static json_t *common_fields(const ldx_text_ranker *self, size_t segments, uint64_t uncovered) {
    const ldx_buffer none = {0};
    return json_pack("{s:I, s:s?, s:I, s:I, s:o}", "version",
                     (json_int_t)self->view->snapshot->version, "index", segments ? "text" : NULL,
                     "segments_searched", (json_int_t)segments, "rows_scanned_exactly",
                     (json_int_t)uncovered, "filter_indexes",
                     ldx_json_from_texts(self->matches ? &self->matches->indexes : &none));
}

ldx_status ldx_text_ranker_describe(ldx_context *ctx, const ldx_text_ranker *ranker, bool explains,
                                    json_t *report) {
    const ldx_text_report *done = &ranker->report;
    size_t segments = 0;
    uint64_t uncovered = 0;
    for (size_t at = 0; at < ranker->scope->corpus.column_count; at++) {
        segments += ranker->scope->columns[at].indexed_segments;
        uncovered += ranker->scope->columns[at].uncovered_count;
    }
    if (json_object_update_missing_new(report, common_fields(ranker, segments, uncovered)) != 0)
        return ldx_fail_no_memory(ctx);
    LDX_TRY(ldx_json_set(ctx, report, "text",
                         json_pack("{s:I, s:I, s:I, s:I, s:I}", "segments_searched",
                                   (json_int_t)segments, "uncovered_rows", (json_int_t)uncovered,
                                   "blocks", (json_int_t)done->blocks, "blocks_skipped",
                                   (json_int_t)(done->blocks - done->blocks_read), "rows_scored",
                                   (json_int_t)done->rows_scored)));
    if (!explains)
        return LDX_OK;
    json_t *lines = explain(ctx, ranker), *earlier = json_object_get(report, "explain");
    if (!earlier)
        return ldx_json_set(ctx, report, "explain", lines);
    bool failed = json_array_extend(earlier, lines) != 0;
    json_decref(lines);
    return failed ? ldx_fail_no_memory(ctx) : LDX_OK;
}
