/* Table, JSON Lines, CSV and Arrow IPC. All of them stream. */
#include "output/rows.h"

#include "console.h"
#include "output/grid.h"
#include "output/text.h"
#include "output/value.h"

#include <errno.h>
#include <string.h>

/* A grid holds a page of rows, so a cell is cut where nobody could read on. */
static void print_table(ldx_result *result) {
    enum { MOST_CELL_BYTES = 32 << 10 };
    static const char MORE[] = "…";
    static char text[MOST_CELL_BYTES + sizeof MORE];
    row_reader reader;
    FILE *pad = allocated(fmemopen(text, sizeof text, "w"));
    row_reader_init(&reader, result);
    grid *table = grid_open();
    for (int64_t i = 0; i < reader.schema.n_children; i++) {
        const struct ArrowSchema *column = reader.schema.children[i];
        grid_column(table, column->name, is_number_format(column->format));
    }
    for (cell row; row_reader_next(&reader, &row);) {
        for (int64_t i = 0; i < reader.schema.n_children; i++) {
            cell value = cell_field(row, i);
            rewind(pad);
            if (cell_is_null(value))
                fputs("NULL", pad);
            else
                put_plain(pad, value);
            size_t size = fflush(pad) != 0 || ferror(pad) ? sizeof text : (size_t)ftell(pad);
            if (size > MOST_CELL_BYTES) {
                for (size = MOST_CELL_BYTES; size > 0 && (text[size] & 0xC0) == 0x80;)
                    size--;
                size = (size_t)(stpcpy(text + size, MORE) - text);
            }
            grid_cell(table, text, size);
        }
    }
    grid_close(table);
    fclose(pad);
    row_reader_release(&reader);
}

static void print_json_lines(ldx_result *result) {
    row_reader reader;
    row_reader_init(&reader, result);
    for (cell row; row_reader_next(&reader, &row);) {
        put_json(results, row);
        fputc('\n', results);
    }
    row_reader_release(&reader);
}

void print_rows_with_report(ldx_result *result) {
    row_reader reader;
    row_reader_init(&reader, result);
    fputs("{\"rows\":[", results);
    const char *separator = "";
    console_report_failure_as_json("],");
    for (cell row; row_reader_next(&reader, &row); separator = ",") {
        fputs(separator, results);
        put_json(results, row);
    }
    row_reader_release(&reader);
    const char *report = allocated((void *)ldx_result_report(result));
    fprintf(results, "],%s\n", report + strlen("{"));
}

static bool is_one_of(char character, const char *set) {
    return character && strchr(set, character);
}

static ssize_t put_doubling_quotes(void *unused, const char *text, size_t size) {
    (void)unused;
    for (size_t at = 0, length; at < size; at += length) {
        const char *quote = memchr(text + at, '"', size - at);
        length = quote ? (size_t)(quote - text) + 1 - at : size - at;
        fwrite(text + at, 1, length, results);
        fputs(quote ? "\"" : "", results);
    }
    return (ssize_t)size;
}

/* RFC 4180. An apostrophe goes before text that a spreadsheet would run as a formula. Empty text is
 * quoted, which tells it from a null. */
static void put_csv_field(const char *text, size_t size) {
    bool is_formula = size && is_one_of(*text, "=+-@\t\r");
    bool is_quoted = size == 0;
    for (size_t i = 0; i < size && !is_quoted; i++)
        is_quoted = is_one_of(text[i], ",;\"\t\r\n");
    fputs(is_quoted ? "\"" : "", results);
    fputs(is_formula ? "'" : "", results);
    put_doubling_quotes(NULL, text, size);
    fputs(is_quoted ? "\"" : "", results);
}

/* Nothing is copied, since a value may take much of the memory budget. */
static void put_csv_value(cell value, FILE *quoted) {
    char format = value.schema->format[0];
    if (format == 'u') {
        size_t size;
        const char *text = cell_bytes(value, &size);
        put_csv_field(text, size);
    } else if (format == '+') {
        fputc('"', results);
        put_plain(quoted, value);
        fflush(quoted);
        fputc('"', results);
    } else {
        put_plain(results, value);
    }
}

static void print_csv(ldx_result *result) {
    row_reader reader;
    FILE *quoted =
        allocated(fopencookie(NULL, "w", (cookie_io_functions_t){.write = put_doubling_quotes}));
    row_reader_init(&reader, result);
    int64_t columns = reader.schema.n_children;
    for (int64_t i = 0; i < columns; i++) {
        const char *name = reader.schema.children[i]->name;
        put_csv_field(name, strlen(name));
        fputc(i + 1 < columns ? ',' : '\n', results);
    }
    for (cell row; row_reader_next(&reader, &row);) {
        for (int64_t i = 0; i < columns; i++) {
            cell value = cell_field(row, i);
            if (!cell_is_null(value))
                put_csv_value(value, quoted);
            fputc(i + 1 < columns ? ',' : '\n', results);
        }
    }
    fclose(quoted);
    row_reader_release(&reader);
}

/* `payload` keeps errno, which the library may change on its way out. */
static int write_bytes(void *payload, const void *bytes, size_t size) {
    fwrite(bytes, 1, size, results);
    *(int *)payload = errno;
    return console_must_end();
}

static void print_arrow(ldx_result *result) {
    ldx_error error;
    int write_error = 0;
    ldx_status status = ldx_result_write_ipc(result, write_bytes, &write_error, &error);
    errno = write_error;
    console_poll();
    check(status, &error);
}

row_printer *row_printer_named(const char *format) {
    bool on_terminal = terminal_width(results) > 0;
    if (!format)
        return on_terminal ? print_table : print_json_lines;
    if (!strcmp(format, "table"))
        return print_table;
    if (!strcmp(format, "jsonl"))
        return print_json_lines;
    if (!strcmp(format, "csv"))
        return print_csv;
    if (strcmp(format, "arrow") != 0)
        fail(EXIT_WRONG_CALL, "unknown --format '%s'; use table, jsonl, csv or arrow", format);
    if (on_terminal)
        fail(EXIT_WRONG_CALL, "--format arrow is binary; send it to a file or a pipe");
    return print_arrow;
}
