/* The targets for keyword search. They use a segment directly, since in a table its checksums would
 * keep all damage from the reader. */
#include "fuzz.h"

#include "base/text.h"
#include "index/text/build.h"
#include "index/text/rank.h"
#include "index/text/segment.h"
#include "index/text/text.h"

enum { K = 3 };

/* A segment as a whole table, whose rows are its ids. */
typedef struct table {
    ldx_index *index;
    ldx_id_map ids;
    ldx_rowset live, held;
    ldx_mapped_index mapped;
    ldx_corpus corpus;
    ldx_analyser analyser;
} table;

static ldx_status number_rows(ldx_context *ctx, table *self, uint64_t rows) {
    if (rows > 0)
        LDX_TRY(ldx_id_map_add(ctx, &self->ids, (ldx_id_run){.count = rows}));
    LDX_TRY(ldx_id_map_finish(ctx, &self->ids));
    LDX_TRY(ldx_rowset_init(ctx, &self->held, rows));
    LDX_TRY(ldx_rowset_init(ctx, &self->live, rows));
    ldx_rowset_invert(&self->live);
    return LDX_OK;
}

static ldx_status open_corpus(ldx_context *ctx, table *self) {
    self->mapped =
        (ldx_mapped_index){.index = self->index, .ids = &self->ids, .cache = &self->index->cache};
    self->corpus = (ldx_corpus){
        .live = &self->live,
        .column_count = 1,
        .columns = {
            {.segments = &self->mapped, .segment_count = 1, .cut = self->live.size * 3 / 4}}};
    LDX_TRY(ldx_analyser_init(ctx, &self->analyser, ldx_text_analysis_of(self->index)));
    return ldx_corpus_init(ctx, &self->corpus);
}

static void release_table(table *self) {
    ldx_analyser_release(&self->analyser);
    ldx_corpus_release(&self->corpus);
    ldx_index_close(self->index);
    ldx_id_map_release(&self->ids);
    ldx_rowset_release(&self->live);
    ldx_rowset_release(&self->held);
}

/* `is_missed` tells whether a query that has terms found nothing. */
static ldx_status search(ldx_context *ctx, table *self, ldx_query_syntax syntax, ldx_bytes text,
                         bool *is_missed) {
    const double weight = 1;
    ldx_hit hits[K];
    ldx_top_k best = {.hits = hits, .k = K};
    ldx_text_query query = {0};
    ldx_text_request request = {
        .query = &query, .weights = &weight, .rows = &self->live, .row_count = self->live.size};
    syntax.column_count = 1;
    syntax.analysers = &self->analyser;
    ldx_status status = ldx_text_query_parse(ctx, &syntax, text, &query);
    if (status == LDX_OK)
        status = ldx_text_rank(ctx, &self->corpus, &request, &best, &(ldx_text_report){0}, NULL);
    *is_missed = status == LDX_OK && query.terms.size > 0 && best.count == 0;
    ldx_text_query_release(&query);
    return status;
}

/* ---- A damaged file ---- */

static ldx_status merge_alone(ldx_context *ctx, const table *self) {
    ldx_spool spool = {.most_kept = SIZE_MAX};
    ldx_text_build build = {
        .analysis = *ldx_text_analysis_of(self->index), .ids = &self->ids, .output.spool = &spool};
    ldx_status status = ldx_text_build_from_segments(ctx, &build, &self->mapped, 1);
    ldx_spool_release(&spool);
    return status;
}

/* A refusal by one step does not keep the next from meeting the damage. */
static ldx_status use_file(ldx_context *ctx, table *self) {
    static const char *const texts[] = {"text 3 zz", "+\"text 1\" -4", "w* \"text w1*\"",
                                        "+text t*"};
    LDX_TRY(number_rows(ctx, self, ((ldx_text_segment *)self->index)->footer.ids));
    LDX_TRY(open_corpus(ctx, self));
    bool is_sound = ldx_text_kind.verify(ctx, &self->mapped, &self->held) == LDX_OK, is_missed;
    bool has_failed = merge_alone(ctx, self) != LDX_OK;
    for (size_t at = 0; at < LDX_COUNT_OF(texts); at++)
        has_failed |= search(ctx, self, (ldx_query_syntax){.has_operators = true},
                             ldx_bytes_of(texts[at]), &is_missed) != LDX_OK;
    if (is_sound && has_failed)
        fuzz_finding("verify passed a file that cannot be used", ctx->error.message);
    return is_sound ? LDX_OK : LDX_BAD_DATA;
}

ldx_status fuzz_text_index(ldx_context *ctx, ldx_bytes input) {
    table self = {0};
    ldx_spool spool = {.most_kept = SIZE_MAX};
    LDX_TRY(ldx_spool_append(ctx, &spool, input.data, input.size));
    ldx_status status = ldx_text_segment_open_spool(ctx, &ldx_text_kind, &spool, &self.index);
    if (status == LDX_OK)
        status = use_file(ctx, &self);
    release_table(&self);
    return status;
}

/* ---- Any text ---- */

typedef struct one_row {
    ldx_source source;
    ldx_array values;
} one_row;

static ldx_status scan_row(ldx_context *ctx, ldx_source *source, size_t workers, ldx_batch_fn visit,
                           void *payload) {
    (void)workers;
    const uint64_t id = 0;
    return visit(ctx, payload,
                 &(ldx_batch){.count = 1, .ids = &id, .values = &((one_row *)source)->values}, 0);
}

static void check_words(ldx_bytes text) {
    ldx_words words;
    ldx_word word;
    for (ldx_words_init(&words, text); ldx_words_next(&words, &word);)
        if (word.size == 0 || word.size > LDX_MOST_WORD_BYTES || word.text[word.size] != 0 ||
            !ldx_is_utf8(word.text, word.size))
            fuzz_finding("a word is empty, too long or not UTF-8", (const char *)word.text);
}

static ldx_status index_row(ldx_context *ctx, table *self, const ldx_analysis *analysis,
                            ldx_bytes text) {
    static const ldx_type string = {.id = LDX_TYPE_STRING};
    one_row row = {.source = {.rows = 1, .scan = scan_row}};
    ldx_spool spool = {.most_kept = SIZE_MAX};
    ldx_text_build build = {.analysis = *analysis, .ids = &self->ids, .output.spool = &spool};
    ldx_status status = ldx_array_init(ctx, &row.values, &string);
    if (status == LDX_OK)
        status = ldx_array_append_value(ctx, &row.values, text);
    if (status == LDX_OK)
        status = ldx_text_build_from_rows(ctx, &build, &row.source);
    if (status == LDX_OK)
        status = ldx_text_segment_open_spool(ctx, &ldx_text_kind, &spool, &self->index);
    ldx_spool_release(&spool);
    ldx_array_release(&row.values);
    return status;
}

static ldx_status find_itself(ldx_context *ctx, table *self, const ldx_analysis *analysis,
                              ldx_bytes text) {
    bool is_missed;
    LDX_TRY(number_rows(ctx, self, 1));
    LDX_TRY(index_row(ctx, self, analysis, text));
    LDX_TRY(open_corpus(ctx, self));
    if (ldx_text_kind.verify(ctx, &self->mapped, &self->held) != LDX_OK)
        fuzz_finding("a new segment fails verify", ctx->error.message);
    for (ldx_match match = LDX_MATCH_ALL; match <= LDX_MATCH_PHRASE; match++) {
        LDX_TRY(search(ctx, self, (ldx_query_syntax){.match = match}, text, &is_missed));
        if (is_missed)
            fuzz_finding("a text does not find itself", match == LDX_MATCH_ALL ? "all" : "phrase");
    }
    return search(ctx, self, (ldx_query_syntax){.has_operators = true}, text, &is_missed);
}

/* The first byte picks the analyser. */
ldx_status fuzz_text_words(ldx_context *ctx, ldx_bytes input) {
    static const ldx_analysis analyses[] = {
        {.language = ""},
        {.keeps_accents = true},
        {.language = "english", .stems = true, .drops_stop_words = true},
        {.language = "french", .stems = true, .drops_stop_words = true},
        {.language = "greek", .stems = true},
        {.language = "arabic", .stems = true}};
    if (input.size == 0)
        return LDX_BAD_DATA;
    ldx_bytes text = {input.data + 1, input.size - 1};
    table self = {0};
    check_words(text);
    ldx_status status =
        find_itself(ctx, &self, &analyses[input.data[0] % LDX_COUNT_OF(analyses)], text);
    release_table(&self);
    return status;
}
