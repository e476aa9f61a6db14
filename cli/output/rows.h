/* The rows of a search or query, in each output format. */
#ifndef LAKEDEX_CLI_OUTPUT_ROWS_H
#define LAKEDEX_CLI_OUTPUT_ROWS_H

#include <lakedex/lakedex.h>

typedef void row_printer(ldx_result *result);

/* By the value of --format. For NULL: a table on a terminal, else JSON Lines. */
row_printer *row_printer_named(const char *format);
/* One JSON object: the rows under "rows", then the report's fields. */
void print_rows_with_report(ldx_result *result);

#endif
