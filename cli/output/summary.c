/* Reports in words. Their fields are listed in docs/cli.md. */
#include "output/summary.h"

#include "console.h"
#include "output/grid.h"
#include "output/plot.h"
#include "output/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

static uint64_t integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static bool is_set(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

static short_text counted(const json_t *object, const char *key, const char *noun) {
    return plural_text(integer(object, key), noun);
}

/* Empty for a table that has no versions. */
static short_text at_version(const json_t *report) {
    short_text words = {""};
    if (integer(report, "version"))
        snprintf(words.text, sizeof words.text, " at version %" PRIu64, integer(report, "version"));
    return words;
}

PRINTF_LIKE(2) static void print_line(FILE *stream, const char *format, ...) {
    char line[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    put_printable(stream, line, strlen(line), SIZE_MAX);
    fputc('\n', stream);
}

static void print_lines(FILE *stream, const json_t *lines) {
    for (size_t i = 0; i < json_array_size(lines); i++)
        print_line(stream, "%s", json_string_value(json_array_get(lines, i)));
}

void print_explanation(const json_t *report) {
    fflush(results);
    print_lines(stderr, json_object_get(report, "explain"));
}

/* Such as "ivf-rq (cosine)". */
static short_text index_text(const json_t *index) {
    short_text words;
    const char *metric = text(index, "metric");
    snprintf(words.text, sizeof words.text, *metric ? "%s (%s)" : "%s", text(index, "type"),
             metric);
    return words;
}

static void print_table_options(const json_t *report) {
    const json_t *lines = json_object_get(report, "table_options");
    for (size_t i = 0; i < json_array_size(lines); i++)
        print_line(results, "Table option: %s", json_string_value(json_array_get(lines, i)));
}

static void print_location(const json_t *index, const char *reason) {
    bool is_native = strcmp(text(index, "location"), "sidecar") != 0;
    print_line(results, "The index on %s is in the %s%s%s.", text(index, "column"),
               is_native ? "table's manifest" : "sidecar", *reason ? ": " : "", reason);
}

static void print_added(const json_t *report) {
    print_line(results, "Indexed %s of %s with %s in %.2f s.",
               counted(report, "rows_indexed", "row").text, text(report, "column"),
               index_text(report).text, number(report, "seconds"));
    if (!strcmp(text(report, "location"), "sidecar"))
        fputs("Sidecar", results);
    else
        fprintf(results, "Version %" PRIu64 " (%s)", integer(report, "version"),
                text(report, "location"));
    fprintf(results, ": %s added, %s", counted(report, "segments_added", "segment").text,
            size_text(integer(report, "bytes")).text);
    if (integer(report, "segments_reused"))
        fprintf(results, "; %s reused", count_text(integer(report, "segments_reused")).text);
    if (integer(report, "segments_removed"))
        fprintf(results, "; %s replaced", count_text(integer(report, "segments_removed")).text);
    fputs(".\n", results);
}

void summarize_commit(const json_t *report) {
    if (integer(report, "segments_added"))
        print_added(report);
    else if (is_set(report, "committed"))
        print_line(
            results,
            "Recorded the %s index on %s. There was no value to index; optimize covers later ones.",
            index_text(report).text, text(report, "column"));
    else
        print_line(results, "Nothing to add: the %s index on %s is up to date%s.",
                   index_text(report).text, text(report, "column"), at_version(report).text);
    if (is_set(report, "committed"))
        print_location(report, text(report, "location_reason"));
    print_table_options(report);
}

void summarize_drop(const json_t *report) {
    const json_t *indexes = json_object_get(report, "indexes");
    for (size_t i = 0; i < json_array_size(indexes); i++) {
        const json_t *index = json_array_get(indexes, i);
        print_line(results, "%s %s (%s): %s%s.",
                   is_set(report, "dry_run") ? "Would drop" : "Dropped", text(index, "type"),
                   text(index, "location"), counted(index, "segments", "segment").text,
                   at_version(report).text);
    }
    print_table_options(report);
}

void summarize_optimize(const json_t *report) {
    const json_t *indexes = json_object_get(report, "indexes");
    for (size_t i = 0; i < json_array_size(indexes); i++) {
        const json_t *index = json_array_get(indexes, i);
        if (integer(index, "rows_indexed") || integer(index, "rows_purged"))
            print_line(results, "%s on %s: %s indexed, %s taken out.", text(index, "type"),
                       text(index, "column"), counted(index, "rows_indexed", "row").text,
                       count_text(integer(index, "rows_purged")).text);
        if (*text(index, "retrained_because"))
            print_line(results, "It was trained again, since %s.",
                       text(index, "retrained_because"));
        if (*text(index, "moved_because"))
            print_location(index, text(index, "moved_because"));
    }
    print_table_options(report);
    if (integer(report, "files_restricted"))
        print_line(results, "Made %s as private as the data.",
                   counted(report, "files_restricted", "file").text);
    if (is_set(report, "committed"))
        print_line(results, "%s added and %s removed%s, in %.2f s.",
                   counted(report, "segments_added", "segment").text,
                   count_text(integer(report, "segments_removed")).text, at_version(report).text,
                   number(report, "seconds"));
    else if (!json_array_size(json_object_get(report, "table_options")) &&
             !integer(report, "files_restricted"))
        print_line(results, "Nothing to do%s.", at_version(report).text);
}

void summarize_verify(const json_t *report) {
    const json_t *problems = json_object_get(report, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        const char *file = text(problem, "file");
        print_line(results, "%s: %s", *file ? file : text(problem, "segment"),
                   text(problem, "message"));
    }
    print_line(results, "Checked %s: %s.", counted(report, "segments_checked", "segment").text,
               is_set(report, "ok") ? "no problems"
                                    : plural_text(json_array_size(problems), "problem").text);
}

static void print_leftovers(const json_t *report, const char *key, const char *noun) {
    const json_t *paths = json_object_get(report, key);
    print_lines(results, paths);
    if (json_array_size(paths) > 0)
        print_line(results, "%s %s of killed builds.",
                   is_set(report, "dry_run") ? "Would remove" : "Removed",
                   plural_text(json_array_size(paths), noun).text);
}

void summarize_gc(const json_t *report) {
    const json_t *files = json_object_get(report, "files");
    print_lines(results, files);
    print_line(results, "%s %s, %s.", is_set(report, "dry_run") ? "Would delete" : "Deleted",
               plural_text(json_array_size(files), "file").text,
               size_text(integer(report, "bytes")).text);
    print_leftovers(report, "uploads", "unfinished upload");
    print_leftovers(report, "temporary", "temporary folder");
}

static void print_columns(const json_t *report) {
    const json_t *columns = json_object_get(report, "columns");
    const json_t *keys = json_object_get(report, "partition_keys");
    grid *table = grid_open();
    grid_column(table, "column", false);
    grid_column(table, "type", false);
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        bool is_key = false;
        for (size_t key = 0; key < json_array_size(keys); key++)
            is_key |= json_equal(json_array_get(keys, key), json_object_get(column, "name"));
        char type[256];
        snprintf(type, sizeof type, "%s%s", text(column, "type"), is_key ? ", partition key" : "");
        grid_text(table, text(column, "name"));
        grid_text(table, type);
    }
    grid_close(table);
}

static void print_segments(const json_t *segments) {
    static const char *const TITLES[] = {"rows", "covered", "stale"};
    static const char *const KEYS[] = {"rows", "covered_rows", "stale_rows"};
    grid *table = grid_open();
    grid_column(table, "segment", false);
    for (size_t i = 0; i < COUNT_OF(TITLES); i++)
        grid_column(table, TITLES[i], true);
    grid_column(table, "size", true);
    for (size_t row = 0; row < json_array_size(segments); row++) {
        const json_t *segment = json_array_get(segments, row);
        grid_text(table, text(segment, "id"));
        for (size_t i = 0; i < COUNT_OF(KEYS); i++)
            grid_text(table, count_text(integer(segment, KEYS[i])).text);
        grid_text(table, size_text(integer(segment, "bytes")).text);
    }
    grid_close(table);
    for (size_t row = 0; row < json_array_size(segments); row++) {
        const json_t *segment = json_array_get(segments, row);
        char *statistics = json_dumps(json_object_get(segment, "statistics"), 0);
        if (statistics)
            print_line(results, "%s: %s", text(segment, "id"), statistics);
        free(statistics);
    }
}

static void print_index(const json_t *index) {
    fputc('\n', results);
    print_line(results, "Index on %s: %s, %s, %s%s", text(index, "column"), index_text(index).text,
               text(index, "location"), size_text(integer(index, "bytes")).text,
               is_set(index, "readable") ? "" : ", not readable by lakedex");
    const char *name;
    json_t *value, *options = json_object_get(index, "options");
    json_object_foreach(options, name, value) {
        print_line(results, "  %s=%s", name, text(options, name));
    }
    print_line(results, "%s covered, %s uncovered, %s stale",
               counted(index, "covered_rows", "row").text,
               count_text(integer(index, "uncovered_rows")).text,
               count_text(integer(index, "stale_rows")).text);
    if (integer(index, "invalid_rows"))
        print_line(results, "%s as null", counted(index, "invalid_rows", "invalid vector").text);
    if (integer(index, "lost_rows") || integer(index, "masked_rows"))
        print_line(results,
                   "It still holds %s that the table's files have lost (optimize takes them out), "
                   "and %s deleted (optimize --purge)",
                   counted(index, "lost_rows", "row").text,
                   count_text(integer(index, "masked_rows")).text);
    if (json_array_size(json_object_get(index, "segments")))
        print_segments(json_object_get(index, "segments"));
}

void summarize_info(const json_t *report) {
    print_line(results, "%s: %s%s, %s, %s deleted", text(report, "uri"), text(report, "format"),
               at_version(report).text, counted(report, "rows", "row").text,
               count_text(integer(report, "deleted_rows")).text);
    fputc('\n', results);
    print_columns(report);
    const json_t *indexes = json_object_get(report, "indexes");
    for (size_t i = 0; i < json_array_size(indexes); i++)
        print_index(json_array_get(indexes, i));
    if (!json_array_size(indexes))
        fputs("\nNo indexes. Make one with: lakedex build TABLE COLUMN\n", results);
}

void summarize_relevance(const json_t *report) {
    static const char *const measures[][2] = {
        {"ndcg", "nDCG"}, {"recall", "recall"}, {"mrr", "MRR"}};
    print_line(results,
               "The top %s over %s labelled queries:", count_text(integer(report, "k")).text,
               count_text(integer(report, "queries")).text);
    fputc('\n', results);
    grid *table = grid_open();
    grid_column(table, "search", false);
    for (size_t i = 0; i < COUNT_OF(measures); i++)
        grid_column(table, measures[i][1], true);
    grid_column(table, "queries/s", true);
    const char *name;
    json_t *search;
    json_object_foreach(json_object_get(report, "searches"), name, search) {
        grid_text(table, name);
        for (size_t i = 0; i < COUNT_OF(measures); i++) {
            char figure[16];
            snprintf(figure, sizeof figure, "%.4f", number(search, measures[i][0]));
            grid_text(table, figure);
        }
        grid_text(table, count_text((uint64_t)number(search, "qps")).text);
    }
    grid_close(table);
}

void summarize_eval(const json_t *report) {
    const json_t *measured = json_object_get(report, "points");
    size_t count = json_array_size(measured);
    print_line(results, "%s on %s: recall@%s over %s queries; exact search answers %s a second.",
               index_text(report).text, text(report, "column"),
               count_text(integer(report, "k")).text, count_text(integer(report, "queries")).text,
               count_text((uint64_t)number(report, "exact_qps")).text);
    const json_t *plain = json_object_get(report, "default");
    print_line(results, "A search for a recall of %g gets %.4f%s, and answers %s a second.",
               number(plain, "target"), number(plain, "recall"),
               is_set(plain, "rescores") ? " by rescoring from the table" : "",
               count_text((uint64_t)number(plain, "qps")).text);
    fputc('\n', results);
    plot_point *points = allocated(calloc(count + 1, sizeof *points));
    grid *table = grid_open();
    grid_column(table, text(report, "effort_option"), true);
    grid_column(table, "recall", true);
    grid_column(table, "queries/s", true);
    for (size_t i = 0; i < count; i++) {
        const json_t *point = json_array_get(measured, i);
        points[i] = (plot_point){number(point, "recall"), number(point, "qps")};
        char recall[16];
        snprintf(recall, sizeof recall, "%.4f", points[i].recall);
        grid_text(table, count_text(integer(point, "effort")).text);
        grid_text(table, recall);
        grid_text(table, count_text((uint64_t)points[i].speed).text);
    }
    grid_close(table);
    print_plot(points, count);
    free(points);
}

void summarize_plugins(const json_t *report) {
    static const char *const KEYS[] = {"type", "library", "summary"};
    const json_t *plugins = json_object_get(report, "plugins");
    grid *table = grid_open();
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        grid_column(table, KEYS[i], false);
    for (size_t row = 0; row < json_array_size(plugins); row++) {
        for (size_t i = 0; i < COUNT_OF(KEYS); i++)
            grid_text(table, text(json_array_get(plugins, row), KEYS[i]));
    }
    grid_close(table);
}

void summarize_checks(const json_t *report) {
    const json_t *checks = json_object_get(report, "checks");
    size_t failed = 0;
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *entry = json_array_get(checks, i);
        bool ok = is_set(entry, "ok");
        failed += !ok;
        print_line(results, "%-4s  %s, %s%s%s", ok ? "ok" : "FAIL", text(entry, "type"),
                   text(entry, "name"), ok ? "" : ": ", text(entry, "message"));
    }
    print_line(results, "%s, %zu failed.", plural_text(json_array_size(checks), "check").text,
               failed);
}
