/* Aligned columns. On a terminal the widest are cut until a row fits on a line. */
#include "output/grid.h"

#include "console.h"
#include "output/text.h"

#include <string.h>

enum { PAGE_ROWS = 1000, GAP = 2, LEAST_CUT_WIDTH = 12 };

typedef struct grid_heading {
    const char *title;
    bool is_number;
    size_t width;
} grid_heading;

typedef struct grid_entry {
    char *text;
    size_t size;
} grid_entry;

struct grid {
    grid_heading *columns;
    size_t column_count, column_capacity;
    grid_entry *cells;
    size_t cell_count, cell_capacity;
    bool has_heading;
};

grid *grid_open(void) { return allocated(calloc(1, sizeof(grid))); }

void grid_column(grid *table, const char *title, bool is_number) {
    table->columns = grown(table->columns, &table->column_capacity, table->column_count + 1,
                           sizeof *table->columns);
    size_t width = put_printable(NULL, title, strlen(title), SIZE_MAX);
    table->columns[table->column_count++] = (grid_heading){title, is_number, width};
}

static void fit_columns(grid *table, size_t line_width) {
    for (;;) {
        size_t total = 0;
        grid_heading *widest = NULL;
        for (size_t i = 0; i < table->column_count; i++) {
            grid_heading *column = &table->columns[i];
            if (!column->is_number && column->width > line_width)
                column->width = line_width;
            if (!column->is_number && (!widest || column->width > widest->width))
                widest = column;
            total += column->width + (i ? GAP : 0);
        }
        if (total <= line_width || !widest || widest->width <= LEAST_CUT_WIDTH)
            return;
        widest->width--;
    }
}

static void print_cell(const grid *table, size_t at, const char *text, size_t size) {
    const grid_heading *column = &table->columns[at];
    int padding = (int)(column->width - put_printable(NULL, text, size, column->width));
    if (column->is_number)
        fprintf(results, "%*s", padding, "");
    put_printable(results, text, size, column->width);
    if (at + 1 == table->column_count)
        fputc('\n', results);
    else
        fprintf(results, "%*s", GAP + (column->is_number ? 0 : padding), "");
}

static void print_heading(const grid *table) {
    for (size_t i = 0; i < table->column_count; i++)
        print_cell(table, i, table->columns[i].title, strlen(table->columns[i].title));
    for (size_t i = 0; i < table->column_count; i++) {
        fprintf(results, "%*s", i ? GAP : 0, "");
        for (size_t dashes = 0; dashes < table->columns[i].width; dashes++)
            fputc('-', results);
    }
    fputc('\n', results);
}

static void print_page(grid *table) {
    size_t line_width = terminal_width(results);
    if (line_width)
        fit_columns(table, line_width);
    if (!table->has_heading)
        print_heading(table);
    table->has_heading = true;
    for (size_t i = 0; i < table->cell_count; i++) {
        print_cell(table, i % table->column_count, table->cells[i].text, table->cells[i].size);
        free(table->cells[i].text);
    }
    table->cell_count = 0;
}

void grid_cell(grid *table, const char *text, size_t size) {
    grid_heading *column = &table->columns[table->cell_count % table->column_count];
    size_t width = put_printable(NULL, text, size, SIZE_MAX);
    if (width > column->width)
        column->width = width;
    table->cells =
        grown(table->cells, &table->cell_capacity, table->cell_count + 1, sizeof *table->cells);
    table->cells[table->cell_count++] =
        (grid_entry){memcpy(allocated(malloc(size + 1)), text, size), size};
    if (table->cell_count == PAGE_ROWS * table->column_count)
        print_page(table);
}

void grid_text(grid *table, const char *text) { grid_cell(table, text, strlen(text)); }

void grid_close(grid *table) {
    print_page(table);
    free(table->cells);
    free(table->columns);
    free(table);
}
