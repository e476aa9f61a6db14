/* share_table TABLE TYPE [PLUGIN]
 *
 * Builds and drops indexes through one table handle while other threads search, filter and refresh
 * it, for ThreadSanitizer to watch. The table has `price`, a text `word`, and an `embedding` of 16
 * floats. */
#include <lakedex/lakedex.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { READERS = 3, QUERIES = 32, DIMENSION = 16, K = 5, LAST_ROUNDS = 3, NEW_FILTERS = 12 };

static ldx_session *session;
static ldx_table *table;
static atomic_bool is_built;
static _Thread_local ldx_error error;
static _Thread_local ldx_result *result;

static void require(bool holds, const char *problem) {
    if (!holds) {
        fprintf(stderr, "%s\n", problem);
        _Exit(1);
    }
}

static void check(ldx_status status) { require(status == LDX_OK, error.message); }

static void finish(ldx_status status) {
    check(status);
    require(ldx_result_report(result), "no report");
    ldx_result_free(result);
}

/* Of keys and values in turn, up to a NULL. */
static ldx_options *options_of(const char *const *words) {
    ldx_options *options = ldx_options_new();
    for (; *words; words += 2)
        check(ldx_options_add(options, words[0], words[1]));
    return options;
}

static void search(const float *queries, size_t count, const ldx_options *options) {
    check(ldx_search(table, "embedding", queries, count, DIMENSION, options, &result, &error));
    require(ldx_result_counts(result)[count - 1] == K, "too few neighbours");
    finish(LDX_OK);
}

static int discard(void *payload, const void *bytes, size_t size) {
    (void)payload, (void)bytes, (void)size;
    return 0;
}

/* So many that the cache evicts some while other threads use theirs. */
static void search_with_new_filters(const float *query) {
    static atomic_int filters;
    for (int round = 0; round < NEW_FILTERS; round++) {
        char where[64];
        snprintf(where, sizeof where, "price < %d", 500 + filters++ % 400);
        ldx_options *options = options_of((const char *[]){"where", where, "select", "word", NULL});
        check(ldx_search(table, "embedding", query, 1, DIMENSION, options, &result, &error));
        finish(ldx_result_write_ipc(result, discard, NULL, &error));
        ldx_options_free(options);
    }
}

static void *read_table(void *unused) {
    float queries[QUERIES * DIMENSION];
    for (int at = 0; at < QUERIES * DIMENSION; at++)
        queries[at] = (float)(at * 37 % 101) / 50 - 1;
    ldx_options *plain = options_of((const char *[]){"k", "5", NULL});
    ldx_options *filtered =
        options_of((const char *[]){"k", "5", "where", "price < 700", "refine", "2", NULL});
    ldx_options *counted =
        options_of((const char *[]){"where", "price < 300", "count", "true", NULL});
    ldx_options *like =
        options_of((const char *[]){"k", "5", "where", "word LIKE '%ber 1%'", NULL});
    for (int rounds_left = LAST_ROUNDS; rounds_left > 0; rounds_left -= is_built) {
        search(queries, 1, plain);
        search(queries, QUERIES, plain);
        search(queries, QUERIES, filtered);
        search(queries, QUERIES, like);
        finish(ldx_query(table, counted, &result, &error));
        search_with_new_filters(queries);
        finish(ldx_warm(table, "embedding", NULL, &result, &error));
        finish(ldx_session_stats(session, NULL, &result, &error));
        finish(ldx_info(table, NULL, &result, &error));
        check(ldx_table_refresh(table, NULL, &error));
    }
    ldx_options_free(plain);
    ldx_options_free(filtered);
    ldx_options_free(counted);
    ldx_options_free(like);
    return unused;
}

/* ngram is a plugin, and is built with the library, so the sanitizer sees both sides of its calls.
 */
static void *index_scalars(void *unused) {
    ldx_options *ngram = options_of((const char *[]){"type", "ngram", "tasks", "2", NULL});
    finish(ldx_build_index(table, "word", ngram, &result, &error));
    ldx_options_free(ngram);
    finish(ldx_build_index(table, "price", NULL, &result, &error));
    finish(ldx_drop_index(table, "price", NULL, &result, &error));
    finish(ldx_build_index(table, "price", NULL, &result, &error));
    return unused;
}

static void print_indexes_used(void) {
    ldx_options *like = options_of((const char *[]){"where", "word LIKE '%ber 1%'", NULL});
    const float query[DIMENSION] = {1};
    check(ldx_search(table, "embedding", query, 1, DIMENSION, like, &result, &error));
    puts(ldx_result_report(result));
    ldx_result_free(result);
    ldx_options_free(like);
}

int main(int count, char **words) {
    require(count == 3 || count == 4, "usage: share_table TABLE TYPE [PLUGIN]");
    ldx_options *threads =
        options_of((const char *[]){"threads", "4", words[3] ? "plugin" : NULL, words[3], NULL});
    ldx_options *build = options_of((const char *[]){"type", words[2], "tasks", "2", NULL});
    ldx_options *follows = options_of((const char *[]){"refresh_every", "20ms", NULL});
    check(ldx_session_open(threads, &session, &error));
    check(ldx_table_open(session, words[1], follows, &table, &error));
    pthread_t readers[READERS], indexer;
    for (int at = 0; at < READERS; at++)
        require(pthread_create(&readers[at], NULL, read_table, NULL) == 0, "no thread");
    require(pthread_create(&indexer, NULL, index_scalars, NULL) == 0, "no thread");
    finish(ldx_build_index(table, "embedding", build, &result, &error));
    pthread_join(indexer, NULL);
    finish(ldx_optimize(table, NULL, &result, &error));
    finish(ldx_verify(table, NULL, &result, &error));
    is_built = true;
    for (int at = 0; at < READERS; at++)
        pthread_join(readers[at], NULL);
    print_indexes_used();
    ldx_table_close(table);
    ldx_session_close(session);
    ldx_options_free(threads);
    ldx_options_free(build);
    ldx_options_free(follows);
    return 0;
}
