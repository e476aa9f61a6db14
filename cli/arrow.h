/* Reads the Arrow streams that the library exports. */
#ifndef LAKEDEX_CLI_ARROW_H
#define LAKEDEX_CLI_ARROW_H

#include <lakedex/lakedex.h>
#include <stdbool.h>

/* One value: a row of an array. */
typedef struct cell {
    const struct ArrowSchema *schema;
    const struct ArrowArray *array;
    int64_t at; /* with the array's offset added */
} cell;

typedef struct row_reader {
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
    int64_t next;
} row_reader;

void row_reader_init(row_reader *reader, ldx_result *result);
/* Gives the next row as a struct of its columns. False at the end. */
bool row_reader_next(row_reader *reader, cell *row);
void row_reader_release(row_reader *reader);

/* An integer, a float or a decimal. */
bool is_number_format(const char *format);

bool cell_is_null(cell value);
/* A struct's field. */
cell cell_field(cell value, int64_t field);
/* The first item of a list or map; the others follow it in `at`. */
cell cell_items(cell value, int64_t *count);
/* Of a string or binary. */
const char *cell_bytes(cell value, size_t *size);
/* Of an integer or a float. */
double cell_number(cell value);

/* A number of any width, in this machine's byte order, by its Arrow format letter. */
double number_at(char format, const void *values, size_t at);

#endif
