/* Results that are made from a report: the rows of lakedex_info, and the one row of `explain`. */
#ifndef LAKEDEX_DUCKDB_REPORT_H
#define LAKEDEX_DUCKDB_REPORT_H

#include "duck.h"

#include <jansson.h>

void report_declare_columns(duck_handle bind, bool is_info);
/* One for each index, and one if there is none. */
size_t report_row_count(const json_t *report);
/* Puts `count` rows of a declared column, from `first` on. False when out of memory. */
bool report_copy(duck_vector vector, const json_t *report, bool is_info, size_t column,
                 size_t first, size_t count);

#endif
