/* The measures are trec_eval's: a row's gain is its grade, and the discount is log2(rank + 1). */
#include "engine/read/relevance.h"

#include "base/clock.h"
#include "base/text.h"
#include "engine/read/groups.h"
#include "engine/read/text_ranker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct label {
    size_t query;
    uint64_t id; /* a row id, or as ldx_groups_read gives it */
    double grade;
    bool is_found;
} label;

typedef struct evaluation {
    ldx_view *view;
    const ldx_options *options;
    size_t id_column; /* LDX_NO_COLUMN for row ids */
    uint64_t k;
    size_t count, judged; /* queries, and those with a relevant row */
    ldx_buffer labels;    /* by query, and then by falling grade */
    ldx_buffer ids;       /* of uint64_t: scratch space */
    bool has_found;
} evaluation;

typedef struct measures {
    double ndcg, recall, mrr;
} measures;

/* ---- Labels ---- */

static bool is_integer(const ldx_type *type) {
    return type->id >= LDX_TYPE_INT8 && type->id <= LDX_TYPE_UINT64;
}

static const ldx_type *id_type(const evaluation *self) {
    static const ldx_type row_id = {.id = LDX_TYPE_UINT64};
    return self->id_column == LDX_NO_COLUMN ? &row_id
                                            : &self->view->snapshot->columns[self->id_column].type;
}

static ldx_status read_id(ldx_context *ctx, const evaluation *self, const char *text,
                          uint64_t *id) {
    const ldx_type *type = id_type(self);
    if (!is_integer(type)) {
        *id = ldx_group_of_value(type, ldx_bytes_of(text));
        return LDX_OK;
    }
    char *end;
    errno = 0;
    uint64_t number = text[0] == '-' ? (uint64_t)strtoll(text, &end, 10) : strtoull(text, &end, 10);
    size_t width = ldx_type_width(type);
    uint64_t beyond = (text[0] == '-' ? ~number : number) >> (8 * width - 1) >> 1;
    if (errno || end == text || *end || beyond)
        return ldx_fail(ctx, LDX_INVALID,
                        "query %zu has a label for '%s', which is no %s; name the column of such "
                        "ids with --id-column",
                        self->count, text,
                        self->id_column == LDX_NO_COLUMN ? "_row_id" : "value of the id column");
    *id = ldx_group_of_value(type, (ldx_bytes){(const uint8_t *)&number, width});
    return LDX_OK;
}

static ldx_status add_label(ldx_context *ctx, evaluation *self, const char *id, double grade) {
    label added = {.query = self->count, .grade = grade};
    LDX_TRY(read_id(ctx, self, id, &added.id));
    return grade > 0 ? ldx_buffer_append(ctx, &self->labels, &added, sizeof added) : LDX_OK;
}

/* Exports from spreadsheets put numbers in quotes. */
static bool read_grade(const json_t *value, double *grade) {
    const char *text = json_string_value(value);
    *grade = json_number_value(value);
    return text ? *text && !*ldx_parse_double(text, grade) && isfinite(*grade)
                : json_is_number(value);
}

/* Data frames write 7 as 7.0. NULL for what is no id. */
static const char *id_text(const json_t *value, char *digits, size_t room) {
    double real = json_real_value(value);
    bool is_whole = json_is_real(value) && fabs(real) < 0x1p53 && real == floor(real);
    snprintf(digits, room, "%" JSON_INTEGER_FORMAT,
             is_whole ? (json_int_t)real : json_integer_value(value));
    return is_whole || json_is_integer(value) ? digits : json_string_value(value);
}

static ldx_status add_labels(ldx_context *ctx, void *payload, json_t *given) {
    evaluation *self = payload;
    bool is_sound = json_is_array(given) || json_is_object(given);
    const char *id;
    json_t *value;
    json_object_foreach(given, id, value) {
        double grade;
        is_sound &= read_grade(value, &grade);
        LDX_TRY(add_label(ctx, self, id, grade));
    }
    for (size_t at = 0; is_sound && (value = json_array_get(given, at)); at++) {
        char digits[24];
        is_sound = (id = id_text(value, digits, sizeof digits)) != NULL;
        if (is_sound)
            LDX_TRY(add_label(ctx, self, id, 1));
    }
    self->count += is_sound;
    return is_sound ? LDX_OK
                    : ldx_fail(ctx, LDX_INVALID,
                               "the labels of query %zu must be a list of ids, such as [7, 12], or "
                               "ids with grades, such as {\"7\": 2, \"12\": 1}",
                               self->count);
}

static int compare_ids(const void *left, const void *right) {
    const label *a = left, *b = right;
    if (a->query != b->query)
        return a->query < b->query ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static int compare_grades(const void *left, const void *right) {
    const label *a = left, *b = right;
    if (a->query != b->query)
        return a->query < b->query ? -1 : 1;
    return (a->grade < b->grade) - (a->grade > b->grade);
}

/* An id that is listed twice counts once. */
static void sort_labels(evaluation *self) {
    label *labels = LDX_BUFFER_ITEMS(&self->labels, label);
    size_t count = LDX_BUFFER_COUNT(&self->labels, label), kept = 0;
    qsort(labels, count, sizeof *labels, compare_ids);
    for (size_t at = 0; at < count; at++) {
        self->judged += kept == 0 || labels[at].query != labels[kept - 1].query;
        if (kept == 0 || compare_ids(&labels[at], &labels[kept - 1]) != 0)
            labels[kept++] = labels[at];
    }
    self->labels.size = kept * sizeof *labels;
    qsort(labels, kept, sizeof *labels, compare_grades);
}

static ldx_status read_labels(ldx_context *ctx, evaluation *self) {
    const char *name = ldx_options_get(self->options, "id_column");
    char type[LDX_TYPE_TEXT_SIZE];
    if (name && strcmp(name, "_row_id") != 0)
        LDX_TRY(ldx_view_find_column(ctx, self->view, name, &self->id_column));
    if (!is_integer(id_type(self)) && id_type(self)->id != LDX_TYPE_STRING)
        return ldx_fail(ctx, LDX_INVALID, "--id-column takes text or integers, but '%s' is %s",
                        name, ldx_type_text(id_type(self), type));
    LDX_TRY(ldx_json_visit_option(ctx, self->options, "labels", add_labels, self));
    if (self->labels.size == 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "there is nothing to evaluate: no query has a relevant row");
    sort_labels(self);
    return LDX_OK;
}

/* ---- Measures ---- */

static double discount(size_t place) { return 1 / log2((double)place + 2); }

/* Rows that have one id, as a document's chunks do, gain only once. */
static void measure_query(const evaluation *self, label *labels, size_t count, const uint64_t *ids,
                          size_t hits, measures *sums) {
    double ideal = 0, gain = 0;
    size_t found = 0;
    for (size_t at = 0; at < count; at++) {
        ideal += at < self->k ? labels[at].grade * discount(at) : 0;
        labels[at].is_found = false;
    }
    for (size_t place = 0; place < hits; place++)
        for (label *own = labels; own < labels + count; own++) {
            if (own->id != ids[place] || own->is_found)
                continue;
            own->is_found = true;
            gain += own->grade * discount(place);
            sums->mrr += found++ == 0 ? 1 / ((double)place + 1) : 0;
        }
    sums->ndcg += gain / ideal;
    sums->recall += (double)found / (double)count;
}

static ldx_status measure(ldx_context *ctx, evaluation *self, const ldx_result *result,
                          measures *sums) {
    if (result->queries != self->count)
        return ldx_fail(ctx, LDX_INVALID, "there are %zu queries, but labels for %zu",
                        result->queries, self->count);
    label *first = LDX_BUFFER_ITEMS(&self->labels, label), *next = first;
    for (label *end = first + LDX_BUFFER_COUNT(&self->labels, label); first < end; first = next) {
        while (next < end && next->query == first->query)
            next++;
        size_t hits = result->counts[first->query];
        self->ids.size = 0;
        LDX_TRY(ldx_buffer_append(ctx, &self->ids, result->row_ids + first->query * result->k,
                                  hits * sizeof(uint64_t)));
        uint64_t *ids = LDX_BUFFER_ITEMS(&self->ids, uint64_t);
        if (self->id_column != LDX_NO_COLUMN) {
            for (size_t at = 0; at < hits; at++)
                ids[at] = ldx_id_map_position(&self->view->snapshot->row_ids, ids[at]);
            LDX_TRY(ldx_groups_read(ctx, self->view, self->id_column, ids, hits, ids));
        }
        measure_query(self, first, (size_t)(next - first), ids, hits, sums);
    }
    self->has_found |= sums->recall > 0;
    return LDX_OK;
}

/* ---- Searches ---- */

typedef struct search_sort {
    const char *name;
    bool has_text, has_vectors;
} search_sort;

static bool is_among(const char *key, const char *const *keys) {
    while (*keys && strcmp(key, *keys) != 0)
        keys++;
    return *keys != NULL;
}

/* Of a hybrid call's options, each half takes its own. */
static bool takes_key(search_sort sort, const char *key) {
    static const char *const of_both[] = {"text_column", "text_weight", NULL};
    static const char *const of_text[] = {LDX_TEXT_KEYS, NULL};
    static const char *const of_vectors[] = {"recall", "refine", NULL};
    if (ldx_starts_with(key, LDX_OPTION_PREFIX))
        return is_among(key + strlen(LDX_OPTION_PREFIX), ldx_analysis_options) ? sort.has_text
                                                                               : sort.has_vectors;
    return is_among(key, of_both)      ? sort.has_text && sort.has_vectors
           : is_among(key, of_text)    ? sort.has_text
           : is_among(key, of_vectors) ? sort.has_vectors
                                       : true;
}

static ldx_status evaluate_search(ldx_context *ctx, evaluation *self, const char *name,
                                  const ldx_options *options, ldx_search_call call,
                                  json_t *searches) {
    ldx_result *result = NULL;
    ldx_status status = LDX_OK;
    double seconds = 0;
    /* The first run fills the cache. */
    for (int run = 0; status == LDX_OK && run < 2; run++) {
        double start = ldx_clock_seconds();
        ldx_result_free(result);
        result = NULL;
        status = ldx_search_view(ctx, self->view, options, call, &result);
        seconds = ldx_clock_seconds() - start;
    }
    measures sums = {0};
    if (status == LDX_OK)
        status = measure(ctx, self, result, &sums);
    ldx_result_free(result);
    LDX_TRY(status);
    double judged = (double)self->judged;
    return ldx_json_set(ctx, searches, name,
                        json_pack("{s:f, s:f, s:f, s:f}", "ndcg", sums.ndcg / judged, "recall",
                                  sums.recall / judged, "mrr", sums.mrr / judged, "qps",
                                  (double)self->count / LDX_MAX(seconds, 1e-9)));
}

static ldx_status evaluate_half(ldx_context *ctx, evaluation *self, search_sort sort,
                                ldx_search_call call, json_t *searches) {
    ldx_options own = {0}; /* borrows the texts */
    for (size_t at = 0; at < ldx_options_count(self->options); at++)
        if (takes_key(sort, ldx_options_at(self->options, at)->key))
            ldx_buffer_put(ctx, &own.entries, ldx_options_at(self->options, at),
                           sizeof(ldx_option));
    ldx_status status = ldx_buffer_status(ctx, &own.entries);
    if (status == LDX_OK)
        status = evaluate_search(ctx, self, sort.name, &own, call, searches);
    ldx_options_release(&own);
    return status;
}

static ldx_status evaluate(ldx_context *ctx, evaluation *self, ldx_search_call call,
                           json_t *report) {
    const ldx_options *options = self->options;
    bool has_text;
    LDX_TRY(ldx_search_has_text(ctx, options, &has_text));
    LDX_TRY(ldx_options_integer(ctx, options, "k", 1, INT64_MAX, &self->k));
    LDX_TRY(read_labels(ctx, self));
    if (!has_text && !call.queries)
        return ldx_fail(ctx, LDX_INVALID, "labels need queries: give texts, vectors or both");
    if (json_object_update_new(report, json_pack("{s:s?, s:I, s:I, s:{}}", "column", call.column,
                                                 "k", (json_int_t)self->k, "queries",
                                                 (json_int_t)self->judged, "searches")) != 0)
        return ldx_fail_no_memory(ctx);
    json_t *searches = json_object_get(report, "searches");
    const char *text_column = ldx_options_get(options, "text_column");
    if (has_text && call.queries && text_column) {
        LDX_TRY(evaluate_half(ctx, self, (search_sort){.name = "keywords", .has_text = true},
                              (ldx_search_call){.column = text_column}, searches));
        LDX_TRY(evaluate_half(ctx, self, (search_sort){.name = "vectors", .has_vectors = true},
                              call, searches));
    }
    LDX_TRY(evaluate_search(ctx, self,
                            !has_text      ? "vectors"
                            : call.queries ? "hybrid"
                                           : "keywords",
                            options, call, searches));
    if (self->judged < self->count)
        ldx_warn(ctx, "%zu of the %zu queries have no relevant row, and are left out",
                 self->count - self->judged, self->count);
    if (!self->has_found)
        ldx_warn(ctx, "no search found a relevant row; check that --id-column names the column "
                      "that the labels' ids are from");
    return LDX_OK;
}

ldx_status ldx_evaluate_relevance(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                                  ldx_search_call call, json_t *report) {
    evaluation self = {.view = view, .options = options, .id_column = LDX_NO_COLUMN, .k = 10};
    ldx_status status = evaluate(ctx, &self, call, report);
    ldx_buffer_release(&self.labels);
    ldx_buffer_release(&self.ids);
    return status;
}
