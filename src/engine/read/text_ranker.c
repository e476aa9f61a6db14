/* From a call's options to parsed queries, which are then ranked in parallel. */
#include "engine/read/text_ranker.h"

#include "base/memory.h"
#include "base/spelling.h"
#include "base/text.h"
#include "engine/read/index_use.h"
#include "engine/result.h"

static const double LEAST_WEIGHT = 1e-6, MOST_WEIGHT = 1e6;

typedef struct ldx_filter_rows {
    ldx_cached cached;
    ldx_matches matches;
    ldx_buffer warnings;
} ldx_filter_rows;

/* ---- Options ---- */

ldx_status ldx_search_has_text(ldx_context *ctx, const ldx_options *options, bool *has_text) {
    static const char *const needing[][2] = {{"text_column", "--text-column needs --text"},
                                             {"text_weight", "--text-weight needs --text"},
                                             {"match", "--match needs --text"},
                                             {"operators", "--operators needs --text"}};
    *has_text = ldx_options_get(options, "text") || ldx_options_get(options, "_has_text");
    for (size_t at = 0; !*has_text && at < LDX_COUNT_OF(needing); at++)
        if (ldx_options_get(options, needing[at][0]))
            return ldx_fail(ctx, LDX_INVALID, "%s", LDX_SPELL(ctx, needing[at][1]));
    return LDX_OK;
}

static char *trim(char *text) {
    text += strspn(text, " ");
    for (size_t size = strlen(text); size > 0 && text[size - 1] == ' ';)
        text[--size] = '\0';
    return text;
}

static ldx_status add_column(ldx_context *ctx, ldx_text_ranker *self, const char *name,
                             double weight, ldx_text_scope_key *key) {
    size_t column;
    LDX_TRY(ldx_view_find_column(ctx, self->view, name, &column));
    for (size_t at = 0; at < key->column_count; at++)
        if (key->columns[at] == column)
            return ldx_fail(ctx, LDX_INVALID, "the text column '%s' is named twice", name);
    if (key->column_count == LDX_MOST_TEXT_COLUMNS)
        return ldx_fail(ctx, LDX_INVALID, "a search takes at most %d text columns",
                        LDX_MOST_TEXT_COLUMNS);
    self->weights[key->column_count] = weight;
    key->columns[key->column_count++] = column;
    return LDX_OK;
}

/* It cuts up `list`. */
static ldx_status add_columns(ldx_context *ctx, ldx_text_ranker *self, char *list,
                              ldx_text_scope_key *key) {
    for (char *item; (item = strsep(&list, ","));) {
        char *mark = strrchr(item, '^');
        double weight = 1;
        if (mark) {
            *mark++ = '\0';
            if (*ldx_parse_double(trim(mark), &weight) || !*trim(mark) ||
                !(weight >= LEAST_WEIGHT && weight <= MOST_WEIGHT))
                return ldx_fail(ctx, LDX_INVALID,
                                "the weight of column '%s' must be a number from 0.000001 to "
                                "1000000, as in title^2, not '%s'",
                                trim(item), mark);
        }
        LDX_TRY(add_column(ctx, self, trim(item), weight, key));
    }
    return LDX_OK;
}

/* A column's whole name is never taken for a list. */
static ldx_status read_columns(ldx_context *ctx, ldx_text_ranker *self, const char *columns,
                               ldx_text_scope_key *key) {
    if (!columns || !strpbrk(columns, ",^") ||
        ldx_snapshot_path_of(self->view->snapshot, columns) != LDX_NO_COLUMN)
        return add_column(ctx, self, columns, 1, key);
    char *list = ldx_strdup(ctx, columns);
    ldx_status status = list ? add_columns(ctx, self, list, key) : LDX_NO_MEMORY;
    ldx_free(list);
    return status;
}

/* In a hybrid search, the vectors' searcher refuses the names that neither half knows. */
static ldx_status read_analysis(ldx_context *ctx, const ldx_options *options, bool is_hybrid,
                                ldx_text_scope_key *key) {
    ldx_options given = {0};
    ldx_status status = ldx_options_copy(ctx, &given, options, LDX_OPTION_PREFIX);
    if (status == LDX_OK && !is_hybrid)
        status = ldx_options_check(ctx, &given, ldx_analysis_options);
    for (const char *const *name = ldx_analysis_options; *name; name++)
        key->has_analysis |= ldx_options_get(&given, *name) != NULL;
    if (status == LDX_OK && key->has_analysis)
        status = ldx_analysis_read(ctx, &given, &key->analysis);
    ldx_options_release(&given);
    return status;
}

static ldx_status read_syntax(ldx_context *ctx, const ldx_options *options,
                              ldx_query_syntax *syntax) {
    static const char *const matches[] = {
        [LDX_MATCH_ANY] = "any", [LDX_MATCH_ALL] = "all", [LDX_MATCH_PHRASE] = "phrase", NULL};
    size_t match = LDX_MATCH_ANY;
    LDX_TRY(ldx_options_choice(ctx, options, "match", matches, &match));
    LDX_TRY(ldx_options_flag(ctx, options, "operators", &syntax->has_operators));
    syntax->match = (ldx_match)match;
    if (syntax->has_operators && syntax->match == LDX_MATCH_PHRASE)
        return ldx_fail(ctx, LDX_INVALID,
                        "with --operators a phrase goes in double quotes; leave out --match");
    return LDX_OK;
}

static ldx_status parse_texts(ldx_context *ctx, ldx_text_ranker *self, const ldx_options *options,
                              const ldx_query_syntax *syntax) {
    for (size_t at = 0; at < ldx_options_count(options); at++) {
        const ldx_option *option = ldx_options_at(options, at);
        if (strcmp(option->key, "text") != 0)
            continue;
        ldx_bytes text = {(const uint8_t *)option->value, option->size};
        if (!ldx_is_utf8(text.data, text.size))
            return ldx_fail(ctx, LDX_INVALID, "the text of query %zu is not UTF-8", self->count);
        ldx_text_query *query = ldx_buffer_extend(ctx, &self->queries, sizeof *query);
        if (!query)
            return LDX_NO_MEMORY;
        *query = (ldx_text_query){0};
        self->count++;
        LDX_TRY(ldx_text_query_parse(ctx, syntax, text, query));
    }
    return LDX_OK;
}

static ldx_status read_queries(ldx_context *ctx, ldx_text_ranker *self, const ldx_options *options,
                               ldx_query_syntax *syntax) {
    ldx_analyser analysers[LDX_MOST_TEXT_COLUMNS];
    ldx_status status = LDX_OK;
    size_t count = 0;
    for (; status == LDX_OK && count < self->scope->corpus.column_count; count++)
        status = ldx_analyser_init(ctx, &analysers[count], &self->scope->columns[count].analysis);
    syntax->analysers = analysers;
    syntax->column_count = count;
    if (status == LDX_OK)
        status = parse_texts(ctx, self, options, syntax);
    while (count > 0)
        ldx_analyser_release(&analysers[--count]);
    syntax->analysers = NULL;
    return status;
}

/* ---- The filter ---- */

static void release_filter_rows(ldx_cached *cached) {
    ldx_filter_rows *self = (ldx_filter_rows *)cached;
    ldx_matches_release(&self->matches);
    ldx_buffer_release(&self->warnings);
}

static ldx_status find_or_match(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                                ldx_bytes key, ldx_filter_rows **rows) {
    *rows = ldx_cache_find(&view->cache, key);
    if (*rows)
        return LDX_OK;
    ldx_filter_rows *made = *rows = ldx_cached_new(ctx, sizeof *made, key, release_filter_rows);
    if (!made)
        return LDX_NO_MEMORY;
    size_t warned = ctx->call->warnings.size;
    LDX_TRY(ldx_filter_match_or_defer(ctx, view, options, &made->matches, NULL));
    LDX_TRY(ldx_keep_warnings(ctx, warned, &made->warnings));
    made->cached.is_speculative = true;
    made->cached.bytes +=
        ldx_rowset_bytes(&made->matches.rows) + made->matches.explanation.capacity;
    *rows = ldx_cache_add(&view->cache, made);
    return LDX_OK;
}

static ldx_status apply_filter(ldx_context *ctx, ldx_text_ranker *self,
                               const ldx_options *options) {
    uint64_t words[] = {LDX_FILTER_ROWS_KEY, self->view->damaged};
    ldx_buffer key = {0};
    ldx_buffer_put(ctx, &key, words, sizeof words);
    ldx_filter_put_key(ctx, options, &key);
    ldx_status status = ldx_buffer_status(ctx, &key);
    if (status == LDX_OK && key.size > sizeof words)
        status = find_or_match(ctx, self->view, options, ldx_buffer_bytes(&key), &self->filtered);
    ldx_buffer_release(&key);
    if (status == LDX_OK && self->filtered) {
        ldx_repeat_warnings(ctx, &self->filtered->warnings);
        self->matches = &self->filtered->matches;
    }
    return status;
}

/* ---- Ranking ---- */

typedef struct batch {
    ldx_text_ranker *ranker;
    const ldx_rank_request *request;
    ldx_text_request shared; /* but for the query */
    ldx_hits *hits;
    atomic_uint_fast64_t blocks, blocks_read, rows_scored;
} batch;

static const ldx_rowset *rows_of(const ldx_text_ranker *self) {
    return self->matches ? &self->matches->rows : self->scope->corpus.live;
}

static ldx_status rank_query(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    batch *work = payload;
    const ldx_text_ranker *self = work->ranker;
    const ldx_rank_request *asked = work->request;
    size_t number = asked->numbers ? asked->numbers[item] : asked->first + item;
    ldx_text_request request = work->shared;
    ldx_text_report report = {0};
    ldx_top_k *best = &work->hits->best[item];
    request.query = LDX_BUFFER_ITEMS(&self->queries, ldx_text_query) + number;
    best->row_ids = self->scope->ids_ascend ? NULL : &self->view->snapshot->row_ids;
    LDX_TRY(ldx_text_rank(ctx, &self->scope->corpus, &request, best, &report,
                          number == 0 ? LDX_BUFFER_ITEMS(&self->term_rows, uint64_t) : NULL));
    ldx_top_k_sort(best);
    work->hits->has_more[item] = best->count == best->k && best->k < request.row_count;
    work->blocks += report.blocks;
    work->blocks_read += report.blocks_read;
    work->rows_scored += report.rows_scored;
    return ldx_poll(ctx);
}

static ldx_status rank(ldx_context *ctx, ldx_ranker *ranker, const ldx_rank_request *request,
                       ldx_hits *hits) {
    ldx_text_ranker *self = (ldx_text_ranker *)ranker;
    const ldx_rowset *among = request->among;
    batch work = {.ranker = self,
                  .request = request,
                  .shared = {.weights = self->weights,
                             .rows = among ? among : rows_of(self),
                             .row_count = among ? ldx_rowset_count(among) : ranker->rows},
                  .hits = hits};
    LDX_TRY(
        ldx_hits_reset(ctx, hits, request->count, LDX_MIN(request->depth, work.shared.row_count)));
    size_t workers = ldx_corpus_workers(ctx, &self->scope->corpus);
    ldx_status status = ldx_parallel_within(ctx, LDX_MIN(workers, ldx_thread_count(ctx)),
                                            request->count, rank_query, &work);
    self->report.blocks += work.blocks;
    self->report.blocks_read += work.blocks_read;
    self->report.rows_scored += work.rows_scored;
    return ldx_failed_in_text_scope(ctx, status, self->view, self->scope);
}

static ldx_status list_rows(ldx_context *ctx, ldx_ranker *ranker, ldx_rowset *rows) {
    return ldx_rowset_copy(ctx, rows, rows_of((ldx_text_ranker *)ranker));
}

ldx_status ldx_text_ranker_init(ldx_context *ctx, ldx_text_ranker *ranker, ldx_view *view,
                                const char *columns, const ldx_options *options,
                                const ldx_search_scope *vectors) {
    ldx_text_scope_key key = {0};
    ldx_query_syntax syntax = {0};
    bool is_exact = false, explains = false;
    ranker->view = view;
    LDX_TRY(ldx_options_flag(ctx, options, "exact", &is_exact));
    LDX_TRY(ldx_options_flag(ctx, options, "explain", &explains));
    key.is_exact = is_exact;
    LDX_TRY(read_columns(ctx, ranker, columns, &key));
    LDX_TRY(read_analysis(ctx, options, vectors != NULL, &key));
    LDX_TRY(read_syntax(ctx, options, &syntax));
    if (!vectors)
        LDX_TRY(apply_filter(ctx, ranker, options));
    else if (vectors->rows == &vectors->matches.rows)
        ranker->matches = &vectors->matches;
    LDX_TRY(ldx_text_scope_get(ctx, view, &key, &ranker->scope));
    LDX_TRY(read_queries(ctx, ranker, options, &syntax));
    ranker->ranker = (ldx_ranker){.rank = rank,
                                  .list_rows = list_rows,
                                  .rows = ranker->matches ? ranker->matches->count
                                                          : ranker->scope->corpus.live_count};
    if (!explains || ranker->count == 0)
        return LDX_OK;
    const ldx_buffer *terms = &LDX_BUFFER_ITEMS(&ranker->queries, ldx_text_query)->terms;
    ldx_buffer_put_zeros(ctx, &ranker->term_rows,
                         LDX_BUFFER_COUNT(terms, ldx_query_term) * sizeof(uint64_t));
    return ldx_buffer_status(ctx, &ranker->term_rows);
}

void ldx_text_ranker_release(ldx_text_ranker *ranker) {
    for (size_t at = 0; at < ranker->count; at++)
        ldx_text_query_release(LDX_BUFFER_ITEMS(&ranker->queries, ldx_text_query) + at);
    ldx_buffer_release(&ranker->queries);
    ldx_buffer_release(&ranker->term_rows);
    ldx_cached_drop(ranker->scope);
    ldx_cached_drop(ranker->filtered);
    *ranker = (ldx_text_ranker){0};
}
