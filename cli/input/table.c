/* Query vectors in a column of a Parquet file or of any other table, read through the library. */
#include "arrow.h"
#include "input/vectors.h"

#include <string.h>

static bool is_vector_type(const char *type) {
    static const char *const STARTS[] = {"list<half", "list<float", "list<double", "list<int",
                                         "list<uint"};
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        if (!strncmp(type, STARTS[i], strlen(STARTS[i])))
            return true;
    return false;
}

/* The column named as the searched one is, else the only list of numbers. */
static const char *vector_column(const vectors *queries, const json_t *columns) {
    const char *found = NULL;
    size_t candidates = 0;
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        const char *name = json_string_value(json_object_get(column, "name"));
        if (!is_vector_type(json_string_value(json_object_get(column, "type"))))
            continue;
        if (!strcmp(name, queries->column))
            return name;
        found = name;
        candidates++;
    }
    if (candidates != 1)
        vectors_fail(queries,
                     "%zu of its columns are lists of numbers; put the queries in one named '%s'",
                     candidates, queries->column);
    return found;
}

static ldx_result *query_vector_column(const vectors *queries, ldx_table *table) {
    ldx_error error;
    ldx_result *info, *rows;
    check(ldx_info(table, NULL, &info, &error), &error);
    json_t *report = allocated(json_loads(ldx_result_report(info), 0, NULL));
    const char *column = vector_column(queries, json_object_get(report, "columns"));
    ldx_options *options = allocated(ldx_options_new());
    if (ldx_options_add(options, "select", column) != LDX_OK)
        allocated(NULL);
    check(ldx_query(table, options, &rows, &error), &error);
    ldx_options_free(options);
    json_decref(report);
    ldx_result_free(info);
    return rows;
}

static void add_list(vectors *queries, cell list) {
    if (cell_is_null(list))
        vectors_fail(queries, "query %zu is null; remove that row", queries->count);
    int64_t length;
    cell item = cell_items(list, &length);
    for (int64_t i = 0; i < length; i++, item.at++) {
        if (cell_is_null(item))
            vectors_fail(queries, "value %zu of query %zu is null", (size_t)i, queries->count);
        vectors_add(queries, cell_number(item));
    }
    vectors_end(queries);
}

void read_table(vectors *queries, const ldx_options *session_options) {
    ldx_error error;
    ldx_session *session;
    ldx_table *table;
    check(ldx_session_open(session_options, &session, &error), &error);
    char *path = NULL; /* with a slash, which keeps a catalog from taking it for a name */
    if (asprintf(&path, "%s%s", strchr(queries->source, '/') ? "" : "./", queries->source) < 0)
        allocated(NULL);
    check(ldx_table_open(session, path, NULL, &table, &error), &error);
    free(path);
    ldx_result *rows = query_vector_column(queries, table);
    row_reader reader;
    row_reader_init(&reader, rows);
    for (cell row; row_reader_next(&reader, &row);)
        add_list(queries, cell_field(row, reader.schema.n_children - 1));
    row_reader_release(&reader);
    ldx_result_free(rows);
    ldx_table_close(table);
    ldx_session_close(session);
}
