/* For the `interfaces` suite: time_calls TABLE QUERIES DIMENSION prints the mean microseconds of a
 * warm vector search, a look-up and a keyword search. QUERIES is a file of floats. */
#include <lakedex/lakedex.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { VECTOR, LOOK_UP, KEYWORDS, KINDS, CALLS = 200, PASSES = 4 };

static ldx_error error;

static void check(int has_failed) {
    if (!has_failed)
        return;
    (void)fprintf(stderr, "%s\n", error.message);
    _Exit(1);
}

static double now_micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void read_rows(ldx_result *result) {
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    check(ldx_result_stream(result, &stream, &error) != LDX_OK);
    for (check(stream.get_next(&stream, &batch)); batch.release;
         check(stream.get_next(&stream, &batch)))
        batch.release(&batch);
    stream.release(&stream);
}

static void call(ldx_table *table, int kind, int number, const float *query, size_t dimension) {
    char text[32];
    (void)snprintf(text, sizeof text, kind == LOOK_UP ? "id = %d" : "w%d", number);
    ldx_options *options = ldx_options_new();
    ldx_result *result = NULL;
    check(ldx_options_add(options, "select", "id") != LDX_OK);
    if (kind != VECTOR)
        check(ldx_options_add(options, kind == LOOK_UP ? "where" : "text", text) != LDX_OK);
    check((kind == VECTOR ? ldx_search(table, "v", query, 1, dimension, options, &result, &error)
           : kind == LOOK_UP
               ? ldx_query(table, options, &result, &error)
               : ldx_search(table, "words", NULL, 0, 0, options, &result, &error)) != LDX_OK);
    read_rows(result);
    ldx_result_free(result);
    ldx_options_free(options);
}

int main(int count, char **arguments) {
    check(count != 4);
    size_t dimension = strtoul(arguments[3], NULL, 10);
    float *queries = calloc(CALLS, dimension * sizeof *queries);
    FILE *file = fopen(arguments[2], "rb");
    check(!queries || !file || fread(queries, dimension * sizeof *queries, CALLS, file) != CALLS ||
          fclose(file));
    ldx_session *session;
    ldx_table *table;
    check(ldx_session_open(NULL, &session, &error) != LDX_OK);
    check(ldx_table_open(session, arguments[1], NULL, &table, &error) != LDX_OK);
    for (int kind = 0; kind < KINDS; kind++) {
        double best = 0;
        for (int pass = 0; pass < PASSES; pass++) {
            double start = now_micros();
            for (int number = 0; number < CALLS; number++)
                call(table, kind, number, queries + number * dimension, dimension);
            double taken = now_micros() - start;
            best = pass == 0 || taken < best ? taken : best;
        }
        printf("%f\n", best / CALLS);
    }
    ldx_table_close(table);
    ldx_session_close(session);
    free(queries);
    return 0;
}
