/* Each command reads its inputs, makes one call and prints what comes back. */
#include "run.h"

#include "console.h"
#include "input/labels.h"
#include "output/rows.h"
#include "output/summary.h"
#include "usage/arguments.h"

#include <string.h>

static ldx_session *open_session(invocation *call) {
    ldx_error error;
    ldx_options *options = call->options[TO_SESSION];
    ldx_options_on_progress(options, console_on_progress, NULL);
    ldx_options_on_warning(options, console_on_warning, NULL);
    check(ldx_session_open(options, &call->session, &error), &error);
    console_watch(call->session);
    return call->session;
}

static ldx_table *open_table_at(invocation *call, const char *uri) {
    ldx_error error;
    check(ldx_table_open(open_session(call), uri, call->options[TO_TABLE], &call->table, &error),
          &error);
    console_poll();
    return call->table;
}

static ldx_table *open_table(invocation *call) { return open_table_at(call, call->operands[0]); }

/* ---- Reports ---- */

static json_t *parsed(const char *json) {
    return allocated(json_loads(json, JSON_ALLOW_NUL, NULL));
}

/* Prints and frees the result. `summary` may be NULL. */
static int finish(const invocation *call, ldx_result *result, summary_fn *summary) {
    const char *json = allocated((void *)ldx_result_report(result));
    json_t *report = parsed(json);
    if (call->given[FLAG_JSON]) {
        fprintf(results, "%s\n", json);
    } else {
        print_explanation(report);
        if (summary)
            summary(report);
    }
    bool found_fault = json_is_false(json_object_get(report, "ok"));
    json_decref(report);
    ldx_result_free(result);
    return found_fault ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* For a summary that only says what was done. That of a dry run is its result. */
static summary_fn *unless_quiet(const invocation *call, summary_fn *summary) {
    return call->given[FLAG_QUIET] && !call->given[FLAG_DRY_RUN] ? NULL : summary;
}

typedef ldx_status table_fn(ldx_table *, const ldx_options *, ldx_result **, ldx_error *);
typedef ldx_status column_fn(ldx_table *, const char *, const ldx_options *, ldx_result **,
                             ldx_error *);
typedef ldx_status vectors_fn(ldx_table *, const char *, const float *, size_t, size_t,
                              const ldx_options *, ldx_result **, ldx_error *);

static ldx_result *on_table(invocation *call, table_fn *function) {
    ldx_error error;
    ldx_result *result;
    check(function(open_table(call), call->options[TO_CALL], &result, &error), &error);
    return result;
}

static ldx_result *on_column(invocation *call, column_fn *function) {
    ldx_error error;
    ldx_result *result;
    check(function(open_table(call), call->operands[1], call->options[TO_CALL], &result, &error),
          &error);
    return result;
}

static ldx_result *on_vectors(invocation *call, vectors_fn *function) {
    const char *column = call->operands[1];
    vectors queries = {0};
    if (call->given[FLAG_LABELS])
        queries = read_labels(call->given[FLAG_LABELS], call->options[TO_CALL]);
    if (queries.count > 0 && call->given[FLAG_QUERIES])
        fail(EXIT_WRONG_CALL, "the queries of --labels have vectors, so leave out --queries");
    if (call->given[FLAG_VECTOR])
        queries = vectors_from_text(call->given[FLAG_VECTOR]);
    else if (call->given[FLAG_QUERIES])
        queries = vectors_from_file(call->options[TO_SESSION], call->given[FLAG_QUERIES], column);
    ldx_error error;
    ldx_result *result;
    check(function(open_table(call), column, queries.values, queries.count, queries.dimension,
                   call->options[TO_CALL], &result, &error),
          &error);
    free(queries.values);
    return result;
}

int run_build(invocation *call) {
    return finish(call, on_column(call, ldx_build_index), unless_quiet(call, summarize_commit));
}

int run_drop(invocation *call) {
    return finish(call, on_column(call, ldx_drop_index), unless_quiet(call, summarize_drop));
}

int run_optimize(invocation *call) {
    return finish(call, on_table(call, ldx_optimize), unless_quiet(call, summarize_optimize));
}

int run_gc(invocation *call) {
    return finish(call, on_table(call, ldx_gc), unless_quiet(call, summarize_gc));
}

int run_info(invocation *call) { return finish(call, on_table(call, ldx_info), summarize_info); }

int run_verify(invocation *call) {
    return finish(call, on_table(call, ldx_verify), summarize_verify);
}

int run_eval(invocation *call) {
    return finish(call, on_vectors(call, ldx_eval),
                  call->given[FLAG_LABELS] ? summarize_relevance : summarize_eval);
}

/* ---- Rows ---- */

static row_printer *choose_printer(const invocation *call) {
    if (!call->given[FLAG_JSON])
        return row_printer_named(call->given[FLAG_FORMAT]);
    if (call->given[FLAG_FORMAT])
        fail(EXIT_WRONG_CALL, "--json puts the rows inside its report; give it or --format");
    return print_rows_with_report;
}

static int finish_rows(const invocation *call, ldx_result *result, row_printer *print) {
    console_hold_result(result);
    print(result);
    console_hold_result(NULL);
    if (!call->given[FLAG_JSON])
        return finish(call, result, NULL);
    ldx_result_free(result);
    return EXIT_SUCCESS;
}

int run_search(invocation *call) {
    const char **given = call->given;
    int sources = !!given[FLAG_VECTOR] + !!given[FLAG_QUERIES] + !!given[FLAG_LIKE_ROW];
    if (sources > 1 || (sources == 0 && !given[FLAG_TEXT]))
        fail(EXIT_WRONG_CALL,
             "search needs exactly one of --vector, --queries and --like-row, or --text, or both");
    row_printer *print = choose_printer(call);
    return finish_rows(call, on_vectors(call, ldx_search), print);
}

int run_join(invocation *call) {
    row_printer *print = choose_printer(call);
    char **operands = call->operands;
    ldx_error error;
    ldx_result *result;
    if (call->operand_count == 2) {
        check(ldx_join(open_table(call), operands[1], NULL, NULL, call->options[TO_CALL], &result,
                       &error),
              &error);
        return finish_rows(call, result, print);
    }
    ldx_table *left;
    ldx_table *other = open_table_at(call, operands[2]);
    check(ldx_table_open(call->session, operands[0], NULL, &left, &error), &error);
    check(ldx_join(left, operands[1], other, operands[3], call->options[TO_CALL], &result, &error),
          &error);
    ldx_table_close(left);
    return finish_rows(call, result, print);
}

int run_query(invocation *call) {
    row_printer *print = choose_printer(call);
    return finish_rows(call, on_table(call, ldx_query), print);
}

/* ---- Distributed builds ---- */

static int finish_plan(ldx_plan *plan) {
    fprintf(results, "%s\n", ldx_plan_json(plan));
    json_t *fields = parsed(ldx_plan_json(plan));
    print_explanation(fields);
    json_decref(fields);
    ldx_plan_free(plan);
    return EXIT_SUCCESS;
}

int run_plan(invocation *call) {
    ldx_error error;
    ldx_plan *plan;
    check(
        ldx_plan_index(open_table(call), call->operands[1], call->options[TO_CALL], &plan, &error),
        &error);
    return finish_plan(plan);
}

static ldx_plan *read_plan(const char *path) {
    ldx_error error;
    ldx_plan *plan;
    input_file file = read_file(path);
    json_values values = json_values_of(&file);
    json_decref(json_values_next(&values, 0));
    check_file(ldx_plan_parse(values.start, values.next - values.start, &plan, &error), &error,
               file.name);
    if (json_values_next(&values, 0))
        fail(EXIT_WRONG_CALL, "%s holds more than one plan; write each with > rather than >>",
             file.name);
    free(file.bytes);
    return plan;
}

int run_segment_build(invocation *call) {
    const char *task = call->operands[1];
    if (!*task || task[strspn(task, "0123456789")])
        fail(EXIT_WRONG_CALL, "'%s' is not a task number; tasks count from 0", task);
    ldx_plan *plan = read_plan(call->operands[0]);
    ldx_error error;
    ldx_segment *segment;
    check(ldx_segment_build(open_session(call), plan, strtoull(task, NULL, 10), NULL, &segment,
                            &error),
          &error);
    fprintf(results, "%s\n", ldx_segment_json(segment));
    ldx_segment_free(segment);
    ldx_plan_free(plan);
    return EXIT_SUCCESS;
}

typedef struct segment_list {
    const ldx_segment **items;
    size_t count, capacity;
} segment_list;

/* A file may hold several segments one after another, as `>>` and cat leave them. */
static void read_segment_file(segment_list *list, const char *path) {
    input_file file = read_file(path);
    json_values values = json_values_of(&file);
    size_t count_before = list->count;
    for (json_t *value; (value = json_values_next(&values, 0)); json_decref(value)) {
        ldx_error error;
        ldx_segment *segment;
        check_file(ldx_segment_parse(values.start, values.next - values.start, &segment, &error),
                   &error, file.name);
        list->items = grown(list->items, &list->capacity, list->count + 1, sizeof(ldx_segment *));
        list->items[list->count++] = segment;
    }
    if (list->count == count_before)
        fail(EXIT_WRONG_CALL, "%s holds no segment; run its task again", file.name);
    free(file.bytes);
}

static segment_list read_segments(const invocation *call) {
    segment_list list = {0};
    for (size_t i = 1; i < call->operand_count; i++)
        read_segment_file(&list, call->operands[i]);
    return list;
}

static void release_segments(segment_list *list) {
    for (size_t i = 0; i < list->count; i++)
        ldx_segment_free((ldx_segment *)list->items[i]);
    free(list->items);
}

int run_segment_plan(invocation *call) {
    ldx_error error;
    ldx_plan *plan;
    segment_list list = read_segments(call);
    check(ldx_plan_segments(open_table(call), list.items, list.count, call->options[TO_CALL], &plan,
                            &error),
          &error);
    release_segments(&list);
    return finish_plan(plan);
}

int run_commit(invocation *call) {
    ldx_error error;
    ldx_result *result;
    segment_list list = read_segments(call);
    check(ldx_commit(open_table(call), list.items, list.count, call->options[TO_CALL], &result,
                     &error),
          &error);
    release_segments(&list);
    return finish(call, result, unless_quiet(call, summarize_commit));
}

/* ---- Plugins ---- */

int run_plugin_list(invocation *call) {
    ldx_error error;
    ldx_result *result;
    check(ldx_plugin_list(open_session(call), NULL, &result, &error), &error);
    return finish(call, result, summarize_plugins);
}

int run_plugin_check(invocation *call) {
    ldx_error error;
    ldx_result *result;
    check(ldx_plugin_check(call->operands[0], call->options[TO_CALL], &result, &error), &error);
    return finish(call, result, summarize_checks);
}
