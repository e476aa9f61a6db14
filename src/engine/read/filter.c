/* The filter's tree is walked once for each stage, from the cheapest. A walk narrows the rows that
 * may pass, and a leaf spends its stage's effort only on rows that are still in question. So no
 * file is opened that a partition or an index rules out, whichever test comes first. */
#include "engine/read/filter.h"

#include "base/memory.h"
#include "engine/read/condition.h"
#include "engine/read/fetch.h"
#include "engine/read/row_id_column.h"
#include "expr/parameters.h"
#include "expr/substrait.h"

#include <string.h>
#include <time.h>

typedef enum stage { BY_INDEXES, BY_PARTITIONS, BY_ZONES, BY_VALUES } stage;

/* With a limit, rows are decided in windows that start at this size and grow. */
enum { FIRST_WINDOW_ROWS = 1 << 13 };

/* With fewer rows in question, testing them all costs about as much as a search. */
enum { LEAST_DEFERRED_ROWS = 1 << 15 };
enum { SAMPLE_RUNS = 16, SAMPLE_RUN_ROWS = 8 };
static const double LEAST_DEFERRED_PASS_RATE = 0.4;

struct ldx_filter {
    ldx_arena arena;
    const ldx_expr *root;
    double pass_rate;
};

typedef struct filtering {
    ldx_view *view;
    ldx_matches *matches;
    ldx_arena arena;
    ldx_expr *root;   /* NULL if there is no filter */
    ldx_buffer tests; /* of ldx_condition, in the order of a walk */
    size_t next_test;
    ldx_rowset candidates, window;
    bool has_judged_zones;
    ldx_filter **deferred; /* NULL if it may not be */
} filtering;

static const ldx_option *find_option(const ldx_options *options, const char *key) {
    for (size_t at = ldx_options_count(options); at-- > 0;)
        if (strcmp(ldx_options_at(options, at)->key, key) == 0)
            return ldx_options_at(options, at);
    return NULL;
}

bool ldx_filter_is_given(const ldx_options *options) {
    return find_option(options, "where") || find_option(options, "substrait");
}

static ldx_bytes bytes_of(const ldx_option *option) {
    return (ldx_bytes){.data = (const uint8_t *)option->value, .size = option->size};
}

static int64_t nanos_since_1970(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void ldx_filter_put_key(ldx_context *ctx, const ldx_options *options, ldx_buffer *key) {
    const ldx_option *text = find_option(options, "where");
    const ldx_option *message = find_option(options, "substrait");
    if (!text && !message)
        return;
    bool reads_clock = (text && ldx_text_reads_clock(text->value)) ||
                       (message && ldx_substrait_reads_clock(bytes_of(message)));
    ldx_key_put_number(ctx, key, reads_clock ? nanos_since_1970() : 0);
    for (size_t at = 0; at < ldx_options_count(options); at++) {
        const ldx_option *option = ldx_options_at(options, at);
        if (option == text || option == message || ldx_is_parameter_key(option->key)) {
            ldx_key_put_text(ctx, key, option->key);
            ldx_key_put_bytes(ctx, key, bytes_of(option));
        }
    }
}

static ldx_status parse(ldx_context *ctx, filtering *self, const ldx_options *options) {
    const ldx_option *text = find_option(options, "where");
    const ldx_option *message = find_option(options, "substrait");
    if (!text && !message)
        return LDX_OK;
    if (text && message)
        return ldx_fail(ctx, LDX_INVALID, "give the filter as `where` or as `substrait`, not both");
    if (text && strlen(text->value) != text->size)
        return ldx_fail(ctx, LDX_INVALID, "the filter's text holds a NUL character");
    const ldx_snapshot *snapshot = self->view->snapshot;
    ldx_parameters parameters = {.options = options};
    ldx_expr_scope scope = {.columns = snapshot->columns,
                            .column_count = snapshot->column_count,
                            .arena = &self->arena,
                            .paths = snapshot->paths,
                            .has_row_ids = true,
                            .parameters = &parameters,
                            .now_micros = nanos_since_1970() / 1000};
    ldx_status status = ldx_parameters_init(ctx, &parameters);
    if (status == LDX_OK)
        status = text ? ldx_expr_parse(ctx, &scope, text->value, &self->root)
                      : ldx_substrait_parse(ctx, &scope, bytes_of(message), &self->root);
    ldx_parameters_release(&parameters);
    return status;
}

static ldx_status list_tests(ldx_context *ctx, filtering *self, const ldx_expr *node) {
    if (ldx_expr_is_test(node)) {
        ldx_condition test = {.view = self->view, .leaf = node};
        return ldx_buffer_append(ctx, &self->tests, &test, sizeof test);
    }
    for (const ldx_expr *child = node->children; child; child = child->next)
        LDX_TRY(list_tests(ctx, self, child));
    return LDX_OK;
}

static bool is_empty(const ldx_rowset *rows) { return ldx_rowset_next(rows, 0) == rows->size; }

static bool is_on_partition_key(const ldx_condition *test) {
    const ldx_snapshot *snapshot = test->view->snapshot;
    for (size_t at = 0; test->leaf->kind == LDX_EXPR_LEAF && at < snapshot->partition_key_count;
         at++)
        if (strcmp(snapshot->partition_keys[at], test->leaf->predicate.field->name) == 0)
            return true;
    return false;
}

/* `open` is scratch space. */
static ldx_status narrow_by_test(ldx_context *ctx, filtering *self, stage by, ldx_rowset *open,
                                 ldx_rowset *rows) {
    ldx_condition *test = LDX_BUFFER_ITEMS(&self->tests, ldx_condition) + self->next_test++;
    ldx_answer *answer = &test->answer;
    if (is_empty(rows)) /* and so it will be at every later stage */
        return LDX_OK;
    if (by == BY_INDEXES)
        LDX_TRY(ldx_condition_ask_indexes(ctx, test, &self->matches->indexes));
    bool has_work = by == BY_VALUES || by == (is_on_partition_key(test) ? BY_PARTITIONS : BY_ZONES);
    LDX_TRY(ldx_rowset_copy(ctx, open, &answer->possible));
    LDX_TRY(ldx_rowset_intersect(ctx, open, rows));
    if (has_work && !is_empty(open)) {
        LDX_TRY(by == BY_VALUES ? ldx_condition_read_values(ctx, test, open)
                                : ldx_condition_judge_zones(ctx, test, open));
        LDX_TRY(ldx_rowset_intersect(ctx, open, &answer->possible));
    }
    LDX_TRY(ldx_rowset_intersect(ctx, rows, &answer->sure));
    return ldx_rowset_unite(ctx, rows, open);
}

static ldx_status narrow(ldx_context *ctx, filtering *self, const ldx_expr *node, stage by,
                         ldx_rowset *rows);

/* `scratch` is two sets. */
static ldx_status narrow_by_any(ldx_context *ctx, filtering *self, const ldx_expr *children,
                                stage by, ldx_rowset *scratch, ldx_rowset *rows) {
    ldx_rowset *passed = &scratch[0], *own = &scratch[1];
    LDX_TRY(ldx_rowset_init(ctx, passed, rows->size));
    for (const ldx_expr *child = children; child; child = child->next) {
        ldx_rowset_release(own);
        LDX_TRY(ldx_rowset_copy(ctx, own, rows));
        if (by == BY_VALUES) /* only now is a row in `passed` certain */
            LDX_TRY(ldx_rowset_subtract(ctx, own, passed));
        LDX_TRY(narrow(ctx, self, child, by, own));
        LDX_TRY(ldx_rowset_unite(ctx, passed, own));
    }
    return ldx_rowset_intersect(ctx, rows, passed);
}

/* Removes from `rows` those that are known not to pass once this stage has had its say. */
static ldx_status narrow(ldx_context *ctx, filtering *self, const ldx_expr *node, stage by,
                         ldx_rowset *rows) {
    if (node->kind == LDX_EXPR_AND) {
        for (const ldx_expr *child = node->children; child; child = child->next)
            LDX_TRY(narrow(ctx, self, child, by, rows));
        return LDX_OK;
    }
    ldx_rowset scratch[2] = {0};
    ldx_status status = ldx_expr_is_test(node)
                            ? narrow_by_test(ctx, self, by, scratch, rows)
                            : narrow_by_any(ctx, self, node->children, by, scratch, rows);
    ldx_rowset_release(&scratch[0]);
    ldx_rowset_release(&scratch[1]);
    return status;
}

static ldx_status run_stage(ldx_context *ctx, filtering *self, stage by, ldx_rowset *rows) {
    self->next_test = 0;
    return self->root ? narrow(ctx, self, self->root, by, rows) : LDX_OK;
}

/* Whether the indexes have left nothing in question. */
static bool is_decided(const filtering *self) {
    const ldx_condition *tests = LDX_BUFFER_ITEMS(&self->tests, ldx_condition);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->tests, ldx_condition); at++)
        if (tests[at].answer.possible.chunks && !is_empty(&tests[at].answer.possible))
            return false;
    return true;
}

static ldx_status decide_windows(ldx_context *ctx, filtering *self, uint64_t limit) {
    ldx_rowset *candidates = &self->candidates, *window = &self->window;
    ldx_rowset *rows = &self->matches->rows;
    LDX_TRY(ldx_rowset_init(ctx, rows, candidates->size));
    uint64_t length = limit < candidates->size ? FIRST_WINDOW_ROWS : candidates->size;
    for (uint64_t first = ldx_rowset_next(candidates, 0), found = 0;
         first < candidates->size && found < limit; length *= 4) {
        ldx_range span = {first, LDX_MIN(length, candidates->size - first)};
        ldx_rowset_release(window);
        LDX_TRY(ldx_rowset_init(ctx, window, candidates->size));
        LDX_TRY(ldx_rowset_add_range(ctx, window, span));
        LDX_TRY(ldx_rowset_intersect(ctx, window, candidates));
        if (!self->has_judged_zones)
            LDX_TRY(run_stage(ctx, self, BY_ZONES, window));
        LDX_TRY(run_stage(ctx, self, BY_VALUES, window));
        LDX_TRY(ldx_rowset_unite(ctx, rows, window));
        found += ldx_rowset_count(window);
        first = ldx_rowset_next(candidates, ldx_range_end(span));
    }
    return LDX_OK;
}

static ldx_status cut_at_limit(ldx_context *ctx, ldx_matches *matches, uint64_t limit) {
    ldx_rowset *rows = &matches->rows;
    matches->count = ldx_rowset_count(rows);
    if (matches->count <= limit)
        return LDX_OK;
    matches->count = limit;
    ldx_range run = {0, 0};
    while (ldx_rowset_next_run(rows, rows->size, &run) && run.count <= limit)
        limit -= run.count;
    uint64_t end = run.first + limit;
    return ldx_rowset_remove_range(ctx, rows, (ldx_range){end, rows->size - end});
}

static ldx_status account(ldx_context *ctx, filtering *self, bool explains) {
    ldx_buffer *text = &self->matches->explanation;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->tests, ldx_condition); at++) {
        const ldx_condition *test = LDX_BUFFER_ITEMS(&self->tests, ldx_condition) + at;
        self->matches->rows_scanned += test->rows_read;
        if (!explains)
            continue;
        ldx_buffer_put_text(ctx, text, "test ");
        ldx_expr_put_text(ctx, text, test->leaf);
        ldx_buffer_put_text(ctx, text,
                            ": %zu index segments asked, %" PRIu64
                            " rows decided by statistics, %" PRIu64 " rows read%c",
                            test->segments_used, test->rows_skipped, test->rows_read, 0);
    }
    if (explains)
        ldx_buffer_put_text(ctx, text, "%" PRIu64 " rows match%c", self->matches->count, 0);
    return ldx_buffer_status(ctx, text);
}

/* ---- Deferring ---- */

static ldx_status test_leaf(ldx_context *ctx, ldx_view *view, const ldx_expr *leaf,
                            const uint64_t *positions, size_t count, uint8_t *passes) {
    size_t column_count = leaf->column_count;
    const size_t *columns = leaf->columns;
    ldx_array arrays[LDX_MOST_TEST_COLUMNS] = {0};
    ldx_test_values values[LDX_MOST_TEST_COLUMNS] = {0};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < column_count; at++) {
        ldx_block_reader reader = {
            .view = view, .column = columns[at], .call = ldx_call_serial(ctx, view->session)};
        values[at].array = &arrays[at];
        status =
            ldx_array_init(ctx, &arrays[at], ldx_test_column_type(view->snapshot, columns[at]));
        if (status == LDX_OK && columns[at] == LDX_ROW_ID_COLUMN)
            status = ldx_row_ids_fetch(ctx, view->snapshot, positions, count, &arrays[at]);
        else if (status == LDX_OK)
            status = ldx_fetch_values(ctx, &reader, positions, count, &arrays[at]);
        ldx_block_reader_release(&reader);
    }
    if (status == LDX_OK)
        status = ldx_test_select(ctx, leaf, values, count, passes);
    for (size_t at = 0; at < column_count; at++)
        ldx_array_release(&arrays[at]);
    return status;
}

static ldx_status test_node(ldx_context *ctx, ldx_view *view, const ldx_expr *node,
                            const uint64_t *positions, size_t count, uint8_t *passes) {
    if (ldx_expr_is_test(node))
        return test_leaf(ctx, view, node, positions, count, passes);
    bool is_and = node->kind == LDX_EXPR_AND;
    memset(passes, is_and, count);
    uint8_t *own = ldx_alloc(ctx, count, 1);
    ldx_status status = own ? LDX_OK : LDX_NO_MEMORY;
    for (const ldx_expr *child = node->children; status == LDX_OK && child; child = child->next) {
        status = test_node(ctx, view, child, positions, count, own);
        for (size_t at = 0; status == LDX_OK && at < count; at++)
            passes[at] = is_and ? passes[at] & own[at] : passes[at] | own[at];
    }
    ldx_free(own);
    return status;
}

ldx_status ldx_filter_test(ldx_context *ctx, ldx_view *view, const ldx_filter *filter,
                           const uint64_t *positions, size_t count, uint8_t *passes) {
    return count > 0 ? test_node(ctx, view, filter->root, positions, count, passes) : LDX_OK;
}

double ldx_filter_pass_rate(const ldx_filter *filter) { return filter->pass_rate; }

void ldx_filter_free(ldx_filter *filter) {
    if (filter)
        ldx_arena_release(&filter->arena);
    ldx_free(filter);
}

/* Whether most rows may pass, and many of them have yet to be read. */
static bool leaves_most_rows(const filtering *self, uint64_t live) {
    uint64_t candidates = ldx_rowset_count(&self->candidates), open = 0;
    const ldx_condition *tests = LDX_BUFFER_ITEMS(&self->tests, ldx_condition);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->tests, ldx_condition); at++)
        open += tests[at].answer.possible.chunks ? ldx_rowset_count(&tests[at].answer.possible) : 0;
    return LDX_MIN(candidates, open) >= LDX_MAX(live / 4, LEAST_DEFERRED_ROWS);
}

static bool reads_new_column(const filtering *self) {
    const ldx_condition *tests = LDX_BUFFER_ITEMS(&self->tests, ldx_condition);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->tests, ldx_condition); at++)
        if (tests[at].leaf->kind == LDX_EXPR_LEAF && !ldx_tests_row_id(tests[at].leaf) &&
            !self->view->facts[tests[at].leaf->predicate.column].sources)
            return true;
    return false;
}

/* The sample is the same for every call, so a repeated search takes the same way. */
static ldx_status try_to_defer(ldx_context *ctx, filtering *self, const ldx_rowset *live) {
    uint64_t live_count = ldx_rowset_count(live);
    if (!leaves_most_rows(self, live_count))
        return LDX_OK;
    self->has_judged_zones = reads_new_column(self);
    if (self->has_judged_zones) /* the sample may then read nothing */
        LDX_TRY(run_stage(ctx, self, BY_ZONES, &self->candidates));
    if (ldx_rowset_count(&self->candidates) < live_count / 4)
        return LDX_OK;
    uint64_t positions[SAMPLE_RUNS * SAMPLE_RUN_ROWS], step = live->size / SAMPLE_RUNS;
    uint8_t passes[LDX_COUNT_OF(positions)];
    size_t sampled = 0, count = 0, passed = 0;
    for (uint64_t run = 0; run < SAMPLE_RUNS; run++) {
        uint64_t next = run * step + step / 2, rows[SAMPLE_RUN_ROWS];
        size_t taken = ldx_rowset_take(live, &next, (run + 1) * step, rows, SAMPLE_RUN_ROWS);
        sampled += taken;
        for (size_t at = 0; at < taken; at++)
            if (ldx_rowset_contains(&self->candidates, rows[at]))
                positions[count++] = rows[at];
    }
    ldx_filter filter = {.arena = self->arena, .root = self->root};
    LDX_TRY(ldx_filter_test(ctx, self->view, &filter, positions, count, passes));
    for (size_t at = 0; at < count; at++)
        passed += passes[at];
    filter.pass_rate = (double)passed / (double)LDX_MAX(sampled, 1);
    if (filter.pass_rate < LEAST_DEFERRED_PASS_RATE)
        return LDX_OK;
    *self->deferred = LDX_NEW(ctx, ldx_filter);
    if (!*self->deferred)
        return LDX_NO_MEMORY;
    **self->deferred = filter;
    self->arena = (ldx_arena){0};
    return LDX_OK;
}

/* ---- The whole ---- */

static bool is_deferred(const filtering *self) { return self->deferred && *self->deferred; }

static ldx_status match(ldx_context *ctx, filtering *self, const ldx_options *options,
                        uint64_t limit) {
    LDX_TRY(parse(ctx, self, options));
    if (self->root)
        LDX_TRY(list_tests(ctx, self, self->root));
    const ldx_rowset *live;
    LDX_TRY(ldx_view_live_rows(ctx, self->view, &live));
    /* From every row, not from a copy of the live ones: a look-up must not pay for deletions. */
    LDX_TRY(ldx_rowset_init(ctx, &self->candidates, live->size));
    ldx_rowset_invert(&self->candidates);
    LDX_TRY(run_stage(ctx, self, BY_INDEXES, &self->candidates));
    LDX_TRY(ldx_rowset_intersect(ctx, &self->candidates, live));
    if (is_decided(self)) {
        self->matches->rows = self->candidates;
        self->candidates = (ldx_rowset){0};
    } else {
        LDX_TRY(run_stage(ctx, self, BY_PARTITIONS, &self->candidates));
        if (self->deferred)
            LDX_TRY(try_to_defer(ctx, self, live));
        if (is_deferred(self))
            return LDX_OK;
        LDX_TRY(decide_windows(ctx, self, limit));
    }
    return cut_at_limit(ctx, self->matches, limit);
}

static ldx_status run_filter(ldx_context *ctx, filtering self, const ldx_options *options,
                             uint64_t limit, bool explains) {
    ldx_status status = match(ctx, &self, options, limit);
    if (status == LDX_OK && !is_deferred(&self))
        status = account(ctx, &self, explains);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self.tests, ldx_condition); at++)
        ldx_answer_release(&LDX_BUFFER_ITEMS(&self.tests, ldx_condition)[at].answer);
    ldx_buffer_release(&self.tests);
    ldx_rowset_release(&self.candidates);
    ldx_rowset_release(&self.window);
    ldx_arena_release(&self.arena);
    return status;
}

ldx_status ldx_filter_match(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                            uint64_t limit, bool explains, ldx_matches *matches) {
    return run_filter(ctx, (filtering){.view = view, .matches = matches}, options, limit, explains);
}

ldx_status ldx_filter_match_or_defer(ldx_context *ctx, ldx_view *view, const ldx_options *options,
                                     ldx_matches *matches, ldx_filter **deferred) {
    filtering self = {.view = view, .matches = matches, .deferred = deferred};
    return run_filter(ctx, self, options, UINT64_MAX, true);
}

void ldx_matches_release(ldx_matches *matches) {
    ldx_rowset_release(&matches->rows);
    ldx_buffer_release(&matches->indexes);
    ldx_buffer_release(&matches->explanation);
}
