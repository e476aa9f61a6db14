/* From a call's options to a searcher. */
#include "base/text.h"
#include "engine/read/deferred.h"
#include "engine/read/pipeline.h"
#include "index/text/analyser.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_K = 10, MOST_REFINE = 1 << 20 };
static const double DEFAULT_RECALL = 0.95;

ldx_status ldx_read_share(ldx_context *ctx, const ldx_options *options, const char *key,
                          uint64_t *share, uint64_t *shares) {
    const char *text = ldx_options_get(options, key);
    *share = 0;
    *shares = 1;
    if (!text)
        return LDX_OK;
    char *end;
    *share = strtoull(text, &end, 10);
    *shares = end > text && *end == '/' ? strtoull(end + 1, &end, 10) : 0;
    if (*end || *share >= *shares || *shares > UINT32_MAX)
        return ldx_fail(ctx, LDX_INVALID, "share must be I/N with I from 0 to N - 1, not '%s'",
                        text);
    return LDX_OK;
}

/* A row is within the radius if the float that is published for it is, so a _distance that was
 * copied from a result takes in its row. */
static ldx_status read_radius(ldx_context *ctx, ldx_searcher *self, const ldx_options *options) {
    if (!self->has_radius)
        return LDX_OK;
    double given = 0;
    LDX_TRY(ldx_options_number(ctx, options, "within", -FLT_MAX, FLT_MAX, &given));
    if (given < 0 && self->metric != LDX_METRIC_DOT)
        return ldx_fail(ctx, LDX_INVALID, "--within is %g, but no %s distance is below 0", given,
                        ldx_metric_name(self->metric));
    float last = (float)given;
    double halfway = last < FLT_MAX ? ((double)last + nextafterf(last, INFINITY)) / 2 : last;
    self->radius = nextafter(halfway, -INFINITY) - (self->metric == LDX_METRIC_DOT);
    return LDX_OK;
}

uint64_t ldx_searcher_default_k(const ldx_searcher *searcher) {
    return searcher->has_radius ? LDX_ALL_HITS : DEFAULT_K;
}

static ldx_status read_metric(ldx_context *ctx, ldx_searcher *self, const ldx_options *options) {
    const ldx_vector_column *column = self->scope->column;
    const char *name = ldx_options_get(options, "metric");
    self->metric = column->metric;
    if (name)
        LDX_TRY(ldx_metric_parse(ctx, name, &self->metric));
    LDX_TRY(ldx_check_metric(ctx, &self->view->snapshot->columns[column->column], self->metric));
    if (self->metric == column->metric || !ldx_leading_segment(column))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "the index on '%s' is for the metric %s, not %s; leave --metric out, add "
                    "--exact, or build the index again with --metric %s --replace",
                    self->view->snapshot->columns[column->column].name,
                    ldx_metric_name(column->metric), name, name);
}

static bool is_option_of(const ldx_kind *kind, const char *name, ldx_suggestion *suggestion) {
    if (!kind->vector)
        return false;
    if (kind->vector->effort_option) {
        if (strcmp(name, kind->vector->effort_option) == 0)
            return true;
        ldx_suggestion_offer(suggestion, kind->vector->effort_option);
    }
    for (const char *const *known = kind->vector->options; known && *known; known++) {
        if (ldx_ends_with(*known, ".") ? ldx_starts_with(name, *known) : strcmp(name, *known) == 0)
            return true;
        ldx_suggestion_offer(suggestion, *known);
    }
    return false;
}

/* Without an index any type's option is let through, so one call suits a table before and after. */
static bool is_search_option(const ldx_searcher *self, const char *name,
                             ldx_suggestion *suggestion) {
    const ldx_buffer *segments = &self->scope->column->segments;
    const ldx_kind *kind = NULL;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(segments, ldx_column_segment); at++) {
        const ldx_kind *own = LDX_BUFFER_ITEMS(segments, ldx_column_segment)[at].placed->kind;
        if (own != kind && is_option_of(own, name, suggestion))
            return true;
        kind = own;
    }
    for (size_t at = 0;
         segments->size == 0 && (kind = ldx_registry_at(&self->view->session->kinds, at)); at++)
        if (is_option_of(kind, name, suggestion))
            return true;
    return false;
}

/* Tries `option` as one of the table format's own names. `scratch` is two sets of options. */
static ldx_status take_format_option(ldx_context *ctx, ldx_searcher *self, const char *name,
                                     const char *value, ldx_options *scratch, bool *is_taken) {
    static const char MARK[] = "?"; /* shows which name the format turns this one into */
    const ldx_vector_column *column = self->scope->column;
    const ldx_placed_segment *leading = ldx_leading_segment(column);
    ldx_catalog *catalog = self->view->catalogs[0];
    if (!catalog->ops->read_options)
        return LDX_OK;
    LDX_TRY(ldx_options_set(ctx, &scratch[0], name, "%s", MARK));
    LDX_TRY(catalog->ops->read_options(ctx, catalog, column->column,
                                       leading ? leading->record->type : NULL, &scratch[0],
                                       &scratch[1]));
    for (size_t at = 0; at < ldx_options_count(&scratch[1]); at++) {
        const ldx_option *read = ldx_options_at(&scratch[1], at);
        ldx_suggestion unused = {read->key};
        *is_taken = strcmp(read->value, MARK) == 0 && is_search_option(self, read->key, &unused);
        if (*is_taken)
            return ldx_options_set(ctx, &self->kind_options, read->key, "%s", value);
    }
    return LDX_OK;
}

static ldx_status take_option(ldx_context *ctx, ldx_searcher *self, const char *name,
                              const char *value) {
    ldx_suggestion suggestion = {name};
    if (is_search_option(self, name, &suggestion))
        return ldx_options_set(ctx, &self->kind_options, name, "%s", value);
    ldx_options scratch[2] = {0};
    bool is_taken = false;
    ldx_status status = take_format_option(ctx, self, name, value, scratch, &is_taken);
    ldx_options_release(&scratch[0]);
    ldx_options_release(&scratch[1]);
    if (status != LDX_OK || is_taken)
        return status;
    const ldx_placed_segment *leading = ldx_leading_segment(self->scope->column);
    return ldx_fail(ctx, LDX_INVALID, "unknown option '%s' for a search%s%s%s", name,
                    leading ? " of the type " : "", leading ? leading->record->type : "",
                    suggestion.hint);
}

/* The call's effort wins over its recall, which wins over the table's effort. */
static ldx_status read_effort(ldx_context *ctx, ldx_searcher *self) {
    const ldx_placed_segment *leading = ldx_leading_segment(self->scope->column);
    const char *name = leading ? leading->kind->vector->effort_option : NULL;
    if (!name)
        return LDX_OK;
    LDX_TRY(ldx_options_integer(ctx, &self->kind_options, name, 1, INT64_MAX, &self->effort));
    if (self->effort > 0 && self->has_recall)
        ldx_warn(ctx, "the target recall is ignored, since %s is given", name);
    if (self->effort == 0 && !self->has_recall)
        LDX_TRY(ldx_options_integer(ctx, &self->scope->column->table_options, name, 1, INT64_MAX,
                                    &self->effort));
    self->effort = LDX_MIN(self->effort, UINT32_MAX);
    return LDX_OK;
}

static ldx_status read_plain_keys(ldx_context *ctx, ldx_searcher *self,
                                  const ldx_options *options) {
    bool is_exact = false;
    LDX_TRY(ldx_options_flag(ctx, options, "exact", &is_exact));
    LDX_TRY(ldx_options_integer(ctx, options, "k", 1, INT64_MAX, &self->k));
    LDX_TRY(ldx_options_integer(ctx, options, "refine", 0, MOST_REFINE, &self->refine));
    LDX_TRY(ldx_options_number(ctx, options, "recall", 0, 1, &self->recall));
    self->key.is_exact = is_exact;
    self->has_radius = ldx_options_get(options, "within") != NULL;
    self->has_refine = ldx_options_get(options, "refine") != NULL;
    self->has_recall = ldx_options_get(options, "recall") != NULL;
    if (!(self->recall > 0))
        return ldx_fail(ctx, LDX_INVALID, "recall must be above 0 and at most 1");
    if (self->has_recall && is_exact)
        return ldx_fail(ctx, LDX_INVALID, "give either recall or exact, not both");
    return ldx_read_share(ctx, options, "_share", &self->key.share, &self->key.shares);
}

/* The other half of a hybrid search takes those of its analyser. */
static bool is_for_text(const ldx_options *options, const char *key) {
    const char *const *name = ldx_analysis_options;
    while (*name && strcmp(*name, key + strlen(LDX_OPTION_PREFIX)) != 0)
        name++;
    return *name && ldx_options_get(options, "text_column");
}

ldx_status ldx_searcher_init(ldx_context *ctx, ldx_searcher *searcher, ldx_view *view,
                             const char *column, const ldx_options *options, bool may_defer) {
    *searcher = (ldx_searcher){.view = view, .k = DEFAULT_K, .recall = DEFAULT_RECALL};
    size_t number = 0;
    LDX_TRY(ldx_view_find_column(ctx, view, column, &number));
    searcher->key.column = number;
    LDX_TRY(read_plain_keys(ctx, searcher, options));
    ldx_scope_key key = searcher->key;
    key.may_defer = may_defer && !searcher->has_radius && !key.is_exact && key.shares == 1 &&
                    ldx_filter_is_given(options) && ldx_deferring_pays(view, searcher->k);
    LDX_TRY(ldx_search_scope_get(ctx, view, key, options, &searcher->scope));
    if (searcher->scope->deferred) {
        searcher->deferring = searcher->scope;
        LDX_TRY(ldx_search_scope_get(ctx, view, searcher->key, NULL, &searcher->scope));
    }
    if (!key.is_exact && !view->facts[number].is_searched)
        view->facts[number].is_searched = true;
    LDX_TRY(read_metric(ctx, searcher, options));
    LDX_TRY(read_radius(ctx, searcher, options));
    for (size_t at = 0; at < ldx_options_count(options); at++) {
        const ldx_option *option = ldx_options_at(options, at);
        if (ldx_starts_with(option->key, LDX_OPTION_PREFIX) && !is_for_text(options, option->key))
            LDX_TRY(
                take_option(ctx, searcher, option->key + strlen(LDX_OPTION_PREFIX), option->value));
    }
    return read_effort(ctx, searcher);
}

ldx_status ldx_searcher_apply_filter(ldx_context *ctx, ldx_searcher *searcher,
                                     const ldx_options *options) {
    return searcher->filtered ? LDX_OK
                              : ldx_search_scope_get(ctx, searcher->view, searcher->key, options,
                                                     &searcher->filtered);
}

ldx_status ldx_searcher_use_interim(ldx_context *ctx, ldx_searcher *searcher,
                                    struct ldx_interim_index *interim, const ldx_options *options) {
    searcher->key.interim = interim;
    ldx_cached_drop(searcher->scope);
    LDX_TRY(ldx_search_scope_get(ctx, searcher->view, searcher->key, options, &searcher->scope));
    return searcher->effort > 0 ? LDX_OK : read_effort(ctx, searcher);
}

void ldx_searcher_release(ldx_searcher *searcher) {
    ldx_cached_drop(searcher->deferring);
    ldx_cached_drop(searcher->scope);
    ldx_cached_drop(searcher->filtered);
    ldx_options_release(&searcher->kind_options);
    searcher->scope = searcher->filtered = searcher->deferring = NULL;
}
