/* From a function's arguments to open tables and the columns of its result. */
#include "columns.h"
#include "console.h"
#include "functions.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>

/* For the planner, which would otherwise take a whole table for one row. */
enum { GUESSED_ROWS = 100000 };

static void release_call(void *data) {
    bound_call *self = data;
    kept_release(self->table);
    kept_release(self->left);
    free(self->column);
    free(self->other_column);
    free(self->queries.values);
    free(self->given.text);
    if (self->schema.release)
        self->schema.release(&self->schema);
    free(self);
}

static bool has_external_access(duck_handle context) {
    duck_value value =
        duck.client_context_get_config_option(context, "enable_external_access", NULL);
    bool has_access = value && !duck.is_null_value(value) && duck.get_bool(value);
    duck.destroy_value(&value);
    return has_access;
}

/* The setting disabled_filesystems always reads as empty, so only a trial tells. */
static bool opens_local_files(duck_handle context) {
    enum { FOR_READING = 1 };
    duck_handle files = duck.client_context_get_file_system(context), file = NULL;
    duck_handle options = duck.create_file_open_options();
    duck.file_open_options_set_flag(options, FOR_READING, true);
    bool opens = duck.file_system_open(files, "/dev/null", options, &file) == 0;
    duck.destroy_file_handle(&file);
    duck.destroy_file_open_options(&options);
    duck.destroy_file_system(&files);
    return opens;
}

/* lakedex reads files by itself, out of sight of DuckDB's own checks. */
static bool check_access(duck_handle bind, ldx_error *error) {
    duck_handle context = NULL;
    duck.table_function_get_client_context(bind, &context);
    const char *cause = !has_external_access(context) ? "enable_external_access is false"
                        : !opens_local_files(context) ? "disabled_filesystems has LocalFileSystem"
                                                      : NULL;
    duck.destroy_client_context(&context);
    return !cause || refuse(error, "lakedex may not read tables, since %s", cause);
}

static bool read_operand(duck_handle bind, size_t at, const char *name, char **text,
                         ldx_error *error) {
    return read_text(duck.bind_get_parameter(bind, at), name, text, error) &&
           (*text || refuse(error, "%s is NULL", name));
}

static bool read_other(duck_handle bind, bound_call *self, char **other, ldx_error *error) {
    if (!read_text(duck.bind_get_named_parameter(bind, "other"), "other", other, error) ||
        !read_text(duck.bind_get_named_parameter(bind, "other_column"), "other_column",
                   &self->other_column, error))
        return false;
    return *other || !self->other_column || refuse(error, "other_column needs other, the table");
}

static bool open_operands(duck_handle bind, bound_call *self, ldx_error *error) {
    open_tables *tables = duck.bind_get_extra_info(bind);
    settings session = {0}, table = {0};
    char *uri = NULL, *other = NULL;
    bool ok = read_operand(bind, 0, "the table", &uri, error) &&
              (self->function != &JOIN || read_other(bind, self, &other, error)) &&
              read_settings(bind, "session_open", &session, error) &&
              read_settings(bind, "table_open", &table, error);
    if (ok && other)
        self->left = open_tables_get(tables, &session, uri, &(settings){0}, error);
    if (ok && (!other || self->left))
        self->table = open_tables_get(tables, &session, other ? other : uri, &table, error);
    free(session.text);
    free(table.text);
    free(uri);
    free(other);
    return self->table != NULL;
}

static bool read_call(duck_handle bind, bound_call *self, ldx_error *error) {
    if ((self->function->has_column &&
         !read_operand(bind, 1, "the column", &self->column, error)) ||
        !read_settings(bind, self->function->call, &self->given, error))
        return false;
    duck_value explain = duck.bind_get_named_parameter(bind, "explain");
    self->explains = explain && !duck.is_null_value(explain) && duck.get_bool(explain);
    duck.destroy_value(&explain);
    if (self->function != &SEARCH)
        return true;
    return read_vectors(bind, &self->queries, error) &&
           (self->queries.values || settings_get(&self->given, "like_row") ||
            settings_get(&self->given, "text") || settings_get(&self->given, "_has_text") ||
            refuse(error, "there is no query: give vector, queries or like_row, or text"));
}

static bool declare_columns(duck_handle bind, bound_call *self, ldx_error *error) {
    ldx_options *options = settings_options(&self->given, NULL);
    bool ok = options && (settings_get(&self->given, "select") ||
                          ldx_options_add(options, "select", "*") == LDX_OK);
    ok = ok ? ldx_schema(kept_table(self->table), self->function->call, options, &self->schema,
                         error) == LDX_OK
            : out_of_memory(error);
    ldx_options_free(options);
    for (int64_t at = 0; ok && at < self->schema.n_children; at++) {
        const struct ArrowSchema *field = self->schema.children[at];
        duck_type type = column_type(field);
        if (!type)
            return refuse(error, "DuckDB has no type for column '%s'; name the others in select",
                          field->name);
        duck.bind_add_result_column(bind, field->name, type);
        duck.destroy_logical_type(&type);
    }
    if (self->function != &SEARCH)
        duck.bind_set_cardinality(bind, GUESSED_ROWS, false);
    return ok;
}

static void bind_call(duck_handle bind, const sql_function *function) {
    bound_call *self = calloc(1, sizeof *self);
    if (!self) {
        duck.bind_set_error(bind, "out of memory");
        return;
    }
    self->function = function;
    duck.bind_set_bind_data(bind, self, release_call);
    ldx_error error;
    console_watch();
    bool ok = check_access(bind, &error) && read_call(bind, self, &error) &&
              open_operands(bind, self, &error);
    if (ok && (function == &INFO || self->explains))
        report_declare_columns(bind, function == &INFO);
    else if (ok)
        ok = declare_columns(bind, self, &error);
    console_unwatch();
    if (!ok)
        duck.bind_set_error(bind, error.message);
}

static void bind_search(duck_handle bind) { bind_call(bind, &SEARCH); }
static void bind_join(duck_handle bind) { bind_call(bind, &JOIN); }
static void bind_query(duck_handle bind) { bind_call(bind, &QUERY); }
static void bind_info(duck_handle bind) { bind_call(bind, &INFO); }

const sql_function SEARCH = {
    .name = "lakedex_search", .call = "search", .has_column = true, .bind = bind_search};
const sql_function JOIN = {
    .name = "lakedex_join", .call = "join", .has_column = true, .bind = bind_join};
const sql_function QUERY = {.name = "lakedex_query", .call = "query", .bind = bind_query};
const sql_function INFO = {.name = "lakedex_info", .call = "info", .bind = bind_info};
