/* A program as it was written for lakedex 0.1, which calls every function. It runs beside the
 * stored tables, and leaves it to the end of the process to free most of what it gets. */
#include <lakedex/lakedex.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ldx_error error;
static ldx_result *result;

static void require(int holds, int line) {
    if (holds)
        return;
    fprintf(stderr, "program.c:%d failed; the last error was: %s\n", line, error.message);
    exit(1);
}

#define REQUIRE(condition) require(condition, __LINE__)
#define CALL(function, ...) REQUIRE(function(__VA_ARGS__, &error) == LDX_OK)
#define OPTIONS(...) options_of((const char *[]){__VA_ARGS__, NULL})
/* Makes a call whose output is a result, and looks for a field's name in its report. */
#define REPORTS(field, function, ...)                                                              \
    (CALL(function, __VA_ARGS__, &result), REQUIRE(!!strstr(ldx_result_report(result), field)))

static ldx_options *options_of(const char **pairs) {
    ldx_options *options = ldx_options_new();
    for (; *pairs; pairs += 2)
        REQUIRE(ldx_options_add(options, pairs[0], pairs[1]) == LDX_OK);
    return options;
}

static int add_size(void *total, const void *bytes, size_t size) {
    *(size_t *)total += bytes ? size : 0;
    return 0;
}

static void count_warning(void *count, const char *message) { *(int *)count += *message != '\0'; }

static int cancel(void *session, const char *stage, uint64_t done, uint64_t total) {
    (void)stage, (void)done, (void)total;
    ldx_session_cancel(session);
    return 1;
}

static void search(ldx_table *table) {
    const float queries[2][8] = {{1}, {0, 1}};
    CALL(ldx_search, table, "ivf_flat", *queries, 2, 8, OPTIONS("k", "3", "option.nprobe", "4"),
         &result);
    REQUIRE(ldx_result_query_count(result) == 2 && ldx_result_k(result) == 3);
    REQUIRE(ldx_result_counts(result)[1] == 3);
    REQUIRE(ldx_result_distances(result)[3] < ldx_result_distances(result)[5]);
    ldx_result_free(result);

    CALL(ldx_search, table, "ivf_sq", NULL, 0, 0,
         OPTIONS("like_row", "42", "recall", "0.9", "refine", "2", "select", "id"), &result);
    REQUIRE(ldx_result_row_ids(result)[0] == 42);
    size_t written = 0;
    CALL(ldx_result_write_ipc, result, add_size, &written);
    REQUIRE(written > 0);
    REPORTS("\"points\"", ldx_eval, table, "ivf_rq", NULL, 0, 0, OPTIONS("samples", "5"));

    REQUIRE(ldx_search(table, "absent", *queries, 1, 8, NULL, &result, &error) == LDX_INVALID);
    REQUIRE(!result && error.status == LDX_INVALID && strstr(error.message, "absent"));
}

static void query(ldx_table *table) {
    ldx_options *options = OPTIONS("select", "id");
    REQUIRE(ldx_options_add_bytes(options, "where", "id = 42 and more", 7) == LDX_OK);
    CALL(ldx_query, table, options, &result);
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    CALL(ldx_result_stream, result, &stream);
    ldx_result_free(result);
    ldx_options_free(options);
    REQUIRE(stream.get_next(&stream, &batch) == 0 && batch.length == 1 && batch.n_children == 2);
    REQUIRE(((const int64_t *)batch.children[1]->buffers[1])[batch.children[1]->offset] == 42);
    batch.release(&batch);
    stream.release(&stream);
}

static ldx_segment *run_task(ldx_session *session, const ldx_plan *plan, size_t task) {
    ldx_plan *single, *sent;
    ldx_segment *built, *returned;
    CALL(ldx_plan_task, plan, task, &single);
    CALL(ldx_plan_parse, ldx_plan_json(single), strlen(ldx_plan_json(single)), &sent);
    CALL(ldx_segment_build, session, sent, 0, NULL, &built);
    CALL(ldx_segment_parse, ldx_segment_json(built), strlen(ldx_segment_json(built)), &returned);
    ldx_segment_free(built);
    ldx_plan_free(sent);
    ldx_plan_free(single);
    return returned;
}

static void build_in_steps(ldx_session *session, ldx_table *table) {
    ldx_plan *plan, *merge;
    CALL(ldx_plan_index, table, "pending", OPTIONS("type", "ivf-sq", "shard_rows", "150"), &plan);
    REQUIRE(ldx_plan_task_count(plan) == 2);
    const ldx_segment *segments[] = {run_task(session, plan, 0), run_task(session, plan, 1)};
    CALL(ldx_plan_segments, table, segments, 2, OPTIONS("target_bytes", "1G"), &merge);
    REQUIRE(ldx_plan_task_count(merge) == 1);
    segments[0] = run_task(session, merge, 0);
    int64_t before = ldx_table_version(table);
    REPORTS("\"rows_indexed\"", ldx_commit, table, segments, 1, OPTIONS("if_latest", "true"));
    REQUIRE(ldx_table_version(table) == before + 1);
}

static void keep_up(ldx_session *session, ldx_table *table) {
    int warnings = 0;
    ldx_options *options = OPTIONS("type", "btree");
    ldx_options_on_warning(options, count_warning, &warnings);
    REPORTS("\"segments_added\"", ldx_build_index, table, "id", options);
    REQUIRE(warnings > 0); /* of what the index means to Paimon's own readers */
    REPORTS("\"segments_removed\"", ldx_drop_index, table, "id", NULL);
    REPORTS("\"committed\"", ldx_optimize, table, NULL);
    REPORTS("\"problems\"", ldx_verify, table, NULL);
    REPORTS("\"files\"", ldx_gc, table, OPTIONS("older_than", "1h", "dry_run", "true"));
    REPORTS("\"indexes\"", ldx_info, table, NULL);
    CALL(ldx_table_refresh, table, NULL);

    /* A call this short may end before its first report. */
    ldx_options_on_progress(options, cancel, session);
    ldx_status status = ldx_build_index(table, "id", options, &result, &error);
    REQUIRE(status == LDX_CANCELLED || status == LDX_OK);
}

int main(void) {
    ldx_session *session;
    ldx_table *table;
    REQUIRE(strchr(ldx_version(), '.') && strchr(LDX_VERSION, '.'));
    CALL(ldx_session_open, OPTIONS("threads", "2", "memory", "512M", "plugin", "./plugin.so"),
         &session);
    REQUIRE(ldx_table_open(session, "absent", NULL, &table, NULL) == LDX_NOT_FOUND);
    CALL(ldx_table_open, session, "paimon/db.db/rows", NULL, &table);
    search(table);
    query(table);
    build_in_steps(session, table);
    keep_up(session, table);
    REPORTS("old-flat", ldx_plugin_list, session, NULL);
    REPORTS("\"checks\"", ldx_plugin_check, "./plugin.so", NULL);
    ldx_session_close(session);
    ldx_table_close(table);
    return 0;
}
