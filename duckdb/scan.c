/* Makes a bound call when its first rows are wanted, for the columns that the statement uses. */
#include "columns.h"
#include "console.h"
#include "functions.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>

typedef struct output_column {
    size_t declared, streamed; /* its places among the function's columns and the stream's */
} output_column;

typedef struct scan {
    const bound_call *call;
    bool has_begun;
    json_t *report;
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
    size_t next; /* row of the batch or the report */
    size_t column_count;
    output_column columns[];
} scan;

static void release_scan(void *data) {
    scan *self = data;
    if (self->batch.release)
        self->batch.release(&self->batch);
    if (self->schema.release)
        self->schema.release(&self->schema);
    if (self->stream.release)
        self->stream.release(&self->stream);
    json_decref(self->report);
    free(self);
}

void scan_init(duck_handle init) {
    size_t count = duck.init_get_column_count(init);
    scan *self = calloc(1, sizeof *self + count * sizeof *self->columns);
    if (!self) {
        duck.init_set_error(init, "out of memory");
        return;
    }
    self->call = duck.init_get_bind_data(init);
    self->column_count = count;
    for (size_t at = 0; at < count; at++)
        self->columns[at].declared = duck.init_get_column_index(init, at);
    duck.init_set_init_data(init, self, release_scan);
}

static ldx_options *projected_options(const scan *self) {
    const bound_call *call = self->call;
    ldx_options *options = settings_options(&call->given, "select");
    if (!options || call->function == &INFO)
        return options;
    /* Without a selection a query has every column. The first column is never the table's. */
    ldx_status status = ldx_options_add(options, "select", "_row_id");
    for (size_t at = 0; status == LDX_OK && at < self->column_count; at++)
        if (self->columns[at].declared > 0)
            status = ldx_options_add(options, "select",
                                     call->schema.children[self->columns[at].declared]->name);
    if (status == LDX_OK)
        return options;
    ldx_options_free(options);
    return NULL;
}

static ldx_status make_call(const bound_call *call, const ldx_options *options, ldx_result **result,
                            ldx_error *error) {
    ldx_table *table = kept_table(call->table);
    if (call->function == &SEARCH)
        return ldx_search(table, call->column, call->queries.values, call->queries.count,
                          call->queries.dimension, options, result, error);
    if (call->function == &JOIN && call->left)
        return ldx_join(kept_table(call->left), call->column, table,
                        call->other_column ? call->other_column : call->column, options, result,
                        error);
    if (call->function == &JOIN)
        return ldx_join(table, call->column, NULL, NULL, options, result, error);
    return (call->function == &QUERY ? ldx_query : ldx_info)(table, options, result, error);
}

static bool stream_failed(scan *self, ldx_error *error) {
    const char *message = self->stream.get_last_error(&self->stream);
    return message ? refuse(error, "%s", message) : out_of_memory(error);
}

/* Another statement may have moved the table on since this one was bound. */
static bool find_columns(scan *self, ldx_error *error) {
    if (self->stream.get_schema(&self->stream, &self->schema) != 0)
        return stream_failed(self, error);
    for (output_column *column = self->columns; column < self->columns + self->column_count;
         column++) {
        const struct ArrowSchema *field = self->call->schema.children[column->declared];
        while (!column_types_equal(field, self->schema.children[column->streamed]))
            if (++column->streamed == (size_t)self->schema.n_children)
                return refuse(error, "column '%s' has just been changed; run the statement again",
                              field->name);
    }
    return true;
}

static bool begin(scan *self, ldx_error *error) {
    ldx_options *options = projected_options(self);
    ldx_result *result = NULL;
    bool ok =
        options ? make_call(self->call, options, &result, error) == LDX_OK : out_of_memory(error);
    if (ok && self->call->schema.release) {
        ok = ldx_result_stream(result, &self->stream, error) == LDX_OK && find_columns(self, error);
    } else if (ok) {
        self->report = json_loads(ldx_result_report(result), JSON_ALLOW_NUL, NULL);
        ok = self->report || out_of_memory(error);
    }
    ldx_result_free(result);
    ldx_options_free(options);
    return self->has_begun = ok;
}

static bool next_batch(scan *self, ldx_error *error) {
    if (self->batch.release)
        self->batch.release(&self->batch);
    self->batch = (struct ArrowArray){0};
    self->next = 0;
    return self->stream.get_next(&self->stream, &self->batch) == 0 || stream_failed(self, error);
}

static bool fill(scan *self, duck_handle chunk, ldx_error *error) {
    if (!self->has_begun && !begin(self, error))
        return false;
    if (!self->report && self->next == (size_t)self->batch.length && !next_batch(self, error))
        return false;
    bool is_info = self->call->function == &INFO;
    size_t rows = !self->report ? (size_t)self->batch.length
                  : is_info     ? report_row_count(self->report)
                                : 1;
    size_t count = rows - self->next < duck.vector_size() ? rows - self->next : duck.vector_size();
    for (size_t at = 0; count > 0 && at < self->column_count; at++) {
        duck_vector vector = duck.data_chunk_get_vector(chunk, at);
        output_column column = self->columns[at];
        if (self->report &&
            !report_copy(vector, self->report, is_info, column.declared, self->next, count))
            return out_of_memory(error);
        if (!self->report &&
            !column_copy(vector, self->schema.children[column.streamed],
                         self->batch.children[column.streamed], self->next, count, error))
            return false;
    }
    self->next += count;
    duck.data_chunk_set_size(chunk, count);
    return true;
}

void scan_next(duck_handle call, duck_handle chunk) {
    ldx_error error;
    console_watch();
    if (!fill(duck.function_get_init_data(call), chunk, &error))
        duck.function_set_error(call, error.message);
    console_unwatch();
}
