/* A table of aligned text. It is printed a page at a time, so any number of rows can pass. */
#ifndef LAKEDEX_CLI_OUTPUT_GRID_H
#define LAKEDEX_CLI_OUTPUT_GRID_H

#include <stdbool.h>
#include <stddef.h>

typedef struct grid grid;

grid *grid_open(void);
/* Declares the next column, before any cell is added. Numbers are set flush right and never cut. */
void grid_column(grid *table, const char *title, bool is_number);
/* Adds the next cell, row by row. */
void grid_cell(grid *table, const char *text, size_t size);
void grid_text(grid *table, const char *text);
/* Prints what is left. */
void grid_close(grid *table);

#endif
