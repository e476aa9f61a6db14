/* run_with_fault FAULT POINT TABLE OPERATION [ARGUMENT...]
 *
 * Runs one operation on one thread, from opening the session to closing it, with one fault. Its
 * last line is "end", the status, the count of leaks and the message. */
#include "inject.h"

#include <lakedex/lakedex.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SEGMENTS = 8 };

typedef struct run {
    ldx_options *session_options;
    ldx_options *options;
    ldx_session *session;
    ldx_table *table;
    ldx_plan *plan;
    ldx_segment *segments[MOST_SEGMENTS];
    ldx_segment *merged;
    ldx_result *result;
    ldx_error error;
} run;

static void print_warning(void *payload, const char *message) {
    (void)payload;
    printf("warning\t%s\n", message);
}

static ldx_status commit(run *state, char **descriptors, bool merges) {
    size_t count = 0;
    for (; count < MOST_SEGMENTS && descriptors[count]; count++)
        if (ldx_segment_parse(descriptors[count], strlen(descriptors[count]),
                              &state->segments[count], &state->error) != LDX_OK)
            return (ldx_status)state->error.status;
    const ldx_segment *const *segments = (const ldx_segment *const *)state->segments;
    if (!merges)
        return ldx_commit(state->table, segments, count, NULL, &state->result, &state->error);
    if (ldx_plan_segments(state->table, segments, count, NULL, &state->plan, &state->error) ||
        ldx_segment_build(state->session, state->plan, 0, NULL, &state->merged, &state->error))
        return (ldx_status)state->error.status;
    return ldx_commit(state->table, (const ldx_segment *const *)&state->merged, 1, NULL,
                      &state->result, &state->error);
}

static ldx_status search(run *state, const char *column) {
    ldx_status status =
        ldx_search(state->table, column, NULL, 0, 0, state->options, &state->result, &state->error);
    for (size_t at = 0; status == LDX_OK && at < *ldx_result_counts(state->result); at++)
        printf("hit\t%llu\n", (unsigned long long)ldx_result_row_ids(state->result)[at]);
    return status;
}

static ldx_status operate(run *state, const char *uri, const char *operation, char **arguments) {
    ldx_error *error = &state->error;
    if (ldx_session_open(state->session_options, &state->session, error) ||
        ldx_table_open(state->session, uri, NULL, &state->table, error))
        return (ldx_status)error->status;
    if (strcmp(operation, "build") == 0)
        return ldx_build_index(state->table, arguments[0], state->options, &state->result, error);
    if (strcmp(operation, "search") == 0)
        return search(state, arguments[0]);
    if (strcmp(operation, "drop") == 0)
        return ldx_drop_index(state->table, arguments[0], state->options, &state->result, error);
    if (strcmp(operation, "optimize") == 0)
        return ldx_optimize(state->table, state->options, &state->result, error);
    if (strcmp(operation, "gc") == 0)
        return ldx_gc(state->table, state->options, &state->result, error);
    return commit(state, arguments, strcmp(operation, "merge") == 0);
}

static void release(run *state) {
    ldx_result_free(state->result);
    ldx_segment_free(state->merged);
    for (size_t at = 0; at < MOST_SEGMENTS; at++)
        ldx_segment_free(state->segments[at]);
    ldx_plan_free(state->plan);
    ldx_table_close(state->table);
    ldx_session_close(state->session);
    ldx_options_free(state->options);
    ldx_options_free(state->session_options);
}

int main(int count, char **words) {
    if (count < 5)
        return 2;
    run state = {ldx_options_new(), ldx_options_new()};
    ldx_options_add(state.session_options, "threads", "1");
    ldx_options_on_warning(state.session_options, print_warning, NULL);
    /* Options are written --key value. */
    for (int at = 5; at + 1 < count; at++)
        if (strcmp(words[at], "--memory") == 0 || strcmp(words[at], "--temp_dir") == 0 ||
            strncmp(words[at], "--catalog", strlen("--catalog")) == 0)
            ldx_options_add(state.session_options, words[at] + 2, words[at + 1]);
        else if (strncmp(words[at], "--", 2) == 0)
            ldx_options_add(state.options, words[at] + 2, words[at + 1]);
    if (!inject_fault(words[1], strtol(words[2], NULL, 10)))
        return 2;
    ldx_status status = operate(&state, words[3], words[4], words + 5);
    release(&state);
    printf("end\t%d\t%ld\t%s\n", status, inject_finish(), state.error.message);
    return 0;
}
