/* Arrow columns, of the types that lakedex exports, as DuckDB's. */
#ifndef LAKEDEX_DUCKDB_COLUMNS_H
#define LAKEDEX_DUCKDB_COLUMNS_H

#include "duck.h"

/* NULL if DuckDB has no such type. */
duck_type column_type(const struct ArrowSchema *field);
bool column_types_equal(const struct ArrowSchema *a, const struct ArrowSchema *b);

/* Copies `count` rows from `first` on to the start of `vector`. */
bool column_copy(duck_vector vector, const struct ArrowSchema *field,
                 const struct ArrowArray *array, size_t first, size_t count, ldx_error *error);
/* Of a vector without children. */
void column_set_null(duck_vector vector, size_t row);

#endif
